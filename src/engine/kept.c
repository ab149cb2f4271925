/*
 * kept.c
 *		Aggregates with DISTINCT, ORDER BY or WITHIN GROUP, or without a combine function.
 *
 * A slice keeps the columns that they read, as chunks of encoded rows that are only ever appended
 * to. When a window's value is wanted, an ordinary Agg node reads its chunks, so these aggregates
 * mean exactly what they mean anywhere else, and sort on disk when they must.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "compat.h"
#include "accum/accum.h"
#include "engine/kept.h"
#include "support/nodes.h"
#include "support/rowscan.h"

struct KeptSet
{
	RowSource source;
	MemoryContext context;
	List *columns; /* the input columns that are kept, from 0 */
	Codec **codecs;
	Agg *plan;

	EState *estate;
	PlanState *node;
	bool running; /* still set if an error cut the last run short */

	ChunkReader reader;
	void *reader_context;
	ByteReader chunk;
};

/* Makes the aggregates refer to the kept columns instead of the input's. */
static Node *
renumber(Node *node, KeptSet *set)
{
	Var *var;
	int place = 0;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber, set);

	var = copyObject((Var *) node);
	set->columns = list_append_unique_int(set->columns, var->varattno - 1);
	while (list_nth_int(set->columns, place) != var->varattno - 1)
		place++;
	var->varno = OUTER_VAR;
	var->varattno = (AttrNumber) (place + 1);
	return (Node *) var;
}

static bool
next_row(RowSource *source, Datum *values, bool *isnull)
{
	KeptSet *set = (KeptSet *) source;

	while (set->chunk.next == set->chunk.end)
	{
		if (!set->reader(set->reader_context, &set->chunk))
			return false;
	}

	/* Each row has a leading byte, so that it takes room even if it has no columns. */
	(void) bytes_take(&set->chunk, 1);
	for (int i = 0; i < list_length(set->columns); i++)
		values[i] = codec_decode_nullable(set->codecs[i], &set->chunk, &isnull[i]);
	return true;
}

static void
rewind_rows(RowSource *source)
{
	((KeptSet *) source)->chunk = (ByteReader){NULL, NULL};
}

/* The aggregates are lowered, as for an AccumSet. With "portable", chunks can be stored. */
KeptSet *
kept_set_create(List *aggregates, TupleDesc input, bool portable)
{
	KeptSet *set = palloc0(sizeof(KeptSet));
	Agg *plan = makeNode(Agg);
	List *columns = NIL;
	ListCell *lc;

	set->source = (RowSource){next_row, rewind_rows};
	set->context = CurrentMemoryContext;
	set->plan = plan;

	foreach(lc, aggregates)
	{
		Aggref *aggregate = (Aggref *) renumber(lfirst(lc), set);

		aggregate->aggno = aggregate->aggtransno = foreach_current_index(lc);
		aggregate->aggtranstype = accum_state_type(aggregate);
		compat_aggregate_must_sort(aggregate);
		plan->plan.targetlist = targets_append(plan->plan.targetlist, aggregate);
	}

	set->codecs = palloc(list_length(set->columns) * sizeof(Codec *));
	foreach(lc, set->columns)
	{
		Form_pg_attribute column = TupleDescAttr(input, lfirst_int(lc));
		int place = foreach_current_index(lc);

		set->codecs[place] = codec_create(column->atttypid, portable);
		columns =
			targets_append(columns, makeVar(INDEX_VAR, (AttrNumber) (place + 1), column->atttypid,
											column->atttypmod, column->attcollation, 0));
	}

	plan->aggstrategy = AGG_PLAIN;
	plan->aggsplit = AGGSPLIT_SIMPLE;
	plan->numGroups = 1;
	outerPlan(plan) = &rowscan_make(&set->source, columns, columns, NIL)->scan.plan;
	return set;
}

/* Appends a row of the engine's input to a chunk. */
void
kept_add(KeptSet *set, const Datum *values, const bool *isnull, StringInfo chunk)
{
	ListCell *lc;

	bytes_write(chunk, "", 1);
	foreach(lc, set->columns)
		codec_encode_nullable(set->codecs[foreach_current_index(lc)], values[lfirst_int(lc)],
							  isnull[lfirst_int(lc)], chunk);
}

/* Reads what kept_add wrote into a row of the engine's input. Its other columns stay as they are. */
void
kept_read(KeptSet *set, ByteReader *chunk, NullableDatum *row)
{
	ListCell *lc;

	(void) bytes_take(chunk, 1);
	foreach(lc, set->columns)
		row[lfirst_int(lc)].value = codec_decode_nullable(set->codecs[foreach_current_index(lc)],
														  chunk, &row[lfirst_int(lc)].isnull);
}

/* Takes a row off a chunk, and returns its bytes. The current memory context takes the garbage. */
ByteReader
kept_skip(KeptSet *set, ByteReader *chunk)
{
	const char *start = bytes_take(chunk, 1);
	bool isnull;

	for (int i = 0; i < list_length(set->columns); i++)
		(void) codec_decode_nullable(set->codecs[i], chunk, &isnull);
	return (ByteReader){start, chunk->next};
}

/* Do all the aggregates have DISTINCT, so that a row which is there twice counts once? */
bool
kept_ignores_repeats(const KeptSet *set)
{
	ListCell *lc;

	foreach(lc, set->plan->plan.targetlist)
	{
		if (castNode(Aggref, lfirst_node(TargetEntry, lc)->expr)->aggdistinct == NIL)
			return false;
	}
	return true;
}

/* The aggregates' results over some chunks, in the current memory context. */
void
kept_finish(KeptSet *set, ChunkReader reader, void *context, Datum *values, bool *isnull)
{
	MemoryContext caller = MemoryContextSwitchTo(set->context);
	TupleTableSlot *slot;

	if (set->running)
		kept_release(set);
	set->running = true;
	set->reader = reader;
	set->reader_context = context;

	if (set->estate == NULL)
	{
		set->estate = CreateExecutorState();
		MemoryContextSwitchTo(set->estate->es_query_cxt);
		set->node = ExecInitNode(&set->plan->plan, set->estate, 0);
	}
	MemoryContextSwitchTo(set->estate->es_query_cxt);
	slot = ExecProcNode(set->node);
	slot_getallattrs(slot);

	MemoryContextSwitchTo(caller);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		isnull[i] = slot->tts_isnull[i];
		values[i] = isnull[i] ? (Datum) 0
							  : datumCopy(slot->tts_values[i], column->attbyval, column->attlen);
	}

	/* This closes the aggregates' sorts, which must not outlive the caller's subtransaction. */
	MemoryContextSwitchTo(set->estate->es_query_cxt);
	ExecReScan(set->node);
	MemoryContextSwitchTo(caller);
	set->running = false;
}

/* Shuts the Agg node down. The set can still be used: kept_finish starts a new one. */
void
kept_release(KeptSet *set)
{
	if (set->estate != NULL && set->running)
	{
		/* Its files went with the subtransaction that failed, so only memory is left. */
		MemoryContextDelete(set->estate->es_query_cxt);
	}
	else if (set->estate != NULL)
	{
		ExecEndNode(set->node);
		ExecResetTupleTable(set->estate->es_tupleTable, false);
		FreeExecutorState(set->estate);
	}
	set->estate = NULL;
	set->running = false;
}
