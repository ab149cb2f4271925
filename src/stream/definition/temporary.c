/*
 * temporary.c
 *		Refuses a stream or a roll-up that depends on a temporary object.
 *
 * When a session ends, the server drops its temporary objects and all that depends on them, and
 * fires no event trigger. A stream would lose its query, and go on capturing rows for nothing.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "stream/definition/definition.h"

/* Every object depends on its schema, so a temporary one is known by that link. */
static void
check_object(Relation links, ObjectAddress object, ObjectAddresses *seen, const char *what)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	check_stack_depth();
	if (object_address_present(&object, seen))
		return;
	add_exact_object_address(&object, seen);

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object.classId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object.objectId));
	scan = systable_beginscan(links, DependDependerIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend link = (Form_pg_depend) GETSTRUCT(tuple);

		if (object.objectSubId != 0 && link->objsubid != 0 && link->objsubid != object.objectSubId)
			continue;
		if (link->refclassid == NamespaceRelationId && isAnyTempNamespace(link->refobjid))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s cannot depend on the temporary %s %s", what,
						   getObjectTypeDescription(&object, false),
						   getObjectIdentity(&object, false)),
					errhint("Create it in an ordinary schema."));
		check_object(links, (ObjectAddress){link->refclassid, link->refobjid, link->refobjsubid},
					 seen, what);
	}
	systable_endscan(scan);

	/* What a view reads is recorded for its rule. */
	if (object.classId == RelationRelationId && get_rel_relkind(object.objectId) == RELKIND_VIEW)
		check_object(links,
					 (ObjectAddress){RewriteRelationId,
									 get_rewrite_oid(object.objectId, ViewSelectRuleName, false)},
					 seen, what);
}

/* Checks all that a view depends on, directly or not. "what" has it, such as "a stream". */
void
temporary_refuse_in_view(Oid view, const char *what)
{
	Relation links;

	/* It ends with the session in any case. */
	if (get_rel_persistence(view) == RELPERSISTENCE_TEMP)
		return;
	links = table_open(DependRelationId, AccessShareLock);
	check_object(links, (ObjectAddress){RelationRelationId, view}, new_object_addresses(), what);
	table_close(links, AccessShareLock);
}
