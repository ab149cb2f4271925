/*
 * ddl.c
 *		The event triggers: finds the streams that a command concerns.
 *
 * A command can reach a table that it does not name, through a cascade or a parent. So between
 * its start and its end, the object access hook notes each relation that changes. The trigger at
 * the start has loaded the library by then, so nothing need be preloaded.
 *
 * A pass takes its stream's lock and then its tables'. A command must do the same, or the two
 * could deadlock, so the streams that it names are locked at its start.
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
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/catalog/dump_copy.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/recording.h"
#include "stream/ddl/relations.h"
#include "stream/pass/pass.h"

PG_FUNCTION_INFO_V1(windowing_before_ddl);
PG_FUNCTION_INFO_V1(windowing_after_ddl);

/* A command that has started and not ended. One may run others. */
typedef struct Command
{
	struct Command *outer;
	const Node *statement;
	SubTransactionId level;
	bool drops;
	List *changed;	/* relations, with repeats */
	List *parents;	/* that have gained or lost a child */
	List *triggers; /* that were created */
	List *recaptures;
	Oid range_function; /* of the view that it alters */
} Command;

static Command *current; /* in TopTransactionContext */
static object_access_hook_type previous_hook;

static void
note(List **list, Oid object)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	*list = lappend_oid(*list, object);
	MemoryContextSwitchTo(caller);
}

/* The hook runs before an object is dropped, so an index or a trigger still has its table. */
static void
note_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *argument)
{
	if (previous_hook != NULL)
		previous_hook(access, catalog, object, column, argument);
	if (current == NULL)
		return;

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
		note(&current->parents, ((ObjectAccessPostAlter *) argument)->auxiliary_id);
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

/* The server will refuse a user who does not own the relation, who must hold nothing up till then. */
static Oid
owned_relation(const RangeVar *name)
{
	Oid relation = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

	return OidIsValid(relation) && object_ownercheck(RelationRelationId, relation, GetUserId())
			   ? relation
			   : InvalidOid;
}

static Stream *
lock_for_change(Oid result)
{
	Stream *stream = stream_lock(result, true, NULL);

	if (stream != NULL)
		pass_refuse_reentry(stream);
	return stream;
}

/* The streams that read a table, or a partition or child of it. */
static List *
readers_of(Oid table)
{
	List *family = OidIsValid(table) ? find_all_inheritors(table, NoLock, NULL) : NIL;
	List *results = NIL;
	ListCell *lc;

	foreach(lc, family != NIL ? catalog_list_all(NULL) : NIL)
	{
		const Stream *stream = lfirst(lc);

		if (list_member_oid(family, stream->parts[PART_SOURCE]))
			results = lappend_oid(results, stream->parts[PART_RESULT]);
	}
	return results;
}

static void
lock_streams_of(Oid relation, bool readers_too)
{
	Stream *stream = lock_for_change(stream_find(relation));
	ListCell *lc;

	foreach(lc, readers_too ? readers_of(relation) : NIL)
		(void) lock_for_change(lfirst_oid(lc));
	if (stream == NULL)
		return;
	stream_lock_readers(stream);

	/* A query locks a recording's view before its spans. */
	if (OidIsValid(stream->parts[PART_RECORDING]))
		LockRelationOid(stream->parts[PART_RECORDING], AccessExclusiveLock);
}

static bool
has_subcommand(const Node *statement, AlterTableType type)
{
	ListCell *lc;

	foreach(lc, IsA(statement, AlterTableStmt) ? ((AlterTableStmt *) statement)->cmds : NIL)
	{
		if (lfirst_node(AlterTableCmd, lc)->subtype == type)
			return true;
	}
	return false;
}

static bool
renames_column(const Node *statement)
{
	return IsA(statement, RenameStmt) &&
		   (((RenameStmt *) statement)->renameType == OBJECT_COLUMN ||
			((RenameStmt *) statement)->renameType == OBJECT_ATTRIBUTE);
}

/* ALTER INDEX may rename a table too. */
static bool
renames_table(const Node *statement)
{
	return IsA(statement, RenameStmt) && (((RenameStmt *) statement)->renameType == OBJECT_TABLE ||
										  ((RenameStmt *) statement)->renameType == OBJECT_VIEW ||
										  ((RenameStmt *) statement)->renameType == OBJECT_INDEX);
}

static Aspect
changed_aspect(const Node *statement)
{
	if (renames_table(statement))
		return ASPECT_NAME;
	if (IsA(statement, AlterObjectSchemaStmt))
		return ASPECT_SCHEMA;
	return has_subcommand(statement, AT_ChangeOwner) ? ASPECT_OWNER : ASPECT_NONE;
}

/* For a statement that changes an aspect. NULL if it is not about a relation. */
static const RangeVar *
altered_name(const Node *statement)
{
	if (IsA(statement, RenameStmt))
		return ((RenameStmt *) statement)->relation;
	if (IsA(statement, AlterObjectSchemaStmt))
		return ((AlterObjectSchemaStmt *) statement)->relation;
	return ((AlterTableStmt *) statement)->relation;
}

/* Returns the recaptures that it has begun. */
static List *
before_alter_table(AlterTableStmt *statement)
{
	Oid relation = owned_relation(statement->relation);
	List *recaptures = NIL;
	ListCell *lc;

	if (has_subcommand((Node *) statement, AT_ChangeOwner))
		lock_streams_of(relation, false);
	if (!has_subcommand((Node *) statement, AT_DropColumn) &&
		!has_subcommand((Node *) statement, AT_AlterColumnType))
		return NIL;

	foreach(lc, readers_of(relation))
	{
		Recapture *recapture = recapture_begin(lfirst_oid(lc), statement);

		if (recapture != NULL)
			recaptures = lappend(recaptures, recapture);
	}
	return recaptures;
}

static void
before_drop(const DropStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->objects)
	{
		ListCell *item;
		Oid schema;

		if (statement->removeType == OBJECT_TABLE || statement->removeType == OBJECT_VIEW)
			lock_streams_of(owned_relation(makeRangeVarFromNameList(lfirst(lc))),
							statement->behavior == DROP_CASCADE);
		if (statement->removeType == OBJECT_VIEW && statement->behavior == DROP_RESTRICT &&
			!restore_is_this_session())
			recording_drop_function(owned_relation(makeRangeVarFromNameList(lfirst(lc))));
		if (statement->removeType != OBJECT_SCHEMA || statement->behavior != DROP_CASCADE)
			continue;

		schema = get_namespace_oid(strVal(lfirst(lc)), true);
		if (!OidIsValid(schema) || !compat_owns_schema(schema, GetUserId()))
			continue;
		foreach(item, catalog_list_all(NULL))
		{
			const Oid *parts = ((Stream *) lfirst(item))->parts;

			if (get_rel_namespace(parts[PART_RESULT]) == schema ||
				get_rel_namespace(parts[PART_SOURCE]) == schema)
				(void) lock_for_change(parts[PART_RESULT]);
		}
	}
}

/* A restored stream has lost its ties, and our relations would stand in the way of its source. */
static void
before_drop_owned(const DropOwnedStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->roles)
	{
		Oid role = get_rolespec_oid(lfirst(lc), true);
		ListCell *item;

		if (!OidIsValid(role) || !has_privs_of_role(GetUserId(), role))
			continue;
		foreach(item, catalog_list_all(NULL))
		{
			Stream *stream = lfirst(item);

			if (stream_has_part(stream, PART_RESULT) && stream_owner(stream) == role &&
				(stream = lock_for_change(stream->parts[PART_RESULT])) != NULL)
				relations_tie_to_result(stream);
		}
	}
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
	if (renames_table(statement) || renames_column(statement) ||
		IsA(statement, AlterObjectSchemaStmt))
		lock_streams_of(owned_relation(altered_name(statement)), true);
	else if (IsA(statement, AlterTableStmt))
		command.recaptures = before_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, DropStmt))
		before_drop((DropStmt *) statement);
	else if (IsA(statement, DropOwnedStmt))
		before_drop_owned((DropOwnedStmt *) statement);

	if (changed_aspect(statement) != ASPECT_NONE)
		command.range_function = recording_find_function(owned_relation(altered_name(statement)));

	caller = MemoryContextSwitchTo(TopTransactionContext);
	command.recaptures = list_copy(command.recaptures);
	current = palloc(sizeof(Command));
	*current = command;
	MemoryContextSwitchTo(caller);
	PG_RETURN_VOID();
}

static bool
has_changed(const Command *command, const Stream *stream, Part part)
{
	return OidIsValid(stream->parts[part]) &&
		   list_member_oid(command->changed, stream->parts[part]);
}

static bool
has_part_among(const Stream *stream, const List *relations)
{
	for (int part = 0; part < PART_COUNT; part++)
	{
		if (OidIsValid(stream->parts[part]) && list_member_oid(relations, stream->parts[part]))
			return true;
	}
	return false;
}

static void
follow_change(const Command *command, const Stream *unlocked)
{
	const Node *statement = command->statement;
	Oid result = unlocked->parts[PART_RESULT];
	Aspect changed = changed_aspect(statement);
	Stream *stream;

	if (renames_column(statement) && has_changed(command, unlocked, PART_SOURCE) &&
		(stream = lock_for_change(result)) != NULL)
		follow_source_columns(stream);

	if (changed != ASPECT_NONE && has_changed(command, unlocked, PART_RECORDING))
		recording_alter_spans(stream_lock_as_owner(result), changed);
	else if (!has_changed(command, unlocked, PART_RESULT))
		return;

	if (renames_column(statement))
		follow_result_column(lock_for_change(result), ((RenameStmt *) statement)->subname,
							 ((RenameStmt *) statement)->newname);
	else if (changed == ASPECT_NAME)
		follow_name(lock_for_change(result));
	else if (changed == ASPECT_SCHEMA)
		follow_schema(lock_for_change(result));
	else if (changed == ASPECT_OWNER)
	{
		stream = lock_for_change(result);
		follow_owner(stream);
		recording_follow_owner(stream);
	}
}

/* These reach the partitions of the table that they name, or may name a partition of a source. */
static bool
switches_triggers(const Node *statement)
{
	static const AlterTableType types[] = {
		AT_EnableTrig,	   AT_EnableReplicaTrig, AT_DisableTrig,	AT_EnableTrigAll,
		AT_DisableTrigAll, AT_EnableTrigUser,	 AT_DisableTrigUser};

	for (size_t i = 0; i < lengthof(types); i++)
	{
		if (has_subcommand(statement, types[i]))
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
	return list_make3_oid(parts[PART_RESULT], parts[PART_LATE], parts[PART_CHANGES]);
}

/* Of the streams that have one of these relations, whose names may have changed. */
static void
update_dump_copies(const List *relations)
{
	ListCell *lc;

	CommandCounterIncrement();
	foreach(lc, relations != NIL ? catalog_list_all(NULL) : NIL)
	{
		const Stream *stream = lfirst(lc);

		if (has_part_among(stream, relations) && !dump_copy_is_current(stream) &&
			(stream = stream_lock(stream->parts[PART_RESULT], true, NULL)) != NULL)
			dump_copy_write(stream);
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
		const Oid *parts = ((Stream *) lfirst(lc))->parts;

		for (int part = 0; part < PART_COUNT; part++)
		{
			if (OidIsValid(parts[part]) && get_rel_namespace(parts[part]) == schema)
				relations = lappend_oid(relations, parts[part]);
		}
	}
	update_dump_copies(relations);
}

static void
after_command(const Command *command)
{
	Node *statement = (Node *) command->statement;
	bool renames = renames_table(statement) || IsA(statement, AlterObjectSchemaStmt);
	List *renamed = renames ? list_copy(command->changed) : NIL;
	ListCell *lc;

	foreach(lc, command->triggers)
		protect_from_new_trigger(lfirst_oid(lc));
	foreach(lc, command->recaptures)
		recapture_end(lfirst(lc));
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
		recording_alter_function(command->range_function, changed_aspect(statement));
	if (command->drops && !restore_is_this_session())
		drop_broken_streams();
	foreach(lc, catalog_list_all(NULL))
	{
		const Stream *stream = lfirst(lc);

		if (list_member_oid(command->parents, stream->parts[PART_SOURCE]))
			protect_source(stream);
		if (!has_part_among(stream, command->changed) ||
			(command->drops && drop_follow(stream, statement)))
			continue;
		follow_change(command, stream);
		if ((command->drops || renames_column(statement)) && !restore_is_this_session())
			protect_parts(stream);
		if (renames)
			renamed = list_concat(renamed, followers(command, stream));
	}
	update_dump_copies(renamed);
}

Datum
windowing_after_ddl(PG_FUNCTION_ARGS)
{
	Node *statement = statement_of(fcinfo);
	Command *command = current;

	/* One that commits as it goes, as CONCURRENTLY does, is no longer there. */
	while (command != NULL && command->statement != statement)
		command = command->outer;
	if (statement == NULL || command == NULL)
		PG_RETURN_VOID();

	/* What we now do ourselves needs no following. */
	current = NULL;
	PG_TRY();
	{
		after_command(command);
	}
	PG_FINALLY();
	{
		current = command->outer;
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}
