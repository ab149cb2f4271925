/*
 * deletions.h
 *		Tells the purges of an inbox from its corrections (rule 14).
 */
#ifndef WINDOWING_DELETIONS_H
#define WINDOWING_DELETIONS_H

#include "stream/capture/inbox.h"
#include "stream/step/step.h"

typedef struct Deletions Deletions;

extern bool deletions_are_due(const Inbox *inbox);
extern Deletions *deletions_judge(Step *step, Inbox *inbox);
extern Deletions *deletions_foresee(Step *step, Inbox *inbox);
extern bool deletions_is_correction(const Deletions *deletions, const GroupHeader *header);
extern Span deletions_purge_at(Deletions *deletions, const GroupHeader *header);
extern Span deletions_correction_at(Deletions *deletions, const GroupHeader *header);

/* Required, as there may be a temporary file. */
extern void deletions_end(Deletions *deletions);

#endif /* WINDOWING_DELETIONS_H */
