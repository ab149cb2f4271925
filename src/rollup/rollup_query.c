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
 *
 * An absent span is in no scan, so it neither counts nor names anything. A sweep has weights only
 * where a rule at its height or above reads them. A "traced" query is the one behind alerts: it has
 * all counts and weights, and "due": when the clock next changes a window of the heights below.
 * A query with waits has "whole": the times in which "retain" has left the heights below certain.
 */
#include "postgres.h"

#include "utils/builtins.h"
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

/* A level's key for the span under this alias. May add to the FROM list, so call it once for each. */
List *
rollup_key_values(const Level *level, const char *alias, List **from)
{
	char *computed = formula_key_alias(level->height);
	List *names = sql_numbered("key", list_length(level->spans_key));

	if (level->key_text == NIL)
		return sql_columns(alias, level->spans_key);
	*from = lappend(*from, formula_sql(level->key_formula, sql_columns(alias, level->key_inputs),
									   names, computed));
	return sql_each(psprintf("%s.%%s", computed), names);
}

static char *
is_present(const SpanTable *spans, const char *alias)
{
	return psprintf("%s.%s IS NOT NULL", alias, spans->active->quoted);
}

/* The keys of a level and of each below it, and the conditions that the span counts for them. */
List *
rollup_counted_keys(const Level *level, const char *alias, List **from, List **where)
{
	List *keys = NIL;

	*where = lappend(*where, is_present(level->spans, alias));
	for (; level != NULL; level = level->child)
	{
		keys = lappend(keys, rollup_key_values(level, alias, from));
		if (level->child != NULL)
			*where = list_concat(*where, sql_not_null(llast(keys)));
	}
	return keys;
}

/* The same, with only the level's own key. */
List *
rollup_counted(const Level *level, const char *alias, List **from, List **where)
{
	return linitial(rollup_counted_keys(level, alias, from, where));
}

/* That the span, with these values, names the key of this height that was reached. */
static List *
names_reached(const Level *top, int height, List *values)
{
	return sql_equal(level_at(top, height)->spans_key, values,
					 sql_each("reached.%s", key_names(top, height)));
}

/* The range in which the spans are read. */
static char *
scanned_range(const Level *top)
{
	Margin margin = waits_margin(top, 1);

	return margin.ahead == 0 ? sql_asked(top->spans) : sql_asked_around(top->spans, margin);
}

/* The part of a span that is swept. */
static char *
scanned_part(const Level *top)
{
	return psprintf("coalesce(spans.%1$s * %2$s, spans.%1$s)", top->spans->during->quoted,
					scanned_range(top));
}

/* A scan of the spans whose key at some height leads up to the top. */
typedef struct SpansScan
{
	List *from;
	List *where;
	List *own;	/* the span's key at that height */
	List *keys; /* the values of key_names_from(top, height) */
} SpansScan;

/* Can an index find the spans of each key of this level, and of those below it? */
bool
rollup_has_plain_keys(const Level *level)
{
	for (; level->child != NULL; level = level->child)
	{
		if (level->key == NIL || level->key_text != NIL)
			return false;
	}
	return true;
}

/*
 * That the row "spans" overlaps a range, for a query on the latest times of a few keys. The index on the
 * ranges would give it the open spans of all keys, so where it can, it goes by one on a parent and the end.
 */
List *
rollup_overlaps_recent(const Level *level, const char *asked)
{
	char *during = psprintf("spans.%s", level->spans->during->quoted);

	return lappend(
		sql_overlaps_by_end(level->spans, during, asked),
		psprintf(rollup_has_plain_keys(level) ? "(%s && %s) IS TRUE" : "%s && %s", during, asked));
}

/* Of && the planner expects next to no rows, and would join all cohorts to all in a nested loop. */
static List *
is_scanned(const Level *top, bool traced)
{
	char *during = psprintf("spans.%s", top->spans->during->quoted);

	if (top->cohorts != NULL)
		return lappend(sql_overlaps_by_end(top->spans, during, scanned_range(top)),
					   psprintf("NOT isempty(%s * %s)", during, scanned_range(top)));
	if (traced)
		return rollup_overlaps_recent(top, scanned_range(top));
	return list_make1(psprintf("(%1$s IS NULL OR spans.%2$s && %1$s)", scanned_range(top),
							   top->spans->during->quoted));
}

static char *reached_query(const Level *top, int height, bool traced);

static SpansScan
scan_spans(const Level *top, int height, bool traced)
{
	const SpanTable *spans = top->spans;
	List *above = key_names_from(top, height + 1);
	SpansScan scan = {.from = list_make1(
						  psprintf("%s spans", top->cohorts != NULL ? top->cohorts : spans->name))};

	scan.own = rollup_key_values(level_at(top, height), "spans", &scan.from);
	scan.keys = list_copy(scan.own);
	if (above == NIL)
		scan.where = sql_not_null(scan.keys);
	else
	{
		scan.from =
			lappend(scan.from, psprintf("(%s) reached", reached_query(top, height, traced)));
		scan.where = names_reached(top, height, scan.own);
		scan.keys = list_concat(scan.keys, sql_each("reached.%s", above));
	}
	scan.where = lappend(scan.where, is_present(spans, "spans"));
	scan.where = list_concat(scan.where, is_scanned(top, traced));
	return scan;
}

/*
 * Every key of this height, with each chain of keys that it has above it at any time. HAVING is only
 * for the estimate: see estimate.c.
 */
static char *
reached_query(const Level *top, int height, bool traced)
{
	SpansScan scan = scan_spans(top, height + 1, traced);
	List *own = rollup_key_values(level_at(top, height), "spans", &scan.from);
	List *chain = list_concat_copy(own, scan.keys);

	return psprintf("SELECT %s FROM %s WHERE %s%s HAVING windowing.nested(%s)",
					sql_join(sql_pairs("%s AS %s", chain, key_names_from(top, height))),
					sql_join(scan.from), sql_and(list_concat(scan.where, sql_not_null(own))),
					sql_group_by(chain), sql_join(lcons("count(*)", list_copy(own))));
}

/*
 * Inactive spans tell only who is there. That is of no use to a rule that ignores the totals,
 * unless it holds with nobody active; the planner settles that, and folds this to the plain column.
 */
static void
skip_inactive_spans(const Level *level, SpansScan *scan)
{
	char *alias = psprintf("%s_at_zero", formula_rule_alias(level->height));
	List *arguments = list_concat(list_make2("0::bigint", "NULL::bigint"), scan->own);

	if (level->rule->has_weights)
		arguments = list_concat(arguments, list_make2("0::numeric", "NULL::numeric"));
	scan->from =
		lappend(scan->from, formula_sql(level->rule, arguments, list_make1("holds"), alias));
	scan->where = lappend(scan->where,
						  psprintf("(spans.%s OR %s.holds)", level->spans->active->quoted, alias));
}

static bool
needs_weights(const Level *top, int height, bool traced)
{
	for (const Level *level = top; level->height >= height; level = level->child)
	{
		if (level->rule->has_weights)
			return true;
	}
	return traced;
}

/* Without waits the planner does it: see retained.c. */
static bool
needs_whole(const Level *top)
{
	return rollup_reach(top) > 0;
}

/* The sweep of the spans themselves, each of which is one child, or of their cohorts. */
static char *
sweep_spans(const Level *top, bool traced)
{
	const SpanTable *spans = top->spans;
	const Level *level = level_at(top, 1);
	SpansScan scan = scan_spans(top, 1, traced);
	char *during = scanned_part(top);
	List *child = list_make2(during, psprintf("spans.%s", spans->active->quoted));
	List *groups = list_concat(scan.keys, sql_columns("spans", spans->partition));
	List *names = list_concat(key_names_from(top, 1), partition_names(top));
	List *named = NIL;
	List *columns;

	if (level == top && level->rule->ignores_total && !traced)
		skip_inactive_spans(level, &scan);
	groups = list_concat(groups,
						 rollup_project(level, sql_columns("spans", spans->segments), &scan.from));
	columns = sql_pairs("%s AS %s", groups, list_concat(names, segment_names(level)));
	if (top->cohorts != NULL)
		child = lappend(child, "spans." COHORT_WEIGHT ", spans." COHORT_MEMBERS);
	else if (spans->weight != NULL && needs_weights(top, 1, traced))
		child = lappend(child, psprintf("spans.%s", spans->weight->quoted));
	columns = lappend(columns, psprintf("windowing.sweep(%s) AS steps", sql_join(child)));
	if (traced)
		columns = lappend(columns, "NULL::bigint AS due");
	if (needs_whole(top))
		columns = lappend(columns,
						  psprintf("(SELECT windowing.retained(%s, NULL::%s)) AS whole",
								   quote_literal_cstr(spans->name), sql_type(spans->during->type)));
	for (int height = 2; height <= top->height; height++)
	{
		List *values = rollup_key_values(level_at(top, height), "spans", &scan.from);

		named = list_concat(named, names_reached(top, height, values));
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
rule_periods(const Level *top, int height, const char *function)
{
	const Formula *rule = level_at(top, height)->rule;
	char *alias = formula_rule_alias(height);
	List *arguments = list_concat(list_make2("tally.active_count", "tally.total_count"),
								  sql_each("swept.%s", key_names(top, height)));

	if (rule->has_weights)
		arguments = list_concat(arguments, list_make2("tally.active_weight", "tally.total_weight"));
	return psprintf("windowing.%s(swept.steps, ARRAY(SELECT tally.number "
					"FROM windowing.%s(swept.steps) tally, %s WHERE %s.holds), %s)",
					function, rule->has_weights ? "weights" : "counts",
					formula_sql(rule, arguments, list_make1("holds"), alias), alias,
					multirange_null(top));
}

/* A call of "held" or its like for such a row. The subquery has the clock read only once. */
static char *
hold_call(const Level *top, int height, const char *function, const char *more)
{
	const Level *level = level_at(top, height);
	const SpanTable *spans = top->spans;

	return psprintf("windowing.%s(%s, " INT64_FORMAT ", " INT64_FORMAT ", "
					"(SELECT windowing.recording_clock(%s, NULL::%s)), %s, %s, swept.whole%s)",
					function, rule_periods(top, height, "periods"),
					waits_length(level, level->open_after), waits_length(level, level->close_after),
					quote_literal_cstr(spans->name), sql_type(spans->during->type),
					sql_asked_around(spans, waits_margin(top, height)),
					sql_asked_around(spans, waits_margin(top, height + 1)), more);
}

/* The windows of such a row, as a multirange. */
static char *
level_windows(const Level *top, int height)
{
	if (waits_any(level_at(top, height)) || (height == top->height && needs_whole(top)))
		return hold_call(top, height, "held", "");
	return rule_periods(top, height, "periods");
}

/* When the clock next changes them, or a window below them. */
static char *
level_due(const Level *top, int height)
{
	if (!waits_any(level_at(top, height)))
		return "swept.due";
	return psprintf("least(swept.due, %s)", hold_call(top, height, "held_due", ""));
}

/* The times in which they are certain, for one who needs them while "present". NULL is all of time. */
static char *
level_whole(const Level *top, int height, const char *present)
{
	if (!waits_any(level_at(top, height)))
		return "swept.whole";
	return psprintf("CASE WHEN swept.whole IS NOT NULL THEN %s END",
					hold_call(top, height, "held_whole", psprintf(", %s", present)));
}

static char *sweep_level(const Level *top, int height, bool traced);

/*
 * A level's sweep, with "present": when each timeline is a child of the key above. It is the key that
 * is in a parent, so a timeline is there whichever of the key's timelines names it.
 */
static char *
sweep_with_presence(const Level *top, int height, bool traced)
{
	List *keys = list_concat(key_names_from(top, height), partition_names(top));
	char *present = psprintf("named%d", height + 1);

	if (level_at(top, height)->segments_text != NIL)
		present = psprintf("windowing.periods(steps, NULL, %s) * range_agg(%s) OVER (%s%s)",
						   multirange_null(top), present, keys == NIL ? "" : "PARTITION BY ",
						   sql_join(keys));
	return psprintf("SELECT *, %s AS present FROM (%s) timelines", present,
					sweep_level(top, height, traced));
}

/*
 * The sweep of a level's timelines. Several timelines of one child key may project to the same
 * segments, and are first made one, since it is keys that are counted. Their weights add up.
 */
static char *
sweep_level(const Level *top, int height, bool traced)
{
	const Level *level = level_at(top, height);
	List *keys = list_concat(key_names_from(top, height), partition_names(top));
	List *timeline = list_concat_copy(keys, segment_names(level));
	List *named = sql_each("windowing.cover(%1$s) AS %1$s", named_names_from(top, height + 1));
	bool has_weights = needs_weights(top, height, traced);
	List *from;
	List *groups;
	List *columns;
	char *children;

	if (height == 1)
		return sweep_spans(top, traced);

	from = list_make1(psprintf("(%s) swept", sweep_with_presence(top, height - 1, traced)));
	groups = list_concat(
		sql_each("swept.%s", keys),
		rollup_project(level, sql_each("swept.%s", segment_names(level->child)), &from));
	columns = lappend(list_concat_copy(groups, named), "windowing.cover(present) AS present");
	if (has_weights)
		columns = lappend(columns, psprintf("windowing.sweep(present, %s, steps) AS weight",
											multirange_null(top)));
	if (traced)
		columns = lappend(columns, psprintf("min(%s) AS due", level_due(top, height - 1)));
	if (needs_whole(top))
		columns = lappend(columns, psprintf("range_intersect_agg(%s) AS whole",
											level_whole(top, height - 1, "present")));
	children = psprintf(
		"SELECT %s, windowing.cover(%s * present) AS active FROM %s%s", sql_join(columns),
		level_windows(top, height - 1), sql_join(from),
		sql_group_by(list_concat(groups, sql_each("swept.%s", key_names(top, height - 1)))));

	columns = lappend(
		list_concat_copy(timeline, named),
		psprintf("windowing.sweep(present, active%s) AS steps", has_weights ? ", weight" : ""));
	if (traced)
		columns = lappend(columns, "min(due) AS due");
	if (needs_whole(top))
		columns = lappend(columns, "range_intersect_agg(whole) AS whole");
	return psprintf("SELECT %s FROM (%s) children%s", sql_join(columns), children,
					sql_group_by(timeline));
}

static List *
timeline_columns(const Level *top)
{
	List *columns = sql_pairs("%s AS %s", key_names(top, top->height),
							  sql_numbered("key", list_length(top->spans_key)));

	columns = list_concat(columns, partition_names(top));
	return list_concat(columns,
					   sql_pairs("%s AS %s", segment_names(top),
								 sql_numbered("segment", list_length(top->segments_text))));
}

char *
rollup_query(const Level *top)
{
	char *windows = needs_whole(top) ? psprintf("unnest(%s)", level_windows(top, top->height))
									 : rule_periods(top, top->height, "each_period");
	List *columns = lappend(timeline_columns(top), psprintf("%s AS during", windows));
	char *query = psprintf("SELECT %s FROM (%s) swept", sql_join(columns),
						   sweep_level(top, top->height, false));

	if (rollup_reach(top) == 0)
		return query;
	return psprintf("SELECT * FROM (%s) around WHERE %s", query,
					sql_overlaps_asked(top->spans, "around.during"));
}

/*
 * A row for each timeline, with "windows", "steps", "due" and "whole", which may be NULL. Run it with
 * RangeQuery.traced.
 */
char *
rollup_trace_query(const Level *top)
{
	List *columns = timeline_columns(top);

	columns = lappend(columns, psprintf("%s * coalesce(multirange(%s), '{(,)}') AS windows",
										level_windows(top, top->height), sql_asked(top->spans)));
	columns = lappend(columns, "swept.steps");
	columns = lappend(columns, psprintf("%s AS due", level_due(top, top->height)));
	columns =
		lappend(columns, psprintf("%s AS whole",
								  needs_whole(top)
									  ? level_whole(top, top->height, "'{(,)}'")
									  : psprintf("NULL::%s", sql_type(top->spans->during->type))));
	return psprintf("SELECT %s FROM (%s) swept", sql_join(columns),
					sweep_level(top, top->height, true));
}
