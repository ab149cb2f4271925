/*
 * rollup_query.c
 *		The query of a roll-up's view.
 *
 * A timeline is the history of one key, partition and set of segments. A sweep goes through the
 * children of a timeline in time order, and counts how many are there and how many are active. A
 * level's height is 0 for the recording, and one more for each roll-up above it. A span "names" the
 * keys that are in its parent columns.
 *
 * A child's view has only its active windows, while a parent must know which children it had at
 * each instant. So every roll-up reads the spans, and repeats the sweeps of the levels below it.
 * For regions over zones over devices:
 *
 *		reached		each region with every zone that ever names it
 *		height 1	by region and zone: the sweep of all the zone's spans, and when one of them
 *					named that region
 *		height 2	by region: the sweep of the zones, each while it named the region
 *
 * The top key is thus a GROUP BY column at every step, and a filter on it sinks to the first scan
 * of the spans, from where joins lead to the rest. The columns of height H are keyH_N, segmentH_N,
 * and namedH: when some span of the group named that height's key, and each key on the way to it.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "rollup/formula.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"

static const Level *
level_at(const Level *top, int height)
{
	while (top->height > height)
		top = top->child;
	return top;
}

static List *
key_names(const Level *top, int height)
{
	return sql_numbered(psprintf("key%d", height), list_length(level_at(top, height)->spans_key));
}

static List *
key_names_from(const Level *top, int height)
{
	List *names = NIL;

	for (; height <= top->height; height++)
		names = list_concat(names, key_names(top, height));
	return names;
}

static List *
segment_names(const Level *level)
{
	return sql_numbered(psprintf("segment%d", level->height), list_length(level->segments_text));
}

static List *
partition_names(const Level *level)
{
	return sql_numbered("partition", list_length(level->spans->partition));
}

static List *
named_names_from(const Level *top, int height)
{
	List *names = NIL;

	for (; height <= top->height; height++)
		names = lappend(names, psprintf("named%d", height));
	return names;
}

/* Adds a level's projection of its child's segments to a FROM list, and returns the results. */
List *
rollup_project(const Level *level, List *segments, List **from)
{
	char *alias = formula_projection_alias(level->height);

	*from = lappend(*from, formula_sql(level->projection, segments, segment_names(level), alias));
	return sql_each(psprintf("%s.%%s", alias), segment_names(level));
}

/* That the span names the key of this height that was reached. */
static List *
names_reached(const Level *top, int height)
{
	List *key = level_at(top, height)->spans_key;

	return sql_equal(key, sql_columns("spans", key),
					 sql_each("reached.%s", key_names(top, height)));
}

/* A scan of the spans whose key at some height leads up to the top. */
typedef struct SpansScan
{
	List *from;
	List *where;
	List *keys; /* the values of key_names_from(top, height) */
} SpansScan;

static char *reached_query(const Level *top, int height);

static SpansScan
scan_spans(const Level *top, int height)
{
	const SpanTable *spans = top->spans;
	List *above = key_names_from(top, height + 1);
	SpansScan scan = {.from = list_make1(psprintf("%s spans", spans->name)),
					  .keys = sql_columns("spans", level_at(top, height)->spans_key)};

	if (above == NIL)
		scan.where = sql_not_null(scan.keys);
	else
	{
		scan.from = lappend(scan.from, psprintf("(%s) reached", reached_query(top, height)));
		scan.where = names_reached(top, height);
		scan.keys = list_concat(scan.keys, sql_each("reached.%s", above));
	}
	scan.where =
		lappend(scan.where, sql_overlaps_asked(spans, psprintf("spans.%s", spans->during->quoted)));
	return scan;
}

/*
 * Every key of this height, with each chain of keys that it has above it at any time. HAVING is only
 * for the estimate: see estimate.c.
 */
static char *
reached_query(const Level *top, int height)
{
	SpansScan scan = scan_spans(top, height + 1);
	List *own = sql_columns("spans", level_at(top, height)->spans_key);
	List *chain = list_concat_copy(own, scan.keys);

	return psprintf("SELECT %s FROM %s WHERE %s%s HAVING windowing.nested(%s)",
					sql_join(sql_pairs("%s AS %s", chain, key_names_from(top, height))),
					sql_join(scan.from), sql_and(list_concat(scan.where, sql_not_null(own))),
					sql_group_by(chain), sql_join(lcons("count(*)", list_copy(own))));
}

/*
 * Inactive spans tell only who is there. That is of no use to a rule that ignores total_count,
 * unless it holds with nobody active; the planner settles that, and folds this to the plain column.
 */
static void
skip_inactive_spans(const Level *level, SpansScan *scan)
{
	char *alias = psprintf("%s_at_zero", formula_rule_alias(level->height));
	List *arguments = list_concat(list_make2("0::bigint", "NULL::bigint"),
								  sql_columns("spans", level->spans_key));

	scan->from =
		lappend(scan->from, formula_sql(level->rule, arguments, list_make1("holds"), alias));
	scan->where = lappend(scan->where,
						  psprintf("(spans.%s OR %s.holds)", level->spans->active->quoted, alias));
}

/* The sweep of the spans themselves, each of which is one child. */
static char *
sweep_spans(const Level *top)
{
	const SpanTable *spans = top->spans;
	const Level *level = level_at(top, 1);
	SpansScan scan = scan_spans(top, 1);
	char *during = sql_clip_to_asked(spans, psprintf("spans.%s", spans->during->quoted));
	List *groups = list_concat(scan.keys, sql_columns("spans", spans->partition));
	List *names = list_concat(key_names_from(top, 1), partition_names(top));
	List *named = NIL;
	List *columns;

	if (level == top && level->rule->ignores_total)
		skip_inactive_spans(level, &scan);
	groups = list_concat(groups,
						 rollup_project(level, sql_columns("spans", spans->segments), &scan.from));
	columns = sql_pairs("%s AS %s", groups, list_concat(names, segment_names(level)));
	columns = lappend(
		columns, psprintf("windowing.sweep(%s, spans.%s) AS steps", during, spans->active->quoted));
	for (int height = 2; height <= top->height; height++)
	{
		named = list_concat(named, names_reached(top, height));
		columns = lappend(columns, psprintf("windowing.cover(%s) FILTER (WHERE %s) AS named%d",
											during, sql_and(named), height));
	}
	return psprintf("SELECT %s FROM %s WHERE %s%s", sql_join(columns), sql_join(scan.from),
					sql_and(scan.where), sql_group_by(groups));
}

static char *
multirange_null(const Level *top)
{
	return psprintf("NULL::%s", sql_type(get_range_multirange(top->spans->during->type)));
}

/*
 * When a level's rule holds, for a row of its sweep under the alias "swept". The function is
 * "periods" for a multirange, or "each_period" for a set of ranges.
 */
static char *
active_periods(const Level *top, int height, const char *function)
{
	char *alias = formula_rule_alias(height);
	List *arguments = list_concat(list_make2("tally.active_count", "tally.total_count"),
								  sql_each("swept.%s", key_names(top, height)));

	return psprintf("windowing.%s(swept.steps, ARRAY(SELECT tally.number "
					"FROM windowing.counts(swept.steps) tally, %s WHERE %s.holds), %s)",
					function,
					formula_sql(level_at(top, height)->rule, arguments, list_make1("holds"), alias),
					alias, multirange_null(top));
}

static char *sweep_level(const Level *top, int height);

/*
 * A level's sweep, with "present": when each timeline is a child of the key above. It is the key that
 * is in a parent, so a timeline is there whichever of the key's timelines names it.
 */
static char *
sweep_with_presence(const Level *top, int height)
{
	List *keys = list_concat(key_names_from(top, height), partition_names(top));
	char *present = psprintf("named%d", height + 1);

	if (level_at(top, height)->segments_text != NIL)
		present = psprintf("windowing.periods(steps, NULL, %s) * range_agg(%s) OVER (%s%s)",
						   multirange_null(top), present, keys == NIL ? "" : "PARTITION BY ",
						   sql_join(keys));
	return psprintf("SELECT *, %s AS present FROM (%s) timelines", present,
					sweep_level(top, height));
}

/*
 * The sweep of a level's timelines. Several timelines of one child key may project to the same
 * segments, and are first made one, since it is keys that are counted.
 */
static char *
sweep_level(const Level *top, int height)
{
	const Level *level = level_at(top, height);
	List *keys = list_concat(key_names_from(top, height), partition_names(top));
	List *timeline = list_concat_copy(keys, segment_names(level));
	List *named = sql_each("windowing.cover(%1$s) AS %1$s", named_names_from(top, height + 1));
	List *from;
	List *groups;
	List *columns;
	char *children;

	if (height == 1)
		return sweep_spans(top);

	from = list_make1(psprintf("(%s) swept", sweep_with_presence(top, height - 1)));
	groups = list_concat(
		sql_each("swept.%s", keys),
		rollup_project(level, sql_each("swept.%s", segment_names(level->child)), &from));
	columns = lappend(list_concat_copy(groups, named), "windowing.cover(present) AS present");
	children = psprintf(
		"SELECT %s, windowing.cover(%s * present) AS active FROM %s%s", sql_join(columns),
		active_periods(top, height - 1, "periods"), sql_join(from),
		sql_group_by(list_concat(groups, sql_each("swept.%s", key_names(top, height - 1)))));

	columns =
		lappend(list_concat_copy(timeline, named), "windowing.sweep(present, active) AS steps");
	return psprintf("SELECT %s FROM (%s) children%s", sql_join(columns), children,
					sql_group_by(timeline));
}

char *
rollup_query(const Level *top)
{
	List *columns = sql_pairs("%s AS %s", key_names(top, top->height),
							  sql_numbered("key", list_length(top->spans_key)));

	columns = list_concat(columns, partition_names(top));
	columns =
		list_concat(columns, sql_pairs("%s AS %s", segment_names(top),
									   sql_numbered("segment", list_length(top->segments_text))));
	columns =
		lappend(columns, psprintf("%s AS during", active_periods(top, top->height, "each_period")));
	return psprintf("SELECT %s FROM (%s) swept", sql_join(columns), sweep_level(top, top->height));
}
