/*
 * state_write.c
 *		Writes back the slices that a sweep has changed, deletes those that are done, bundles old ones.
 *
 * A new bundle has twice as many parts as its key has bundles. So of a key's n slices, a pass reads
 * a number of rows and parts that grows as the square root of n.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/bundle.h"
#include "stream/state/state_parts.h"
#include "stream/state/watermark.h"

/* Small chunks of one slice are written together, up to this size. So are a bundle's parts. */
#define CHUNK_TARGET_SIZE (256 * 1024)

#define MIN_BUNDLE_PARTS 16

typedef struct Pending
{
	ItemPointerData row;
	bool changed;
	int end; /* of its part */
	int64 due;
} Pending;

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

static void
put_cell(State *state, Cell *cell, int64 due)
{
	state->buffer.len = VARHDRSZ;
	cell_pack(state->pass->engine, cell, &state->buffer);
	put_row(state, &cell->origin.row, cell->slice.pos, false, due);
}

static int64
seal_due(const State *state, SliceOutlook outlook)
{
	return time_add(outlook.next_seal, state->pass->units.lateness);
}

/* The watermark at which to look at a slice again. Too early does no harm. */
static int64
choose_due(State *state, const Cell *cell, SliceOutlook outlook)
{
	int64 due = Min(outlook.next_emit, seal_due(state, outlook));
	bool shared = due == seal_due(state, outlook) ? outlook.next_seal == state->previous.next_seal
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
clear_run(State *state)
{
	state->run.count = state->run.parts.len = state->run.pending.len = 0;
	MemoryContextReset(state->garbage);
}

/* Writes the slices that have been held back, each by itself. */
void
state_end_run(State *state)
{
	Run *run = &state->run;
	Pending *pending = (Pending *) run->pending.data;
	MemoryContext caller;

	if (run->count == 0)
		return;
	caller = MemoryContextSwitchTo(state->garbage);
	for (int i = 0; i < run->count; i++)
	{
		ByteReader part = {run->parts.data + (i > 0 ? pending[i - 1].end : 0),
						   run->parts.data + pending[i].end};
		SlicePos pos = bundle_read_position(&part);

		if (!pending[i].changed)
			continue;
		state->buffer.len = VARHDRSZ;
		bytes_write(&state->buffer, part.next, part.end - part.next);
		put_row(state, &pending[i].row, pos, false, pending[i].due);
	}
	MemoryContextSwitchTo(caller);
	clear_run(state);
}

static void
bundle_run(State *state)
{
	Run *run = &state->run;
	Pending *pending = (Pending *) run->pending.data;
	MemoryContext caller = MemoryContextSwitchTo(state->garbage);
	Cell *bundle = bundle_create(state->pass->engine,
								 (ByteReader){run->parts.data, run->parts.data + run->parts.len});
	SliceOutlook outlook = state_outlook(state, &bundle->slice, &state->watermark->clock.marks);

	for (int i = 0; i < run->count; i++)
	{
		if (ItemPointerIsValid(&pending[i].row))
			simple_heap_delete(state->table.relation, &pending[i].row);
	}
	put_cell(state, bundle, Min(outlook.next_emit, seal_due(state, outlook)));
	bytes_write(&state->buffer, run->parts.data, run->parts.len);
	put_row(state, NULL, bundle->slice.pos, true, TIME_MAX);

	state->nbundles++;
	MemoryContextSwitchTo(caller);
	clear_run(state);
}

static void
add_to_run(State *state, const Cell *cell, bool changed, int64 due)
{
	Run *run = &state->run;
	Pending pending = {cell->origin.row, changed, 0, due};

	bundle_write_part(state->pass->engine, cell, &run->parts);
	pending.end = run->parts.len;
	bytes_write(&run->pending, &pending, sizeof(pending));
	if (++run->count >= Max(MIN_BUNDLE_PARTS, 2 * state->nbundles) ||
		(run->count > 1 && run->parts.len >= CHUNK_TARGET_SIZE))
		bundle_run(state);
}

static bool
can_bundle(const State *state, const Slice *slice)
{
	return state->bundles && !state->pass->unbundles && slice->fate == SLICE_KEEP &&
		   !slice->bundle &&
		   state->shape->kind->is_settled(state->shape, slice,
										  state->watermark->clock.marks.sealed);
}

void
state_retire(void *context, Sweep *sweep, Cell *cell)
{
	State *state = context;
	Slice *slice = &cell->slice;
	bool is_stored = ItemPointerIsValid(&cell->origin.row);
	bool changed = !is_stored || slice->fresh || cell->merged || slice->note != cell->origin.note;
	SliceOutlook outlook;
	bool joins_run;
	int64 due;

	if (!state->may_write)
		return;

	outlook = state_outlook(state, slice, &state->watermark->clock.marks);
	joins_run = can_bundle(state, slice);
	if (!joins_run || cell->after_gap)
		state_end_run(state);

	if (slice->fate != SLICE_KEEP && !slice->spent)
	{
		state_delete_chunks(state, cell);
		changed = slice->spent = true;
	}
	if (slice->fate == SLICE_DROP)
	{
		if (is_stored)
			simple_heap_delete(state->table.relation, &cell->origin.row);
		return;
	}

	due = choose_due(state, cell, outlook);
	changed |= due != cell->origin.due;
	state->nbundles += slice->bundle;
	if (joins_run)
		add_to_run(state, cell, changed, due);
	else if (changed)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->garbage);

		put_cell(state, cell, due);
		if (!slice->spent)
			append_chunks(state, sweep, cell);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(state->garbage);
	}
}

void
state_forget(void *context, const CellOrigin *origin)
{
	State *state = context;
	ItemPointerData row = origin->row;

	if (state->may_write)
		simple_heap_delete(state->table.relation, &row);
}
