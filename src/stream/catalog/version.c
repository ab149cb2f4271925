/*
 * version.c
 *		Whether the extension in this database is of the library's version.
 *
 * A package installs the new library for all databases at once, and each is updated some time
 * later. In between, rows are captured as ever, but no pass runs and no stream changes: this
 * library knows how to do those only with its own version's tables and functions.
 *
 * ALTER EXTENSION UPDATE stores the new version before it runs its script.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "stream/catalog/version.h"

/* NULL if the extension is not installed. */
static char *
installed_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("windowing"));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
		version = TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion,
												   RelationGetDescr(extensions), &isnull));
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return version;
}

bool
version_is_current(void)
{
	const char *version = installed_version();

	return version != NULL && strcmp(version, WINDOWING_VERSION) == 0;
}

void
version_require_current(void)
{
	const char *version;

	if (version_is_current())
		return;
	version = installed_version();
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("extension \"windowing\" does not match its library"),
			errdetail("The extension is of version %s, and the library of version %s.",
					  version != NULL ? version : "(none)", WINDOWING_VERSION),
			errhint("Run ALTER EXTENSION windowing UPDATE."));
}
