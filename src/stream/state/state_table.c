/*
 * state_table.c
 *		Finds and reads the rows of a stream's state table.
 *
 * A row is a packed cell, a chunk of kept rows, or a note. One index orders all by key and
 * position. The other finds the slices that a watermark has reached, so nothing open is ever scanned
 * for.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/state/state_table.h"
#include "stream/state/watermark_set.h"

/* What an index entry may hold beside the key: a position, or a window. */
#define INDEX_ENTRY_MARGIN 96

/* A B-tree entry must be under a third of a page. */
#define KEY_MAX_SIZE (BLCKSZ / 3 - 32 - INDEX_ENTRY_MARGIN)

static int
key_count(Relation table)
{
	return RelationGetNumberOfAttributes(table) - STATE_KEYS;
}

static Oid
index_by_key(Relation table)
{
	return table_index(table, STATE_KEYS, key_count(table),
					   list_make4_int(STATE_IS_CHUNK, STATE_MAJOR, STATE_MINOR, STATE_NUMBER));
}

/* A scan by key and position, to be started with state_seek. */
Cursor *
state_cursor(Relation table, Snapshot snapshot)
{
	return cursor_open(table, index_by_key(table), snapshot, key_count(table) + 1, true, true);
}

/* Starts on a key's slices or chunks whose major position is between two values. */
void
state_seek(Cursor *cursor, Key key, bool chunks, int64 from, int64 until)
{
	int nkeys = cursor->nconditions - 3;

	for (int i = 0; i < nkeys; i++)
		cursor_set(cursor, i, key.values[i], key.isnull[i]);
	cursor_set(cursor, nkeys, BoolGetDatum(chunks), false);
	cursor_set(cursor, nkeys + 1, Int64GetDatum(from), false);
	cursor_set(cursor, nkeys + 2, Int64GetDatum(until), false);
	cursor->is_unique = !chunks;
	cursor_start(cursor);
}

SlicePos
state_row_position(const TupleTableSlot *row)
{
	return (SlicePos){DatumGetInt64(row->tts_values[STATE_MAJOR]),
					  DatumGetInt64(row->tts_values[STATE_MINOR])};
}

/* It points into the row, or into the current memory context. */
ByteReader
state_row_data(const TupleTableSlot *row)
{
	struct varlena *data = PG_DETOAST_DATUM_PACKED(row->tts_values[STATE_DATA]);

	return (ByteReader){VARDATA_ANY(data), (char *) data + VARSIZE_ANY(data)};
}

/* A stored cell without its values. Leaves nothing in memory, and fetches little of a large one. */
Cell
state_row_outline(const TupleTableSlot *row)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(row->tts_values[STATE_DATA]);
	struct varlena *data = VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored)
							   ? pg_detoast_datum_slice(stored, 0, 256)
							   : stored;
	Cell cell = {0};

	Assert(!DatumGetBool(row->tts_values[STATE_IS_CHUNK]));
	cell_unpack_outline(state_row_position(row),
						(ByteReader){VARDATA_ANY(data), (char *) data + VARSIZE_ANY(data)}, &cell);
	if (data != stored)
		pfree(data);
	return cell;
}

Slice
state_row_slice(const TupleTableSlot *row)
{
	return state_row_outline(row).slice;
}

/* Will the indexes of the state and of the result take this key? They compress long values. */
bool
state_key_fits(const KeyDesc *desc, Key key)
{
	Size size = 0;

	for (int i = 0; i < desc->count; i++)
	{
		const KeyColumn *column = &desc->columns[i];
		struct varlena *value;
		Datum compressed = (Datum) 0;

		if (key.isnull[i] || column->length != -1)
		{
			size += MAXALIGN(Max(column->length, 0));
			continue;
		}
		value = PG_DETOAST_DATUM_PACKED(key.values[i]);
		if (VARSIZE_ANY(value) > TOAST_INDEX_TARGET &&
			get_typstorage(column->type) != TYPSTORAGE_PLAIN &&
			get_typstorage(column->type) != TYPSTORAGE_EXTERNAL)
			compressed = toast_compress_datum(PointerGetDatum(value), InvalidCompressionMethod);

		size += MAXALIGN(compressed != (Datum) 0 ? VARSIZE(DatumGetPointer(compressed))
												 : VARSIZE_ANY(value));
		if (compressed != (Datum) 0)
			pfree(DatumGetPointer(compressed));
	}
	return size <= KEY_MAX_SIZE;
}

static void
visit_row(TupleTableSlot *row, MemoryContext garbage, SliceVisitor visitor, void *context)
{
	MemoryContext caller = MemoryContextSwitchTo(garbage);
	Slice slice = state_row_slice(row);

	visitor(&slice, state_row_key(row), context);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(garbage);
}

/* A scan by watermark and due time, to be started with state_seek_due. */
Cursor *
state_due_cursor(Relation table, Snapshot snapshot)
{
	return cursor_open(table, table_index(table, STATE_WATERMARK_ID, 2, NIL), snapshot, 1, false,
					   true);
}

void
state_seek_due(Cursor *cursor, int64 watermark_id, int64 watermark)
{
	cursor_set(cursor, 0, Int64GetDatum(watermark_id), false);
	cursor_set(cursor, 1, Int64GetDatum(watermark), false);
	cursor_start(cursor);
}

/* Visits the slices that these Watermarks have reached in this step. */
void
state_visit_due(const Stream *stream, const List *watermarks, Snapshot snapshot,
				SliceVisitor visitor, void *context)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing due slices", ALLOCSET_SMALL_SIZES);
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = state_due_cursor(table.relation, snapshot);
	ListCell *lc;

	foreach(lc, watermarks)
	{
		const Watermark *watermark = lfirst(lc);

		if (watermark->clock.marks.watermark == watermark->before.marks.watermark)
			continue;
		state_seek_due(cursor, watermark->id, watermark->clock.marks.watermark);
		while (cursor_next(cursor, ForwardScanDirection))
			visit_row(cursor->row, garbage, visitor, context);
	}
	cursor_close(cursor);
	table_end(&table);
	MemoryContextDelete(garbage);
}

/* Visits the slices of the keys that begin with "count" values. */
void
state_visit_keys(const Stream *stream, Key prefix, int count, Snapshot snapshot,
				 SliceVisitor visitor, void *context)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing key slices", ALLOCSET_SMALL_SIZES);
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor =
		cursor_open(table.relation, index_by_key(table.relation), snapshot, count, false, false);

	for (int i = 0; i < count; i++)
		cursor_set(cursor, i, prefix.values[i], prefix.isnull[i]);
	cursor_start(cursor);
	while (cursor_next(cursor, ForwardScanDirection))
	{
		if (!DatumGetBool(cursor->row->tts_values[STATE_IS_CHUNK]))
			visit_row(cursor->row, garbage, visitor, context);
	}
	cursor_close(cursor);
	table_end(&table);
	MemoryContextDelete(garbage);
}

void
state_visit_all(const Stream *stream, Snapshot snapshot, SliceVisitor visitor, void *context)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing all slices", ALLOCSET_SMALL_SIZES);
	Table table = table_begin(stream->parts[PART_STATE], false);
	TupleTableSlot *row = table_slot_create(table.relation, NULL);
	TableScanDesc scan = table_beginscan(table.relation, snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (!DatumGetBool(row->tts_values[STATE_IS_CHUNK]))
			visit_row(row, garbage, visitor, context);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_end(&table);
	MemoryContextDelete(garbage);
}

/* How far a watermark can rise towards "to" if about so many slices may be due. Counts those off. */
int64
state_reach(const Stream *stream, int64 watermark_id, int64 to, int64 *slices, Snapshot snapshot)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = state_due_cursor(table.relation, snapshot);
	int64 reached = TIME_MIN;

	state_seek_due(cursor, watermark_id, Min(to, TIME_MAX - 1));
	while (cursor_next(cursor, ForwardScanDirection))
	{
		int64 due = DatumGetInt64(cursor->row->tts_values[STATE_DUE]);

		if (*slices <= 0 && due > reached)
		{
			to = reached;
			break;
		}
		reached = due;
		--*slices;
	}
	cursor_close(cursor);
	table_end(&table);
	return to;
}

/* The least value of a watermark at which one of its slices is due, or TIME_MAX. */
int64
state_least_due(const Stream *stream, int64 watermark_id, Snapshot snapshot)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = state_due_cursor(table.relation, snapshot);
	int64 due = TIME_MAX;

	state_seek_due(cursor, watermark_id, TIME_MAX - 1);
	if (cursor_next(cursor, ForwardScanDirection))
		due = DatumGetInt64(cursor->row->tts_values[STATE_DUE]);
	cursor_close(cursor);
	table_end(&table);
	return due;
}

/*
 * How many rows a key has had, if its kind numbers them. A row is "placed" once the watermark has
 * passed it, so that its number cannot change.
 */
int64
state_count_rows(const Stream *stream, const WindowKind *kind, Key key, Snapshot snapshot,
				 bool unplaced_too)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = state_cursor(table.relation, snapshot);
	int64 rows = 0;

	Assert(window_numbers_rows(kind));
	state_seek(cursor, key, false, TIME_MIN, TIME_MAX);
	while (cursor_next(cursor, ForwardScanDirection))
	{
		Slice slice = state_row_slice(cursor->row);
		int64 number = kind->first_number(&slice);

		if (number < 0 && !unplaced_too)
			break;
		rows = (number < 0 ? rows : number) + slice.rows;
	}
	cursor_close(cursor);
	table_end(&table);
	return rows;
}

/* The least watermark at which a slice of any stream below this one is due, or TIME_MAX. */
int64
state_least_due_downstream(const Stream *stream, Snapshot snapshot)
{
	int64 least = TIME_MAX;
	ListCell *lc;

	check_stack_depth();
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
	{
		const Stream *below = lfirst(lc);

		if (!below->paused && stream_is_whole(below))
		{
			int64 own = state_least_due(below, 0, snapshot);
			int64 further = state_least_due_downstream(below, snapshot);

			least = Min(least, Min(own, further));
		}
	}
	return least;
}
