/*
 * lasting.c
 *		Keeps "retain" from taking a part of a recording's window.
 *
 * A window has several spans if its key has moved to another parent. Without the first it would seem to
 * start later, and have other tags. So they go all together, once the last has expired. Those that wait for
 * open_after or close_after stay too, as it is not known yet what they are a part of.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "stream/retain/lasting.h"
#include "stream/step/result_writer.h"

struct Lasting
{
	Step *step;
	Cursor *spans;
	WindowColumns columns;
	int window; /* the place of that column */

	/* The key that was looked at last, and where its oldest window that stays begins. */
	MemoryContext key_memory;
	Key key;
	int64 since;
};

static WindowColumns (*window_columns)(Oid view);

/* Call it when the library is loaded. */
void
lasting_register(WindowColumns (*columns_of)(Oid view))
{
	window_columns = columns_of;
}

/* Under the step's snapshot. */
Lasting *
lasting_open(Step *step)
{
	Lasting *lasting = palloc(sizeof(Lasting));

	*lasting = (Lasting){.step = step,
						 .spans = result_cursor_open(step, false, true),
						 .columns = window_columns(step->stream->parts[PART_RECORDING]),
						 .window = result_place_of(step, step->definition->window_column),
						 .key_memory = AllocSetContextCreate(CurrentMemoryContext, "windowing key",
															 ALLOCSET_SMALL_SIZES)};
	return lasting;
}

void
lasting_close(Lasting *lasting)
{
	result_cursor_close(lasting->spans);
	MemoryContextDelete(lasting->key_memory);
}

static bool
is_active(const Lasting *lasting, const TupleTableSlot *span)
{
	int place = lasting->columns.active - 1;

	return !span->tts_isnull[place] && DatumGetBool(span->tts_values[place]);
}

static bool
have_same_segments(const Lasting *lasting, const TupleTableSlot *a, const TupleTableSlot *b)
{
	ListCell *lc;

	foreach(lc, lasting->columns.segments)
	{
		int place = lfirst_int(lc) - 1;
		Form_pg_attribute column = TupleDescAttr(a->tts_tupleDescriptor, place);
		FmgrInfo *equal =
			&lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR_FINFO)->eq_opr_finfo;

		if (a->tts_isnull[place] != b->tts_isnull[place] ||
			(!a->tts_isnull[place] &&
			 !DatumGetBool(FunctionCall2Coll(equal, column->attcollation, a->tts_values[place],
											 b->tts_values[place]))))
			return false;
	}
	return true;
}

static bool
is_waiting(const Lasting *lasting, const TupleTableSlot *span)
{
	return lasting->columns.settles_at != InvalidAttrNumber &&
		   !span->tts_isnull[lasting->columns.settles_at - 1];
}

/* The start of the key's window that goes on beyond a time, or of what waits to be one. Else TIME_MAX. */
static int64
find_start(Lasting *lasting, int64 time)
{
	Cursor *spans = lasting->spans;
	int nkeys = lasting->step->engine->keys->count;
	TupleTableSlot *last;
	int64 start = TIME_MAX;
	bool is_window;
	TimeRange range;

	for (int i = 0; i < nkeys; i++)
		cursor_set(spans, i, lasting->key.values[i], lasting->key.isnull[i]);
	cursor_set(spans, nkeys,
			   time_range_make(lasting->step->shape->range_type,
							   &(TimeRange){time, TIME_MAX, RANGE_LB_INC | RANGE_UB_INF}),
			   false);
	cursor_start(spans);
	if (!cursor_next(spans, BackwardScanDirection))
		return TIME_MAX;

	last = MakeSingleTupleTableSlot(spans->row->tts_tupleDescriptor, &TTSOpsVirtual);
	ExecCopySlot(last, spans->row);
	is_window = is_active(lasting, last);
	while (time_range_read(spans->row->tts_values[lasting->window], &range) &&
		   is_active(lasting, spans->row) == is_active(lasting, last))
	{
		CHECK_FOR_INTERRUPTS();
		is_window = is_window && have_same_segments(lasting, last, spans->row);
		if (is_window || is_waiting(lasting, spans->row))
			start = range.start;
		if ((!is_window && lasting->columns.settles_at == InvalidAttrNumber) ||
			!cursor_next(spans, BackwardScanDirection))
			break;
	}
	ExecDropSingleTupleTableSlot(last);
	return start;
}

/*
 * Is an expired span, or may it become, a part of a window that ends after "last_end"? That must be the same for all of a
 * key's spans. The current memory context takes the garbage.
 */
bool
lasting_has(Lasting *lasting, const TupleTableSlot *span, int64 start, int64 last_end)
{
	const Step *step = lasting->step;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Key key = {values, isnull};
	ListCell *lc;

	if (lasting->columns.active == InvalidAttrNumber ||
		(lasting->columns.settles_at == InvalidAttrNumber && !is_active(lasting, span)))
		return false;
	foreach(lc, step->definition->key_columns)
	{
		int place = result_place_of(step, lfirst_int(lc));

		values[foreach_current_index(lc)] = span->tts_values[place];
		isnull[foreach_current_index(lc)] = span->tts_isnull[place];
	}
	if (lasting->key.values == NULL || key_compare(step->engine->keys, lasting->key, key) != 0)
	{
		MemoryContext caller;

		MemoryContextReset(lasting->key_memory);
		caller = MemoryContextSwitchTo(lasting->key_memory);
		lasting->key = key_copy(step->engine->keys, key);
		MemoryContextSwitchTo(caller);
		lasting->since = find_start(lasting, last_end);
	}
	return start >= lasting->since;
}
