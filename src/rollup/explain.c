/*
 * explain.c
 *		explain(): the windows behind a key's windows, level by level down to the recording.
 *
 * A child's window is behind its parent's while both are active and the child is in that parent.
 * Each level hands that time down as "behind", so a device is listed only for the time in which its
 * zone counted. The windows themselves come from the views, whole but for the asked range.
 *
 * Only the spans know who was whose child. They are read with the rights of each parent's view, so
 * that a reader of the views needs no more; every view on the way down is read as the caller.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"

PG_FUNCTION_INFO_V1(windowing_explain);

static List *
timeline_columns(const Level *level)
{
	return list_concat(level_timeline_key(level), level->segments);
}

/* A level's key, partition and segment values in our own subqueries. */
static List *
timeline_names(const Level *level, const char *prefix)
{
	return sql_numbered(psprintf("%svalue", prefix), list_length(timeline_columns(level)));
}

static char *
key_object(const Level *level, const char *prefix)
{
	return sql_object(level_timeline_key(level), timeline_names(level, prefix));
}

static char *
select_windows(const Level *level, const char *behind, const char *parent_key)
{
	List *columns = sql_pairs("%s AS %s", sql_columns("own", timeline_columns(level)),
							  timeline_names(level, ""));

	columns = lappend(columns, psprintf("own.%s AS during", level->during->quoted));
	return psprintf("SELECT %s, multirange(own.%s)%s AS behind, %s AS parent_key",
					sql_join(columns), level->during->quoted, behind, parent_key);
}

static List *
key_names(const Level *level, const char *prefix)
{
	return list_truncate(timeline_names(level, prefix), list_length(level_timeline_key(level)));
}

static List *
segment_names(const Level *level, const char *prefix)
{
	return list_copy_tail(timeline_names(level, prefix), list_length(level_timeline_key(level)));
}

/* The conditions that two rows have one key and partition. A roll-up's key is never NULL. */
static List *
same_key(const Level *level, List *left, List *right)
{
	int nkeys = level->child == NULL ? 0 : list_length(level->key);
	List *columns = list_concat_copy(level->spans_key, level->spans->partition);

	return list_concat(sql_equal(list_truncate(list_copy(columns), nkeys), left, right),
					   list_copy_tail(sql_not_distinct(columns, left, right), nkeys));
}

/*
 * The rows of a subquery, which has these values for a level's key, that go with the key of an outer
 * row. OFFSET 0 has them read for one key at a time, through the index. A key by expression may have no
 * index, so there they are read once, for all keys.
 */
static char *
rows_for_key(const Level *level, const char *query, const char *alias, List *values, List *outer,
			 List **steps)
{
	char *condition = sql_and(same_key(level, values, outer));
	char *name = psprintf("%s_%d", alias, level->height);

	if (level->key_text == NIL)
		return psprintf("JOIN LATERAL (SELECT * FROM (%1$s) %2$s WHERE %3$s OFFSET 0) %2$s ON true",
						query, alias, condition);
	*steps = lappend(*steps, psprintf("%s AS MATERIALIZED (%s)", name, query));
	return psprintf("JOIN %s %s ON %s", name, alias, condition);
}

/* Each key of a level as parent_valueN, with each of its child keys, and when that was "there". */
static char *
members_query(const Level *level)
{
	const SpanTable *spans = level->spans;
	char *alias = run_spans_alias(level);
	char *during = psprintf("%s.%s", alias, spans->during->quoted);
	List *from = list_make1(psprintf("%s %s", spans->name, alias));
	List *where = list_make1(psprintf("($2 IS NULL OR %s && $2)", during));
	List *keys = rollup_counted_keys(level, alias, &from, &where);
	List *partition = sql_columns(alias, spans->partition);
	List *groups = list_concat(list_concat_copy(linitial(keys), partition),
							   list_concat_copy(lsecond(keys), partition));
	List *columns = sql_pairs(
		"%s AS %s", groups, list_concat(key_names(level, "parent_"), key_names(level->child, "")));

	columns = lappend(columns, psprintf("windowing.cover(%s) AS there", during));
	return psprintf("SELECT %s FROM %s WHERE %s%s", sql_join(columns), sql_join(from),
					sql_and(where), sql_group_by(groups));
}

/* Adds the steps that lead from a level's windows at this depth to those of its child. */
static void
add_children(const Level *level, int depth, List **steps)
{
	const Level *child = level->child;
	List *timeline = timeline_names(level, "");
	char *parents = psprintf("SELECT %s FROM depth_%d%s",
							 sql_join(lappend(list_copy(timeline), "range_agg(behind) AS behind")),
							 depth, sql_group_by(timeline));
	List *columns = list_concat(
		sql_pairs("%s AS %s", timeline_names(level, "parent."), timeline_names(level, "parent_")),
		key_names(child, "member."));
	char *members;
	List *from;
	List *where;

	members = psprintf("SELECT %s, member.there * parent.behind AS behind FROM (%s) parent %s "
					   "WHERE member.there && parent.behind OFFSET 0",
					   sql_join(columns), parents,
					   rows_for_key(level, members_query(level), "member",
									key_names(level, "member.parent_"), key_names(level, "parent."),
									steps));
	from = list_make1(psprintf("(%s) member %s", members,
							   rows_for_key(child, psprintf("SELECT * FROM %s", child->name), "own",
											sql_columns("own", level_timeline_key(child)),
											key_names(child, "member."), steps)));
	where = sql_not_distinct(level->segments,
							 rollup_project(level, sql_columns("own", child->segments), &from),
							 segment_names(level, "member.parent_"));
	*steps = lappend(
		*steps,
		psprintf("depth_%d AS (%s FROM %s WHERE own.%s && member.behind AND %s)", depth + 1,
				 select_windows(child, " * member.behind", key_object(level, "member.parent_")),
				 sql_join(from), child->during->quoted, sql_and(where)));
}

static char *
report_query(const Level *level, int depth)
{
	return psprintf("SELECT %d, %s::text, %s, %s, during, parent_key FROM depth_%d", depth,
					quote_literal_cstr(sql_relation_label(level->view)), key_object(level, ""),
					sql_object(level->segments, segment_names(level, "")), depth);
}

/* explain(name, key, during) */
Datum
windowing_explain(PG_FUNCTION_ARGS)
{
	Const *key = run_constant(JSONBOID, fcinfo->args[1]);
	RangeQuery query = {0};
	Level *level;
	List *steps;
	char *report;

	sql_require_argument(fcinfo, 0, "name");
	level = level_read(PG_GETARG_OID(0));
	level_read_formulas(level);
	query.lender = level;
	query.asked = run_range_argument(fcinfo, 2, level->view, level->during->type, true);
	query.parameters = list_make2(key, query.asked);

	steps = list_make1(psprintf("depth_0 AS (%s FROM %s own WHERE %s)",
								select_windows(level, "", "NULL::jsonb"), level->name,
								run_key_filter(level, "own", key, 1)));
	report = report_query(level, 0);
	for (int depth = 1; level->child != NULL; depth++, level = level->child)
	{
		add_children(level, depth - 1, &steps);
		report = psprintf("%s UNION ALL %s", report, report_query(level->child, depth));
	}
	query.sql = psprintf("WITH %s %s ORDER BY 1, 5, 3, 4, 6", sql_join(steps), report);
	return run_range_query(fcinfo, &query);
}
