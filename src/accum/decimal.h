/*
 * decimal.h
 *		Numerics of an everyday size as plain integers, to be summed and compared without a call.
 */
#ifndef WINDOWING_DECIMAL_H
#define WINDOWING_DECIMAL_H

#include "common/int.h"

#include "compat.h"

/* A numeric is stored as digits of this base. A "limb" holds four of them. */
#define DECIMAL_BASE 10000
#define DIGITS_IN_LIMB 4
#define LIMB_BASE INT64CONST(10000000000000000)
#define DECIMAL_MAX_SCALE 16

/* The first two bytes of a numeric in its short form. Being on disk, that cannot change. */
#define SHORT_FORM_MASK 0xC000
#define SHORT_FORM 0x8000
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_SCALE_MASK 0x3F
#define SHORT_WEIGHT_SIGN 0x40
#define SHORT_WEIGHT_MASK 0x3F

/* Both limbs have the number's sign. */
typedef struct Decimal
{
	int64 whole;
	int64 fraction; /* in units of 1 / LIMB_BASE */
	int scale;
	bool exists;
} Decimal;

/* All zeroes if it has no values. Its limbs may differ in sign, and exceed their base. */
typedef struct DecimalSum
{
	int64 high; /* in units of LIMB_BASE */
	int64 whole;
	int64 fraction;
	int64 count;
	int64 count_at_scale;
	int scale; /* the greatest */
} DecimalSum;

extern void decimal_sum_carry(DecimalSum *sum);
extern Datum decimal_sum_serialise(const DecimalSum *sum, bool of_integers);
extern bool decimal_sum_deserialise(Datum serial, bool of_integers, DecimalSum *sum);
extern void decimal_sum_merge(DecimalSum *sum, const DecimalSum *other);
extern Datum decimal_sum_total(const DecimalSum *sum);
extern Datum decimal_sum_mean(const DecimalSum *sum);
extern Datum decimal_to_numeric(const Decimal *decimal);

/* What each digit of a limb counts */
static const int64 decimal_powers[DIGITS_IN_LIMB] = {1, 10000, 100000000,
													 INT64CONST(1000000000000)};

/* Returns false for a numeric that is toasted, not finite, too large or too fine. */
static inline bool
decimal_read(Datum numeric, Decimal *decimal)
{
	const char *bytes = DatumGetPointer(numeric);
	int64 whole = 0;
	int64 fraction = 0;
	uint16 header;
	int ndigits;
	int weight;
	int scale;

	if (VARATT_IS_EXTERNAL(bytes) || VARATT_IS_COMPRESSED(bytes))
		return false;
	ndigits = (int) (VARSIZE_ANY_EXHDR(bytes) / sizeof(int16)) - 1;
	bytes = VARDATA_ANY(bytes);
	memcpy(&header, bytes, sizeof(header));
	weight = (header & SHORT_WEIGHT_MASK) - (header & SHORT_WEIGHT_SIGN);
	scale = header >> SHORT_SCALE_SHIFT & SHORT_SCALE_MASK;
	if ((header & SHORT_FORM_MASK) != SHORT_FORM || scale > DECIMAL_MAX_SCALE ||
		weight >= DIGITS_IN_LIMB || weight - ndigits + 1 < -DIGITS_IN_LIMB)
		return false;

	for (int place = weight; place > weight - ndigits; place--)
	{
		int16 digit;

		bytes += sizeof(digit);
		memcpy(&digit, bytes, sizeof(digit));
		if (place >= 0)
			whole += digit * decimal_powers[place];
		else
			fraction += digit * decimal_powers[place + DIGITS_IN_LIMB];
	}
	*decimal = header & SHORT_NEGATIVE ? (Decimal){-whole, -fraction, scale, true}
									   : (Decimal){whole, fraction, scale, true};
	return true;
}

static inline bool
decimal_is_less(const Decimal *a, const Decimal *b)
{
	return a->whole < b->whole + (a->fraction < b->fraction);
}

static inline void
decimal_sum_note_scale(DecimalSum *sum, int scale, int64 count)
{
	if (scale > sum->scale)
	{
		sum->scale = scale;
		sum->count_at_scale = 0;
	}
	sum->count_at_scale += scale == sum->scale ? count : 0;
}

static inline void
decimal_sum_add(DecimalSum *sum, const Decimal *decimal)
{
	sum->whole += decimal->whole;
	sum->fraction += decimal->fraction;
	decimal_sum_note_scale(sum, decimal->scale, 1);

	/* A limb has room for 922 times its base. */
	if (++sum->count % 512 == 0)
		decimal_sum_carry(sum);
}

/* A sum that takes these must take nothing else. */
static inline void
decimal_sum_add_integer(DecimalSum *sum, int64 value)
{
	int64 whole;

	if (unlikely(pg_add_s64_overflow(sum->whole, value, &whole)))
	{
		sum->high += sum->whole / LIMB_BASE + value / LIMB_BASE;
		whole = sum->whole % LIMB_BASE + value % LIMB_BASE;
	}
	sum->whole = whole;
	sum->count++;
}

#endif /* WINDOWING_DECIMAL_H */
