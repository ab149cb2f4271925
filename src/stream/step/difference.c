/*
 * difference.c
 *		Corrects counts and exact sums by the rows that came and went, without the source (rule 15).
 *
 * An unsealed window still has its slices. A row is added to its slice or subtracted from it, in the
 * step's store, and the step's sweep merges that with the stored slice as it does for new rows.
 *
 * A sealed window has only its row in the result. Its rows go into a store of their own, so each
 * window that a sweep makes of that holds the net change, which is then added to the result's row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "stream/catalog/frozen.h"
#include "stream/state/note.h"
#include "stream/step/difference.h"
#include "stream/step/retain.h"
#include "stream/step/select_list.h"

struct Difference
{
	Step *step;
	ResourceOwner resources;
	Store *sealed; /* the changes to sealed windows */
};

/* One sealed window's row, while its change is added to it. */
typedef struct Amendment
{
	Step *step;
	ResultWriter *result;
	SelectList *select_list;
	Notes *notes;
	const Aggref **measures; /* for each of the result's columns: its count or sum, or NULL */
	Key row;
	Key change;
} Amendment;

/* The aggregates that the query calls, as it writes them. Those that follow only carry a column. */
static List *
called_aggregates(const WindowSpec *spec)
{
	List *called = NIL;

	for (int i = 0; i < list_length(spec->aggregates); i++)
	{
		Node *output = list_nth(spec->outputs, ENGINE_FIRST_KEY + list_length(spec->keys) + i);

		if (IsA(output, Aggref))
			called = lappend(called, output);
	}
	return called;
}

static bool
contains_any(Node *node, List *expressions)
{
	return node != NULL && (list_member(expressions, node) ||
							expression_tree_walker(node, contains_any, expressions));
}

/* Are the windows independent of each other's rows, and is every aggregate a bare count or exact sum? */
bool
difference_is_possible(const Execution *execution)
{
	const Definition *definition = execution->definition;
	const WindowSpec *spec = definition->spec;
	List *called;
	ListCell *lc;

	if (!definition->shape->kind->rows_are_independent || definition->timing != TIMING_EVENT ||
		definition->query->havingQual != NULL || execution->engine->kept != NULL)
		return false;

	called = called_aggregates(spec);
	foreach(lc, spec->aggregates)
	{
		Aggref *aggregate = lfirst(lc);
		int place = foreach_current_index(lc);
		Expr *output = list_nth(spec->outputs, ENGINE_FIRST_KEY + list_length(spec->keys) + place);

		/* A carried column keeps its first value, so it must not be one that an update can change. */
		if (place < list_length(called) ? !accum_can_subtract(aggregate)
										: source_resolve(definition, output) != NULL)
			return false;
	}
	foreach(lc, definition->expressions)
	{
		if (!list_member(called, lfirst(lc)) && contains_any(lfirst(lc), called))
			return false;
	}
	return true;
}

Difference *
difference_open(Step *step)
{
	Difference *difference = palloc(sizeof(Difference));

	Assert(difference_is_possible(step->execution));
	*difference = (Difference){step, CurrentResourceOwner, store_create(step->engine, 0)};
	return difference;
}

static void
take(Difference *difference, Store *store, const InputRow *row, int sign)
{
	ResourceOwner caller = CurrentResourceOwner;
	const Key *input = &row->input;

	Assert(sign == 1 || sign == -1);
	if (!(sign > 0 ? store_add : store_subtract)(store, row->time.time, input->values,
												 input->isnull))
		return;

	/* The spill keeps its files beyond the subtransaction that we may be in. */
	CurrentResourceOwner = difference->resources;
	store_spill(store);
	CurrentResourceOwner = caller;
}

static void
take_into_sealed(Difference *difference, const InputRow *row, int sign)
{
	/* Only the step's own store is told of an error, and this one must not go on without the row. */
	PG_TRY();
	{
		take(difference, difference->sealed, row, sign);
	}
	PG_CATCH();
	{
		(void) store_blame(difference->sealed, "a sum is out of range");
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/*
 * Changes each sealed, frozen window of a row, at difference_close. Returns false if a sum cannot
 * follow: one that is NaN or infinite stays so, as a result does not say how many such values it had.
 */
bool
difference_take_sealed(Difference *difference, const InputRow *row, int sign)
{
	take_into_sealed(difference, row, sign);
	return sign > 0 || accum_row_is_finite(difference->step->engine->accums, row->input.values,
										   row->input.isnull);
}

/* Changes a row's slice, so that the step's sweep writes its unsealed windows again. */
void
difference_take_slice(Difference *difference, const InputRow *row, int sign)
{
	take(difference, difference->step->store, row, sign);
}

static PGFunction
addition_of(Oid type)
{
	switch (type)
	{
		case INT8OID:
			return int8pl;
		case NUMERICOID:
			return numeric_add;
		case MONEYOID:
			return cash_pl;
		case INTERVALOID:
			return interval_pl;
		default:
			elog(ERROR, "unexpected type %u of a count or a sum", type);
	}
}

static void
add_change(void *argument)
{
	Amendment *amendment = argument;
	Key row = amendment->row;
	Key change = amendment->change;

	for (int i = 0; i < amendment->step->definition->columns->natts; i++)
	{
		const Aggref *measure = amendment->measures[i];

		if (measure == NULL || change.isnull[i])
			continue;
		row.values[i] = row.isnull[i] ? change.values[i]
									  : DirectFunctionCall2(addition_of(measure->aggtype),
															row.values[i], change.values[i]);
		row.isnull[i] = false;
	}
}

/* Only a count of all rows can tell. */
static bool
is_emptied(const Amendment *amendment)
{
	for (int i = 0; i < amendment->step->definition->columns->natts; i++)
	{
		const Aggref *measure = amendment->measures[i];

		if (measure != NULL && measure->aggfnoid == F_COUNT_ && measure->aggfilter == NULL &&
			!amendment->row.isnull[i])
			return DatumGetInt64(amendment->row.values[i]) <= 0;
	}
	return false;
}

/* Returns the message of a data error, which leaves the row as it was. */
static const char *
amend_row(Amendment *amendment, const Visit *visit, Key old)
{
	Guard guard = amendment->step->engine->guard;
	const TimeRange *range = &visit->swept.window.range;
	int width = amendment->step->definition->columns->natts;
	const char *error = NULL;

	memcpy(amendment->row.values, old.values, width * sizeof(Datum));
	memcpy(amendment->row.isnull, old.isnull, width * sizeof(bool));
	if (guard == NULL)
		add_change(amendment);
	else
		error = guard(add_change, amendment);

	if (error == NULL && is_emptied(amendment))
		result_remove(amendment->result, visit->key, range);
	else if (error == NULL)
		result_put(amendment->result, visit->key, range, amendment->row, true, true);
	return error;
}

static void
amend_window(Amendment *amendment, const Visit *visit)
{
	const TimeRange *range = &visit->swept.window.range;
	const char *error;
	TupleTableSlot *change = select_list_compute(amendment->select_list, visit, &error);
	Key old;

	if (change != NULL)
	{
		amendment->change = (Key){change->tts_values, change->tts_isnull};

		/* Without a row it had none, and the change is all of it, unless it failed when it was sealed. */
		if (result_find(amendment->result, visit->key, range, &old))
			error = amend_row(amendment, visit, old);
		else if (notes_has(amendment->notes, NOTE_FAILURE, visit->key, range))
			return;
		else if (visit->swept.rows > 0)
			result_put(amendment->result, visit->key, range, amendment->change, false, true);
	}
	if (error != NULL)
		select_list_report(amendment->select_list, visit, error);
}

static void
amend_key(Amendment *amendment, Visit *visit, MemoryContext garbage)
{
	Step *step = amendment->step;
	const Marks *marks = &visit->watermark->before.marks;
	int64 cutoff = retain_cutoff(step->stream, step->definition, marks->watermark);

	sweep_limit(visit->sweep, TIME_MIN, marks->sealed, TIME_MAX);
	while (sweep_next_window(visit->sweep, &visit->swept))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);
		const TimeRange *range = &visit->swept.window.range;

		if (range->end >= cutoff &&
			frozen_overlaps(step->progress, window_times(step->shape, range)))
			amend_window(amendment, visit);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
}

static const Aggref **
find_measures(const Definition *definition)
{
	const Aggref **measures = palloc0(definition->columns->natts * sizeof(Aggref *));
	List *called = called_aggregates(definition->spec);
	ListCell *lc;

	foreach(lc, definition->expressions)
	{
		if (list_member(called, lfirst(lc)))
			measures[foreach_current_index(lc)] = lfirst(lc);
	}
	return measures;
}

/* Writes the changes to the windows that were sealed before the step. */
void
difference_close(Difference *difference, ResultWriter *result)
{
	Step *step = difference->step;
	StepContext context = step_context(step);
	int width = step->definition->columns->natts;
	Amendment amendment = {step,
						   result,
						   select_list_create(step),
						   notes_open(&context),
						   find_measures(step->definition),
						   {palloc(width * sizeof(Datum)), palloc(width * sizeof(bool))}};
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing window", ALLOCSET_DEFAULT_SIZES);
	Visit visit = {.sweep = sweep_create(step->engine, store_finish(difference->sealed), NULL)};

	step->execution->evaluating = true;
	while (sweep_next_key(visit.sweep, &visit.key))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		visit.key_fits = state_key_fits(step->engine->keys, visit.key);
		visit.watermark = watermarks_of_key(step->watermarks, visit.key);
		MemoryContextSwitchTo(caller);
		amend_key(&amendment, &visit, garbage);
	}
	step->execution->evaluating = false;

	sweep_end(visit.sweep);
	select_list_end(amendment.select_list);
	notes_close(amendment.notes);
	store_end(difference->sealed);
	MemoryContextDelete(garbage);
}
