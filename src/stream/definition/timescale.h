/*
 * timescale.h
 *		A stream's durations and the wall clock, in the units of its own time.
 */
#ifndef WINDOWING_TIMESCALE_H
#define WINDOWING_TIMESCALE_H

#include "fmgr.h"

#include "stream/definition/definition.h"

typedef struct Timescale
{
	TimeType type;
	int64 tick;		/* microseconds in one unit */
	bool has_clock; /* its times can be told from the wall clock's */
	int64 delay;
	int64 lateness;
	TimestampTz wall;
	int64 now;		/* "wall" as one of its times, if it has a clock */
	int64 furthest; /* a later time plays no part in the watermark */
	int64 cap;		/* a later one counts as this */
} Timescale;

/* Call these under the stream's settings: a timestamp is on the clock of its TimeZone. */
extern Timescale timescale_read(const Stream *stream, const Definition *definition);
extern int64 timescale_span(const Timescale *scale, int64 microseconds);
extern bool timescale_to_wall(const Timescale *scale, int64 time, TimestampTz *wall);
extern bool timescale_argument(const Timescale *scale, FunctionCallInfo fcinfo, int argument,
							   int64 *time);

#endif /* WINDOWING_TIMESCALE_H */
