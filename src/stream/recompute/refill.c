/*
 * refill.c
 *		Does for the waiting rows what a recomputation does for the windows, which leaves those rows out.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/recompute/refill.h"
#include "stream/step/input.h"
#include "stream/step/source_scan.h"

static bool
was_purged(Key row, int64 time, void *purges)
{
	return frozen_contains(purges, time);
}

static bool
never(Key row, int64 time, void *context)
{
	return false;
}

/* Stores the source's waiting rows in a span, but not at the times that are frozen in "purges". */
static void
read_source(Step *step, Span span, const Progress *purges, Snapshot drained)
{
	RowJudge judge = {.judge = admit_ignore,
					  .ignores_query = true,
					  .observed = EMPTY_SPAN,
					  .waiting = WAIT_KEEP,
					  .exempt = purges};

	PushActiveSnapshot(drained);
	(void) input_read_span(step, &judge, span);
	PopActiveSnapshot();
}

/* For repair. The rows at purged times stay, as the source may no longer have them. */
void
refill_span(Execution *execution, Span span, Snapshot drained)
{
	Step *step;

	if (!definition_has_joins(execution->definition))
		return;
	step = step_begin(execution, (StepPolicy){0}, NULL);
	waiting_begin_reading(execution->waiting, false);
	foreach_branch(step)
	{
		StepContext context = step_context(step);
		Span waiting = {span.since,
						source_scan_time(step->definition) != NULL ? span.until : TIME_MAX};
		int64 released = TIME_MAX;
		ListCell *lc;

		foreach(lc, step->definition->joins)
			released = Min(released, waiting_marks(execution->waiting, lfirst(lc))->released_until);
		waiting.since = Max(waiting.since, released);
		if (span_is_empty(waiting))
			continue;
		waiting_sift(execution->waiting, &context, waiting, was_purged, step->input->progress);
		read_source(step, waiting, step->input->progress, drained);
	}
	step_end(step);
}

/*
 * Once all keys have been computed again in a span, the partners that only its rows can have are neither
 * listed nor purged any longer. Returns how many have left the late table.
 */
int64
refill_settle_partners(Execution *execution, Span span)
{
	Stream *stream = execution->stream;
	int64 cleared = 0;

	for (int i = sources_count_branches(execution->definition); i < stream->nsources; i++)
	{
		const Definition *joined = sources_nth(execution->definition, i);
		const TimeJoin *join = time_joins_of(joined);
		Span times = join_marks_partners_within(waiting_marks(execution->waiting, join), span);
		Var *time = (Var *) row_needs_over_captured(join->time, joined->captured_vars);

		if (span_is_empty(times))
			continue;
		frozen_remove(stream_source_progress(stream, i), times);
		cleared += (int64) sql_run(
			"DELETE FROM ONLY %s WHERE %s",
			sql_relation_name(catalog_source_part(stream, i, PART_LATE)),
			source_scan_between(join->type, sql_column_name(joined->captured, time->varattno - 1),
								times));
	}
	return cleared;
}

/* Returns how far its rows say that it is complete. */
static int64
observe_joined_table(Step *step, const TimeJoin *join)
{
	input_observe_table(step, join->source);
	return watermarks_wanted_by_source(
		&step->units, &watermarks_of_source(step->watermarks, join->source)->clock);
}

/*
 * For a new query, or for state that cannot be read, before the windows are computed again. No row of a
 * sealed window may wait, whatever its bounds now are. All rows are read, as they show the joins' reach.
 */
void
refill_all(Execution *execution, Snapshot drained)
{
	const Progress *progress = &execution->stream->progress;
	int64 sealed = watermarks_are_by_key(execution->stream) ? time_add(progress->clock.greatest, 1)
															: progress->clock.marks.watermark;
	Step *step;

	waiting_discard_all(execution->stream);
	if (!definition_has_joins(execution->definition))
		return;
	step = step_begin(execution, (StepPolicy){0}, NULL);
	waiting_begin_reading(execution->waiting, false);
	foreach_branch(step)
	{
		ListCell *lc;

		foreach(lc, step->definition->joins)
		{
			JoinMarks *marks = waiting_marks(execution->waiting, lfirst(lc));

			marks->released_until = Max(marks->released_until, sealed);
			marks->complete_until = observe_joined_table(step, lfirst(lc));
		}
		if (step->definition->joins != NIL)
			read_source(step, (Span){option_since(&step->stream->options), TIME_MAX}, NULL,
						drained);
	}
	step_end(step);
}

/* Puts a joined table's watermark where its rows would, unless it is further back already. */
static int64
rewind_joined_table(Step *step, const TimeJoin *join)
{
	Clock *clock = &watermarks_of_source(step->watermarks, join->source)->clock;
	int64 wanted;

	clock->greatest = TIME_MIN;
	input_observe_table(step, join->source);
	wanted = time_add(clock->greatest, -step->units.delay);
	clock->marks = (Marks){Min(clock->marks.watermark, wanted), Min(clock->marks.sealed, wanted)};
	clock->held = TIME_MIN;
	return wanted;
}

/*
 * For reset. The rows from "since" on are to wait as they would in a new stream, and the caller must read them
 * with WAIT_KEEP. Older ones must stay as they are. So if some of those still wait, no join goes back.
 */
void
refill_rewind(Step *step, int64 since)
{
	TimeJoins *waiting = step->execution->waiting;
	StepContext context = step_context(step);
	bool goes_back;

	if (waiting == NULL)
		return;
	goes_back = waiting_ceiling(waiting, &context) >= since;
	waiting_begin_reading(waiting, false);
	waiting_forget_up_to(waiting);
	foreach_branch(step)
	{
		ListCell *lc;

		context = step_context(step);
		waiting_sift(waiting, &context, (Span){since, TIME_MAX}, never, NULL);
		foreach(lc, goes_back ? step->definition->joins : NIL)
		{
			JoinMarks *marks = waiting_marks(waiting, lfirst(lc));

			marks->complete_until = rewind_joined_table(step, lfirst(lc));
			marks->released_until = since;
		}
	}
}
