/*
 * writers.c
 *		Lists a source's writers by their locks, without waiting for them.
 *
 * A writer has its lock from before it computes its first row, and perhaps no transaction id yet.
 * Virtual ids start again when the server does. One that was stored before a restart can at worst
 * make a watermark wait for a writer that it need not have.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/capture/writers.h"

/* A transaction that was prepared before the last restart has no backend in its id. */
#define IS_RECOVERED(id) ((id) < 0)

/* The source, and its partitions at every depth. Locking them is not needed to ask who has. */
static List *
tables_of(Oid source)
{
	if (get_rel_relkind(source) != RELKIND_PARTITIONED_TABLE)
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

Writer *
writers_list(Oid source, int *count)
{
	Writer *writers = palloc(0);
	ListCell *lc;

	*count = 0;
	foreach(lc, tables_of(source))
	{
		VirtualTransactionId *holders;
		LOCKTAG tag;
		int nholders;

		CHECK_FOR_INTERRUPTS();
		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(lc));
		holders = GetLockConflicts(&tag, ShareLock, &nholders);
		writers = repalloc(writers, (*count + nholders) * sizeof(Writer));

		for (int i = 0; i < nholders; i++)
		{
			int64 id = (int64) compat_backend_of(holders[i]) * (INT64CONST(1) << 32) +
					   holders[i].localTransactionId;
			PGPROC *process = compat_process_of(holders[i]);

			/* A prepared transaction keeps its id, while its backend goes on to other work. */
			if (process != NULL && compat_local_xid_of(process) != holders[i].localTransactionId)
				process = NULL;

			/* A vacuum's lock conflicts too, but it inserts nothing. */
			if (process != NULL && (process->statusFlags & (PROC_IS_AUTOVACUUM | PROC_IN_VACUUM)))
				continue;
			if (!has_writer(writers, *count, id))
				writers[(*count)++] = (Writer){id, process != NULL ? process->pid : 0};
		}
	}
	return writers;
}

/* One of these writers that has not ended, or NULL. */
const Writer *
writers_find_open(Oid source, const int64 *ids, int count)
{
	int nopen;
	Writer *open = writers_list(source, &nopen);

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
