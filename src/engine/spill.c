/*
 * spill.c
 *		Sorts packed cells by key, position and arrival, with a tuplesort.
 *
 * A slice may be spilled many times, each time with the rows that came since. Its parts come back
 * side by side, and the sweep merges them.
 *
 * When a tuplesort merges, it holds one tuple from each run in memory, and assumes that tuples are
 * small. A cell may have work_mem of kept rows, so a large one goes through the sort in pieces.
 *
 * The sweep could not hold all the samples of a large slice, to sort them. So those leave their cell in
 * "blocks", which come back after the slice's other parts, in the order of their first times.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "engine/spill.h"

#define PIECE_SIZE (32 * 1024)
#define SAMPLES_IN_BLOCK 256

/* A cell's pieces are numbered from 1. These mark a cell in one piece, and a cell's last piece. */
#define PIECE_WHOLE 0
#define PIECE_LAST PG_INT64_MAX

/* The columns that follow the key's. */
enum
{
	SPILL_MAJOR,
	SPILL_MINOR,
	SPILL_ARRIVAL,
	SPILL_PIECE,
	SPILL_BYTES, /* the packed cell, and then its kept rows */
	SPILL_COLUMNS
};

struct Spill
{
	CellSource source;
	Engine *engine;
	Tuplesortstate *sort;
	TupleTableSlot *input;
	TupleTableSlot *output;
	StringInfoData buffer;
	MemoryContext key_context;
	Key key;
	int64 blocks;
	bool has_key;
	bool output_taken; /* the output slot has been made into a cell */
};

Spill *
spill_create(Engine *engine)
{
	Spill *spill = palloc0(sizeof(Spill));
	int nkeys = engine->keys->count;
	int nsorted = nkeys + SPILL_BYTES;
	TupleDesc desc = CreateTemplateTupleDesc(nkeys + SPILL_COLUMNS);

	for (int i = 0; i < nsorted; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL,
						   i < nkeys ? engine->keys->columns[i].type : INT8OID, -1, 0);
	TupleDescInitEntry(desc, (AttrNumber) (nsorted + 1), NULL, BYTEAOID, -1, 0);

	spill->engine = engine;
	spill->sort = key_begin_sort(engine->keys, desc, 0, SPILL_BYTES);
	spill->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	spill->output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	spill->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing spilled key", ALLOCSET_SMALL_SIZES);
	initStringInfo(&spill->buffer);
	return spill;
}

/* Sorts the input slot's row with some of the buffer. The bytes before those make way for a header. */
static void
put_piece(Spill *spill, int64 piece, int from, int until)
{
	Datum *values = spill->input->tts_values + spill->engine->keys->count;
	char *bytes = spill->buffer.data + from - VARHDRSZ;

	SET_VARSIZE(bytes, until - from + VARHDRSZ);
	values[SPILL_PIECE] = Int64GetDatum(piece);
	values[SPILL_BYTES] = PointerGetDatum(bytes);
	tuplesort_puttupleslot(spill->sort, ExecStoreVirtualTuple(ExecClearTuple(spill->input)));
}

static void
put_cell(Spill *spill, Key key, const Cell *cell)
{
	TupleTableSlot *slot = spill->input;
	int nkeys = spill->engine->keys->count;
	Datum *values = slot->tts_values + nkeys;
	int64 pieces = 0;
	int from = VARHDRSZ;

	spill->buffer.len = VARHDRSZ;
	cell_pack(spill->engine, cell, &spill->buffer);
	if (cell->chunk.next != cell->chunk.end)
		bytes_write(&spill->buffer, cell->chunk.next, cell->chunk.end - cell->chunk.next);

	memcpy(slot->tts_values, key.values, nkeys * sizeof(Datum));
	memcpy(slot->tts_isnull, key.isnull, nkeys * sizeof(bool));
	memset(slot->tts_isnull + nkeys, false, SPILL_COLUMNS * sizeof(bool));
	values[SPILL_MAJOR] = Int64GetDatum(cell->slice.pos.major);
	values[SPILL_MINOR] = Int64GetDatum(cell->slice.pos.minor);
	values[SPILL_ARRIVAL] = Int64GetDatum(cell->arrival);

	for (; spill->buffer.len - from > PIECE_SIZE; from += PIECE_SIZE)
		put_piece(spill, ++pieces, from, from + PIECE_SIZE);
	put_piece(spill, pieces > 0 ? PIECE_LAST : PIECE_WHOLE, from, spill->buffer.len);
}

/* A block's minor position is one more than the distance of its first time from the slice's start. */
static void
put_blocks(Spill *spill, Key key, const Cell *cell, int line)
{
	Engine *engine = spill->engine;
	Samples *samples = &cell->traces[line].samples;
	Cell block = {.accums = accum_of_no_rows(engine->accums),
				  .traces = traces_create(engine->lines, NULL)};

	samples_sort(&engine->lines->lines[line], samples);
	for (int from = 0; from < samples->count; from += SAMPLES_IN_BLOCK)
	{
		int64 time = samples->items[from].time;

		CHECK_FOR_INTERRUPTS();
		block.reach = (SlicePos){cell->slice.pos.major, time - cell->slice.pos.major + 1};
		block.slice = (Slice){.pos = block.reach, .first = time, .last = time};
		block.arrival = spill->blocks++;
		block.traces[line].samples = (Samples){
			.count = Min(SAMPLES_IN_BLOCK, samples->count - from), .items = samples->items + from};
		put_cell(spill, key, &block);
	}
	for (int i = 0; i < samples->count; i++)
		line_free_value(&engine->lines->lines[line], samples->items[i].value);
	samples->count = 0;
	accum_free(engine->accums, block.accums);
	pfree(block.traces);
}

/* The cell may lose its samples. */
void
spill_put(Spill *spill, Key key, Cell *cell)
{
	for (int i = 0; cell->traces != NULL && i < spill->engine->lines->count; i++)
	{
		if (cell->traces[i].samples.count > SAMPLES_IN_BLOCK)
			put_blocks(spill, key, cell, i);
	}
	put_cell(spill, key, cell);
}

/* Is there a tuple that has not been made into a cell? */
static bool
fetch(Spill *spill)
{
	if (spill->output_taken &&
		tuplesort_gettupleslot(spill->sort, true, false, spill->output, NULL))
		slot_getallattrs(spill->output);
	spill->output_taken = false;
	return !TTS_EMPTY(spill->output);
}

static bool
has_cell(Spill *spill)
{
	Key next = {spill->output->tts_values, spill->output->tts_isnull};

	return fetch(spill) && key_compare(spill->engine->keys, spill->key, next) == 0;
}

static bool
spill_next_key(CellSource *source, Key *key)
{
	Spill *spill = (Spill *) source;
	MemoryContext caller;

	while (spill->has_key && has_cell(spill))
	{
		CHECK_FOR_INTERRUPTS();
		spill->output_taken = true;
	}
	spill->has_key = fetch(spill);
	if (!spill->has_key)
		return false;

	MemoryContextReset(spill->key_context);
	caller = MemoryContextSwitchTo(spill->key_context);
	*key = spill->key =
		key_copy(spill->engine->keys, (Key){spill->output->tts_values, spill->output->tts_isnull});
	MemoryContextSwitchTo(caller);
	return true;
}

/* Takes the bytes of the cell that the output slot begins. They last until the next call. */
static ByteReader
take_bytes(Spill *spill)
{
	const Datum *values = spill->output->tts_values + spill->engine->keys->count;

	spill->buffer.len = 0;
	do
	{
		const char *bytes = DatumGetPointer(values[SPILL_BYTES]);
		int64 piece = DatumGetInt64(values[SPILL_PIECE]);

		spill->output_taken = true;
		if (piece == PIECE_WHOLE)
			return (ByteReader){VARDATA_ANY(bytes), bytes + VARSIZE_ANY(bytes)};
		bytes_write(&spill->buffer, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
		if (piece == PIECE_LAST)
			return (ByteReader){spill->buffer.data, spill->buffer.data + spill->buffer.len};
	} while (fetch(spill));
	elog(ERROR, "a spilled slice lacks its last piece");
}

static Cell *
spill_next_cell(CellSource *source)
{
	Spill *spill = (Spill *) source;
	const Datum *values = spill->output->tts_values + spill->engine->keys->count;
	ByteReader in;
	Cell *cell;

	if (!has_cell(spill))
		return NULL;

	in = take_bytes(spill);
	cell = cell_unpack(
		spill->engine,
		(SlicePos){DatumGetInt64(values[SPILL_MAJOR]), DatumGetInt64(values[SPILL_MINOR])}, &in);
	cell->slice.fresh = true;
	cell->is_block = cell->traces != NULL && cell->slice.rows == 0;
	if (cell->is_block)
		cell->slice.pos.minor = cell->reach.minor = 0;
	cell->arrival = DatumGetInt64(values[SPILL_ARRIVAL]);
	cell->chunk = in;
	return cell;
}

CellSource *
spill_finish(Spill *spill)
{
	tuplesort_performsort(spill->sort);
	spill->output_taken = true;
	spill->source = (CellSource){spill_next_key, spill_next_cell};
	return &spill->source;
}

void
spill_end(Spill *spill)
{
	ExecClearTuple(spill->output);
	tuplesort_end(spill->sort);
}
