/*
 * restore.c
 *		What streams must do differently while a dump is being restored.
 *
 * A serial restore loads all rows before it makes any index or trigger, so stream_is_whole is all
 * that it needs. A parallel one keeps that order only within each table: a stream may be whole
 * while a lookup, or a partition of its source, is still empty.
 *
 * The server does not know a restore from other work, so these go by the signs that pg_dump's
 * scripts leave. Anyone can make those, so they never decide what a role may see.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "compat.h"
#include "stream/catalog.h"
#include "stream/restore.h"

/* The kinds of advisory lock that SQL can take are 1 and 2. */
#define RESTORE_LOCK_KIND 0x7769

/* Each of pg_dump's scripts begins with these settings. */
bool
restore_is_this_session(void)
{
	return !check_function_bodies && !row_security && namespace_search_path[0] == '\0';
}

/* Advisory, as other locks do not outlive a transaction that fails. */
static LOCKTAG
restore_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, RESTORE_LOCK_KIND);
	return tag;
}

/*
 * Holds off the worker until this session ends. All of pg_restore's sessions end with the restore.
 * One of psql's might stay for good, and is serial anyway.
 */
void
restore_note_catalog_loaded(void)
{
	LOCKTAG tag = restore_lock();

	if (restore_is_this_session() && strcmp(application_name, "pg_restore") == 0)
		(void) LockAcquire(&tag, RowExclusiveLock, true, false);
}

/* Is the pg_restore that brought this database's streams still at work? */
bool
restore_is_running(void)
{
	LOCKTAG tag = restore_lock();

	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

/*
 * Is this a restore loading a partition with rows that the stream has already? It first truncates
 * the partition, which it does only to one that it created. A first pass that is still to come
 * discards what was captured before it, and needs what comes after.
 */
bool
restore_brings_old_rows(Oid result, Oid table)
{
	Relation partition;
	Stream *stream;
	bool truncated;

	if (!restore_is_this_session() || !get_rel_relispartition(table))
		return false;

	partition = table_open(table, NoLock);
	truncated =
		compat_has_new_storage(partition) && partition->rd_createSubid == InvalidSubTransactionId;
	table_close(partition, NoLock);
	if (!truncated)
		return false;

	stream = catalog_read(result, NULL);
	return stream == NULL || stream->progress.backfilled;
}
