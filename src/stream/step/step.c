/*
 * step.c
 *		Begins a step, sweeps it, and ends it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/catalog/stream.h"
#include "stream/state/alarm.h"
#include "stream/step/late.h"
#include "stream/step/source_scan.h"
#include "stream/step/step.h"

StepContext
step_context(const Step *step)
{
	return (StepContext){step->stream,			 step->progress,	   step->definition,
						 step->engine,			 step->snapshot,	   step->units,
						 step->policy.read_only, step->input->progress};
}

/* An Intake must be flushed before the step turns away from the input that it was made for. */
void
step_turn(Step *step, int source)
{
	stream_turn(step->stream, source);
	step->input = &step->inputs[source];
	step->definition = step->input->definition;
	step->late = step->input->late;
}

static void
open_inputs(Step *step)
{
	Stream *stream = step->stream;

	Assert(stream->source == 0);
	step->inputs = palloc0(stream->nsources * sizeof(Input));
	for (int i = 0; i < stream->nsources; i++)
		step->inputs[i] =
			(Input){sources_nth(step->execution->definition, i), stream_source_progress(stream, i)};
	if (stream->nsources == 1)
		step->inputs->upstream = catalog_read(stream->parts[PART_SOURCE], step->snapshot);
	step->execution->is_cascade &= step->inputs->upstream != NULL;
	step_turn(step, 0);
}

/* Without a snapshot, the step sees all that is committed, and this transaction's own work. */
Step *
step_begin(Execution *execution, StepPolicy policy, Snapshot snapshot)
{
	Step *step = palloc(sizeof(Step));
	StepContext context;

	*step = (Step){execution,
				   policy,
				   execution->stream,
				   &execution->stream->progress,
				   execution->definition->shape,
				   execution->engine};
	if (snapshot == NULL)
	{
		CommandCounterIncrement();
		snapshot = policy.reads_source ? source_scan_snapshot(step->stream) : GetLatestSnapshot();
	}
	step->snapshot = RegisterSnapshot(snapshot);
	PushActiveSnapshot(step->snapshot);

	open_inputs(step);
	step->units = time_units_read(step->stream, step->definition);
	step->had_hollows = hollows_may_exist(step->progress);

	context = step_context(step);
	step->watermarks = watermarks_open(&context);
	step->state = state_open(&context);
	if (execution->waiting == NULL)
		execution->waiting = waiting_open(&context, GetMemoryChunkContext(execution));

	/* The source's rows are numbered from its first, and the inbox's go on from the last pass's. */
	step->store = policy.rereads
					  ? store_create(step->engine, 0)
					  : store_create_sorted(
							step->engine, policy.ignores_state ? 0 : step->progress->next_arrival);
	if (policy.read_only)
		return step;
	foreach_input(step)
	{
		context = step_context(step);
		step->input->late = late_open(&context);
	}
	return step;
}

/* Was a window sealed before the step? Its key's stored slices tell, if its bounds are no times. */
bool
step_found_sealed(const Step *step, Key key, const TimeRange *range)
{
	if (window_numbers_rows(step->shape->kind))
		return range->end <=
			   state_count_rows(step->stream, step->shape->kind, key, step->snapshot, false);
	return window_seal_point(step->shape, range) <=
		   watermarks_of_key(step->watermarks, key)->before.marks.sealed;
}

/* Has the sweep look at a key's stored slices around this one. It is a SliceVisitor. */
void
step_add_marker(const Slice *slice, Key key, void *step)
{
	Store *store = ((Step *) step)->store;

	if (store_add_marker(store, key, slice))
		store_spill(store);
}

/* From now on the step sees its stored slices under a snapshot, which must outlast it. */
void
step_renew_state(Step *step, Snapshot snapshot)
{
	StepContext context = step_context(step);

	context.snapshot = snapshot;
	state_close(step->state);
	step->state = state_open(&context);
}

static Node *
fix_processing_time(Node *node, Const *time)
{
	if (node != NULL && definition_is_processing_time(node))
		return (Node *) copyObject(time);
	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, fix_processing_time, time, 0);
	return expression_tree_mutator(node, fix_processing_time, time);
}

/* Gives processing_time() its value for this step, which no sealed window may contain (rule 6). */
Node *
step_fix_processing_time(const Step *step, Node *node)
{
	int64 time = Max(step->units.now, step->progress->clock.marks.sealed);

	if (step->definition->timing != TIMING_PROCESSING)
		return node;
	return fix_processing_time(node, makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(int64),
											   TimestampTzGetDatum(time), false, true));
}

/* The greatest start of an empty window that is wanted. */
static int64
last_empty_start(Step *step, EmptyWindows wanted, const Marks *marks)
{
	if (wanted == EMPTY_WINDOWS_ALL)
		return TIME_MAX;
	if (wanted == EMPTY_WINDOWS_BEGUN)
		return Max(watermarks_time_reached(step->watermarks), marks->watermark);
	return time_add(step->shape->kind->open_start(step->shape, NULL, marks->watermark), -1);
}

static void
sweep_key(Step *step, SweepVisitor visitor, Visit *visit, Notes *alarms, MemoryContext garbage)
{
	const StepPolicy *policy = &step->policy;
	const Marks *after = &visit->watermark->clock.marks;
	bool wants_open = policy->read_only || policy->rereads || step->progress->resweep ||
					  stream_emits_updates(step->stream) || !visit->key_fits;
	int64 since = policy->rereads ? TIME_MIN : visit->watermark->before.marks.sealed;
	int64 until = wants_open ? TIME_MAX : after->watermark;
	int64 alarm_at = TIME_MAX;
	KeyPlan plan = {policy->ignores_state ? STORED_IGNORED : STORED_AS_NEEDED};

	/* Merging slices for good is safe only behind the sealing point, unless nothing is stored. */
	int64 fixed = policy->read_only ? TIME_MAX : after->sealed;

	plan.omits_runs = !policy->read_only && !policy->rereads && !step->progress->resweep;
	if (visitor.key != NULL)
		plan = visitor.key(step, visit->key, visitor.context);

	sweep_limit(visit->sweep, since, until, fixed);
	sweep_set_clock(visit->sweep, Max(step->progress->recording_clock, after->watermark));
	if (step->shape->kind->fills)
		sweep_limit_empty(visit->sweep, last_empty_start(step, visitor.empty_windows, after));
	state_enter_key(step->state, plan, visit->watermark, until, fixed, visit->key_fits);
	while (sweep_next_window(visit->sweep, &visit->swept))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		if (visit->swept.window.seal_at > since && state_has_all_of(step->state, &visit->swept))
		{
			visit->is_uncertain =
				!state_carry_into(step->state, visit->sweep, &visit->swept.window);
			visitor.window(step, visit, visitor.context);
		}
		if (alarms != NULL && !visit->swept.timeless)
			alarm_at = Min(alarm_at, visit->swept.window.alarm_at);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	if (alarms != NULL && plan.use != STORED_UNTOUCHED && visit->key_fits)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		step->execution->active |= alarm_set(alarms, visit->key, alarm_at, step->progress);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	if (!state_leave_key(step->state) && visitor.keeps_value != NULL)
		visitor.keeps_value(visit->key, visitor.context);
}

/*
 * Visits each window that the store's slices and markers are part of. Unless the step rereads, that
 * leaves out those that were sealed before it.
 */
void
step_sweep(Step *step, SweepVisitor visitor)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing window", ALLOCSET_DEFAULT_SIZES);
	Visit visit = {.sweep = state_sweep(step->state, step->store)};
	StepContext context = step_context(step);
	Notes *alarms =
		step->shape->kind->falls_silent && !step->policy.read_only ? notes_open(&context) : NULL;

	sweep_watch(visit.sweep, step->watcher);
	step->execution->evaluating = true;
	while (sweep_next_key(visit.sweep, &visit.key))
	{
		visit.key_fits = state_key_fits(step->engine->keys, visit.key);
		visit.watermark = watermarks_of_key(step->watermarks, visit.key);
		sweep_key(step, visitor, &visit, alarms, garbage);
	}
	sweep_end(visit.sweep);
	if (alarms != NULL)
		notes_close(alarms);
	step->execution->evaluating = false;
	MemoryContextDelete(garbage);
}

/* Visits all unsealed windows of the stored slices, and changes nothing. The store plays no part. */
void
step_preview(Step *step, SweepVisitor visitor)
{
	Step preview = *step;
	StepContext context;

	preview.policy = (StepPolicy){.read_only = true};
	context = step_context(&preview);
	preview.state = state_open(&context);
	preview.store = store_create(step->engine, step->progress->next_arrival);
	state_visit_all(step->stream, step->snapshot, step_add_marker, &preview);
	step_sweep(&preview, visitor);
	store_end(preview.store);
	state_close(preview.state);
}

static void
save_joins(Step *step)
{
	StepContext context = step_context(step);
	int64 sealed = TIME_MIN;
	ListCell *lc;

	foreach(lc, watermarks_governing(step->watermarks, false))
		sealed = Max(sealed, ((Watermark *) lfirst(lc))->clock.marks.sealed);
	step->execution->active |= waiting_save(step->execution->waiting, &context, sealed);
}

/* Saves the watermarks and the late rows, unless the step is read-only. */
void
step_end(Step *step)
{
	Execution *execution = step->execution;
	Snapshot after = NULL;

	if (!step->policy.read_only)
		step->progress->next_arrival =
			Max(step->progress->next_arrival, store_next_arrival(step->store));
	store_end(step->store);
	state_close(step->state);
	if (!step->policy.read_only)
	{
		CommandCounterIncrement();
		if (step->engine->lines != NULL)
		{
			StepContext context = step_context(step);

			carried_expire(&context, watermarks_own(step->watermarks));
			CommandCounterIncrement();
		}
		after = RegisterSnapshot(GetLatestSnapshot());
		foreach_input(step)
			late_close(step->late, &execution->counts);
	}
	if (!step->policy.read_only && execution->waiting != NULL)
		save_joins(step);
	execution->active |= watermarks_close(step->watermarks, after);
	execution->active |= hollows_may_exist(step->progress) != step->had_hollows;
	UnregisterSnapshot(after);

	Assert(GetActiveSnapshot() == step->snapshot);
	PopActiveSnapshot();
	UnregisterSnapshot(step->snapshot);
}
