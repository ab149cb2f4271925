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

/* The child keys of the timeline "parent", and when each was in it while it was behind. */
static char *
members_query(const Level *level)
{
	const SpanTable *spans = level->spans;
	char *alias = run_spans_alias(level);
	char *during = psprintf("%s.%s", alias, spans->during->quoted);
	List *from = list_make1(psprintf("%s %s", spans->name, alias));
	List *where = NIL;
	List *keys = rollup_counted_keys(level, alias, &from, &where);
	List *partition = sql_columns(alias, spans->partition);
	List *child = list_concat_copy(lsecond(keys), partition);
	List *columns = sql_pairs("%s AS %s", child, key_names(level->child, ""));

	where =
		list_concat(where, sql_not_distinct(list_concat_copy(level->spans_key, spans->partition),
											list_concat_copy(linitial(keys), partition),
											key_names(level, "parent.")));
	where = lappend(where, psprintf("($2 IS NULL OR %s && $2)", during));
	columns = lappend(columns, psprintf("windowing.cover(%s) * parent.behind AS behind", during));
	return psprintf("SELECT %s FROM %s WHERE %s%s", sql_join(columns), sql_join(from),
					sql_and(where), sql_group_by(child));
}

/* OFFSET 0 has the child's view read for one key at a time, through the index. */
static char *
children_query(const Level *level, int depth)
{
	const Level *child = level->child;
	List *timeline = timeline_names(level, "");
	List *key = level_timeline_key(child);
	List *from = NIL;
	List *where;

	from = lappend(from,
				   psprintf("(SELECT %s FROM depth_%d%s) parent",
							sql_join(lappend(list_copy(timeline), "range_agg(behind) AS behind")),
							depth, sql_group_by(timeline)));
	from = lappend(from, psprintf("LATERAL (%s) member", members_query(level)));
	from =
		lappend(from, psprintf("LATERAL (SELECT * FROM %s child WHERE NOT isempty(member.behind) "
							   "AND %s OFFSET 0) own",
							   child->name,
							   sql_and(sql_not_distinct(key, sql_columns("child", key),
														key_names(child, "member.")))));
	where = sql_not_distinct(level->segments,
							 rollup_project(level, sql_columns("own", child->segments), &from),
							 segment_names(level, "parent."));
	return psprintf("%s FROM %s WHERE own.%s && member.behind AND %s",
					select_windows(child, " * member.behind", key_object(level, "parent.")),
					sql_join(from), child->during->quoted, sql_and(where));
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
		steps =
			lappend(steps, psprintf("depth_%d AS (%s)", depth, children_query(level, depth - 1)));
		report = psprintf("%s UNION ALL %s", report, report_query(level->child, depth));
	}
	query.sql = psprintf("WITH %s %s ORDER BY 1, 5, 3, 4, 6", sql_join(steps), report);
	return run_range_query(fcinfo, &query);
}
