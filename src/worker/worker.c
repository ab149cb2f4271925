/*
 * worker.c
 *		A worker's loop: take the database's next job from the timetable, run it, report back.
 *
 * A worker keeps nothing between jobs, so it can leave after any of them, and it does as soon as it
 * is not needed or its slot is.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/memutils.h"

#include "worker/process.h"
#include "worker/timetable.h"

/* How long a worker may stay while others wait. It limits how often processes are started. */
#define TURN MILLISECONDS(250)

static WorkerSlot *my_slot = NULL;

/* The turn begins when the first job is done, so that it is never spent on starting up alone. */
static Instant turn_ends = NEVER;

static void
leave_slot(int code, Datum argument)
{
	my_slot->latch = NULL;
	pg_write_barrier();
	my_slot->pid = 0;
	shared_wake_launcher();
}

/*
 * DROP DATABASE WITH (FORCE) refuses, without waiting, if its user may not signal every process in
 * the database. That right goes by this field, which grants the process itself nothing.
 */
static void
let_database_owner_signal(void)
{
	MyProc->roleId = my_slot->database_owner;
}

/* The request may be for a pass that has ended since. Outside a job, a cancel is ignored. */
static void
handle_interrupt_request(SIGNAL_ARGS)
{
	int saved_errno = errno;

	if (OidIsValid(my_slot->stream) && my_slot->interrupted == my_slot->stream)
		job_interrupt();
	errno = saved_errno;
}

/* Returns false if a new launcher has taken the slot back. */
static bool
enter_slot(WorkerSlot *slot)
{
	uint32 generation;

	memcpy(&generation, MyBgworkerEntry->bgw_extra, sizeof(generation));

	timetable_lock();
	if (slot->state == SLOT_STARTING && slot->generation == generation)
	{
		my_slot = slot;
		on_shmem_exit(leave_slot, 0);
		slot->pid = MyProcPid;
		slot->latch = MyLatch;
		let_database_owner_signal();
	}
	timetable_unlock();

	return my_slot != NULL;
}

static bool
has_idle_colleague(void)
{
	foreach_slot(slot)
	{
		if (slot != my_slot && slot->database == my_slot->database && slot->state == SLOT_IDLE)
			return true;
	}
	return false;
}

/* The slot's next state: busy with "job", idle until "next_due", or leaving. */
static SlotState
choose_state(Instant now, Job *job, Instant *next_due)
{
	if (my_slot->dismissed_at != NEVER || !timetable_has_work(my_slot->database, now))
		return SLOT_LEAVING;

	if (worker_shared->slots_wanted > 0 && now >= turn_ends)
	{
		worker_shared->slots_wanted--;
		return SLOT_LEAVING;
	}

	if (timetable_claim(my_slot, now, job, next_due))
	{
		my_slot->busy_since = now;
		return SLOT_BUSY;
	}
	return has_idle_colleague() ? SLOT_LEAVING : SLOT_IDLE;
}

/* Runs one job or waits for one. Returns false when it is time to leave. */
static bool
serve(void)
{
	Job job;
	Instant next_due = NEVER;
	SlotState state;

	timetable_lock();
	let_database_owner_signal();
	state = my_slot->state = choose_state(process_now(), &job, &next_due);
	timetable_unlock();

	if (state == SLOT_LEAVING)
		return false;

	if (state == SLOT_BUSY)
	{
		my_slot->interrupted = InvalidOid;
		my_slot->stream = job.stream;
		job_run(&job);
		my_slot->stream = InvalidOid;

		timetable_lock();
		timetable_finish(my_slot, process_now(), &job);
		if (job.outdated)
			my_slot->state = SLOT_LEAVING;
		timetable_unlock();
		if (job.outdated)
			return false;
	}

	turn_ends = Min(turn_ends, process_now() + TURN);
	process_sleep_until(next_due);
	return true;
}

void
windowing_worker_main(Datum slot_number)
{
	MemoryContext context;

	(void) shared_attach(ERROR);
	if (!enter_slot(&worker_shared->slots[DatumGetInt32(slot_number)]))
		return;
	pqsignal(SIGUSR2, handle_interrupt_request);
	process_connect(my_slot->database);

	context = AllocSetContextCreate(TopMemoryContext, "windowing worker", ALLOCSET_DEFAULT_SIZES);
	do
	{
		MemoryContextSwitchTo(context);
		MemoryContextReset(context);
	} while (serve());
}
