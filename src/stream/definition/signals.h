/*
 * signals.h
 *		The columns in which a recording's spans say what their rows reported.
 *
 * A recording with nothing but active_when has one such column, is_active, as the last state value of a
 * state_window. Any other is "watched": it has a heartbeat_window, whose first state values are the signals
 * below, and src/record/settle.c works out is_active from them. The durations and when_silent are there too,
 * so that each span keeps those that it was recorded with.
 */
#ifndef WINDOWING_SIGNALS_H
#define WINDOWING_SIGNALS_H

#include "stream/definition/definition.h"
#include "support/nodes.h"

typedef enum Signal
{
	SIGNAL_SILENT_AFTER, /* NULL if the key is retired */
	SIGNAL_WHEN_SILENT,	 /* true for active, false for inactive, and NULL for absent */
	SIGNAL_OPEN_AFTER,
	SIGNAL_CLOSE_AFTER,
	SIGNAL_IS_RETIRED,
	SIGNAL_READING, /* true by active_when, false by inactive_when, and NULL by neither */
	SIGNAL_COUNT
} Signal;

static inline bool
signals_are_watched(const Definition *definition)
{
	return definition->shape->kind->falls_silent;
}

/* Is a recording's state value one of them, and not a segment, a parent or the weight? */
static inline bool
signals_have_state(const Definition *definition, int state)
{
	return signals_are_watched(definition) ? state < SIGNAL_COUNT
										   : state == list_length(definition->spec->states) - 1;
}

/* Places among a watched recording's columns, from 0. */
static inline int
signals_column(const Definition *definition, Signal signal)
{
	return list_place(definition->expressions, list_nth(definition->spec->states, signal));
}

static inline int
signals_is_silent_column(const Definition *definition)
{
	return definition->window_column + 1;
}

/* One of the durations, in the stream's units. NULL is 0. */
static inline int64
signals_duration(const Definition *definition, Datum value, bool isnull)
{
	return isnull ? 0
				  : time_span_argument(definition->shape->time_type, (NullableDatum){value, false},
									   "a recording's duration", true);
}

#endif /* WINDOWING_SIGNALS_H */
