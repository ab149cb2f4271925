/*
 * schedule.c
 *		The streams' side of the worker.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/pass.h"
#include "stream/restore.h"
#include "stream/schedule.h"
#include "stream/stream.h"

/* How often a stream that runs on commit is looked at while the clock alone may move it. */
#define CLOCK_WATCH_MS 100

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
	ListCell *cell;

	foreach(cell, catalog_exists() ? catalog_list_all(NULL) : NIL)
	{
		const Stream *stream = lfirst(cell);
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

ScheduledPass
schedule_run_pass(Oid result)
{
	ScheduledPass done = {.revisit_at = DT_NOEND};
	Stream *stream = catalog_exists() ? stream_lock(result, false, &done.busy) : NULL;
	PassOutcome outcome;

	if (!is_scheduled(stream))
		return done;

	/* Nothing says when a restore is done, so the worker must come back. */
	done.busy = restore_is_running() || !stream_is_whole(stream);
	if (done.busy || restore_may_yet_load(stream))
		return done;

	outcome = pass_run(stream, (PassRequest){TIME_MIN});
	done.more = outcome.more;
	done.revisit_at = outcome.expires_at;
	if (outcome.watch_clock)
		done.revisit_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CLOCK_WATCH_MS);
	return done;
}

void
schedule_note_failure(Oid result, const char *message)
{
	bool busy = false;
	Stream *stream = catalog_exists() ? stream_lock(result, false, &busy) : NULL;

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
