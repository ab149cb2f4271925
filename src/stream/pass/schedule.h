/*
 * schedule.h
 *		What the worker needs of streams.
 *
 * A stream is known by the OID of its result table.
 */
#ifndef WINDOWING_SCHEDULE_H
#define WINDOWING_SCHEDULE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "support/pace.h"

typedef struct ScheduledStream
{
	Oid result;
	int64 every; /* microseconds between passes; 0 means on commit */
} ScheduledStream;

typedef struct ScheduledPass
{
	bool busy;				/* another transaction has the stream, so nothing was done */
	bool more;				/* the pass left work that the next one can do at once */
	bool may_sleep;			/* there is nothing to do before a commit, or that time */
	TimestampTz revisit_at; /* when the clock alone may bring work; DT_NOEND for never */
	Pace pace;				/* for the next pass */
} ScheduledPass;

/*
 * All of these need a transaction with an active snapshot.
 */

/*
 * The current database's streams that are not paused and have an "every", as ScheduledStreams.
 * NIL if the extension is not installed here.
 */
extern List *schedule_list(void);

/*
 * Runs one pass, as the stream's owner. Does nothing if the stream is gone, paused, manual or
 * half restored. A pass that finds nothing to do writes nothing. Any failure is raised. The server
 * runs at most "max_backfills" first passes that read all of a large source at once; others are
 * told "busy".
 */
extern ScheduledPass schedule_run_pass(Oid result, const Pace *pace, int max_backfills);

/* Records why a pass failed. Call it in a new transaction. The next good pass clears it. */
extern void schedule_note_failure(Oid result, const char *message);

#endif /* WINDOWING_SCHEDULE_H */
