/*
 * trigger_catalog.c
 *		Finds and changes the capture triggers in pg_trigger.
 *
 * A trigger is ours by what it calls, since its name may be changed, and a dump keeps
 * no other mark. Only to create one locks a table against its writers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/catalog/trigger_catalog.h"
#include "support/managed.h"
#include "support/nodes.h"
#include "support/sql.h"

/* Copies of the rows of pg_trigger with this OID in the first column of an index. */
static List *
find_rows(Relation triggers, Oid index, AttrNumber column, Oid value)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	List *rows = NIL;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(value));
	scan = systable_beginscan(triggers, index, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	return rows;
}

static HeapTuple
find_row(Relation triggers, Oid trigger)
{
	List *rows = find_rows(triggers, TriggerOidIndexId, Anum_pg_trigger_oid, trigger);

	return rows != NIL ? linitial(rows) : NULL;
}

/* InvalidOid if there is no such trigger. */
Oid
trigger_table(Oid trigger)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	HeapTuple tuple = find_row(triggers, trigger);

	table_close(triggers, AccessShareLock);
	return tuple != NULL ? ((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid : InvalidOid;
}

static const struct
{
	const char *label;
	const char *symbol;
	int16 type;
} events[CAPTURE_ROW_EVENTS] = {
	[CAPTURE_INSERT] = {"insert", "windowing_capture", TRIGGER_TYPE_ROW | TRIGGER_TYPE_INSERT},
	[CAPTURE_DELETE] = {"delete", "windowing_capture_delete",
						TRIGGER_TYPE_ROW | TRIGGER_TYPE_DELETE},
	[CAPTURE_UPDATE] = {"update", "windowing_capture_update",
						TRIGGER_TYPE_ROW | TRIGGER_TYPE_UPDATE}};

static bool
is_call_of(const Node *node, const char *symbol)
{
	return IsA(node, FuncExpr) && window_function_is(((const FuncExpr *) node)->funcid, symbol);
}

static bool
has_capture_call(Node *node, void *context)
{
	if (node == NULL)
		return false;
	for (int event = 0; event < CAPTURE_ROW_EVENTS; event++)
	{
		if (is_call_of(node, events[event].symbol))
			return true;
	}
	return is_call_of(node, "windowing_capture_old") ||
		   expression_tree_walker(node, has_capture_call, context);
}

/* Are a call's arguments, after the first, a row's tableoid and then more of its columns? */
static bool
takes_row(const FuncExpr *call, int varno)
{
	ListCell *lc;

	for_each_from(lc, call->args, 1)
	{
		const Var *column = lfirst(lc);

		if (!IsA(column, Var) || column->varno != varno)
			return false;
	}
	return list_length(call->args) >= FIRST_CAPTURED_ARGUMENT &&
		   lsecond_node(Var, call->args)->varattno == TableOidAttributeNumber;
}

static bool
takes_same_columns(const FuncExpr *a, const FuncExpr *b)
{
	for (int i = 1; i < Min(list_length(a->args), list_length(b->args)); i++)
	{
		if (list_nth_node(Var, a->args, i)->varattno != list_nth_node(Var, b->args, i)->varattno)
			return false;
	}
	return list_length(a->args) == list_length(b->args);
}

/*
 * Takes apart a call of the event's function. Returns false unless it is a CaptureClause, with these
 * varnos for OLD and NEW.
 */
bool
trigger_read_clause(const Node *node, CaptureEvent event, int old_varno, int new_varno,
					CaptureClause *clause)
{
	const FuncExpr *call = (const FuncExpr *) node;
	const FuncExpr *inner;
	const Const *stream;
	ListCell *lc;

	if (node == NULL || !IsA(node, FuncExpr) ||
		!takes_row(call, event == CAPTURE_DELETE ? old_varno : new_varno))
		return false;
	inner = event != CAPTURE_INSERT && is_call_of(linitial(call->args), "windowing_capture_old")
				? linitial(call->args)
				: call;
	stream = linitial(inner->args);
	if (!IsA(stream, Const) || stream->constisnull ||
		(inner != call && !takes_row(inner, old_varno)))
		return false;

	*clause = (CaptureClause){event, DatumGetObjectId(stream->constvalue), inner != call};
	if (event != CAPTURE_DELETE || clause->has_old)
		clause->columns = list_copy_tail(inner->args, FIRST_CAPTURED_ARGUMENT);
	foreach(lc, clause->columns)
	{
		if (lfirst_node(Var, lc)->varattno <= 0)
			return false;
	}
	if (event == CAPTURE_DELETE)
		return lthird_node(Var, call->args)->varattno == SelfItemPointerAttributeNumber;
	return event == CAPTURE_INSERT || (clause->has_old && takes_same_columns(call, inner));
}

/* The same, for the condition that pg_trigger has for a trigger of this type. */
bool
trigger_read_stored_clause(const Node *node, int16 type, CaptureClause *clause)
{
	for (int event = 0; event < CAPTURE_ROW_EVENTS; event++)
	{
		if (type == events[event].type && is_call_of(node, events[event].symbol))
			return trigger_read_clause(node, event, PRS2_OLD_VARNO, PRS2_NEW_VARNO, clause);
	}
	return false;
}

static const char *
next_argument(const char *argument)
{
	return argument + strlen(argument) + 1;
}

static void
read_arguments(CaptureTrigger *trigger, Relation triggers, HeapTuple tuple)
{
	int count = ((Form_pg_trigger) GETSTRUCT(tuple))->tgnargs;
	bool isnull;
	const char *first = VARDATA_ANY(DatumGetByteaPP(
		heap_getattr(tuple, Anum_pg_trigger_tgargs, RelationGetDescr(triggers), &isnull)));
	const char *next = count > 1 ? next_argument(first) : "0";
	long time = strtol(next, NULL, 10);

	trigger->is_outdated = count == 0;
	trigger->follows_changes = count > 0 && strcmp(first, FOLLOWS_CHANGES) == 0;
	if (time > 0 && time <= list_length(trigger->columns))
		trigger->time = list_nth(trigger->columns, (int) time - 1);

	for (int i = 2; i + 1 < count; i += 2)
	{
		long column = strtol(next = next_argument(next), NULL, 10);

		next = next_argument(next);
		if (column <= 0 || column > list_length(trigger->columns) ||
			list_nth_node(Var, trigger->columns, (int) column - 1)->vartype != JSONBOID)
			continue;
		if (trigger->outlines == NULL)
			trigger->outlines = palloc0(list_length(trigger->columns) * sizeof(char *));
		trigger->outlines[column - 1] = next;
	}
}

static CaptureTrigger *
read_row(Relation triggers, HeapTuple tuple)
{
	Form_pg_trigger form = (Form_pg_trigger) GETSTRUCT(tuple);
	bool isnull;
	Datum tree = heap_getattr(tuple, Anum_pg_trigger_tgqual, RelationGetDescr(triggers), &isnull);
	Node *condition = isnull ? NULL : stringToNode(TextDatumGetCString(tree));
	bool has_our_function = window_function_is(form->tgfoid, "windowing_capture_trigger");
	bool on_truncate =
		has_our_function &&
		(form->tgtype & ~TRIGGER_TYPE_INSERT) == (TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE) &&
		isnull;
	CaptureClause clause = {CAPTURE_TRUNCATE};
	CaptureTrigger *trigger;

	if (!on_truncate && !has_capture_call(condition, NULL))
		return NULL;

	trigger = palloc(sizeof(CaptureTrigger));
	*trigger = (CaptureTrigger){.oid = form->oid,
								.name = NameStr(form->tgname),
								.table = form->tgrelid,
								.enabled = form->tgenabled,
								.is_clone = OidIsValid(form->tgparentid)};
	trigger->is_well_formed =
		on_truncate || (has_our_function && form->tgattr.dim1 == 0 &&
						trigger_read_stored_clause(condition, form->tgtype, &clause));
	if (!trigger->is_well_formed)
		return trigger;

	trigger->address = clause.address;
	trigger->event = clause.event;
	trigger->columns = clause.columns;
	if (clause.event == CAPTURE_INSERT)
		read_arguments(trigger, triggers, tuple);
	return trigger;
}

/* NULL unless it calls a capture function. */
CaptureTrigger *
trigger_read(Oid oid)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	HeapTuple tuple = find_row(triggers, oid);
	CaptureTrigger *trigger = tuple != NULL ? read_row(triggers, tuple) : NULL;

	table_close(triggers, AccessShareLock);
	return trigger;
}

/* A table's CaptureTriggers, for whatever stream. */
List *
trigger_list(Oid table)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	List *found = NIL;
	ListCell *lc;

	foreach(lc, find_rows(triggers, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid, table))
	{
		CaptureTrigger *trigger = read_row(triggers, lfirst(lc));

		if (trigger != NULL)
			found = lappend(found, trigger);
	}
	table_close(triggers, AccessShareLock);
	return found;
}

/* Or NULL. */
CaptureTrigger *
trigger_find(Oid table, Oid address, CaptureEvent event)
{
	ListCell *lc;

	foreach(lc, trigger_list(table))
	{
		CaptureTrigger *trigger = lfirst(lc);

		if (trigger->is_well_formed && trigger->address == address && trigger->event == event)
			return trigger;
	}
	return NULL;
}

/* The insert trigger of the source that a stream is turned to, or NULL. */
CaptureTrigger *
trigger_of_source(const Stream *stream)
{
	ListCell *lc;

	foreach(lc, trigger_list(stream->parts[PART_SOURCE]))
	{
		CaptureTrigger *trigger = lfirst(lc);

		if (trigger->event == CAPTURE_INSERT && stream_has_address(stream, trigger->address))
			return trigger;
	}
	return NULL;
}

static void
update_row(const CaptureTrigger *trigger, const char *name, char enabled)
{
	Relation triggers = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = find_row(triggers, trigger->oid);
	Form_pg_trigger form;

	if (tuple == NULL)
		elog(ERROR, "could not find trigger %u", trigger->oid);
	form = (Form_pg_trigger) GETSTRUCT(tuple);
	namestrcpy(&form->tgname, name);
	form->tgenabled = enabled;
	CatalogTupleUpdate(triggers, &tuple->t_self, tuple);
	CacheInvalidateRelcacheByRelid(trigger->table);
	table_close(triggers, RowExclusiveLock);
	CommandCounterIncrement();
}

/* The user's right to have a stream has been checked, and need not extend to each partition. */
void
trigger_create(Oid table, const char *sql)
{
	Identity caller = sql_become(catalog_owner());
	Node *statement = linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt;

	(void) CreateTriggerFiringOn(castNode(CreateTrigStmt, statement), sql, table, InvalidOid,
								 InvalidOid, InvalidOid, InvalidOid, InvalidOid, NULL, false, false,
								 TRIGGER_FIRES_ALWAYS);
	CommandCounterIncrement();
	sql_return_to(caller);
}

bool
trigger_needs_truncate(Oid table)
{
	ListCell *lc;

	foreach(lc, get_rel_relkind(table) == RELKIND_RELATION ? trigger_list(table) : NIL)
	{
		if (((CaptureTrigger *) lfirst(lc))->follows_changes)
			return true;
	}
	return false;
}

/*
 * If the table needs that trigger and lacks it. On a hypertable it also fires before an insert, only so that
 * this library is loaded by the time that a chunk is made.
 */
void
trigger_add_truncate(Oid table)
{
	if (trigger_needs_truncate(table) && trigger_find(table, InvalidOid, CAPTURE_TRUNCATE) == NULL)
		trigger_create(table,
					   psprintf("CREATE TRIGGER " TRUNCATE_TRIGGER_NAME " BEFORE TRUNCATE %s ON %s "
								"EXECUTE FUNCTION windowing.capture_trigger()",
								managed_is_hypertable(table) ? "OR INSERT" : "",
								sql_relation_name(table)));
}

/* The caller has locked the table against writers. */
void
trigger_enable_always(const CaptureTrigger *trigger)
{
	update_row(trigger, trigger->name, TRIGGER_FIRES_ALWAYS);
}

/*
 * TimescaleDB's copies of our triggers do not fire in a session whose session_replication_role is "replica",
 * and it does not copy the one for TRUNCATE. This mends a chunk that this transaction has made, and so no other can see.
 */
void
trigger_complete_chunk(Oid table)
{
	Relation chunk;
	bool is_new;
	ListCell *lc;

	if (!OidIsValid(managed_hypertable_of(table)))
		return;
	chunk = table_open(table, NoLock);
	is_new = chunk->rd_createSubid != InvalidSubTransactionId;
	table_close(chunk, NoLock);
	foreach(lc, is_new ? trigger_list(table) : NIL)
	{
		if (((CaptureTrigger *) lfirst(lc))->enabled == TRIGGER_FIRES_ON_ORIGIN)
			trigger_enable_always(lfirst(lc));
	}
	if (is_new)
		trigger_add_truncate(table);
}

/* A row trigger is named after its stream's inbox, whose name is unique in the database. */
char *
trigger_name(const char *inbox, CaptureEvent event)
{
	const char *label = events[event].label;

	if (event == CAPTURE_INSERT)
		return pstrdup(inbox);

	/* It must stay unique if it is cut short. */
	if (strlen(inbox) + 1 + strlen(label) >= NAMEDATALEN)
		label = psprintf("%08x_%s", hash_bytes((const unsigned char *) inbox, (int) strlen(inbox)),
						 label);
	return makeObjectName(inbox, NULL, label);
}

/*
 * Names the triggers after the stream's inbox again. A name only sets the order in which
 * triggers fire, and ours never do, so writers need not wait.
 */
void
trigger_follow_names(const Stream *stream)
{
	Oid source = stream->parts[PART_SOURCE];
	ListCell *lc;

	LockRelationOid(source, ShareUpdateExclusiveLock);
	foreach(lc, find_all_inheritors(source, ShareUpdateExclusiveLock, NULL))
	{
		ListCell *item;

		foreach(item, trigger_list(lfirst_oid(lc)))
		{
			const CaptureTrigger *trigger = lfirst(item);
			char *name;

			if (!stream_has_address(stream, trigger->address))
				continue;
			name = trigger_name(get_rel_name(stream->parts[PART_INBOX]), trigger->event);
			if (!OidIsValid(get_trigger_oid(trigger->table, name, true)))
				update_row(trigger, name, trigger->enabled);
		}
	}
}
