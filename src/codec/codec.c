/*
 * codec.c
 *		Values of any type as bytes: the format, and the reading and writing of values and rows.
 *
 * The portable form is a stored format: it may be added to, never changed. It assumes the
 * writer's byte order, and its text is in the writer's database encoding. Encoding reads the
 * catalogs but calls no function of the type's and no setting, because it runs in writers'
 * transactions. codec_create.c chooses a type's form, and the other codec_*.c files have the forms.
 *
 *	varint		an unsigned 32-bit number, 7 bits a byte, low bits first; the top bit means "more"
 *	string		a varint length, then that many bytes
 *	object		a type, collation, role and so on, by name: see codec_name.c
 *	value		a varint tag, then a body. A domain is written as its base type.
 *
 *	Tag			Body
 *	0			none: NULL
 *	1			a base type that is not built in: 4 bytes that identify it, then an image
 *	2			enum: see codec_enum.c
 *	3			array: varint dimensions; for each, varint length and lower bound; the values
 *	4			range: a byte of RANGE_* flags, then a value for each finite bound
 *	5			multirange: a varint count, then a value for each range
 *	6			composite type: see codec_row.c
 *	7			anonymous record: see codec_row.c
 *	8 to 15		never used, so that a format that holds values can mark other things with them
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

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "codec/codec_parts.h"
#include "compat.h"

/* Varlenas with no more bytes than this are decoded side by side, into blocks of that size. */
#define SHORT_IMAGE 44
#define SHORT_IMAGES_BLOCK 512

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

static inline bool
is_flat(const char *value)
{
	return !VARATT_IS_EXTERNAL(value) && !VARATT_IS_COMPRESSED(value);
}

/* A bound on the length would have the compiler copy with an instruction that is slow to start. */
static inline void
write_tagged_flat_image(const Codec *codec, const char *value, StringInfo out)
{
	bytes_write(out, codec->tag, CODEC_TAG_SIZE);
	out->len -= CODEC_TAG_SIZE - codec->tag_length;
	bytes_write_string(out, VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
}

void
codec_encode_image(Codec *codec, Datum value, StringInfo out)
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

Datum
codec_decode_image(Codec *codec, ByteReader *in)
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
	if (codec->is_varlena && is_flat(DatumGetPointer(value)))
		write_tagged_flat_image(codec, DatumGetPointer(value), out);
	else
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

/* Do its values count for codec_row_size? */
bool
codec_is_varying(const Codec *codec)
{
	return codec->typlen == -1;
}

/* About how many bytes a row's values of varying length have, once they are detoasted. */
Size
codec_row_size(Codec *const *codecs, int width, const NullableDatum *row)
{
	Size size = 0;

	for (int i = 0; i < width; i++)
	{
		const char *value = DatumGetPointer(row[i].value);

		if (codec_is_varying(codecs[i]) && !row[i].isnull)
			size += is_flat(value) ? VARSIZE_ANY(value) : toast_raw_datum_size(row[i].value);
	}
	return size;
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

/* Passes over a column whose codec is NULL. Unlike the other functions', these values cannot be freed one by one. */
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

			if (codec == NULL)
				continue;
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
