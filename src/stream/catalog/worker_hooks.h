/*
 * worker_hooks.h
 *		What streams need of the worker, which is above them and so cannot be called by name.
 *
 * The worker sets these when the library is loaded. A stream is known by the OID of its result table.
 */
#ifndef WINDOWING_WORKER_HOOKS_H
#define WINDOWING_WORKER_HOOKS_H

typedef struct WorkerHooks
{
	/*
	 * The current transaction has written to a stream's source, or has created, changed or called
	 * a stream (InvalidOid: any). This is on the writers' path, and must neither fail nor wait.
	 */
	void (*touched)(Oid result, bool definition_changed);

	/* Is a worker serving this database, or about to? */
	bool (*served)(void);

	/* If a worker is in a pass of this stream, has it roll that back. Does not wait. */
	void (*interrupt)(Oid result);
} WorkerHooks;

extern WorkerHooks worker_hooks;

#endif /* WINDOWING_WORKER_HOOKS_H */
