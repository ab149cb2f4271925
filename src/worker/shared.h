/*
 * shared.h
 *		The fixed shared memory of the launcher, the workers and the sessions that wake them.
 */
#ifndef WINDOWING_SHARED_H
#define WINDOWING_SHARED_H

#include "port/atomics.h"
#include "storage/dsm.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/spin.h"

#include "worker/bell.h"

/* The upper bound of windowing.max_workers. */
#define WORKER_SLOTS 64
#define NOTICE_SLOTS 64

/* Microseconds on the monotonic clock, so that setting the wall clock back stalls nothing. */
typedef int64 Instant;

#define NEVER PG_INT64_MAX
#define MILLISECONDS(n) (INT64CONST(1000) * (n))
#define SECONDS(n) (INT64CONST(1000000) * (n))

typedef enum SlotState
{
	SLOT_FREE,
	SLOT_STARTING,
	SLOT_IDLE,
	SLOT_BUSY,
	SLOT_LEAVING /* of its own accord; a process that ends in any other state has failed */
} SlotState;

/* The launcher takes and frees a slot. In between, the worker keeps its state. */
typedef struct WorkerSlot
{
	SlotState state;
	uint32 generation; /* tells a worker that starts late that the slot is no longer its own */
	Oid database;
	Oid database_owner;
	Instant busy_since;
	Instant dismissed_at; /* when it was told to get out of a command's way, or NEVER */

	/* Read and written without the lock: see interrupt_pass in wake.c. */
	volatile Oid stream;	  /* whose pass it is running, or InvalidOid */
	volatile Oid interrupted; /* the stream whose pass a session wants rolled back */

	/* The worker clears these as it exits, without the lock. */
	pid_t pid;
	Latch *latch;
} WorkerSlot;

/* A session's message to the launcher. */
typedef struct Notice
{
	Oid database;
	Oid stream;				/* InvalidOid for all of them */
	TransactionId prepared; /* if valid, the notice takes effect when this transaction ends */
	bool definition_changed;
} Notice;

typedef struct WorkerShared
{
	/* Once it is registered, the postmaster keeps the launcher running. */
	pg_atomic_uint32 launcher_registered;

	/*
	 * Only the launcher and the workers take this lock, so no writer can wait for it. Sessions
	 * read these fields without it, where a stale value costs a needless wake-up or a late one.
	 */
	LWLock lock;
	Latch *launcher_latch;
	bool starved;	  /* the server has no room for even one worker */
	int slots_wanted; /* how many workers should end their turn */
	WorkerSlot slots[WORKER_SLOTS];
	dsm_handle timetable;

	slock_t notice_mutex;
	bool notices_lost; /* a changed definition did not fit */
	int notice_count;
	Notice notices[NOTICE_SLOTS];

	Bells bells;
} WorkerShared;

extern WorkerShared *worker_shared;
extern int worker_max_workers;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument names a new variable */
#define foreach_slot(slot)                                                                         \
	for (WorkerSlot *slot = worker_shared->slots; slot < worker_shared->slots + WORKER_SLOTS;      \
		 slot++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern void shared_request(void);
extern bool shared_attach(int elevel);

extern void shared_wake_launcher(void);
extern bool shared_wake_workers(Oid database);

extern void shared_post_notice(const Notice *notice);
extern int shared_take_notices(Notice notices[NOTICE_SLOTS], bool *lost);

#endif /* WINDOWING_SHARED_H */
