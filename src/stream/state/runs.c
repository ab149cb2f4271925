/*
 * runs.c
 *		Leaves the stored runs that a step cannot change out of its sweep.
 *
 * Each instant that is not behind the sealing point is a slice, so a long allowed_lateness leaves a key many
 * runs. But a new slice changes only the run before it, its own, and the one after it. The sweep needs those
 * whole, and one slice of the run on either side, which shows where they end. What lies between two such
 * stretches is an "omission". The kind makes wrong windows across it, which no one is shown.
 *
 * The same goes for a chain whose windows have a longest pause. Its "runs" are the rows between longer ones.
 *
 * Nothing behind the sealing point is left out. So those windows are never sealed, and their slices are
 * neither merged nor dropped.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/state/state_parts.h"

void
runs_enter_key(State *state)
{
	RunSearch *search = &state->runs;
	const WindowShape *shape = state->shape;
	bool has_runs = shape->kind->ends_at_next ||
					(window_is_chained(shape->kind) && shape->longest_pause != TIME_MAX);

	list_free_deep(search->omissions);
	search->omissions = NIL;
	search->is_on = has_runs && state->plan.use == STORED_AS_NEEDED && state->plan.omits_runs &&
					state->key_fits;
	runs_begin_stretch(state);
}

/* Call this when an incoming cell is handed to the sweep. */
void
runs_begin_stretch(State *state)
{
	state->runs.is_in_run = state->runs.is_past_run = state->runs.is_decided = false;
}

static bool
is_beyond_pause(State *state, const TupleTableSlot *row, int index)
{
	RunSearch *search = &state->runs;
	Slice slice = state_row_slice(row, index);
	int64 pause = state->shape->longest_pause;
	bool is_beyond = search->is_in_run && (slice.first > time_add(search->previous.last, pause) ||
										   search->previous.first > time_add(slice.last, pause));

	search->previous = slice;
	search->is_in_run = true;
	return is_beyond;
}

static bool
has_another_state(State *state, const TupleTableSlot *row, int index)
{
	RunSearch *search = &state->runs;
	MemoryContext caller = MemoryContextSwitchTo(search->garbage);
	ByteReader states = cell_unpack_states(state_row_cell(row, index));
	ByteReader known = {search->state.data, search->state.data + search->state.len};
	bool differs = search->is_in_run && !sweep_same_states(state->sweep, known, states);

	if (!search->is_in_run)
	{
		search->state.len = 0;
		bytes_write(&search->state, states.next, states.end - states.next);
		search->is_in_run = true;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(search->garbage);
	return differs;
}

/* Is a slice in a row of the state table of another run than the one that was shown before? */
static bool
is_another_run(State *state, const TupleTableSlot *row, int index)
{
	return state->shape->kind->ends_at_next ? has_another_state(state, row, index)
											: is_beyond_pause(state, row, index);
}

/*
 * Walks back from just before a time, over the run that is there. Finds that run's start, and the row that
 * has the slice before it, unless that is no later than "floor".
 */
static bool
find_run_before(State *state, int64 until, int64 floor, int64 *start, int64 *before)
{
	Cursor *cursor = state->chunks;

	state->runs.is_in_run = false;
	state_seek(cursor, state->key, false, time_add(floor, 1), time_add(until, -1));
	while (cursor_next(cursor, BackwardScanDirection))
	{
		*before = state_row_position(cursor->row).major;
		for (int i = state_row_count(cursor->row) - 1; i >= 0; i--)
		{
			int64 time = state_row_slice(cursor->row, i).pos.major;

			if (time >= until)
				continue;
			if (is_another_run(state, cursor->row, i))
				return true;
			*start = time;
		}
	}
	return false;
}

static void
omit(State *state, int64 since, int64 until)
{
	MemoryContext caller = MemoryContextSwitchTo(state->table.context);
	Span *omission = palloc(sizeof(Span));

	*omission = (Span){since, until};
	state->runs.omissions = lappend(state->runs.omissions, omission);
	MemoryContextSwitchTo(caller);
}

static inline int64
wanted_position(const State *state)
{
	return state->incoming != NULL ? state->incoming->slice.pos.major : TIME_MAX;
}

/* Call this when the cursor's slice has been loaded. */
void
runs_note_loaded(State *state)
{
	RunSearch *search = &state->runs;
	const Slice *slice = &state->stored;

	if (search->is_on && !search->is_past_run && slice->pos.major < wanted_position(state) &&
		!slice->spent && slice->first >= state->watermark->clock.marks.sealed)
		search->is_past_run = is_another_run(state, state->slices->row, state->index);
}

/* Moves the cursor past a row that has been loaded, and past any after it that the sweep can do without. */
void
runs_move_on(State *state)
{
	RunSearch *search = &state->runs;
	int64 loaded = state->stored.pos.major;
	int64 wanted = wanted_position(state);
	int64 start = TIME_MAX;
	int64 before;

	if (search->is_past_run && !search->is_decided && loaded < wanted)
	{
		search->is_decided = true;

		/* The key's last run says when it falls silent. */
		if (state->incoming == NULL && !state->shape->kind->falls_silent)
		{
			omit(state, loaded, TIME_MAX);
			state->has_stored = false;
			return;
		}
		if (find_run_before(state, wanted, loaded, &start, &before))
		{
			omit(state, loaded, start);
			state_skip_to(state, before);
		}
	}
	state_next_row(state);
}

/* Has the sweep had all of a window's slices? Windows must be asked about in order. */
bool
state_has_all_of(State *state, const SweptWindow *swept)
{
	List **omissions = &state->runs.omissions;

	while (*omissions != NIL && !swept->timeless)
	{
		Span *omission = linitial(*omissions);

		if (swept->window.range.start < omission->until)
			return swept->window.range.end <= omission->since;
		pfree(omission);
		*omissions = list_delete_first(*omissions);
	}
	return true;
}
