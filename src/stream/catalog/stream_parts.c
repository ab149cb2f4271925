/*
 * stream_parts.c
 *		Whether a stream has all its parts. It may not during a restore, or after a DROP.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "stream/catalog/stream.h"
#include "stream/catalog/trigger_catalog.h"
#include "support/depend.h"
#include "support/managed.h"

static List *
add_triggers_naming(List *triggers, const Stream *stream, Part part)
{
	ListCell *lc;

	foreach(lc, depend_dependents(RelationRelationId, stream->parts[part], TriggerRelationId))
	{
		const CaptureTrigger *trigger = trigger_read(lfirst_oid(lc));

		if (trigger != NULL && !trigger->is_clone && stream_has_address(stream, trigger->address))
			triggers = list_append_unique_oid(triggers, trigger->oid);
	}
	return triggers;
}

/*
 * The OIDs of the triggers of the source that a stream is turned to. A partition's go with those. A chunk's do
 * not, and stay even if it is detached, so they are among them.
 */
List *
stream_triggers(const Stream *stream)
{
	List *triggers = NIL;
	ListCell *lc;

	foreach(lc, trigger_list(stream->parts[PART_SOURCE]))
	{
		const CaptureTrigger *trigger = lfirst(lc);

		if (stream_has_address(stream, trigger->address))
			triggers = lappend_oid(triggers, trigger->oid);
	}
	if (managed_has_timescale())
	{
		triggers = add_triggers_naming(triggers, stream, PART_INBOX);
		triggers = add_triggers_naming(triggers, stream, PART_RESULT);
	}
	return triggers;
}

/* Has the source all the triggers that its insert trigger says it should have? */
static bool
has_triggers(const Stream *stream)
{
	Oid source = stream->parts[PART_SOURCE];
	int needed = CAPTURE_ROW_EVENTS;
	int found = 0;
	ListCell *lc;

	foreach(lc, trigger_list(source))
	{
		const CaptureTrigger *trigger = lfirst(lc);

		if (!stream_has_address(stream, trigger->address))
			continue;
		found++;
		if (trigger->event == CAPTURE_INSERT && !trigger->follows_changes)
			needed = get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE ? 2 : 1;
	}
	return found >= needed;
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
	foreach_source(side, stream)
	{
		for (int part = 0; part <= PART_WATERMARKS; part++)
		{
			if (OidIsValid(side->parts[part]) && !stream_has_part(side, part))
				return false;
		}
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
 * A restore makes a table's indexes and triggers after it has loaded its rows. So each of our
 * tables has an index, and once all are there, nothing that a pass needs is still on its way.
 */
static const char *
find_lack(const Stream *stream)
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
						   [PART_LEDGER] = {"its ledger", 1},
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
	return has_triggers(stream) ? NULL : "its triggers on the source";
}

/* Names something that a stream needs and does not have, or returns NULL. */
const char *
stream_lack(const Stream *stream)
{
	foreach_source(side, stream)
	{
		const char *lack = find_lack(side);

		if (lack != NULL)
			return lack;
	}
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

/* The stream with this result table, as the query's snapshot sees it. */
Stream *
stream_read_in_query(Oid result)
{
	Stream *stream = catalog_read(result, GetActiveSnapshot());

	if (stream == NULL && stream_find(result) != result)
		stream_report_missing(result);

	/* A new query, or a widening, replaces the view. The state that the snapshot sees is for the old. */
	if (stream == NULL || (!stream_has_part(stream, PART_QUERY_VIEW) &&
						   catalog_changed_since(result, GetActiveSnapshot())))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("stream %s is newer than this transaction's snapshot",
					   sql_relation_name(result)),
				errhint("Retry the transaction."));
	stream_require_whole(stream);
	return stream;
}
