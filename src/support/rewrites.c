/*
 * rewrites.c
 *		Finds the tables that a snapshot cannot read, as another transaction has rewritten them.
 *
 * After TRUNCATE, or an ALTER TABLE that rewrites it, a table looks empty to older snapshots. So a
 * query locks its tables before it takes its snapshot. Ours cannot know them all beforehand, as
 * functions may read any. But taking the lock also brings in the table's invalidation, so it is
 * enough to look afterwards at the relations that were invalidated.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"

#include "compat.h"
#include "support/rewrites.h"

/* The last invalidations, as a ring. InvalidOid stands for all relations. */
#define INVALIDATIONS_KEPT 256

static Oid invalidated[INVALIDATIONS_KEPT];
static uint64 invalidations;

static void
note_invalidation(Datum argument, Oid relid)
{
	invalidated[invalidations++ % INVALIDATIONS_KEPT] = relid;
}

/* Call this before taking the snapshot, or any lock that may wait for a rewrite. */
RewriteWatch
rewrites_watch(void)
{
	static bool is_registered;

	if (!is_registered)
		CacheRegisterRelcacheCallback(note_invalidation, (Datum) 0);
	is_registered = true;
	return (RewriteWatch){invalidations};
}

/* Of one relation, or of all if it is InvalidOid. A NULL snapshot sees them as they are now. */
static SysScanDesc
scan_classes(Relation classes, Oid relid, Snapshot snapshot)
{
	ScanKeyData key;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	return systable_beginscan(classes, ClassOidIndexId, OidIsValid(relid), snapshot,
							  OidIsValid(relid), &key);
}

static bool
is_read_and_rewritten(Relation classes, HeapTuple current, Snapshot snapshot)
{
	Form_pg_class form = (Form_pg_class) GETSTRUCT(current);
	SysScanDesc scan;
	HeapTuple seen;
	LOCKTAG tag;
	bool rewritten;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, form->oid);
	if ((form->relkind != RELKIND_RELATION && form->relkind != RELKIND_MATVIEW) ||
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(current->t_data)) ||
		!compat_lock_is_held(&tag, AccessShareLock))
		return false;

	scan = scan_classes(classes, form->oid, snapshot);
	seen = systable_getnext(scan);
	rewritten = seen == NULL || ((Form_pg_class) GETSTRUCT(seen))->relfilenode != form->relfilenode;
	systable_endscan(scan);
	return rewritten;
}

/* The OIDs of the tables that this transaction has read, and that have other files by now. */
List *
rewrites_since(const RewriteWatch *watch, Snapshot snapshot)
{
	List *suspects = NIL;
	List *rewritten = NIL;
	Relation classes;
	ListCell *lc;

	if (invalidations == watch->first)
		return NIL;
	for (uint64 i = watch->first; i < invalidations && i - watch->first < INVALIDATIONS_KEPT; i++)
		suspects = list_append_unique_oid(suspects, invalidated[i % INVALIDATIONS_KEPT]);
	if (invalidations - watch->first > INVALIDATIONS_KEPT || list_member_oid(suspects, InvalidOid))
		suspects = list_make1_oid(InvalidOid);

	classes = table_open(RelationRelationId, AccessShareLock);
	foreach(lc, suspects)
	{
		SysScanDesc scan = scan_classes(classes, lfirst_oid(lc), NULL);
		HeapTuple current;

		while ((current = systable_getnext(scan)) != NULL)
		{
			if (is_read_and_rewritten(classes, current, snapshot))
				rewritten = lappend_oid(rewritten, ((Form_pg_class) GETSTRUCT(current))->oid);
		}
		systable_endscan(scan);
	}
	table_close(classes, AccessShareLock);
	return rewritten;
}
