/*
 * input.c
 *		Reads a source for a step: its new rows, its rows in a span, and how far it is complete.
 *
 * Both kinds of source pass their changes through an inbox, and can be scanned. A table's triggers fill the
 * inbox, all its rows count, and its watermark must be guessed from their times. A stream fills the inbox
 * itself as it seals rows, only those count, and it promises a watermark (cascade.c).
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/step/cascade.h"
#include "stream/step/input.h"
#include "stream/state/sealed_rows.h"
#include "stream/step/source_scan.h"

/* Reads the inserted rows. Unless the step is read-only, they and all else leave the inbox. */
int64
input_read_inbox(Step *step)
{
	bool remove = !step->policy.read_only;
	Inbox *inbox = inbox_open(step->stream, remove);
	int64 rows =
		intake_read_groups(intake_create(step, NULL, NULL), inbox, inbox_filter_inserted, NULL);

	inbox_close(inbox, remove);
	return rows;
}

/* For a step that has read the source itself under the same snapshot. */
void
input_discard_inbox(Step *step)
{
	inbox_close(inbox_open(step->stream, true), true);
}

/* The stream's counts are recorded at the end of the pass. One source among several has its own too. */
void
input_count_read(Step *step, int64 rows)
{
	if (sources_is_first_of_table(step->definition))
		step->execution->counts.rows_read += rows;
	if (step->input->progress != step->progress)
		step->input->progress->rows_read += rows;
	step->execution->active |= rows > 0;
}

/* Sources on one table read different columns, so each may see updates that another does not. */
static int64
rows_updated_in_table(const Step *step)
{
	int64 most = 0;

	for (int i = 0; i < step->stream->nsources; i++)
	{
		if (step->inputs[i].definition->source.relid == step->definition->source.relid)
			most = Max(most, step->inputs[i].rows_updated);
	}
	return most;
}

void
input_count_changed(Step *step, int64 updated, int64 deleted)
{
	int64 counted = rows_updated_in_table(step);

	step->input->rows_updated += updated;
	step->execution->counts.rows_changed += rows_updated_in_table(step) - counted;
	if (sources_is_first_of_table(step->definition))
	{
		step->execution->counts.rows_changed += deleted;
		step->execution->counts.rows_deleted += deleted;
	}
	if (step->input->progress != step->progress)
		step->input->progress->rows_deleted += deleted;
	step->execution->active = true;
}

static int64
scan(Step *step, Intake *intake, const char *condition)
{
	const Definition *definition = step->definition;
	int64 rows = intake_read_where(
		intake,
		psprintf("%s AND (%s)%s", source_scan_from(definition, step->input->upstream), condition,
				 source_scan_order(definition)),
		definition->timing == TIMING_EVENT ? source_time_bounds(definition) : NIL);

	if (!step->policy.read_only)
		source_scan_check_partitions(step->execution, GetActiveSnapshot());
	return rows;
}

static char *
time_is_within(const Step *step, Span span)
{
	return source_scan_between(step->shape->time_type, source_scan_time(step->definition), span);
}

/* Leaves out the rows that the backfill has yet to come to. */
static int64
scan_what_is_read(Step *step, Intake *intake, const char *condition)
{
	Span read = {TIME_MIN, step->progress->unread_since};

	if (read.until != TIME_MAX)
		condition = psprintf("(%s) AND (%s OR %s IS NULL)", condition, time_is_within(step, read),
							 source_scan_time(step->definition));
	return scan(step, intake, condition);
}

/* Reads the source's rows that meet an SQL condition. */
int64
input_read_source(Step *step, RowJudge *judge, const char *condition)
{
	return scan_what_is_read(step, intake_create(step, judge, NULL), condition);
}

/* Reads those that the backfill has yet to come to, as far as some time. */
int64
input_read_unread(Step *step, int64 until)
{
	Intake *intake;

	if (step->progress->unread_since == TIME_MAX)
		return 0;
	intake = intake_create(step, NULL, NULL);
	intake_admission(intake)->is_backfill = !step->policy.read_only;
	return scan(step, intake, time_is_within(step, (Span){step->progress->unread_since, until}));
}

/* Reads the source's rows in a span. If the time is no plain column, it reads the later ones too. */
int64
input_read_span(Step *step, RowJudge *judge, Span span)
{
	Intake *intake = intake_create(step, judge, NULL);
	Admission *admission = intake_admission(intake);
	bool is_bounded = !span_contains(span, ALL_TIME) && source_scan_time(step->definition) != NULL;

	admission->since = span.since;
	admission->is_backfill = !step->progress->backfilled && !step->policy.read_only;
	if (admission->is_backfill)
		late_forget_unmatched(step->late);
	return scan_what_is_read(step, intake, is_bounded ? time_is_within(step, span) : "true");
}

/*
 * Reads the rows that the state lacks. If the step ignores the state, those are the source's own, and
 * whatever the same snapshot sees in the inbox is among them.
 */
int64
input_read_waiting(Step *step)
{
	int64 rows;

	if (!step->policy.ignores_state || step->definition->timing == TIMING_PROCESSING)
		return input_read_inbox(step);
	rows = input_read_span(step, NULL, (Span){option_since(&step->stream->options), TIME_MAX});
	if (!step->policy.read_only)
		input_discard_inbox(step);
	return rows;
}

/* Reads the rows that wait for partners, and joins them to those that they have so far. */
void
input_read_held(Step *step)
{
	StepContext context = step_context(step);
	Intake *intake;

	if (step->definition->joins == NIL || step->policy.ignores_state)
		return;
	intake = intake_create(step, NULL, NULL);
	waiting_read_all(&context, intake_lend_batch(intake));
	(void) intake_take_back_batch(intake);
}

/* Reads the rows that upstream has written, but not sealed. */
void
input_read_unsealed(Step *step)
{
	if (step->execution->is_cascade)
		(void) intake_read_query(intake_create(step, NULL, NULL),
								 result_rows(step->input->upstream, false));
}

/* The same, given an SQL condition that only such rows meet. */
void
input_read_unsealed_where(Step *step, const char *condition)
{
	(void) intake_read_query(
		intake_create(step, NULL, NULL),
		psprintf("ONLY %s WHERE %s", stream_name(step->input->upstream), condition));
}

/* Reads all of upstream's unsealed windows, as its live view shows them. */
void
input_read_open_windows(Step *step)
{
	const Stream *upstream = step->input->upstream;

	if (step->execution->is_cascade)
		(void) intake_read_query(
			intake_create(step, NULL, NULL),
			psprintf("windowing.open_windows(%s::pg_catalog.regclass) AS open_windows (%s)",
					 quote_literal_cstr(stream_name(upstream)),
					 sql_column_definitions(definition_load(upstream)->columns, false)));
}

/* For a joined table, whose own rows are not read: takes note of the times that it has. */
void
input_observe_table(Step *step, int source)
{
	const Definition *joined = step->inputs[source].definition;
	int64 newest = source_scan_newest(joined, NULL, step->units.furthest);

	if (newest == TIME_MIN)
		return;
	watermarks_observe_source(step->watermarks, source,
							  source_scan_time_after(joined, NULL, TIME_MIN, 1) - 1, true);
	watermarks_observe_source(step->watermarks, source, newest, true);
}

/* A purge has taken rows at these times. In a joined table, it freezes the rows that they were joined to. */
void
input_freeze(Step *step, Span purged)
{
	frozen_add(step->input->progress, purged);
	if (step->definition->joined_to != NULL)
		purged = join_marks_sources_of(
			waiting_marks(step->execution->waiting, time_joins_of(step->definition)), purged);
	frozen_add(step->progress, purged);
}

/* It holds for a stream that has read its inbox under the step's snapshot, and no further. */
Promise
input_promise(const Step *step)
{
	const Stream *upstream = step->input->upstream;

	if (!step->execution->is_cascade)
		return (Promise){0};
	return (Promise){true,
					 cascade_watermark(step->stream, step->definition, upstream, step->snapshot),
					 window_column_from(definition_load(upstream), upstream->progress.open_start)};
}

/* No window may be sealed beyond this, even on request: those that upstream has open would be late. */
int64
input_seal_limit(const Step *step)
{
	return step->execution->is_cascade
			   ? cascade_least_open_start(step->input->upstream, step->snapshot)
			   : TIME_MAX;
}
