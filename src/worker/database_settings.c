/*
 * database_settings.c
 *		Noticing that ALTER DATABASE or ALTER ROLE has changed a worker's settings.
 *
 * The server applies these only when a process connects, and tells no one of a change. A worker may
 * stay for months, so it looks before each job, and makes room for a new one if they have changed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_db_role_setting.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "worker/database_settings.h"

/* Each change writes a new row, so the transaction that wrote it serves as its version. */
static TransactionId
read_version(Relation catalog, Oid database, Oid role)
{
	TransactionId version = InvalidTransactionId;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL, lengthof(keys),
							  keys);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		version = HeapTupleHeaderGetRawXmin(tuple->t_data);
	systable_endscan(scan);
	return version;
}

/* Since this process first asked. It needs a transaction. */
bool
database_settings_have_changed(void)
{
	static TransactionId first[4];
	static bool asked_before = false;
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	TransactionId now[lengthof(first)] = {
		read_version(catalog, MyDatabaseId, GetSessionUserId()),
		read_version(catalog, MyDatabaseId, InvalidOid),
		read_version(catalog, InvalidOid, GetSessionUserId()),
		read_version(catalog, InvalidOid, InvalidOid),
	};

	table_close(catalog, AccessShareLock);
	if (!asked_before)
		memcpy(first, now, sizeof(first));
	asked_before = true;
	return memcmp(first, now, sizeof(first)) != 0;
}
