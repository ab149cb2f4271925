/*
 * join_marks.h
 *		What a stream remembers of each join on time.
 */
#ifndef WINDOWING_JOIN_MARKS_H
#define WINDOWING_JOIN_MARKS_H

#include "stream/state/context.h"

typedef struct JoinMarks
{
	/* These two say which source rows wait. */
	int64 complete_until; /* the joined table is taken to have all its rows before this time */
	int64 released_until; /* no source row before this time waits, whatever its bounds are */

	/* Of the source rows that have been joined. */
	Span times;
	Span partners; /* has all of their bounds */

	Span reach;	 /* has every source row's bounds, relative to its own time */
	Span unsure; /* has the source rows that may be counted with other partners than they have */
} JoinMarks;

extern JoinMarks *join_marks_read(const Stream *stream, int count, Snapshot snapshot);
extern void join_marks_write(const StepContext *context, const JoinMarks *marks, int count);
extern void join_marks_note_row(JoinMarks *marks, int64 time, Span partners, bool is_joined);
extern Span join_marks_sources_of(const JoinMarks *marks, Span partners);
extern Span join_marks_partners_within(const JoinMarks *marks, Span sources);

static inline bool
join_marks_hold(const JoinMarks *marks, int64 time, Span partners)
{
	return partners.until > marks->complete_until && time >= marks->released_until &&
		   !span_is_empty(partners);
}

#endif /* WINDOWING_JOIN_MARKS_H */
