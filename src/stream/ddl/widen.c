/*
 * widen.c
 *		Lets ALTER TABLE widen a column that a stream reads, in its source or in a lookup.
 *
 * Before the command, each such stream is locked, and the view of its query lets go of the column.
 * After it, the stream follows in stages:
 *
 *	1. The query is parsed again, and so finds the functions and the aggregates of the new type.
 *	2. The triggers, the inbox and the late table follow, if it is a source's column (recapture.c).
 *	3. The stored state is converted. No row is read again, so it does not matter which are purged.
 *	4. The result and its logs are altered, with their views.
 *
 * The last stage is an ALTER TABLE like any other, so the streams that read the result follow in the
 * same way. They may be among those that follow the first command, so all take each stage together.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/command.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/locks.h"
#include "stream/ddl/recording.h"
#include "stream/ddl/relations.h"
#include "stream/inspect/policies.h"
#include "stream/migrate/cast.h"
#include "stream/migrate/stored.h"
#include "stream/migrate/distribute.h"
#include "stream/migrate/retype.h"
#include "stream/pass/pass.h"
#include "stream/state/watermark_set.h"
#include "support/depend.h"

/* In a memory context that lasts as long as the transaction. */
typedef struct Widening
{
	Execution *old;
	char *query;
} Widening;

/* A view that follows a result's columns, while those are altered. */
typedef struct Follower
{
	Oid view;
	char *query;
	Oid function; /* its range function, if it has one */
} Follower;

static void
say_which_stream(void *name)
{
	errcontext("while stream %s follows the change of type", (const char *) name);
}

/* Our own views that read one of these columns of the result. Those of users do not follow. */
static List *
find_followers(const Stream *stream, const List *columns)
{
	List *views = NIL;
	ListCell *lc;
	ListCell *view;

	foreach(lc, columns)
	{
		foreach(view, retype_find_views(stream->parts[PART_RESULT], (AttrNumber) lfirst_int(lc)))
		{
			if (policies_is_view_of(stream, lfirst_oid(view)))
				views = list_append_unique_oid(views, lfirst_oid(view));
		}
	}
	return views;
}

/* All that may have to change, so that nothing is waited for once writers are locked out. */
void
widen_lock_relations(const Stream *stream)
{
	Oid result = stream->parts[PART_RESULT];
	ListCell *lc;

	check_stack_depth();
	if (OidIsValid(stream->parts[PART_RECORDING]))
	{
		foreach(lc, find_followers(stream, list_make1_int(get_attnum(result, "during"))))
			LockRelationOid(lfirst_oid(lc), AccessExclusiveLock);
	}
	locks_take_results(stream);
	locks_take_part(stream, PART_QUERY_VIEW);
	locks_take_part(stream, PART_STATE);
	locks_take_part(stream, PART_WATERMARKS);
	foreach(lc, catalog_list(PART_SOURCE, result, NULL))
		widen_lock_relations(lfirst(lc));
}

/* Does a stream read the column of this name, in one of these tables? */
static bool
reads_column(const Stream *stream, const List *tables, const char *name)
{
	ListCell *lc;

	foreach(lc, tables)
	{
		Oid table = lfirst_oid(lc);
		AttrNumber column = get_attnum(table, name);
		List *views = column > 0 ? retype_find_views(table, column) : NIL;

		if (list_member_oid(views, stream->parts[PART_QUERY_VIEW]) ||
			(list_member_oid(views, stream->parts[PART_COLUMN_VIEW]) &&
			 bms_is_member(column, recapture_needed_attributes(stream))))
			return true;
	}
	return false;
}

/* The subcommands that change the type of a column that a stream reads. */
static List *
find_changes(const Stream *stream, const List *tables, const AlterTableStmt *statement)
{
	List *changes = NIL;
	ListCell *lc;

	foreach(lc, statement->cmds)
	{
		AlterTableCmd *command = lfirst(lc);

		if (command->subtype == AT_AlterColumnType && reads_column(stream, tables, command->name))
			changes = lappend(changes, command);
	}
	return changes;
}

static Widening *
remember(Oid result)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurTransactionContext, "windowing widening", ALLOCSET_DEFAULT_SIZES));
	Widening *widening = palloc(sizeof(Widening));
	Stream *stream = catalog_read(result, NULL);
	Identity user = stream_become_owner(stream);

	widening->old = execution_create(stream, false);
	widening->query = retype_query_text(retype_view_query(stream->parts[PART_QUERY_VIEW]));
	sql_return_to(user);
	MemoryContextSwitchTo(caller);
	return widening;
}

/* NULL if the stream has nothing to do with the statement after all. */
static Widening *
begin_for_stream(Oid result, const List *tables, const AlterTableStmt *statement)
{
	Stream *stream = stream_lock(result, true, NULL);
	List *changes =
		stream != NULL && stream_is_whole(stream) ? find_changes(stream, tables, statement) : NIL;
	Widening *widening;
	ListCell *lc;
	ListCell *table;

	if (changes == NIL)
		return NULL;
	foreach(lc, changes)
		protect_column_type(stream, linitial_oid(tables), lfirst(lc));

	pass_refuse_reentry(stream);
	locks_take_cascades(stream);
	widen_lock_relations(stream);
	widening = remember(result);
	foreach(lc, changes)
	{
		foreach(table, tables)
			retype_release_column(
				stream->parts[PART_QUERY_VIEW], lfirst_oid(table),
				get_attnum(lfirst_oid(table), lfirst_node(AlterTableCmd, lc)->name));
	}
	return widening;
}

/* Before an ALTER TABLE by the table's owner. Returns a Widening for each stream that must follow. */
List *
widen_begin(Oid table, const AlterTableStmt *statement)
{
	List *tables = OidIsValid(table) ? find_all_inheritors(table, NoLock, NULL) : NIL;
	List *widenings = NIL;
	ListCell *lc;

	foreach(lc, catalog_list_all(NULL))
	{
		const Stream *stream = lfirst(lc);
		Widening *widening = NULL;

		if (stream_can_run(stream) && find_changes(stream, tables, statement) != NIL)
			widening = begin_for_stream(stream->parts[PART_RESULT], tables, statement);
		if (widening != NULL)
			widenings = lappend(widenings, widening);
	}
	return widenings;
}

static void
replace_query(Stream *stream, const Widening *widening)
{
	ObjectAddress view = {RelationRelationId, stream->parts[PART_QUERY_VIEW], 0};
	Identity caller = stream_become_owner(stream);
	Query *query;

	/* A function in the command, such as in a USING for another column, may have done this. */
	if (view.objectId != widening->old->stream->parts[PART_QUERY_VIEW])
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("stream %s was given a new query during the command", stream_name(stream)),
				errhint("Make the two changes one after the other."));

	query = protect_widened_query(stream, widening->old->definition, widening->query);

	/* A reader with an older snapshot will miss this view, and so not misread the old state. */
	performDeletion(&view, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	relations_create_query_view(stream, query);
	catalog_write_definition(stream);
	relations_tie_to_result(stream);
	sql_return_to(caller);
}

/* The columns key1, key2... of one of our tables. Only the server's own casts are run. */
static void
retype_keys(const Stream *stream, Part part, TupleDesc keys)
{
	Oid table = stream->parts[part];
	Identity caller = sql_become(catalog_owner());

	for (int i = 0; i < keys->natts; i++)
	{
		Form_pg_attribute key = TupleDescAttr(keys, i);
		char *name = psprintf("key%d", i + 1);
		ValueType old = {get_atttype(table, get_attnum(table, name)), -1};
		ValueType new = {getBaseType(key->atttypid), -1};

		if (old.oid == new.oid)
			continue;
		if (!cast_widens(old, new) || new.oid >= FirstGenbkiObjectId)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a key of stream %s cannot change from %s to %s", stream_name(stream),
						   format_type_be(old.oid), format_type_be(new.oid)),
					stream_hint_at_adoption(stream));
		sql_run("ALTER TABLE %s ALTER %s TYPE %s", sql_relation_name(table), name,
				sql_type_name(new.oid, -1, key_collation(key->attcollation)));
	}
	sql_return_to(caller);
}

/* The stream has its new query. "old" was made for the one before. */
void
widen_state(Stream *stream, const Execution *old)
{
	Identity caller = stream_become_owner(stream);
	Execution *new = execution_create(stream, false);

	stored_convert(old, new);
	retype_keys(stream, PART_STATE, ExecTypeFromExprList(new->definition->spec->keys));
	if (stream->watermark_columns != NIL)
		retype_keys(stream, PART_WATERMARKS, watermark_value_desc(stream, new->definition));
	sql_return_to(caller);
}

/* The numbers of a table's columns whose types are not those of the same names in "wanted". */
static List *
outdated_columns(Oid table, TupleDesc wanted)
{
	List *columns = NIL;

	for (int i = 0; i < wanted->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(wanted, i);
		AttrNumber number = get_attnum(table, NameStr(column->attname));
		ValueType type;
		Oid collation;

		get_atttypetypmodcoll(table, number, &type.oid, &type.typmod, &collation);
		if (type.oid != column->atttypid || type.typmod != column->atttypmod)
			columns = lappend_int(columns, number);
	}
	return columns;
}

/* Gives those of a table's columns these types. It may be InvalidOid. */
void
widen_table(Oid table, TupleDesc wanted)
{
	StringInfoData changes;
	Identity caller;
	ListCell *lc;

	initStringInfo(&changes);
	foreach(lc, OidIsValid(table) ? outdated_columns(table, wanted) : NIL)
	{
		char *name = get_attname(table, (AttrNumber) lfirst_int(lc), false);
		Form_pg_attribute column = TupleDescAttr(wanted, sql_find_column(wanted, name));

		appendStringInfo(&changes, "%sALTER %s TYPE %s", changes.len > 0 ? ", " : "",
						 quote_identifier(name),
						 sql_type_name(column->atttypid, column->atttypmod, column->attcollation));
	}
	if (changes.len == 0)
		return;
	distribute_protect_shard(table);
	caller = sql_become(relation_owner(table));
	sql_run("ALTER TABLE %s %s", sql_relation_name(table), changes.data);
	sql_return_to(caller);
}

static Follower *
release_follower(Oid view, Oid result, const List *columns)
{
	Follower *follower = palloc0(sizeof(Follower));
	ListCell *lc;

	LockRelationOid(view, AccessExclusiveLock);
	follower->view = view;
	follower->query = retype_query_text(retype_view_query(view));
	follower->function = recording_find_function(view);
	if (OidIsValid(follower->function))
		deleteDependencyRecordsFor(ProcedureRelationId, follower->function, true);
	CommandCounterIncrement();
	foreach(lc, columns)
		retype_release_column(view, result, (AttrNumber) lfirst_int(lc));
	return follower;
}

/* Gives the result, its views and its logs the types of the query's columns. */
void
widen_results(const Stream *stream)
{
	Oid result = stream->parts[PART_RESULT];
	TupleDesc wanted = definition_load(stream)->columns;
	List *columns = outdated_columns(result, wanted);
	List *followers = NIL;
	ListCell *lc;

	foreach(lc, find_followers(stream, columns))
		followers = lappend(followers, release_follower(lfirst_oid(lc), result, columns));
	widen_table(result, wanted);
	foreach(lc, followers)
	{
		const Follower *follower = lfirst(lc);

		retype_view(follower->view, follower->query);
		protect_row_types(list_make1_oid(follower->view));
		if (OidIsValid(follower->function))
			recording_renew_function(follower->function);
	}
	foreach_result_log(log)
		widen_table(stream->parts[log->part], wanted);
	command_hooks.widen(stream);
	stream_touch(result, true);
}

static void
convert_state(Stream *stream, const Widening *widening)
{
	widen_state(stream, widening->old);
}

static void
retype_results(Stream *stream, const Widening *widening)
{
	widen_results(stream);
}

static void
take_stage(const List *widenings, void (*stage)(Stream *stream, const Widening *widening))
{
	ListCell *lc;

	foreach(lc, widenings)
	{
		const Widening *widening = lfirst(lc);
		Stream *stream = catalog_read(widening->old->stream->parts[PART_RESULT], NULL);
		ErrorContextCallback context = {error_context_stack, say_which_stream};

		/* The same command may have ended the stream, by a drop with CASCADE. */
		if (stream == NULL || !stream_can_run(stream))
			continue;
		context.arg = stream_name(stream);
		error_context_stack = &context;
		stage(stream, widening);
		error_context_stack = context.previous;
	}
}

/* After the ALTER TABLE, and before recapture_end. */
void
widen_queries(const List *widenings)
{
	take_stage(widenings, replace_query);
}

/* After recapture_end. */
void
widen_end(const List *widenings)
{
	take_stage(widenings, convert_state);
	take_stage(widenings, retype_results);
}
