/*
 * pass.c
 *		One pass: read the rows that wait, move the watermarks, and emit (rule 1).
 *
 * It is all one transaction, under the stream's lock, and is made of a few steps: see the README. The
 * worker's passes take on only so much work, and leave the rest to the next ones (rule 17).
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/backend_progress.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/capture/buffer.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"
#include "stream/correct/correct.h"
#include "stream/correct/postponed.h"
#include "stream/correct/release.h"
#include "stream/pass/backfill.h"
#include "stream/pass/hooks.h"
#include "stream/pass/pass.h"
#include "stream/pass/provisional.h"
#include "stream/purge/losses.h"
#include "stream/recompute/refill.h"
#include "stream/recompute/rewind.h"
#include "stream/state/alarm.h"
#include "stream/state/next_move.h"
#include "stream/step/cascade.h"
#include "stream/step/emit.h"
#include "stream/step/input.h"
#include "stream/step/recording_clock.h"
#include "stream/retain/retain.h"

/* About how many rows Progress.recent stands for. */
#define RECENT_ROWS 100

#define HELD_CLOCK_WATCH (USECS_PER_SEC / 10)

typedef struct Pass
{
	PassRequest request;
	PassOutcome outcome;
	bool has_warned;
	Promise promise;	 /* as of the snapshot under which it read its inbox */
	bool changes_wait;	 /* in the inbox, and only they hold the watermarks back */
	bool holds_due_rows; /* that wait for partners no longer, and that it had no room for */
	bool release_is_due; /* a joined table's watermark has moved since they were released */
	bool has_backlog;	 /* it has left some of the inbox unread */
	int64 inbox_ceiling; /* so that no watermark may pass this */
	Leeway leeway;		 /* of the watermarks */
	Allowance allowance;
} Pass;

/* The passes that this backend is inside of. One may start another through a user's trigger. */
typedef struct Running
{
	Oid result;
	const struct Running *outer;
} Running;

static const Running *running;

void
pass_refuse_reentry(const Stream *stream)
{
	for (const Running *pass = running; pass != NULL; pass = pass->outer)
	{
		if (pass->result == stream->parts[PART_RESULT])
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("stream %s is in the middle of a pass", stream_name(stream)),
					errhint("Do not call or change a stream from its own query or triggers."));
	}
}

/* "up_to" is TIME_MIN if none is given. An earlier one may still be held back by waiting rows. */
static void
raise_all(Step *step, int64 up_to)
{
	StepContext context = step_context(step);
	int64 allowed = waiting_limit_up_to(step->execution->waiting, &context, up_to);
	ListCell *lc;

	if (allowed == TIME_MIN)
		return;
	if (up_to > step->units.furthest)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("up_to is more than max_future ahead of the clock"),
				errdetail("Every row that came before that time would be late."),
				errhint("Use 'infinity' to seal the windows that have rows."));
	foreach(lc, watermarks_governing(step->watermarks, true))
		watermarks_raise(step->watermarks, lfirst(lc), allowed);
	step->execution->active |= up_to > step->progress->recording_clock;
	step->progress->recording_clock = Max(step->progress->recording_clock, up_to);
	for (int i = 0; step->stream->nsources > 1 && i < step->stream->nsources; i++)
		watermarks_raise(step->watermarks, watermarks_of_source(step->watermarks, i), up_to);
}

static int64
least_waiting_time(const Step *step)
{
	StepContext context = step_context(step);

	return waiting_ceiling(step->execution->waiting, &context);
}

/* The watermarks move only once the rows of all writers that were open have been read (rule 3). */
static void
release_watermarks(Pass *pass, Step *step, Correction *correction)
{
	const PassCounts *counts = &step->execution->counts;
	int64 rows_before = counts->rows_read;

	pass->changes_wait = !correction_read_stragglers(correction);
	pass->leeway.ceiling = Min(pass->leeway.ceiling, least_waiting_time(step));
	if (!pass->changes_wait)
		watermarks_release(step->watermarks, &pass->leeway);
	pass->outcome.more = pass->changes_wait || counts->rows_read > rows_before;
}

/*
 * The time that no watermark may pass. A row that comes during a backfill may have any time, so windows
 * are sealed before its end only if that row would still count.
 */
static int64
find_ceiling(const Pass *pass, const Step *step)
{
	const Progress *progress = step->progress;

	if (progress->unread_since != TIME_MAX && !stream_applies_late(step->stream))
		return TIME_MIN;
	return Min(pass->inbox_ceiling, Min(progress->unread_since, progress->dirty_since));
}

static void
move_watermarks(Pass *pass, Step *step, Correction *correction, bool wait_is_over)
{
	Watermarks *all = step->watermarks;
	Watermark *own = watermarks_own(all);
	Allowance *allowance = step->execution->allowance;
	int64 slices = allowance_left(allowance, WORK_SLICES);

	pass->leeway =
		(Leeway){find_ceiling(pass, step), slices, .waiting_since = least_waiting_time(step),
				 .has_unread = pass->has_backlog || step->progress->unread_since != TIME_MAX};
	pass->leeway.ceiling = Min(pass->leeway.ceiling, pass->leeway.waiting_since);
	pass->changes_wait = pass->outcome.more = false;
	if (step->definition->timing == TIMING_ARRIVAL)
		watermarks_raise(all, own, store_next_arrival(step->store));
	else if (step->definition->timing == TIMING_PROCESSING)
	{
		if (step->execution->counts.rows_read > 0 ||
			step->execution->free_time > own->before.marks.watermark ||
			watermarks_would_close(all, own, step->units.now))
			watermarks_raise(all, own, Max(step->units.now, step->execution->free_time));
	}
	else if (pass->promise.is_given)
	{
		if (watermarks_approach(all, own, pass->promise.watermark, &pass->leeway) &&
			pass->promise.open_start >= step->progress->reopened_until)
			step->progress->reopened_until = TIME_MIN;
	}
	else if (watermarks_propose(all, wait_is_over, &pass->leeway) && !pass->has_backlog)
		release_watermarks(pass, step, correction);
	recording_clock_move(
		step,
		Min(Min(pass->inbox_ceiling, step->progress->unread_since), pass->leeway.waiting_since),
		&pass->leeway);
	allowance_use(allowance, WORK_SLICES, slices - pass->leeway.slices);
}

/* Ends a step that has read rows or moved the watermarks. */
static void
emit_and_end(const Pass *pass, Step *step)
{
	Execution *execution = step->execution;
	Progress *progress = step->progress;
	StepContext context = step_context(step);

	watermarks_settle(step->watermarks);
	alarms_visit_due(&context, step_add_marker, step);
	if (progress->resweep && !step->policy.ignores_state)
		state_visit_all(step->stream, step->snapshot, step_add_marker, step);
	else if (!step->policy.ignores_state)
		watermarks_visit_due(step->watermarks, step_add_marker, step);
	emit_windows(step);
	retain_results(step, pass->request.amend != NULL || pass->request.applies);
	step_end(step);

	execution->active |= hollows_expire(execution->stream);
	execution->active |=
		!progress->backfilled || progress->resweep || execution->counts.rows_read > 0;
	progress->backfilled = true;
	progress->layout = execution_layout(execution);
	progress->resweep = false;
}

/* Ends the step that has emptied the inbox, and then computes the dirty windows again. */
static void
emit_and_correct(const Pass *pass, Step *step, Correction *correction)
{
	correction_write_differences(correction);
	emit_and_end(pass, step);
	correction_finish(correction);
}

/* The steps that every pass has: one, unless there are windows to correct. The first is the backfill. */
static void
read_and_emit(Pass *pass, Execution *execution, int64 up_to)
{
	const Progress *progress = &execution->stream->progress;
	bool is_first = !progress->backfilled;
	bool backfills =
		is_first || (progress_is_backfilling(progress) && !pass->request.leaves_backfill);
	Retries retries = pass->request.pace != NULL ? RETRY_DUE : RETRY_ALL;
	bool wait_is_over = watermarks_wait_is_over(execution->stream);
	Step *step = step_begin(execution,
							(StepPolicy){.reads_source = backfills || execution->locks_source,
										 .ignores_state = is_first},
							NULL);
	Correction *correction = correction_begin(step, pass->request.applies, true);

	pass->promise = input_promise(step);
	correction_release_up_to(correction, up_to);
	if (is_first)
		correction_begin_joins(correction);
	pass->inbox_ceiling = is_first ? TIME_MAX : correction_read_inbox(correction, retries);
	pass->holds_due_rows = correction_holds_due_rows(correction);
	pass->has_backlog = pass->inbox_ceiling != TIME_MAX;
	if (backfills && !pass->has_backlog)
		backfill_read(step);

	if (correction_is_due(correction))
	{
		emit_and_correct(pass, step, correction);
		step = step_begin(execution, (StepPolicy){0}, NULL);
		correction = correction_begin(step, pass->request.applies, true);
	}

	move_watermarks(pass, step, correction, wait_is_over);
	raise_all(step, up_to != TIME_MAX ? up_to : TIME_MIN);
	pass->release_is_due = release_is_due(step);
	emit_and_correct(pass, step, correction);
	if (is_first)
		pgstat_progress_end_command();
}

static void
replace_unreadable_state(Pass *pass, Execution *execution, Snapshot drained)
{
	Scope *scope = scope_create(execution);

	if (!pass->has_warned)
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("the open windows of stream %s are computed again from its source",
				   stream_name(execution->stream)),
			errdetail(
				"Their state was stored by aggregates, or in an encoding, that have changed since."));
	pass->has_warned = true;
	if (!execution_can_read_values(execution))
		carried_discard(execution->stream);
	scope_add_all(scope, ALL_TIME);
	(void) recompute(execution, scope, &(RecomputePolicy){.keeps_sealed = true}, drained);
}

/*
 * The steps that compute windows again at a caller's wish, or as their state is unreadable. They move no
 * watermark. If all slices are to be replaced, the inbox's rows are only counted and judged.
 */
static void
drain_and_recompute(Pass *pass, Execution *execution)
{
	const PassRequest *request = &pass->request;
	Stream *stream = execution->stream;
	Correction *correction;
	bool has_state;
	Step *step;

	if (!stream->progress.backfilled)
	{
		read_and_emit(pass, execution, TIME_MIN);

		/* A trigger on the result may have written to the source. */
		capture_flush(stream->parts[PART_RESULT]);
	}
	has_state = execution_has_state(execution) && !request->has_new_query;
	step = step_begin(execution, (StepPolicy){.reads_source = true}, NULL);
	correction = correction_begin(step, request->applies, has_state);
	if (has_state || execution->definition->timing != TIMING_PROCESSING)
		(void) correction_read_inbox(correction, RETRY_ALL);
	correction_write_differences(correction);
	if (has_state)
		emit_and_end(pass, step);
	else
		step_end(step);

	/* Queries on the result, ours and those of triggers, must find the marks as they now are. */
	catalog_write_progress(stream);
	if (!has_state)
		refill_all(execution, correction_snapshot(correction));
	if (!has_state && !request->has_new_query)
		replace_unreadable_state(pass, execution, correction_snapshot(correction));
	if (request->has_new_query)
	{
		catalog_distrust_times_read(&stream->progress);
		losses_count_added_sources(execution);
	}
	stream->progress.layout = execution_layout(execution);
	execution->is_amended = request->amend != NULL;
	if (request->amend != NULL)
		request->amend(execution, correction_snapshot(correction), request->context);
	correction_finish(correction);
}

/* A window that a row beyond max_future decides would take the watermark there. */
static void
note_target(Step *step, const Visit *visit, void *context)
{
	const Window *window = &visit->swept.window;

	if (window->seal_at != TIME_MAX && window->decided_by <= step->units.furthest)
		visit->watermark->target = Max(visit->watermark->target, window->seal_at);
}

/* Raises each watermark just far enough to seal the windows that have a row and can close. */
static void
seal_all(const Pass *pass, Execution *execution)
{
	Step *step = step_begin(execution, (StepPolicy){0}, NULL);
	int64 limit = Min(input_seal_limit(step), least_waiting_time(step));
	ListCell *lc;

	step_preview(step, (SweepVisitor){.window = note_target, .empty_windows = EMPTY_WINDOWS_ALL});
	foreach(lc, watermarks_governing(step->watermarks, false))
	{
		Watermark *watermark = lfirst(lc);

		watermarks_raise(step->watermarks, watermark,
						 Min(time_add(watermark->target, step->units.lateness), limit));
	}
	emit_and_end(pass, step);
}

/* A pass's rows push as many older ones out of the sample. */
static void
sample_rows(RecentRows *recent, const PassCounts *counts)
{
	int64 rows = Max(counts->rows_read, Max(counts->rows_late, counts->rows_ahead));
	int64 kept = Min(recent->rows, Max(RECENT_ROWS - rows, 0));

	if (kept < recent->rows)
		*recent = (RecentRows){kept, recent->late * kept / recent->rows,
							   recent->ahead * kept / recent->rows};
	recent->rows += rows;
	recent->late += counts->rows_late;
	recent->ahead += counts->rows_ahead;
}

static void
record_progress(Execution *execution)
{
	Progress *progress = &execution->stream->progress;

	progress->rows_read += execution->counts.rows_read;
	progress->rows_late += execution->counts.rows_late;
	progress->rows_failed += execution->counts.rows_failed;
	progress->rows_changed += execution->counts.rows_changed;
	progress->rows_deleted += execution->counts.rows_deleted;
	progress->rows_purged += execution->counts.rows_purged;
	progress->rows_unmatched = Max(progress->rows_unmatched + execution->counts.rows_unmatched, 0);
	progress->windows_emitted += execution->counts.windows_emitted;
	sample_rows(&progress->recent, &execution->counts);
	progress->last_pass_at = GetCurrentTimestamp();
	progress->last_error = NULL;
	progress->version++;
	cascade_publish(execution->stream, execution->definition);
	cascade_note_changes(execution);
	cascade_wake_upstream(execution->stream);
	catalog_write_progress(execution->stream);
}

/* Says what the pass has left to the next ones. */
static void
note_what_is_left(Pass *pass, Execution *execution)
{
	Progress *progress = &execution->stream->progress;
	bool has_more = pass->has_backlog || pass->holds_due_rows ||
					progress_is_backfilling(progress) ||
					(pass->leeway.was_short && pass->leeway.slices <= 0);
	bool is_behind = has_more || progress->dirty_since != TIME_MAX;

	execution->active |= pass->has_backlog || progress->is_behind != is_behind;
	progress->is_behind = is_behind;
	pass->outcome.more |=
		has_more || (postponed_exist(progress) && allowance_permits_scan(execution->allowance));
}

/* When some unmatched rows are next tried, or DT_NOEND. */
static TimestampTz
next_retry(Stream *stream)
{
	TimestampTz next = DT_NOEND;

	for (int i = 0; i < stream->nsources; i++)
		next = Min(next, stream_source_progress(stream, i)->retry_at);
	return next;
}

static void
run_steps(Execution *execution, void *argument)
{
	Pass *pass = argument;
	Stream *stream = execution->stream;
	int64 recording_clock = stream->progress.recording_clock;
	TimestampTz began_at = GetCurrentTimestamp();
	TimestampTz clock_wanted_at;
	Hooks hooks;

	restore_require_no_results(stream);
	hooks = hooks_begin(execution);
	losses_record(execution);
	rewind_if_adopted(execution);
	if (pass->request.amend != NULL ||
		(stream->progress.backfilled && !execution_has_state(execution)))
		drain_and_recompute(pass, execution);
	if (pass->request.pace != NULL)
	{
		pass->allowance = allowance_begin(pass->request.pace);
		execution->allowance = &pass->allowance;
	}
	read_and_emit(pass, execution, pass->request.up_to);
	if ((pass->changes_wait || pass->release_is_due) && execution->allowance == NULL)
		read_and_emit(pass, execution, pass->request.up_to);
	if (pass->request.up_to == TIME_MAX)
		seal_all(pass, execution);
	note_what_is_left(pass, execution);
	if (emit_is_provisional(execution) && !stream->progress.is_behind)
		provisional_follow_upstream(execution);
	hooks_finish(&hooks, HOOK_SETTLE);
	clock_wanted_at = recording_clock_end_pass(execution, recording_clock);

	/* Rows that wait for partners hold the clock too, so it may not get there when it says. */
	if (pass->leeway.waiting_since != TIME_MAX)
		clock_wanted_at = Max(clock_wanted_at, GetCurrentTimestamp() + HELD_CLOCK_WATCH);
	if (execution->active || stream->progress.last_error != NULL)
		record_progress(execution);
	hooks_finish(&hooks, HOOK_REPORT);
	retain_spans(execution);

	/* To trim the late table is to pass over all that wait, so it is done only when they are all tried. */
	pass->outcome.revisit_at =
		retain_logs(stream, next_retry(stream) == DT_NOEND || execution->has_retried_all);
	pass->outcome.revisit_at = Min(pass->outcome.revisit_at, next_retry(stream));
	pass->outcome.revisit_at =
		Min(pass->outcome.revisit_at, Min(hooks.revisit_at, clock_wanted_at));
	if (postponed_exist(&stream->progress))
		pass->outcome.revisit_at = Min(pass->outcome.revisit_at, pass->allowance.pace.next_scan_at);
	if (execution->allowance != NULL)
	{
		pass->outcome.pace = allowance_end(execution->allowance);

		/* The clock may release waiting rows at any moment. */
		pass->outcome.moves_at =
			pass->leeway.waiting_since != TIME_MAX
				? DT_NOBEGIN
				: watermarks_next_move(stream, execution->definition, began_at);
	}
	pass->outcome.is_idle = !execution->active;
	pass->outcome.counts = execution->counts;
	pass->outcome.reopened_until = execution->reopened_until;
	pass->outcome.watch_clock = stream->progress.held_since != DT_NOBEGIN || pass->release_is_due;
}

/*
 * Runs a pass of a stream that the caller has locked and just read. "stream" is left as it was, so
 * read it again for its new progress.
 */
PassOutcome
pass_run(Stream *stream, PassRequest request)
{
	Running this_pass = {stream->parts[PART_RESULT], running};
	Pass pass = {request};

	pass_refuse_reentry(stream);
	capture_flush(stream->parts[PART_RESULT]);
	running = &this_pass;
	PG_TRY();
	{
		execution_run(stream, false, run_steps, &pass);
	}
	PG_FINALLY();
	{
		running = this_pass.outer;
	}
	PG_END_TRY();
	return pass.outcome;
}
