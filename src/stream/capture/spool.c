/*
 * spool.c
 *		Joins many batches to their lookups in one run of the plan.
 *
 * Each run may read and hash a whole lookup, and a batch must fit in memory. So the rows of many batches are
 * put aside, on disk if need be, and joined together. Then they go through the batch after all, and what the
 * join has made of each batch is read back in the place of running it.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "stream/capture/spool.h"
#include "stream/definition/probe.h"

/* See choose_size. */
#define STARTS_BELOW 0.5
#define GROWS_BELOW 0.9
#define MAX_ROWS (PG_INT32_MAX / 8)

struct Spool
{
	RowSource source; /* the first "width" columns of the rows, each with its index appended */
	int width;
	Batch *batch;
	SpoolJoin join;
	MemoryContext context;
	int size; /* how many rows are joined at a time, or 0 for each batch by itself */
	Tuplestorestate *rows;
	TupleTableSlot *row;
	int count;
	int next;

	PlannedStmt *plan;
	bool has_joined;
	Tuplestorestate *joined; /* in the order of that index, which is their last column */
	TupleTableSlot *joined_row;
	bool is_joined_row_new;
};

static bool
read_row(Spool *spool, Tuplestorestate *rows, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->context);
	bool found = tuplestore_gettupleslot(rows, true, false, row);

	CHECK_FOR_INTERRUPTS();
	MemoryContextSwitchTo(caller);
	if (found)
		slot_getallattrs(row);
	return found;
}

static bool
next_row(RowSource *source, Datum *values, bool *isnull)
{
	Spool *spool = (Spool *) source;

	if (!read_row(spool, spool->rows, spool->row))
		return false;
	memcpy(values, spool->row->tts_values, spool->width * sizeof(Datum));
	memcpy(isnull, spool->row->tts_isnull, spool->width * sizeof(bool));
	values[spool->width] = Int32GetDatum(spool->next++);
	isnull[spool->width] = false;
	return true;
}

static void
rewind_rows(RowSource *source)
{
	Spool *spool = (Spool *) source;

	tuplestore_rescan(spool->rows);
	spool->next = 0;
}

Spool *
spool_create(Batch *batch, SpoolJoin join)
{
	Spool *spool = palloc(sizeof(Spool));

	*spool = (Spool){.source = {next_row, rewind_rows},
					 .width = join.definition->captured->natts,
					 .batch = batch,
					 .join = join,
					 .context = CurrentMemoryContext,
					 .rows = tuplestore_begin_heap(false, false, work_mem),
					 .row = MakeSingleTupleTableSlot(batch->desc, &TTSOpsMinimalTuple),
					 .joined = tuplestore_begin_heap(false, false, work_mem)};
	return spool;
}

/*
 * It goes by the planner's cost of four times as many rows, for each row. That falls while much of it is for
 * reading the lookups.
 */
static int
choose_size(const SpoolJoin *join, int rows)
{
	double threshold = STARTS_BELOW;
	Cost cost = join->cost(join->context, rows);
	int size = 0;

	for (; cost > 0 && rows <= MAX_ROWS; rows *= 4)
	{
		Cost larger = join->cost(join->context, 4.0 * rows);

		if (larger >= threshold * 4 * cost)
			break;
		size = 4 * rows;
		cost = larger;
		threshold = GROWS_BELOW;
	}
	return size;
}

static void
run_join(void *argument)
{
	Spool *spool = argument;
	QueryDesc *run;
	TupleTableSlot *row;

	if (spool->joined_row == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(spool->context);

		spool->joined_row = MakeSingleTupleTableSlot(
			ExecCleanTypeFromTL(spool->plan->planTree->targetlist), &TTSOpsMinimalTuple);
		MemoryContextSwitchTo(caller);
	}
	rewind_rows(&spool->source);
	run = subplan_start(spool->plan);
	while ((row = subplan_next(run)) != NULL)
		tuplestore_puttupleslot(spool->joined, row);
	subplan_end(run);
}

/* Returns false if a row raises a data error. The batches are then joined one by one, and so find it. */
static bool
join_rows(Spool *spool)
{
	const SpoolJoin *join = &spool->join;
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing spool", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(garbage);
	bool has_joined;

	spool->plan = join->plan(join->context, &spool->source, spool->count);
	PushActiveSnapshot(join->lookups != NULL ? join->lookups : GetActiveSnapshot());
	has_joined = probe_run(join->definition, run_join, spool) == NULL;
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(garbage);
	return has_joined;
}

/* Joins the rows, and puts them all through the batch. */
static void
empty_spool(Spool *spool)
{
	Batch *batch = spool->batch;

	Assert(batch->count == 0);
	spool->has_joined = join_rows(spool);
	for (rewind_rows(&spool->source); read_row(spool, spool->rows, spool->row); spool->next++)
		batch_add_row(batch, spool->row->tts_values, spool->row->tts_isnull);
	batch_flush(batch);
	spool->has_joined = false;

	if (spool->joined_row != NULL)
		ExecClearTuple(spool->joined_row);
	spool->is_joined_row_new = false;
	tuplestore_clear(spool->joined);
	tuplestore_clear(spool->rows);
	spool->count = 0;
}

/* As batch_add_query. The first full batch goes by itself, and decides what is done with the others. */
void
spool_add_query(Spool *spool, const char *select, List *conditions)
{
	Batch *batch = spool->batch;
	QueryDesc *run = batch_start_query(select, conditions);
	bool is_decided = false;
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
	{
		if (!is_decided && batch_is_full(batch, 1))
		{
			int rows = batch->count;

			batch_flush(batch);
			spool->size = choose_size(&spool->join, rows);
			is_decided = true;
		}
		if (spool->size == 0)
		{
			batch_add_row(batch, row->tts_values, row->tts_isnull);
			continue;
		}
		tuplestore_putvalues(spool->rows, batch->desc, row->tts_values, row->tts_isnull);
		if (++spool->count == spool->size)
			empty_spool(spool);
	}
	subplan_end(run);
	if (spool->count > 0)
		empty_spool(spool);
}

/* Is the batch that is being consumed joined already? The spool may be NULL. */
bool
spool_has_joined(const Spool *spool)
{
	return spool != NULL && spool->has_joined;
}

/*
 * If so: the next row that the join has made of it, or NULL. Only the slot's values may be used, in which the
 * index is one in the batch.
 */
TupleTableSlot *
spool_next_joined(Spool *spool)
{
	TupleTableSlot *row = spool->joined_row;
	int first = spool->next - spool->batch->count;

	while (spool->is_joined_row_new || read_row(spool, spool->joined, row))
	{
		Datum *index = &row->tts_values[row->tts_nvalid - 1];

		spool->is_joined_row_new = DatumGetInt32(*index) >= spool->next;
		if (spool->is_joined_row_new)
			break;

		/* An error may have left some of an earlier batch's. */
		if (DatumGetInt32(*index) < first)
			continue;
		*index = Int32GetDatum(DatumGetInt32(*index) - first);
		return row;
	}
	return NULL;
}

void
spool_end(Spool *spool)
{
	tuplestore_end(spool->rows);
	tuplestore_end(spool->joined);
}
