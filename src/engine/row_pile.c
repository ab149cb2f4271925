/*
 * row_pile.c
 *		Orders rows in two steps: a store groups them by key, and then each key's are sorted by time.
 *
 * A single sort would look inside two rows for each comparison, and wait for memory each time. Here a
 * row is hashed once, a key's rows lie side by side, and they are often nearly in order already.
 *
 * The store spills as any other does. If it has, a key whose rows exceed work_mem is "large". Its rows
 * are sorted in runs that fit, and each run is cut into blocks. A tuplesort orders the blocks by their
 * first rows, so that the merge needs at most one block of each run in memory.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/row_pile.h"

/* Added to the arrival number of a timeless row, so that it follows even a row at TIME_MAX. */
#define TIMELESS_RANK (INT64CONST(1) << 62)

/* An insertion sort gives way to a quicksort once it has moved rows this many places each. */
#define MOVES_FOR_EACH_ROW 12

#define MAX_BLOCK_SIZE ((Size) 32 * 1024)

/*
 * A row as bytes. After the values come its size, as a uint32, and the null flags. Then come the
 * values that are passed by reference, for each of which "values" has an offset.
 */
typedef struct RowRecord
{
	int64 time;
	int64 rank;
	Datum values[FLEXIBLE_ARRAY_MEMBER];
} RowRecord;

typedef struct RecordField
{
	int column;
	int16 length;
	bool byval;
} RecordField;

typedef struct RecordRef
{
	int64 time;
	const RowRecord *record;
} RecordRef;

/* The records of a block that are yet to be merged. They follow it. */
typedef struct RecordBlock
{
	RecordRef first;
	const char *end;
} RecordBlock;

/* The columns of the tuplesort */
enum
{
	LARGE_TIME,
	LARGE_RANK,
	LARGE_BLOCK,
	LARGE_COLUMNS
};

struct RowPile
{
	Engine *engine;
	MemoryContext context;
	Store *store;
	CellSource *cells;
	int nfields;
	RecordField *fields;
	bool all_byval;
	Size fixed_size; /* of a record */
	Datum *flat;	 /* for each field of the row that is being added */
	uint64 bytes;	 /* of all records */

	/* The current key's rows are either in "refs", or in "large". */
	MemoryContext key_context;
	RecordRef *refs;
	Size nrefs;
	Size refs_allocated;
	Size next_ref;
	Tuplesortstate *large;
	TupleTableSlot *large_input;
	TupleTableSlot *large_output;
	StringInfoData block; /* that is being written */
	int runs;
	binaryheap *merging; /* the blocks that have been begun */
	RecordBlock *next_block;
	int64 large_keys;
};

static inline bool
comes_before(const RecordRef *a, const RecordRef *b)
{
	return a->time != b->time ? a->time < b->time : a->record->rank < b->record->rank;
}

#define ST_SORT quicksort_refs
#define ST_ELEMENT_TYPE RecordRef
#define ST_COMPARE(a, b) (comes_before(a, b) ? -1 : (a)->record != (b)->record)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static inline uint32 *
size_of(const RowPile *pile, const RowRecord *record)
{
	return (uint32 *) (record->values + pile->nfields);
}

static inline bool *
nulls_of(const RowPile *pile, const RowRecord *record)
{
	return (bool *) (size_of(pile, record) + 1);
}

/* It lives in the current memory context. */
RowPile *
row_pile_create(Engine *engine, int64 first_arrival)
{
	RowPile *pile = palloc0(sizeof(RowPile));
	TupleDesc input = engine->input;

	pile->engine = engine;
	pile->context = CurrentMemoryContext;
	pile->store = store_create_for_bytes(engine, first_arrival);
	pile->fields = palloc(input->natts * sizeof(RecordField));
	pile->flat = palloc(input->natts * sizeof(Datum));
	pile->all_byval = true;
	for (int i = 0; i < input->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(input, i);

		if (i < ENGINE_FIRST_KEY + engine->keys->count && !bms_is_member(i, engine->arguments))
			continue;
		pile->fields[pile->nfields++] = (RecordField){i, column->attlen, column->attbyval};
		pile->all_byval &= column->attbyval;
	}
	pile->fixed_size = MAXALIGN(offsetof(RowRecord, values) + sizeof(uint32) +
								pile->nfields * (sizeof(Datum) + sizeof(bool)));

	pile->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing sorted key", ALLOCSET_DEFAULT_SIZES);
	pile->refs_allocated = 64;
	pile->refs = palloc(pile->refs_allocated * sizeof(RecordRef));
	return pile;
}

/* Fills in "flat" for the values that are passed by reference, and returns the room that they need. */
static Size
measure_references(RowPile *pile, const Datum *values, const bool *isnull)
{
	Size size = 0;

	for (int i = 0; i < pile->nfields; i++)
	{
		const RecordField *field = &pile->fields[i];
		Datum value = values[field->column];

		if (field->byval || isnull[field->column])
			continue;
		if (field->length == -1 && VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value)))
			value = datumCopy(value, false, -1);
		pile->flat[i] = value;
		size += MAXALIGN(datumGetSize(value, false, field->length));
	}
	return size;
}

static void
write_references(const RowPile *pile, RowRecord *record)
{
	Size offset = pile->fixed_size;

	for (int i = 0; i < pile->nfields; i++)
	{
		Size size;

		if (pile->fields[i].byval || nulls_of(pile, record)[i])
			continue;
		size = datumGetSize(pile->flat[i], false, pile->fields[i].length);
		memcpy((char *) record + offset, DatumGetPointer(pile->flat[i]), size);
		memset((char *) record + offset + size, 0, MAXALIGN(size) - size);
		record->values[i] = (Datum) offset;
		offset += MAXALIGN(size);
	}
}

/*
 * "time" is ignored if the row is timeless, or the window goes by arrival. The current memory context
 * takes the garbage. Returns true if the pile is full, and must be spilled before it takes more.
 */
bool
row_pile_add(RowPile *pile, int64 time, bool timeless, const Datum *values, const bool *isnull)
{
	Size size = pile->fixed_size + (pile->all_byval ? 0 : measure_references(pile, values, isnull));
	int64 arrival = store_next_arrival(pile->store);
	char *room;
	bool full = store_add_bytes(pile->store, values, isnull, size, &room);
	RowRecord *record = (RowRecord *) room;
	bool *nulls = nulls_of(pile, record);

	pile->bytes += size;

	/* The padding may go to disk. */
	memset(room + pile->fixed_size - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);
	record->time = timeless ? TIME_MAX : pile->engine->window->by_arrival ? arrival : time;
	record->rank = timeless ? arrival + TIMELESS_RANK : arrival;
	*size_of(pile, record) = (uint32) size;
	for (int i = 0; i < pile->nfields; i++)
	{
		record->values[i] = values[pile->fields[i].column];
		nulls[i] = isnull[pile->fields[i].column];
	}
	if (!pile->all_byval)
		write_references(pile, record);
	return full;
}

/* As store_spill. */
void
row_pile_spill(RowPile *pile)
{
	store_spill(pile->store);
}

int64
row_pile_next_arrival(const RowPile *pile)
{
	return store_next_arrival(pile->store);
}

/* Ends the input. */
void
row_pile_finish(RowPile *pile)
{
	pile->cells = store_finish(pile->store);
}

static void
list_records(RowPile *pile, const char *bytes, const char *end)
{
	Size most = pile->nrefs + (end - bytes) / pile->fixed_size;

	if (most > pile->refs_allocated)
	{
		pile->refs_allocated = most + most / 4;
		pile->refs = repalloc_huge(pile->refs, pile->refs_allocated * sizeof(RecordRef));
	}
	while (bytes < end)
	{
		const RowRecord *record = (const RowRecord *) bytes;

		pile->refs[pile->nrefs++] = (RecordRef){record->time, record};
		bytes += pile->all_byval ? pile->fixed_size : *size_of(pile, record);
	}
}

static void
begin_large_key(RowPile *pile)
{
	MemoryContext caller = MemoryContextSwitchTo(pile->context);

	if (pile->large_input == NULL)
	{
		TupleDesc desc = CreateTemplateTupleDesc(LARGE_COLUMNS);

		for (AttrNumber i = 0; i < LARGE_COLUMNS; i++)
			TupleDescInitEntry(desc, i + 1, NULL, i == LARGE_BLOCK ? BYTEAOID : INT8OID, -1, 0);
		pile->large_input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
		pile->large_output = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
		initStringInfo(&pile->block);
	}
	pile->large = tuplesort_begin_heap(
		pile->large_input->tts_tupleDescriptor, 2, (AttrNumber[]){LARGE_TIME + 1, LARGE_RANK + 1},
		(Oid[]){Int8LessOperator, Int8LessOperator}, (Oid[]){InvalidOid, InvalidOid},
		(bool[]){false, false}, work_mem, NULL, TUPLESORT_NONE);
	pile->runs = 0;
	pile->large_keys++;
	MemoryContextSwitchTo(caller);
}

static void
end_large_key(RowPile *pile)
{
	if (pile->large == NULL)
		return;
	ExecClearTuple(pile->large_output);
	tuplesort_end(pile->large);
	pile->large = NULL;
}

static void
sort_refs(RecordRef *refs, Size count)
{
	Size moves = 0;

	for (Size i = 1; i < count; i++)
	{
		RecordRef ref = refs[i];
		Size at = i;

		for (; at > 0 && comes_before(&ref, &refs[at - 1]); at--)
			refs[at] = refs[at - 1];
		refs[at] = ref;

		CHECK_FOR_INTERRUPTS();
		moves += i - at;
		if (unlikely(moves > (i + 64) * MOVES_FOR_EACH_ROW))
		{
			quicksort_refs(refs, count);
			return;
		}
	}
}

static void
write_block(RowPile *pile, const RowRecord *first)
{
	TupleTableSlot *slot = ExecClearTuple(pile->large_input);

	SET_VARSIZE(pile->block.data, pile->block.len);
	slot->tts_values[LARGE_TIME] = Int64GetDatum(first->time);
	slot->tts_values[LARGE_RANK] = Int64GetDatum(first->rank);
	slot->tts_values[LARGE_BLOCK] = PointerGetDatum(pile->block.data);
	memset(slot->tts_isnull, false, LARGE_COLUMNS * sizeof(bool));
	tuplesort_puttupleslot(pile->large, ExecStoreVirtualTuple(slot));
}

/* Moves the listed records to the tuplesort. A block for each run must fit in work_mem. */
static void
write_run(RowPile *pile)
{
	Size memory = (Size) work_mem * 1024;
	Size most = Min(memory / (pile->bytes / memory + 1), MAX_BLOCK_SIZE);

	if (pile->large == NULL)
		begin_large_key(pile);
	sort_refs(pile->refs, pile->nrefs);
	for (Size i = 0; i < pile->nrefs;)
	{
		const RowRecord *first = pile->refs[i].record;

		CHECK_FOR_INTERRUPTS();
		pile->block.len = VARHDRSZ;
		do
			bytes_write(&pile->block, pile->refs[i].record, *size_of(pile, pile->refs[i].record));
		while (++i < pile->nrefs && pile->block.len + *size_of(pile, pile->refs[i].record) <= most);
		write_block(pile, first);
	}
	pile->runs++;
	pile->nrefs = 0;
	MemoryContextReset(pile->key_context);
}

static RecordBlock *
read_block(RowPile *pile)
{
	TupleTableSlot *slot = pile->large_output;
	const RowRecord *first;
	RecordBlock *block;
	const char *bytes;
	Size size;

	if (!tuplesort_gettupleslot(pile->large, true, false, slot, NULL))
		return NULL;
	slot_getallattrs(slot);
	bytes = DatumGetPointer(slot->tts_values[LARGE_BLOCK]);
	size = VARSIZE_ANY_EXHDR(bytes);
	block = MemoryContextAlloc(pile->key_context, sizeof(RecordBlock) + size);
	first = memcpy(block + 1, VARDATA_ANY(bytes), size);
	*block = (RecordBlock){{first->time, first}, (const char *) first + size};
	return block;
}

static inline RecordBlock *
block_of(Datum item)
{
	return (RecordBlock *) DatumGetPointer(item);
}

/* The heap has its greatest item on top. */
static int
compare_blocks(Datum a, Datum b, void *unused)
{
	return comes_before(&block_of(a)->first, &block_of(b)->first) ? 1 : -1;
}

static void
begin_merge(RowPile *pile)
{
	write_run(pile);
	tuplesort_performsort(pile->large);
	pile->merging = binaryheap_allocate(pile->runs, compare_blocks, NULL);
	pile->next_block = read_block(pile);
}

/* The key lasts until the next call. */
bool
row_pile_next_key(RowPile *pile, Key *key)
{
	bool must_copy = store_usage(pile->store).spills > 0;
	MemoryContext caller;
	Size copied = 0;
	Cell *cell;

	end_large_key(pile);
	MemoryContextReset(pile->key_context);
	pile->nrefs = pile->next_ref = 0;
	if (!pile->cells->next_key(pile->cells, key))
		return false;

	caller = MemoryContextSwitchTo(pile->key_context);
	while ((cell = pile->cells->next_cell(pile->cells)) != NULL)
	{
		Size size = cell->chunk.end - cell->chunk.next;
		const char *bytes = cell->chunk.next;

		CHECK_FOR_INTERRUPTS();
		if (must_copy)
		{
			bytes = memcpy(palloc(size), bytes, size);
			copied += size;
		}
		list_records(pile, bytes, bytes + size);
		if (copied > (Size) work_mem * 1024)
		{
			write_run(pile);
			copied = 0;
		}
	}
	if (pile->large != NULL)
		begin_merge(pile);
	else
		sort_refs(pile->refs, pile->nrefs);
	MemoryContextSwitchTo(caller);
	return true;
}

/* Allocates a row's parts, in the current memory context. */
void
row_pile_prepare_row(const RowPile *pile, PiledRow *row)
{
	int width = pile->engine->input->natts;

	row->values = palloc0(width * sizeof(Datum));
	row->isnull = memset(palloc(width * sizeof(bool)), true, width * sizeof(bool));
	initStringInfo(&row->bytes);
}

/* Returns a copy, in "bytes". */
static pg_noinline const RowRecord *
next_large_record(RowPile *pile, StringInfo bytes)
{
	binaryheap *heap = pile->merging;
	RecordBlock *block;
	const RowRecord *next;

	if (pile->next_block != NULL &&
		(binaryheap_empty(heap) ||
		 comes_before(&pile->next_block->first, &block_of(binaryheap_first(heap))->first)))
	{
		binaryheap_add(heap, PointerGetDatum(pile->next_block));
		pile->next_block = read_block(pile);
	}
	if (binaryheap_empty(heap))
		return NULL;

	block = block_of(binaryheap_first(heap));
	bytes->len = 0;
	bytes_write(bytes, block->first.record, *size_of(pile, block->first.record));
	next = (const RowRecord *) ((const char *) block->first.record + bytes->len);
	if ((const char *) next < block->end)
	{
		block->first = (RecordRef){next->time, next};
		binaryheap_replace_first(heap, PointerGetDatum(block));
	}
	else
		pfree(block_of(binaryheap_remove_first(heap)));
	return (const RowRecord *) bytes->data;
}

/* Reads the key's next row, which lasts until "row" is used again or the key ends. */
bool
row_pile_next_row(RowPile *pile, PiledRow *row)
{
	const RowRecord *record;
	const bool *nulls;

	if (pile->next_ref < pile->nrefs)
		record = pile->refs[pile->next_ref++].record;
	else if (pile->large == NULL || (record = next_large_record(pile, &row->bytes)) == NULL)
		return false;

	nulls = nulls_of(pile, record);
	row->time = record->time;
	row->timeless = record->rank >= TIMELESS_RANK;
	row->arrival = record->rank & (TIMELESS_RANK - 1);
	for (int i = 0; i < pile->nfields; i++)
	{
		const RecordField *field = &pile->fields[i];

		row->isnull[field->column] = nulls[i];
		row->values[field->column] = field->byval || nulls[i]
										 ? record->values[i]
										 : PointerGetDatum((char *) record + record->values[i]);
	}
	return true;
}

StoreUsage
row_pile_usage(const RowPile *pile)
{
	StoreUsage usage = store_usage(pile->store);

	usage.spills += pile->large_keys;
	return usage;
}

void
row_pile_end(RowPile *pile)
{
	end_large_key(pile);
	store_end(pile->store);
}
