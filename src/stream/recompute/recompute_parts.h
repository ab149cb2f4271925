/*
 * recompute_parts.h
 *		What the files that carry out a recomputation share.
 */
#ifndef WINDOWING_RECOMPUTE_PARTS_H
#define WINDOWING_RECOMPUTE_PARTS_H

#include "stream/recompute/listed_set.h"
#include "stream/recompute/recompute.h"
#include "stream/step/admit.h"
#include "stream/step/result_writer.h"

typedef struct Dropped Dropped;

typedef struct Recomputation
{
	Step *step;
	Scope *scope;
	const RecomputePolicy *policy;
	int64 read_since;	   /* with keeps_sealed, no older row can be in an unsealed window */
	State *old_state;	   /* as it was before any slice was discarded */
	ResultRanges *results; /* only with keeps_sealed, if bounds move */
	ListedSet **listed;	   /* for each branch; only with has_new_filter, if bounds move */
	Dropped **dropped;	   /* for each branch, unless it only compares */
	bool follows_moves;	   /* see moved.c */
	Diff *diff;
	RecomputeOutcome outcome;
} Recomputation;

/* readmit.c */
extern void readmit_open(Recomputation *recomputation);
extern Span readmit_rows(const Region *region, const void *recomputation);
extern Span readmit_source_rows(const Region *region, const void *recomputation);
extern uint8 readmit_fate(Recomputation *recomputation, const InputRow *row);
extern bool readmit_for_what_it_carries(Recomputation *recomputation, const InputRow *row);
extern bool readmit_is_expired(const Recomputation *recomputation, Key key, int64 end);
extern void readmit_close(Recomputation *recomputation);

/* dropped.c */
extern Dropped *dropped_open(Recomputation *recomputation);
extern void dropped_add_found(Dropped *dropped, const InputRow *row, bool is_kept);
extern void dropped_close(Dropped *dropped);

/* listed.c */
typedef struct Listed Listed;

extern Listed *listed_open(Recomputation *recomputation);
extern void listed_add_window(Listed *listed, text *detail);
extern void listed_close(Listed *listed);

/* moved.c */
extern bool moved_is_possible(const Execution *execution, const Scope *scope,
							  const RecomputePolicy *policy);
extern void moved_note(Scope *scope, Key key, Span times);
extern bool moved_fill_scope(const Execution *execution, const Scope *done, Scope *next, int round);

/* mend.c */
extern void mend_results(Recomputation *recomputation, Listed *listed);

#endif /* WINDOWING_RECOMPUTE_PARTS_H */
