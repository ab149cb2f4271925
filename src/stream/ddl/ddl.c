/*
 * ddl.c
 *		The event triggers: finds the streams that a command concerns.
 *
 * A command can reach a table that it does not name, through a cascade or a parent. So between
 * its start and its end, the object access hook notes each relation that changes. The trigger at
 * the start has loaded the library by then, so nothing need be preloaded.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/capture/whole_table.h"
#include "stream/catalog/dump_copy.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/catalog/version.h"
#include "stream/ddl/command.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/recording.h"
#include "stream/ddl/triggers.h"
#include "stream/migrate/distribute.h"
#include "support/lock_wait.h"
#include "support/managed.h"

PG_FUNCTION_INFO_V1(windowing_before_ddl);
PG_FUNCTION_INFO_V1(windowing_after_ddl);

static Command *current; /* in TopTransactionContext */
static object_access_hook_type previous_hook;

static void
note(List **list, Oid object)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	*list = lappend_oid(*list, object);
	MemoryContextSwitchTo(caller);
}

/*
 * In the hook for a change of parent. A table that is being attached is not yet a partition, and one
 * that is being detached still is. DETACH CONCURRENTLY has been forgotten by now.
 */
static bool
is_being_detached(Oid table)
{
	return (current == NULL || command_detachment(current->statement) != NULL) &&
		   get_rel_relispartition(table) && has_superclass(table);
}

static void
note_dropped_partition(Oid partition)
{
	List *purges = whole_table_foresee_purges(partition);
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	current->purges = list_concat(current->purges, purges);
	MemoryContextSwitchTo(caller);
}

/* The hook runs before an object is dropped, so an index or a trigger still has its table. */
static void
note_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (previous_hook != NULL)
		previous_hook(access, catalog, object, column, argument);
	if (catalog == InheritsRelationId && access == OAT_POST_ALTER && is_being_detached(object))
		whole_table_detach(object);

	/* PostgreSQL 15 allows a foreign table no trigger for this, and a chunk or its compressed rows may lack one. */
	if (access == OAT_TRUNCATE)
		whole_table_purge(whole_table_foresee_purges(
			get_rel_relkind(object) == RELKIND_FOREIGN_TABLE ? object
															 : managed_chunk_stored_in(object)));
	if (catalog == TriggerRelationId && access == OAT_POST_CREATE && managed_has_timescale())
	{
		CommandCounterIncrement();
		trigger_complete_chunk(trigger_table(object));
	}
	if (catalog == TriggerRelationId && access == OAT_POST_CREATE && managed_has_citus() &&
		((ObjectAccessPostCreate *) argument)->is_internal)
	{
		CommandCounterIncrement();
		if (managed_is_citus_table(trigger_table(object)))
			distribute_check(trigger_table(object));
	}
	if (current == NULL)
		return;

	if (catalog == RelationRelationId && access == OAT_DROP && column == 0 &&
		get_rel_relispartition(object))
		note_dropped_partition(object);
	current->drops |= access == OAT_DROP;
	if (catalog == RelationRelationId && access == OAT_DROP &&
		get_rel_relkind(object) == RELKIND_INDEX)
		note(&current->changed, IndexGetRelation(object, true));
	else if (catalog == RelationRelationId && (access == OAT_DROP || access == OAT_POST_ALTER))
		note(&current->changed, object);
	else if (catalog == TriggerRelationId && (access == OAT_DROP || access == OAT_POST_ALTER))
		note(&current->changed, trigger_table(object));
	else if (catalog == TriggerRelationId && access == OAT_POST_CREATE &&
			 IsA(current->statement, CreateTrigStmt))
		note(&current->triggers, object);
	else if (catalog == InheritsRelationId && access == OAT_POST_ALTER)
	{
		note(&current->parents, ((ObjectAccessPostAlter *) argument)->auxiliary_id);
		note(&current->children, object);
	}
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	current = NULL;
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId level, SubTransactionId parent,
						void *argument)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && current != NULL && current->level >= level)
		current = current->outer;
}

void
ddl_init(void)
{
	previous_hook = object_access_hook;
	object_access_hook = note_access;
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}

/* The command, or NULL if it can be no concern of a stream's. */
static Node *
statement_of(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function must be called as an event trigger"));
	if (IsBinaryUpgrade || !catalog_exists())
		return NULL;
	return ((EventTriggerData *) fcinfo->context)->parsetree;
}

Datum
windowing_before_ddl(PG_FUNCTION_ARGS)
{
	Node *statement = statement_of(fcinfo);
	Command command = {current, statement, GetCurrentSubTransactionId()};
	MemoryContext caller;

	if (statement == NULL)
		PG_RETURN_VOID();

	protect_from_statement(statement);
	command_prepare(&command);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	command.widenings = list_copy(command.widenings);
	command.recaptures = list_copy(command.recaptures);
	command.view_readers = list_copy(command.view_readers);
	current = palloc(sizeof(Command));
	*current = command;
	MemoryContextSwitchTo(caller);
	PG_RETURN_VOID();
}

static bool
has_changed(const Command *command, const Stream *stream, Part part)
{
	for (int source = 0; OidIsValid(stream->parts[part]) && source < stream->nsources; source++)
	{
		if (list_member_oid(command->changed, catalog_source_part(stream, source, part)))
			return true;
	}
	return false;
}

static bool
has_part_among(const Stream *stream, const List *relations)
{
	ListCell *lc;

	foreach(lc, stream_relations(stream))
	{
		if (list_member_oid(relations, lfirst_oid(lc)))
			return true;
	}
	return false;
}

static void
follow_change(const Command *command, const Stream *unlocked)
{
	const Node *statement = command->statement;
	Oid result = unlocked->parts[PART_RESULT];
	Aspect changed = command_changed_aspect(statement);
	Stream *stream;

	if (command_renames_column(statement) && has_changed(command, unlocked, PART_SOURCE) &&
		(stream = command_lock_stream(result)) != NULL)
		follow_source_columns(stream);

	if (changed != ASPECT_NONE && has_changed(command, unlocked, PART_RECORDING))
		recording_alter_spans(stream_lock_as_owner(result), changed);
	else if (!has_changed(command, unlocked, PART_RESULT))
		return;

	if (command_renames_column(statement))
		follow_result_column(command_lock_stream(result), ((RenameStmt *) statement)->subname,
							 ((RenameStmt *) statement)->newname);
	else if (changed == ASPECT_NAME)
		follow_name(command_lock_stream(result));
	else if (changed == ASPECT_SCHEMA)
		follow_schema(command_lock_stream(result));
	else if (changed == ASPECT_OWNER)
	{
		stream = command_lock_stream(result);
		follow_owner(stream);
		recording_follow_owner(stream);
	}
}

/* Does it enable or disable triggers? ENABLE ALWAYS is left out: that is how ours must be. */
static bool
switches_triggers(const Node *statement)
{
	static const AlterTableType types[] = {
		AT_EnableTrig,	   AT_EnableReplicaTrig, AT_DisableTrig,	AT_EnableTrigAll,
		AT_DisableTrigAll, AT_EnableTrigUser,	 AT_DisableTrigUser};

	for (size_t i = 0; i < lengthof(types); i++)
	{
		if (command_has_subcommand(statement, types[i]))
			return true;
	}
	return false;
}

/* The relations that may have followed a change of name or schema. Other streams may read them. */
static List *
followers(const Command *command, const Stream *stream)
{
	const Oid *parts = stream->parts;

	if (!has_changed(command, stream, PART_RESULT) && !has_changed(command, stream, PART_RECORDING))
		return NIL;
	return list_make4_oid(parts[PART_RESULT], parts[PART_LATE], parts[PART_CHANGES],
						  parts[PART_LEDGER]);
}

/* These relations may have new names, which the dump copies of their streams must have too. */
static void
update_dump_copies(const List *relations)
{
	ListCell *lc;

	CommandCounterIncrement();
	foreach(lc, relations != NIL ? catalog_list_all(NULL) : NIL)
	{
		const Stream *stream = lfirst(lc);

		if (has_part_among(stream, relations) && !catalog_dump_copy_is_current(stream) &&
			(stream = stream_lock(stream->parts[PART_RESULT], true, NULL)) != NULL)
			catalog_write_dump_copy(stream);
	}
}

/* A dump copy names each relation with its schema. */
static void
after_schema_rename(const char *name)
{
	List *relations = NIL;
	Oid schema;
	ListCell *lc;

	CommandCounterIncrement();
	schema = get_namespace_oid(name, false);
	foreach(lc, catalog_list_all(NULL))
	{
		ListCell *part;

		foreach(part, stream_relations(lfirst(lc)))
		{
			if (get_rel_namespace(lfirst_oid(part)) == schema)
				relations = lappend_oid(relations, lfirst_oid(part));
		}
	}
	update_dump_copies(relations);
}

static void
follow_partitions(const Command *command)
{
	ListCell *lc;

	CommandCounterIncrement();
	whole_table_purge(command->purges);
	foreach(lc, command->children)
	{
		if (!get_rel_relispartition(lfirst_oid(lc)))
			continue;
		triggers_adjust_truncate(lfirst_oid(lc));
		if (command_has_subcommand(command->statement, AT_AttachPartition))
			whole_table_attach(lfirst_oid(lc));
	}
}

static void
after_command(void *argument)
{
	const Command *command = argument;
	Node *statement = (Node *) command->statement;
	bool renames = command_renames_table(statement) || IsA(statement, AlterObjectSchemaStmt);
	List *renamed = renames ? list_copy(command->changed) : NIL;
	ListCell *lc;

	foreach(lc, command->triggers)
		protect_from_new_trigger(lfirst_oid(lc));
	if (command->triggers != NIL && version_is_current())
		triggers_update_outdated(trigger_table(linitial_oid(command->triggers)));
	if (IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_TRIGGER &&
		!restore_is_this_session())
		protect_dropped_triggers(command->changed);
	follow_partitions(command);
	protect_view_readers(command->view_readers);
	widen_queries(command->widenings);
	if (command_has_subcommand(statement, AT_AlterColumnType))
		protect_row_types(command->changed);
	foreach(lc, command->recaptures)
		recapture_end(lfirst(lc));
	widen_end(command->widenings);
	if (switches_triggers(statement))
	{
		protect_triggers_enabled(command->changed);
		restore_keep_catalog_triggers(command->changed);
	}
	if (IsA(statement, IndexStmt) && restore_is_this_session())
		dump_copy_revive(RangeVarGetRelid(((IndexStmt *) statement)->relation, NoLock, true));
	if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_SCHEMA)
		after_schema_rename(((RenameStmt *) statement)->newname);
	if (command->changed == NIL && command->parents == NIL)
		return;

	if (OidIsValid(command->range_function))
		recording_alter_function(command->range_function, command_changed_aspect(statement));
	if (command->drops && !restore_is_this_session())
		drop_broken_streams();
	foreach(lc, catalog_list_all(NULL))
	{
		const Stream *stream = lfirst(lc);

		foreach_source(side, stream)
		{
			if (list_member_oid(command->parents, side->parts[PART_SOURCE]))
				protect_source(side);
		}
		if (!has_part_among(stream, command->changed) ||
			(command->drops && drop_follow(stream, statement)))
			continue;
		follow_change(command, stream);
		if ((command->drops || command_renames_column(statement)) && !restore_is_this_session())
			protect_parts(stream);
		if (renames)
			renamed = list_concat(renamed, followers(command, stream));
	}
	if (!restore_is_this_session())
		command_hooks.after_change(command);
	update_dump_copies(renamed);
}

static void
retry_after_command(void *command)
{
	lock_wait_retry(GIVE_WAY_IF_BLOCKED, after_command, command);
}

Datum
windowing_after_ddl(PG_FUNCTION_ARGS)
{
	Node *statement = statement_of(fcinfo);
	Command *command = current;

	if (statement != NULL && command_detachment(statement) != NULL)
		triggers_adjust_truncate(
			RangeVarGetRelid(command_detachment(statement)->name, NoLock, true));

	/* A command that commits as it goes, as CONCURRENTLY does, has been forgotten by now. */
	while (command != NULL && command->statement != statement)
		command = command->outer;
	if (statement == NULL || command == NULL)
		PG_RETURN_VOID();

	/* The hook must not note the changes that we now make ourselves. */
	current = NULL;
	PG_TRY();
	{
		/* The command's own locks cannot be given back, so a deadlock over them must fail it. */
		lock_wait_watch(retry_after_command, command);
	}
	PG_FINALLY();
	{
		current = command->outer;
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}
