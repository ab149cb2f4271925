/*
 * time_units.c
 *		Converts between the wall clock and a stream's time, whatever its type.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "bucket/conversion.h"
#include "stream/definition/time_units.h"

/* From the Unix epoch to PostgreSQL's, in microseconds. */
#define EPOCH_SHIFT ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY)

/* A duration in the stream's units. It is rounded up, so that no one waits less than they asked. */
int64
time_units_span(const TimeUnits *units, int64 microseconds)
{
	return microseconds / units->tick + (microseconds % units->tick > 0);
}

static int64
from_wall(const TimeUnits *units, TimestampTz wall)
{
	int64 since_epoch = time_add(wall, EPOCH_SHIFT);

	if (units->type == TIME_TIMESTAMPTZ || TIMESTAMP_NOT_FINITE(wall))
		return wall;
	if (units->type == TIME_TIMESTAMP)
		return zone_to_local(units->zone, wall);
	return since_epoch / units->tick - (since_epoch % units->tick < 0);
}

/* Returns false if the time stands for no moment that a timestamptz can hold. */
bool
time_units_to_wall(const TimeUnits *units, int64 time, TimestampTz *wall)
{
	*wall = time;
	if (!units->has_clock ||
		(time_is_integer(units->type) && (pg_mul_s64_overflow(time, units->tick, wall) ||
										  pg_sub_s64_overflow(*wall, EPOCH_SHIFT, wall))) ||
		!IS_VALID_TIMESTAMP(*wall))
		return false;
	if (units->type == TIME_TIMESTAMP)
		*wall = zone_to_instant(units->zone, time);
	return IS_VALID_TIMESTAMP(*wall);
}

TimeUnits
time_units_read(const Stream *stream, const Definition *definition)
{
	const Options *options = &stream->options;
	TimeUnits units = {.type = time_of_bounds(definition->shape->time_type),
					   .tick = 1,
					   .has_clock = true,
					   .purge_after = TIME_MAX,
					   .max_past = TIME_MAX,
					   .wall = GetCurrentTimestamp(),
					   .furthest = TIME_MAX,
					   .cap = TIME_MAX};

	if (units.type == TIME_TIMESTAMP)
		units.zone = definition->clock != NULL ? definition->clock : conversion_session_zone();
	if (time_is_integer(units.type))
	{
		units.has_clock = option_given(options, OPTION_TIME_UNIT);
		units.tick =
			units.has_clock ? option_microseconds(options, OPTION_TIME_UNIT) : USECS_PER_SEC;
	}
	if (units.has_clock)
		units.now = from_wall(&units, units.wall);
	if (definition->timing != TIMING_EVENT)
		return units;

	units.delay = time_units_span(&units, option_microseconds(options, OPTION_WATERMARK_DELAY));
	if (option_given(options, OPTION_PURGE_AFTER))
		units.purge_after =
			time_units_span(&units, option_microseconds(options, OPTION_PURGE_AFTER));
	if (units.has_clock && option_given(options, OPTION_MAX_PAST))
		units.max_past = time_units_span(&units, option_microseconds(options, OPTION_MAX_PAST));
	if (!window_numbers_rows(definition->shape->kind))
		units.lateness =
			time_units_span(&units, option_microseconds(options, OPTION_ALLOWED_LATENESS));
	if (units.has_clock && option_given(options, OPTION_MAX_FUTURE))
	{
		units.cap = units.now;
		units.furthest = time_add(
			units.now, time_units_span(&units, option_microseconds(options, OPTION_MAX_FUTURE)));
	}
	return units;
}

/*
 * The least time that is not max_past behind the greatest one. Without max_future that may itself come
 * from a wrong clock, and must not make all others seem so.
 */
int64
time_units_earliest(const TimeUnits *units, int64 greatest)
{
	if (units->max_past == TIME_MAX || greatest == TIME_MIN)
		return TIME_MIN;
	return time_add(Min(greatest, units->now), 1 - units->max_past);
}

static int64
read_literal(const TimeUnits *units, char *text)
{
	Oid input;
	Oid parameter;

	/* Integers have no such words, but the calls that take a time do. */
	if (pg_strcasecmp(text, "infinity") == 0 || pg_strcasecmp(text, "+infinity") == 0)
		return TIME_MAX;
	if (pg_strcasecmp(text, "-infinity") == 0)
		return TIME_MIN;
	getTypeInputInfo(time_bound_type(units->type), &input, &parameter);
	return DatumGetInt64(OidInputFunctionCall(input, text, parameter, -1));
}

/*
 * Reads an argument of type "any" as one of the stream's times. Returns false if it is NULL.
 * An infinite time is TIME_MIN or TIME_MAX.
 */
bool
time_units_argument(const TimeUnits *units, FunctionCallInfo fcinfo, int argument, int64 *time)
{
	Oid typid = get_fn_expr_argtype(fcinfo->flinfo, argument);
	Datum value = PG_GETARG_DATUM(argument);
	TimeType type;

	if (PG_ARGISNULL(argument))
		return false;
	if (typid == UNKNOWNOID || typid == TEXTOID || typid == VARCHAROID)
	{
		*time = read_literal(units, typid == UNKNOWNOID ? DatumGetCString(value)
														: TextDatumGetCString(value));
		return true;
	}

	type = time_type_of(typid);
	if (!time_from_datum(type, value, time) || time_of_bounds(type) == units->type)
		return true;
	if (time_is_integer(type) || !units->has_clock)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a value of type %s is not a time of this stream", format_type_be(typid)),
				errhint("Give a value of type %s.", format_type_be(time_bound_type(units->type))));

	if (type != TIME_TIMESTAMPTZ)
		*time = DatumGetTimestampTz(
			DirectFunctionCall1(timestamp_timestamptz, TimestampGetDatum(*time)));
	*time = from_wall(units, *time);
	return true;
}
