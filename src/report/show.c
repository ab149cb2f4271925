/*
 * show.c
 *		export() and timeline(): a level's windows for a program, and for a person.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "report/measure.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"

PG_FUNCTION_INFO_V1(windowing_export);
PG_FUNCTION_INFO_V1(windowing_timeline);

static char *
object_of(List *columns)
{
	return sql_object(columns, sql_columns("windows", columns));
}

/* export(name, during) */
Datum
windowing_export(PG_FUNCTION_ARGS)
{
	RangeQuery query = {0};
	Level *level;
	List *order;

	sql_require_argument(fcinfo, 0, "name");
	level = level_read(PG_GETARG_OID(0));
	order = sql_columns(
		"windows", lcons(level->during, list_concat(level_timeline_key(level), level->segments)));
	query.asked = run_range_argument(fcinfo, 1, level->view, level->during->type, false);
	query.sql = psprintf(
		"SELECT jsonb_build_object('name', %1$s, 'key', %2$s, 'partition', %3$s, 'segments', %4$s, "
		"'tags', %5$s, 'start', lower(%6$s), 'end', upper(%6$s)) FROM %7$s windows ORDER BY %8$s",
		quote_literal_cstr(sql_relation_label(level->view)), object_of(level->key),
		object_of(level->partition), object_of(level->segments), object_of(level->tags),
		(char *) linitial(order), level->name, sql_join(order));
	return run_range_query(fcinfo, &query);
}

/*
 * timeline(name, during, width). All bars have one scale. Where the range has no bound, it runs from
 * the first window's start to the last one's end, or to now if one is open.
 */
Datum
windowing_timeline(PG_FUNCTION_ARGS)
{
	RangeQuery query = {0};
	Level *level;
	List *key;
	List *names;
	const char *now;

	sql_require_argument(fcinfo, 0, "name");
	sql_require_argument(fcinfo, 2, "width");
	measure_check_width(PG_GETARG_INT32(2));
	level = level_read(PG_GETARG_OID(0));
	key = level_timeline_key(level);
	names = sql_numbered("key", list_length(key));
	now = measure_now_sql(level->during->type);

	query.asked = measure_without_infinity(
		run_range_argument(fcinfo, 1, level->view, level->during->type, false));
	query.parameters = list_make1(query.asked);
	query.sql = psprintf(
		"WITH windows AS (SELECT %s FROM %s), "
		"scale AS (SELECT %s(coalesce(lower($1), min(lower(during))), "
		"coalesce(upper($1), max(coalesce(upper(during), %s)))) AS extent FROM windows) "
		"SELECT %s, windowing.bar(windowing.cover(during), (SELECT extent FROM scale), %d) "
		"FROM windows%s HAVING count(*) > 0%s%s",
		sql_join(lappend(sql_pairs("%s AS %s", sql_columns(NULL, key), names),
						 psprintf("%s AS during", level->during->quoted))),
		level->name, sql_type(level->during->type),
		now == NULL ? "lower(during) + 1"
					: psprintf("greatest(%s, lower(during) + '1 microsecond')", now),
		sql_object(key, names), PG_GETARG_INT32(2), sql_group_by(names),
		names == NIL ? "" : " ORDER BY ", sql_join(names));
	return run_range_query(fcinfo, &query);
}
