/*
 * codec.h
 *		Values of any type as bytes.
 *
 * A portable encoding holds no OID of a user's object and no backend-local typmod, and does not
 * depend on any setting, so it can be stored and read back after a dump and restore or an
 * upgrade. The other kind is the value's own image, good for as long as the backend lives.
 */
#ifndef WINDOWING_CODEC_H
#define WINDOWING_CODEC_H

#include "lib/stringinfo.h"

#include "compat.h"

/* No value in the portable form begins with this byte, or with one of the next seven. */
#define CODEC_FIRST_FREE_TAG 8

typedef struct Codec Codec;

typedef struct ByteReader
{
	const char *next;
	const char *end;
} ByteReader;

/* The value must be neither compressed nor stored elsewhere. */
static inline ByteReader
bytes_of(const struct varlena *data)
{
	return (ByteReader){VARDATA_ANY(data), (const char *) data + VARSIZE_ANY(data)};
}

/* The codec and all that it caches live in the current memory context. */
extern Codec *codec_create(Oid type, bool portable);

/* A portable codec for reading what was written in a database of this encoding. */
extern Codec *codec_create_reader(Oid type, int encoding);

/* A portable codec. Those of most built-in types are made only once, and shared. */
extern Codec *codec_find(Oid type);

/* Appends a value that is not NULL, detoasted. May leave garbage in the current context. */
extern void codec_encode(Codec *codec, Datum value, StringInfo out);

/* Reads a value into the current memory context. It never points into the input. */
extern Datum codec_decode(Codec *codec, ByteReader *in);

/* The same for a value that may be NULL. */
extern void codec_encode_nullable(Codec *codec, Datum value, bool isnull, StringInfo out);
extern Datum codec_decode_nullable(Codec *codec, ByteReader *in, bool *isnull);

/* The same again for whole rows, with a codec for each column. This is much faster. */
extern void codec_encode_row(Codec *const *codecs, int width, const NullableDatum *row,
							 StringInfo out);
extern void codec_decode_rows(Codec *const *codecs, int width, int rows, ByteReader *in,
							  Datum *values, bool *isnull);

extern bool codec_is_varying(const Codec *codec);
extern Size codec_row_size(Codec *const *codecs, int width, const NullableDatum *row);

/* codec_pack.c */
#if SIZEOF_DATUM == 8 && !defined(WORDS_BIGENDIAN)
#define CODEC_CAN_PACK true
#else
#define CODEC_CAN_PACK false
#endif

typedef struct RowPacker RowPacker;

extern RowPacker *packer_create(Codec *const *codecs, int width, const NullableDatum *first,
								MemoryContext memory);
extern bool packer_add(RowPacker *packer, Codec *const *codecs, const NullableDatum *row,
					   StringInfo out, int limit);
extern Size packer_next_size(const RowPacker *packer);
extern void packer_write(const RowPacker *packer, StringInfo out);
extern void packer_free(RowPacker *packer);
extern void codec_unpack_rows(Codec *const *codecs, int width, int rows, ByteReader *in,
							  Datum *values, bool *isnull);

extern void codec_report_corrupt(void) pg_attribute_cold;

/* Takes the next bytes, which may be unaligned. */
static inline const char *
bytes_take(ByteReader *in, size_t length)
{
	const char *start = in->next;

	if (unlikely(length > (size_t) (in->end - start)))
		codec_report_corrupt();
	in->next += length;
	return start;
}

static inline void
bytes_read(ByteReader *in, void *target, size_t length)
{
	memcpy(target, bytes_take(in, length), length);
}

static inline void
bytes_write(StringInfo out, const void *source, size_t length)
{
	if (unlikely(length >= (size_t) (out->maxlen - out->len)))
		enlargeStringInfo(out, (int) length);
	memcpy(out->data + out->len, source, length);
	out->len += (int) length;
}

#endif /* WINDOWING_CODEC_H */
