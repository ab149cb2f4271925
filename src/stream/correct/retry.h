/*
 * retry.h
 *		Tries again the rows that are listed as unmatched (rule 16).
 */
#ifndef WINDOWING_RETRY_H
#define WINDOWING_RETRY_H

#include "stream/step/intake.h"

/* These give the rows that have a partner under the active snapshot to an intake of new rows. */
extern void retry_all(Step *step, Intake *inserted);
extern bool retry_due(Step *step, Intake *inserted);
extern bool retry_between(Step *step, Intake *inserted, Span times);

#endif /* WINDOWING_RETRY_H */
