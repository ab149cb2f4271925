/*
 * postponed.h
 *		The dirty keys and spans that a pass has left to later ones.
 */
#ifndef WINDOWING_POSTPONED_H
#define WINDOWING_POSTPONED_H

#include "stream/correct/triage.h"

extern bool postponed_exist(const Progress *progress);
extern Dirty *postponed_read(Execution *execution, Triage *triage);
extern void postponed_remove(Execution *execution, Triage *triage, const List *done);
extern void postponed_add(Execution *execution, Triage *triage);
extern void postponed_list_refused(Execution *execution, const Scope *scope);

#endif /* WINDOWING_POSTPONED_H */
