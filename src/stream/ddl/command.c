/*
 * command.c
 *		What streams need done before a DDL command starts.
 *
 * That is mostly to take locks. The command would lock a source and only then let us change the
 * stream's relations, so writers would wait for as long as anyone reads those. So all the locks,
 * the command's own on the source included, are taken here, where they can still be given back.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/capture/whole_table.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/command.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/locks.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/triggers.h"
#include "stream/pass/pass.h"
#include "support/lock_wait.h"

bool
command_has_subcommand(const Node *statement, AlterTableType type)
{
	ListCell *lc;

	foreach(lc, IsA(statement, AlterTableStmt) ? ((AlterTableStmt *) statement)->cmds : NIL)
	{
		if (lfirst_node(AlterTableCmd, lc)->subtype == type)
			return true;
	}
	return false;
}

/* NULL unless it is DETACH PARTITION, which stands alone in its statement. */
const PartitionCmd *
command_detachment(const Node *statement)
{
	if (!command_has_subcommand(statement, AT_DetachPartition) &&
		!command_has_subcommand(statement, AT_DetachPartitionFinalize))
		return NULL;
	return castNode(PartitionCmd,
					linitial_node(AlterTableCmd, ((AlterTableStmt *) statement)->cmds)->def);
}

bool
command_renames_column(const Node *statement)
{
	return IsA(statement, RenameStmt) &&
		   (((RenameStmt *) statement)->renameType == OBJECT_COLUMN ||
			((RenameStmt *) statement)->renameType == OBJECT_ATTRIBUTE);
}

/* ALTER INDEX may rename a table too. */
bool
command_renames_table(const Node *statement)
{
	return IsA(statement, RenameStmt) && (((RenameStmt *) statement)->renameType == OBJECT_TABLE ||
										  ((RenameStmt *) statement)->renameType == OBJECT_VIEW ||
										  ((RenameStmt *) statement)->renameType == OBJECT_INDEX);
}

Aspect
command_changed_aspect(const Node *statement)
{
	if (command_renames_table(statement))
		return ASPECT_NAME;
	if (IsA(statement, AlterObjectSchemaStmt))
		return ASPECT_SCHEMA;
	return command_has_subcommand(statement, AT_ChangeOwner) ? ASPECT_OWNER : ASPECT_NONE;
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

/* Only its owner may alter or drop a relation. Anyone else must not get to lock a stream. */
static Oid
owned_relation(const RangeVar *name)
{
	Oid relation = name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;

	return OidIsValid(relation) && object_ownercheck(RelationRelationId, relation, GetUserId())
			   ? relation
			   : InvalidOid;
}

/* NULL if the stream is gone. */
Stream *
command_lock_stream(Oid result)
{
	Stream *stream = stream_lock(result, true, NULL);

	if (stream != NULL)
		pass_refuse_reentry(stream);
	return stream;
}

/* The streams that follow a table, or a partition or child of it: one for each such source, turned to that. */
static List *
readers_of(Oid table)
{
	List *family = OidIsValid(table) ? find_all_inheritors(table, NoLock, NULL) : NIL;
	List *sides = NIL;
	ListCell *lc;

	foreach(lc, family != NIL ? catalog_list_all(NULL) : NIL)
	{
		foreach_source(side, lfirst(lc))
		{
			if (list_member_oid(family, side->parts[PART_SOURCE]))
				sides = lappend(sides, stream_copy(side));
		}
	}
	return sides;
}

/* If the relation is a stream's result or a recording's view, keeps passes and queries out of it. */
static void
lock_stream_named(Oid relation)
{
	Stream *stream = command_lock_stream(stream_find(relation));

	if (stream == NULL)
		return;
	stream_lock_readers(stream);
	locks_take_part(stream, PART_RECORDING);
}

static void
lock_for_drop(Oid result, bool results_too)
{
	Stream *stream = stream_lock_at_once(result);

	if (stream == NULL)
		return;
	pass_refuse_reentry(stream);
	locks_take_for_drop(stream, results_too);
}

/* Before a relation gets another name or schema, or one of its columns another name. */
static void
before_rename(const Node *statement)
{
	Oid relation = owned_relation(altered_name(statement));
	List *readers = readers_of(relation);
	ListCell *lc;

	lock_stream_named(relation);
	foreach(lc, readers)
	{
		const Stream *stream = command_lock_stream(((Stream *) lfirst(lc))->parts[PART_RESULT]);

		if (stream != NULL && command_renames_column(statement))
		{
			locks_take_part(stream, PART_LATE);
			locks_take_part(stream, PART_COLUMN_VIEW);
		}
	}
	if (readers != NIL && command_renames_column(statement))
		lock_wait_take_table(relation, AccessExclusiveLock);
	else if (readers != NIL)
		LockRelationOid(relation, AccessExclusiveLock);
}

static void
before_alter_table(Command *command, const AlterTableStmt *statement)
{
	Oid relation = owned_relation(statement->relation);
	Oid last = InvalidOid;
	List *readers;
	ListCell *lc;

	command->widenings = command->recaptures = NIL;
	if (command_has_subcommand((Node *) statement, AT_ChangeOwner))
		lock_stream_named(relation);
	if (!command_has_subcommand((Node *) statement, AT_DropColumn) &&
		!command_has_subcommand((Node *) statement, AT_AlterColumnType))
		return;

	command->widenings = widen_begin(relation, statement);
	readers = readers_of(relation);
	foreach(lc, readers)
	{
		const Stream *side = lfirst(lc);
		Recapture *recapture = recapture_begin(side->parts[PART_RESULT], side->source, statement,
											   side->parts[PART_RESULT] == last);

		if (recapture != NULL)
		{
			command->recaptures = lappend(command->recaptures, recapture);
			last = side->parts[PART_RESULT];
		}
	}
	if (readers != NIL || command->widenings != NIL)
		lock_wait_take_table(relation, AccessExclusiveLock);
}

static void
before_drop_relation(const DropStmt *statement, Oid relation)
{
	Oid result = stream_find(relation);
	bool cascades = statement->behavior == DROP_CASCADE;
	ListCell *lc;

	/* Without CASCADE, a recording's view takes its stream along, but a result cannot be dropped. */
	if (OidIsValid(result) && (cascades || result != relation))
		lock_for_drop(result, true);
	else
		lock_stream_named(relation);

	foreach(lc, cascades ? readers_of(relation) : NIL)
		lock_for_drop(((Stream *) lfirst(lc))->parts[PART_RESULT], false);
	if (statement->removeType == OBJECT_VIEW && !cascades && !restore_is_this_session())
		recording_drop_function(relation);
}

static void
before_drop_schema(Oid schema)
{
	ListCell *lc;

	if (!OidIsValid(schema) || !compat_owns_schema(schema, GetUserId()))
		return;
	foreach(lc, catalog_list_all(NULL))
	{
		foreach_source(side, lfirst(lc))
		{
			bool has_result = get_rel_namespace(side->parts[PART_RESULT]) == schema;

			if (has_result || get_rel_namespace(side->parts[PART_SOURCE]) == schema)
				lock_for_drop(side->parts[PART_RESULT], has_result);
		}
	}
}

static void
before_drop_extension(const char *name)
{
	ListCell *lc;

	if (strcmp(name, "windowing") != 0 || !has_privs_of_role(GetUserId(), catalog_owner()))
		return;
	foreach(lc, catalog_list_all(NULL))
		lock_for_drop(((Stream *) lfirst(lc))->parts[PART_RESULT], false);
}

static void
before_drop(const DropStmt *statement)
{
	ObjectType type = statement->removeType;
	ListCell *lc;

	foreach(lc, statement->objects)
	{
		if (type == OBJECT_TABLE || type == OBJECT_VIEW)
			before_drop_relation(statement, owned_relation(makeRangeVarFromNameList(lfirst(lc))));
		else if (type == OBJECT_SCHEMA && statement->behavior == DROP_CASCADE)
			before_drop_schema(get_namespace_oid(strVal(lfirst(lc)), true));
		else if (type == OBJECT_EXTENSION && statement->behavior == DROP_CASCADE)
			before_drop_extension(strVal(lfirst(lc)));
	}
}

/*
 * Our views on a role's source would make DROP OWNED fail, unless they go with the role's result
 * table. A dump does not keep that dependency, so it is made again here.
 */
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

			if (!stream_has_part(stream, PART_RESULT) || stream_owner(stream) != role)
				continue;
			lock_for_drop(stream->parts[PART_RESULT], true);
			stream = catalog_read(stream->parts[PART_RESULT], NULL);
			if (stream != NULL)
				relations_tie_to_result(stream);
		}
	}
}

/*
 * This command commits twice, and the partition's rows are gone for queries after the first time. So
 * the purge is recorded then too, and not only with the rows that writers have added by the end.
 */
static void
before_concurrent_detach(const AlterTableStmt *statement, const PartitionCmd *detachment)
{
	Oid parent = owned_relation(statement->relation);
	Oid partition;

	if (!OidIsValid(parent))
		return;
	LockRelationOid(parent, ShareUpdateExclusiveLock);
	partition = RangeVarGetRelid(detachment->name, NoLock, true);
	if (get_rel_relispartition(partition) && get_partition_parent(partition, true) == parent)
		whole_table_detach(partition);
}

/* The view whose query a statement replaces, or InvalidOid. */
static Oid
replaced_view(const Node *statement)
{
	const ViewStmt *view = (const ViewStmt *) statement;
	const RuleStmt *rule = (const RuleStmt *) statement;
	Oid relation = InvalidOid;

	if (IsA(statement, ViewStmt) && view->replace &&
		view->view->relpersistence != RELPERSISTENCE_TEMP)
		relation = owned_relation(makeRangeVar(
			get_namespace_name(RangeVarGetCreationNamespace(view->view)), view->view->relname, -1));
	else if (IsA(statement, RuleStmt) && rule->replace && rule->event == CMD_SELECT)
		relation = owned_relation(rule->relation);
	return get_rel_relkind(relation) == RELKIND_VIEW ? relation : InvalidOid;
}

static void
prepare(void *argument)
{
	Command *command = argument;
	const Node *statement = command->statement;
	Oid view = replaced_view(statement);

	if ((IsA(statement, DropStmt) || IsA(statement, DropOwnedStmt)) && !restore_is_this_session())
		command_hooks.before_drop();

	if (OidIsValid(view) && !restore_is_this_session())
		command->view_readers = protect_note_view_readers(view);
	else if (command_renames_table(statement) || command_renames_column(statement) ||
			 IsA(statement, AlterObjectSchemaStmt))
		before_rename(statement);
	else if (IsA(statement, AlterTableStmt))
		before_alter_table(command, (AlterTableStmt *) statement);
	else if (IsA(statement, CreateTrigStmt) && restore_is_this_session())
		triggers_make_way(owned_relation(((CreateTrigStmt *) statement)->relation),
						  ((CreateTrigStmt *) statement)->trigname);
	else if (IsA(statement, DropStmt))
		before_drop((DropStmt *) statement);
	else if (IsA(statement, DropOwnedStmt))
		before_drop_owned((DropOwnedStmt *) statement);

	if (command_changed_aspect(statement) != ASPECT_NONE)
		command->range_function = recording_find_function(owned_relation(altered_name(statement)));
}

void
command_prepare(Command *command)
{
	const PartitionCmd *detachment = command_detachment(command->statement);

	lock_wait_retry(GIVE_WAY_IF_BLOCKED, prepare, command);
	if (detachment != NULL && detachment->concurrent)
		before_concurrent_detach((const AlterTableStmt *) command->statement, detachment);
}
