/*
 * rewrites.h
 *		Finding out that a table was rewritten between a snapshot and the lock on it.
 */
#ifndef WINDOWING_REWRITES_H
#define WINDOWING_REWRITES_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

typedef struct RewriteWatch
{
	uint64 first; /* the number of the first invalidation that concerns it */
} RewriteWatch;

extern RewriteWatch rewrites_watch(void);
extern List *rewrites_since(const RewriteWatch *watch, Snapshot snapshot);

#endif /* WINDOWING_REWRITES_H */
