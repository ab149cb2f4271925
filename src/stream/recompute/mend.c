/*
 * mend.c
 *		Reads the diff of a recomputation, and writes the windows that have changed to the result table.
 */
#include "postgres.h"

#include "stream/recompute/recompute_parts.h"
#include "stream/step/result_writer.h"

typedef struct Mending
{
	Recomputation *recomputation;
	Listed *listed;
	ResultWriter *result;
	Notes *notes;
} Mending;

/* Returns false if "retain" has deleted the window, or is about to, and it is to be left so. */
static bool
may_mend(Recomputation *recomputation, const DiffEntry *window, bool is_computed)
{
	RecomputeOutcome *outcome = &recomputation->outcome;

	if (!window->is_expired)
		return true;
	outcome->expired_until = Max(outcome->expired_until, time_add(window->range.start, 1));

	/* A row that is about to be deleted must still make way for those that it would overlap. */
	return !is_computed && recomputation->step->shape->kind->bounds_move;
}

/* The changelog has said is_final of a row that was sealed, so no change to that row says so again. */
static void
mend_window(void *context, const DiffEntry *stored, const DiffEntry *computed)
{
	Mending *mending = context;
	Step *step = mending->recomputation->step;
	RecomputeOutcome *outcome = &mending->recomputation->outcome;
	const DiffEntry *window = computed != NULL ? computed : stored;
	bool has_row = computed != NULL && computed->row.values != NULL;
	bool was_sealed = stored != NULL && stored->is_sealed;
	bool is_sealed = has_row && computed->is_sealed;

	Assert(window != NULL);
	if (window->is_expired && stored == NULL)
		outcome->forgotten_until = Max(outcome->forgotten_until, window->range.end);
	if (computed == NULL && stored->may_be_filled)
	{
		scope_refuse(mending->recomputation->scope, stored->key, stored->range.end);
		return;
	}
	if (!may_mend(mending->recomputation, window, computed != NULL) ||
		(was_sealed && is_sealed &&
		 result_same_row(step->definition->columns, stored->row, computed->row)))
		return;

	if (mending->recomputation->follows_moves && (stored != NULL || has_row))
		moved_note(mending->recomputation->scope, window->key,
				   window_times(step->shape, &window->range));
	if (computed != NULL && !computed->is_sealed &&
		window->range.start < step->progress->open_start)
		step->execution->reopened_until =
			Max(step->execution->reopened_until, time_add(window->range.start, 1));
	outcome->has_changed_sealed |= was_sealed || is_sealed;
	outcome->added += is_sealed && !was_sealed;
	outcome->changed += is_sealed && was_sealed;
	outcome->removed += was_sealed && !is_sealed;

	if (stored != NULL && (!has_row || (was_sealed && !is_sealed)))
	{
		result_remove(mending->result, window->key, &window->range);
		stored = NULL;
	}
	if (was_sealed && !is_sealed)
		result_add_tombstone(mending->result, window->key, &window->range);
	if (has_row)
		result_put(mending->result, window->key, &window->range, computed->row, stored != NULL,
				   is_sealed && !was_sealed);
}

/* If the window fails again, the sweep has made a new note. */
static void
mend_failure(void *context, const DiffEntry *note)
{
	Mending *mending = context;

	notes_delete(mending->notes, note->place);
	listed_add_window(mending->listed, note->detail);
}

void
mend_results(Recomputation *recomputation, Listed *listed)
{
	Step *step = recomputation->step;
	StepContext context = step_context(step);
	Mending mending = {recomputation, listed, result_open(step, false), notes_open(&context)};

	diff_read(recomputation->diff, (DiffReader){mend_window, mend_failure, &mending});
	notes_close(mending.notes);
	result_close(mending.result);
}
