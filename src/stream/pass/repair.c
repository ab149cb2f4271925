/*
 * repair.c
 *		repair: computes the windows of a span again from the source.
 *
 * It amends a pass (see PassRequest). The source is read under the snapshot at which the inbox was
 * emptied, so each row is either read here or still to come through the inbox, never both. Only
 * sealed results and the state are written here. The rest of the pass then brings the rows of open
 * windows in line with that state.
 *
 * No row that is written here is handed to a cascade. Each is repaired in its turn instead, from
 * the sealed rows as they then stand.
 *
 * A repair may also make an open window start before the cascades' watermarks, as when it joins a
 * sealed session to an open one. They are "owed" that row: when it is sealed and comes late, they
 * finish the repair themselves.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/pass/arguments.h"
#include "stream/pass/repair.h"
#include "stream/recompute/purge.h"
#include "stream/recompute/recompute.h"
#include "support/guard.h"

PG_FUNCTION_INFO_V1(windowing_repair);

typedef struct Repair
{
	Span span;
	const KeyArgument *key; /* NULL for all keys */
	bool force;
	bool is_downstream; /* the span is that of the rows which upstream's repair has changed */
	bool is_owed;		/* the span is that of rows which came late, and were owed */
	RecomputeOutcome outcome;

	/* The current attempt's. */
	int64 oldest_ever;
	int64 read_since;
	bool has_purge;
	Purge purge;
} Repair;

static void
refuse_if_purged(void *context, Step *step, const TimeRange *range, int64 oldest)
{
	Repair *repair = context;
	const WindowShape *shape = step->shape;

	if (!repair->has_purge)
		repair->purge =
			purge_find(step, Min(oldest, repair->is_downstream ? repair->span.since : TIME_MAX),
					   repair->oldest_ever, repair->read_since);
	repair->has_purge = true;
	if (!purge_affects(repair->purge, shape, range))
		return;

	ereport(
		ERROR,
		errcode(repair->is_owed ? ERRCODE_DATA_EXCEPTION
								: ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("rows of window %s of stream %s seem to have been purged",
			   sql_value_text(time_range_type(shape->range_type),
							  time_range_make(shape->range_type, range)),
			   stream_name(step->stream)),
		errdetail("The oldest rows that the stream has read are no longer in %s.",
				  sql_relation_name(step->stream->parts[PART_SOURCE])),
		step->execution->is_cascade
			? errhint(
				  "A cascade is repaired from upstream's result, so \"retain\" there must cover its windows. With force => true, it would lose what has been deleted.")
			: errhint(
				  "Use a later since, or force => true to make do with the rows that are left."));
}

static void
amend_pass(Execution *execution, Snapshot drained, void *context)
{
	Repair *repair = context;
	Progress *progress = &execution->stream->progress;
	Scope *scope = scope_create(execution);
	Span span = repair->span;
	Step *step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	int64 oldest_upstream = repair->is_downstream ? purge_oldest_upstream(step) : TIME_MAX;

	/* A late row moves all later ones up. A window that was left alone would repeat the next's. */
	if (window_numbers_rows(scope->shape->kind))
		span.since = Min(span.since, purge_oldest_late(step));
	step_end(step);

	if (repair->key != NULL)
		scope_add_matching(scope, repair->key->key, repair->key->is_named, span);
	else
		scope_add_all(scope, span);
	repair->oldest_ever = progress->oldest_time;
	repair->read_since =
		scope->shape->kind->follows_rows ? TIME_MIN : scope->common->region.rows.since;
	repair->has_purge = false;
	repair->purge = NO_PURGE;
	repair->outcome = recompute(
		execution, scope,
		&(RecomputePolicy){.check = repair->force ? NULL : refuse_if_purged, .context = repair},
		drained);

	/* Under a longer "retain", windows that were deleted are back. */
	if (repair->key == NULL && span.until >= progress->deleted_until)
		progress->deleted_until =
			Min(progress->deleted_until,
				Max(Max(span.since, repair->outcome.expired_until),
					Max(repair->purge.starts_before, repair->purge.lies_before)));

	/* If upstream's repair has removed the oldest row, a later one must not think it purged. */
	if (repair->is_downstream && repair->span.since <= repair->oldest_ever)
		progress->oldest_time = oldest_upstream;
}

static bool
can_be_recomputed(const Stream *stream)
{
	Identity caller = stream_enter(stream);
	Timing timing = definition_load(stream)->timing;

	sql_return_to(caller);
	return timing == TIMING_EVENT;
}

/* Locks and lists the streams that read this one. They are owed its rows that start before a time. */
List *
repair_lock_cascades(const Stream *stream, int64 reopened_until)
{
	List *cascades = NIL;
	ListCell *lc;

	CommandCounterIncrement();
	foreach(lc, catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL))
	{
		Stream *below = stream_lock(((Stream *) lfirst(lc))->parts[PART_RESULT], true, NULL);

		if (below == NULL)
			continue;
		stream_require_current(below);
		if (reopened_until > below->progress.reopened_until)
		{
			below->progress.reopened_until = reopened_until;
			catalog_write_progress(below);
		}
		cascades = lappend(cascades, below);
	}
	return cascades;
}

/* Repairs a stream that the caller has locked, and then those that read it, each as its owner. */
static RecomputeOutcome
repair_stream(Stream *stream, Repair repair)
{
	Span starts;
	Span reopened;
	ListCell *lc;

	check_stack_depth();
	stream_require_whole(stream);
	(void) pass_run(stream,
					(PassRequest){.up_to = TIME_MIN, .amend = amend_pass, .context = &repair});
	stream_touch(stream->parts[PART_RESULT], false);

	starts = repair.outcome.starts;
	reopened = repair.outcome.reopened;
	if (starts.since >= starts.until && reopened.since >= reopened.until)
		return repair.outcome;

	foreach(lc, repair_lock_cascades(stream, reopened.until))
	{
		Stream *below = lfirst(lc);

		if (starts.since >= starts.until)
			break;
		if (can_be_recomputed(below))
			repair_stream(below,
						  (Repair){.span = starts, .force = repair.force, .is_downstream = true});
		else
			ereport(
				WARNING, errcode(ERRCODE_WARNING),
				errmsg("the repair does not reach stream %s", stream_name(below)),
				errdetail("It is timed by when its rows arrive, so it cannot be computed again."));
	}
	return repair.outcome;
}

typedef struct Debt
{
	Oid cascade;
	Span span;
} Debt;

static void
repair_debt(void *argument)
{
	const Debt *debt = argument;

	repair_stream(catalog_read(debt->cascade, NULL),
				  (Repair){.span = debt->span, .is_downstream = true, .is_owed = true});
}

/* Follows a cascade's pass. A refusal must not stop the stream, so it leaves the rows listed. */
void
repair_reopened_rows(Oid cascade, Span span)
{
	char *error = guard_run(repair_debt, &(Debt){cascade, span});

	if (error != NULL)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("windows that upstream has computed again are late for stream %s",
					   sql_relation_name(cascade)),
				errdetail("It could not be repaired: %s.", error));
}

/* repair(stream, since, until, force, key) */
Datum
windowing_repair(PG_FUNCTION_ARGS)
{
	Stream *stream;
	RecomputeOutcome outcome;
	TupleDesc desc;

	PreventCommandIfReadOnly("repair()");
	stream = stream_lock_as_owner(stream_argument(fcinfo));
	outcome = repair_stream(
		stream, (Repair){.span = span_arguments(stream, fcinfo, "repair"),
						 .key = PG_NARGS() > 4 ? key_argument(stream, fcinfo->args[4]) : NULL,
						 .force = !PG_ARGISNULL(3) && PG_GETARG_BOOL(3)});

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "repair() must return a row");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(
		BlessTupleDesc(desc),
		(Datum[]){Int64GetDatum(outcome.added), Int64GetDatum(outcome.changed),
				  Int64GetDatum(outcome.removed), Int64GetDatum(outcome.late_cleared)},
		(bool[]){false, false, false, false})));
}
