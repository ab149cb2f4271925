/*
 * codec_create.c
 *		Chooses the form in which a type's values are stored. codec.c lists the forms.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "codec/codec_parts.h"
#include "compat.h"

/* Is this a built-in type whose image means the same in every cluster? */
static bool
has_fixed_image(Oid type)
{
	Oid element = get_element_type(type);

	if (!codec_oid_is_fixed(type) || type == ACLITEMOID || OidIsValid(codec_reg_catalog(type)))
		return false;
	if (OidIsValid(element))
		return has_fixed_image(element);

	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
		case TYPTYPE_RANGE:
		case TYPTYPE_MULTIRANGE:
			return true;
		default:
			return type == CSTRINGOID || type == UNKNOWNOID || type == VOIDOID;
	}
}

/*
 * Identifies a base type that is not built in. The symbol of its input function stands for the
 * layout of its image, and neither a restore nor a rename changes it.
 */
static uint32
base_type_signature(const Codec *codec)
{
	Oid input;
	Oid ioparam;
	HeapTuple tuple;
	bool isnull;
	char *symbol;

	getTypeInputInfo(codec->type, &input, &ioparam);
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(input));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", input);
	symbol = TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull));
	ReleaseSysCache(tuple);

	return hash_bytes((unsigned char *) symbol, (int) strlen(symbol)) ^ (uint16) codec->typlen;
}

static Codec *
create_part(const Codec *whole, Oid type)
{
	return codec_create_reader(type, whole->encoding);
}

/* Gives a codec the methods that its type needs to be portable, and returns its tag. */
static uint32
choose_portable_form(Codec *codec)
{
	Oid type = codec->type;

	if (has_fixed_image(type))
		return type;

	codec->catalog = codec_reg_catalog(type);
	if (OidIsValid(codec->catalog))
	{
		codec->encode = codec_encode_reg;
		codec->decode = codec_decode_reg;
		return type;
	}
	if (type == ACLITEMOID)
	{
		codec->encode = codec_encode_aclitem;
		codec->decode = codec_decode_aclitem;
		return type;
	}
	if (type == RECORDOID)
	{
		codec->encode = codec_encode_record;
		codec->decode = codec_decode_record;
		return TAG_RECORD;
	}

	codec->element_type = get_element_type(type);
	if (OidIsValid(codec->element_type))
	{
		codec->element = create_part(codec, codec->element_type);
		codec->encode = codec_encode_array;
		codec->decode = codec_decode_array;
		return TAG_ARRAY;
	}

	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
			return TAG_USER_BASE;
		case TYPTYPE_ENUM:
			codec->encode = codec_encode_enum;
			codec->decode = codec_decode_enum;
			return TAG_ENUM;
		case TYPTYPE_RANGE:
			codec->typcache = lookup_type_cache(type, TYPECACHE_RANGE_INFO);
			codec->element = create_part(codec, get_range_subtype(type));
			codec->encode = codec_encode_range;
			codec->decode = codec_decode_range;
			return TAG_RANGE;
		case TYPTYPE_MULTIRANGE:
			codec->element = create_part(codec, get_multirange_range(type));
			codec->typcache = codec->element->typcache;
			codec->encode = codec_encode_multirange;
			codec->decode = codec_decode_multirange;
			return TAG_MULTIRANGE;
		case TYPTYPE_COMPOSITE:
			codec->typcache = lookup_type_cache(type, 0);
			codec->encode = codec_encode_composite;
			codec->decode = codec_decode_composite;
			return TAG_COMPOSITE;
		default:
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("values of type %s cannot be stored", format_type_be(type)),
					errhint("Cast the value to a type that a table's column could have."));
	}
	pg_unreachable();
}

static Codec *
create(Oid type, bool portable, int encoding)
{
	Codec *codec = palloc0(sizeof(Codec));

	check_stack_depth();

	codec->type = getBaseType(type);
	get_typlenbyvalalign(codec->type, &codec->typlen, &codec->typbyval, &codec->typalign);
	codec->context = CurrentMemoryContext;
	codec->encoding = encoding;
	codec->create_part = create_part;
	codec->encode = codec_encode_image;
	codec->decode = codec_decode_image;

	if (portable)
	{
		uint32 tag = choose_portable_form(codec);
		StringInfoData bytes;

		initStringInfo(&bytes);
		bytes_write_varint(&bytes, tag);
		if (tag == TAG_USER_BASE)
		{
			uint32 signature = base_type_signature(codec);

			bytes_write(&bytes, &signature, sizeof(signature));
		}
		Assert(bytes.len <= CODEC_TAG_SIZE);
		memcpy(codec->tag, bytes.data, bytes.len);
		codec->tag_length = (uint8) bytes.len;
		pfree(bytes.data);
	}

	if (encoding != GetDatabaseEncoding() && codec->decode == codec_decode_image &&
		codec_may_hold_text(codec))
		codec->decode = codec_decode_converting;

	codec->is_word = codec->typbyval && codec->decode == codec_decode_image;
	codec->is_varlena = codec->typlen == -1 && codec->decode == codec_decode_image;
	return codec;
}

Codec *
codec_create(Oid type, bool portable)
{
	return create(type, portable, GetDatabaseEncoding());
}

Codec *
codec_create_reader(Oid type, int encoding)
{
	return create(type, true, encoding);
}

Codec *
codec_find(Oid type)
{
	static List *shared;
	MemoryContext caller;
	ListCell *lc;

	foreach(lc, shared)
	{
		if (((Codec *) lfirst(lc))->type == type)
			return lfirst(lc);
	}
	if (!has_fixed_image(type))
		return codec_create(type, true);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	shared = lappend(shared, codec_create(type, true));
	MemoryContextSwitchTo(caller);
	return llast(shared);
}
