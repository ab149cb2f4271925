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
	Span visited;		/* the stored windows that it has looked at overlap this */
	int64 first_stored; /* the least start of those, if HAVING may hide a frozen run */
	Span read;			/* the rows whose windows it has looked at */
	int64 first_start;	/* of those windows */
	int64 last_start;
	int64 margin; /* how far beyond the region it has read */
	bool has_begun;
	bool is_stale;	/* the region has grown in a way that those windows may take further */
	bool took_next; /* see widen_past_having */
	bool is_done;
	struct Chain *chain; /* see search_chain.c */
} RegionSearch;

typedef struct Neighbours Neighbours;

/* A part of a key's timeline. */
typedef struct Region
{
	Span changed;  /* the rows that may not be as the stream has counted them */
	Span windows;  /* the sealed windows that overlap this are computed again */
	Span rows;	   /* from the source's rows in this, which also replace the stored slices there */
	Span bounds;   /* rows outside this are part of frozen windows, and are never read */
	bool has_wall; /* a frozen window is known to start where the bounds end */
	Checkpoint start; /* if rows are numbered: how many come before those */
	bool goes_on;	  /* or else the stored slices before those carry the numbering on */
	int64 leads_in;	  /* in a recording: the rows are read from here on, */
	int64 resumes_at; /* and the stored state holds again from here on */
	Span unsealed;	  /* and these rows are read too, for the slices that they have */
	Span rewritten;	  /* has the windows that came out differently, if moved.c asks */
	RegionSearch search;

	/* If windows see across their edges. */
	int64 reads_from; /* earlier rows are read from here on, for what they carry into the windows */
	int64 takes_since; /* an earlier row may have a window that is left for want of such a row */
	Neighbours *neighbours; /* during their search */
} Region;

/* A key's regions, in order. Their rows do not overlap. */
typedef struct KeyRegions
{
	RBTNode node;
	Key key;   /* no arrays for the common regions */
	int count; /* one, if scope_is_searched */
	Region *regions;
} KeyRegions;

/* Each key has its own regions, or else the common ones, if there are those. */
typedef struct Scope
{
	WindowShape *shape;
	KeyDesc *keys;
	MemoryContext memory;
	List *members;				   /* all KeyRegions, in the order in which they were added */
	KeyRegions *common;			   /* or NULL */
	Key wanted;					   /* the common regions are only for keys with these values */
	bool is_named[INDEX_MAX_KEYS]; /* in these columns */
	RBTree *tree;
	KeyRegions *recent;

	bool resumes; /* it is a recording's, which goes on from its stored spans: see resume.c */
	const Progress *purges; /* has the frozen times, if frozen windows are to stay as they are */
	Span gap;				/* between those; no window that reaches beyond it is changed */
} Scope;

extern Scope *scope_create(const Execution *execution);
extern bool scope_can_resume(const Execution *execution);
extern bool scope_needs_gaps(const WindowShape *shape);
extern bool scope_is_searched(const Execution *execution);
extern int scope_count_gaps(const Execution *execution);
extern Span scope_gap(const Execution *execution, int gap);
extern Scope *scope_create_thawed(const Execution *execution, int gap);
extern Scope *scope_create_forced(const Execution *execution);
extern void scope_add_spans(Scope *scope, Key key, const Span *changed, int count);
extern void scope_add_all(Scope *scope, Span changed);
extern void scope_add_matching(Scope *scope, Key wanted, const bool *is_named, Span changed);
extern bool scope_is_everything(const Scope *scope);
extern KeyRegions *scope_find_all(Scope *scope, Key key);
extern Region *scope_find(Scope *scope, Key key, Span times);
extern Region *scope_own_region(Scope *scope, Key key);
extern bool scope_is_frozen(const Scope *scope, Span times);
extern Region *scope_keep_out(Scope *scope, Key key, Region *region, Span times);
extern void scope_refuse(Scope *scope, Key key, int64 until);
extern void scope_free(Scope *scope);

extern void region_give_up(Region *region);
extern Span region_takes(const Scope *scope, const Region *region);
extern bool region_has_window(const Scope *scope, const Region *region, const TimeRange *range,
							  bool is_sealed);
extern Window region_cut_window(const Region *region, const Window *window);

#endif /* WINDOWING_SCOPE_H */
