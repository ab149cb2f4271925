/*
 * job.c
 *		A worker's transactions.
 *
 * No error in one ends the worker. Giving way to another transaction is not a failure, and is not
 * logged. To other extensions' hooks a job looks like a client's statement: it has a start time, a
 * text and a snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "support/lock_wait.h"
#include "worker/database_settings.h"
#include "worker/job.h"
#include "worker/shared.h"

/* A pass cannot be preempted, so backfills of one large pass leave this many workers to the running streams. */
#define KEPT_FROM_BACKFILLS 2

typedef struct JobRun
{
	Job *job;
	MemoryContext context; /* outlives the transactions */
	const char *activity;
	const char *failure;
} JobRun;

static volatile sig_atomic_t interrupted;

void
job_interrupt(void)
{
	interrupted = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

static void
report_activity(JobRun *run, const char *activity)
{
	run->activity = MemoryContextStrdup(run->context, activity);
	debug_query_string = run->activity;
	pgstat_report_activity(STATE_RUNNING, activity);
}

static void
describe_error(void *argument)
{
	const JobRun *run = argument;

	if (run->activity != NULL)
		errcontext("%s", run->activity);
}

static void
list_streams(void *argument)
{
	JobRun *run = argument;
	List *streams;
	ListCell *lc;

	report_activity(run, "listing streams");
	streams = schedule_list();

	MemoryContextSwitchTo(run->context);
	foreach(lc, streams)
	{
		ScheduledStream *copy = palloc(sizeof(ScheduledStream));

		*copy = *(ScheduledStream *) lfirst(lc);
		run->job->streams = lappend(run->job->streams, copy);
	}
}

static void
run_pass(void *argument)
{
	JobRun *run = argument;
	Oid stream = run->job->stream;
	const char *schema = get_namespace_name(get_rel_namespace(stream));
	const char *name = get_rel_name(stream);

	if (name != NULL)
		report_activity(run,
						psprintf("pass of stream %s", quote_qualified_identifier(schema, name)));
	run->job->pass = schedule_run_pass(stream, &run->job->pace,
									   Max(worker_max_workers - KEPT_FROM_BACKFILLS, 1));
}

static void
note_failure(void *argument)
{
	const JobRun *run = argument;

	schedule_note_failure(run->job->stream, run->failure);
}

/*
 * The lock timeout ends before the commit, which may queue behind other sessions' NOTIFY: giving up
 * there would only waste the work.
 */
static void
run_transaction(JobRun *run, LockingWork step)
{
	int guc_level;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	guc_level = NewGUCNestLevel();
	(void) set_config_option("lock_timeout", psprintf("%d", run->job->lock_timeout_ms), PGC_SUSET,
							 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	PushActiveSnapshot(GetTransactionSnapshot());

	run->job->outdated = database_settings_have_changed();
	if (!run->job->outdated)
		lock_wait_watch(step, run);

	PopActiveSnapshot();
	AtEOXact_GUC(false, guc_level);
	CommitTransactionCommand();
}

static bool
gave_way(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
		   error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
		   (error->sqlerrcode == ERRCODE_QUERY_CANCELED && interrupted);
}

/* Unless the outcome is JOB_DONE, run->failure says why. */
static JobOutcome
try_transaction(JobRun *run, LockingWork step)
{
	volatile JobOutcome outcome = JOB_DONE;

	PG_TRY();
	{
		run_transaction(run, step);
	}
	PG_CATCH();
	{
		ErrorData *error;

		HOLD_INTERRUPTS();
		MemoryContextSwitchTo(run->context);
		error = CopyErrorData();
		run->failure = error->message;
		outcome = gave_way(error) ? JOB_BLOCKED : JOB_FAILED;
		if (outcome == JOB_FAILED)
			EmitErrorReport();

		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();

	MemoryContextSwitchTo(run->context);
	return run->job->outdated ? JOB_BLOCKED : outcome;
}

void
job_run(Job *job)
{
	JobRun run = {.job = job, .context = CurrentMemoryContext};
	ErrorContextCallback callback = {
		.previous = error_context_stack,
		.callback = describe_error,
		.arg = &run,
	};

	error_context_stack = &callback;
	if (job->stream == LISTING_JOB)
		job->outcome = try_transaction(&run, list_streams);
	else
	{
		job->outcome = try_transaction(&run, run_pass);
		if (job->outcome == JOB_FAILED || (job->outcome == JOB_BLOCKED && job->report_blocking))
			(void) try_transaction(&run, note_failure);
		else if (job->outcome == JOB_DONE && job->pass.busy)
			job->outcome = JOB_BLOCKED;
	}
	error_context_stack = callback.previous;
	debug_query_string = NULL;
	interrupted = false;

	/* Autovacuum goes by these counts. What is held back now goes out after a later job. */
	(void) pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);
}
