/*
 * inbox_write.c
 *		Inserts row groups into an inbox.
 *
 * This runs in the application's transactions, so it uses no SQL, needs no rights, and has no index
 * to update. (The inbox's only index is always empty: see stream_is_whole.)
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/capture/inbox_write.h"

#define PIECE_SIZE (1024 * 1024)

static void
insert_row_group(Oid inbox, RowGroup *group, Datum data)
{
	/* This transaction may have dropped the stream since. */
	Relation relation = try_table_open(inbox, RowExclusiveLock);
	bool needs_snapshot = !ActiveSnapshotSet();
	Datum values[INBOX_WIDTH] = {Int64GetDatum(group->header.arrival),
								 Int32GetDatum(group->header.rows), data};
	bool isnull[INBOX_WIDTH] = {0};
	HeapTuple tuple;

	if (relation == NULL)
		return;

	/* TOAST needs an active snapshot, and at commit there is none. */
	if (needs_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	tuple = heap_form_tuple(RelationGetDescr(relation), values, isnull);

	/*
	 * A cursor on the live view that was opened after the rows were captured has counted on finding
	 * them in the buffer. With the earlier command's id, it finds them in the table instead.
	 */
	heap_insert(relation, tuple, group->command, 0, NULL);
	group->place = tuple->t_self;
	heap_freetuple(tuple);
	if (needs_snapshot)
		PopActiveSnapshot();
	table_close(relation, NoLock);
}

void
inbox_write(Oid inbox, RowGroup *group)
{
	SET_VARSIZE(group->data.data, group->data.len);
	insert_row_group(inbox, group, PointerGetDatum(group->data.data));
}

/* Deletes a group that this transaction has written. Returns false if it is gone already. */
bool
inbox_retract(Oid inbox, ItemPointer place, int64 arrival)
{
	Relation relation = table_open(inbox, RowExclusiveLock);
	TupleTableSlot *row = table_slot_create(relation, NULL);
	bool isnull;
	bool found = ItemPointerGetBlockNumber(place) < RelationGetNumberOfBlocks(relation) &&
				 table_tuple_fetch_row_version(relation, place, SnapshotSelf, row) &&
				 DatumGetInt64(slot_getattr(row, INBOX_ARRIVAL + 1, &isnull)) == arrival;

	ExecDropSingleTupleTableSlot(row);
	if (found)
		simple_heap_delete(relation, place);
	table_close(relation, NoLock);
	return found;
}

/* An inbox does not compress, for speed. But a large row may take very little room in its table. */
static void
write_piece(Oid inbox, const GroupHeader *header, int64 *row_id, const char *bytes, int length,
			bool is_last)
{
	RowGroup piece;
	Datum compressed;

	CHECK_FOR_INTERRUPTS();
	row_group_begin_piece(&piece, header, row_id);
	piece.header.rows = is_last ? 1 : 0;
	bytes_write(&piece.data, bytes, length);
	SET_VARSIZE(piece.data.data, piece.data.len);

	compressed = toast_compress_datum(PointerGetDatum(piece.data.data), InvalidCompressionMethod);
	if (DatumGetPointer(compressed) != NULL)
	{
		insert_row_group(inbox, &piece, compressed);
		pfree(DatumGetPointer(compressed));
	}
	else
		inbox_write(inbox, &piece);
	pfree(piece.data.data);
}

/* Writes one row in pieces, with only one of its values in memory at a time. */
void
inbox_write_large_row(Oid inbox, const GroupHeader *header, Codec *const *codecs, int width,
					  const NullableDatum *row)
{
	int64 row_id = 0;

	for (int i = 0; i < width; i++)
	{
		StringInfoData value;

		initStringInfo(&value);
		codec_encode_nullable(codecs[i], row[i].value, row[i].isnull, &value);
		for (int at = 0; at < value.len; at += PIECE_SIZE)
			write_piece(inbox, header, &row_id, value.data + at, Min(PIECE_SIZE, value.len - at),
						i == width - 1 && value.len - at <= PIECE_SIZE);
		pfree(value.data);
	}
}
