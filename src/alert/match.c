/*
 * match.c
 *		Turns the difference between two lists of one timeline's windows into events.
 *
 * The level has been read for a stretch of time only, and outside that all is as the alerts have said. A
 * timeline's windows never touch, so the pieces that meet at the ends of the stretch are one window.
 *
 * A window then takes the identity of the earliest old one that it overlaps and that is still free. So of a
 * window that is split, the first part keeps its window_id, and of two that merge, the earlier does.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "alert/match.h"

static int
compare_times(int64 a, int64 b)
{
	return (a > b) - (a < b);
}

static int
compare_said(const ListCell *a, const ListCell *b)
{
	return compare_times(((SaidWindow *) lfirst(a))->times.since,
						 ((SaidWindow *) lfirst(b))->times.since);
}

static int
compare_spans(const ListCell *a, const ListCell *b)
{
	return compare_times(((Span *) lfirst(a))->since, ((Span *) lfirst(b))->since);
}

static int
compare_moments(const ListCell *a, const ListCell *b)
{
	return compare_times(((AlertEvent *) lfirst(a))->moment, ((AlertEvent *) lfirst(b))->moment);
}

/* Pieces come in the order of time. */
static List *
add_piece(List *windows, Span piece, Span within)
{
	Span *window;

	piece = span_intersection(piece, within);
	if (span_is_empty(piece))
		return windows;
	if (windows != NIL && ((Span *) llast(windows))->until >= piece.since)
	{
		window = llast(windows);
		*window = span_union(*window, piece);
		return windows;
	}
	window = palloc(sizeof(Span));
	*window = piece;
	return lappend(windows, window);
}

static List *
whole_windows(const List *said, const List *found, Span asked)
{
	List *windows = NIL;
	ListCell *lc;

	foreach(lc, said)
		windows =
			add_piece(windows, ((SaidWindow *) lfirst(lc))->times, (Span){TIME_MIN, asked.since});
	foreach(lc, found)
		windows = add_piece(windows, *(Span *) lfirst(lc), asked);
	foreach(lc, said)
		windows =
			add_piece(windows, ((SaidWindow *) lfirst(lc))->times, (Span){asked.until, TIME_MAX});
	return windows;
}

static List *
add_event(List *events, AlertEvent event)
{
	AlertEvent *copy = palloc(sizeof(AlertEvent));

	*copy = event;
	return lappend(events, copy);
}

static List *
retract(List *events, const SaidWindow *said)
{
	return add_event(events,
					 (AlertEvent){EVENT_RETRACTED, said, said->times, said->times.since, true});
}

/* Whoever was told of an open window is told "closed" when it ends, whatever else has changed. */
static List *
report_window(List *events, const SaidWindow *said, Span times)
{
	bool was_open = said == NULL || said->times.until == TIME_MAX;
	bool closes = was_open && times.until != TIME_MAX;
	Span shown = {times.since, closes ? TIME_MAX : times.until};

	if (said == NULL || said->times.since != times.since)
		events = add_event(events, (AlertEvent){said == NULL ? EVENT_OPENED : EVENT_REVISED, said,
												shown, times.since, !closes});
	else if (said->times.until != shown.until)
		events = add_event(
			events, (AlertEvent){EVENT_REVISED, said, shown,
								 times.until != TIME_MAX ? times.until : said->times.until, true});
	if (closes)
		events = add_event(events, (AlertEvent){EVENT_CLOSED, said, times, times.until, true});
	return events;
}

/*
 * "said" has at least the SaidWindows that overlap or touch the asked times, and "found" has the Spans in
 * which the timeline is now active there. Sorts both. Returns AlertEvents, in the order of their moments.
 */
List *
match_windows(List *said, List *found, Span asked)
{
	List *events = NIL;
	int next = 0;
	ListCell *lc;

	list_sort(said, compare_said);
	list_sort(found, compare_spans);
	foreach(lc, whole_windows(said, found, asked))
	{
		Span times = *(Span *) lfirst(lc);
		const SaidWindow *old = NULL;

		CHECK_FOR_INTERRUPTS();
		while (next < list_length(said) &&
			   ((SaidWindow *) list_nth(said, next))->times.until <= times.since)
			events = retract(events, list_nth(said, next++));
		if (next < list_length(said) &&
			span_overlaps(((SaidWindow *) list_nth(said, next))->times, times))
			old = list_nth(said, next++);
		events = report_window(events, old, times);
	}
	for_each_from(lc, said, next)
		events = retract(events, lfirst(lc));
	list_sort(events, compare_moments);
	return events;
}
