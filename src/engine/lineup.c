/*
 * lineup.c
 *		Sorts a query's rows, and gives them to the sweep as a few long slices.
 *
 * A store makes a slice for each row of a state or count window, as another might yet come between
 * any two. A query has all its rows before it needs a window. So it sorts the rows themselves, which
 * are far smaller than slices, and aggregates together those that the kind would join anyway.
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
#include "engine/lineup.h"

/* These bound the memory of a slice. The sweep joins it to the next. */
#define MAX_SLICE_ROWS 1024
#define MAX_SLICE_CHUNK (32 * 1024)

/* The columns that are sorted. */
enum
{
	LINEUP_TIME, /* NULL for the NULL window, which so comes last */
	LINEUP_ARRIVAL,
	LINEUP_INPUT /* the first of the engine's */
};

typedef struct Row
{
	TupleTableSlot *slot; /* empty after the key's last row */
	int64 time;
	Placement placement;
	StringInfoData states;
} Row;

struct Lineup
{
	CellSource source;
	Engine *engine;
	Tuplesortstate *by_key; /* NULL if there are no keys */
	Tuplesortstate *by_time;
	TupleTableSlot *input;
	TupleTableSlot *first_of_key; /* of the next one */
	bool more_keys;
	int64 arrival;
	int64 slices;

	MemoryContext context;
	MemoryContext key_context;
	MemoryContext slice_context;
	MemoryContext garbage;

	Row rows[2];
	Row *row;	  /* the first that is in no slice yet */
	Row *next;	  /* the one after it */
	int64 number; /* of "row" within its key */
	StringInfoData chunk;
};

static Tuplesortstate *
sort_by_time(TupleDesc desc)
{
	return tuplesort_begin_heap(desc, 2, (AttrNumber[]){LINEUP_TIME + 1, LINEUP_ARRIVAL + 1},
								(Oid[]){Int8LessOperator, Int8LessOperator},
								(Oid[]){InvalidOid, InvalidOid}, (bool[]){false, false}, work_mem,
								NULL, TUPLESORT_NONE);
}

/* It lives in the current memory context. The kind must have joins_previous. */
Lineup *
lineup_create(Engine *engine)
{
	Lineup *lineup = palloc0(sizeof(Lineup));
	TupleDesc desc = CreateTemplateTupleDesc(LINEUP_INPUT + engine->input->natts);

	TupleDescInitEntry(desc, LINEUP_TIME + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, LINEUP_ARRIVAL + 1, NULL, INT8OID, -1, 0);
	for (AttrNumber i = 1; i <= engine->input->natts; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (LINEUP_INPUT + i), engine->input, i);

	lineup->engine = engine;
	if (engine->keys->count > 0)
		lineup->by_key = key_begin_sort(engine->keys, desc, LINEUP_INPUT + ENGINE_FIRST_KEY, 0);
	lineup->by_time = sort_by_time(desc);
	lineup->first_of_key = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	lineup->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	lineup->context = CurrentMemoryContext;
	lineup->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing sorted key", ALLOCSET_SMALL_SIZES);
	lineup->slice_context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing slice", ALLOCSET_DEFAULT_SIZES);
	lineup->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing row", ALLOCSET_DEFAULT_SIZES);
	for (size_t i = 0; i < lengthof(lineup->rows); i++)
	{
		lineup->rows[i].slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		initStringInfo(&lineup->rows[i].states);
	}
	lineup->row = &lineup->rows[0];
	lineup->next = &lineup->rows[1];
	initStringInfo(&lineup->chunk);
	return lineup;
}

/* Adds an input row. "time" is ignored if the row is timeless, or the window goes by arrival. */
void
lineup_add(Lineup *lineup, int64 time, bool timeless, const Datum *values, const bool *isnull)
{
	TupleTableSlot *slot = ExecClearTuple(lineup->input);
	int width = lineup->engine->input->natts;
	int64 arrival = lineup->arrival++;

	slot->tts_values[LINEUP_TIME] =
		Int64GetDatum(lineup->engine->window->by_arrival ? arrival : time);
	slot->tts_isnull[LINEUP_TIME] = timeless;
	slot->tts_values[LINEUP_ARRIVAL] = Int64GetDatum(arrival);
	slot->tts_isnull[LINEUP_ARRIVAL] = false;
	memcpy(slot->tts_values + LINEUP_INPUT, values, width * sizeof(Datum));
	memcpy(slot->tts_isnull + LINEUP_INPUT, isnull, width * sizeof(bool));
	tuplesort_puttupleslot(lineup->by_key != NULL ? lineup->by_key : lineup->by_time,
						   ExecStoreVirtualTuple(slot));
}

static inline Datum *
values_of(const Row *row)
{
	return row->slot->tts_values + LINEUP_INPUT;
}

static inline bool *
nulls_of(const Row *row)
{
	return row->slot->tts_isnull + LINEUP_INPUT;
}

static inline bool
is_timeless(const Row *row)
{
	return row->slot->tts_isnull[LINEUP_TIME];
}

static void
describe_row(const Engine *engine, Row *row)
{
	RowTime time = {DatumGetInt64(row->slot->tts_values[LINEUP_TIME]),
					DatumGetInt64(row->slot->tts_values[LINEUP_ARRIVAL])};

	row->time = is_timeless(row) ? TIME_MAX : time.time;
	row->placement = (Placement){0};
	if (is_timeless(row))
		row->placement.pos = TIMELESS_POS;
	else
		engine->window->kind->place(engine->window, &time, &row->placement);
	engine_encode_states(engine, values_of(row), nulls_of(row), &row->states);
}

/* Moves on by one row. */
static void
advance(Lineup *lineup)
{
	MemoryContext caller = MemoryContextSwitchTo(lineup->context);
	Row *next = lineup->row;

	CHECK_FOR_INTERRUPTS();
	lineup->row = lineup->next;
	lineup->next = next;
	lineup->number++;

	if (tuplesort_gettupleslot(lineup->by_time, true, true, next->slot, NULL))
	{
		MemoryContextSwitchTo(lineup->garbage);
		slot_getallattrs(next->slot);
		describe_row(lineup->engine, next);
	}
	MemoryContextSwitchTo(caller);
	if (!lineup->garbage->isReset)
		MemoryContextReset(lineup->garbage);
}

static bool
fetch_by_key(Lineup *lineup)
{
	TupleTableSlot *slot = lineup->first_of_key;

	CHECK_FOR_INTERRUPTS();
	if (!tuplesort_gettupleslot(lineup->by_key, true, false, slot, NULL))
		return false;
	slot_getsomeattrs(slot, LINEUP_INPUT + ENGINE_FIRST_KEY + lineup->engine->keys->count);
	return true;
}

/* Moves the next key's rows from one sort to the other. Returns whether there is another key. */
static bool
take_key(Lineup *lineup, Key *key)
{
	KeyDesc *keys = lineup->engine->keys;
	TupleTableSlot *slot = lineup->first_of_key;
	Key fetched = {slot->tts_values + LINEUP_INPUT + ENGINE_FIRST_KEY,
				   slot->tts_isnull + LINEUP_INPUT + ENGINE_FIRST_KEY};

	*key = key_copy(keys, fetched);
	if (lineup->by_key == NULL)
		return false;

	tuplesort_reset(lineup->by_time);
	do
	{
		tuplesort_puttupleslot(lineup->by_time, slot);
		if (!fetch_by_key(lineup))
			return false;
	} while (key_compare(keys, *key, fetched) == 0);
	return true;
}

static bool
lineup_next_key(CellSource *source, Key *key)
{
	Lineup *lineup = (Lineup *) source;
	MemoryContext caller;

	if (!lineup->more_keys)
		return false;

	MemoryContextReset(lineup->key_context);
	caller = MemoryContextSwitchTo(lineup->key_context);
	lineup->more_keys = take_key(lineup, key);
	MemoryContextSwitchTo(caller);

	tuplesort_performsort(lineup->by_time);
	advance(lineup);
	advance(lineup);
	lineup->number = 0;
	return true;
}

/* Does the next row share this one's place, and so decide its state? That is left to the sweep. */
static inline bool
is_tied(const Lineup *lineup)
{
	return !TTS_EMPTY(lineup->next->slot) &&
		   slice_pos_compare(&lineup->row->placement.pos, &lineup->next->placement.pos) == 0;
}

static bool
row_joins(const Lineup *lineup, const Cell *cell)
{
	WindowShape *window = lineup->engine->window;
	const Row *row = lineup->row;

	return !TTS_EMPTY(row->slot) && !is_timeless(row) && !is_tied(lineup) &&
		   cell->slice.rows < MAX_SLICE_ROWS && lineup->chunk.len < MAX_SLICE_CHUNK &&
		   cell->states_length == (uint32) row->states.len &&
		   (row->states.len == 0 || memcmp(cell->states, row->states.data, row->states.len) == 0) &&
		   window->kind->joins_previous(window, lineup->number);
}

static void
add_row(Lineup *lineup, Cell *cell, Accums *open)
{
	Engine *engine = lineup->engine;
	const Row *row = lineup->row;
	MemoryContext caller = MemoryContextSwitchTo(lineup->garbage);

	cell->slice.last = row->time;
	cell->slice.rows++;
	if (engine->kept != NULL)
		kept_add(engine->kept, values_of(row), nulls_of(row), &lineup->chunk);
	accum_add(engine->accums, open, values_of(row), nulls_of(row), lineup->slice_context);
	MemoryContextSwitchTo(caller);
}

static Cell *
begin_cell(const Row *row)
{
	Cell *cell = palloc0(sizeof(Cell));

	cell->slice = (Slice){
		.pos = row->placement.pos, .first = row->time, .note = row->placement.note, .fresh = true};
	cell->reach = cell->slice.pos;
	cell->states_length = row->states.len;
	if (row->states.len > 0)
		cell->states = memcpy(palloc(row->states.len), row->states.data, row->states.len);
	return cell;
}

static Cell *
lineup_next_cell(CellSource *source)
{
	Lineup *lineup = (Lineup *) source;
	AccumSet *set = lineup->engine->accums;
	Accums *open;
	Cell *cell;
	bool tied;

	if (TTS_EMPTY(lineup->row->slot))
		return NULL;

	MemoryContextReset(lineup->slice_context);
	open = MemoryContextAlloc(lineup->slice_context, accum_open_size(set));
	accum_open(set, open, lineup->slice_context);
	resetStringInfo(&lineup->chunk);
	cell = begin_cell(lineup->row);
	tied = is_tied(lineup);
	do
	{
		add_row(lineup, cell, open);
		advance(lineup);
	} while (!tied && row_joins(lineup, cell));

	cell->accums = accum_close(set, open);
	cell->chunk = (ByteReader){lineup->chunk.data, lineup->chunk.data + lineup->chunk.len};
	lineup->slices++;
	return cell;
}

/* Ends the input. The source lasts as long as the lineup. */
CellSource *
lineup_finish(Lineup *lineup)
{
	lineup->more_keys = lineup->arrival > 0;
	if (lineup->by_key != NULL)
	{
		tuplesort_performsort(lineup->by_key);
		(void) fetch_by_key(lineup);
	}
	lineup->source = (CellSource){lineup_next_key, lineup_next_cell};
	return &lineup->source;
}

StoreUsage
lineup_usage(const Lineup *lineup)
{
	Tuplesortstate *const sorts[] = {lineup->by_key, lineup->by_time};
	StoreUsage usage = {.slices = lineup->slices};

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
lineup_end(Lineup *lineup)
{
	if (lineup->by_key != NULL)
		tuplesort_end(lineup->by_key);
	tuplesort_end(lineup->by_time);
}
