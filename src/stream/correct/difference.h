/*
 * difference.h
 *		Corrects counts and exact sums by the rows that came and went, without the source.
 */
#ifndef WINDOWING_DIFFERENCE_H
#define WINDOWING_DIFFERENCE_H

#include "stream/correct/dirty.h"
#include "stream/step/admit.h"

typedef struct Difference Difference;

extern bool difference_is_possible(const Execution *execution);
extern Difference *difference_open(Step *step, Dirty *dirty);

/* A RowJudge may call these. "sign" is 1 for a row that came, and -1 for one that went. */
extern bool difference_take_sealed(Difference *difference, const InputRow *row, int sign);
extern void difference_take_slice(Difference *difference, const InputRow *row, int sign);

extern bool difference_is_count(const Node *expression);
extern bool difference_has_subtracted(const Difference *difference);
extern void difference_close(Difference *difference);

#endif /* WINDOWING_DIFFERENCE_H */
