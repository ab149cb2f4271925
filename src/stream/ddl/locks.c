/*
 * locks.c
 *		The locks that a change to a stream takes before it starts.
 *
 * The order is: the stream's lock, those of its cascades, what users read, the source with its
 * partitions, and the inbox. So writers are locked out as late as possible. The caller holds the
 * stream's lock, and runs under lock_wait_retry, which frees them all if one cannot be had.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/locks.h"
#include "support/lock_wait.h"

/* The locks of all the streams that read this one's result, directly or not. */
void
locks_take_cascades(const Stream *stream)
{
	ListCell *lc;

	check_stack_depth();
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
	{
		const Stream *below = stream_lock(((Stream *) lfirst(lc))->parts[PART_RESULT], true, NULL);

		if (below != NULL)
			locks_take_cascades(below);
	}
}

/* Keeps everyone out of one of a stream's relations, if it has that one, and those of its other sources. */
void
locks_take_part(const Stream *stream, Part part)
{
	foreach_source(side, stream)
	{
		if (stream_has_part(side, part))
			LockRelationOid(side->parts[part], AccessExclusiveLock);
	}
}

/* All that users read. A query locks a view before the tables under it, and so do we. */
void
locks_take_results(const Stream *stream)
{
	stream_lock_readers(stream);
	locks_take_part(stream, PART_RECORDING);
	locks_take_part(stream, PART_RESULT);
	locks_take_part(stream, PART_CHANGES);
	locks_take_part(stream, PART_LEDGER);
	locks_take_part(stream, PART_LATE);
}

/* The streams that read this one's result end with it, but keep their own results. */
void
locks_take_for_drop(const Stream *stream, bool results_too)
{
	ListCell *lc;

	check_stack_depth();
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
	{
		const Stream *below = stream_lock_at_once(((Stream *) lfirst(lc))->parts[PART_RESULT]);

		if (below != NULL)
			locks_take_for_drop(below, false);
	}

	locks_take_part(stream, PART_LIVE);
	if (results_too)
		locks_take_results(stream);
	locks_take_part(stream, PART_QUERY_VIEW);
	locks_take_part(stream, PART_COLUMN_VIEW);
	locks_take_part(stream, PART_STATE);
	locks_take_part(stream, PART_WATERMARKS);

	/* A cascade has no triggers and no writers to lock out: passes upstream fill its inbox. */
	foreach_source(side, stream)
	{
		if (stream_triggers(side) != NIL)
			lock_wait_take_table(side->parts[PART_SOURCE], AccessExclusiveLock);
	}
	locks_take_part(stream, PART_INBOX);
}
