/*
 * calls.c
 *		advance, pause and resume.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"

#include "stream/catalog/stream.h"
#include "stream/pass/pass.h"
#include "support/lock_wait.h"

PG_FUNCTION_INFO_V1(windowing_advance);
PG_FUNCTION_INFO_V1(windowing_pause);
PG_FUNCTION_INFO_V1(windowing_resume);

/* A literal is read under the caller's settings, as any other that the caller writes is. */
static int64
read_up_to(const Stream *stream, FunctionCallInfo fcinfo)
{
	Definition *definition;
	TimeUnits units;
	Identity caller;
	int64 up_to;

	if (PG_ARGISNULL(1))
		return TIME_MIN;

	/* Reading the definition may run the owner's functions. */
	caller = stream_enter(stream);
	definition = definition_load(stream);
	sql_return_to(caller);

	units = time_units_read(stream, definition);
	(void) time_units_argument(&units, fcinfo, 1, &up_to);
	if (definition->timing != TIMING_EVENT && up_to != TIME_MAX &&
		(definition->timing == TIMING_ARRIVAL || up_to > units.now))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream %s has no event time to advance", stream_name(stream)),
				errhint("Leave up_to out, or use 'infinity'."));
	return up_to;
}

typedef struct Advance
{
	FunctionCallInfo fcinfo;
	PassCounts counts;
} Advance;

static void
run_advance(void *argument)
{
	Advance *call = argument;
	Stream *stream = stream_lock_as_owner(stream_argument(call->fcinfo));

	stream_require_whole(stream);
	call->counts = pass_run(stream, (PassRequest){read_up_to(stream, call->fcinfo)}).counts;
	stream_touch(stream->parts[PART_RESULT], false);
}

Datum
windowing_advance(PG_FUNCTION_ARGS)
{
	Advance call = {fcinfo};
	PassCounts counts;
	TupleDesc desc;

	PreventCommandIfReadOnly("advance()");
	lock_wait_retry(GIVE_WAY_IN_DEADLOCK, run_advance, &call);
	counts = call.counts;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "advance() must return a row");
	PG_RETURN_DATUM(HeapTupleGetDatum(
		heap_form_tuple(BlessTupleDesc(desc),
						(Datum[]){Int64GetDatum(counts.rows_read), Int64GetDatum(counts.rows_late),
								  Int64GetDatum(counts.windows_emitted)},
						(bool[]){false, false, false})));
}

static void
set_paused(FunctionCallInfo fcinfo, bool paused)
{
	Stream *stream;
	Oid result;

	PreventCommandIfReadOnly(paused ? "pause()" : "resume()");
	result = stream_argument(fcinfo);
	stream = paused ? stream_stop_as_owner(result) : stream_lock_as_owner(result);
	stream->paused = paused;
	catalog_write_definition(stream);
	stream_touch(stream->parts[PART_RESULT], true);
}

Datum
windowing_pause(PG_FUNCTION_ARGS)
{
	set_paused(fcinfo, true);
	PG_RETURN_VOID();
}

Datum
windowing_resume(PG_FUNCTION_ARGS)
{
	set_paused(fcinfo, false);
	PG_RETURN_VOID();
}
