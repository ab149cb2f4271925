/*
 * difference.c
 *		Corrects windows by the rows that came and went, without the source.
 *
 * An unsealed window still has its slices. A row is added to its slice or subtracted from it, in the
 * step's store, and the step's sweep merges that with the stored slice as it does for new rows.
 *
 * A sealed window has only its row in the result. Its rows go into a store of their own, so each
 * window that a sweep makes of that holds the net change, which is then added to the result's row.
 *
 * That is all there is to counts and exact sums. A min, a max or an avg has no net change, and follows only
 * in a sealed window. That store then adds up all rows, whichever way they went, and a second has those
 * that went. See amend.c for what can be made of the two.
 *
 * What a subtraction leaves is not always what the query gives: see subtract.c. Nor does a result without
 * count(*) say whether its window has any row left. In such doubt a window is marked dirty, to be computed
 * again. A frozen one cannot be, so it keeps the nearest answer (rule 15).
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"

#include "accum/amend.h"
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
	Store *gone;	/* the rows that went from those, unless all aggregates can subtract */
	Dirty *reduced; /* where rows have been subtracted */
	Dirty *dirty;
};

/* A sweep of Difference.gone. It is on the next window that has lost rows, if any. */
typedef struct Losses
{
	Visit visit;
	SelectList *select_list;
	bool has_key;
	bool has_window;
} Losses;

/* One sealed window's row, while its change is added to it. */
typedef struct Amendment
{
	Difference *difference;
	Step *step;
	ResultWriter *result;
	SelectList *select_list;
	Notes *notes;
	const Aggref **measures; /* for each of the result's columns: its aggregate, or NULL */
	Amender *amender;
	Key row;
	Losses losses;
	GroupRow change;
	GroupRow gone;
	Amended amended; /* the row, with the change */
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

/* Could a trigger make a result's row other than the query does? */
static bool
may_alter_rows(const Stream *stream)
{
	Relation result = table_open(stream->parts[PART_RESULT], AccessShareLock);
	bool may = result->trigdesc != NULL && (result->trigdesc->trig_insert_before_row ||
											result->trigdesc->trig_update_before_row);

	table_close(result, NoLock);
	return may;
}

/* The windows must be independent of each other's rows, and each aggregate a column of its own. */
DifferenceReach
difference_reach(const Execution *execution)
{
	const Definition *definition = execution->definition;
	const WindowSpec *spec = definition->spec;
	DifferenceReach reach = DIFFERENCE_EVERYWHERE;
	List *called;
	ListCell *lc;

	if (!definition->shape->kind->rows_are_independent || definition->timing != TIMING_EVENT ||
		definition->query->havingQual != NULL || execution->engine->kept != NULL)
		return DIFFERENCE_NOWHERE;

	called = called_aggregates(spec);
	foreach(lc, spec->aggregates)
	{
		Aggref *aggregate = lfirst(lc);
		int place = foreach_current_index(lc);
		Expr *output = list_nth(spec->outputs, ENGINE_FIRST_KEY + list_length(spec->keys) + place);

		/* A carried column keeps its first value, so it must not be one that an update can change. */
		if (place < list_length(called) ? !accum_can_combine(aggregate)
										: is_own_in_some_branch(definition, output))
			return DIFFERENCE_NOWHERE;
		if (place < list_length(called) && !accum_can_subtract(aggregate))
			reach = DIFFERENCE_IF_SEALED;
	}
	foreach(lc, definition->expressions)
	{
		if (!list_member(called, lfirst(lc)) && contains_any(lfirst(lc), called))
			return DIFFERENCE_NOWHERE;
	}
	if (reach == DIFFERENCE_IF_SEALED &&
		(engine_sees_across(execution->engine) || may_alter_rows(execution->stream) ||
		 amender_create(find_measures(definition), definition->columns->natts) == NULL))
		return DIFFERENCE_NOWHERE;
	return reach;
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
difference_open(Step *step, DifferenceReach reach, Dirty *dirty)
{
	Difference *difference = palloc(sizeof(Difference));

	Assert(reach != DIFFERENCE_NOWHERE);
	*difference =
		(Difference){.watcher = {see_doubtful_slice},
					 .step = step,
					 .resources = CurrentResourceOwner,
					 .sealed = store_create(step->engine, 0),
					 .gone = reach == DIFFERENCE_IF_SEALED ? store_create(step->engine, 0) : NULL,
					 .reduced = dirty_create(step->engine->keys, MAX_REDUCED_SPANS),
					 .dirty = dirty};
	return difference;
}

static void
note_reduced(Difference *difference, const InputRow *row)
{
	WindowShape *shape = difference->step->shape;
	Slice slice = window_slice_of_row(shape, &row->time);

	dirty_add(difference->reduced, row->key, shape->kind->extent(shape, &slice));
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
take_into_own(Difference *difference, Store *store, const InputRow *row, int sign)
{
	/* Only the step's own store is told of an error, and this one must not go on without the row. */
	PG_TRY();
	{
		take(difference, store, row, sign);
	}
	PG_CATCH();
	{
		(void) store_blame(store, "a sum is out of range");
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
	if (sign < 0)
		note_reduced(difference, row);
	take_into_own(difference, difference->sealed, row, difference->gone != NULL ? 1 : sign);
	if (sign < 0 && difference->gone != NULL)
		take_into_own(difference, difference->gone, row, 1);
	return sign > 0 || accum_row_is_finite(difference->step->engine->accums, row->input.values,
										   row->input.isnull);
}

/* Changes a row's slice, so that the step's sweep writes its unsealed windows again. */
void
difference_take_slice(Difference *difference, const InputRow *row, int sign)
{
	Assert(difference->gone == NULL);
	if (sign < 0)
		note_reduced(difference, row);
	take(difference, difference->step->store, row, sign);
	if (sign < 0)
		difference->step->watcher = &difference->watcher;
}

/* May windows yet prove to be dirty, at difference_close or in the step's sweep? */
bool
difference_may_doubt(const Difference *difference)
{
	return difference->gone != NULL || !dirty_is_empty(difference->reduced);
}

bool
difference_is_count(const Node *expression)
{
	const Aggref *aggregate = (const Aggref *) expression;

	return expression != NULL && IsA(expression, Aggref) &&
		   (aggregate->aggfnoid == F_COUNT_ || aggregate->aggfnoid == F_COUNT_ANY);
}

static void
add_change(void *argument)
{
	Amendment *amendment = argument;

	amendment->amended =
		amender_apply(amendment->amender, (GroupRow){amendment->row.values, amendment->row.isnull},
					  amendment->change, amendment->gone);
}

/* Every window that has lost rows has changed, and the two sweeps come to those in the same order. */
static bool
is_on_window(const Losses *losses, const Visit *visit)
{
	return losses->has_window &&
		   time_range_equal(&losses->visit.swept.window.range, &visit->swept.window.range);
}

/* Returns a data error's message. */
static const char *
compute_part(SelectList *select_list, const Visit *visit, GroupRow *part)
{
	const char *error;
	TupleTableSlot *row = select_list_compute(select_list, visit, &error);

	*part = row != NULL ? (GroupRow){row->tts_values, row->tts_isnull} : (GroupRow){0};
	return error;
}

/* Makes the window's new row from "old", which is NULL if it had none. Returns a data error's message. */
static const char *
compute_row(Amendment *amendment, const Visit *visit, const Key *old)
{
	Guard guard = amendment->step->engine->guard;
	Losses *losses = &amendment->losses;
	const char *error = compute_part(amendment->select_list, visit, &amendment->change);
	Key change = {amendment->change.values, amendment->change.isnull};

	amendment->gone = (GroupRow){0};
	if (change.values != NULL && is_on_window(losses, visit))
		error = compute_part(losses->select_list, &losses->visit, &amendment->gone);
	if (change.values == NULL || error != NULL)
		return error;
	for (int i = 0; i < amendment->step->definition->columns->natts; i++)
	{
		const Key *from = old != NULL ? old : &change;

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

/*
 * May a window without a row have had rows all the same? It may have failed, or "retain" deleted it. So
 * may the user, which is not worth the risk if the window can be computed again in any case.
 */
static bool
has_lost_row(const Amendment *amendment, const Visit *visit)
{
	const TimeRange *range = &visit->swept.window.range;

	return amendment->difference->gone != NULL ||
		   range->start < amendment->step->progress->deleted_until ||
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
	const Totals *totals = &amendment->amended.totals;
	const char *error;
	bool exists;
	bool is_lost;
	bool is_empty;
	bool is_in_doubt;
	Key old;

	if (!is_frozen && is_dirty(difference, visit->key, times))
		return;
	exists = visit->key_fits && result_find(amendment->result, visit->key, range, &old);
	is_lost = visit->key_fits && !exists && has_lost_row(amendment, visit);
	error = is_lost ? NULL : compute_row(amendment, visit, exists ? &old : NULL);
	is_empty = !is_lost && error == NULL && !totals->has_any && counts_all_rows(amendment);
	is_in_doubt =
		amendment->amended.is_unknown || (is_reduced && (totals->is_in_doubt || !totals->has_any));

	Assert(!is_frozen || difference->gone == NULL);
	if (!is_frozen && (is_lost || error != NULL || (is_in_doubt && !is_empty)))
		dirty_add(difference->dirty, visit->key, times);
	else if (error != NULL)
		select_list_report(amendment->select_list, visit, error);
	else if (!is_lost && !is_empty)
		result_put_found(amendment->result, visit->key, range, amendment->row, exists, true);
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
	Losses *losses = &amendment->losses;
	Visit *lost = &losses->visit;
	bool has_lost = losses->has_key && key_compare(step->engine->keys, lost->key, visit->key) == 0;

	if (has_lost)
	{
		lost->key_fits = visit->key_fits;
		sweep_limit(lost->sweep, TIME_MIN, marks->sealed, TIME_MAX);
		losses->has_window = sweep_next_window(lost->sweep, &lost->swept);
	}
	sweep_limit(visit->sweep, TIME_MIN, marks->sealed, TIME_MAX);
	while (sweep_next_window(visit->sweep, &visit->swept))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		if (visit->swept.window.range.end >= cutoff)
			amend_window(amendment, visit);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
		if (is_on_window(losses, visit))
			losses->has_window = sweep_next_window(lost->sweep, &lost->swept);
	}
	if (losses->has_window)
		elog(ERROR, "a window has lost rows, but has not changed");
	if (has_lost)
		losses->has_key = sweep_next_key(lost->sweep, &lost->key);
}

static void
amend_windows(Difference *difference, Step *step)
{
	StepContext context = step_context(step);
	int width = step->definition->columns->natts;
	const Aggref **measures = find_measures(step->definition);
	Amendment amendment = {difference,
						   step,
						   result_open(step, false),
						   select_list_create(step),
						   notes_open(&context),
						   measures,
						   amender_create(measures, width),
						   {palloc(width * sizeof(Datum)), palloc(width * sizeof(bool))}};
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing window", ALLOCSET_DEFAULT_SIZES);
	Visit visit = {.sweep = sweep_create(step->engine, store_finish(difference->sealed), NULL)};
	Losses *losses = &amendment.losses;

	step->execution->evaluating = true;
	if (difference->gone != NULL)
	{
		losses->select_list = select_list_create(step);
		losses->visit.sweep = sweep_create(step->engine, store_finish(difference->gone), NULL);
		losses->has_key = sweep_next_key(losses->visit.sweep, &losses->visit.key);
	}
	while (sweep_next_key(visit.sweep, &visit.key))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		visit.key_fits = state_key_fits(step->engine->keys, visit.key);
		visit.watermark = watermarks_of_key(step->watermarks, visit.key);
		MemoryContextSwitchTo(caller);
		amend_key(&amendment, &visit, garbage);
	}
	step->execution->evaluating = false;

	if (losses->has_key)
		elog(ERROR, "a key has lost rows, but has not changed");
	if (difference->gone != NULL)
	{
		sweep_end(losses->visit.sweep);
		select_list_end(losses->select_list);
	}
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
	if (difference->gone != NULL)
		store_end(difference->gone);
}
