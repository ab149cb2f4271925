/*
 * codec_name.c
 *		Catalog objects in stored values: types, collations, and the values of the reg* types.
 *
 * A restore keeps names and changes OIDs; a rename does the opposite. So both are stored, with a
 * stamp of the database. In the database that wrote it, an object is found by its OID, as its name
 * may have gone to another. Elsewhere it is found by its name. Either falls back on the other.
 *
 * An object is a varint OID and then, unless that is zero or a built-in type or collation, a byte
 * for its form:
 *
 *	0	nothing more: there was no such object
 *	1	its name as a string; its schema as an object, if it has one; and for a function or an
 *		operator, a varint count and each argument's type as an object
 *	2	an array type, whose own name a restore may change: its element type as an object
 *	3	a 4-byte stamp, and then as in form 1, which is now only read
 *
 * Names are looked up directly in the catalogs, so the search path and rights play no part.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "codec/codec_parts.h"
#include "compat.h"

typedef enum ObjectForm
{
	FORM_DANGLING = 0,
	FORM_NAMED = 1,
	FORM_ARRAY = 2,
	FORM_STAMPED = 3
} ObjectForm;

typedef struct NamedCatalog
{
	Oid catalog;
	const char *noun;
	int by_oid; /* system caches */
	int by_name;
	AttrNumber name_column;
	AttrNumber schema_column;
} NamedCatalog;

typedef struct ObjectName
{
	NameData name;
	Oid schema;
	uint32 nargs;
	Oid args[FUNC_MAX_ARGS];
} ObjectName;

static const NamedCatalog named_catalogs[] = {
	{TypeRelationId, "type", TYPEOID, TYPENAMENSP, Anum_pg_type_typname, Anum_pg_type_typnamespace},
	{NamespaceRelationId, "schema", NAMESPACEOID, NAMESPACENAME, Anum_pg_namespace_nspname, 0},
	{CollationRelationId, "collation", COLLOID, COLLNAMEENCNSP, Anum_pg_collation_collname,
	 Anum_pg_collation_collnamespace},
	{RelationRelationId, "relation", RELOID, RELNAMENSP, Anum_pg_class_relname,
	 Anum_pg_class_relnamespace},
	{AuthIdRelationId, "role", AUTHOID, AUTHNAME, Anum_pg_authid_rolname, 0},
	{ProcedureRelationId, "function", PROCOID, PROCNAMEARGSNSP, Anum_pg_proc_proname,
	 Anum_pg_proc_pronamespace},
	{OperatorRelationId, "operator", OPEROID, OPERNAMENSP, Anum_pg_operator_oprname,
	 Anum_pg_operator_oprnamespace},
	{TSConfigRelationId, "text search configuration", TSCONFIGOID, TSCONFIGNAMENSP,
	 Anum_pg_ts_config_cfgname, Anum_pg_ts_config_cfgnamespace},
	{TSDictionaryRelationId, "text search dictionary", TSDICTOID, TSDICTNAMENSP,
	 Anum_pg_ts_dict_dictname, Anum_pg_ts_dict_dictnamespace},
};

/* Every one of those catalogs has its OID first. */
#define OID_COLUMN 1

/*
 * Stands for an object of this cluster. A restore gives the object another OID or puts it in another
 * cluster, so while its stamp is the same, so are the OIDs and the numbers of its parts.
 */
uint32
codec_stamp(Oid object)
{
	uint64 cluster = GetSystemIdentifier();

	return hash_bytes((unsigned char *) &cluster, sizeof(cluster)) ^ object;
}

void
codec_write_name(StringInfo out, const char *name)
{
	bytes_write_string(out, name, strlen(name));
}

void
codec_read_name(ByteReader *in, int encoding, Name name)
{
	ByteReader bytes = bytes_take_string(in);
	char *converted;

	if (bytes_left(&bytes) >= NAMEDATALEN)
		codec_report_corrupt();
	memset(name, 0, sizeof(NameData));
	memcpy(NameStr(*name), bytes.next, bytes_left(&bytes));

	converted = codec_convert_text(NameStr(*name), encoding);
	if (converted != NameStr(*name))
	{
		/* A restore cuts short a name that has grown too long, too. */
		truncate_identifier(converted, (int) strlen(converted), false);
		namestrcpy(name, converted);
	}
}

/* Objects */

static const NamedCatalog *
named_catalog(Oid catalog)
{
	for (size_t i = 0; i < lengthof(named_catalogs); i++)
	{
		if (named_catalogs[i].catalog == catalog)
			return &named_catalogs[i];
	}
	elog(ERROR, "objects of catalog %u cannot be stored by name", catalog);
	pg_unreachable();
}

static bool
needs_name(Oid catalog, Oid object)
{
	if (catalog == TypeRelationId || catalog == CollationRelationId)
		return !codec_oid_is_fixed(object);
	return OidIsValid(object);
}

static void
write_argument_types(StringInfo out, const Oid *types, int count)
{
	bytes_write_varint(out, (uint32) count);
	for (int i = 0; i < count; i++)
		codec_write_object(out, TypeRelationId, types[i]);
}

static void
write_object_name(StringInfo out, const NamedCatalog *named, HeapTuple tuple)
{
	bool isnull;
	Datum name = SysCacheGetAttr(named->by_oid, tuple, named->name_column, &isnull);

	codec_write_name(out, NameStr(*DatumGetName(name)));
	if (named->schema_column != 0)
	{
		Datum schema = SysCacheGetAttr(named->by_oid, tuple, named->schema_column, &isnull);

		codec_write_object(out, NamespaceRelationId, DatumGetObjectId(schema));
	}

	if (named->catalog == ProcedureRelationId)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);

		write_argument_types(out, function->proargtypes.values, function->pronargs);
	}
	else if (named->catalog == OperatorRelationId)
	{
		Form_pg_operator form = (Form_pg_operator) GETSTRUCT(tuple);
		Oid operands[] = {form->oprleft, form->oprright};

		write_argument_types(out, operands, lengthof(operands));
	}
}

void
codec_write_object(StringInfo out, Oid catalog, Oid object)
{
	const NamedCatalog *named;
	Oid element;
	HeapTuple tuple;

	bytes_write_varint(out, object);
	if (!needs_name(catalog, object))
		return;

	element = catalog == TypeRelationId ? get_element_type(object) : InvalidOid;
	if (OidIsValid(element) && get_array_type(element) == object)
	{
		bytes_write_byte(out, FORM_ARRAY);
		codec_write_object(out, TypeRelationId, element);
		return;
	}

	named = named_catalog(catalog);
	tuple = SearchSysCache1(named->by_oid, ObjectIdGetDatum(object));
	bytes_write_byte(out, HeapTupleIsValid(tuple) ? FORM_STAMPED : FORM_DANGLING);
	if (HeapTupleIsValid(tuple))
	{
		uint32 stamp = codec_stamp(MyDatabaseId);

		bytes_write(out, &stamp, sizeof(stamp));
		write_object_name(out, named, tuple);
		ReleaseSysCache(tuple);
	}
}

static void
read_object_name(ByteReader *in, int encoding, const NamedCatalog *named, ObjectName *name)
{
	codec_read_name(in, encoding, &name->name);
	if (named->schema_column != 0)
		name->schema = codec_read_object_in(in, encoding, NamespaceRelationId, false);

	if (named->catalog == ProcedureRelationId || named->catalog == OperatorRelationId)
	{
		name->nargs = bytes_read_varint(in);
		if (name->nargs > FUNC_MAX_ARGS)
			codec_report_corrupt();
		for (uint32 i = 0; i < name->nargs; i++)
			name->args[i] = codec_read_object_in(in, encoding, TypeRelationId, false);
	}
}

static Oid
find_object(const NamedCatalog *named, const ObjectName *object)
{
	int cache = named->by_name;
	Datum name = NameGetDatum(&object->name);
	Datum schema = ObjectIdGetDatum(object->schema);
	Oid found;

	switch (named->catalog)
	{
		case ProcedureRelationId:
			return GetSysCacheOid3(cache, OID_COLUMN, name,
								   PointerGetDatum(buildoidvector(object->args, object->nargs)),
								   schema);
		case OperatorRelationId:
			return GetSysCacheOid4(cache, OID_COLUMN, name, ObjectIdGetDatum(object->args[0]),
								   ObjectIdGetDatum(object->args[1]), schema);
		case CollationRelationId:
			found = GetSysCacheOid3(cache, OID_COLUMN, name, Int32GetDatum(GetDatabaseEncoding()),
									schema);
			if (OidIsValid(found))
				return found;
			return GetSysCacheOid3(cache, OID_COLUMN, name, Int32GetDatum(-1), schema);
		default:
			if (named->schema_column == 0)
				return GetSysCacheOid1(cache, OID_COLUMN, name);
			return GetSysCacheOid2(cache, OID_COLUMN, name, schema);
	}
}

/* An object that is gone is an error if it must exist, and otherwise keeps the OID that it had. */
Oid
codec_read_object_in(ByteReader *in, int encoding, Oid catalog, bool must_exist)
{
	Oid stored = bytes_read_varint(in);
	Oid found = InvalidOid;
	const NamedCatalog *named;
	ObjectName name = {0};
	uint32 stamp;

	if (!needs_name(catalog, stored))
		return stored;

	check_stack_depth();
	named = named_catalog(catalog);
	switch (bytes_read_byte(in))
	{
		case FORM_DANGLING:
			break;
		case FORM_NAMED:
			read_object_name(in, encoding, named, &name);
			found = find_object(named, &name);
			break;
		case FORM_STAMPED:
			bytes_read(in, &stamp, sizeof(stamp));
			read_object_name(in, encoding, named, &name);
			if (stamp == codec_stamp(MyDatabaseId) &&
				SearchSysCacheExists1(named->by_oid, ObjectIdGetDatum(stored)))
				return stored;
			found = find_object(named, &name);
			break;
		case FORM_ARRAY:
			if (catalog != TypeRelationId)
				codec_report_corrupt();
			found = get_array_type(codec_read_object_in(in, encoding, catalog, must_exist));
			break;
		default:
			codec_report_corrupt();
	}
	if (OidIsValid(found))
		return found;

	if (must_exist && !SearchSysCacheExists1(named->by_oid, ObjectIdGetDatum(stored)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("stored value needs %s \"%s\", which does not exist", named->noun,
					   NameStr(name.name)),
				errhint("If it belongs to a stream, repair the stream or create it again."));
	return stored;
}

/* The same, for what was written in this database's encoding. */
Oid
codec_read_object(ByteReader *in, Oid catalog, bool must_exist)
{
	return codec_read_object_in(in, GetDatabaseEncoding(), catalog, must_exist);
}

/* The reg* types and aclitem */

/* The catalog that a reg* type's values are OIDs of, or InvalidOid for any other type. */
Oid
codec_reg_catalog(Oid type)
{
	switch (type)
	{
		case REGCLASSOID:
			return RelationRelationId;
		case REGCOLLATIONOID:
			return CollationRelationId;
		case REGCONFIGOID:
			return TSConfigRelationId;
		case REGDICTIONARYOID:
			return TSDictionaryRelationId;
		case REGNAMESPACEOID:
			return NamespaceRelationId;
		case REGOPEROID:
		case REGOPERATOROID:
			return OperatorRelationId;
		case REGPROCOID:
		case REGPROCEDUREOID:
			return ProcedureRelationId;
		case REGROLEOID:
			return AuthIdRelationId;
		case REGTYPEOID:
			return TypeRelationId;
		default:
			return InvalidOid;
	}
}

void
codec_encode_reg(Codec *codec, Datum value, StringInfo out)
{
	codec_write_object(out, codec->catalog, DatumGetObjectId(value));
}

Datum
codec_decode_reg(Codec *codec, ByteReader *in)
{
	return ObjectIdGetDatum(codec_read_object_in(in, codec->encoding, codec->catalog, false));
}

/* The two sets of bits are written apart because their width depends on the server's version. */
void
codec_encode_aclitem(Codec *codec, Datum value, StringInfo out)
{
	AclItem *item = DatumGetAclItemP(value);

	codec_write_object(out, AuthIdRelationId, item->ai_grantee);
	codec_write_object(out, AuthIdRelationId, item->ai_grantor);
	bytes_write_varint(out, (uint32) ACLITEM_GET_PRIVS(*item));
	bytes_write_varint(out, (uint32) ACLITEM_GET_GOPTIONS(*item));
}

Datum
codec_decode_aclitem(Codec *codec, ByteReader *in)
{
	AclItem *item = palloc0(sizeof(AclItem));
	uint32 privileges;
	uint32 grant_options;

	item->ai_grantee = codec_read_object_in(in, codec->encoding, AuthIdRelationId, false);
	item->ai_grantor = codec_read_object_in(in, codec->encoding, AuthIdRelationId, false);
	privileges = bytes_read_varint(in);
	grant_options = bytes_read_varint(in);
	ACLITEM_SET_PRIVS_GOPTIONS(*item, privileges, grant_options);
	return PointerGetDatum(item);
}
