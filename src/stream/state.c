/*
 * state.c
 *		Merges stored slices into a step's sweep, and writes back those that change.
 *
 * The store holds the step's "touches": fresh slices, and markers for stored ones that are due.
 * A stored slice is loaded only if it shares with a touch a window that may be written now, or is
 * to be merged with one. So the cost of a pass follows its rows and the windows that it closes,
 * not the number that are open.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/state.h"
#include "stream/watermark.h"

/* Stepping over this many slices costs about as much as starting the scan again further on. */
#define SKIPS_BEFORE_SEEK 6

/* Small chunks of one slice are written together, up to this size. */
#define CHUNK_TARGET_SIZE (256 * 1024)

struct State
{
	CellSource source;
	SweepOwner owner;
	Pass *pass;
	WindowShape *shape;
	Table table;
	Cursor *slices;
	Cursor *chunks;
	MemoryContext garbage;
	MemoryContext chunk_memory;
	StringInfoData buffer;
	CellSource *touches;

	/* The current key. */
	Key key;
	const Watermark *watermark;
	bool may_write;
	int64 horizon;		/* windows that are sealed after this point are not written now */
	int64 wanted_until; /* slices whose spans begin by this point are wanted */
	Cell *touch;		/* the next one */
	bool touches_done;
	bool has_stored; /* the cursor is on a slice */
	int skipped;
	SliceOutlook previous; /* of the last slice that was kept */
	SlicePos chunks_from;
	SlicePos chunks_until;
};

State *
state_open(Pass *pass)
{
	State *state = palloc0(sizeof(State));

	state->pass = pass;
	state->shape = pass->definition->shape;
	state->table = table_begin(pass->stream->parts[PART_STATE], !pass->preview);
	state->slices = state_cursor(state->table.relation, pass->snapshot);
	if (pass->engine->kept != NULL)
		state->chunks = state_cursor(state->table.relation, pass->snapshot);
	state->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing state", ALLOCSET_DEFAULT_SIZES);
	state->chunk_memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing chunk", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&state->buffer);
	return state;
}

/* The key's last stored slice whose major position is not after a time. */
bool
state_find_before(State *state, Key key, int64 time, Slice *slice)
{
	state_seek(state->slices, key, false, TIME_MIN, time);
	if (!cursor_next(state->slices, BackwardScanDirection))
		return false;
	*slice = state_row_slice(state->slices->row);
	return true;
}

static void
add_marker(const Slice *slice, Key key, void *store)
{
	if (store_add_marker(store, key, slice))
		store_spill(store);
}

/* Puts markers in the store, for the slices that are due or for all. */
void
state_mark(State *state, bool everything)
{
	Pass *pass = state->pass;

	if (pass->from_source)
		return;
	if (everything)
		state_visit_all(pass->stream, pass->snapshot, add_marker, pass->store);
	else
		state_visit_due(pass->stream, watermarks_governing(pass->watermarks, false), pass->snapshot,
						add_marker, pass->store);
}

static bool
next_key(CellSource *source, Key *key)
{
	State *state = (State *) source;

	if (!state->touches->next_key(state->touches, &state->key))
		return false;
	*key = state->key;
	return true;
}

/* Call this for each key, before its first window. "until" is as for sweep_limit. */
void
state_enter_key(State *state, const Watermark *watermark, int64 until, bool key_fits)
{
	state->watermark = watermark;
	state->may_write = key_fits && !state->pass->preview;

	/* Spans are in points of sealing, which may be one after those of emission. */
	state->horizon =
		state->shape->immediate || state->shape->kind->tiles ? TIME_MAX : time_add(until, 1);
	state->wanted_until = TIME_MIN;
	state->touches_done = false;
	state->skipped = 0;
	state->previous = (SliceOutlook){TIME_MAX, TIME_MAX};

	state->has_stored = key_fits && !state->pass->from_source;
	if (state->has_stored)
	{
		state_seek(state->slices, state->key, false, TIME_MIN, TIME_MAX);
		state->has_stored = cursor_next(state->slices, ForwardScanDirection);
	}
}

/* From here on, all is wanted that shares with a slice a window that may be written now. */
static void
want_neighbours(State *state, const Slice *slice)
{
	int64 least;
	int64 greatest;

	state->shape->kind->span(state->shape, slice, &least, &greatest);
	if (least <= state->horizon)
		state->wanted_until = Max(state->wanted_until, Min(greatest, state->horizon));
}

static SliceOutlook
outlook_of(State *state, Slice *slice, const Marks *marks)
{
	SliceOutlook outlook = {TIME_MAX, TIME_MAX};

	state->shape->kind->outlook(state->shape, slice, marks, &outlook);
	return outlook;
}

/* Does the step bring one of a slice's windows to be emitted or sealed? */
static bool
is_reached(State *state, Slice slice)
{
	SliceOutlook outlook = outlook_of(state, &slice, &state->watermark->before.marks);
	const Marks *marks = &state->watermark->clock.marks;

	return outlook.next_emit <= marks->watermark || outlook.next_seal <= marks->sealed;
}

static Cell *
load_stored(State *state, const Slice *slice)
{
	TupleTableSlot *row = state->slices->row;
	MemoryContext caller = MemoryContextSwitchTo(state->garbage);
	ByteReader data = state_row_data(row);
	Cell *cell;

	MemoryContextSwitchTo(caller);
	cell = cell_unpack(state->pass->engine, slice->pos, &data);
	cell->origin =
		(CellOrigin){row->tts_tid, slice->note, DatumGetInt64(row->tts_values[STATE_DUE])};
	MemoryContextReset(state->garbage);

	/* It has no marker if it left its due time to a neighbour, but others may have left it theirs. */
	if (state->shape->kind->shared_ends && is_reached(state, *slice))
		want_neighbours(state, slice);

	state->skipped = 0;
	state->has_stored = cursor_next(state->slices, ForwardScanDirection);
	return cell;
}

/* Moves past a slice that is not wanted, towards the first that the next touch may want. */
static void
skip_stored(State *state, const Slice *slice, int64 touch_least)
{
	WindowShape *shape = state->shape;

	if (++state->skipped == SKIPS_BEFORE_SEEK)
	{
		int64 from = touch_least <= state->horizon ? shape->kind->reach(shape, touch_least)
												   : state->touch->slice.pos.major;
		Slice before;

		/* A slice that stretches may reach there from any distance. */
		if (from > slice->pos.major && shape->stretch > 0)
			from = state_find_before(state, state->key, from, &before)
					   ? Max(before.pos.major, slice->pos.major + 1)
					   : from;
		if (from > slice->pos.major)
			state_seek(state->slices, state->key, false, from, TIME_MAX);
	}
	state->has_stored = cursor_next(state->slices, ForwardScanDirection);
}

/* Returns the stored slice that the cursor is on, or moves on and returns NULL. */
static Cell *
consider_stored(State *state)
{
	const WindowKind *kind = state->shape->kind;
	Slice slice = state_row_slice(state->slices->row);
	int64 least;
	int64 greatest;
	int64 touch_least;
	int64 touch_greatest;

	kind->span(state->shape, &slice, &least, &greatest);
	if (least <= state->wanted_until)
		return load_stored(state, &slice);
	if (state->touch == NULL)
	{
		state->has_stored = false;
		return NULL;
	}

	kind->span(state->shape, &state->touch->slice, &touch_least, &touch_greatest);
	if (slice_pos_compare(&slice.pos, &state->touch->slice.pos) == 0 ||
		(touch_least <= state->horizon && greatest >= touch_least))
		return load_stored(state, &slice);
	skip_stored(state, &slice, touch_least);
	return NULL;
}

static bool
stored_comes_first(const State *state)
{
	SlicePos pos;

	if (!state->has_stored || state->touch == NULL)
		return state->has_stored;
	pos = state_row_position(state->slices->row);
	return slice_pos_compare(&pos, &state->touch->slice.pos) <= 0;
}

static Cell *
next_cell(CellSource *source)
{
	State *state = (State *) source;

	for (;;)
	{
		Cell *cell;

		if (state->touch == NULL && !state->touches_done)
			state->touch = state->touches->next_cell(state->touches);
		state->touches_done = state->touch == NULL;

		if (stored_comes_first(state))
		{
			cell = consider_stored(state);
			if (cell != NULL)
				return cell;
			continue;
		}

		cell = state->touch;
		state->touch = NULL;
		if (cell == NULL)
			return NULL;
		state->skipped = 0;
		if (state->has_stored)
			want_neighbours(state, &cell->slice);
		if (cell->slice.rows > 0)
			return cell;
		cell_free(state->pass->engine, cell);
	}
}

static void
find_chunks(void *context, SlicePos from, SlicePos until)
{
	State *state = context;

	state->chunks_from = from;
	state->chunks_until = until;
	state_seek(state->chunks, state->key, true, from.major, until.major);
}

static bool
next_chunk_row(State *state)
{
	bool found = false;

	while (!found && !state->pass->from_source && cursor_next(state->chunks, ForwardScanDirection))
	{
		SlicePos pos = state_row_position(state->chunks->row);

		if (slice_pos_compare(&pos, &state->chunks_until) > 0)
			break;
		found = slice_pos_compare(&pos, &state->chunks_from) >= 0;
	}
	return found;
}

static bool
read_chunk(void *context, ByteReader *chunk)
{
	State *state = context;
	MemoryContext caller;

	MemoryContextReset(state->chunk_memory);
	if (!next_chunk_row(state))
		return false;
	caller = MemoryContextSwitchTo(state->chunk_memory);
	*chunk = state_row_data(state->chunks->row);
	MemoryContextSwitchTo(caller);
	return true;
}

static void
delete_chunks(State *state, const Cell *cell)
{
	if (state->chunks == NULL || !ItemPointerIsValid(&cell->origin.row))
		return;
	find_chunks(state, cell->slice.pos, cell->reach);
	while (next_chunk_row(state))
		simple_heap_delete(state->table.relation, &state->chunks->row->tts_tid);
}

/* Writes what is in the buffer, after room for a header, as a slice or as a chunk of one. */
static void
put_row(State *state, ItemPointer old, SlicePos pos, bool is_chunk, int64 due)
{
	Datum values[STATE_KEYS + INDEX_MAX_KEYS] = {
		[STATE_IS_CHUNK] = BoolGetDatum(is_chunk),
		[STATE_MAJOR] = Int64GetDatum(pos.major),
		[STATE_MINOR] = Int64GetDatum(pos.minor),
		[STATE_NUMBER] = Int64GetDatum(is_chunk ? ++state->pass->progress->last_number : 0),
		[STATE_WATERMARK_ID] = Int64GetDatum(state->watermark->id),
		[STATE_DUE] = Int64GetDatum(due),
		[STATE_DATA] = PointerGetDatum(state->buffer.data)};
	bool isnull[STATE_KEYS + INDEX_MAX_KEYS] = {0};
	int nkeys = state->pass->engine->keys->count;

	SET_VARSIZE(state->buffer.data, state->buffer.len);
	memcpy(values + STATE_KEYS, state->key.values, nkeys * sizeof(Datum));
	memcpy(isnull + STATE_KEYS, state->key.isnull, nkeys * sizeof(bool));
	table_put(&state->table, old, values, isnull);
	state->buffer.len = VARHDRSZ;
}

static void
append_chunks(State *state, Sweep *sweep, const Cell *cell)
{
	ChunkSpan span = cell->logged;
	ByteReader chunk;

	while (sweep_read_chunk(sweep, &span, &chunk))
	{
		bytes_write(&state->buffer, chunk.next, chunk.end - chunk.next);
		if (state->buffer.len >= CHUNK_TARGET_SIZE || span.from == span.to)
			put_row(state, NULL, cell->slice.pos, true, TIME_MAX);
	}
}

/* The watermark at which to look at a slice again. Too early does no harm. */
static int64
choose_due(State *state, const Cell *cell, SliceOutlook outlook)
{
	int64 seal_due = time_add(outlook.next_seal, state->pass->scale.lateness);
	int64 due = Min(outlook.next_emit, seal_due);
	bool shared = due == seal_due ? outlook.next_seal == state->previous.next_seal
								  : outlook.next_emit == state->previous.next_emit;

	state->previous = outlook;

	/* Keeping the old value spares the indexes when a session grows. */
	if (ItemPointerIsValid(&cell->origin.row) && cell->origin.due <= due &&
		cell->origin.due > state->watermark->clock.marks.watermark)
		return cell->origin.due;

	/* Otherwise each window of a hop would have all its slices written again. */
	if (state->shape->kind->shared_ends && shared)
		return TIME_MAX;
	return due;
}

static void
retire(void *context, Sweep *sweep, Cell *cell)
{
	State *state = context;
	Slice *slice = &cell->slice;
	bool is_stored = ItemPointerIsValid(&cell->origin.row);
	bool changed = slice->fresh || cell->merged || slice->note != cell->origin.note;
	MemoryContext caller;
	SliceOutlook outlook;
	int64 due;

	if (!state->may_write)
		return;

	outlook = outlook_of(state, slice, &state->watermark->clock.marks);
	if (slice->fate != SLICE_KEEP && !slice->spent)
	{
		delete_chunks(state, cell);
		changed = slice->spent = true;
	}
	if (slice->fate == SLICE_DROP)
	{
		if (is_stored)
			simple_heap_delete(state->table.relation, &cell->origin.row);
		return;
	}

	due = choose_due(state, cell, outlook);
	if (!changed && due == cell->origin.due)
		return;

	caller = MemoryContextSwitchTo(state->garbage);
	state->buffer.len = VARHDRSZ;
	cell_pack(state->pass->engine, cell, &state->buffer);
	put_row(state, &cell->origin.row, slice->pos, false, due);
	if (!slice->spent)
		append_chunks(state, sweep, cell);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->garbage);
}

static void
forget(void *context, const CellOrigin *origin)
{
	State *state = context;
	ItemPointerData row = origin->row;

	if (state->may_write)
		simple_heap_delete(state->table.relation, &row);
}

/* Ends the store's input, and starts a sweep over it and the stored slices. */
Sweep *
state_sweep(State *state)
{
	state->touches = store_finish(state->pass->store);
	state->source = (CellSource){next_key, next_cell};
	state->owner = (SweepOwner){state, retire, forget, find_chunks, read_chunk};
	return sweep_create(state->pass->engine, &state->source, &state->owner);
}

void
state_close(State *state)
{
	cursor_close(state->slices);
	cursor_close(state->chunks);
	table_end(&state->table);
}
