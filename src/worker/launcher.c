/*
 * launcher.c
 *		Which databases get a worker.
 *
 * The launcher is attached to no database and runs nobody's code, so it is always free to notice
 * that a worker is in a command's way or is needed elsewhere. It looks for streams in every
 * database by sending a worker there. If it is restarted, it adopts the workers that it finds.
 */
#include "postgres.h"

#include <signal.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "worker/process.h"
#include "worker/timetable.h"

/* Nothing wakes us for a new database, a lock on one, or the end of a prepared transaction. */
#define TICK MILLISECONDS(100)
#define IDLE_TICK SECONDS(1)
#define SHORTEST_PREPARED_POLL MILLISECONDS(5)

/* How long a dismissed worker has to finish its pass. The command waits five seconds for it. */
#define GRACE MILLISECONDS(500)

/* A database gets another worker if its passes take this long, or if its jobs wait this long. */
#define LONG_PASS MILLISECONDS(250)
#define LONG_WAIT SECONDS(1)

/* The first field is the sort key, for oid_cmp. */
typedef struct Database
{
	Oid oid;
	Oid owner;
} Database;

typedef struct PendingNotice
{
	Notice notice;
	Instant received;
} PendingNotice;

typedef enum Need
{
	NEED_NONE,
	NEED_SPARE_SLOT, /* it could use a worker that nobody else wants */
	NEED_TURN		 /* another database's worker should make room */
} Need;

/* These are in TopMemoryContext. All else lasts for one round. */
static BackgroundWorkerHandle *handles[WORKER_SLOTS];
static List *databases = NIL;
static List *pending_notices = NIL;

static bool databases_changed = true;

static void
resign(int code, Datum argument)
{
	worker_shared->launcher_latch = NULL;
}

static void
free_slot(WorkerSlot *slot)
{
	BackgroundWorkerHandle **handle = &handles[slot - worker_shared->slots];

	if (*handle != NULL)
		pfree(*handle);
	*handle = NULL;
	slot->state = SLOT_FREE;
	slot->database = InvalidOid;
}

/*
 * Returns false if there is a launcher already. A session may register a second one just after the
 * server has started, before the first has shown itself.
 */
static bool
take_office(void)
{
	bool vacant;

	timetable_lock();
	vacant = worker_shared->launcher_latch == NULL;
	if (vacant)
	{
		on_shmem_exit(resign, 0);
		worker_shared->launcher_latch = MyLatch;
		pg_atomic_write_u32(&worker_shared->launcher_registered, 1);

		/* The last launcher may have taken notices with it. */
		timetable_relist_all(process_now());
	}
	timetable_unlock();

	return vacant;
}

static int
compare_databases(const ListCell *a, const ListCell *b)
{
	return oid_cmp(lfirst(a), lfirst(b));
}

static void
note_databases_changed(Datum argument, int cache, uint32 hash)
{
	databases_changed = true;
}

/* Returns whether they had changed. */
static bool
refresh_databases(void)
{
	MemoryContext context = CurrentMemoryContext;
	Relation catalog;
	SysScanDesc scan;
	HeapTuple tuple;

	AcceptInvalidationMessages();
	if (!databases_changed)
		return false;

	databases_changed = false;
	list_free_deep(databases);
	databases = NIL;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
		Database *database;

		if (!process_may_serve(form))
			continue;

		MemoryContextSwitchTo(TopMemoryContext);
		database = palloc(sizeof(Database));
		database->oid = form->oid;
		database->owner = form->datdba;
		databases = lappend(databases, database);
		MemoryContextSwitchTo(CurTransactionContext);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();

	MemoryContextSwitchTo(context);
	list_sort(databases, compare_databases);
	return true;
}

/* InvalidOid if the database is not one to serve. */
static Oid
owner_of(Oid oid)
{
	ListCell *lc;

	foreach(lc, databases)
	{
		const Database *database = lfirst(lc);

		if (database->oid == oid)
			return database->owner;
	}
	return InvalidOid;
}

static void
publish_databases(Instant now)
{
	Oid *oids = palloc(list_length(databases) * sizeof(Oid));
	ListCell *lc;

	foreach(lc, databases)
		oids[foreach_current_index(lc)] = ((Database *) lfirst(lc))->oid;
	timetable_set_databases(oids, list_length(databases), now);

	foreach_slot(slot)
	{
		if (slot->state != SLOT_FREE && slot->database_owner != owner_of(slot->database))
		{
			slot->database_owner = owner_of(slot->database);
			(void) shared_wake_workers(slot->database);
		}
	}
}

/* Returns whether any were lost. */
static bool
receive_notices(Instant now)
{
	Notice notices[NOTICE_SLOTS];
	bool lost;
	int count = shared_take_notices(notices, &lost);
	MemoryContext context = MemoryContextSwitchTo(TopMemoryContext);

	for (int i = 0; i < count; i++)
	{
		PendingNotice *pending = palloc(sizeof(PendingNotice));

		pending->notice = notices[i];
		pending->received = now;
		pending_notices = lappend(pending_notices, pending);
	}
	MemoryContextSwitchTo(context);

	return lost;
}

/*
 * Returns when to look again at the notices that wait for a prepared transaction: most end at once,
 * and the longer one has lasted, the less a delay matters.
 */
static Instant
apply_notices(Instant now)
{
	Instant next = NEVER;
	ListCell *lc;

	foreach(lc, pending_notices)
	{
		PendingNotice *pending = lfirst(lc);
		const Notice *notice = &pending->notice;

		if (TransactionIdIsValid(notice->prepared) && TransactionIdIsInProgress(notice->prepared))
		{
			next = Min(next, now + Max(SHORTEST_PREPARED_POLL, (now - pending->received) / 4));
			continue;
		}

		if (notice->definition_changed)
			timetable_note_change(notice->database, notice->stream, now);
		else if (OidIsValid(notice->stream))
			(void) bell_ring(&worker_shared->bells, notice->database, notice->stream);
		else
			(void) bell_ring_all(&worker_shared->bells, notice->database);
		(void) shared_wake_workers(notice->database);

		pending_notices = foreach_delete_current(pending_notices, lc);
		pfree(pending);
	}
	return next;
}

/*
 * DROP DATABASE, ALTER DATABASE RENAME or SET TABLESPACE, and CREATE DATABASE for its template,
 * lock the database against new connections and then wait for the old ones to go.
 */
static bool
is_wanted_empty(Oid database)
{
	LOCKTAG tag;
	int holders;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	pfree(GetLockConflicts(&tag, RowExclusiveLock, &holders));
	return holders > 0;
}

/* An adopted worker has no handle. One that has yet to enter its slot will find it taken back. */
static bool
is_gone(const WorkerSlot *slot)
{
	BackgroundWorkerHandle *handle = handles[slot - worker_shared->slots];
	pid_t pid;

	return handle != NULL ? GetBackgroundWorkerPid(handle, &pid) == BGWH_STOPPED : slot->pid == 0;
}

static void
dismiss(WorkerSlot *slot, Instant now)
{
	pid_t pid = slot->pid;

	if (slot->dismissed_at == NEVER)
	{
		slot->dismissed_at = now;
		(void) shared_wake_workers(slot->database);
	}
	else if (now - slot->dismissed_at >= GRACE && pid != 0)
		(void) kill(pid, SIGTERM);
}

/* Returns how many workers there are. */
static int
supervise_workers(Instant now)
{
	int workers = 0;

	foreach_slot(slot)
	{
		if (slot->state == SLOT_FREE)
			continue;

		if (is_gone(slot))
		{
			timetable_end_turn(slot, now);
			(void) shared_wake_workers(slot->database);
			free_slot(slot);
			continue;
		}

		if (is_wanted_empty(slot->database))
			dismiss(slot, now);
		workers++;
	}
	return workers;
}

/* Returns false if the server has no room. The caller has seen that windowing.max_workers does. */
static bool
start_worker(Oid database)
{
	WorkerSlot *slot = worker_shared->slots;
	BackgroundWorker worker;
	MemoryContext context;
	bool registered;

	while (slot->state != SLOT_FREE)
		slot++;
	Assert(slot < worker_shared->slots + WORKER_SLOTS);
	*slot = (WorkerSlot){
		.state = SLOT_STARTING,
		.generation = slot->generation + 1,
		.database = database,
		.database_owner = owner_of(database),
		.dismissed_at = NEVER,
	};

	worker = process_describe_worker(slot);
	context = MemoryContextSwitchTo(TopMemoryContext);
	registered = RegisterDynamicBackgroundWorker(&worker, &handles[slot - worker_shared->slots]);
	MemoryContextSwitchTo(context);

	if (!registered)
		free_slot(slot);
	return registered;
}

/* "share" is the most workers that one database may have. */
static Need
need_of(const Demand *demand, int share, Instant now)
{
	int workers = 0;
	bool all_long = true;

	if (demand->since > now)
		return NEED_NONE;

	foreach_slot(slot)
	{
		if (slot->database != demand->database)
			continue;
		if (slot->state != SLOT_BUSY)
		{
			/* It may not know yet: a colleague can have listed a new stream, for one. */
			(void) shared_wake_workers(slot->database);
			return NEED_NONE;
		}
		all_long &= now - slot->busy_since >= LONG_PASS;
		workers++;
	}

	if (workers >= share || is_wanted_empty(demand->database))
		return NEED_NONE;
	if (all_long)
		return NEED_TURN;
	return now - demand->since >= LONG_WAIT ? NEED_SPARE_SLOT : NEED_NONE;
}

/* A pass cannot be preempted, so one database's long ones must leave a worker for the others. */
static int
share_of_workers(List *demands)
{
	int with_streams = 0;
	ListCell *lc;

	foreach(lc, demands)
		with_streams += ((Demand *) lfirst(lc))->has_streams;
	return with_streams > 1 && worker_max_workers > 2 ? worker_max_workers - 1 : worker_max_workers;
}

static int
compare_demands(const ListCell *a, const ListCell *b)
{
	Instant a_since = ((Demand *) lfirst(a))->since;
	Instant b_since = ((Demand *) lfirst(b))->since;

	return (a_since > b_since) - (a_since < b_since);
}

/* The first workers to finish both a turn and a job will go, so a long pass delays nobody. */
static void
ask_for_slots(int wanted)
{
	foreach_slot(slot) wanted -= slot->state == SLOT_LEAVING;
	worker_shared->slots_wanted = Max(wanted, 0);

	foreach_slot(slot)
	{
		if (wanted > 0 && slot->state == SLOT_IDLE)
			(void) shared_wake_workers(slot->database);
	}
}

/* Gives the free slots to the databases that have waited longest, and asks for more if need be. */
static void
assign_workers(List *demands, int workers, Instant now)
{
	int share = share_of_workers(demands);
	int waiting = 0;
	bool server_full = false;
	ListCell *lc;

	list_sort(demands, compare_demands);
	for (Need need = NEED_TURN; need > NEED_NONE; need--)
	{
		foreach(lc, demands)
		{
			const Demand *demand = lfirst(lc);

			if (waiting >= WORKER_SLOTS || need_of(demand, share, now) != need)
				continue;

			if (workers < worker_max_workers && !server_full)
			{
				server_full = !start_worker(demand->database);
				if (!server_full)
				{
					workers++;
					continue;
				}
			}
			waiting += need == NEED_TURN;
		}
	}

	worker_shared->starved = server_full && workers == 0;
	ask_for_slots(waiting + Max(workers - worker_max_workers, 0));
}

/* Returns when the next round is due. */
static Instant
run_round(void)
{
	Instant now = process_now();
	bool notices_lost = receive_notices(now);
	bool refreshed = refresh_databases(); /* second, to know every database that a notice names */
	Instant next;
	List *demands;
	int workers;

	timetable_lock();
	now = process_now();
	if (refreshed)
		publish_databases(now);
	if (notices_lost)
		timetable_relist_all(now);
	workers = supervise_workers(now);
	next = apply_notices(now);
	demands = timetable_demands(now);
	assign_workers(demands, workers, now);
	timetable_unlock();

	return Min(next, now + (workers > 0 || demands != NIL ? TICK : IDLE_TICK));
}

void
windowing_launcher_main(Datum argument)
{
	MemoryContext context;

	(void) shared_attach(ERROR);
	if (!take_office())
		return;
	process_connect(InvalidOid);
	CacheRegisterSyscacheCallback(DATABASEOID, note_databases_changed, 0);

	context = AllocSetContextCreate(TopMemoryContext, "windowing launcher", ALLOCSET_DEFAULT_SIZES);
	for (;;)
	{
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
		process_sleep_until(run_round());
	}
}
