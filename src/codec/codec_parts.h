/*
 * codec_parts.h
 *		What the codec's files share, and the pieces of its format that other stored formats use.
 */
#ifndef WINDOWING_CODEC_PARTS_H
#define WINDOWING_CODEC_PARTS_H

#include "access/transam.h"
#include "nodes/pg_list.h"
#include "utils/typcache.h"

#include "codec/codec.h"

/* The most bytes that a tag takes. */
#define CODEC_TAG_SIZE 8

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

struct Codec
{
	/* These deal with what follows the tag. */
	void (*encode)(Codec *codec, Datum value, StringInfo out);
	Datum (*decode)(Codec *codec, ByteReader *in);

	/* Makes the codec of a field, for a row whose fields are known only once it is met. */
	Codec *(*create_part)(const Codec *whole, Oid type);

	char tag[CODEC_TAG_SIZE];
	uint8 tag_length; /* 0 if the codec is not portable */
	bool is_word;	  /* a by-value image, which has a short cut */
	bool is_varlena;  /* as has the image of a varlena */

	Oid type; /* never a domain */
	int16 typlen;
	bool typbyval;
	char typalign;
	int encoding; /* of the text that it reads */
	MemoryContext context;

	Oid catalog;			  /* reg* types: what the value is an OID of */
	Oid element_type;		  /* arrays: as declared, so perhaps a domain */
	Codec *element;			  /* arrays, ranges and multiranges */
	TypeCacheEntry *typcache; /* ranges, multiranges and composite types */
	List *layouts;			  /* rows: the layouts met so far */
	List *renames;			  /* enums: the type's EnumRenames, if has_renames */
	bool has_renames;
};

/* Is this an object whose OID is the same in every cluster? */
static inline bool
codec_oid_is_fixed(Oid oid)
{
	return oid < FirstGenbkiObjectId;
}

static inline void
bytes_write_byte(StringInfo out, uint8 byte)
{
	bytes_write(out, &byte, 1);
}

static inline uint8
bytes_read_byte(ByteReader *in)
{
	return (uint8) *bytes_take(in, 1);
}

static inline void
bytes_write_varint(StringInfo out, uint32 number)
{
	for (; number >= 0x80; number >>= 7)
		bytes_write_byte(out, (uint8) (number | 0x80));
	bytes_write_byte(out, (uint8) number);
}

static inline uint32
bytes_read_varint(ByteReader *in)
{
	uint32 number = 0;

	for (int shift = 0;; shift += 7)
	{
		uint32 byte = bytes_read_byte(in);

		if (unlikely(shift == 28 && byte > 0x0F))
			codec_report_corrupt();
		number |= (byte & 0x7F) << shift;
		if (byte < 0x80)
			return number;
	}
}

static inline size_t
bytes_left(const ByteReader *in)
{
	return (size_t) (in->end - in->next);
}

static inline void
bytes_expect_end(const ByteReader *in)
{
	if (in->next != in->end)
		codec_report_corrupt();
}

static inline void
bytes_write_string(StringInfo out, const char *data, size_t length)
{
	bytes_write_varint(out, (uint32) length);
	bytes_write(out, data, length);
}

/* The result points into the input. */
static inline ByteReader
bytes_take_string(ByteReader *in)
{
	uint32 length = bytes_read_varint(in);
	const char *start = bytes_take(in, length);

	return (ByteReader){start, start + length};
}

static inline bool
bytes_equal(const ByteReader *bytes, const StringInfoData *other)
{
	return bytes_left(bytes) == (size_t) other->len &&
		   memcmp(bytes->next, other->data, other->len) == 0;
}

/* codec.c */
extern bool codec_tag_matches(const Codec *codec, const ByteReader *in);
extern void codec_encode_image(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_image(Codec *codec, ByteReader *in);

/* codec_container.c */
extern void codec_encode_array(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_array(Codec *codec, ByteReader *in);
extern void codec_encode_range(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_range(Codec *codec, ByteReader *in);
extern void codec_encode_multirange(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_multirange(Codec *codec, ByteReader *in);

/* codec_convert.c */
extern char *codec_convert_text(char *string, int encoding);
extern bool codec_may_hold_text(const Codec *codec);
extern Datum codec_decode_converting(Codec *codec, ByteReader *in);

/* codec_enum.c */
extern void codec_encode_enum(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_enum(Codec *codec, ByteReader *in);

/* codec_name.c */
extern uint32 codec_stamp(Oid object);
extern void codec_write_name(StringInfo out, const char *name);
extern void codec_read_name(ByteReader *in, int encoding, Name name);
extern void codec_write_object(StringInfo out, Oid catalog, Oid object);
extern Oid codec_read_object(ByteReader *in, Oid catalog, bool must_exist);
extern Oid codec_read_object_in(ByteReader *in, int encoding, Oid catalog, bool must_exist);
extern Oid codec_reg_catalog(Oid type);
extern void codec_encode_reg(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_reg(Codec *codec, ByteReader *in);
extern void codec_encode_aclitem(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_aclitem(Codec *codec, ByteReader *in);

/* codec_row.c */
extern void codec_encode_composite(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_composite(Codec *codec, ByteReader *in);
extern void codec_encode_record(Codec *codec, Datum value, StringInfo out);
extern Datum codec_decode_record(Codec *codec, ByteReader *in);

#endif /* WINDOWING_CODEC_PARTS_H */
