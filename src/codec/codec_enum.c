/*
 * codec_enum.c
 *		Stored values of enum types.
 *
 * A rename changes a member's label, which a new member may then take. A restore changes its OID.
 * So a value is its label as a string, a zero byte, its OID as a varint, a 4-byte stamp of the type
 * and an 8-byte time. Version 0.1.0 wrote only the label and the OID.
 *
 * While the type has the same stamp, the OID is right. After a restore or pg_upgrade we go by the
 * label, and apply to it the renames that came after the value was stored (see enum_rename.c).
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_enum.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "codec/codec_parts.h"
#include "codec/enum_rename.h"
#include "compat.h"

typedef struct StoredEnum
{
	NameData label;
	Oid member;
	bool has_stamp;
	uint32 stamp;
	TimestampTz stored_at;
} StoredEnum;

void
codec_encode_enum(Codec *codec, Datum value, StringInfo out)
{
	HeapTuple tuple = SearchSysCache1(ENUMOID, value);
	uint32 stamp = codec_stamp(codec->type);
	TimestampTz now = GetCurrentTransactionStartTimestamp();

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for enum value %u", DatumGetObjectId(value));
	codec_write_name(out, NameStr(((Form_pg_enum) GETSTRUCT(tuple))->enumlabel));
	ReleaseSysCache(tuple);

	bytes_write_varint(out, InvalidOid);
	bytes_write_varint(out, DatumGetObjectId(value));
	bytes_write(out, &stamp, sizeof(stamp));
	bytes_write(out, &now, sizeof(now));
}

static void
read_stored_enum(const Codec *codec, ByteReader *in, StoredEnum *stored)
{
	codec_read_name(in, codec->encoding, &stored->label);
	stored->member = bytes_read_varint(in);
	stored->has_stamp = !OidIsValid(stored->member);
	stored->stored_at = DT_NOBEGIN;
	if (!stored->has_stamp)
		return;
	stored->member = bytes_read_varint(in);
	bytes_read(in, &stored->stamp, sizeof(stored->stamp));
	bytes_read(in, &stored->stored_at, sizeof(stored->stored_at));
}

/*
 * Under one stamp the OID tells, whichever of the two came first. Otherwise a restore or an upgrade
 * lies between them, so their times are far enough apart to tell.
 */
static bool
rename_applies(const EnumRename *rename, const StoredEnum *stored)
{
	if (strcmp(NameStr(rename->old_label), NameStr(stored->label)) != 0)
		return false;
	if (stored->has_stamp && stored->stamp == rename->stamp)
		return stored->member == rename->member;
	return stored->stored_at < rename->renamed_at;
}

static void
apply_renames(Codec *codec, StoredEnum *stored)
{
	ListCell *lc;

	if (!codec->has_renames)
	{
		MemoryContext caller = MemoryContextSwitchTo(codec->context);

		codec->renames = enum_rename_list(codec->type);
		codec->has_renames = true;
		MemoryContextSwitchTo(caller);
	}
	foreach(lc, codec->renames)
	{
		const EnumRename *rename = lfirst(lc);

		if (rename_applies(rename, stored))
			stored->label = rename->new_label;
	}
}

static bool
enum_has_member(Oid type, Oid member)
{
	HeapTuple tuple = SearchSysCache1(ENUMOID, ObjectIdGetDatum(member));
	bool belongs;

	if (!HeapTupleIsValid(tuple))
		return false;
	belongs = ((Form_pg_enum) GETSTRUCT(tuple))->enumtypid == type;
	ReleaseSysCache(tuple);
	return belongs;
}

Datum
codec_decode_enum(Codec *codec, ByteReader *in)
{
	StoredEnum stored;
	Oid found;

	read_stored_enum(codec, in, &stored);
	if (stored.has_stamp && stored.stamp == codec_stamp(codec->type) &&
		enum_has_member(codec->type, stored.member))
		return ObjectIdGetDatum(stored.member);

	apply_renames(codec, &stored);
	found = GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(codec->type),
							NameGetDatum(&stored.label));
	if (OidIsValid(found))
		return ObjectIdGetDatum(found);

	/* A rename that was not recorded, as under 0.1.0, leaves only the OID to go by. */
	if (!enum_has_member(codec->type, stored.member))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("stored value \"%s\" is not a label of enum %s", NameStr(stored.label),
				   format_type_be(codec->type)),
			errdetail(
				"The label may have been renamed, and the database dumped and restored, since the value was stored."),
			errhint("If it belongs to a stream, repair the stream or create it again."));
	return ObjectIdGetDatum(stored.member);
}
