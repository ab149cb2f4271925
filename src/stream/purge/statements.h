/*
 * statements.h
 *		What the DELETE statements of an inbox took, and which of them were reloads.
 */
#ifndef WINDOWING_STATEMENTS_H
#define WINDOWING_STATEMENTS_H

#include "stream/capture/inbox.h"
#include "stream/purge/records.h"
#include "stream/step/step.h"

/* The times that some rows had. Those beyond max_future are kept apart, as they may be far off. */
typedef struct Times
{
	Span usual;
	Span ahead;
} Times;

#define NO_TIMES ((Times){EMPTY_SPAN, EMPTY_SPAN})

/* One DELETE statement. It is a record. */
typedef struct Statement
{
	int64 transaction;
	int64 number;
	int64 mode;	   /* a DeleteMode */
	int64 place;   /* of its first group among those of the inbox */
	int64 arrival; /* of that group */
	int64 rows;
	int64 timed_rows; /* those of them that have a time */
	Times times;
	int64 greatest; /* time that had been read before it */
} Statement;

typedef struct StatementVisitor
{
	/* Called for each GROUP_PURGED_SPAN, with all times that had been read before it. */
	void (*purged_span)(const GroupHeader *header, Times read, void *context);

	/* Called for each statement, in no particular order. */
	void (*statement)(const Statement *statement, bool is_reload, void *context);
	void *context;
} StatementVisitor;

extern Times statements_times_read(const Step *step);
extern void statements_visit(const Step *step, Inbox *inbox, StatementVisitor visitor);

static inline Span
statement_span(const Statement *statement)
{
	return span_union(statement->times.usual, statement->times.ahead);
}

#endif /* WINDOWING_STATEMENTS_H */
