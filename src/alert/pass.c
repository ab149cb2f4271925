/*
 * pass.c
 *		The end of a recording's pass: brings the alerts of its levels up to date, from the bottom up.
 *
 * An error in writing the recording's owner's alerts, as from a trigger, fails the pass, as it would on
 * a result. But a rule may fail on one zone's counts for good, and another role's roll-up must never stop the
 * recording. Such a level "falls behind": the pass goes on without it, and a later one compares all its keys
 * from that time on. So its alerts are late, but none is lost or repeated.
 *
 * A level also notes the last pass that it has seen. If it has missed one, as it was being created or was
 * locked, there is no telling what changed, and all of it is compared.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "alert/erase.h"
#include "alert/rights.h"
#include "alert/update.h"
#include "stream/catalog/stream.h"
#include "stream/pass/hooks.h"
#include "stream/step/recording_clock.h"
#include "stream/retain/retain.h"
#include "support/blame.h"
#include "support/depend.h"
#include "support/guard.h"

/* The worker spends at most a tenth of its time on a level that keeps failing. */
#define LEAST_RETRY USECS_PER_SEC
#define REST_PER_TRY 9

typedef struct Reporting
{
	Execution *execution;
	TimestampTz began_at;
	int64 version; /* the stream's, before the pass */
	int64 clock;   /* likewise */
	Effect *effect;
	int64 limit; /* for each level of another role's */
} Reporting;

static void *
begin_pass(Execution *execution)
{
	const Stream *stream = execution->stream;
	List *levels = alerting_list(stream->parts[PART_RESULT]);
	Reporting *reporting;
	ListCell *lc;

	if (levels == NIL)
		return NULL;
	foreach(lc, levels)
	{
		if (((Alerting *) lfirst(lc))->is_on)
			execution_watch_rows(execution);
	}
	reporting = palloc(sizeof(Reporting));
	*reporting = (Reporting){execution, GetCurrentTimestamp(), stream->progress.version,
							 stream->progress.recording_clock};
	return reporting;
}

static bool
is_foreign(const Reporting *reporting, const Alerting *alerting)
{
	return relation_owner(alerting->view) != stream_owner(reporting->execution->stream);
}

static void
say_which_level(void *name)
{
	errcontext("while writing the alerts of %s", (const char *) name);
}

static void
erase_key(void *argument)
{
	const AlertUpdate *update = argument;

	erase_from_level(update->alerting, update->execution->erased);
}

/* Another role's error might tell of its data, so only that role is shown it. */
static void
erase(const Reporting *reporting, const Alerting *alerting)
{
	AlertUpdate update = {.alerting = alerting, .execution = reporting->execution};

	alerting_require_current(alerting);
	if (!is_foreign(reporting, alerting))
		erase_key(&update);
	else if (rights_run_confined(erase_key, &update, reporting->limit) != NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("could not erase the key from table %s", sql_relation_name(alerting->alerts)),
			errhint("Have its owner drop that table, and try again."));
}

/* Returns the error that has left the level behind, or NULL. */
static ErrorData *
try_update(const Reporting *reporting, AlertUpdate *update)
{
	ErrorData *error;

	if (is_foreign(reporting, update->alerting))
		return rights_run_confined(update_run, update, reporting->limit);
	error = guard_try(update_run, update);
	if (error != NULL && update->is_writing)
		ReThrowError(error);
	return error;
}

static void
fall_behind(const Reporting *reporting, const Alerting *alerting, AlertProgress *progress,
			const ErrorData *error, TimestampTz tried_at)
{
	TimestampTz now = GetCurrentTimestamp();

	if (progress->error == NULL)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("the alerts of %s have fallen behind", sql_relation_name(alerting->view)),
				is_foreign(reporting, alerting) ? 0 : errdetail_internal("%s", error->message),
				errhint("They catch up once the cause is mended. Their owner finds it in "
						"windowing.recordings, as alerts_error."));
	progress->error = error->message;
	progress->retry_at = now + Max(LEAST_RETRY, REST_PER_TRY * (now - tried_at));
}

/* Notes that this pass's changes, and what its clock has decided, have yet to be compared. */
static void
put_off(const Reporting *reporting, AlertProgress *progress)
{
	int64 clock = Min(reporting->clock, reporting->execution->stream->progress.recording_clock);

	progress->behind_since = Min(progress->behind_since, Min(reporting->effect->since, clock));
}

static bool
has_work(const Reporting *reporting, const AlertProgress *progress)
{
	const Execution *execution = reporting->execution;

	if (progress->error != NULL)
		return execution->allowance == NULL || progress->retry_at <= GetCurrentTimestamp();
	return progress->behind_since != TIME_MAX || sink_count(execution->touched) > 0 ||
		   progress->due <= execution->stream->progress.recording_clock ||
		   update_wants_trim(execution->stream, progress);
}

/* Returns when the level next wants a pass. */
static TimestampTz
report_level(const Reporting *reporting, const Alerting *alerting)
{
	Execution *execution = reporting->execution;
	const Progress *now = &execution->stream->progress;
	AlertProgress progress = alerting_read_progress(alerting, NULL);
	bool must_store = progress.version != now->version || execution->is_amended;
	AlertUpdate update = {alerting,	 execution->stream, progress,
						  execution, reporting->effect, CurrentResourceOwner};

	if (progress.version != reporting->version)
		progress.behind_since = TIME_MIN;

	/* Only reset takes the clock back. What it had decided may then be open again. */
	if (progress.error != NULL || now->recording_clock < reporting->clock)
		put_off(reporting, &progress);

	/* A repair may put back a span that someone has deleted, and the cohorts still have. */
	if (execution->is_amended)
		progress.counted_since = TIME_MAX;

	if (has_work(reporting, &progress))
	{
		TimestampTz tried_at = GetCurrentTimestamp();
		ErrorData *error;

		update.progress = progress;
		error = try_update(reporting, &update);
		effect_drop_unfinished(reporting->effect);
		if (error == NULL)
			progress = update.progress;
		else
		{
			put_off(reporting, &progress);
			fall_behind(reporting, alerting, &progress, error, tried_at);
		}
		must_store = true;
	}
	progress.version = now->version;
	if (must_store)
		alerting_write_progress(alerting, progress);
	return progress.error != NULL ? progress.retry_at
								  : recording_clock_reaches(execution, progress.due);
}

static TimestampTz
finish_pass(Execution *execution, void *context)
{
	Reporting *reporting = context;
	const Stream *stream = execution->stream;
	TimestampTz revisit_at = DT_NOEND;
	ListCell *lc;

	reporting->effect = effect_read(execution);
	reporting->limit = Max(pace_step_time(), GetCurrentTimestamp() - reporting->began_at);
	foreach(lc, alerting_list(stream->parts[PART_RESULT]))
	{
		const Alerting *alerting = lfirst(lc);
		ErrorContextCallback callback = {error_context_stack, say_which_level};
		TimestampTz wanted_at = GetCurrentTimestamp() + LEAST_RETRY;

		if (execution->erased != NULL && alerting_lock(alerting, true))
			erase(reporting, alerting);

		/* One that has been turned on during the pass catches up in the next. */
		if (!alerting->is_on || execution->touched == NULL)
			continue;
		if (alerting_lock(alerting, !is_foreign(reporting, alerting)))
		{
			callback.arg = sql_relation_name(alerting->view);
			error_context_stack = &callback;
			alerting_require_current(alerting);
			wanted_at = report_level(reporting, alerting);
			if (!is_foreign(reporting, alerting))
			{
				TimestampTz expires_at = retain_alerts(stream, alerting->alerts);

				wanted_at = Min(wanted_at, expires_at);
			}
			error_context_stack = callback.previous;
		}
		revisit_at = Min(revisit_at, wanted_at);
	}
	effect_end(reporting->effect);
	return revisit_at;
}

void
alert_pass_init(void)
{
	hooks_register(HOOK_REPORT, (PassHook){begin_pass, finish_pass});
}
