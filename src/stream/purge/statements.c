/*
 * statements.c
 *		Sums up the deleted rows of an inbox by statement, and finds the reloads.
 *
 * The inbox is read once, in the order of arrival, so that each DELETE is measured against the greatest
 * time that had arrived before it. A statement is a reload if its transaction goes on to insert at least
 * half as many rows among the times that it took. That is a merge of two sorts: the statements by their
 * oldest time, and the inserted rows by theirs.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "stream/purge/row_times.h"
#include "stream/purge/statements.h"
#include "stream/step/source_scan.h"

#define DELETER_BITS 65536

/* With more statements of one transaction over one time than this, the rest are no reloads. */
#define MAX_OVERLAPPING 20000

/* A row that a transaction inserted, perhaps after a DELETE. It is a record. */
typedef struct Insertion
{
	int64 transaction;
	int64 time;
	int64 minus_place; /* so that of equal times, the last to arrive comes first */
} Insertion;

typedef struct WaitingGroup
{
	GroupHeader header;
	int64 place;
} WaitingGroup;

typedef struct Survey
{
	const Step *step;
	StatementVisitor visitor;
	Batch *batch;
	int64 places;

	/* The groups whose rows are in the batch. Each header counts those that are yet to be seen. */
	WaitingGroup *waiting;
	int capacity;
	int nwaiting;
	int nseen;

	Times read;
	int64 greatest;
	Statement piece; /* the latest groups of one statement; none if it has no rows */
	RecordSort *pieces;
	RecordSort *insertions;

	/* Has a bit set for each transaction that has deleted. Others may share the bit. */
	uint8 deleters[DELETER_BITS / BITS_PER_BYTE];
} Survey;

/* A statement that may yet prove to be a reload. */
typedef struct Candidate
{
	Statement statement;
	int64 inserted;
} Candidate;

typedef struct Matching
{
	StatementVisitor visitor;
	Candidate *candidates;
	int capacity;
	int count;
} Matching;

static inline void
add_time(Times *times, Span time, const TimeUnits *units)
{
	Span *span = time.since > units->furthest ? &times->ahead : &times->usual;

	*span = span_union(*span, time);
}

/* All times that the stream has read of a source. Of those beyond max_future, it may know only the greatest. */
Times
statements_times_read(const Step *step)
{
	const Progress *progress = step->input->progress;
	int64 newest = Max(progress->clock.greatest, progress->future_time);
	Times read = NO_TIMES;

	if (newest < progress->oldest_time)
		return read;
	add_time(&read, span_of_instant(progress->oldest_time), &step->units);
	add_time(&read, span_of_instant(newest), &step->units);
	if (!span_is_empty(read.usual))
		add_time(&read, span_of_instant(Min(newest, step->units.furthest)), &step->units);
	return read;
}

static inline uint32
deleter_bit(int64 transaction)
{
	return murmurhash32((uint32) (transaction ^ (transaction >> 32))) % DELETER_BITS;
}

static void
end_piece(Survey *survey)
{
	if (survey->piece.rows > 0)
		record_sort_put(survey->pieces, &survey->piece);
	survey->piece.rows = 0;
}

static void
see_deleted_row(Survey *survey, const WaitingGroup *group, Span time)
{
	const GroupHeader *header = &group->header;
	Statement *piece = &survey->piece;

	if (piece->rows == 0 || piece->transaction != header->transaction ||
		piece->number != header->statement)
	{
		uint32 bit = deleter_bit(header->transaction);

		end_piece(survey);
		*piece = (Statement){.transaction = header->transaction,
							 .number = header->statement,
							 .mode = header->mode,
							 .place = group->place,
							 .arrival = header->arrival,
							 .times = NO_TIMES,
							 .greatest = survey->greatest};
		survey->deleters[bit / BITS_PER_BYTE] |= 1 << (bit % BITS_PER_BYTE);
	}
	piece->rows++;
	piece->timed_rows += !span_is_empty(time);
	add_time(&piece->times, time, &survey->step->units);
}

static void
see_new_row(Survey *survey, const WaitingGroup *group, Span time)
{
	const TimeUnits *units = &survey->step->units;
	uint32 bit = deleter_bit(group->header.transaction);

	add_time(&survey->read, time, units);
	if (time.until - 1 <= units->furthest)
		survey->greatest = Max(survey->greatest, Min(time.until - 1, units->cap));
	if (group->header.kind == GROUP_INSERTED &&
		(survey->deleters[bit / BITS_PER_BYTE] & (1 << (bit % BITS_PER_BYTE))))
		record_sort_put(survey->insertions,
						&(Insertion){group->header.transaction, time.since, -group->place});
}

static void
see_row(Key row, Span time, void *context)
{
	Survey *survey = context;
	WaitingGroup *group = &survey->waiting[survey->nseen];

	Assert(survey->nseen < survey->nwaiting);
	if (group->header.kind == GROUP_DELETED)
		see_deleted_row(survey, group, time);
	else if (!span_is_empty(time))
		see_new_row(survey, group, time);
	if (--group->header.rows == 0)
		survey->nseen++;
}

static void
await_rows(Survey *survey, const GroupHeader *header)
{
	if (survey->nseen > 0)
	{
		survey->nwaiting -= survey->nseen;
		memmove(survey->waiting, survey->waiting + survey->nseen,
				survey->nwaiting * sizeof(WaitingGroup));
		survey->nseen = 0;
	}
	if (survey->nwaiting == survey->capacity)
		survey->waiting = repalloc(survey->waiting, (survey->capacity *= 2) * sizeof(WaitingGroup));
	survey->waiting[survey->nwaiting++] = (WaitingGroup){*header, survey->places++};
}

static bool
see_group(const GroupHeader *header, void *context)
{
	Survey *survey = context;

	switch (header->kind)
	{
		case GROUP_INSERTED:
		case GROUP_NEW:
		case GROUP_ADDED:
		case GROUP_DELETED:
			if (header->rows > 0)
				await_rows(survey, header);
			return true;
		case GROUP_PURGED_SPAN:
			batch_flush(survey->batch);
			survey->visitor.purged_span(header, survey->read, survey->visitor.context);
			return false;
		default:
			return false;
	}
}

/* Returns the statements in the order of their transaction and their oldest time. */
static RecordSort *
join_pieces(RecordSort *pieces)
{
	RecordSort *statements =
		RECORD_SORT(Statement, offsetof(Statement, transaction),
					offsetof(Statement, times.usual.since), offsetof(Statement, times.ahead.since));
	Statement piece;
	bool more = record_sort_next(pieces, &piece);

	while (more)
	{
		Statement whole = piece;

		while ((more = record_sort_next(pieces, &piece)) &&
			   piece.transaction == whole.transaction && piece.number == whole.number)
		{
			whole.rows += piece.rows;
			whole.timed_rows += piece.timed_rows;
			whole.times.usual = span_union(whole.times.usual, piece.times.usual);
			whole.times.ahead = span_union(whole.times.ahead, piece.times.ahead);
		}
		record_sort_put(statements, &whole);
	}
	record_sort_end(pieces);
	return statements;
}

/* Counts an inserted row for a statement. Returns true if that settles it, one way or the other. */
static bool
settle(const Matching *matching, Candidate *candidate, const Insertion *row)
{
	const Statement *statement = &candidate->statement;
	bool is_reload = false;

	if (row != NULL && row->transaction == statement->transaction &&
		row->time < statement_span(statement).until)
	{
		candidate->inserted += -row->minus_place > statement->place;
		is_reload = candidate->inserted * 2 >= statement->timed_rows;
		if (!is_reload)
			return false;
	}
	matching->visitor.statement(statement, is_reload, matching->visitor.context);
	return true;
}

static void
settle_candidates(Matching *matching, const Insertion *row)
{
	for (int i = matching->count - 1; i >= 0; i--)
	{
		if (settle(matching, &matching->candidates[i], row))
			matching->candidates[i] = matching->candidates[--matching->count];
	}
}

static void
add_candidate(Matching *matching, Candidate *candidate)
{
	if (matching->count == MAX_OVERLAPPING)
	{
		(void) settle(matching, candidate, NULL);
		return;
	}
	if (matching->count == matching->capacity)
		matching->candidates =
			repalloc(matching->candidates, (matching->capacity *= 2) * sizeof(Candidate));
	matching->candidates[matching->count++] = *candidate;
}

static bool
begins_by(const Statement *statement, const Insertion *row)
{
	if (statement->transaction != row->transaction)
		return statement->transaction < row->transaction;
	return statement_span(statement).since <= row->time;
}

static void
find_reloads(RecordSort *statements, RecordSort *insertions, StatementVisitor visitor)
{
	Matching matching = {visitor, palloc(sizeof(Candidate)), 1};
	Statement next;
	Insertion row;
	bool more = record_sort_next(statements, &next);

	while ((more || matching.count > 0) && record_sort_next(insertions, &row))
	{
		settle_candidates(&matching, &row);
		for (; more && begins_by(&next, &row); more = record_sort_next(statements, &next))
		{
			Candidate candidate = {next};

			if (!settle(&matching, &candidate, &row))
				add_candidate(&matching, &candidate);
		}
	}
	settle_candidates(&matching, NULL);
	for (; more; more = record_sort_next(statements, &next))
		visitor.statement(&next, false, visitor.context);
	record_sort_end(statements);
	record_sort_end(insertions);
}

void
statements_visit(const Step *step, Inbox *inbox, StatementVisitor visitor)
{
	Survey *survey = palloc0(sizeof(Survey));

	survey->step = step;
	survey->visitor = visitor;
	survey->batch = row_times_batch(step, see_row, survey);
	survey->capacity = 16;
	survey->waiting = palloc(survey->capacity * sizeof(WaitingGroup));
	survey->read = statements_times_read(step);
	survey->greatest = step->input->progress->clock.greatest;

	/* To a backfill that has read only old rows, a purge of old rows would look like a queue's. */
	if (step->progress->unread_since != TIME_MAX)
		survey->greatest =
			Max(survey->greatest,
				source_scan_newest(step->definition, step->input->upstream, step->units.cap));
	survey->pieces = RECORD_SORT(Statement, offsetof(Statement, transaction),
								 offsetof(Statement, number), offsetof(Statement, place));
	survey->insertions = RECORD_SORT(Insertion, offsetof(Insertion, transaction),
									 offsetof(Insertion, time), offsetof(Insertion, minus_place));

	inbox_read(inbox, survey->batch, see_group, survey);
	batch_flush(survey->batch);
	end_piece(survey);
	pfree(survey->waiting);
	find_reloads(join_pieces(survey->pieces), survey->insertions, visitor);
}
