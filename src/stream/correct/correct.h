/*
 * correct.h
 *		Empties a stream's inbox, and corrects the windows that its late rows and changes touch.
 */
#ifndef WINDOWING_CORRECT_H
#define WINDOWING_CORRECT_H

#include "stream/step/step.h"

typedef struct Correction Correction;

/* In this order. The step must end between the last two. */
extern Correction *correction_begin(Step *step, bool applies, bool keeps_slices);
extern void correction_read_inbox(Correction *correction);
extern bool correction_read_stragglers(Correction *correction);
extern void correction_write_differences(Correction *correction);
extern void correction_finish(Correction *correction);

extern bool correction_is_due(const Correction *correction);
extern Snapshot correction_snapshot(const Correction *correction);

#endif /* WINDOWING_CORRECT_H */
