/*
 * shortcut.h
 *		The transition functions that we compute in line, for a row or for a column of rows.
 *
 * A state keeps its usual type. But the shortcuts that give a numeric leave it alone, and work on a "tally"
 * in the room behind the open accumulators. A tally joins its state when that is closed.
 */
#ifndef WINDOWING_SHORTCUT_H
#define WINDOWING_SHORTCUT_H

#include "utils/float.h"

#include "accum/aggregate.h"

/* The count and the sum in a state of avg(int4) or avg(float8). We never compute the term for variances. */
static inline void *
mean_sums(Datum state)
{
	return DatumGetPointer(state) + ARR_OVERHEAD_NONULLS(1);
}

/*
 * The value is not NULL. If it is a float, "tame" says that it is no NaN, and too small to make any
 * sum overflow.
 */
static pg_attribute_always_inline void
shortcut_step(Shortcut shortcut, Accum *accum, Datum value, bool tame)
{
	Datum state = accum->value;
	float8 real = DatumGetFloat8(value);
	bool better = false;

	if (shortcut != SHORTCUT_COUNT_ROWS && shortcut != SHORTCUT_COUNT_VALUES &&
		shortcut != SHORTCUT_MEAN_INT4 && shortcut != SHORTCUT_MEAN_FLOAT8 &&
		unlikely(accum->isnull))
	{
		*accum =
			(Accum){shortcut == SHORTCUT_SUM_INT4 ? Int64GetDatum(DatumGetInt32(value)) : value};
		return;
	}

	switch (shortcut)
	{
		case SHORTCUT_COUNT_ROWS:
		case SHORTCUT_COUNT_VALUES:
			accum->value = Int64GetDatum(DatumGetInt64(state) + 1);
			return;
		case SHORTCUT_SUM_INT4:
			accum->value = Int64GetDatum(DatumGetInt64(state) + DatumGetInt32(value));
			return;
		case SHORTCUT_MEAN_INT4:
		{
			int64 *sums = mean_sums(state);

			sums[0]++;
			sums[1] += DatumGetInt32(value);
			return;
		}
		case SHORTCUT_SUM_FLOAT8:
			accum->value = Float8GetDatum(tame ? DatumGetFloat8(state) + real
											   : float8_pl(DatumGetFloat8(state), real));
			return;
		case SHORTCUT_MEAN_FLOAT8:
		{
			float8 *sums = mean_sums(state);

			sums[1] = tame ? sums[1] + real : float8_pl(sums[1], real);
			sums[0] += 1.0;
			return;
		}
		case SHORTCUT_MIN_INT4:
			better = DatumGetInt32(value) < DatumGetInt32(state);
			break;
		case SHORTCUT_MAX_INT4:
			better = DatumGetInt32(value) > DatumGetInt32(state);
			break;
		case SHORTCUT_MIN_INT8:
			better = DatumGetInt64(value) < DatumGetInt64(state);
			break;
		case SHORTCUT_MAX_INT8:
			better = DatumGetInt64(value) > DatumGetInt64(state);
			break;
		case SHORTCUT_MIN_FLOAT8:
			better =
				tame ? !(DatumGetFloat8(state) < real) : float8_le(real, DatumGetFloat8(state));
			break;
		case SHORTCUT_MAX_FLOAT8:
			better = tame ? real >= DatumGetFloat8(state) : float8_ge(real, DatumGetFloat8(state));
			break;
		default:
			pg_unreachable();
	}

	/* Without a branch, which would be mispredicted for many of a slice's first rows. */
	accum->value = state ^ ((state ^ value) & -(Datum) better);
}

static inline void *
shortcut_room(const Transition *transition, Accums *open)
{
	return (char *) open + transition->room;
}

/* Of equal values, such as 1.0 and 1.00, min and max take the last. */
static pg_attribute_always_inline void
shortcut_tally(Shortcut shortcut, void *tally, const Decimal *value)
{
	Decimal *best = tally;
	bool is_worse;

	if (shortcut == SHORTCUT_SUM_NUMERIC)
	{
		decimal_sum_add(tally, value);
		return;
	}
	is_worse = best->exists & (shortcut == SHORTCUT_MIN_NUMERIC ? decimal_is_less(best, value)
																: decimal_is_less(value, best));

	/* Without a branch, as in shortcut_step. */
	*best = *(const Decimal *[]){value, best}[is_worse];
}

#endif /* WINDOWING_SHORTCUT_H */
