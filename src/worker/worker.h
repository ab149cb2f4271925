/*
 * worker.h
 *		Who runs which pass, and when.
 *
 * One launcher, attached to no database, starts up to windowing.max_workers workers. A worker is
 * attached to one database and runs its passes in the order of a shared timetable.
 *
 *		wake.c			what other sessions do: start the launcher, announce their commits
 *		bell.c			how a commit reaches a stream that waits for one
 *		timetable.c		what is due, and when it is tried again
 *		launcher.c		which databases get a worker
 *		worker.c		a worker's loop
 *		job.c			a worker's transactions
 *		process.c		what the launcher and the workers have in common
 *		shared.c		the fixed shared memory
 *
 * None of this state is needed for a right result, only for a prompt one, so none of it is durable.
 */
#ifndef WINDOWING_WORKER_H
#define WINDOWING_WORKER_H

/* Defines the setting and installs the hooks. Called when the library is loaded. */
extern void worker_init(void);

#endif /* WINDOWING_WORKER_H */
