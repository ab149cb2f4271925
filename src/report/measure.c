/*
 * measure.c
 *		Windows measured: their duration, and their picture as a bar of text.
 *
 * An open window lasts up to now, which is the start of the transaction. Integer time has no now,
 * so there an open window has no length until a range ends it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "report/measure.h"
#include "sweep/steps.h"
#include "window/timetype.h"

#define BAR_MAX_WIDTH 10000
#define BAR_ACTIVE '#'
#define BAR_INACTIVE '.'

PG_FUNCTION_INFO_V1(windowing_duration);
PG_FUNCTION_INFO_V1(windowing_bar);

TimeType
measure_type(Oid range_type)
{
	(void) steps_time_type(range_type);
	return time_type_of(get_range_subtype(range_type));
}

/* TIME_MAX for integers. */
int64
measure_now(TimeType type)
{
	TimestampTz now = GetCurrentTransactionStartTimestamp();

	if (time_is_integer(type))
		return TIME_MAX;
	if (type == TIME_TIMESTAMPTZ)
		return now;
	return DatumGetTimestamp(DirectFunctionCall1(timestamptz_timestamp, TimestampTzGetDatum(now)));
}

/* NULL for integers. */
const char *
measure_now_sql(Oid range_type)
{
	TimeType type = measure_type(range_type);

	return time_is_integer(type) ? NULL : type == TIME_TIMESTAMPTZ ? "now()" : "localtimestamp";
}

/* The range with no lower bound if that is at or before "least", and likewise above. */
static Const *
without_bounds(Const *value, int64 least, int64 greatest)
{
	Const *result = copyObject(value);
	TimeRange range;

	if (value->constisnull || !time_range_read(value->constvalue, &range))
		return value;
	range.flags &= RANGE_LB_INC | RANGE_UB_INC;
	if (range.start <= least)
		range.flags |= RANGE_LB_INF;
	if (range.end >= greatest)
		range.flags |= RANGE_UB_INF;
	result->constvalue = time_range_make(measure_type(value->consttype), &range);
	return result;
}

/* A range that reaches into the future must not close an open window there. */
Const *
measure_keep_open_windows(Const *range)
{
	return without_bounds(range, TIME_MIN, measure_now(measure_type(range->consttype)));
}

/* Takes the timestamps -infinity and infinity to mean no bound. */
Const *
measure_without_infinity(Const *range)
{
	return without_bounds(range, TIME_MIN, TIME_MAX);
}

/* The ranges of a range or multirange argument, in order. */
static TimeRange *
read_ranges(FunctionCallInfo fcinfo, int position, int *count, TimeType *type)
{
	Oid given = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, position));
	Oid range_type = get_multirange_range(given);
	TimeRange *ranges;
	RangeType **members;

	*type = measure_type(OidIsValid(range_type) ? range_type : given);
	if (!OidIsValid(range_type))
	{
		ranges = palloc(sizeof(TimeRange));
		*count = time_range_read(PG_GETARG_DATUM(position), ranges) ? 1 : 0;
		return ranges;
	}

	multirange_deserialize(lookup_type_cache(range_type, TYPECACHE_RANGE_INFO),
						   PG_GETARG_MULTIRANGE_P(position), count, &members);
	ranges = palloc(*count * sizeof(TimeRange));
	for (int i = 0; i < *count; i++)
		time_range_read(RangeTypePGetDatum(members[i]), &ranges[i]);
	return ranges;
}

/* duration(windows, within): an interval or a bigint; NULL if it is endless. */
Datum
windowing_duration(PG_FUNCTION_ARGS)
{
	TimeRange within = {TIME_MIN, TIME_MAX};
	TimeRange *ranges;
	TimeType type;
	Interval *interval;
	int64 total = 0;
	int count;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	ranges = read_ranges(fcinfo, 0, &count, &type);
	if (!PG_ARGISNULL(1) && !time_range_read(PG_GETARG_DATUM(1), &within))
		count = 0;

	for (int i = 0; i < count; i++)
	{
		int64 start = Max(ranges[i].start, within.start);
		int64 end = ranges[i].end == TIME_MAX ? measure_now(type) : ranges[i].end;
		int64 length;

		end = Min(end, within.end);
		if (end <= start)
			continue;
		if (start == TIME_MIN || end == TIME_MAX)
			PG_RETURN_NULL();
		if (pg_sub_s64_overflow(end, start, &length) || pg_add_s64_overflow(total, length, &total))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("duration is out of range"), errhint("Clip the windows with within."));
	}

	if (time_is_integer(type))
		PG_RETURN_INT64(total);
	interval = palloc0(sizeof(Interval));
	interval->day = (int32) (total / USECS_PER_DAY);
	interval->time = total % USECS_PER_DAY;
	PG_RETURN_INTERVAL_P(interval);
}

/* The time at "cell" widths of the extent, rounded down or up. No product here can overflow. */
static int64
cell_boundary(const TimeRange *extent, uint64 cell, uint64 width, bool round_up)
{
	uint64 length = (uint64) extent->end - (uint64) extent->start;
	uint64 rest = length % width * cell + (round_up ? width - 1 : 0);

	return (int64) ((uint64) extent->start + length / width * cell + rest / width);
}

/* bar(windows, extent, width): a cell is marked if any window touches it, so none goes unseen. */
Datum
windowing_bar(PG_FUNCTION_ARGS)
{
	int32 width = PG_GETARG_INT32(2);
	TimeRange extent = {0};
	TimeType type;
	int count;
	TimeRange *ranges = read_ranges(fcinfo, 0, &count, &type);
	int next = 0;
	char *bar;

	measure_check_width(width);
	if (!time_range_read(PG_GETARG_DATUM(1), &extent))
		count = 0;

	bar = palloc(width);
	for (int cell = 0; cell < width; cell++)
	{
		while (next < count && ranges[next].end <= cell_boundary(&extent, cell, width, false))
			next++;
		bar[cell] =
			next < count && ranges[next].start < cell_boundary(&extent, cell + 1, width, true)
				? BAR_ACTIVE
				: BAR_INACTIVE;
	}
	PG_RETURN_TEXT_P(cstring_to_text_with_len(bar, width));
}

void
measure_check_width(int32 width)
{
	if (width < 1 || width > BAR_MAX_WIDTH)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("width must be between 1 and %d", BAR_MAX_WIDTH),
				errhint("It is the number of characters in a bar."));
}
