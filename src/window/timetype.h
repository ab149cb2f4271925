/*
 * timetype.h
 *		The types that time may have, and their one representation inside the extension.
 *
 * Every time is an int64: microseconds from 2000-01-01 for the calendar types (a date is its
 * midnight), or the integer itself.
 */
#ifndef WINDOWING_TIMETYPE_H
#define WINDOWING_TIMETYPE_H

#include "common/int.h"
#include "datatype/timestamp.h"
#include "utils/rangetypes.h"

/* Points before and after every time. Arithmetic on them saturates. */
#define TIME_MIN PG_INT64_MIN
#define TIME_MAX PG_INT64_MAX

typedef enum TimeType
{
	TIME_TIMESTAMPTZ,
	TIME_TIMESTAMP,
	TIME_DATE,
	TIME_INT8,
	TIME_INT4,
	TIME_INT2
} TimeType;

/* The bounds of a window. With no flags (RANGE_LB_INC and so on) set, both are exclusive. */
typedef struct TimeRange
{
	int64 start;
	int64 end;
	uint8 flags;
} TimeRange;

static inline bool
time_is_integer(TimeType type)
{
	return type >= TIME_INT8;
}

/* The type that the bounds of a window over this time have. */
static inline TimeType
time_of_bounds(TimeType type)
{
	if (time_is_integer(type))
		return TIME_INT8;
	return type == TIME_DATE ? TIME_TIMESTAMP : type;
}

static inline int64
time_add(int64 time, int64 span)
{
	int64 sum;

	if (time == TIME_MIN || time == TIME_MAX)
		return time;
	if (pg_add_s64_overflow(time, span, &sum))
		return span > 0 ? TIME_MAX : TIME_MIN;
	return sum;
}

extern bool time_type_lookup(Oid typid, TimeType *type);
extern void time_report_type(Oid typid);
extern TimeType time_type_of(Oid typid);
extern Oid time_bound_type(TimeType type);
extern Oid time_range_type(TimeType type);
extern int64 time_from_date(Datum date);
extern int64 time_least(TimeType type);
extern int64 time_greatest(TimeType type);
extern int64 time_bound_add(TimeType type, int64 time, int64 span);
extern void time_report_overflow(TimeType type) pg_attribute_cold;
extern int64 time_span_argument(TimeType type, NullableDatum argument, const char *name,
								bool may_be_zero);
extern Datum time_range_make(TimeType type, const TimeRange *range);
extern bool time_range_read(Datum value, TimeRange *range);

/* Returns false for an infinite time, which belongs to no window. */
static inline bool
time_from_datum(TimeType type, Datum value, int64 *time)
{
	if (type == TIME_DATE)
		*time = time_from_date(value);
	else if (type == TIME_INT4)
		*time = DatumGetInt32(value);
	else if (type == TIME_INT2)
		*time = DatumGetInt16(value);
	else
		*time = DatumGetInt64(value);
	return time_is_integer(type) || !TIMESTAMP_NOT_FINITE(*time);
}

static inline bool
time_range_equal(const TimeRange *a, const TimeRange *b)
{
	return a->start == b->start && a->end == b->end && a->flags == b->flags;
}

#endif /* WINDOWING_TIMETYPE_H */
