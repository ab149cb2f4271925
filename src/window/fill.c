/*
 * fill.c
 *		Tumbling windows, and the empty ones that follow each for a while.
 *
 * A slice is a window, as in tumble. It also stands for the empty windows after it, so a stream keeps it,
 * spent, until those are sealed or a later slice is.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compat.h"
#include "window/grid.h"

#define MOST_DAYS_IN_MONTH 31
#define LEAST_DAYS_IN_MONTH 28

typedef struct Fill
{
	Grid grid;

	/* fill_for. If the size is whole days or months, these two go by the calendar. */
	int64 months;
	int64 days;
	int64 rest;
	int64 longest; /* that all three can come to */
} Fill;

PG_FUNCTION_INFO_V1(windowing_tumble_fill);

static void
fill_read_length(Fill *fill, NullableDatum argument)
{
	TimeType type = fill->grid.def.time_type;
	Length size = fill->grid.size;
	Interval parts;

	if (argument.isnull || time_is_integer(type) ||
		INTERVAL_NOT_FINITE(DatumGetIntervalP(argument.value)))
	{
		fill->longest = fill->rest = time_span_argument(type, argument, "fill_for", true);
		return;
	}

	parts = *DatumGetIntervalP(argument.value);
	fill->months = parts.month;
	if (parts.month > 0 && !size.in_months && size.count % USECS_PER_DAY != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("fill_for can only be in months if size is in whole days or months"),
				errdetail("Months have no fixed length."), errhint("Give fill_for in days."));
	if (parts.month < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("fill_for must not be negative"), errhint("Give a positive length."));

	parts.month = 0;
	fill->rest =
		time_span_argument(type, (NullableDatum){IntervalPGetDatum(&parts)}, "fill_for", true);
	if (size.in_months || size.count % USECS_PER_DAY == 0)
		fill->days = fill->rest / USECS_PER_DAY;

	/* The two days allow for any change of the clocks. */
	if (pg_mul_s64_overflow(fill->months * MOST_DAYS_IN_MONTH + 2, USECS_PER_DAY, &fill->longest))
		fill->longest = TIME_MAX;
	fill->longest =
		fill->months + fill->days > 0 ? time_add(fill->longest, fill->rest) : fill->rest;
	fill->rest -= fill->days * USECS_PER_DAY;
}

static double
fill_count_windows(const Fill *fill)
{
	Length size = fill->grid.size;
	double rest = (double) fill->days * USECS_PER_DAY + (double) fill->rest;

	if (size.in_months)
		return ((double) fill->months + rest / USECS_PER_DAY / LEAST_DAYS_IN_MONTH) /
			   (double) size.count;
	return ((double) fill->months * MOST_DAYS_IN_MONTH * USECS_PER_DAY + rest) /
		   (double) size.count;
}

static WindowShape *
fill_define(Oid time_type, const NullableDatum *args, int nargs)
{
	TimeType type = time_type_of(time_type);
	Length size = grid_length_argument(type, args[1], "size");
	Fill *fill = palloc0(sizeof(Fill));

	fill->grid = *grid_create(&fill_kind, type, size, size, false, args + 3, nargs - 3);
	fill_read_length(fill, args[2]);
	if (fill_count_windows(fill) > MAX_WINDOWS_OF_ROW)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a row would be followed by more than %d empty windows", MAX_WINDOWS_OF_ROW),
				errhint("Use a longer size or a shorter fill_for."));
	return &fill->grid.def;
}

/* Goes on from a boundary by months or days, to the time of day at which windows start. */
static int64
fill_add_on_calendar(Fill *fill, int64 time, Length length)
{
	Grid *grid = &fill->grid;
	int64 clock = grid->size.in_months ? grid->starts.clock : grid->starts.phase;
	Calendar calendar;
	int64 local;

	if (length.count == 0 || !IS_VALID_TIMESTAMP(time))
		return time;
	local = time + zone_period(&grid->zone, time).offset;
	calendar_init(&calendar, length,
				  local - calendar_mod(local - calendar_mod(clock, USECS_PER_DAY), USECS_PER_DAY));
	return calendar_boundary(&calendar, &grid->zone, time, 1);
}

/* The end of the last window that there is because of one that ends here. */
static int64
fill_last_end(Fill *fill, int64 end)
{
	int64 greatest = time_greatest(fill->grid.def.range_type);
	int64 limit =
		fill_add_on_calendar(fill, end, (Length){.in_months = true, .count = fill->months});
	const GridSlice *last;

	limit = fill_add_on_calendar(fill, limit, (Length){.count = fill->days * USECS_PER_DAY});
	limit = Min(time_add(limit, fill->rest), greatest);
	if (limit <= end)
		return end;

	/* Windows that the type cannot hold are left out. */
	last = grid_slice_at(&fill->grid, limit - 1);
	return last->fits ? last->first.end : last->first.start;
}

static GridWindow
fill_own_window(Fill *fill, const Slice *slice)
{
	return grid_slice_at(&fill->grid, slice->pos.major)->first;
}

/* The next empty window that is wanted, if there is one before the next slice. */
static bool
fill_next_empty(Fill *fill, SliceFeed *feed, const Slice *next, GridWindow *window)
{
	int64 until = Min(feed->cursor.index, next != NULL ? next->pos.major : TIME_MAX);
	int64 from = Max(feed->cursor.end, feed->after);

	if (!feed->cursor.started || from >= until)
		return false;
	*window = grid_slice_at(&fill->grid, from)->first;
	return window->start <= feed->begun;
}

/*
 * The cursor has the end of the last window and, as its index, that of the last empty one that is to
 * follow. Its start is the time of a row that calls for those.
 */
static bool
fill_next(WindowShape *def, SliceFeed *feed, Window *window)
{
	Fill *fill = (Fill *) def;
	WindowCursor *cursor = &feed->cursor;
	GridWindow bounds;

	for (;;)
	{
		const Slice *next = feed->peek(feed);

		CHECK_FOR_INTERRUPTS();
		if (feed->length > 0 && next != NULL && fill_own_window(fill, next).end <= feed->fixed)
			feed->at(feed, 0)->fate = SLICE_DROP;
		slice_feed_clear(feed);
		if (fill_next_empty(fill, feed, next, &bounds))
			break;
		if (next == NULL || (bounds = fill_own_window(fill, next)).end > feed->until)
			return false;

		*cursor = (WindowCursor){.started = true,
								 .start = next->first,
								 .end = bounds.end,
								 .index = fill_last_end(fill, bounds.end),
								 .moved = next->fresh};
		feed->push(feed);
		if (!next->spent && bounds.end > feed->after)
			break;
	}

	cursor->end = bounds.end;
	*window = (Window){.range = {bounds.start, bounds.end, RANGE_LB_INC},
					   .emit_at = bounds.end,
					   .seal_at = bounds.end,
					   .decided_by = cursor->start,
					   .moved = cursor->moved};
	return bounds.end <= feed->until;
}

static void
fill_seal_points(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest)
{
	*least = fill_own_window((Fill *) def, slice).end;
	*greatest = fill_last_end((Fill *) def, *least);
}

static int64
fill_reach(WindowShape *def, int64 point)
{
	int64 end = time_add(grid_reach(def, point), -((Fill *) def)->longest);

	return end <= time_least(def->range_type) ? TIME_MIN : grid_reach(def, end);
}

/* The first of a slice's windows that ends after a mark. Both bounds are TIME_MAX if none does. */
static GridWindow
fill_first_after(Fill *fill, const Slice *slice, int64 mark)
{
	GridWindow own = fill_own_window(fill, slice);

	if (mark < own.end)
		return own;
	if (mark >= fill_last_end(fill, own.end))
		return (GridWindow){TIME_MAX, TIME_MAX};
	return grid_slice_at(&fill->grid, mark)->first;
}

static void
fill_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	Fill *fill = (Fill *) def;
	GridWindow unsealed = fill_first_after(fill, slice, marks->sealed);

	if (slice->fate == SLICE_DROP || unsealed.start == TIME_MAX)
	{
		slice->fate = SLICE_DROP;
		return;
	}
	if (unsealed.start > slice->pos.major)
		slice->fate = SLICE_SPEND;
	outlook->next_emit = fill_first_after(fill, slice, marks->watermark).end;
	outlook->next_seal = unsealed.end;
}

static int64
fill_open_start(WindowShape *def, const Slice *slice, int64 sealed)
{
	return slice != NULL ? fill_first_after((Fill *) def, slice, sealed).start
						 : grid_open_start(def, NULL, sealed);
}

/* The empty windows after a row's own do not keep it from being late. */
static bool
fill_is_late(WindowShape *def, const RowTime *row, const Slice *before, int64 sealed)
{
	return grid_slice_of_row((Grid *) def, row->time)->first.end <= sealed;
}

const WindowKind fill_kind = {
	.name = "tumble_fill",
	.symbol = "windowing_tumble_fill",
	.query_mode = QUERY_ENGINE,
	.on_grid = true,
	.fills = true,
	.define = fill_define,
	.place = grid_place,
	.next = fill_next,
	.seal_points = fill_seal_points,
	.reach = fill_reach,
	.outlook = fill_outlook,
	.open_start = fill_open_start,
	.extent = grid_extent,
	.rows_needed = grid_rows_needed,
	.is_late = fill_is_late,
	.slice_width = grid_slice_width,
};

/* tumble_fill(ts, size, fill_for, time_zone, origin). The planner replaces each call that is in its place. */
Datum
windowing_tumble_fill(PG_FUNCTION_ARGS)
{
	window_report_misplaced(&fill_kind);
	PG_RETURN_NULL();
}
