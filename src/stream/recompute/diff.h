/*
 * diff.h
 *		What a stream holds, side by side with what its source gives now.
 */
#ifndef WINDOWING_DIFF_H
#define WINDOWING_DIFF_H

#include "stream/pass/pass.h"

typedef struct Diff Diff;

/* Windows come first. Entries for one window are sorted in this order. */
typedef enum EntryKind
{
	ENTRY_STORED,	 /* a row of the result table */
	ENTRY_COMPUTED,	 /* a window of the source's rows */
	ENTRY_OPEN,		 /* a window of the stored slices */
	ENTRY_OLD_SLICE, /* a row of the state table, from before the source was read */
	ENTRY_NEW_SLICE, /* one that was made from the source */
	ENTRY_LATE		 /* a row of the late table */
} EntryKind;

typedef struct Entry
{
	EntryKind kind;
	TimeRange range; /* a window, or the times that the entry covers */
	int64 first;	 /* the time of a computed window's first row */
	bool touches;	 /* the span, by itself */
	bool is_sealed;
	bool is_gained;		   /* a sealed count window that the stored slices had not reached */
	bool is_expired;	   /* "retain" has deleted it, or is about to */
	ItemPointerData place; /* of a slice */

	Key key;
	Key row;	 /* a window's columns; the arrays are NULL if it has no row */
	text *image; /* of a late row */
} Entry;

/* Which entries a span stands for. */
typedef enum Scope
{
	SCOPE_OVERLAP, /* the windows that overlap it, and the slices of those that are open */
	SCOPE_CHAIN,   /* and whatever overlaps those, and so on: for windows that merge and split */
	SCOPE_ONWARD   /* all from there on: for windows that are numbered */
} Scope;

/* The current memory context takes their garbage. */
typedef struct DiffReader
{
	/* A window in scope. Either entry may be NULL. */
	void (*window)(void *context, const Entry *stored, const Entry *computed);
	/* Optional: any other entry. */
	void (*other)(void *context, const Entry *entry, bool in_scope);
	void *context;
} DiffReader;

static inline bool
entry_is_window(const Entry *entry)
{
	return entry->kind <= ENTRY_OPEN;
}

extern Diff *diff_create(Pass *pass, Scope scope);
extern void diff_add(Diff *diff, const Entry *entry);
extern void diff_read(Diff *diff, DiffReader reader);

#endif /* WINDOWING_DIFF_H */
