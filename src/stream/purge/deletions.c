/*
 * deletions.c
 *		Judges each DELETE statement of an inbox: a purge, or a correction (rule 14).
 *
 * Unless windowing.deletes, purge_after or a table of current states settles it, or it is a reload, a
 * statement is a purge if it
 *
 *	1. takes a row that is purge_after or more behind the greatest time;
 *	2. takes the table's oldest rows: more than it leaves at or before the newest time that it takes;
 *	3. takes a row as far behind as one that a purge by 2 has lately taken, as in a queue; or
 *	4. takes up where a purge of recent rows left off, as one tenant's hourly purge does.
 *
 * The last three matter only where the source keeps its rows for less than purge_after.
 *
 * A few old rows that are never deleted, the rows "on hold", would make 2 fail for every small statement,
 * and a purge in batches or row by row would erase history. So rows that a purge has passed over are not
 * counted again, and statements that follow each other in time are also judged together.
 *
 * There may be millions of statements, so each stage reads one sort and fills the next.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/catalog/frozen.h"
#include "stream/purge/deletions.h"
#include "stream/purge/leftover.h"
#include "stream/purge/statements.h"
#include "stream/step/input.h"

/* Statements take the oldest rows together if they take more than this many for each that they leave. */
#define JOINT_RATIO 10

/* A queue may have one row stuck at its head for every so many that it has purged, or still has. */
#define PURGED_PER_STUCK_ROW 100
#define KEPT_PER_STUCK_ROW 50
#define MAX_STUCK_ROWS 100

/* A smaller statement that happens to lie beside a purge is no sign of another. */
#define MIN_SEQUEL_ROWS 10

/* The times that a statement or a GROUP_PURGED_SPAN took. It is a record. */
typedef struct Taking
{
	int64 transaction;
	int64 number; /* of the statement, or else span_number */
	Span span;
	int64 is_purge; /* only deletions_foresee keeps the others */
} Taking;

struct Deletions
{
	RecordTable *takings; /* NULL if the stream follows only inserts */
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

typedef struct Doubts
{
	RecordSort *sort;
	LeftoverRequest request; /* for all of them */
} Doubts;

/* Statements in the order of their newest times, since the last that took the oldest rows. */
typedef struct Run
{
	int64 taken;
	int64 on_hold; /* the rows that that one left */
} Run;

typedef struct Trial
{
	Step *step;
	Progress *progress;		 /* the source's */
	bool foresees;			 /* it does not read the source, and takes each doubt for a purge */
	bool has_current_states; /* so a row that leaves takes none of its past along */
	MemoryContext lasting;
	RecordSort *takings;
	Doubts old;	   /* all of their rows are purge_after behind, so only a warning is in doubt */
	Doubts recent; /* the others */
	RecordSort
		*rest; /* those others again. Their mode is DELETES_PURGE if 1 or 2 has settled it. */
	int64 stuck_by_purged;
	int64 stuck_by_kept;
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
	record_sort_put(trial->takings, &(Taking){transaction, number, times.usual, true});
	if (!span_is_empty(times.ahead))
	{
		MemoryContext caller = MemoryContextSwitchTo(trial->lasting);

		input_freeze(trial->step, times.ahead);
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
	Step *step = trial->step;

	trial->progress->rows_purged += statement->rows;
	if (trial->progress != step->progress && sources_is_first_of_table(step->definition))
		step->progress->rows_purged += statement->rows;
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

static Doubts
create_doubts(bool may_be_short)
{
	return (Doubts){RECORD_SORT(Doubt, offsetof(Doubt, until), offsetof(Doubt, statement.place)),
					{EMPTY_SPAN, TIME_MAX, .may_be_short = may_be_short}};
}

static void
add_doubt(Trial *trial, const Statement *statement)
{
	Doubts *doubts =
		least_depth(statement) < trial->step->units.purge_after ? &trial->recent : &trial->old;
	LeftoverRequest *request = &doubts->request;
	int64 until = statement_span(statement).until;

	record_sort_put(doubts->sort, &(Doubt){until, *statement});
	request->span.until = Max(request->span.until, until);
	request->first_until = Min(request->first_until, until);
	request->enough += statement->timed_rows;
}

static void
see_statement(const Statement *statement, bool is_reload, void *context)
{
	Trial *trial = context;
	const Step *step = trial->step;
	bool is_correction = statement->mode == DELETES_CORRECT ||
						 (statement->mode == DELETES_AUTO && !trial->has_current_states &&
						  (is_reload || step->input->upstream != NULL ||
						   !option_given(&step->stream->options, OPTION_PURGE_AFTER)));

	if (is_correction)
	{
		if (trial->foresees)
			record_sort_put(trial->takings, &(Taking){statement->transaction, statement->number,
													  statement_span(statement), false});
	}
	else if (statement->mode == DELETES_PURGE || step->units.purge_after == 0 || trial->foresees ||
			 trial->has_current_states)
		find_purge(trial, statement);
	else if (statement->timed_rows > 0)
		add_doubt(trial, statement);
}

static bool
is_fresh(const Trial *trial, Queue queue, TimestampTz moment)
{
	return queue.depth != TIME_MAX &&
		   moment - queue.seen_at <=
			   option_microseconds(&trial->step->stream->options, OPTION_PURGE_AFTER);
}

/* Are the rows that a statement leaves before it so few that they must be stuck at a queue's head? */
static bool
leaves_stuck_rows(const Trial *trial, const Statement *statement, int64 left)
{
	return (left <= trial->stuck_by_purged && greatest_depth(statement) >= trial->known.depth) ||
		   (left <= trial->stuck_by_kept && (is_fresh(trial, trial->known, statement->arrival) ||
											 is_fresh(trial, trial->found, statement->arrival)));
}

/* "left" is the number of rows that the source has at or before the statement's newest time. */
static bool
takes_oldest_rows(const Trial *trial, const Statement *statement, Run *run, int64 left)
{
	int64 passed_over = left - run->on_hold;

	run->taken += statement->timed_rows;
	if (statement->timed_rows > passed_over || run->taken > passed_over * JOINT_RATIO ||
		leaves_stuck_rows(trial, statement, left))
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

static void
judge_doubt(Trial *trial, Doubt *doubt, bool takes_oldest)
{
	int64 purge_after = trial->step->units.purge_after;
	Progress *progress = trial->progress;
	Statement *statement = &doubt->statement;

	if (takes_oldest || greatest_depth(statement) >= purge_after)
	{
		find_purge(trial, statement);
		statement->mode = DELETES_PURGE;

		/* One that seemed to be from the middle may have been only an early part of this. */
		if (!takes_oldest)
			progress->middle_purge = statement_span(statement).since;
		else if (progress->middle_purge < doubt->until)
			progress->middle_purge = TIME_MIN;
	}

	if (least_depth(statement) < purge_after)
	{
		if (takes_oldest)
			note_queue(trial, doubt);
		record_sort_put(trial->rest, statement);
	}
	else if (least_depth(statement) / 2 < purge_after)
	{
		/* The same job may be about to go on to recent rows. */
		progress->queue_head = Max(progress->queue_head, doubt->until);
	}
}

/* Applies 1 and 2. */
static void
judge_by_source(Trial *trial, Doubts *doubts)
{
	LeftoverRequest request = doubts->request;

	if (request.enough > 0)
	{
		Leftover *leftover;
		Run run = {0};
		Doubt doubt;

		request.span.since = trial->progress->queue_head;
		request.enough += Max(trial->stuck_by_purged, trial->stuck_by_kept);
		leftover = leftover_begin(trial->step, request);
		while (record_sort_next(doubts->sort, &doubt))
			judge_doubt(trial, &doubt,
						takes_oldest_rows(trial, &doubt.statement, &run,
										  leftover_count(leftover, doubt.until)));
		leftover_end(leftover);
	}
	record_sort_end(doubts->sort);
}

static bool
is_in_queue(const Trial *trial, Queue queue, const Statement *statement)
{
	return greatest_depth(statement) >= queue.depth && is_fresh(trial, queue, statement->arrival);
}

/* Where the latest purge of earlier passes left off. */
static int64
end_of_purges(const Progress *progress)
{
	for (int i = frozen_count(progress) - 1; i >= 0; i--)
	{
		if (frozen_nth(progress, i).since <= progress->clock.greatest)
			return frozen_nth(progress, i).until;
	}
	return TIME_MIN;
}

/* By the measure of its own length, it must begin near that end, and stop well short of the newest rows. */
static bool
is_sequel(const Trial *trial, const Statement *statement, int64 end)
{
	Span span = statement_span(statement);
	int64 length = span_length(span);

	return statement->timed_rows >= MIN_SEQUEL_ROWS &&
		   depth_of(statement, end) < trial->step->units.purge_after &&
		   time_add(span.since, -length / 2) <= end && least_depth(statement) > length / 4;
}

/* Applies 3 and 4. The source was seen only as all statements left it, so for 3 their order plays no part. */
static void
judge_by_other_purges(Trial *trial)
{
	int64 end = end_of_purges(trial->progress);
	Queue found = trial->found;
	Statement statement;

	while (record_sort_next(trial->rest, &statement))
	{
		if (statement.mode != DELETES_PURGE)
		{
			if (!is_in_queue(trial, trial->known, &statement) &&
				!is_in_queue(trial, found, &statement) && !is_sequel(trial, &statement, end))
				continue;
			find_purge(trial, &statement);
		}
		end = Max(end, statement.times.usual.until);
	}
	record_sort_end(trial->rest);

	if (found.depth != TIME_MAX &&
		(found.depth <= trial->known.depth || !is_fresh(trial, trial->known, found.seen_at)))
	{
		trial->progress->queue_depth = found.depth;
		trial->progress->queue_seen_at = found.seen_at;
	}
}

static Deletions *
judge(Step *step, Inbox *inbox, bool foresees)
{
	Deletions *deletions = palloc0(sizeof(Deletions));
	Progress *progress = step->input->progress;
	Trial trial = {
		.step = step,
		.progress = progress,
		.foresees = foresees,
		.has_current_states = source_has_current_states(step->stream, step->definition),
		.lasting = CurrentMemoryContext,
		.known = {progress->queue_depth, progress->queue_seen_at},
		.found = {TIME_MAX, DT_NOBEGIN},
	};
	int64 kept = progress->rows_read - progress->rows_purged - progress->rows_deleted;
	MemoryContext memory;

	if (step->definition->timing != TIMING_EVENT)
		return deletions;
	if (trial.known.depth != TIME_MAX)
		trial.stuck_by_purged = Min(progress->rows_purged / PURGED_PER_STUCK_ROW, MAX_STUCK_ROWS);
	trial.stuck_by_kept = Min(Max(kept, 0) / KEPT_PER_STUCK_ROW, MAX_STUCK_ROWS);

	memory = AllocSetContextCreate(trial.lasting, "windowing deletions", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(memory);
	trial.takings = RECORD_SORT(Taking, offsetof(Taking, transaction), offsetof(Taking, number));
	trial.old = create_doubts(true);
	trial.recent = create_doubts(false);
	trial.rest = RECORD_SORT(Statement, offsetof(Statement, place));
	statements_visit(step, inbox, (StatementVisitor){see_purged_span, see_statement, &trial});
	judge_by_source(&trial, &trial.old);
	judge_by_source(&trial, &trial.recent);
	judge_by_other_purges(&trial);

	MemoryContextSwitchTo(trial.lasting);
	deletions->takings = record_table_create(trial.takings);
	MemoryContextDelete(memory);
	step->execution->active |= !step->policy.read_only;
	return deletions;
}

/*
 * Call this under the snapshot that the inbox was opened with, before the step reads any row. It changes
 * only the step's progress, which a read-only step does not save.
 */
Deletions *
deletions_judge(Step *step, Inbox *inbox)
{
	return judge(step, inbox, false);
}

/* The same without reading the source: each statement that may be a purge counts as one. */
Deletions *
deletions_foresee(Step *step, Inbox *inbox)
{
	return judge(step, inbox, true);
}

static const Taking *
find_taking(const Deletions *deletions, const GroupHeader *header)
{
	if (deletions->takings != NULL && header->kind == GROUP_DELETED)
		return record_table_find(deletions->takings, header->transaction, header->statement);
	if (deletions->takings != NULL && header->kind == GROUP_PURGED_SPAN)
		return record_table_find(deletions->takings, header->transaction, span_number(header));
	return NULL;
}

/* For a GROUP_DELETED. */
bool
deletions_is_correction(const Deletions *deletions, const GroupHeader *header)
{
	const Taking *taking = find_taking(deletions, header);

	Assert(header->kind == GROUP_DELETED);
	return deletions->takings != NULL && (taking == NULL || !taking->is_purge);
}

/* The times to freeze on coming to a group of any kind. Each group of a purge gives all of its times. */
Span
deletions_purge_at(Deletions *deletions, const GroupHeader *header)
{
	const Taking *taking = find_taking(deletions, header);

	return taking != NULL && taking->is_purge ? taking->span : EMPTY_SPAN;
}

/* Likewise the times that a correction took, after deletions_foresee. */
Span
deletions_correction_at(Deletions *deletions, const GroupHeader *header)
{
	const Taking *taking = find_taking(deletions, header);

	return taking != NULL && !taking->is_purge ? taking->span : EMPTY_SPAN;
}

void
deletions_end(Deletions *deletions)
{
	if (deletions->takings != NULL)
		record_table_end(deletions->takings);
	pfree(deletions);
}
