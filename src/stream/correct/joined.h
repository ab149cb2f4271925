/*
 * joined.h
 *		Reads the inbox of a table that is joined on time.
 */
#ifndef WINDOWING_JOINED_H
#define WINDOWING_JOINED_H

#include "stream/correct/rejoin.h"
#include "stream/purge/deletions.h"

/* The step must be turned to the joined table. */
extern void joined_read_inbox(Triage *triage, Inbox *inbox, Deletions *deletions, Rejoin *rejoin);
extern bool joined_needs_whole_inbox(Triage *triage, Inbox *inbox);

#endif /* WINDOWING_JOINED_H */
