/*
 * last_read.c
 *		Keeps, for each change of a recording, the time of each key's last row before it.
 *
 * The recording's query asks windowing.last_read() which rules a row goes by: see record/alter.c. These notes
 * never change, so the answer for a row is the same whenever it is read. Their range starts at the time of the
 * change, which is also their serial, and ends at the key's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/state/last_read.h"
#include "stream/state/note.h"
#include "stream/state/watermark.h"

/* The arguments of windowing.last_read() */
enum
{
	ARG_SPANS,
	ARG_MADE_AT,
	ARG_UNTIL,
	ARG_KEY
};

typedef struct KeyWalk
{
	const StepContext *context;
	Turnover turnover;
	Notes *notes;
	MemoryContext memory; /* of the key */
	Key key;
	int64 last; /* of its slices so far */
} KeyWalk;

PG_FUNCTION_INFO_V1(windowing_last_read);

/* The watermark lacks rows that were ahead of the clock, and the slices may lack rows that are purged. */
static void
finish_key(KeyWalk *walk)
{
	const StepContext *context = walk->context;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Key value;
	int64 last;

	if (walk->key.values == NULL)
		return;
	value = watermarks_value_of_key(context->stream, context->definition, walk->key,
									(Key){values, isnull});
	last = Max(walk->last, watermark_set_peek(context->stream, value).greatest);
	notes_add(walk->notes, &(Note){NOTE_LAST_READ,
								   walk->key,
								   {walk->turnover.made_at, Min(last, walk->turnover.until)},
								   walk->turnover.made_at});
}

static void
visit_slice(const Slice *slice, Key key, void *argument)
{
	KeyWalk *walk = argument;
	KeyDesc *desc = walk->context->engine->keys;

	if (walk->key.values == NULL || key_compare(desc, walk->key, key) != 0)
	{
		MemoryContext caller;

		finish_key(walk);
		MemoryContextReset(walk->memory);
		caller = MemoryContextSwitchTo(walk->memory);
		walk->key = key_copy(desc, key);
		MemoryContextSwitchTo(caller);
		walk->last = TIME_MIN;
	}
	walk->last = Max(walk->last, slice->last);
}

/* For a recording with a watermark for each key. Every key has a slice, as its last span is open. */
void
last_read_store(const StepContext *context, Turnover turnover)
{
	KeyWalk walk = {
		context, turnover, notes_open(context),
		AllocSetContextCreate(CurrentMemoryContext, "windowing last read", ALLOCSET_SMALL_SIZES)};

	PushActiveSnapshot(context->snapshot);
	state_visit_keys(context->stream, (Key){0}, 0, context->snapshot, visit_slice, &walk);
	finish_key(&walk);
	PopActiveSnapshot();
	MemoryContextDelete(walk.memory);
	notes_close(walk.notes);
}

static bool
has_types_of_key(FunctionCallInfo fcinfo, TupleDesc state)
{
	Oid time = get_fn_expr_argtype(fcinfo->flinfo, ARG_UNTIL);

	if ((time != INT8OID && time != TIMESTAMPOID && time != TIMESTAMPTZOID) ||
		PG_NARGS() - ARG_KEY != state->natts - STATE_KEYS)
		return false;
	for (int i = 0; i < state->natts - STATE_KEYS; i++)
	{
		if (getBaseType(get_fn_expr_argtype(fcinfo->flinfo, ARG_KEY + i)) !=
			TupleDescAttr(state, STATE_KEYS + i)->atttypid)
			return false;
	}
	return true;
}

/* What the calls at one place in a query have in common. */
typedef struct LastReadCall
{
	Oid spans;
	Oid state;
	int64 first_made_at; /* of the changes that have notes */
} LastReadCall;

static const LastReadCall *
prepare_call(FunctionCallInfo fcinfo)
{
	LastReadCall *call = fcinfo->flinfo->fn_extra;
	Oid spans = PG_GETARG_OID(ARG_SPANS);
	const Stream *stream;
	Table table;

	if (call != NULL && call->spans == spans)
		return call;
	stream_require_ownership(spans);
	stream = catalog_read_definition(spans, NULL);
	if (stream == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("table %s has no recording's spans", sql_relation_name(spans)),
				errhint("Only the query of a recording calls last_read()."));
	table = table_begin(stream->parts[PART_STATE], false);
	if (!has_types_of_key(fcinfo, RelationGetDescr(table.relation)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the arguments are not a time and a key of stream %s", stream_name(stream)),
				errhint("Only the query of a recording calls last_read()."));
	table_end(&table);

	if (call == NULL)
		call = fcinfo->flinfo->fn_extra =
			MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(LastReadCall));
	*call = (LastReadCall){spans, stream->parts[PART_STATE],
						   state_least_due(stream, note_id_of_kind(NOTE_LAST_READ), SnapshotSelf)};
	return call;
}

/*
 * last_read(spans, made_at, until, key...): the least time if the key had no row yet. If a restore has left
 * out the state, and so the notes, "until" stands for all keys.
 */
Datum
windowing_last_read(PG_FUNCTION_ARGS)
{
	Datum values[FUNC_MAX_ARGS];
	bool isnull[FUNC_MAX_ARGS];
	const LastReadCall *call;
	int64 last = TIME_MIN;
	TimestampTz made_at;
	Cursor *cursor;
	Table table;

	if (PG_ARGISNULL(ARG_SPANS) || PG_ARGISNULL(ARG_MADE_AT) || PG_ARGISNULL(ARG_UNTIL))
		PG_RETURN_NULL();
	call = prepare_call(fcinfo);
	made_at = PG_GETARG_INT64(ARG_MADE_AT);
	if (made_at < call->first_made_at)
		PG_RETURN_DATUM(PG_GETARG_DATUM(ARG_UNTIL));

	for (int i = ARG_KEY; i < PG_NARGS(); i++)
	{
		values[i - ARG_KEY] = PG_GETARG_DATUM(i);
		isnull[i - ARG_KEY] = PG_ARGISNULL(i);
	}
	table = table_begin(call->state, false);
	cursor = state_cursor(table.relation, SnapshotSelf);
	state_seek(cursor, (Key){values, isnull}, true, made_at, made_at);
	while (cursor_next(cursor, ForwardScanDirection))
	{
		if (DatumGetInt64(cursor->row->tts_values[STATE_WATERMARK_ID]) ==
			note_id_of_kind(NOTE_LAST_READ))
			last = state_row_position(cursor->row).minor;
	}
	cursor_close(cursor);
	table_end(&table);
	PG_RETURN_INT64(last);
}
