/*
 * lock_wait.c
 *		Waiting for locks in such a way that the application's transactions come first.
 *
 * No order of locks can prevent a deadlock with an application, which takes them in any order, and
 * our work runs users' functions and triggers, which may lock anything. So we give way instead.
 *
 * The server ends a deadlock by failing the process that finds it, and each process looks only
 * once, after deadlock_timeout. Under lock_wait_watch a timer has us look much sooner, and again
 * and again, so that we are the one that fails.
 *
 * lock_wait_retry hides that failure from the user. It rolls the work back, which frees its locks,
 * waits for the lock that was in the way while it holds no other, and starts the work again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "support/lock_wait.h"
#include "support/managed.h"

#define TICK_MS 10

/* How often we look for a deadlock within one deadlock_timeout. */
#define CHECKS_PER_TIMEOUT 10

/*
 * How long the first attempt of GIVE_WAY_IF_BLOCKED waits for a lock. It doubles with each attempt,
 * or two tables that are never idle could keep the work from ever having both.
 */
#define FIRST_PATIENCE_MS (2 * TICK_MS)

/*
 * Transactions that always overlap, and take two of our locks in both orders, leave no moment at
 * which we could have both. After this many deadlocks the user gets the error.
 */
#define MAX_DEADLOCKS 50

/*
 * On a busy machine our timeout can strike when the lock has just been granted, before the timer has seen
 * the wait. That looks like a user's NOWAIT, so it is tried again only this many times.
 */
#define MAX_UNSEEN_WAITS 3

typedef struct Wait
{
	LOCKTAG tag;
	LOCKMODE mode; /* NoLock if there was no wait */
} Wait;

typedef struct LockAttempt
{
	LockingWork work;
	void *argument;
	int patience_ms; /* 0 to leave lock_timeout as it is */
	Wait blocker;	 /* what the attempt before this one gave way to */
	int deadlocks;
	int unseen_waits;
} LockAttempt;

static bool watching;
static const LockAttempt *current_attempt;

/* The timer's handler writes these. */
static volatile Wait last_wait;
static volatile int unchecked_ms;

/* Runs in a signal handler. A lock that is granted meanwhile costs at most a needless wait. */
static void
tick(void)
{
	const LOCK *lock;

	/* A FATAL error skips PG_FINALLY, so the timer runs on after the process has given up MyProc. */
	if (proc_exit_inprogress)
		return;

	lock = ((volatile PGPROC *) MyProc)->waitLock;
	if (lock == NULL)
		return;
	last_wait = (Wait){lock->tag, MyProc->waitLockMode};
	unchecked_ms += TICK_MS;
	if (unchecked_ms >= DeadlockTimeout / CHECKS_PER_TIMEOUT)
	{
		unchecked_ms = 0;
		CheckDeadLockAlert();
	}
}

static void
set_until_level_ends(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}

/* Runs the work. If it gets into a deadlock, it is the work that fails. */
void
lock_wait_watch(LockingWork work, void *argument)
{
	static TimeoutId timer = MAX_TIMEOUTS;
	int level;

	if (watching)
	{
		work(argument);
		return;
	}
	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, tick);

	/* The server would log a line for each look. */
	level = NewGUCNestLevel();
	set_until_level_ends("log_lock_waits", "off");

	watching = true;
	enable_timeout_every(timer, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TICK_MS),
						 TICK_MS);
	PG_TRY();
	{
		work(argument);
	}
	PG_FINALLY();
	{
		disable_timeout(timer, false);
		watching = false;
	}
	PG_END_TRY();
	AtEOXact_GUC(true, level);
}

/* A relation's lock is kept, as the work will ask for it again. Others stand for a row's holder. */
static void
wait_for(const Wait *wait)
{
	if (wait->tag.locktag_type == LOCKTAG_RELATION)
		LockRelationOid(wait->tag.locktag_field2, wait->mode);
	else
	{
		(void) LockAcquire(&wait->tag, wait->mode, false, false);
		(void) LockRelease(&wait->tag, wait->mode, false);
	}
}

static void
run_attempt(const LockAttempt *attempt)
{
	int level = NewGUCNestLevel();

	set_until_level_ends("exit_on_error", "off");
	if (attempt->patience_ms > 0)
		set_until_level_ends("lock_timeout", psprintf("%d", attempt->patience_ms));
	lock_wait_watch(attempt->work, attempt->argument);
	AtEOXact_GUC(true, level);
}

static bool
gave_way(LockAttempt *attempt, const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE && attempt->patience_ms > 0)
		return last_wait.mode != NoLock || attempt->unseen_waits++ < MAX_UNSEEN_WAITS;
	return error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED && last_wait.mode != NoLock;
}

/* Returns false if it gave way, and has been rolled back. */
static bool
try_attempt(LockAttempt *attempt)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;
	volatile bool started = false;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		/* This wait is an ordinary one, under the user's own lock_timeout. */
		if (attempt->blocker.mode != NoLock)
			wait_for(&attempt->blocker);

		started = true;
		last_wait.mode = NoLock;
		current_attempt = attempt;
		run_attempt(attempt);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	current_attempt = NULL;
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error == NULL)
		return true;
	attempt->deadlocks += error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
	if (!started || !gave_way(attempt, error) || attempt->deadlocks == MAX_DEADLOCKS)
		ReThrowError(error);
	FreeErrorData(error);
	attempt->blocker = last_wait;

	/* The writers that we held up all start at once, and would catch our next attempt in the same way. */
	if (attempt->deadlocks > 0)
		(void) WaitLatch(NULL, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 (long) attempt->deadlocks * TICK_MS, PG_WAIT_EXTENSION);
	return false;
}

/*
 * Runs the work in a subtransaction, again if it gives way. So it must start from its argument each
 * time, and should take the locks that it knows of before it does anything slow.
 */
void
lock_wait_retry(GiveWay when, LockingWork work, void *argument)
{
	LockAttempt attempt = {work, argument};
	int patience_ms = FIRST_PATIENCE_MS;

	/* Only the outermost call can free all the locks that we hold. */
	if (current_attempt != NULL)
	{
		work(argument);
		return;
	}

	do
	{
		bool user_is_quicker = LockTimeout > 0 && LockTimeout <= patience_ms;

		CHECK_FOR_INTERRUPTS();
		attempt.patience_ms = when == GIVE_WAY_IF_BLOCKED && !user_is_quicker ? patience_ms : 0;
		patience_ms = Min(patience_ms, INT_MAX / 2) * 2;
	} while (!try_attempt(&attempt));
}

/*
 * To parse a query is to lock its tables weakly. If we waited for a stronger lock on one, and a
 * writer then asked to TRUNCATE it, the server would fail that writer at once. So a first attempt
 * does not wait here at all.
 */
static void
take_relation(Oid relation, LOCKMODE mode)
{
	const LockAttempt *attempt = current_attempt;
	Wait wait = {.mode = mode};

	if (attempt == NULL || attempt->patience_ms == 0 || attempt->blocker.mode != NoLock)
		LockRelationOid(relation, mode);
	else if (!ConditionalLockRelationOid(relation, mode))
	{
		SET_LOCKTAG_RELATION(wait.tag, MyDatabaseId, relation);
		last_wait = wait;
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not obtain lock on relation \"%s\"", get_rel_name(relation)));
	}
}

/* Locks a table and its partitions, which can be written without any lock on the table itself. */
void
lock_wait_take_table(Oid table, LOCKMODE mode)
{
	ListCell *lc;

	check_stack_depth();
	take_relation(table, mode);
	if (!managed_is_divided(table))
		return;
	foreach(lc, find_inheritance_children(table, NoLock))
		lock_wait_take_table(lfirst_oid(lc), mode);
}
