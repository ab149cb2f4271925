/*
 * compare.c
 *		compare() and coverage(): one relation's windows held against another's.
 *
 * For each value of the matched columns, each side's windows become one multirange, and the rest is
 * arithmetic on those. Windows of one side may overlap.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "rollup/measure.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"

enum
{
	ARG_TARGET,
	ARG_AGAINST,
	ARG_MATCH_ON,
	ARG_DURING
};

typedef struct Side
{
	Oid relation;
	List *matched;
	bool is_multirange;
	Const *during;
} Side;

PG_FUNCTION_INFO_V1(windowing_compare);
PG_FUNCTION_INFO_V1(windowing_coverage);

static Side
read_side(FunctionCallInfo fcinfo, int position, const char *argument)
{
	Side side = {.relation = PG_GETARG_OID(position)};
	List *columns;
	Column *during;
	Oid type;

	sql_require_argument(fcinfo, position, argument);
	sql_require_argument(fcinfo, ARG_MATCH_ON, "match_on");
	columns = columns_of_relation(side.relation);
	during = column_find(columns, "during");
	type = during == NULL ? InvalidOid : getBaseType(during->type);
	side.is_multirange = type_is_multirange(type);
	if (!side.is_multirange && !type_is_range(type))
		ereport(ERROR,
				errcode(during == NULL ? ERRCODE_UNDEFINED_COLUMN : ERRCODE_DATATYPE_MISMATCH),
				errmsg("\"%s\" has no range column \"during\"", sql_relation_label(side.relation)),
				errhint("Make a view that gives each row's period under that name."));

	side.matched =
		columns_pick(columns, PG_GETARG_ARRAYTYPE_P(ARG_MATCH_ON), "match_on",
					 psprintf("the columns of \"%s\"", sql_relation_label(side.relation)));
	side.during = run_range_argument(fcinfo, ARG_DURING, side.relation,
									 side.is_multirange ? get_multirange_range(type) : type, true);
	return side;
}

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

Datum
windowing_compare(PG_FUNCTION_ARGS)
{
	Side target = read_side(fcinfo, ARG_TARGET, "target");
	Side against = read_side(fcinfo, ARG_AGAINST, "against");
	RangeQuery query = {.parameters = list_make1(target.during), .asked = target.during};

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
	Side target = read_side(fcinfo, ARG_TARGET, "target");
	Side against = read_side(fcinfo, ARG_AGAINST, "against");
	Oid type = target.during->consttype;
	const char *now = measure_now_sql(type);
	RangeQuery query = {.parameters = list_make1(target.during),
						.asked = measure_keep_open_windows(target.during)};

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
