/*
 * waits.c
 *		A roll-up's open_after and close_after, as arguments and in the units of its spans.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "rollup/level.h"
#include "rollup/sqltext.h"
#include "stream/catalog/stream.h"
#include "window/timetype.h"

/* Over a thousand years, and far from overflow. */
#define LONGEST_WAIT (INT64CONST(1) << 55)

/* How many of its longer duration a level with both first looks back. */
#define FIRST_LOOK_BACK 4

/* NULL if it is zero. */
Interval *
waits_argument(NullableDatum value, const char *name)
{
	int64 length = time_span_argument(TIME_TIMESTAMP, value, name, true);

	if (length > LONGEST_WAIT)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s is out of range", name),
				errhint("Give a length such as '5 minutes', or '0' for none."));
	return length == 0 ? NULL : DatumGetIntervalP(value.value);
}

/* The microseconds in one unit of a recording's time. */
int64
waits_unit(const SpanTable *spans, const Stream *stream)
{
	if (spans->during->type != INT8RANGEOID)
		return 1;
	return option_given(&stream->options, OPTION_TIME_UNIT)
			   ? option_microseconds(&stream->options, OPTION_TIME_UNIT)
			   : USECS_PER_SEC;
}

/* Sets the unit of a level whose durations have been given. Only the recording's stream knows it. */
void
waits_find_unit(Level *level)
{
	const Stream *stream;

	level->unit = 1;
	if (!waits_any(level))
		return;
	stream = catalog_read(level->spans->table, NULL);
	if (stream == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("\"%s\" has no clock", sql_relation_label(level->spans->table)),
				errdetail("It is no longer the result of a stream."),
				errhint("Leave out open_after and close_after."));
	level->unit = waits_unit(level->spans, stream);
}

bool
waits_any(const Level *level)
{
	return level->open_after != NULL || level->close_after != NULL;
}

/* One of a roll-up's durations in the units of its spans. Nothing lasts for a part of a unit. */
int64
waits_length(const Level *level, const Interval *wait)
{
	int64 length;

	if (wait == NULL)
		return 0;
	length =
		time_span_argument(TIME_TIMESTAMP, (NullableDatum){PointerGetDatum(wait)}, "a wait", true);
	length = Min(length, LONGEST_WAIT);
	return length / level->unit + (length % level->unit > 0);
}

/*
 * How far around a time the roll-ups from "top" down to this height must see their children, to
 * tell their windows at that time. Ahead, that is always enough. Back, it may not be for a level
 * with both durations, since stretches and breaks that are too short can alternate for ever.
 */
Margin
waits_margin(const Level *top, int height)
{
	Margin margin = {0};

	for (const Level *level = top; level->height >= Max(height, 1); level = level->child)
	{
		int64 opening = waits_length(level, level->open_after);
		int64 closing = waits_length(level, level->close_after);
		int64 longer = Max(opening, closing);

		margin.ahead = time_add(margin.ahead, longer);
		margin.back =
			time_add(margin.back, opening > 0 && closing > 0 ? FIRST_LOOK_BACK * longer : longer);
	}
	return margin;
}

/* A change of the spans at some time alters this level's windows at most this much earlier. */
int64
rollup_reach(const Level *level)
{
	return waits_margin(level, 1).ahead;
}

/*
 * From when a level's lack of a window counts as evidence, given the horizon of its spans. Just after that
 * horizon a stretch or a break may be the end of a longer one.
 */
int64
rollup_horizon(const Level *level, int64 horizon)
{
	return horizon == TIME_MIN ? TIME_MIN : time_add(horizon, waits_margin(level, 1).back);
}
