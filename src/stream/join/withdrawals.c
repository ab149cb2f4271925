/*
 * withdrawals.c
 *		A list of rows, each of which takes away one stored row that is the same.
 *
 * Rows need have no key, nor their columns an equality, so they are paired by their bytes. There may be any
 * number. They are sorted by time, and loaded a part at a time, so that each part concerns few groups.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "compat.h"
#include "stream/join/waiting_store.h"
#include "stream/join/withdrawals.h"

typedef struct Withdrawal
{
	int64 time;
	bytea *bytes;
	int64 left; /* how many such rows have yet to be taken */
} Withdrawal;

struct Withdrawals
{
	MemoryContext memory;
	int width;
	Codec **codecs;
	Tuplesortstate *sort;
	TupleTableSlot *unsorted;
	TupleTableSlot *sorted;
	bool is_sorted;

	MemoryContext part_memory;
	List *part;
};

Withdrawals *
withdrawals_create(TupleDesc columns, MemoryContext memory)
{
	MemoryContext own =
		AllocSetContextCreate(memory, "windowing withdrawals", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(own);
	Withdrawals *withdrawals = palloc(sizeof(Withdrawals));
	TupleDesc desc = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(desc, 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, NULL, BYTEAOID, -1, 0);
	*withdrawals = (Withdrawals){
		own,
		columns->natts,
		waiting_store_codecs(columns),
		tuplesort_begin_heap(
			desc, 2, (AttrNumber[]){1, 2},
			(Oid[]){Int8LessOperator, lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr},
			(Oid[]){InvalidOid, InvalidOid}, (bool[]){false, false}, work_mem, NULL,
			TUPLESORT_NONE),
		MakeSingleTupleTableSlot(desc, &TTSOpsVirtual),
		MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple),
		.part_memory =
			AllocSetContextCreate(own, "windowing withdrawn rows", ALLOCSET_DEFAULT_SIZES)};
	MemoryContextSwitchTo(caller);
	return withdrawals;
}

static bytea *
bytes_of_row(const Withdrawals *withdrawals, Key row)
{
	StringInfoData out;

	initStringInfo(&out);
	out.len = VARHDRSZ;
	waiting_store_encode(withdrawals->codecs, withdrawals->width, row, &out);
	SET_VARSIZE(out.data, out.len);
	return (bytea *) out.data;
}

/* The current memory context takes the garbage. */
void
withdrawals_add(Withdrawals *withdrawals, Key row, int64 time)
{
	TupleTableSlot *slot = withdrawals->unsorted;
	bytea *bytes = bytes_of_row(withdrawals, row);

	ExecClearTuple(slot);
	slot->tts_values[0] = Int64GetDatum(time);
	slot->tts_values[1] = PointerGetDatum(bytes);
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	tuplesort_puttupleslot(withdrawals->sort, ExecStoreVirtualTuple(slot));
	pfree(bytes);
}

/* In the order of the sort. A row without bytes comes before all others of its time. */
static int
compare(const Withdrawal *row, int64 time, const bytea *bytes)
{
	if (row->time != time)
		return row->time < time ? -1 : 1;
	if (bytes == NULL)
		return 1;
	return DatumGetInt32(
		DirectFunctionCall2(byteacmp, PointerGetDatum(row->bytes), PointerGetDatum(bytes)));
}

static void
load_row(Withdrawals *withdrawals, TupleTableSlot *slot)
{
	int64 time = DatumGetInt64(slot->tts_values[0]);
	Withdrawal *last = withdrawals->part != NIL ? llast(withdrawals->part) : NULL;

	if (last == NULL || compare(last, time, (bytea *) DatumGetPointer(slot->tts_values[1])) != 0)
	{
		last = palloc(sizeof(Withdrawal));
		*last = (Withdrawal){time, DatumGetByteaPCopy(slot->tts_values[1])};
		withdrawals->part = lappend(withdrawals->part, last);
	}
	last->left++;
}

/* Loads the next part. If there is none, it frees everything and returns false. */
bool
withdrawals_load(Withdrawals *withdrawals)
{
	MemoryContext caller;

	if (!withdrawals->is_sorted)
		tuplesort_performsort(withdrawals->sort);
	withdrawals->is_sorted = true;
	MemoryContextReset(withdrawals->part_memory);
	withdrawals->part = NIL;

	caller = MemoryContextSwitchTo(withdrawals->part_memory);
	while (MemoryContextMemAllocated(withdrawals->part_memory, false) < (Size) work_mem * 1024 &&
		   tuplesort_gettupleslot(withdrawals->sort, true, false, withdrawals->sorted, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(withdrawals->sorted);
		load_row(withdrawals, withdrawals->sorted);
	}
	MemoryContextSwitchTo(caller);
	if (withdrawals->part != NIL)
		return true;
	tuplesort_end(withdrawals->sort);
	MemoryContextDelete(withdrawals->memory);
	return false;
}

/* The first row that does not come before this one, or NULL. */
static Withdrawal *
search(const Withdrawals *withdrawals, int64 time, const bytea *bytes)
{
	int low = 0;
	int high = list_length(withdrawals->part);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (compare(list_nth(withdrawals->part, middle), time, bytes) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < list_length(withdrawals->part) ? list_nth(withdrawals->part, low) : NULL;
}

bool
withdrawals_overlap(const Withdrawals *withdrawals, Span times)
{
	const Withdrawal *first = search(withdrawals, times.since, NULL);

	return first != NULL && span_overlaps(times, span_of_instant(first->time));
}

/* Is this stored row to go? The current memory context takes the garbage. */
bool
withdrawals_take(Withdrawals *withdrawals, Key row, int64 time)
{
	Withdrawal *found = search(withdrawals, time, NULL);
	bytea *bytes;
	bool goes;

	if (found == NULL || found->time != time)
		return false;
	bytes = bytes_of_row(withdrawals, row);
	found = search(withdrawals, time, bytes);
	goes = found != NULL && found->left > 0 && compare(found, time, bytes) == 0;
	if (goes)
		found->left--;
	pfree(bytes);
	return goes;
}
