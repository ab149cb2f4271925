/*
 * state_chunks.c
 *		Finds the current key's stored chunks: kept rows, or else the parts of bundles.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "utils/memutils.h"

#include "stream/state/state_parts.h"

void
state_find_chunks(void *context, SlicePos from, SlicePos until)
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

	while (!found && state->plan.use <= STORED_ALL &&
		   cursor_next(state->chunks, ForwardScanDirection))
	{
		SlicePos pos = state_row_position(state->chunks->row);

		if (slice_pos_compare(&pos, &state->chunks_until) > 0)
			break;
		found = slice_pos_compare(&pos, &state->chunks_from) >= 0 &&
				!state_row_is_note(state->chunks->row);
	}
	return found;
}

/* Takes the next chunk's size off a budget, and reads it unless that is then exceeded. */
bool
state_read_chunk_within(State *state, int64 *budget, ByteReader *chunk)
{
	MemoryContext caller;

	MemoryContextReset(state->chunk_memory);
	if (!next_chunk_row(state))
		return false;
	*budget -= (int64) toast_raw_datum_size(state->chunks->row->tts_values[STATE_DATA]);
	if (*budget < 0)
		return false;
	caller = MemoryContextSwitchTo(state->chunk_memory);
	*chunk = state_row_data(state->chunks->row);
	MemoryContextSwitchTo(caller);
	return true;
}

bool
state_read_chunk(void *context, ByteReader *chunk)
{
	return state_read_chunk_within(context, &(int64){PG_INT64_MAX}, chunk);
}

ByteReader
state_read_parts(void *context, const Cell *bundle)
{
	ByteReader parts;

	Assert(bundle->slice.bundle);
	state_find_chunks(context, bundle->slice.pos, bundle->reach);
	if (!state_read_chunk(context, &parts))
		codec_report_corrupt();
	return parts;
}

void
state_delete_chunks_at(State *state, SlicePos from, SlicePos until)
{
	state_find_chunks(state, from, until);
	while (next_chunk_row(state))
		simple_heap_delete(state->table.relation, &state->chunks->row->tts_tid);
}

void
state_delete_chunks(State *state, const Cell *cell)
{
	if ((state->step.engine->kept != NULL || cell->slice.bundle) &&
		ItemPointerIsValid(&cell->origin.row))
		state_delete_chunks_at(state, cell->slice.pos, cell->reach);
}
