/*
 * trigger.c
 *		The functions that a source's triggers call.
 *
 * The work is done in a trigger's WHEN clause, which then says that the trigger need not fire. So
 * no event is queued, which would cost memory for each row until the statement ends, and no row is
 * fetched again. It also lets the server map the columns onto each partition, follow renames, and
 * refuse to drop what the stream reads.
 *
 * Anyone may call these functions, so they check that the call is from such a clause, on the
 * stream's own source.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "commands/trigger.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/capture/trigger.h"
#include "stream/catalog/restore.h"

#define KNOWN_TABLES 64

PG_FUNCTION_INFO_V1(windowing_capture);
PG_FUNCTION_INFO_V1(windowing_capture_delete);
PG_FUNCTION_INFO_V1(windowing_capture_trigger);

/* A table that was found to feed a stream. Single-row inserts could not afford to look each time. */
typedef struct KnownTable
{
	Oid table;
	Oid result;
	Oid inbox;
} KnownTable;

static KnownTable known_tables[KNOWN_TABLES];

/*
 * A stream that is about to see the insert half of an UPDATE that moves a row. That half may never
 * come: the row may leave the source, or a trigger may call it off. So a move is kept in the memory
 * that the executor resets before its next row, and ends with it.
 */
typedef struct Move
{
	dlist_node node;
	Oid result; /* InvalidOid once the insert has come */
	MemoryContext row_memory;
	MemoryContextCallback end;
} Move;

static dlist_head moves = DLIST_STATIC_INIT(moves);

static void
forget_tables(Datum argument, Oid relid)
{
	for (int i = 0; i < KNOWN_TABLES; i++)
	{
		KnownTable *known = &known_tables[i];

		if (!OidIsValid(relid) || relid == known->table || relid == known->inbox)
			*known = (KnownTable){0};
	}
}

static void
report_misuse(void)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("only a stream's own triggers can capture rows for it"),
			errhint("Insert into the stream's source instead."));
}

/*
 * "row" is OUTER_VAR for NEW and INNER_VAR for OLD: in any other kind of expression, such a Var is
 * never a system column, so this tableoid cannot be forged.
 */
bool
trigger_call_is_genuine(const FuncExpr *call, int row)
{
	const Var *table;

	if (call == NULL || !IsA(call, FuncExpr) || list_length(call->args) < FIRST_CAPTURED_ARGUMENT)
		return false;
	table = lsecond(call->args);
	return IsA(linitial(call->args), Const) && !linitial_node(Const, call->args)->constisnull &&
		   IsA(table, Var) && table->varno == row && table->varattno == TableOidAttributeNumber;
}

static void
check_call(FunctionCallInfo fcinfo, int row)
{
	if (!trigger_call_is_genuine((FuncExpr *) fcinfo->flinfo->fn_expr, row))
		report_misuse();
}

/* InvalidOid if the stream is not in the catalog, as when only its source was restored. */
static Oid
find_inbox(Oid result, Oid table)
{
	static bool watching;
	KnownTable *known = &known_tables[(table * 31 + result) % KNOWN_TABLES];
	Stream *stream;

	if (known->table == table && known->result == result)
		return known->inbox;

	if (!watching)
		CacheRegisterRelcacheCallback(forget_tables, (Datum) 0);
	watching = true;

	stream = catalog_read_definition(result, NULL);
	if (stream == NULL)
		return InvalidOid;
	if (table != stream->parts[PART_SOURCE] &&
		!list_member_oid(get_rel_relispartition(table) ? get_partition_ancestors(table) : NIL,
						 stream->parts[PART_SOURCE]))
		report_misuse();

	*known = (KnownTable){table, result, stream->parts[PART_INBOX]};
	return known->inbox;
}

static void
forget_move(void *move)
{
	dlist_delete(&((Move *) move)->node);
}

static void
begin_move(Oid result)
{
	Move *move = palloc(sizeof(Move));

	*move =
		(Move){.result = result, .row_memory = CurrentMemoryContext, .end = {forget_move, move}};
	dlist_push_head(&moves, &move->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &move->end);
}

/* Is this insert the second half of a move? Statements that run in between have other memory. */
static bool
ends_a_move(Oid result)
{
	dlist_iter each;

	dlist_foreach(each, &moves)
	{
		Move *move = dlist_container(Move, node, each.cur);

		if (move->result == result && move->row_memory == CurrentMemoryContext)
		{
			move->result = InvalidOid;
			return true;
		}
	}
	return false;
}

/* The expression must be genuine. The caller has yet to set the table and the memory. */
void
trigger_read_call(const FuncExpr *expression, CaptureCall *call)
{
	ListCell *lc;

	*call = (CaptureCall){.result =
							  DatumGetObjectId(linitial_node(Const, expression->args)->constvalue)};
	for_each_from(lc, expression->args, FIRST_CAPTURED_ARGUMENT)
		call->types[call->ncolumns++] = exprType(lfirst(lc));
}

static pg_noinline void
prepare_call(CaptureCall *call)
{
	Oid inbox = find_inbox(call->result, call->table);

	if (OidIsValid(inbox) && !restore_brings_old_rows(call->result, call->table))
	{
		MemoryContext caller = MemoryContextSwitchTo(call->memory);

		call->site = capture_site(call->result, inbox, call->types, call->ncolumns);
		MemoryContextSwitchTo(caller);
	}
	call->prepared = true;
}

/* Takes the captured columns of a row that has been inserted. */
void
trigger_capture(CaptureCall *call, const NullableDatum *values)
{
	if (!call->prepared)
		prepare_call(call);
	if (call->site != NULL && !ends_a_move(call->result))
		capture_row(call->site, values);
}

/* A trigger's condition is compiled for each statement and each table, and so is fn_extra. */
Datum
windowing_capture(PG_FUNCTION_ARGS)
{
	FmgrInfo *flinfo = fcinfo->flinfo;

	if (flinfo->fn_extra == NULL)
	{
		CaptureCall *call;

		check_call(fcinfo, OUTER_VAR);
		call = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(CaptureCall));
		trigger_read_call((FuncExpr *) flinfo->fn_expr, call);
		call->table = PG_GETARG_OID(1);
		call->memory = flinfo->fn_mcxt;
		flinfo->fn_extra = call;
	}

	trigger_capture(flinfo->fn_extra, fcinfo->args + FIRST_CAPTURED_ARGUMENT);
	PG_RETURN_BOOL(false);
}

static bool
has_moved(Oid relid, ItemPointer place)
{
	Relation relation = table_open(relid, NoLock);
	HeapTupleData tuple = {.t_self = *place};
	Buffer buffer;
	bool moved = false;

	if (relation->rd_rel->relam == HEAP_TABLE_AM_OID &&
		heap_fetch(relation, SnapshotAny, &tuple, &buffer, false))
	{
		moved = HeapTupleHeaderIndicatesMovedPartitions(tuple.t_data);
		ReleaseBuffer(buffer);
	}
	table_close(relation, NoLock);
	return moved;
}

/*
 * capture_delete(stream, OLD.tableoid, OLD.ctid), on a partitioned source. An UPDATE that moves a
 * row to another partition fires the triggers of a delete and an insert. That row is not new.
 */
Datum
windowing_capture_delete(PG_FUNCTION_ARGS)
{
	Var *place;

	check_call(fcinfo, INNER_VAR);
	if (!OidIsValid(find_inbox(PG_GETARG_OID(0), PG_GETARG_OID(1))))
		PG_RETURN_BOOL(false);
	place = lthird(castNode(FuncExpr, fcinfo->flinfo->fn_expr)->args);
	if (!IsA(place, Var) || place->varattno != SelfItemPointerAttributeNumber)
		report_misuse();

	if (has_moved(PG_GETARG_OID(1), (ItemPointer) PG_GETARG_POINTER(2)))
		begin_move(PG_GETARG_OID(0));
	PG_RETURN_BOOL(false);
}

/* A trigger must name a function, though ours never fire. */
Datum
windowing_capture_trigger(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		report_misuse();
	return PointerGetDatum(((TriggerData *) fcinfo->context)->tg_trigtuple);
}
