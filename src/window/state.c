/*
 * state.c
 *		State windows: runs of a key's rows with equal state values.
 *
 * A slice is one instant, with the state of the last row to arrive for it. Once no row can come
 * before an instant, it joins the slice before it in its run, so a state that is only repeated
 * costs nothing.
 */
#include "postgres.h"

#include "fmgr.h"

#include "window/state.h"

static WindowShape *
state_define(Oid time_type, const NullableDatum *args, int nargs)
{
	WindowShape *def = palloc0(sizeof(WindowShape));

	def->kind = &state_kind;
	def->time_type = time_type_of(time_type);
	def->range_type = time_of_bounds(def->time_type);
	def->immediate = true;
	return def;
}

void
state_window_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	placement->pos.major = placement->from = placement->until = row->time;
}

/* The cursor's end is that of the run in the queue. */
static bool
state_next(WindowShape *def, SliceFeed *feed, Window *window)
{
	bool after_fresh = false;
	Slice *next;

	while (feed->length > 0)
	{
		Slice *slice = feed->at(feed, 0);

		after_fresh = slice->fresh;
		if (feed->cursor.end < feed->fixed)
			slice->fate = SLICE_DROP;
		feed->pop(feed);
	}

	if (feed->peek(feed) == NULL)
		return false;
	window->is_new = feed->peek(feed)->is_new;
	feed->push(feed);
	while ((next = feed->peek(feed)) != NULL && feed->same_state(feed, feed->at(feed, 0), next))
	{
		window->is_new &= next->is_new;
		if (next->last < feed->fixed)
			feed->absorb(feed);
		else
			feed->push(feed);
	}

	feed->cursor.end = next != NULL ? next->first : TIME_MAX;
	window->range = (TimeRange){feed->at(feed, 0)->first, feed->cursor.end,
								next != NULL ? RANGE_LB_INC : RANGE_LB_INC | RANGE_UB_INF};
	window->emit_at = next != NULL ? TIME_MIN : TIME_MAX;
	window->seal_at = time_add(feed->cursor.end, 1);
	window->decided_by = feed->cursor.end;
	window->moved = after_fresh || (next != NULL && next->fresh);
	return true;
}

static void
state_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	if (slice->first >= marks->sealed)
		outlook->next_seal = time_add(slice->first, 1);
}

int64
state_window_open_start(WindowShape *def, const Slice *slice, int64 sealed)
{
	return slice != NULL ? slice->first : sealed;
}

/* The first of the rows may have ended the run before it. */
Span
state_window_affected(WindowShape *def, Span rows)
{
	return (Span){time_add(rows.since, -1), rows.until};
}

/* The first row of the next run says where the last one ends. */
Span
state_window_rows_needed(WindowShape *def, Span windows)
{
	return (Span){windows.since, time_add(windows.until, 1)};
}

bool
state_window_joins_previous(WindowShape *def, int64 number)
{
	return true;
}

const WindowKind state_kind = {
	.name = "state_window",
	.symbol = "windowing_state_window",
	.query_mode = QUERY_ENGINE,
	.row_arguments = ROW_ARGUMENTS_STATES,
	.follows_rows = true,
	.bounds_move = true,
	.ends_at_next = true,
	.waits_for = "Each key's last window stays open until a row with another state arrives.",
	.define = state_define,
	.place = state_window_place,
	.next = state_next,
	.seal_points = window_seal_points_onward,
	.reach = window_reach_all,
	.outlook = state_outlook,
	.open_start = state_window_open_start,
	.extent = window_extent_onward,
	.affected = state_window_affected,
	.rows_needed = state_window_rows_needed,
	.is_late = window_is_late_at_once,
	.joins_previous = state_window_joins_previous,
};

PG_FUNCTION_INFO_V1(windowing_state_window);

Datum
windowing_state_window(PG_FUNCTION_ARGS)
{
	window_report_misplaced(&state_kind);
	PG_RETURN_NULL();
}
