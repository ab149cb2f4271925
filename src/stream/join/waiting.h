/*
 * waiting.h
 *		Source rows wait until the tables that they are joined to on time have all their partners.
 */
#ifndef WINDOWING_WAITING_H
#define WINDOWING_WAITING_H

#include "nodes/params.h"

#include "stream/join/join_marks.h"
#include "stream/join/row_needs.h"

/* A stream's joins on time, for one execution. */
typedef struct TimeJoins TimeJoins;

/* What a reading does with the rows that wait. All but the last keep them from the query. */
typedef enum WaitPolicy
{
	WAIT_HIDE,	   /* they are stored already */
	WAIT_KEEP,	   /* they are to be stored */
	WAIT_WITHDRAW, /* they have left the source, so they leave the store */
	WAIT_SHOW	   /* they are joined to the partners that there are so far */
} WaitPolicy;

/* One batch on its way to the query. The arrays have an element for each row. */
typedef struct Gate
{
	WaitPolicy policy;
	const Progress *exempt;	  /* optional: no row waits at the times that are frozen there */
	const bool *is_hidden;	  /* optional: rows to pass over */
	int64 since;			  /* older ones are passed over too */
	ParamListInfo parameters; /* are set to the times that the other rows need */

	bool *waits; /* NULL if none does */
	int *
		lacks; /* a source whose purge may have taken partners of the row, or 0; NULL if all are 0 */
} Gate;

/* How far the rows that wait for one joined table are released. */
typedef struct Release
{
	int64 complete_until;
	bool is_total; /* all are, unless they are beyond max_future */
	int64 rows;	   /* but only about so many */
} Release;

/* It says whether a stored row stays. The current memory context takes the garbage. */
typedef bool (*WaitingTest)(Key row, int64 time, void *context);

/* A "context" must be turned to the branch whose rows are meant. */
extern TimeJoins *waiting_open(const StepContext *context, MemoryContext memory);
extern bool waiting_save(TimeJoins *waiting, const StepContext *context, int64 sealed);
extern JoinMarks *waiting_marks(TimeJoins *waiting, const TimeJoin *join);

extern Query **waiting_stand_ins(TimeJoins *waiting);
extern bool waiting_is_unsure(const TimeJoins *waiting, const Definition *branch, int64 time);

extern void waiting_gate(TimeJoins *waiting, const StepContext *context, const Batch *batch,
						 Gate *gate);
extern void waiting_begin_reading(TimeJoins *waiting, bool has_unread_partners);
extern void waiting_withdraw(TimeJoins *waiting, const StepContext *context);
extern bool waiting_release(TimeJoins *waiting, const StepContext *context, const TimeJoin *join,
							Release release, Batch *released);
extern int64 waiting_ceiling(TimeJoins *waiting, const StepContext *context);
extern int64 waiting_limit_up_to(TimeJoins *waiting, const StepContext *context, int64 up_to);
extern void waiting_forget_up_to(TimeJoins *waiting);

extern void waiting_read_all(const StepContext *context, Batch *batch);
extern void waiting_sift(TimeJoins *waiting, const StepContext *context, Span times,
						 WaitingTest stays, void *argument);
extern bool waiting_has_purged(const Stream *stream);
extern void waiting_discard_all(const Stream *stream);

#endif /* WINDOWING_WAITING_H */
