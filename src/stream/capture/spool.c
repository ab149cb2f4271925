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
#include "utils/tuplestore.h"

#include "stream/capture/spool.h"

struct Spool
{
	RowSource source; /* the first "width" columns of the rows, each with its index appended */
	int width;
	MemoryContext context;
	Tuplestorestate *rows;
	TupleTableSlot *row;
	int count;
	int next;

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

/* A plan sees the first "width" columns of the batches. */
Spool *
spool_create(TupleDesc desc, int width)
{
	Spool *spool = palloc(sizeof(Spool));

	*spool = (Spool){.source = {next_row, rewind_rows},
					 .width = width,
					 .context = CurrentMemoryContext,
					 .rows = tuplestore_begin_heap(false, false, work_mem),
					 .row = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple),
					 .joined = tuplestore_begin_heap(false, false, work_mem)};
	return spool;
}

RowSource *
spool_source(Spool *spool)
{
	return &spool->source;
}

int
spool_count(const Spool *spool)
{
	return spool->count;
}

void
spool_add(Spool *spool, const Batch *batch)
{
	for (int row = 0, at = 0; row < batch->count; row++, at += batch->desc->natts)
		tuplestore_putvalues(spool->rows, batch->desc, batch->values + at, batch->isnull + at);
	spool->count += batch->count;
}

/* Runs a plan on spool_source that is ordered by the index. It may be in a subtransaction that fails. */
void
spool_join(Spool *spool, PlannedStmt *plan)
{
	QueryDesc *run;
	TupleTableSlot *row;

	if (spool->joined_row == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(spool->context);

		spool->joined_row = MakeSingleTupleTableSlot(
			ExecCleanTypeFromTL(plan->planTree->targetlist), &TTSOpsMinimalTuple);
		MemoryContextSwitchTo(caller);
	}
	rewind_rows(&spool->source);
	run = subplan_start(plan);
	while ((row = subplan_next(run)) != NULL)
		tuplestore_puttupleslot(spool->joined, row);
	subplan_end(run);
}

/* Puts all rows through a batch that is empty, and empties the spool. */
void
spool_replay(Spool *spool, Batch *batch)
{
	Assert(batch->count == 0);
	for (rewind_rows(&spool->source); read_row(spool, spool->rows, spool->row); spool->next++)
		batch_add_row(batch, spool->row->tts_values, spool->row->tts_isnull);
	batch_flush(batch);

	if (spool->joined_row != NULL)
		ExecClearTuple(spool->joined_row);
	spool->is_joined_row_new = false;
	tuplestore_clear(spool->joined);
	tuplestore_clear(spool->rows);
	spool->count = 0;
}

/*
 * While that batch is being consumed: the next row that spool_join has made of it, or NULL. Only the
 * slot's values may be used, in which the index is one in the batch.
 */
TupleTableSlot *
spool_next_joined(Spool *spool, const Batch *batch)
{
	TupleTableSlot *row = spool->joined_row;
	int first = spool->next - batch->count;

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
