/*
 * weights.c
 *		Exact sums of weights, kept as integers by decimal place.
 *
 * A sweep adds each weight when its span starts and takes it off when it ends, so any rounding
 * would stay in the sum for good. A weight is therefore cut into groups of nine digits, and each
 * place is added up alone, with no carry. A float counts as the decimal that it is printed as.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "sweep/weights.h"

#define PLACE_DIGITS 9

static void
reserve(Weights *weights, int count)
{
	if (count <= weights->capacity)
		return;
	weights->capacity = 2 * count;
	weights->parts = weights->parts == NULL
						 ? palloc(weights->capacity * sizeof(WeightPart))
						 : repalloc(weights->parts, weights->capacity * sizeof(WeightPart));
}

void
weights_add(Weights *weights, int64 place, int64 active, int64 total)
{
	WeightPart *part;
	int i = 0;

	while (i < weights->count && weights->parts[i].place < place)
		i++;
	reserve(weights, weights->count + 1);
	part = &weights->parts[i];
	if (i == weights->count || part->place != place)
	{
		memmove(part + 1, part, (weights->count++ - i) * sizeof(WeightPart));
		*part = (WeightPart){.place = place};
	}
	part->active += active;
	part->total += total;
	if (part->active == 0 && part->total == 0)
		memmove(part, part + 1, (--weights->count - i) * sizeof(WeightPart));
}

/* Takes what the output functions of numeric and of the floats write. */
static void
add_decimal(Weights *weights, const char *text)
{
	static const int64 powers[PLACE_DIGITS] = {1,	   10,		100,	  1000,		10000,
											   100000, 1000000, 10000000, 100000000};
	int sign = *text == '-' ? -1 : 1;
	const char *digit = text + (sign < 0);
	const char *exponent = strchr(digit, 'e');
	int64 amount = 0;
	int position;

	if (*digit == 'N' || *digit == 'I')
	{
		int infinity = sign < 0 ? WEIGHT_MINUS_INFINITY : WEIGHT_INFINITY;

		weights_add(weights, *digit == 'N' ? WEIGHT_NAN : infinity, 0, 1);
		return;
	}

	/* Counted from the least place, so that it is never negative. */
	position = (int) strcspn(digit, ".e") - WEIGHT_LEAST_PLACE * PLACE_DIGITS;
	if (exponent != NULL)
		position += pg_strtoint32(exponent + 1);
	for (; *digit != '\0' && digit != exponent; digit++)
	{
		if (*digit == '.')
			continue;
		position--;
		amount += (*digit - '0') * powers[position % PLACE_DIGITS];
		if (position % PLACE_DIGITS == 0 || digit[1] == '\0' || digit + 1 == exponent)
		{
			weights_add(weights, position / PLACE_DIGITS + WEIGHT_LEAST_PLACE, 0, sign * amount);
			amount = 0;
		}
	}
}

/* Adds a value of a base type to the total. */
void
weights_add_value(Weights *weights, Datum value, Oid type)
{
	switch (type)
	{
		case INT2OID:
			weights_add(weights, 0, 0, DatumGetInt16(value));
			break;
		case INT4OID:
			weights_add(weights, 0, 0, DatumGetInt32(value));
			break;
		case INT8OID:
			weights_add(weights, 0, 0, DatumGetInt64(value));
			break;
		case FLOAT4OID:
			add_decimal(weights, float_to_shortest_decimal(DatumGetFloat4(value)));
			break;
		case FLOAT8OID:
			add_decimal(weights, double_to_shortest_decimal(DatumGetFloat8(value)));
			break;
		case NUMERICOID:
			add_decimal(weights, DatumGetCString(DirectFunctionCall1(numeric_out, value)));
			break;
		default:
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a weight cannot be of type %s", format_type_be(type)),
					errhint("Cast it to numeric."));
	}
}

void
weights_copy(Weights *to, const Weights *from)
{
	reserve(to, from->count);
	for (to->count = 0; to->count < from->count; to->count++)
		to->parts[to->count] = from->parts[to->count];
}

bool
weights_equal(const Weights *a, const Weights *b)
{
	return a->count == b->count &&
		   (a->count == 0 || memcmp(a->parts, b->parts, a->count * sizeof(WeightPart)) == 0);
}

static Datum
part_numeric(int64 place, int64 amount)
{
	const char *text;

	if (place == 0)
		return NumericGetDatum(int64_to_numeric(amount));
	if (place == WEIGHT_NAN)
		text = "NaN";
	else if (place < WEIGHT_LEAST_PLACE)
		text = place == WEIGHT_INFINITY ? "Infinity" : "-Infinity";
	else
	{
		int64 exponent = place * PLACE_DIGITS;

		/* A numeric has only so many decimals, zeros included. */
		for (; exponent < 0 && amount % 10 == 0; exponent++)
			amount /= 10;
		text = psprintf(INT64_FORMAT "e" INT64_FORMAT, amount, exponent);
	}
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

/* The active or the total weight, with no more decimals than it needs. */
Datum
weights_numeric(const Weights *weights, bool active)
{
	Datum sum = (Datum) 0;
	int added = 0;

	for (int i = 0; i < weights->count; i++)
	{
		const WeightPart *part = &weights->parts[i];
		int64 amount = active ? part->active : part->total;
		Datum value;

		if (amount == 0)
			continue;
		value = part_numeric(part->place, amount);
		sum = added++ == 0 ? value : DirectFunctionCall2(numeric_add, sum, value);
	}
	if (added == 0)
		return part_numeric(0, 0);
	return added == 1 ? sum : DirectFunctionCall1(numeric_trim_scale, sum);
}
