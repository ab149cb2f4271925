/*
 * codec.c
 *		Values of any type as bytes: the format, images, arrays and ranges.
 *
 * The portable form is a stored format: it may be added to, never changed. It assumes the
 * writer's byte order and database encoding. Encoding reads the catalogs but calls no function of
 * the type's and no setting, because it runs in writers' transactions.
 *
 *	varint		an unsigned 32-bit number, 7 bits a byte, low bits first; the top bit means "more"
 *	string		a varint length, then that many bytes
 *	object		a type, collation, role and so on, by name: see codec_name.c
 *	value		a varint tag, then a body. A domain is written as its base type.
 *
 *	Tag			Body
 *	0			none: NULL
 *	1			a base type that is not built in: 4 bytes that identify it, then an image
 *	2			enum: the label as a string, then its OID as a varint
 *	3			array: varint dimensions; for each, varint length and lower bound; the values
 *	4			range: a byte of RANGE_* flags, then a value for each finite bound
 *	5			multirange: a varint count, then a value for each range
 *	6			composite type: see codec_row.c
 *	7			anonymous record: see codec_row.c
 *	16 and up	the OID of a built-in type. A reg* type is an object. An aclitem is two objects
 *				(grantee, grantor) and two varints (privileges, grant options). Any other is an
 *				image, as are the built-in arrays, ranges and multiranges of those others.
 *
 * An image is typlen bytes, or a string with the contents of a varlena (detoasted, without its
 * header) or of a C string. The tag ensures that an image is only read as the type that wrote it,
 * and its length is checked; its contents are trusted, as they are in a table.
 *
 * The form that is not portable is an image alone, after a byte for "is not NULL" if it may be.
 *
 * Equal values need not have equal bytes, least of all in different clusters.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tupmacs.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/multirangetypes.h"
#include "utils/syscache.h"

#include "compat.h"
#include "support/codec_parts.h"

/* Varlenas with no more bytes than this are decoded side by side, into blocks of that size. */
#define SHORT_IMAGE 44
#define SHORT_IMAGES_BLOCK 512

typedef enum CodecTag
{
	TAG_NULL = 0,
	TAG_USER_BASE = 1,
	TAG_ENUM = 2,
	TAG_ARRAY = 3,
	TAG_RANGE = 4,
	TAG_MULTIRANGE = 5,
	TAG_COMPOSITE = 6,
	TAG_RECORD = 7
} CodecTag;

void
codec_report_corrupt(void)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored windowing data is corrupt"),
			errhint("If it belongs to a stream, repair the stream or create it again."));
}

/* Images */

static inline Datum
read_word(ByteReader *in, int16 length)
{
	Datum aligned = 0;

	/* Constant lengths make single loads of these. */
	if (length == sizeof(Datum))
		bytes_read(in, &aligned, sizeof(Datum));
	else if (length == sizeof(int32))
	{
		int32 number;

		bytes_read(in, &number, sizeof(number));
		return Int32GetDatum(number);
	}
	else if (length == sizeof(int16))
	{
		int16 number;

		bytes_read(in, &number, sizeof(number));
		return Int16GetDatum(number);
	}
	else
		return CharGetDatum(*bytes_take(in, 1));
	return aligned;
}

/* Copies whole words and then keeps only what is wanted, so that no copy has a varying length. */
static inline void
write_tagged_word(const Codec *codec, Datum value, StringInfo out)
{
	const int room = CODEC_TAG_SIZE + sizeof(Datum);

	if (unlikely(out->maxlen - out->len <= room))
		enlargeStringInfo(out, room);
#ifdef WORDS_BIGENDIAN
	value <<= (sizeof(Datum) - codec->typlen) * BITS_PER_BYTE;
#endif
	memcpy(out->data + out->len, codec->tag, CODEC_TAG_SIZE);
	memcpy(out->data + out->len + codec->tag_length, &value, sizeof(Datum));
	out->len += codec->tag_length + codec->typlen;
}

static void
encode_image(Codec *codec, Datum value, StringInfo out)
{
	if (codec->typlen == -1)
	{
		struct varlena *flat = PG_DETOAST_DATUM_PACKED(value);

		bytes_write_string(out, VARDATA_ANY(flat), VARSIZE_ANY_EXHDR(flat));
		if ((Pointer) flat != DatumGetPointer(value))
			pfree(flat);
	}
	else if (codec->typlen == -2)
		bytes_write_string(out, DatumGetCString(value), strlen(DatumGetCString(value)));
	else
		bytes_write(out, DatumGetPointer(value), codec->typlen);
}

static Datum
decode_image(Codec *codec, ByteReader *in)
{
	ByteReader contents;
	char *image;

	if (codec->typlen > 0)
	{
		image = palloc(codec->typlen);
		bytes_read(in, image, codec->typlen);
		return PointerGetDatum(image);
	}

	contents = bytes_take_string(in);
	if (codec->typlen == -2)
		return CStringGetDatum(pnstrdup(contents.next, bytes_left(&contents)));

	image = palloc(VARHDRSZ + bytes_left(&contents));
	SET_VARSIZE(image, VARHDRSZ + bytes_left(&contents));
	memcpy(VARDATA(image), contents.next, bytes_left(&contents));
	return PointerGetDatum(image);
}

/* Arrays */

static void
encode_array(Codec *codec, Datum value, StringInfo out)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	Datum item;
	bool isnull;

	bytes_write_varint(out, ARR_NDIM(array));
	for (int i = 0; i < ARR_NDIM(array); i++)
	{
		bytes_write_varint(out, (uint32) ARR_DIMS(array)[i]);
		bytes_write_varint(out, (uint32) ARR_LBOUND(array)[i]);
	}
	while (array_iterate(iterator, &item, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		codec_encode_nullable(codec->element, item, isnull, out);
	}
	array_free_iterator(iterator);
}

static Datum
decode_array(Codec *codec, ByteReader *in)
{
	Codec *element = codec->element;
	uint32 ndim = bytes_read_varint(in);
	int dims[MAXDIM];
	int lower_bounds[MAXDIM];
	uint64 count = 1;
	Datum *items;
	bool *nulls;

	if (ndim == 0)
		return PointerGetDatum(construct_empty_array(codec->element_type));
	if (ndim > MAXDIM)
		codec_report_corrupt();
	for (uint32 i = 0; i < ndim; i++)
	{
		uint32 length = bytes_read_varint(in);

		/* Each element takes a byte at least, which bounds what is allocated below. */
		count *= length;
		if (count > bytes_left(in))
			codec_report_corrupt();
		dims[i] = (int) length;
		lower_bounds[i] = (int) bytes_read_varint(in);
	}

	items = palloc(count * sizeof(Datum));
	nulls = palloc(count * sizeof(bool));
	for (uint64 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		items[i] = codec_decode_nullable(element, in, &nulls[i]);
	}
	return PointerGetDatum(construct_md_array(items, nulls, (int) ndim, dims, lower_bounds,
											  codec->element_type, element->typlen,
											  element->typbyval, element->typalign));
}

/* Ranges and multiranges */

static void
encode_range(Codec *codec, Datum value, StringInfo out)
{
	RangeType *range = DatumGetRangeTypeP(value);
	RangeBound lower;
	RangeBound upper;
	bool empty;

	range_deserialize(codec->typcache, range, &lower, &upper, &empty);
	bytes_write_byte(out, (uint8) range_get_flags(range));
	if (!empty && !lower.infinite)
		codec_encode(codec->element, lower.val, out);
	if (!empty && !upper.infinite)
		codec_encode(codec->element, upper.val, out);
}

static Datum
decode_range(Codec *codec, ByteReader *in)
{
	uint8 flags = bytes_read_byte(in);
	bool empty = (flags & RANGE_EMPTY) != 0;
	RangeBound lower = {.infinite = (flags & RANGE_LB_INF) != 0,
						.inclusive = (flags & RANGE_LB_INC) != 0,
						.lower = true};
	RangeBound upper = {.infinite = (flags & RANGE_UB_INF) != 0,
						.inclusive = (flags & RANGE_UB_INC) != 0,
						.lower = false};

	if (!empty && !lower.infinite)
		lower.val = codec_decode(codec->element, in);
	if (!empty && !upper.infinite)
		upper.val = codec_decode(codec->element, in);

	/* It was canonical when it was written. */
	return RangeTypePGetDatum(compat_range_serialize(codec->typcache, &lower, &upper, empty));
}

static void
encode_multirange(Codec *codec, Datum value, StringInfo out)
{
	int32 count;
	RangeType **ranges;

	multirange_deserialize(codec->typcache, DatumGetMultirangeTypeP(value), &count, &ranges);
	bytes_write_varint(out, (uint32) count);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		codec_encode(codec->element, RangeTypePGetDatum(ranges[i]), out);
	}
}

static Datum
decode_multirange(Codec *codec, ByteReader *in)
{
	uint32 count = bytes_read_varint(in);
	RangeType **ranges;

	if (count > bytes_left(in))
		codec_report_corrupt();
	ranges = palloc(count * sizeof(RangeType *));
	for (uint32 i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		ranges[i] = DatumGetRangeTypeP(codec_decode(codec->element, in));
	}
	return MultirangeTypePGetDatum(
		make_multirange(codec->type, codec->typcache, (int32) count, ranges));
}

/* Choosing the form */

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
		codec->element = codec_create(codec->element_type, true);
		codec->encode = encode_array;
		codec->decode = decode_array;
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
			codec->element = codec_create(get_range_subtype(type), true);
			codec->encode = encode_range;
			codec->decode = decode_range;
			return TAG_RANGE;
		case TYPTYPE_MULTIRANGE:
			codec->element = codec_create(get_multirange_range(type), true);
			codec->typcache = codec->element->typcache;
			codec->encode = encode_multirange;
			codec->decode = decode_multirange;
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

Codec *
codec_create(Oid type, bool portable)
{
	Codec *codec = palloc0(sizeof(Codec));

	check_stack_depth();

	codec->type = getBaseType(type);
	get_typlenbyvalalign(codec->type, &codec->typlen, &codec->typbyval, &codec->typalign);
	codec->context = CurrentMemoryContext;
	codec->encode = encode_image;
	codec->decode = decode_image;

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

	codec->is_word = codec->typbyval && codec->encode == encode_image;
	codec->is_varlena = codec->typlen == -1 && codec->encode == encode_image;
	return codec;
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

/* Values */

static inline bool
tag_matches(const Codec *codec, const ByteReader *in)
{
	if (bytes_left(in) < codec->tag_length)
		return false;
	for (int i = 0; i < codec->tag_length; i++)
	{
		if (in->next[i] != codec->tag[i])
			return false;
	}
	return true;
}

/* Is the next value one of this codec's type? */
bool
codec_tag_matches(const Codec *codec, const ByteReader *in)
{
	return tag_matches(codec, in);
}

static pg_noinline void
report_wrong_type(const Codec *codec, const ByteReader *in)
{
	if (bytes_left(in) == 0 || *in->next == TAG_NULL)
		codec_report_corrupt();
	ereport(
		ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
		errmsg("stored value is not of type %s", format_type_be(codec->type)),
		errdetail("A column or attribute may have changed its type since the value was stored."),
		errhint("If it belongs to a stream, repair the stream or create it again."));
}

void
codec_encode(Codec *codec, Datum value, StringInfo out)
{
	if (codec->is_word)
	{
		write_tagged_word(codec, value, out);
		return;
	}
	check_stack_depth();
	bytes_write(out, codec->tag, codec->tag_length);
	codec->encode(codec, value, out);
}

Datum
codec_decode(Codec *codec, ByteReader *in)
{
	if (unlikely(!tag_matches(codec, in)))
		report_wrong_type(codec, in);
	in->next += codec->tag_length;

	if (codec->is_word)
		return read_word(in, codec->typlen);
	check_stack_depth();
	return codec->decode(codec, in);
}

void
codec_encode_nullable(Codec *codec, Datum value, bool isnull, StringInfo out)
{
	if (isnull)
	{
		bytes_write_byte(out, TAG_NULL);
		return;
	}
	if (codec->tag_length == 0)
		bytes_write_byte(out, true);
	codec_encode(codec, value, out);
}

Datum
codec_decode_nullable(Codec *codec, ByteReader *in, bool *isnull)
{
	*isnull = bytes_read_byte(in) == TAG_NULL;
	if (*isnull)
		return (Datum) 0;

	/* In the portable form, that byte began the tag. */
	if (codec->tag_length > 0)
		in->next--;
	return codec_decode(codec, in);
}

void
codec_encode_row(Codec *const *codecs, int width, const NullableDatum *row, StringInfo out)
{
	for (int i = 0; i < width; i++)
	{
		if (codecs[i]->is_word && codecs[i]->tag_length > 0 && !row[i].isnull)
			write_tagged_word(codecs[i], row[i].value, out);
		else
			codec_encode_nullable(codecs[i], row[i].value, row[i].isnull, out);
	}
}

/* Is a value of this built-in type next, with room to read a word unchecked? Its tag is 1 or 2 bytes. */
static inline bool
is_at_tag(const Codec *codec, const char *next, const char *end)
{
	return end - next >= 2 + (int) sizeof(Datum) && next[0] == codec->tag[0] &&
		   (codec->tag_length == 1 || (codec->tag_length == 2 && next[1] == codec->tag[1]));
}

/* Is the image of a short varlena next, with room to copy the longest such? */
static inline bool
is_at_short_image(const Codec *codec, const char *next, const char *end)
{
	return codec->is_varlena && end - next > 2 + SHORT_IMAGE && is_at_tag(codec, next, end) &&
		   (uint8) next[codec->tag_length] <= SHORT_IMAGE;
}

/* Unlike the other functions', these values cannot be freed one by one. */
void
codec_decode_rows(Codec *const *codecs, int width, int rows, ByteReader *in, Datum *values,
				  bool *isnull)
{
	/* The compiler cannot keep these in registers by itself, as any store might change them. */
	const char *next = in->next;
	const char *end = in->end;
	char *room = NULL;
	Size room_left = 0;

	for (int row = 0; row < rows; row++)
	{
		for (int i = 0; i < width; i++, values++, isnull++)
		{
			const Codec *codec = codecs[i];

			if (likely(codec->is_word && is_at_tag(codec, next, end)))
			{
				ByteReader word = {next + codec->tag_length, NULL};

				word.end = word.next + sizeof(Datum);
				*values = read_word(&word, codec->typlen);
				*isnull = false;
				next = word.next;
			}
			else if (is_at_short_image(codec, next, end))
			{
				Size length = (uint8) next[codec->tag_length];

				if (room_left < VARHDRSZ + SHORT_IMAGE)
					room = palloc(room_left = SHORT_IMAGES_BLOCK);
				next += codec->tag_length + 1;
				SET_VARSIZE(room, VARHDRSZ + length);
				memcpy(VARDATA(room), next, SHORT_IMAGE);
				*values = PointerGetDatum(room);
				*isnull = false;
				next += length;
				room += MAXALIGN(VARHDRSZ + length);
				room_left -= MAXALIGN(VARHDRSZ + length);
			}
			else
			{
				in->next = next;
				*values = codec_decode_nullable(codecs[i], in, isnull);
				next = in->next;
			}
		}
	}
	in->next = next;
}
