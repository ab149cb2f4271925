/*
 * losses.h
 *		The purges that no trigger has seen.
 */
#ifndef WINDOWING_LOSSES_H
#define WINDOWING_LOSSES_H

#include "stream/step/execution.h"

extern void losses_record(Execution *execution);
extern void losses_assume(Execution *execution);

#endif /* WINDOWING_LOSSES_H */
