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

#include "access/sysattr.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/capture/move.h"
#include "stream/capture/trigger.h"
#include "stream/catalog/restore.h"
#include "support/managed.h"

#define KNOWN_TABLES 64

PG_FUNCTION_INFO_V1(windowing_capture);
PG_FUNCTION_INFO_V1(windowing_capture_delete);
PG_FUNCTION_INFO_V1(windowing_capture_trigger);

/* Caches which inbox a table feeds. To read the catalog for each INSERT would slow small ones. */
typedef struct KnownTable
{
	Oid table;
	Oid result;
	Oid inbox;
} KnownTable;

static KnownTable known_tables[KNOWN_TABLES];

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
 * Is the call's second argument NEW.tableoid or OLD.tableoid in a trigger's WHEN clause? "row" is
 * the varno that stands for NEW or OLD there. No other kind of expression has a system column with
 * that varno, so a query cannot claim that a row came from the source.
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

/*
 * Is this the source or one of its partitions? One that is being detached concurrently counts until
 * the command ends: it keeps the trigger until then, and older transactions still route rows to it.
 */
static bool
belongs_to_source(Oid table, Oid source)
{
	while (table != source && get_rel_relispartition(table))
		table = get_partition_parent(table, true);
	return table == source;
}

/*
 * InvalidOid if the stream is not in the catalog, as when only its source was restored. Also for a
 * chunk that got our trigger from a source that has become a hypertable: there the stream's passes
 * fail, but writers must not.
 */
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
	if (belongs_to_source(table, stream->parts[PART_SOURCE]))
		*known = (KnownTable){table, result, stream->parts[PART_INBOX]};
	else if (managed_table_kind(table) != NULL)
		*known = (KnownTable){table, result, InvalidOid};
	else
		report_misuse();
	return known->inbox;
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
	if (call->site != NULL && !move_ends_with_insert(call->result, call->table))
		capture_row(call->site, GROUP_INSERTED, values);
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

	move_note_delete(PG_GETARG_OID(0), PG_GETARG_OID(1), (ItemPointer) PG_GETARG_POINTER(2));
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
