/*
 * scope.h
 *		The keys and the spans that a recomputation is about.
 */
#ifndef WINDOWING_SCOPE_H
#define WINDOWING_SCOPE_H

#include "lib/rbtree.h"

#include "stream/state/checkpoint.h"
#include "stream/step/execution.h"

/* What the search has found out about a region so far. */
typedef struct RegionSearch
{
	Span read;		   /* the rows whose windows it has looked at */
	int64 first_start; /* of those windows */
	int64 last_start;
	int64 margin; /* how far beyond the region it has read */
	bool has_begun;
	bool is_stale;	/* the region has grown in a way that those windows may take further */
	bool took_next; /* see widen_past_having */
	bool is_done;
} RegionSearch;

/* A part of a key's timeline. */
typedef struct Region
{
	Span changed; /* the rows that may not be as the stream has counted them */
	Span windows; /* the sealed windows that overlap this are computed again */
	Span rows;	  /* from the source's rows in this, which also replace the stored slices there */
	Checkpoint start; /* if rows are numbered: how many come before those */
	RegionSearch search;
} Region;

typedef struct KeyRegion
{
	RBTNode node;
	Key key; /* no arrays for the common region */
	Region region;
} KeyRegion;

/* Each key has at most one region: its own, or else the common one, if there is that. */
typedef struct Scope
{
	WindowShape *shape;
	KeyDesc *keys;
	MemoryContext memory;
	List *regions;				   /* all KeyRegions, in the order in which they were added */
	KeyRegion *common;			   /* or NULL */
	Key wanted;					   /* the common region is only for keys with these values */
	bool is_named[INDEX_MAX_KEYS]; /* in these columns */
	RBTree *tree;
	KeyRegion *recent;
} Scope;

extern Scope *scope_create(const Execution *execution);
extern void scope_add_key(Scope *scope, Key key, Span changed);
extern void scope_add_all(Scope *scope, Span changed);
extern void scope_add_matching(Scope *scope, Key wanted, const bool *is_named, Span changed);
extern bool scope_is_everything(const Scope *scope);
extern Region *scope_find(Scope *scope, Key key);
extern Region *scope_own_region(Scope *scope, Key key);
extern void scope_free(Scope *scope);
extern bool region_has_window(const Region *region, const WindowShape *shape,
							  const TimeRange *range, bool is_sealed);

#endif /* WINDOWING_SCOPE_H */
