/*
 * pass.c
 *		One pass: read the rows that wait, move the watermarks, and emit (rule 1).
 *
 * It is all one transaction, under the stream's lock. A subtransaction for each window would cost
 * more than the window does, so a pass first runs without them. If a window then raises a data
 * error, the pass is rolled back and runs again with care.
 */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/capture/buffer.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"
#include "stream/recompute/repair.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/cascade.h"
#include "stream/step/emit.h"
#include "stream/step/intake.h"
#include "stream/step/retain.h"
#include "support/guard.h"

/* How often a pass starts again because someone else changed a result row under it. */
#define MAX_RESTARTS 3

typedef struct Attempt
{
	Stream stream; /* a copy, as the pass changes it */
	PassRequest request;
	bool careful;
	Pass *pass;
	PassOutcome outcome;
} Attempt;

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

/* Reads the rows of the writers that have ended since the step's snapshot. */
static int64
read_stragglers(Pass *pass, Intake *intake)
{
	Snapshot latest;
	int64 rows;

	CommandCounterIncrement();
	latest = GetLatestSnapshot();
	if (latest->xmax == pass->snapshot->xmax && latest->xcnt == pass->snapshot->xcnt)
		return 0;

	PushActiveSnapshot(latest);
	rows = intake_read_inbox(intake);
	PopActiveSnapshot();
	pass->counts.rows_read += rows;
	return rows;
}

static void
raise_all(Pass *pass, int64 up_to)
{
	ListCell *lc;

	if (up_to > pass->units.furthest)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("up_to is more than max_future ahead of the clock"),
				errdetail("Every row that came before that time would be late."),
				errhint("Use 'infinity' to seal the windows that have rows."));
	foreach(lc, watermarks_governing(pass->watermarks, true))
		watermarks_raise(pass->watermarks, lfirst(lc), up_to);
}

/* Ends a step that has moved the watermarks, and records what the pass has done so far. */
static void
emit_and_end(Pass *pass)
{
	watermarks_settle(pass->watermarks);
	state_mark(pass->state, pass->progress->resweep || pass->unbundles);
	emit_windows(pass);
	retain_results(pass);
	step_end(pass);

	pass->active |= pass->from_source || pass->progress->resweep || pass->counts.rows_read > 0;
	pass->progress->backfilled = true;
	pass->progress->layout = pass_layout(pass);
	pass->progress->resweep = pass->from_source = pass->rebuilding = false;
}

static bool
read_and_emit(Pass *pass, int64 up_to)
{
	Intake *intake;
	bool more = false;

	step_begin(pass, false, NULL);
	if (pass->rebuilding)
		state_clear(pass->stream, pass->snapshot, pass->rebuild != NULL);

	intake = intake_create(pass);
	intake_read_waiting(intake);
	if (pass->is_cascade && pass->upstream->progress.open_start >= pass->progress->owed_until)
		pass->progress->owed_until = TIME_MIN;
	if (watermarks_propose(pass->watermarks))
	{
		more = read_stragglers(pass, intake) > 0;
		watermarks_release(pass->watermarks);
	}
	if (up_to != TIME_MIN && up_to != TIME_MAX)
		raise_all(pass, up_to);

	emit_and_end(pass);
	return more;
}

/* See PassRequest. The next step then brings the rows of all open windows in line with the state. */
static void
drain_and_amend(Pass *pass, const PassRequest *request)
{
	Snapshot drained;

	pass->amends = pass->unbundles = true;
	if (pass->from_source)
	{
		(void) read_and_emit(pass, TIME_MIN);

		/* A trigger on the result may have written to the source. */
		capture_flush(pass->stream->parts[PART_RESULT]);
		catalog_write_progress(pass->stream);
	}

	step_begin(pass, false, NULL);
	drained = RegisterSnapshot(pass->snapshot);
	pass->counts.rows_read += intake_read_inbox(intake_create(pass));
	emit_and_end(pass);

	/* Its steps must find the marks as they now are. */
	catalog_write_progress(pass->stream);
	request->amend(pass, drained, request->context);
	UnregisterSnapshot(drained);
	pass->unbundles = false;
	pass->progress->resweep = true;
}

static void
note_target(Pass *pass, const Visit *visit, void *context)
{
	int64 seal_at = visit->swept.window.seal_at;

	if (seal_at != TIME_MAX && visit->swept.first <= pass->units.furthest)
		visit->watermark->target = Max(visit->watermark->target, seal_at);
}

/* Raises each watermark just far enough to seal the windows that have a row and can close. */
static void
seal_all(Pass *pass)
{
	int64 limit;
	ListCell *lc;

	/* A dry run finds those windows. */
	step_begin(pass, false, NULL);
	pass->preview = true;
	state_mark(pass->state, true);
	step_sweep(pass, note_target, NULL);
	store_end(pass->store);
	pass->store = store_create(pass->engine, pass->progress->next_arrival);
	pass->preview = false;

	/* Windows that upstream already has must not find ours sealed. */
	limit = pass->is_cascade ? cascade_least_open_start(pass->upstream, pass->snapshot) : TIME_MAX;
	foreach(lc, watermarks_governing(pass->watermarks, false))
	{
		Watermark *watermark = lfirst(lc);

		watermarks_raise(pass->watermarks, watermark,
						 Min(time_add(watermark->target, pass->units.lateness), limit));
	}
	emit_and_end(pass);
}

/* See emit_is_provisional. */
static void
follow_upstream(Pass *pass)
{
	Intake *intake;

	/* The step must find the marks as they now are. */
	catalog_write_progress(pass->stream);
	step_begin(pass, true, NULL);

	/* Upstream may have sealed more since our last step. */
	intake = intake_create(pass);
	intake_read_inbox(intake);
	intake_read_query(intake, cascade_rows(pass->upstream, false), NIL);
	state_mark(pass->state, true);
	emit_windows(pass);
	pass->progress->upstream_version = pass->upstream->progress.version;
	step_end(pass);
}

static void
record_progress(Pass *pass)
{
	Progress *progress = pass->progress;

	progress->rows_read += pass->counts.rows_read;
	progress->rows_late += pass->counts.rows_late;
	progress->rows_failed += pass->counts.rows_failed;
	progress->windows_emitted += pass->counts.windows_emitted;
	progress->last_pass_at = pass->units.wall;
	progress->last_error = NULL;
	progress->version++;
	cascade_publish(pass->stream, pass->definition);
	catalog_write_progress(pass->stream);
}

static void
attempt_pass(void *argument)
{
	Attempt *attempt = argument;
	Pass *pass = attempt->pass = pass_create(&attempt->stream, attempt->careful);
	bool from_source = pass->from_source;

	pass->change = attempt->request.change;
	pass->owed = EMPTY_SPAN;
	if (pass->rebuilding && pass->progress->backfilled && !attempt->careful)
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("the open windows of stream %s are computed again from its source",
				   stream_name(pass->stream)),
			errdetail(
				"Their state was stored by aggregates, or in an encoding, that have changed since."));

	if (attempt->request.amend != NULL)
		drain_and_amend(pass, &attempt->request);
	attempt->outcome.more = read_and_emit(pass, attempt->request.up_to);
	if (attempt->request.up_to == TIME_MAX)
		seal_all(pass);

	/* Upstream's unsealed rows may be late too, but no repair could take them in yet. */
	attempt->outcome.owed = pass->owed;
	if (emit_is_provisional(pass) &&
		(pass->active || pass->upstream->progress.version != pass->progress->upstream_version))
	{
		follow_upstream(pass);
		pass->active = true;
	}
	if (pass->active || pass->progress->last_error != NULL)
		record_progress(pass);
	if (from_source)
		pgstat_progress_end_command();

	attempt->outcome.expires_at = retain_logs(pass->stream);
	attempt->outcome.counts = pass->counts;
	attempt->outcome.watch_clock = pass->progress->held_since != DT_NOBEGIN ||
								   pass->definition->timing == TIMING_PROCESSING ||
								   option_given(&pass->stream->options, OPTION_IDLE_TIMEOUT);
}

static PassOutcome
run_with_retry(Stream *stream, PassRequest request)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing pass", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Attempt attempt = {*stream, request};
	ErrorData *error;
	int restarts = 0;

	while ((error = guard_try(attempt_pass, &attempt)) != NULL)
	{
		bool careful = attempt.careful;

		if (attempt.pass != NULL && attempt.pass->evaluating && !careful)
			careful = true;
		else if (attempt.pass == NULL || !attempt.pass->missed_rows || restarts++ == MAX_RESTARTS)
			ReThrowError(error);
		MemoryContextReset(memory);
		attempt = (Attempt){*stream, request, careful};
	}

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return attempt.outcome;
}

/*
 * Runs a pass of a stream that the caller has locked and just read. "stream" is left as it was, so
 * read it again for its new progress.
 */
PassOutcome
pass_run(Stream *stream, PassRequest request)
{
	Running this_pass = {stream->parts[PART_RESULT], running};
	PassOutcome outcome;
	Identity caller;

	pass_refuse_reentry(stream);
	capture_flush(stream->parts[PART_RESULT]);
	caller = stream_enter(stream);
	restore_require_no_results(stream);

	running = &this_pass;
	PG_TRY();
	{
		outcome = run_with_retry(stream, request);
	}
	PG_FINALLY();
	{
		running = this_pass.outer;
	}
	PG_END_TRY();

	sql_return_to(caller);
	if (outcome.owed.since < outcome.owed.until)
		repair_owed_rows(stream->parts[PART_RESULT], outcome.owed);
	return outcome;
}
