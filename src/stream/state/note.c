/*
 * note.c
 *		Stores notes in the state table, which has the keys' columns and their index.
 *
 * A note is a row like a chunk's, with these values:
 *
 *	major, minor	the bounds of its range
 *	number			negative, which no chunk's is. It holds the note's kind and the range's flags.
 *	watermark_id	negative, and the same for a kind, so the index of due slices finds all of that kind
 *	due				its serial
 */
#include "postgres.h"

#include "access/heapam.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/state/note.h"

#define FLAG_VALUES (PG_UINT8_MAX + 1)

struct Notes
{
	Table table;
	Snapshot snapshot;
	Cursor *by_key;
	int nkeys;
};

Notes *
notes_open(const StepContext *context)
{
	Notes *notes = palloc(sizeof(Notes));

	notes->table = table_begin(context->stream->parts[PART_STATE], !context->read_only);
	notes->snapshot = context->snapshot;
	notes->by_key = state_cursor(notes->table.relation, context->snapshot);
	notes->nkeys = context->engine->keys->count;
	return notes;
}

/* What its notes have in the place of a watermark's id. */
int64
note_id_of_kind(NoteKind kind)
{
	return -1 - (int64) kind;
}

/* For a scan of them all by serial. */
DueSince
notes_of_kind(NoteKind kind)
{
	return (DueSince){note_id_of_kind(kind), TIME_MIN};
}

static int64
number_of(NoteKind kind, const TimeRange *range)
{
	return -1 - ((int64) kind * FLAG_VALUES + range->flags);
}

bool
notes_has(Notes *notes, NoteKind kind, Key key, const TimeRange *range)
{
	state_seek(notes->by_key, key, true, range->start, range->start);
	while (cursor_next(notes->by_key, ForwardScanDirection))
	{
		const Datum *values = notes->by_key->row->tts_values;

		if (DatumGetInt64(values[STATE_MINOR]) == range->end &&
			DatumGetInt64(values[STATE_NUMBER]) == number_of(kind, range))
			return true;
	}
	return false;
}

static Note
note_in(const TupleTableSlot *row, NoteKind kind)
{
	SlicePos pos = state_row_position(row);
	uint8 flags = (uint8) ((-1 - DatumGetInt64(row->tts_values[STATE_NUMBER])) % FLAG_VALUES);

	return (Note){kind,
				  state_row_key(row),
				  {pos.major, pos.minor, flags},
				  DatumGetInt64(row->tts_values[STATE_DUE]),
				  (bytea *) DatumGetPointer(row->tts_values[STATE_DATA]),
				  row->tts_tid};
}

/*
 * For a kind of which a key has at most one note with some start. Finds it by those, and fills in the rest,
 * which lasts until the next call. An old snapshot may keep any number of its versions.
 */
bool
notes_find(Notes *notes, Note *note)
{
	Datum values[INDEX_MAX_KEYS] = {0};
	bool isnull[INDEX_MAX_KEYS];
	Cursor *cursor = notes->by_key;
	bool found = false;

	memset(isnull, true, sizeof(isnull));
	state_seek(cursor, note->key.values != NULL ? note->key : (Key){values, isnull}, true,
			   note->range.start, note->range.start);
	cursor->is_unique = true;
	while (!found && cursor_next(cursor, ForwardScanDirection))
		found = DatumGetInt64(cursor->row->tts_values[STATE_WATERMARK_ID]) ==
				note_id_of_kind(note->kind);
	if (found)
	{
		*note = note_in(cursor->row, note->kind);
		note->data = pg_detoast_datum_packed(note->data);
	}
	return found;
}

static void
visit_rows(Cursor *cursor, NoteKind kind, NoteVisitor visitor, void *context)
{
	while (cursor_next(cursor, ForwardScanDirection))
	{
		Note note;

		if (DatumGetInt64(cursor->row->tts_values[STATE_WATERMARK_ID]) != note_id_of_kind(kind))
			continue;
		note = note_in(cursor->row, kind);
		note.data = pg_detoast_datum_packed(note.data);
		visitor(&note, context);
	}
}

/* In the order of their ranges. */
void
notes_visit_key(Notes *notes, NoteKind kind, Key key, NoteVisitor visitor, void *context)
{
	state_seek(notes->by_key, key, true, TIME_MIN, TIME_MAX);
	visit_rows(notes->by_key, kind, visitor, context);
}

/* Those whose range has this start. */
void
notes_visit_at(Notes *notes, NoteKind kind, Key key, int64 start, NoteVisitor visitor,
			   void *context)
{
	state_seek(notes->by_key, key, true, start, start);
	visit_rows(notes->by_key, kind, visitor, context);
}

void
notes_visit_all(Notes *notes, NoteKind kind, NoteVisitor visitor, void *context)
{
	notes_visit_between(notes, kind, TIME_MIN, TIME_MAX, visitor, context);
}

/* In the order of their serials. */
void
notes_visit_between(Notes *notes, NoteKind kind, int64 least, int64 greatest, NoteVisitor visitor,
					void *context)
{
	Cursor *cursor = state_due_cursor(notes->table.relation, notes->snapshot);

	state_seek_due(cursor, (DueSince){note_id_of_kind(kind), least}, greatest);
	visit_rows(cursor, kind, visitor, context);
	cursor_close(cursor);
}

static void
scan(const Stream *stream, NoteKind kind, Snapshot snapshot, ScanDirection direction,
	 NoteScanner scanner, void *context)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = state_due_cursor(table.relation, snapshot);
	bool goes_on = true;

	state_seek_due(cursor, notes_of_kind(kind), TIME_MAX);
	while (goes_on && cursor_next(cursor, direction))
	{
		Note note = note_in(cursor->row, kind);

		goes_on = scanner(&note, context);
	}
	cursor_close(cursor);
	table_end(&table);
}

/* In the order of their serials. It needs no step. */
void
notes_scan(const Stream *stream, NoteKind kind, Snapshot snapshot, NoteScanner scanner,
		   void *context)
{
	scan(stream, kind, snapshot, ForwardScanDirection, scanner, context);
}

/* The same, from the greatest. */
void
notes_scan_back(const Stream *stream, NoteKind kind, Snapshot snapshot, NoteScanner scanner,
				void *context)
{
	scan(stream, kind, snapshot, BackwardScanDirection, scanner, context);
}

/* For any row of the state table. The key of one that has none is all NULLs, but is not that key. */
bool
notes_row_has_key(const TupleTableSlot *row)
{
	return DatumGetInt64(row->tts_values[STATE_WATERMARK_ID]) > note_id_of_kind(NOTE_DUE_HOLLOWS);
}

/* The key must fit an index, or have no arrays. The current memory context takes the garbage. */
void
notes_add(Notes *notes, const Note *note)
{
	Datum values[STATE_KEYS + INDEX_MAX_KEYS] = {
		[STATE_IS_CHUNK] = BoolGetDatum(true),
		[STATE_MAJOR] = Int64GetDatum(note->range.start),
		[STATE_MINOR] = Int64GetDatum(note->range.end),
		[STATE_NUMBER] = Int64GetDatum(number_of(note->kind, &note->range)),
		[STATE_WATERMARK_ID] = Int64GetDatum(note_id_of_kind(note->kind)),
		[STATE_DUE] = Int64GetDatum(note->serial),
		[STATE_DATA] = note->data != NULL ? PointerGetDatum(note->data) : CStringGetTextDatum("")};
	bool isnull[STATE_KEYS + INDEX_MAX_KEYS] = {0};

	for (int i = 0; i < notes->nkeys; i++)
	{
		isnull[STATE_KEYS + i] = note->key.values == NULL || note->key.isnull[i];
		values[STATE_KEYS + i] = note->key.values != NULL ? note->key.values[i] : (Datum) 0;
	}
	table_put(&notes->table, NULL, values, isnull);
}

void
notes_delete(Notes *notes, ItemPointerData place)
{
	simple_heap_delete(notes->table.relation, &place);
}

void
notes_close(Notes *notes)
{
	cursor_close(notes->by_key);
	table_end(&notes->table);
}

/* By their serials, outside any step. */
void
notes_delete_between(const Stream *stream, NoteKind kind, int64 least, int64 greatest)
{
	Table table = table_begin(stream->parts[PART_STATE], true);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Cursor *cursor = state_due_cursor(table.relation, snapshot);

	state_seek_due(cursor, (DueSince){note_id_of_kind(kind), least}, greatest);
	while (cursor_next(cursor, ForwardScanDirection))
		simple_heap_delete(table.relation, &cursor->row->tts_tid);
	cursor_close(cursor);
	UnregisterSnapshot(snapshot);
	table_end(&table);
}

void
notes_delete_up_to(const Stream *stream, NoteKind kind, int64 serial)
{
	notes_delete_between(stream, kind, TIME_MIN, serial);
}
