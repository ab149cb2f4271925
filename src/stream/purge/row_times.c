/*
 * row_times.c
 *		Evaluates a stream's time for each row of a batch.
 *
 * The query's WHERE plays no part: what a DELETE means does not depend on which of its rows the stream
 * counts. Only a time that takes more than the source's row, such as an element of an array, needs the
 * query's FROM and WHERE. A row whose time is NULL or infinite, or raises a data error, has none.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "stream/purge/row_times.h"
#include "support/guard.h"
#include "support/nodes.h"
#include "support/subplan.h"

typedef struct RowTimes
{
	RowSource source; /* the batch's rows from "from" to "until", each with its index appended */
	int from;
	int until;
	int next;

	const Definition *definition;
	Batch *batch;
	int column;		   /* of the batch, if the time is just that; else -1 */
	PlannedStmt *plan; /* otherwise, this gives the time and the index */
	Span *times;	   /* for each row of the batch */
	MemoryContext attempt;
	RowTimeVisitor visitor;
	void *context;
} RowTimes;

static bool
next_row(RowSource *source, Datum *values, bool *isnull)
{
	RowTimes *reader = (RowTimes *) source;
	size_t width = reader->batch->desc->natts;

	if (reader->next == reader->until)
		return false;
	memcpy(values, reader->batch->values + reader->next * width, width * sizeof(Datum));
	memcpy(isnull, reader->batch->isnull + reader->next * width, width * sizeof(bool));
	values[width] = Int32GetDatum(reader->next++);
	isnull[width] = false;
	return true;
}

static void
rewind_rows(RowSource *source)
{
	((RowTimes *) source)->next = ((RowTimes *) source)->from;
}

static Span
span_of_value(const RowTimes *reader, Datum value, bool isnull)
{
	int64 time;

	if (isnull || !time_from_datum(reader->definition->shape->time_type, value, &time))
		return EMPTY_SPAN;
	return span_of_instant(time);
}

static void
run_plan(void *argument)
{
	RowTimes *reader = argument;
	QueryDesc *run = subplan_start(reader->plan);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
	{
		Span *times = &reader->times[DatumGetInt32(row->tts_values[1])];

		*times = span_union(*times, span_of_value(reader, row->tts_values[0], row->tts_isnull[0]));
	}
	subplan_end(run);
}

/* Rows that fail together are tried again by halves. To evaluate a row twice does no harm. */
static void
evaluate(RowTimes *reader, int from, int until)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->attempt);
	bool failed;

	reader->from = reader->next = from;
	reader->until = until;
	failed = guard_try(run_plan, reader) != NULL;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(reader->attempt);
	if (failed && until - from > 1)
	{
		evaluate(reader, from, from + (until - from) / 2);
		evaluate(reader, from + (until - from) / 2, until);
	}
}

static void
visit_batch(Batch *batch, void *context)
{
	RowTimes *reader = context;

	reader->times = MemoryContextAlloc(batch->memory, batch->count * sizeof(Span));
	for (int row = 0, at = reader->column; row < batch->count; row++, at += batch->desc->natts)
		reader->times[row] = reader->plan == NULL
								 ? span_of_value(reader, batch->values[at], batch->isnull[at])
								 : EMPTY_SPAN;
	if (reader->plan != NULL)
		evaluate(reader, 0, batch->count);
	for (int row = 0, at = 0; row < batch->count; row++, at += batch->desc->natts)
		reader->visitor((Key){batch->values + at, batch->isnull + at}, reader->times[row],
						reader->context);
}

static PlannedStmt *
plan_times(RowTimes *reader, Expr *own_time)
{
	const Definition *definition = reader->definition;
	AttrNumber last = 0;
	List *columns;
	Query *query;
	Var *index;
	ListCell *lc;

	foreach(lc, definition->captured_vars)
		last = Max(last, lfirst_node(Var, lc)->varattno);
	index = makeVar(1, (AttrNumber) (last + 1), INT4OID, -1, InvalidOid, 0);
	columns = lappend(list_copy(definition->captured_vars), index);
	if (own_time != NULL)
		query = subplan_select(columns, list_make2(own_time, copyObject(index)), NULL);
	else
		query = source_replace(definition, list_make1(definition->spec->call.time), columns, 1000);
	return subplan_plan(query, &reader->source, columns);
}

/* A batch for rows of the captured columns, which shows their times to a visitor, in order. */
Batch *
row_times_batch(const Step *step, RowTimeVisitor visitor, void *context)
{
	const Definition *definition = step->definition;
	Expr *time = source_time(definition);
	RowTimes *reader = palloc(sizeof(RowTimes));

	Assert(definition->timing == TIMING_EVENT);
	*reader = (RowTimes){.source = {next_row, rewind_rows},
						 .definition = definition,
						 .batch = batch_create(definition->captured, visit_batch, reader),
						 .column = time != NULL ? list_place(definition->captured_vars, time) : -1,
						 .attempt = AllocSetContextCreate(CurrentMemoryContext, "windowing times",
														  ALLOCSET_DEFAULT_SIZES),
						 .visitor = visitor,
						 .context = context};
	if (reader->column < 0)
		reader->plan = plan_times(reader, time);
	return reader->batch;
}
