/*
 * sliding.c
 *		Sliding windows: one around each distinct time of a key's rows.
 *
 * A slice is one instant. Its window runs from a lookback before it to a lookahead after it, both
 * ends included, so it stays in the state until no unsealed window could look back at it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"

#include "window/kind.h"

typedef struct SlidingDef
{
	WindowShape base;
	int64 lookback;
	int64 lookahead;
} SlidingDef;

static WindowShape *
sliding_define(Oid time_type, const NullableDatum *args, int nargs)
{
	SlidingDef *def = palloc0(sizeof(SlidingDef));
	TimeType type;

	/* A stream turns the spelling with a unit into the one with a time before it comes here. */
	if (time_type == TEXTOID)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("slidingwindow() with a unit is only allowed in a stream"),
				errhint("Name the time instead, as in slidingwindow(ts, '10 seconds')."));

	type = time_type_of(time_type);
	def->base.kind = &sliding_kind;
	def->base.time_type = type;
	def->base.range_type = time_of_bounds(type);
	def->lookback = time_span_argument(type, args[1], "lookback", true);
	def->lookahead = time_span_argument(type, args[2], "lookahead", true);
	def->base.immediate = def->lookahead == 0;
	return &def->base;
}

static void
sliding_place(WindowShape *base, const RowTime *row, Placement *placement)
{
	SlidingDef *def = (SlidingDef *) base;
	int64 end = time_bound_add(base->time_type, row->time, def->lookahead);

	(void) time_bound_add(base->time_type, row->time, -def->lookback);
	/* An int8range stores the integer after an inclusive end. */
	if (time_is_integer(base->time_type))
		(void) time_bound_add(base->time_type, end, 1);
	placement->pos.major = placement->from = placement->until = row->time;
}

/* The window around an instant. */
static void
sliding_window_at(const SlidingDef *def, int64 time, Window *window)
{
	window->range =
		(TimeRange){time - def->lookback, time + def->lookahead, RANGE_LB_INC | RANGE_UB_INC};
	window->emit_at = def->base.immediate ? TIME_MIN : window->range.end;
	window->seal_at = window->range.end + 1;
	window->decided_by = time;
}

/* The cursor's index is the place in the queue of the instant whose window comes next. */
static bool
sliding_next(WindowShape *base, SliceFeed *feed, Window *window)
{
	int64 *index = &feed->cursor.index;
	Slice *own;
	Slice *next;

	if (*index == feed->length)
	{
		if (feed->peek(feed) == NULL)
			return false;
		feed->push(feed);
	}

	own = feed->at(feed, (int) (*index)++);
	sliding_window_at((SlidingDef *) base, own->pos.major, window);
	window->is_new = own->is_new;
	if (window->emit_at > feed->until)
		return false;

	for (; feed->at(feed, 0)->pos.major < window->range.start; (*index)--)
		feed->pop(feed);
	while ((next = feed->peek(feed)) != NULL && next->pos.major <= window->range.end)
		feed->push(feed);
	return true;
}

static void
sliding_seal_points(WindowShape *base, const Slice *slice, int64 *least, int64 *greatest)
{
	SlidingDef *def = (SlidingDef *) base;

	*least = slice->pos.major + 1;
	*greatest = time_add(*least + def->lookahead, def->lookback);
}

static int64
sliding_reach(WindowShape *base, int64 point)
{
	SlidingDef *def = (SlidingDef *) base;

	return time_add(time_add(time_add(point, -def->lookback), -def->lookahead), -1);
}

static void
sliding_outlook(WindowShape *base, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	Window own;
	int64 least;
	int64 forget_at;

	sliding_window_at((SlidingDef *) base, slice->pos.major, &own);
	sliding_seal_points(base, slice, &least, &forget_at);

	if (marks->sealed >= forget_at)
		slice->fate = SLICE_DROP;
	outlook->next_seal = marks->sealed < own.seal_at ? own.seal_at : forget_at;
	if (marks->watermark < own.emit_at)
		outlook->next_emit = own.emit_at;
}

static int64
sliding_open_start(WindowShape *base, const Slice *slice, int64 sealed)
{
	/* No unsealed window starts earlier than this, whether it has a slice yet or not. */
	if (slice == NULL)
		return time_add(sliding_reach(base, sealed), 1);
	else
	{
		Window own;

		sliding_window_at((SlidingDef *) base, slice->pos.major, &own);
		return own.seal_at > sealed ? own.range.start : TIME_MAX;
	}
}

static Span
sliding_extent(WindowShape *base, const Slice *slice)
{
	return span_of_instant(slice->pos.major);
}

static Span
sliding_rows_needed(WindowShape *base, Span windows)
{
	SlidingDef *def = (SlidingDef *) base;
	int64 length = time_add(def->lookback, def->lookahead);

	return (Span){time_add(windows.since, -length), time_add(windows.until, length)};
}

static bool
sliding_is_settled(WindowShape *base, const Slice *slice, int64 sealed)
{
	Window own;

	sliding_window_at((SlidingDef *) base, slice->pos.major, &own);
	return own.seal_at <= sealed;
}

const WindowKind sliding_kind = {
	.name = "slidingwindow",
	.symbol = "windowing_slidingwindow",
	.query_mode = QUERY_ENGINE,
	.one_for_each_time = true,
	.has_unit_spelling = true,
	.define = sliding_define,
	.place = sliding_place,
	.next = sliding_next,
	.seal_points = sliding_seal_points,
	.reach = sliding_reach,
	.outlook = sliding_outlook,
	.open_start = sliding_open_start,
	.extent = sliding_extent,
	.rows_needed = sliding_rows_needed,
	.is_settled = sliding_is_settled,
};

PG_FUNCTION_INFO_V1(windowing_slidingwindow);

Datum
windowing_slidingwindow(PG_FUNCTION_ARGS)
{
	window_report_misplaced(&sliding_kind);
	PG_RETURN_NULL();
}
