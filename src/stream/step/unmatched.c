/*
 * unmatched.c
 *		Finds the rows of a batch that have no partner in a lookup (rule 16).
 *
 * Only the rows that the query has made nothing of are looked at, so rows that match cost nothing here.
 * Those go through the two tests of partners.c. A row on which a test fails counts as unmatched: that
 * loses nothing, and the query itself will have the last word once there is a partner.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "stream/definition/probe.h"
#include "stream/step/unmatched.h"
#include "support/subplan.h"

/* A test is planned for 1, 4, 16... rows, as a large plan may read all of a lookup. */
#define PLAN_SIZES 10

typedef struct Test
{
	PartnerTest kind;
	bool is_needed;
	PlannedStmt *plans[PLAN_SIZES];
} Test;

struct Unmatched
{
	RowSource source; /* the suspects from "from" to "until", each with its place appended */
	int from;
	int until;
	int next;

	Admission *admission;
	List *columns;
	MemoryContext memory;
	MemoryContext attempt;
	MemoryContext garbage;
	Test needs_partner;
	Test has_partner;
	Query *own_values;
	PlannedStmt *own_plan;

	int *suspects; /* rows of the batch */
	int count;
	bool *passes; /* for each of those */
	PlannedStmt *running;
};

static bool
next_suspect(RowSource *source, Datum *values, bool *isnull)
{
	Unmatched *unmatched = (Unmatched *) source;
	const Batch *batch = unmatched->admission->batch;
	int width = list_length(unmatched->columns) - 1;
	int at;

	if (unmatched->next == unmatched->until)
		return false;
	at = unmatched->suspects[unmatched->next] * batch->desc->natts;
	memcpy(values, batch->values + at, width * sizeof(Datum));
	memcpy(isnull, batch->isnull + at, width * sizeof(bool));
	values[width] = Int32GetDatum(unmatched->next++);
	isnull[width] = false;
	return true;
}

static void
rewind_suspects(RowSource *source)
{
	((Unmatched *) source)->next = ((Unmatched *) source)->from;
}

/*
 * "columns" are the captured ones and one more. "own_values" selects the engine's input from those, as
 * far as it can, or is NULL if nobody asks when the unmatched rows were.
 */
Unmatched *
unmatched_create(Admission *admission, List *columns, Query *own_values)
{
	Unmatched *unmatched = palloc(sizeof(Unmatched));
	const Definition *definition = admission->step->definition;

	*unmatched = (Unmatched){
		.source = {next_suspect, rewind_suspects},
		.admission = admission,
		.columns = columns,
		.memory = CurrentMemoryContext,
		.attempt = AllocSetContextCreate(CurrentMemoryContext, "windowing unmatched rows",
										 ALLOCSET_DEFAULT_SIZES),
		.garbage =
			AllocSetContextCreate(CurrentMemoryContext, "windowing row", ALLOCSET_DEFAULT_SIZES),
		.needs_partner = {TEST_NEEDS_PARTNER,
						  partners_query(definition, TEST_NEEDS_PARTNER, columns, 1) != NULL},
		.has_partner = {TEST_HAS_PARTNER,
						partners_query(definition, TEST_HAS_PARTNER, columns, 1) != NULL},
		.own_values = own_values};
	return unmatched;
}

/* Runs work on some of the suspects. Returns false if it has raised a data error. */
static bool
attempt(Unmatched *unmatched, void (*work)(void *), int from, int until)
{
	MemoryContext caller = MemoryContextSwitchTo(unmatched->attempt);
	char *error;

	MemoryContextReset(unmatched->attempt);
	unmatched->from = unmatched->next = from;
	unmatched->until = until;
	error = probe_run(unmatched->admission->step->definition, work, unmatched);
	MemoryContextSwitchTo(caller);
	return error == NULL;
}

static void
note_passes(void *argument)
{
	Unmatched *unmatched = argument;
	QueryDesc *run = subplan_start(unmatched->running);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
		unmatched->passes[DatumGetInt32(row->tts_values[0])] = true;
	subplan_end(run);
}

static void
run_test(Unmatched *unmatched, Test *test, int from, int until)
{
	Step *step = unmatched->admission->step;
	int size = Min(pg_leftmost_one_pos32(until - from) / 2, PLAN_SIZES - 1);

	check_stack_depth();
	if (test->plans[size] == NULL)
	{
		Query *query =
			partners_query(step->definition, test->kind, unmatched->columns, 1 << (2 * size));

		test->plans[size] = subplan_plan((Query *) step_fix_processing_time(step, (Node *) query),
										 &unmatched->source, unmatched->columns);
	}
	unmatched->running = test->plans[size];
	if (attempt(unmatched, note_passes, from, until))
		return;

	if (until - from == 1)
		unmatched->passes[from] |= test->kind == TEST_NEEDS_PARTNER;
	else
	{
		run_test(unmatched, test, from, from + (until - from) / 2);
		run_test(unmatched, test, from + (until - from) / 2, until);
	}
}

/* Keeps the suspects that pass a test, or those that do not. */
static void
narrow(Unmatched *unmatched, Test *test, bool passes)
{
	int kept = 0;

	if (!test->is_needed || unmatched->count == 0)
		return;
	memset(unmatched->passes, false, unmatched->count);
	run_test(unmatched, test, 0, unmatched->count);
	for (int i = 0; i < unmatched->count; i++)
	{
		if (unmatched->passes[i] == passes)
			unmatched->suspects[kept++] = unmatched->suspects[i];
	}
	unmatched->count = kept;
}

static void
place_rows(void *argument)
{
	Unmatched *unmatched = argument;
	QueryDesc *run = subplan_start(unmatched->own_plan);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(unmatched->garbage);

		unmatched->admission->current = unmatched->suspects[unmatched->next - 1];
		admit_place_unmatched(unmatched->admission, row->tts_values, row->tts_isnull);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(unmatched->garbage);
	}
	subplan_end(run);
}

/* The plan is a plain scan, so it can go on after a row whose time or key fails. */
static void
place_all(Unmatched *unmatched)
{
	if (unmatched->own_plan == NULL)
		unmatched->own_plan =
			subplan_plan(unmatched->own_values, &unmatched->source, unmatched->columns);
	for (int from = 0;
		 from < unmatched->count && !attempt(unmatched, place_rows, from, unmatched->count);)
		from = Max(unmatched->next, from + 1);
}

/* Call this once the query has run on the batch, under the same snapshot. */
void
unmatched_find(Unmatched *unmatched)
{
	Admission *admission = unmatched->admission;
	int rows = admission->batch->count;
	MemoryContext caller;

	if (!unmatched->needs_partner.is_needed)
		return;
	caller = MemoryContextSwitchTo(unmatched->memory);
	unmatched->suspects = palloc(rows * sizeof(int));
	unmatched->passes = palloc(rows * sizeof(bool));
	unmatched->count = 0;
	for (int row = 0; row < rows; row++)
	{
		if (admission->fates[row] == 0)
			unmatched->suspects[unmatched->count++] = row;
	}

	narrow(unmatched, &unmatched->needs_partner, true);
	narrow(unmatched, &unmatched->has_partner, false);
	for (int i = 0; i < unmatched->count; i++)
		admit_unmatched(admission, unmatched->suspects[i]);
	if (unmatched->count > 0 && unmatched->own_values != NULL)
		place_all(unmatched);

	pfree(unmatched->suspects);
	pfree(unmatched->passes);
	MemoryContextSwitchTo(caller);
}
