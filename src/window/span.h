/*
 * span.h
 *		Stretches of time.
 */
#ifndef WINDOWING_SPAN_H
#define WINDOWING_SPAN_H

#include "window/timetype.h"

/* From "since", and before "until". TIME_MIN and TIME_MAX stand for no bound. */
typedef struct Span
{
	int64 since;
	int64 until;
} Span;

#define EMPTY_SPAN ((Span){TIME_MAX, TIME_MIN})
#define ALL_TIME ((Span){TIME_MIN, TIME_MAX})

/* The greatest integer is a time too, but no span can end after it. It counts as the one before. */
static inline Span
span_of_instant(int64 time)
{
	time = Min(time, TIME_MAX - 1);
	return (Span){time, time + 1};
}

static inline bool
span_is_empty(Span span)
{
	return span.since >= span.until;
}

static inline bool
span_overlaps(Span a, Span b)
{
	return Max(a.since, b.since) < Min(a.until, b.until);
}

static inline bool
span_contains(Span outer, Span inner)
{
	return outer.since <= inner.since && inner.until <= outer.until;
}

/* The shortest span that has both. */
static inline Span
span_union(Span a, Span b)
{
	return (Span){Min(a.since, b.since), Max(a.until, b.until)};
}

static inline Span
span_intersection(Span a, Span b)
{
	return (Span){Max(a.since, b.since), Min(a.until, b.until)};
}

/* TIME_MAX if it has no bound at either end. */
static inline int64
span_length(Span span)
{
	int64 length;

	if (span.since == TIME_MIN || span.until == TIME_MAX ||
		pg_sub_s64_overflow(span.until, span.since, &length))
		return TIME_MAX;
	return length;
}

/* For a range that is empty, or of the form [). */
static inline Span
span_of_range(Datum value)
{
	TimeRange range;

	if (!time_range_read(value, &range))
		return EMPTY_SPAN;
	return (Span){range.start, range.end};
}

/* An end that is beyond the type's times is left open. */
static inline Datum
span_to_range(TimeType type, Span span)
{
	bool has_start = span.since != TIME_MIN && span.since >= time_least(type);
	bool has_end = span.until != TIME_MAX && span.until <= time_greatest(type);

	return time_range_make(
		type,
		&(TimeRange){has_start ? span.since : TIME_MIN, has_end ? span.until : TIME_MAX,
					 (has_start ? RANGE_LB_INC : RANGE_LB_INF) | (has_end ? 0 : RANGE_UB_INF)});
}

#endif /* WINDOWING_SPAN_H */
