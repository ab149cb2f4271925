/*
 * line.h
 *		The aggregates that see across a window's edges: what each asks for.
 *
 * Each has a "line": a key's values that are not NULL, in the order of time, each of which holds until the
 * next. The words that this folder uses:
 *
 *	point		A time and the value that the line has there.
 *	sample		A row's point, which a later row of the same instant may still overrule.
 *	stretch		What is known of some neighbouring points without them: the first, the last, and a total.
 *	trace		The part of a line in one slice: a stretch, and then samples.
 *	fold		To move a trace's oldest samples into its stretch. No earlier row can be added after that.
 *	carried		Of a point: it is the last before a window's start.
 */
#ifndef WINDOWING_LINE_H
#define WINDOWING_LINE_H

#include "nodes/primnodes.h"

#include "codec/codec.h"
#include "window/kind.h"

typedef enum Measure
{
	MEASURE_MEAN, /* time_weighted_avg */
	MEASURE_AREA, /* time_integral */
	MEASURE_LAST, /* last_known */
	MEASURE_RISE  /* counter_increase */
} Measure;

typedef struct Line
{
	Measure measure;
	int column; /* of the engine's input */
	Oid type;	/* of the values */
	int16 length;
	bool byval;
	bool is_exact;	/* its rises are added up as a numeric */
	bool is_of_key; /* it is no aggregate of the user's, but a column that depends on the key */
	Oid result_type;
	int64 gap; /* for how long a value holds at most, or TIME_MAX */
	int64 unit;
	Codec *codec;
	Codec *numeric_codec;
} Line;

typedef struct LineSet
{
	int count;
	int64 longest_gap;
	Line lines[FLEXIBLE_ARRAY_MEMBER];
} LineSet;

/* It owns its value. */
typedef struct LinePoint
{
	bool exists;
	int64 time;
	Datum value;
} LinePoint;

extern bool line_is_aggregate(const Aggref *aggregate);
extern bool line_is_called_in(Node *expression, void *unused);
extern bool line_refuse_calls(Node *expression, void *unused);
extern void line_check_call(const Aggref *aggregate, const WindowKind *kind, Oid time_type);
extern LineSet *line_set_create(List *aggregates, TimeType time_type, bool portable);

extern Datum line_copy_value(const Line *line, Datum value);
extern void line_point_set(const Line *line, LinePoint *point, LinePoint from);
extern void line_point_pack(const Line *line, LinePoint point, StringInfo out);
extern LinePoint line_point_unpack(const Line *line, ByteReader *in);

static inline void
line_free_value(const Line *line, Datum value)
{
	if (!line->byval)
		pfree(DatumGetPointer(value));
}

/* The first time at which a value no longer holds, whatever follows it. */
static inline int64
line_stale_at(const Line *line, int64 time)
{
	int64 stale_at;

	return line->gap == TIME_MAX || pg_add_s64_overflow(time, line->gap, &stale_at) ? TIME_MAX
																					: stale_at;
}

/* No value from before this can hold at a time. */
static inline int64
line_reach(const Line *line, int64 time)
{
	return line->gap == TIME_MAX ? TIME_MIN : time_add(time, 1 - line->gap);
}

#endif /* WINDOWING_LINE_H */
