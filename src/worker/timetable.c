/*
 * timetable.c
 *		What is due in each database, and when it is tried again.
 *
 * The timetable is one array in dynamic shared memory, sorted by database and stream. Each
 * database's entries begin with the job that lists its streams. It is shared so that periods and
 * back-offs outlast a worker's turn, and so that several workers can serve one database.
 *
 * The job that has been due longest runs next, and no job is due again before it has finished, so
 * none can starve another.
 *
 * A stream whose pass has found nothing to do "sleeps", whatever its period: until its bell rings, or the clock
 * brings it work.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "common/int.h"
#include "storage/shmem.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "worker/timetable.h"

/* Commits announce new rows and definitions. These polls catch the announcements that are lost. */
#define SLOW_POLL SECONDS(5)
#define SLOW_POLL_FOR_EACH_STREAM MILLISECONDS(50)
#define SLOW_POLL_WITHOUT_STREAMS SECONDS(300)
#define LONGEST_SLEEP SECONDS(300)

/* A stream that runs on commit rests this long after a pass, so that busy writers share one. */
#define REST MILLISECONDS(5)
#define POLL_WITHOUT_BELL MILLISECONDS(100)

#define FIRST_RETRY_IF_FAILED SECONDS(1)
#define LAST_RETRY_IF_FAILED SECONDS(60)
#define FIRST_RETRY_IF_BLOCKED MILLISECONDS(10)
#define LAST_RETRY_IF_BLOCKED SECONDS(1)
#define BLOCKS_BEFORE_REPORT 32

#define SHORTEST_LOCK_TIMEOUT MILLISECONDS(100)
#define LONGEST_LOCK_TIMEOUT SECONDS(10)

#define FIRST_CAPACITY 64
#define UNCLAIMED (-1)

typedef struct TimetableEntry
{
	Oid database;
	Oid stream;
	int64 every;
	Instant due;		/* while it is claimed, NEVER unless its definition changes */
	Instant not_before; /* how far a commit can bring "due" forward */
	Instant turn_ended; /* of a listing: when a worker last left the database */
	int64 lock_timeout;
	Pace pace;
	int claimed_by; /* a slot's number */
	uint32 failures;
	uint32 blocks;
	bool listening; /* its bell was armed for the last pass */
} TimetableEntry;

typedef struct Timetable
{
	int count;
	int capacity;
	TimetableEntry entries[FLEXIBLE_ARRAY_MEMBER];
} Timetable;

static dsm_segment *segment = NULL;
static Timetable *timetable = NULL;

#define ENTRIES_END (timetable->entries + timetable->count)

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument names a new variable */
#define foreach_entry(entry, oid)                                                                  \
	for (TimetableEntry *entry = seek(oid, LISTING_JOB);                                           \
		 entry < ENTRIES_END && entry->database == (oid); entry++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void
use_segment(dsm_segment *new_segment)
{
	if (segment != NULL)
		dsm_detach(segment);
	dsm_pin_mapping(new_segment);
	segment = new_segment;
	timetable = dsm_segment_address(segment);
}

/* Moves the timetable to a new segment. Other processes follow when they next take the lock. */
static void
allocate(int capacity)
{
	dsm_segment *new_segment = dsm_create(
		add_size(offsetof(Timetable, entries), mul_size(capacity, sizeof(TimetableEntry))), 0);
	Timetable *new_timetable = dsm_segment_address(new_segment);

	dsm_pin_segment(new_segment);
	new_timetable->capacity = capacity;
	new_timetable->count = 0;
	if (timetable != NULL)
	{
		new_timetable->count = timetable->count;
		memcpy(new_timetable->entries, timetable->entries,
			   timetable->count * sizeof(TimetableEntry));
		dsm_unpin_segment(worker_shared->timetable);
	}
	worker_shared->timetable = dsm_segment_handle(new_segment);
	use_segment(new_segment);
}

void
timetable_lock(void)
{
	LWLockAcquire(&worker_shared->lock, LW_EXCLUSIVE);

	if (worker_shared->timetable == DSM_HANDLE_INVALID)
		allocate(FIRST_CAPACITY);
	else if (segment == NULL || dsm_segment_handle(segment) != worker_shared->timetable)
	{
		dsm_segment *current = dsm_attach(worker_shared->timetable);

		if (current == NULL)
			elog(ERROR, "could not attach to the timetable");
		use_segment(current);
	}
}

void
timetable_unlock(void)
{
	LWLockRelease(&worker_shared->lock);
}

/* Where the entry is, or would be. */
static TimetableEntry *
seek(Oid database, Oid stream)
{
	TimetableEntry *low = timetable->entries;
	TimetableEntry *high = ENTRIES_END;

	Assert(LWLockHeldByMe(&worker_shared->lock));
	while (low < high)
	{
		TimetableEntry *middle = low + (high - low) / 2;

		if (middle->database < database ||
			(middle->database == database && middle->stream < stream))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static TimetableEntry *
find(Oid database, Oid stream)
{
	TimetableEntry *entry = seek(database, stream);

	return entry < ENTRIES_END && entry->database == database && entry->stream == stream ? entry
																						 : NULL;
}

/* A new entry is due at once. Adding one moves the others. */
static TimetableEntry *
find_or_add(Oid database, Oid stream, Instant now)
{
	TimetableEntry *entry = find(database, stream);

	if (entry != NULL)
		return entry;
	if (timetable->count == timetable->capacity)
		allocate(timetable->capacity * 2);

	entry = seek(database, stream);
	memmove(entry + 1, entry, (ENTRIES_END - entry) * sizeof(TimetableEntry));
	timetable->count++;
	*entry = (TimetableEntry){
		.database = database,
		.stream = stream,
		.due = now,
		.lock_timeout = SHORTEST_LOCK_TIMEOUT,
		.claimed_by = UNCLAIMED,
	};
	return entry;
}

/* A stream that runs on commit may take the place of one that has a period to fall back on. */
static bool
start_listening(const TimetableEntry *entry)
{
	Bells *bells = &worker_shared->bells;

	for (int place = 0; !bell_arm(bells, entry->database, entry->stream); place++)
	{
		Oid database = entry->database;
		Oid stream = entry->stream;
		const TimetableEntry *other;

		if (entry->every > 0 || place == BELLS_PER_BUCKET)
			return false;
		bell_neighbour(bells, place, &database, &stream);
		other = find(database, stream);
		if (other != NULL && other->every > 0)
			(void) bell_ring(bells, database, stream);
	}
	return true;
}

static void
stop_listening(TimetableEntry *entry)
{
	if (entry->listening)
		(void) bell_ring(&worker_shared->bells, entry->database, entry->stream);
	entry->listening = false;
}

/* The next entry takes its place. */
static void
remove_entry(TimetableEntry *entry)
{
	stop_listening(entry);
	timetable->count--;
	memmove(entry, entry + 1, (ENTRIES_END - entry) * sizeof(TimetableEntry));
}

static bool
contains(const Oid *sorted, int count, Oid oid)
{
	return bsearch(&oid, sorted, count, sizeof(Oid), oid_cmp) != NULL;
}

static bool
has_streams(const TimetableEntry *listing)
{
	return listing + 1 < ENTRIES_END && listing[1].database == listing->database;
}

static int
slot_number(const WorkerSlot *slot)
{
	return slot - worker_shared->slots;
}

static Instant
later(Instant instant, int64 delay)
{
	Instant sum;

	return pg_add_s64_overflow(instant, delay, &sum) ? NEVER : sum;
}

static int64
back_off(uint32 attempts, int64 first, int64 last)
{
	return Min(first << Min(attempts - 1, 16), last);
}

/* Makes the entry due at once, whatever its past. */
static void
start_afresh(TimetableEntry *entry, Instant now)
{
	entry->due = Min(entry->due, now);
	entry->failures = 0;
	entry->blocks = 0;
}

/* Gives up a claim. A change of definition in the meantime keeps the entry due. */
static void
release(TimetableEntry *entry, Instant due, Instant not_before)
{
	entry->claimed_by = UNCLAIMED;
	entry->due = Min(entry->due, due);
	entry->not_before = not_before;
}

static void
release_failed(TimetableEntry *entry, Instant now)
{
	Instant retry = now + back_off(++entry->failures, FIRST_RETRY_IF_FAILED, LAST_RETRY_IF_FAILED);

	entry->blocks = 0;
	pace_slow_down(&entry->pace);
	release(entry, retry, retry);
}

/*
 * The next try waits for a lock as long as this one worked before it met one. A table that is
 * locked from the start then costs little, and a backfill is not thrown away time after time.
 */
static void
release_blocked(TimetableEntry *entry, Instant started, Instant now)
{
	Instant retry = now + back_off(++entry->blocks, FIRST_RETRY_IF_BLOCKED, LAST_RETRY_IF_BLOCKED);
	int64 worked = now - started - entry->lock_timeout;

	entry->lock_timeout = Max(SHORTEST_LOCK_TIMEOUT, Min(worked, LONGEST_LOCK_TIMEOUT));
	release(entry, retry, retry);
}

/* Streams that were created together do not all wake together. */
static int64
longest_sleep(const TimetableEntry *entry)
{
	return LONGEST_SLEEP - murmurhash32(entry->stream) % (LONGEST_SLEEP / 2);
}

static Instant
next_pass(const TimetableEntry *entry, const ScheduledPass *pass, Instant started, Instant now)
{
	bool sleeps = entry->listening && pass->may_sleep;
	int64 wait = sleeps ? longest_sleep(entry) : entry->listening ? SLOW_POLL : POLL_WITHOUT_BELL;
	int64 until_revisit;

	if (pass->more)
		return now;
	if (pg_sub_s64_overflow(pass->revisit_at, GetCurrentTimestamp(), &until_revisit))
		until_revisit = 0;
	wait = Min(wait, until_revisit);
	if (entry->every > 0)
		return Max(later(started, entry->every), sleeps ? now + Max(wait, 0) : now);
	return now + Max(REST, wait);
}

static void
release_done(TimetableEntry *entry, const Job *job, Instant started, Instant now)
{
	Instant due;

	if (entry->stream != LISTING_JOB)
		due = next_pass(entry, &job->pass, started, now);
	else if (job->streams == NIL)
		due = now + SLOW_POLL_WITHOUT_STREAMS;
	else
		due = now + Max(SLOW_POLL, list_length(job->streams) * SLOW_POLL_FOR_EACH_STREAM);

	entry->failures = 0;
	entry->blocks = 0;
	entry->lock_timeout = SHORTEST_LOCK_TIMEOUT;
	entry->pace = job->pass.pace;
	release(entry, due, entry->every > 0 ? later(started, entry->every) : now + REST);
}

static void
set_streams(Oid database, List *streams, Instant now)
{
	Oid *listed = palloc(list_length(streams) * sizeof(Oid));
	int count = 0;
	ListCell *lc;

	foreach(lc, streams)
	{
		const ScheduledStream *stream = lfirst(lc);
		TimetableEntry *entry = find_or_add(database, stream->result, now);

		if (entry->every != stream->every)
		{
			entry->every = stream->every;
			stop_listening(entry);
			start_afresh(entry, now);
		}
		listed[count++] = stream->result;
	}

	qsort(listed, count, sizeof(Oid), oid_cmp);
	for (TimetableEntry *entry = seek(database, LISTING_JOB) + 1;
		 entry < ENTRIES_END && entry->database == database;)
	{
		if (contains(listed, count, entry->stream))
			entry++;
		else
			remove_entry(entry);
	}
}

/* The database's unclaimed entry that is due first, once its bells have been heard. */
static TimetableEntry *
first_due(Oid database, Instant now)
{
	TimetableEntry *first = NULL;

	foreach_entry(entry, database)
	{
		if (entry->claimed_by != UNCLAIMED)
			continue;
		if (entry->listening && !bell_is_armed(&worker_shared->bells, database, entry->stream))
			entry->due = Min(entry->due, Max(now, entry->not_before));
		if (first == NULL || entry->due < first->due)
			first = entry;
	}
	return first;
}

/* Makes these the databases that are served. A new one is due to have its streams listed. */
void
timetable_set_databases(const Oid *sorted, int count, Instant now)
{
	Assert(LWLockHeldByMe(&worker_shared->lock));
	for (TimetableEntry *entry = timetable->entries; entry < ENTRIES_END;)
	{
		if (contains(sorted, count, entry->database))
			entry++;
		else
			remove_entry(entry);
	}
	for (int i = 0; i < count; i++)
		(void) find_or_add(sorted[i], LISTING_JOB, now);
}

/* Some definition may have changed, in any database. */
void
timetable_relist_all(Instant now)
{
	Assert(LWLockHeldByMe(&worker_shared->lock));
	for (TimetableEntry *entry = timetable->entries; entry < ENTRIES_END; entry++)
	{
		if (entry->stream == LISTING_JOB)
			start_afresh(entry, now);
	}
}

/* The stream has been created, changed or dropped; with InvalidOid, any of them may have been. */
void
timetable_note_change(Oid database, Oid stream, Instant now)
{
	foreach_entry(entry, database)
	{
		if (entry->stream == LISTING_JOB || entry->stream == stream || !OidIsValid(stream))
			start_afresh(entry, now);
	}
}

/* A list of Demands. */
List *
timetable_demands(Instant now)
{
	List *demands = NIL;

	Assert(LWLockHeldByMe(&worker_shared->lock));
	for (TimetableEntry *listing = timetable->entries; listing < ENTRIES_END; listing++)
	{
		TimetableEntry *first;
		Demand *demand;

		if (listing->stream != LISTING_JOB || (!has_streams(listing) && listing->due > now))
			continue;

		/* A database whose worker has failed as a whole waits for that back-off. */
		first = listing->failures > 0 ? listing : first_due(listing->database, now);

		/* One that has just had a turn goes to the back, however far behind it is. */
		demand = palloc(sizeof(Demand));
		demand->database = listing->database;
		demand->has_streams = has_streams(listing);
		demand->since = first != NULL ? Max(first->due, listing->turn_ended) : NEVER;
		demands = lappend(demands, demand);
	}
	return demands;
}

/*
 * The slot's process is gone. If it did not mean to go, both the job it had and its database back
 * off, so that a worker that cannot even connect is not started in a tight loop.
 */
void
timetable_end_turn(const WorkerSlot *slot, Instant now)
{
	Assert(LWLockHeldByMe(&worker_shared->lock));
	foreach_entry(entry, slot->database)
	{
		if (entry->stream == LISTING_JOB)
			entry->turn_ended = now;

		if (entry->claimed_by == slot_number(slot))
			release_failed(entry, now);
		else if (entry->stream == LISTING_JOB && entry->claimed_by == UNCLAIMED &&
				 slot->state != SLOT_LEAVING)
		{
			entry->due = NEVER;
			release_failed(entry, now);
		}
	}
}

/* Is there a reason for a worker to stay? */
bool
timetable_has_work(Oid database, Instant now)
{
	const TimetableEntry *listing = find(database, LISTING_JOB);

	return listing != NULL && (has_streams(listing) || listing->due <= now);
}

/* Takes the next job of the slot's database, or else says when one will be due. */
bool
timetable_claim(const WorkerSlot *slot, Instant now, Job *job, Instant *next_due)
{
	TimetableEntry *entry = first_due(slot->database, now);

	*next_due = entry != NULL ? entry->due : NEVER;
	if (entry == NULL || entry->due > now)
		return false;

	entry->claimed_by = slot_number(slot);
	entry->due = NEVER;
	if (entry->stream != LISTING_JOB)
		entry->listening = start_listening(entry);

	*job = (Job){
		.stream = entry->stream,
		.lock_timeout_ms = entry->lock_timeout / MILLISECONDS(1),
		.report_blocking = entry->blocks == BLOCKS_BEFORE_REPORT,
		.pace = entry->pace,
	};
	return true;
}

void
timetable_finish(const WorkerSlot *slot, Instant now, const Job *job)
{
	TimetableEntry *entry = find(slot->database, job->stream);

	/* It may have left the timetable meanwhile, and even have come back. */
	if (entry == NULL || entry->claimed_by != slot_number(slot))
		return;

	switch (job->outcome)
	{
		case JOB_DONE:
			release_done(entry, job, slot->busy_since, now);
			if (job->stream == LISTING_JOB)
				set_streams(slot->database, job->streams, now);
			break;
		case JOB_BLOCKED:
			release_blocked(entry, slot->busy_since, now);
			break;
		case JOB_FAILED:
			release_failed(entry, now);
			break;
	}
}
