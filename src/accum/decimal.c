/*
 * decimal.c
 *		Converts decimals and their sums to and from what the server's own functions would have made.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "accum/decimal.h"

#define LIMBS 3

/* The sign of a negative sum in the serial form */
#define SERIAL_NEGATIVE 0x4000

/* Its size before the digits. For numerics, they are followed by the greatest scale, and by counts. */
#define SERIAL_HEAD (sizeof(int64) + 4 * sizeof(int32))
#define SERIAL_SPECIALS 3 /* the NaNs, and the infinities of each sign */
#define SERIAL_TAIL (sizeof(int32) + (1 + SERIAL_SPECIALS) * sizeof(int64))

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

static void
spell_sum(const DecimalSum *sum, Digits *digits)
{
	DecimalSum carried = *sum;

	decimal_sum_carry(&carried);
	spell(carried.high, carried.whole, carried.fraction, digits);
}

static Datum
make_numeric(const Digits *digits, int scale)
{
	Size size = VARHDRSZ + (1 + digits->count) * sizeof(int16);
	char *numeric = palloc(size);
	uint16 *fields = (uint16 *) VARDATA(numeric);

	SET_VARSIZE(numeric, size);
	fields[0] = SHORT_FORM | (digits->negative ? SHORT_NEGATIVE : 0) | scale << SHORT_SCALE_SHIFT |
				(digits->weight & (SHORT_WEIGHT_SIGN | SHORT_WEIGHT_MASK));
	memcpy(fields + 1, digits->items, digits->count * sizeof(int16));
	return PointerGetDatum(numeric);
}

Datum
decimal_to_numeric(const Decimal *decimal)
{
	Digits digits;

	spell(0, decimal->whole, decimal->fraction, &digits);
	return make_numeric(&digits, decimal->scale);
}

/* What sum() gives, for one that has values. */
Datum
decimal_sum_total(const DecimalSum *sum)
{
	Digits digits;

	spell_sum(sum, &digits);
	return make_numeric(&digits, sum->scale);
}

/* And what avg() gives. */
Datum
decimal_sum_mean(const DecimalSum *sum)
{
	return DirectFunctionCall2(numeric_div, decimal_sum_total(sum),
							   NumericGetDatum(int64_to_numeric(sum->count)));
}

/* Both must be from decimal_sum_deserialise, so that no limb overflows. */
void
decimal_sum_merge(DecimalSum *sum, const DecimalSum *other)
{
	sum->high += other->high;
	sum->whole += other->whole;
	sum->fraction += other->fraction;
	sum->count += other->count;
	decimal_sum_note_scale(sum, other->scale, other->count_at_scale);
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
	Digits digits;
	char *serial = palloc(VARHDRSZ + SERIAL_HEAD + sizeof(digits.items) + SERIAL_TAIL);
	char *out = serial + VARHDRSZ;

	spell_sum(sum, &digits);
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
		for (int i = 0; i < SERIAL_SPECIALS; i++)
			out = put(out, 0, sizeof(int64));
	}
	SET_VARSIZE(serial, out - serial);
	return PointerGetDatum(serial);
}

static inline int64
take(const char **in, Size size)
{
	uint64 bytes = 0;

	memcpy(&bytes, *in, size);
	*in += size;
	return (int64) pg_ntoh64(bytes) >> (sizeof(int64) - size) * BITS_PER_BYTE;
}

/*
 * The reverse, also for a state that the server has made. Returns false unless it is one of everyday
 * values: if it is not finite, too large or too fine, or if more rows have been subtracted than added.
 */
bool
decimal_sum_deserialise(Datum serial, bool of_integers, DecimalSum *sum)
{
	const char *in = VARDATA_ANY(DatumGetPointer(serial));
	int64 size = (int64) VARSIZE_ANY_EXHDR(DatumGetPointer(serial));
	int64 fixed = SERIAL_HEAD + (of_integers ? 0 : SERIAL_TAIL);
	int64 limbs[LIMBS] = {0};
	int64 ndigits;
	int64 top;
	int sign;

	if (size < fixed)
		return false;
	sum->count = take(&in, sizeof(int64));
	ndigits = take(&in, sizeof(int32));
	top = take(&in, sizeof(int32)) + DIGITS_IN_LIMB;
	sign = take(&in, sizeof(int32)) == SERIAL_NEGATIVE ? -1 : 1;
	sum->scale = (int) take(&in, sizeof(int32));
	if (size != fixed + ndigits * (int64) sizeof(int16) || sum->count <= 0 ||
		sum->scale > DECIMAL_MAX_SCALE || top >= LIMBS * DIGITS_IN_LIMB - 1 || ndigits > top + 1)
		return false;

	for (int64 at = top; at > top - ndigits; at--)
		limbs[at / DIGITS_IN_LIMB] +=
			take(&in, sizeof(int16)) * decimal_powers[at % DIGITS_IN_LIMB];
	sum->fraction = sign * limbs[0];
	sum->whole = sign * limbs[1];
	sum->high = sign * limbs[2];
	sum->count_at_scale = 0;
	if (of_integers)
		return true;

	if (take(&in, sizeof(int32)) != sum->scale)
		return false;
	sum->count_at_scale = take(&in, sizeof(int64));
	for (int i = 0; i < SERIAL_SPECIALS; i++)
	{
		if (take(&in, sizeof(int64)) != 0)
			return false;
	}
	return true;
}
