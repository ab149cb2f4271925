/*
 * time_units.h
 *		A stream's durations and the wall clock, in the units of its own time.
 */
#ifndef WINDOWING_TIME_UNITS_H
#define WINDOWING_TIME_UNITS_H

#include "fmgr.h"

#include "stream/definition/definition.h"

typedef struct TimeUnits
{
	TimeType type;
	int64 tick;		/* microseconds in one unit */
	bool has_clock; /* its times can be told from the wall clock's */
	Zone *zone;		/* of that clock, for a timestamp */
	int64 delay;
	int64 lateness;
	int64 purge_after; /* TIME_MAX if that is off */
	int64 max_past;	   /* likewise */
	TimestampTz wall;
	int64 now;		/* "wall" as one of its times, if it has a clock */
	int64 furthest; /* a later time plays no part in the watermark */
	int64 cap;		/* a later one counts as this */
} TimeUnits;

/* Call these under the stream's settings: its TimeZone is that of a timestamp that names no other. */
extern TimeUnits time_units_read(const Stream *stream, const Definition *definition);
extern int64 time_units_span(const TimeUnits *units, int64 microseconds);
extern int64 time_units_earliest(const TimeUnits *units, int64 greatest);
extern bool time_units_to_wall(const TimeUnits *units, int64 time, TimestampTz *wall);
extern bool time_units_argument(const TimeUnits *units, FunctionCallInfo fcinfo, int argument,
								int64 *time);

#endif /* WINDOWING_TIME_UNITS_H */
