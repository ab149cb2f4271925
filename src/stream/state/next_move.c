/*
 * next_move.c
 *		Foresees when the wall clock alone will move a watermark, so that the worker can sleep until then.
 *
 * It follows the rules of watermark.c. To be early costs only a pass that finds nothing to do.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "stream/catalog/sources.h"
#include "stream/state/next_move.h"
#include "stream/state/state_table.h"
#include "stream/state/watermark.h"

/* When idle_timeout runs out after a time, unless the pass has seen that it has. */
static TimestampTz
timeout_after(TimestampTz time, int64 timeout, TimestampTz judged_at)
{
	TimestampTz end = time_add(time, timeout);

	return time != DT_NOBEGIN && end >= judged_at ? end : DT_NOEND;
}

static int64
least_due(const Stream *stream, Snapshot snapshot)
{
	int64 own = state_least_due(stream, state_own_due(stream), snapshot);
	int64 below = state_least_due_downstream(stream, snapshot);

	return Min(own, below);
}

static TimestampTz
next_idle_move(const Stream *stream, const Definition *definition, TimestampTz judged_at,
			   Snapshot snapshot)
{
	const Progress *progress = &stream->progress;
	TimeUnits units = time_units_read(stream, definition);
	int64 timeout = option_microseconds(&stream->options, OPTION_IDLE_TIMEOUT);
	TimestampTz idle_at = time_add(progress->clock.last_row_at, timeout);
	TimestampTz closes_at =
		watermarks_run_on_to(&units, &progress->clock, least_due(stream, snapshot));
	TimestampTz next = Max(idle_at, closes_at);

	/* A stream that has had only rows beyond max_future then goes by the wall clock. */
	if (progress->clock.greatest == TIME_MIN)
		next = timeout_after(progress->timely_at, timeout, judged_at);
	for (int i = 0; stream->nsources > 1 && i < stream->nsources; i++)
		next = Min(
			next, timeout_after(stream->sources[i].progress.clock.last_row_at, timeout, judged_at));
	if (stream->watermark_columns != NIL)
	{
		TimestampTz value = watermark_set_first_wake(stream, snapshot);

		next = Min(next, value);
	}
	return next;
}

/*
 * Call it at the end of a pass that began at "judged_at". Returns DT_NOEND for never. A time that has passed
 * means that something else holds the watermark back.
 */
TimestampTz
watermarks_next_move(const Stream *stream, const Definition *definition, TimestampTz judged_at)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TimestampTz next = DT_NOEND;

	if (definition->timing == TIMING_PROCESSING)
		next = least_due(stream, snapshot);
	else if (definition->timing == TIMING_EVENT &&
			 option_given(&stream->options, OPTION_IDLE_TIMEOUT))
		next = next_idle_move(stream, definition, judged_at, snapshot);
	else if (stream->watermark_columns != NIL)
		next = watermark_set_first_wake(stream, snapshot);
	UnregisterSnapshot(snapshot);
	return next;
}
