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
#include "stream/purge/versions.h"
#include "stream/step/input.h"
#include "stream/step/source_scan.h"

/* Where the rows end that this step reads. Each branch has a share of the allowance. */
static int64
choose_end(Step *step, int64 since)
{
	const Allowance *allowance = step->execution->allowance;
	int64 end = TIME_MAX;
	bool can_wait = true; /* a table of current states does not keep its rows for a later step */
	int64 share;

	if (allowance == NULL || !sources_all(step->definition, source_scan_is_ordered))
		return end;
	share = Max(allowance_left(allowance, WORK_ROWS) / sources_count_branches(step->definition), 1);
	foreach_branch(step)
	{
		int64 own = source_scan_time_after(step->definition, step->input->upstream, since, share);

		end = Min(end, own);
		can_wait &= !source_has_current_states(step->stream, step->definition);
	}
	return can_wait ? end : TIME_MAX;
}

/* Unless this is the stream's first step, it must have emptied the inboxes. */
void
backfill_read(Step *step)
{
	Progress *progress = step->progress;
	bool is_first = !progress->backfilled;
	int64 until =
		choose_end(step, is_first ? option_since(&step->stream->options) : progress->unread_since);

	if (is_first)
		progress->unread_since = until;
	foreach_input(step)
	{
		int64 rows = 0;

		if (is_first)
			versions_read_first(step);
		if (step->definition->joined_to == NULL)
			rows = is_first ? input_read_waiting(step) : input_read_unread(step, until);
		else if (is_first)
			input_discard_inbox(step);
		allowance_use(step->execution->allowance, WORK_ROWS, rows);
		input_count_read(step, rows);
	}
	progress->unread_since = until;
	step->execution->active = true;
}
