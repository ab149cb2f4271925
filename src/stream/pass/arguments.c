/*
 * arguments.c
 *		Reads which part of a stream a call is about.
 */
#include "postgres.h"

#include "stream/catalog/stream.h"
#include "stream/definition/time_units.h"
#include "stream/pass/arguments.h"

/* Reads the arguments (stream, since, until). Literals are read under the caller's settings. */
Span
span_arguments(const Stream *stream, FunctionCallInfo fcinfo, const char *call)
{
	Identity caller = stream_enter(stream);
	Definition *definition = definition_load(stream);
	Span span = {TIME_MIN, TIME_MAX};
	TimeUnits units;

	sql_return_to(caller);
	if (definition->timing != TIMING_EVENT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s stream %s", call, stream_name(stream)),
				definition->timing == TIMING_PROCESSING
					? errdetail("Its source does not record the processing time of a row.")
					: errdetail("Its source does not record the order in which rows arrived."),
				errhint("Only a stream whose time is in its rows can be computed again."));

	units = time_units_read(stream, definition);
	(void) time_units_argument(&units, fcinfo, 1, &span.since);
	(void) time_units_argument(&units, fcinfo, 2, &span.until);
	if (span.since >= span.until)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since must be before until"),
				errhint("The span includes since, but not until. Leave a bound out to have none."));
	return span;
}
