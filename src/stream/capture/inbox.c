/*
 * inbox.c
 *		Writes row groups to an inbox, and reads them back in the order of their arrival.
 *
 * A pass reads and deletes what one snapshot sees, so it does not matter in which order writers
 * commit. The table has no index for writers to contend on. (It has one that is always empty: see
 * stream_is_whole.)
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "stream/capture/inbox.h"

enum
{
	INBOX_ARRIVAL,
	INBOX_ROWS,
	INBOX_DATA,
	INBOX_WIDTH
};

/* A sequence numbers the row groups. It is looked up only once, as each INSERT needs it. */
static Oid arrivals;

static void
forget_arrivals(Datum argument, Oid relid)
{
	if (!OidIsValid(relid) || relid == arrivals)
		arrivals = InvalidOid;
}

int64
inbox_next_arrival(void)
{
	static bool watching;

	if (!watching)
		CacheRegisterRelcacheCallback(forget_arrivals, (Datum) 0);
	watching = true;
	if (!OidIsValid(arrivals))
		arrivals = catalog_relation("arrivals");
	return nextval_internal(arrivals, false);
}

/* The data leaves room for the header that makes it a bytea. */
void
inbox_begin_row_group(RowGroup *group)
{
	group->command = GetCurrentCommandId(true);
	initStringInfo(&group->data);
	group->data.len = VARHDRSZ;
}

void
inbox_write(Oid inbox, RowGroup *group)
{
	/* This transaction may have dropped the stream since. */
	Relation relation = try_table_open(inbox, RowExclusiveLock);
	bool needs_snapshot = !ActiveSnapshotSet();
	Datum values[INBOX_WIDTH] = {Int64GetDatum(group->arrival), Int32GetDatum(group->rows),
								 PointerGetDatum(group->data.data)};
	bool isnull[INBOX_WIDTH] = {0};
	HeapTuple tuple;

	if (relation == NULL)
		return;

	/* At commit there is none, and toasting wants one. */
	if (needs_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	SET_VARSIZE(group->data.data, group->data.len);
	tuple = heap_form_tuple(RelationGetDescr(relation), values, isnull);

	/* A query that has begun since its first row, such as a cursor's, must go on seeing it. */
	heap_insert(relation, tuple, group->command, 0, NULL);
	heap_freetuple(tuple);
	if (needs_snapshot)
		PopActiveSnapshot();
	table_close(relation, NoLock);
}

static bool
is_visible(Relation relation, TupleTableSlot *row)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) row)->buffer;
	bool visible;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	visible = table_tuple_satisfies_snapshot(relation, row, GetActiveSnapshot());
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return visible;
}

/*
 * The arrival and the place of each row group that the active snapshot sees, in order. NULL if none.
 *
 * A serializable scan would conflict with every writer, and could make one fail (rule 8). A pass
 * needs no such protection, as the next one reads what it misses, so it tests visibility itself.
 */
static Tuplesortstate *
sort_row_groups(Relation relation, bool for_pass, TupleTableSlot *row, TupleTableSlot *entry)
{
	bool unseen = for_pass && IsolationIsSerializable();
	TableScanDesc scan = table_beginscan_strat(relation, unseen ? SnapshotAny : GetActiveSnapshot(),
											   0, NULL, false, false);
	Tuplesortstate *sort = NULL;

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		if (unseen && !is_visible(relation, row))
			continue;
		if (sort == NULL)
			sort = tuplesort_begin_heap(entry->tts_tupleDescriptor, 1, (AttrNumber[]){1},
										(Oid[]){Int8LessOperator}, (Oid[]){InvalidOid},
										(bool[]){false}, work_mem, NULL, TUPLESORT_NONE);
		ExecClearTuple(entry);
		entry->tts_values[0] = slot_getattr(row, INBOX_ARRIVAL + 1, &entry->tts_isnull[0]);
		entry->tts_values[1] = PointerGetDatum(&row->tts_tid);
		entry->tts_isnull[1] = false;
		tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(entry));
	}
	table_endscan(scan);
	if (sort != NULL)
		tuplesort_performsort(sort);
	return sort;
}

static void
add_stored_row_group(Batch *batch, TupleTableSlot *row)
{
	struct varlena *stored;
	struct varlena *data;
	int32 rows;

	slot_getallattrs(row);
	rows = DatumGetInt32(row->tts_values[INBOX_ROWS]);
	if (rows < 0 || rows > ROW_GROUP_MAX_ROWS)
		codec_report_corrupt();

	stored = (struct varlena *) DatumGetPointer(row->tts_values[INBOX_DATA]);
	data = pg_detoast_datum_packed(stored);
	batch_add_encoded(batch, rows,
					  (ByteReader){VARDATA_ANY(data), (char *) data + VARSIZE_ANY(data)});
	if (data != stored)
		pfree(data);
}

/* Adds the row groups of this transaction that arrived before a stored one, and returns the rest. */
static List *
add_own_row_groups(Batch *batch, List *groups, int64 before)
{
	while (groups != NIL && ((RowGroup *) linitial(groups))->arrival < before)
	{
		RowGroup *group = linitial(groups);

		batch_add_encoded(
			batch, group->rows,
			(ByteReader){group->data.data + VARHDRSZ, group->data.data + group->data.len});
		groups = list_delete_first(groups);
	}
	return groups;
}

/*
 * Goes through the rows that the active snapshot sees. They are added to "batch" unless that is
 * NULL. If they are not to be removed, this transaction's unwritten rows are among them.
 */
void
inbox_read(const Stream *stream, Batch *batch, bool remove)
{
	Relation relation =
		table_open(stream->parts[PART_INBOX], remove ? RowExclusiveLock : AccessShareLock);
	List *own = remove || batch == NULL ? NIL : capture_unwritten(stream->parts[PART_RESULT]);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	TupleDesc desc = CreateTemplateTupleDesc(2);
	TupleTableSlot *entry;
	Tuplesortstate *sort;

	TupleDescInitEntry(desc, 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, NULL, TIDOID, -1, 0);
	entry = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sort = sort_row_groups(relation, remove, row, MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));

	while (sort != NULL && tuplesort_gettupleslot(sort, true, false, entry, NULL))
	{
		ItemPointerData place;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(entry);
		place = *(ItemPointer) DatumGetPointer(entry->tts_values[1]);
		own = add_own_row_groups(batch, own, DatumGetInt64(entry->tts_values[0]));
		if (batch != NULL)
		{
			if (!table_tuple_fetch_row_version(relation, &place, SnapshotAny, row))
				elog(ERROR, "a row of inbox \"%s\" is gone", RelationGetRelationName(relation));
			add_stored_row_group(batch, row);
		}
		if (remove)
			simple_heap_delete(relation, &place);
	}
	add_own_row_groups(batch, own, PG_INT64_MAX);

	if (sort != NULL)
		tuplesort_end(sort);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, NoLock);
}

/* How much is waiting, under the active snapshot. */
void
inbox_measure(Oid inbox, int64 *rows, int64 *bytes)
{
	Relation relation = table_open(inbox, AccessShareLock);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	TableScanDesc scan = table_beginscan(relation, GetActiveSnapshot(), 0, NULL);

	*rows = *bytes = 0;
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		slot_getallattrs(row);
		*rows += DatumGetInt32(row->tts_values[INBOX_ROWS]);
		*bytes += (int64) toast_datum_size(row->tts_values[INBOX_DATA]);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, AccessShareLock);
}
