/*
 * triggers.c
 *		Creates and drops the capture triggers.
 *
 * The server copies a source's row triggers to each partition, but not those for TRUNCATE. So that
 * one is added and removed here, as streams and partitions come and go. All are enabled ALWAYS, to
 * fire under logical replication too. A hypertable's chunks get their row triggers from us, and from
 * TimescaleDB if they are made later.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/catalog/stream.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/triggers.h"
#include "stream/step/source_scan.h"
#include "support/lock_wait.h"
#include "support/managed.h"

PG_FUNCTION_INFO_V1(windowing_update_triggers);

/* What a stream's row triggers are made from. */
typedef struct TriggerSet
{
	Oid address;
	Oid source;
	const char *inbox;	 /* its name */
	const List *columns; /* Vars */
	bool follows_changes;
	AttrNumber time;	  /* of the source, or InvalidAttrNumber */
	const List *outlines; /* as in Definition, or NIL */
} TriggerSet;

static void
drop_trigger(Oid trigger)
{
	ObjectAddress address;

	ObjectAddressSet(address, TriggerRelationId, trigger);
	performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/* For a table and all its partitions or chunks. The command that has changed their row triggers has locked them. */
void
triggers_adjust_truncate(Oid table)
{
	ListCell *lc;

	foreach(lc, managed_is_divided(table) ? find_all_inheritors(table, NoLock, NULL)
										  : list_make1_oid(table))
	{
		const CaptureTrigger *trigger = trigger_find(lfirst_oid(lc), InvalidOid, CAPTURE_TRUNCATE);

		if (trigger != NULL && !trigger_needs_truncate(lfirst_oid(lc)))
			drop_trigger(trigger->oid);
		trigger_add_truncate(lfirst_oid(lc));
	}
}

/* Before a restore creates a trigger. A partition that it has attached to a live source has ours. */
void
triggers_make_way(Oid table, const char *name)
{
	const CaptureTrigger *trigger = trigger_find(table, InvalidOid, CAPTURE_TRUNCATE);

	if (trigger != NULL && strcmp(trigger->name, name) == 0)
		drop_trigger(trigger->oid);
}

/* The arguments of a capture function for one of the rows, after the first. */
static char *
row_arguments(const TriggerSet *set, const char *row)
{
	StringInfoData arguments;
	ListCell *lc;

	initStringInfo(&arguments);
	appendStringInfo(&arguments, "%s.tableoid", row);
	foreach(lc, set->columns)
		appendStringInfo(
			&arguments, ", %s.%s", row,
			quote_identifier(get_attname(set->source, lfirst_node(Var, lc)->varattno, false)));
	return arguments.data;
}

/* See FOLLOWS_CHANGES. */
static const char *
insert_arguments(const TriggerSet *set)
{
	const char *follows = set->follows_changes ? FOLLOWS_CHANGES : FOLLOWS_INSERTS;
	const char *outlines = "";
	int time = 0;
	ListCell *lc;

	foreach(lc, set->follows_changes ? set->columns : NIL)
	{
		if (lfirst_node(Var, lc)->varattno == set->time)
			time = foreach_current_index(lc) + 1;
	}
	foreach(lc, set->outlines)
	{
		if (lfirst(lc) != NULL)
			outlines =
				psprintf("%s, %d, %s", outlines, foreach_current_index(lc) + 1,
						 quote_literal_cstr(sql_value_text(JSONBOID, PointerGetDatum(lfirst(lc)))));
	}
	return time > 0 || outlines[0] != '\0' ? psprintf("%s, %d%s", follows, time, outlines)
										   : follows;
}

/* It replaces the one that is there, which unlike a drop does not lock readers out. */
static void
create_row_trigger(const TriggerSet *set, CaptureEvent event, const char *condition)
{
	List *tables = managed_is_hypertable(set->source)
					   ? find_all_inheritors(set->source, NoLock, NULL)
					   : list_make1_oid(set->source);
	ListCell *lc;
	static const char *const events[] = {
		[CAPTURE_INSERT] = "INSERT", [CAPTURE_DELETE] = "DELETE", [CAPTURE_UPDATE] = "UPDATE"};

	foreach(lc, tables)
	{
		Oid table = lfirst_oid(lc);
		const CaptureTrigger *old = trigger_find(table, set->address, event);

		trigger_create(
			table,
			psprintf("CREATE %s TRIGGER %s AFTER %s ON %s FOR EACH ROW WHEN (windowing.%s) "
					 "EXECUTE FUNCTION windowing.capture_trigger(%s)",
					 old != NULL ? "OR REPLACE" : "",
					 quote_identifier(old != NULL ? old->name : trigger_name(set->inbox, event)),
					 events[event], sql_relation_name(table), condition,
					 event == CAPTURE_INSERT ? insert_arguments(set) : ""));
	}
}

static void
create_set(const TriggerSet *set)
{
	char *address = psprintf("%s::regclass", quote_literal_cstr(sql_relation_name(set->address)));
	char *new = row_arguments(set, "NEW");
	char *old = psprintf("windowing.capture_old(%s, %s)", address, row_arguments(set, "OLD"));

	create_row_trigger(set, CAPTURE_INSERT, psprintf("capture(%s, %s)", address, new));
	if (set->follows_changes)
		create_row_trigger(set, CAPTURE_UPDATE, psprintf("capture_update(%s, %s)", old, new));

	/* COPY may write a hypertable's rows compressed, and past the triggers, unless it has at least two. */
	if (set->follows_changes || managed_is_divided(set->source))
		create_row_trigger(set, CAPTURE_DELETE,
						   psprintf("capture_delete(%s, OLD.tableoid, OLD.ctid)",
									set->follows_changes ? old : address));
	triggers_adjust_truncate(set->source);
}

/*
 * TimescaleDB copies a trigger to a new chunk by parsing it as the hypertable's owner, in a writer's
 * transaction. That role may have no right to the result's schema, but all have to the inbox's.
 */
static Oid
choose_address(const Stream *stream)
{
	const CaptureTrigger *old = trigger_of_source(stream);

	if (old != NULL)
		return old->address;
	return stream->parts[stream->source > 0 || managed_is_hypertable(stream->parts[PART_SOURCE])
							 ? PART_INBOX
							 : PART_RESULT];
}

/* The caller has locked the source against writers. */
void
triggers_create(const Stream *stream, const Definition *definition)
{
	create_set(&(TriggerSet){choose_address(stream), stream->parts[PART_SOURCE],
							 get_rel_name(stream->parts[PART_INBOX]), definition->captured_vars,
							 definition->timing == TIMING_EVENT,
							 source_scan_time_column(definition), definition->outlines});
}

/* Would the triggers of these two say the same about the time and the documents? Only "a" need be loaded. */
bool
triggers_have_same_arguments(const Definition *a, const Definition *b)
{
	ListCell *lc;

	foreach(lc, a->captured_vars)
	{
		if (!outline_equal(outline_find(a, lfirst(lc)), outline_find(b, lfirst(lc))))
			return false;
	}
	return a->timing == b->timing && source_scan_time_column(a) == source_scan_time_column(b);
}

/* The source that a stream is turned to, and its former chunks. The result is for triggers_adjust_all. */
List *
triggers_tables(const Stream *stream)
{
	List *tables = list_make1_oid(stream->parts[PART_SOURCE]);
	ListCell *lc;

	foreach(lc, stream_triggers(stream))
	{
		Oid table = trigger_table(lfirst_oid(lc));

		if (!has_superclass(table))
			tables = list_append_unique_oid(tables, table);
	}
	return tables;
}

void
triggers_adjust_all(const List *tables)
{
	ListCell *lc;

	foreach(lc, tables)
		triggers_adjust_truncate(lfirst_oid(lc));
}

void
triggers_drop(const Stream *stream)
{
	List *tables = triggers_tables(stream);
	ListCell *lc;

	foreach(lc, stream_triggers(stream))
		drop_trigger(lfirst_oid(lc));
	triggers_adjust_all(tables);
}

/*
 * Brings the triggers that version 0.1.0 made for a source up to date, once a restore has made all of
 * them. A parallel one may not have loaded the catalog yet. Then all changes are captured, which a
 * stream that follows only inserts ignores.
 */
void
triggers_update_outdated(Oid table)
{
	ListCell *lc;

	foreach(lc, trigger_list(table))
	{
		const CaptureTrigger *trigger = lfirst(lc);
		const Stream *stream;

		if (!trigger->is_outdated || trigger->is_clone ||
			(get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE &&
			 trigger_find(table, trigger->address, CAPTURE_DELETE) == NULL))
			continue;
		lock_wait_take_table(table, ShareRowExclusiveLock);
		stream = sources_find_addressed(trigger->address);
		if (stream != NULL && stream_can_run(stream))
		{
			triggers_create(stream, definition_load(stream));
			relations_tie_to_result(stream);
		}
		else
			create_set(
				&(TriggerSet){trigger->address, table, trigger->name, trigger->columns, true});
	}
}

static void
update_all(void *argument)
{
	ListCell *lc;

	foreach(lc, catalog_list_all(NULL))
		triggers_update_outdated(((Stream *) lfirst(lc))->parts[PART_SOURCE]);
}

/* Only the script of ALTER EXTENSION UPDATE has this function. */
Datum
windowing_update_triggers(PG_FUNCTION_ARGS)
{
	lock_wait_retry(GIVE_WAY_IF_BLOCKED, update_all, NULL);
	PG_RETURN_VOID();
}
