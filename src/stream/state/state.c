/*
 * state.c
 *		Merges stored slices into a step's sweep.
 *
 * The store holds the step's "incoming" cells: fresh slices, and markers for stored ones that are due.
 * A stored slice is loaded only if it shares with an incoming cell a window that may be written now,
 * or is to be merged with one. So the cost of a pass follows its rows and the windows that it closes,
 * not the number that are open. If aggregates see across windows, any two slices count as sharing one.
 * A sheaf is loaded whole, or not at all.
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
	state->bundles =
		state->shape->kind->is_settled != NULL && engine->kept == NULL && engine->lines == NULL;
	state->sheaves = window_needs_arrival_order(state->shape->kind) && engine->kept == NULL;
	if (engine->lines != NULL)
		state->carried = carried_open(context);
	state->chunks = state_cursor(state->table.relation, context->snapshot);

	/* Rows in order of arrival cannot be numbered again, so checkpoints would be of no use. */
	state->has_checkpoints =
		window_numbers_rows(state->shape->kind) && context->definition->timing == TIMING_EVENT;
	state->notes = notes_open(context);
	state->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing state", ALLOCSET_DEFAULT_SIZES);
	state->chunk_memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing chunk", ALLOCSET_DEFAULT_SIZES);
	state->runs.garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing runs", ALLOCSET_SMALL_SIZES);
	initStringInfo(&state->runs.state);
	initStringInfo(&state->buffer);
	initStringInfo(&state->pending_bundle.parts);
	initStringInfo(&state->pending_bundle.slices);
	initStringInfo(&state->pending_sheaf.parts);
	initStringInfo(&state->pending_sheaf.cell);
	return state;
}

/* The key's last stored slice whose major position is not after a time. */
bool
state_find_before(State *state, Key key, int64 time, Slice *slice)
{
	state_seek(state->slices, key, false, TIME_MIN, time);
	if (!cursor_next(state->slices, BackwardScanDirection))
		return false;
	for (int i = state_row_count(state->slices->row) - 1; i >= 0; i--)
	{
		*slice = state_row_slice(state->slices->row, i);
		if (slice->pos.major <= time)
			break;
	}
	return true;
}

static bool
next_key(CellSource *source, Key *key)
{
	State *state = (State *) source;

	state_end_key(state);
	if (!state->store_cells->next_key(state->store_cells, &state->key))
		return false;
	*key = state->key;
	return true;
}

/* Call this for each key, before its first window. "until" and "fixed" are as for sweep_limit. */
void
state_enter_key(State *state, KeyPlan plan, Watermark *watermark, int64 until, int64 fixed,
				bool key_fits)
{
	MemoryContext caller;

	Assert(state->pending_bundle.count == 0 && state->pending_sheaf.count == 0 &&
		   state->checkpoints == NIL);
	Assert(plan.start.rows == 0 || window_numbers_rows(state->shape->kind));
	Assert(watermark->clock.marks.watermark >= watermark->before.marks.watermark);
	Assert(watermark->clock.marks.sealed >= watermark->before.marks.sealed);
	state->plan = plan;
	state->watermark = watermark;
	state->key_fits = key_fits;
	state->may_write = plan.use != STORED_UNTOUCHED && !state->step.read_only;

	/* "until" is a point of the watermark. A window may be sealed one later than it is emitted. */
	state->writes_until =
		state->shape->immediate || state->shape->kind->bounds_move ? TIME_MAX : time_add(until, 1);

	/* A key that was stored under another compression may no longer fit. All of it must go then. */
	state->wanted_until = plan.use == STORED_ALL || !key_fits ? TIME_MAX : TIME_MIN;
	state->incoming_done = false;
	state->fixed = fixed;
	state->number = -1;
	runs_enter_key(state);
	state->skipped = state->nbundles = 0;
	state->previous = (SliceOutlook){TIME_MAX, TIME_MAX};
	state->numbered = (Checkpoint){TIME_MAX, -1};
	plan.carried.is_ignored = plan.use == STORED_IGNORED || !key_fits;
	if (state->carried != NULL)
		carried_enter_key(state->carried, state->key, &watermark->clock.marks, plan.carried);
	caller = MemoryContextSwitchTo(state->garbage);
	state_read_hollows(state);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->garbage);
	state->must_seek = plan.use <= STORED_ALL;
	state->has_stored = false;
}

/* Call this for each window, before its value is asked for. See carried_offer. */
bool
state_carry_into(State *state, Sweep *sweep, const Window *window)
{
	return state->carried == NULL || carried_offer(state->carried, sweep_lines(sweep), window);
}

/* And this after the key's last. See carried_leave_key. */
bool
state_leave_key(State *state)
{
	return state->carried == NULL ||
		   carried_leave_key(state->carried, state->may_write && state->key_fits);
}

/* The seal points of the windows whose value may depend on a slice. */
static inline void
find_seal_points(const State *state, const Slice *slice, int64 *least, int64 *greatest)
{
	state->shape->kind->seal_points(state->shape, slice, least, greatest);
	if (state->carried != NULL)
		*greatest = TIME_MAX;
}

/* Has the later stored slices loaded that share with this one a window that may be written now. */
static void
want_neighbours(State *state, const Slice *slice)
{
	int64 least;
	int64 greatest;

	find_seal_points(state, slice, &least, &greatest);
	if (least <= state->writes_until)
		state->wanted_until = Max(state->wanted_until, Min(greatest, state->writes_until));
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
load_stored(State *state)
{
	const Slice *slice = &state->stored;
	TupleTableSlot *row = state->slices->row;
	MemoryContext caller = MemoryContextSwitchTo(state->garbage);
	ByteReader data = state_row_cell(row, state->index);
	Cell *cell;

	Assert(state->has_stored && state->plan.use <= STORED_ALL);
	MemoryContextSwitchTo(caller);
	cell = cell_unpack(state->step.engine, slice->pos, &data);
	cell->origin = (CellOrigin){true, row->tts_tid, state->row_slices, slice->note,
								DatumGetInt64(row->tts_values[STATE_DUE])};
	if (state->index > 0)
		ItemPointerSetInvalid(&cell->origin.row);
	MemoryContextReset(state->garbage);

	/*
	 * Of the slices that are due for one window, only the first has a due time, and so a marker (see
	 * choose_due). This one may be due without a marker, and its later neighbours must be loaded too.
	 */
	if (state->shape->kind->shared_ends && is_reached(state, *slice))
		want_neighbours(state, slice);

	state->skipped = 0;
	runs_note_loaded(state);
	if (state->index + 1 < state->row_slices)
		state->stored = state_row_slice(row, ++state->index);
	else
		runs_move_on(state);
	return cell;
}

/* The major position of the key's last row that has one before a time, or TIME_MIN. */
static int64
find_row_before(State *state, int64 time)
{
	state_seek(state->chunks, state->key, false, TIME_MIN, time - 1);
	return cursor_next(state->chunks, BackwardScanDirection)
			   ? state_row_position(state->chunks->row).major
			   : TIME_MIN;
}

/* A lower bound for the major positions that the incoming cell may want, but for the first. */
static int64
reach_of_incoming(const State *state)
{
	WindowShape *shape = state->shape;
	int64 least;
	int64 greatest;

	shape->kind->seal_points(shape, &state->incoming->slice, &least, &greatest);
	return least <= state->writes_until ? shape->kind->reach(shape, least)
										: state->incoming->slice.pos.major;
}

/* Starts on the key's rows. Before the first that is wanted may lie all that an old snapshot keeps. */
static void
seek_first(State *state)
{
	int64 from = TIME_MIN;

	if (state->wanted_until == TIME_MIN && state->incoming != NULL && state->carried == NULL &&
		!state->sheaves)
		from = reach_of_incoming(state);
	if (state->shape->stretch > 0)
		from = state->step.progress->longest_window == TIME_MAX
				   ? TIME_MIN
				   : time_add(from, -state->step.progress->longest_window);
	state->must_seek = false;
	state_skip_to(state, from);
	state_next_row(state);
}

/* Moves past a row that is not wanted, towards the first that the next incoming cell may want. */
static void
skip_stored(State *state)
{
	int64 skipped = state->stored.pos.major;

	state->left_out = true;
	if (++state->skipped == SKIPS_BEFORE_SEEK)
	{
		int64 from = reach_of_incoming(state);

		/* A slice that stretches, or a sheaf, may reach there from any distance. */
		if (from > skipped && (state->shape->stretch > 0 || state->sheaves))
			from = find_row_before(state, from);
		if (from > skipped)
			state_skip_to(state, from);
	}
	state_next_row(state);
}

/* Is the incoming cell at the cursor's slice, or among the later ones of its row? */
static bool
row_reaches_incoming(const State *state)
{
	Slice last = state->row_slices == 1
					 ? state->stored
					 : state_row_slice(state->slices->row, state->row_slices - 1);

	return slice_pos_compare(&last.pos, &state->incoming->slice.pos) >= 0;
}

/* Returns the stored slice that the cursor is on, or moves on and returns NULL. */
static Cell *
consider_stored(State *state)
{
	const WindowKind *kind = state->shape->kind;
	int64 least;
	int64 greatest;
	int64 incoming_least;
	int64 incoming_greatest;

	find_seal_points(state, &state->stored, &least, &greatest);
	if (least <= state->wanted_until || state->index > 0)
		return load_stored(state);
	if (state->incoming == NULL)
	{
		state->has_stored = false;
		return NULL;
	}

	kind->seal_points(state->shape, &state->incoming->slice, &incoming_least, &incoming_greatest);
	if ((incoming_least <= state->writes_until && greatest >= incoming_least) ||
		row_reaches_incoming(state))
		return load_stored(state);
	skip_stored(state);
	return NULL;
}

static bool
stored_comes_first(const State *state)
{
	return state->has_stored &&
		   (state->incoming == NULL ||
			slice_pos_compare(&state->stored.pos, &state->incoming->slice.pos) <= 0);
}

/* If the cursor is on a bundle that the next incoming cell adds rows to, its parts take its place. */
static void
split_bundle(State *state)
{
	const Slice *incoming = &state->incoming->slice;
	const Slice *slice = &state->stored;
	Cell *bundle;

	if (state->incoming->accums == NULL || !slice->bundle ||
		slice->pos.major < incoming->pos.major || slice->note > incoming->pos.major)
		return;

	bundle = load_stored(state);
	state->unbundled = bundle_read_parts(state->step.engine, state_read_parts(state, bundle));
	if (state->may_write)
		state_delete_chunks(state, bundle);
	state_delete_slice(state, &bundle->origin);
	cell_free(state->step.engine, bundle);
}

/* The next of those parts, unless the incoming cell comes first. */
static Cell *
take_unbundled(State *state)
{
	Cell *cell = llast(state->unbundled);

	if (state->incoming != NULL &&
		slice_pos_compare(&cell->slice.pos, &state->incoming->slice.pos) > 0)
		return NULL;
	state->unbundled = list_delete_last(state->unbundled);
	return cell;
}

/* Has the store make a cell of its next rows, up to the next stored slice. */
static Cell *
fill_outline(State *state)
{
	FillLimit limit = {state->has_stored ? state->stored.pos : TIMELESS_POS, state->fixed,
					   Max(state->number, 0)};

	return state->store_cells->fill(state->store_cells, &limit);
}

static Cell *
merge_next_cell(State *state)
{
	for (;;)
	{
		Cell *cell;

		if (state->incoming == NULL && !state->incoming_done)
			state->incoming = state->store_cells->next_cell(state->store_cells);
		state->incoming_done = state->incoming == NULL;
		if (state->must_seek)
			seek_first(state);

		if (state->bundles && state->has_stored && state->incoming != NULL &&
			state->unbundled == NIL)
			split_bundle(state);
		if (state->unbundled != NIL && (cell = take_unbundled(state)) != NULL)
			return cell;

		if (stored_comes_first(state))
		{
			cell = consider_stored(state);
			if (cell != NULL)
				return cell;
			continue;
		}

		cell = state->incoming;
		state->incoming = NULL;
		if (cell == NULL)
			return NULL;
		if (cell->is_outline)
			cell = fill_outline(state);
		state->skipped = 0;
		runs_begin_stretch(state);
		if (state->has_stored)
			want_neighbours(state, &cell->slice);
		if (cell->accums != NULL)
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
	if (cell != NULL && window_numbers_rows(state->shape->kind))
	{
		if (state->number < 0)
			state->number = Max(state->shape->kind->first_number(&cell->slice), 0);
		state->number += cell->slice.rows;
	}
	state->left_out = false;
	return cell;
}

/* Ends the store's input, and starts a sweep over it and the stored slices. */
Sweep *
state_sweep(State *state, Store *store)
{
	state->store_cells = store_finish(store);
	state->source = (CellSource){next_key, next_cell};
	state->owner = (SweepOwner){.context = state,
								.retire = state_retire,
								.merged_away = state_delete_slice,
								.find_chunks = state_find_chunks,
								.read_chunk = state_read_chunk,
								.read_parts = state_read_parts};
	state->sweep = sweep_create(state->step.engine, &state->source, &state->owner);
	return state->sweep;
}

void
state_close(State *state)
{
	cursor_close(state->slices);
	cursor_close(state->chunks);
	notes_close(state->notes);
	if (state->carried != NULL)
		carried_close(state->carried);
	table_end(&state->table);
}
