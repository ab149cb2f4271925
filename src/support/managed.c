/*
 * managed.c
 *		Recognises tables whose rows another extension keeps elsewhere.
 *
 * To the server, a TimescaleDB hypertable and a Citus table are plain tables. But their rows go to
 * chunks or shards. A chunk inherits from its hypertable and gets its row triggers, so it can be followed
 * much as a partition is. A shard cannot.
 *
 * Those extensions' catalogs are scanned without SQL. Any user might create a view of such a name,
 * and a query would run it with the rights of whoever creates a stream.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "support/managed.h"

#define TIMESCALE_SCHEMA "_timescaledb_catalog"
#define MAX_WANTED 2

typedef struct ColumnValue
{
	const char *column;
	Oid type;
	RegProcedure equals;
	Datum value;
} ColumnValue;

static Oid
find_catalog(const char *schema, const char *name)
{
	Oid namespace = get_namespace_oid(schema, true);

	return OidIsValid(namespace) ? get_relname_relid(name, namespace) : InvalidOid;
}

/* Copies of the rows that have these values. NIL unless that is a superuser's table with such columns. */
static List *
find_rows(Oid catalog, const ColumnValue *wanted, int count, Snapshot snapshot)
{
	ScanKeyData keys[MAX_WANTED];
	List *rows = NIL;
	Relation relation;
	SysScanDesc scan;
	HeapTuple row;

	Assert(count <= MAX_WANTED);
	if (!OidIsValid(catalog) || get_rel_relkind(catalog) != RELKIND_RELATION)
		return NIL;
	for (int i = 0; i < count; i++)
	{
		AttrNumber column = get_attnum(catalog, wanted[i].column);

		if (column <= 0 || get_atttype(catalog, column) != wanted[i].type)
			return NIL;
		ScanKeyInit(&keys[i], column, BTEqualStrategyNumber, wanted[i].equals, wanted[i].value);
	}

	relation = table_open(catalog, AccessShareLock);
	scan = systable_beginscan(relation, InvalidOid, false, snapshot, count, keys);
	while (superuser_arg(relation->rd_rel->relowner) && (row = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(row));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return rows;
}

static Datum
column_of(HeapTuple row, AttrNumber column, bool *isnull)
{
	Relation catalog = table_open(row->t_tableOid, AccessShareLock);
	Datum value = heap_getattr(row, column, RelationGetDescr(catalog), isnull);

	table_close(catalog, AccessShareLock);
	return value;
}

static Datum
first_column(HeapTuple row)
{
	bool isnull;

	return column_of(row, 1, &isnull);
}

bool
managed_has_timescale(void)
{
	return OidIsValid(find_catalog(TIMESCALE_SCHEMA, "hypertable"));
}

/* Its row in TimescaleDB's catalog, or NULL. The table need not be locked, and may be gone. */
static HeapTuple
find_hypertable(Oid table)
{
	Oid catalog = find_catalog(TIMESCALE_SCHEMA, "hypertable");
	const char *name = OidIsValid(catalog) ? get_rel_name(table) : NULL;
	const char *schema = name != NULL ? get_namespace_name(get_rel_namespace(table)) : NULL;
	NameData names[2] = {0};
	const ColumnValue by_name[] = {{"schema_name", NAMEOID, F_NAMEEQ, NameGetDatum(&names[0])},
								   {"table_name", NAMEOID, F_NAMEEQ, NameGetDatum(&names[1])}};
	List *rows;

	if (schema == NULL)
		return NULL;
	namestrcpy(&names[0], schema);
	namestrcpy(&names[1], name);
	rows = find_rows(catalog, by_name, lengthof(by_name), NULL);
	return rows != NIL ? linitial(rows) : NULL;
}

bool
managed_is_hypertable(Oid table)
{
	return find_hypertable(table) != NULL;
}

/* Are its rows in the tables below it, which are partitions or chunks? */
bool
managed_is_divided(Oid table)
{
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE || managed_is_hypertable(table);
}

/* The hypertable of which a table is a chunk, or InvalidOid. No other table can inherit from one. */
Oid
managed_hypertable_of(Oid table)
{
	Oid parent = InvalidOid;
	Relation inherits;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	if (!managed_has_timescale())
		return InvalidOid;
	inherits = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	scan = systable_beginscan(inherits, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	if ((row = systable_getnext(scan)) != NULL)
		parent = ((Form_pg_inherits) GETSTRUCT(row))->inhparent;
	systable_endscan(scan);
	table_close(inherits, AccessShareLock);
	return managed_is_hypertable(parent) ? parent : InvalidOid;
}

/* The chunk whose rows a table has: itself, or one that has been compressed into it. Else InvalidOid. */
Oid
managed_chunk_stored_in(Oid table)
{
	const ColumnValue by_oid = {"compress_relid", REGCLASSOID, F_OIDEQ, ObjectIdGetDatum(table)};
	List *rows =
		find_rows(find_catalog(TIMESCALE_SCHEMA, "compression_settings"), &by_oid, 1, NULL);
	Oid chunk = rows != NIL ? DatumGetObjectId(first_column(linitial(rows))) : table;

	return OidIsValid(managed_hypertable_of(chunk)) ? chunk : InvalidOid;
}

/* The tables that hold compressed rows, of any hypertable. Sets "chunks" to their chunks. */
List *
managed_compressed_tables(List **chunks)
{
	Oid catalog = find_catalog(TIMESCALE_SCHEMA, "compression_settings");
	AttrNumber column = get_attnum(catalog, "compress_relid");
	List *tables = NIL;
	ListCell *lc;

	*chunks = NIL;
	foreach(lc, column > 0 ? find_rows(catalog, NULL, 0, NULL) : NIL)
	{
		bool isnull;
		Datum table = column_of(lfirst(lc), column, &isnull);

		if (isnull)
			continue;
		tables = lappend_oid(tables, DatumGetObjectId(table));
		*chunks = lappend_oid(*chunks, DatumGetObjectId(first_column(lfirst(lc))));
	}
	return tables;
}

/*
 * Is create_hypertable() moving a table's rows to its chunks? It inserts them there, and then truncates the
 * table. At no other time has a hypertable rows of its own.
 */
bool
managed_is_migrating(Oid hypertable)
{
	Relation table;
	SysScanDesc scan;
	LOCKTAG tag;
	bool found;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, hypertable);
	if (!compat_lock_is_held(&tag, AccessExclusiveLock))
		return false;
	table = table_open(hypertable, NoLock);
	scan = systable_beginscan(table, InvalidOid, false, SnapshotSelf, 0, NULL);
	found = systable_getnext(scan) != NULL;
	systable_endscan(scan);
	table_close(table, NoLock);
	return found;
}

/*
 * Has a chunk that a snapshot sees been dropped, compressed or decompressed since? A query looks for its rows
 * where they are now, and under that snapshot may not find them.
 */
bool
managed_chunks_have_changed(Oid hypertable, Snapshot snapshot)
{
	HeapTuple entry = find_hypertable(hypertable);
	Oid catalog = find_catalog(TIMESCALE_SCHEMA, "chunk");
	ColumnValue by_id = {"hypertable_id", INT4OID, F_INT4EQ};
	bool has_changed = false;
	TupleTableSlot *slot;
	Relation relation;
	Snapshot latest;
	ListCell *lc;

	if (entry == NULL || get_rel_relkind(catalog) != RELKIND_RELATION)
		return false;
	by_id.value = first_column(entry);
	latest = RegisterSnapshot(GetLatestSnapshot());
	relation = table_open(catalog, AccessShareLock);
	slot = table_slot_create(relation, NULL);
	foreach(lc, find_rows(catalog, &by_id, 1, snapshot))
		has_changed |= !table_tuple_fetch_row_version(relation, &((HeapTuple) lfirst(lc))->t_self,
													  latest, slot);
	ExecDropSingleTupleTableSlot(slot);
	table_close(relation, AccessShareLock);
	UnregisterSnapshot(latest);
	return has_changed;
}

/* Is its library loaded? It may still not be installed in this database. */
bool
managed_has_citus(void)
{
	return GetConfigOption("citus.version", true, false) != NULL;
}

bool
managed_citus_is_installed(void)
{
	return managed_has_citus() && OidIsValid(find_catalog("pg_catalog", "pg_dist_partition"));
}

/* Its row in Citus's catalog, or NULL. */
static HeapTuple
find_citus_table(Oid table)
{
	const ColumnValue by_oid = {"logicalrelid", REGCLASSOID, F_OIDEQ, ObjectIdGetDatum(table)};
	List *rows = find_rows(find_catalog("pg_catalog", "pg_dist_partition"), &by_oid, 1, NULL);

	return rows != NIL ? linitial(rows) : NULL;
}

bool
managed_is_citus_table(Oid table)
{
	return find_citus_table(table) != NULL;
}

static bool
find_citus_entry(Node *node, Oid *table)
{
	RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_citus_entry, table, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, find_citus_entry, table);
	if (entry->rtekind == RTE_RELATION && managed_is_citus_table(entry->relid))
		*table = entry->relid;
	return OidIsValid(*table);
}

/* One that a rewritten query reads, or InvalidOid. */
Oid
managed_find_citus_table(Query *query)
{
	Oid table = InvalidOid;

	if (managed_has_citus())
		(void) find_citus_entry((Node *) query, &table);
	return table;
}

/* For a stream's query. Citus cannot join its tables to rows that are only in this process's memory. */
void
managed_refuse_citus_tables(Query *query)
{
	Oid table = managed_find_citus_table(query);

	if (OidIsValid(table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot read the Citus table \"%s\"", get_rel_name(table)),
				errdetail("Its rows are in shards, and a stream works within one server."),
				errhint("%s", MANAGED_CITUS_HINT));
}

/* InvalidAttrNumber unless Citus spreads the table's rows over shards. */
AttrNumber
managed_distribution_column(Oid table)
{
	HeapTuple row = find_citus_table(table);
	bool isnull = true;
	Datum column =
		row != NULL ? column_of(row, get_attnum(row->t_tableOid, "partkey"), &isnull) : 0;

	if (isnull)
		return InvalidAttrNumber;
	return castNode(Var, stringToNode(TextDatumGetCString(column)))->varattno;
}

/* What a table is, as in "a Citus table", if its rows cannot be followed. Else NULL. */
const char *
managed_table_kind(Oid table)
{
	if (OidIsValid(managed_hypertable_of(table)))
		return "a chunk of a TimescaleDB hypertable";
	if (managed_is_citus_table(table))
		return "a Citus table";
	return NULL;
}
