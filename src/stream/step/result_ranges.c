/*
 * result_ranges.c
 *		Finds the windows that a key has in the result table, by its index.
 */
#include "postgres.h"

#include "stream/step/result_writer.h"

struct ResultRanges
{
	WindowShape *shape;
	int column; /* of the window, in the table */
	Cursor *forward;
	Cursor *backward;
};

/* For windows whose bounds are times. It sees the table as the step's snapshot does. */
ResultRanges *
result_ranges_open(const Step *step)
{
	ResultRanges *ranges = palloc(sizeof(ResultRanges));

	*ranges = (ResultRanges){step->shape, result_place_of(step, step->definition->window_column),
							 result_cursor_open(step, true, false),
							 result_cursor_open(step, false, true)};
	return ranges;
}

/* No window that starts at a time sorts before the one that has only that instant. */
static void
seek(const ResultRanges *ranges, Cursor *cursor, Key key, int64 time)
{
	int nkeys = cursor->nconditions - 1;
	int64 start = span_of_instant(time).since;
	TimeRange instant = {start, start, RANGE_LB_INC | RANGE_UB_INC};

	for (int i = 0; i < nkeys; i++)
		cursor_set(cursor, i, key.values[i], key.isnull[i]);
	cursor_set(cursor, nkeys, time_range_make(ranges->shape->range_type, &instant), false);
	cursor_start(cursor);
}

static bool
next_range(const ResultRanges *ranges, Cursor *cursor, ScanDirection direction, TimeRange *range)
{
	while (cursor_next(cursor, direction))
	{
		if (time_range_read(cursor->row->tts_values[ranges->column], range))
			return true;
	}
	return false;
}

/* The key's first window that starts at or after a time. */
bool
result_ranges_from(ResultRanges *ranges, Key key, int64 time, TimeRange *range)
{
	seek(ranges, ranges->forward, key, time);
	return next_range(ranges, ranges->forward, ForwardScanDirection, range);
}

/* The key's last window that starts before a time. */
bool
result_ranges_before(ResultRanges *ranges, Key key, int64 time, TimeRange *range)
{
	seek(ranges, ranges->backward, key, time);
	while (next_range(ranges, ranges->backward, BackwardScanDirection, range))
	{
		if (range->start < time)
			return true;
	}
	return false;
}

/* If bounds move: the first time at which a row would join none of the key's sealed results. */
int64
result_ranges_sealed_until(ResultRanges *ranges, Key key, int64 sealed)
{
	WindowShape *shape = ranges->shape;
	TimeRange range;

	seek(ranges, ranges->backward, key, sealed);
	while (next_range(ranges, ranges->backward, BackwardScanDirection, &range))
	{
		if (window_seal_point(shape, &range) <= sealed)
			return window_is_chained(shape->kind) ? shape->kind->joins_until(shape, &range)
												  : window_times(shape, &range).until;
	}
	return TIME_MIN;
}

void
result_ranges_close(ResultRanges *ranges)
{
	result_cursor_close(ranges->forward);
	result_cursor_close(ranges->backward);
}
