/*
 * codec_pack.c
 *		Rows whose numbers and times are stored by column, and by how they differ from the first row's.
 *
 * Rows that arrive together are mostly alike in all but a few bytes of such a value. A column is "packed" if
 * it is a by-value image of 2 bytes or more, and is not NULL in the first row. The stored format is:
 *
 *	- the first row, as any other;
 *	- for each later row, the values of the columns that are not packed;
 *	- if there are later rows, for each packed column:
 *		a byte: 128 if it has NULLs + 16 * the low bytes that are left out + the bytes that are kept;
 *		if it has NULLs, a bit for each later row;
 *		for each later row, those bytes of its value, XORed with the first and moved to the top of 8 bytes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "codec/codec_parts.h"

#define HAS_NULLS 0x80

/* Of the rows that a packer holds, as they were given. */
#define MAX_HELD_BYTES (64 * 1024)

typedef struct PackedColumn
{
	bool is_packed;
	bool has_nulls;
	uint8 shift; /* that moves a value to the top */
	uint8 skipped;
	uint8 length;
	uint64 fixed; /* the bits of a Datum that those two leave out; none if it is not packed */
	Datum first;
} PackedColumn;

struct RowPacker
{
	int width;
	int rows; /* after the first */
	int capacity;
	bool has_others; /* some column is not packed */
	Size row_bits;
	Datum *held;  /* row after row, XORed with the first; only packed columns are read */
	bool *isnull; /* likewise, in the same chunk */
	PackedColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static bool
is_packed(const Codec *codec, bool first_isnull)
{
	return codec->is_word && codec->typlen > 1 && !first_isnull;
}

static int
shift_to_top(const Codec *codec)
{
	return ((int) sizeof(uint64) - codec->typlen) * BITS_PER_BYTE;
}

static uint64
low_bytes(int count)
{
	return count > 0 ? PG_UINT64_MAX >> (64 - count * BITS_PER_BYTE) : 0;
}

/* The caller has written the first row. The packer stays in this memory context. */
RowPacker *
packer_create(Codec *const *codecs, int width, const NullableDatum *first, MemoryContext memory)
{
	RowPacker *packer =
		MemoryContextAlloc(memory, offsetof(RowPacker, columns) + width * sizeof(PackedColumn));

	Assert(CODEC_CAN_PACK);
	*packer = (RowPacker){.width = width};
	for (int i = 0; i < width; i++)
	{
		bool packs = is_packed(codecs[i], first[i].isnull);

		packer->columns[i] = (PackedColumn){.is_packed = packs,
											.shift = (uint8) shift_to_top(codecs[i]),
											.fixed = packs ? low_bytes(codecs[i]->typlen) : 0,
											.first = first[i].value};
		packer->has_others |= !packs;
	}
	return packer;
}

void
packer_free(RowPacker *packer)
{
	if (packer->held != NULL)
		pfree(packer->held);
	pfree(packer);
}

static pg_noinline bool
enlarge(RowPacker *packer)
{
	MemoryContext memory = GetMemoryChunkContext(packer);
	int capacity = Max(packer->capacity * 4, 16);
	Size before = (Size) packer->capacity * Max(packer->width, 1);
	Size after = (Size) capacity * Max(packer->width, 1);
	Datum *held;
	bool *isnull;

	if (before * sizeof(Datum) >= MAX_HELD_BYTES)
		return false;
	held = MemoryContextAlloc(memory, after * (sizeof(Datum) + sizeof(bool)));
	isnull = memset(held + after, false, after);
	if (packer->held != NULL)
	{
		memcpy(held, packer->held, before * sizeof(Datum));
		memcpy(isnull, packer->isnull, before);
		pfree(packer->held);
	}
	packer->held = held;
	packer->isnull = isnull;
	packer->capacity = capacity;
	return true;
}

/* At most how many bytes packer_write takes for so many rows. */
static inline Size
size_for(const RowPacker *packer, int rows, Size row_bits)
{
	return rows * row_bits / BITS_PER_BYTE + 2 * (Size) packer->width;
}

/* Lets a column take a value, unless the packed columns would then need more than "room" bytes. */
static bool
widen(RowPacker *packer, PackedColumn *column, Datum difference, bool isnull, int64 room)
{
	PackedColumn wider = *column;
	uint64 kept = (uint64) (difference | ~column->fixed) << column->shift;
	Size row_bits;

	wider.has_nulls |= isnull;
	if (kept != 0)
	{
		wider.skipped = (uint8) (pg_rightmost_one_pos64(kept) / BITS_PER_BYTE);
		wider.length = (uint8) (pg_leftmost_one_pos64(kept) / BITS_PER_BYTE + 1 - wider.skipped);
		wider.fixed = ~(low_bytes(wider.length) << wider.skipped * BITS_PER_BYTE) >> wider.shift;
	}
	row_bits = packer->row_bits + (Size) (wider.length - column->length) * BITS_PER_BYTE +
			   (wider.has_nulls != column->has_nulls);
	if ((int64) size_for(packer, packer->rows + 1, row_bits) > room)
		return false;
	packer->row_bits = row_bits;
	*column = wider;
	return true;
}

/* For the row that is being added, if it has a NULL or a value that its column cannot take as it is. */
static pg_noinline bool
take_unusual_row(RowPacker *packer, const NullableDatum *row, int64 room)
{
	Size at = (Size) packer->rows * packer->width;

	for (int i = 0; i < packer->width; i++)
	{
		PackedColumn *column = &packer->columns[i];
		Datum *held = &packer->held[at + i];

		if (row[i].isnull)
			*held = 0;
		if ((row[i].isnull ? column->is_packed && !column->has_nulls
						   : (*held & column->fixed) != 0) &&
			!widen(packer, column, *held, row[i].isnull, room))
			return false;
	}
	for (int i = 0; i < packer->width; i++)
		packer->isnull[at + i] = row[i].isnull;
	return true;
}

static pg_noinline void
write_others(const RowPacker *packer, Codec *const *codecs, const NullableDatum *row,
			 StringInfo out)
{
	for (int i = 0; i < packer->width; i++)
	{
		if (!packer->columns[i].is_packed)
			codec_encode_nullable(codecs[i], row[i].value, row[i].isnull, out);
	}
}

/*
 * Takes a later row, and appends the values that are not packed. Returns false, with "out" as it was, if the
 * row is so unlike the others that they would no longer fit in "limit" bytes together with "out".
 */
bool
packer_add(RowPacker *packer, Codec *const *codecs, const NullableDatum *row, StringInfo out,
		   int limit)
{
	int width = packer->width;
	uint64 unusual = 0;
	Datum *held;

	if (unlikely(packer->rows == packer->capacity) && !enlarge(packer))
		return false;
	held = packer->held + (Size) packer->rows * width;
	for (int i = 0; i < width; i++)
	{
		held[i] = row[i].value ^ packer->columns[i].first;
		unusual |= (held[i] & packer->columns[i].fixed) | row[i].isnull;
	}
	if (unlikely(unusual != 0) && !take_unusual_row(packer, row, limit - out->len))
		return false;
	if (packer->has_others)
		write_others(packer, codecs, row, out);
	packer->rows++;
	return true;
}

/* At most how many bytes packer_write will append, once it has taken one more row like the others. */
Size
packer_next_size(const RowPacker *packer)
{
	return size_for(packer, packer->rows + 1, packer->row_bits);
}

static void
write_column(const RowPacker *packer, int number, StringInfo out)
{
	const PackedColumn column = packer->columns[number];
	const Datum *held = packer->held + number;
	const bool *isnull = packer->isnull + number;
	int bitmap_size = column.has_nulls ? BITMAPLEN(packer->rows) : 0;
	Size width = packer->width;
	int rows = packer->rows;
	char *next;

	bytes_write_byte(out, (column.has_nulls ? HAS_NULLS : 0) | column.skipped << 4 | column.length);
	enlargeStringInfo(out, bitmap_size + rows * column.length + (int) sizeof(uint64));
	next = memset(out->data + out->len, 0, bitmap_size);
	for (int row = 0; column.has_nulls && row < rows; row++)
		((uint8 *) next)[row / BITS_PER_BYTE] |= isnull[row * width] << row % BITS_PER_BYTE;

	next += bitmap_size;
	for (int row = 0; row < rows; row++, next += column.length)
	{
		uint64 bits = (uint64) held[row * width] << column.shift >> column.skipped * BITS_PER_BYTE;

		memcpy(next, &bits, sizeof(bits));
	}
	out->len = (int) (next - out->data);
}

/* Appends the packed columns. The packer may go on taking rows. */
void
packer_write(const RowPacker *packer, StringInfo out)
{
	for (int i = 0; packer->rows > 0 && i < packer->width; i++)
	{
		if (packer->columns[i].is_packed)
			write_column(packer, i, out);
	}
}

/* "values" and "isnull" are at the column's place in the first row, and "rows" counts the later ones. */
static void
read_column(const Codec *codec, Size width, int rows, ByteReader *in, Datum *values, bool *isnull)
{
	uint8 heading = bytes_read_byte(in);
	int skipped = (heading & ~HAS_NULLS) >> 4;
	int length = heading & 0x0F;
	const char *bitmap = heading & HAS_NULLS ? bytes_take(in, BITMAPLEN(rows)) : NULL;
	const char *next = bytes_take(in, (Size) rows * length);
	const char *end = in->end;
	int shift = shift_to_top(codec);
	Datum first = values[0];
	uint64 mask;

	if (skipped + length > (int) sizeof(uint64))
		codec_report_corrupt();
	mask = low_bytes(length);
	for (int row = 1; row <= rows; row++, next += length)
	{
		uint64 bits;

		if (likely(end - next >= (int) sizeof(bits)))
			memcpy(&bits, next, sizeof(bits));
		else
		{
			uint64 last = 0;

			memcpy(&last, next, length);
			bits = last;
		}
		values[row * width] =
			first ^ (Datum) ((int64) ((bits & mask) << skipped * BITS_PER_BYTE) >> shift);
	}

	for (int row = 0; bitmap != NULL && row < rows; row++)
	{
		if ((uint8) bitmap[row / BITS_PER_BYTE] >> row % BITS_PER_BYTE & 1)
		{
			values[(row + 1) * width] = (Datum) 0;
			isnull[(row + 1) * width] = true;
		}
	}
}

/* As codec_decode_rows, for one or more rows that a packer has taken. */
void
codec_unpack_rows(Codec *const *codecs, int width, int rows, ByteReader *in, Datum *values,
				  bool *isnull)
{
	Codec **others;
	bool has_others = false;

	codec_decode_rows(codecs, width, 1, in, values, isnull);
	if (rows == 1)
		return;
	if (!CODEC_CAN_PACK)
		codec_report_corrupt();

	others = palloc(width * sizeof(Codec *));
	for (int i = 0; i < width; i++)
	{
		others[i] = is_packed(codecs[i], isnull[i]) ? NULL : codecs[i];
		has_others |= others[i] != NULL;
	}
	memset(isnull + width, false, (Size) (rows - 1) * width);
	if (has_others)
		codec_decode_rows(others, width, rows - 1, in, values + width, isnull + width);
	for (int i = 0; i < width; i++)
	{
		if (others[i] == NULL)
			read_column(codecs[i], width, rows - 1, in, values + i, isnull + i);
	}
	pfree(others);
}
