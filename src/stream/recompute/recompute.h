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

	/* The scope is of rows that are known to have changed, and not of all that may have. */
	bool rows_have_changed;

	/* It takes the place of the backfill. */
	bool is_first;

	/* If set, nothing is written, and this is shown the sealed windows. Either entry may be NULL. */
	void (*compare)(void *context, const DiffEntry *stored, const DiffEntry *computed);
	void *context;
} RecomputePolicy;

typedef struct RecomputeOutcome
{
	/* Of sealed windows. */
	int64 added;
	int64 changed;
	int64 removed;
	bool has_changed_sealed;

	int64 late_cleared;
	int64 expired_until;   /* the windows that it left to "retain" start before this */
	int64 forgotten_until; /* and those of them that the result lacks end by this */
} RecomputeOutcome;

extern RecomputeOutcome recompute(Execution *execution, Scope *scope, const RecomputePolicy *policy,
								  Snapshot source);

#endif /* WINDOWING_RECOMPUTE_H */
