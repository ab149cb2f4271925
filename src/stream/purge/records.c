/*
 * records.c
 *		Records in a tuplesort, and a table of them that is searched by their first two members.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "stream/purge/records.h"

#define MAX_SORT_KEYS 3

struct RecordSort
{
	MemoryContext memory;
	Tuplesortstate *tuples;
	TupleTableSlot *in;
	TupleTableSlot *out;
	int width;
	bool is_sorted;
};

typedef struct RecordKey
{
	int64 first;
	int64 second;
} RecordKey;

/* Pages of records in order. Memory holds one of them, and the first key of each. */
struct RecordTable
{
	size_t size;
	int64 count;
	int64 npages;
	RecordKey *first_keys;
	BufFile *file; /* NULL if there is only one page */
	int64 loaded;
	PGAlignedBlock page;
};

RecordSort *
record_sort_create(size_t size, const size_t *keys, int nkeys)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing records", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	RecordSort *sort = palloc0(sizeof(RecordSort));
	AttrNumber columns[MAX_SORT_KEYS];
	Oid operators[MAX_SORT_KEYS];
	TupleDesc desc;

	Assert(nkeys <= MAX_SORT_KEYS && size % sizeof(int64) == 0);
	sort->memory = memory;
	sort->width = (int) (size / sizeof(int64));
	desc = CreateTemplateTupleDesc(sort->width);
	for (int i = 0; i < sort->width; i++)
		TupleDescInitBuiltinEntry(desc, (AttrNumber) (i + 1), "member", INT8OID, -1, 0);
	for (int i = 0; i < nkeys; i++)
	{
		columns[i] = (AttrNumber) (keys[i] / sizeof(int64) + 1);
		operators[i] = Int8LessOperator;
	}
	sort->tuples = tuplesort_begin_heap(desc, nkeys, columns, operators, (Oid[MAX_SORT_KEYS]){0},
										(bool[MAX_SORT_KEYS]){0}, work_mem, NULL, TUPLESORT_NONE);
	sort->in = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	sort->out = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
	return sort;
}

void
record_sort_put(RecordSort *sort, const void *record)
{
	const int64 *members = record;

	Assert(!sort->is_sorted);
	ExecClearTuple(sort->in);
	for (int i = 0; i < sort->width; i++)
	{
		sort->in->tts_values[i] = Int64GetDatumFast(members[i]);
		sort->in->tts_isnull[i] = false;
	}
	tuplesort_puttupleslot(sort->tuples, ExecStoreVirtualTuple(sort->in));
}

/* Fetches the records in order. After the first call, no more can be put. */
bool
record_sort_next(RecordSort *sort, void *record)
{
	int64 *members = record;

	CHECK_FOR_INTERRUPTS();
	if (!sort->is_sorted)
		tuplesort_performsort(sort->tuples);
	sort->is_sorted = true;
	if (!tuplesort_gettupleslot(sort->tuples, true, false, sort->out, NULL))
		return false;
	slot_getallattrs(sort->out);
	for (int i = 0; i < sort->width; i++)
		members[i] = DatumGetInt64(sort->out->tts_values[i]);
	return true;
}

void
record_sort_end(RecordSort *sort)
{
	tuplesort_end(sort->tuples);
	MemoryContextDelete(sort->memory);
}

static int
compare_keys(const void *a, const void *b)
{
	const RecordKey *left = a;
	const RecordKey *right = b;

	if (left->first != right->first)
		return left->first < right->first ? -1 : 1;
	return (left->second > right->second) - (left->second < right->second);
}

/* Takes over a sort by the first two members, and ends it. */
RecordTable *
record_table_create(RecordSort *sort)
{
	RecordTable *table = palloc0(sizeof(RecordTable));
	size_t size = table->size = sort->width * sizeof(int64);
	RecordKey *record = palloc(size);
	int64 capacity = 1;

	table->first_keys = palloc(capacity * sizeof(RecordKey));
	while (record_sort_next(sort, record))
	{
		size_t place = table->count++ % (BLCKSZ / size);

		if (place == 0 && table->npages > 0)
		{
			if (table->file == NULL)
				table->file = BufFileCreateTemp(false);
			BufFileWrite(table->file, table->page.data, BLCKSZ);
		}
		if (place == 0 && table->npages == capacity)
			table->first_keys = repalloc(table->first_keys, (capacity *= 2) * sizeof(RecordKey));
		if (place == 0)
			table->first_keys[table->npages++] = *record;
		memcpy(table->page.data + place * size, record, size);
	}
	if (table->file != NULL)
		BufFileWrite(table->file, table->page.data, BLCKSZ);
	table->loaded = table->npages - 1;
	record_sort_end(sort);
	return table;
}

/* NULL if there is no such record. One that is found lasts until the next call. */
const void *
record_table_find(RecordTable *table, int64 first, int64 second)
{
	RecordKey key = {first, second};
	int64 per_page = (int64) (BLCKSZ / table->size);
	int64 page = 0;

	if (table->count == 0)
		return NULL;
	for (int64 end = table->npages; end - page > 1;)
	{
		int64 middle = page + (end - page) / 2;

		if (compare_keys(&table->first_keys[middle], &key) <= 0)
			page = middle;
		else
			end = middle;
	}
	if (page != table->loaded)
	{
		if (BufFileSeekBlock(table->file, page) != 0)
			ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in temporary file"));
		BufFileReadExact(table->file, table->page.data, BLCKSZ);
		table->loaded = page;
	}
	return bsearch(&key, table->page.data, Min(per_page, table->count - page * per_page),
				   table->size, compare_keys);
}

void
record_table_end(RecordTable *table)
{
	if (table->file != NULL)
		BufFileClose(table->file);
	pfree(table->first_keys);
	pfree(table);
}
