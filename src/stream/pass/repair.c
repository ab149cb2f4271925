/*
 * repair.c
 *		repair: computes the windows of a span again from the source.
 *
 * It amends a pass (see PassRequest). Cascades hear of the rows that it changes through their inboxes,
 * as they do of any correction, and each then has a pass that applies those whatever its on_late is.
 *
 * A repair may also make an open window start before the cascades' watermarks, as when it joins a
 * sealed session to an open one. Progress.reopened_until makes them apply that row too, once it is sealed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/pass/arguments.h"
#include "stream/pass/repair.h"
#include "stream/recompute/open_windows.h"
#include "stream/recompute/refill.h"
#include "stream/step/result_logs.h"
#include "support/lock_wait.h"

PG_FUNCTION_INFO_V1(windowing_repair);

typedef struct Repair
{
	FunctionCallInfo fcinfo;
	Span span;
	const KeyArgument *key; /* NULL for all keys */
	bool force;
	RecomputeOutcome outcome;
} Repair;

static Scope *
fill_scope(const Repair *repair, Scope *scope, Span span)
{
	if (repair->key != NULL)
		scope_add_matching(scope, repair->key->key, repair->key->is_named, span);
	else
		scope_add_all(scope, span);
	return scope;
}

/* For a span that has no frozen time. */
static int
gap_of(const Execution *execution, Span span)
{
	int gap = 0;

	while (gap + 1 < scope_count_gaps(execution) && scope_gap(execution, gap).until <= span.since)
		gap++;
	return gap;
}

/* Records that all keys have been computed again in a span, from the rows that are left. */
void
repair_thaw(Execution *execution, Span span, RecomputeOutcome *outcome)
{
	Progress *progress = &execution->stream->progress;

	frozen_remove(progress, span);
	for (int i = sources_count_branches(execution->definition) - 1; i >= 0; i--)
		frozen_remove(stream_source_progress(execution->stream, i), span);
	outcome->late_cleared += refill_settle_partners(
		execution, (Span){Max(span.since, outcome->expired_until), span.until});
	if (span.until >= progress->redefined_until)
		progress->redefined_until = Min(progress->redefined_until, span.since);

	/* Under a longer "retain", windows that were deleted are back. */
	if (span.until >= progress->deleted_until)
		progress->deleted_until =
			Min(progress->deleted_until, Max(span.since, outcome->expired_until));
	if (span.since <= progress->oldest_time && span.until >= progress->forgotten_until)
		progress->forgotten_until = outcome->forgotten_until;
}

static void
amend_pass(Execution *execution, Snapshot drained, void *context)
{
	Repair *repair = context;
	Progress *progress = &execution->stream->progress;
	Span span = repair_span_with_listed(execution, repair->span);
	Scope *asked = fill_scope(repair, scope_create(execution), span);
	Scope *scope;
	int64 last_entry = progress->last_entry_id;
	Diff *open;

	if (!repair->force)
		repair_span_refuse_frozen(execution, asked, span);
	scope = fill_scope(repair,
					   repair->force ? scope_create_forced(execution)
									 : scope_create_thawed(execution, gap_of(execution, span)),
					   span);

	open = open_windows_note(execution, asked);
	repair->outcome = recompute(execution, scope, &(RecomputePolicy){0}, drained);
	repair_span_require_done(execution, scope, "repair");
	open_windows_count(execution, asked, open, &repair->outcome);
	if (repair->outcome.added > 0)
		result_ledger_undo_repeats(execution->stream, execution->definition, last_entry);
	if (repair->key == NULL)
		repair_thaw(execution, span, &repair->outcome);
	refill_span(execution, span, drained);
}

/* Can a cascade follow a call that changes upstream's sealed rows? Warns if not. */
bool
repair_reaches(const Stream *cascade, const char *call)
{
	if (definition_load(cascade)->timing == TIMING_EVENT)
		return true;
	ereport(WARNING, errcode(ERRCODE_WARNING),
			errmsg("the %s does not reach stream %s", call, stream_name(cascade)),
			errdetail("It is timed by when its rows arrive, so it cannot be computed again."));
	return false;
}

/* Locks and lists the streams that read this one. They will apply its rows that start before a time. */
List *
repair_lock_cascades(const Stream *stream, int64 reopened_until)
{
	List *cascades = NIL;
	ListCell *lc;

	CommandCounterIncrement();
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
	{
		Stream *below = stream_lock(((Stream *) lfirst(lc))->parts[PART_RESULT], true, NULL);
		int64 until;

		if (below == NULL)
			continue;
		stream_require_current(below);
		until =
			window_column_starts(definition_load(stream), (Span){TIME_MIN, reopened_until}).until;
		if (until > below->progress.reopened_until)
		{
			below->progress.reopened_until = until;
			catalog_write_progress(below);
		}
		cascades = lappend(cascades, below);
	}
	return cascades;
}

/* Lets what has changed in a stream's sealed rows reach all streams below it, each as its owner. */
static void
repair_cascades(const Stream *stream, int64 reopened_until)
{
	ListCell *lc;

	check_stack_depth();
	foreach(lc, repair_lock_cascades(stream, reopened_until))
	{
		Stream *below = lfirst(lc);
		PassOutcome outcome;

		if (!repair_reaches(below, "repair"))
			continue;
		stream_require_whole(below);
		outcome = pass_run(below, (PassRequest){.up_to = TIME_MIN, .applies = true});
		stream_touch(below->parts[PART_RESULT], false);
		repair_cascades(below, outcome.reopened_until);
	}
}

static void
run_repair(void *argument)
{
	Repair *repair = argument;
	FunctionCallInfo fcinfo = repair->fcinfo;
	Stream *stream = stream_lock_as_owner(stream_argument(fcinfo));
	PassOutcome outcome;

	repair->span = span_arguments(stream, fcinfo, "repair");
	repair->key = PG_NARGS() > 4 ? key_argument(stream, fcinfo->args[4]) : NULL;
	repair->force = !PG_ARGISNULL(3) && PG_GETARG_BOOL(3);

	stream_require_whole(stream);
	outcome =
		pass_run(stream, (PassRequest){.up_to = TIME_MIN, .amend = amend_pass, .context = repair});
	stream_touch(stream->parts[PART_RESULT], false);
	if (repair->outcome.has_changed_sealed || outcome.reopened_until != TIME_MIN)
		repair_cascades(stream, outcome.reopened_until);
}

/* repair(stream, since, until, force, key) */
Datum
windowing_repair(PG_FUNCTION_ARGS)
{
	Repair repair = {fcinfo};
	RecomputeOutcome outcome;
	TupleDesc desc;

	PreventCommandIfReadOnly("repair()");
	lock_wait_retry(GIVE_WAY_IN_DEADLOCK, run_repair, &repair);
	outcome = repair.outcome;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "repair() must return a row");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(
		BlessTupleDesc(desc),
		(Datum[]){Int64GetDatum(outcome.added), Int64GetDatum(outcome.changed),
				  Int64GetDatum(outcome.removed), Int64GetDatum(outcome.late_cleared)},
		(bool[]){false, false, false, false})));
}
