/*
 * stream.c
 *		Who may do what with a stream, and one at a time.
 *
 * A stream's lock is an ExclusiveLock on its query view. Nothing else takes that, it stops no
 * reader, writer or vacuum, and it needs neither WAL nor a transaction id.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stream/schedule.h"
#include "stream/stream.h"
#include "support/nodes.h"
#include "support/table.h"

ScheduleHooks schedule_hooks;

/* The stream whose result table, or whose recording's view, this is. InvalidOid if there is none. */
Oid
stream_find(Oid relation)
{
	List *recordings;

	if (!OidIsValid(relation) || catalog_read_definition(relation, NULL) != NULL)
		return relation;
	recordings = catalog_list(PART_RECORDING, relation, NULL);
	return recordings != NIL ? ((Stream *) linitial(recordings))->parts[PART_RESULT] : InvalidOid;
}

static void
report_no_stream(Oid relation)
{
	char *name = get_rel_name(relation);

	ereport(ERROR, errcode(name != NULL ? ERRCODE_WRONG_OBJECT_TYPE : ERRCODE_UNDEFINED_TABLE),
			name != NULL ? errmsg("\"%s\" is not a stream", name)
						 : errmsg("relation with OID %u does not exist", relation),
			errhint("The view windowing.streams lists the streams."));
}

/* The stream that a function's first argument, a regclass, names. */
Oid
stream_argument(FunctionCallInfo fcinfo)
{
	Oid result;

	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("stream must not be null"),
				errhint("The view windowing.streams lists the streams."));
	result = stream_find(PG_GETARG_OID(0));
	if (!OidIsValid(result))
		report_no_stream(PG_GETARG_OID(0));
	return result;
}

/*
 * Locks a stream until the transaction ends, and reads it as it is then. Returns NULL if it is
 * gone, or if it is busy and "wait" is false.
 */
Stream *
stream_lock(Oid result, bool wait, bool *busy)
{
	Oid locked = InvalidOid;

	for (;;)
	{
		Stream *stream = catalog_read(result, NULL);

		/* A change of the query may have replaced the view while we waited. */
		if (stream == NULL || stream->parts[PART_QUERY_VIEW] == locked)
			return stream;
		locked = stream->parts[PART_QUERY_VIEW];
		if (wait)
			LockRelationOid(locked, ExclusiveLock);
		else if (!ConditionalLockRelationOid(locked, ExclusiveLock))
		{
			*busy = true;
			return NULL;
		}
	}
}

void
stream_require_ownership(Oid result)
{
	if (!object_ownercheck(RelationRelationId, result, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(result));
}

/* After a pass that it cannot see, a transaction would write the same results again. */
void
stream_require_current(const Stream *stream)
{
	if (IsolationUsesXactSnapshot() &&
		catalog_changed_since(stream->parts[PART_RESULT], GetTransactionSnapshot()))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to a concurrent pass of stream %s",
					   stream_name(stream)),
				errhint("Retry the transaction, or use READ COMMITTED."));
}

/* For a call that changes a stream. */
Stream *
stream_lock_as_owner(Oid result)
{
	Stream *stream;

	/* Checked first as well, so that no one can hold up a stream that is not theirs. */
	stream_require_ownership(result);
	stream = stream_lock(result, true, NULL);
	if (stream == NULL)
		report_no_stream(result);
	stream_require_ownership(result);
	stream_require_current(stream);
	return stream;
}

/* The OIDs of the source's triggers that capture rows for a stream. */
List *
stream_triggers(const Stream *stream)
{
	Relation source = table_open(stream->parts[PART_SOURCE], AccessShareLock);
	Oid function = internal_function("capture_trigger");
	List *triggers = NIL;

	for (int i = 0; source->trigdesc != NULL && i < source->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &source->trigdesc->triggers[i];
		FuncExpr *call = trigger->tgfoid == function && trigger->tgqual != NULL
							 ? stringToNode(trigger->tgqual)
							 : NULL;

		if (call != NULL && IsA(call, FuncExpr) && call->args != NIL &&
			IsA(linitial(call->args), Const) &&
			linitial_node(Const, call->args)->constvalue ==
				ObjectIdGetDatum(stream->parts[PART_RESULT]))
			triggers = lappend_oid(triggers, trigger->tgoid);
	}
	table_close(source, NoLock);
	return triggers;
}

/*
 * A restore makes a table's indexes after it has loaded its rows. So each of our tables has an
 * index, and once they all do, nothing that a pass needs is still on its way.
 */
bool
stream_is_whole(const Stream *stream)
{
	static const int indexes[PART_COUNT] = {
		[PART_RESULT] = 1,	   [PART_INBOX] = 1, [PART_STATE] = 2,
		[PART_WATERMARKS] = 3, [PART_LATE] = 1,	 [PART_CHANGES] = 1};

	for (int part = 0; part < PART_COUNT; part++)
	{
		if (indexes[part] > 0 && OidIsValid(stream->parts[part]) &&
			!table_has_indexes(stream->parts[part], indexes[part]))
			return false;
	}
	return true;
}

void
stream_require_whole(const Stream *stream)
{
	if (!stream_is_whole(stream))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s is not complete", stream_name(stream)),
				errdetail("One of its tables lacks an index."),
				errhint("If a restore is running, wait for it to end."));
}

static bool
may_select(Oid relation)
{
	return OidIsValid(relation) &&
		   pg_class_aclcheck(relation, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* For what shows a stream's windows other than through its result table. */
void
stream_require_read(const Stream *stream)
{
	Oid result = stream->parts[PART_RESULT];

	if (!may_select(result) && !may_select(stream->parts[PART_LIVE]))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(result));
	if (check_enable_rls(result, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("open windows of stream %s cannot be shown under row security",
					   stream_name(stream)),
				errhint("Read the result table instead."));
}

/* Capture sees every row of the source, so the current user must be allowed to. */
void
stream_check_source_rights(Oid source)
{
	if (!may_select(source))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(source));
	if (check_enable_rls(source, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security on \"%s\" applies to the owner of the stream",
					   get_rel_name(source)),
				errdetail("A stream reads every row that is inserted."),
				errhint("Let a role that bypasses the table's row security own the stream."));
}

Oid
stream_owner(const Stream *stream)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(stream->parts[PART_RESULT]));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		report_no_stream(stream->parts[PART_RESULT]);
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

/*
 * Goes on as the stream's owner, with its creator's settings, so that it makes no difference who
 * starts a pass. End with sql_return_to.
 */
Identity
stream_become_owner(const Stream *stream)
{
	Identity caller = sql_become(stream_owner(stream));

	for (int i = 0; i + 1 < list_length(stream->settings); i += 2)
		sql_set(list_nth(stream->settings, i), list_nth(stream->settings, i + 1));
	sql_set("extra_float_digits", "1");
	sql_set("bytea_output", "hex");
	sql_set("row_security", "on");
	sql_set("synchronize_seqscans", "off");
	sql_set("jit", "off");
	return caller;
}

/* As stream_become_owner, for what reads the source's rows: the owner must still be allowed to. */
Identity
stream_enter(const Stream *stream)
{
	Identity caller = stream_become_owner(stream);

	stream_check_source_rights(stream->parts[PART_SOURCE]);
	return caller;
}

/* Qualified and quoted. */
char *
stream_name(const Stream *stream)
{
	return sql_relation_name(stream->parts[PART_RESULT]);
}

void
stream_touch(Oid result, bool definition_changed)
{
	if (schedule_hooks.touched != NULL)
		schedule_hooks.touched(result, definition_changed);
}
