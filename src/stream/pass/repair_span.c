/*
 * repair_span.c
 *		Checks the span of a repair: it must have no frozen window (rule 15).
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/pass/repair.h"
#include "stream/recompute/scope_read.h"
#include "stream/step/late.h"
#include "stream/step/source_scan.h"
#include "support/subplan.h"

typedef struct Obstacles
{
	Step *step;
	Span span;
	Span frozen; /* has all frozen windows that overlap that */
} Obstacles;

/* The oldest time of a branch's rows that are listed as late or changed, or TIME_MAX. */
static int64
oldest_listed(const Step *step)
{
	char *time = source_scan_time(step->definition);
	QueryDesc *run = subplan_start(subplan_plan(
		subplan_parse(
			psprintf("SELECT pg_catalog.min(%s)::%s FROM %s", time != NULL ? time : "0",
					 time != NULL ? sql_type_name(time_bound_type(step->units.type), -1, InvalidOid)
								  : "pg_catalog.int8",
					 late_as_source(step->definition,
									psprintf("ONLY %s WHERE late_reason IN ('late', 'changed')",
											 sql_relation_name(step->stream->parts[PART_LATE]))))),
		NULL, NIL));
	TupleTableSlot *row = subplan_next(run);
	int64 oldest = TIME_MAX;

	if (!row->tts_isnull[0])
		oldest = time != NULL ? DatumGetInt64(row->tts_values[0]) : TIME_MIN;
	subplan_end(run);
	return oldest;
}

/* A late row moves all later rows of a count window up. One that was left alone would repeat the next's. */
Span
repair_span_with_listed(Execution *execution, Span span)
{
	Step *step;

	if (!window_numbers_rows(execution->definition->shape->kind))
		return span;

	step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	foreach_branch(step)
	{
		int64 oldest = oldest_listed(step);

		span.since = Min(span.since, oldest);
	}
	step_end(step);
	return span;
}

static void
note_times(Obstacles *obstacles, Span times)
{
	if (span_overlaps(obstacles->span, times) && frozen_overlaps(obstacles->step->progress, times))
		obstacles->frozen = span_union(obstacles->frozen, times);
}

static void
note_result(const StoredWindow *window, Region *region, void *context)
{
	Obstacles *obstacles = context;

	note_times(obstacles, window_times(obstacles->step->shape, &window->range));
}

static void
note_slice(const Slice *slice, Key key, Region *region, void *context)
{
	Obstacles *obstacles = context;

	note_times(obstacles, state_slice_extent(obstacles->step->shape, slice));
}

/* The shortest span that has the frozen windows of a span. "scope" has the keys, and that span. */
static Span
find_frozen(Execution *execution, Scope *scope, Span span)
{
	WindowShape *shape = scope->shape;
	const Progress *progress = &execution->stream->progress;
	Obstacles obstacles = {NULL, span, EMPTY_SPAN};

	for (int i = 0; i < frozen_count(progress); i++)
	{
		Span times = frozen_nth(progress, i);

		if (!scope_can_resume(execution))
			times = window_rows_needed(shape, times);
		if (window_numbers_rows(shape->kind))
			times.since = TIME_MIN;
		if (span_overlaps(span, times))
			obstacles.frozen = span_union(obstacles.frozen, times);
	}

	/* A recording is frozen only at the purged times themselves. */
	if (frozen_count(progress) > 0 && shape->kind->follows_rows &&
		!window_numbers_rows(shape->kind) && !scope_can_resume(execution))
	{
		obstacles.step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
		scope_visit_results(obstacles.step, scope, region_changed_rows, note_result, &obstacles);
		scope_visit_slices(obstacles.step, scope, region_changed_rows, note_slice, &obstacles);
		step_end(obstacles.step);
	}
	return obstacles.frozen;
}

static char *
argument_text(TimeType type, int64 time)
{
	if (time <= time_least(type) || time >= time_greatest(type))
		return "NULL";
	return time_is_integer(type)
			   ? psprintf(INT64_FORMAT, time)
			   : quote_literal_cstr(sql_value_text(time_bound_type(type), Int64GetDatum(time)));
}

static void
refuse(const Execution *execution, const char *call, const char *hint)
{
	const Stream *stream = execution->stream;

	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot %s frozen windows of stream %s", call, stream_name(stream)),
			errdetail("Some of their rows have been purged from %s.",
					  stream_name_sources(stream, " or ")),
			errhint("%sWith force => true, they are computed from the rows that are left.", hint));
}

/* "scope" has the keys and the span, and pays no heed to frozen windows. */
void
repair_span_refuse_frozen(Execution *execution, Scope *scope, Span span)
{
	TimeType type = scope->shape->time_type;
	Span frozen = find_frozen(execution, scope, span);
	Span doable = {frozen.until, span.until};

	if (span_is_empty(frozen))
		return;
	if (span_is_empty(doable))
		doable = (Span){span.since, frozen.since};

	/* How far after a purge the rows can be numbered again differs from key to key. */
	refuse(execution, "repair",
		   span_is_empty(doable) || window_numbers_rows(scope->shape->kind)
			   ? ""
			   : psprintf("With since => %s and until => %s, none is frozen. ",
						  argument_text(type, doable.since), argument_text(type, doable.until)));
}

/* The same for a reset. With the watermark further back, it would also restore what "retain" has deleted. */
void
repair_span_refuse_reset(Execution *execution, Scope *scope, Span span)
{
	WindowShape *shape = scope->shape;
	int64 deleted = execution->stream->progress.deleted_until;
	int64 frozen = find_frozen(execution, scope, span).until;
	int64 doable;
	char *hint;

	if (deleted != TIME_MIN)
		deleted = window_rows_needed(shape, span_of_instant(deleted - 1)).until;
	doable = Max(frozen, deleted);
	if (doable <= span.since)
		return;

	hint = doable == TIME_MAX || window_numbers_rows(shape->kind)
			   ? ""
			   : psprintf("With since => %s, none is frozen. ",
						  argument_text(shape->time_type, doable));
	if (frozen > span.since)
		refuse(execution, "reset", hint);
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot reset frozen windows of stream %s", stream_name(execution->stream)),
			errdetail("The option retain has deleted them."),
			errhint("%sWith force => true, they may come back, and be logged again.", hint));
}

/* Only the recomputation finds out how far back it must go to number a key's rows. */
void
repair_span_require_done(const Execution *execution, const Scope *scope, const char *call)
{
	ListCell *lc;

	foreach(lc, window_numbers_rows(scope->shape->kind) ? scope->members : NIL)
	{
		if (span_is_empty(((const KeyRegions *) lfirst(lc))->regions->bounds))
			refuse(execution, call, "");
	}
}
