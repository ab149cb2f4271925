/*
 * row_sort.c
 *		Sorts a query's rows, and gives them to the sweep as a few long slices.
 *
 * For a state or count window, or a chain of sessions, a store must make a slice for each row, because a row that arrives
 * later may fall between any two. But a query has all its rows before it needs a window. So it
 * sorts the rows themselves, which are far smaller than slices, and puts neighbours in one slice if
 * the kind of window would put them in the same windows.
 *
 * Rows are sorted by key, and then each key's by time. A single sort would have to look inside the
 * rows for most comparisons, and wait for memory each time.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "engine/row_sort.h"

/* A slice ends at these sizes, to bound its memory. The sweep then merges it with the next. */
#define MAX_SLICE_ROWS 1024
#define MAX_SLICE_CHUNK (32 * 1024)

/* The columns that are sorted. */
enum
{
	ROW_SORT_TIME, /* NULL for the NULL window, which so comes last */
	ROW_SORT_ARRIVAL,
	ROW_SORT_INPUT /* the first of the engine's */
};

typedef struct SortedRow
{
	TupleTableSlot *slot; /* empty after the key's last row */
	int64 time;
	Placement placement;
	bool continues; /* if the kind has that callback */
	StringInfoData states;
} SortedRow;

struct RowSort
{
	CellSource source;
	Engine *engine;
	Tuplesortstate *by_key; /* NULL if there are no keys */
	Tuplesortstate *by_time;
	TupleTableSlot *input;
	TupleTableSlot *first_of_key; /* the first row of the next key */
	bool more_keys;
	int64 arrival;
	int64 slices;

	MemoryContext context;
	MemoryContext key_context;
	AccumMemory slice;
	MemoryContext garbage;

	SortedRow rows[2];
	SortedRow *row;		 /* the first that is in no slice yet */
	SortedRow *next;	 /* the one after it */
	int64 number;		 /* of "row" within its key */
	WindowCursor cursor; /* as of "next" */
	StringInfoData chunk;
};

static Tuplesortstate *
sort_by_time(TupleDesc desc)
{
	return tuplesort_begin_heap(desc, 2, (AttrNumber[]){ROW_SORT_TIME + 1, ROW_SORT_ARRIVAL + 1},
								(Oid[]){Int8LessOperator, Int8LessOperator},
								(Oid[]){InvalidOid, InvalidOid}, (bool[]){false, false}, work_mem,
								NULL, TUPLESORT_NONE);
}

/* It lives in the current memory context. The kind must have joins_previous or continues. */
RowSort *
row_sort_create(Engine *engine)
{
	RowSort *row_sort = palloc0(sizeof(RowSort));
	TupleDesc desc = CreateTemplateTupleDesc(ROW_SORT_INPUT + engine->input->natts);

	TupleDescInitEntry(desc, ROW_SORT_TIME + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, ROW_SORT_ARRIVAL + 1, NULL, INT8OID, -1, 0);
	for (AttrNumber i = 1; i <= engine->input->natts; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (ROW_SORT_INPUT + i), engine->input, i);

	row_sort->engine = engine;
	if (engine->keys->count > 0)
		row_sort->by_key = key_begin_sort(engine->keys, desc, ROW_SORT_INPUT + ENGINE_FIRST_KEY, 0);
	row_sort->by_time = sort_by_time(desc);
	row_sort->first_of_key = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	row_sort->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	row_sort->context = CurrentMemoryContext;
	row_sort->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing sorted key", ALLOCSET_SMALL_SIZES);
	row_sort->slice.context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing slice", ALLOCSET_DEFAULT_SIZES);
	row_sort->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing row", ALLOCSET_DEFAULT_SIZES);
	for (size_t i = 0; i < lengthof(row_sort->rows); i++)
	{
		row_sort->rows[i].slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		initStringInfo(&row_sort->rows[i].states);
	}
	row_sort->row = &row_sort->rows[0];
	row_sort->next = &row_sort->rows[1];
	initStringInfo(&row_sort->chunk);
	return row_sort;
}

/* Adds an input row. "time" is ignored if the row is timeless, or the window goes by arrival. */
void
row_sort_add(RowSort *row_sort, int64 time, bool timeless, const Datum *values, const bool *isnull)
{
	TupleTableSlot *slot = ExecClearTuple(row_sort->input);
	int width = row_sort->engine->input->natts;
	int64 arrival = row_sort->arrival++;

	slot->tts_values[ROW_SORT_TIME] =
		Int64GetDatum(row_sort->engine->window->by_arrival ? arrival : time);
	slot->tts_isnull[ROW_SORT_TIME] = timeless;
	slot->tts_values[ROW_SORT_ARRIVAL] = Int64GetDatum(arrival);
	slot->tts_isnull[ROW_SORT_ARRIVAL] = false;
	memcpy(slot->tts_values + ROW_SORT_INPUT, values, width * sizeof(Datum));
	memcpy(slot->tts_isnull + ROW_SORT_INPUT, isnull, width * sizeof(bool));
	tuplesort_puttupleslot(row_sort->by_key != NULL ? row_sort->by_key : row_sort->by_time,
						   ExecStoreVirtualTuple(slot));
}

static inline Datum *
values_of(const SortedRow *row)
{
	return row->slot->tts_values + ROW_SORT_INPUT;
}

static inline bool *
nulls_of(const SortedRow *row)
{
	return row->slot->tts_isnull + ROW_SORT_INPUT;
}

static inline bool
is_timeless(const SortedRow *row)
{
	return row->slot->tts_isnull[ROW_SORT_TIME];
}

static void
describe_row(const Engine *engine, WindowCursor *cursor, SortedRow *row)
{
	WindowShape *window = engine->window;
	RowTime time = engine_row_time(engine, DatumGetInt64(row->slot->tts_values[ROW_SORT_TIME]),
								   values_of(row), nulls_of(row));

	time.arrival = DatumGetInt64(row->slot->tts_values[ROW_SORT_ARRIVAL]);
	row->time = is_timeless(row) ? TIME_MAX : time.time;
	row->placement = (Placement){0};
	if (is_timeless(row))
		row->placement.pos = TIMELESS_POS;
	else
		window->kind->place(window, &time, &row->placement);
	row->continues = window->kind->continues != NULL && !is_timeless(row) &&
					 window->kind->continues(window, cursor, row->time, &row->placement.note);
	engine_encode_states(engine, values_of(row), nulls_of(row), &row->states);
}

/* Moves on by one row. */
static void
advance(RowSort *row_sort)
{
	MemoryContext caller = MemoryContextSwitchTo(row_sort->context);
	SortedRow *next = row_sort->row;

	CHECK_FOR_INTERRUPTS();
	row_sort->row = row_sort->next;
	row_sort->next = next;
	row_sort->number++;

	if (tuplesort_gettupleslot(row_sort->by_time, true, true, next->slot, NULL))
	{
		MemoryContextSwitchTo(row_sort->garbage);
		slot_getallattrs(next->slot);
		describe_row(row_sort->engine, &row_sort->cursor, next);
	}
	MemoryContextSwitchTo(caller);
	if (!row_sort->garbage->isReset)
		MemoryContextReset(row_sort->garbage);
}

static bool
fetch_by_key(RowSort *row_sort)
{
	TupleTableSlot *slot = row_sort->first_of_key;

	CHECK_FOR_INTERRUPTS();
	if (!tuplesort_gettupleslot(row_sort->by_key, true, false, slot, NULL))
		return false;
	slot_getsomeattrs(slot, ROW_SORT_INPUT + ENGINE_FIRST_KEY + row_sort->engine->keys->count);
	return true;
}

/* Moves the next key's rows from one sort to the other. Returns whether there is another key. */
static bool
take_key(RowSort *row_sort, Key *key)
{
	KeyDesc *keys = row_sort->engine->keys;
	TupleTableSlot *slot = row_sort->first_of_key;
	Key fetched = {slot->tts_values + ROW_SORT_INPUT + ENGINE_FIRST_KEY,
				   slot->tts_isnull + ROW_SORT_INPUT + ENGINE_FIRST_KEY};

	*key = key_copy(keys, fetched);
	if (row_sort->by_key == NULL)
		return false;

	tuplesort_reset(row_sort->by_time);
	do
	{
		tuplesort_puttupleslot(row_sort->by_time, slot);
		if (!fetch_by_key(row_sort))
			return false;
	} while (key_compare(keys, *key, fetched) == 0);
	return true;
}

static bool
row_sort_next_key(CellSource *source, Key *key)
{
	RowSort *row_sort = (RowSort *) source;
	MemoryContext caller;

	if (!row_sort->more_keys)
		return false;

	MemoryContextReset(row_sort->key_context);
	caller = MemoryContextSwitchTo(row_sort->key_context);
	row_sort->more_keys = take_key(row_sort, key);
	MemoryContextSwitchTo(caller);

	tuplesort_performsort(row_sort->by_time);
	row_sort->cursor = (WindowCursor){0};
	advance(row_sort);
	advance(row_sort);
	row_sort->number = 0;
	return true;
}

/*
 * Has the next row the same position as this one? The last of such rows decides the state values of
 * them all. The sweep sees to that, so each must be given to it in a slice of its own.
 */
static inline bool
is_tied(const RowSort *row_sort)
{
	return !TTS_EMPTY(row_sort->next->slot) &&
		   slice_pos_compare(&row_sort->row->placement.pos, &row_sort->next->placement.pos) == 0;
}

static bool
row_joins(const RowSort *row_sort, const Cell *cell)
{
	WindowShape *window = row_sort->engine->window;
	const SortedRow *row = row_sort->row;

	return !TTS_EMPTY(row->slot) && !is_timeless(row) && !is_tied(row_sort) &&
		   cell->slice.rows < MAX_SLICE_ROWS && row_sort->chunk.len < MAX_SLICE_CHUNK &&
		   cell->states_length == (uint32) row->states.len &&
		   (row->states.len == 0 || memcmp(cell->states, row->states.data, row->states.len) == 0) &&
		   (window->kind->continues != NULL
				? row->continues
				: window->kind->joins_previous(window, row_sort->number));
}

static void
add_row(RowSort *row_sort, Cell *cell, Accums *open)
{
	Engine *engine = row_sort->engine;
	const SortedRow *row = row_sort->row;
	MemoryContext caller = MemoryContextSwitchTo(row_sort->garbage);

	cell->slice.last = row->time;
	cell->slice.note = row->placement.note;
	cell->slice.rows++;
	if (engine->kept != NULL)
		kept_add(engine->kept, values_of(row), nulls_of(row), &row_sort->chunk);
	accum_add(engine->accums, open, values_of(row), nulls_of(row), &row_sort->slice);
	MemoryContextSwitchTo(caller);
}

static Cell *
begin_cell(const SortedRow *row)
{
	Cell *cell = palloc0(sizeof(Cell));

	cell->slice = (Slice){.pos = row->placement.pos, .first = row->time, .fresh = true};
	cell->reach = cell->slice.pos;
	cell->states_length = row->states.len;
	if (row->states.len > 0)
		cell->states = memcpy(palloc(row->states.len), row->states.data, row->states.len);
	return cell;
}

static Cell *
row_sort_next_cell(CellSource *source)
{
	RowSort *row_sort = (RowSort *) source;
	AccumSet *set = row_sort->engine->accums;
	Accums *open;
	Cell *cell;
	bool tied;

	if (TTS_EMPTY(row_sort->row->slot))
		return NULL;

	MemoryContextReset(row_sort->slice.context);
	open = MemoryContextAlloc(row_sort->slice.context, accum_open_size(set));
	accum_open(set, open, &row_sort->slice);
	resetStringInfo(&row_sort->chunk);
	cell = begin_cell(row_sort->row);
	tied = is_tied(row_sort);
	do
	{
		add_row(row_sort, cell, open);
		advance(row_sort);
	} while (!tied && row_joins(row_sort, cell));

	cell->accums = accum_close(set, open);
	accum_shut_down(&row_sort->slice);
	cell->chunk = (ByteReader){row_sort->chunk.data, row_sort->chunk.data + row_sort->chunk.len};
	row_sort->slices++;
	return cell;
}

/* Ends the input. The source lasts as long as the row sort. */
CellSource *
row_sort_finish(RowSort *row_sort)
{
	row_sort->more_keys = row_sort->arrival > 0;
	if (row_sort->by_key != NULL)
	{
		tuplesort_performsort(row_sort->by_key);
		(void) fetch_by_key(row_sort);
	}
	row_sort->source = (CellSource){row_sort_next_key, row_sort_next_cell};
	return &row_sort->source;
}

StoreUsage
row_sort_usage(const RowSort *row_sort)
{
	Tuplesortstate *const sorts[] = {row_sort->by_key, row_sort->by_time};
	StoreUsage usage = {.slices = row_sort->slices};

	for (size_t i = 0; i < lengthof(sorts); i++)
	{
		TuplesortInstrumentation sorted = {.spaceType = SORT_SPACE_TYPE_MEMORY};
		bool spilled;

		if (sorts[i] != NULL)
			tuplesort_get_stats(sorts[i], &sorted);
		spilled = sorted.spaceType == SORT_SPACE_TYPE_DISK;
		usage.spills += spilled;
		usage.peak_memory += (Size) (spilled ? work_mem : sorted.spaceUsed) * 1024;
	}
	return usage;
}

void
row_sort_end(RowSort *row_sort)
{
	if (row_sort->by_key != NULL)
		tuplesort_end(row_sort->by_key);
	tuplesort_end(row_sort->by_time);
}
