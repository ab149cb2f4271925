/*
 * open_windows.c
 *		Counts the unsealed windows that a recomputation changes.
 *
 * Most have no row in the result yet, so they are computed from the stored slices, before and after.
 */
#include "postgres.h"

#include "stream/recompute/open_windows.h"
#include "stream/recompute/scope_read.h"
#include "stream/step/result_writer.h"
#include "stream/step/select_list.h"

typedef struct Noting
{
	Step *step;
	SelectList *select_list;
	Diff *diff;
	DiffSide side;
} Noting;

typedef struct Counting
{
	TupleDesc columns;
	RecomputeOutcome *outcome;
} Counting;

static void
mark_slice(const Slice *slice, Key key, Region *region, void *context)
{
	Step *step = ((Noting *) context)->step;

	if (span_overlaps(region->rows, state_slice_extent(step->shape, slice)))
		step_add_marker(slice, key, step);
}

static void
note_window(Step *step, const Visit *visit, void *context)
{
	Noting *noting = context;
	const char *error;
	TupleTableSlot *row = select_list_compute(noting->select_list, visit, &error);

	if (row != NULL)
		diff_add(noting->diff,
				 &(DiffEntry){.side = noting->side,
							  .range = result_range(step->shape, &visit->swept.window.range),
							  .in_scope = true,
							  .key = visit->key,
							  .row = {row->tts_values, row->tts_isnull}});
}

static KeyPlan
load_all(Step *step, Key key, void *context)
{
	return (KeyPlan){STORED_ALL};
}

/* Enters all unsealed windows of each key that has a slice in the scope. "diff" may be NULL. */
static Diff *
note_windows(Execution *execution, Scope *scope, Diff *diff, DiffSide side)
{
	Step *step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	Noting noting = {step, select_list_create(step), diff != NULL ? diff : diff_create(step), side};

	scope_visit_slices(step, scope, region_all_rows, mark_slice, &noting);
	step_sweep(step, (SweepVisitor){note_window, load_all, &noting});
	select_list_end(noting.select_list);
	step_end(step);
	return noting.diff;
}

Diff *
open_windows_note(Execution *execution, Scope *scope)
{
	return note_windows(execution, scope, NULL, SIDE_STORED);
}

static void
count_window(void *context, const DiffEntry *before, const DiffEntry *after)
{
	Counting *counting = context;

	counting->outcome->added += before == NULL;
	counting->outcome->removed += after == NULL;
	counting->outcome->changed += before != NULL && after != NULL &&
								  !result_same_row(counting->columns, before->row, after->row);
}

void
open_windows_count(Execution *execution, Scope *scope, Diff *noted, RecomputeOutcome *outcome)
{
	diff_read(
		note_windows(execution, scope, noted, SIDE_COMPUTED),
		(DiffReader){count_window, NULL, &(Counting){execution->definition->columns, outcome}});
}
