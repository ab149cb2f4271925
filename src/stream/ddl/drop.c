/*
 * drop.c
 *		windowing.drop_stream, and what follows any DROP that takes a part of a stream.
 *
 * A dump does not keep the dependencies between a stream's parts, so the server cannot drop them
 * together. Instead ddl.c calls this file after each DROP.
 *
 * If the result table goes, all goes. If the query can no longer be run, as when its source is
 * dropped with CASCADE, the stream ends, and the tables that hold the user's results stay.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/command.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/locks.h"
#include "stream/ddl/recording.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/triggers.h"
#include "stream/migrate/distribute.h"
#include "stream/pass/pass.h"
#include "support/lock_wait.h"

PG_FUNCTION_INFO_V1(windowing_drop_stream);

static void
add_part(ObjectAddresses *objects, const Stream *stream, Part part)
{
	ObjectAddress address;

	ObjectAddressSet(address, RelationRelationId, stream->parts[part]);
	if (stream_has_part(stream, part))
		add_exact_object_address(&address, objects);
}

/* All that a stream has for one source, but for the late table that users read. */
static void
add_source(ObjectAddresses *objects, const Stream *stream)
{
	ListCell *lc;

	foreach(lc, stream_triggers(stream))
	{
		ObjectAddress address;

		ObjectAddressSet(address, TriggerRelationId, lfirst_oid(lc));
		add_exact_object_address(&address, objects);
	}
	add_part(objects, stream, PART_COLUMN_VIEW);
	add_part(objects, stream, PART_INBOX);
	if (stream->source > 0)
		add_part(objects, stream, PART_LATE);
}

/* For a stream that goes on without the source that it is turned to. The caller has taken the locks. */
void
drop_source(const Stream *stream)
{
	ObjectAddresses *objects = new_object_addresses();
	List *tables = triggers_tables(stream);

	add_source(objects, stream);
	performMultipleDeletions(objects, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	triggers_adjust_all(tables);
}

/* How much of a stream goes. */
typedef enum Extent
{
	DROP_MACHINERY,
	DROP_MACHINERY_AND_VIEW, /* of a recording */
	DROP_ALL
} Extent;

/* Removes what is left of those parts. */
static void
dismantle(const Stream *stream, Extent extent, DropBehavior behavior)
{
	static const Part machinery[] = {PART_QUERY_VIEW, PART_STATE, PART_WATERMARKS, PART_LIVE};
	static const Part results[] = {PART_LATE, PART_CHANGES, PART_LEDGER, PART_RESULT};
	ObjectAddresses *objects = new_object_addresses();
	List *tables = NIL;

	pass_refuse_reentry(stream);
	locks_take_for_drop(stream, extent != DROP_MACHINERY);
	catalog_remove(stream->parts[PART_RESULT]);
	if (extent == DROP_MACHINERY_AND_VIEW)
		command_hooks.leave(stream);
	command_hooks.before_drop();
	if (extent != DROP_MACHINERY && behavior == DROP_RESTRICT &&
		stream_has_part(stream, PART_RECORDING))
		recording_drop_function(stream->parts[PART_RECORDING]);
	foreach_source(side, stream)
	{
		add_source(objects, side);
		tables = list_concat(tables, triggers_tables(side));
	}
	for (size_t i = 0; i < lengthof(machinery); i++)
		add_part(objects, stream, machinery[i]);
	if (extent != DROP_MACHINERY)
		add_part(objects, stream, PART_RECORDING);
	for (size_t i = 0; extent == DROP_ALL && i < lengthof(results); i++)
		add_part(objects, stream, results[i]);

	performMultipleDeletions(objects, behavior, 0);
	CommandCounterIncrement();
	triggers_adjust_all(tables);
	stream_touch(stream->parts[PART_RESULT], true);
}

/* Only its passes feed the streams that read its result, so they end with it. */
static void
end_stream(Stream *stream)
{
	bool has_result = stream_has_part(stream, PART_RESULT);
	ListCell *lc;

	check_stack_depth();
	locks_take_for_drop(stream, !has_result);
	if (has_result)
	{
		logs_leave(stream);
		ereport(
			NOTICE,
			errmsg("stream %s has ended, as something that it reads is gone", stream_name(stream)),
			errdetail("Its results remain, as an ordinary table."));
	}
	dismantle(stream, has_result ? DROP_MACHINERY : DROP_ALL, DROP_CASCADE);

	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
	{
		Stream *below = stream_lock(((Stream *) lfirst(lc))->parts[PART_RESULT], true, NULL);

		if (below != NULL)
			end_stream(below);
	}
}

/* Dismantles the streams that can no longer run. That may take parts of others. */
void
drop_broken_streams(void)
{
	bool again = catalog_exists();

	while (again)
	{
		ListCell *lc;

		again = false;
		foreach(lc, catalog_list_all(NULL))
		{
			Stream *stream = lfirst(lc);

			if (stream_can_run(stream))
				continue;

			/* Another transaction may have dropped it, catalog row and all, since we looked. */
			stream = stream_lock_at_once(stream->parts[PART_RESULT]);
			if (stream == NULL || stream_can_run(stream))
				continue;

			end_stream(stream);
			again = true;
		}
	}
}

/*
 * After a command that has dropped something, and has changed one of a stream's relations. Returns
 * false if the stream is to go on.
 */
bool
drop_follow(const Stream *stream, Node *statement)
{
	Oid result = stream->parts[PART_RESULT];

	/* pg_restore --clean drops each part by name, and would fail on one that we had dropped. */
	if (restore_is_this_session())
	{
		if (!stream_has_part(stream, PART_RESULT))
			catalog_remove(result);
		return true;
	}
	if (!stream_can_run(stream))
		return true;

	/* To its user, a recording is its view. */
	if (OidIsValid(stream->parts[PART_RECORDING]) && !stream_has_part(stream, PART_RECORDING) &&
		IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_VIEW)
	{
		dismantle(stream_stop_as_owner(result), DROP_ALL, ((DropStmt *) statement)->behavior);
		drop_broken_streams();
		return true;
	}
	return false;
}

/* Drops a stream, and those that read its result, but leaves their tables for others to adopt. */
static void
leave_results(Stream *stream, DropBehavior behavior)
{
	ListCell *lc;

	check_stack_depth();
	pass_refuse_reentry(stream);
	locks_take_for_drop(stream, true);
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
		leave_results(catalog_read(((Stream *) lfirst(lc))->parts[PART_RESULT], NULL), behavior);
	stream_require_current(stream);
	logs_leave(stream);
	if (stream_has_part(stream, PART_RESULT))
		relations_drop_index_of_long(stream);
	dismantle(stream, DROP_MACHINERY_AND_VIEW, behavior);
}

static void
drop_stream(void *argument)
{
	FunctionCallInfo fcinfo = argument;
	bool if_exists = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);
	bool cascade = !PG_ARGISNULL(2) && PG_GETARG_BOOL(2);
	bool keep_results = PG_NARGS() > 3 && !PG_ARGISNULL(3) && PG_GETARG_BOOL(3);
	DropBehavior behavior = cascade ? DROP_CASCADE : DROP_RESTRICT;
	RangeVar *name;
	Oid relation;
	Oid result;

	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("name must not be null"),
				errhint("The view windowing.streams lists the streams."));

	name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
	relation = RangeVarGetRelid(name, NoLock, true);
	result = stream_find(relation);
	if (OidIsValid(result))
	{
		Stream *stream = stream_stop_as_owner(result);
		List *readers = cascade ? NIL : catalog_list(PART_SOURCE, result, NULL);

		if (readers != NIL)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop stream %s because stream %s reads its result",
						   stream_name(stream), stream_name(linitial(readers))),
					errhint("Drop that stream first, or use cascade => true."));
		if (keep_results)
			leave_results(stream, behavior);
		else
		{
			distribute_protect_shard(result);
			dismantle(stream, DROP_ALL, behavior);
		}
		drop_broken_streams();
	}
	else if (OidIsValid(relation))
		stream_report_missing(relation);
	else
		ereport(if_exists ? NOTICE : ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				if_exists ? errmsg("stream \"%s\" does not exist, skipping", name->relname)
						  : errmsg("stream \"%s\" does not exist", name->relname),
				if_exists ? 0 : errhint("The view windowing.streams lists the streams."));
}

Datum
windowing_drop_stream(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("drop_stream()");
	lock_wait_retry(GIVE_WAY_IF_BLOCKED, drop_stream, fcinfo);
	PG_RETURN_VOID();
}
