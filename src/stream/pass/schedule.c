/*
 * schedule.c
 *		The streams' side of the worker.
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/lock.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/capture/inbox.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/version.h"
#include "stream/pass/pass.h"
#include "stream/pass/schedule.h"
#include "stream/step/source_scan.h"
#include "support/managed.h"
#include "support/table.h"

/* How often a stream that runs on commit is looked at while the clock alone may move it. */
#define CLOCK_WATCH_MS 100
#define LONGEST_IDLE_WATCH_MS 1000

/* About a million narrow rows. */
#define LARGE_SOURCE_BLOCKS (32 * 1024 * 1024 / BLCKSZ)

/* The kinds of advisory lock that SQL can take are 1 and 2. */
#define BACKFILL_LOCK_KIND 0x776a

PG_FUNCTION_INFO_V1(windowing_catalog_loaded);

static bool
is_scheduled(const Stream *stream)
{
	return stream != NULL && !stream->paused && option_given(&stream->options, OPTION_EVERY);
}

List *
schedule_list(void)
{
	List *scheduled = NIL;
	ListCell *lc;

	foreach(lc, version_is_current() ? catalog_list_all(NULL) : NIL)
	{
		const Stream *stream = lfirst(lc);
		ScheduledStream *entry;

		if (!is_scheduled(stream))
			continue;
		entry = palloc(sizeof(ScheduledStream));
		entry->result = stream->parts[PART_RESULT];
		entry->every = option_microseconds(&stream->options, OPTION_EVERY);
		scheduled = lappend(scheduled, entry);
	}
	return scheduled;
}

static bool
is_large(const Stream *stream)
{
	uint64 blocks = 0;
	ListCell *lc;

	foreach(lc, stream_source_tables(stream))
		blocks += table_count_blocks(lfirst_oid(lc));
	return blocks >= LARGE_SOURCE_BLOCKS;
}

/* Processing time skips the rows that are there, and an ordered source is read in many passes. */
static bool
needs_large_backfill(const Stream *stream)
{
	Identity caller;
	const Definition *definition;
	bool reads_source;

	if (stream->progress.backfilled || !is_large(stream))
		return false;
	caller = stream_enter(stream);
	definition = definition_load(stream);
	reads_source =
		definition->timing != TIMING_PROCESSING && !sources_all(definition, source_scan_is_ordered);
	sql_return_to(caller);
	return reads_source;
}

/* Takes one of the server's places for a large backfill, until the transaction ends. */
static bool
take_backfill_place(int places)
{
	for (int place = 0; place < places; place++)
	{
		LOCKTAG tag;

		SET_LOCKTAG_ADVISORY(tag, InvalidOid, place, 0, BACKFILL_LOCK_KIND);
		if (LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
			return true;
	}
	return false;
}

/* The worker leaves a dormant stream alone until something writes to it. See restore.c. */
static bool
awaits_restored_data(const Stream *stream)
{
	const Stream *upstream;

	if (!stream->progress.dormant)
		return false;
	upstream = catalog_read(stream->parts[PART_SOURCE], NULL);
	if (upstream != NULL)
		return !upstream->progress.backfilled;
	foreach_source(side, stream)
	{
		if (inbox_measure(side->parts[PART_INBOX]).rows > 0)
			return false;
	}
	return true;
}

/* No commit tells of a chunk that has come or gone. */
static bool
follows_hypertable(const Stream *stream)
{
	ListCell *lc;

	foreach(lc, stream_source_tables(stream))
	{
		if (managed_is_hypertable(lfirst_oid(lc)))
			return true;
	}
	return false;
}

/* For a watermark that the clock would move, but for something else. A long timeout needs no close watch. */
static int64
idle_watch_ms(const Stream *stream)
{
	int64 timeout_ms = option_given(&stream->options, OPTION_IDLE_TIMEOUT)
						   ? option_microseconds(&stream->options, OPTION_IDLE_TIMEOUT) / 1000
						   : 0;

	return Max(CLOCK_WATCH_MS, Min(timeout_ms / 10, LONGEST_IDLE_WATCH_MS));
}

ScheduledPass
schedule_run_pass(Oid result, const Pace *pace, int max_backfills)
{
	ScheduledPass done = {.revisit_at = DT_NOEND, .pace = *pace};
	Stream *stream = version_is_current() ? stream_lock(result, false, &done.busy) : NULL;
	TimestampTz began_at = GetCurrentTimestamp();
	PassOutcome outcome;

	if (!is_scheduled(stream))
		return done;

	/* Nothing says when a restore is done, so the worker must come back. */
	done.busy = restore_is_running() || !stream_is_whole(stream);
	if (done.busy || awaits_restored_data(stream))
		return done;

	done.busy = needs_large_backfill(stream) && !take_backfill_place(max_backfills);
	if (done.busy)
		return done;

	outcome = pass_run(stream, (PassRequest){.up_to = TIME_MIN, .pace = pace});
	done.more = outcome.more;
	done.pace = outcome.pace;
	done.may_sleep = outcome.is_idle && !outcome.watch_clock && !follows_hypertable(stream);
	if (outcome.watch_clock)
		outcome.moves_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CLOCK_WATCH_MS);
	else if (outcome.is_idle && outcome.moves_at < began_at)
	{
		outcome.moves_at =
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(), idle_watch_ms(stream));
		done.may_sleep = false;
	}
	done.revisit_at = Min(outcome.revisit_at, outcome.moves_at);
	return done;
}

void
schedule_note_failure(Oid result, const char *message)
{
	bool busy = false;
	Stream *stream = version_is_current() ? stream_lock(result, false, &busy) : NULL;

	if (stream == NULL ||
		(stream->progress.last_error != NULL && strcmp(stream->progress.last_error, message) == 0))
		return;
	stream->progress.last_error = pstrdup(message);
	catalog_write_progress(stream);
}

/* A trigger on the catalog, which only a restore fills through SQL. */
Datum
windowing_catalog_loaded(PG_FUNCTION_ARGS)
{
	restore_note_catalog_loaded();
	stream_touch(InvalidOid, true);
	return PointerGetDatum(NULL);
}
