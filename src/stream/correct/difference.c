/*
 * difference.c
 *		Corrects counts and exact sums by the rows that came and went, without the source.
 *
 * An unsealed window still has its slices. A row is added to its slice or subtracted from it, in the
 * step's store, and the step's sweep merges that with the stored slice as it does for new rows.
 *
 * A sealed window has only its row in the result. Its rows go into a store of their own, so each
 * window that a sweep makes of that holds the net change, which is then added to the result's row.
 *
 * What a subtraction leaves is not always what the query gives: see subtract.c. Nor does a result without
 * count(*) say whether its window has any row left. In such doubt a window is marked dirty, to be computed
 * again. A frozen one cannot be, so it keeps the nearest answer (rule 15).
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/difference.h"
#include "stream/state/note.h"
#include "stream/step/result_writer.h"
#include "stream/retain/retain.h"
#include "stream/step/select_list.h"

/* For each key. With fewer, more windows are suspected of having lost a row. */
#define MAX_REDUCED_SPANS 64

struct Difference
{
	DoubtWatcher watcher;
	Step *step;
	ResourceOwner resources;
	Store *sealed;	/* the changes to sealed windows */
	Dirty *reduced; /* where rows have been subtracted */
	Dirty *dirty;
};

/* One sealed window's row, while its change is added to it. */
typedef struct Amendment
{
	Difference *difference;
	Step *step;
	ResultWriter *result;
	SelectList *select_list;
	Notes *notes;
	const Aggref **measures; /* for each of the result's columns: its count or sum, or NULL */
	Key row;
	Key change;
	Totals totals; /* of the row, with the change */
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

static bool
is_own_in_some_branch(const Definition *definition, Expr *expression)
{
	ListCell *lc;

	foreach(lc, definition->sources)
	{
		if (source_resolve(lfirst(lc), expression) != NULL)
			return true;
	}
	return false;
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
										: is_own_in_some_branch(definition, output))
			return false;
	}
	foreach(lc, definition->expressions)
	{
		if (!list_member(called, lfirst(lc)) && contains_any(lfirst(lc), called))
			return false;
	}
	return true;
}

static void
see_doubtful_slice(DoubtWatcher *watcher, Key key, const Slice *slice)
{
	Difference *difference = (Difference *) watcher;
	Step *step = difference->step;
	Span extent = step->shape->kind->extent(step->shape, slice);

	if (dirty_overlaps(difference->reduced, key, extent) &&
		!frozen_overlaps(step->progress, extent))
		dirty_add(difference->dirty, key, extent);
}

/* "dirty" has the windows that will be computed again, and gets those that are in doubt. */
Difference *
difference_open(Step *step, Dirty *dirty)
{
	Difference *difference = palloc(sizeof(Difference));

	Assert(difference_is_possible(step->execution));
	*difference = (Difference){.watcher = {see_doubtful_slice},
							   .step = step,
							   .resources = CurrentResourceOwner,
							   .sealed = store_create(step->engine, 0),
							   .reduced = dirty_create(step->engine->keys, MAX_REDUCED_SPANS),
							   .dirty = dirty};
	return difference;
}

static Span
extent_of_row(WindowShape *shape, const InputRow *row)
{
	Slice slice = window_slice_of_row(shape, &row->time);

	return shape->kind->extent(shape, &slice);
}

static void
take(Difference *difference, Store *store, const InputRow *row, int sign)
{
	ResourceOwner caller = CurrentResourceOwner;
	const Key *input = &row->input;

	Assert(sign == 1 || sign == -1);
	if (sign < 0)
		dirty_add(difference->reduced, row->key, extent_of_row(difference->step->shape, row));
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
 * Changes each sealed window of a row, at difference_close. Returns false if a sum cannot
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
	if (sign < 0)
		difference->step->watcher = &difference->watcher;
}

/* If so, windows may yet prove to be dirty, at difference_close or in the step's sweep. */
bool
difference_has_subtracted(const Difference *difference)
{
	return !dirty_is_empty(difference->reduced);
}

bool
difference_is_count(const Node *expression)
{
	const Aggref *aggregate = (const Aggref *) expression;

	return expression != NULL && IsA(expression, Aggref) &&
		   (aggregate->aggfnoid == F_COUNT_ || aggregate->aggfnoid == F_COUNT_ANY);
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

	amendment->totals = (Totals){0};
	for (int i = 0; i < amendment->step->definition->columns->natts; i++)
	{
		const Aggref *measure = amendment->measures[i];

		if (measure != NULL && !change.isnull[i])
		{
			row.values[i] = row.isnull[i] ? change.values[i]
										  : DirectFunctionCall2(addition_of(measure->aggtype),
																row.values[i], change.values[i]);
			row.isnull[i] = false;
		}
		if (measure != NULL && !row.isnull[i])
			totals_add(&amendment->totals, measure, row.values[i]);
	}
}

/* Makes the window's new row from "old", which is NULL if it had none. Returns a data error's message. */
static const char *
compute_row(Amendment *amendment, const Visit *visit, const Key *old)
{
	Guard guard = amendment->step->engine->guard;
	const char *error;
	TupleTableSlot *change = select_list_compute(amendment->select_list, visit, &error);

	if (change == NULL)
		return error;
	amendment->change = (Key){change->tts_values, change->tts_isnull};
	for (int i = 0; i < amendment->step->definition->columns->natts; i++)
	{
		const Key *from = old != NULL ? old : &amendment->change;

		amendment->row.values[i] = from->values[i];
		amendment->row.isnull[i] =
			from->isnull[i] || (old == NULL && amendment->measures[i] != NULL);

		/* A count that was added to the query after the window was sealed stays unknown. */
		if (old != NULL && old->isnull[i] && difference_is_count((Node *) amendment->measures[i]))
			amendment->change.isnull[i] = true;
	}
	if (guard != NULL)
		return guard(add_change, amendment);
	add_change(amendment);
	return NULL;
}

/* Can the new row tell that its window is empty? Only a count of all rows can. */
static bool
counts_all_rows(const Amendment *amendment)
{
	for (int i = 0; i < amendment->step->definition->columns->natts; i++)
	{
		const Aggref *measure = amendment->measures[i];

		if (measure != NULL && measure->aggfnoid == F_COUNT_ && measure->aggfilter == NULL &&
			!amendment->row.isnull[i])
			return true;
	}
	return false;
}

/* Has a window without a row had rows all the same? It may have failed, or "retain" deleted it. */
static bool
has_lost_row(const Amendment *amendment, const Visit *visit)
{
	const TimeRange *range = &visit->swept.window.range;

	return range->start < amendment->step->progress->deleted_until ||
		   notes_has(amendment->notes, NOTE_FAILURE, visit->key, range);
}

/* A window that follows from its rows may have none in a dirty span that it only overlaps. */
static bool
is_dirty(Difference *difference, Key key, Span times)
{
	return difference->step->shape->kind->follows_rows
			   ? dirty_contains(difference->dirty, key, times)
			   : dirty_overlaps(difference->dirty, key, times);
}

static void
amend_window(Amendment *amendment, const Visit *visit)
{
	Difference *difference = amendment->difference;
	const Step *step = amendment->step;
	const TimeRange *range = &visit->swept.window.range;
	Span times = window_times(step->shape, range);
	bool is_frozen = frozen_overlaps(step->progress, times);
	bool is_reduced = dirty_overlaps(difference->reduced, visit->key, times);
	const Totals *totals = &amendment->totals;
	const char *error;
	bool exists;
	bool is_lost;
	bool is_empty;
	Key old;

	if (!is_frozen && is_dirty(difference, visit->key, times))
		return;
	exists = visit->key_fits && result_find(amendment->result, visit->key, range, &old);
	is_lost = visit->key_fits && !exists && has_lost_row(amendment, visit);
	error = is_lost ? NULL : compute_row(amendment, visit, exists ? &old : NULL);
	is_empty = !totals->has_any && counts_all_rows(amendment);

	if (!is_frozen && (is_lost || error != NULL ||
					   (is_reduced && !is_empty && (totals->is_in_doubt || !totals->has_any))))
		dirty_add(difference->dirty, visit->key, times);
	else if (error != NULL)
		select_list_report(amendment->select_list, visit, error);
	else if (!is_lost && !is_empty)
		result_put(amendment->result, visit->key, range, amendment->row, exists, true);
	else if (exists)
	{
		TimeRange stored = result_range(step->shape, range);

		result_remove(amendment->result, visit->key, range);
		result_add_tombstone(amendment->result, visit->key, &stored);
	}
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

		if (visit->swept.window.range.end >= cutoff)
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

static void
amend_windows(Difference *difference, Step *step)
{
	StepContext context = step_context(step);
	int width = step->definition->columns->natts;
	Amendment amendment = {difference,
						   step,
						   result_open(step, false),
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
	result_close(amendment.result);
	MemoryContextDelete(garbage);
}

/* Writes the changes to the windows that were sealed before the step. Call it before the step's sweep. */
void
difference_close(Difference *difference)
{
	/* Like a recomputation, this may come to a window that has been final before. */
	Step revisit = *difference->step;

	revisit.policy.rereads = true;
	if (store_next_arrival(difference->sealed) > 0)
		amend_windows(difference, &revisit);
	store_end(difference->sealed);
}
