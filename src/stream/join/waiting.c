/*
 * waiting.c
 *		Decides which source rows wait, stores them, and releases them.
 *
 * Whether a row waits follows from its own values and the joins' marks (join_marks_hold), and from nothing
 * else. So any reading of the source or of an inbox can tell, without a look at the store. In return,
 * whoever moves a mark must in the same step take out of the store all the rows that it no longer holds.
 *
 * A released row goes through the gate again, like a new one. So does what is left of its group.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/sources.h"
#include "stream/catalog/stream.h"
#include "stream/join/join_plan.h"
#include "stream/join/waiting.h"
#include "stream/join/waiting_store.h"
#include "stream/join/withdrawals.h"
#include "stream/state/note.h"
#include "support/pace.h"

#define NO_JOIN (-1)

/* The arrays have an element for each source. Some are used for the branches, and some for the others. */
struct TimeJoins
{
	MemoryContext memory;
	int nsources;
	JoinMarks *marks;
	JoinMarks *stored;
	RowNeeds **needs;
	Withdrawals **withdrawals;
	Query **stand_ins;
	int64 *passes_until; /* in this reading, new rows before this time are released as they come */
	bool has_unread_partners;
	int64 arrival; /* of the rows that are stored now */
};

/* Takes some groups out of the store, and puts back the rows that stay. */
typedef struct Sifting
{
	TimeJoins *waiting;
	const StepContext *context;
	Span times;
	WaitingTest stays;
	void *argument;
} Sifting;

/* The least times of the groups that start before some time. */
typedef struct Starts
{
	int64 before;
	int64 *times;
	size_t count;
	size_t capacity;
} Starts;

/* NULL if the stream has no join on time. */
TimeJoins *
waiting_open(const StepContext *context, MemoryContext memory)
{
	int count = context->stream->nsources;
	MemoryContext caller;
	TimeJoins *waiting;

	if (!definition_has_joins(context->definition))
		return NULL;
	caller = MemoryContextSwitchTo(memory);
	waiting = palloc(sizeof(TimeJoins));
	*waiting = (TimeJoins){memory,
						   count,
						   join_marks_read(context->stream, count, context->snapshot),
						   palloc(count * sizeof(JoinMarks)),
						   palloc0(count * sizeof(RowNeeds *)),
						   palloc0(count * sizeof(Withdrawals *)),
						   palloc0(count * sizeof(Query *)),
						   palloc(count * sizeof(int64))};
	memcpy(waiting->stored, waiting->marks, count * sizeof(JoinMarks));
	waiting_begin_reading(waiting, false);
	MemoryContextSwitchTo(caller);
	return waiting;
}

JoinMarks *
waiting_marks(TimeJoins *waiting, const TimeJoin *join)
{
	return &waiting->marks[join->source];
}

/* For each source, a query that new plans are to read in its place, or NULL. The caller may set them. */
Query **
waiting_stand_ins(TimeJoins *waiting)
{
	return waiting->stand_ins;
}

/* May a row of this time be counted with other partners than it has? */
bool
waiting_is_unsure(const TimeJoins *waiting, const Definition *branch, int64 time)
{
	ListCell *lc;

	foreach(lc, branch->joins)
	{
		if (span_overlaps(waiting->marks[((TimeJoin *) lfirst(lc))->source].unsure,
						  span_of_instant(time)))
			return true;
	}
	return false;
}

/* Call this whenever the inboxes have been opened. Says whether some of a joined table's stays unread. */
void
waiting_begin_reading(TimeJoins *waiting, bool has_unread_partners)
{
	for (int i = 0; i < waiting->nsources; i++)
		waiting->passes_until[i] = TIME_MIN;
	waiting->has_unread_partners = has_unread_partners;
}

/* Only passes write the store, and they take turns. So a pass reads it as it is now. */
static Snapshot
register_snapshot(const StepContext *context)
{
	if (context->read_only)
		return RegisterSnapshot(context->snapshot);
	CommandCounterIncrement();
	return RegisterSnapshot(GetLatestSnapshot());
}

static void
scan_store(const StepContext *context, GroupScan scan)
{
	Snapshot snapshot = register_snapshot(context);

	waiting_store_scan(context->stream, snapshot, scan);
	UnregisterSnapshot(snapshot);
}

/* A scan that reads the groups that it chooses, in their order of arrival if the query goes by that. */
static GroupScan
reading_into(Batch *batch, int64 *arrival, const StepContext *context, GroupScan scan)
{
	scan.batch = batch;
	scan.arrival = spec_needs_arrival_order(context->definition->spec) ? arrival : NULL;
	return scan;
}

static BatchNeeds
find_needs(TimeJoins *waiting, const Definition *branch, const Batch *batch)
{
	RowNeeds **needs = &waiting->needs[branch->number];

	if (*needs == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(waiting->memory);

		*needs = row_needs_create(branch);
		MemoryContextSwitchTo(caller);
	}
	return row_needs_find(*needs, batch);
}

/* The place among a branch's joins of the first that holds a row, or NO_JOIN. */
static inline int
find_holder(TimeJoins *waiting, const List *joins, int64 time, const Span *partners, bool is_new)
{
	ListCell *lc;

	foreach(lc, joins)
	{
		int source = ((const TimeJoin *) lfirst(lc))->source;
		JoinMarks *marks = &waiting->marks[source];

		if (!join_marks_hold(marks, time, partners[foreach_current_index(lc)]))
			continue;
		if (!is_new || time >= waiting->passes_until[source])
			return foreach_current_index(lc);
		marks->released_until = time + 1;
	}
	return NO_JOIN;
}

static WaitingRow
hold_row(TimeJoins *waiting, const List *joins, const BatchNeeds *needs, int row, int holder)
{
	int source = ((const TimeJoin *) list_nth(joins, holder))->source;
	Span partners = row_needs_of(needs, row)[holder];

	join_marks_note_row(&waiting->marks[source], needs->times[row], partners, false);
	return (WaitingRow){row, source, partners.until, needs->times[row]};
}

/* For a row that goes on to the query. "needed" has a span for each join. */
static inline void
let_pass(TimeJoins *waiting, const StepContext *context, const BatchNeeds *needs, int row, int rows,
		 Gate *gate, Span *needed)
{
	int64 time = needs->times[row];
	ListCell *lc;

	foreach(lc, context->definition->joins)
	{
		int place = foreach_current_index(lc);
		int source = ((const TimeJoin *) lfirst(lc))->source;
		JoinMarks *marks = &waiting->marks[source];
		Span partners = row_needs_of(needs, row)[place];
		const Progress *purges = stream_source_progress(context->stream, source);

		if (needs->failed[row])
			needed[place] = ALL_TIME;
		if (span_is_empty(partners))
			continue;
		needed[place] = span_union(needed[place], partners);
		if (context->read_only)
			continue;
		join_marks_note_row(marks, time, partners, true);
		if (waiting->has_unread_partners)
			marks->unsure = span_union(marks->unsure, span_of_instant(time));
		if (frozen_count(purges) == 0 || !frozen_overlaps(purges, partners))
			continue;
		if (gate->lacks == NULL)
			gate->lacks = palloc0(rows * sizeof(int));
		gate->lacks[row] = source;
	}
}

static void
withdraw_later(TimeJoins *waiting, const Definition *branch, const Batch *batch,
			   const WaitingRow *rows, int count)
{
	Withdrawals **withdrawals = &waiting->withdrawals[branch->number];

	if (*withdrawals == NULL)
		*withdrawals = withdrawals_create(branch->captured, waiting->memory);
	for (int i = 0; i < count; i++)
	{
		size_t at = (size_t) rows[i].row * batch->desc->natts;

		withdrawals_add(*withdrawals, (Key){batch->values + at, batch->isnull + at}, rows[i].time);
	}
}

/* Parts a batch into the rows that wait and the others. What it returns lasts as long as the rows. */
void
waiting_gate(TimeJoins *waiting, const StepContext *context, const Batch *batch, Gate *gate)
{
	const List *joins = context->definition->joins;
	BatchNeeds needs = find_needs(waiting, context->definition, batch);
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	WaitingRow *held = palloc(batch->count * sizeof(WaitingRow));
	bool *waits = palloc0(batch->count * sizeof(bool));
	Span *needed = palloc(needs.njoins * sizeof(Span));
	int count = 0;

	gate->lacks = NULL;
	for (int i = 0; i < needs.njoins; i++)
		needed[i] = EMPTY_SPAN;
	for (int row = 0; row < batch->count; row++)
	{
		int holder = NO_JOIN;

		if (gate->is_hidden != NULL && gate->is_hidden[row])
			continue;
		if (gate->policy != WAIT_SHOW && needs.times[row] >= gate->since &&
			(gate->exempt == NULL || !frozen_contains(gate->exempt, needs.times[row])))
			holder = find_holder(waiting, joins, needs.times[row], row_needs_of(&needs, row),
								 gate->policy == WAIT_KEEP);
		waits[row] = holder != NO_JOIN;
		if (waits[row])
			held[count++] = hold_row(waiting, joins, &needs, row, holder);
		else
			let_pass(waiting, context, &needs, row, batch->count, gate, needed);
	}

	gate->waits = count > 0 ? waits : NULL;
	for (int i = 0; i < needs.njoins; i++)
		join_plan_set_times(gate->parameters, i, needed[i]);
	if (count > 0 && gate->policy == WAIT_KEEP)
		waiting_store_add(context, batch, held, count, waiting->arrival);
	if (count > 0 && gate->policy == WAIT_WITHDRAW)
		withdraw_later(waiting, context->definition, batch, held, count);
	MemoryContextSwitchTo(caller);
}

static void
sift_batch(Batch *batch, void *argument)
{
	const Sifting *sifting = argument;
	const List *joins = sifting->context->definition->joins;
	BatchNeeds needs = find_needs(sifting->waiting, sifting->context->definition, batch);
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	WaitingRow *kept = palloc(batch->count * sizeof(WaitingRow));
	int count = 0;

	for (int row = 0; row < batch->count; row++)
	{
		size_t at = (size_t) row * batch->desc->natts;
		int64 time = needs.times[row];
		int holder = find_holder(sifting->waiting, joins, time, row_needs_of(&needs, row), false);

		if (!span_contains(sifting->times, span_of_instant(time)) ||
			sifting->stays((Key){batch->values + at, batch->isnull + at}, time, sifting->argument))
			kept[count++] = hold_row(sifting->waiting, joins, &needs, row, Max(holder, 0));
	}
	waiting_store_add(sifting->context, batch, kept, count, sifting->waiting->arrival);
	MemoryContextSwitchTo(caller);
}

static void
sift_groups(Sifting *sifting, GroupChooser chooser, void *argument)
{
	const Definition *branch = sifting->context->definition;
	Batch *batch = batch_create(branch->captured, sift_batch, sifting);
	Snapshot snapshot = register_snapshot(sifting->context);
	ListCell *lc;

	foreach(lc, branch->joins)
		waiting_store_scan(sifting->context->stream, snapshot,
						   reading_into(batch, &sifting->waiting->arrival, sifting->context,
										(GroupScan){((TimeJoin *) lfirst(lc))->source, chooser,
													argument, .removes = true}));
	batch_flush(batch);
	UnregisterSnapshot(snapshot);
}

static GroupChoice
choose_overlapping(const StoredGroup *group, void *times)
{
	return span_overlaps(group->times, *(Span *) times) ? GROUP_CHOSEN : GROUP_PASSED_OVER;
}

/* Asks of each stored row with one of these times whether it stays. */
void
waiting_sift(TimeJoins *waiting, const StepContext *context, Span times, WaitingTest stays,
			 void *argument)
{
	sift_groups(&(Sifting){waiting, context, times, stays, argument}, choose_overlapping, &times);
}

static GroupChoice
choose_withdrawn(const StoredGroup *group, void *withdrawals)
{
	return withdrawals_overlap(withdrawals, group->times) ? GROUP_CHOSEN : GROUP_PASSED_OVER;
}

static bool
is_not_withdrawn(Key row, int64 time, void *withdrawals)
{
	return !withdrawals_take(withdrawals, row, time);
}

/* Call this once an inbox has been read: a row's deletion may have been read before its insertion. */
void
waiting_withdraw(TimeJoins *waiting, const StepContext *context)
{
	Withdrawals **withdrawals = &waiting->withdrawals[context->definition->number];

	while (*withdrawals != NULL && withdrawals_load(*withdrawals))
		sift_groups(&(Sifting){waiting, context, ALL_TIME, is_not_withdrawn, *withdrawals},
					choose_withdrawn, *withdrawals);
	*withdrawals = NULL;
}

static GroupChoice
choose_due(const StoredGroup *group, void *until)
{
	return group->due <= *(int64 *) until ? GROUP_CHOSEN : GROUPS_ENDED;
}

/* Lowers a release to the due time of the last group that it has room for. */
static GroupChoice
count_due(const StoredGroup *group, void *argument)
{
	Release *release = argument;

	if (group->due > release->complete_until)
		return GROUPS_ENDED;
	release->rows -= WAITING_GROUP_ROWS;
	if (release->rows > 0)
		return GROUP_PASSED_OVER;
	release->complete_until = group->due;
	return GROUPS_ENDED;
}

static GroupChoice
note_start(const StoredGroup *group, void *argument)
{
	Starts *starts = argument;

	if (group->times.since >= starts->before)
		return GROUP_PASSED_OVER;
	if (starts->count == starts->capacity)
	{
		starts->capacity = Max(2 * starts->capacity, 64);
		starts->times = repalloc_huge(starts->times, starts->capacity * sizeof(int64));
	}
	starts->times[starts->count++] = group->times.since;
	return GROUP_PASSED_OVER;
}

#define ST_SORT sort_times
#define ST_ELEMENT_TYPE int64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* The time before which about so many stored rows are, or "until" if there are no more before that. */
static int64
find_time_after_rows(const StepContext *context, int source, int64 until, int64 rows)
{
	Starts starts = {until, palloc(0)};
	size_t room = (size_t) (Max(rows, 0) / WAITING_GROUP_ROWS);

	scan_store(context, (GroupScan){source, note_start, &starts});
	if (starts.count > room)
	{
		sort_times(starts.times, starts.count);
		until = starts.times[room] + 1;
	}
	pfree(starts.times);
	return until;
}

/*
 * Moves a join's marks, and adds to a batch the rows that they may no longer hold. The batch must lead to
 * the gate, with WAIT_KEEP. Returns false if the release has had to stop short.
 */
bool
waiting_release(TimeJoins *waiting, const StepContext *context, const TimeJoin *join,
				Release release, Batch *released)
{
	JoinMarks *marks = waiting_marks(waiting, join);
	int64 wanted = release.complete_until;
	int64 everything = time_add(context->units.furthest, 1);
	Span times = {TIME_MIN, everything};

	if (wanted > marks->complete_until)
	{
		if (release.rows != PACE_UNLIMITED)
			scan_store(context, (GroupScan){join->source, count_due, &release});
		marks->complete_until = Max(marks->complete_until, release.complete_until);
		scan_store(context, reading_into(released, &waiting->arrival, context,
										 (GroupScan){join->source, choose_due,
													 &marks->complete_until, .removes = true}));
		batch_flush(released);
	}
	if (release.complete_until < wanted || !release.is_total)
		return release.complete_until >= wanted;

	if (release.rows != PACE_UNLIMITED)
		times.until = find_time_after_rows(context, join->source, everything, release.rows);
	waiting->passes_until[join->source] = times.until;
	scan_store(context, reading_into(released, &waiting->arrival, context,
									 (GroupScan){join->source, choose_overlapping, &times,
												 .removes = true}));
	batch_flush(released);
	return times.until == everything;
}

typedef struct Oldest
{
	int64 time;
	int64 longest_wait; /* no row is due further than this after its time */
} Oldest;

static GroupChoice
note_oldest(const StoredGroup *group, void *argument)
{
	Oldest *oldest = argument;

	if (oldest->time != TIME_MAX && oldest->longest_wait != TIME_MAX &&
		time_add(oldest->time, oldest->longest_wait) < group->due)
		return GROUPS_ENDED;
	oldest->time = Min(oldest->time, group->times.since);
	return GROUP_PASSED_OVER;
}

/* The least time of any branch's waiting rows, which no watermark may pass. TIME_MAX if there are none. */
int64
waiting_ceiling(TimeJoins *waiting, const StepContext *context)
{
	Oldest oldest = {TIME_MAX};

	if (waiting == NULL)
		return TIME_MAX;
	for (int i = sources_count_branches(context->definition); i < waiting->nsources; i++)
	{
		oldest.longest_wait = waiting->marks[i].reach.until;
		scan_store(context, (GroupScan){i, note_oldest, &oldest});
	}
	return oldest.time;
}

/*
 * How far up_to takes the stream's watermark now, or TIME_MIN. What waiting rows keep it from is made up for
 * as they are released. That is kept in the marks of the first source, which is joined to nothing.
 */
int64
waiting_limit_up_to(TimeJoins *waiting, const StepContext *context, int64 up_to)
{
	int64 ceiling;

	if (waiting == NULL)
		return up_to;
	up_to = Max(up_to, waiting->marks[0].complete_until);
	if (up_to == TIME_MIN)
		return up_to;
	ceiling = waiting_ceiling(waiting, context);
	waiting->marks[0].complete_until = ceiling < up_to ? up_to : TIME_MIN;
	return Min(up_to, ceiling);
}

void
waiting_forget_up_to(TimeJoins *waiting)
{
	waiting->marks[0].complete_until = TIME_MIN;
}

/*
 * Stores the marks as a step has left them. Returns whether they had changed.
 *
 * "sealed" is the furthest sealing point of any key. A row that comes behind that must not wait, or a sealed
 * window would lack it meanwhile.
 */
bool
waiting_save(TimeJoins *waiting, const StepContext *context, int64 sealed)
{
	int first = sources_count_branches(context->definition);
	size_t size = waiting->nsources * sizeof(JoinMarks);

	for (int i = first; i < waiting->nsources; i++)
	{
		JoinMarks *marks = &waiting->marks[i];

		if (stream_applies_late(context->stream) && sealed > marks->released_until)
			marks->released_until =
				Max(marks->released_until, Min(sealed, waiting_ceiling(waiting, context)));
		if (frozen_count(context->progress) == 0)
			marks->unsure = EMPTY_SPAN;
	}
	if (memcmp(waiting->marks, waiting->stored, size) == 0)
		return false;
	CommandCounterIncrement();
	join_marks_write(context, waiting->marks, waiting->nsources);
	memcpy(waiting->stored, waiting->marks, size);
	return true;
}

/* Adds all of a branch's stored rows to a batch. The caller has yet to flush it. */
void
waiting_read_all(const StepContext *context, Batch *batch)
{
	int64 arrival;
	ListCell *lc;

	foreach(lc, context->definition->joins)
		scan_store(context, reading_into(batch, &arrival, context,
										 (GroupScan){((TimeJoin *) lfirst(lc))->source}));
}

static GroupChoice
note_times(const StoredGroup *group, void *times)
{
	*(Span *) times = span_union(*(Span *) times, group->times);
	return GROUP_PASSED_OVER;
}

/* May the source have lost some of the stored rows? */
bool
waiting_has_purged(const Stream *stream)
{
	Span times = EMPTY_SPAN;
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	for (int source = 1; source < stream->nsources; source++)
		waiting_store_scan(stream, snapshot, (GroupScan){source, note_times, &times});
	UnregisterSnapshot(snapshot);
	return !span_is_empty(times) && frozen_overlaps(&stream->progress, times);
}

/* It does not read them, so they may be another query's. */
void
waiting_discard_all(const Stream *stream)
{
	CommandCounterIncrement();
	for (int source = 0; source < MAX_SOURCES; source++)
		notes_delete_up_to(stream, NOTE_WAITING + source, TIME_MAX);
}
