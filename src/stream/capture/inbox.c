/*
 * inbox.c
 *		Reads the row groups of an inbox in the order of their arrival.
 *
 * A pass reads and deletes what one snapshot sees, so it does not matter in which order writers
 * commit. A pass of the worker's may take only the groups that arrived first (rule 17).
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
#include "utils/hsearch.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "stream/capture/inbox.h"

/* What is known of a stored row group without reading its rows. */
typedef struct Entry
{
	int64 arrival;
	int64 transaction;
	int64 first_piece; /* see row_group_peek */
	ItemPointerData place;
	GroupKind kind;
	int32 rows; /* at least 1, as any group is some work */
} Entry;

/* A transaction that has deleted rows. */
typedef struct Deleter
{
	int64 transaction;
	int64 arrival; /* of its first such group */
} Deleter;

struct Inbox
{
	Relation relation;
	Snapshot snapshot; /* keeps the row groups from being pruned */
	TupleTableSlot *row;
	Tuplesortstate *sort; /* the arrival and the Entry of each; NULL if there are none */
	TupleTableSlot *sorted;
	int64 cut;		 /* the groups that arrived after this are left alone */
	bool reads_rest; /* or for a moment, the others are */
	int64 rows;
	List *unwritten; /* copies of this transaction's RowGroups that are not stored yet */
	bool has[GROUP_KINDS];
	bool shows_versions;
	int default_encoding;
};

/* A reader's own filter, behind the one that gives each group the kind that it is shown as. */
typedef struct Showing
{
	const Inbox *inbox;
	GroupFilter filter;
	void *context;
} Showing;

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

static Entry
entry_of(TupleTableSlot *row)
{
	struct varlena *stored;
	struct varlena *start;
	GroupHeader header;
	Entry entry = {0};

	slot_getallattrs(row);
	stored = start = (struct varlena *) DatumGetPointer(row->tts_values[INBOX_DATA]);
	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored))
		start = detoast_attr_slice(stored, 0, ROW_GROUP_MAX_MARKS);
	header = row_group_peek(bytes_of(start), &entry.first_piece);
	if (start != stored)
		pfree(start);

	entry.arrival = DatumGetInt64(row->tts_values[INBOX_ARRIVAL]);
	entry.place = row->tts_tid;
	entry.rows = Max(DatumGetInt32(row->tts_values[INBOX_ROWS]), 1);
	entry.kind = header.kind;
	entry.transaction = header.transaction;
	return entry;
}

static void
count_entry(Inbox *inbox, const Entry *entry)
{
	inbox->has[entry->kind] = true;
	inbox->rows += entry->rows;
}

static void
sort_row_groups(Inbox *inbox)
{
	TupleDesc desc = CreateTemplateTupleDesc(2);
	TableScanDesc scan = begin_scan(inbox->relation);
	bytea *packed = palloc(VARHDRSZ + sizeof(Entry));
	TupleTableSlot *unsorted;

	TupleDescInitEntry(desc, 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, NULL, BYTEAOID, -1, 0);
	unsorted = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	inbox->sorted = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	SET_VARSIZE(packed, VARHDRSZ + sizeof(Entry));

	while (next_visible_row(scan, inbox->row))
	{
		Entry entry = entry_of(inbox->row);

		if (inbox->sort == NULL)
			inbox->sort = tuplesort_begin_heap(
				desc, 1, (AttrNumber[]){1}, (Oid[]){Int8LessOperator}, (Oid[]){InvalidOid},
				(bool[]){false}, work_mem, NULL, TUPLESORT_RANDOMACCESS);
		count_entry(inbox, &entry);
		memcpy(VARDATA(packed), &entry, sizeof(Entry));
		ExecClearTuple(unsorted);
		unsorted->tts_values[0] = Int64GetDatum(entry.arrival);
		unsorted->tts_values[1] = PointerGetDatum(packed);
		unsorted->tts_isnull[0] = unsorted->tts_isnull[1] = false;
		tuplesort_puttupleslot(inbox->sort, ExecStoreVirtualTuple(unsorted));
	}
	ExecClearTuple(inbox->row);
	table_endscan(scan);
	if (inbox->sort != NULL)
		tuplesort_performsort(inbox->sort);
}

/* Steps through the stored row groups. After the last one, it starts again. */
static bool
next_entry(Inbox *inbox, Entry *entry)
{
	CHECK_FOR_INTERRUPTS();
	if (inbox->sort == NULL)
		return false;
	while (tuplesort_gettupleslot(inbox->sort, true, false, inbox->sorted, NULL))
	{
		slot_getallattrs(inbox->sorted);
		memcpy(entry, VARDATA_ANY(DatumGetPointer(inbox->sorted->tts_values[1])), sizeof(Entry));
		if ((entry->arrival > inbox->cut) == inbox->reads_rest)
			return true;
		if (!inbox->reads_rest)
			break;
	}
	tuplesort_rescan(inbox->sort);
	return false;
}

static void
read_stored(Inbox *inbox, RowGroupReader *reader, ItemPointer place)
{
	TupleTableSlot *row = inbox->row;
	struct varlena *stored;
	struct varlena *data;

	if (!table_tuple_fetch_row_version(inbox->relation, place, SnapshotAny, row))
		elog(ERROR, "a row of inbox \"%s\" is gone", RelationGetRelationName(inbox->relation));
	slot_getallattrs(row);
	stored = (struct varlena *) DatumGetPointer(row->tts_values[INBOX_DATA]);
	data = pg_detoast_datum_packed(stored);
	row_group_read(reader, DatumGetInt64(row->tts_values[INBOX_ARRIVAL]),
				   DatumGetInt32(row->tts_values[INBOX_ROWS]), bytes_of(data));
	if (data != stored)
		pfree(data);
}

/* Reads the unwritten row groups from the nth on that arrived before some time. Returns the next n. */
static int
read_unwritten(const Inbox *inbox, RowGroupReader *reader, int n, int64 before)
{
	for (; n < list_length(inbox->unwritten); n++)
	{
		const RowGroup *group = list_nth(inbox->unwritten, n);

		if (group->header.arrival >= before)
			break;
		row_group_read(
			reader, group->header.arrival, group->header.rows,
			(ByteReader){group->data.data + VARHDRSZ, group->data.data + group->data.len});
	}
	return n;
}

/* The buffer may be written, and freed, while the inbox is open. */
static void
copy_unwritten(Inbox *inbox, const Stream *stream)
{
	ListCell *lc;

	inbox->unwritten = capture_unwritten(stream);
	foreach(lc, inbox->unwritten)
		inbox->has[((RowGroup *) lfirst(lc))->header.kind] = true;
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
 * Opens what the active snapshot sees. A caller that may remove it must have called capture_flush
 * before it took the snapshot. Any other also gets the rows that are still in this transaction's
 * buffer.
 */
Inbox *
inbox_open(const Stream *stream, bool may_remove)
{
	Inbox *inbox = palloc0(sizeof(Inbox));

	inbox->relation =
		table_open(stream->parts[PART_INBOX], may_remove ? RowExclusiveLock : AccessShareLock);
	inbox->snapshot = RegisterSnapshot(GetActiveSnapshot());
	inbox->row = table_slot_create(inbox->relation, NULL);
	inbox->default_encoding = encoding_of_unmarked_groups(stream);
	inbox->cut = PG_INT64_MAX;
	sort_row_groups(inbox);
	if (!may_remove)
		copy_unwritten(inbox, stream);
	return inbox;
}

/*
 * The arrival up to which there are about so many rows. It parts no large row, and no DELETE from the
 * rest of its transaction, by which it is judged.
 */
static int64
find_cut(Inbox *inbox, int64 rows)
{
	HTAB *deleters = hash_create("windowing deleters", 64,
								 &(HASHCTL){.keysize = sizeof(int64),
											.entrysize = sizeof(Deleter),
											.hcxt = CurrentMemoryContext},
								 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	int64 room = (int64) (get_hash_memory_limit() / (2 * sizeof(Deleter)));
	int64 first_unknown = PG_INT64_MAX; /* deleter, for which there was no room */
	int64 cut = PG_INT64_MIN;
	Entry entry;

	while (next_entry(inbox, &entry))
	{
		Deleter *deleter = hash_search(deleters, &entry.transaction, HASH_FIND, NULL);

		if ((rows > 0 && hash_get_num_entries(deleters) < room / 2) || entry.first_piece <= cut ||
			(deleter != NULL && deleter->arrival <= cut))
			cut = entry.arrival;
		rows -= entry.rows;

		if (entry.kind != GROUP_DELETED || deleter != NULL)
			continue;
		if (hash_get_num_entries(deleters) < room)
			((Deleter *) hash_search(deleters, &entry.transaction, HASH_ENTER, NULL))->arrival =
				entry.arrival;
		else
			first_unknown = Min(first_unknown, entry.arrival);
	}
	hash_destroy(deleters);
	return cut < first_unknown ? cut : PG_INT64_MAX;
}

/* Leaves it only about so many rows, the first to have arrived. Returns whether it had others. */
bool
inbox_cut(Inbox *inbox, int64 rows)
{
	int64 all = inbox->rows;
	Entry entry;

	Assert(inbox->unwritten == NIL && rows > 0);
	if (all <= rows)
		return false;
	inbox->cut = find_cut(inbox, rows);
	inbox->rows = 0;
	memset(inbox->has, 0, sizeof(inbox->has));
	while (next_entry(inbox, &entry))
		count_entry(inbox, &entry);
	return inbox->rows < all;
}

/* About how many rows its stored groups have. */
int64
inbox_rows(const Inbox *inbox)
{
	return inbox->rows;
}

/* From now on, an update's new version is shown as GROUP_INSERTED, and its old one as GROUP_SUPERSEDED. */
void
inbox_show_versions(Inbox *inbox)
{
	inbox->shows_versions = true;
}

static GroupKind
kind_shown(const Inbox *inbox, GroupKind kind)
{
	if (inbox->shows_versions && (kind == GROUP_NEW || kind == GROUP_ADDED))
		return GROUP_INSERTED;
	if (inbox->shows_versions && (kind == GROUP_OLD || kind == GROUP_REMOVED))
		return GROUP_SUPERSEDED;
	return kind;
}

static bool
show_group(const GroupHeader *header, void *context)
{
	const Showing *showing = context;
	GroupHeader shown = *header;

	shown.kind = kind_shown(showing->inbox, header->kind);
	return showing->filter(&shown, showing->context);
}

bool
inbox_has(const Inbox *inbox, GroupKind kind)
{
	for (int stored = 0; stored < GROUP_KINDS; stored++)
	{
		if (inbox->has[stored == GROUP_NEW ? GROUP_OLD : stored] &&
			kind_shown(inbox, stored) == kind)
			return true;
	}
	return false;
}

/*
 * Offers each group to the filter, in the order of arrival, and adds the rows of those that it wants
 * to "batch", which may be NULL if it wants none. The caller has yet to flush the batch.
 */
void
inbox_read(Inbox *inbox, Batch *batch, GroupFilter filter, void *context)
{
	Showing showing = {inbox, filter, context};
	RowGroupReader reader = {batch, show_group, &showing, inbox->default_encoding, NIL};
	int next_unwritten = 0;
	Entry entry;

	while (next_entry(inbox, &entry))
	{
		next_unwritten = read_unwritten(inbox, &reader, next_unwritten, entry.arrival);
		read_stored(inbox, &reader, &entry.place);
	}
	ExecClearTuple(inbox->row);
	read_unwritten(inbox, &reader, next_unwritten, PG_INT64_MAX);
	if (reader.large_rows != NIL)
		codec_report_corrupt();
}

/* The same for the groups that inbox_cut has left out. */
void
inbox_read_rest(Inbox *inbox, Batch *batch, GroupFilter filter, void *context)
{
	inbox->reads_rest = true;
	inbox_read(inbox, batch, filter, context);
	inbox->reads_rest = false;
}

/* A GroupFilter. */
bool
inbox_filter_inserted(const GroupHeader *header, void *context)
{
	return header->kind == GROUP_INSERTED;
}

/* With "remove", deletes every group, whether or not it was read. */
void
inbox_close(Inbox *inbox, bool remove)
{
	Entry entry;

	Assert(!remove || inbox->unwritten == NIL);
	while (remove && next_entry(inbox, &entry))
		simple_heap_delete(inbox->relation, &entry.place);

	if (inbox->sort != NULL)
		tuplesort_end(inbox->sort);
	ExecDropSingleTupleTableSlot(inbox->row);
	UnregisterSnapshot(inbox->snapshot);
	table_close(inbox->relation, NoLock);
	pfree(inbox);
}

/* How much is waiting, under the active snapshot. */
InboxSize
inbox_measure(Oid inbox)
{
	Relation relation = table_open(inbox, AccessShareLock);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	TableScanDesc scan = begin_scan(relation);
	InboxSize size = {.oldest = DT_NOEND};

	while (next_visible_row(scan, row))
	{
		slot_getallattrs(row);
		size.oldest = Min(size.oldest, DatumGetInt64(row->tts_values[INBOX_ARRIVAL]));
		size.rows += DatumGetInt32(row->tts_values[INBOX_ROWS]);
		size.bytes += (int64) toast_datum_size(row->tts_values[INBOX_DATA]);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(relation, AccessShareLock);
	return size;
}
