/*
 * session.c
 *		Session windows: runs of a key's rows with no pause longer than the gap.
 *
 * Rows fall into buckets one gap wide. Two rows in a bucket are always in one session, so only
 * slices need ordering, never rows. A slice also takes any row within a gap of those it has, so
 * rows that come roughly in order make one slice a session.
 *
 * A stream stores each session as one slice, and keeps a sealed one's place for as long as a row
 * that is not otherwise late could join it.
 *
 * That needs one gap for all rows, and no limits. Other calls go to session_chain.c.
 */
#include "postgres.h"

#include "fmgr.h"

#include "window/session_rule.h"

/* The gap is the definition's stretch, so sessions need no struct of their own. */
static WindowShape *
session_define(Oid time_type, const NullableDatum *args, int nargs)
{
	WindowShape *def;

	if (nargs > SESSION_ENDS_WHEN &&
		(argument_varies(args[SESSION_GAP]) || argument_is_given(args[SESSION_MAX_LENGTH]) ||
		 argument_is_given(args[SESSION_ENDS_WHEN])))
		return session_chain_define(time_type, args);

	def = palloc0(sizeof(WindowShape));
	def->kind = &session_kind;
	def->time_type = time_type_of(time_type);
	def->range_type = time_of_bounds(def->time_type);
	def->stretch = time_span_argument(def->time_type, args[SESSION_GAP], "gap", false);
	return def;
}

static void
session_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	int64 gap = def->stretch;

	(void) time_bound_add(def->time_type, row->time, gap);
	placement->pos.major = row->time / gap - (row->time % gap < 0);
	placement->from = placement->until = row->time;
}

/* A row at a session's very end still joins it, so the session is over only after that. */
static int64
session_seal_at(const WindowShape *def, const Slice *slice)
{
	return time_add(slice->last + def->stretch, 1);
}

static bool
session_next(WindowShape *def, SliceFeed *feed, Window *window)
{
	Slice *session;
	Slice *next;

	do
	{
		slice_feed_clear(feed);
		if (feed->peek(feed) == NULL)
			return false;
		feed->push(feed);
		session = feed->at(feed, 0);
	} while (session->spent);

	while ((next = feed->peek(feed)) != NULL && !next->spent &&
		   next->first <= session->last + def->stretch)
		feed->absorb(feed);

	window->range = (TimeRange){session->first, session->last + def->stretch, RANGE_LB_INC};
	window->emit_at = window->seal_at = session_seal_at(def, session);
	window->decided_by = session->last;
	return true;
}

static void
session_seal_points(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest)
{
	*least = time_add(slice->first, 1);
	*greatest = session_seal_at(def, slice);
}

static int64
session_reach(WindowShape *def, int64 point)
{
	return time_add(time_add(point, -def->stretch), -1);
}

static void
session_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	int64 seal_at = session_seal_at(def, slice);
	int64 forget_at = time_add(seal_at, def->stretch);

	if (marks->sealed >= forget_at)
		slice->fate = SLICE_DROP;
	else if (marks->sealed >= seal_at)
	{
		slice->fate = SLICE_SPEND;
		outlook->next_seal = forget_at;
	}
	else
	{
		outlook->next_seal = seal_at;
		if (marks->watermark < seal_at)
			outlook->next_emit = seal_at;
	}
}

static int64
session_open_start(WindowShape *def, const Slice *slice, int64 sealed)
{
	if (slice == NULL)
		return time_add(sealed, -def->stretch);
	return session_seal_at(def, slice) > sealed ? slice->first : TIME_MAX;
}

static Span
session_extent(WindowShape *def, const Slice *slice)
{
	return (Span){slice->first, session_seal_at(def, slice)};
}

/* Without a row, the rest of its session may begin up to a gap later. */
static Span
session_affected(WindowShape *def, Span rows)
{
	return (Span){rows.since, time_add(rows.until, def->stretch)};
}

static bool
session_is_late(WindowShape *def, const RowTime *row, const Slice *before, int64 sealed)
{
	if (before != NULL && row->time <= before->last + def->stretch)
		return session_seal_at(def, before) <= sealed;
	return row->time < time_add(sealed, -def->stretch);
}

static double
session_slice_width(WindowShape *def)
{
	return (double) def->stretch;
}

const WindowKind session_kind = {
	.name = "session",
	.symbol = "windowing_session",
	.query_mode = QUERY_ENGINE,
	.may_vary = 1 << SESSION_GAP | 1 << SESSION_ENDS_WHEN,
	.follows_rows = true,
	.bounds_move = true,
	.what_varies = "Only gap and ends_when may differ from row to row.",
	.define = session_define,
	.place = session_place,
	.next = session_next,
	.seal_points = session_seal_points,
	.reach = session_reach,
	.outlook = session_outlook,
	.open_start = session_open_start,
	.extent = session_extent,
	.affected = session_affected,
	.is_late = session_is_late,
	.slice_width = session_slice_width,
};

PG_FUNCTION_INFO_V1(windowing_session);

Datum
windowing_session(PG_FUNCTION_ARGS)
{
	window_report_misplaced(&session_kind);
	PG_RETURN_NULL();
}
