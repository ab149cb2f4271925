/*
 * heartbeat.c
 *		The windows of a recording that watches for silence: runs, and the silences between them.
 *
 * These are state windows whose first state value is silent_after, or NULL for a row after which silence
 * does not count. A run also ends that long after its last row, if the key's next row is later still; or, if
 * there is none, once the recording's clock has passed that time. A second window then lasts until that next
 * row. It has the same slices as the run, and so the same state values. A query tells it by its start, which
 * is after all its rows.
 *
 * A slice's note is its silent_after, or 0. A slice that a recomputation has made from a stored span may
 * reach past the start of the next.
 */
#include "postgres.h"

#include "fmgr.h"

#include "window/state.h"

static WindowShape *
heartbeat_define(Oid time_type, const NullableDatum *args, int nargs)
{
	WindowShape *def = state_kind.define(time_type, args, nargs);

	def->kind = &heartbeat_kind;
	return def;
}

static int64
silent_after(WindowShape *def, NullableDatum value)
{
	return value.isnull ? 0 : time_span_argument(def->time_type, value, "silent_after", false);
}

/* A row that is known only by its time has no arguments. */
static void
heartbeat_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	state_window_place(def, row, placement);
	if (row->arguments != NULL)
		placement->note = silent_after(def, (NullableDatum){row->arguments[0], row->isnull[0]});
}

/* When silence begins after a row, or TIME_MAX. */
static int64
silence_after_row(WindowShape *def, int64 time, int64 patience)
{
	int64 begins = time_add(time, patience);

	return patience == 0 || begins >= time_greatest(def->range_type) ? TIME_MAX : begins;
}

static void
describe(SliceFeed *feed, Window *window, int64 start, int64 end)
{
	feed->cursor.end = end;
	window->range =
		(TimeRange){start, end, end != TIME_MAX ? RANGE_LB_INC : RANGE_LB_INC | RANGE_UB_INF};
	window->emit_at = end != TIME_MAX ? TIME_MIN : TIME_MAX;
	window->seal_at = time_add(end, 1);
	window->decided_by = end;

	/* The clock moves bounds that no fresh slice is near. */
	window->moved = true;
}

static int64
next_row(SliceFeed *feed)
{
	const Slice *next = feed->peek(feed);

	return next != NULL ? next->first : TIME_MAX;
}

/* Queues the next run, and returns its end. The cursor's start is the key's last row so far. */
static int64
queue_run(WindowShape *def, SliceFeed *feed, Window *window)
{
	WindowCursor *cursor = &feed->cursor;
	int64 patience = silent_after(def, feed->first_state(feed, feed->peek(feed)));

	for (;;)
	{
		Slice *slice = feed->peek(feed);
		int64 silence;

		slice->note = patience;
		cursor->start = cursor->started ? Max(cursor->start, slice->last) : slice->last;
		cursor->started = true;
		if (feed->length > 0 && slice->last < feed->fixed)
			feed->absorb(feed);
		else
			feed->push(feed);

		silence = silence_after_row(def, cursor->start, patience);
		if (feed->peek(feed) == NULL && silence >= feed->clock)
		{
			window->alarm_at = time_add(silence, 1);
			return TIME_MAX;
		}
		cursor->index = silence < next_row(feed);
		if (cursor->index)
			return silence;
		if (feed->peek(feed) == NULL ||
			!feed->same_state(feed, feed->at(feed, 0), feed->peek(feed)))
			return next_row(feed);
	}
}

/* The cursor's end is that of the last window, and its index says whether a silence follows that. */
static bool
heartbeat_next(WindowShape *def, SliceFeed *feed, Window *window)
{
	int64 end;

	window->alarm_at = TIME_MAX;
	if (feed->cursor.index)
	{
		feed->cursor.index = false;
		describe(feed, window, feed->cursor.end, next_row(feed));
		return true;
	}

	for (; feed->length > 0; feed->pop(feed))
	{
		if (feed->cursor.end < feed->fixed)
			feed->at(feed, 0)->fate = SLICE_DROP;
	}
	if (feed->peek(feed) == NULL)
		return false;
	end = queue_run(def, feed, window);
	describe(feed, window, feed->at(feed, 0)->first, end);
	return true;
}

/* A slice may end the window before it, and its own run may end in silence. */
static void
heartbeat_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	int64 silence = silence_after_row(def, slice->last, slice->note);

	if (silence >= marks->sealed)
		outlook->next_seal = time_add(silence, 1);
	state_kind.outlook(def, slice, marks, outlook);
}

/* The cursor's start is the time of the row before. If that has the same state, it has the same note. */
static bool
heartbeat_continues(WindowShape *def, WindowCursor *cursor, int64 time, int64 *note)
{
	bool joins = cursor->started && time <= silence_after_row(def, cursor->start, *note);

	*cursor = (WindowCursor){.started = true, .start = time};
	return joins;
}

const WindowKind heartbeat_kind = {
	.name = "heartbeat_window",
	.symbol = "windowing_heartbeat_window",
	.query_mode = QUERY_ENGINE,
	.row_arguments = ROW_ARGUMENTS_STATES,
	.follows_rows = true,
	.bounds_move = true,
	.ends_at_next = true,
	.falls_silent = true,
	.waits_for = "Each key's last window stays open until a row with another state arrives.",
	.define = heartbeat_define,
	.place = heartbeat_place,
	.next = heartbeat_next,
	.seal_points = window_seal_points_onward,
	.reach = window_reach_all,
	.outlook = heartbeat_outlook,
	.open_start = state_window_open_start,
	.extent = window_extent_onward,
	.affected = state_window_affected,
	.rows_needed = state_window_rows_needed,
	.is_late = window_is_late_at_once,
	.joins_previous = state_window_joins_previous,
	.continues = heartbeat_continues,
};

PG_FUNCTION_INFO_V1(windowing_heartbeat_window);

Datum
windowing_heartbeat_window(PG_FUNCTION_ARGS)
{
	window_report_misplaced(&heartbeat_kind);
	PG_RETURN_NULL();
}
