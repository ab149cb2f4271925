/*
 * stream.c
 *		Who may do what with a stream, and one at a time.
 *
 * A stream's lock is an ExclusiveLock on its query view. Nothing else takes that, it stops no
 * reader, writer or vacuum, and it needs neither WAL nor a transaction id.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/catalog/stream.h"
#include "stream/pass/schedule.h"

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

static const char *
hint_at_stream(Oid relation)
{
	for (Part part = PART_LIVE; OidIsValid(relation) && part <= PART_CHANGES; part++)
	{
		List *streams = catalog_list(part, relation, NULL);

		if (streams != NIL)
			return psprintf("Name the stream that it belongs to, %s.",
							stream_name(linitial(streams)));
	}
	return "The view windowing.streams lists the streams.";
}

/* The error for a relation that was to be a stream. */
void
stream_report_missing(Oid relation)
{
	char *name = get_rel_name(relation);
	const char *hint = hint_at_stream(relation);

	ereport(ERROR, errcode(name != NULL ? ERRCODE_WRONG_OBJECT_TYPE : ERRCODE_UNDEFINED_TABLE),
			name != NULL ? errmsg("\"%s\" is not a stream", name)
						 : errmsg("relation with OID %u does not exist", relation),
			errhint("%s", hint));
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
		stream_report_missing(PG_GETARG_OID(0));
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
		stream_report_missing(result);
	stream_require_ownership(result);
	stream_require_current(stream);
	return stream;
}

/*
 * Keeps queries out of a stream's live view and those of its cascades. They then wait for DDL
 * before they take their snapshot or any other lock. The caller holds the stream's lock.
 */
void
stream_lock_readers(const Stream *stream)
{
	ListCell *lc;

	check_stack_depth();
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
		stream_lock_readers(lfirst(lc));
	LockRelationOid(stream->parts[PART_LIVE], AccessExclusiveLock);
}

/* The OIDs of the source's triggers that capture rows for a stream. */
List *
stream_triggers(const Stream *stream)
{
	List *triggers = NIL;
	ListCell *lc;

	foreach(lc, trigger_list(stream->parts[PART_SOURCE]))
	{
		const CaptureTrigger *trigger = lfirst(lc);

		if (trigger->result == stream->parts[PART_RESULT])
			triggers = lappend_oid(triggers, trigger->oid);
	}
	return triggers;
}

/* Has it such a part, which has not been dropped? */
bool
stream_has_part(const Stream *stream, Part part)
{
	return OidIsValid(stream->parts[part]) &&
		   SearchSysCacheExists1(RELOID, ObjectIdGetDatum(stream->parts[part]));
}

/* False once it has lost something that only creating it again could bring back. */
bool
stream_can_run(const Stream *stream)
{
	for (int part = 0; part <= PART_WATERMARKS; part++)
	{
		if (OidIsValid(stream->parts[part]) && !stream_has_part(stream, part))
			return false;
	}
	return true;
}

/*
 * How many valid indexes a table has, or with "unique", how many like a result table's own. It
 * takes no lock on the table, as a reader of the live view would take it out of order with DDL.
 */
static int
count_indexes(Oid table, bool unique, Oid without)
{
	Relation indexes = table_open(IndexRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	int count = 0;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	scan = systable_beginscan(indexes, IndexIndrelidIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

		count += index->indisvalid && index->indexrelid != without &&
				 (!unique || (index->indisunique && index->indnullsnotdistinct));
	}
	systable_endscan(scan);
	table_close(indexes, AccessShareLock);
	return count;
}

/* Has the result table a unique index like the one that it was given, other than "without"? */
bool
stream_result_is_indexed(const Stream *stream, Oid without)
{
	return count_indexes(stream->parts[PART_RESULT], true, without) > 0;
}

/*
 * Names something that a stream needs and does not have, or returns NULL.
 *
 * A restore makes a table's indexes and triggers after it has loaded its rows. So each of our
 * tables has an index, and once all are there, nothing that a pass needs is still on its way.
 */
const char *
stream_lack(const Stream *stream)
{
	static const struct
	{
		const char *name;
		int indexes;
	} parts[PART_COUNT] = {[PART_RESULT] = {"its result table"},
						   [PART_SOURCE] = {"its source"},
						   [PART_QUERY_VIEW] = {"the view of its query"},
						   [PART_COLUMN_VIEW] = {"the view of its source's columns"},
						   [PART_INBOX] = {"its inbox", 1},
						   [PART_STATE] = {"its state table", 2},
						   [PART_WATERMARKS] = {"its table of watermarks", 3},
						   [PART_LIVE] = {"its live view"},
						   [PART_LATE] = {"its late table", 1},
						   [PART_CHANGES] = {"its changelog", 1},
						   [PART_RECORDING] = {"the view of its recording"}};
	Oid source = stream->parts[PART_SOURCE];
	const Stream *upstream;
	ListCell *lc;

	check_stack_depth();
	for (int part = 0; part < PART_COUNT; part++)
	{
		if (!OidIsValid(stream->parts[part]))
			continue;
		if (!stream_has_part(stream, part))
			return parts[part].name;
		if (parts[part].indexes > 0 &&
			count_indexes(stream->parts[part], false, InvalidOid) < parts[part].indexes)
			return psprintf("the indexes of %s", parts[part].name);
	}
	if (!stream_result_is_indexed(stream, InvalidOid))
		return "the unique index of its result table";

	/* A parallel restore empties an inbox before it loads it. */
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
	{
		const Stream *below = lfirst(lc);

		if (stream_has_part(below, PART_RESULT) &&
			(!stream_has_part(below, PART_COLUMN_VIEW) ||
			 count_indexes(below->parts[PART_INBOX], false, InvalidOid) == 0))
			return "the inbox of a stream that reads it";
	}

	upstream = catalog_read_definition(source, NULL);
	if (upstream != NULL)
		return stream_is_whole(upstream) ? NULL : "all the parts of the stream that it reads";
	if (list_length(stream_triggers(stream)) <
		(get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE ? 2 : 1))
		return "its triggers on the source";
	return NULL;
}

bool
stream_is_whole(const Stream *stream)
{
	return stream_lack(stream) == NULL;
}

void
stream_require_whole(const Stream *stream)
{
	const char *lack = stream_lack(stream);

	if (lack != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s is not complete", stream_name(stream)),
				errdetail("It lacks %s.", lack),
				errhint("If a restore is running, wait for it to end. Otherwise, drop the stream "
						"and create it again."));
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
stream_part_owner(const Stream *stream, Part part)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(stream->parts[part]));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		stream_report_missing(stream->parts[part]);
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

Oid
stream_owner(const Stream *stream)
{
	return stream_part_owner(stream, PART_RESULT);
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
