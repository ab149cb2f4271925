/*
 * stream_lock.c
 *		One transaction at a time works on a stream.
 *
 * A stream's lock is an ExclusiveLock on its query view. Nothing else takes that, it stops no
 * reader, writer or vacuum, and it needs neither WAL nor a transaction id.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/catalog/worker_hooks.h"

/*
 * Locks a stream until the transaction ends, and reads it as it is then. Returns NULL if it is
 * gone, or if it is busy and "wait" is false.
 */
Stream *
stream_lock(Oid result, bool wait, bool *busy)
{
	Oid locked = InvalidOid;

	for (;;)
	{
		Stream *stream = catalog_read(result, NULL);

		/* A change of the query may have replaced the view while we waited. */
		if (stream == NULL || stream->parts[PART_QUERY_VIEW] == locked)
			return stream;
		locked = stream->parts[PART_QUERY_VIEW];
		if (wait)
			LockRelationOid(locked, ExclusiveLock);
		else if (!ConditionalLockRelationOid(locked, ExclusiveLock))
		{
			*busy = true;
			return NULL;
		}
	}
}

/*
 * As stream_lock, for a call that stops the stream. The worker's pass might never end, and only a
 * superuser can cancel it, so it is interrupted. The caller has checked the user's right.
 */
Stream *
stream_lock_at_once(Oid result)
{
	bool busy = false;
	Stream *stream = stream_lock(result, false, &busy);

	if (!busy)
		return stream;
	if (worker_hooks.interrupt != NULL)
		worker_hooks.interrupt(result);
	return stream_lock(result, true, NULL);
}

/* After a pass that it cannot see, a transaction would write the same results again. */
void
stream_require_current(const Stream *stream)
{
	if (IsolationUsesXactSnapshot() &&
		catalog_changed_since(stream->parts[PART_RESULT], GetTransactionSnapshot()))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent pass of stream %s",
					   stream_name(stream)),
				errhint("Retry the transaction, or use READ COMMITTED."));
}

/* For a call that changes a stream. */
Stream *
stream_lock_as_owner(Oid result)
{
	Stream *stream;

	/* Checked first as well, so that no one can hold up a stream that is not theirs. */
	stream_require_ownership(result);
	stream = stream_lock(result, true, NULL);
	if (stream == NULL)
	{
		stream_report_missing(result);
		pg_unreachable();
	}
	stream_require_ownership(result);
	stream_require_current(stream);
	return stream;
}

/* As stream_lock_as_owner, but it interrupts the worker's pass. */
Stream *
stream_stop_as_owner(Oid result)
{
	stream_require_ownership(result);
	(void) stream_lock_at_once(result);
	return stream_lock_as_owner(result);
}

/*
 * Keeps queries out of a stream's live view and those of its cascades. They then wait for DDL
 * before they take their snapshot or any other lock. The caller holds the stream's lock.
 */
void
stream_lock_readers(const Stream *stream)
{
	ListCell *lc;

	check_stack_depth();
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
		stream_lock_readers(lfirst(lc));
	LockRelationOid(stream->parts[PART_LIVE], AccessExclusiveLock);
}
