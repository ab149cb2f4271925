/*
 * difference.h
 *		Corrects windows by the rows that came and went, without the source.
 */
#ifndef WINDOWING_DIFFERENCE_H
#define WINDOWING_DIFFERENCE_H

#include "stream/correct/dirty.h"
#include "stream/step/admit.h"

typedef struct Difference Difference;

/* Which of a query's windows can take a difference. */
typedef enum DifferenceReach
{
	DIFFERENCE_NOWHERE,
	DIFFERENCE_IF_SEALED, /* and not frozen, as it often leaves a window in doubt */
	DIFFERENCE_EVERYWHERE /* it has only counts and exact sums */
} DifferenceReach;

extern DifferenceReach difference_reach(const Execution *execution);
extern Difference *difference_open(Step *step, DifferenceReach reach, Dirty *dirty);

/* A RowJudge may call these. "sign" is 1 for a row that came, and -1 for one that went. */
extern bool difference_take_sealed(Difference *difference, const InputRow *row, int sign);
extern void difference_take_slice(Difference *difference, const InputRow *row, int sign);

extern bool difference_is_count(const Node *expression);
extern bool difference_may_doubt(const Difference *difference);
extern void difference_close(Difference *difference);

#endif /* WINDOWING_DIFFERENCE_H */
