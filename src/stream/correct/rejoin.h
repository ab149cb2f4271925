/*
 * rejoin.h
 *		Lets frozen counts and sums follow the changes to a table that is joined on time.
 */
#ifndef WINDOWING_REJOIN_H
#define WINDOWING_REJOIN_H

#include "stream/correct/triage.h"

typedef struct Rejoin Rejoin;

/* In this order. The inboxes of the branches are read between the last two. */
extern Rejoin *rejoin_create(Triage *triage, bool is_possible);
extern bool rejoin_offer(Rejoin *rejoin, const TimeJoin *join, GroupKind kind, Key row,
						 Span sources);
extern bool rejoin_begin(Rejoin *rejoin);
extern void rejoin_finish(Rejoin *rejoin);

#endif /* WINDOWING_REJOIN_H */
