/*
 * recompute.c
 *		Feeds the source's rows to the engine again, and enters its windows and the stored results
 *		in a diff.
 *
 * Every window in scope is computed from all of its rows. Where the kind says how far a window can
 * reach, only those rows are read; the windows around them come out incomplete, and are dropped.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/recompute/recompute.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/intake.h"
#include "stream/step/late.h"
#include "stream/step/result_writer.h"
#include "stream/step/retain.h"
#include "stream/step/select_list.h"
#include "support/subplan.h"

typedef struct Computing
{
	Recompute *recompute;
	SelectList *select_list;
} Computing;

/* Reads the arguments (stream, since, until). Literals are read under the caller's settings. */
Span
recompute_arguments(const Stream *stream, FunctionCallInfo fcinfo, const char *call)
{
	Identity caller = stream_enter(stream);
	Definition *definition = definition_load(stream);
	Span span = {TIME_MIN, TIME_MAX};
	TimeUnits units;

	sql_return_to(caller);
	if (definition->timing != TIMING_EVENT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s stream %s", call, stream_name(stream)),
				definition->timing == TIMING_PROCESSING
					? errdetail("Its source does not record the processing time of a row.")
					: errdetail("Its source does not record the order in which rows arrived."),
				errhint("Only a stream whose time is in its rows can be computed again."));

	units = time_units_read(stream, definition);
	(void) time_units_argument(&units, fcinfo, 1, &span.since);
	(void) time_units_argument(&units, fcinfo, 2, &span.until);
	if (span.since >= span.until)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since must be before until"),
				errhint("The span includes since, but not until. Leave a bound out to have none."));
	return span;
}

static bool
is_a_time(const WindowShape *shape, int64 time)
{
	TimeType type = time_of_bounds(shape->time_type);

	return time > time_least(type) && time < time_greatest(type);
}

static Span
rows_needed(WindowShape *shape, Span span)
{
	const WindowKind *kind = shape->kind;
	Span needed = {TIME_MIN, TIME_MAX};

	if (kind->tiles || kind->counts || kind->row_arguments != ROW_ARGUMENTS_NONE)
		return needed;
	if (is_a_time(shape, span.since))
		needed.since = kind->reach(shape, span.since + 1);
	if (is_a_time(shape, span.until))
	{
		Slice last = {.pos = {span.until - 1}, .first = span.until - 1, .last = span.until - 1};
		int64 least;

		kind->span(shape, &last, &least, &needed.until);
	}
	return needed;
}

Recompute *
recompute_create(Pass *pass, Span span, bool for_repair)
{
	Recompute *recompute = palloc(sizeof(Recompute));
	WindowShape *shape = pass->definition->shape;
	Scope scope = shape->kind->counts				 ? SCOPE_ONWARD
				  : shape->kind->tiles && for_repair ? SCOPE_CHAIN
													 : SCOPE_OVERLAP;

	if (scope == SCOPE_ONWARD)
		span.until = TIME_MAX;
	*recompute = (Recompute){.rereading = {span.since, span.until, TIME_MAX},
							 .pass = pass,
							 .span = span,
							 .needed = rows_needed(shape, span),
							 .scope = scope,
							 .diff = diff_create(pass, scope)};
	return recompute;
}

/* Strips the casts that leave a time as it is: from a domain, a shorter integer or a date. */
static Node *
without_widening(Node *time)
{
	Oid function = time != NULL && IsA(time, FuncExpr) ? ((FuncExpr *) time)->funcid : InvalidOid;

	if (time != NULL && IsA(time, RelabelType))
		return without_widening((Node *) ((RelabelType *) time)->arg);
	if (function == F_INT8_INT4 || function == F_INT8_INT2 || function == F_INT4_INT2 ||
		function == F_TIMESTAMP_DATE)
		return without_widening(linitial(((FuncExpr *) time)->args));
	return time;
}

/*
 * SQL for the time of a row of the source, or of the late table. NULL unless it is a column or the
 * start of one: any other expression might fail on some row.
 */
char *
recompute_time_column(const Pass *pass, bool in_late_table)
{
	const Definition *definition = pass->definition;
	Node *time = without_widening((Node *) source_resolve(definition, definition->spec->call.time));
	bool is_start =
		time != NULL && IsA(time, FuncExpr) && ((FuncExpr *) time)->funcid == F_LOWER_ANYRANGE;
	ListCell *lc;

	if (is_start)
		time = linitial(((FuncExpr *) time)->args);

	foreach(lc, time != NULL && IsA(time, Var) ? definition->captured_vars : NIL)
	{
		AttrNumber number = lfirst_node(Var, lc)->varattno;
		const char *name =
			in_late_table
				? NameStr(TupleDescAttr(definition->captured, foreach_current_index(lc))->attname)
				: get_attname(definition->source.relid, number, false);

		if (number == ((Var *) time)->varattno)
			return psprintf("%s(%s)", is_start ? "pg_catalog.lower" : "", quote_identifier(name));
	}
	return NULL;
}

/* A DateStyle other than ISO would write a time zone that may not be read back as the same. */
static char *
time_literal(TimeType type, int64 time)
{
	Oid typid = time_bound_type(type);

	return psprintf("'%s'::%s",
					time_is_integer(type)
						? psprintf(INT64_FORMAT, time)
						: JsonEncodeDateTime(NULL, Int64GetDatum(time), typid, NULL),
					sql_type_name(typid, -1, InvalidOid));
}

/* SQL that is true if a time is in a span. A bound that the type cannot hold is left out. */
char *
recompute_condition(const Pass *pass, const char *time, Span span)
{
	const WindowShape *shape = pass->definition->shape;
	TimeType type = time_of_bounds(shape->time_type);
	char *sql = "true";

	if (is_a_time(shape, span.since))
		sql = psprintf("%s AND %s >= %s", sql, time, time_literal(type, span.since));
	if (is_a_time(shape, span.until))
		sql = psprintf("%s AND %s < %s", sql, time, time_literal(type, span.until));
	return sql;
}

/* Is a window that ends here too old for the stream to retain? */
bool
recompute_is_expired(Recompute *recompute, Key key, int64 end)
{
	Pass *pass = recompute->pass;
	int64 watermark;

	if (!option_given(&pass->stream->options, OPTION_RETAIN))
		return false;
	watermark = watermarks_of_key(pass->watermarks, key)->before.marks.watermark;
	return end < retain_cutoff(pass->stream, pass->definition, watermark);
}

/* The entry for a window, with its bounds as a row of the result would have them. */
Entry
recompute_entry(Recompute *recompute, EntryKind kind, Key key, const TimeRange *range)
{
	TimeType type = recompute->pass->definition->shape->range_type;
	Entry entry = {.kind = kind, .key = key};

	(void) time_range_read(time_range_make(type, range), &entry.range);
	entry.touches = recompute->scope != SCOPE_ONWARD && span_overlaps(recompute->span, range);
	return entry;
}

/* Begins a step, and puts in its store the rows of the source that a snapshot sees. */
void
recompute_begin_step(Recompute *recompute, bool preview, Snapshot source)
{
	Pass *pass = recompute->pass;
	char *time = recompute_time_column(pass, false);
	List *conditions = NIL;

	pass->rereading = &recompute->rereading;
	pass->from_source = true;
	step_begin(pass, preview, preview ? source : NULL);

	PushActiveSnapshot(source);
	if (time != NULL)
		conditions =
			list_make1(subplan_parse(psprintf("SELECT FROM %s WHERE %s",
											  sql_relation_name(pass->definition->source.relid),
											  recompute_condition(pass, time, recompute->needed)))
						   ->jointree->quals);
	intake_read_source(intake_create(pass), conditions);
	PopActiveSnapshot();
}

static void
enter_computed(Pass *pass, const Visit *visit, void *context)
{
	Computing *computing = context;
	Recompute *recompute = computing->recompute;
	const Window *window = &visit->swept.window;
	Entry entry = recompute_entry(recompute, ENTRY_COMPUTED, visit->key, &window->range);

	entry.first = visit->swept.first;
	entry.is_sealed = window->seal_at <= visit->watermark->before.marks.sealed;
	entry.is_expired =
		entry.is_sealed && recompute_is_expired(recompute, visit->key, entry.range.end);

	/* A count window is sealed just after its last row. */
	if (recompute->scope == SCOPE_ONWARD)
	{
		entry.touches = window->seal_at != TIME_MAX && window->seal_at > recompute->span.since;
		entry.is_gained =
			entry.is_sealed && !entry.touches && !pass->preview &&
			entry.range.end > state_count_rows(pass->stream, visit->key, pass->snapshot, false);
	}

	if (entry.is_sealed && !entry.is_expired &&
		(entry.touches || entry.is_gained || recompute->scope == SCOPE_CHAIN))
	{
		const char *error;
		TupleTableSlot *row = select_list_compute(computing->select_list, visit, &error);

		if (row != NULL)
			entry.row = (Key){row->tts_values, row->tts_isnull};
		else if (error != NULL)
			late_add(pass->late, LATE_ERROR,
					 psprintf("%s: %s", select_list_describe(computing->select_list, visit), error),
					 NULL, NULL);
	}
	diff_add(recompute->diff, &entry);
}

/* "row" has the result's columns, and then whether it is sealed. */
static void
enter_stored(Recompute *recompute, TupleTableSlot *row)
{
	const Definition *definition = recompute->pass->definition;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Entry entry = {.kind = ENTRY_STORED,
				   .is_sealed = DatumGetBool(row->tts_values[definition->columns->natts]),
				   .key = {values, isnull},
				   .row = {row->tts_values, row->tts_isnull}};
	ListCell *lc;

	if (row->tts_isnull[definition->window_column] ||
		!time_range_read(row->tts_values[definition->window_column], &entry.range))
		return;
	foreach(lc, definition->key_columns)
	{
		values[foreach_current_index(lc)] = row->tts_values[lfirst_int(lc)];
		isnull[foreach_current_index(lc)] = row->tts_isnull[lfirst_int(lc)];
	}

	/* A count window's row does not say when it was. A repair asks the key's slices instead. */
	entry.touches = recompute->scope == SCOPE_ONWARD
						? recompute->pass->preview || recompute->span.since == TIME_MIN
						: span_overlaps(recompute->span, &entry.range);
	entry.is_expired =
		entry.is_sealed && recompute_is_expired(recompute, entry.key, entry.range.end);
	diff_add(recompute->diff, &entry);
}

static void
enter_results(Recompute *recompute)
{
	Pass *pass = recompute->pass;
	const Definition *definition = pass->definition;
	const char *window = quote_identifier(
		NameStr(TupleDescAttr(definition->columns, definition->window_column)->attname));
	char *select =
		psprintf("SELECT %s, %s FROM ONLY %s WHERE %s", sql_column_list(definition->columns),
				 result_sealed_condition(pass->stream, definition), stream_name(pass->stream),
				 recompute_condition(pass, psprintf("lower(%s)", window), recompute->needed));
	QueryDesc *run = subplan_start(subplan_plan(subplan_parse(select), NULL, NIL));
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing result row", ALLOCSET_SMALL_SIZES);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		enter_stored(recompute, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	subplan_end(run);
	MemoryContextDelete(garbage);
}

/*
 * Enters the windows of the step's rows, and the stored results. Unless the step is a preview, this
 * also writes the slices of open windows to the state, beside those that it has.
 */
void
recompute_windows(Recompute *recompute)
{
	Pass *pass = recompute->pass;
	Computing computing = {recompute, select_list_create(pass)};

	pass->evaluating = true;
	step_sweep(pass, enter_computed, &computing);
	pass->evaluating = false;
	select_list_end(computing.select_list);
	enter_results(recompute);
}
