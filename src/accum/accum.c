/*
 * accum.c
 *		Drives aggregates' own transition, combine, serial and final functions.
 *
 * An accumulator is "open" while its slice takes rows, and holds the state as an Agg node would.
 * Once the slice has all its rows, the accumulator is "closed": it holds a flat value, which can be
 * copied, freed and stored. A state of type "internal" allows none of that, so it is closed by
 * serialising it, and is deserialised again for just one merge or one final call.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"

#include "accum/shortcut.h"

/* Callbacks that a transition function has registered for one slice's states. */
typedef struct Shutdown
{
	const Accums *accums;
	ExprContext_CB *callbacks;
} Shutdown;

static void combine(AccumSet *set, const Transition *transition, Accum *target, const Accum *later,
					MemoryContext context);

/* A flat copy, which does not depend on toasted data either. */
static inline Datum
own_copy(Datum value, bool byval, int16 length, MemoryContext context)
{
	MemoryContext caller;

	if (byval)
		return value;
	caller = MemoryContextSwitchTo(context);
	value = length == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
						 : datumCopy(value, false, length);
	MemoryContextSwitchTo(caller);
	return value;
}

/* Takes a function's result as the new state, unless it changed the old one in place. */
static inline void
replace(Accum *accum, Datum value, bool isnull, bool byval, int16 length, MemoryContext context)
{
	if (!byval && (isnull || accum->isnull || value != accum->value))
	{
		if (!isnull)
			value = own_copy(value, false, length, context);
		if (!accum->isnull)
			pfree(DatumGetPointer(accum->value));
	}
	accum->value = value;
	accum->isnull = isnull;
	accum->awaits_value = false;
}

/*
 * The same for an open accumulator, whose state may stay an expanded object. array_append relies
 * on that: to flatten its array after each row would take quadratic time.
 */
static inline void
replace_open(const Transition *transition, Accum *accum, Datum value, bool isnull,
			 MemoryContext context)
{
	if (!transition->byval && (isnull || accum->isnull || value != accum->value))
	{
		int16 length = transition->length;

		if (!isnull && !(DatumIsReadWriteExpandedObject(value, false, length) &&
						 MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == context))
			value = own_copy(value, false, length, context);

		if (DatumIsReadWriteExpandedObject(accum->value, accum->isnull, length))
			DeleteExpandedObject(accum->value);
		else if (!accum->isnull)
			pfree(DatumGetPointer(accum->value));
	}
	*accum = (Accum){.value = value, .isnull = isnull};
}

/*
 * Call this before calling any of an aggregate's functions. Callbacks that are still there are from
 * a call that failed, and the executor does not run those either.
 */
static inline void
forget_callbacks(AccumSet *set)
{
	(void) caller_take_callbacks(&set->caller);
}

void
accum_open(AccumSet *set, Accums *accums, AccumMemory *memory)
{
	accums->error = NULL;
	for (int i = 0; i < set->ntransitions; i++)
	{
		const Transition *transition = &set->transitions[i];
		Accum *accum = &accums->items[i];
		void *room = shortcut_room(transition, accums);

		*accum = transition->initial;
		if (transition->shortcut == SHORTCUT_MEAN_FLOAT8)
			accum->value =
				PointerGetDatum(memcpy(room, DatumGetPointer(accum->value), MEAN_STATE_SIZE));
		else if (shortcut_tallies_sum(transition->shortcut))
			*(DecimalSum *) room = (DecimalSum){0};
		else if (shortcut_has_tally(transition->shortcut))
			*(Decimal *) room = (Decimal){0};
		else if (!accum->isnull)
			accum->value =
				own_copy(accum->value, transition->byval, transition->length, memory->context);
	}
}

static pg_noinline void
hold_callbacks(AccumMemory *memory, const Accums *accums, ExprContext_CB *callbacks)
{
	MemoryContext caller = MemoryContextSwitchTo(memory->context);
	Shutdown *shutdown = palloc(sizeof(Shutdown));

	*shutdown = (Shutdown){accums, callbacks};
	memory->shutdowns = lappend(memory->shutdowns, shutdown);
	MemoryContextSwitchTo(caller);
}

/* Tells the open states in this memory that they are about to go, unless an error spoilt them. */
void
accum_shut_down(AccumMemory *memory)
{
	while (memory->shutdowns != NIL)
	{
		const Shutdown *shutdown = llast(memory->shutdowns);

		memory->shutdowns = list_delete_last(memory->shutdowns);
		if (shutdown->accums->error == NULL)
			caller_run_callbacks(shutdown->callbacks);
	}
}

static pg_noinline void
step(AccumSet *set, const Transition *transition, Accums *accums, Accum *accum, const Datum *values,
	 const bool *isnull, AccumMemory *memory)
{
	ExprContext_CB *callbacks;
	FunctionCallInfo call = transition->step;
	bool any_null = false;
	Datum result;

	for (int i = 0; i < transition->nargs; i++)
	{
		int column = transition->columns[i];

		if (column != NO_COLUMN)
			call->args[i + 1] = (NullableDatum){values[column], isnull[column]};
		any_null |= call->args[i + 1].isnull;
	}

	if (call->flinfo->fn_strict)
	{
		if (any_null)
			return;
		if (accum->awaits_value)
		{
			replace_open(transition, accum, call->args[1].value, false, memory->context);
			return;
		}
		if (accum->isnull)
			return;
	}

	call->args[0] = (NullableDatum){accum->value, accum->isnull};
	forget_callbacks(set);
	result = caller_invoke(&set->caller, call, memory->context);
	replace_open(transition, accum, result, call->isnull, memory->context);

	callbacks = caller_take_callbacks(&set->caller);
	if (unlikely(callbacks != NULL))
		hold_callbacks(memory, accums, callbacks);
}

/* Merges a tally into a closed state, or into an open one of min or max, which is no different. */
static void
merge_tally(AccumSet *set, const Transition *transition, Accums *open, Accum *target,
			MemoryContext context)
{
	const DecimalSum *sum = shortcut_room(transition, open);
	const Decimal *best = shortcut_room(transition, open);
	bool is_sum = shortcut_tallies_sum(transition->shortcut);
	MemoryContext caller;
	Accum tally = {0};

	if (is_sum ? sum->count == 0 : !best->exists)
		return;
	caller = MemoryContextSwitchTo(target->isnull ? context : CurrentMemoryContext);
	tally.value = is_sum ? decimal_sum_serialise(sum, transition->shortcut == SHORTCUT_SUM_INT8)
						 : decimal_to_numeric(best);
	MemoryContextSwitchTo(caller);
	if (target->isnull)
		*target = tally;
	else
		combine(set, transition, target, &tally, context);
}

static pg_noinline void
step_numeric(AccumSet *set, const Transition *transition, Accums *accums, Accum *accum,
			 const Datum *values, const bool *isnull, AccumMemory *memory)
{
	void *tally = shortcut_room(transition, accums);
	Decimal decimal;

	if (decimal_read(values[transition->first], &decimal))
	{
		shortcut_tally(transition->shortcut, tally, &decimal);
		return;
	}

	/* The order of equal values matters to min and max. */
	if (transition->shortcut != SHORTCUT_SUM_NUMERIC)
	{
		merge_tally(set, transition, accums, accum, memory->context);
		((Decimal *) tally)->exists = false;
	}
	step(set, transition, accums, accum, values, isnull, memory);
}

static pg_attribute_always_inline void
add_row(AccumSet *set, Accums *accums, const Datum *values, const bool *isnull, AccumMemory *memory,
		bool in_run)
{
	const Transition *end = set->transitions + set->ntransitions;
	Accum *accum = accums->items;

	for (const Transition *transition = set->transitions; transition < end; transition++, accum++)
	{
		if (in_run && transition->by_column)
			continue;
		if (unlikely(transition->filter != NO_COLUMN) &&
			(isnull[transition->filter] || !DatumGetBool(values[transition->filter])))
			continue;

		if (unlikely(transition->shortcut == SHORTCUT_NONE))
			step(set, transition, accums, accum, values, isnull, memory);
		else if (transition->shortcut == SHORTCUT_COUNT_ROWS)
			shortcut_step(SHORTCUT_COUNT_ROWS, accum, (Datum) 0, false);
		else if (unlikely(isnull[transition->first]))
			continue;
		else if (transition->shortcut == SHORTCUT_SUM_INT8)
			decimal_sum_add_integer(shortcut_room(transition, accums),
									DatumGetInt64(values[transition->first]));
		else if (shortcut_is_for_numerics(transition->shortcut))
			step_numeric(set, transition, accums, accum, values, isnull, memory);
		else
			shortcut_step(transition->shortcut, accum, values[transition->first], false);
	}
}

/* Adds a row. The current memory context takes the garbage. */
void
accum_add(AccumSet *set, Accums *accums, const Datum *values, const bool *isnull,
		  AccumMemory *memory)
{
	add_row(set, accums, values, isnull, memory, false);
}

/* The same for a row of the current run, less what accum_add_columns will do. */
void
accum_add_rest(AccumSet *set, Accums *accums, const Datum *values, const bool *isnull,
			   AccumMemory *memory)
{
	add_row(set, accums, values, isnull, memory, true);
}

/* Replaces a closed accumulator with the serial form of a live internal state. */
static void
serialise(AccumSet *set, const Transition *transition, Datum state, Accum *accum,
		  MemoryContext context)
{
	Datum bytes;

	transition->serial->args[0] = (NullableDatum){state, false};
	bytes = caller_invoke(&set->caller, transition->serial, CurrentMemoryContext);
	replace(accum, bytes, transition->serial->isnull, false, -1, context);
}

/* A live internal state, in the current memory context. */
static NullableDatum
deserialise(AccumSet *set, const Transition *transition, const Accum *accum)
{
	Datum state;

	/* The state may point into the bytes, and later be modified. */
	transition->deserial->args[0].value = datumCopy(accum->value, false, -1);
	state = caller_invoke(&set->caller, transition->deserial, CurrentMemoryContext);
	return (NullableDatum){state, transition->deserial->isnull};
}

/*
 * The same, but fit to be finished or to be merged into. The executor passes a deserialised state
 * only as a combine function's second argument, and an extension may rely on that.
 */
static NullableDatum
revive(AccumSet *set, const Transition *transition, const Accum *accum)
{
	FunctionCallInfo call = transition->combine;
	NullableDatum state = deserialise(set, transition, accum);

	if (transition->is_foreign && !state.isnull)
	{
		call->args[0] = (NullableDatum){(Datum) 0, true};
		call->args[1] = state;
		state.value = caller_invoke(&set->caller, call, CurrentMemoryContext);
		state.isnull = call->isnull;
	}
	return state;
}

/* Between these two, states that are needed only for a moment live in the scratch context. */
static inline MemoryContext
enter_scratch(AccumSet *set)
{
	forget_callbacks(set);
	return MemoryContextSwitchTo(set->scratch);
}

static inline void
leave_scratch(AccumSet *set, MemoryContext caller)
{
	caller_run_callbacks(caller_take_callbacks(&set->caller));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(set->scratch);
}

/* Accumulators that hold nothing yet, or nothing but an error. */
static Accums *
allocate(AccumSet *set, const char *error)
{
	Accums *accums = palloc(accum_size(set));

	accums->error = error != NULL ? pstrdup(error) : NULL;
	for (int i = 0; i < set->ntransitions; i++)
		accums->items[i] = (Accum){.isnull = true};
	return accums;
}

Accums *
accum_close(AccumSet *set, Accums *open)
{
	Accums *closed = allocate(set, open->error);
	MemoryContext context = enter_scratch(set);

	for (int i = 0; i < set->ntransitions && open->error == NULL; i++)
	{
		const Transition *transition = &set->transitions[i];
		const Accum *accum = &open->items[i];

		if (!accum->isnull && transition->internal)
			serialise(set, transition, accum->value, &closed->items[i], context);
		else if (!accum->isnull)
			replace(&closed->items[i], accum->value, false, transition->byval, transition->length,
					context);
		if (shortcut_has_tally(transition->shortcut))
			merge_tally(set, transition, open, &closed->items[i], context);
	}

	leave_scratch(set, context);
	return closed;
}

Accums *
accum_copy(AccumSet *set, const Accums *accums)
{
	Accums *copy = allocate(set, accums->error);

	for (int i = 0; i < set->ntransitions; i++)
		replace(&copy->items[i], accums->items[i].value, accums->items[i].isnull,
				set->transitions[i].closed_byval, set->transitions[i].closed_length,
				CurrentMemoryContext);
	return copy;
}

void
accum_free(AccumSet *set, Accums *accums)
{
	if (accums == NULL)
		return;
	for (int i = 0; i < set->ntransitions; i++)
	{
		if (!set->transitions[i].closed_byval && !accums->items[i].isnull)
			pfree(DatumGetPointer(accums->items[i].value));
	}
	if (accums->error != NULL)
		pfree(accums->error);
	pfree(accums);
}

/* Makes closed accumulators those of no rows. */
void
accum_clear(AccumSet *set, Accums *accums)
{
	if (accums->error != NULL)
		pfree(accums->error);
	accums->error = NULL;
	for (int i = 0; i < set->ntransitions; i++)
	{
		const Transition *transition = &set->transitions[i];

		replace(&accums->items[i], transition->initial.value, transition->initial.isnull,
				transition->closed_byval, transition->closed_length, GetMemoryChunkContext(accums));
	}
}

Accums *
accum_of_no_rows(AccumSet *set)
{
	Accums *accums = allocate(set, NULL);

	accum_clear(set, accums);
	return accums;
}

/*
 * float8_combine would compute the term for variances from ours, which is not kept up, and would
 * report an overflow for an infinite or a huge mean.
 */
static void
combine_means(Accum *target, const Accum *later)
{
	float8 *sums = mean_sums(target->value);
	const float8 *more = mean_sums(later->value);

	sums[1] = float8_pl(sums[1], more[1]);
	sums[0] += more[0];
}

/* Returns false unless a closed accumulator is a sum of everyday values. */
static inline bool
read_sum(const Transition *transition, const Accum *accum, DecimalSum *sum)
{
	return shortcut_tallies_sum(transition->shortcut) && !accum->isnull &&
		   decimal_sum_deserialise(accum->value, transition->shortcut == SHORTCUT_SUM_INT8, sum);
}

static bool
combine_sums(const Transition *transition, Accum *target, const Accum *later, MemoryContext context)
{
	DecimalSum sum;
	DecimalSum more;

	if (!read_sum(transition, target, &sum) || !read_sum(transition, later, &more))
		return false;
	decimal_sum_merge(&sum, &more);
	replace(target, decimal_sum_serialise(&sum, transition->shortcut == SHORTCUT_SUM_INT8), false,
			false, -1, context);
	return true;
}

static void
combine(AccumSet *set, const Transition *transition, Accum *target, const Accum *later,
		MemoryContext context)
{
	FunctionCallInfo call = transition->combine;
	Datum result;

	if (combine_sums(transition, target, later, context))
		return;
	if (transition->shortcut == SHORTCUT_MEAN_FLOAT8)
		combine_means(target, later);
	else if ((target->isnull || later->isnull) && transition->step->flinfo->fn_strict &&
			 !transition->initial.isnull)
	{
		/* This NULL is not "no rows yet": a strict function returned it, so it would stay. */
		replace(target, (Datum) 0, true, transition->byval, transition->length, context);
	}
	else if ((target->isnull || later->isnull) && (call->flinfo->fn_strict || transition->internal))
	{
		if (target->isnull)
			replace(target, later->value, later->isnull, transition->closed_byval,
					transition->closed_length, context);
	}
	else if (transition->internal)
	{
		NullableDatum state = revive(set, transition, target);

		call->args[0] = state;
		call->args[1] = deserialise(set, transition, later);
		result = caller_invoke(&set->caller, call, set->scratch);
		if (call->isnull)
			replace(target, (Datum) 0, true, false, -1, context);
		else
			serialise(set, transition, result, target, context);
	}
	else
	{
		call->args[0] = (NullableDatum){target->value, target->isnull};
		call->args[1] = (NullableDatum){later->value, later->isnull};
		result = caller_invoke(&set->caller, call, set->scratch);
		replace(target, result, call->isnull, transition->byval, transition->length, context);
	}
}

/* Merges accumulators of later rows into "target", which stays in its own memory context. */
void
accum_merge(AccumSet *set, Accums *target, const Accums *later)
{
	MemoryContext context = GetMemoryChunkContext(target);
	MemoryContext caller;

	if (target->error == NULL && later->error != NULL)
		target->error = MemoryContextStrdup(context, later->error);
	if (target->error != NULL)
		return;

	caller = enter_scratch(set);
	for (int i = 0; i < set->ntransitions; i++)
		combine(set, &set->transitions[i], &target->items[i], &later->items[i], context);
	leave_scratch(set, caller);
}

/*
 * The aggregates' results, in the order in which they were given. They may point into the
 * accumulators, or into the current memory context, which takes the garbage too.
 */
void
accum_finish(AccumSet *set, const Accums *accums, Datum *values, bool *isnull)
{
	forget_callbacks(set);
	for (int i = 0; i < set->nfinals; i++)
	{
		const Final *final = &set->finals[i];
		const Transition *transition = &set->transitions[final->transition];
		const Accum *accum = &accums->items[final->transition];
		FunctionCallInfo call = final->call;
		NullableDatum state = {accum->value, accum->isnull};
		ExprContext_CB *callbacks;
		DecimalSum sum;

		if (read_sum(transition, accum, &sum))
		{
			values[i] = final->is_mean ? decimal_sum_mean(&sum) : decimal_sum_total(&sum);
			isnull[i] = false;
			continue;
		}
		if (!state.isnull && transition->internal)
			state = revive(set, transition, accum);
		else if (!state.isnull && final->modifies_state)
			state.value = datumCopy(state.value, transition->byval, transition->length);

		if (call != NULL && call->flinfo->fn_strict && (state.isnull || call->nargs > 1))
			state.isnull = true;
		else if (call != NULL)
		{
			call->args[0] = state;
			state.value = caller_invoke(&set->caller, call, CurrentMemoryContext);
			state.isnull = call->isnull;
		}

		/* A callback may free what the result points into. */
		callbacks = caller_take_callbacks(&set->caller);
		if (callbacks != NULL && !state.isnull)
			state.value = datumCopy(state.value, final->result_byval, final->result_length);
		caller_run_callbacks(callbacks);

		/* The query may use the result twice, so the first use must not change or free it. */
		values[i] = MakeExpandedObjectReadOnly(state.value, state.isnull, final->result_length);
		isnull[i] = state.isnull;
	}
	MemoryContextReset(set->scratch);
}

/* The length of the error message, the message, and then each state unless there is one. */
void
accum_pack(AccumSet *set, const Accums *accums, StringInfo out)
{
	uint32 length = accums->error != NULL ? strlen(accums->error) + 1 : 0;
	MemoryContext caller = enter_scratch(set);

	bytes_write(out, &length, sizeof(length));
	if (length > 0)
		bytes_write(out, accums->error, length);
	for (int i = 0; i < set->ntransitions && length == 0; i++)
		codec_encode_nullable(set->transitions[i].codec, accums->items[i].value,
							  accums->items[i].isnull, out);

	leave_scratch(set, caller);
}

Accums *
accum_unpack(AccumSet *set, ByteReader *in)
{
	Accums *accums = allocate(set, NULL);
	MemoryContext context;
	uint32 length;

	bytes_read(in, &length, sizeof(length));
	if (length > 0)
	{
		accums->error = pnstrdup(bytes_take(in, length), length - 1);
		return accums;
	}

	context = enter_scratch(set);
	for (int i = 0; i < set->ntransitions; i++)
	{
		const Transition *transition = &set->transitions[i];
		bool isnull;
		Datum value = codec_decode_nullable(transition->codec, in, &isnull);

		replace(&accums->items[i], value, isnull, transition->closed_byval,
				transition->closed_length, context);
	}
	leave_scratch(set, context);
	return accums;
}
