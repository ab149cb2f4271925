/*
 * match.h
 *		Turns the difference between two lists of one timeline's windows into events.
 */
#ifndef WINDOWING_MATCH_H
#define WINDOWING_MATCH_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"

#include "window/span.h"

/* In the order in which a pass writes them, but that the last two go by time. */
typedef enum EventKind
{
	EVENT_RETRACTED,
	EVENT_REVISED,
	EVENT_OPENED,
	EVENT_CLOSED
} EventKind;

/* A window as the alerts have last given it. An open one lasts until TIME_MAX. */
typedef struct SaidWindow
{
	int64 id;
	Span times;
	ItemPointerData place;
} SaidWindow;

typedef struct AlertEvent
{
	EventKind kind;
	const SaidWindow *said; /* NULL for a new window */
	Span times;				/* for the alert's "during" */
	int64 moment;			/* the bound that it is about */
	bool is_last;			/* of the events of its window */
} AlertEvent;

extern List *match_windows(List *said, List *found, Span asked);

#endif /* WINDOWING_MATCH_H */
