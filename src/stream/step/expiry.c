/*
 * expiry.c
 *		Which times are too old for the options retain, retain_changes and retain_late.
 */
#include "postgres.h"

#include <math.h>

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "stream/step/expiry.h"

/* A moment less an option's length: by the calendar, unless that could leave its range. */
TimestampTz
retain_moment_before(const Options *options, Option option, TimestampTz moment, PGFunction subtract)
{
	Datum length = options->values[option].value;
	const Interval *parts = DatumGetIntervalP(length);
	double reach =
		(fabs((double) parts->month) * 31 + fabs((double) parts->day) + 2) * USECS_PER_DAY +
		fabs((double) parts->time);

	if (moment - reach < MIN_TIMESTAMP || moment + reach >= END_TIMESTAMP)
		return time_add(moment, -option_microseconds(options, option));
	return DatumGetTimestampTz(DirectFunctionCall2(subtract, TimestampTzGetDatum(moment), length));
}

int64
retain_cutoff_in(const Stream *stream, Timing timing, const TimeUnits *units, int64 watermark)
{
	const Options *options = &stream->options;
	int64 length = option_microseconds(options, OPTION_RETAIN);
	TimestampTz wall;

	/* Its watermark is the wall clock, though the stored one moves only to close something. */
	if (timing == TIMING_PROCESSING)
		watermark = Max(watermark, units->now);

	if (!time_is_integer(units->type))
		return retain_moment_before(options, OPTION_RETAIN, watermark,
									units->type == TIME_TIMESTAMP ? timestamp_mi_interval
																  : timestamptz_mi_interval);
	if (time_units_to_wall(units, watermark, &wall))
		length = wall - retain_moment_before(options, OPTION_RETAIN, wall, timestamptz_mi_interval);
	return time_add(watermark, -time_units_span(units, length));
}

int64
retain_cutoff(const Stream *stream, const Definition *definition, int64 watermark)
{
	TimeUnits units = time_units_read(stream, definition);

	if (!option_given(&stream->options, OPTION_RETAIN))
		return TIME_MIN;
	return retain_cutoff_in(stream, definition->timing, &units, watermark);
}

/* Was a sealed window that ends here too old to retain before the step? */
bool
retain_has_expired(const Step *step, const Watermark *watermark, int64 end)
{
	return option_given(&step->stream->options, OPTION_RETAIN) &&
		   end < retain_cutoff(step->stream, step->definition, watermark->before.marks.watermark);
}
