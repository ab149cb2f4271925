/*
 * timetype.c
 *		Conversions between SQL's times, lengths and ranges and our int64s.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "window/timetype.h"

typedef struct TimeTypeInfo
{
	Oid type;
	Oid bound_type;
	Oid range_type;
} TimeTypeInfo;

static const TimeTypeInfo time_types[] = {
	[TIME_TIMESTAMPTZ] = {TIMESTAMPTZOID, TIMESTAMPTZOID, TSTZRANGEOID},
	[TIME_TIMESTAMP] = {TIMESTAMPOID, TIMESTAMPOID, TSRANGEOID},
	[TIME_DATE] = {DATEOID, TIMESTAMPOID, TSRANGEOID},
	[TIME_INT8] = {INT8OID, INT8OID, INT8RANGEOID},
	[TIME_INT4] = {INT4OID, INT8OID, INT8RANGEOID},
	[TIME_INT2] = {INT2OID, INT8OID, INT8RANGEOID},
};

/* Can this type, or the base of this domain, be a time? */
bool
time_type_lookup(Oid typid, TimeType *type)
{
	Oid base = getBaseType(typid);

	for (size_t i = 0; i < lengthof(time_types); i++)
	{
		if (time_types[i].type == base)
		{
			*type = (TimeType) i;
			return true;
		}
	}
	return false;
}

/* The error for a type that cannot be a time. It is InvalidOid if it is not known. */
void
time_report_type(Oid typid)
{
	char category = TYPCATEGORY_INVALID;
	bool is_preferred;
	const char *hint = "Use a timestamptz, a timestamp, a date or an integer.";

	if (OidIsValid(typid))
		get_type_category_preferred(typid, &category, &is_preferred);
	if (category == TYPCATEGORY_NUMERIC)
		hint =
			"Convert it: to_timestamp(ts) if it counts seconds since 1970, or floor(ts)::bigint for integer windows.";
	else if (category == TYPCATEGORY_STRING)
		hint = "Convert it: ts::timestamptz, or to_timestamp(ts, 'YYYY-MM-DD HH24:MI:SS').";
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("type %s cannot be used as a time",
				   format_type_extended(typid, -1, FORMAT_TYPE_ALLOW_INVALID)),
			errhint("%s", hint));
}

/* As time_type_lookup, but refuses any other type. */
TimeType
time_type_of(Oid typid)
{
	TimeType type = TIME_TIMESTAMPTZ;

	if (!time_type_lookup(typid, &type))
		time_report_type(typid);
	return type;
}

Oid
time_bound_type(TimeType type)
{
	return time_types[type].bound_type;
}

Oid
time_range_type(TimeType type)
{
	return time_types[type].range_type;
}

/* The midnight that a date begins with. */
int64
time_from_date(Datum date)
{
	return DatumGetTimestamp(DirectFunctionCall1(date_timestamp, date));
}

/* The least value that a window's bound may have. */
int64
time_least(TimeType type)
{
	return time_is_integer(type) ? PG_INT64_MIN : MIN_TIMESTAMP;
}

/* The greatest value that a window's bound may have. */
int64
time_greatest(TimeType type)
{
	return time_is_integer(type) ? PG_INT64_MAX : END_TIMESTAMP - 1;
}

void
time_report_overflow(TimeType type)
{
	ereport(
		ERROR,
		errcode(time_is_integer(type) ? ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE
									  : ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
		errmsg("window bound is out of range for type %s", format_type_be(time_bound_type(type))),
		errhint("Use a smaller window, or leave out times at the limits of the type."));
}

/* A window's bound: time + span, or an error if the type cannot hold that. */
int64
time_bound_add(TimeType type, int64 time, int64 span)
{
	int64 bound;

	if (pg_add_s64_overflow(time, span, &bound) || bound < time_least(type) ||
		bound > time_greatest(type))
		time_report_overflow(type);
	return bound;
}

/*
 * Reads a fixed length of time that was given as the argument "name": an interval, of which a day
 * is 24 hours, or a bigint for integer time.
 */
int64
time_span_argument(TimeType type, NullableDatum argument, const char *name, bool may_be_zero)
{
	int64 span;

	if (argument.isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be null", name),
				errhint("Give a length, such as %s.", time_is_integer(type) ? "60" : "'1 minute'"));

	if (time_is_integer(type))
		span = DatumGetInt64(argument.value);
	else
	{
		Interval *interval = DatumGetIntervalP(argument.value);

		if (INTERVAL_NOT_FINITE(interval))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s must be finite", name),
					errhint("Give a length, such as '1 minute'."));
		if (interval->month != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s must not be given in months or years", name),
					errdetail("Months have no fixed length."), errhint("Give it in days."));
		if (pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &span) ||
			pg_add_s64_overflow(span, interval->time, &span))
			ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
					errmsg("%s is out of range", name), errhint("Give a shorter length."));
	}

	if (span < 0 || (span == 0 && !may_be_zero))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				may_be_zero ? errmsg("%s must not be negative", name)
							: errmsg("%s must be greater than zero", name),
				errhint("Give a positive length."));
	return span;
}

Datum
time_range_make(TimeType type, const TimeRange *range)
{
	/* Type cache entries are never freed, and those of built-in ranges never change. */
	static TypeCacheEntry *entries[lengthof(time_types)];
	RangeBound lower = {.val = Int64GetDatum(range->start),
						.infinite = (range->flags & RANGE_LB_INF) != 0,
						.inclusive = (range->flags & RANGE_LB_INC) != 0,
						.lower = true};
	RangeBound upper = {.val = Int64GetDatum(range->end),
						.infinite = (range->flags & RANGE_UB_INF) != 0,
						.inclusive = (range->flags & RANGE_UB_INC) != 0,
						.lower = false};

	if (entries[type] == NULL)
		entries[type] = lookup_type_cache(time_range_type(type), TYPECACHE_RANGE_INFO);
	return RangeTypePGetDatum(compat_make_range(entries[type], &lower, &upper, false));
}

/*
 * Reads a tstzrange, a tsrange or an int8range. A missing bound is TIME_MIN or TIME_MAX. Returns
 * false if the range is empty.
 */
bool
time_range_read(Datum value, TimeRange *range)
{
	static TypeCacheEntry *entry;
	RangeType *source = DatumGetRangeTypeP(value);
	RangeBound lower;
	RangeBound upper;
	bool empty;

	if (entry == NULL || entry->type_id != RangeTypeGetOid(source))
		entry = lookup_type_cache(RangeTypeGetOid(source), TYPECACHE_RANGE_INFO);
	range_deserialize(entry, source, &lower, &upper, &empty);
	if (empty)
		return false;

	range->start = lower.infinite ? TIME_MIN : DatumGetInt64(lower.val);
	range->end = upper.infinite ? TIME_MAX : DatumGetInt64(upper.val);
	range->flags = (uint8) range_get_flags(source);
	return true;
}
