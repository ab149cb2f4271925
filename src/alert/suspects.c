/*
 * suspects.c
 *		Works out which keys of a roll-up a pass may have changed, and from when to when.
 *
 * A pass that ends a key's span rewrites it from its start, which may be months ago. So the touched rows
 * are first reduced to their net effect. A change is "structural" if it is more than one between active
 * and inactive: a key came or went, or has other parents, segments or weight.
 *
 * Just above the recording, the suspects are the keys that the changed spans name. Higher up, a zone
 * counts in every region that any of its spans names, so those are looked up for each zone that has changed.
 * If the zones keep alerts, it is known which have, and most passes stop there. But a structural change may
 * alter what a zone weighs or where it is, and no alert shows that. So it goes all the way up.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "alert/suspects.h"
#include "alert/tables.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/definition/time_units.h"

#define IS_STRUCTURAL "is structural"

/* The values of the first column in one batch. */
#define BATCH_KEYS 1000

/* The ages of the changes in one batch differ by at most this factor. */
#define BATCH_SPREAD 8

/* The keys whose windows or timers a pass has changed at one level. */
typedef struct Outcome
{
	Oid view;
	Oid owner;
	Suspects *changed;
} Outcome;

/*
 * The times at which the touched rows with the same values do not cancel out. "state" is what counts of
 * is_active.
 */
static char *
net_query(const SpanTable *spans, List *kept, const char *state, bool is_structural)
{
	List *told = list_concat_unique_ptr(list_copy(kept), spans->segments);
	List *groups;

	if (spans->weight != NULL)
		told = list_append_unique_ptr(told, spans->weight);
	groups = sql_numbered("value", list_length(told));
	return psprintf(
		"SELECT %1$s FROM (SELECT %2$s FROM sink, LATERAL (VALUES (lower(sink.%3$s), 1), "
		"(upper(sink.%3$s), -1)) bound (at, sign) WHERE bound.at IS NOT NULL%4$s) steps "
		"WHERE change <> 0%5$s",
		sql_join(
			lappend(list_copy_head(groups, list_length(kept)),
					psprintf("%s(min(at), CASE sum(change) WHEN 0 THEN max(at) END), %s",
							 sql_type(spans->during->type), is_structural ? "true" : "false"))),
		sql_join(lappend(sql_pairs("%s AS %s", sql_columns("sink", told), groups),
						 psprintf("%s AS state, bound.at, sum(bound.sign * sink.\"" TOUCHED_SIGN
								  "\") AS change",
								  state))),
		spans->during->quoted,
		sql_group_by(lappend(sql_columns("sink", told), psprintf("%s, bound.at", state))),
		sql_group_by(lappend(list_copy(groups), "state")));
}

static RowSink *
create_net(const SpanTable *spans, List *kept)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(kept) + 2);
	AttrNumber number = 0;
	ListCell *lc;

	foreach(lc, lappend(list_copy(kept), spans->during))
	{
		const Column *column = lfirst(lc);
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(spans->table, column->number, &type, &typmod, &collation);
		TupleDescInitEntry(desc, ++number, column->name, type, -1, 0);
		TupleDescInitEntryCollation(desc, number, collation);
	}
	TupleDescInitEntry(desc, ++number, IS_STRUCTURAL, BOOLOID, -1, 0);
	return sink_create(desc, NULL);
}

/* Call this as the recording's owner. It runs no code of any user's. */
Effect *
effect_read(const Execution *execution)
{
	TimeUnits units = time_units_read(execution->stream, execution->definition);
	Effect *effect = palloc(sizeof(Effect));
	const SpanTable *spans;
	TupleTableSlot *row;
	List *kept;
	char *active;
	Identity caller;

	*effect =
		(Effect){.since = TIME_MAX, .grain = Max(time_units_span(&units, USECS_PER_MINUTE), 1)};
	if (execution->touched == NULL || sink_count(execution->touched) == 0)
		return effect;

	spans = level_read(execution->stream->parts[PART_RECORDING])->spans;
	kept = list_concat_copy(spans->parents, spans->partition);
	active = psprintf("sink.%s", spans->active->quoted);
	effect->net = create_net(spans, kept);
	caller = sql_become(GetUserId());
	sink_fill(effect->net, execution->touched, NULL,
			  psprintf("%s UNION ALL %s", net_query(spans, kept, active, false),
					   net_query(spans, kept, psprintf("%s IS NULL", active), true)));
	sql_return_to(caller);
	foreach_sink_row(row, effect->net)
	{
		effect->since = Min(effect->since, span_of_range(row->tts_values[list_length(kept)]).since);
		effect->has_structural |= DatumGetBool(row->tts_values[list_length(kept) + 1]);
	}
	return effect;
}

/* The level's alerts are written, so the levels above may go by effect->under_way. */
void
effect_add_outcome(Effect *effect, const Level *level)
{
	Outcome *outcome = palloc(sizeof(Outcome));

	*outcome = (Outcome){level->view, level->owner, effect->under_way};
	effect->outcomes = lappend(effect->outcomes, outcome);
	effect->under_way = NULL;
}

void
effect_drop_unfinished(Effect *effect)
{
	if (effect->under_way != NULL)
		sink_end(effect->under_way);
	effect->under_way = NULL;
}

/* Another role could have changed its said table, so only one's own levels are relied on. */
static Suspects *
find_outcome(const Effect *effect, const Level *level, Oid owner)
{
	ListCell *lc;

	foreach(lc, effect->outcomes)
	{
		const Outcome *outcome = lfirst(lc);

		if (outcome->view == level->view && outcome->owner == owner)
			return outcome->changed;
	}
	return NULL;
}

void
effect_end(Effect *effect)
{
	ListCell *lc;

	foreach(lc, effect->outcomes)
		sink_end(((Outcome *) lfirst(lc))->changed);
	if (effect->net != NULL)
		sink_end(effect->net);
}

Suspects *
suspects_create(const Level *level)
{
	static const NamedType times[] = {{"since", INT8OID}, {"until", INT8OID}};

	return sink_create(tables_timeline_key(level), sql_describe(times, lengthof(times)));
}

static int
count_keys(const Suspects *suspects)
{
	return suspects->desc->natts - 2;
}

/* "key" may go on with segments. */
void
suspects_add(Suspects *suspects, Key key, Span times)
{
	int count = count_keys(suspects);

	memcpy(suspects->values, key.values, count * sizeof(Datum));
	memcpy(suspects->isnull, key.isnull, count * sizeof(bool));
	suspects->values[count] = Int64GetDatum(times.since);
	suspects->values[count + 1] = Int64GetDatum(times.until);
	sink_put(suspects);
}

/* The key and the partition that the row "spans" has at a level. It may add to the FROM list. */
static List *
key_values(const Level *level, List **from)
{
	return list_concat(rollup_key_values(level, "spans", from),
					   sql_columns("spans", level->spans->partition));
}

/* Adds the keys that some rows "spans" name, each for the times that "range" aggregates. */
static void
add_named(Suspects *suspects, const Effect *effect, const Level *level, RowSink *sink, List *from,
		  List *where, const char *range)
{
	const NamedType times = {"times", level->during->type};
	TupleDesc key = tables_timeline_key(level);
	RowSink *named = sink_create(key, sql_describe(&times, 1));
	List *values = sql_cast(key_values(level, &from), key);
	RangeQuery query = {.sink = sink, .path = effect->path};
	TupleTableSlot *row;

	where = list_concat(where, sql_not_null(list_copy_head(values, list_length(level->key))));
	query.sql = psprintf("SELECT %s FROM %s WHERE %s%s HAVING count(*) > 0",
						 sql_join(lappend(list_copy(values), pstrdup(range))), sql_join(from),
						 sql_and(where), sql_group_by(values));
	sink_end(named);
	named->rows = run_range_rows(&query, named->desc);
	foreach_sink_row(row, named) suspects_add(suspects, (Key){row->tts_values, row->tts_isnull},
											  span_of_range(row->tts_values[key->natts]));
	sink_end(named);
}

static void
add_changed_spans(Suspects *suspects, const Effect *effect, const Level *level,
				  bool structural_only)
{
	add_named(suspects, effect, level, effect->net, list_make1("sink spans"),
			  structural_only ? list_make1("spans.\"" IS_STRUCTURAL "\"") : NIL,
			  psprintf("range_merge(range_agg(spans.%s))", level->spans->during->quoted));
}

/* Adds the keys of a level that some keys of its child were in, at those times. */
static void
add_parents(Suspects *suspects, const Effect *effect, const Level *level, Suspects *children)
{
	const SpanTable *spans = level->spans;
	ListCell *lc;

	foreach(lc, suspects_batches(children, effect, rollup_reach(level->child)))
	{
		const SuspectBatch *batch = lfirst(lc);
		char *asked = sql_span(spans, batch->times);
		List *from = list_make1(psprintf("%s spans", batch->times.since >= effect->cohorts.since
														 ? effect->cohorts.rows
														 : spans->name));
		List *where = suspects_conditions(batch, level_timeline_key(level->child),
										  key_values(level->child, &from));

		where = list_concat(where, rollup_overlaps_recent(level->child, asked));
		add_named(suspects, effect, level, NULL, from, where, asked);
	}
}

static void
add_level(Suspects *suspects, const Effect *effect, const Level *level, Oid owner,
		  bool structural_only)
{
	Suspects *changed = structural_only ? NULL : find_outcome(effect, level->child, owner);
	Suspects *children;

	check_stack_depth();
	if (level->height == 1 || effect->has_structural)
		add_changed_spans(suspects, effect, level, structural_only || level->height > 1);
	if (level->height == 1)
		return;

	if (changed != NULL)
		add_parents(suspects, effect, level, changed);
	if ((changed != NULL || structural_only) && !effect->has_structural)
		return;
	children = suspects_create(level->child);
	add_level(children, effect, level->child, owner, structural_only || changed != NULL);
	add_parents(suspects, effect, level, children);
	sink_end(children);
}

/* Call this as the level's owner, whose expressions it may run. */
void
suspects_add_effect(Suspects *suspects, const Effect *effect, const Level *level)
{
	if (effect->since != TIME_MAX)
		add_level(suspects, effect, level, level->owner, false);
}

/* The input of other types could run a domain's check. An array has no array type. */
static bool
can_be_listed(Oid type)
{
	return OidIsValid(get_array_type(type)) &&
		   (get_typtype(type) == TYPTYPE_BASE || get_typtype(type) == TYPTYPE_ENUM);
}

/* A row for each batch: since, until, and for each key column its values and whether one is NULL. */
static RowSink *
read_batches(Suspects *suspects, const Effect *effect)
{
	int count = count_keys(suspects);
	NamedType *types = palloc((2 + 2 * count) * sizeof(NamedType));
	List *columns = list_make2("min(since)", "max(until)");
	const char *from = "sink";
	RowSink *batches;

	types[0] = types[1] = (NamedType){"time", INT8OID};
	for (int i = 0; i < count; i++)
	{
		const char *name = sql_column_name(suspects->desc, i);
		bool is_listed = can_be_listed(TupleDescAttr(suspects->desc, i)->atttypid);

		types[2 + 2 * i] = (NamedType){"values", TEXTOID};
		types[3 + 2 * i] = (NamedType){"has_null", BOOLOID};
		columns = lappend(
			columns,
			is_listed
				? psprintf("coalesce(array_agg(DISTINCT %1$s) FILTER (WHERE %1$s IS NOT NULL), "
						   "'{}')::text, bool_or(%1$s IS NULL)",
						   name)
				: "NULL::text, false");

		/* Batches differ in the first column, so that no timeline is in two. */
		if (i == 0 && is_listed)
			from = psprintf(
				"(SELECT *, dense_rank() OVER (PARTITION BY age ORDER BY %1$s) / %2$d AS part "
				"FROM (SELECT *, floor(ln(1 + (max(since) OVER ()::float8 - min(since) OVER "
				"(PARTITION BY %1$s)::float8) / %4$s) / ln(%3$d)) AS age FROM sink) aged) "
				"parted GROUP BY age, part",
				name, BATCH_KEYS, BATCH_SPREAD, psprintf(INT64_FORMAT, effect->grain));
	}
	batches = sink_create(sql_describe(types, 2 + 2 * count), NULL);
	sink_fill(batches, suspects, NULL, psprintf("SELECT %s FROM %s", sql_join(columns), from));
	return batches;
}

/*
 * Divides the suspects into SuspectBatches, so that one old correction does not make every key be read
 * from its time on. With open_after or close_after, a change may move a bound up to "reach" before it,
 * and any bound after it.
 */
List *
suspects_batches(Suspects *suspects, const Effect *effect, int64 reach)
{
	List *batches = NIL;
	TupleTableSlot *row;
	RowSink *rows;

	if (sink_count(suspects) == 0)
		return NIL;
	rows = read_batches(suspects, effect);
	foreach_sink_row(row, rows)
	{
		SuspectBatch *batch = palloc0(sizeof(SuspectBatch));

		batch->times = (Span){time_add(DatumGetInt64(row->tts_values[0]), -reach),
							  reach > 0 ? TIME_MAX : DatumGetInt64(row->tts_values[1])};
		for (int i = 2; i < rows->desc->natts; i += 2)
		{
			batch->values = lappend(
				batch->values, row->tts_isnull[i]
								   ? NULL
								   : quote_literal_cstr(TextDatumGetCString(row->tts_values[i])));
			batch->has_null = lappend_int(batch->has_null, DatumGetBool(row->tts_values[i + 1]));
		}
		batches = lappend(batches, batch);
	}
	sink_end(rows);
	return batches;
}

/* That values of a level's key and partition columns are among a batch's. */
List *
suspects_conditions(const SuspectBatch *batch, List *columns, List *values)
{
	List *conditions = NIL;

	for (int i = 0; i < list_length(batch->values); i++)
	{
		Oid type = getBaseType(((Column *) list_nth(columns, i))->type);
		char *value = psprintf("(%s)::%s", (char *) list_nth(values, i), sql_type(type));
		char *condition;

		if (list_nth(batch->values, i) == NULL)
			continue;
		condition = sql_is_among(value, type, list_nth(batch->values, i));
		conditions = lappend(conditions, list_nth_int(batch->has_null, i)
											 ? psprintf("(%s OR %s IS NULL)", condition, value)
											 : condition);
	}
	return conditions;
}
