/*
 * backfill.c
 *		Reads the rows that the source had before the stream, all at once or a span of time in each pass.
 *
 * Between such passes the stream is a whole one, over a source that ends at Progress.unread_since. The
 * rows from that time on are hidden from it, both in the inbox and in the source (see intake.c), so
 * corrections, verify and repair need know nothing of the backfill. A pass empties the inbox, and then
 * moves the end under the same snapshot. So no row is missed, and none is read twice.
 */
#include "postgres.h"

#include "stream/pass/backfill.h"
#include "stream/step/intake.h"
#include "stream/step/source_scan.h"

/* Where the rows end that this step reads. */
static int64
choose_end(const Step *step, int64 since)
{
	const Allowance *allowance = step->execution->allowance;

	if (allowance == NULL || !source_scan_is_ordered(step->definition))
		return TIME_MAX;
	return source_scan_time_after(step->definition, step->upstream, since,
								  allowance_left(allowance, WORK_ROWS));
}

/* Unless this is the stream's first step, it must have emptied the inbox. */
void
backfill_read(Step *step)
{
	Progress *progress = step->progress;
	Intake *intake = intake_create(step, NULL, NULL);
	int64 rows;

	if (!progress->backfilled)
	{
		progress->unread_since = choose_end(step, option_since(&step->stream->options));
		rows = intake_read_waiting(intake);
	}
	else
	{
		int64 until = choose_end(step, progress->unread_since);

		rows = intake_read_unread(intake, until);
		progress->unread_since = until;
	}
	allowance_use(step->execution->allowance, WORK_ROWS, rows);
	step->execution->counts.rows_read += rows;
	step->execution->active = true;
}
