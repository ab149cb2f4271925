/*
 * count.c
 *		Count windows: every "slide" rows of a key, its last "size" rows.
 *
 * A row is a slice of its own until no other can come before it. Then it is "placed": it gets its
 * number, and joins its neighbours between two window boundaries. A placed slice's note is the
 * number of its first row. A key's last placed slice is never dropped, as it holds the count.
 */
#include "postgres.h"

#include "fmgr.h"

#include "window/kind.h"

#define NOT_PLACED (-1)

typedef struct CountDef
{
	WindowShape base;
	int64 size;
	int64 slide;
} CountDef;

static WindowShape *
count_define(Oid time_type, const NullableDatum *args, int nargs)
{
	CountDef *def = palloc0(sizeof(CountDef));

	def->base.kind = &count_kind;
	def->base.by_arrival = !OidIsValid(time_type);
	def->base.time_type = def->base.by_arrival ? TIME_INT8 : time_type_of(time_type);
	def->base.range_type = TIME_INT8;
	def->size = time_span_argument(TIME_INT8, args[0], "size", false);
	def->slide =
		args[1].isnull ? def->size : time_span_argument(TIME_INT8, args[1], "slide", false);

	if (def->slide > def->size)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("slide must not be greater than size"),
				errhint("The order of the arguments is count_window(size, slide, order_by)."));
	if ((def->size - 1) / def->slide >= MAX_WINDOWS_OF_ROW)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a row would be in more than %d windows", MAX_WINDOWS_OF_ROW),
				errhint("Use a greater slide or a smaller size."));
	return &def->base;
}

static void
count_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	placement->pos = (SlicePos){row->time, row->arrival};
	placement->from = 1;
	placement->until = 0;
	placement->note = NOT_PLACED;
}

static bool
is_placed(const SliceFeed *feed, const Slice *slice)
{
	return slice != NULL && slice->last < feed->fixed;
}

/* The point at which a slice is placed. The least integer is a time like any other. */
static int64
placed_at(const Slice *slice)
{
	return slice->last == TIME_MAX ? TIME_MAX : slice->last + 1;
}

/* Does a window start or end just before the row with this number? */
static bool
is_boundary(const CountDef *def, int64 number)
{
	int64 phase = number % def->slide;

	return phase == 0 || phase == def->slide - def->size % def->slide;
}

/* Pops the rows before "start", which leave with the window that the queue holds now. */
static void
leave_behind(SliceFeed *feed, int64 start)
{
	WindowCursor *cursor = &feed->cursor;
	bool sealed = feed->length > 0 && cursor->index >= cursor->end &&
				  is_placed(feed, feed->at(feed, feed->length - 1));

	while (feed->length > 0 && cursor->start < start)
	{
		Slice *first = feed->at(feed, 0);

		if (sealed)
			first->fate =
				feed->length > 1 || is_placed(feed, feed->peek(feed)) ? SLICE_DROP : SLICE_SPEND;
		cursor->start += first->rows;
		feed->pop(feed);
	}
}

/*
 * The cursor's start is the number of the queue's first row, its index that of the next row, and
 * its end that of the last window.
 */
static bool
count_next(WindowShape *base, SliceFeed *feed, Window *window)
{
	CountDef *def = (CountDef *) base;
	WindowCursor *cursor = &feed->cursor;
	Slice *next = feed->peek(feed);
	int64 start;
	int64 end;

	if (!cursor->started)
	{
		if (next == NULL)
			return false;
		cursor->started = true;
		cursor->start = cursor->index = Max(next->note, 0);
		cursor->end = cursor->index - cursor->index % def->slide;
	}

	start = Max(cursor->end - (def->size - def->slide), 0);
	leave_behind(feed, start);

	/* Only a window that has a row must fit the type. */
	if (feed->length == 0 && next == NULL)
		return false;
	cursor->end = end = time_bound_add(TIME_INT8, cursor->end, def->slide);
	window->range = (TimeRange){start, end, RANGE_LB_INC};

	while (cursor->index < end && (next = feed->peek(feed)) != NULL)
	{
		int64 number = cursor->index;

		if (!is_placed(feed, next) && placed_at(next) > feed->until)
			return false;

		cursor->index += next->rows;
		if (is_placed(feed, next))
			next->note = number;
		if (is_placed(feed, next) && feed->length > 0 && !is_boundary(def, number))
			feed->absorb(feed);
		else
			feed->push(feed);
	}
	if (feed->length == 0)
		return false;

	window->emit_at = window->seal_at =
		cursor->index >= end ? placed_at(feed->at(feed, feed->length - 1)) : TIME_MAX;
	window->decided_by = feed->at(feed, feed->length - 1)->last;

	/* A row that comes in between gives new numbers to all that follow. */
	window->moved = true;
	return window->emit_at <= feed->until;
}

static void
count_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	if (slice->note == NOT_PLACED)
		outlook->next_seal = placed_at(slice);
}

/* A row more or less gives new numbers to all that follow. */
static Span
count_affected(WindowShape *def, Span rows)
{
	return (Span){rows.since, TIME_MAX};
}

static int64
count_first_number(const Slice *slice)
{
	return slice->note;
}

static bool
count_joins_previous(WindowShape *def, int64 number)
{
	return !is_boundary((CountDef *) def, number);
}

const WindowKind count_kind = {
	.name = "count_window",
	.symbol = "windowing_count_window",
	.query_mode = QUERY_ENGINE,
	.time_argument = 2,
	.follows_rows = true,
	.closes_past = "its last row",
	.waits_for = "No key has enough rows to reach the count of its next window.",
	.define = count_define,
	.place = count_place,
	.next = count_next,
	.seal_points = window_seal_points_onward,
	.reach = window_reach_all,
	.outlook = count_outlook,
	.extent = window_extent_onward,
	.affected = count_affected,
	.first_number = count_first_number,
	.is_late = window_is_late_at_once,
	.joins_previous = count_joins_previous,
};

PG_FUNCTION_INFO_V1(windowing_count_window);

Datum
windowing_count_window(PG_FUNCTION_ARGS)
{
	window_report_misplaced(&count_kind);
	PG_RETURN_NULL();
}
