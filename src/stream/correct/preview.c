/*
 * preview.c
 *		What a reader, which runs no pass, makes of the purges and rows that wait in an inbox.
 *
 * The live view shows the waiting inserts, and leaves the corrections to the next pass. But a row that
 * is inserted where rows were deleted may be one of those, loaded again, and must not show twice. If the
 * deletion was a purge, the pass will not count it; if it was a correction, the pass will count it in the
 * old one's place. Either way it is left out here. So the live view need not query the source to tell
 * the two apart, which may take a scan, would conflict with serializable writers, and fails on a
 * standby if the source is unlogged.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/preview.h"
#include "stream/correct/triage.h"
#include "stream/purge/deletions.h"
#include "stream/purge/versions.h"
#include "stream/purge/losses.h"
#include "stream/step/input.h"

typedef struct Preview
{
	RowJudge judge;
	Step *step;
	Intake *intake;
	Deletions *deletions; /* NULL if there are none */
	List *losses;		  /* those that the reading has not come to */
	bool are_attached;	  /* the current rows came with a partition */

	/* Of these two, only the frozen times are used. They are as when the current group arrived. */
	Progress purged;
	Progress replaced; /* taken by a DELETE that is certainly a correction */
} Preview;

static bool
freeze_purge(const GroupHeader *header, void *context)
{
	Preview *preview = context;

	input_freeze(preview->step, deletions_purge_at(preview->deletions, header));
	return false;
}

static void
freeze_purges(Step *step)
{
	Inbox *inbox = versions_open_inbox(step, false);
	Preview preview = {.step = step};
	List *losses = losses_foresee(step);
	ListCell *lc;

	step->execution->foresees_purges |= losses != NIL || deletions_are_due(inbox);
	foreach(lc, losses)
		input_freeze(step, ((GroupHeader *) lfirst(lc))->span);
	versions_freeze(step, inbox);
	if (step->progress->backfilled && deletions_are_due(inbox))
	{
		preview.deletions = deletions_judge(step, inbox);
		inbox_read(inbox, NULL, freeze_purge, &preview);
		deletions_end(preview.deletions);
	}
	inbox_close(inbox, false);
}

/* Freezes, in the execution's own copy of the progress, what the next pass will. */
void
preview_freeze_purges(Execution *execution)
{
	Step *step = step_begin(execution, (StepPolicy){.read_only = true}, GetActiveSnapshot());

	foreach_input(step)
		freeze_purges(step);
	step_end(step);
}

static uint8
judge_row(RowJudge *judge, const InputRow *row)
{
	Preview *preview = (Preview *) judge;

	if (frozen_contains(&preview->replaced, row->time.time) ||
		(preview->are_attached && frozen_contains(&preview->purged, row->time.time)) ||
		(triage_may_be_counted(preview->step, &preview->purged, row) &&
		 !triage_takes_at_purged_time(preview->step, row)))
		return FATE_IGNORED;
	return admit_fate_by_marks(preview->step, row);
}

/* The rows that came before must not meet it. */
static void
note_taken(Preview *preview, Progress *taken, Span span)
{
	if (span_is_empty(span))
		return;
	intake_flush(preview->intake);
	frozen_add(taken, span);
}

static bool
filter_inserted(const GroupHeader *header, void *context)
{
	Preview *preview = context;
	ListCell *lc;

	foreach(lc, preview->losses)
	{
		const GroupHeader *loss = lfirst(lc);

		if (loss->arrival > header->arrival)
			continue;
		note_taken(preview, &preview->purged, loss->span);
		preview->losses = foreach_delete_current(preview->losses, lc);
	}
	if (preview->deletions != NULL)
	{
		note_taken(preview, &preview->purged, deletions_purge_at(preview->deletions, header));
		note_taken(preview, &preview->replaced,
				   deletions_correction_at(preview->deletions, header));
	}
	if (header->kind == GROUP_INSERTED && header->is_attached != preview->are_attached)
	{
		intake_flush(preview->intake);
		preview->are_attached = header->is_attached;
	}
	preview->judge.takes_timely = !preview->are_attached && frozen_count(&preview->replaced) == 0;
	return header->kind == GROUP_INSERTED;
}

/* Puts a branch's rows that the state lacks in the store of a read-only step. */
void
preview_read_inserts(Step *step)
{
	Preview preview = {.judge = {.judge = judge_row,
								 .rows_are_new = true,
								 .takes_timely = true,
								 .stores = true,
								 .observed = ALL_TIME,
								 .waiting = WAIT_SHOW},
					   .step = step};
	Inbox *inbox;

	Assert(step->policy.read_only);
	if (step->policy.ignores_state || step->definition->timing != TIMING_EVENT)
	{
		versions_read_first(step);
		(void) input_read_waiting(step);
		return;
	}

	inbox = versions_open_inbox(step, false);
	if (inbox_has(inbox, GROUP_INSERTED))
	{
		/* Only until the first pass after a crash or a restore does this look at the source. */
		if (!IsolationIsSerializable() && !RecoveryInProgress())
			preview.losses = losses_foresee(step);
		if (deletions_are_due(inbox))
			preview.deletions = deletions_foresee(step, inbox);

		/* Whichever of the two adds a purge first must copy the spans. */
		step->input->progress->frozen_owner = NULL;
		preview.purged = *step->input->progress;
		preview.intake = intake_create(step, &preview.judge, NULL);
		intake_read_groups(preview.intake, inbox, filter_inserted, &preview);
		if (preview.deletions != NULL)
			deletions_end(preview.deletions);
	}
	inbox_close(inbox, false);
}
