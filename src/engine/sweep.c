/*
 * sweep.c
 *		Feeds a kind of window one key's slices, and aggregates the queue that it keeps.
 *
 * The kind pushes slices onto the end of the queue and pops them off its start, so that the queue
 * holds exactly the current window. To merge the whole queue for each window would be slow when
 * windows overlap, so the queue is treated as two stacks:
 *
 * - The front stack has the older cells. Each has a "suffix": the merge of itself and all later
 *   cells of that stack. Popping a cell therefore needs no work.
 * - The back stack has the newer cells, and one running merge of them all.
 *
 * A window's value is the first suffix merged with the back. When a cell of the back stack is
 * popped, the queue is "turned over": all its cells become the front stack. So a window costs a
 * constant number of merges on average. A cell is never subtracted, so float sums do not drift.
 * Merges are put off until a window's value is asked for.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/bundle.h"
#include "engine/sweep.h"
#include "support/limit.h"

/*
 * Memory is measured after this many cells plus a share of the queue's length, because measuring
 * takes time in proportion to the memory.
 */
#define CELLS_BETWEEN_CHECKS 256
#define CHECKS_FOR_EACH_QUEUE 16

/* A stream's open slice leaves this many samples unfolded, so that it can take rows a little out of order. */
#define SAMPLES_SPARED 64

struct Sweep
{
	SliceFeed feed;
	Engine *engine;
	CellSource *source;
	const SweepOwner *owner;
	DoubtWatcher *watcher;
	MemoryContext context;
	MemoryContext cells; /* cells and their merges: all that grows with a window */
	MemoryContext scratch;
	ChunkLog *log;
	LineQueue *lines; /* NULL if the engine has none */

	Key key;
	bool kind_done;	  /* the kind has made the key's last window */
	bool source_done; /* the source has given the key's last cell */
	Cell *next;		  /* the next cell, with all its parts merged */
	Cell *beyond;	  /* the first part of the one after */
	SweptWindow current;

	Cell **queue;
	int capacity; /* a power of two */
	int head;
	int nfresh;
	int nemptied;
	int until_check;

	int nfront;		 /* the first cells, which have a suffix */
	int nback;		 /* the cells after those, which "back" covers */
	bool back_stale; /* it has lost a cell, so the queue must be turned over */
	Accums *back;
	Accums *both;		 /* the last window, if that took a merge of its own */
	const Accums *value; /* the last window */
	Accums *none;		 /* for windows without a slice */

	bool reading_stored; /* the owner's stored chunks are read first, then the log's */
	ChunkSpan reading;
	Datum *results;
	bool *results_isnull;
};

static inline void
check_memory(Sweep *sweep)
{
	if (likely(--sweep->until_check > 0))
		return;
	sweep->until_check = CELLS_BETWEEN_CHECKS + sweep->feed.length / CHECKS_FOR_EACH_QUEUE;
	limit_check(sweep->cells, "the slices of one window",
				"use a shorter window, a longer slide or coarser times");
}

static pg_noinline void
merge_traces(Sweep *sweep, Cell *target, Cell *later)
{
	const LineSet *lines = sweep->engine->lines;

	check_memory(sweep);
	if (target->traces == NULL)
		target->traces = traces_create(lines, NULL);
	traces_merge(lines, target->traces, later->traces);
	if (later->is_block)
		traces_fold_if_grown(lines, target->traces, Min(later->slice.first, sweep->feed.fixed));
}

/* For a slice that has all its parts. */
static pg_noinline void
fold_traces(Sweep *sweep, Cell *cell)
{
	WindowShape *def = sweep->engine->window;
	int64 fixed = sweep->feed.fixed;
	bool is_open = fixed != TIME_MAX && def->kind->extent(def, &cell->slice).until > fixed;
	int64 last =
		traces_fold(sweep->engine->lines, cell->traces, fixed, is_open ? SAMPLES_SPARED : 0);

	if (last != TIME_MIN)
		cell->slice.note = last - cell->slice.pos.major + 1;
}

/* Merges a later cell into another, and frees it. */
static void
merge_cells(Sweep *sweep, Cell *target, Cell *later)
{
	Slice *slice = &target->slice;

	if (target->accums != NULL && later->accums != NULL)
		engine_merge(sweep->engine, target->accums, later->accums);
	if (later->traces != NULL)
		merge_traces(sweep, target, later);

	slice->first = Min(slice->first, later->slice.first);
	slice->last = Max(slice->last, later->slice.last);
	slice->rows += later->slice.rows;
	slice->fresh |= later->slice.fresh;
	slice->is_new &= later->slice.is_new;
	if (slice_pos_compare(&later->reach, &target->reach) > 0)
		target->reach = later->reach;
	target->logged.to = later->logged.to;
	target->merged = true;

	if (!target->origin.is_stored)
		target->origin = later->origin;
	else if (ItemPointerIsValid(&later->origin.row))
		sweep->owner->merged_away(sweep->owner->context, &later->origin);
	cell_free(sweep->engine, later);
}

static Cell *
read_cell(Sweep *sweep)
{
	Cell *cell = sweep->source_done ? NULL : sweep->source->next_cell(sweep->source);

	CHECK_FOR_INTERRUPTS();
	sweep->source_done = cell == NULL;
	if (cell != NULL)
		cell->slice.is_new = cell->slice.fresh;
	if (cell != NULL && sweep->log != NULL)
		cell->logged =
			chunk_log_append(sweep->log, cell->chunk.next, cell->chunk.end - cell->chunk.next);
	return cell;
}

typedef struct TotalsJob
{
	AccumSet *set;
	const Accums *accums;
	Totals totals;
} TotalsJob;

static void
find_totals(void *argument)
{
	TotalsJob *job = argument;

	job->totals = accum_totals(job->set, job->accums);
}

/*
 * For a whole slice that rows may have been subtracted from. If nothing is left, its sums are NULL again.
 * A row may leave under another key than it came, if a lookup has changed. Then something is left
 * without any rows, and it must stay for the sum over all keys to be right.
 */
static pg_noinline void
check_totals(Sweep *sweep, Cell *cell)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->scratch);
	TotalsJob job = {sweep->engine->accums, cell->accums, {.is_in_doubt = true}};

	if (cell->accums->error == NULL && sweep->engine->guard != NULL)
		(void) sweep->engine->guard(find_totals, &job);
	else if (cell->accums->error == NULL)
		find_totals(&job);

	cell->emptied = cell->slice.rows == 0 && !job.totals.has_any;
	if (cell->emptied)
		accum_clear(job.set, cell->accums);
	else if (sweep->watcher != NULL && (job.totals.is_in_doubt || cell->slice.rows <= 0))
		sweep->watcher->see(sweep->watcher, sweep->key, &cell->slice);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sweep->scratch);
}

static Cell *
peek_cell(Sweep *sweep)
{
	if (sweep->next != NULL)
		return sweep->next;

	sweep->next = sweep->beyond != NULL ? sweep->beyond : read_cell(sweep);
	if (sweep->next == NULL)
		return NULL;
	while ((sweep->beyond = read_cell(sweep)) != NULL &&
		   slice_pos_compare(&sweep->beyond->slice.pos, &sweep->next->slice.pos) == 0)
	{
		/* The last row to arrive sets the state values. The old ones are freed with "beyond". */
		char *states = sweep->next->states;

		sweep->next->states = sweep->beyond->states;
		sweep->next->states_length = sweep->beyond->states_length;
		sweep->beyond->states = states;
		merge_cells(sweep, sweep->next, sweep->beyond);
	}
	Assert(sweep->beyond == NULL ||
		   slice_pos_compare(&sweep->next->slice.pos, &sweep->beyond->slice.pos) < 0);

	if (sweep->next->traces != NULL)
		fold_traces(sweep, sweep->next);
	if (unlikely(sweep->next->slice.rows == 0 ||
				 (sweep->watcher != NULL && sweep->next->slice.fresh)) &&
		sweep->owner != NULL && sweep->next->accums != NULL)
		check_totals(sweep, sweep->next);
	return sweep->next;
}

static inline Cell *
cell_at(const Sweep *sweep, int index)
{
	Assert(index >= 0 && index < sweep->feed.length);
	return sweep->queue[(sweep->head + index) & (sweep->capacity - 1)];
}

static Slice *
feed_peek(SliceFeed *feed)
{
	Cell *cell = peek_cell((Sweep *) feed);

	if (cell == NULL || slice_pos_compare(&cell->slice.pos, &TIMELESS_POS) == 0)
		return NULL;
	return &cell->slice;
}

static void
grow_queue(Sweep *sweep)
{
	Assert((sweep->capacity & (sweep->capacity - 1)) == 0);
	if (sweep->capacity > PG_INT32_MAX / 4)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("a window has too many slices"));

	sweep->queue = repalloc_huge(sweep->queue, 2 * (Size) sweep->capacity * sizeof(Cell *));
	memcpy(sweep->queue + sweep->capacity, sweep->queue, sweep->head * sizeof(Cell *));
	sweep->capacity *= 2;
}

static void
feed_push(SliceFeed *feed)
{
	Sweep *sweep = (Sweep *) feed;
	Cell *cell = peek_cell(sweep);

	Assert(cell != NULL);
	check_memory(sweep);
	if (feed->length == sweep->capacity)
		grow_queue(sweep);
	sweep->queue[(sweep->head + feed->length++) & (sweep->capacity - 1)] = cell;
	sweep->nfresh += cell->slice.fresh;
	sweep->nemptied += cell->emptied;
	if (sweep->lines != NULL)
		line_queue_push(sweep->lines, cell->traces);
	sweep->next = NULL;
}

static void
feed_absorb(SliceFeed *feed)
{
	Sweep *sweep = (Sweep *) feed;
	Cell *last = cell_at(sweep, feed->length - 1);
	Cell *cell = peek_cell(sweep);

	/* No kind adds to a slice that has been part of a window. */
	Assert(sweep->nfront + sweep->nback < feed->length);
	sweep->nfresh += cell->slice.fresh && !last->slice.fresh;
	sweep->next = NULL;
	merge_cells(sweep, last, cell);
}

/* The back stack's first cell has changed or gone. */
static void
drop_back(Sweep *sweep)
{
	accum_free(sweep->engine->accums, sweep->back);
	sweep->back = NULL;
	sweep->nback = 0;
	sweep->back_stale = true;
}

static void
feed_pop(SliceFeed *feed)
{
	Sweep *sweep = (Sweep *) feed;
	Cell *cell = cell_at(sweep, 0);

	sweep->head = (sweep->head + 1) & (sweep->capacity - 1);
	feed->length--;
	sweep->nfresh -= cell->slice.fresh;
	sweep->nemptied -= cell->emptied;
	if (sweep->lines != NULL)
		line_queue_pop(sweep->lines, cell->slice.fresh);

	if (sweep->nfront > 0)
		sweep->nfront--;
	else if (sweep->nback > 0)
		drop_back(sweep);
	if (feed->length == 0)
		sweep->back_stale = false;

	if (sweep->owner != NULL)
		sweep->owner->retire(sweep->owner->context, sweep, cell);
	cell_free(sweep->engine, cell);
}

static Slice *
feed_at(SliceFeed *feed, int index)
{
	return &cell_at((Sweep *) feed, index)->slice;
}

static ByteReader
states_of(const Cell *cell)
{
	return (ByteReader){cell->states, cell->states + cell->states_length};
}

/* Are two cells' encoded state values equal? */
bool
sweep_same_states(Sweep *sweep, ByteReader left, ByteReader right)
{
	MemoryContext caller;
	bool same = true;

	if (left.end - left.next == right.end - right.next &&
		memcmp(left.next, right.next, left.end - left.next) == 0)
		return true;

	caller = MemoryContextSwitchTo(sweep->scratch);
	for (int i = 0; same && i < sweep->engine->nstates; i++)
	{
		const StateColumn *state = &sweep->engine->states[i];
		bool left_isnull;
		bool right_isnull;
		Datum left_value = codec_decode_nullable(state->codec, &left, &left_isnull);
		Datum right_value = codec_decode_nullable(state->codec, &right, &right_isnull);

		if (left_isnull || right_isnull)
			same = left_isnull == right_isnull;
		else
			same = DatumGetBool(
				FunctionCall2Coll(state->equal, state->collation, left_value, right_value));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sweep->scratch);
	return same;
}

static bool
feed_same_state(SliceFeed *feed, const Slice *a, const Slice *b)
{
	return sweep_same_states((Sweep *) feed, states_of((const Cell *) a),
							 states_of((const Cell *) b));
}

static NullableDatum
feed_first_state(SliceFeed *feed, const Slice *slice)
{
	Sweep *sweep = (Sweep *) feed;
	ByteReader states = states_of((const Cell *) slice);
	MemoryContext caller = MemoryContextSwitchTo(sweep->scratch);
	NullableDatum first;

	MemoryContextReset(sweep->scratch);
	first.value = codec_decode_nullable(sweep->engine->states[0].codec, &states, &first.isnull);
	MemoryContextSwitchTo(caller);
	return first;
}

/* "owner" may be NULL. */
Sweep *
sweep_create(Engine *engine, CellSource *source, const SweepOwner *owner)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing sweep", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Sweep *sweep = palloc0(sizeof(Sweep));

	sweep->feed = (SliceFeed){.after = TIME_MIN,
							  .until = TIME_MAX,
							  .fixed = TIME_MAX,
							  .clock = TIME_MAX,
							  .begun = TIME_MAX,
							  .peek = feed_peek,
							  .push = feed_push,
							  .absorb = feed_absorb,
							  .pop = feed_pop,
							  .at = feed_at,
							  .first_state = feed_first_state,
							  .same_state = feed_same_state};
	sweep->engine = engine;
	sweep->source = source;
	sweep->owner = owner;
	sweep->context = context;
	sweep->cells = AllocSetContextCreate(context, "windowing cells", ALLOCSET_DEFAULT_SIZES);
	sweep->scratch = AllocSetContextCreate(context, "windowing states", ALLOCSET_SMALL_SIZES);
	sweep->log = engine->kept != NULL ? chunk_log_create() : NULL;
	if (engine->lines != NULL)
		sweep->lines = line_queue_create(engine->lines, sweep->cells);
	if (engine->window->kind->fills)
		sweep->none = accum_of_no_rows(engine->accums);
	sweep->capacity = 16;
	sweep->queue = palloc(sweep->capacity * sizeof(Cell *));
	sweep->results = palloc(engine->naggregates * sizeof(Datum));
	sweep->results_isnull = palloc(engine->naggregates * sizeof(bool));
	MemoryContextSwitchTo(caller);
	return sweep;
}

/* Only for a sweep of counts and exact sums. */
void
sweep_watch(Sweep *sweep, DoubtWatcher *watcher)
{
	sweep->watcher = watcher;
}

/* Goes on to the next key. The one before must have been swept to its end. */
bool
sweep_next_key(Sweep *sweep, Key *key)
{
	Assert(sweep->feed.length == 0 && sweep->next == NULL);
	if (sweep->log != NULL)
		chunk_log_clear(sweep->log);
	if (!sweep->source->next_key(sweep->source, &sweep->key))
		return false;

	if (sweep->lines != NULL)
		line_queue_begin_key(sweep->lines);
	sweep->feed.cursor = (WindowCursor){0};
	sweep->kind_done = sweep->source_done = false;
	*key = sweep->key;
	return true;
}

/* Says which windows are wanted from now on: see SliceFeed. At first, all are. */
void
sweep_limit(Sweep *sweep, int64 after, int64 until, int64 fixed)
{
	sweep->feed.after = after;
	sweep->feed.until = until;
	sweep->feed.fixed = fixed;
}

/* See SliceFeed.clock. At first, all rows are taken to be there. */
void
sweep_set_clock(Sweep *sweep, int64 clock)
{
	sweep->feed.clock = clock;
}

/* The same for windows without a slice. */
void
sweep_limit_empty(Sweep *sweep, int64 begun)
{
	sweep->feed.begun = begun;
}

/* NULL if the engine has no lines. */
LineQueue *
sweep_lines(Sweep *sweep)
{
	return sweep->lines;
}

/*
 * Once the kind has made a key's last window, passes the remaining slices through the queue, for
 * the owner to see. Returns true if the key has timeless rows, whose slice is then in the queue.
 */
static bool
pass_the_rest(Sweep *sweep)
{
	SliceFeed *feed = &sweep->feed;

	for (slice_feed_clear(feed); feed_peek(feed) != NULL; feed_pop(feed))
		feed_push(feed);
	if (peek_cell(sweep) == NULL)
		return false;
	feed_push(feed);
	return true;
}

/* Finds the key's next window, but does not compute its value. */
bool
sweep_next_window(Sweep *sweep, SweptWindow *swept)
{
	WindowShape *def = sweep->engine->window;
	MemoryContext caller = MemoryContextSwitchTo(sweep->cells);
	bool found;

	CHECK_FOR_INTERRUPTS();
	*swept = (SweptWindow){0};
	if (!sweep->kind_done)
		sweep->kind_done = !def->kind->next(def, &sweep->feed, &swept->window);
	swept->timeless = sweep->kind_done;
	found = !sweep->kind_done || pass_the_rest(sweep);
	MemoryContextSwitchTo(caller);

	if (found)
	{
		swept->changed = sweep->nfresh > 0 || swept->window.moved ||
						 (sweep->lines != NULL && line_queue_carries_news(sweep->lines));
		swept->emptied = sweep->nemptied > 0 && sweep->nemptied == sweep->feed.length;
		swept->first =
			sweep->feed.length > 0 ? cell_at(sweep, 0)->slice.first : swept->window.range.start;
		sweep->current = *swept;
	}
	return found;
}

/* Gives the current window another end, which follows from rows that the sweep does not have. */
void
sweep_revise_window(Sweep *sweep, const Window *window)
{
	Assert(window->range.start == sweep->current.window.range.start);
	sweep->current.window = *window;
}

/* What a queued cell adds to the window: for a trimmed bundle, only its remaining parts. */
static inline const Accums *
share_at(const Sweep *sweep, int index)
{
	const Cell *cell = cell_at(sweep, index);

	return cell->tails != NIL ? ((const Cell *) llast(cell->tails))->accums : cell->accums;
}

static void
compute_suffix(Sweep *sweep, int index)
{
	Cell *cell = cell_at(sweep, index);

	accum_free(sweep->engine->accums, cell->suffix);
	cell->suffix = accum_copy(sweep->engine->accums, share_at(sweep, index));
	if (index + 1 < sweep->nfront)
		engine_merge(sweep->engine, cell->suffix, cell_at(sweep, index + 1)->suffix);
}

static void
turn_over(Sweep *sweep)
{
	sweep->nfront = sweep->feed.length;
	for (int i = sweep->nfront - 1; i >= 0; i--)
	{
		CHECK_FOR_INTERRUPTS();
		check_memory(sweep);
		compute_suffix(sweep, i);
	}
	sweep->back_stale = false;
}

/* Leaves out the parts of the queue's first cell that are before the window. */
static void
trim_bundle(Sweep *sweep, Cell *bundle)
{
	if (bundle->tails == NIL)
		bundle->tails =
			bundle_tails(sweep->engine, sweep->owner->read_parts(sweep->owner->context, bundle));
	if (!bundle_trim(sweep->engine, bundle, sweep->current.window.range.start))
		return;
	if (sweep->nfront > 0)
		compute_suffix(sweep, 0);
	else if (sweep->nback > 0)
		drop_back(sweep);
}

static const Accums *
merge_queue(Sweep *sweep)
{
	AccumSet *set = sweep->engine->accums;

	if (sweep->feed.length == 0)
		return sweep->none;
	if (bundle_starts_before(&cell_at(sweep, 0)->slice, sweep->current.window.range.start))
		trim_bundle(sweep, cell_at(sweep, 0));
	if (sweep->feed.length == 1)
		return share_at(sweep, 0);
	if (sweep->back_stale)
		turn_over(sweep);

	for (; sweep->nfront + sweep->nback < sweep->feed.length; sweep->nback++)
	{
		const Accums *accums = share_at(sweep, sweep->nfront + sweep->nback);

		CHECK_FOR_INTERRUPTS();
		if (sweep->back == NULL)
			sweep->back = accum_copy(set, accums);
		else
			engine_merge(sweep->engine, sweep->back, accums);
	}
	if (sweep->nfront == 0 || sweep->nback == 0)
		return sweep->nfront == 0 ? sweep->back : cell_at(sweep, 0)->suffix;

	accum_free(set, sweep->both);
	sweep->both = accum_copy(set, cell_at(sweep, 0)->suffix);
	engine_merge(sweep->engine, sweep->both, sweep->back);
	return sweep->both;
}

/*
 * Merges the window's slices, of which none may be spent. Returns the message of the data error
 * that spoils the window, if one does.
 */
const char *
sweep_merge(Sweep *sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->cells);

	sweep->value = merge_queue(sweep);
	MemoryContextSwitchTo(caller);
	return sweep->value->error;
}

/* Fills in an output row up to its aggregates, in the current memory context. */
void
sweep_identify(Sweep *sweep, Datum *values, bool *isnull)
{
	Engine *engine = sweep->engine;
	int column = ENGINE_FIRST_KEY + engine->keys->count;
	ByteReader states = engine->nstates > 0 ? states_of(cell_at(sweep, 0)) : (ByteReader){0};

	isnull[0] = sweep->current.timeless;
	values[0] = isnull[0]
					? (Datum) 0
					: time_range_make(engine->window->range_type, &sweep->current.window.range);
	memcpy(values + ENGINE_FIRST_KEY, sweep->key.values, engine->keys->count * sizeof(Datum));
	memcpy(isnull + ENGINE_FIRST_KEY, sweep->key.isnull, engine->keys->count * sizeof(bool));
	for (int i = 0; i < engine->nstates; i++, column++)
		values[column] = codec_decode_nullable(engine->states[i].codec, &states, &isnull[column]);
}

static bool
read_window_chunk(void *context, ByteReader *chunk)
{
	Sweep *sweep = context;

	CHECK_FOR_INTERRUPTS();
	if (sweep->reading_stored && sweep->owner->read_chunk(sweep->owner->context, chunk))
		return true;
	sweep->reading_stored = false;
	return chunk_log_read(sweep->log, &sweep->reading, chunk);
}

static void
finish_kept(Sweep *sweep, Datum *values, bool *isnull)
{
	sweep->reading = (ChunkSpan){0};
	sweep->reading_stored = false;
	if (sweep->feed.length > 0)
	{
		const Cell *first = cell_at(sweep, 0);
		const Cell *last = cell_at(sweep, sweep->feed.length - 1);

		sweep->reading = (ChunkSpan){first->logged.from, last->logged.to};
		sweep->reading_stored = sweep->owner != NULL;
		if (sweep->reading_stored)
			sweep->owner->find_chunks(sweep->owner->context, first->slice.pos, last->reach);
	}
	kept_finish(sweep->engine->kept, read_window_chunk, sweep, values, isnull);
}

/* Rows without a time are on no line, but they have the columns that depend on their key. */
static void
finish_lines(Sweep *sweep, Datum *values, bool *isnull)
{
	const TimeRange *range = &sweep->current.window.range;

	if (!sweep->current.timeless)
	{
		line_queue_finish(sweep->lines, (Span){range->start, range->end}, values, isnull);
		return;
	}
	for (int i = 0; i < sweep->engine->lines->count; i++)
	{
		LinePoint last = trace_last(&cell_at(sweep, 0)->traces[i]);

		values[i] = last.value;
		isnull[i] = !last.exists;
	}
}

/*
 * Fills in an output row's aggregates, after sweep_merge. They last until the sweep moves on or
 * the current memory context is reset.
 */
void
sweep_finish(Sweep *sweep, Datum *values, bool *isnull)
{
	Engine *engine = sweep->engine;
	int column = engine_output_width(engine) - engine->naggregates;
	int next[] = {[HOME_ACCUMS] = 0,
				  [HOME_KEPT] = engine->ncombined,
				  [HOME_LINES] =
					  engine->naggregates - (engine->lines != NULL ? engine->lines->count : 0)};

	accum_finish(engine->accums, sweep->value, sweep->results, sweep->results_isnull);
	if (engine->kept != NULL)
		finish_kept(sweep, sweep->results + next[HOME_KEPT],
					sweep->results_isnull + next[HOME_KEPT]);
	if (engine->lines != NULL)
		finish_lines(sweep, sweep->results + next[HOME_LINES],
					 sweep->results_isnull + next[HOME_LINES]);

	for (int i = 0; i < engine->naggregates; i++, column++)
	{
		int result = next[engine->homes[i]]++;

		values[column] = sweep->results[result];
		isnull[column] = sweep->results_isnull[result];
	}
}

/* Takes the first chunk off a cell's "logged" span. */
bool
sweep_read_chunk(Sweep *sweep, ChunkSpan *span, ByteReader *chunk)
{
	return sweep->log != NULL && chunk_log_read(sweep->log, span, chunk);
}

void
sweep_end(Sweep *sweep)
{
	if (sweep->log != NULL)
	{
		chunk_log_clear(sweep->log);
		kept_release(sweep->engine->kept);
	}
	MemoryContextDelete(sweep->context);
}
