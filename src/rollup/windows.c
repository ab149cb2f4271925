/*
 * windows.c
 *		windowing.windows(), which the range function of each recording and roll-up calls.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "rollup/narrow.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"

PG_FUNCTION_INFO_V1(windowing_windows);

/* windows(NULL::view, during, key), and then the conditions of narrow.c */
Datum
windowing_windows(PG_FUNCTION_ARGS)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	Const *key = run_constant(JSONBOID, fcinfo->args[2]);
	RangeQuery query = {.parameters = list_make1(key)};
	Level *level;
	List *conditions;

	if (!OidIsValid(get_typ_typrelid(type)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("type %s is not that of a recording or a roll-up", format_type_be(type)),
				errhint("Give a row of the view, as in NULL::zone_offline."));
	level = level_read(get_typ_typrelid(type));
	query.asked = run_range_argument(fcinfo, 1, level->view, level->during->type, false);
	conditions = lcons(run_key_filter(level, "windows", key, 1),
					   narrow_conditions(fcinfo, level, "windows", &query.parameters));
	query.sql = psprintf("SELECT * FROM %s windows WHERE %s", level->name, sql_and(conditions));
	return run_range_query(fcinfo, &query);
}
