/*
 * triage.c
 *		Decides what becomes of each late or changed row (rules 13 and 15).
 *
 * There are three ways to deal with such a row, and one row may need several, as it may be in several
 * windows. In order of preference:
 *
 *	1. It is added to a window's aggregates, or subtracted (difference.c). That needs no source, but
 *	   unless the window is frozen, it must be certain what the window has counted.
 *	2. Its key and time are marked dirty, and its windows are later computed again from the source.
 *	3. The row is listed in the late table, and the window stays as it is.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/resowner.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/correct/postponed.h"
#include "stream/correct/triage.h"
#include "stream/state/given_up.h"
#include "stream/retain/retain.h"

/* For each key. Where windows follow from their rows, each span takes a recomputation of its own. */
#define MAX_FIXED_SPANS 256
#define MAX_SEARCHED_SPANS 8

typedef struct Judge
{
	RowJudge judge;
	Triage *triage;
	GroupKind kind;
	int64 settled;	 /* rows so far */
	bool may_reread; /* inserted rows may be left to a recomputation */
	bool are_attached;
	bool *is_refused;	 /* see triage_judge_rejoined */
	Bitmapset *stranded; /* the numbers of the rows that note_stranded has found */
} Judge;

int
triage_sign(GroupKind kind)
{
	return kind == GROUP_OLD || kind == GROUP_REMOVED || kind == GROUP_DELETED ? -1 : 1;
}

/* The late_detail of a listed row. */
const char *
triage_detail(GroupKind kind)
{
	switch (kind)
	{
		case GROUP_OLD:
			return "before an update";
		case GROUP_NEW:
			return "after an update";
		case GROUP_REMOVED:
			return "removed";
		case GROUP_ADDED:
			return "added";
		case GROUP_DELETED:
			return "deleted";
		default:
			return NULL;
	}
}

Triage *
triage_create(Step *step, bool applies, bool keeps_slices)
{
	Triage *triage = palloc(sizeof(Triage));

	*triage = (Triage){.step = step,
					   .applies = applies,
					   .keeps_slices = keeps_slices,
					   .postpones = !allowance_permits_scan(step->execution->allowance),
					   .purges = step->input->progress,
					   .undecided = palloc0(step->stream->nsources * sizeof(Undecided *)),
					   .reread = EMPTY_SPAN,
					   .dirty = dirty_create(step->engine->keys, scope_is_searched(step->execution)
																	 ? MAX_SEARCHED_SPANS
																	 : MAX_FIXED_SPANS),
					   .gone = EMPTY_SPAN,
					   .amended = dirty_create(step->engine->keys, MAX_FIXED_SPANS),
					   .memory = CurrentMemoryContext,
					   .resources = CurrentResourceOwner};
	return triage;
}

/* Looks at the query. A step that has only rows in time never needs to. */
static void
prepare(Triage *triage)
{
	const Definition *definition = triage->step->definition;

	if (triage->is_prepared)
		return;
	triage->reach = difference_reach(triage->step->execution);
	triage->has_lookups = definition_has_lookups(definition);
	triage->is_repeatable =
		!triage->has_lookups && !contain_mutable_functions((Node *) definition->whole_query);
	triage->keys_are_own = source_has_own_keys(definition);
	triage->is_prepared = true;
}

bool
triage_has_lookups(Triage *triage)
{
	prepare(triage);
	return triage->has_lookups;
}

bool
triage_can_subtract(Triage *triage)
{
	prepare(triage);
	return triage->reach == DIFFERENCE_EVERYWHERE;
}

/* A judge runs in a subtransaction and in a short-lived context. What it opens must outlast both. */
static void
open_helpers(Triage *triage)
{
	int source = triage->step->definition->number;
	ResourceOwner resources = CurrentResourceOwner;
	MemoryContext memory = MemoryContextSwitchTo(triage->memory);

	CurrentResourceOwner = triage->resources;
	if (triage->reach != DIFFERENCE_NOWHERE && triage->difference == NULL)
		triage->difference = difference_open(triage->step, triage->reach, triage->dirty);
	if ((scope_needs_gaps(triage->step->shape) || engine_sees_across(triage->step->engine)) &&
		triage->undecided[source] == NULL)
		triage->undecided[source] = undecided_create(triage->step);
	CurrentResourceOwner = resources;
	MemoryContextSwitchTo(memory);
}

static Key
dirty_key(const Triage *triage, const InputRow *row)
{
	return triage->keys_are_own ? row->key : EVERY_KEY;
}

/*
 * If a key comes from a lookup that has changed, the other rows of a window may move to other keys. And
 * such a change gives new numbers to the rows that have them, however far back.
 */
static void
mark_dirty(Triage *triage, const InputRow *row, Span span)
{
	const Step *step = triage->step;

	if (triage->has_lookups && triage->applies && window_numbers_rows(step->shape->kind) &&
		frozen_count(step->progress) == 0 &&
		(span.since < row->watermark->before.marks.sealed ||
		 (!triage->keys_are_own && watermarks_are_by_key(step->stream))))
		span.since = TIME_MIN;
	dirty_add(triage->dirty, dirty_key(triage, row), span);
}

/*
 * A purge may freeze a window whose recomputation is postponed. It must have had the difference then (rule
 * 15), so it takes that at once, even if the query may not make the same of a row as before.
 */
static bool
amends_meanwhile(const Triage *triage)
{
	return triage->postpones && triage->reach == DIFFERENCE_EVERYWHERE && !triage->is_repeatable;
}

/* A changed row may have a partner now, but have had none when it arrived, and so be in no sum. */
static bool
takes_difference(const Judge *judge, const InputRow *row)
{
	const Step *step = judge->triage->step;

	/* Its partners in a join on time may have been purged, or have changed without its window. */
	if (step->definition->joins != NIL &&
		(frozen_contains(step->progress, row->time.time) ||
		 (judge->kind != GROUP_INSERTED &&
		  waiting_is_unsure(step->execution->waiting, step->definition, row->time.time))))
		return false;
	return judge->triage->reach == DIFFERENCE_EVERYWHERE &&
		   (judge->kind == GROUP_INSERTED || !judge->triage->has_lookups ||
			!given_up_names(step->input->progress, step->definition, row->source, row->time.time));
}

/* For windows that are not frozen, and have these times. */
static bool
prefers_difference(const Judge *judge, const InputRow *row, Span times)
{
	const Triage *triage = judge->triage;
	const Step *step = triage->step;

	return (triage->is_repeatable || triage->postpones) && takes_difference(judge, row) &&
		   triage->keeps_slices && times.since >= step->progress->counted_since &&
		   accum_row_is_finite(step->engine->accums, row->input.values, row->input.isnull);
}

/*
 * For sealed windows with a min, a max or an avg, which have these times. Unlike a sum, those need the changes
 * in their order: so the whole inbox must have been read, and no earlier change be waiting.
 */
static bool
amends_exactly(const Triage *triage, Span times)
{
	const Step *step = triage->step;

	return triage->reach == DIFFERENCE_IF_SEALED && triage->is_repeatable && triage->keeps_slices &&
		   !triage->postpones && !postponed_exist(step->progress) &&
		   times.since >= step->progress->counted_since &&
		   !frozen_overlaps(step->progress, times) && stream_applies_late(step->stream);
}

/* May the first of a row's windows, which has these rows and this sealing point, be another query's? */
static bool
is_redefined(const Step *step, Span rows, int64 seal_at)
{
	const Options *options = &step->stream->options;
	int64 until = step->progress->redefined_until;

	return seal_at <= until ||
		   (option_is_true(options, OPTION_ADOPT) && rows.since < option_since(options) &&
			option_since(options) <= until);
}

/* These return FATE_FROZEN if some window cannot take the row, or else 0. */

static uint8
correct_sealed_windows(Judge *judge, const InputRow *row, const Slice *slice)
{
	Triage *triage = judge->triage;
	Step *step = triage->step;
	WindowShape *shape = step->shape;
	Span extent = shape->kind->extent(shape, slice);
	Span sealed = window_rows_needed(shape, window_affected(shape, extent));
	bool is_foreign;
	bool by_difference;
	uint8 fate;
	int64 least;
	int64 greatest;

	shape->kind->seal_points(shape, slice, &least, &greatest);
	if (retain_has_expired(step, row->watermark, greatest))
		return FATE_FROZEN;
	fate = retain_has_expired(step, row->watermark, least) ? FATE_FROZEN : 0;

	is_foreign = is_redefined(step, sealed, least);
	if (!is_foreign && amends_exactly(triage, sealed))
	{
		open_helpers(triage);
		(void) difference_take_sealed(triage->difference, row, triage_sign(judge->kind));
		return fate;
	}
	by_difference =
		!is_foreign && prefers_difference(judge, row, sealed) && stream_applies_late(step->stream);
	if (!by_difference && !frozen_overlaps(step->progress, extent))
		mark_dirty(triage, row, extent);
	sealed.until = Min(sealed.until, row->watermark->before.marks.sealed);
	if (by_difference || frozen_overlaps(step->progress, sealed))
	{
		open_helpers(triage);
		if (is_foreign || !takes_difference(judge, row) ||
			!difference_take_sealed(triage->difference, row, triage_sign(judge->kind)))
			fate = FATE_FROZEN;
	}
	return fate;
}

static uint8
correct_stored_slice(Judge *judge, const InputRow *row, const Slice *slice)
{
	Triage *triage = judge->triage;
	Span extent = triage->step->shape->kind->extent(triage->step->shape, slice);

	if (!frozen_overlaps(triage->step->progress, extent) &&
		(!prefers_difference(judge, row, extent) ||
		 dirty_contains(triage->dirty, row->key, extent)))
		mark_dirty(triage, row, extent);
	else if (!takes_difference(judge, row))
		return FATE_FROZEN;
	else if (triage->keeps_slices)
	{
		open_helpers(triage);
		difference_take_slice(triage->difference, row, triage_sign(judge->kind));
	}
	return 0;
}

/* Keeps a dirty row, to be listed if its recomputation finds one of its windows frozen. */
static void
leave_undecided(Judge *judge, const InputRow *row)
{
	open_helpers(judge->triage);
	undecided_add(judge->triage->undecided[judge->triage->step->definition->number], row,
				  triage_detail(judge->kind),
				  judge->kind == GROUP_OLD || judge->kind == GROUP_NEW ? row->number : -1);
}

/* Whether a session, a run or a count reaches into frozen times is only known once it has been found. */
static uint8
correct_linked_windows(Judge *judge, const InputRow *row, bool is_sealed)
{
	Triage *triage = judge->triage;
	Step *step = triage->step;
	int64 time = row->time.time;
	Span joins = span_of_instant(time);

	/* With HAVING, no stored row need say whether it was in one session with a purged row. */
	if (step->definition->query->havingQual != NULL)
		joins.since = time_add(time, -step->shape->stretch);
	if (frozen_overlaps(step->progress, joins) ||
		(is_sealed &&
		 retain_has_expired(step, row->watermark, time_add(time, step->shape->stretch))))
		return FATE_FROZEN;
	mark_dirty(triage, row, span_of_instant(time));
	if (scope_count_gaps(step->execution) > 1)
		leave_undecided(judge, row);
	return 0;
}

/* Does a row's change reach its sealed windows? If so, they all take this pass's other changes too. */
static bool
reaches_sealed(Triage *triage, const InputRow *row)
{
	triage->applies |= row->time.time < triage->step->progress->reopened_until;
	return triage->applies;
}

/* The backfill has passed over such a row, so no window has it unless an adopted one does. */
static bool
was_never_read(const Step *step, const InputRow *row)
{
	const Options *options = &step->stream->options;

	return row->time.time < option_since(options) && !option_is_true(options, OPTION_ADOPT) &&
		   frozen_contains(step->progress, row->time.time);
}

/* "fate" is the row's by rule 5. An inserted row reaches its unsealed windows as any other does. */
static uint8
correct_row(Judge *judge, const InputRow *row, uint8 fate)
{
	Triage *triage = judge->triage;
	WindowShape *shape = triage->step->shape;
	bool in_sealed = (fate & FATE_MISSED) && reaches_sealed(triage, row);
	bool in_unsealed = (fate & FATE_TAKEN) && judge->kind != GROUP_INSERTED;
	Slice slice;

	if (!in_sealed && !in_unsealed)
		return fate;
	prepare(triage);
	if (in_sealed)
		fate |= FATE_APPLIED;
	if (was_never_read(triage->step, row))
		return fate | FATE_FROZEN;

	/* A row that has no window must fail here, to be listed or taken off the list. */
	slice = window_slice_of_row(shape, &row->time);
	if (scope_needs_gaps(shape))
		return fate | correct_linked_windows(judge, row, in_sealed);
	if (in_sealed)
		fate |= correct_sealed_windows(judge, row, &slice);
	if (in_unsealed)
		fate |= correct_stored_slice(judge, row, &slice);
	if (in_sealed && !(fate & FATE_FROZEN) && engine_sees_across(triage->step->engine) &&
		frozen_count(triage->step->progress) > 0)
		leave_undecided(judge, row);
	if (amends_meanwhile(triage) &&
		!frozen_overlaps(triage->step->progress, shape->kind->extent(shape, &slice)))
		dirty_add(triage->amended, dirty_key(triage, row), shape->kind->extent(shape, &slice));
	return fate;
}

/* Will a recomputation read the row anyway? To store it too could show a result that never was true. */
static bool
is_about_to_be_read(Triage *triage, const InputRow *row)
{
	Step *step = triage->step;
	WindowShape *shape = step->shape;
	Span times = span_of_instant(row->time.time);

	if (scope_needs_gaps(shape))
	{
		if (frozen_count(step->progress) > 0 ||
			row->time.time < row->watermark->before.marks.sealed)
			return false;
	}
	else
	{
		Slice slice = window_slice_of_row(shape, &row->time);

		times = shape->kind->extent(shape, &slice);
	}
	if (!dirty_contains(triage->dirty, row->key, times) || frozen_overlaps(step->progress, times))
		return false;
	triage->reread = span_union(triage->reread, times);
	return true;
}

/* A row for a time that was purged may be one that was counted before, and is being loaded again. */
bool
triage_may_be_counted(const Step *step, const Progress *purges, const InputRow *row)
{
	return frozen_contains(purges, row->time.time) &&
		   !option_is(&step->stream->options, OPTION_ON_LATE, "drop");
}

/* Do its unsealed windows take such a row all the same? */
bool
triage_takes_at_purged_time(const Step *step, const InputRow *row)
{
	bool is_queue = step->units.purge_after == 0 && step->input->upstream == NULL;

	return is_queue || row->time.time >= row->watermark->before.marks.watermark;
}

static uint8
judge_at_purged_time(const Step *step, const InputRow *row, uint8 fate)
{
	if (!triage_takes_at_purged_time(step, row))
		return (fate & FATE_MISSED) | FATE_FROZEN;
	return fate & FATE_MISSED ? fate | FATE_FROZEN : fate;
}

/* A stored slice has only a summary of its older values, so a row among those has it computed again. */
static uint8
judge_if_folded(Judge *judge, const InputRow *row, uint8 fate)
{
	Triage *triage = judge->triage;
	Step *step = triage->step;
	int64 time = row->time.time;
	Slice slice;
	Span extent;

	if (step->engine->lines == NULL || !(fate & FATE_TAKEN) || !triage->keeps_slices ||
		time >= row->watermark->before.marks.sealed ||
		!state_find_before(step->state, row->key, time, &slice) ||
		!slice_is_folded_at(&slice, time))
		return fate;

	extent = step->shape->kind->extent(step->shape, &slice);
	if (frozen_overlaps(step->progress, extent))
		return (fate & FATE_MISSED) | FATE_FROZEN;
	prepare(triage);
	mark_dirty(triage, row, extent);
	triage->has_reordered = true;
	if (triage->postpones)
		return fate;
	triage->reread = span_union(triage->reread, extent);
	return fate | FATE_REREAD;
}

static uint8
judge_inserted(RowJudge *self, const InputRow *row)
{
	Judge *judge = (Judge *) self;
	Triage *triage = judge->triage;
	Step *step = triage->step;
	uint8 fate = admit_fate_by_marks(step, row);

	/* However recent the row is, its partition may be the very one that was detached. */
	if (judge->are_attached && frozen_contains(triage->purges, row->time.time))
		return (fate & FATE_MISSED) | FATE_FROZEN;
	if (triage_may_be_counted(step, triage->purges, row))
		return judge_if_folded(judge, row, judge_at_purged_time(step, row, fate));
	fate = judge_if_folded(judge, row, correct_row(judge, row, fate));
	if (judge->may_reread && (fate & FATE_TAKEN) && is_about_to_be_read(triage, row))
		fate |= FATE_REREAD;
	return fate;
}

static void
settle_inserted(RowJudge *self, Key source, uint8 fate)
{
	Triage *triage = ((Judge *) self)->triage;
	Step *step = triage->step;

	if ((fate & FATE_FAILED) || !(fate & (FATE_FROZEN | FATE_APPLIED)))
	{
		admit_list_if_missed(step, source, fate);
		return;
	}

	/* A backfill that was one pass would have sealed nothing yet. */
	if ((fate & FATE_MISSED) && !progress_is_backfilling(step->progress))
		step->execution->counts.rows_late++;
	if (!(fate & FATE_FROZEN))
		return;
	late_add_row(step->late, LATE_FROZEN, fate & FATE_TAKEN ? "in unsealed windows only" : NULL,
				 source);
	if (triage->uncounted != NULL && !(fate & FATE_TAKEN))
		uncounted_add(triage->uncounted, source);
}

/*
 * A new row is late for a run, or a session with limits, as soon as it is behind the sealing point. But
 * the window may be open. A run's first row also says where the sealed one before it ends.
 */
static bool
is_in_open_run(Step *step, const InputRow *row)
{
	WindowShape *shape = step->shape;
	Slice before;

	return (shape->kind->ends_at_next || window_is_chained(shape->kind)) &&
		   state_find_before(step->state, row->key, row->time.time, &before) && !before.spent &&
		   (before.first < row->time.time || !scope_can_resume(step->execution)) &&
		   row->time.time < shape->kind->extent(shape, &before).until;
}

static uint8
judge_changed(RowJudge *self, const InputRow *row)
{
	Judge *judge = (Judge *) self;
	Triage *triage = judge->triage;
	uint8 fate = admit_fate_by_marks(triage->step, row);

	if (uncounted_has(triage->uncounted, judge->kind, row->number))
		return FATE_IGNORED;
	if (fate == FATE_MISSED && !triage->applies && is_in_open_run(triage->step, row))
		fate = FATE_TAKEN;
	return correct_row(judge, row, fate);
}

/* A row that counts no longer, and has no partner now, may be in a window that is not computed again. */
static void
note_stranded(RowJudge *self, const InputRow *row)
{
	Judge *judge = (Judge *) self;
	Step *step = judge->triage->step;
	Span times = span_of_instant(row->time.time);
	MemoryContext caller;

	if (!scope_needs_gaps(step->shape))
		times = window_rows_needed(step->shape, window_affected(step->shape, times));
	if (row->number > INT_MAX || !frozen_overlaps(step->progress, times) ||
		given_up_find(step->input->progress, step->definition, row->source, row->time.time) >= 0)
		return;
	caller = MemoryContextSwitchTo(judge->triage->memory);
	judge->stranded = bms_add_member(judge->stranded, (int) row->number);
	MemoryContextSwitchTo(caller);
}

/* An update is listed once: by its new version if that is not taken, or else by its old one. */
static bool
is_first_listing(Judge *judge, int64 number)
{
	Triage *triage = judge->triage;
	MemoryContext caller;

	if (number > INT_MAX || judge->kind != GROUP_NEW)
		return number > INT_MAX || judge->kind != GROUP_OLD ||
			   !bms_is_member((int) number, triage->listed_updates);
	caller = MemoryContextSwitchTo(triage->memory);
	triage->listed_updates = bms_add_member(triage->listed_updates, (int) number);
	MemoryContextSwitchTo(caller);
	return true;
}

static void
settle_changed(RowJudge *self, Key source, uint8 fate)
{
	Judge *judge = (Judge *) self;
	Late *late = judge->triage->step->late;
	int64 number = judge->settled++;
	bool stays_out = (fate & FATE_MISSED) && !(fate & FATE_APPLIED);
	bool is_uncounted = uncounted_has(judge->triage->uncounted, judge->kind, number);

	if (!is_uncounted && number <= INT_MAX && bms_is_member((int) number, judge->stranded))
		late_add_stranded(late, triage_detail(judge->kind), source);
	if (((fate & (FATE_FAILED | FATE_UNMATCHED)) || is_uncounted) && triage_sign(judge->kind) < 0)
		late_withdraw_row(late, source, fate == FATE_UNMATCHED && !is_uncounted);
	else if (is_uncounted && !(fate & FATE_FAILED))
		late_add_row(late, LATE_FROZEN, NULL, source);
	else if (fate == FATE_UNMATCHED)
		late_add_row(late, LATE_UNMATCHED, NULL, source);
	else if (((fate & FATE_FROZEN) || stays_out) && is_first_listing(judge, number))
		late_add_row(late, stays_out ? LATE_CHANGED : LATE_FROZEN, triage_detail(judge->kind),
					 source);
}

static uint8
judge_gone(RowJudge *self, const InputRow *row)
{
	Triage *triage = ((Judge *) self)->triage;

	triage->gone = span_union(triage->gone, span_of_instant(row->time.time));
	if (frozen_contains(triage->step->progress, row->time.time))
		return FATE_IGNORED;
	if (amends_meanwhile(triage))
		dirty_add(triage->amended, dirty_key(triage, row), span_of_instant(row->time.time));
	else
		mark_dirty(triage, row, span_of_instant(row->time.time));
	return FATE_IGNORED;
}

/* May a recomputation find a window frozen, though its dirty rows' own times are not? */
bool
triage_may_be_refused(const Triage *triage)
{
	const Step *step = triage->step;

	return scope_count_gaps(step->execution) > 1 ||
		   (engine_sees_across(step->engine) && frozen_count(step->progress) > 0);
}

/* For a source row that stays, but whose partners have changed. It has only its own keys. */
void
triage_touch(Triage *triage, const InputRow *row)
{
	Step *step = triage->step;

	prepare(triage);
	if (frozen_contains(step->progress, row->time.time))
		return;
	mark_dirty(triage, row, span_of_instant(row->time.time));
	if (triage_may_be_refused(triage))
	{
		open_helpers(triage);
		undecided_add(triage->undecided[step->definition->number], row, "its partners have changed",
					  -1);
	}
}

static void
settle_rejoined(RowJudge *self, Key source, uint8 fate)
{
	*((Judge *) self)->is_refused |= (fate & (FATE_FROZEN | FATE_FAILED)) != 0;
}

/* What becomes of the rows that wait for partners. If the slices are to be replaced, so are they. */
static WaitPolicy
wait_policy(const Triage *triage, GroupKind kind)
{
	if (!triage->keeps_slices)
		return WAIT_HIDE;
	return triage_sign(kind) > 0 ? WAIT_KEEP : WAIT_WITHDRAW;
}

static RowJudge *
make_judge(Triage *triage, GroupKind kind, RowJudge judge)
{
	Judge *made = palloc(sizeof(Judge));

	*made = (Judge){judge, triage, kind};
	return &made->judge;
}

/* With "is_read_again", the dirty rows are read from the source before any window is sealed. */
RowJudge *
triage_judge_inserted(Triage *triage, bool is_read_again)
{
	bool may_reread = is_read_again && !triage->postpones && !dirty_is_empty(triage->dirty);
	RowJudge *judge = make_judge(triage, GROUP_INSERTED,
								 (RowJudge){.judge = judge_inserted,
											.settle = settle_inserted,
											.finds_unmatched = true,
											.rows_are_new = true,
											.takes_timely = !may_reread,
											.stores = triage->keeps_slices,
											.lists_failures = true,
											.observed = ALL_TIME,
											.waiting = wait_policy(triage, GROUP_INSERTED)});

	((Judge *) judge)->may_reread = may_reread;
	return judge;
}

/* For rows that have waited for their partners. They are like new ones, but do not end an idle time. */
RowJudge *
triage_judge_released(Triage *triage, bool is_read_again)
{
	RowJudge *judge = triage_judge_inserted(triage, is_read_again);

	judge->rows_are_new = false;
	return judge;
}

/* For rows that stay, as they are subtracted or added again. Sets a flag if a window cannot take one. */
RowJudge *
triage_judge_rejoined(Triage *triage, GroupKind kind, bool *is_refused)
{
	RowJudge *judge = make_judge(
		triage, kind,
		(RowJudge){.judge = judge_changed, .settle = settle_rejoined, .observed = EMPTY_SPAN});

	((Judge *) judge)->is_refused = is_refused;
	return judge;
}

/* Says whether the next batches have the rows of attached partitions. */
void
triage_judge_attached(RowJudge *inserted, bool are_attached)
{
	Judge *judge = (Judge *) inserted;

	judge->are_attached = are_attached;
	inserted->takes_timely = !judge->may_reread && !are_attached;
	inserted->exempt = are_attached ? judge->triage->purges : NULL;
}

/* For the rows of one kind of group, all read by one intake. */
RowJudge *
triage_judge_changed(Triage *triage, GroupKind kind)
{
	bool counts = triage_sign(kind) > 0;
	bool may_strand = !counts && triage->applies && frozen_count(triage->step->progress) > 0;

	if (kind == GROUP_NEW)
		triage->listed_updates = NULL;
	return make_judge(triage, kind,
					  (RowJudge){.judge = judge_changed,
								 .settle = settle_changed,
								 .place_unmatched = may_strand ? note_stranded : NULL,
								 .finds_unmatched = true,
								 .lists_failures = counts,
								 .observed = counts ? ALL_TIME : EMPTY_SPAN,
								 .waiting = wait_policy(triage, kind)});
}

/* For rows that count no longer. One may have been counted through a lookup's row that is gone now. */
RowJudge *
triage_judge_gone(Triage *triage)
{
	const Definition *definition = triage->step->definition;

	prepare(triage);
	if (source_resolve(definition, definition->spec->call.time) == NULL)
		triage->gone = ALL_TIME;
	return make_judge(
		triage, GROUP_REMOVED,
		(RowJudge){.judge = judge_gone, .ignores_query = true, .observed = EMPTY_SPAN});
}
