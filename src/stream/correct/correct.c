/*
 * correct.c
 *		Empties a stream's inbox, and corrects the windows that its late rows and changes touch.
 *
 * The dirty windows are computed from the source under the very snapshot under which the inbox was
 * emptied. So each change is either in what is read, or still to come through the inbox, and never both.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/correct.h"
#include "stream/correct/retry.h"
#include "stream/correct/triage.h"
#include "stream/purge/deletions.h"
#include "stream/recompute/recompute.h"
#include "stream/step/intake.h"
#include "stream/step/source_scan.h"

struct Correction
{
	Execution *execution;
	Triage *triage;
	Snapshot drained; /* under which it has emptied the inbox, or NULL */
};

/* One reading of an open inbox. It is the context of the GroupFilters. */
typedef struct Reading
{
	Triage *triage;
	Inbox *inbox;
	Deletions *deletions; /* NULL if there is no deletion in it */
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
	return reading->deletions != NULL ? deletions_purge_at(reading->deletions, header) : EMPTY_SPAN;
}

static bool
note_spans(const GroupHeader *header, void *context)
{
	Reading *reading = context;
	Span purged = purge_at(reading, header);

	if (!span_is_empty(purged))
		frozen_add(reading->triage->step->progress, purged);
	if (header->kind == GROUP_TOUCHED_SPAN)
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

	/* Whichever of the two adds a purge first must copy the spans. */
	step->progress->frozen_owner = NULL;
	reading->purges = *step->progress;
	reading->triage->purges = &reading->purges;

	if (deletions_are_due(reading->inbox))
		reading->deletions = deletions_judge(step, reading->inbox);
	if (reading->deletions != NULL || inbox_has(reading->inbox, GROUP_TOUCHED_SPAN))
		inbox_read(reading->inbox, NULL, note_spans, reading);
	if (frozen_count(step->progress) > 0 && triage_can_subtract(reading->triage))
		reading->triage->uncounted = uncounted_open(step, reading->inbox, reading->deletions);
}

/* The source is as all the purges have left it, so a change meets them all, even the later ones. */
static void
read_changes(Reading *reading)
{
	Step *step = reading->triage->step;
	PassCounts *counts = &step->execution->counts;
	int64 deleted;

	counts->rows_changed += read_changed(reading, GROUP_NEW, NULL);
	(void) read_changed(reading, GROUP_OLD, NULL);
	(void) read_changed(reading, GROUP_ADDED, NULL);
	counts->rows_changed += read_changed(reading, GROUP_REMOVED, NULL);
	deleted = read_changed(reading, GROUP_DELETED, NULL);
	counts->rows_changed += deleted;
	counts->rows_deleted += deleted;
	step->execution->active = true;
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

/* Reads and empties an inbox that was opened under the active snapshot. */
static void
read_all(Correction *correction, Inbox *inbox, bool is_read_again, Retries retries)
{
	Triage *triage = correction->triage;
	Step *step = triage->step;
	Reading reading = {triage, inbox};
	bool has_changed = has_changes(step, inbox);
	bool has_untried = step->progress->retry_at != DT_NOEND;

	if (has_changed)
		read_purges(&reading);
	if (has_changed && triage_has_lookups(triage))
		read_gone(&reading);

	/* Changes come first, as they tell which new rows need no storing, unless they may be to those rows. */
	if (has_changed && triage->uncounted == NULL)
		read_changes(&reading);
	if (step->definition->timing == TIMING_EVENT)
		reading.judge = triage_judge_inserted(triage, is_read_again);
	reading.inserted = intake_create(step, reading.judge, NULL);
	step->execution->counts.rows_read +=
		intake_read_groups(reading.inserted, inbox, filter_inserted, &reading);

	triage->purges = step->progress;
	if (reading.are_attached)
		triage_judge_attached(reading.judge, false);
	if (has_untried)
		has_untried = retry_unmatched(&reading, retries);
	if (triage->uncounted != NULL)
	{
		uncounted_match(triage->uncounted);
		read_changes(&reading);
		triage->uncounted = NULL;
		if (has_untried)
			(void) retry_unmatched(&reading, RETRY_TOUCHED);
	}

	if (reading.deletions != NULL)
		deletions_end(reading.deletions);
	inbox_close(inbox, true);
	UnregisterSnapshot(correction->drained);
	correction->drained = RegisterSnapshot(GetActiveSnapshot());
}

/* Under the step's snapshot. If the correction is then due, the step must not move a watermark. */
void
correction_read_inbox(Correction *correction, Retries retries)
{
	read_all(correction, inbox_open(correction->execution->stream, true), true, retries);
}

/*
 * Reads the rows of the writers that have ended since the inbox was last read. If those have changed
 * rows, it reads nothing and returns false: no window may be sealed before it has been corrected.
 */
bool
correction_read_stragglers(Correction *correction)
{
	const Step *step = correction->triage->step;
	Snapshot drained = correction->drained;
	Snapshot latest;
	Inbox *inbox;
	bool only_inserts;

	/* A trigger on the result may have written to the source. */
	capture_flush(step->stream->parts[PART_RESULT]);
	CommandCounterIncrement();
	latest =
		step->execution->locks_source ? source_scan_snapshot(step->stream) : GetLatestSnapshot();
	if (drained != NULL && latest->xmax == drained->xmax && latest->xcnt == drained->xcnt)
		return true;

	PushActiveSnapshot(latest);
	inbox = inbox_open(step->stream, true);
	only_inserts = !has_changes(step, inbox);
	if (only_inserts)
	{
		late_write_unmatched(step->late, &step->execution->counts);
		read_all(correction, inbox, false, RETRY_TOUCHED);
	}
	else
		inbox_close(inbox, false);
	PopActiveSnapshot();
	return only_inserts;
}

/* Are there windows to compute again, or may the step's sweep find some? */
bool
correction_is_due(const Correction *correction)
{
	const Triage *triage = correction->triage;

	return !dirty_is_empty(triage->dirty) ||
		   (triage->difference != NULL && difference_has_subtracted(triage->difference));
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

/* A recording reads only its dirty rows again, and none of those is in a span that has to stay. */
static bool
keeps_sealed(const Correction *correction)
{
	return !correction->triage->applies && !scope_can_resume(correction->execution);
}

/* Computes the dirty windows that "nth" chooses in a gap. Returns false if there are none. */
static bool
recompute_part(Correction *correction, int gap, int nth)
{
	Execution *execution = correction->execution;
	Triage *triage = correction->triage;
	Scope *scope = scope_create_thawed(execution, gap);
	bool any = !span_is_empty(scope->gap) && dirty_fill_scope(triage->dirty, scope, nth);

	if (any)
		(void) recompute(
			execution, scope,
			&(RecomputePolicy){.keeps_sealed = keeps_sealed(correction), .rows_have_changed = true},
			correction->drained);
	if (any && triage->undecided != NULL)
		undecided_list_refused(triage->undecided, execution, scope);
	scope_free(scope);
	return any;
}

/*
 * Is it best to compute all that lies between a key's dirty spans too? A search for windows takes one
 * span of each key. Counts and unsealed windows are computed to the key's end anyway. Without an index,
 * each search would read the whole source; but with lookups, to compute a window again may change it.
 */
static bool
takes_spans_together(const Correction *correction)
{
	const Definition *definition = correction->execution->definition;

	return window_numbers_rows(definition->shape->kind) || keeps_sealed(correction) ||
		   (!source_scan_is_indexed(definition) && !triage_has_lookups(correction->triage));
}

static void
recompute_dirty(Correction *correction)
{
	Execution *execution = correction->execution;
	bool together;

	source_scan_lock_late(execution);

	/* Queries on the result, ours and those of triggers, must find the marks as they now are. */
	catalog_write_progress(execution->stream);
	if (!execution->definition->shape->kind->follows_rows)
	{
		(void) recompute_part(correction, 0, DIRTY_EACH);
		return;
	}
	together = takes_spans_together(correction);
	for (int gap = 0; gap < scope_count_gaps(execution); gap++)
	{
		if (together)
			(void) recompute_part(correction, gap, DIRTY_HULL);
		for (int nth = 0; !together && recompute_part(correction, gap, nth);)
			nth++;
	}
}

void
correction_finish(Correction *correction)
{
	if (!dirty_is_empty(correction->triage->dirty))
		recompute_dirty(correction);
	if (correction->triage->undecided != NULL)
		undecided_end(correction->triage->undecided);
	UnregisterSnapshot(correction->drained);
}
