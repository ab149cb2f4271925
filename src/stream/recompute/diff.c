/*
 * diff.c
 *		Sorts entries by key and window, and pairs the stored windows with the computed ones.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "compat.h"
#include "stream/recompute/diff.h"

/* A tuple has the keys, then these, then the result's columns. It is sorted on all up to the rank. */
enum
{
	FIELD_START,
	FIELD_END,
	FIELD_RANK,
	FIELD_HEAD,
	FIELD_DETAIL,
	FIELD_COUNT
};

/* The fields of an entry that are plain values, as a bytea. */
typedef struct EntryHead
{
	int32 length;
	bool has_row;
	char fields[offsetof(DiffEntry, key)];
} EntryHead;

struct Diff
{
	KeyDesc *keys;
	int nkeys;
	int ncolumns;
	ResourceOwner resources;
	Tuplesortstate *sort;
	TupleTableSlot *input;
};

static TupleDesc
describe_tuples(const Step *step)
{
	static const Oid types[FIELD_COUNT] = {INT8OID, INT8OID, INT8OID, BYTEAOID, TEXTOID};
	int nkeys = step->engine->keys->count;
	TupleDesc desc = CreateTemplateTupleDesc(nkeys + FIELD_COUNT);

	for (int i = 0; i < nkeys; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), step->engine->input,
						   (AttrNumber) (ENGINE_FIRST_KEY + i + 1));
	for (int i = 0; i < FIELD_COUNT; i++)
		TupleDescInitEntry(desc, (AttrNumber) (nkeys + i + 1), NULL, types[i], -1, 0);
	return sql_join_columns(desc, step->definition->columns);
}

Diff *
diff_create(const Step *step)
{
	Diff *diff = palloc0(sizeof(Diff));
	TupleDesc desc = describe_tuples(step);

	diff->keys = step->engine->keys;
	diff->nkeys = diff->keys->count;
	diff->ncolumns = step->definition->columns->natts;
	diff->resources = CurrentResourceOwner;
	diff->sort = key_begin_sort(diff->keys, desc, 0, FIELD_RANK + 1);
	diff->input = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return diff;
}

static void
copy_values(TupleTableSlot *slot, int at, Key from, int count)
{
	for (int i = 0; i < count; i++)
	{
		slot->tts_isnull[at + i] = from.values == NULL || from.isnull[i];
		slot->tts_values[at + i] = slot->tts_isnull[at + i] ? (Datum) 0 : from.values[i];
	}
}

void
diff_add(Diff *diff, const DiffEntry *entry)
{
	ResourceOwner caller = CurrentResourceOwner;
	TupleTableSlot *slot = ExecClearTuple(diff->input);
	EntryHead head = {.has_row = entry->row.values != NULL};
	Datum fields[FIELD_COUNT] = {Int64GetDatum(entry->range.start), Int64GetDatum(entry->range.end),
								 Int64GetDatum(entry->range.flags << 8 | entry->side),
								 PointerGetDatum(&head), PointerGetDatum(entry->detail)};
	bool isnull[FIELD_COUNT] = {[FIELD_DETAIL] = entry->detail == NULL};

	SET_VARSIZE(&head, sizeof(head));
	memcpy(head.fields, entry, sizeof(head.fields));
	copy_values(slot, 0, entry->key, diff->nkeys);
	copy_values(slot, diff->nkeys, (Key){fields, isnull}, FIELD_COUNT);
	copy_values(slot, diff->nkeys + FIELD_COUNT, entry->row, diff->ncolumns);

	/* The sort keeps its files beyond the subtransaction that we may be in. */
	CurrentResourceOwner = diff->resources;
	tuplesort_puttupleslot(diff->sort, ExecStoreVirtualTuple(slot));
	CurrentResourceOwner = caller;
}

/* The entry points into the slot. */
static DiffEntry
entry_in(const Diff *diff, TupleTableSlot *slot)
{
	Datum *values = slot->tts_values + diff->nkeys;
	bool *isnull = slot->tts_isnull + diff->nkeys;
	DiffEntry entry = {0};
	EntryHead head;

	slot_getallattrs(slot);
	memcpy((char *) &head + VARHDRSZ, VARDATA_ANY(DatumGetPointer(values[FIELD_HEAD])),
		   sizeof(head) - VARHDRSZ);
	memcpy(&entry, head.fields, sizeof(head.fields));
	entry.key = (Key){slot->tts_values, slot->tts_isnull};
	if (head.has_row)
		entry.row = (Key){values + FIELD_COUNT, isnull + FIELD_COUNT};
	if (!isnull[FIELD_DETAIL])
		entry.detail = (text *) DatumGetPointer(values[FIELD_DETAIL]);
	return entry;
}

static bool
is_same_window(const Diff *diff, const DiffEntry *a, const DiffEntry *b)
{
	return time_range_equal(&a->range, &b->range) && key_compare(diff->keys, a->key, b->key) == 0;
}

/* Goes through the entries that are in scope, and ends the diff. */
void
diff_read(Diff *diff, DiffReader reader)
{
	TupleDesc desc = diff->input->tts_tupleDescriptor;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	TupleTableSlot *held = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing entry", ALLOCSET_DEFAULT_SIZES);
	DiffEntry computed = {0}; /* the last such entry, which points into "held" */
	bool awaits_partner = false;
	bool found;

	tuplesort_performsort(diff->sort);
	do
	{
		MemoryContext caller;
		DiffEntry entry = {0};
		bool is_partner;

		CHECK_FOR_INTERRUPTS();
		found = tuplesort_gettupleslot(diff->sort, true, false, slot, NULL);
		caller = MemoryContextSwitchTo(garbage);
		if (found)
			entry = entry_in(diff, slot);
		is_partner = found && !TupIsNull(held) && is_same_window(diff, &computed, &entry);

		if (awaits_partner && !(is_partner && entry.side == SIDE_STORED))
			reader.window(reader.context, NULL, &computed);
		awaits_partner = false;

		if (found && entry.side == SIDE_COMPUTED)
		{
			computed = entry_in(diff, ExecCopySlot(held, slot));
			awaits_partner = computed.in_scope;
		}
		else if (found && (!is_partner || computed.in_scope))
		{
			if (entry.side == SIDE_STORED)
				reader.window(reader.context, &entry, is_partner ? &computed : NULL);
			else
				reader.failure(reader.context, &entry);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	} while (found);

	tuplesort_end(diff->sort);
	MemoryContextDelete(garbage);
}
