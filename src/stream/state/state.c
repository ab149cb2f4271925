/*
 * state.c
 *		Merges stored slices into a step's sweep.
 *
 * The store holds the step's "touches": fresh slices, and markers for stored ones that are due.
 * A stored slice is loaded only if it shares with a touch a window that may be written now, or is
 * to be merged with one. So the cost of a pass follows its rows and the windows that it closes,
 * not the number that are open.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat.h"
#include "engine/bundle.h"
#include "stream/state/state_parts.h"

/* Stepping over this many slices costs about as much as starting the scan again further on. */
#define SKIPS_BEFORE_SEEK 6

State *
state_open(const StepContext *context)
{
	State *state = palloc0(sizeof(State));
	const Engine *engine = context->engine;

	state->step = *context;
	state->shape = engine->window;
	state->table = table_begin(context->stream->parts[PART_STATE], !context->read_only);
	state->slices = state_cursor(state->table.relation, context->snapshot);
	state->bundles = state->shape->kind->is_settled != NULL && engine->kept == NULL;
	state->chunks = state_cursor(state->table.relation, context->snapshot);

	/* Rows in order of arrival cannot be numbered again, so checkpoints would be of no use. */
	if (window_numbers_rows(state->shape->kind) && context->definition->timing == TIMING_EVENT)
		state->notes = notes_open(context);
	state->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing state", ALLOCSET_DEFAULT_SIZES);
	state->chunk_memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing chunk", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&state->buffer);
	initStringInfo(&state->pending_bundle.parts);
	initStringInfo(&state->pending_bundle.slices);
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

static bool
next_key(CellSource *source, Key *key)
{
	State *state = (State *) source;

	state_end_key(state);
	if (!state->touches->next_key(state->touches, &state->key))
		return false;
	*key = state->key;
	return true;
}

/* Call this for each key, before its first window. "until" is as for sweep_limit. */
void
state_enter_key(State *state, KeyPlan plan, const Watermark *watermark, int64 until, bool key_fits)
{
	state->plan = plan;
	state->watermark = watermark;
	state->key_fits = key_fits;
	state->may_write = plan.use != STORED_UNTOUCHED && !state->step.read_only;

	/* The horizon is a point of sealing, which may be one after that of emission. */
	state->horizon =
		state->shape->immediate || state->shape->kind->bounds_move ? TIME_MAX : time_add(until, 1);

	/* A key that was stored under another compression may no longer fit. All of it must go then. */
	state->wanted_until = plan.use == STORED_ALL || !key_fits ? TIME_MAX : TIME_MIN;
	state->touches_done = false;
	state->skipped = state->nbundles = 0;
	state->previous = (SliceOutlook){TIME_MAX, TIME_MAX};
	state->numbered = (Checkpoint){TIME_MAX, -1};
	state->has_stored = plan.use <= STORED_ALL;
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

	state->shape->kind->seal_points(state->shape, slice, &least, &greatest);
	if (least <= state->horizon)
		state->wanted_until = Max(state->wanted_until, Min(greatest, state->horizon));
}

/* Does the step bring one of a slice's windows to be emitted or sealed? */
static bool
is_reached(State *state, Slice slice)
{
	SliceOutlook outlook = state_outlook(state, &slice, &state->watermark->before.marks);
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
	cell = cell_unpack(state->step.engine, slice->pos, &data);
	cell->origin =
		(CellOrigin){row->tts_tid, slice->note, DatumGetInt64(row->tts_values[STATE_DUE])};
	MemoryContextReset(state->garbage);

	/*
	 * Of the slices that are due for one window, only the first has a due time, and so a marker (see
	 * choose_due). This one may be due without a marker, and its later neighbours must be loaded too.
	 */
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

	state->left_out = true;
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

	kind->seal_points(state->shape, &slice, &least, &greatest);
	if (least <= state->wanted_until)
		return load_stored(state, &slice);
	if (state->touch == NULL)
	{
		state->has_stored = false;
		return NULL;
	}

	kind->seal_points(state->shape, &state->touch->slice, &touch_least, &touch_greatest);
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

/* If the cursor is on a bundle that the next touch brings rows into, its parts take its place. */
static void
loosen_bundle(State *state)
{
	const Slice *touch = &state->touch->slice;
	Slice slice;
	Cell *bundle;

	if (touch->rows == 0 || state_row_position(state->slices->row).major < touch->pos.major)
		return;
	slice = state_row_slice(state->slices->row);
	if (!slice.bundle || slice.note > touch->pos.major)
		return;

	bundle = load_stored(state, &slice);
	state->loosened = bundle_read_parts(state->step.engine, state_read_parts(state, bundle));
	if (state->may_write)
		state_delete_chunks(state, bundle);
	state_forget(state, &bundle->origin);
	cell_free(state->step.engine, bundle);
}

/* The next of those parts, unless the touch comes first. */
static Cell *
take_loosened(State *state)
{
	Cell *cell = llast(state->loosened);

	if (state->touch != NULL && slice_pos_compare(&cell->slice.pos, &state->touch->slice.pos) > 0)
		return NULL;
	state->loosened = list_delete_last(state->loosened);
	return cell;
}

static Cell *
merge_next_cell(State *state)
{
	for (;;)
	{
		Cell *cell;

		if (state->touch == NULL && !state->touches_done)
			state->touch = state->touches->next_cell(state->touches);
		state->touches_done = state->touch == NULL;

		if (state->bundles && state->has_stored && state->touch != NULL && state->loosened == NIL)
			loosen_bundle(state);
		if (state->loosened != NIL && (cell = take_loosened(state)) != NULL)
			return cell;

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
		cell_free(state->step.engine, cell);
	}
}

/* A spent slice that stands for the last row before a checkpoint, and so carries the numbering on. */
static Cell *
cell_before(Checkpoint start)
{
	Cell *cell = palloc0(sizeof(Cell));
	int64 time = start.time - 1;

	cell->slice = (Slice){.pos = {time},
						  .first = time,
						  .last = time,
						  .rows = 1,
						  .note = start.rows - 1,
						  .spent = true};
	cell->reach = cell->slice.pos;
	return cell;
}

static Cell *
next_cell(CellSource *source)
{
	State *state = (State *) source;
	Cell *cell =
		state->plan.start.rows > 0 ? cell_before(state->plan.start) : merge_next_cell(state);

	state->plan.start.rows = 0;
	if (cell != NULL)
		cell->after_gap = state->left_out;
	state->left_out = false;
	return cell;
}

/* Ends the store's input, and starts a sweep over it and the stored slices. */
Sweep *
state_sweep(State *state, Store *store)
{
	state->touches = store_finish(store);
	state->source = (CellSource){next_key, next_cell};
	state->owner = (SweepOwner){.context = state,
								.retire = state_retire,
								.forget = state_forget,
								.find_chunks = state_find_chunks,
								.read_chunk = state_read_chunk,
								.read_parts = state_read_parts};
	return sweep_create(state->step.engine, &state->source, &state->owner);
}

void
state_close(State *state)
{
	cursor_close(state->slices);
	cursor_close(state->chunks);
	if (state->notes != NULL)
		notes_close(state->notes);
	table_end(&state->table);
}
