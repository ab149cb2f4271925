/*
 * trigger.c
 *		The functions that a source's triggers call.
 *
 * The work is done in a trigger's WHEN clause, which then says that the trigger need not fire. So
 * no event is queued, which would cost memory for each row until the statement ends. It also lets the server map the columns onto each partition, follow renames, and
 * refuse to drop what the stream reads.
 *
 * Anyone may call these functions, so they check that the call is from such a clause, on the
 * stream's own source.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/capture/delete_header.h"
#include "stream/capture/move.h"
#include "stream/capture/trigger.h"
#include "stream/capture/whole_table.h"
#include "stream/catalog/restore.h"
#include "support/managed.h"
#include "support/trim.h"

#define KNOWN_TABLES 64

PG_FUNCTION_INFO_V1(windowing_capture);
PG_FUNCTION_INFO_V1(windowing_capture_old);
PG_FUNCTION_INFO_V1(windowing_capture_update);
PG_FUNCTION_INFO_V1(windowing_capture_delete);
PG_FUNCTION_INFO_V1(windowing_capture_trigger);

/* Caches which inbox a table feeds. To read the catalog for each INSERT would slow small ones. */
typedef struct KnownTable
{
	Oid table;
	Oid address;
	Oid result;
	Oid inbox;
	Oid hypertable; /* if the table is a chunk */
} KnownTable;

static KnownTable known_tables[KNOWN_TABLES];

/* From capture_old() to the call that it is an argument of. Nothing else runs between the two. */
static const NullableDatum *old_row;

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
 * Its inbox is InvalidOid if the stream is not in the catalog, as when only its source was restored. Also for a
 * chunk that has been detached, and for a table that Citus has taken over: writers must not fail there.
 */
static KnownTable
find_inbox(Oid address, Oid table)
{
	static bool watching;
	KnownTable *known = &known_tables[(table * 31 + address) % KNOWN_TABLES];
	Stream *stream;

	if (known->table == table && known->address == address)
		return *known;

	if (!watching)
		CacheRegisterRelcacheCallback(forget_tables, (Datum) 0);
	watching = true;

	stream = sources_find_addressed(address);
	if (stream == NULL)
		return (KnownTable){0};
	if (belongs_to_source(table, stream->parts[PART_SOURCE]))
		*known =
			(KnownTable){table, address, stream->parts[PART_RESULT], stream->parts[PART_INBOX]};
	else if (managed_hypertable_of(table) == stream->parts[PART_SOURCE])
	{
		/* The library may not have been loaded when the chunk was made. */
		trigger_complete_chunk(table);
		*known = (KnownTable){table, address, stream->parts[PART_RESULT], stream->parts[PART_INBOX],
							  stream->parts[PART_SOURCE]};
	}
	else if (managed_is_hypertable(stream->parts[PART_SOURCE]) || managed_table_kind(table) != NULL)
		*known = (KnownTable){table, address};
	else
		report_misuse();
	return *known;
}

/* The caller has yet to set the table, "may_move" and the memory. */
void
trigger_begin_call(const CaptureClause *clause, CaptureCall *call)
{
	ListCell *lc;

	*call = (CaptureCall){
		.event = clause->event, .address = clause->address, .has_old = clause->has_old};
	foreach(lc, clause->columns)
	{
		call->types[call->ncolumns++] = exprType(lfirst(lc));
		call->has_documents |= exprType(lfirst(lc)) == JSONBOID;
	}
	for (int i = 0; call->event == CAPTURE_UPDATE && i < call->ncolumns; i++)
	{
		bool by_value;

		get_typlenbyval(call->types[i], &call->lengths[i], &by_value);
		if (by_value)
			call->lengths[i] = 0;
	}
}

static pg_noinline void
prepare_call(CaptureCall *call)
{
	KnownTable known = find_inbox(call->address, call->table);

	if (OidIsValid(known.inbox) && !restore_brings_old_rows(known.result, call->table) &&
		!(OidIsValid(known.hypertable) && managed_is_migrating(known.hypertable)))
	{
		MemoryContext caller = MemoryContextSwitchTo(call->memory);

		call->site = capture_site(known.result, known.inbox, call->types, call->ncolumns);
		MemoryContextSwitchTo(caller);
		if (call->event == CAPTURE_DELETE)
		{
			call->deleted = delete_header_make();
			call->deleted.is_packed = !call->may_move; /* see capture_replace */
		}
	}
	call->prepared = true;
}

static inline bool
is_wanted(CaptureCall *call)
{
	if (unlikely(!call->prepared))
		prepare_call(call);
	return call->site != NULL;
}

/* A queue's row may be gone before a pass lists it, and the late table is then all that is left of it. */
static bool
is_queue(Oid address)
{
	const Stream *stream = sources_find_addressed(address);

	return stream != NULL && option_given(&stream->options, OPTION_PURGE_AFTER) &&
		   option_microseconds(&stream->options, OPTION_PURGE_AFTER) == 0;
}

static void
read_outlines(CaptureCall *call)
{
	const CaptureTrigger *trigger =
		is_queue(call->address) ? NULL : trigger_find(call->table, call->address, CAPTURE_INSERT);
	MemoryContext caller = MemoryContextSwitchTo(call->memory);

	call->outlines = palloc0(call->ncolumns * sizeof(Jsonb *));
	if (trigger != NULL && trigger->outlines != NULL &&
		list_length(trigger->columns) == call->ncolumns)
	{
		for (int i = 0; i < call->ncolumns; i++)
		{
			if (trigger->outlines[i] != NULL)
				call->outlines[i] = DatumGetJsonbP(
					DirectFunctionCall1(jsonb_in, CStringGetDatum(trigger->outlines[i])));
		}
	}
	MemoryContextSwitchTo(caller);
}

/* A copy of a row, whose wide documents have only the members that the stream reads. */
static pg_noinline const NullableDatum *
trim_documents(CaptureCall *call, const NullableDatum *row)
{
	NullableDatum *trimmed = palloc(call->ncolumns * sizeof(NullableDatum));

	for (int i = 0; i < call->ncolumns; i++)
	{
		trimmed[i] = row[i];
		if (call->types[i] != JSONBOID || row[i].isnull || !trim_is_wide(row[i].value))
			continue;
		if (call->outlines == NULL)
			read_outlines(call);
		if (call->outlines[i] != NULL)
			trimmed[i].value = trim_abridge(row[i].value, &call->outlines[i]->root);
	}
	return trimmed;
}

static inline const NullableDatum *
trim_row(CaptureCall *call, const NullableDatum *row)
{
	return call->has_documents ? trim_documents(call, row) : row;
}

/* These three take the captured columns of a row. */
void
trigger_capture_insert(CaptureCall *call, const NullableDatum *new)
{
	const Departure *moved;

	if (!is_wanted(call))
		return;
	new = trim_row(call, new);
	moved = move_end(call->address, call->table);
	if (moved == NULL)
		(void) capture_row(call->site, GROUP_INSERTED, new);
	else if (moved->ticket != 0 && !capture_replace(call->site, moved->kind, moved->ticket, new))
	{
		/* After a DELETE, only an insert shows a pass that the row has not been purged. */
		(void) capture_row(call->site, moved->kind == GROUP_REMOVED ? GROUP_ADDED : GROUP_INSERTED,
						   new);
	}
}

/* A value that was not assigned has the same TOAST pointer, so it is not fetched. */
static inline bool
is_same_value(NullableDatum a, NullableDatum b, int length)
{
	if (a.isnull || b.isnull)
		return a.isnull == b.isnull;
	if (length == 0)
		return a.value == b.value;
	return datumIsEqual(a.value, b.value, false, length) ||
		   (length == -1 && datum_image_eq(a.value, b.value, false, length));
}

void
trigger_capture_update(CaptureCall *call, const NullableDatum *old, const NullableDatum *new)
{
	NullableDatum both[2 * FUNC_MAX_ARGS];
	int same = 0;

	while (same < call->ncolumns && is_same_value(old[same], new[same], call->lengths[same]))
		same++;
	if (same == call->ncolumns || !is_wanted(call))
		return;
	old = trim_row(call, old);
	new = trim_row(call, new);
	for (int i = 0; i < call->ncolumns; i++)
	{
		both[i] = old[i];
		both[call->ncolumns + i] = new[i];
	}
	(void) capture_row(call->site, GROUP_OLD, both);
}

void
trigger_capture_delete(CaptureCall *call, const NullableDatum *old, ItemPointer place)
{
	Moved moved = call->may_move ? move_check(call->table, place) : MOVED_NO;
	Departure departure = {call->address, call->table,
						   moved == MOVED_YES ? GROUP_REMOVED : GROUP_DELETED};

	if (call->has_old && is_wanted(call))
	{
		old = trim_row(call, old);
		departure.ticket = moved == MOVED_YES ? capture_row(call->site, GROUP_REMOVED, old)
											  : capture_row_like(call->site, &call->deleted, old);
	}
	if (moved != MOVED_NO)
		move_begin(&departure);
}

/*
 * In a trigger's WHEN clause, OLD and NEW have the varnos of a join's two sides. No other kind of
 * expression has a system column with those, so a query cannot claim that a row came from the source.
 */
static pg_noinline void
begin_sql_call(FunctionCallInfo fcinfo, CaptureEvent event)
{
	FmgrInfo *flinfo = fcinfo->flinfo;
	CaptureClause clause;
	CaptureCall *call;

	if (!trigger_read_clause(flinfo->fn_expr, event, INNER_VAR, OUTER_VAR, &clause))
		report_misuse();
	call = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(CaptureCall));
	trigger_begin_call(&clause, call);
	call->table = PG_GETARG_OID(1);
	call->may_move = event == CAPTURE_DELETE && get_rel_relispartition(call->table);
	call->memory = flinfo->fn_mcxt;

	/*
	 * For the sake of foreign keys, a move between partitions also tests the update triggers of the
	 * partitioned table, on copies of the rows that name no table. We have the move already.
	 */
	call->prepared = !OidIsValid(call->table);
	flinfo->fn_extra = call;
}

/* A trigger's condition is compiled for each statement and each table, and so is fn_extra. */
static inline CaptureCall *
sql_call(FunctionCallInfo fcinfo, CaptureEvent event)
{
	if (fcinfo->flinfo->fn_extra == NULL)
		begin_sql_call(fcinfo, event);
	return fcinfo->flinfo->fn_extra;
}

Datum
windowing_capture(PG_FUNCTION_ARGS)
{
	trigger_capture_insert(sql_call(fcinfo, CAPTURE_INSERT),
						   fcinfo->args + FIRST_CAPTURED_ARGUMENT);
	PG_RETURN_BOOL(false);
}

Datum
windowing_capture_old(PG_FUNCTION_ARGS)
{
	old_row = fcinfo->args + FIRST_CAPTURED_ARGUMENT;
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

Datum
windowing_capture_update(PG_FUNCTION_ARGS)
{
	trigger_capture_update(sql_call(fcinfo, CAPTURE_UPDATE), old_row,
						   fcinfo->args + FIRST_CAPTURED_ARGUMENT);
	PG_RETURN_BOOL(false);
}

Datum
windowing_capture_delete(PG_FUNCTION_ARGS)
{
	trigger_capture_delete(sql_call(fcinfo, CAPTURE_DELETE), old_row,
						   (ItemPointer) PG_GETARG_POINTER(2));
	PG_RETURN_BOOL(false);
}

/* Only the trigger for TRUNCATE ever fires. See trigger_add_truncate. */
Datum
windowing_capture_trigger(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		report_misuse();
	if (TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event) && TRIGGER_FIRED_BEFORE(trigger->tg_event))
		whole_table_purge(whole_table_foresee_purges(RelationGetRelid(trigger->tg_relation)));
	return PointerGetDatum(trigger->tg_trigtuple);
}
