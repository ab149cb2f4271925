/*
 * subtract.c
 *		Takes a row out of the accumulators of counts and exact sums.
 *
 * The row need not be in these accumulators: it may be in others, with which they are merged later.
 * So a count may go below zero, and a sum is given the row's negation. An aggregate's own inverse
 * function cannot do that, as it relies on the state holding the row. It serves only for NaN and the
 * infinities, which have no negation that cancels them, and which a state counts apart from its sum.
 *
 * A sum does not know how many values it has left, nor their scales. So it is 0 where the query would
 * give NULL, and it keeps the digits of a value that is gone. Totals says when that may have happened.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/cash.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "accum/aggregate.h"

bool
accum_can_subtract(const Aggref *aggregate)
{
	switch (aggregate->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
		case F_SUM_MONEY:
		case F_SUM_INTERVAL:
			return accum_can_combine(aggregate);
		default:
			return false;
	}
}

/* Is a value of a type that can be summed exactly neither NaN nor infinite? */
static bool
is_finite(Oid type, Datum value)
{
	if (type == NUMERICOID)
	{
		Numeric number = DatumGetNumeric(value);

		return !numeric_is_nan(number) && !numeric_is_inf(number);
	}
	return type != INTERVALOID || DatumGetBool(DirectFunctionCall1(interval_finite, value));
}

/* What a row gives to a count or a sum. It is NULL if the row plays no part there. */
static NullableDatum
argument_of(const Transition *transition, const Datum *values, const bool *isnull)
{
	if (transition->filter != NO_COLUMN &&
		(isnull[transition->filter] || !DatumGetBool(values[transition->filter])))
		return (NullableDatum){.isnull = true};
	if (transition->nargs == 0)
		return (NullableDatum){.isnull = false};
	if (transition->first == NO_COLUMN)
		return transition->step->args[1];
	return (NullableDatum){values[transition->first], isnull[transition->first]};
}

static void
add_to_internal(AccumSet *set, const Transition *transition, Accum *accum, Datum value,
				AccumMemory *memory)
{
	LOCAL_FCINFO(call, 2);

	/* The transition's own call may hold a constant argument, which must stay. */
	memcpy(call, transition->step, SizeForFunctionCallInfo(2));
	call->args[0] = (NullableDatum){accum->value, accum->isnull};
	call->args[1] = (NullableDatum){value, false};
	*accum = (Accum){.value = caller_invoke(&set->caller, call, memory->context)};
}

static void
subtract_from_internal(AccumSet *set, const Transition *transition, Accum *accum, Datum value,
					   AccumMemory *memory)
{
	Oid type = linitial_oid(transition->aggregate->aggargtypes);
	Interval no_time = {0};

	if (type == INT8OID)
	{
		/* The least integer has no negation. */
		add_to_internal(set, transition, accum, Int64GetDatum(~DatumGetInt64(value)), memory);
		add_to_internal(set, transition, accum, Int64GetDatum(1), memory);
	}
	else if (is_finite(type, value))
		add_to_internal(
			set, transition, accum,
			DirectFunctionCall1(type == NUMERICOID ? numeric_uminus : interval_um, value), memory);
	else
	{
		add_to_internal(set, transition, accum,
						type == NUMERICOID ? NumericGetDatum(int64_to_numeric(0))
										   : IntervalPGetDatum(&no_time),
						memory);
		(void) OidFunctionCall2(transition->inverse, accum->value, value);
	}
}

/* Before PostgreSQL 17, the state of sum(interval) is an interval. */
static void
subtract_from_interval(Accum *accum, Datum value, AccumMemory *memory)
{
	if (accum->isnull)
		*accum =
			(Accum){PointerGetDatum(MemoryContextAllocZero(memory->context, sizeof(Interval)))};
	*DatumGetIntervalP(accum->value) =
		*DatumGetIntervalP(DirectFunctionCall2(interval_mi, accum->value, value));
}

static void
subtract_from_integer(Accum *accum, int64 amount, PGFunction minus)
{
	*accum = (Accum){DirectFunctionCall2(minus, accum->isnull ? Int64GetDatum(0) : accum->value,
										 Int64GetDatum(amount))};
}

/*
 * Takes a row out of open accumulators. Aggregates for which accum_can_subtract is false stay as they
 * are. The current memory context takes the garbage.
 */
void
accum_subtract(AccumSet *set, Accums *accums, const Datum *values, const bool *isnull,
			   AccumMemory *memory)
{
	for (int i = 0; i < set->ntransitions; i++)
	{
		const Transition *transition = &set->transitions[i];
		NullableDatum argument = argument_of(transition, values, isnull);
		Accum *accum = &accums->items[i];

		switch (argument.isnull ? InvalidOid : transition->aggregate->aggfnoid)
		{
			case F_COUNT_:
			case F_COUNT_ANY:
				subtract_from_integer(accum, 1, int8mi);
				break;
			case F_SUM_INT2:
				subtract_from_integer(accum, DatumGetInt16(argument.value), int8mi);
				break;
			case F_SUM_INT4:
				subtract_from_integer(accum, DatumGetInt32(argument.value), int8mi);
				break;
			case F_SUM_MONEY:
				subtract_from_integer(accum, DatumGetCash(argument.value), cash_mi);
				break;
			case F_SUM_INT8:
			case F_SUM_NUMERIC:
			case F_SUM_INTERVAL:
				if (transition->internal)
					subtract_from_internal(set, transition, accum, argument.value, memory);
				else
					subtract_from_interval(accum, argument.value, memory);
				break;
			default:
				break;
		}
	}
}

/* Does a row give no sum a NaN or an infinity? */
bool
accum_row_is_finite(const AccumSet *set, const Datum *values, const bool *isnull)
{
	for (int i = 0; i < set->ntransitions; i++)
	{
		const Transition *transition = &set->transitions[i];
		const Aggref *aggregate = transition->aggregate;
		NullableDatum argument = argument_of(transition, values, isnull);

		if ((aggregate->aggfnoid == F_SUM_NUMERIC || aggregate->aggfnoid == F_SUM_INTERVAL) &&
			!argument.isnull && !is_finite(aggregate->aggtype, argument.value))
			return false;
	}
	return true;
}

static bool
is_zero(Oid type, Datum value)
{
	if (type == NUMERICOID)
		return DatumGetBool(
			DirectFunctionCall2(numeric_eq, value, NumericGetDatum(int64_to_numeric(0))));
	if (type == INTERVALOID)
		return memcmp(DatumGetIntervalP(value), &(Interval){0}, sizeof(Interval)) == 0;
	return DatumGetInt64(value) == 0;
}

/* If a sum's last decimal is not 0, or its type fixes the scale, some value still has that scale. */
static bool
may_have_spare_digits(const Aggref *sum, Datum value)
{
	return sum->aggtype == NUMERICOID && is_finite(NUMERICOID, value) &&
		   exprTypmod((Node *) linitial_node(TargetEntry, sum->args)->expr) < 0 &&
		   DatumGetInt32(DirectFunctionCall1(numeric_min_scale, value)) <
			   DatumGetInt32(DirectFunctionCall1(numeric_scale, value));
}

/* Takes in the value of a count or an exact sum, which is not NULL. */
void
totals_add(Totals *totals, const Aggref *aggregate, Datum value)
{
	bool zero = is_zero(aggregate->aggtype, value);

	totals->has_any |= !zero;
	if (aggregate->aggfnoid == F_COUNT_ || aggregate->aggfnoid == F_COUNT_ANY)
		totals->is_in_doubt |= DatumGetInt64(value) < 0;
	else
		totals->is_in_doubt |= zero || may_have_spare_digits(aggregate, value);
}

/* Of closed accumulators that have no error. The current memory context takes the garbage. */
Totals
accum_totals(AccumSet *set, const Accums *accums)
{
	Datum *values = palloc(set->nfinals * sizeof(Datum));
	bool *isnull = palloc(set->nfinals * sizeof(bool));
	Totals totals = {0};

	accum_finish(set, accums, values, isnull);
	for (int i = 0; i < set->nfinals; i++)
	{
		const Aggref *aggregate = set->transitions[set->finals[i].transition].aggregate;

		if (!isnull[i] && accum_can_subtract(aggregate))
			totals_add(&totals, aggregate, values[i]);
	}
	return totals;
}
