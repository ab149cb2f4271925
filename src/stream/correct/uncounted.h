/*
 * uncounted.h
 *		Finds the changes to rows that were listed instead of being counted.
 */
#ifndef WINDOWING_UNCOUNTED_H
#define WINDOWING_UNCOUNTED_H

#include "stream/purge/deletions.h"

typedef struct Uncounted Uncounted;

/* In this order. */
extern Uncounted *uncounted_open(Step *step, Inbox *inbox, const Deletions *deletions);
extern void uncounted_add(Uncounted *uncounted, Key row);
extern void uncounted_match(Uncounted *uncounted);
extern bool uncounted_has(const Uncounted *uncounted, GroupKind kind, int64 number);

#endif /* WINDOWING_UNCOUNTED_H */
