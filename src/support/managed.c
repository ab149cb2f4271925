/*
 * managed.c
 *		Recognises tables whose rows another extension keeps elsewhere.
 *
 * To the server, a TimescaleDB hypertable and a Citus table are plain tables. But their rows go to
 * chunks or shards, where a stream's trigger does not see them, or fails the writer.
 *
 * Those extensions' catalogs are scanned without SQL. Any user might create a view of such a name,
 * and a query would run it with the rights of whoever creates a stream.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "support/managed.h"

typedef struct ColumnValue
{
	const char *column;
	Oid type;
	RegProcedure equals;
	Datum value;
} ColumnValue;

/* Is there such a catalog, with such columns, and a row in it that has these values? */
static bool
is_listed(const char *schema, const char *name, const ColumnValue *wanted, int count)
{
	Oid catalog = get_relname_relid(name, get_namespace_oid(schema, true));
	ScanKey keys = palloc(count * sizeof(ScanKeyData));
	Relation relation;
	SysScanDesc scan;
	bool found;

	if (get_rel_relkind(catalog) != RELKIND_RELATION)
		return false;
	for (int i = 0; i < count; i++)
	{
		AttrNumber column = get_attnum(catalog, wanted[i].column);

		if (column <= 0 || get_atttype(catalog, column) != wanted[i].type)
			return false;
		ScanKeyInit(&keys[i], column, BTEqualStrategyNumber, wanted[i].equals, wanted[i].value);
	}

	relation = table_open(catalog, AccessShareLock);
	scan = systable_beginscan(relation, InvalidOid, false, NULL, count, keys);
	found = superuser_arg(relation->rd_rel->relowner) && HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	return found;
}

/* What a table is, as in "a TimescaleDB hypertable". NULL if it keeps its own rows. */
const char *
managed_table_kind(Oid table)
{
	NameData schema = {0};
	NameData name = {0};
	const ColumnValue by_name[] = {{"schema_name", NAMEOID, F_NAMEEQ, NameGetDatum(&schema)},
								   {"table_name", NAMEOID, F_NAMEEQ, NameGetDatum(&name)}};
	const ColumnValue by_oid = {"logicalrelid", REGCLASSOID, F_OIDEQ, ObjectIdGetDatum(table)};

	namestrcpy(&schema, get_namespace_name(get_rel_namespace(table)));
	namestrcpy(&name, get_rel_name(table));
	if (is_listed("_timescaledb_catalog", "hypertable", by_name, lengthof(by_name)))
		return "a TimescaleDB hypertable";
	if (has_superclass(table) &&
		is_listed("_timescaledb_catalog", "chunk", by_name, lengthof(by_name)))
		return "a chunk of a TimescaleDB hypertable";
	if (is_listed("pg_catalog", "pg_dist_partition", &by_oid, 1))
		return "a Citus table";
	return NULL;
}
