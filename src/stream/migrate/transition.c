/*
 * transition.c
 *		Converts the transition states of aggregates whose arguments have been widened.
 *
 * sum(integer) and sum(bigint) are two aggregates, with states of different forms, and the rows behind
 * a state may have been purged. Most states can be copied, or stand for a single row that would give
 * the same result, such as their sum or their least value. The new aggregate is then run on that row.
 *
 * Only for the means and variances of exact numbers do we go by the server's serial form. It begins
 * with the number of rows, and that of numerics is that of integers with a few more fields at its end.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "accum/aggregate.h"
#include "stream/migrate/cast.h"
#include "stream/migrate/transition.h"
#include "support/nodes.h"
#include "window/first_last.h"
#include "window/kind.h"

/* How a state is made from an old one. If there is a choice, the later keeps more. */
typedef enum Method
{
	METHOD_NONE,
	METHOD_RESULT_AS_ROW, /* the old result is the one row */
	METHOD_PICKED_ROW,	  /* first_by and last_by hold a row */
	METHOD_COUNT_AND_SUM, /* the sum is the one row, and then the count is put right */
	METHOD_TO_NUMERIC,	  /* the serial form gets the fields that only numerics have */
	METHOD_COPY
} Method;

#define MAX_ROW_ARGUMENTS 2

typedef struct Recipe
{
	Method method;
	int from; /* the old transition */

	/* For the methods with a row: the two aggregates by themselves, and the casts of that row. */
	AccumSet *old;
	AccumSet *new;
	int nargs;
	Cast *casts[MAX_ROW_ARGUMENTS];
} Recipe;

struct AccumsConversion
{
	AccumSet *set;
	Recipe *recipes; /* for each of its transitions */
};

static Oid
function_of(FunctionCallInfo call)
{
	return call != NULL ? call->flinfo->fn_oid : InvalidOid;
}

static Expr *
argument_of(const Aggref *aggregate, int number)
{
	return list_nth_node(TargetEntry, aggregate->args, number)->expr;
}

static bool
takes_same_types(const Aggref *old, const Aggref *new)
{
	for (int i = 0; i < list_length(old->args); i++)
	{
		if (!cast_same_type(argument_of(old, i), argument_of(new, i)))
			return false;
	}
	return true;
}

/* Does the aggregate give the same for the results of parts of its input as for all of it? */
static bool
takes_own_results(const Aggref *aggregate)
{
	static const char *const names[] = {"sum",	  "min",	 "max",		 "bit_and",
										"bit_or", "bit_xor", "any_value"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (strcmp(get_func_name(aggregate->aggfnoid), names[i]) == 0)
			return true;
	}
	return false;
}

static Method
choose_method(const Aggref *before, const Transition *old, const Aggref *after,
			  const Transition *new)
{
	Oid from = function_of(old->deserial);
	Oid to = function_of(new->deserial);

	if (list_length(before->args) != list_length(after->args))
		return METHOD_NONE;
	if (before->aggfnoid == after->aggfnoid &&
		old->type == new->type &&takes_same_types(before, after))
		return METHOD_COPY;
	if (from == to && OidIsValid(to) && window_function_is(to, "windowing_pick_deserialize"))
		return METHOD_PICKED_ROW;

	/* Nothing is known of what another extension's or a user's state means. */
	if (before->aggfnoid >= FirstGenbkiObjectId || after->aggfnoid >= FirstGenbkiObjectId)
		return METHOD_NONE;

	if (old->type == RECORDOID || old->type == RECORDARRAYOID)
		return METHOD_NONE;

	if (old->type == new->type && function_of(old->combine) == function_of(new->combine))
		return METHOD_COPY;
	if ((from == F_INT8_AVG_DESERIALIZE && to == F_NUMERIC_AVG_DESERIALIZE) ||
		(from == F_NUMERIC_POLY_DESERIALIZE && to == F_NUMERIC_DESERIALIZE))
		return METHOD_TO_NUMERIC;
	if (function_of(old->combine) == F_INT4_AVG_COMBINE &&
		(to == F_INT8_AVG_DESERIALIZE || to == F_NUMERIC_AVG_DESERIALIZE))
		return METHOD_COUNT_AND_SUM;
	return takes_own_results(before) ? METHOD_RESULT_AS_ROW : METHOD_NONE;
}

/* A set of one aggregate, with no filter, whose arguments are the columns of its input. */
static AccumSet *
by_itself(const Aggref *original)
{
	Aggref *aggregate = copyObject(unconstify(Aggref *, original));
	ListCell *lc;

	aggregate->aggfilter = NULL;
	foreach(lc, aggregate->args)
	{
		TargetEntry *argument = lfirst(lc);

		argument->expr = (Expr *) var_like(INDEX_VAR, foreach_current_index(lc), argument->expr);
	}
	return accum_set_create(list_make1(aggregate), true);
}

/* Returns false if the row cannot be given the types that the new aggregate takes. */
static bool
plan_row(Recipe *recipe, const Aggref *before, const Aggref *after)
{
	recipe->old = by_itself(before);
	recipe->new = by_itself(after);
	recipe->nargs = list_length(after->args);
	Assert(recipe->nargs <= MAX_ROW_ARGUMENTS);

	for (int i = 0; i < recipe->nargs; i++)
	{
		ValueType from = {recipe->method == METHOD_COUNT_AND_SUM ? INT8OID : before->aggtype, -1};
		ValueType to = {getBaseType(exprType((Node *) argument_of(after, i))), -1};

		if (recipe->method == METHOD_PICKED_ROW)
			recipe->casts[i] = cast_between(argument_of(before, i), argument_of(after, i));
		else if (cast_can_follow(from, to))
			recipe->casts[i] = cast_create(from, to);
		if (recipe->casts[i] == NULL)
			return false;
	}
	return true;
}

/*
 * "before" and "after" are the aggregates that the two sets were made of, and "origins" has, for each
 * of "after", its place in "before". Returns NULL, and sets "obstacle", if one cannot be converted.
 */
AccumsConversion *
transition_plan(AccumSet *old, AccumSet *new, const List *before, const List *after,
				const List *origins, const Aggref **obstacle)
{
	AccumsConversion *conversion = palloc(sizeof(AccumsConversion));

	*conversion = (AccumsConversion){new, palloc0(new->ntransitions * sizeof(Recipe))};
	for (int i = 0; i < new->nfinals; i++)
	{
		int origin = list_nth_int(origins, i);
		const Aggref *was = list_nth(before, origin);
		const Aggref *is = list_nth(after, i);
		int to = new->finals[i].transition;
		Recipe recipe = {.from = old->finals[origin].transition};

		recipe.method =
			choose_method(was, &old->transitions[recipe.from], is, &new->transitions[to]);
		if (recipe.method == METHOD_NONE ||
			(recipe.method <= METHOD_COUNT_AND_SUM && !plan_row(&recipe, was, is)))
		{
			*obstacle = was;
			return NULL;
		}

		/* sum(bigint) and avg(bigint) share a state, but only avg(integer) had the count. */
		if (recipe.method > conversion->recipes[to].method)
			conversion->recipes[to] = recipe;
	}
	return conversion;
}

/* The closed state of the new aggregate after one row, which has the old types. */
static Accum
state_of_row(const Recipe *recipe, const NullableDatum *row)
{
	AccumMemory memory = {CurrentMemoryContext};
	Accums *open = palloc(accum_open_size(recipe->new));
	Datum values[MAX_ROW_ARGUMENTS];
	bool isnull[MAX_ROW_ARGUMENTS];

	for (int i = 0; i < recipe->nargs; i++)
	{
		NullableDatum value = cast_apply(recipe->casts[i], row[i]);

		values[i] = value.value;
		isnull[i] = value.isnull;
	}
	accum_open(recipe->new, open, &memory);
	accum_add(recipe->new, open, values, isnull, &memory);
	return accum_close(recipe->new, open)->items[0];
}

static Accum
from_result(const Recipe *recipe, Accum old)
{
	Accums *accums = palloc0(accum_size(recipe->old));
	NullableDatum row[MAX_ROW_ARGUMENTS] = {0};

	accums->items[0] = old;
	accum_finish(recipe->old, accums, &row[0].value, &row[0].isnull);
	return state_of_row(recipe, row);
}

static Accum
from_picked_row(const Recipe *recipe, Accum old)
{
	NullableDatum row[MAX_ROW_ARGUMENTS];

	first_last_read_state(recipe->old->transitions[0].deserial->flinfo, old.value, &row[0],
						  &row[1]);
	return state_of_row(recipe, row);
}

/* The state of avg(integer) is an array of two bigints. */
static Accum
from_count_and_sum(const Recipe *recipe, Accum old)
{
	ArrayType *array = DatumGetArrayTypeP(old.value);
	const int64 *numbers = (const int64 *) ARR_DATA_PTR(array);
	NullableDatum row[MAX_ROW_ARGUMENTS] = {0};
	uint64 count;
	Accum new;

	if (ARR_SIZE(array) != ARR_OVERHEAD_NONULLS(1) + 2 * sizeof(int64))
		codec_report_corrupt();
	count = pg_hton64(numbers[0]);
	row[0].value = Int64GetDatum(numbers[1]);
	new = state_of_row(recipe, row);
	memcpy(VARDATA(DatumGetPointer(new.value)), &count, sizeof(count));
	return new;
}

/* All the rows were finite, and had no digits after the point. */
static Accum
to_numeric(Accum old)
{
	bytea *serial = DatumGetByteaPP(old.value);
	ByteReader in = {VARDATA_ANY(serial), (char *) serial + VARSIZE_ANY(serial)};
	StringInfoData out;

	pq_begintypsend(&out);
	bytes_write(&out, in.next, in.end - in.next);
	pq_sendint32(&out, 0);											  /* the greatest scale */
	bytes_write(&out, bytes_take(&in, sizeof(int64)), sizeof(int64)); /* the rows that have it */
	for (int i = 0; i < 3; i++)
		pq_sendint64(&out, 0); /* the NaNs, and the infinities of each sign */
	return (Accum){PointerGetDatum(pq_endtypsend(&out))};
}

static Accum
convert(const Recipe *recipe, Accum old)
{
	switch (recipe->method)
	{
		case METHOD_RESULT_AS_ROW:
			return from_result(recipe, old);
		case METHOD_PICKED_ROW:
			return from_picked_row(recipe, old);
		case METHOD_COUNT_AND_SUM:
			return from_count_and_sum(recipe, old);
		case METHOD_TO_NUMERIC:
			return to_numeric(old);
		default:
			return old;
	}
}

/* Both are closed. The result is in the current memory context, and may point into "old". */
Accums *
transition_convert(const AccumsConversion *conversion, const Accums *old)
{
	Accums *new = palloc(accum_size(conversion->set));

	new->error = old->error;
	for (int i = 0; i < conversion->set->ntransitions; i++)
	{
		const Recipe *recipe = &conversion->recipes[i];
		Accum accum = old->items[recipe->from];

		new->items[i] = accum.isnull ? accum : convert(recipe, accum);
	}
	return new;
}
