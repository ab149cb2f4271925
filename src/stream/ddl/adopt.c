/*
 * adopt.c
 *		Makes an existing table a new stream's result.
 *
 * This only checks the table and gives it what a result needs. See recompute/rewind.c for what becomes
 * of its rows, and logs.c for its logs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/create.h"
#include "stream/ddl/relations.h"
#include "support/managed.h"

static void
refuse(Oid table, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a stream cannot adopt %s", sql_relation_name(table)), errdetail("%s", detail),
			errhint("%s", hint));
}

/* Locks a result or a log that is about to be adopted. Passes would run its triggers as "owner". */
void
adopt_lock_table(Oid table, Oid owner)
{
	Relation relation;

	stream_require_ownership(table);
	if (managed_is_citus_table(table))
		refuse(table, "It is a Citus table.", MANAGED_CITUS_HINT);
	relation = relation_open(table, AccessExclusiveLock);
	if (relation->rd_rel->relowner != owner)
		refuse(table, "It has another owner than the result.", "Give both the same owner.");
	if (relation->rd_rel->relkind != RELKIND_RELATION || !RelationIsPermanent(relation) ||
		relation->rd_rel->relam != HEAP_TABLE_AM_OID || relation->rd_rel->relispartition ||
		managed_is_hypertable(table))
		refuse(table, "It is not an ordinary, logged table.", "Copy its rows into one.");
	relation_close(relation, NoLock);

	for (int part = 0; part < PART_COUNT; part++)
	{
		List *streams = sources_list(part, table);

		if (streams != NIL)
			refuse(table, psprintf("Stream %s uses it.", stream_name(linitial(streams))),
				   "Drop that stream first, with keep_results => true.");
	}
}

/* A value must be stored as the query gives it, and a key compared as the query does. */
static void
check_column(Oid table, AttrNumber number, Form_pg_attribute wanted)
{
	int32 wanted_typmod = wanted->atttypmod;
	Oid wanted_type = getBaseTypeAndTypmod(wanted->atttypid, &wanted_typmod);
	const char *name = quote_identifier(NameStr(wanted->attname));
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(table, number, &type, &typmod, &collation);
	if ((type != wanted_type && type != wanted->atttypid) ||
		(typmod != -1 && typmod != wanted_typmod) || collation != wanted->attcollation)
		refuse(table, psprintf("Its column %s does not have the query's type.", name),
			   psprintf("Use ALTER TABLE %s ALTER %s TYPE %s, or cast the column in the query.",
						sql_relation_name(table), name,
						sql_type_name(wanted_type, wanted_typmod, wanted->attcollation)));
}

/* Adds the columns that an adopted table lacks. Those that it has beyond them are the user's. */
void
adopt_columns(Oid table, TupleDesc columns)
{
	for (int i = 0; i < columns->natts; i++)
	{
		AttrNumber number = get_attnum(table, NameStr(TupleDescAttr(columns, i)->attname));

		if (number > 0)
			check_column(table, number, TupleDescAttr(columns, i));
		else
			reshape_add_column(table, columns, i, true);
	}
}

static bool
has_rows(Oid table, const char *condition)
{
	return sql_run("SELECT FROM ONLY %s WHERE %s LIMIT 1", sql_relation_name(table), condition) > 0;
}

static void
check_rows(const Stream *stream, const Definition *definition)
{
	Oid table = stream->parts[PART_RESULT];
	const char *window = sql_column_name(definition->columns, definition->window_column);

	if (!has_rows(table, "true"))
		return;
	if (window_numbers_rows(definition->shape->kind))
		refuse(table, "Its windows are row numbers, from which no stream can go on.",
			   "Give the new stream another name, and read both tables with UNION ALL.");
	if (has_rows(table, psprintf("%s IS NULL", window_column_start(definition))))
		refuse(table, psprintf("Some of its rows have no window in column %s.", window),
			   "Give the query's window the name that it has in the table, or delete those rows.");
	if (definition->timing == TIMING_EVENT && !option_given(&stream->options, OPTION_SINCE))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since is required to adopt %s, as it has rows", sql_relation_name(table)),
				errhint("Windows that start before since stay as they are, and the rest are "
						"computed from the source."));
}

/* An earlier stream with fewer keys has left an index that would refuse this one's rows. */
static void
check_unique_indexes(Oid table, const Definition *definition)
{
	Relation relation = table_open(table, NoLock);
	Bitmapset *identity = NULL;
	ListCell *lc;

	foreach(lc, lappend_int(list_copy(definition->key_columns), definition->window_column))
		identity = bms_add_member(
			identity, get_attnum(table, reshape_column_name(definition->columns, lfirst_int(lc))));
	foreach(lc, RelationGetIndexList(relation))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);
		Bitmapset *columns = NULL;

		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
			columns = bms_add_member(columns, index->rd_index->indkey.values[i]);
		if (index->rd_index->indisunique && bms_subset_compare(columns, identity) == BMS_SUBSET1)
			refuse(table, "It has a unique index on only some of the query's keys.",
				   psprintf("Drop index %s.", sql_relation_name(lfirst_oid(lc))));
		index_close(index, AccessShareLock);
	}
	table_close(relation, NoLock);
}

/* The caller has set the stream's result, and locked it with adopt_lock_table. */
void
adopt_result(const Stream *stream, const Definition *definition)
{
	Oid table = stream->parts[PART_RESULT];
	Identity caller = sql_become(stream_owner(stream));

	if (list_member_oid(tables_behind_query(definition->whole_query), table))
		refuse(table, "The query reads it.", "Give the stream another name.");
	adopt_columns(table, definition->columns);
	check_rows(stream, definition);
	check_unique_indexes(table, definition);
	relations_index_result(stream, definition);
	sql_return_to(caller);
}
