/*
 * enum_rename.c
 *		Records each ALTER TYPE ... RENAME VALUE in windowing.enum_renames.
 *
 * A dump has an enum's labels as they are now, and stored values have them as they were. The
 * restored type does not show which old label became which new one, so this record is dumped too.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_enum.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "codec/codec_parts.h"
#include "codec/enum_rename.h"
#include "compat.h"
#include "support/table.h"

PG_FUNCTION_INFO_V1(windowing_enum_altered);

enum
{
	RENAME_TYPE,
	RENAME_AT,
	RENAME_STAMP,
	RENAME_MEMBER,
	RENAME_OLD_LABEL,
	RENAME_NEW_LABEL,
	RENAME_WIDTH
};

/* InvalidOid until the extension has been updated to a version that has the table. */
static Oid
renames_table(void)
{
	if (!OidIsValid(get_extension_oid("windowing", true)))
		return InvalidOid;
	return get_relname_relid("enum_renames", get_namespace_oid("windowing", false));
}

static int
compare_times(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((const EnumRename *) lfirst(a))->renamed_at,
								  ((const EnumRename *) lfirst(b))->renamed_at);
}

/* A type's EnumRenames, oldest first. Like its labels, they are read with a catalog snapshot. */
List *
enum_rename_list(Oid type)
{
	Oid relid = renames_table();
	List *renames = NIL;
	Relation relation;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!OidIsValid(relid))
		return NIL;
	relation = table_open(relid, AccessShareLock);
	ScanKeyInit(&key, RENAME_TYPE + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(type));
	scan = systable_beginscan(relation, InvalidOid, false, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		EnumRename *rename = palloc(sizeof(EnumRename));
		Datum values[RENAME_WIDTH];
		bool isnull[RENAME_WIDTH];

		heap_deform_tuple(tuple, RelationGetDescr(relation), values, isnull);
		*rename = (EnumRename){
			DatumGetTimestampTz(values[RENAME_AT]), (uint32) DatumGetInt32(values[RENAME_STAMP]),
			DatumGetObjectId(values[RENAME_MEMBER]), *DatumGetName(values[RENAME_OLD_LABEL]),
			*DatumGetName(values[RENAME_NEW_LABEL])};
		renames = lappend(renames, rename);
	}
	systable_endscan(scan);
	table_close(relation, AccessShareLock);
	list_sort(renames, compare_times);
	return renames;
}

static void
record_rename(Oid type, const char *from, const char *to)
{
	Table table = table_begin(renames_table(), true);
	Datum values[RENAME_WIDTH];
	bool isnull[RENAME_WIDTH] = {0};
	NameData old_label;
	NameData new_label;

	namestrcpy(&old_label, from);
	namestrcpy(&new_label, to);
	values[RENAME_TYPE] = ObjectIdGetDatum(type);
	values[RENAME_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	values[RENAME_STAMP] = Int32GetDatum((int32) codec_stamp(type));
	values[RENAME_MEMBER] = ObjectIdGetDatum(GetSysCacheOid2(
		ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(type), NameGetDatum(&new_label)));
	values[RENAME_OLD_LABEL] = NameGetDatum(&old_label);
	values[RENAME_NEW_LABEL] = NameGetDatum(&new_label);
	table_put(&table, NULL, values, isnull);
	table_end(&table);
}

/* The event trigger that follows ALTER TYPE. */
Datum
windowing_enum_altered(PG_FUNCTION_ARGS)
{
	AlterEnumStmt *statement;
	Oid type;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function must be called as an event trigger"));
	statement = (AlterEnumStmt *) ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!IsA(statement, AlterEnumStmt) || statement->oldVal == NULL)
		PG_RETURN_VOID();

	type = typenameTypeId(NULL, makeTypeNameFromNameList(statement->typeName));
	record_rename(type, statement->oldVal, statement->newVal);
	PG_RETURN_VOID();
}
