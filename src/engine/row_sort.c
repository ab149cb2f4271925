/*
 * row_sort.c
 *		Sorts rows, and gives them to the sweep as a few long slices.
 *
 * For a state or count window, or a chain of sessions, a store must make a slice for each row, because a row that arrives
 * later may fall between any two. But a query has all its rows before it needs a window. So it
 * sorts the rows themselves, which are far smaller than slices, and puts neighbours in one slice if
 * the kind of window would put them in the same windows. A stream does so within limits: see
 * store_sorted.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/row_pile.h"
#include "engine/row_sort.h"

/* A slice ends at these sizes, to bound its memory. The sweep then merges it with the next. */
#define MAX_SLICE_ROWS 1024
#define MAX_SLICE_CHUNK (32 * 1024)

typedef struct SortedRow
{
	bool exists; /* false after the key's last row */
	PiledRow input;
	Placement placement;
	bool continues; /* if the kind has that callback */
	StringInfoData states;
} SortedRow;

struct RowSort
{
	CellSource source;
	Engine *engine;
	RowPile *pile;
	int64 slices;

	Datum *values; /* of a batch's row */
	bool *isnull;
	AccumMemory slice;
	MemoryContext garbage;

	SortedRow rows[2];
	SortedRow *row;		 /* the first that is in no slice yet */
	SortedRow *next;	 /* the one after it */
	int64 number;		 /* of "row" within its key */
	WindowCursor cursor; /* as of "next" */
	StringInfoData chunk;
};

/* It lives in the current memory context. The kind must have joins_previous or continues. */
RowSort *
row_sort_create(Engine *engine, int64 first_arrival)
{
	RowSort *row_sort = palloc0(sizeof(RowSort));

	row_sort->engine = engine;
	row_sort->pile = row_pile_create(engine, first_arrival);
	row_sort->values = palloc(engine->input->natts * sizeof(Datum));
	row_sort->isnull = palloc(engine->input->natts * sizeof(bool));
	row_sort->slice.context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing slice", ALLOCSET_DEFAULT_SIZES);
	row_sort->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing row", ALLOCSET_DEFAULT_SIZES);
	for (size_t i = 0; i < lengthof(row_sort->rows); i++)
	{
		row_pile_prepare_row(row_sort->pile, &row_sort->rows[i].input);
		initStringInfo(&row_sort->rows[i].states);
	}
	row_sort->row = &row_sort->rows[0];
	row_sort->next = &row_sort->rows[1];
	initStringInfo(&row_sort->chunk);
	return row_sort;
}

/* As row_pile_add. */
bool
row_sort_add(RowSort *row_sort, int64 time, bool timeless, const Datum *values, const bool *isnull)
{
	return row_pile_add(row_sort->pile, time, timeless, values, isnull);
}

static inline void
collect_garbage(RowSort *row_sort)
{
	if (!row_sort->garbage->isReset || row_sort->garbage->firstchild != NULL)
		MemoryContextReset(row_sort->garbage);
}

/* As store_add_batch. */
bool
row_sort_add_batch(RowSort *row_sort, InputBatch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(row_sort->garbage);
	int width = row_sort->engine->input->natts;
	bool full = false;

	for (; batch->next < batch->count && !full; batch->next++)
	{
		int row = batch->next;
		BatchUse use = batch->uses != NULL ? batch->uses[row] : ROW_TIMED;

		if (use == ROW_LEFT_OUT)
			continue;
		columns_read_row(batch->columns, 0, width, row, row_sort->values, row_sort->isnull);
		full = row_pile_add(row_sort->pile, batch->times[row], use == ROW_TIMELESS,
							row_sort->values, row_sort->isnull);
		collect_garbage(row_sort);
	}
	MemoryContextSwitchTo(caller);
	return full;
}

void
row_sort_spill(RowSort *row_sort)
{
	row_pile_spill(row_sort->pile);
}

int64
row_sort_next_arrival(const RowSort *row_sort)
{
	return row_pile_next_arrival(row_sort->pile);
}

static inline void
describe_row(const Engine *engine, WindowCursor *cursor, SortedRow *row)
{
	WindowShape *window = engine->window;
	const PiledRow *input = &row->input;
	RowTime time = engine_row_time(engine, input->time, input->values, input->isnull);

	time.arrival = input->arrival;
	row->placement = (Placement){0};
	if (input->timeless)
		row->placement.pos = TIMELESS_POS;
	else
		window->kind->place(window, &time, &row->placement);
	row->continues = window->kind->continues != NULL && !input->timeless &&
					 window->kind->continues(window, cursor, input->time, &row->placement.note);
	if (engine->nstates > 0)
		engine_encode_states(engine, input->values, input->isnull, &row->states);
}

/* Moves on by one row. The current memory context must be that for garbage. */
static inline void
advance(RowSort *row_sort)
{
	SortedRow *next = row_sort->row;

	CHECK_FOR_INTERRUPTS();
	row_sort->row = row_sort->next;
	row_sort->next = next;
	row_sort->number++;

	next->exists = row_pile_next_row(row_sort->pile, &next->input);
	if (next->exists)
		describe_row(row_sort->engine, &row_sort->cursor, next);
	collect_garbage(row_sort);
}

static bool
row_sort_next_key(CellSource *source, Key *key)
{
	RowSort *row_sort = (RowSort *) source;
	MemoryContext caller;

	if (!row_pile_next_key(row_sort->pile, key))
		return false;

	caller = MemoryContextSwitchTo(row_sort->garbage);
	row_sort->cursor = (WindowCursor){0};
	advance(row_sort);
	advance(row_sort);
	row_sort->number = 0;
	MemoryContextSwitchTo(caller);
	return true;
}

/*
 * Has the next row the same position as this one? The last of such rows decides the state values of
 * them all, so they cannot join the rows before them.
 */
static inline bool
is_tied(const RowSort *row_sort)
{
	return row_sort->next->exists &&
		   slice_pos_compare(&row_sort->row->placement.pos, &row_sort->next->placement.pos) == 0;
}

/* Is the row at the very position of the cell, which has no other? */
static inline bool
row_repeats(const RowSort *row_sort, const Cell *cell)
{
	return row_sort->row->exists &&
		   slice_pos_compare(&row_sort->row->placement.pos, &cell->slice.pos) == 0;
}

static inline bool
has_room(const RowSort *row_sort, const Cell *cell)
{
	return cell->slice.rows < MAX_SLICE_ROWS && row_sort->chunk.len < MAX_SLICE_CHUNK;
}

static inline bool
has_states_of(const Cell *cell, const SortedRow *row)
{
	return cell->states_length == (uint32) row->states.len &&
		   (row->states.len == 0 || memcmp(cell->states, row->states.data, row->states.len) == 0);
}

static bool
row_joins(const RowSort *row_sort, const Cell *cell, const FillLimit *limit)
{
	WindowShape *window = row_sort->engine->window;
	const SortedRow *row = row_sort->row;

	return row->exists && !row->input.timeless && !is_tied(row_sort) && has_states_of(cell, row) &&
		   (limit == NULL || (row->input.time < limit->fixed &&
							  slice_pos_compare(&row->placement.pos, &limit->before) < 0)) &&
		   (window->kind->continues != NULL
				? row->continues
				: window->kind->joins_previous(window, row_sort->number));
}

static void
add_row(RowSort *row_sort, Cell *cell, Accums *open)
{
	Engine *engine = row_sort->engine;
	const SortedRow *row = row_sort->row;

	cell->slice.last = row->input.time;
	cell->slice.note = row->placement.note;
	cell->slice.rows++;
	if (engine->kept != NULL)
		kept_add(engine->kept, row->input.values, row->input.isnull, &row_sort->chunk);
	accum_add(engine->accums, open, row->input.values, row->input.isnull, &row_sort->slice);
}

static void
take_states(Cell *cell, const SortedRow *row)
{
	if (has_states_of(cell, row))
		return;
	if (cell->states != NULL)
		pfree(cell->states);
	cell->states = MemoryContextAlloc(GetMemoryChunkContext(cell), row->states.len);
	cell->states_length = row->states.len;
	memcpy(cell->states, row->states.data, row->states.len);
}

static Cell *
begin_cell(const SortedRow *row)
{
	Cell *cell = palloc0(sizeof(Cell));

	cell->slice = (Slice){.pos = row->placement.pos, .first = row->input.time, .fresh = true};
	cell->reach = cell->slice.pos;
	return cell;
}

/* The slice that the key's next row would have to itself, if there is one. */
bool
row_sort_peek(const RowSort *row_sort, Slice *slice)
{
	const SortedRow *row = row_sort->row;

	*slice = (Slice){.pos = row->placement.pos,
					 .first = row->input.time,
					 .last = row->input.time,
					 .rows = 1,
					 .note = row->placement.note,
					 .fresh = true};
	return row->exists;
}

/* The key's next cell, as its source would give it. "limit" is NULL if the sort has all rows that there are. */
Cell *
row_sort_take(RowSort *row_sort, const FillLimit *limit)
{
	AccumSet *set = row_sort->engine->accums;
	MemoryContext caller;
	Accums *open;
	Cell *cell;

	if (!row_sort->row->exists)
		return NULL;

	MemoryContextReset(row_sort->slice.context);
	open = MemoryContextAlloc(row_sort->slice.context, accum_open_size(set));
	accum_open(set, open, &row_sort->slice);
	resetStringInfo(&row_sort->chunk);
	cell = begin_cell(row_sort->row);
	if (limit != NULL)
		row_sort->number = limit->number;
	caller = MemoryContextSwitchTo(row_sort->garbage);
	do
	{
		take_states(cell, row_sort->row);
		add_row(row_sort, cell, open);
		advance(row_sort);
	} while (row_repeats(row_sort, cell) && has_room(row_sort, cell));
	while (has_room(row_sort, cell) && row_joins(row_sort, cell, limit))
	{
		add_row(row_sort, cell, open);
		advance(row_sort);
	}
	MemoryContextSwitchTo(caller);

	cell->accums = accum_close(set, open);
	accum_shut_down(&row_sort->slice);
	cell->chunk = (ByteReader){row_sort->chunk.data, row_sort->chunk.data + row_sort->chunk.len};
	row_sort->slices++;
	return cell;
}

static Cell *
row_sort_next_cell(CellSource *source)
{
	return row_sort_take((RowSort *) source, NULL);
}

/* Ends the input. The source lasts as long as the row sort. */
CellSource *
row_sort_finish(RowSort *row_sort)
{
	row_pile_finish(row_sort->pile);
	row_sort->source = (CellSource){row_sort_next_key, row_sort_next_cell};
	return &row_sort->source;
}

StoreUsage
row_sort_usage(const RowSort *row_sort)
{
	StoreUsage usage = row_pile_usage(row_sort->pile);

	usage.slices = row_sort->slices;
	return usage;
}

void
row_sort_end(RowSort *row_sort)
{
	row_pile_end(row_sort->pile);
}
