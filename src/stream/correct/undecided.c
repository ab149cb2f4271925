/*
 * undecided.c
 *		Keeps dirty rows until a recomputation has found their windows, and lists those that were frozen.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "stream/correct/undecided.h"

/* What is kept after a row's captured columns. Its keys follow. */
enum
{
	KEPT_TIME,
	KEPT_UPDATE,
	KEPT_DETAIL,
	KEPT_KEYS
};

struct Undecided
{
	int source;
	RowSink *rows;
	int width; /* of the captured columns */
	MemoryContext memory;
	Bitmapset *listed_updates;
};

Undecided *
undecided_create(const Step *step)
{
	Undecided *undecided = palloc0(sizeof(Undecided));
	const KeyDesc *keys = step->engine->keys;
	TupleDesc kept = CreateTemplateTupleDesc(KEPT_KEYS + keys->count);

	TupleDescInitEntry(kept, KEPT_TIME + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(kept, KEPT_UPDATE + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(kept, KEPT_DETAIL + 1, NULL, TEXTOID, -1, 0);
	for (int i = 0; i < keys->count; i++)
		TupleDescInitEntry(kept, (AttrNumber) (KEPT_KEYS + i + 1), NULL, keys->columns[i].type, -1,
						   0);
	undecided->source = step->definition->number;
	undecided->rows = sink_create(step->definition->captured, kept);
	undecided->width = step->definition->captured->natts;
	undecided->memory = CurrentMemoryContext;
	return undecided;
}

/* The two versions of an updated row have the same "update". For any other row, it is -1. */
void
undecided_add(Undecided *undecided, const InputRow *row, const char *detail, int64 update)
{
	RowSink *sink = undecided->rows;
	int width = undecided->width;
	int nkeys = sink->desc->natts - width - KEPT_KEYS;
	Datum *values = sink->values + width;
	bool *isnull = sink->isnull + width;

	memcpy(sink->values, row->source.values, width * sizeof(Datum));
	memcpy(sink->isnull, row->source.isnull, width * sizeof(bool));
	values[KEPT_TIME] = Int64GetDatum(row->time.time);
	isnull[KEPT_TIME] = false;
	values[KEPT_UPDATE] = Int64GetDatum(update);
	isnull[KEPT_UPDATE] = update < 0 || update > INT_MAX;
	values[KEPT_DETAIL] = detail != NULL ? CStringGetTextDatum(detail) : (Datum) 0;
	isnull[KEPT_DETAIL] = detail == NULL;
	memcpy(values + KEPT_KEYS, row->key.values, nkeys * sizeof(Datum));
	memcpy(isnull + KEPT_KEYS, row->key.isnull, nkeys * sizeof(bool));
	sink_put(sink);
}

static bool
is_first_listing(Undecided *undecided, int update)
{
	MemoryContext caller;

	if (bms_is_member(update, undecided->listed_updates))
		return false;
	caller = MemoryContextSwitchTo(undecided->memory);
	undecided->listed_updates = bms_add_member(undecided->listed_updates, update);
	MemoryContextSwitchTo(caller);
	return true;
}

static void
list_if_refused(Undecided *undecided, Late *late, Scope *scope, Key row)
{
	const Datum *values = row.values + undecided->width;
	const bool *isnull = row.isnull + undecided->width;
	Span time = span_of_instant(DatumGetInt64(values[KEPT_TIME]));
	const Region *region = scope_find(
		scope,
		(Key){row.values + undecided->width + KEPT_KEYS, row.isnull + undecided->width + KEPT_KEYS},
		time);

	if (region == NULL || !span_contains(region->changed, time) ||
		span_contains(region_takes(scope, region), time))
		return;
	if (isnull[KEPT_UPDATE] ||
		is_first_listing(undecided, (int) DatumGetInt64(values[KEPT_UPDATE])))
		late_add_row(late, LATE_FROZEN,
					 isnull[KEPT_DETAIL] ? NULL : TextDatumGetCString(values[KEPT_DETAIL]), row);
}

/* Call this after each recomputation. Each row must be among the changed ones of only one scope. */
void
undecided_list_refused(Undecided *undecided, Execution *execution, Scope *scope)
{
	Step *step = step_begin(execution, (StepPolicy){0}, NULL);
	TupleTableSlot *row = MakeSingleTupleTableSlot(undecided->rows->desc, &TTSOpsMinimalTuple);
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing row", ALLOCSET_DEFAULT_SIZES);

	step_turn(step, undecided->source);
	tuplestore_rescan(undecided->rows->rows);
	while (tuplestore_gettupleslot(undecided->rows->rows, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		list_if_refused(undecided, step->late, scope, (Key){row->tts_values, row->tts_isnull});
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(garbage);
	step_turn(step, 0);
	step_end(step);
}

void
undecided_end(Undecided *undecided)
{
	tuplestore_end(undecided->rows->rows);
}
