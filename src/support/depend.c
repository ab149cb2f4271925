/*
 * depend.c
 *		What the system catalogs say about an object's owner and its dependencies. It locks no object.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "support/depend.h"

/* InvalidOid if the relation is gone. */
Oid
relation_owner(Oid relation)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relation));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

static List *
linked(Oid catalog, Oid object, Oid other_catalog, bool dependents)
{
	Relation table = table_open(DependRelationId, AccessShareLock);
	List *others = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], dependents ? Anum_pg_depend_refclassid : Anum_pg_depend_classid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], dependents ? Anum_pg_depend_refobjid : Anum_pg_depend_objid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan = systable_beginscan(table, dependents ? DependReferenceIndexId : DependDependerIndexId,
							  true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend link = (Form_pg_depend) GETSTRUCT(tuple);

		if ((dependents ? link->classid : link->refclassid) == other_catalog)
			others = list_append_unique_oid(others, dependents ? link->objid : link->refobjid);
	}
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return others;
}

/* The OIDs of the objects in another catalog that depend on an object, or on a column of it. */
List *
depend_dependents(Oid catalog, Oid object, Oid other_catalog)
{
	return linked(catalog, object, other_catalog, true);
}

/* The same for those that it depends on. */
List *
depend_references(Oid catalog, Oid object, Oid other_catalog)
{
	return linked(catalog, object, other_catalog, false);
}
