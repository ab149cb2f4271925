/*
 * deletions.c
 *		Judges each DELETE statement of an inbox: a purge, or a correction (rule 14).
 *
 * Unless windowing.deletes or purge_after settles it, or it is a reload, a statement is a purge if it
 *
 *	1. takes a row that is purge_after or more behind the greatest time;
 *	2. takes the table's oldest rows: more than it leaves at or before the newest time that it takes; or
 *	3. takes a row as far behind as one that a purge by 2 has lately taken, as in a queue.
 *
 * A few old rows that are never deleted, the rows "on hold", would make 2 fail for every small statement,
 * and a purge in batches or row by row would erase history. So rows that a purge by 2 has left behind
 * are not counted again, and statements that follow each other in time are also judged together.
 *
 * There may be millions of statements, so each stage reads one sort and fills the next.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/catalog/frozen.h"
#include "stream/purge/deletions.h"
#include "stream/purge/leftover.h"
#include "stream/purge/statements.h"

/* Statements take the oldest rows together if they take more than this many for each that they leave. */
#define JOINT_RATIO 10

/* A queue may have one row stuck at its head for every so many that it has purged, up to a limit. */
#define PURGED_PER_STUCK_ROW 100
#define MAX_STUCK_ROWS 100

/* The times to freeze for a statement or a GROUP_PURGED_SPAN. It is a record. */
typedef struct Purge
{
	int64 transaction;
	int64 number; /* of the statement, or else span_number */
	Span span;
} Purge;

struct Deletions
{
	RecordTable *purges; /* NULL if the stream follows only inserts */
};

/* The latest evidence that the source is a queue. */
typedef struct Queue
{
	int64 depth;
	TimestampTz seen_at;
} Queue;

/* A statement that only the rows left in the source can settle. It is a record. */
typedef struct Doubt
{
	int64 until; /* just after its newest time */
	Statement statement;
} Doubt;

/* Statements in the order of their newest times, since the last that took the oldest rows. */
typedef struct Run
{
	int64 taken;
	int64 on_hold; /* the rows that that one left */
} Run;

typedef struct Trial
{
	Step *step;
	Progress *progress;
	MemoryContext lasting;
	RecordSort *purges;
	RecordSort *doubts;
	LeftoverRequest request; /* for all of the doubts */
	int64 stuck_rows;
	Queue known; /* before this pass */
	Queue found; /* in this pass */
} Trial;

bool
deletions_are_due(const Inbox *inbox)
{
	return inbox_has(inbox, GROUP_DELETED) || inbox_has(inbox, GROUP_PURGED_SPAN);
}

/* No statement has a negative number. */
static int64
span_number(const GroupHeader *header)
{
	return -1 - header->arrival;
}

/*
 * Times beyond max_future are frozen at once and by themselves. In one span with the others, a single
 * wrong clock would freeze every window for years to come.
 */
static void
add_purge(Trial *trial, int64 transaction, int64 number, Times times)
{
	record_sort_put(trial->purges, &(Purge){transaction, number, times.usual});
	if (!span_is_empty(times.ahead))
	{
		MemoryContext caller = MemoryContextSwitchTo(trial->lasting);

		frozen_add(trial->progress, times.ahead);
		MemoryContextSwitchTo(caller);
	}
}

/* Nothing is lost at times that the stream has not come to, whatever a partition's bounds are. */
static void
see_purged_span(const GroupHeader *header, Times read, void *context)
{
	Times purged = {header->span, span_intersection(header->span, read.ahead)};

	if (span_contains(header->span, ALL_TIME))
		purged.usual = read.usual;
	purged.usual.until = Min(purged.usual.until, read.usual.until);
	add_purge(context, header->transaction, span_number(header), purged);
}

static void
find_purge(Trial *trial, const Statement *statement)
{
	trial->progress->rows_purged += statement->rows;
	add_purge(trial, statement->transaction, statement->number, statement->times);
}

/* How far a time was behind the greatest one when a statement took it. */
static int64
depth_of(const Statement *statement, int64 time)
{
	int64 depth;

	if (time >= statement->greatest)
		return 0;
	return pg_sub_s64_overflow(statement->greatest, time, &depth) ? TIME_MAX : depth;
}

static int64
greatest_depth(const Statement *statement)
{
	return depth_of(statement, statement_span(statement).since);
}

static int64
least_depth(const Statement *statement)
{
	return depth_of(statement, statement_span(statement).until - 1);
}

static void
add_doubt(Trial *trial, const Statement *statement)
{
	LeftoverRequest *request = &trial->request;
	int64 until = statement_span(statement).until;

	record_sort_put(trial->doubts, &(Doubt){until, *statement});
	request->span.until = Max(request->span.until, until);
	request->first_until = Min(request->first_until, until);
	request->enough += statement->timed_rows;

	/* If all of its rows are old, only a warning depends on what it has left. */
	request->may_be_short &= least_depth(statement) >= trial->step->units.purge_after;
}

static void
see_statement(const Statement *statement, bool is_reload, void *context)
{
	Trial *trial = context;
	const Step *step = trial->step;

	if (statement->mode == DELETES_PURGE)
		find_purge(trial, statement);
	else if (statement->mode == DELETES_CORRECT || is_reload || step->upstream != NULL ||
			 !option_given(&step->stream->options, OPTION_PURGE_AFTER))
		return;
	else if (step->units.purge_after == 0)
		find_purge(trial, statement);
	else if (statement->timed_rows > 0)
		add_doubt(trial, statement);
}

/* "left" is the number of rows that the source has at or before the statement's newest time. */
static bool
takes_oldest_rows(const Trial *trial, const Statement *statement, Run *run, int64 left)
{
	int64 passed_over = left - run->on_hold;

	run->taken += statement->timed_rows;
	if (statement->timed_rows > passed_over || run->taken > passed_over * JOINT_RATIO ||
		(left <= trial->stuck_rows && greatest_depth(statement) >= trial->known.depth))
	{
		*run = (Run){.on_hold = left};
		return true;
	}
	return false;
}

static void
note_queue(Trial *trial, const Doubt *doubt)
{
	const Statement *statement = &doubt->statement;
	Queue queue = {least_depth(statement), statement->arrival};

	if (queue.depth < trial->found.depth ||
		(queue.depth == trial->found.depth && queue.seen_at > trial->found.seen_at))
		trial->found = queue;
	trial->progress->queue_head =
		Max(trial->progress->queue_head, Min(doubt->until, time_add(statement->greatest, 1)));
}

/* Applies 1 and 2. Returns the statements that are no purge by those. */
static RecordSort *
judge_by_source(Trial *trial)
{
	int64 purge_after = trial->step->units.purge_after;
	Progress *progress = trial->progress;
	RecordSort *rest = RECORD_SORT(Statement, offsetof(Statement, place));
	Leftover *leftover;
	Run old = {0};
	Run recent = {0};
	Doubt doubt;

	trial->request.enough += trial->stuck_rows;
	leftover = leftover_begin(trial->step, trial->request);
	while (record_sort_next(trial->doubts, &doubt))
	{
		const Statement *statement = &doubt.statement;
		bool is_recent = least_depth(statement) < purge_after;

		if (takes_oldest_rows(trial, statement, is_recent ? &recent : &old,
							  leftover_count(leftover, doubt.until)))
		{
			find_purge(trial, statement);
			if (is_recent)
				note_queue(trial, &doubt);

			/* One that seemed to be from the middle was only an early part of this. */
			if (progress->middle_purge < doubt.until)
				progress->middle_purge = TIME_MIN;
		}
		else if (greatest_depth(statement) >= purge_after)
		{
			find_purge(trial, statement);
			progress->middle_purge = statement_span(statement).since;
		}
		else
			record_sort_put(rest, statement);
	}
	leftover_end(leftover);
	return rest;
}

static bool
is_fresh(const Trial *trial, Queue queue, TimestampTz moment)
{
	return queue.depth != TIME_MAX &&
		   moment - queue.seen_at <=
			   option_microseconds(&trial->step->stream->options, OPTION_PURGE_AFTER);
}

static bool
is_in_queue(const Trial *trial, Queue queue, const Statement *statement)
{
	return greatest_depth(statement) >= queue.depth && is_fresh(trial, queue, statement->arrival);
}

/* Applies 3. The source was seen only as all statements left it, so their order plays no part. */
static void
judge_by_queue(Trial *trial, RecordSort *rest)
{
	Queue found = trial->found;
	Statement statement;

	while (record_sort_next(rest, &statement))
	{
		if (is_in_queue(trial, trial->known, &statement) || is_in_queue(trial, found, &statement))
			find_purge(trial, &statement);
	}
	record_sort_end(rest);

	if (found.depth != TIME_MAX &&
		(found.depth <= trial->known.depth || !is_fresh(trial, trial->known, found.seen_at)))
	{
		trial->progress->queue_depth = found.depth;
		trial->progress->queue_seen_at = found.seen_at;
	}
}

/*
 * Call this under the snapshot that the inbox was opened with, before the step reads any row. It changes
 * only the step's progress, which a read-only step does not save.
 */
Deletions *
deletions_judge(Step *step, Inbox *inbox)
{
	Deletions *deletions = palloc0(sizeof(Deletions));
	Progress *progress = step->progress;
	Trial trial = {
		.step = step,
		.progress = progress,
		.lasting = CurrentMemoryContext,
		.request = {{progress->queue_head, TIME_MIN}, TIME_MAX, .may_be_short = true},
		.known = {progress->queue_depth, progress->queue_seen_at},
		.found = {TIME_MAX, DT_NOBEGIN},
	};
	MemoryContext memory;

	if (step->definition->timing != TIMING_EVENT)
		return deletions;
	if (trial.known.depth != TIME_MAX)
		trial.stuck_rows = Min(progress->rows_purged / PURGED_PER_STUCK_ROW, MAX_STUCK_ROWS);

	memory = AllocSetContextCreate(trial.lasting, "windowing deletions", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(memory);
	trial.purges = RECORD_SORT(Purge, offsetof(Purge, transaction), offsetof(Purge, number));
	trial.doubts = RECORD_SORT(Doubt, offsetof(Doubt, until), offsetof(Doubt, statement.place));
	statements_visit(step, inbox, (StatementVisitor){see_purged_span, see_statement, &trial});
	if (trial.request.enough > 0)
		judge_by_queue(&trial, judge_by_source(&trial));
	record_sort_end(trial.doubts);

	MemoryContextSwitchTo(trial.lasting);
	deletions->purges = record_table_create(trial.purges);
	MemoryContextDelete(memory);
	step->execution->active |= !step->policy.read_only;
	return deletions;
}

/* For a GROUP_DELETED. */
bool
deletions_is_correction(const Deletions *deletions, const GroupHeader *header)
{
	Assert(header->kind == GROUP_DELETED);
	return deletions->purges != NULL &&
		   record_table_find(deletions->purges, header->transaction, header->statement) == NULL;
}

/* The times to freeze on coming to a group of any kind. Each group of a purge gives all of its times. */
Span
deletions_purge_at(Deletions *deletions, const GroupHeader *header)
{
	const Purge *purge = NULL;

	if (deletions->purges != NULL && header->kind == GROUP_DELETED)
		purge = record_table_find(deletions->purges, header->transaction, header->statement);
	else if (deletions->purges != NULL && header->kind == GROUP_PURGED_SPAN)
		purge = record_table_find(deletions->purges, header->transaction, span_number(header));
	return purge != NULL && !span_is_empty(purge->span) ? purge->span : EMPTY_SPAN;
}

void
deletions_end(Deletions *deletions)
{
	if (deletions->purges != NULL)
		record_table_end(deletions->purges);
	pfree(deletions);
}
