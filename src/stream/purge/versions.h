/*
 * versions.h
 *		The versions of the rows in a table of current states.
 */
#ifndef WINDOWING_VERSIONS_H
#define WINDOWING_VERSIONS_H

#include "stream/capture/inbox.h"
#include "stream/step/admit.h"

extern Inbox *versions_open_inbox(const Step *step, bool may_remove);
extern void versions_freeze(Step *step, Inbox *inbox);
extern void versions_read_gone(Step *step, RowJudge *judge);
extern void versions_purge_gone(Step *step);
extern void versions_read_first(Step *step);

#endif /* WINDOWING_VERSIONS_H */
