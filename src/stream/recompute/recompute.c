/*
 * recompute.c
 *		Feeds the source's rows in a scope to the engine again, in place of the slices that it has there.
 *
 * The stored results, and the windows that the sweep makes, go into a diff. See the README for the steps.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/purge/versions.h"
#include "stream/recompute/neighbours.h"
#include "stream/recompute/recompute_parts.h"
#include "stream/recompute/resume.h"
#include "stream/recompute/scope_read.h"
#include "stream/recompute/search.h"
#include "stream/step/emit.h"
#include "stream/step/input.h"
#include "stream/step/result_writer.h"
#include "stream/step/select_list.h"

typedef struct Computing
{
	RowJudge judge;
	Recomputation *recomputation;
	Resume *resume; /* while a recording's rows are read */
	Notes *notes;
	SelectList *select_list;

	/* The key whose slices were discarded last. */
	Key discarded;
	MemoryContext key_memory;

	/* The key that is being swept. */
	const Region *region;
	int64 rows_placed;
} Computing;

static uint8
judge_row(RowJudge *judge, const InputRow *row)
{
	Computing *computing = (Computing *) judge;
	uint8 fate;

	if (computing->resume != NULL)
		return resume_fate(computing->resume, row);
	fate = readmit_fate(computing->recomputation, row);
	return !(fate & FATE_TAKEN) && readmit_for_what_it_carries(computing->recomputation, row)
			   ? FATE_TAKEN
			   : fate;
}

static void
place_unmatched(RowJudge *judge, const InputRow *row)
{
	Computing *computing = (Computing *) judge;
	bool is_kept = computing->resume != NULL && resume_keep_orphan(computing->resume, row);
	const Recomputation *recomputation = computing->recomputation;

	if (recomputation->dropped != NULL)
		dropped_add_found(recomputation->dropped[recomputation->step->definition->number], row,
						  is_kept);
}

static void
settle_resumed(RowJudge *judge, Key source, uint8 fate)
{
	resume_make_room(((Computing *) judge)->resume);
}

static Span
unsealed_rows(const Region *region, const void *context)
{
	return region->unsealed;
}

/* SQL for the source's rows that are read. */
static char *
source_condition(Recomputation *recomputation)
{
	Scope *scope = recomputation->scope;
	char *condition =
		scope_source_condition(recomputation->step, scope, readmit_source_rows, recomputation);

	return !scope->resumes
			   ? condition
			   : psprintf("%s OR %s", condition,
						  scope_source_condition(recomputation->step, scope, unsealed_rows, NULL));
}

/* Rows that were never captured, as while a trigger was disabled, move the watermark too. */
static void
read_source(Computing *computing, Snapshot source)
{
	Recomputation *recomputation = computing->recomputation;
	Step *step = recomputation->step;
	ListCell *lc;

	computing->judge = (RowJudge){.judge = judge_row,
								  .place_unmatched = place_unmatched,
								  .finds_unmatched = true,
								  .stores = true,
								  .lists_failures = true,
								  .observed = EMPTY_SPAN};
	if (recomputation->scope->resumes)
		computing->judge.settle = settle_resumed;
	else if (recomputation->dropped == NULL)
		computing->judge.place_unmatched = NULL;
	foreach(lc, recomputation->scope->members)
	{
		const KeyRegions *member = lfirst(lc);

		for (int i = 0; i < member->count; i++)
			computing->judge.observed =
				span_union(computing->judge.observed, member->regions[i].changed);
	}

	if (recomputation->scope->resumes)
	{
		computing->resume = resume_open(step, recomputation->scope, recomputation->policy);
		resume_add_seeds(computing->resume);
	}

	/* The source does not say when its rows were processed. */
	if (step->definition->timing != TIMING_PROCESSING)
	{
		PushActiveSnapshot(source);
		foreach_branch(step)
		{
			if (recomputation->policy->is_first)
				versions_read_gone(step, &computing->judge);
			(void) input_read_source(step, &computing->judge, source_condition(recomputation));
		}
		PopActiveSnapshot();
	}
	if (computing->resume != NULL)
		resume_close(computing->resume);
}

/* A cascade that writes open windows has a step of its own for those. */
static bool
is_wanted(const Recomputation *recomputation, bool is_sealed)
{
	if (is_sealed)
		return !recomputation->policy->keeps_sealed;
	return recomputation->policy->compare == NULL &&
		   !emit_is_provisional(recomputation->step->execution);
}

/* Fills in whether the entry of a result row or of a note is sealed, and returns whether it is in scope. */
static bool
place_stored(const Recomputation *recomputation, const Region *region, DiffEntry *entry)
{
	const Step *step = recomputation->step;

	entry->is_sealed = step_found_sealed(step, entry->key, &entry->range);
	entry->is_expired =
		entry->is_sealed && readmit_is_expired(recomputation, entry->key, entry->range.end);
	entry->in_scope =
		is_wanted(recomputation, entry->is_sealed) && !(region->goes_on && entry->is_sealed) &&
		(window_numbers_rows(step->shape->kind)
			 ? entry->range.start >= region->start.rows && region->rows.since == region->start.time
			 : region_has_window(recomputation->scope, region, &entry->range, entry->is_sealed));
	return entry->in_scope;
}

/* Could a window be there, even without rows, because of one that a purge has taken? */
static bool
may_follow_purged(const Recomputation *recomputation, const TimeRange *range)
{
	WindowShape *shape = recomputation->step->shape;
	Span earlier;

	if (!shape->kind->fills || recomputation->scope->purges == NULL)
		return false;
	earlier = (Span){
		Max(shape->kind->reach(shape, range->end), carried_since(recomputation->step->stream)),
		range->start};
	return !span_is_empty(earlier) && scope_is_frozen(recomputation->scope, earlier);
}

/* An unsealed window may have all its slices outside the region. A marker makes the sweep come to it. */
static void
enter_stored(const StoredWindow *window, Region *region, void *context)
{
	Recomputation *recomputation = context;
	DiffEntry entry = {
		.side = SIDE_STORED, .range = window->range, .key = window->key, .row = window->row};

	if (!place_stored(recomputation, region, &entry))
		return;
	entry.may_be_filled = entry.is_sealed && may_follow_purged(recomputation, &entry.range);
	diff_add(recomputation->diff, &entry);
	if (!entry.is_sealed)
		step_add_marker(&(Slice){0}, window->key, recomputation->step);
}

static void
enter_failure(const Note *note, void *context)
{
	Recomputation *recomputation = context;
	const Region *region = scope_find(recomputation->scope, note->key,
									  window_times(recomputation->step->shape, &note->range));
	DiffEntry entry = {
		.side = SIDE_FAILED, .place = note->place, .key = note->key, .detail = (text *) note->data};

	entry.range = result_range(recomputation->step->shape, &note->range);
	if (region != NULL && place_stored(recomputation, region, &entry))
		diff_add(recomputation->diff, &entry);
}

/*
 * Do the key's stored slices stay as they are? Numbered rows can replace them only if they are read from
 * the region's checkpoint on. Where a window lasts until the next, search.c extends a region that meets an
 * unsealed one to the key's last row, so a shorter region has only sealed windows.
 */
static bool
leaves_state_alone(const WindowShape *shape, const Region *region)
{
	if (window_numbers_rows(shape->kind))
		return region->rows.since != region->start.time;
	return shape->kind->ends_at_next && Min(region->rows.until, region->bounds.until) != TIME_MAX;
}

static Span
replaced_slices(const Region *region, const void *computing)
{
	return leaves_state_alone(((const Computing *) computing)->recomputation->step->shape, region)
			   ? EMPTY_SPAN
			   : region->rows;
}

/* Do the rows that are read take the place of a stored slice of the key that is being discarded? */
static bool
is_replaced(const Slice *slice, const void *context)
{
	const Computing *computing = context;
	const Recomputation *recomputation = computing->recomputation;
	WindowShape *shape = recomputation->step->shape;
	Span extent = state_slice_extent(shape, slice);
	const Region *region = scope_find(recomputation->scope, computing->discarded, extent);

	/* In a chain, the next window may begin within the reach of a slice. */
	if (window_is_chained(shape->kind))
		extent = (Span){slice->first, slice->last + 1};

	/* A spent session has no aggregates, and must go on keeping rows out that would join it. */
	if (slice->spent && recomputation->policy->keeps_sealed && !window_numbers_rows(shape->kind))
		return false;
	return span_contains(region->rows, extent) &&
		   span_overlaps(region->bounds, span_of_instant(slice->first)) &&
		   !scope_is_frozen(recomputation->scope, extent);
}

/* At a key's first slice in one of its regions, discards them all. */
static void
discard_slices(const Slice *slice, Key key, Region *region, void *context)
{
	Computing *computing = context;
	Step *step = computing->recomputation->step;
	const KeyRegions *member;
	MemoryContext caller;

	if (!span_overlaps(replaced_slices(region, computing), state_slice_extent(step->shape, slice)))
		return;
	if (computing->recomputation->follows_moves && !slice->spent)
		moved_note(computing->recomputation->scope, key, state_slice_extent(step->shape, slice));
	if (computing->discarded.values != NULL &&
		key_compare(step->engine->keys, computing->discarded, key) == 0)
		return;

	MemoryContextReset(computing->key_memory);
	caller = MemoryContextSwitchTo(computing->key_memory);
	computing->discarded = key_copy(step->engine->keys, key);
	MemoryContextSwitchTo(caller);

	member = scope_find_all(computing->recomputation->scope, key);
	state_discard(step->state, key, watermarks_of_key(step->watermarks, key),
				  span_union(region->rows, member->regions[member->count - 1].rows), is_replaced,
				  computing);
	if (window_numbers_rows(step->shape->kind))
		checkpoints_delete_after(computing->notes, key, region->start.time);
	step_add_marker(slice, key, step);
}

static CarriedUse
use_of_carried(const Recomputation *recomputation, const Region *region)
{
	const RecomputePolicy *policy = recomputation->policy;
	CarriedUse use = {.reread = region->rows,
					  .is_forced = !policy->keeps_sealed && recomputation->scope->purges == NULL,
					  .is_first = policy->is_first,
					  .doubts_purged = recomputation->step->execution->foresees_purges};

	if (policy->keeps_sealed)
		use.reread =
			policy->rows_have_changed ? EMPTY_SPAN : readmit_source_rows(region, recomputation);
	return use;
}

/* A key may have nothing left but the value that it carries. */
static void
mark_carrying_key(const Note *note, void *context)
{
	Recomputation *recomputation = context;

	if (scope_find_all(recomputation->scope, note->key) != NULL)
		step_add_marker(&(Slice){0}, note->key, recomputation->step);
}

static void
mark_carrying_keys(Recomputation *recomputation, Notes *notes)
{
	ListCell *lc;

	if (recomputation->scope->common != NULL)
		notes_visit_all(notes, NOTE_CARRIED, mark_carrying_key, recomputation);
	foreach(lc, recomputation->scope->common == NULL ? recomputation->scope->members : NIL)
		step_add_marker(&(Slice){0}, ((KeyRegions *) lfirst(lc))->key, recomputation->step);
}

static void
refuse_key(Key key, void *computing)
{
	scope_refuse(((Computing *) computing)->recomputation->scope, key, TIME_MAX);
}

static KeyPlan
enter_key(Step *step, Key key, void *context)
{
	Computing *computing = context;
	const Region *region = computing->region =
		scope_find(computing->recomputation->scope, key, ALL_TIME);

	if (window_numbers_rows(step->shape->kind))
		computing->rows_placed =
			state_count_rows(step->stream, step->shape->kind, key, step->snapshot, false);
	return (KeyPlan){step->policy.read_only || leaves_state_alone(step->shape, region)
						 ? STORED_UNTOUCHED
						 : STORED_ALL,
					 region->goes_on ? FIRST_CHECKPOINT : region->start,
					 use_of_carried(computing->recomputation, region)};
}

/*
 * With keeps_sealed, an open window may fall apart into some that end before the sealing point. Their
 * rows have not been written for good, so they still must be.
 */
static bool
was_part_of_open_window(Recomputation *recomputation, const Visit *visit)
{
	Slice before;

	return recomputation->step->shape->kind->bounds_move &&
		   state_find_before(recomputation->old_state, visit->key,
							 time_add(visit->swept.window.range.end, -1), &before) &&
		   !before.spent;
}

static bool
is_computed_again(Computing *computing, const Visit *visit, bool is_sealed)
{
	Recomputation *recomputation = computing->recomputation;
	const WindowShape *shape = recomputation->step->shape;
	const Window *window = &visit->swept.window;
	bool wanted = is_wanted(recomputation, is_sealed);

	/*
	 * A count window that the key's rows fill only now is written whatever the policy says. The new slices
	 * show it as sealed, so no later pass would write it.
	 */
	if (window_numbers_rows(shape->kind))
		return window->range.start >= computing->region->start.rows &&
			   (!is_sealed ? wanted
						   : window->range.end > computing->rows_placed ||
								 (wanted && window->seal_at > computing->region->changed.since));
	return region_has_window(
			   recomputation->scope,
			   scope_find(recomputation->scope, visit->key, window_times(shape, &window->range)),
			   &window->range, is_sealed) &&
		   (wanted || (is_sealed && was_part_of_open_window(recomputation, visit)));
}

static void
enter_computed(Step *step, const Visit *visit, void *context)
{
	Computing *computing = context;
	Recomputation *recomputation = computing->recomputation;
	const Window *window = &visit->swept.window;
	const Marks *marks = &visit->watermark->before.marks;
	bool is_emitted = window->emit_at <= marks->watermark;
	DiffEntry entry = {.side = SIDE_COMPUTED,
					   .first = visit->swept.first,
					   .is_sealed = window->seal_at <= marks->sealed,
					   .key = visit->key};

	entry.in_scope = is_computed_again(computing, visit, entry.is_sealed);
	if (entry.in_scope && visit->is_uncertain && recomputation->scope->purges != NULL)
	{
		entry.in_scope = false;
		if (!step->policy.read_only)
			scope_refuse(recomputation->scope, visit->key, window->range.end);
	}

	/*
	 * Which count windows are in scope is only known in the sweep, so the diff has the stored rows of some
	 * that are not. The same goes for uncertain ones. An entry that is out of scope keeps such a row from
	 * being deleted.
	 */
	if (!entry.in_scope && !window_numbers_rows(step->shape->kind) && !visit->is_uncertain)
		return;
	if (recomputation->follows_moves && !entry.is_sealed)
		moved_note(recomputation->scope, visit->key, window_times(step->shape, &window->range));
	entry.range = result_range(step->shape, &window->range);
	entry.is_expired =
		entry.is_sealed && readmit_is_expired(recomputation, visit->key, entry.range.end);

	if (entry.in_scope && !entry.is_expired &&
		(is_emitted || stream_emits_updates(step->stream) || !visit->key_fits))
	{
		const char *error;
		TupleTableSlot *row = select_list_compute(computing->select_list, visit, &error);

		if (row != NULL)
			entry.row = (Key){row->tts_values, row->tts_isnull};
		else if (error != NULL && (is_emitted || !visit->key_fits))
			select_list_report(computing->select_list, visit, error);
	}
	diff_add(recomputation->diff, &entry);
}

static void
enter_swept(Step *step, const Visit *swept, void *computing)
{
	Visit visit = *swept;

	visit.swept.window = region_cut_window(((Computing *) computing)->region, &swept->swept.window);
	sweep_revise_window(visit.sweep, &visit.swept.window);
	enter_computed(step, &visit, computing);
}

static void
ignore_failure(void *context, const DiffEntry *note)
{
}

static void
sweep_windows(Computing *computing)
{
	Step *step = computing->recomputation->step;

	computing->select_list = select_list_create(step);
	step_sweep(step, (SweepVisitor){enter_swept, enter_key, computing, refuse_key});
	select_list_end(computing->select_list);
}

static Listed **
open_listed(Recomputation *recomputation)
{
	Step *step = recomputation->step;
	Listed **listed = palloc(step->stream->nsources * sizeof(Listed *));

	foreach_branch(step)
		listed[step->definition->number] = listed_open(recomputation);
	return listed;
}

/* Replaces the slices in scope, and writes what has changed. Returns a snapshot to unregister. */
static Snapshot
replace_and_mend(Computing *computing)
{
	Recomputation *recomputation = computing->recomputation;
	Step *step = recomputation->step;
	StepContext context = step_context(step);
	Listed **listed = engine_sees_across(step->engine) ? NULL : open_listed(recomputation);
	Snapshot discarded;

	computing->notes = notes_open(&context);
	computing->key_memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing key", ALLOCSET_SMALL_SIZES);
	notes_visit_all(computing->notes, NOTE_FAILURE, enter_failure, recomputation);
	scope_visit_slices(step, recomputation->scope, replaced_slices, discard_slices, computing);
	if (step->engine->lines != NULL)
		mark_carrying_keys(recomputation, computing->notes);
	notes_close(computing->notes);

	CommandCounterIncrement();
	discarded = RegisterSnapshot(GetLatestSnapshot());
	step_renew_state(step, discarded);
	sweep_windows(computing);
	if (listed == NULL)
		listed = open_listed(recomputation);

	/* A window that fails is listed with the first source's rows. */
	mend_results(recomputation, listed[0]);
	foreach_branch(step)
	{
		listed_close(listed[step->definition->number]);
		dropped_close(recomputation->dropped[step->definition->number]);
	}
	return discarded;
}

static void
recompute_scope(Execution *execution, Scope *scope, const RecomputePolicy *policy, Snapshot source,
				RecomputeOutcome *outcome)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing recomputation",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	const WindowKind *kind = scope->shape->kind;
	bool read_only = policy->compare != NULL;
	Recomputation recomputation = {.scope = scope,
								   .policy = policy,
								   .follows_moves = moved_is_possible(execution, scope, policy),
								   .outcome = *outcome};
	Computing computing = {.recomputation = &recomputation};
	Snapshot discarded = NULL;
	Marks marks PG_USED_FOR_ASSERTS_ONLY = execution->stream->progress.clock.marks;
	Step *step;

	Assert(policy->keeps_sealed || !policy->has_new_filter);
	Assert(source != NULL || execution->definition->timing == TIMING_PROCESSING);
	if (scope->resumes)
		resume_search(execution, scope, policy, source);
	else if (kind->follows_rows && (!policy->keeps_sealed || window_numbers_rows(kind)))
		search_whole_windows(execution, scope, source, read_only);
	else if (engine_sees_across(execution->engine) && execution->definition->timing == TIMING_EVENT)
		neighbours_search(execution, scope, policy, source);

	step = recomputation.step = step_begin(execution,
										   (StepPolicy){.read_only = read_only,
														.rereads = true,
														.restores = !policy->rows_have_changed},
										   read_only ? source : NULL);
	recomputation.diff = diff_create(step);
	readmit_open(&recomputation);
	if (!read_only)
	{
		recomputation.dropped = palloc(step->stream->nsources * sizeof(Dropped *));
		foreach_branch(step)
			recomputation.dropped[step->definition->number] = dropped_open(&recomputation);
	}
	read_source(&computing, source);
	scope_visit_results(step, scope, readmit_rows, enter_stored, &recomputation);
	if (read_only)
	{
		sweep_windows(&computing);
		diff_read(recomputation.diff,
				  (DiffReader){policy->compare, ignore_failure, policy->context});
	}
	else
	{
		discarded = replace_and_mend(&computing);
		execution->active = true;
	}
	readmit_close(&recomputation);
	step_end(step);
	UnregisterSnapshot(discarded);
	Assert(memcmp(&marks, &execution->stream->progress.clock.marks, sizeof(Marks)) == 0);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	*outcome = recomputation.outcome;
}

static void
follow_moved_rows(Execution *execution, const Scope *done, const RecomputePolicy *policy,
				  Snapshot source, RecomputeOutcome *outcome, int round)
{
	check_stack_depth();
	for (int gap = 0; gap < scope_count_gaps(execution); gap++)
	{
		Scope *next = scope_create_thawed(execution, gap);

		if (moved_fill_scope(execution, done, next, round))
		{
			recompute_scope(execution, next, policy, source, outcome);
			follow_moved_rows(execution, next, policy, source, outcome, round + 1);
		}
		scope_free(next);
	}
}

/*
 * Unless the policy only compares, the stream must have read exactly the source rows that "source" sees:
 * its inbox was drained under that snapshot. Then each row is either read here or still to come, never
 * both. No watermark moves. The scope is widened as needed.
 */
RecomputeOutcome
recompute(Execution *execution, Scope *scope, const RecomputePolicy *policy, Snapshot source)
{
	RecomputeOutcome outcome = {.expired_until = TIME_MIN, .forgotten_until = TIME_MIN};
	Progress *progress = &execution->stream->progress;

	recompute_scope(execution, scope, policy, source, &outcome);
	if (moved_is_possible(execution, scope, policy))
		follow_moved_rows(execution, scope, policy, source, &outcome, 0);
	progress->forgotten_until = Max(progress->forgotten_until, outcome.forgotten_until);
	return outcome;
}
