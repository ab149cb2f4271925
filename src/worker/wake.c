/*
 * wake.c
 *		What ordinary sessions do for the worker: start the launcher, announce their commits, and
 *		interrupt a pass.
 *
 * Announcing is on the writers' path. After a session's first transaction it allocates nothing and cannot
 * fail, and a commit that wakes nobody only reads shared memory.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "stream/catalog/worker_hooks.h"
#include "worker/process.h"
#include "worker/worker.h"

#define TOUCHED_SLOTS 32
#define LAUNCHER_RETRY_MS 1000

int worker_max_workers = 4;

/* The streams that the current transaction has touched. */
static Notice touched[TOUCHED_SLOTS];
static int touched_count = 0;

/* May this server run workers, and is the shared memory attached? */
static bool
can_run_workers(void)
{
	static bool attach_failed = false;

	if (worker_shared != NULL)
		return true;
	if (!IsUnderPostmaster || IsBinaryUpgrade || RecoveryInProgress() || attach_failed)
		return false;

	attach_failed = !shared_attach(LOG_SERVER_ONLY);
	return !attach_failed;
}

/* Returns false if the server has no room for the launcher. It looks at every database first. */
static bool
ensure_launcher(void)
{
	static TimestampTz tried_at = 0;
	pg_atomic_uint32 *registered = &worker_shared->launcher_registered;
	BackgroundWorker launcher;
	TimestampTz now;

	if (pg_atomic_read_u32(registered))
		return true;

	now = GetCurrentTimestamp();
	if (now >= tried_at && !TimestampDifferenceExceeds(tried_at, now, LAUNCHER_RETRY_MS))
		return false;
	tried_at = now;

	if (pg_atomic_exchange_u32(registered, 1))
		return true;

	launcher = process_describe_launcher();
	if (RegisterDynamicBackgroundWorker(&launcher, NULL))
		return true;

	pg_atomic_write_u32(registered, 0);
	return false;
}

static void
stream_touched(Oid result, bool definition_changed)
{
	if (!can_run_workers())
		return;

	for (int i = 0; i < touched_count; i++)
	{
		if (touched[i].stream == result || touched[i].stream == InvalidOid)
		{
			touched[i].definition_changed |= definition_changed;
			return;
		}
	}

	/* With too many to list, one notice stands for all of the database's streams. */
	if (touched_count == TOUCHED_SLOTS)
	{
		while (touched_count > 0)
			definition_changed |= touched[--touched_count].definition_changed;
		result = InvalidOid;
	}

	touched[touched_count++] = (Notice){
		.database = MyDatabaseId,
		.stream = result,
		.definition_changed = definition_changed,
	};
}

/*
 * A rollback rings bells too, since a watermark may have been waiting for this writer. A prepared
 * transaction can end in a session that has never loaded the library, so the launcher watches it.
 */
static void
announce(XactEvent event)
{
	bool rung = false;

	/* The commit must be visible before the bells are read; see bell.c. */
	pg_memory_barrier();

	for (int i = 0; i < touched_count; i++)
	{
		Notice *notice = &touched[i];

		if (event == XACT_EVENT_PREPARE)
		{
			notice->prepared = GetTopTransactionIdIfAny();
			shared_post_notice(notice);
		}
		else if (event == XACT_EVENT_COMMIT && notice->definition_changed)
			shared_post_notice(notice);
		else if (OidIsValid(notice->stream))
			rung |= bell_ring(&worker_shared->bells, MyDatabaseId, notice->stream);
		else
			rung |= bell_ring_all(&worker_shared->bells, MyDatabaseId);
	}

	if (rung && !shared_wake_workers(MyDatabaseId))
		shared_wake_launcher();
	(void) ensure_launcher();
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	if (touched_count == 0 || event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT)
		return;

	announce(event);
	touched_count = 0;
}

/* To ask is a call of the extension, so it starts the launcher if nothing else has. */
static bool
database_served(void)
{
	HeapTuple tuple;
	bool may_serve;

	if (!can_run_workers() || !ensure_launcher() || worker_max_workers == 0)
		return false;

	tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	may_serve = process_may_serve((Form_pg_database) GETSTRUCT(tuple));
	ReleaseSysCache(tuple);

	return may_serve && !worker_shared->starved;
}

/* The worker checks that it is still in that pass when the signal arrives. */
static void
interrupt_pass(Oid result)
{
	if (!can_run_workers())
		return;

	foreach_slot(slot)
	{
		pid_t pid = slot->pid;

		if (pid == 0 || slot->database != MyDatabaseId || slot->stream != result)
			continue;
		slot->interrupted = result;
		pg_write_barrier();
		(void) kill(pid, SIGUSR2);
	}
}

void
worker_init(void)
{
	DefineCustomIntVariable(
		"windowing.max_workers", "Sets the maximum number of processes that run streams' passes.",
		"Databases take turns if there are more of them. Zero stops background passes.",
		&worker_max_workers, 4, 0, WORKER_SLOTS, PGC_SIGHUP, 0, NULL, NULL, NULL);

	worker_hooks.touched = stream_touched;
	worker_hooks.served = database_served;
	worker_hooks.interrupt = interrupt_pass;
	RegisterXactCallback(at_transaction_event, NULL);

	if (process_shared_preload_libraries_in_progress && !IsBinaryUpgrade)
	{
		BackgroundWorker launcher = process_describe_launcher();

		shared_request();
		RegisterBackgroundWorker(&launcher);
	}
}
