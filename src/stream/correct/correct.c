/*
 * correct.c
 *		Empties a stream's inboxes, and finds out which windows their late rows and changes touch.
 *
 * It keeps the snapshot under which it has emptied them, as redo.c must read the source under that one.
 * A pass of the worker's may read only a part of an inbox (see the README). Then all that is dirty is postponed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/backlog.h"
#include "stream/correct/correct.h"
#include "stream/correct/joined.h"
#include "stream/correct/postponed.h"
#include "stream/correct/purged_values.h"
#include "stream/correct/redo.h"
#include "stream/correct/release.h"
#include "stream/correct/retry.h"
#include "stream/correct/triage.h"
#include "stream/purge/deletions.h"
#include "stream/purge/versions.h"
#include "stream/step/input.h"
#include "stream/step/source_scan.h"

struct Correction
{
	Execution *execution;
	Triage *triage;
	Snapshot drained;	  /* under which it has emptied the inbox, or NULL */
	bool takes_postponed; /* it also computes what earlier passes have left */
	int64 up_to;		  /* see PassRequest */
	bool holds_due_rows;  /* it has had no room to release them all */
};

/* One reading of a source's open inbox. It is the context of the GroupFilters. */
typedef struct Reading
{
	Triage *triage;
	Inbox *inbox;
	Deletions *deletions; /* NULL if there is no deletion in it */
	Uncounted *uncounted; /* or NULL */
	bool is_cut;
	bool has_changes;
	bool has_untried; /* rows that are listed as unmatched */
	GroupKind wanted;
	Intake *inserted;
	RowJudge *judge;   /* of those rows, if the stream is on event time */
	bool are_attached; /* the ones that it is being given */
	Progress purges;   /* as they were when the current group arrived */
} Reading;

/* With "applies", sealed windows are corrected whatever on_late says. For "keeps_slices", see Triage. */
Correction *
correction_begin(Step *step, bool applies, bool keeps_slices)
{
	Correction *correction = palloc0(sizeof(Correction));

	correction->execution = step->execution;
	correction->up_to = TIME_MIN;
	correction->triage = triage_create(
		step, applies || option_is(&step->stream->options, OPTION_ON_LATE, "apply"), keeps_slices);
	return correction;
}

/* A stream that is timed by when its rows arrive cannot be computed again, and follows only inserts. */
static bool
has_changes(const Step *step, const Inbox *inbox)
{
	for (int kind = GROUP_INSERTED + 1; kind < GROUP_KINDS; kind++)
	{
		if (inbox_has(inbox, kind))
			return step->definition->timing == TIMING_EVENT;
	}
	return false;
}

static Span
purge_at(const Reading *reading, const GroupHeader *header)
{
	if (reading->deletions == NULL)
		return EMPTY_SPAN;

	if (reading->triage->step->definition->joined_to != NULL)
		return deletions_purge_at(reading->deletions, header);

	/* Rows that the backfill has not come to were never counted. */
	return span_intersection(deletions_purge_at(reading->deletions, header),
							 (Span){TIME_MIN, reading->triage->step->progress->unread_since});
}

static bool
note_spans(const GroupHeader *header, void *context)
{
	Reading *reading = context;
	Span purged = purge_at(reading, header);

	if (!span_is_empty(purged))
		input_freeze(reading->triage->step, purged);
	if (header->kind == GROUP_TOUCHED_SPAN && reading->triage->step->definition->joined_to == NULL)
		dirty_add(reading->triage->dirty, EVERY_KEY, header->span);
	return false;
}

static bool
filter_changed(const GroupHeader *header, void *context)
{
	const Reading *reading = context;

	return header->kind == reading->wanted &&
		   (header->kind != GROUP_DELETED || deletions_is_correction(reading->deletions, header));
}

/* A row that a later purge takes is a new row like any other, so purges take effect in their turn. */
static bool
filter_inserted(const GroupHeader *header, void *context)
{
	Reading *reading = context;
	Span purged = purge_at(reading, header);

	if (!span_is_empty(purged))
	{
		intake_flush(reading->inserted);
		frozen_add(&reading->purges, purged);
	}
	if (header->kind == GROUP_INSERTED && reading->judge != NULL &&
		header->is_attached != reading->are_attached)
	{
		intake_flush(reading->inserted);
		reading->are_attached = header->is_attached;
		triage_judge_attached(reading->judge, header->is_attached);
	}
	return header->kind == GROUP_INSERTED;
}

/* Returns how many rows there were. Without a judge, they get the one for their kind. */
static int64
read_changed(Reading *reading, GroupKind kind, RowJudge *judge)
{
	Triage *triage = reading->triage;

	if (!inbox_has(reading->inbox, kind))
		return 0;
	reading->wanted = kind;
	return intake_read_groups(
		intake_create(triage->step, judge != NULL ? judge : triage_judge_changed(triage, kind),
					  NULL),
		reading->inbox, filter_changed, reading);
}

/* What a row that counts no longer was joined to may have changed since. */
static void
read_gone(Reading *reading)
{
	RowJudge *judge = triage_judge_gone(reading->triage);

	(void) read_changed(reading, GROUP_OLD, judge);
	(void) read_changed(reading, GROUP_REMOVED, judge);
	(void) read_changed(reading, GROUP_DELETED, judge);
}

static void
read_purges(Reading *reading)
{
	Step *step = reading->triage->step;
	Progress before;

	/* Whichever of the copies adds a purge first must copy the spans. */
	step->progress->frozen_owner = step->input->progress->frozen_owner = NULL;
	before = *step->progress;
	reading->purges = *step->input->progress;
	if (!reading->has_changes)
		return;

	if (deletions_are_due(reading->inbox))
		reading->deletions = deletions_judge(step, reading->inbox);
	if (reading->deletions != NULL || inbox_has(reading->inbox, GROUP_TOUCHED_SPAN))
		inbox_read(reading->inbox, NULL, note_spans, reading);
	if (reading->deletions != NULL && step->engine->lines != NULL &&
		step->definition->joined_to == NULL)
		purged_values_note(step, reading->inbox, reading->deletions, &before);
}

/* The source is as all the purges have left it, so a change meets them all, even the later ones. */
static void
read_changes(Reading *reading)
{
	int64 updated = read_changed(reading, GROUP_NEW, NULL);

	(void) read_changed(reading, GROUP_OLD, NULL);
	(void) read_changed(reading, GROUP_ADDED, NULL);
	updated += read_changed(reading, GROUP_REMOVED, NULL);
	input_count_changed(reading->triage->step, updated, read_changed(reading, GROUP_DELETED, NULL));
}

/*
 * A row that is listed as unmatched may have a partner by now. A recomputation would then count it from
 * the source, and its deletion would be subtracted from a sum that never had it. So the rows in the times
 * that are touched are always tried, under the same snapshot. Those that match may touch more.
 *
 * Returns whether any rows are left untried.
 */
static bool
retry_unmatched(Reading *reading, Retries retries)
{
	Triage *triage = reading->triage;
	Step *step = triage->step;
	WindowShape *shape = step->shape;
	Span touched;

	if (retries == RETRY_DUE && retry_due(step, reading->inserted))
		return false;
	touched = span_union(dirty_hull(triage->dirty), triage->gone);
	if (retries != RETRY_ALL &&
		(span_is_empty(touched) ||
		 (!shape->kind->follows_rows &&
		  !retry_between(step, reading->inserted,
						 window_rows_needed(shape, window_affected(shape, touched))))))
		return true;
	retry_all(step, reading->inserted);
	return false;
}

/* Returns the reading of the source that the step is turned to, and turns the triage to it too. */
static Reading *
turn_to_reading(Reading *readings)
{
	Triage *triage = readings->triage;
	Reading *reading = &readings[triage->step->definition->number];

	triage->purges = &reading->purges;
	triage->uncounted = reading->uncounted;
	return reading;
}

/* Changes come first, as they tell which new rows need no storing, unless they may be to those rows. */
static void
read_early_changes(Reading *reading)
{
	Triage *triage = reading->triage;

	if (!reading->has_changes)
		return;
	if (frozen_count(triage->step->progress) > 0 && triage_can_subtract(triage))
		triage->uncounted = reading->uncounted =
			uncounted_open(triage->step, reading->inbox, reading->deletions);
	if (triage_has_lookups(triage))
		read_gone(reading);
	if (reading->uncounted == NULL)
		read_changes(reading);
}

static void
read_inserts(Reading *reading, bool is_read_again)
{
	Step *step = reading->triage->step;

	if (step->definition->timing == TIMING_EVENT)
		reading->judge = triage_judge_inserted(reading->triage, is_read_again);
	reading->inserted = intake_create(step, reading->judge, NULL);
	input_count_read(
		step, intake_read_groups(reading->inserted, reading->inbox, filter_inserted, reading));

	/* Any row that is read from now on meets all the purges. */
	reading->purges = *step->input->progress;
	if (reading->are_attached)
		triage_judge_attached(reading->judge, false);
}

static void
read_late_changes(Reading *reading)
{
	if (reading->uncounted == NULL)
		return;
	uncounted_match(reading->uncounted);
	read_changes(reading);
	reading->triage->uncounted = reading->uncounted = NULL;
}

/* A row that matches in one branch may touch times in which the others have untried rows. */
static void
retry_in_all_branches(Reading *readings, Retries retries)
{
	Triage *triage = readings->triage;
	bool again = true;

	for (; again; retries = RETRY_TOUCHED)
	{
		Span tried = dirty_hull(triage->dirty);
		Span dirty;
		bool any_untried = false;

		foreach_branch(triage->step)
		{
			Reading *reading = turn_to_reading(readings);

			if (reading->has_untried)
				reading->has_untried = retry_unmatched(reading, retries);
			any_untried |= reading->has_untried;
		}
		dirty = dirty_hull(triage->dirty);
		again = any_untried && !span_is_empty(dirty) && !span_contains(tried, dirty);
	}
}

/* Opens each source's inbox under the active snapshot. */
static Reading *
open_readings(Triage *triage)
{
	Step *step = triage->step;
	Reading *readings = palloc(step->stream->nsources * sizeof(Reading));

	foreach_input(step)
		readings[step->definition->number] = (Reading){triage, versions_open_inbox(step, true)};
	return readings;
}

static void
release_waiting_rows(Correction *correction, bool is_read_again)
{
	if (correction->execution->waiting != NULL && correction->triage->keeps_slices)
		correction->holds_due_rows =
			!release_rows(correction->triage, correction->up_to, is_read_again);
}

/* Reads the inboxes of the tables that are joined on time. Returns whether it has read all of them. */
static bool
read_joined_tables(Reading *readings, Rejoin **rejoin)
{
	Step *step = readings->triage->step;
	bool is_whole = true;
	bool has_all_partners = true;

	foreach_input(step)
	{
		is_whole &= !readings[step->definition->number].is_cut;
		has_all_partners &=
			step->definition->joined_to == NULL || !readings[step->definition->number].is_cut;
	}
	*rejoin = rejoin_create(readings->triage, is_whole);
	if (step->execution->waiting != NULL)
		waiting_begin_reading(step->execution->waiting, !has_all_partners);
	foreach_input(step)
	{
		Reading *reading = turn_to_reading(readings);

		if (step->definition->joined_to != NULL)
			joined_read_inbox(reading->triage, reading->inbox, reading->deletions, *rejoin);
	}
	return has_all_partners;
}

/* What joins on time have left to do once the branches' changes have been read. */
static void
finish_joins(Correction *correction, Reading *readings, Rejoin *rejoin, bool releases,
			 bool is_read_again)
{
	Step *step = correction->triage->step;

	if (step->execution->waiting == NULL)
		return;
	foreach_branch(step)
	{
		StepContext context = step_context(step);

		waiting_withdraw(step->execution->waiting, &context);
	}
	rejoin_finish(rejoin);
	if (releases)
		release_waiting_rows(correction, is_read_again);
	retry_in_all_branches(readings, RETRY_TOUCHED);
}

/*
 * Reads and empties the inboxes. A purge in one source freezes windows for the rows of all, so each stage is
 * done for all sources before the next begins.
 */
static void
read_all(Correction *correction, Reading *readings, bool is_read_again, Retries retries)
{
	Triage *triage = correction->triage;
	Step *step = triage->step;
	bool has_late_changes = false;
	bool releases;
	bool releases_last;
	Rejoin *rejoin;

	foreach_input(step)
	{
		Reading *reading = turn_to_reading(readings);

		reading->has_changes = has_changes(step, reading->inbox);
		reading->has_untried = step->input->progress->retry_at != DT_NOEND;
		versions_freeze(step, reading->inbox);
		read_purges(reading);
	}

	/* Rows that can be joined at once need no storing. But a change must find its row where it was. */
	releases = read_joined_tables(readings, &rejoin);
	releases_last = rejoin_begin(rejoin);
	for (int i = 0; i < sources_count_branches(step->definition); i++)
		releases_last |= readings[i].has_changes;
	if (releases && !releases_last)
		release_waiting_rows(correction, is_read_again);

	foreach_branch(step)
	{
		read_early_changes(turn_to_reading(readings));
		has_late_changes |= triage->uncounted != NULL;
	}
	foreach_branch(step)
		read_inserts(turn_to_reading(readings), is_read_again);
	retry_in_all_branches(readings, retries);
	if (has_late_changes)
	{
		foreach_branch(step)
			read_late_changes(turn_to_reading(readings));
		retry_in_all_branches(readings, RETRY_TOUCHED);
	}
	if (releases_last)
		finish_joins(correction, readings, rejoin, releases, is_read_again);

	for (int i = 0; i < step->stream->nsources; i++)
	{
		allowance_use(step->execution->allowance, WORK_ROWS, inbox_rows(readings[i].inbox));
		if (readings[i].deletions != NULL)
			deletions_end(readings[i].deletions);
		inbox_close(readings[i].inbox, true);
	}
	triage->purges = step->input->progress;
	UnregisterSnapshot(correction->drained);
	correction->drained = RegisterSnapshot(GetActiveSnapshot());
}

static bool
must_be_read_whole(Step *step, Reading *readings, int64 allowed)
{
	bool must = false;

	foreach_input(step)
	{
		allowed -= inbox_rows(readings[step->definition->number].inbox) * step->stream->nsources;
	}
	foreach_input(step)
	{
		if (allowed < 0 && !must && step->definition->joined_to != NULL)
			must = joined_needs_whole_inbox(readings->triage,
											readings[step->definition->number].inbox);
	}
	return must;
}

/* Cuts each inbox to its share of the allowance. Returns the ceiling, which is TIME_MAX if none is cut. */
static int64
cut_inboxes(Step *step, Reading *readings)
{
	int64 left = allowance_left(step->execution->allowance, WORK_ROWS);
	int64 ceiling = TIME_MAX;

	if (left != PACE_UNLIMITED && must_be_read_whole(step, readings, left))
		return ceiling;
	foreach_input(step)
	{
		Inbox *inbox = readings[step->definition->number].inbox;
		int remaining = step->stream->nsources - step->definition->number;

		if (inbox_cut(inbox, left == PACE_UNLIMITED ? left : Max(left / remaining, 1)))
		{
			int64 own = backlog_ceiling(step, inbox);

			ceiling = Min(ceiling, own);
			readings[step->definition->number].is_cut = true;
		}
		if (left != PACE_UNLIMITED)
			left -= inbox_rows(inbox);
	}
	return ceiling;
}

/*
 * Under the step's snapshot. If the correction is then due, the step must not move a watermark. Returns a
 * time that none may pass, which is TIME_MAX only if it has emptied the inboxes.
 */
int64
correction_read_inbox(Correction *correction, Retries retries)
{
	Triage *triage = correction->triage;
	TimestampTz began_at = GetCurrentTimestamp();
	Reading *readings = open_readings(triage);
	int64 ceiling = cut_inboxes(triage->step, readings);

	triage->postpones |= ceiling != TIME_MAX;
	allowance_add_overhead(correction->execution->allowance, began_at);
	correction->takes_postponed = !triage->postpones && postponed_exist(triage->step->progress);

	/* See retry_unmatched. What is postponed may touch any times. */
	read_all(correction, readings, true, correction->takes_postponed ? RETRY_ALL : retries);
	return ceiling;
}

/* Call this before it reads anything. Rows stop waiting for partners before that time. */
void
correction_release_up_to(Correction *correction, int64 up_to)
{
	correction->up_to = up_to;
}

/* For a stream's first step, in place of correction_read_inbox. Says which rows of the backfill must wait. */
void
correction_begin_joins(Correction *correction)
{
	Step *step = correction->triage->step;

	for (int i = sources_count_branches(step->definition); i < step->stream->nsources; i++)
		input_observe_table(step, i);
	release_waiting_rows(correction, false);
}

/* Are there waiting rows that it has had no room to release? */
bool
correction_holds_due_rows(const Correction *correction)
{
	return correction->holds_due_rows;
}

static bool
are_few_inserts(const Step *step, const Reading *readings)
{
	int64 rows = 0;

	for (int i = 0; i < step->stream->nsources; i++)
	{
		/* A partner of a row that has been joined is a correction too. */
		if (has_changes(step, readings[i].inbox) ||
			(step->inputs[i].definition->joined_to != NULL && inbox_rows(readings[i].inbox) > 0))
			return false;
		rows += inbox_rows(readings[i].inbox);
	}
	return rows <= allowance_left(step->execution->allowance, WORK_ROWS);
}

/*
 * Reads the rows of the writers that have ended since the inboxes were last read. If those have changed
 * rows, it reads nothing and returns false: no window may be sealed before it has been corrected. It
 * does the same if they are too many for this pass. It also returns false if it has read one that its slice
 * could not take.
 */
bool
correction_read_stragglers(Correction *correction)
{
	Step *step = correction->triage->step;
	Snapshot drained = correction->drained;
	Snapshot latest;
	Reading *readings;
	bool can_read;

	/* A trigger on the result may have written to the source. */
	capture_flush(step->stream->parts[PART_RESULT]);
	CommandCounterIncrement();
	latest =
		step->execution->locks_source ? source_scan_snapshot(step->stream) : GetLatestSnapshot();
	if (drained != NULL && latest->xmax == drained->xmax && latest->xcnt == drained->xcnt)
		return true;

	PushActiveSnapshot(latest);
	readings = open_readings(correction->triage);
	can_read = are_few_inserts(step, readings);
	foreach_input(step)
	{
		if (can_read)
			late_write_unmatched(step->late, &step->execution->counts);
		else
			inbox_close(readings[step->definition->number].inbox, false);
	}
	if (can_read)
		read_all(correction, readings, false, RETRY_TOUCHED);
	PopActiveSnapshot();
	return can_read && !correction->triage->has_reordered;
}

/* Are there windows to compute again, or may the step's sweep find some? */
bool
correction_is_due(const Correction *correction)
{
	const Triage *triage = correction->triage;

	return correction->takes_postponed || !dirty_is_empty(triage->dirty) ||
		   !dirty_is_empty(triage->amended) ||
		   (triage->difference != NULL && difference_may_doubt(triage->difference));
}

/* The stream has read exactly the source rows that this sees. It lasts until correction_finish. */
Snapshot
correction_snapshot(const Correction *correction)
{
	return correction->drained;
}

/* Call this before the step's sweep. */
void
correction_write_differences(Correction *correction)
{
	if (correction->triage->difference != NULL)
		difference_close(correction->triage->difference);
}

void
correction_finish(Correction *correction)
{
	redo_dirty_windows(correction->execution, correction->triage, correction->drained,
					   correction->takes_postponed);
	UnregisterSnapshot(correction->drained);
}
