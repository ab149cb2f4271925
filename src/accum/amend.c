/*
 * amend.c
 *		Works out a group's aggregates after a change, from their values before it.
 *
 * A change is given as two rows of the same aggregates. One is over all the rows that came or went, and
 * the other is over those that went. A row may have done both. Where there are only counts and sums, the
 * first may instead be their net change, and the second is then not needed.
 *
 *	- A count or an exact sum gains the first, and loses the second twice.
 *	- A min or a max is the better of its old value and the first, if no row with that value went.
 *	- An exact avg is a sum divided by a number of values, so it needs that sum beside it. It has 16 digits
 *	  or more, which is enough to get a 32-bit number back from the two, unless they are 0.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"

#include "accum/amend.h"

typedef enum Rule
{
	RULE_NONE, /* the column is no aggregate, and stays as it is */
	RULE_ADD,
	RULE_EXTREME,
	RULE_AVERAGE
} Rule;

typedef struct AmendedColumn
{
	Rule rule;
	const Aggref *aggregate;
	PGFunction plus; /* RULE_ADD */
	PGFunction minus;
	FmgrInfo is_better; /* RULE_EXTREME */
	int16 length;
	bool by_value;
	int sum;	  /* RULE_AVERAGE: the column with the sum of the same values */
	int64 values; /* how many there are, while a row is amended */
} AmendedColumn;

struct Amender
{
	int width;
	AmendedColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static bool
plan_addition(AmendedColumn *column)
{
	switch (column->aggregate->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
		case F_SUM_INT2:
		case F_SUM_INT4:
			column->plus = int8pl;
			column->minus = int8mi;
			break;
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			column->plus = numeric_add;
			column->minus = numeric_sub;
			break;
		case F_SUM_MONEY:
			column->plus = cash_pl;
			column->minus = cash_mi;
			break;
		case F_SUM_INTERVAL:
			column->plus = interval_pl;
			column->minus = interval_mi;
			break;
		default:
			return false;
	}
	column->rule = RULE_ADD;
	return true;
}

/* A sort operator declares that an aggregate gives the first value in its order. */
static bool
plan_extreme(AmendedColumn *column)
{
	Oid function = column->aggregate->aggfnoid;
	Oid order = GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggsortop, ObjectIdGetDatum(function));

	if (function >= FirstGenbkiObjectId || !OidIsValid(order))
		return false;
	fmgr_info(get_opcode(order), &column->is_better);
	get_typlenbyval(column->aggregate->aggtype, &column->length, &column->by_value);
	column->rule = RULE_EXTREME;
	return true;
}

static Oid
sum_of_average(Oid average)
{
	switch (average)
	{
		case F_AVG_INT2:
			return F_SUM_INT2;
		case F_AVG_INT4:
			return F_SUM_INT4;
		case F_AVG_INT8:
			return F_SUM_INT8;
		case F_AVG_NUMERIC:
			return F_SUM_NUMERIC;
		default:
			return InvalidOid;
	}
}

static bool
plan_average(AmendedColumn *column, const Aggref **aggregates, int width)
{
	const Aggref *average = column->aggregate;

	for (int i = 0; i < width; i++)
	{
		const Aggref *sum = aggregates[i];

		if (sum != NULL && sum->aggfnoid == sum_of_average(average->aggfnoid) &&
			equal(sum->args, average->args) && equal(sum->aggfilter, average->aggfilter))
		{
			column->rule = RULE_AVERAGE;
			column->sum = i;
			return true;
		}
	}
	return false;
}

/*
 * "aggregates" has each column's call, or NULL. All must be such that accum_can_combine. Returns NULL if
 * one of them cannot be amended.
 */
Amender *
amender_create(const Aggref **aggregates, int width)
{
	Amender *amender = palloc0(offsetof(Amender, columns) + width * sizeof(AmendedColumn));

	amender->width = width;
	for (int i = 0; i < width; i++)
	{
		AmendedColumn *column = &amender->columns[i];

		column->aggregate = aggregates[i];
		if (aggregates[i] != NULL && !plan_addition(column) && !plan_extreme(column) &&
			!plan_average(column, aggregates, width))
			return NULL;
	}
	return amender;
}

static bool
has_value(GroupRow row, int place)
{
	return row.values != NULL && !row.isnull[place];
}

static bool
is_special(Datum value)
{
	Numeric number = DatumGetNumeric(value);

	return numeric_is_nan(number) || numeric_is_inf(number);
}

static bool
add(const AmendedColumn *column, int place, GroupRow row, GroupRow change, GroupRow gone)
{
	Datum *value = &row.values[place];

	if (!has_value(change, place))
		return true;
	*value = row.isnull[place] ? change.values[place]
							   : DirectFunctionCall2(column->plus, *value, change.values[place]);
	row.isnull[place] = false;
	if (!has_value(gone, place))
		return true;
	for (int i = 0; i < 2; i++)
		*value = DirectFunctionCall2(column->minus, *value, gone.values[place]);
	return column->aggregate->aggtype != NUMERICOID || !is_special(*value);
}

static bool
is_better(AmendedColumn *column, Datum a, Datum b)
{
	return DatumGetBool(
		FunctionCall2Coll(&column->is_better, column->aggregate->inputcollid, a, b));
}

static bool
extend(AmendedColumn *column, int place, GroupRow row, GroupRow change, GroupRow gone)
{
	Datum *value = &row.values[place];
	Datum other = change.values[place];

	if (!has_value(change, place))
		return true;
	if (row.isnull[place] || is_better(column, other, *value))
		*value = other;
	else if (!is_better(column, *value, other) &&
			 !datum_image_eq(*value, other, column->by_value, column->length))
		return false; /* of 1.0 and 1.00, the order of the rows chooses */
	row.isnull[place] = false;
	return !has_value(gone, place) || is_better(column, *value, gone.values[place]);
}

static Datum
sum_as_numeric(const Amender *amender, const AmendedColumn *average, GroupRow row)
{
	Datum sum = row.values[average->sum];

	return amender->columns[average->sum].aggregate->aggtype == INT8OID
			   ? NumericGetDatum(int64_to_numeric(DatumGetInt64(sum)))
			   : sum;
}

static Datum
divide(Datum sum, int64 count)
{
	return DirectFunctionCall2(numeric_div, sum, NumericGetDatum(int64_to_numeric(count)));
}

/* How many values a row's average is of, or -1 if that cannot be told. */
static int64
count_values(const Amender *amender, int place, GroupRow row)
{
	const AmendedColumn *column = &amender->columns[place];
	bool fails = false;
	Numeric quotient;
	int64 count;

	if (!has_value(row, place) || !has_value(row, column->sum))
		return has_value(row, place) || has_value(row, column->sum) ? -1 : 0;
	quotient = numeric_div_opt_error(DatumGetNumeric(sum_as_numeric(amender, column, row)),
									 DatumGetNumeric(row.values[place]), &fails);
	count = fails ? 0 : numeric_int4_opt_error(quotient, &fails);

	/* At the greatest scale, it may have fewer digits. */
	return fails || count < 1 ||
				   DatumGetInt32(DirectFunctionCall1(numeric_scale, row.values[place])) >=
					   NUMERIC_MAX_DISPLAY_SCALE
			   ? -1
			   : count;
}

/* Call this before the row's sums change. */
static bool
recount(Amender *amender, int place, GroupRow row, GroupRow change, GroupRow gone)
{
	AmendedColumn *column = &amender->columns[place];
	int64 before = count_values(amender, place, row);
	int64 changed = count_values(amender, place, change);
	int64 went = count_values(amender, place, gone);

	/* The old values come from a table, where anything may have happened to them. */
	if (before > 0 && !datum_image_eq(divide(sum_as_numeric(amender, column, row), before),
									  row.values[place], false, -1))
		return false;
	column->values = before + changed - 2 * went;
	return before >= 0 && changed >= 0 && went >= 0;
}

/* A sum of no values is 0 here, where the query gives NULL. */
static bool
average(const Amender *amender, int place, GroupRow row)
{
	const AmendedColumn *column = &amender->columns[place];

	if (!has_value(row, column->sum))
		return true;
	if (column->values <= 0)
		return false;
	row.values[place] = divide(sum_as_numeric(amender, column, row), column->values);
	row.isnull[place] = false;
	return true;
}

/* Changes "row". The current memory context takes its values and the garbage. A sum may overflow. */
Amended
amender_apply(Amender *amender, GroupRow row, GroupRow change, GroupRow gone)
{
	Amended amended = {0};

	for (int i = 0; i < amender->width; i++)
	{
		if (amender->columns[i].rule == RULE_AVERAGE)
			amended.is_unknown |= !recount(amender, i, row, change, gone);
	}
	for (int i = 0; i < amender->width; i++)
	{
		AmendedColumn *column = &amender->columns[i];

		if (column->rule == RULE_ADD)
		{
			amended.is_unknown |= !add(column, i, row, change, gone);
			if (!row.isnull[i])
				totals_add(&amended.totals, column->aggregate, row.values[i]);
		}
		else if (column->rule == RULE_EXTREME)
		{
			bool is_known = extend(column, i, row, change, gone);

			amended.is_unknown |= !is_known;
			amended.totals.has_any |= is_known && !row.isnull[i];
		}
	}
	for (int i = 0; i < amender->width && !amended.is_unknown; i++)
	{
		if (amender->columns[i].rule == RULE_AVERAGE)
			amended.is_unknown |= !average(amender, i, row);
	}
	return amended;
}
