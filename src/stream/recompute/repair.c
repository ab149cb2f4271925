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
#include "stream/recompute/purge.h"
#include "stream/recompute/repair.h"
#include "stream/state/state.h"
#include "stream/step/result_writer.h"
#include "support/guard.h"

PG_FUNCTION_INFO_V1(windowing_repair);

typedef struct RepairOutcome
{
	int64 added;
	int64 changed;
	int64 removed;
	int64 late_cleared;
	Span starts;   /* of the windows that those count */
	Span reopened; /* the starts of open windows that cascades may have gone past */
} RepairOutcome;

typedef struct Repair
{
	Span span;
	bool force;
	bool is_downstream; /* the span is that of the rows which upstream's repair has changed */
	bool is_owed;		/* the span is that of rows which came late, and were owed */
	RepairOutcome outcome;

	/* The current attempt's. */
	Recompute *recompute;
	Purge purge;
	int64 expired_until; /* those that it leaves to "retain" start before this */
	ResultWriter *result;
	TupleTableSlot *row;
	Table state;
	RowSink *taken; /* late rows */
} Repair;

static void
enter_open_window(Pass *pass, const Visit *visit, void *context)
{
	Recompute *recompute = context;
	Entry entry = recompute_entry(recompute, ENTRY_OPEN, visit->key, &visit->swept.window.range);

	diff_add(recompute->diff, &entry);
}

/* An open window may have no row in the result, and none left in the source. */
static void
enter_open_windows(Recompute *recompute)
{
	Pass *pass = recompute->pass;

	step_begin(pass, true, NULL);
	state_mark(pass->state, true);
	pass->evaluating = true;
	step_sweep(pass, enter_open_window, recompute);
	pass->evaluating = false;
	step_end(pass);
}

/* The times that a row of the state table stands for. A chunk goes with the slice that it is in. */
static TimeRange
slice_range(const WindowShape *shape, const TupleTableSlot *row)
{
	SlicePos pos = state_row_position(row);
	TimeRange range = {pos.major, time_add(pos.major, 1), RANGE_LB_INC};

	if (shape->kind->row_arguments == ROW_ARGUMENTS_RANGE)
		return (TimeRange){pos.minor, pos.major, RANGE_LB_INC};
	if ((shape->kind->tiles || shape->kind->counts) &&
		!DatumGetBool(row->tts_values[STATE_IS_CHUNK]))
		range.end = time_add(state_row_slice(row).last, Max(shape->stretch, 1));
	return range;
}

/* The state now has both the old slices, which the step's snapshot sees, and the new. */
static void
enter_slices(Repair *repair)
{
	Recompute *recompute = repair->recompute;
	Pass *pass = recompute->pass;
	Relation table = repair->state.relation;
	TupleTableSlot *row = table_slot_create(table, NULL);
	Snapshot now;
	TableScanDesc scan;

	CommandCounterIncrement();
	now = RegisterSnapshot(GetLatestSnapshot());
	scan = table_beginscan(table, now, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		Entry entry = {.kind = table_tuple_satisfies_snapshot(table, row, pass->snapshot)
								   ? ENTRY_OLD_SLICE
								   : ENTRY_NEW_SLICE,
					   .place = row->tts_tid,
					   .key = {row->tts_values + STATE_KEYS, row->tts_isnull + STATE_KEYS}};

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (state_row_is_tombstone(row))
			continue;
		entry.range = slice_range(pass->definition->shape, row);
		entry.touches = span_overlaps(recompute->span, &entry.range);
		diff_add(recompute->diff, &entry);
	}
	table_endscan(scan);
	UnregisterSnapshot(now);
	ExecDropSingleTupleTableSlot(row);
}

static void
refuse_if_purged(const Repair *repair, const Entry *window)
{
	const Pass *pass = repair->recompute->pass;
	const WindowShape *shape = pass->definition->shape;

	if (!purge_affects(repair->purge, shape, &window->range))
		return;

	ereport(
		ERROR,
		errcode(repair->is_owed ? ERRCODE_DATA_EXCEPTION
								: ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("rows of window %s of stream %s seem to have been purged",
			   sql_value_text(time_range_type(shape->range_type),
							  time_range_make(shape->range_type, &window->range)),
			   stream_name(pass->stream)),
		errdetail("The oldest rows that the stream has read are no longer in %s.",
				  sql_relation_name(pass->stream->parts[PART_SOURCE])),
		pass->is_cascade
			? errhint(
				  "A cascade is repaired from upstream's result, so \"retain\" there must cover its windows. With force => true, it would lose what has been deleted.")
			: errhint(
				  "Use a later since, or force => true to make do with the rows that are left."));
}

/*
 * The changelog has already said is_final of a row that was sealed, so neither its update nor its
 * delete says so again.
 */
static void
mend_window(void *context, const Entry *stored, const Entry *computed)
{
	Repair *repair = context;
	RepairOutcome *outcome = &repair->outcome;
	const Entry *window = computed != NULL ? computed : stored;
	bool was_sealed = stored != NULL && stored->is_sealed;

	Assert(window != NULL);

	if (window->is_expired)
		repair->expired_until = Max(repair->expired_until, time_add(window->range.start, 1));

	/* One that is about to be deleted must still make way for those that it would overlap. */
	if (window->is_expired && (computed != NULL || repair->recompute->scope != SCOPE_CHAIN))
		return;
	if (!window->is_expired)
		refuse_if_purged(repair, window);
	if (computed != NULL && !computed->is_sealed &&
		window->range.start < repair->recompute->pass->progress->open_start)
		span_include(&outcome->reopened, window->range.start);

	if (computed != NULL && computed->row.values != NULL)
	{
		int width = repair->row->tts_tupleDescriptor->natts;

		if (was_sealed && result_same_row(repair->result, stored->row, computed->row))
			return;
		memcpy(repair->row->tts_values, computed->row.values, width * sizeof(Datum));
		memcpy(repair->row->tts_isnull, computed->row.isnull, width * sizeof(bool));
		result_put(repair->result, window->key, &window->range, repair->row, stored != NULL,
				   !was_sealed);
		outcome->changed += was_sealed;
		outcome->added += !was_sealed;
	}
	else if (was_sealed || (stored != NULL && computed != NULL && computed->is_sealed))
	{
		result_remove(repair->result, window->key, &window->range);
		if (was_sealed)
			result_add_tombstone(repair->result, window->key, &window->range);
		outcome->removed += was_sealed;
	}
	else
		return;

	span_include(&outcome->starts, window->range.start);
}

static void
mend_other(void *context, const Entry *entry, bool in_scope)
{
	Repair *repair = context;
	ItemPointerData place = entry->place;

	if (entry->kind == (in_scope ? ENTRY_OLD_SLICE : ENTRY_NEW_SLICE))
		simple_heap_delete(repair->state.relation, &place);
	else if (entry->kind == ENTRY_OPEN && in_scope)
		refuse_if_purged(repair, entry);
	else if (entry->kind == ENTRY_LATE && in_scope)
	{
		repair->taken->values[0] = PointerGetDatum(entry->image);
		sink_put(repair->taken);
	}
}

static Span
span_to_repair(const Repair *repair, const Pass *pass)
{
	const Definition *definition = pass->definition;

	/* A late row moves all later ones up. A window that was left alone would repeat the next's. */
	if (definition->shape->kind->counts && repair_late_has_row_before(pass, repair->span.since))
		return (Span){TIME_MIN, TIME_MAX};

	/*
	 * A changed row may move the bounds of the sessions or runs on either side of it. The old window
	 * leads to them, unless HAVING has left it without a row. A cascade must not miss them then.
	 */
	if (repair->is_downstream && definition->shape->kind->tiles &&
		definition->query->havingQual != NULL)
		return (Span){time_add(repair->span.since, -1), TIME_MAX};
	return repair->span;
}

static void
amend_pass(Pass *pass, Snapshot drained, void *context)
{
	Repair *repair = context;
	Recompute *recompute = repair->recompute =
		recompute_create(pass, span_to_repair(repair, pass), true);
	int64 oldest_ever = pass->progress->oldest_time;
	int64 next_arrival = pass->progress->next_arrival;
	int64 rows_failed = pass->counts.rows_failed;
	int64 removed_since = repair->is_downstream ? repair->span.since : TIME_MAX;

	repair->outcome = (RepairOutcome){.starts = EMPTY_SPAN, .reopened = EMPTY_SPAN};
	enter_open_windows(recompute);

	recompute_begin_step(recompute, false, drained);
	repair->purge = repair->force ? NO_PURGE : purge_find(recompute, oldest_ever, removed_since);
	repair->expired_until =
		Max(recompute->span.since, Max(repair->purge.starts_before, repair->purge.lies_before));
	repair_late_enter(recompute);
	recompute_windows(recompute);
	repair->state = table_begin(pass->stream->parts[PART_STATE], true);
	enter_slices(repair);

	repair->result = result_open(pass, false);
	repair->row = MakeSingleTupleTableSlot(pass->definition->columns, &TTSOpsVirtual);
	repair->taken = repair_late_sink();
	diff_read(recompute->diff, (DiffReader){mend_window, mend_other, repair});
	table_end(&repair->state);
	result_close(repair->result);

	/* Under a longer "retain", windows that were deleted are back. */
	if (recompute->span.until >= pass->progress->deleted_until)
		pass->progress->deleted_until = Min(pass->progress->deleted_until, repair->expired_until);

	/* If upstream's repair has removed the oldest row, a later one must not think it purged. */
	if (repair->is_downstream && repair->span.since <= oldest_ever)
		pass->progress->oldest_time = purge_oldest_upstream(pass);

	/* Most rows that have failed now were counted when they first did. */
	pass->counts.rows_failed = rows_failed;
	repair->outcome.late_cleared = repair_late_finish(recompute, repair->taken);
	step_end(pass);
	pgstat_progress_end_command();

	pass->progress->next_arrival = Max(pass->progress->next_arrival, next_arrival);
	pass->rereading = NULL;
	pass->from_source = false;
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
repair_lock_cascades(const Stream *stream, int64 owed_until)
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
		if (owed_until > below->progress.owed_until)
		{
			below->progress.owed_until = owed_until;
			catalog_write_progress(below);
		}
		cascades = lappend(cascades, below);
	}
	return cascades;
}

/* Repairs a stream that the caller has locked, and then those that read it, each as its owner. */
static RepairOutcome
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
repair_owed_rows(Oid cascade, Span span)
{
	char *error = guard_run(repair_debt, &(Debt){cascade, span});

	if (error != NULL)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("windows that upstream has computed again are late for stream %s",
					   sql_relation_name(cascade)),
				errdetail("It could not be repaired: %s.", error));
}

/* repair(stream, since, until, force) */
Datum
windowing_repair(PG_FUNCTION_ARGS)
{
	Stream *stream;
	RepairOutcome outcome;
	TupleDesc desc;

	PreventCommandIfReadOnly("repair()");
	stream = stream_lock_as_owner(stream_argument(fcinfo));
	outcome = repair_stream(stream, (Repair){.span = recompute_arguments(stream, fcinfo, "repair"),
											 .force = !PG_ARGISNULL(3) && PG_GETARG_BOOL(3)});

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "repair() must return a row");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(
		BlessTupleDesc(desc),
		(Datum[]){Int64GetDatum(outcome.added), Int64GetDatum(outcome.changed),
				  Int64GetDatum(outcome.removed), Int64GetDatum(outcome.late_cleared)},
		(bool[]){false, false, false, false})));
}
