/*
 * lead_lag.c
 *		lead_lag(): for each window of one relation, the window of another that starts nearest.
 *
 * Both sides' windows are sorted together by their starts, once forward and once backward, and a running
 * aggregate carries the other side's latest along. The windows are read whole, as a clipped one would have
 * a false start.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "report/sides.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "stream/retain/retain.h"

enum
{
	ARG_TOLERANCE = SIDES_ARGUMENTS,
	ARG_DURING
};

PG_FUNCTION_INFO_V1(windowing_lead_lag);

/* The type of the result's "lead". */
static Oid
lead_type(FunctionCallInfo fcinfo)
{
	Oid tolerance = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, ARG_TOLERANCE));

	return tolerance == INT8OID || (tolerance == TEXTOID &&
									get_fn_expr_argtype(fcinfo->flinfo, ARG_DURING) == INT8RANGEOID)
			   ? INT8OID
			   : INTERVALOID;
}

/* The type in which starts are subtracted. Two bigints may be further apart than a bigint can say. */
static const char *
start_type(const Side *side, Oid lead)
{
	Oid subtype = get_range_subtype(side->during->consttype);
	TimeType type;

	if (!time_type_lookup(subtype, &type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the windows of \"%s\" are not ranges of time",
					   sql_relation_label(side->relation)),
				errhint("Cast them to ranges of timestamps, dates or integers."));
	if (time_is_integer(type) != (lead == INT8OID))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("tolerance must be of type %s for \"%s\"",
				   time_is_integer(type) ? "bigint" : "interval",
				   sql_relation_label(side->relation)),
			errhint("Write it as in %s.", time_is_integer(type) ? "300" : "interval '5 minutes'"));
	return time_is_integer(type) ? "numeric" : sql_type(time_bound_type(type));
}

static Const *
read_tolerance(FunctionCallInfo fcinfo, Oid type)
{
	NullableDatum value = fcinfo->args[ARG_TOLERANCE];

	if (!value.isnull && getBaseType(get_fn_expr_argtype(fcinfo->flinfo, ARG_TOLERANCE)) == TEXTOID)
		value.value = OidInputFunctionCall(type == INT8OID ? F_INT8IN : F_INTERVAL_IN,
										   TextDatumGetCString(value.value), type, -1);
	if (!value.isnull &&
		(type == INT8OID ? DatumGetInt64(value.value) < 0
						 : DatumGetBool(DirectFunctionCall2(interval_lt, value.value,
															IntervalPGetDatum(&(Interval){0})))))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("tolerance must not be negative"),
				errhint("It reaches as far before a window's start as after it."));
	return run_constant(type, value);
}

static Const *
horizon_range(const Side *side)
{
	Oid type = side->during->consttype;

	return run_constant(type, side->horizon == TIME_MIN
								  ? (NullableDatum){.isnull = true}
								  : (NullableDatum){retain_range(type, side->horizon)});
}

/* Selects the matched columns, during, and "start", which is NULL for a window that has none. */
static char *
windows_query(const Side *side, const char *type, int horizon)
{
	List *columns = sql_pairs("%s AS %s", sql_columns(NULL, side->matched),
							  sql_numbered("matched", list_length(side->matched)));
	const char *start = psprintf("lower(during)::%s", type);

	columns = lappend(columns, side->is_multirange
								   ? "unnest(during) AS during"
								   : psprintf("during::%s", sql_type(side->during->consttype)));
	return psprintf(
		"SELECT *, CASE WHEN %1$s > '-infinity' AND %1$s < 'infinity' THEN %1$s END AS start "
		"FROM (SELECT %2$s FROM %3$s) windows WHERE NOT isempty(during)%4$s",
		start, sql_join(columns), sql_relation_name(side->relation),
		side->is_cut && side->horizon != TIME_MIN
			? psprintf(" AND lower(during) > lower($%d)", horizon)
			: "");
}

/*
 * lead_lag(target, against, match_on, tolerance, during). Of two windows that are as near, the earlier
 * counts, and of two with one start the shorter. An array is a way to have max() of ranges.
 */
Datum
windowing_lead_lag(PG_FUNCTION_ARGS)
{
	Oid lead = lead_type(fcinfo);
	Oid assumed = lead == INT8OID ? INT8RANGEOID : TSTZRANGEOID;
	Side target;
	Side against;
	RangeQuery query = {0};
	const char *type;
	List *matched;
	char *partition;
	char *sides;
	char *neighbours;
	char *nearest;

	target = sides_read(fcinfo, SIDES_TARGET, ARG_DURING, assumed);
	against = sides_read(fcinfo, SIDES_AGAINST, ARG_DURING, assumed);
	type = start_type(&target, lead);
	if (against.during->consttype != target.during->consttype)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the windows of \"%s\" and \"%s\" are of different types",
					   sql_relation_label(target.relation), sql_relation_label(against.relation)),
				errhint("Make a view that casts those of one."));
	matched = sql_numbered("matched", list_length(target.matched));
	partition = matched == NIL ? "" : psprintf("PARTITION BY %s", sql_join(matched));
	query.asked = run_constant(target.during->consttype, (NullableDatum){.isnull = true});
	query.parameters = list_make4(target.during, read_tolerance(fcinfo, lead),
								  horizon_range(&target), horizon_range(&against));

	sides = psprintf(
		"SELECT *, true AS is_target FROM (%1$s) target WHERE $1 IS NULL OR during && $1 UNION ALL "
		"(SELECT DISTINCT ON (%3$s) *, false FROM (%2$s) against WHERE start IS NOT NULL "
		"ORDER BY %3$s, during)",
		windows_query(&target, type, 3), windows_query(&against, type, 4),
		sql_join(lappend(list_copy(matched), "start")));
	neighbours = psprintf(
		"SELECT *, (max(ARRAY[during]) FILTER (WHERE NOT is_target) OVER (%1$s ORDER BY start))[1] "
		"AS earlier, (min(ARRAY[during]) FILTER (WHERE NOT is_target) OVER (%1$s ORDER BY start DESC))[1] "
		"AS later FROM (%2$s) sides",
		partition, sides);
	nearest = psprintf(
		"SELECT *, CASE WHEN earlier IS NULL OR lower(later)::%1$s - start < start - lower(earlier)::%1$s "
		"THEN later ELSE earlier END AS nearest FROM (%2$s) neighbours WHERE is_target",
		type, neighbours);

	/* The last condition leaves out a window whose nearest may be among those that are forgotten. */
	query.sql = psprintf(
		"SELECT %1$s AS key, during, CASE WHEN is_near THEN nearest END, "
		"CASE WHEN is_near THEN lead::%2$s END FROM (%3$s) matches, "
		"LATERAL (SELECT lower(nearest)::%4$s - start AS lead) led, "
		"LATERAL (SELECT greatest(lead, -lead) AS distance) apart, "
		"LATERAL (SELECT coalesce(distance <= $2, distance IS NOT NULL) AS is_near) judged "
		"WHERE $4 IS NULL OR start - lower($4)::%4$s > least(distance, $2) OR "
		"(distance IS NULL AND $2 IS NULL AND start > lower($4)::%4$s) ORDER BY key, during",
		sql_object(target.matched, matched), sql_type(lead), nearest, type);
	return run_range_query(fcinfo, &query);
}
