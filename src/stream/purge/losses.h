/*
 * losses.h
 *		The purges that no trigger has seen.
 */
#ifndef WINDOWING_LOSSES_H
#define WINDOWING_LOSSES_H

#include "stream/step/step.h"

extern void losses_record(Execution *execution);
extern void losses_count_added_sources(Execution *execution);
extern List *losses_foresee(const Step *step);

#endif /* WINDOWING_LOSSES_H */
