/*
 * backlog.h
 *		The part of an inbox that a pass of the worker's leaves unread.
 */
#ifndef WINDOWING_BACKLOG_H
#define WINDOWING_BACKLOG_H

#include "stream/capture/inbox.h"
#include "stream/step/step.h"

extern int64 backlog_ceiling(Step *step, Inbox *inbox);

#endif /* WINDOWING_BACKLOG_H */
