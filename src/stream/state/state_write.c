/*
 * state_write.c
 *		Writes back the slices that a sweep has changed, deletes those that are done, bundles old ones.
 *
 * A new bundle has twice as many parts as its key has bundles. So of a key's n slices, a pass reads
 * a number of rows and parts that grows as the square root of n. A row costs far more than a part,
 * so slices that come all at once make larger bundles.
 *
 * Runs and counts have a slice for each recent row, which the next pass merges away. Those that a pass writes
 * side by side share a row, a sheaf. Its first slice owns the row: it replaces it, or takes it along if it goes.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/bundle.h"
#include "engine/repeats.h"
#include "stream/state/state_parts.h"

/* Small chunks of one slice are written together, up to this size. So are a bundle's parts. */
#define CHUNK_TARGET_SIZE (256 * 1024)

/* A slice's new kept rows are compared with this many bytes of its stored ones, and twice their own. */
#define REPEATS_BUDGET 2048

#define MIN_BUNDLE_PARTS 16

/* A bundle has up to this many times the parts that it needs. */
#define BUNDLE_LEEWAY 4

/* With a key of common size, a sheaf is not toasted. */
#define MAX_SHEAF_SIZE 1400

typedef enum StateRowKind
{
	ROW_OF_SLICE,
	ROW_OF_SHEAF,
	ROW_OF_CHUNK
} StateRowKind;

typedef struct PendingSlice
{
	ItemPointerData row;
	bool changed;
	int end; /* of its part */
	int64 due;
} PendingSlice;

/* Writes what is in the buffer, after room for a header. */
static void
put_row(State *state, ItemPointer old, SlicePos pos, StateRowKind kind, int64 due)
{
	Progress *progress = state->step.progress;
	int64 number = kind == ROW_OF_CHUNK	  ? ++progress->last_number
				   : kind == ROW_OF_SHEAF ? SHEAF_NUMBER
										  : 0;
	Datum values[STATE_KEYS + INDEX_MAX_KEYS] = {
		[STATE_IS_CHUNK] = BoolGetDatum(kind == ROW_OF_CHUNK),
		[STATE_MAJOR] = Int64GetDatum(pos.major),
		[STATE_MINOR] = Int64GetDatum(pos.minor),
		[STATE_NUMBER] = Int64GetDatum(number),
		[STATE_WATERMARK_ID] = Int64GetDatum(state->watermark->id),
		[STATE_DUE] = Int64GetDatum(due),
		[STATE_DATA] = PointerGetDatum(state->buffer.data)};
	bool isnull[STATE_KEYS + INDEX_MAX_KEYS] = {0};
	int nkeys = state->step.engine->keys->count;

	Assert(!state->step.read_only);
	Assert(state->watermark->id >= 0);
	progress->due_since = Min(progress->due_since, due);
	hollows_fill(&state->watermark->hollows, due);
	if (kind != ROW_OF_CHUNK)
	{
		progress->start_since =
			Min(progress->start_since, state->shape->kind->start_in_minor ? pos.minor : pos.major);
		hollows_fill(&state->hollows, pos.major);
		state_note_row_at(state, pos);
	}
	SET_VARSIZE(state->buffer.data, state->buffer.len);
	memcpy(values + STATE_KEYS, state->key.values, nkeys * sizeof(Datum));
	memcpy(isnull + STATE_KEYS, state->key.isnull, nkeys * sizeof(bool));
	table_put(&state->table, old, values, isnull);
	state->buffer.len = VARHDRSZ;
}

static void
put_bytes(State *state, ItemPointer old, SlicePos pos, StateRowKind kind, ByteReader data,
		  int64 due)
{
	state->buffer.len = VARHDRSZ;
	bytes_write(&state->buffer, data.next, data.end - data.next);
	put_row(state, old, pos, kind, due);
}

/* NULL if a slice's repeated rows count. Otherwise it has been shown some of those that are stored. */
static Repeats *
find_repeats(State *state, const Cell *cell)
{
	KeptSet *kept = state->step.engine->kept;
	int64 budget = REPEATS_BUDGET + 2 * (cell->logged.to - cell->logged.from);
	Repeats *repeats;
	ByteReader chunk;

	if (cell->logged.from == cell->logged.to || !kept_ignores_repeats(kept))
		return NULL;
	repeats = repeats_create(kept);
	if (!ItemPointerIsValid(&cell->origin.row))
		return repeats;

	/* If open windows are written, all their rows have just been read anyway. */
	if (state->writes_until == TIME_MAX)
		budget = Max(budget, work_mem * INT64CONST(1024));
	state_find_chunks(state, cell->slice.pos, cell->reach);
	while (state_read_chunk_within(state, &budget, &chunk))
		repeats_filter(repeats, chunk, NULL);
	return repeats;
}

static void
append_chunks(State *state, Sweep *sweep, const Cell *cell)
{
	Repeats *repeats = find_repeats(state, cell);
	ChunkSpan span = cell->logged;
	ByteReader chunk;

	while (sweep_read_chunk(sweep, &span, &chunk))
	{
		if (repeats != NULL)
			repeats_filter(repeats, chunk, &state->buffer);
		else
			bytes_write(&state->buffer, chunk.next, chunk.end - chunk.next);
		if (state->buffer.len >= CHUNK_TARGET_SIZE ||
			(span.from == span.to && state->buffer.len > VARHDRSZ))
			put_row(state, NULL, cell->slice.pos, ROW_OF_CHUNK, TIME_MAX);
	}
}

static void
put_cell(State *state, Cell *cell, int64 due)
{
	state->buffer.len = VARHDRSZ;
	cell_pack(state->step.engine, cell, &state->buffer);
	put_row(state, &cell->origin.row, cell->slice.pos, ROW_OF_SLICE, due);
}

static int64
seal_due(const State *state, SliceOutlook outlook)
{
	return time_add(outlook.next_seal, state->step.units.lateness);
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
	if (cell->origin.is_stored && cell->origin.due <= due &&
		cell->origin.due > state->watermark->clock.marks.watermark)
		return cell->origin.due;

	/*
	 * Of neighbours that are due for the same window, only the first gets a due time. Otherwise each
	 * window of a hop would have all its slices written again. See load_stored.
	 */
	if (state->shape->kind->shared_ends && shared)
		return TIME_MAX;
	return due;
}

static void
clear_pending(State *state)
{
	state->pending_bundle.count = state->pending_bundle.parts.len =
		state->pending_bundle.slices.len = 0;
	MemoryContextReset(state->garbage);
}

/* Too few slices came for a bundle, so each is written by itself. */
static void
write_singly(State *state)
{
	PendingBundle *waiting = &state->pending_bundle;
	PendingSlice *pending = (PendingSlice *) waiting->slices.data;
	MemoryContext caller;

	if (waiting->count == 0)
		return;
	caller = MemoryContextSwitchTo(state->garbage);
	for (int i = 0; i < waiting->count; i++)
	{
		ByteReader part = {waiting->parts.data + (i > 0 ? pending[i - 1].end : 0),
						   waiting->parts.data + pending[i].end};
		SlicePos pos = bundle_read_position(&part);

		if (pending[i].changed)
			put_bytes(state, &pending[i].row, pos, ROW_OF_SLICE, part, pending[i].due);
	}
	MemoryContextSwitchTo(caller);
	clear_pending(state);
}

static void
bundle_pending(State *state)
{
	PendingBundle *waiting = &state->pending_bundle;
	PendingSlice *pending = (PendingSlice *) waiting->slices.data;
	MemoryContext caller = MemoryContextSwitchTo(state->garbage);
	Cell *bundle =
		bundle_create(state->step.engine,
					  (ByteReader){waiting->parts.data, waiting->parts.data + waiting->parts.len});
	SliceOutlook outlook = state_outlook(state, &bundle->slice, &state->watermark->clock.marks);

	Assert(state->bundles && waiting->count > 1);
	for (int i = 0; i < waiting->count; i++)
	{
		if (ItemPointerIsValid(&pending[i].row))
			simple_heap_delete(state->table.relation, &pending[i].row);
	}
	put_cell(state, bundle, Min(outlook.next_emit, seal_due(state, outlook)));
	bytes_write(&state->buffer, waiting->parts.data, waiting->parts.len);
	put_row(state, NULL, bundle->slice.pos, ROW_OF_CHUNK, TIME_MAX);

	state->nbundles++;
	MemoryContextSwitchTo(caller);
	clear_pending(state);
}

static inline int
parts_needed(const State *state)
{
	return Max(MIN_BUNDLE_PARTS, 2 * state->nbundles);
}

static void
write_pending(State *state)
{
	if (state->pending_bundle.count >= parts_needed(state))
		bundle_pending(state);
	else
		write_singly(state);
}

static void
add_pending(State *state, const Cell *cell, bool changed, int64 due)
{
	PendingBundle *waiting = &state->pending_bundle;
	PendingSlice pending = {cell->origin.row, changed, 0, due};

	bundle_write_part(state->step.engine, cell, &waiting->parts);
	pending.end = waiting->parts.len;
	bytes_write(&waiting->slices, &pending, sizeof(pending));
	if (++waiting->count >= BUNDLE_LEEWAY * parts_needed(state) ||
		(waiting->count > 1 && waiting->parts.len >= CHUNK_TARGET_SIZE))
		bundle_pending(state);
}

static void
write_sheaf(State *state)
{
	PendingSheaf *sheaf = &state->pending_sheaf;
	ByteReader parts = {sheaf->parts.data, sheaf->parts.data + sheaf->parts.len};
	ByteReader rest = parts;
	MemoryContext caller;
	ByteReader first;
	SlicePos pos;

	if (sheaf->count == 0)
		return;
	first = state_read_sheaf_part(&rest, &pos);
	caller = MemoryContextSwitchTo(state->garbage);
	put_bytes(state, &sheaf->origin.row, pos, sheaf->count > 1 ? ROW_OF_SHEAF : ROW_OF_SLICE,
			  sheaf->count > 1 ? parts : first, sheaf->due);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->garbage);
	sheaf->count = sheaf->parts.len = 0;
}

static void
add_to_sheaf(State *state, const Cell *cell, bool changed, int64 due)
{
	PendingSheaf *sheaf = &state->pending_sheaf;
	MemoryContext caller;
	StringInfo packed = &sheaf->cell;

	if (!changed && cell->origin.row_slices == 1)
		return;
	caller = MemoryContextSwitchTo(state->garbage);
	packed->len = 0;
	cell_pack(state->step.engine, cell, packed);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->garbage);

	if (sheaf->parts.len > MAX_SHEAF_SIZE - packed->len)
		write_sheaf(state);
	if (sheaf->count++ == 0)
	{
		sheaf->origin = cell->origin;
		sheaf->changed = !ItemPointerIsValid(&cell->origin.row);
		sheaf->due = TIME_MAX;
	}
	sheaf->changed |= changed;
	sheaf->due = Min(sheaf->due, due);
	state_write_sheaf_part(&sheaf->parts, cell->slice.pos,
						   (ByteReader){packed->data, packed->data + packed->len});

	/* These are just the slices that the row has, as they are. */
	if (!sheaf->changed && sheaf->count == sheaf->origin.row_slices)
		sheaf->count = sheaf->parts.len = 0;
}

/*
 * An emptied slice stays stored, as it may hold its neighbours' due time. It joins no bundle, so that a
 * window with any part of a bundle has rows.
 */
static bool
can_bundle(const State *state, const Slice *slice)
{
	return state->bundles && slice->fate == SLICE_KEEP && !slice->bundle && slice->rows > 0 &&
		   state->shape->kind->is_settled(state->shape, slice,
										  state->watermark->clock.marks.sealed);
}

/*
 * Makes a checkpoint of a slice that has just got its numbers, if one is due and no row of the slice
 * before has the same time.
 */
static void
consider_checkpoint(State *state, const Cell *cell)
{
	const Slice *slice = &cell->slice;
	int64 number = state->shape->kind->first_number(slice);
	bool is_new = !cell->origin.is_stored || slice->note != cell->origin.note;

	if (number < 0)
		return;
	if (state->numbered.rows < 0)
		state->next_checkpoint = (number / ROWS_BETWEEN_CHECKPOINTS + 1) * ROWS_BETWEEN_CHECKPOINTS;
	else if (number >= state->next_checkpoint && is_new && slice->first >= state->numbered.time)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->table.context);
		Checkpoint *added = palloc(sizeof(Checkpoint));
		List *before = list_copy(state->checkpoints);
		List *dropped;

		*added = (Checkpoint){slice->first, number};
		state->checkpoints = checkpoints_thin(lappend(state->checkpoints, added));
		dropped = list_difference_ptr(before, state->checkpoints);
		list_free_deep(dropped);
		list_free(before);
		MemoryContextSwitchTo(caller);
		state->next_checkpoint = (number / ROWS_BETWEEN_CHECKPOINTS + 1) * ROWS_BETWEEN_CHECKPOINTS;
	}
	state->numbered = (Checkpoint){time_add(slice->last, 1), number + slice->rows};
}

/* Writes the current key's pending slices, its hollows and its new checkpoints. */
void
state_end_key(State *state)
{
	MemoryContext caller;

	write_pending(state);
	write_sheaf(state);
	caller = MemoryContextSwitchTo(state->garbage);
	state_write_hollows(state);
	if (state->checkpoints != NIL)
		checkpoints_save(state->notes, state->key, state->checkpoints);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(state->garbage);
	list_free_deep(state->checkpoints);
	state->checkpoints = NIL;
}

/*
 * Keeps up longest_window, which tells a recomputation how far before a span a window may start. A
 * kind whose windows last until the next has no such bound.
 */
static void
record_length(State *state, const Slice *slice)
{
	Progress *progress = state->step.progress;

	if (state->shape->kind->follows_rows && !state->shape->kind->ends_at_next &&
		!window_numbers_rows(state->shape->kind))
		progress->longest_window = Max(
			progress->longest_window, span_length(state->shape->kind->extent(state->shape, slice)));
}

void
state_retire(void *context, Sweep *sweep, Cell *cell)
{
	State *state = context;
	Slice *slice = &cell->slice;
	bool has_row = ItemPointerIsValid(&cell->origin.row);
	bool changed =
		!cell->origin.is_stored || slice->fresh || cell->merged || slice->note != cell->origin.note;
	SliceOutlook outlook;
	bool joins_bundle;
	int64 due;

	if (!state->may_write)
		return;

	outlook = state_outlook(state, slice, &state->watermark->clock.marks);
	record_length(state, slice);
	if (!state->key_fits)
		slice->fate = SLICE_DROP;
	else if (state->has_checkpoints)
		consider_checkpoint(state, cell);
	joins_bundle = can_bundle(state, slice);
	if (!joins_bundle || cell->after_gap)
		write_pending(state);
	if (has_row || cell->after_gap)
		write_sheaf(state);

	if (slice->fate != SLICE_KEEP && cell->traces != NULL)
		carried_absorb(state->carried, cell);
	if (slice->fate != SLICE_KEEP && !slice->spent)
	{
		state_delete_chunks(state, cell);
		changed = slice->spent = true;
	}
	if (slice->fate == SLICE_DROP)
	{
		if (has_row)
			simple_heap_delete(state->table.relation, &cell->origin.row);
		state->pending_sheaf.changed = true;
		return;
	}

	due = choose_due(state, cell, outlook);
	changed |= due != cell->origin.due;
	state->nbundles += slice->bundle;
	if (joins_bundle)
		add_pending(state, cell, changed, due);
	else if (state->sheaves)
		add_to_sheaf(state, cell, changed, due);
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
state_delete_slice(void *context, const CellOrigin *origin)
{
	State *state = context;
	ItemPointerData row = origin->row;

	if (state->may_write)
		simple_heap_delete(state->table.relation, &row);
}

/* The extent of a stored slice, which may be a bundle. */
Span
state_slice_extent(WindowShape *shape, const Slice *slice)
{
	Span extent = shape->kind->extent(shape, slice);

	if (slice->bundle)
		extent.since = slice->note;
	return extent;
}

/* Stores each part of a bundle that is not chosen as a slice of its own. */
static void
keep_other_parts(State *state, const Cell *bundle, SliceChoice is_chosen, const void *context)
{
	ListCell *lc;

	foreach(lc, bundle_read_parts(state->step.engine, state_read_parts(state, bundle)))
	{
		Cell *part = lfirst(lc);

		if (!is_chosen(&part->slice, context))
			put_cell(state, part, TIME_MIN);
	}
}

/* The same for the sheaf that the cursor is on. Returns false, having stored nothing, if none is chosen. */
static bool
keep_others_of_sheaf(State *state, Span span, SliceChoice is_chosen, const void *context)
{
	TupleTableSlot *row = state->slices->row;
	int count = state_row_count(row);
	List *others = NIL;
	ListCell *lc;

	for (int i = 0; i < count; i++)
	{
		Slice slice = state_row_slice(row, i);

		if (!span_overlaps(span, state_slice_extent(state->shape, &slice)) ||
			!is_chosen(&slice, context))
			others = lappend_int(others, i);
	}
	if (list_length(others) == count)
		return false;
	foreach(lc, others)
		put_bytes(state, NULL, state_row_slice(row, lfirst_int(lc)).pos, ROW_OF_SLICE,
				  state_row_cell(row, lfirst_int(lc)), DatumGetInt64(row->tts_values[STATE_DUE]));
	return true;
}

/* Returns whether the cursor's row is to go. If so, it has stored elsewhere what must stay of it. */
static bool
discard_row(State *state, Span span, SliceChoice is_chosen, const void *context)
{
	Cell cell = state_row_outline(state->slices->row, 0);

	if (state_row_is_sheaf(state->slices->row))
		return keep_others_of_sheaf(state, span, is_chosen, context);
	if (!span_overlaps(span, state_slice_extent(state->shape, &cell.slice)))
		return false;
	if (cell.slice.bundle)
		keep_other_parts(state, &cell, is_chosen, context);
	else if (!is_chosen(&cell.slice, context))
		return false;
	state_delete_chunks_at(state, cell.slice.pos, cell.reach);
	return true;
}

/*
 * Deletes some of the key's stored slices that overlap a span. The slices that a bundle leaves are due
 * at once, so the caller must go on to sweep all of the key's, under a later snapshot.
 */
void
state_discard(State *state, Key key, Watermark *watermark, Span span, SliceChoice is_chosen,
			  const void *context)
{
	MemoryContext caller = MemoryContextSwitchTo(state->garbage);

	Assert(!state->step.read_only);
	state->key = key;
	state->watermark = watermark;
	state->plan.use = STORED_ALL;
	state_read_hollows(state);
	state_seek(state->slices, key, false, TIME_MIN, TIME_MAX);
	while (cursor_next(state->slices, ForwardScanDirection))
	{
		if (discard_row(state, span, is_chosen, context))
			simple_heap_delete(state->table.relation, &state->slices->row->tts_tid);
		MemoryContextReset(state->garbage);
	}
	state_write_hollows(state);
	MemoryContextSwitchTo(caller);
}
