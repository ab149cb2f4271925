/*
 * bucket.c
 *		The expressions that reports group by, such as date_trunc(), read as tumbling windows.
 *
 * An expression is a bucket only if its groups are exactly the windows. Its value for a window is then
 * computed by the expression itself, from the window's start in place of a row's time, so the function
 * decides what a window is called. Casts and AT TIME ZONE around a bucket leave it one as long as they give
 * no two windows the same value.
 *
 * As with conversion.c, the session's TimeZone is taken to be for good.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "bucket/bucket.h"
#include "bucket/conversion.h"
#include "support/nodes.h"
#include "window/grid.h"
#include "bucket/truncation.h"

/* Local times, from 2000-01-01. */
#define FIRST_MONDAY (2 * USECS_PER_DAY)
#define YEAR_2001 (366 * USECS_PER_DAY)

/* A zone's clock is judged by its changes from 1980 to 2040. */
#define CHANGES_JUDGED ((Span){-20 * 365 * USECS_PER_DAY, 40 * 365 * USECS_PER_DAY})

/* What a bucket's function is given. */
typedef struct Cut
{
	Expr *time;
	Length size;
	int64 origin;
	Zone *zone; /* NULL unless a timestamptz is cut on a local clock */
	bool truncates;
} Cut;

static const struct
{
	int token;
	Length size;
	int64 origin;
} units[] = {
	{DTK_MICROSEC, {false, 1}},
	{DTK_MILLISEC, {false, 1000}},
	{DTK_SECOND, {false, USECS_PER_SEC}},
	{DTK_MINUTE, {false, USECS_PER_MINUTE}},
	{DTK_HOUR, {false, USECS_PER_HOUR}},
	{DTK_DAY, {false, USECS_PER_DAY}},
	{DTK_WEEK, {false, 7 * USECS_PER_DAY}, FIRST_MONDAY},
	{DTK_MONTH, {true, 1}},
	{DTK_QUARTER, {true, 3}},
	{DTK_YEAR, {true, 12}},
	{DTK_DECADE, {true, 120}},
	{DTK_CENTURY, {true, 1200}, YEAR_2001},
	{DTK_MILLENNIUM, {true, 12000}, YEAR_2001},
};

static bool
is_whole_days(Length size, int64 origin)
{
	return (size.in_months || size.count % USECS_PER_DAY == 0) && origin % USECS_PER_DAY == 0;
}

/* Does each change of the clock come at the start of a unit, and move it by whole units? */
static bool
zone_keeps_unit(Zone *zone, int64 unit)
{
	ZonePeriod period = zone_period(zone, CHANGES_JUDGED.since);

	while (period.offset % unit == zone_period(zone, CHANGES_JUDGED.since).offset % unit &&
		   period.end < CHANGES_JUDGED.until && (period.end + period.offset) % unit == 0)
		period = zone_period(zone, period.end);
	return period.end >= CHANGES_JUDGED.until &&
		   period.offset % unit == zone_period(zone, CHANGES_JUDGED.since).offset % unit;
}

static bool
zone_repeats_midnight(Zone *zone)
{
	for (ZonePeriod period = zone_period(zone, CHANGES_JUDGED.since);
		 period.end < CHANGES_JUDGED.until;)
	{
		period = zone_period(zone, period.end);
		if (calendar_div(period.start + period.offset_before - 1, USECS_PER_DAY) >
			calendar_div(period.start + period.offset - 1, USECS_PER_DAY))
			return true;
	}
	return false;
}

/* Returns false unless the argument is a constant that is not NULL. */
static bool
read_constant(Expr *argument, Datum *value)
{
	const Const *constant = conversion_constant(argument);

	*value = constant != NULL ? constant->constvalue : (Datum) 0;
	return constant != NULL && !constant->constisnull;
}

static bool
read_time(Expr *argument, int64 *time)
{
	Datum value;

	return read_constant(argument, &value) &&
		   time_from_datum(time_type_of(exprType((Node *) argument)), value, time);
}

static bool
read_size(Expr *argument, Length *size)
{
	TimeType type = exprType((Node *) argument) == INTERVALOID ? TIME_TIMESTAMP : TIME_INT8;
	Datum value;
	int64 count;

	if (!read_constant(argument, &value))
		return false;
	if (time_is_integer(type) && read_time(argument, &count))
		value = Int64GetDatum(count);
	*size = grid_length_argument(type, (NullableDatum){value}, "size");
	return true;
}

/* date_trunc(unit, ts [, zone]) */
static bool
read_date_trunc(const FuncExpr *call, Cut *cut)
{
	Datum unit;
	char *name;
	int token;

	if (!read_constant(linitial(call->args), &unit))
		return false;

	/* The function's own error is the best for a unit that it does not know. */
	(void) DirectFunctionCall2(timestamp_trunc, unit, TimestampGetDatum(0));
	name = TextDatumGetCString(unit);
	(void) DecodeUnits(0, downcase_truncate_identifier(name, (int) strlen(name), false), &token);

	*cut = (Cut){lsecond(call->args), .truncates = true};
	for (size_t i = 0; i < lengthof(units); i++)
	{
		if (units[i].token != token)
			continue;
		cut->size = units[i].size;
		cut->origin = units[i].origin;
	}
	if (call->funcresulttype == TIMESTAMPOID)
		return cut->size.count > 0;

	cut->zone = list_length(call->args) > 2 ? conversion_named_zone(lthird(call->args))
											: conversion_session_zone();

	/* Unlike AT TIME ZONE, it takes such an abbreviation for the zone that defines it. */
	if (cut->zone != NULL && cut->zone->abbreviation[0] != '\0')
		zone_init_rules(cut->zone, cut->zone->rules);
	return cut->size.count > 0 && cut->zone != NULL;
}

/* date_bin(size, ts, origin) */
static bool
read_date_bin(const FuncExpr *call, Cut *cut)
{
	*cut = (Cut){lsecond(call->args)};
	if (!read_size(linitial(call->args), &cut->size) ||
		!read_time(lthird(call->args), &cut->origin))
		return false;
	if (cut->size.in_months)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the size of date_bin() must not be given in months or years"),
				errhint("Use date_trunc() or tumble()."));
	return true;
}

bool
bucket_is_time_bucket(const FuncExpr *call)
{
	Oid extension;

	if (list_length(call->args) < 2 || strcmp(get_func_name(call->funcid), "time_bucket") != 0)
		return false;
	extension = getExtensionOfObject(ProcedureRelationId, call->funcid);
	return OidIsValid(extension) && strcmp(get_extension_name(extension), "timescaledb") == 0;
}

/* One of what may follow the time in time_bucket(): a zone, an origin or an offset. */
static bool
read_time_bucket_option(Expr *argument, TimeType type, Cut *cut)
{
	const Const *constant = conversion_constant(argument);
	const Interval *offset;
	int64 shift;

	/* Only the form with a zone has defaults. The others are strict. */
	if (constant == NULL || constant->constisnull)
		return constant != NULL && cut->zone != NULL;
	if (constant->consttype == TEXTOID)
	{
		cut->zone = conversion_named_zone(argument);
		return cut->zone->rules == NULL ||
			   (is_whole_days(cut->size, 0) && !zone_repeats_midnight(cut->zone));
	}
	if (cut->zone != NULL)
		return false;
	if (constant->consttype != INTERVALOID)
		return read_time(argument, &cut->origin) &&
			   (!cut->size.in_months || DatumGetTimestamp(DirectFunctionCall2(
											timestamp_trunc, CStringGetTextDatum("month"),
											TimestampGetDatum(cut->origin))) == cut->origin);

	/* Every month must have the day on which it begins. A date has no hours to shift. */
	offset = DatumGetIntervalP(constant->constvalue);
	if (offset->month != 0 || pg_mul_s64_overflow(offset->day, USECS_PER_DAY, &shift) ||
		pg_add_s64_overflow(shift, offset->time, &shift) ||
		(cut->size.in_months && (shift < 0 || shift >= 28 * USECS_PER_DAY)) ||
		(type == TIME_DATE && shift % USECS_PER_DAY != 0))
		return false;
	cut->origin = time_add(cut->origin, shift);
	return IS_VALID_TIMESTAMP(cut->origin);
}

/* TimescaleDB's time_bucket(size, ts, ...). It cuts a timestamptz in UTC, unless it is given a zone. */
static bool
read_time_bucket(const FuncExpr *call, Cut *cut)
{
	List *arguments = spec_expand_arguments(call);
	Oid size_type = exprType(linitial(arguments));
	TimeType type;
	ListCell *lc;

	*cut = (Cut){lsecond(arguments)};
	if (!time_type_lookup(call->funcresulttype, &type) ||
		exprType((Node *) cut->time) != call->funcresulttype ||
		size_type != (time_is_integer(type) ? call->funcresulttype : INTERVALOID) ||
		!read_size(linitial(arguments), &cut->size))
		return false;
	if (!time_is_integer(type) && !cut->size.in_months)
		cut->origin = FIRST_MONDAY;
	for_each_from(lc, arguments, 2)
	{
		if (!read_time_bucket_option(lfirst(lc), type, cut))
			return false;
	}
	return type != TIME_DATE || is_whole_days(cut->size, cut->origin);
}

static bool
read_cut(Expr *expression, Cut *cut)
{
	const FuncExpr *call = (FuncExpr *) expression;
	TimeConversion conversion;

	if (!IsA(call, FuncExpr))
		return false;
	switch (call->funcid)
	{
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return read_date_trunc(call, cut);
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			return read_date_bin(call, cut);
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			(void) conversion_read(expression, &conversion);
			*cut = (Cut){conversion.argument, {false, USECS_PER_DAY}, 0, conversion.zone, true};
			return true;
		default:
			return bucket_is_time_bucket(call) && read_time_bucket(call, cut);
	}
}

static Oid
tumble_function(Oid time_type)
{
	CatCList *functions = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum("tumble"));
	Oid function = InvalidOid;

	for (int i = 0; i < functions->n_members; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple);

		if (form->pronargs > 0 && form->proargtypes.values[0] == time_type &&
			window_kind_of(form->oid) == &tumble_kind)
			function = form->oid;
	}
	ReleaseSysCacheList(functions);
	if (!OidIsValid(function))
		elog(ERROR, "there is no tumble() for type %u", time_type);
	return function;
}

static Expr *
cast_to(Oid type, Expr *value)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) value, exprType((Node *) value), type, -1,
										  COERCION_EXPLICIT, COERCE_IMPLICIT_CAST, -1);
}

static Const *
time_constant(Oid type, int64 time)
{
	return makeConst(type, -1, InvalidOid, sizeof(int64), Int64GetDatum(time), false,
					 FLOAT8PASSBYVAL);
}

/* The call of tumble() that is nearest to a cut. No one runs it, but it tells two windows apart. */
static FuncExpr *
make_tumble(const Cut *cut, const Zone *zone)
{
	TimeType type = time_type_of(exprType((Node *) cut->time));
	Interval *size = palloc0(sizeof(Interval));
	Const *name = makeNullConst(TEXTOID, -1, InvalidOid);
	List *arguments;

	if (cut->size.in_months)
		size->month = (int32) cut->size.count;
	else
		size->time = cut->size.count;
	if (zone != NULL)
		name = makeConst(TEXTOID, -1, InvalidOid, -1,
						 CStringGetTextDatum(zone->rules != NULL
												 ? pg_get_timezone_name(zone->rules)
												 : psprintf(INT64_FORMAT, zone->periods[0].offset)),
						 false, false);

	if (time_is_integer(type))
		arguments = list_make3(cast_to(INT8OID, cut->time), time_constant(INT8OID, cut->size.count),
							   time_constant(INT8OID, cut->origin));
	else
		arguments = list_make4(cut->time,
							   makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
										 IntervalPGetDatum(size), false, false),
							   name, time_constant(TIMESTAMPOID, cut->origin));
	return makeFuncExpr(tumble_function(getBaseType(exprType(linitial(arguments)))),
						time_range_type(type), arguments, InvalidOid, InvalidOid,
						COERCE_EXPLICIT_CALL);
}

static WindowCall
read_call(FuncExpr *tumble)
{
	return spec_read_call(
		&tumble_kind, (Expr *) tumble,
		(List *) eval_const_expressions(NULL, (Node *) spec_expand_arguments(tumble)));
}

static Expr *
start_of(const Bucket *bucket)
{
	return (Expr *) makeFuncExpr(F_LOWER_ANYRANGE, time_bound_type(bucket->shape->range_type),
								 list_make1(bucket->call.item), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Zone *
utc(void)
{
	Zone *zone = palloc0(sizeof(Zone));

	zone_init_fixed(zone, 0);
	return zone;
}

/*
 * Days that are cut from a converted time can be cut from the time itself, which an index or the bounds
 * of a partition may have. Returns the zone that is then between the windows and the bucket's value.
 */
static Zone *
unconvert(Cut *cut)
{
	TimeConversion conversion;
	TimeConversion inner;

	if (!is_whole_days(cut->size, cut->origin) || !conversion_read(cut->time, &conversion) ||
		conversion.zone == NULL || conversion.zone->abbreviation[0] != '\0')
		return NULL;
	if (conversion.from == TIME_TIMESTAMPTZ && conversion.to == TIME_TIMESTAMP)
		cut->zone = conversion.zone;
	else if (conversion.from == TIME_DATE && cut->zone != NULL &&
			 zone_is_same(cut->zone, conversion.zone))
		cut->zone = NULL;
	else
		return NULL;
	cut->time = conversion.argument;

	/* The cast in date_trunc('week', ts::date) and the one that it implies cancel out. */
	if (conversion.from == TIME_DATE && conversion_read(cut->time, &inner) &&
		inner.from == TIME_TIMESTAMPTZ)
	{
		cut->zone = inner.zone;
		cut->time = inner.argument;
		return NULL;
	}
	return conversion.zone;
}

static Bucket *
bucket_of_cut(Expr *written, Cut cut, bool unconverts)
{
	Bucket *bucket = palloc0(sizeof(Bucket));
	bool is_local;

	bucket->written = written;
	bucket->type = time_type_of(exprType((Node *) written));
	bucket->size = cut.size;
	bucket->truncates = cut.truncates;
	bucket->conversion = unconverts ? unconvert(&cut) : NULL;
	if (getBaseType(exprType((Node *) cut.time)) == TIMESTAMPTZOID)
		bucket->clock = cut.zone != NULL ? cut.zone : utc();
	if (bucket->type != TIME_TIMESTAMPTZ && bucket->clock != NULL)
		bucket->conversion = bucket->clock;
	bucket->whole_days = !time_is_integer(bucket->type) && is_whole_days(cut.size, cut.origin);

	/* Offsets are whole seconds. One that is fixed only moves the origin of anything but months. */
	is_local = cut.zone != NULL && (cut.size.in_months || cut.size.count > USECS_PER_SEC);
	if (is_local && cut.zone->rules == NULL &&
		(!cut.size.in_months || cut.zone->periods[0].offset == 0))
	{
		cut.origin -= cut.zone->periods[0].offset;
		is_local = false;
	}

	bucket->call = read_call(make_tumble(&cut, is_local ? cut.zone : NULL));
	bucket->shape =
		is_local ? truncation_create(cut.size, cut.origin, cut.zone) : spec_define(&bucket->call);
	bucket->call.kind = bucket->shape->kind;
	bucket->value = (Expr *) replace_outside_aggregates(
		(Node *) written, cut.time,
		cast_to(getBaseType(exprType((Node *) cut.time)), start_of(bucket)), NIL);
	return bucket;
}

/* lower(tumble(...)). Its shape is NULL if the sizes are not constants. */
static Bucket *
read_lower_bound(Expr *expression)
{
	const FuncExpr *lower = (FuncExpr *) expression;
	FuncExpr *tumble =
		IsA(lower, FuncExpr) && lower->funcid == F_LOWER_ANYRANGE ? linitial(lower->args) : NULL;
	Bucket *bucket;
	Grid *grid;

	if (tumble == NULL || !IsA(tumble, FuncExpr) || window_kind_of(tumble->funcid) != &tumble_kind)
		return NULL;
	bucket = palloc0(sizeof(Bucket));
	bucket->written = bucket->value = expression;
	bucket->calls_tumble = true;
	bucket->type = time_type_of(lower->funcresulttype);
	bucket->call = read_call(tumble);
	bucket->shape = spec_define(&bucket->call);
	if (bucket->shape == NULL)
		return bucket;

	grid = (Grid *) bucket->shape;
	bucket->size = grid->size;
	bucket->whole_days =
		!time_is_integer(bucket->type) &&
		is_whole_days(grid->size, grid->size.in_months ? grid->starts.clock : grid->starts.phase);
	if (bucket->type == TIME_TIMESTAMPTZ)
		bucket->clock =
			grid->uniform || castNode(Const, lthird(bucket->call.arguments))->constisnull
				? utc()
				: conversion_named_zone(lthird(bucket->call.arguments));
	return bucket;
}

/* Are these hours or minutes of a local time, none of which the zone's changes skip only in part? */
static bool
is_cut_on_clock(const Bucket *bucket, Zone *zone)
{
	const Zone *clock = conversion_clock_of(bucket->call.time);

	return bucket->truncates && clock != NULL && zone_is_same(clock, zone) &&
		   zone_keeps_unit(zone, bucket->size.count);
}

/* Does a conversion of a bucket's value leave each window with one of its own, that leads back to it? */
static bool
keeps_windows_apart(const Bucket *bucket, const TimeConversion *conversion)
{
	Zone *zone = conversion->zone;

	if (conversion->from != TIME_TIMESTAMPTZ && conversion->to != TIME_TIMESTAMPTZ)
		return conversion->to != TIME_DATE ||
			   (bucket->whole_days &&
				(bucket->clock == NULL || zone_is_same(bucket->clock, bucket->conversion)));
	if (zone == NULL || zone->abbreviation[0] != '\0')
		return false;

	/* It undoes an earlier one, but for a midnight that the clock skips. */
	if (bucket->conversion != NULL)
		return zone_is_same(zone, bucket->conversion) &&
			   (conversion->to == TIME_DATE ? bucket->whole_days
											: bucket->clock != NULL || zone->rules == NULL);
	if (zone->rules == NULL && conversion->to != TIME_DATE)
		return true;
	if (bucket->clock != NULL)
		return bucket->whole_days && zone_is_same(zone, bucket->clock);
	return bucket->whole_days || is_cut_on_clock(bucket, zone);
}

/*
 * The local time of date_trunc('hour', ts) is the same for an hour and its repeat. So its windows are
 * the hours of the local time.
 */
static Bucket *
merge_repeated_hours(Expr *written, const Bucket *inner, const TimeConversion *conversion)
{
	int64 unit = inner->size.count;
	Cut cut = {.size = inner->size, .truncates = true};
	Bucket *bucket;

	if (!inner->truncates || inner->whole_days || inner->clock == NULL ||
		conversion->zone == NULL || conversion->from != TIME_TIMESTAMPTZ ||
		conversion->to != TIME_TIMESTAMP || !zone_keeps_unit(inner->clock, unit) ||
		!zone_keeps_unit(conversion->zone, unit) ||
		(zone_to_local(inner->clock, 0) - zone_to_local(conversion->zone, 0)) % unit != 0)
		return NULL;
	cut.time = (Expr *) replace_outside_aggregates((Node *) written, inner->written,
												   inner->call.time, NIL);
	bucket = bucket_of_cut(written, cut, false);
	bucket->value = start_of(bucket);
	return bucket;
}

/* A function that cuts, with any conversions around it. */
static Bucket *
read_converted(Expr *expression, bool unconverts)
{
	TimeConversion conversion;
	Bucket *bucket;
	Cut cut;

	check_stack_depth();
	if (conversion_read(expression, &conversion) &&
		(bucket = read_converted(conversion.argument, unconverts)) != NULL)
	{
		if (bucket->shape == NULL)
			return bucket;
		if (!keeps_windows_apart(bucket, &conversion))
			return merge_repeated_hours(expression, bucket, &conversion);
		if (conversion.zone != NULL)
			bucket->conversion = bucket->conversion == NULL ? conversion.zone : NULL;
		bucket->type = conversion.to;
		bucket->value = (Expr *) replace_outside_aggregates((Node *) expression, bucket->written,
															bucket->value, NIL);
		bucket->written = expression;
		return bucket;
	}
	return read_cut(expression, &cut) ? bucket_of_cut(expression, cut, unconverts)
									  : read_lower_bound(expression);
}

/* NULL if the expression is no bucket. */
Bucket *
bucket_read(Expr *expression)
{
	Bucket *bucket = read_converted(expression, true);
	Cut cut;

	if (bucket == NULL)
		bucket = read_converted(expression, false);

	/* The date of a bucket that it does not keep apart is a day like any other. */
	if (bucket == NULL && read_cut(expression, &cut))
		bucket = bucket_of_cut(expression, cut, false);
	return bucket;
}

/* A date as the day that it is: the parser drops the cast from ts::date if ts is one. NULL for other types. */
Bucket *
bucket_read_date(Expr *column)
{
	if (!IsA(column, Var) || exprType((Node *) column) != DATEOID)
		return NULL;
	return bucket_of_cut(column, (Cut){column, {false, USECS_PER_DAY}}, false);
}
