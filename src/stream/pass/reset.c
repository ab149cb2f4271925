/*
 * reset.c
 *		reset: discards what a stream knows from a time on, and reads its source again.
 *
 * It amends a pass, as a repair does, but also takes the watermarks back (recompute/rewind.c). A
 * cascade's watermark must then go back too, or the windows that are open again would be late for it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/pass/arguments.h"
#include "stream/pass/repair.h"
#include "stream/recompute/rewind.h"
#include "stream/step/cascade.h"
#include "stream/step/result_logs.h"
#include "support/lock_wait.h"

PG_FUNCTION_INFO_V1(windowing_reset);

typedef struct Reset
{
	int64 since;
	bool force;
} Reset;

static RecomputeOutcome
go_back(Execution *execution, int64 since, bool force, Snapshot drained)
{
	Scope *scope = rewind_scope(execution, since, force);
	RecomputeOutcome outcome = rewind_run(execution, scope, drained);

	repair_span_require_done(execution, scope, "reset");
	return outcome;
}

static void
amend_pass(Execution *execution, Snapshot drained, void *context)
{
	const Reset *reset = context;
	Span span = repair_span_with_listed(execution, (Span){reset->since, TIME_MAX});
	int64 last_entry = execution->stream->progress.last_entry_id;
	RecomputeOutcome outcome;

	if (!reset->force)
		repair_span_refuse_reset(execution, rewind_scope(execution, span.since, true), span);
	outcome = go_back(execution, span.since, reset->force, drained);
	if (outcome.added > 0)
		result_ledger_undo_repeats(execution->stream, execution->definition, last_entry);
	repair_thaw(execution, span, &outcome);
}

/* A cascade may have history that upstream has not, so its frozen windows stay even with force. */
static void
amend_cascade(Execution *execution, Snapshot drained, void *context)
{
	const Stream *stream = execution->stream;
	const Progress *progress = &stream->progress;
	int64 since;

	if (!execution->is_cascade)
		return;
	since = cascade_watermark(stream, execution->definition,
							  catalog_read(stream->parts[PART_SOURCE], drained), drained);
	if (frozen_count(progress) > 0)
		since = Max(since, frozen_nth(progress, frozen_count(progress) - 1).until);
	if (since < progress->clock.marks.watermark)
		(void) go_back(execution, since, false, drained);
}

static void
reset_stream(Stream *stream, PassRequest request)
{
	PassOutcome outcome;
	ListCell *lc;

	check_stack_depth();
	stream_require_whole(stream);
	outcome = pass_run(stream, request);
	stream_touch(stream->parts[PART_RESULT], false);

	foreach(lc, repair_lock_cascades(stream, outcome.reopened_until))
	{
		if (repair_reaches(lfirst(lc), "reset"))
			reset_stream(lfirst(lc),
						 (PassRequest){.up_to = TIME_MIN, .amend = amend_cascade, .applies = true});
	}
}

static void
run_reset(void *argument)
{
	FunctionCallInfo fcinfo = argument;
	Stream *stream = stream_lock_as_owner(stream_argument(fcinfo));
	Reset reset = {since_argument(stream, fcinfo, "reset"), !PG_ARGISNULL(2) && PG_GETARG_BOOL(2)};

	reset_stream(stream, (PassRequest){.up_to = TIME_MIN, .amend = amend_pass, .context = &reset});
}

/* reset(stream, since, force) */
Datum
windowing_reset(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("reset()");
	lock_wait_retry(GIVE_WAY_IN_DEADLOCK, run_reset, fcinfo);
	PG_RETURN_VOID();
}
