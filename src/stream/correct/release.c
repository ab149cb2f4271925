/*
 * release.c
 *		Decides how far each joined table is complete, and hands on the rows that have waited for that.
 *
 * It goes by the table's rows, and does not wait for its open writers. The stream's own watermark does
 * (rule 3), so a partner that commits slowly corrects a window that is still open. That saves storing each
 * row for the length of one pass. Only a frozen window may be unable to take a correction. While one is open,
 * rows wait for the table's watermark itself.
 */
#include "postgres.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/release.h"
#include "stream/step/intake.h"

static bool
has_frozen_open_window(const Step *step)
{
	const Progress *progress = step->progress;
	WindowShape *shape = step->shape;
	int64 since = TIME_MIN; /* a count window's rows may be of any age */

	if (shape->kind->open_start != NULL)
		since = shape->kind->open_start(shape, NULL, progress->clock.marks.sealed);
	if (shape->kind->follows_rows)
		since = Min(since, progress->clock.marks.sealed);
	return !progress_is_backfilling(progress) && frozen_overlaps(progress, (Span){since, TIME_MAX});
}

static Release
plan_release(const Step *step, const TimeJoin *join, int64 up_to)
{
	const Clock *clock = &watermarks_of_source(step->watermarks, join->source)->clock;
	int64 complete_until = has_frozen_open_window(step)
							   ? clock->marks.watermark
							   : watermarks_wanted_by_source(&step->units, clock);

	return (Release){up_to != TIME_MAX ? Max(complete_until, up_to) : complete_until,
					 up_to == TIME_MAX || watermarks_source_is_idle(step->watermarks, join->source),
					 allowance_left(step->execution->allowance, WORK_ROWS)};
}

/*
 * Call this under the snapshot under which the joined tables' inboxes were emptied. "up_to" is as in
 * PassRequest. Returns false if some rows are due that it has had no room for.
 */
bool
release_rows(Triage *triage, int64 up_to, bool is_read_again)
{
	Step *step = triage->step;
	bool is_done = true;

	foreach_branch(step)
	{
		StepContext context = step_context(step);
		Intake *intake;
		ListCell *lc;

		triage->purges = step->input->progress;
		intake = intake_create(step, triage_judge_released(triage, is_read_again), NULL);
		foreach(lc, step->definition->joins)
		{
			int64 rows;

			is_done &=
				waiting_release(step->execution->waiting, &context, lfirst(lc),
								plan_release(step, lfirst(lc), up_to), intake_lend_batch(intake));
			rows = intake_take_back_batch(intake);
			allowance_use(step->execution->allowance, WORK_ROWS, rows);
			step->execution->active |= rows > 0;
		}
	}
	return is_done;
}

/* Has the step moved a joined table's watermark past the rows that it has released? */
bool
release_is_due(const Step *step)
{
	for (int i = sources_count_branches(step->definition); i < step->stream->nsources; i++)
	{
		const TimeJoin *join = time_joins_of(step->inputs[i].definition);

		if (watermarks_of_source(step->watermarks, i)->clock.marks.watermark >
			waiting_marks(step->execution->waiting, join)->complete_until)
			return true;
	}
	return false;
}
