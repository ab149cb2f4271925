/*
 * diff.c
 *		Sorts entries by key and time, pairs stored windows with computed ones, and finds the scope.
 *
 * Whether a session is in scope may only show at the end of a chain of old and new sessions that
 * overlap. So entries wait in a group until that is known. The sort and the group both spill, and
 * each entry passes through each once.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/tuplesort.h"

#include "stream/recompute/diff.h"

/* A tuple has the keys, then these, then the result's columns. It is sorted on all up to the rank. */
enum
{
	FIELD_START,
	FIELD_END,
	FIELD_RANK,
	FIELD_HEAD,
	FIELD_IMAGE,
	FIELD_COUNT
};

/* The fields of an entry that are plain values, as a bytea. */
typedef struct EntryHead
{
	int32 length;
	bool has_row;
	char fields[offsetof(Entry, key)];
} EntryHead;

struct Diff
{
	Pass *pass;
	ResourceOwner resources;
	Scope scope;
	int nkeys;
	Tuplesortstate *sort;
	TupleTableSlot *input;

	/* While it is read. */
	DiffReader reader;
	MemoryContext garbage;
	TupleTableSlot *waiting; /* a stored window, whose computed one may come next */
	Tuplestorestate *group;
	TupleTableSlot *member;
	bool group_touches;
	int64 reach; /* the end of the group; without groups, that of the open windows in scope */
};

static TupleDesc
describe_tuples(const Pass *pass)
{
	static const Oid types[FIELD_COUNT] = {INT8OID, INT8OID, INT8OID, BYTEAOID, TEXTOID};
	int nkeys = pass->engine->keys->count;
	TupleDesc desc = CreateTemplateTupleDesc(nkeys + FIELD_COUNT);

	for (int i = 0; i < nkeys; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), pass->engine->input,
						   (AttrNumber) (ENGINE_FIRST_KEY + i + 1));
	for (int i = 0; i < FIELD_COUNT; i++)
		TupleDescInitEntry(desc, (AttrNumber) (nkeys + i + 1), NULL, types[i], -1, 0);
	return sql_join_columns(desc, pass->definition->columns);
}

Diff *
diff_create(Pass *pass, Scope scope)
{
	Diff *diff = palloc0(sizeof(Diff));
	const KeyDesc *keys = pass->engine->keys;
	TupleDesc desc = describe_tuples(pass);

	diff->pass = pass;
	diff->resources = CurrentResourceOwner;
	diff->scope = scope;
	diff->nkeys = keys->count;
	diff->sort = key_begin_sort(keys, desc, 0, FIELD_RANK + 1);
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

/* An entry that is no window comes after the windows that start where it does, or after all. */
void
diff_add(Diff *diff, const Entry *entry)
{
	ResourceOwner caller = CurrentResourceOwner;
	TupleTableSlot *slot = ExecClearTuple(diff->input);
	bool is_window = entry_is_window(entry);
	EntryHead head = {.has_row = entry->row.values != NULL};
	Datum fields[FIELD_COUNT] = {
		Int64GetDatum(is_window || diff->scope != SCOPE_ONWARD ? entry->range.start : TIME_MAX),
		Int64GetDatum(is_window ? entry->range.end : TIME_MAX),
		Int64GetDatum((is_window ? entry->range.flags : PG_UINT8_MAX) << 8 | entry->kind),
		PointerGetDatum(&head), PointerGetDatum(entry->image)};
	bool isnull[FIELD_COUNT] = {[FIELD_IMAGE] = entry->image == NULL};

	/* It could neither be in scope, nor bring another entry into it. */
	if (diff->scope == SCOPE_OVERLAP && is_window && !entry->touches)
		return;

	SET_VARSIZE(&head, sizeof(head));
	memcpy(head.fields, entry, sizeof(head.fields));
	copy_values(slot, 0, entry->key, diff->nkeys);
	copy_values(slot, diff->nkeys, (Key){fields, isnull}, FIELD_COUNT);
	copy_values(slot, diff->nkeys + FIELD_COUNT, entry->row,
				diff->pass->definition->columns->natts);

	/* The sort keeps its files beyond the subtransaction that we may be in. */
	CurrentResourceOwner = diff->resources;
	tuplesort_puttupleslot(diff->sort, ExecStoreVirtualTuple(slot));
	CurrentResourceOwner = caller;
}

/* The entry points into the slot. */
static Entry
entry_in(const Diff *diff, TupleTableSlot *slot)
{
	Datum *values = slot->tts_values + diff->nkeys;
	bool *isnull = slot->tts_isnull + diff->nkeys;
	Entry entry = {0};
	EntryHead head;

	slot_getallattrs(slot);
	memcpy((char *) &head + VARHDRSZ, VARDATA_ANY(DatumGetPointer(values[FIELD_HEAD])),
		   sizeof(head) - VARHDRSZ);
	memcpy(&entry, head.fields, sizeof(head.fields));
	entry.key = (Key){slot->tts_values, slot->tts_isnull};
	if (head.has_row)
		entry.row = (Key){values + FIELD_COUNT, isnull + FIELD_COUNT};
	if (!isnull[FIELD_IMAGE])
		entry.image = (text *) DatumGetPointer(values[FIELD_IMAGE]);
	return entry;
}

/* Hands over the stored window that waits. Returns true if "next" is its computed one. */
static bool
release_waiting(Diff *diff, const Entry *next)
{
	Entry stored;
	bool is_pair;

	if (TupIsNull(diff->waiting))
		return false;
	stored = entry_in(diff, diff->waiting);
	is_pair = next != NULL && next->kind == ENTRY_COMPUTED &&
			  next->range.start == stored.range.start && next->range.end == stored.range.end &&
			  next->range.flags == stored.range.flags;
	diff->reader.window(diff->reader.context, &stored, is_pair ? next : NULL);
	ExecClearTuple(diff->waiting);
	return is_pair;
}

/* Without a slot, says that the key has ended. */
static void
deliver(Diff *diff, TupleTableSlot *slot, bool in_scope)
{
	MemoryContext caller = MemoryContextSwitchTo(diff->garbage);
	const DiffReader *reader = &diff->reader;
	Entry entry = slot != NULL ? entry_in(diff, slot) : (Entry){0};

	CHECK_FOR_INTERRUPTS();
	if (!release_waiting(diff, slot != NULL ? &entry : NULL) && slot != NULL)
	{
		if (entry.kind == ENTRY_STORED && in_scope)
			ExecCopySlot(diff->waiting, slot);
		else if (entry.kind == ENTRY_COMPUTED && in_scope)
			reader->window(reader->context, NULL, &entry);
		else if (reader->other != NULL)
			reader->other(reader->context, &entry, in_scope);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(diff->garbage);
}

static void
end_group(Diff *diff)
{
	while (tuplestore_gettupleslot(diff->group, true, false, diff->member))
		deliver(diff, diff->member, diff->group_touches);
	ExecClearTuple(diff->member);
	tuplestore_clear(diff->group);
	diff->group_touches = false;
}

static void
end_key(Diff *diff)
{
	end_group(diff);
	deliver(diff, NULL, false);
	diff->reach = TIME_MIN;
}

static void
take_entry(Diff *diff, TupleTableSlot *slot, const Entry *entry)
{
	const WindowShape *shape = diff->pass->definition->shape;

	/* A row at a session's very end joins it. */
	int64 beyond =
		time_add(entry->range.end, (entry->range.flags & RANGE_UB_INC) || shape->stretch > 0);

	if (diff->scope == SCOPE_OVERLAP)
	{
		bool is_slice = !entry_is_window(entry) && entry->kind != ENTRY_LATE;

		/* Custom windows share no slices, however they overlap. */
		if (entry_is_window(entry) && !entry->is_sealed &&
			shape->kind->row_arguments != ROW_ARGUMENTS_RANGE)
			diff->reach = Max(diff->reach, beyond);
		deliver(diff, slot, entry->touches || (is_slice && entry->range.start < diff->reach));
		return;
	}

	if (diff->scope == SCOPE_CHAIN && entry->range.start >= diff->reach)
		end_group(diff);
	if (entry->kind != ENTRY_LATE)
		diff->reach = Max(diff->reach, beyond);
	diff->group_touches |= entry->touches;
	tuplestore_puttupleslot(diff->group, slot);

	/*
	 * This window has all its rows before the span, and so have those before it. One that is gained
	 * goes with the new slices, as no pass would come to it after them.
	 */
	if (diff->scope == SCOPE_ONWARD && entry->kind == ENTRY_COMPUTED && entry->is_sealed &&
		!entry->touches && !entry->is_gained)
	{
		diff->group_touches = false;
		end_group(diff);
	}
}

/* Goes through all entries, and ends the diff. */
void
diff_read(Diff *diff, DiffReader reader)
{
	TupleDesc desc = diff->input->tts_tupleDescriptor;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	TupleTableSlot *first_of_key = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	Key key = {0};

	diff->reader = reader;
	diff->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing entry", ALLOCSET_DEFAULT_SIZES);
	diff->waiting = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	diff->member = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	diff->group = tuplestore_begin_heap(false, false, work_mem);

	tuplesort_performsort(diff->sort);
	while (tuplesort_gettupleslot(diff->sort, true, false, slot, NULL))
	{
		Entry entry = entry_in(diff, slot);

		CHECK_FOR_INTERRUPTS();
		if (key.values == NULL || key_compare(diff->pass->engine->keys, key, entry.key) != 0)
		{
			end_key(diff);
			key = entry_in(diff, ExecCopySlot(first_of_key, slot)).key;
		}
		take_entry(diff, slot, &entry);
	}
	end_key(diff);

	tuplestore_end(diff->group);
	tuplesort_end(diff->sort);
	MemoryContextDelete(diff->garbage);
}
