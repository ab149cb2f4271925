/*
 * lock_wait.h
 *		Waiting for locks in such a way that the application's transactions come first.
 */
#ifndef WINDOWING_LOCK_WAIT_H
#define WINDOWING_LOCK_WAIT_H

#include "storage/lockdefs.h"

/* When an attempt gives its locks up. */
typedef enum GiveWay
{
	GIVE_WAY_IN_DEADLOCK, /* for work whose locks stop no writer, such as a pass */
	GIVE_WAY_IF_BLOCKED	  /* for work that locks writers out */
} GiveWay;

typedef void (*LockingWork)(void *argument);

extern void lock_wait_watch(LockingWork work, void *argument);
extern void lock_wait_retry(GiveWay when, LockingWork work, void *argument);
extern void lock_wait_take_table(Oid table, LOCKMODE mode);

#endif /* WINDOWING_LOCK_WAIT_H */
