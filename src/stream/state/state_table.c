/*
 * state_table.c
 *		Finds and reads the rows of a stream's state table.
 *
 * A row is a packed cell, a sheaf of them, a chunk of kept rows, or a note. One index orders all by key
 * and position. The other finds the slices that a watermark has reached, so nothing open is ever scanned
 * for.
 *
 * A sheaf has the position of its first slice and the least due time of them all, and no other row's slice
 * lies among its own. Its parts are a stored format: each is a position, a size, and a packed cell.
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

/* What an index entry may hold beside the key: a position, or a window. */
#define INDEX_ENTRY_MARGIN 96

/* A B-tree entry must be under a third of a page. */
#define KEY_MAX_SIZE (BLCKSZ / 3 - 32 - INDEX_ENTRY_MARGIN)

/* Of the start of a packed cell. */
#define MAX_OUTLINE_SIZE 256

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
	return bytes_of(PG_DETOAST_DATUM_PACKED(row->tts_values[STATE_DATA]));
}

void
state_write_sheaf_part(StringInfo sheaf, SlicePos pos, ByteReader cell)
{
	uint32 size = (uint32) (cell.end - cell.next);

	bytes_write(sheaf, &pos, sizeof(pos));
	bytes_write(sheaf, &size, sizeof(size));
	bytes_write(sheaf, cell.next, size);
}

/* Takes the first part off, and returns its packed cell. */
ByteReader
state_read_sheaf_part(ByteReader *sheaf, SlicePos *pos)
{
	uint32 size;
	const char *cell;

	bytes_read(sheaf, pos, sizeof(*pos));
	bytes_read(sheaf, &size, sizeof(size));
	cell = bytes_take(sheaf, size);
	return (ByteReader){cell, cell + size};
}

/* The data of a sheaf, or else enough of it for an outline. Call release_data after. */
static struct varlena *
fetch_data(const TupleTableSlot *row)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(row->tts_values[STATE_DATA]);

	Assert(!DatumGetBool(row->tts_values[STATE_IS_CHUNK]));
	if (!VARATT_IS_EXTERNAL(stored) && !VARATT_IS_COMPRESSED(stored))
		return stored;
	return pg_detoast_datum_slice(stored, 0, state_row_is_sheaf(row) ? -1 : MAX_OUTLINE_SIZE);
}

static void
release_data(const TupleTableSlot *row, struct varlena *data)
{
	if (PointerGetDatum(data) != row->tts_values[STATE_DATA])
		pfree(data);
}

static ByteReader
find_cell(const TupleTableSlot *row, ByteReader data, int index, SlicePos *pos)
{
	ByteReader cell = data;

	*pos = state_row_position(row);
	for (int i = 0; i <= index && state_row_is_sheaf(row); i++)
		cell = state_read_sheaf_part(&data, pos);
	return cell;
}

/* How many slices are in a row that is no chunk. The next three functions take the index of one. */
int
state_row_count(const TupleTableSlot *row)
{
	struct varlena *data;
	int count = 0;
	SlicePos pos;

	if (!state_row_is_sheaf(row))
		return 1;
	data = fetch_data(row);
	for (ByteReader parts = bytes_of(data); parts.next < parts.end; count++)
		(void) state_read_sheaf_part(&parts, &pos);
	release_data(row, data);
	return count;
}

/* A packed cell. It points into the row, or into the current memory context. */
ByteReader
state_row_cell(const TupleTableSlot *row, int index)
{
	return find_cell(row, state_row_data(row), index, &(SlicePos){0});
}

/* A stored cell without its values. Leaves nothing in memory, and fetches little of a large one. */
Cell
state_row_outline(const TupleTableSlot *row, int index)
{
	struct varlena *data = fetch_data(row);
	SlicePos pos;
	ByteReader packed = find_cell(row, bytes_of(data), index, &pos);
	Cell cell = {0};

	cell_unpack_outline(pos, packed, &cell);
	release_data(row, data);
	return cell;
}

Slice
state_row_slice(const TupleTableSlot *row, int index)
{
	return state_row_outline(row, index).slice;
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

/* Visits the first "count" of a row's slices. */
static void
visit_row(TupleTableSlot *row, int count, MemoryContext garbage, SliceVisitor visitor,
		  void *context)
{
	MemoryContext caller = MemoryContextSwitchTo(garbage);

	for (int i = 0; i < count; i++)
	{
		Slice slice = state_row_slice(row, i);

		visitor(&slice, state_row_key(row), context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(garbage);
}

/* A scan by watermark and due time, to be started with state_seek_due. */
Cursor *
state_due_cursor(Relation table, Snapshot snapshot)
{
	return cursor_open(table, table_index(table, STATE_WATERMARK_ID, 2, NIL), snapshot, 1, true,
					   true);
}

void
state_seek_due(Cursor *cursor, DueSince due, int64 watermark)
{
	cursor_set(cursor, 0, Int64GetDatum(due.watermark_id), false);
	cursor_set(cursor, 1, Int64GetDatum(due.since), false);
	cursor_set(cursor, 2, Int64GetDatum(watermark), false);
	cursor_start(cursor);
}

/*
 * Visits the slices that a watermark has reached. Its first stands for a sheaf. Returns a time before which
 * none is due.
 */
int64
state_visit_due(Cursor *cursor, DueSince due, int64 watermark, MemoryContext garbage,
				SliceVisitor visitor, void *context)
{
	int64 least = watermark;

	state_seek_due(cursor, due, watermark);
	while (cursor_next(cursor, ForwardScanDirection))
	{
		least = Min(least, DatumGetInt64(cursor->row->tts_values[STATE_DUE]));
		visit_row(cursor->row, 1, garbage, visitor, context);
	}
	return least;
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
			visit_row(cursor->row, state_row_count(cursor->row), garbage, visitor, context);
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
			visit_row(row, state_row_count(row), garbage, visitor, context);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_end(&table);
	MemoryContextDelete(garbage);
}

/* How far a watermark can rise towards "to" if about so many slices may be due. Counts those off. */
int64
state_reach(const Stream *stream, DueSince from, int64 to, int64 *slices, Snapshot snapshot)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = state_due_cursor(table.relation, snapshot);
	int64 reached = TIME_MIN;

	state_seek_due(cursor, from, Min(to, TIME_MAX - 1));
	while (cursor_next(cursor, ForwardScanDirection))
	{
		int64 due = DatumGetInt64(cursor->row->tts_values[STATE_DUE]);

		if (*slices <= 0 && due > reached)
		{
			to = reached;
			break;
		}
		reached = due;
		*slices -= DatumGetBool(cursor->row->tts_values[STATE_IS_CHUNK])
					   ? 1
					   : state_row_count(cursor->row);
	}
	cursor_close(cursor);
	table_end(&table);
	return to;
}

/* The least value of a watermark at which one of its slices is due, or TIME_MAX. */
int64
state_least_due(const Stream *stream, DueSince from, Snapshot snapshot)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = state_due_cursor(table.relation, snapshot);
	int64 due = TIME_MAX;

	state_seek_due(cursor, from, TIME_MAX - 1);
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
	bool is_counted = true;
	int64 rows = 0;

	Assert(window_numbers_rows(kind));
	state_seek(cursor, key, false, TIME_MIN, TIME_MAX);
	while (is_counted && cursor_next(cursor, ForwardScanDirection))
	{
		for (int i = 0, count = state_row_count(cursor->row); is_counted && i < count; i++)
		{
			Slice slice = state_row_slice(cursor->row, i);
			int64 number = kind->first_number(&slice);

			is_counted = number >= 0 || unplaced_too;
			if (is_counted)
				rows = (number < 0 ? rows : number) + slice.rows;
		}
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
			int64 own = state_least_due(below, state_own_due(below), snapshot);
			int64 further = state_least_due_downstream(below, snapshot);

			least = Min(least, Min(own, further));
		}
	}
	return least;
}
