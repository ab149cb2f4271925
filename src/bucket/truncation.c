/*
 * truncation.c
 *		The groups that date_trunc() makes of a timestamptz, as windows.
 *
 * They are tumble's, but for some changes of the clock:
 *
 * - A day, or a longer unit, is all the instants that have its local dates. If the clock is put back
 *   across midnight, as from 00:01 to 23:01, the old day is resumed after the new one has begun. A window
 *   runs from its first instant to its last, so those two overlap, though each row is in only one.
 * - A shorter unit is counted on the offset that each instant has. A change by a part of the unit, such as
 *   half an hour, therefore ends a window. Any other change does not.
 *
 * A window is its own slice, whose position is its start. No SQL function makes these windows, so the
 * kind is not in kind.c's list: bucket.c creates them.
 */
#include "postgres.h"

#include "bucket/truncation.h"

/* No change of a clock has been as large. */
#define MAX_CHANGE (2 * USECS_PER_DAY)

/* A window, and some instants around a time that are all in it. */
typedef struct Piece
{
	Span instants;
	Span window; /* a bound that a timestamp cannot hold is TIME_MIN or TIME_MAX */
} Piece;

typedef struct Truncation
{
	WindowShape def;
	Piece recent[2]; /* rows a little out of order alternate between two windows */
	int victim;
	Calendar calendar;
	Zone zone;
	Zone unchanging; /* for arithmetic on local times */
} Truncation;

static ZonePeriod
period_near(Truncation *truncation, int64 time)
{
	return zone_period(&truncation->zone, Max(MIN_TIMESTAMP, Min(time, END_TIMESTAMP - 1)));
}

/* The instants of a period at which the clock shows a time in a span. */
static Span
instants_showing(ZonePeriod period, Span local)
{
	return span_intersection(
		(Span){period.start, period.end},
		(Span){time_add(local.since, -period.offset), time_add(local.until, -period.offset)});
}

static Piece
piece_of_days(Truncation *truncation, int64 time, ZonePeriod own)
{
	int64 local = Max(MIN_TIMESTAMP, Min(time + own.offset, END_TIMESTAMP - 1));
	Span days = {calendar_boundary(&truncation->calendar, &truncation->unchanging, local, 0),
				 calendar_boundary(&truncation->calendar, &truncation->unchanging, local, 1)};
	ZonePeriod first = period_near(truncation, time_add(days.since, -own.offset - MAX_CHANGE));
	ZonePeriod last = period_near(truncation, time_add(days.until, -own.offset + MAX_CHANGE));

	while (first.start < own.start && span_is_empty(instants_showing(first, days)))
		first = period_near(truncation, first.end);
	while (last.start > own.start && span_is_empty(instants_showing(last, days)))
		last = period_near(truncation, last.start - 1);
	return (Piece){instants_showing(own, days),
				   {instants_showing(first, days).since, instants_showing(last, days).until}};
}

static Piece
piece_of_clock(Truncation *truncation, int64 time, ZonePeriod own)
{
	int64 unit = truncation->calendar.length.count;
	int64 start = time - calendar_mod(time + own.offset, unit);
	Span window = {start, start + unit};

	if (own.start > window.since && (own.offset - own.offset_before) % unit != 0)
		window.since = own.start;
	if (own.end < window.until &&
		(period_near(truncation, own.end).offset - own.offset) % unit != 0)
		window.until = own.end;
	return (Piece){window, window};
}

static Piece
piece_at(WindowShape *def, int64 time)
{
	Truncation *truncation = (Truncation *) def;
	Length unit = truncation->calendar.length;
	Piece piece;

	for (size_t i = 0; i < lengthof(truncation->recent); i++)
	{
		if (span_contains(truncation->recent[i].instants, span_of_instant(time)))
			return truncation->recent[i];
	}
	if (!IS_VALID_TIMESTAMP(time))
		return (Piece){EMPTY_SPAN,
					   time < 0 ? (Span){TIME_MIN, TIME_MIN} : (Span){TIME_MAX, TIME_MAX}};

	piece = unit.in_months || unit.count >= USECS_PER_DAY
				? piece_of_days(truncation, time, period_near(truncation, time))
				: piece_of_clock(truncation, time, period_near(truncation, time));
	if (piece.window.since < MIN_TIMESTAMP + MAX_CHANGE)
		piece.window.since = TIME_MIN;
	if (piece.window.until >= END_TIMESTAMP - MAX_CHANGE)
		piece.window.until = TIME_MAX;

	truncation->victim ^= 1;
	truncation->recent[truncation->victim] = piece;
	return piece;
}

static Span
window_at(WindowShape *def, int64 time)
{
	return piece_at(def, time).window;
}

/* The window that holds a time, and any neighbour that overlaps it. */
static Span
with_overlapping(WindowShape *def, int64 time)
{
	Span window = window_at(def, time);
	Span before = window_at(def, time_add(window.since, -1));
	Span after = window_at(def, window.until);

	return (Span){before.until > window.since ? before.since : window.since,
				  after.since < window.until ? after.until : window.until};
}

/* The start of the first window that ends after a time. */
static int64
first_start(WindowShape *def, int64 time)
{
	Span window = window_at(def, time);
	Span before = window_at(def, time_add(window.since, -1));

	return before.until > time ? before.since : window.since;
}

static void
truncation_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	Piece piece = piece_at(def, row->time);

	if (piece.window.since == TIME_MIN || piece.window.until == TIME_MAX)
		time_report_overflow(def->time_type);
	placement->pos.major = piece.window.since;
	placement->from = piece.instants.since;
	placement->until = piece.instants.until - 1;
}

static Span
truncation_extent(WindowShape *def, const Slice *slice)
{
	return window_at(def, slice->pos.major);
}

static bool
truncation_next(WindowShape *def, SliceFeed *feed, Window *window)
{
	const Slice *slice;
	Span bounds;

	slice_feed_clear(feed);
	slice = feed->peek(feed);
	if (slice == NULL)
		return false;
	bounds = truncation_extent(def, slice);
	if (bounds.until > feed->until)
		return false;

	*window = (Window){.range = {bounds.since, bounds.until, RANGE_LB_INC},
					   .emit_at = bounds.until,
					   .seal_at = bounds.until,
					   .decided_by = slice->first};
	feed->push(feed);
	return true;
}

static void
truncation_seal_points(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest)
{
	*least = *greatest = truncation_extent(def, slice).until;
}

static int64
truncation_reach(WindowShape *def, int64 point)
{
	return first_start(def, time_add(point, -1));
}

static void
truncation_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	int64 end = truncation_extent(def, slice).until;

	if (end <= marks->sealed)
	{
		slice->fate = SLICE_DROP;
		return;
	}
	outlook->next_seal = end;
	if (marks->watermark < end)
		outlook->next_emit = end;
}

static int64
truncation_open_start(WindowShape *def, const Slice *slice, int64 sealed)
{
	if (slice == NULL)
		return first_start(def, sealed);
	return truncation_extent(def, slice).until > sealed ? slice->pos.major : TIME_MAX;
}

/* Overlapping windows are read together, so that no slice is only partly among the rows. */
static Span
truncation_rows_needed(WindowShape *def, Span windows)
{
	Span rows = windows;

	if (IS_VALID_TIMESTAMP(windows.since))
		rows.since = with_overlapping(def, windows.since).since;
	if (IS_VALID_TIMESTAMP(windows.until))
		rows.until = with_overlapping(def, windows.until - 1).until;
	return rows;
}

static const WindowKind truncation_kind = {
	.name = "date_trunc",
	.query_mode = QUERY_STOCK_ONLY,
	.rows_are_independent = true,
	.place = truncation_place,
	.next = truncation_next,
	.seal_points = truncation_seal_points,
	.reach = truncation_reach,
	.outlook = truncation_outlook,
	.open_start = truncation_open_start,
	.extent = truncation_extent,
	.rows_needed = truncation_rows_needed,
};

/* "unit" is months, whole days, or else divides a day. "origin" is a local midnight that begins one. */
WindowShape *
truncation_create(Length unit, int64 origin, const Zone *zone)
{
	Truncation *truncation = palloc0(sizeof(Truncation));

	truncation->def = (WindowShape){&truncation_kind, TIME_TIMESTAMPTZ, TIME_TIMESTAMPTZ};
	for (size_t i = 0; i < lengthof(truncation->recent); i++)
		truncation->recent[i].instants = EMPTY_SPAN;
	calendar_init(&truncation->calendar, unit, origin);
	truncation->zone = *zone;
	zone_init_fixed(&truncation->unchanging, 0);
	return &truncation->def;
}
