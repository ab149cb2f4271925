/*
 * compare.c
 *		compare() and coverage(): one relation's windows held against another's.
 *
 * For each value of the matched columns, each side's windows become one multirange, and the rest is
 * arithmetic on those. Windows of one side may overlap.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "report/measure.h"
#include "report/sides.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "stream/retain/retain.h"

enum
{
	ARG_DURING = SIDES_ARGUMENTS
};

PG_FUNCTION_INFO_V1(windowing_compare);
PG_FUNCTION_INFO_V1(windowing_coverage);

static char *
side_query(const Side *side, bool is_target, const char *open_limit)
{
	List *columns = sql_pairs("%s AS %s", sql_columns(NULL, side->matched),
							  sql_numbered("matched", list_length(side->matched)));
	const char *windows = side->is_multirange ? "during" : "multirange(during)";

	if (open_limit != NULL)
		windows = psprintf("CASE WHEN upper_inf(during) THEN %1$s * multirange(%2$s) ELSE %1$s END",
						   windows, open_limit);
	columns = lappend(columns, psprintf("%s AS windows", windows));
	return psprintf("SELECT %s, %s AS is_target FROM %s WHERE $1 IS NULL OR during && $1",
					sql_join(columns), is_target ? "true" : "false",
					sql_relation_name(side->relation));
}

/* Selects key, target and against, clipped to $1, and open windows also to the range open_limit. */
static char *
both_query(const Side *target, const Side *against, const char *open_limit)
{
	List *matched = sql_numbered("matched", list_length(target->matched));
	const char *merged = "coalesce(range_agg(windows) FILTER (WHERE %s), '{}') * "
						 "multirange(coalesce($1, '(,)'))";

	return psprintf("SELECT %s AS key, %s AS target, %s AS against FROM (%s UNION ALL %s) sides%s",
					sql_object(target->matched, matched), psprintf(merged, "is_target"),
					psprintf(merged, "NOT is_target"), side_query(target, true, open_limit),
					side_query(against, false, open_limit), sql_group_by(matched));
}

/* The range that was asked for, less the times that either side has forgotten. */
static Const *
compared_range(const Side *target, const Side *against)
{
	const Const *asked = target->during;
	int64 horizon = Max(target->horizon, against->horizon);
	Datum range;

	if (horizon == TIME_MIN)
		return target->during;
	range = retain_range(asked->consttype, horizon);
	if (!asked->constisnull)
		range = OidFunctionCall2(F_RANGE_INTERSECT, range, asked->constvalue);
	return run_constant(asked->consttype, (NullableDatum){range});
}

Datum
windowing_compare(PG_FUNCTION_ARGS)
{
	Side target = sides_read(fcinfo, SIDES_TARGET, ARG_DURING, TSTZRANGEOID);
	Side against = sides_read(fcinfo, SIDES_AGAINST, ARG_DURING, TSTZRANGEOID);
	Const *range = compared_range(&target, &against);
	RangeQuery query = {.parameters = list_make1(range), .asked = range};

	query.sql = psprintf("SELECT key, kind, during FROM (%s) compared, LATERAL (VALUES "
						 "('overlap', target * against), ('residual', target - against), "
						 "('missing', against - target), "
						 "('gap', multirange(range_merge(target + against)) - target - against)"
						 ") kinds (kind, periods), unnest(periods) during ORDER BY key, during",
						 both_query(&target, &against, NULL));
	return run_range_query(fcinfo, &query);
}

Datum
windowing_coverage(PG_FUNCTION_ARGS)
{
	Side target = sides_read(fcinfo, SIDES_TARGET, ARG_DURING, TSTZRANGEOID);
	Side against = sides_read(fcinfo, SIDES_AGAINST, ARG_DURING, TSTZRANGEOID);
	Const *range = compared_range(&target, &against);
	Oid type = range->consttype;
	const char *now = measure_now_sql(type);
	RangeQuery query = {.parameters = list_make1(range), .asked = measure_keep_open_windows(range)};

	query.sql = psprintf(
		"SELECT key, duration, covered, trim_scale(%s) FROM ("
		"SELECT key, windowing.duration(target) AS duration, "
		"windowing.duration(target * against) AS covered FROM (%s) compared "
		"WHERE NOT isempty(target)) measured ORDER BY key",
		now == NULL ? "covered::numeric / nullif(duration, 0)"
					: "extract(epoch FROM covered) / nullif(extract(epoch FROM duration), 0)",
		both_query(&target, &against,
				   now == NULL ? NULL : psprintf("%s(NULL, %s)", sql_type(type), now)));
	return run_range_query(fcinfo, &query);
}
