/*
 * bucket_value.c
 *		Finds a window from its bucket's value, and where among the values a window's is.
 *
 * Values are held as times are, in an int64. Most are their window's start, or its local time. The
 * exceptions are date_trunc()'s: it calls a day by the later of two midnights, and an hour that a change of
 * the clock has cut short by the time at which it would have begun.
 */
#include "postgres.h"

#include "utils/date.h"

#include "bucket/bucket.h"

/* No clock has skipped more at once, unless it skipped a whole day. */
#define MAX_SKIPPED (3 * USECS_PER_HOUR)

static Span
window_holding(const Bucket *bucket, int64 time)
{
	return bucket->shape->kind->extent(bucket->shape, &(Slice){.pos.major = time});
}

bool
bucket_starts_window(const Bucket *bucket, int64 time)
{
	return window_holding(bucket, time).since == time;
}

/* Are these hours or minutes on a clock that changes? */
static bool
may_be_cut_short(const Bucket *bucket)
{
	return bucket->truncates && !bucket->whole_days && bucket->clock != NULL &&
		   bucket->clock->rules != NULL;
}

/* From the clock of the windows to that of the values. */
static int64
convert(const Bucket *bucket, int64 time)
{
	if (bucket->conversion == NULL)
		return time;
	return bucket->clock != NULL ? zone_to_local(bucket->conversion, time)
								 : zone_to_instant(bucket->conversion, time);
}

/* And back. */
int64
bucket_time_of(const Bucket *bucket, int64 value)
{
	if (bucket->conversion == NULL)
		return value;
	return bucket->clock != NULL ? zone_to_instant(bucket->conversion, value)
								 : zone_to_local(bucket->conversion, value);
}

static int64
local_midnight(const Bucket *bucket, int64 instant)
{
	int64 local = zone_to_local(bucket->clock, instant);

	return local - calendar_mod(local, USECS_PER_DAY);
}

/* The value of the window that starts here, or one between that and the value of the window before. */
int64
bucket_least_value(const Bucket *bucket, int64 start)
{
	if (bucket->clock == NULL || !IS_VALID_TIMESTAMP(start) || !bucket_starts_window(bucket, start))
		return convert(bucket, start);
	if (may_be_cut_short(bucket))
		return convert(
			bucket, start - calendar_mod(zone_to_local(bucket->clock, start), bucket->size.count));
	if (bucket->conversion != NULL && bucket->conversion->rules != NULL)
		return local_midnight(bucket, start);
	return convert(bucket, start);
}

/*
 * Returns false for an infinite value. One that the bucket cannot have, as in an adopted table, stands for
 * the rest of the window that it lies in.
 */
bool
bucket_window(const Bucket *bucket, Datum value, TimeRange *window)
{
	int64 stored;
	int64 time;
	Span bounds;

	if (bucket->type == TIME_DATE && DatumGetDateADT(value) >= END_TIMESTAMP / USECS_PER_DAY)
		return false;
	if (!time_from_datum(bucket->type, value, &stored))
		return false;
	time = bucket_time_of(bucket, stored);
	bounds = window_holding(bucket, time);

	if (may_be_cut_short(bucket) && bucket_least_value(bucket, bounds.since) != stored &&
		bucket_least_value(bucket, bounds.until) == stored)
		bounds = window_holding(bucket, bounds.until);
	if (time != bounds.since && bucket_least_value(bucket, bounds.since) != stored &&
		!(bucket->whole_days && bucket->clock != NULL && IS_VALID_TIMESTAMP(bounds.since) &&
		  time == zone_to_instant(bucket->clock, local_midnight(bucket, bounds.since))))
		bounds.since = time;

	*window = (TimeRange){bounds.since, bounds.until, RANGE_LB_INC};
	return true;
}

/* A span that has the values of all windows that start in another. */
Span
bucket_values(const Bucket *bucket, Span starts)
{
	TimeType type = bucket->shape->range_type;
	Span values = ALL_TIME;
	int64 slack = 0;

	if (may_be_cut_short(bucket))
		slack = bucket->size.count;
	else if (!bucket->whole_days && bucket->conversion != NULL && bucket->conversion->rules != NULL)
		slack = MAX_SKIPPED;
	else if (bucket->conversion == NULL && (bucket->clock == NULL || !bucket->whole_days))
		return starts;

	if (span_is_empty(starts))
		return starts;
	if (starts.since > time_least(type))
		values.since = time_add(
			bucket_least_value(bucket, window_holding(bucket, starts.since).since), -slack);
	if (starts.until < time_greatest(type))
		values.until = time_add(
			bucket_least_value(bucket, window_holding(bucket, starts.until - 1).until), slack);
	return values;
}

/* The greatest value of the bucket's type that is not above this one, or else the least there is. */
Datum
bucket_datum(const Bucket *bucket, int64 value)
{
	switch (bucket->type)
	{
		case TIME_DATE:
			return DateADTGetDatum((DateADT) calendar_div(value, USECS_PER_DAY));
		case TIME_INT4:
			return Int32GetDatum((int32) Max(PG_INT32_MIN, Min(value, PG_INT32_MAX)));
		case TIME_INT2:
			return Int16GetDatum((int16) Max(PG_INT16_MIN, Min(value, PG_INT16_MAX)));
		default:
			return Int64GetDatum(value);
	}
}
