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
#include "lib/rbtree.h"
#include "miscadmin.h"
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

/* What the calls at one place in a query have in common. */
typedef struct LastReadCall
{
	Oid spans;
	TimestampTz made_at;
	Oid state;
	bool has_notes;
	MemoryContext memory;
	KeyDesc *desc;
	RBTree *known; /* of KnownKey */
} LastReadCall;

typedef struct KnownKey
{
	RBTNode node;
	Key key;
	int64 last;
} KnownKey;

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

static int
compare_known(const RBTNode *a, const RBTNode *b, void *call)
{
	return key_compare(((LastReadCall *) call)->desc, ((const KnownKey *) a)->key,
					   ((const KnownKey *) b)->key);
}

static RBTNode *
allocate_known(void *call)
{
	return palloc(sizeof(KnownKey));
}

static LastReadCall *
begin_calls(FunctionCallInfo fcinfo)
{
	MemoryContext memory = AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "windowing known keys",
												 ALLOCSET_SMALL_SIZES);
	Oid spans = PG_GETARG_OID(ARG_SPANS);
	TimestampTz made_at = PG_GETARG_INT64(ARG_MADE_AT);
	const Stream *stream;
	MemoryContext caller;
	LastReadCall *call;
	TupleDesc columns;
	Table table;

	stream_require_ownership(spans);
	stream = catalog_read_definition(spans, NULL);
	if (stream == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("table %s has no recording's spans", sql_relation_name(spans)),
				errhint("Only the query of a recording calls last_read()."));
	table = table_begin(stream->parts[PART_STATE], false);
	columns = RelationGetDescr(table.relation);
	if (!has_types_of_key(fcinfo, columns))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the arguments are not a time and a key of stream %s", stream_name(stream)),
				errhint("Only the query of a recording calls last_read()."));

	caller = MemoryContextSwitchTo(memory);
	call = palloc(sizeof(LastReadCall));
	*call = (LastReadCall){
		.spans = spans,
		.made_at = made_at,
		.state = stream->parts[PART_STATE],
		.memory = memory,
		.desc = key_desc_create(columns, STATE_KEYS, columns->natts - STATE_KEYS),
		.known = rbt_create(sizeof(KnownKey), compare_known, NULL, allocate_known, NULL, call)};
	MemoryContextSwitchTo(caller);
	table_end(&table);
	call->has_notes =
		state_least_due(stream, notes_of_kind(NOTE_LAST_READ), SnapshotSelf) <= made_at;
	return call;
}

static int64
read_note(const LastReadCall *call, Key key)
{
	Table table = table_begin(call->state, false);
	Cursor *cursor = state_cursor(table.relation, SnapshotSelf);
	int64 last = TIME_MIN;

	state_seek(cursor, key, true, call->made_at, call->made_at);
	while (cursor_next(cursor, ForwardScanDirection))
	{
		if (DatumGetInt64(cursor->row->tts_values[STATE_WATERMARK_ID]) ==
			note_id_of_kind(NOTE_LAST_READ))
			last = state_row_position(cursor->row).minor;
	}
	cursor_close(cursor);
	table_end(&table);
	return last;
}

/* A repair asks for every row of the history. So keys are remembered, in as much memory as a hash table gets. */
static int64
look_up(LastReadCall *call, Key key)
{
	KnownKey sought = {.key = key};
	const KnownKey *known = (KnownKey *) rbt_find(call->known, &sought.node);
	MemoryContext caller;
	bool is_new;

	if (known != NULL)
		return known->last;
	sought.last = read_note(call, key);
	if (MemoryContextMemAllocated(call->memory, false) >= get_hash_memory_limit())
		return sought.last;
	caller = MemoryContextSwitchTo(call->memory);
	sought.key = key_copy(call->desc, key);
	(void) rbt_insert(call->known, &sought.node, &is_new);
	MemoryContextSwitchTo(caller);
	return sought.last;
}

/*
 * last_read(spans, made_at, until, key...): the least time if the key had no row yet. If a restore has left
 * out the state, and so the notes, "until" stands for all keys.
 */
Datum
windowing_last_read(PG_FUNCTION_ARGS)
{
	LastReadCall *call = fcinfo->flinfo->fn_extra;
	Datum values[FUNC_MAX_ARGS];
	bool isnull[FUNC_MAX_ARGS];

	if (PG_ARGISNULL(ARG_SPANS) || PG_ARGISNULL(ARG_MADE_AT) || PG_ARGISNULL(ARG_UNTIL))
		PG_RETURN_NULL();
	if (call == NULL)
		call = fcinfo->flinfo->fn_extra = begin_calls(fcinfo);
	if (call->spans != PG_GETARG_OID(ARG_SPANS) || call->made_at != PG_GETARG_INT64(ARG_MADE_AT))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("spans and made_at must be the same for all rows"),
				errhint("Only the query of a recording calls last_read()."));
	if (!call->has_notes)
		PG_RETURN_DATUM(PG_GETARG_DATUM(ARG_UNTIL));

	for (int i = ARG_KEY; i < PG_NARGS(); i++)
	{
		values[i - ARG_KEY] = PG_GETARG_DATUM(i);
		isnull[i - ARG_KEY] = PG_ARGISNULL(i);
	}
	PG_RETURN_INT64(look_up(call, (Key){values, isnull}));
}
