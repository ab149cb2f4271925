/*
 * probe.c
 *		A sum that relies on all that the executor promises an aggregate, for 061_c_aggregate.pl.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(probe_step);
PG_FUNCTION_INFO_V1(probe_combine);
PG_FUNCTION_INFO_V1(probe_serialize);
PG_FUNCTION_INFO_V1(probe_deserialize);
PG_FUNCTION_INFO_V1(probe_final);
PG_FUNCTION_INFO_V1(probe_live_states);

typedef struct ProbeState
{
	int64 sum;
	bool is_live; /* false if it was only deserialised, or has been shut down */
	text *result; /* which shutting down overwrites */
} ProbeState;

static int64 live_states;

static void
shut_down(Datum argument)
{
	ProbeState *state = (ProbeState *) DatumGetPointer(argument);

	if (state->result != NULL)
		*VARDATA(state->result) = '?';
	state->is_live = false;
	live_states--;
}

/* The state in the first argument, or a new one. */
static ProbeState *
live_state(FunctionCallInfo fcinfo)
{
	MemoryContext context;
	ProbeState *state;

	if (AggCheckCallContext(fcinfo, &context) != AGG_CONTEXT_AGGREGATE ||
		AggGetAggref(fcinfo) == NULL)
		elog(ERROR, "not called as an aggregate");

	if (!PG_ARGISNULL(0))
	{
		state = (ProbeState *) PG_GETARG_POINTER(0);
		if (!state->is_live)
			elog(ERROR, "the state is not live");
		return state;
	}

	state = MemoryContextAllocZero(context, sizeof(ProbeState));
	state->is_live = true;
	AggRegisterCallback(fcinfo, shut_down, PointerGetDatum(state));
	live_states++;
	return state;
}

Datum
probe_step(PG_FUNCTION_ARGS)
{
	ProbeState *state = live_state(fcinfo);

	state->sum += PG_GETARG_INT32(1);
	PG_RETURN_POINTER(state);
}

Datum
probe_combine(PG_FUNCTION_ARGS)
{
	ProbeState *state = live_state(fcinfo);

	if (!PG_ARGISNULL(1))
		state->sum += ((ProbeState *) PG_GETARG_POINTER(1))->sum;
	PG_RETURN_POINTER(state);
}

Datum
probe_serialize(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text_with_len((char *) &live_state(fcinfo)->sum, sizeof(int64)));
}

Datum
probe_deserialize(PG_FUNCTION_ARGS)
{
	ProbeState *state = palloc0(sizeof(ProbeState));

	memcpy(&state->sum, VARDATA(PG_GETARG_BYTEA_P(0)), sizeof(int64));
	PG_RETURN_POINTER(state);
}

Datum
probe_final(PG_FUNCTION_ARGS)
{
	ProbeState *state = live_state(fcinfo);

	state->result = cstring_to_text(psprintf(INT64_FORMAT, state->sum));
	MemoryContextReset(AggGetTempMemoryContext(fcinfo));
	PG_RETURN_TEXT_P(state->result);
}

Datum
probe_live_states(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(live_states);
}
