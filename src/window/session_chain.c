/*
 * session_chain.c
 *		Sessions with max_length or ends_when, or with a gap that differs from row to row.
 *
 * Where such a session starts may depend on any earlier row of its key, so they form a chain. Each
 * row is a slice, and a slice's note is its reach (session_rule.h).
 *
 * Slices are merged as soon as no row can come that would part them. Without limits, none can. With
 * them, that takes the sealing point, so a key stores one slice for its open session and one for
 * each instant after that point. Nothing is kept of a sealed session.
 */
#include "postgres.h"

#include "window/session_rule.h"

typedef struct ChainDef
{
	WindowShape base;
	int64 gap; /* 0 if it differs from row to row */
	int64 max_length;
	NullableDatum ends_when;
	bool has_limits;
} ChainDef;

static inline NullableDatum
row_argument(const RowTime *row, int number)
{
	return (NullableDatum){row->arguments[number], row->isnull[number]};
}

static inline Session
session_of_input(const ChainDef *def, const RowTime *row)
{
	TimeType type = def->base.time_type;
	bool has_own_gap = def->gap == 0;

	return session_of_row(
		type, row->time,
		has_own_gap ? time_span_argument(type, row_argument(row, 0), "gap", false) : def->gap,
		argument_varies(def->ends_when) ? row_argument(row, has_own_gap) : def->ends_when);
}

static inline Session
session_of_slice(const Slice *slice)
{
	return (Session){slice->first, slice->last, slice->note};
}

static void
chain_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	placement->pos = (SlicePos){row->time, row->arrival};
	placement->from = 1;
	placement->until = 0;
	placement->note = session_of_input((ChainDef *) def, row).reach;
}

/* The cursor holds the session so far. */
static bool
chain_continues(WindowShape *def, WindowCursor *cursor, int64 time, int64 *note)
{
	Session session = {cursor->start, cursor->index, cursor->end};
	Session row = {time, time, *note};
	bool joins = cursor->started && session_takes(&session, time, ((ChainDef *) def)->max_length);

	if (joins)
		session_add(&session, row);
	else
		session = row;
	*cursor = (WindowCursor){true, session.first, session.reach, session.last};
	*note = session.reach;
	return joins;
}

static void
describe_window(const ChainDef *def, const Session *session, Window *window)
{
	TimeRange stored = window->range = session_range(session, def->max_length);

	/* An int8range stores the integer after an inclusive end, and streams go by what is stored. */
	if (session->reach == SESSION_CLOSED && time_is_integer(def->base.time_type))
		stored.end++;
	window->emit_at = time_add(window->range.end, 1);
	window->seal_at = time_add(stored.end, 1);
	window->decided_by = session->last;
}

/*
 * The cursor's end is the seal_at of the session in the queue. Its index says whether the key has had a
 * fresh slice, which may have cut all later sessions anew.
 */
static bool
chain_next(WindowShape *base, SliceFeed *feed, Window *window)
{
	ChainDef *def = (ChainDef *) base;
	WindowCursor *cursor = &feed->cursor;
	Session session;
	Slice *next;

	while (feed->length > 0)
	{
		Slice *slice = feed->at(feed, 0);

		cursor->index |= slice->fresh;
		if (cursor->end <= feed->fixed)
			slice->fate = SLICE_DROP;
		feed->pop(feed);
	}

	next = feed->peek(feed);
	if (next == NULL)
		return false;
	session = session_of_slice(next);
	feed->push(feed);
	while ((next = feed->peek(feed)) != NULL &&
		   session_takes(&session, next->first, def->max_length))
	{
		Slice *last = feed->at(feed, feed->length - 1);
		Session merged = session_of_slice(last);

		session_add(&session, session_of_slice(next));
		if (def->has_limits && next->last >= feed->fixed && next->last > last->last)
		{
			feed->push(feed);
			continue;
		}
		session_add(&merged, session_of_slice(next));
		last->note = merged.reach;
		feed->absorb(feed);
	}

	describe_window(def, &session, window);
	window->moved = def->has_limits && cursor->index;
	cursor->end = window->seal_at;
	return true;
}

static void
look_out_for(const ChainDef *def, Session session, const Marks *marks, SliceOutlook *outlook)
{
	Window window;

	describe_window(def, &session, &window);
	if (window.emit_at > marks->watermark)
		outlook->next_emit = Min(outlook->next_emit, window.emit_at);
	if (window.seal_at > marks->sealed)
		outlook->next_seal = Min(outlook->next_seal, window.seal_at);
}

/* A session ends where one of its slices would by itself, or at the greatest length from its first. */
static void
chain_outlook(WindowShape *base, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	ChainDef *def = (ChainDef *) base;

	look_out_for(def, session_of_slice(slice), marks, outlook);
	look_out_for(def, (Session){slice->first, slice->last, TIME_MAX}, marks, outlook);
}

static int64
chain_open_start(WindowShape *def, const Slice *slice, int64 sealed)
{
	return slice != NULL ? slice->first : sealed;
}

static int64
chain_joins_until(WindowShape *def, const TimeRange *range)
{
	bool is_full = session_is_too_long(range->start, range->end, ((ChainDef *) def)->max_length);

	return time_add(range->end, !is_full);
}

static Span
chain_extent(WindowShape *def, const Slice *slice)
{
	Session session = session_of_slice(slice);
	TimeRange range = session_range(&session, ((ChainDef *) def)->max_length);

	return (Span){slice->first, chain_joins_until(def, &range)};
}

static bool
chain_is_late(WindowShape *def, const RowTime *row, const Slice *before, int64 sealed)
{
	if (before != NULL && row->time <= before->note)
		return false;
	return session_of_input((ChainDef *) def, row).reach < sealed;
}

#define CHAIN_KIND                                                                                 \
	.name = "session", .query_mode = QUERY_ENGINE, .follows_rows = true, .bounds_move = true,      \
	.place = chain_place, .next = chain_next, .seal_points = window_seal_points_onward,            \
	.reach = window_reach_all, .outlook = chain_outlook, .open_start = chain_open_start,           \
	.extent = chain_extent, .joins_until = chain_joins_until, .continues = chain_continues

static const WindowKind limited_kind = {CHAIN_KIND, .is_late = window_is_late_at_once};

static const WindowKind unlimited_kind = {
	CHAIN_KIND, .is_late = chain_is_late,
	.starts_unforeseen = "a session that an old row with a long gap begins can still come late"};

/* For a call of session() with all four arguments. */
WindowShape *
session_chain_define(Oid time_type, const NullableDatum *args)
{
	ChainDef *def = palloc0(sizeof(ChainDef));
	TimeType type = time_type_of(time_type);

	if (!argument_varies(args[SESSION_GAP]))
		def->gap = time_span_argument(type, args[SESSION_GAP], "gap", false);
	def->max_length = session_max_length(type, args[SESSION_MAX_LENGTH]);
	def->ends_when = args[SESSION_ENDS_WHEN];
	def->has_limits =
		argument_is_given(args[SESSION_MAX_LENGTH]) || argument_is_given(def->ends_when);

	def->base.kind = def->has_limits ? &limited_kind : &unlimited_kind;
	def->base.time_type = type;
	def->base.range_type = time_of_bounds(type);
	def->base.longest_pause = def->gap > 0 ? Min(def->gap, def->max_length) : def->max_length;
	return &def->base;
}
