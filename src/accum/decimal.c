/*
 * decimal.c
 *		Turns decimals and their sums back into what the server's own functions would have made.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "accum/decimal.h"

#define LIMBS 3

/* The sign of a negative sum in the serial form */
#define SERIAL_NEGATIVE 0x4000

/* A number without zeroes at either end. The first digit counts DECIMAL_BASE ^ weight times. */
typedef struct Digits
{
	bool negative;
	int weight;
	int count;
	int16 items[LIMBS * DIGITS_IN_LIMB];
} Digits;

/* Brings the two lower limbs within their base. */
void
decimal_sum_carry(DecimalSum *sum)
{
	sum->whole += sum->fraction / LIMB_BASE;
	sum->fraction %= LIMB_BASE;
	sum->high += sum->whole / LIMB_BASE;
	sum->whole %= LIMB_BASE;
}

/* Each limb is within its base, so the first that is not 0 decides the sign. */
static void
spell(int64 high, int64 whole, int64 fraction, Digits *digits)
{
	int sign = (high != 0 ? high : whole != 0 ? whole : fraction) < 0 ? -1 : 1;
	int64 limbs[LIMBS] = {sign * fraction, sign * whole, sign * high};
	int16 all[LIMBS * DIGITS_IN_LIMB] = {0};
	int top = -1;
	int bottom = 0;

	for (int i = 0; i < LIMBS; i++)
	{
		if (i + 1 < LIMBS && limbs[i] < 0)
		{
			limbs[i] += LIMB_BASE;
			limbs[i + 1]--;
		}
		for (int at = i * DIGITS_IN_LIMB; limbs[i] > 0 && at < (int) lengthof(all); at++)
		{
			all[top = at] = (int16) (limbs[i] % DECIMAL_BASE);
			limbs[i] /= DECIMAL_BASE;
		}
	}
	while (bottom < top && all[bottom] == 0)
		bottom++;

	*digits = (Digits){.negative = sign < 0, .weight = top < 0 ? 0 : top - DIGITS_IN_LIMB};
	while (top >= bottom)
		digits->items[digits->count++] = all[top--];
}

Datum
decimal_to_numeric(const Decimal *decimal)
{
	Digits digits;
	uint16 *fields;
	char *numeric;
	Size size;

	spell(0, decimal->whole, decimal->fraction, &digits);
	size = VARHDRSZ + (1 + digits.count) * sizeof(int16);
	numeric = palloc(size);
	SET_VARSIZE(numeric, size);
	fields = (uint16 *) VARDATA(numeric);
	fields[0] = SHORT_FORM | (digits.negative ? SHORT_NEGATIVE : 0) |
				decimal->scale << SHORT_SCALE_SHIFT |
				(digits.weight & (SHORT_WEIGHT_SIGN | SHORT_WEIGHT_MASK));
	memcpy(fields + 1, digits.items, digits.count * sizeof(int16));
	return PointerGetDatum(numeric);
}

/* Writes the low bytes of a number, the most significant first. */
static inline char *
put(char *out, int64 number, Size size)
{
	uint64 bytes = pg_hton64(number);

	memcpy(out, (char *) (&bytes + 1) - size, size);
	return out + size;
}

/* The serial form of the state that sum and avg share, for numerics or for bigints. */
Datum
decimal_sum_serialise(const DecimalSum *sum, bool of_integers)
{
	DecimalSum carried = *sum;
	Digits digits;
	char *serial = palloc(VARHDRSZ + 5 * sizeof(int64) + 5 * sizeof(int32) + sizeof(digits.items));
	char *out = serial + VARHDRSZ;

	decimal_sum_carry(&carried);
	spell(carried.high, carried.whole, carried.fraction, &digits);

	out = put(out, sum->count, sizeof(int64));
	out = put(out, digits.count, sizeof(int32));
	out = put(out, digits.weight, sizeof(int32));
	out = put(out, digits.negative ? SERIAL_NEGATIVE : 0, sizeof(int32));
	out = put(out, sum->scale, sizeof(int32));
	for (int i = 0; i < digits.count; i++)
		out = put(out, digits.items[i], sizeof(int16));
	if (!of_integers)
	{
		out = put(out, sum->scale, sizeof(int32));
		out = put(out, sum->count_at_scale, sizeof(int64));
		for (int i = 0; i < 3; i++)
			out = put(out, 0, sizeof(int64)); /* the NaNs, and the infinities of each sign */
	}
	SET_VARSIZE(serial, out - serial);
	return PointerGetDatum(serial);
}
