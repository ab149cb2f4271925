/*
 * joined.c
 *		Makes each late or changed row of a joined table a correction of the source rows that it could match.
 *
 * A row that is beyond the bounds of all source rows that have been joined only moves its table's watermark.
 * The join will find it there. Any other concerns the source rows in some span (join_marks_sources_of), and
 * what becomes of it depends on their windows:
 *
 *	- They are marked dirty. If it is worth a query, that is only for the source rows with its keys.
 *	- Sealed ones stay as they are unless on_late is 'apply', and the row is listed.
 *	- Frozen ones take the difference if they can (rejoin.c). If not, the row is listed.
 *
 * A row is listed by that span alone. The source cannot say that it had no match: that may have been purged.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/memutils.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/joined.h"
#include "stream/correct/partner_set.h"
#include "stream/join/join_plan.h"
#include "stream/purge/row_times.h"
#include "stream/step/input.h"
#include "stream/step/expiry.h"
#include "stream/step/source_scan.h"

typedef struct JoinedReading
{
	RowJudge judge; /* of the source rows that are found */
	Triage *triage;
	Step *step;
	const TimeJoin *join;
	JoinMarks *marks;
	Deletions *deletions;
	Rejoin *rejoin;
	MemoryContext memory;
	MemoryContext garbage;

	GroupKind kind;
	int64 rows;				   /* of that kind so far */
	Bitmapset *listed_updates; /* by the numbers of their rows */
	bool needs_rejoin;

	/* Made for the first row that is not plainly in time. */
	PartnerSet *changed;
	ExprState *filter;
	ExprContext *filtered;
} JoinedReading;

/* What the windows are like that have rows in some span. */
typedef struct Touched
{
	bool some_sealed;
	bool all_sealed;
	bool some_frozen;
	bool some_expired;
} Touched;

static void
find_seal_points(WindowShape *shape, int64 time, int64 *least, int64 *greatest)
{
	Slice slice;

	*least = *greatest = time_add(time, 1);
	if (shape->kind->follows_rows)
		return;
	slice = window_slice_of_row(shape, &(RowTime){time});
	shape->kind->seal_points(shape, &slice, least, greatest);
}

static Touched
look_at_windows(const Step *step, Span sources)
{
	WindowShape *shape = step->shape;
	const Watermark *own = watermarks_own(step->watermarks);
	int64 sealed = own->before.marks.sealed;
	Span times = {time_add(sources.since, -shape->stretch), sources.until};
	int64 first;
	int64 last;
	int64 other;

	if (!shape->kind->follows_rows)
		times = window_rows_needed(shape, window_affected(shape, sources));
	find_seal_points(shape, sources.since, &first, &other);
	find_seal_points(shape, sources.until - 1, &other, &last);

	/* Of a key's own watermark it is only known that it is not behind the stream's. */
	return (Touched){first <= sealed || watermarks_are_by_key(step->stream),
					 last <= sealed && !shape->kind->follows_rows,
					 frozen_overlaps(step->progress, times),
					 first <= sealed && retain_has_expired(step, own, first)};
}

static bool
could_match(JoinedReading *reading, Key row)
{
	const Definition *joined = reading->step->definition;
	TupleTableSlot *slot;

	if (reading->changed == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(reading->memory);
		EState *executor = CreateExecutorState();

		reading->changed = partner_set_create(reading->step, reading->join);
		reading->filter = ExecPrepareQual(
			(List *) row_needs_over_captured(reading->join->filter, joined->captured_vars),
			executor);
		reading->filtered = GetPerTupleExprContext(executor);
		reading->filtered->ecxt_scantuple = ExecStoreAllNullTuple(
			MakeSingleTupleTableSlot(CreateTupleDescCopy(joined->captured), &TTSOpsVirtual));
		MemoryContextSwitchTo(caller);
	}
	slot = reading->filtered->ecxt_scantuple;
	slot->tts_values = row.values;
	slot->tts_isnull = row.isnull;
	return partner_set_could_match(reading->changed, row) &&
		   ExecQualAndReset(reading->filter, reading->filtered);
}

/* An update is listed once: by its new version, or else by its old one. */
static void
list_row(JoinedReading *reading, LateReason reason, Key row)
{
	int number = (int) Min(reading->rows, INT_MAX);

	if (reading->kind == GROUP_OLD && bms_is_member(number, reading->listed_updates))
		return;
	late_add_row(reading->step->late, reason, triage_detail(reading->kind), row);
	if (reading->kind == GROUP_NEW && number < INT_MAX)
	{
		MemoryContext caller = MemoryContextSwitchTo(reading->memory);

		reading->listed_updates = bms_add_member(reading->listed_updates, number);
		MemoryContextSwitchTo(caller);
	}
}

static void
correct_row(JoinedReading *reading, Key row, Span sources, bool is_adopted)
{
	bool applies = reading->triage->applies;
	Touched touched = look_at_windows(reading->step, sources);
	bool is_refused = is_adopted || (applies && touched.some_expired);

	if (applies || !touched.all_sealed)
	{
		partner_set_add(reading->changed, row, sources);
		if (touched.some_frozen &&
			!rejoin_offer(reading->rejoin, reading->join, reading->kind, row, sources))
		{
			reading->marks->unsure = span_union(reading->marks->unsure, sources);
			is_refused = true;
		}
	}
	if (is_refused)
		list_row(reading, LATE_FROZEN, row);
	else if (touched.some_sealed && !applies && reading->kind != GROUP_INSERTED)
		list_row(reading, LATE_CHANGED, row);
	else if (touched.some_sealed && !applies)
		list_row(reading, touched.all_sealed ? LATE_LATE : LATE_PARTLY, row);
}

/* With another policy, a late row is counted when it is listed. */
static bool
counts_as_late(const JoinedReading *reading, int64 time)
{
	Step *step = reading->step;

	return time < watermarks_of_source(step->watermarks, reading->join->source)
					  ->before.marks.watermark &&
		   reading->kind == GROUP_INSERTED && reading->triage->applies &&
		   !progress_is_backfilling(step->progress) && sources_is_first_of_table(step->definition);
}

/* Could it match a row of an adopted window? Those were never read, so all that is known is that they are old. */
static bool
reaches_adopted(const JoinedReading *reading, Span times)
{
	const Step *step = reading->step;
	int64 since = option_since(&step->stream->options);

	return option_is_true(&step->stream->options, OPTION_ADOPT) && since != TIME_MIN &&
		   !span_is_empty(times) && frozen_contains(step->progress, since - 1) &&
		   times.since < time_add(since - 1, Max(reading->marks->reach.until, 1));
}

static void
see_row(Key row, Span times, void *context)
{
	JoinedReading *reading = context;
	Step *step = reading->step;
	Span sources = join_marks_sources_of(reading->marks, times);
	bool is_late = counts_as_late(reading, times.since);
	bool is_adopted = reaches_adopted(reading, times);

	if (!span_is_empty(times) && triage_sign(reading->kind) > 0)
		watermarks_observe_source(step->watermarks, reading->join->source, times.since,
								  reading->kind == GROUP_INSERTED);
	if (is_late || is_adopted || !span_is_empty(sources))
	{
		MemoryContext caller = MemoryContextSwitchTo(reading->garbage);

		if (could_match(reading, row))
		{
			step->execution->counts.rows_late += is_late;
			if (!span_is_empty(sources))
				correct_row(reading, row, sources, is_adopted);
			else if (is_adopted)
				list_row(reading, LATE_FROZEN, row);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reading->garbage);
	}
	reading->rows++;
}

static bool
filter_kind(const GroupHeader *header, void *context)
{
	const JoinedReading *reading = context;

	return header->kind == reading->kind &&
		   (header->kind != GROUP_DELETED || deletions_is_correction(reading->deletions, header));
}

/* Returns how many rows there were. */
static int64
read_kind(JoinedReading *reading, Inbox *inbox, GroupKind kind)
{
	Batch *batch;

	if (!inbox_has(inbox, kind))
		return 0;
	reading->kind = kind;
	reading->rows = 0;
	batch = row_times_batch(reading->step, see_row, reading);
	inbox_read(inbox, batch, filter_kind, reading);
	batch_flush(batch);
	return reading->rows;
}

static bool
see_touched_span(const GroupHeader *header, void *context)
{
	JoinedReading *reading = context;
	Span sources = join_marks_sources_of(reading->marks, header->span);

	if (header->kind == GROUP_TOUCHED_SPAN && !span_is_empty(sources))
	{
		dirty_add(reading->triage->dirty, EVERY_KEY, sources);
		reading->marks->unsure = span_union(reading->marks->unsure, sources);
	}
	return false;
}

static void
mark_span(Key key, Span span, void *dirty)
{
	dirty_add(dirty, EVERY_KEY, span);
}

static uint8
mark_source_row(RowJudge *judge, const InputRow *row)
{
	JoinedReading *reading = (JoinedReading *) judge;

	if (dirty_overlaps(reading->changed->sources, row->key, span_of_instant(row->time.time)))
		triage_touch(reading->triage, row);
	return FATE_IGNORED;
}

/* Only the rows themselves show which keys are concerned, and whether a session reaches into frozen times. */
static bool
is_worth_a_query(const JoinedReading *reading)
{
	const Step *step = reading->step;
	const Definition *branch = step->definition;

	if (reading->triage->postpones)
		return false;
	if (triage_may_be_refused(reading->triage))
		return true;
	return partner_set_has_keys(reading->changed) &&
		   (step->execution->allowance == NULL || source_scan_is_indexed(branch) ||
			join_plan_finds_source_rows(branch, reading->join));
}

static void
mark_dirty(JoinedReading *reading)
{
	Step *step = reading->step;

	step_turn(step, step->definition->joined_to->number);
	if (is_worth_a_query(reading))
	{
		source_scan_lock_late(step->execution);
		reading->judge =
			(RowJudge){.judge = mark_source_row, .ignores_query = true, .observed = EMPTY_SPAN};
		(void) input_read_source(step, &reading->judge,
								 partner_set_source_condition(reading->changed));
	}
	else
		dirty_visit(reading->changed->sources, mark_span, reading->triage->dirty);
	step_turn(step, reading->join->source);
}

static JoinedReading
begin_reading(Triage *triage)
{
	Step *step = triage->step;
	const TimeJoin *join = time_joins_of(step->definition);

	return (JoinedReading){.triage = triage,
						   .step = step,
						   .join = join,
						   .marks = waiting_marks(step->execution->waiting, join),
						   .memory = CurrentMemoryContext,
						   .garbage = AllocSetContextCreate(CurrentMemoryContext, "windowing row",
															ALLOCSET_DEFAULT_SIZES)};
}

/* Call this once all purges are known, and before any source row is joined. */
void
joined_read_inbox(Triage *triage, Inbox *inbox, Deletions *deletions, Rejoin *rejoin)
{
	JoinedReading reading = begin_reading(triage);
	int64 updated;
	int64 deleted;

	reading.deletions = deletions;
	reading.rejoin = rejoin;
	if (inbox_has(inbox, GROUP_TOUCHED_SPAN))
		inbox_read(inbox, NULL, see_touched_span, &reading);
	input_count_read(triage->step, read_kind(&reading, inbox, GROUP_INSERTED));
	updated = read_kind(&reading, inbox, GROUP_NEW);
	(void) read_kind(&reading, inbox, GROUP_OLD);
	(void) read_kind(&reading, inbox, GROUP_ADDED);
	updated += read_kind(&reading, inbox, GROUP_REMOVED);
	deleted = read_kind(&reading, inbox, GROUP_DELETED);
	if (updated + deleted > 0)
		input_count_changed(triage->step, updated, deleted);
	if (reading.changed != NULL && reading.changed->rows > 0)
		mark_dirty(&reading);
	MemoryContextDelete(reading.garbage);
}

static void
foresee_row(Key row, Span times, void *context)
{
	JoinedReading *reading = context;
	Span sources = join_marks_sources_of(reading->marks, times);

	reading->needs_rejoin |= !span_is_empty(sources) &&
							 !frozen_overlaps(reading->step->progress, sources) &&
							 look_at_windows(reading->step, sources).some_frozen;
}

static bool
foresee_group(const GroupHeader *header, void *context)
{
	return !((JoinedReading *) context)->needs_rejoin;
}

/* Might a frozen window take the difference of one of its rows? Then no inbox can be read in parts. */
bool
joined_needs_whole_inbox(Triage *triage, Inbox *inbox)
{
	JoinedReading reading = begin_reading(triage);
	Batch *batch = row_times_batch(triage->step, foresee_row, &reading);

	if (frozen_count(triage->step->progress) > 0 && triage_can_subtract(triage))
		inbox_read(inbox, batch, foresee_group, &reading);
	batch_flush(batch);
	return reading.needs_rejoin;
}
