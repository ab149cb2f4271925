/*
 * compare.h
 *		Compares a level's windows with what its alerts have said.
 */
#ifndef WINDOWING_ALERT_COMPARE_H
#define WINDOWING_ALERT_COMPARE_H

#include "alert/events.h"
#include "alert/suspects.h"

typedef struct Comparison
{
	const Alerting *alerting;
	const Level *level;
	int64 horizon;	  /* "retain" has forgotten spans that end up to here */
	int64 clock;	  /* the recording's */
	const char *path; /* the search path for the owner's functions */
	Events *events;
	Cohorts cohorts;
	Suspects *changed; /* optional: takes the keys whose windows or timers differ */
} Comparison;

extern void compare_touched(const Comparison *comparison, RowSink *touched);
extern void compare_suspects(const Comparison *comparison, Suspects *suspects,
							 const Effect *effect);
extern void compare_all(const Comparison *comparison, int64 since);

#endif /* WINDOWING_ALERT_COMPARE_H */
