/*
 * trigger_catalog.c
 *		Finds and changes the capture triggers in pg_trigger.
 *
 * A trigger is ours by what its condition calls, since its name may be changed, and a dump keeps
 * no other mark. Nothing here locks a source against its writers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/catalog/trigger_catalog.h"
#include "support/nodes.h"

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

static bool
is_capture_call(const Node *node)
{
	return IsA(node, FuncExpr) &&
		   (((const FuncExpr *) node)->funcid == internal_function("capture") ||
			((const FuncExpr *) node)->funcid == internal_function("capture_delete"));
}

static bool
has_capture_call(Node *node, void *context)
{
	return node != NULL &&
		   (is_capture_call(node) || expression_tree_walker(node, has_capture_call, context));
}

/* Is this all as relations.c makes it: a call on the stream's OID and on plain columns? */
static bool
is_well_formed(Form_pg_trigger form, Node *condition)
{
	FuncExpr *call = (FuncExpr *) condition;
	ListCell *lc;

	if (!is_capture_call(condition) || !IsA(linitial(call->args), Const) ||
		form->tgfoid != internal_function("capture_trigger") ||
		form->tgtype != (TRIGGER_TYPE_ROW | TRIGGER_TYPE_AFTER |
						 (call->funcid == internal_function("capture") ? TRIGGER_TYPE_INSERT
																	   : TRIGGER_TYPE_DELETE)))
		return false;
	for_each_from(lc, call->args, 1)
	{
		if (!IsA(lfirst(lc), Var))
			return false;
	}
	return true;
}

static CaptureTrigger *
read_row(Relation triggers, HeapTuple tuple)
{
	Form_pg_trigger form = (Form_pg_trigger) GETSTRUCT(tuple);
	bool isnull;
	Datum tree = heap_getattr(tuple, Anum_pg_trigger_tgqual, RelationGetDescr(triggers), &isnull);
	Node *condition = isnull ? NULL : stringToNode(TextDatumGetCString(tree));
	CaptureTrigger *trigger;

	if (!has_capture_call(condition, NULL))
		return NULL;

	trigger = palloc(sizeof(CaptureTrigger));
	*trigger = (CaptureTrigger){.oid = form->oid,
								.name = NameStr(form->tgname),
								.table = form->tgrelid,
								.enabled = form->tgenabled,
								.on_insert = TRIGGER_FOR_INSERT(form->tgtype) != 0,
								.is_clone = OidIsValid(form->tgparentid),
								.is_well_formed = is_well_formed(form, condition)};
	if (trigger->is_well_formed)
		trigger->result =
			DatumGetObjectId(linitial_node(Const, ((FuncExpr *) condition)->args)->constvalue);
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

/* The caller has locked the table against writers. */
void
trigger_enable_always(const CaptureTrigger *trigger)
{
	update_row(trigger, trigger->name, TRIGGER_FIRES_ALWAYS);
}

/*
 * Names the triggers after the stream's relations again. A name only sets the order in which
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
			char *name = get_rel_name(stream->parts[trigger->on_insert ? PART_INBOX : PART_STATE]);

			if (trigger->result == stream->parts[PART_RESULT] &&
				!OidIsValid(get_trigger_oid(trigger->table, name, true)))
				update_row(trigger, name, trigger->enabled);
		}
	}
}
