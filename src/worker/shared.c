/*
 * shared.c
 *		The fixed shared memory of the launcher, the workers and the sessions that wake them.
 *
 * Unless the library is preloaded, this comes out of the 100 kB that the server keeps spare, so it
 * must stay small. What grows with the number of streams is in the timetable.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

#include "worker/shared.h"

#define SHARED_NAME "windowing"

StaticAssertDecl(sizeof(WorkerShared) <= 16 * 1024, "WorkerShared must fit in spare shared memory");

WorkerShared *worker_shared = NULL;

static shmem_request_hook_type previous_request_hook = NULL;

static void
request_space(void)
{
	if (previous_request_hook)
		previous_request_hook();
	RequestAddinShmemSpace(sizeof(WorkerShared));
}

/* Reserves the memory while the library is being preloaded. */
void
shared_request(void)
{
	previous_request_hook = shmem_request_hook;
	shmem_request_hook = request_space;
}

static void
find_or_create(void)
{
	bool found;
	WorkerShared *shared = ShmemInitStruct(SHARED_NAME, sizeof(WorkerShared), &found);

	if (!found)
	{
		memset(shared, 0, sizeof(WorkerShared));
		pg_atomic_init_u32(&shared->launcher_registered, 0);
		LWLockInitialize(&shared->lock, LWLockNewTrancheId());
		shared->timetable = DSM_HANDLE_INVALID;
		SpinLockInit(&shared->notice_mutex);
		bell_init(&shared->bells);
	}
	LWLockRegisterTranche(shared->lock.tranche, SHARED_NAME);
	worker_shared = shared;
}

/*
 * Sets worker_shared, or reports at "elevel" why it cannot: the spare memory is used up, or another
 * build of the library has laid it out differently.
 */
bool
shared_attach(int elevel)
{
	MemoryContext context = CurrentMemoryContext;
	ErrorData *volatile error = NULL;
	uint32 holdoff;

	if (worker_shared != NULL)
		return true;

	/* No subtransaction is needed: these errors leave nothing held but the lock taken here. */
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	holdoff = InterruptHoldoffCount;
	PG_TRY();
	{
		find_or_create();
	}
	PG_CATCH();
	{
		InterruptHoldoffCount = holdoff;
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	LWLockRelease(AddinShmemInitLock);

	if (error != NULL)
		ereport(elevel, errcode(error->sqlerrcode),
				errmsg("windowing cannot run passes in the background: %s", error->message),
				errhint("Add windowing to shared_preload_libraries and restart the server."));
	return error == NULL;
}

/* A process's latch outlives it, so one that has just been given up is still safe to set. */
static bool
set_latch(Latch *volatile *field)
{
	Latch *latch = *field;

	if (latch != NULL)
		SetLatch(latch);
	return latch != NULL;
}

void
shared_wake_launcher(void)
{
	set_latch(&worker_shared->launcher_latch);
}

/* Returns whether the database had any worker to wake. */
bool
shared_wake_workers(Oid database)
{
	bool woken = false;

	foreach_slot(slot)
	{
		if (slot->database == database)
			woken |= set_latch(&slot->latch);
	}
	return woken;
}

/* Never waits for room. Rows whose notice is lost are found by their stream's slow poll. */
void
shared_post_notice(const Notice *notice)
{
	SpinLockAcquire(&worker_shared->notice_mutex);
	if (worker_shared->notice_count < NOTICE_SLOTS)
		worker_shared->notices[worker_shared->notice_count++] = *notice;
	else if (notice->definition_changed)
		worker_shared->notices_lost = true;
	SpinLockRelease(&worker_shared->notice_mutex);

	shared_wake_launcher();
}

/* Empties the queue into "notices" and returns their number. */
int
shared_take_notices(Notice notices[NOTICE_SLOTS], bool *lost)
{
	int count;

	SpinLockAcquire(&worker_shared->notice_mutex);
	count = worker_shared->notice_count;
	memcpy(notices, worker_shared->notices, count * sizeof(Notice));
	*lost = worker_shared->notices_lost;
	worker_shared->notice_count = 0;
	worker_shared->notices_lost = false;
	SpinLockRelease(&worker_shared->notice_mutex);

	return count;
}
