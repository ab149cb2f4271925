/*
 * restore.c
 *		What streams must do differently while a dump is being restored.
 *
 * A serial restore loads all rows before it makes any index or trigger, so stream_is_whole is all
 * that it needs. A parallel one keeps that order only within each table: a stream may be whole
 * while a lookup, or a partition of its source, is still empty.
 *
 * If the schema is restored first, the triggers are there before any row, and dump_copy.c has made
 * each stream anew. It is dormant: the worker leaves it alone until someone writes to its source,
 * and until then the dump's data may take its place. The restore's own rows are never captured.
 *
 * The server does not know a restore from other work, so these go by the signs that pg_dump's
 * scripts leave. Anyone can make those, so they never decide what a role may see.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/catalog/restore.h"
#include "stream/catalog/stream.h"

/* The kinds of advisory lock that SQL can take are 1 and 2. */
#define RESTORE_LOCK_KIND 0x7769

PG_FUNCTION_INFO_V1(windowing_catalog_loading);

/* What this session holds restore_lock on. */
static List *held;

/* Each of pg_dump's scripts begins with these settings. */
bool
restore_is_this_session(void)
{
	return !check_function_bodies && !row_security && namespace_search_path[0] == '\0';
}

/*
 * Advisory, as other locks do not outlive a transaction that fails. A session that has loaded a
 * stream's row holds the stream's, and the database's, which is that of InvalidOid.
 */
static LOCKTAG
restore_lock(Oid result)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, result, 0, RESTORE_LOCK_KIND);
	return tag;
}

static void
hold_until_session_ends(Oid result)
{
	LOCKTAG tag = restore_lock(result);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	held = list_append_unique_oid(held, result);
	MemoryContextSwitchTo(caller);
	(void) LockAcquire(&tag, RowExclusiveLock, true, false);
}

static bool
is_held(Oid result)
{
	LOCKTAG tag = restore_lock(result);

	if (list_member_oid(held, result) ||
		LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, ShareLock, false);
	return false;
}

/* All of its sessions end with the restore. One of psql's might stay for good. */
static bool
is_pg_restore(void)
{
	return restore_is_this_session() && strcmp(application_name, "pg_restore") == 0;
}

/* Holds off the worker until pg_restore ends. A dump may have left the comments out. */
void
restore_note_catalog_loaded(void)
{
	ListCell *lc;

	if (is_pg_restore())
		hold_until_session_ends(InvalidOid);
	foreach(lc, catalog_list_all(NULL))
		catalog_write_dump_copy(lfirst(lc));
}

/* Is the restore that brought this database's streams still at work? */
bool
restore_is_running(void)
{
	return is_held(InvalidOid);
}

/* If so, it stays dormant until this transaction ends, as no pass can take the stream's lock. */
static bool
keep_dormant(Oid result)
{
	const Stream *stream = catalog_read_any_version(result, NULL);

	if (stream == NULL || !stream->progress.dormant)
		return false;
	LockRelationOid(stream->parts[PART_QUERY_VIEW], RowShareLock);
	stream = catalog_read_any_version(result, NULL);
	return stream != NULL && stream->progress.dormant;
}

/* The dump may lack the source's rows. This makes the next pass look: see losses.c. */
static HeapTuple
with_time_of_loading(HeapTuple row, Relation table)
{
	int column = get_attnum(RelationGetRelid(table), "taken_over_at");

	if (column == InvalidAttrNumber)
		return row;
	return heap_modify_tuple_by_cols(row, RelationGetDescr(table), 1, &column,
									 &(Datum){TimestampTzGetDatum(GetCurrentTimestamp())},
									 &(bool){false});
}

/* Before a row is inserted into either of the catalog's tables. */
Datum
windowing_catalog_loading(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	Oid table;
	Oid key;
	Oid result;
	List *sides;
	bool isnull;
	bool replaces;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event) ||
		trigger->tg_relation->rd_rel->relnamespace != get_namespace_oid("windowing", false))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function must be called as a row trigger of the streams' catalog"));
	table = RelationGetRelid(trigger->tg_relation);
	key = DatumGetObjectId(slot_getattr(trigger->tg_trigslot, 1, &isnull));
	replaces = !isnull && catalog_has_row(table, key);

	/* The progress of one source among several is under its inbox. */
	sides = replaces && stream_find(key) != key ? sources_list(PART_INBOX, key) : NIL;
	result = sides != NIL ? ((Stream *) linitial(sides))->parts[PART_RESULT] : key;

	/* The stream's own progress may have come first. */
	if (replaces && !keep_dormant(result) &&
		((table != catalog_relation("stream_catalog") && sides == NIL) || !is_held(result)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot load a dump's data into stream %s, which is already in use",
					   sql_relation_name(result)),
				errdetail("Rows would be counted twice."),
				errhint("Restore into a new database, or load only the rows of the source."));

	if (replaces || is_pg_restore())
	{
		hold_until_session_ends(InvalidOid);
		hold_until_session_ends(result);
	}
	if (replaces)
		catalog_remove_row(table, key);
	return PointerGetDatum(with_time_of_loading(trigger->tg_trigtuple, trigger->tg_relation));
}

/* After triggers of these tables were switched, as pg_dump --disable-triggers does for ours too. */
void
restore_keep_catalog_triggers(const List *tables)
{
	if (list_member_oid(tables, catalog_relation("stream_catalog")))
		sql_run("ALTER TABLE windowing.stream_catalog ENABLE ALWAYS TRIGGER catalog_loading, "
				"ENABLE ALWAYS TRIGGER catalog_loaded");
	if (list_member_oid(tables, catalog_relation("stream_progress")))
		sql_run("ALTER TABLE windowing.stream_progress ENABLE ALWAYS TRIGGER catalog_loading");
}

/* Before a pass, as the owner. A dormant stream starts from nothing, and would write these again. */
void
restore_require_no_results(const Stream *stream)
{
	static const Part written[] = {PART_RESULT, PART_LATE, PART_CHANGES, PART_LEDGER};

	for (size_t i = 0; stream->progress.dormant && i < lengthof(written); i++)
	{
		Oid table = stream->parts[written[i]];

		if (OidIsValid(table) &&
			sql_run("SELECT FROM ONLY %s LIMIT 1", sql_relation_name(table)) > 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("table %s was restored with rows, but stream %s without its state",
						   sql_relation_name(table), stream_name(stream)),
					errhint("Load the data of the schema \"windowing\" too. Or empty that table, "
							"and the stream will compute its results from the source."));
	}
}

/* A parallel restore truncates a partition before it loads it, but only one that it created. */
static bool
is_emptied_partition(Oid table)
{
	Relation relation = table_open(table, NoLock);
	bool emptied = relation->rd_rel->relispartition && compat_has_new_storage(relation) &&
				   relation->rd_createSubid == InvalidSubTransactionId;

	table_close(relation, NoLock);
	return emptied;
}

/*
 * Is this a restore loading a source with rows that the stream has already, or will get with its
 * data or its first pass? Unless the stream is dormant, that pass may be under way: it discards
 * what was captured before it, and needs what comes after.
 */
bool
restore_brings_old_rows(Oid result, Oid table)
{
	Stream *stream;

	if (!restore_is_this_session())
		return false;
	if (keep_dormant(result))
		return true;
	if (!is_held(result) && !is_emptied_partition(table))
		return false;

	stream = catalog_read_any_version(result, NULL);
	return stream == NULL || stream->progress.backfilled;
}
