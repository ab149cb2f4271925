/*
 * recompute.h
 *		Computes windows again from the source: the one way in which that is done.
 */
#ifndef WINDOWING_RECOMPUTE_H
#define WINDOWING_RECOMPUTE_H

#include "stream/recompute/diff.h"
#include "stream/recompute/scope.h"

typedef struct RecomputePolicy
{
	/* Sealed windows stay as they are, and rows that are late for them stay out. */
	bool keeps_sealed;

	/* With that: a new query may count rows that the old one left out. */
	bool has_new_filter;

	/* If set, nothing is written, and this is shown the sealed windows. Either entry may be NULL. */
	void (*compare)(void *context, const DiffEntry *stored, const DiffEntry *computed);

	/* Optional: may refuse a window before it is written. The source has no older row than "oldest". */
	void (*check)(void *context, Step *step, const TimeRange *window, int64 oldest);
	void *context;
} RecomputePolicy;

typedef struct RecomputeOutcome
{
	/* Of sealed windows. */
	int64 added;
	int64 changed;
	int64 removed;
	Span starts; /* of the windows that those count */

	int64 late_cleared;
	Span reopened;		 /* the starts of open windows that cascades may have gone past */
	int64 expired_until; /* the windows that it left to "retain" start before this */
	int64 oldest_read;
} RecomputeOutcome;

extern RecomputeOutcome recompute(Execution *execution, Scope *scope, const RecomputePolicy *policy,
								  Snapshot source);

#endif /* WINDOWING_RECOMPUTE_H */
