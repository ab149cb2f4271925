/*
 * job.h
 *		A worker's unit of work: a stream's pass, or listing the database's streams.
 */
#ifndef WINDOWING_JOB_H
#define WINDOWING_JOB_H

#include "stream/pass/schedule.h"

/* In place of a stream: the job that lists them. It sorts before any stream. */
#define LISTING_JOB InvalidOid

typedef enum JobOutcome
{
	JOB_DONE,
	JOB_BLOCKED, /* by another transaction's lock, or interrupted */
	JOB_FAILED
} JobOutcome;

typedef struct Job
{
	Oid stream;
	int lock_timeout_ms;
	bool report_blocking; /* it has been blocked for so long that the owner should know */
	Pace pace;

	/* Set by job_run. */
	JobOutcome outcome;
	ScheduledPass pass; /* of a pass that is done */
	bool outdated;		/* the worker's settings are, so it has left the job to its successor */
	List *streams;		/* of a listing that is done */
} Job;

/* Runs it in a transaction of its own, and raises no error. Results are in the caller's context. */
extern void job_run(Job *job);

/* Ends the current job, as blocked. For a signal handler. */
extern void job_interrupt(void);

#endif /* WINDOWING_JOB_H */
