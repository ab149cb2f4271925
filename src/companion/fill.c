/*
 * fill.c
 *		fill_forward and fill_linear: window functions that replace a NULL from the rows around it.
 *
 * Like lag and lead, they go by the partition's order, and ignore the frame. Each keeps the neighbours
 * that it needs, and reads ahead only past rows that it has not yet read, so a partition costs O(rows).
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "windowapi.h"

#include "window/timetype.h"

enum
{
	FILL_VALUE,
	FILL_AT
};

typedef struct FillType
{
	Oid oid;
	int16 length;
	bool byval;
} FillType;

/* What is kept for the whole query. */
typedef struct FillCall
{
	FillType value;
	FillType at;
	MemoryContext scratch; /* the executor frees nothing while we read ahead */
} FillCall;

/* A value that lasts as long as the partition. It starts as zeroes. */
typedef struct Held
{
	bool exists;
	Datum datum;
} Held;

typedef struct Neighbour
{
	Held value;
	Held at;
} Neighbour;

typedef struct Interpolation
{
	Neighbour before;
	Neighbour after;
	int64 after_position; /* past the last row if there is no such neighbour */
} Interpolation;

PG_FUNCTION_INFO_V1(windowing_fill_forward);
PG_FUNCTION_INFO_V1(windowing_fill_linear);

static FillType
argument_type(FmgrInfo *flinfo, int number)
{
	FillType type = {getBaseType(get_fn_expr_argtype(flinfo, number))};

	get_typlenbyval(type.oid, &type.length, &type.byval);
	return type;
}

/* "memory" is the partition's own. */
static void
hold(void *memory, const FillType *type, Held *held, Datum datum)
{
	if (!type->byval)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(memory));

		if (held->exists)
			pfree(DatumGetPointer(held->datum));
		datum = datumCopy(datum, false, type->length);
		MemoryContextSwitchTo(caller);
	}
	*held = (Held){true, datum};
}

Datum
windowing_fill_forward(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	FillType *type = fcinfo->flinfo->fn_extra;
	Held *last = WinGetPartitionLocalMemory(window, sizeof(Held));
	bool isnull;
	Datum value = WinGetFuncArgCurrent(window, FILL_VALUE, &isnull);

	if (type == NULL)
	{
		type = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(FillType));
		*type = argument_type(fcinfo->flinfo, FILL_VALUE);
		fcinfo->flinfo->fn_extra = type;
	}

	/* Earlier rows are never read again, so the executor may let them go. */
	WinSetMarkPosition(window, WinGetCurrentPosition(window));

	if (!isnull)
		hold(last, type, last, value);
	fcinfo->isnull = !last->exists;
	return last->datum;
}

static FillCall *
line_call(FmgrInfo *flinfo)
{
	FillCall *call = flinfo->fn_extra;
	FillType at;
	TimeType time;

	if (call != NULL)
		return call;

	at = argument_type(flinfo, FILL_AT);
	if (!time_type_lookup(at.oid, &time) && at.oid != TIMEOID && at.oid != FLOAT4OID &&
		at.oid != FLOAT8OID && at.oid != NUMERICOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("fill_linear() cannot draw a line over type %s", format_type_be(at.oid)),
				errhint("Give a time or a number as its second argument."));

	call = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(FillCall));
	*call = (FillCall){argument_type(flinfo, FILL_VALUE), at,
					   AllocSetContextCreate(flinfo->fn_mcxt, "fill_linear", ALLOCSET_SMALL_SIZES)};
	flinfo->fn_extra = call;
	return call;
}

static bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

static double
float_of(Oid type, Datum at)
{
	return type == FLOAT4OID ? DatumGetFloat4(at) : DatumGetFloat8(at);
}

/* For a type that is neither a float nor numeric. A date counts in days. */
static int64
integer_of(Oid type, Datum at)
{
	if (type == INT2OID)
		return DatumGetInt16(at);
	return type == INT4OID || type == DATEOID ? DatumGetInt32(at) : DatumGetInt64(at);
}

static bool
numeric_is_finite(Datum number)
{
	Numeric value = DatumGetNumeric(number);

	return !numeric_is_nan(value) && !numeric_is_inf(value);
}

/* Is "at" a place on a line? */
static bool
is_finite(Oid type, NullableDatum at)
{
	if (at.isnull)
		return false;
	if (type == TIMESTAMPTZOID || type == TIMESTAMPOID)
		return !TIMESTAMP_NOT_FINITE(DatumGetTimestamp(at.value));
	if (type == DATEOID)
		return !DATE_NOT_FINITE(DatumGetDateADT(at.value));
	if (type == NUMERICOID)
		return numeric_is_finite(at.value);
	return !is_float(type) || isfinite(float_of(type, at.value));
}

static Datum
numeric_of(Oid type, Datum at)
{
	if (type == NUMERICOID)
		return at;
	if (is_float(type))
		return DirectFunctionCall1(type == FLOAT4OID ? float4_numeric : float8_numeric, at);
	return NumericGetDatum(int64_to_numeric(integer_of(type, at)));
}

static Datum
numeric_distance(Oid type, Datum from, Datum to)
{
	return DirectFunctionCall2(numeric_sub, numeric_of(type, to), numeric_of(type, from));
}

static bool
numeric_is_zero(Datum number)
{
	return DatumGetBool(
		DirectFunctionCall2(numeric_eq, number, NumericGetDatum(int64_to_numeric(0))));
}

/* Half the distance, for floats, as the whole may overflow. Only ratios are used. */
static double
float_distance(Oid type, Datum from, Datum to)
{
	int64 first;
	int64 second;

	if (type == NUMERICOID)
		return DatumGetFloat8(
			DirectFunctionCall1(numeric_float8, numeric_distance(type, from, to)));
	if (is_float(type))
		return float_of(type, to) / 2 - float_of(type, from) / 2;
	first = integer_of(type, from);
	second = integer_of(type, to);
	return second >= first ? (double) ((uint64) second - (uint64) first)
						   : -(double) ((uint64) first - (uint64) second);
}

static Datum
float_on_line(const FillCall *call, const Interpolation *line, Datum at)
{
	Oid type = call->at.oid;
	double first = DatumGetFloat8(line->before.value.datum);
	double second = DatumGetFloat8(line->after.value.datum);
	double part = float_distance(type, line->before.at.datum, at);
	double whole = float_distance(type, line->before.at.datum, line->after.at.datum);
	double value;

	if (part == 0 || whole == 0)
		return line->before.value.datum;
	if (part == whole)
		return line->after.value.datum;
	value = first + (second - first) * part / whole;

	/* This form is less exact, but takes infinities, and cannot overflow between the two. */
	if (!isfinite(value))
		value = first * (1 - part / whole) + second * (part / whole);
	return Float8GetDatum(value);
}

static Datum
numeric_on_line(const FillCall *call, const Interpolation *line, Datum at)
{
	Oid type = call->at.oid;
	Datum first = numeric_of(call->value.oid, line->before.value.datum);
	Datum second = numeric_of(call->value.oid, line->after.value.datum);
	Datum part = numeric_distance(type, line->before.at.datum, at);
	Datum rest = numeric_distance(type, at, line->after.at.datum);
	Datum whole = DirectFunctionCall2(numeric_add, part, rest);
	Datum sum;

	if (numeric_is_zero(part) || numeric_is_zero(whole))
		return first;
	if (numeric_is_zero(rest))
		return second;
	sum = DirectFunctionCall2(numeric_add, DirectFunctionCall2(numeric_mul, first, rest),
							  DirectFunctionCall2(numeric_mul, second, part));
	return DirectFunctionCall1(numeric_trim_scale, DirectFunctionCall2(numeric_div, sum, whole));
}

static void
hold_neighbour(const FillCall *call, Interpolation *line, Neighbour *neighbour, Datum value,
			   Datum at)
{
	hold(line, &call->value, &neighbour->value, value);
	hold(line, &call->at, &neighbour->at, at);
}

/* An argument in the row that is this many after the current one. Returns false past the end. */
static bool
argument_ahead(WindowObject window, int number, int distance, NullableDatum *argument)
{
	bool past_end;

	argument->value = WinGetFuncArgInPartition(window, number, distance, WINDOW_SEEK_CURRENT, false,
											   &argument->isnull, &past_end);
	return !past_end;
}

static void
find_next_neighbour(WindowObject window, const FillCall *call, Interpolation *line)
{
	MemoryContext caller = MemoryContextSwitchTo(call->scratch);
	NullableDatum value;
	NullableDatum at;

	line->after_position = PG_INT64_MAX;
	for (int distance = 1; argument_ahead(window, FILL_VALUE, distance, &value); distance++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!value.isnull)
		{
			/* The value may point into a row that is about to be read again. */
			hold(line, &call->value, &line->after.value, value.value);
			if (argument_ahead(window, FILL_AT, distance, &at) && is_finite(call->at.oid, at))
			{
				hold(line, &call->at, &line->after.at, at.value);
				line->after_position = WinGetCurrentPosition(window) + distance;
				break;
			}
		}
		if (distance == PG_INT32_MAX)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("too many rows have no value for fill_linear()"),
					errhint("Use smaller partitions."));
		MemoryContextReset(call->scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(call->scratch);
}

/* The value is a double precision, or else a numeric or a bigint, which both give a numeric. */
Datum
windowing_fill_linear(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	const FillCall *call = line_call(fcinfo->flinfo);
	Interpolation *line = WinGetPartitionLocalMemory(window, sizeof(Interpolation));
	int64 position = WinGetCurrentPosition(window);
	NullableDatum value;
	NullableDatum at;
	bool has_place;

	WinSetMarkPosition(window, position);
	value.value = WinGetFuncArgCurrent(window, FILL_VALUE, &value.isnull);
	at.value = WinGetFuncArgCurrent(window, FILL_AT, &at.isnull);
	has_place = is_finite(call->at.oid, at);

	if (!value.isnull)
	{
		if (has_place)
			hold_neighbour(call, line, &line->before, value.value, at.value);
		return call->value.oid == INT8OID ? numeric_of(INT8OID, value.value) : value.value;
	}
	if (!has_place || !line->before.value.exists)
		PG_RETURN_NULL();

	if (line->after_position <= position)
	{
		at.value = datumCopy(at.value, call->at.byval, call->at.length);
		find_next_neighbour(window, call, line);
	}
	if (line->after_position == PG_INT64_MAX)
		PG_RETURN_NULL();
	return (call->value.oid == FLOAT8OID ? float_on_line : numeric_on_line)(call, line, at.value);
}
