/*
 * process.c
 *		What the launcher and the workers have in common: how they start, and how they wait.
 *
 * They wait only in process_sleep_until, which answers everything the server asks of a process.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "portability/instr_time.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/pmsignal.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "compat.h"
#include "worker/process.h"

#define LONGEST_SLEEP SECONDS(60)

/* Defaults that are meant for people's sessions, and would break a pass or make it unsafe. */
static const struct
{
	const char *name;
	const char *value;
} fixed_settings[] = {
	{"default_transaction_deferrable", "off"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"exit_on_error", "off"},
	{"lock_timeout", "0"},
	{"max_parallel_workers_per_gather", "0"},
	{"role", "none"},
	{"row_security", "on"},
	{"search_path", "pg_catalog, pg_temp"},
	{"statement_timeout", "0"},
	{"transaction_timeout", "0"},
};

static BackgroundWorker
describe(const char *type, const char *function)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_library_name = "$libdir/windowing",
	};

	strlcpy(process.bgw_function_name, function, sizeof(process.bgw_function_name));
	strlcpy(process.bgw_type, type, sizeof(process.bgw_type));
	strlcpy(process.bgw_name, type, sizeof(process.bgw_name));
	return process;
}

BackgroundWorker
process_describe_launcher(void)
{
	BackgroundWorker launcher = describe("windowing launcher", "windowing_launcher_main");

	launcher.bgw_restart_time = 1;
	return launcher;
}

BackgroundWorker
process_describe_worker(const WorkerSlot *slot)
{
	BackgroundWorker worker = describe("windowing worker", "windowing_worker_main");

	snprintf(worker.bgw_name, sizeof(worker.bgw_name), "windowing worker for database %u",
			 slot->database);
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_notify_pid = MyProcPid;
	worker.bgw_main_arg = Int32GetDatum(slot - worker_shared->slots);
	memcpy(worker.bgw_extra, &slot->generation, sizeof(slot->generation));
	return worker;
}

bool
process_may_serve(Form_pg_database database)
{
	return database->datallowconn && !database->datistemplate &&
		   database->datconnlimit != DATCONNLIMIT_INVALID_DB;
}

/* Connects as the bootstrap superuser; with InvalidOid, to the shared catalogs alone. */
void
process_connect(Oid database)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	for (size_t i = 0; i < lengthof(fixed_settings); i++)
	{
		/* Not every version has them all. */
		if (GetConfigOption(fixed_settings[i].name, true, false) != NULL)
			SetConfigOption(fixed_settings[i].name, fixed_settings[i].value, PGC_SUSET,
							PGC_S_OVERRIDE);
	}
	SetConfigOption("application_name", MyBgworkerEntry->bgw_type, PGC_SUSET, PGC_S_OVERRIDE);

	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
}

Instant
process_now(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_MICROSEC(now);
}

/* May return early. A time that has passed means no wait, but signals are still attended to. */
void
process_sleep_until(Instant until)
{
	Instant wait = Min(until - process_now(), LONGEST_SLEEP);

	if (wait > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (wait + MILLISECONDS(1) - 1) / MILLISECONDS(1), PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
	else if (!PostmasterIsAlive())
		proc_exit(1);

	/* As in an idle session, there is nothing to cancel. */
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();

	if (catchupInterruptPending)
		ProcessCatchupInterrupt();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}
