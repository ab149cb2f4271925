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

Datum
windowing_advance(PG_FUNCTION_ARGS)
{
	Stream *stream;
	PassCounts counts;
	TupleDesc desc;

	PreventCommandIfReadOnly("advance()");
	stream = stream_lock_as_owner(stream_argument(fcinfo));
	stream_require_whole(stream);
	counts = pass_run(stream, (PassRequest){read_up_to(stream, fcinfo)}).counts;
	stream_touch(stream->parts[PART_RESULT], false);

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

	PreventCommandIfReadOnly(paused ? "pause()" : "resume()");
	stream = stream_lock_as_owner(stream_argument(fcinfo));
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
