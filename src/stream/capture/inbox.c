/*
 * inbox.c
 *		Reads the row groups of an inbox in the order of their arrival.
 *
 * A pass reads and deletes what one snapshot sees, so it does not matter in which order writers
 * commit.
 *
 * Under SERIALIZABLE an ordinary scan would take a predicate lock, with which every writer of the
 * source conflicts, and so could make a write fail that succeeds without a stream. There we scan
 * all row versions instead, which takes no such lock, and test their visibility ourselves.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "stream/capture/inbox.h"

static TableScanDesc
begin_scan(Relation relation)
{
	return table_beginscan_strat(relation,
								 IsolationIsSerializable() ? SnapshotAny : GetActiveSnapshot(), 0,
								 NULL, false, false);
}

/* Fetches the next row that the active snapshot sees. */
static bool
next_visible_row(TableScanDesc scan, TupleTableSlot *row)
{
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		Buffer buffer = ((BufferHeapTupleTableSlot *) row)->buffer;
		bool visible;

		if (!IsolationIsSerializable())
			return true;
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		visible = table_tuple_satisfies_snapshot(scan->rs_rd, row, GetActiveSnapshot());
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		if (visible)
			return true;
	}
	return false;
}

/* The arrival and the TID of each visible row group, sorted by arrival. NULL if there are none. */
static Tuplesortstate *
sort_row_groups(Relation relation, TupleTableSlot *row, TupleTableSlot *entry)
{
	TableScanDesc scan = begin_scan(relation);
	Tuplesortstate *sort = NULL;

	while (next_visible_row(scan, row))
	{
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
add_stored_row_group(RowGroupReader *reader, TupleTableSlot *row)
{
	struct varlena *stored;
	struct varlena *data;

	slot_getallattrs(row);
	stored = (struct varlena *) DatumGetPointer(row->tts_values[INBOX_DATA]);
	data = pg_detoast_datum_packed(stored);
	row_group_read(reader, DatumGetInt32(row->tts_values[INBOX_ROWS]),
				   (ByteReader){VARDATA_ANY(data), (char *) data + VARSIZE_ANY(data)});
	if (data != stored)
		pfree(data);
}

/* Adds the row groups of this transaction that arrived before a stored one, and returns the rest. */
static List *
add_own_row_groups(RowGroupReader *reader, List *groups, int64 before)
{
	while (groups != NIL && ((RowGroup *) linitial(groups))->arrival < before)
	{
		RowGroup *group = linitial(groups);

		row_group_read(
			reader, group->rows,
			(ByteReader){group->data.data + VARHDRSZ, group->data.data + group->data.len});
		groups = list_delete_first(groups);
	}
	return groups;
}

/*
 * Version 0.1.0 did not mark row groups with their encoding. It did store it as the third word of
 * the layout, which stays until the next pass, and that pass also takes the row groups.
 */
static int
encoding_of_unmarked_groups(const Stream *stream)
{
	char name[NAMEDATALEN];
	int encoding = -1;

	if (stream->progress.layout != NULL &&
		sscanf(stream->progress.layout, "%*s %*s %63s", name) == 1)
		encoding = pg_valid_server_encoding(name);
	return encoding >= 0 ? encoding : GetDatabaseEncoding();
}

/*
 * Adds the rows that the active snapshot sees to "batch", unless that is NULL, and deletes them if
 * "remove" is set. A caller that removes must call capture_flush first. One that does not also gets
 * the rows that are still in this transaction's buffer.
 */
void
inbox_read(const Stream *stream, Batch *batch, bool remove)
{
	Relation relation =
		table_open(stream->parts[PART_INBOX], remove ? RowExclusiveLock : AccessShareLock);
	List *own = remove || batch == NULL ? NIL : capture_unwritten(stream->parts[PART_RESULT]);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	TupleDesc desc = CreateTemplateTupleDesc(2);
	RowGroupReader reader = {batch, encoding_of_unmarked_groups(stream), NIL};
	TupleTableSlot *entry;
	Tuplesortstate *sort;

	TupleDescInitEntry(desc, 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, NULL, TIDOID, -1, 0);
	entry = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sort = sort_row_groups(relation, row, MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));

	while (sort != NULL && tuplesort_gettupleslot(sort, true, false, entry, NULL))
	{
		ItemPointerData place;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(entry);
		place = *(ItemPointer) DatumGetPointer(entry->tts_values[1]);
		own = add_own_row_groups(&reader, own, DatumGetInt64(entry->tts_values[0]));
		if (batch != NULL)
		{
			if (!table_tuple_fetch_row_version(relation, &place, SnapshotAny, row))
				elog(ERROR, "a row of inbox \"%s\" is gone", RelationGetRelationName(relation));
			add_stored_row_group(&reader, row);
		}
		if (remove)
			simple_heap_delete(relation, &place);
	}
	add_own_row_groups(&reader, own, PG_INT64_MAX);
	if (reader.large_rows != NIL)
		codec_report_corrupt();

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
	TableScanDesc scan = begin_scan(relation);

	*rows = *bytes = 0;
	while (next_visible_row(scan, row))
	{
		slot_getallattrs(row);
		*rows += DatumGetInt32(row->tts_values[INBOX_ROWS]);
		*bytes += (int64) toast_datum_size(row->tts_values[INBOX_DATA]);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, AccessShareLock);
}
