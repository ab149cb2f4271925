/*
 * pass.h
 *		One pass of a stream.
 */
#ifndef WINDOWING_PASS_H
#define WINDOWING_PASS_H

#include "stream/step/execution.h"

/* What a caller wants of a pass, beside reading the rows that wait. */
typedef struct PassRequest
{
	int64 up_to; /* TIME_MIN for nothing; TIME_MAX for as far as seals every window */

	/*
	 * Optional: computes windows again before the watermarks move. The stream has read exactly the
	 * source rows that "drained" sees. It is called again if the pass is run again.
	 */
	void (*amend)(Execution *execution, Snapshot drained, void *context);
	void *context;

	bool has_new_query; /* so that the stored slices are of no use, and "amend" replaces them */
	bool
		applies; /* the late rows and changes that wait correct sealed windows, whatever on_late says */

	/* The worker's. The pass may leave work to later ones, and backs off from unmatched rows. */
	const Pace *pace;

	bool leaves_backfill; /* one that has begun goes no further */
} PassRequest;

typedef struct PassOutcome
{
	PassCounts counts;
	int64 reopened_until;	/* see Execution */
	bool more;				/* another pass would have work at once */
	bool watch_clock;		/* one may move at any moment, without a new row */
	bool is_idle;			/* this one has found nothing to do */
	TimestampTz moves_at;	/* of the worker's: see watermarks_next_move */
	TimestampTz revisit_at; /* when to trim a log, try an unmatched row, or scan again */
	Pace pace;				/* for the next pass, if it was given one */
} PassOutcome;

extern PassOutcome pass_run(Stream *stream, PassRequest request);
extern void pass_refuse_reentry(const Stream *stream);

#endif /* WINDOWING_PASS_H */
