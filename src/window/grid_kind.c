/*
 * grid_kind.c
 *		The engine's callbacks for tumble, hop and cumulate.
 *
 * A slice's position is its start, and a window is emitted and sealed at its end. No row is placed
 * in a window that the type cannot hold, so a window with a saturated bound is always empty.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "window/grid.h"

void
grid_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	const GridSlice *slice = grid_slice_of_row((Grid *) def, row->time);

	placement->pos.major = slice->from;
	placement->from = slice->from;
	placement->until = slice->until;
}

/*
 * Drops the slices before a window, and moves on from it to the first window that has a slice.
 * Returns false if there is none.
 */
static bool
grid_seek(Grid *grid, SliceFeed *feed, GridWindow *window)
{
	const Slice *slice;

	while (feed->length > 0 && feed->at(feed, 0)->pos.major < window->start)
		feed->pop(feed);
	if (feed->length > 0)
		return true;

	while ((slice = feed->peek(feed)) != NULL && slice->pos.major < window->start)
	{
		CHECK_FOR_INTERRUPTS();
		feed->push(feed);
		feed->pop(feed);
	}
	if (slice == NULL)
		return false;

	if (slice->pos.major >= window->end)
		*window = grid_slice_at(grid, slice->pos.major)->first;
	return true;
}

bool
grid_next(WindowShape *def, SliceFeed *feed, Window *window)
{
	Grid *grid = (Grid *) def;
	GridWindow bounds = {feed->cursor.start, feed->cursor.end};
	const Slice *slice;

	if (feed->cursor.started)
	{
		if (bounds.end == TIME_MAX)
			return false;
		grid_advance(grid, &bounds);
	}
	else
	{
		slice = feed->peek(feed);
		if (slice == NULL || feed->after == TIME_MAX)
			return false;
		bounds = grid_slice_at(grid, Max(slice->pos.major, feed->after))->first;
	}

	if (bounds.end > feed->until || !grid_seek(grid, feed, &bounds) || bounds.end > feed->until)
		return false;

	while ((slice = feed->peek(feed)) != NULL && slice->pos.major < bounds.end)
	{
		CHECK_FOR_INTERRUPTS();
		feed->push(feed);
	}

	feed->cursor = (WindowCursor){.started = true, .start = bounds.start, .end = bounds.end};
	*window = (Window){.range = {bounds.start, bounds.end, RANGE_LB_INC},
					   .emit_at = bounds.end,
					   .seal_at = bounds.end,
					   .decided_by = feed->at(feed, 0)->first};
	return true;
}

void
grid_seal_points(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest)
{
	const GridSlice *windows = grid_slice_at((Grid *) def, slice->pos.major);

	*least = windows->first.end;
	*greatest = windows->last.end;
}

/* The start of the first window that ends at or after the point. */
int64
grid_reach(WindowShape *def, int64 point)
{
	return point == TIME_MIN ? TIME_MIN : grid_slice_at((Grid *) def, point - 1)->first.start;
}

/* The first of a slice's windows that ends after a mark. Both bounds are TIME_MAX if none does. */
static GridWindow
grid_first_after(Grid *grid, const Slice *slice, int64 mark)
{
	const GridSlice *windows = grid_slice_at(grid, slice->pos.major);

	if (mark >= windows->last.end)
		return (GridWindow){TIME_MAX, TIME_MAX};
	return mark < windows->first.end ? windows->first : grid_slice_at(grid, mark)->first;
}

void
grid_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	Grid *grid = (Grid *) def;

	if (grid_slice_at(grid, slice->pos.major)->last.end <= marks->sealed)
	{
		slice->fate = SLICE_DROP;
		return;
	}
	outlook->next_emit = grid_first_after(grid, slice, marks->watermark).end;
	outlook->next_seal = grid_first_after(grid, slice, marks->sealed).end;
}

int64
grid_open_start(WindowShape *def, const Slice *slice, int64 sealed)
{
	Grid *grid = (Grid *) def;

	if (slice != NULL)
		return grid_first_after(grid, slice, sealed).start;
	if (sealed == TIME_MIN || sealed == TIME_MAX)
		return sealed;
	return grid_slice_at(grid, sealed)->first.start;
}

Span
grid_extent(WindowShape *def, const Slice *slice)
{
	const GridSlice *times = grid_slice_at((Grid *) def, slice->pos.major);

	return (Span){times->from, time_add(times->until, 1)};
}

Span
grid_rows_needed(WindowShape *def, Span windows)
{
	TimeType type = time_of_bounds(def->time_type);
	Span rows = windows;

	if (windows.since > time_least(type) && windows.since < time_greatest(type))
		rows.since = grid_slice_at((Grid *) def, windows.since)->first.start;
	if (windows.until > time_least(type) && windows.until < time_greatest(type))
		rows.until = grid_slice_at((Grid *) def, windows.until - 1)->last.end;
	return rows;
}

double
grid_slice_width(WindowShape *def)
{
	const GridSlice *slice = grid_slice_at((Grid *) def, 0);

	return (double) slice->until - (double) slice->from + 1;
}

bool
grid_is_settled(WindowShape *def, const Slice *slice, int64 sealed)
{
	return grid_slice_at((Grid *) def, slice->pos.major)->first.end <= sealed;
}
