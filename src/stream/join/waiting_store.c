/*
 * waiting_store.c
 *		Keeps waiting rows in the state table, a group of them in each note.
 *
 * A row is filed under the first join that it waits for. The rows of a batch are sorted by when they are
 * due there, so that most groups leave whole. A note's serial is its first row's due time, and its range
 * has its rows' own times. Its data is the number of rows, its arrival, and then the rows.
 *
 * Rows that are due together are in their order of arrival within a group, and what is left of a group can
 * keep its arrival. So a query that goes by that order gets it back by sorting the groups.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "stream/capture/row_group.h"
#include "stream/join/waiting_store.h"
#include "stream/state/note.h"
#include "stream/state/state_table.h"

#define GROUP_BYTES (64 * 1024)
#define HEADER_BYTES (sizeof(int32) + sizeof(int64))

typedef struct Scanning
{
	GroupScan scan;
	Table table;
	Tuplesortstate
		*sort; /* of the chosen groups' arrivals and data, if they are read in that order */
	TupleTableSlot *unsorted;
} Scanning;

Codec **
waiting_store_codecs(TupleDesc captured)
{
	Codec **codecs = palloc(captured->natts * sizeof(Codec *));

	for (int i = 0; i < captured->natts; i++)
		codecs[i] = codec_find(TupleDescAttr(captured, i)->atttypid);
	return codecs;
}

/* Two rows get the same bytes if their values have the same. It may leave garbage. */
void
waiting_store_encode(Codec *const *codecs, int width, Key row, StringInfo out)
{
	NullableDatum values[FUNC_MAX_ARGS];

	for (int i = 0; i < width; i++)
		values[i] = (NullableDatum){row.values[i], row.isnull[i]};
	codec_encode_row(codecs, width, values, out);
}

static inline int
compare_rows(const WaitingRow *a, const WaitingRow *b)
{
	if (a->join != b->join)
		return a->join - b->join;
	if (a->due != b->due)
		return a->due < b->due ? -1 : 1;
	return a->row - b->row;
}

#define ST_SORT sort_rows
#define ST_ELEMENT_TYPE WaitingRow
#define ST_COMPARE(a, b) compare_rows(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Stores some of the first rows as a group, and returns how many. */
static int
add_group(Notes *notes, Codec *const *codecs, int width, const Batch *batch, const WaitingRow *rows,
		  int count, int64 arrival)
{
	Span times = EMPTY_SPAN;
	StringInfoData data;
	int32 taken = 0;

	initStringInfo(&data);
	data.len = VARHDRSZ + HEADER_BYTES;
	while (taken < Min(count, WAITING_GROUP_ROWS) && rows[taken].join == rows->join &&
		   data.len < GROUP_BYTES)
	{
		size_t at = (size_t) rows[taken].row * batch->desc->natts;

		waiting_store_encode(codecs, width, (Key){batch->values + at, batch->isnull + at}, &data);
		times = span_union(times, span_of_instant(rows[taken++].time));
	}
	SET_VARSIZE(data.data, data.len);
	memcpy(VARDATA(data.data), &taken, sizeof(taken));
	memcpy(VARDATA(data.data) + sizeof(taken), &arrival, sizeof(arrival));
	notes_add(notes, &(Note){.kind = NOTE_WAITING + rows->join,
							 .range = {times.since, times.until},
							 .serial = rows->due,
							 .data = (bytea *) data.data});
	return taken;
}

/* The batch's rows start with the captured columns. The current memory context takes the garbage. */
void
waiting_store_add(const StepContext *context, const Batch *batch, WaitingRow *rows, int count,
				  int64 arrival)
{
	TupleDesc captured = context->definition->captured;
	Codec **codecs = waiting_store_codecs(captured);
	Notes *notes = notes_open(context);

	sort_rows(rows, count);
	for (int done = 0; done < count;)
	{
		CHECK_FOR_INTERRUPTS();
		done += add_group(notes, codecs, captured->natts, batch, rows + done, count - done,
						  arrival != ARRIVES_NOW ? arrival : row_group_next_arrival());
	}
	notes_close(notes);
}

static ByteReader
read_header(const bytea *data, int32 *rows, int64 *arrival)
{
	ByteReader in = {VARDATA_ANY(data), (const char *) data + VARSIZE_ANY(data)};

	bytes_read(&in, rows, sizeof(*rows));
	bytes_read(&in, arrival, sizeof(*arrival));
	if (*rows < 1 || *rows > WAITING_GROUP_ROWS)
		codec_report_corrupt();
	return in;
}

static void
take_group(const Scanning *scanning, const Note *note)
{
	bytea *data = pg_detoast_datum_packed(note->data);
	TupleTableSlot *slot = scanning->unsorted;
	int32 rows;
	int64 arrival;
	ByteReader in = read_header(data, &rows, &arrival);

	if (scanning->sort != NULL)
	{
		ExecClearTuple(slot);
		slot->tts_values[0] = Int64GetDatum(arrival);
		slot->tts_values[1] = PointerGetDatum(data);
		slot->tts_isnull[0] = slot->tts_isnull[1] = false;
		tuplesort_puttupleslot(scanning->sort, ExecStoreVirtualTuple(slot));
	}
	else
		batch_add_encoded(scanning->scan.batch, rows, EVERY_ROW, GetDatabaseEncoding(), in);
	if (data != note->data)
		pfree(data);
}

static void
begin_sort(Scanning *scanning)
{
	TupleDesc desc = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(desc, 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, NULL, BYTEAOID, -1, 0);
	scanning->sort =
		tuplesort_begin_heap(desc, 1, (AttrNumber[]){1}, (Oid[]){Int8LessOperator},
							 (Oid[]){InvalidOid}, (bool[]){false}, work_mem, NULL, TUPLESORT_NONE);
	scanning->unsorted = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
}

static void
read_sorted(const Scanning *scanning)
{
	const GroupScan *scan = &scanning->scan;
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(scanning->unsorted->tts_tupleDescriptor, &TTSOpsMinimalTuple);

	tuplesort_performsort(scanning->sort);
	while (tuplesort_gettupleslot(scanning->sort, true, false, slot, NULL))
	{
		int32 rows;
		ByteReader in;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		in = read_header((bytea *) DatumGetPointer(slot->tts_values[1]), &rows, scan->arrival);
		batch_add_encoded(scan->batch, rows, EVERY_ROW, GetDatabaseEncoding(), in);
		batch_flush(scan->batch);
	}
	*scan->arrival = ARRIVES_NOW;
	ExecDropSingleTupleTableSlot(slot);
	ExecDropSingleTupleTableSlot(scanning->unsorted);
	tuplesort_end(scanning->sort);
}

static bool
scan_note(const Note *note, void *context)
{
	const Scanning *scanning = context;
	const GroupScan *scan = &scanning->scan;
	StoredGroup group = {note->serial, {note->range.start, note->range.end}};
	GroupChoice choice =
		scan->chooser != NULL ? scan->chooser(&group, scan->context) : GROUP_CHOSEN;
	ItemPointerData place = note->place;

	CHECK_FOR_INTERRUPTS();
	if (choice == GROUP_CHOSEN && scan->batch != NULL)
		take_group(scanning, note);
	if (choice == GROUP_CHOSEN && scan->removes)
		simple_heap_delete(scanning->table.relation, &place);
	return choice != GROUPS_ENDED;
}

/*
 * Offers the groups in the order in which they are due. The caller has yet to flush the batch.
 *
 * With "arrival", the batch gets them in their order of arrival, and is flushed after each. Meanwhile that
 * variable has the group's arrival, with which any of its rows must be stored again.
 */
void
waiting_store_scan(const Stream *stream, Snapshot snapshot, GroupScan scan)
{
	Scanning scanning = {scan, table_begin(stream->parts[PART_STATE], scan.removes)};

	if (scan.arrival != NULL)
		begin_sort(&scanning);
	notes_scan(stream, NOTE_WAITING + scan.join, snapshot, scan_note, &scanning);
	table_end(&scanning.table);
	if (scan.arrival != NULL)
		read_sorted(&scanning);
}

static Datum
rewrite_group(ByteReader in, TupleDesc old, TupleDesc new, RowRewriter rewriter, void *context)
{
	Codec **old_codecs = waiting_store_codecs(old);
	Codec **new_codecs = waiting_store_codecs(new);
	Key before = {palloc(old->natts * sizeof(Datum)), palloc(old->natts * sizeof(bool))};
	Key after = {palloc(new->natts * sizeof(Datum)), palloc(new->natts * sizeof(bool))};
	StringInfoData out;

	initStringInfo(&out);
	out.len = VARHDRSZ;
	bytes_write(&out, bytes_take(&in, HEADER_BYTES), HEADER_BYTES);
	while (in.next < in.end)
	{
		codec_decode_rows(old_codecs, old->natts, 1, &in, before.values, before.isnull);
		rewriter(before, after, context);
		waiting_store_encode(new_codecs, new->natts, after, &out);
	}
	SET_VARSIZE(out.data, out.len);
	return PointerGetDatum(out.data);
}

/* Gives one join's rows other columns. Their times and bounds must stay as they are. */
void
waiting_store_rewrite(const Stream *stream, int join, TupleDesc old, TupleDesc new,
					  RowRewriter rewriter, void *context)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing group", ALLOCSET_DEFAULT_SIZES);
	Table table = table_begin(stream->parts[PART_STATE], true);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Cursor *cursor = state_due_cursor(table.relation, snapshot);

	state_seek_due(cursor, notes_of_kind(NOTE_WAITING + join), TIME_MAX);
	while (cursor_next(cursor, ForwardScanDirection))
	{
		TupleTableSlot *row = cursor->row;
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		CHECK_FOR_INTERRUPTS();
		row->tts_values[STATE_DATA] =
			rewrite_group(state_row_data(row), old, new, rewriter, context);
		table_put(&table, &row->tts_tid, row->tts_values, row->tts_isnull);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	cursor_close(cursor);
	UnregisterSnapshot(snapshot);
	table_end(&table);
	MemoryContextDelete(garbage);
}
