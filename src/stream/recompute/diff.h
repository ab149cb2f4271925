/*
 * diff.h
 *		What a stream holds, side by side with what its source gives now.
 */
#ifndef WINDOWING_DIFF_H
#define WINDOWING_DIFF_H

#include "stream/step/step.h"

typedef struct Diff Diff;

/* The entries for one window are sorted in this order. */
typedef enum DiffSide
{
	SIDE_COMPUTED, /* a window of the source's rows */
	SIDE_STORED,   /* a row of the result table */
	SIDE_FAILED	   /* a note that the window is listed as failed */
} DiffSide;

typedef struct DiffEntry
{
	DiffSide side;
	TimeRange range; /* as a row of the result has it */
	int64 first;	 /* the time of a computed window's first row */
	bool in_scope;	 /* a computed window that is not hides the other entries for it */
	bool is_sealed;
	bool is_expired;	   /* "retain" has deleted it, or is about to */
	bool may_be_filled;	   /* a stored window may be there because of a purged row before it */
	ItemPointerData place; /* of a note */

	Key key;
	Key row;	  /* a window's columns; no arrays if it has no row */
	text *detail; /* of a note */
} DiffEntry;

/* The current memory context takes their garbage. */
typedef struct DiffReader
{
	/* Either entry may be NULL. */
	void (*window)(void *context, const DiffEntry *stored, const DiffEntry *computed);
	void (*failure)(void *context, const DiffEntry *note);
	void *context;
} DiffReader;

extern Diff *diff_create(const Step *step);
extern void diff_add(Diff *diff, const DiffEntry *entry);
extern void diff_read(Diff *diff, DiffReader reader);

#endif /* WINDOWING_DIFF_H */
