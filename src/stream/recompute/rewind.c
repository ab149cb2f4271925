/*
 * rewind.c
 *		Takes a stream back to a time: for reset, and for the first pass on an adopted result.
 *
 * To delete the results and backfill them would log every window twice. Instead:
 *
 *	1. A scan of the source finds where its rows would put the watermarks, and none stays beyond that.
 *	2. The result rows that are then no longer sealed are taken back from the ledger and the cascades.
 *	3. The windows from that time on are computed again, which writes only those that differ.
 *
 * No watermark rises here, so none has to wait for writers. The rest of the pass does that.
 *
 * An adopted table is made to look like the result of a stream that has sealed all of its rows. A recording
 * keeps its open spans too, and goes on from them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/purge/versions.h"
#include "stream/recompute/refill.h"
#include "stream/recompute/rewind.h"
#include "stream/recompute/scope_read.h"
#include "stream/recompute/search.h"
#include "stream/step/emit.h"
#include "stream/step/input.h"
#include "stream/step/result_writer.h"
#include "stream/step/source_scan.h"

typedef struct Rewind
{
	RowJudge judge;
	Step *step;
	int64 since;
	ResultWriter *result;
	bool resumes; /* from adopted spans */
} Rewind;

static Span
region_windows(const Region *region, const void *context)
{
	return region->windows;
}

/* Visits at least the result rows whose windows reach "since". */
static void
visit_results(Rewind *rewind, int64 since, StoredWindowVisitor visitor)
{
	Scope *scope = scope_create(rewind->step->execution);

	scope_add_all(scope, (Span){time_add(since, -1), TIME_MAX});
	scope_visit_results(rewind->step, scope, region_windows, visitor, rewind);
	scope_free(scope);
}

static void
seal(const Step *step, const StoredWindow *window)
{
	Marks *marks = &watermarks_of_key(step->watermarks, window->key)->clock.marks;

	marks->sealed = Max(marks->sealed, window_seal_point(step->shape, &window->range));
	marks->watermark = Max(marks->watermark, marks->sealed);
}

/* A frozen window has no slices, and only a recording's can get any, so it must not be open again. */
static void
keep_sealed_if_frozen(const StoredWindow *window, Region *region, void *context)
{
	const Step *step = ((Rewind *) context)->step;

	if (frozen_overlaps(step->progress, window_times(step->shape, &window->range)) &&
		step_found_sealed(step, window->key, &window->range))
		seal(step, window);
}

static void
retract_if_open(const StoredWindow *window, Region *region, void *context)
{
	Rewind *rewind = context;
	const Watermark *watermark = watermarks_of_key(rewind->step->watermarks, window->key);
	int64 point = window_seal_point(rewind->step->shape, &window->range);

	if (point > watermark->clock.marks.sealed && point <= watermark->before.marks.sealed)
		result_retract(rewind->result, window->key, &window->range);
}

/* Steps 1 and 2. */
static void
lower_watermarks(Execution *execution, int64 since, bool keeps_frozen, Snapshot drained)
{
	Step *step = step_begin(execution, (StepPolicy){0}, NULL);
	Rewind rewind = {{.judge = admit_ignore, .observed = ALL_TIME, .waiting = WAIT_KEEP}, step};
	StepContext context = step_context(step);
	Promise promise = input_promise(step);

	watermarks_rewind(step->watermarks, since);
	PushActiveSnapshot(drained);
	refill_rewind(step, since);
	foreach_branch(step)
	{
		int64 rows = input_read_span(step, &rewind.judge, (Span){since, TIME_MAX});

		if (!step->progress->backfilled)
			input_count_read(step, rows);
	}
	PopActiveSnapshot();
	watermarks_regain(step->watermarks, promise.is_given ? &promise.watermark : NULL,
					  waiting_ceiling(execution->waiting, &context));

	/* A count is sealed by its rows, so the recomputation finds out which are open again. */
	if (!window_numbers_rows(step->shape->kind))
	{
		if (keeps_frozen)
			visit_results(&rewind, since, keep_sealed_if_frozen);
		rewind.result = result_open(step, false);
		visit_results(&rewind, since, retract_if_open);
		result_close(rewind.result);
	}
	step_end(step);

	/* Queries on the result, ours and those of triggers, must find the marks as they now are. */
	catalog_write_progress(execution->stream);
}

/* Without "force", it leaves frozen windows alone, and no time from "since" on may be frozen. */
Scope *
rewind_scope(const Execution *execution, int64 since, bool force)
{
	Scope *scope = force ? scope_create_forced(execution)
						 : scope_create_thawed(execution, scope_count_gaps(execution) - 1);

	scope_add_all(scope, (Span){since, TIME_MAX});
	return scope;
}

/* For "drained", see recompute(). */
RecomputeOutcome
rewind_run(Execution *execution, Scope *scope, Snapshot drained)
{
	Progress *progress = &execution->stream->progress;
	int64 since = scope->common->regions->changed.since;
	int64 newest_slice = Max(progress->clock.greatest, progress->future_time);
	RecomputePolicy policy = {.is_first = !progress->backfilled};
	RecomputeOutcome outcome;
	int64 future_time;

	/* Only the marks as they have been so far tell which rows have numbers. */
	if (window_numbers_rows(scope->shape->kind))
		search_whole_windows(execution, scope, drained, false);
	lower_watermarks(execution, since, scope->purges != NULL && !scope->resumes, drained);
	progress->backfilled = true;

	/* It looks for stored slices only up to the greatest time that the stream remembers. */
	future_time = progress->future_time;
	progress->future_time = Max(future_time, newest_slice);
	outcome = recompute(execution, scope, &policy, drained);
	progress->future_time = future_time;
	return outcome;
}

static void
refuse_open_window(const Step *step, const TimeRange *range)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a stream cannot adopt %s", stream_name(step->stream)),
			errdetail("Its window %s would stay as it is, but has not ended.",
					  sql_value_text(time_range_type(step->shape->range_type),
									 time_range_make(step->shape->range_type, range))),
			step->definition->timing == TIMING_EVENT
				? errhint("Use a since at or before that window's start, or delete its row.")
				: errhint("Delete its row, or wait until it has ended."));
}

/* A start that is none of the query's could be taken for the window that it lies in. */
static void
check_bucket(const Step *step, const StoredWindow *window)
{
	const Definition *definition = step->definition;
	int column = definition->window_column;

	if (definition->bucket != NULL &&
		!bucket_starts_window(definition->bucket, window->range.start))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a stream cannot adopt %s", stream_name(step->stream)),
			errdetail("None of the query's windows starts at %s.",
					  sql_value_text(TupleDescAttr(definition->columns, column)->atttypid,
									 window->row.values[column])),
			errhint(
				"Use the size and the TimeZone that the table was filled with, or delete such rows."));
}

/* Adopted spans stand for all rows before "since", so one that comes for those times is late. */
static void
stand_at(Clock *clock, int64 since)
{
	clock->marks.sealed = Max(clock->marks.sealed, since);
	clock->marks.watermark = Max(clock->marks.watermark, since);
}

static void
seal_adopted(const StoredWindow *window, Region *region, void *context)
{
	Rewind *rewind = context;
	Step *step = rewind->step;
	int64 point = window_seal_point(step->shape, &window->range);

	check_bucket(step, window);
	if (rewind->resumes)
		stand_at(&watermarks_of_key(step->watermarks, window->key)->clock, rewind->since);
	if (point != TIME_MAX && point <= step->units.furthest)
	{
		seal(step, window);
		step->progress->longest_window = Max(
			step->progress->longest_window, span_length(window_times(step->shape, &window->range)));
	}
	else if (rewind->resumes)
		result_retract(rewind->result, window->key, &window->range);
	else if (window->range.start >= rewind->since)
	{
		result_retract(rewind->result, window->key, &window->range);
		result_remove(rewind->result, window->key, &window->range);
	}
	else
		refuse_open_window(step, &window->range);
}

static void
seal_all_adopted(Execution *execution, void *is_recording)
{
	Step *step = step_begin(execution, (StepPolicy){0}, NULL);
	Rewind rewind = {.step = step,
					 .since = step->definition->timing == TIMING_EVENT
								  ? option_since(&step->stream->options)
								  : TIME_MAX,
					 .result = result_open(step, false),
					 .resumes = *(bool *) is_recording && !execution->is_cascade};

	if (rewind.resumes && rewind.since != TIME_MIN)
	{
		watermarks_own(step->watermarks)->clock.greatest = rewind.since - 1;
		step->progress->recording_clock = rewind.since;
	}
	visit_results(&rewind, TIME_MIN, seal_adopted);
	result_close(rewind.result);
	step_end(step);
	catalog_write_progress(execution->stream);
}

/* For a new stream. A row whose window has not ended is taken back instead. */
void
rewind_seal_adopted(const Stream *stream, bool is_recording)
{
	execution_run(stream, false, seal_all_adopted, &is_recording);
}

static uint8
take_if_cut(RowJudge *judge, const InputRow *row)
{
	const Rewind *rewind = (Rewind *) judge;
	WindowShape *shape = rewind->step->shape;
	Slice slice = window_slice_of_row(shape, &row->time);

	return shape->kind->extent(shape, &slice).since < rewind->since
			   ? admit_fate_by_marks(rewind->step, row)
			   : FATE_IGNORED;
}

/* A slice that "since" cuts through is frozen, so no recomputation makes it. But a backfill would have. */
static void
fill_cut_slices(Execution *execution, int64 since, Snapshot drained)
{
	Step *step = step_begin(execution, (StepPolicy){0}, NULL);
	Rewind rewind = {{.judge = take_if_cut, .stores = true, .observed = EMPTY_SPAN}, step, since};
	Span rows = {since, step->shape->kind->follows_rows
							? TIME_MAX
							: window_rows_needed(step->shape, span_of_instant(since)).until};

	PushActiveSnapshot(drained);
	foreach_branch(step)
		(void) input_read_span(step, &rewind.judge, rows);
	PopActiveSnapshot();
	emit_windows(step);
	step_end(step);
}

/* Takes the place of the backfill, if the stream has adopted rows and has had no pass. */
void
rewind_if_adopted(Execution *execution)
{
	Stream *stream = execution->stream;
	int64 since = option_since(&stream->options);
	Snapshot drained;
	Step *step;

	if (stream->progress.backfilled || !option_is_true(&stream->options, OPTION_ADOPT) ||
		execution->definition->timing != TIMING_EVENT ||
		sql_run("SELECT FROM ONLY %s LIMIT 1", stream_name(stream)) == 0)
		return;

	CommandCounterIncrement();
	drained = RegisterSnapshot(source_scan_snapshot(stream));
	stream->progress.layout = execution_layout(execution);
	(void) rewind_run(execution, rewind_scope(execution, since, false), drained);
	if (!scope_needs_gaps(execution->definition->shape))
		fill_cut_slices(execution, since, drained);

	/* This comes last, as the rows of frozen times would not have been read. */
	step = step_begin(execution, (StepPolicy){.read_only = true}, drained);
	foreach_input(step)
	{
		versions_purge_gone(step);
		input_discard_inbox(step);
	}
	step_end(step);
	UnregisterSnapshot(drained);
}
