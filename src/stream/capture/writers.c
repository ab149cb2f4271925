/*
 * writers.c
 *		Lists a source's writers by their locks, without waiting for them.
 *
 * A writer locks the table before it computes its first row, but gets a transaction id only when it
 * stores one. So writers are found by their locks, and known by their virtual transaction ids.
 * Those are used again after a restart, which at worst makes a watermark wait for a later writer.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lock.h"

#include "compat.h"
#include "stream/capture/writers.h"
#include "support/managed.h"

/* A transaction that was prepared before the last restart has no backend in its id. */
#define IS_RECOVERED(id) ((id) < 0)

/* The source, and its partitions at every depth. Locking them is not needed to ask who has. */
static List *
tables_of(Oid source)
{
	if (!managed_is_divided(source))
		return list_make1_oid(source);
	return find_all_inheritors(source, NoLock, NULL);
}

static bool
has_writer(const Writer *writers, int count, int64 id)
{
	for (int i = 0; i < count; i++)
	{
		if (writers[i].id == id)
			return true;
	}
	return false;
}

/* INSERT, COPY and MERGE take this lock. Maintenance and DDL take others, and add no rows. */
static bool
is_write_lock(const LockInstanceData *lock, const List *tables)
{
	return lock->locktag.locktag_type == LOCKTAG_RELATION &&
		   (lock->holdMask & LOCKBIT_ON(RowExclusiveLock)) != 0 &&
		   lock->locktag.locktag_field1 == MyDatabaseId &&
		   list_member_oid(tables, lock->locktag.locktag_field2);
}

static Writer *
add_writers(Writer *writers, int *count, const LockData *locks, Oid source)
{
	List *tables = tables_of(source);

	for (int i = 0; i < locks->nelements; i++)
	{
		const LockInstanceData *lock = &locks->locks[i];
		int64 id =
			(int64) compat_lock_backend(lock) * (INT64CONST(1) << 32) + compat_lock_local_xid(lock);

		CHECK_FOR_INTERRUPTS();

		/* A transaction that has just ended gives up its id before its locks. */
		if (lock->pid == MyProcPid || !LocalTransactionIdIsValid(compat_lock_local_xid(lock)) ||
			!is_write_lock(lock, tables) || has_writer(writers, *count, id))
			continue;
		writers = repalloc(writers, (*count + 1) * sizeof(Writer));
		writers[(*count)++] = (Writer){id, lock->pid, source};
	}
	return writers;
}

/* GetLockConflicts would not do: each mode that conflicts with a writer does with ANALYZE too. */
Writer *
writers_list(const List *sources, int *count)
{
	LockData *locks = GetLockStatusData();
	Writer *writers = palloc(0);
	ListCell *lc;

	*count = 0;
	foreach(lc, sources)
		writers = add_writers(writers, count, locks, lfirst_oid(lc));
	pfree(locks->locks);
	pfree(locks);
	return writers;
}

/* One of these writers that has not ended, or NULL. */
const Writer *
writers_find_open(const List *sources, const int64 *ids, int count)
{
	int nopen;
	Writer *open = writers_list(sources, &nopen);

	for (int i = 0; i < nopen; i++)
	{
		for (int j = 0; j < count; j++)
		{
			if (open[i].id == ids[j] || IS_RECOVERED(open[i].id))
				return &open[i];
		}
	}
	return NULL;
}
