/*
 * codec_container.c
 *		Stored arrays, ranges and multiranges whose elements need a portable form.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/multirangetypes.h"

#include "codec/codec_parts.h"
#include "compat.h"

/* Arrays */

void
codec_encode_array(Codec *codec, Datum value, StringInfo out)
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

Datum
codec_decode_array(Codec *codec, ByteReader *in)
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

void
codec_encode_range(Codec *codec, Datum value, StringInfo out)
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

Datum
codec_decode_range(Codec *codec, ByteReader *in)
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

void
codec_encode_multirange(Codec *codec, Datum value, StringInfo out)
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

Datum
codec_decode_multirange(Codec *codec, ByteReader *in)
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
