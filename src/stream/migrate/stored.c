/*
 * stored.c
 *		Converts a stream's stored state for a query with wider types, or with fewer columns.
 *
 * The source is not read, as it may no longer have the rows. Each slice keeps its place, its key and
 * its due time, and only the bytes of its data are written anew. The two queries have the same form
 * but for their casts, so their aggregates are paired in the order in which they are written.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/regproc.h"
#include "utils/snapmgr.h"

#include "engine/bundle.h"
#include "stream/catalog/stream.h"
#include "stream/migrate/cast.h"
#include "stream/migrate/lines.h"
#include "stream/migrate/stored.h"
#include "stream/migrate/transition.h"
#include "stream/migrate/waiting_rows.h"
#include "stream/state/state_table.h"
#include "support/nodes.h"

/* Where a column of the new engine's input was in the old one's. */
typedef struct InputOrigin
{
	int column;
	Cast *cast; /* NULL if its values are not stored */
} InputOrigin;

typedef struct StateConversion
{
	const Execution *old;
	const Execution *new;
	InputOrigin *inputs;
	AccumsConversion *accums;
	LineConversion *lines;
} StateConversion;

typedef struct UseSearch
{
	const WindowSpec *spec;
	int depth; /* of subqueries */
	List *uses;
} UseSearch;

static void
refuse(const StateConversion *conversion, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("stream %s cannot convert what it has stored of %s",
				   stream_name(conversion->new->stream), what),
			stream_hint_at_adoption(conversion->new->stream));
}

/* Lists the place among the spec's aggregates of each that an expression uses, with repeats. */
static bool
find_uses(Node *node, UseSearch *search)
{
	const WindowSpec *spec = search->spec;
	int first = ENGINE_FIRST_KEY + list_length(spec->keys) + list_length(spec->states);
	int place = -1;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		search->depth++;
		query_tree_walker((Query *) node, find_uses, search, 0);
		search->depth--;
		return false;
	}

	if (IsA(node, Var) && (int) ((Var *) node)->varlevelsup == search->depth)
	{
		Var *column = copyObject((Var *) node);

		column->varlevelsup = 0;
		place = list_place(spec->outputs, column);
	}
	else if (search->depth == 0)
		place = list_place(spec->outputs, node);

	if (place >= first && place - first < list_length(spec->aggregates))
		search->uses = lappend_int(search->uses, place - first);
	return place < 0 && expression_tree_walker(node, find_uses, search);
}

/* The aggregates that a definition uses for HAVING, and for those of its columns that are wanted. */
static List *
aggregate_uses(const Definition *definition, TupleDesc wanted)
{
	UseSearch search = {definition->spec};

	for (int i = 0; i < definition->columns->natts; i++)
	{
		if (sql_find_column(wanted, NameStr(TupleDescAttr(definition->columns, i)->attname)) >= 0)
			find_uses(list_nth(definition->expressions, i), &search);
	}
	find_uses(definition->query->havingQual, &search);
	return search.uses;
}

/* For each new aggregate, its place among the old. Widening makes sum(v) and sum(v::bigint) one. */
static int *
pair_aggregates(const StateConversion *conversion)
{
	const Definition *new = conversion->new->definition;
	List *before = aggregate_uses(conversion->old->definition, new->columns);
	List *after = aggregate_uses(new, new->columns);
	int *origins = palloc(list_length(new->spec->aggregates) * sizeof(int));

	for (int i = 0; i < list_length(new->spec->aggregates); i++)
	{
		int use = 0;

		while (use < list_length(after) && list_nth_int(after, use) != i)
			use++;
		if (use == list_length(after) || list_length(before) != list_length(after))
			refuse(conversion, "its aggregates");
		origins[i] = list_nth_int(before, use);
	}
	return origins;
}

static bool
pair_input(StateConversion *conversion, int old, int new)
{
	conversion->inputs[new] =
		(InputOrigin){old, cast_between(list_nth(conversion->old->definition->spec->inputs, old),
										list_nth(conversion->new->definition->spec->inputs, new))};
	return conversion->inputs[new].cast != NULL;
}

/* Pairs the columns that two lowered aggregates read. Returns false if one cannot be converted. */
static bool
pair_arguments(StateConversion *conversion, Aggref *before, Aggref *after)
{
	List *old = pull_var_clause((Node *) before, PVC_RECURSE_AGGREGATES);
	List *new = pull_var_clause((Node *) after, PVC_RECURSE_AGGREGATES);

	if (list_length(old) != list_length(new))
		return false;
	for (int i = 0; i < list_length(new); i++)
	{
		if (!pair_input(conversion, list_nth_node(Var, old, i)->varattno - 1,
						list_nth_node(Var, new, i)->varattno - 1))
			return false;
	}
	return true;
}

static Node *
with_inputs(Node *node, List *inputs)
{
	if (node != NULL && IsA(node, Var))
		return list_nth(inputs, ((Var *) node)->varattno - 1);
	return expression_tree_mutator(node, with_inputs, inputs);
}

/* They get their arguments back, since only those tell the fields of a ROW(...). */
static List *
combined_aggregates(const Execution *execution)
{
	const WindowSpec *spec = execution->definition->spec;
	List *combined = NIL;
	ListCell *lc;

	foreach(lc, spec->aggregates)
	{
		if (execution->engine->homes[foreach_current_index(lc)] == HOME_ACCUMS)
			combined = lappend(combined, with_inputs(lfirst(lc), spec->inputs));
	}
	return combined;
}

static void
plan_aggregates(StateConversion *conversion)
{
	const Execution *old = conversion->old;
	const Execution *new = conversion->new;
	List *combined = combined_aggregates(old);
	int *origins = pair_aggregates(conversion);
	List *combined_origins = NIL;
	const Aggref *obstacle = NULL;

	for (int i = 0; i < new->engine->naggregates &&obstacle == NULL; i++)
	{
		Aggref *before = list_nth(old->definition->spec->aggregates, origins[i]);
		Aggref *after = list_nth(new->definition->spec->aggregates, i);
		AggregateHome home = new->engine->homes[i];

		if (home != old->engine->homes[origins[i]] ||
			(home == HOME_KEPT && !pair_arguments(conversion, before, after)) ||
			(home == HOME_LINES && !lines_pair(conversion->lines, origins[i], i)))
			obstacle = before;
		else if (home == HOME_ACCUMS)
			combined_origins = lappend_int(
				combined_origins,
				list_place(combined, with_inputs((Node *) before, old->definition->spec->inputs)));
	}
	if (obstacle == NULL)
		conversion->accums = transition_plan(old->engine->accums, new->engine->accums, combined,
											 combined_aggregates(new), combined_origins, &obstacle);
	if (obstacle != NULL)
		refuse(conversion, format_procedure(obstacle->aggfnoid));
}

static void
plan_conversion(StateConversion *conversion)
{
	const Engine *old = conversion->old->engine;
	const Engine *new = conversion->new->engine;
	int first_state = ENGINE_FIRST_KEY + new->keys->count;

	conversion->inputs = palloc0(new->input->natts * sizeof(InputOrigin));
	if (old->keys->count != new->keys->count || old->nstates != new->nstates)
		refuse(conversion, "its keys");
	for (int i = first_state; i < first_state + new->nstates; i++)
	{
		if (!pair_input(conversion, i, i))
			refuse(conversion, "the states of its window");
	}
	conversion->lines = lines_begin(conversion->old, conversion->new);
	plan_aggregates(conversion);
}

static void
convert_state_values(const StateConversion *conversion, Cell *cell)
{
	const Engine *old = conversion->old->engine;
	const Engine *new = conversion->new->engine;
	const InputOrigin *origins = conversion->inputs + ENGINE_FIRST_KEY + new->keys->count;
	ByteReader in = {cell->states, cell->states + cell->states_length};
	StringInfoData out;

	initStringInfo(&out);
	for (int i = 0; i < new->nstates; i++)
	{
		NullableDatum value;

		value.value = codec_decode_nullable(old->states[i].codec, &in, &value.isnull);
		value = cast_apply(origins[i].cast, value);
		codec_encode_nullable(new->states[i].codec, value.value, value.isnull, &out);
	}
	cell->states = out.data;
	cell->states_length = out.len;
}

static Cell *
convert_cell(const StateConversion *conversion, SlicePos pos, ByteReader *in)
{
	Cell *cell = cell_unpack(conversion->old->engine, pos, in);

	if (cell->states_length > 0)
		convert_state_values(conversion, cell);
	if (cell->accums != NULL)
		cell->accums = transition_convert(conversion->accums, cell->accums);
	if (cell->traces != NULL)
		cell->traces = lines_convert_traces(conversion->lines, cell->traces);
	return cell;
}

static void
convert_kept_row(const StateConversion *conversion, ByteReader *in, StringInfo out)
{
	const Engine *old = conversion->old->engine;
	const Engine *new = conversion->new->engine;
	NullableDatum *row = palloc(old->input->natts * sizeof(NullableDatum));
	Datum *values = palloc(new->input->natts * sizeof(Datum));
	bool *isnull = palloc(new->input->natts * sizeof(bool));

	for (int i = 0; i < old->input->natts; i++)
		row[i].isnull = true;
	kept_read(old->kept, in, row);
	for (int i = 0; i < new->input->natts; i++)
	{
		const InputOrigin *origin = &conversion->inputs[i];
		NullableDatum value = {.isnull = true};

		if (origin->cast != NULL)
			value = cast_apply(origin->cast, row[origin->column]);
		values[i] = value.value;
		isnull[i] = value.isnull;
	}
	kept_add(new->kept, values, isnull, out);
}

static void
convert_sheaf_part(const StateConversion *conversion, ByteReader *in, StringInfo out)
{
	SlicePos pos;
	ByteReader old = state_read_sheaf_part(in, &pos);
	StringInfoData new;

	initStringInfo(&new);
	cell_pack(conversion->new->engine, convert_cell(conversion, pos, &old), &new);
	state_write_sheaf_part(out, pos, (ByteReader){new.data, new.data + new.len});
}

/* A row's data is one packed cell, or kept rows, or the parts of a sheaf or a bundle. */
static Datum
convert_data(const StateConversion *conversion, const TupleTableSlot *row, MemoryContext garbage)
{
	Engine *new = conversion->new->engine;
	ByteReader in = state_row_data(row);
	StringInfoData out;

	initStringInfo(&out);
	out.len = VARHDRSZ;
	while (in.next < in.end)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		CHECK_FOR_INTERRUPTS();
		if (state_row_is_sheaf(row))
			convert_sheaf_part(conversion, &in, &out);
		else if (!DatumGetBool(row->tts_values[STATE_IS_CHUNK]))
			cell_pack(new, convert_cell(conversion, state_row_position(row), &in), &out);
		else if (new->kept != NULL)
			convert_kept_row(conversion, &in, &out);
		else
		{
			SlicePos pos = bundle_read_position(&in);

			bundle_write_part(new, convert_cell(conversion, pos, &in), &out);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	SET_VARSIZE(out.data, out.len);
	return PointerGetDatum(out.data);
}

static void
convert_row(const StateConversion *conversion, Table *table, TupleTableSlot *row,
			MemoryContext garbage)
{
	/* The last aggregate that kept rows may have been dropped. */
	if (DatumGetBool(row->tts_values[STATE_IS_CHUNK]) && conversion->old->engine->kept != NULL &&
		conversion->new->engine->kept == NULL)
		simple_heap_delete(table->relation, &row->tts_tid);
	else
	{
		row->tts_values[STATE_DATA] = convert_data(conversion, row, garbage);
		table_put(table, &row->tts_tid, row->tts_values, row->tts_isnull);
	}
}

static void
convert_rows(const StateConversion *conversion)
{
	MemoryContext row_memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing state row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing conversion", ALLOCSET_DEFAULT_SIZES);
	Table table = table_begin(conversion->new->stream->parts[PART_STATE], true);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *row = table_slot_create(table.relation, NULL);
	TableScanDesc scan = table_beginscan(table.relation, snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_memory);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (!state_row_is_note(row))
			convert_row(conversion, &table, row, garbage);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_memory);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	UnregisterSnapshot(snapshot);
	table_end(&table);
	MemoryContextDelete(garbage);
	MemoryContextDelete(row_memory);
}

/*
 * The columns of "new" are among those of "old", by name, and mean the same. The caller holds the
 * stream's lock, acts as its owner, and sees to the types of the keys' columns.
 */
void
stored_convert(const Execution *old, Execution *new)
{
	StateConversion conversion = {old, new};
	Progress *progress = &new->stream->progress;

	/* There is no state yet, or it cannot be read and the next pass will replace it. */
	if (progress->layout == NULL || strcmp(progress->layout, execution_layout(old)) != 0)
		return;

	plan_conversion(&conversion);
	CommandCounterIncrement();
	convert_rows(&conversion);
	waiting_rows_convert(old, new);
	lines_convert_carried(conversion.lines);
	progress->layout = execution_layout(new);
	catalog_write_progress(new->stream);
	CommandCounterIncrement();
}
