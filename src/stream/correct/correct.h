/*
 * correct.h
 *		Empties a stream's inbox, and corrects the windows that its late rows and changes touch.
 */
#ifndef WINDOWING_CORRECT_H
#define WINDOWING_CORRECT_H

#include "stream/step/step.h"

typedef struct Correction Correction;

/* Which of the rows that are listed as unmatched are tried again. Each has those before it. */
typedef enum Retries
{
	RETRY_TOUCHED, /* in the windows that are corrected */
	RETRY_DUE,
	RETRY_ALL
} Retries;

/* In this order. The step must end between the last two. */
extern Correction *correction_begin(Step *step, bool applies, bool keeps_slices);
extern int64 correction_read_inbox(Correction *correction, Retries retries);
extern bool correction_read_stragglers(Correction *correction);
extern void correction_write_differences(Correction *correction);
extern void correction_finish(Correction *correction);

extern void correction_release_up_to(Correction *correction, int64 up_to);
extern void correction_begin_joins(Correction *correction);
extern bool correction_holds_due_rows(const Correction *correction);

extern bool correction_is_due(const Correction *correction);
extern Snapshot correction_snapshot(const Correction *correction);

#endif /* WINDOWING_CORRECT_H */
