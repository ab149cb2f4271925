/*
 * intake.c
 *		Runs a stream's input plan over each batch, judges the rows, and adds them to the store.
 *
 * A row that raises a data error must not take others with it (rule 9), and a subtransaction for
 * each row would cost many times the row itself. So a batch has one. If the plan is a plain scan,
 * the row at fault is the one that was read last, and the batch goes on after it. A join may read
 * ahead, so its output is staged before any of it is used, and a batch that fails is halved.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "stream/cascade.h"
#include "stream/inbox.h"
#include "stream/intake.h"
#include "stream/late.h"
#include "stream/state.h"
#include "stream/watermark.h"
#include "support/guard.h"
#include "support/nodes.h"
#include "support/subplan.h"

#define NO_ROW (-1)

struct Intake
{
	RowSource source; /* the batch's rows from "from" to "until", each with its index appended */
	int from;
	int until;
	int next;
	int current; /* the row that an error would be the fault of */

	Pass *pass;
	WindowShape *shape;
	Batch *batch;
	bool *listed; /* for each row of the batch */
	int64 rows;
	MemoryContext context;
	MemoryContext attempt; /* all of a subtransaction that may fail */
	MemoryContext garbage;

	PlannedStmt *plan;
	PlannedStmt *clock_plan; /* the time and watermark_by of every row, filtered out or not */
	Tuplestorestate *staged; /* only if the plan is no plain scan */
	TupleTableSlot *staged_row;
	bool observes; /* the plan's own rows move the watermark */
	bool full;
	Key value; /* of watermark_by */
};

static bool
next_source_row(RowSource *source, Datum *values, bool *isnull)
{
	Intake *intake = (Intake *) source;
	int width = intake->batch->desc->natts;

	if (intake->next == intake->until)
		return false;
	intake->current = intake->next++;
	for (int i = 0, at = intake->current * width; i < width; i++, at++)
	{
		values[i] = intake->batch->values[at];
		isnull[i] = intake->batch->isnull[at];
	}
	values[width] = Int32GetDatum(intake->current);
	isnull[width] = false;
	return true;
}

static void
rewind_source(RowSource *source)
{
	((Intake *) source)->next = ((Intake *) source)->from;
}

/* A join may make several rows of one, which is still listed only once. */
static void
list_row(Intake *intake, LateReason reason, const char *detail)
{
	Batch *batch = intake->batch;
	int at = intake->current * batch->desc->natts;

	if (!intake->listed[intake->current])
		late_add(intake->pass->late, reason, detail, batch->values + at, batch->isnull + at);
	intake->listed[intake->current] = true;
}

static RowTime
row_time_of(const Intake *intake, int64 time, TupleTableSlot *row)
{
	int argument = ENGINE_FIRST_KEY + intake->pass->engine->keys->count;

	if (intake->shape->kind->row_arguments != ROW_ARGUMENTS_RANGE)
		return (RowTime){.time = time};
	return (RowTime){time, 0, row->tts_values[argument], row->tts_isnull[argument]};
}

/* Judges a row by the spans of its windows. Returns false if none of them takes it. */
static bool
judge_by_span(Intake *intake, int64 time, TupleTableSlot *row, int64 sealed)
{
	WindowShape *shape = intake->shape;
	RowTime row_time = row_time_of(intake, time, row);
	Placement placement = {0};
	Slice slice;
	int64 least;
	int64 greatest;

	shape->kind->place(shape, &row_time, &placement);
	slice = (Slice){.pos = placement.pos, .first = time, .last = time, .note = placement.note};
	shape->kind->span(shape, &slice, &least, &greatest);

	if (sealed >= least)
		list_row(intake, sealed >= greatest ? LATE_LATE : LATE_PARTLY, NULL);
	return sealed < greatest;
}

/* Judges a row whose time is before the sealing point. Returns false if no window takes it. */
static bool
is_in_time(Intake *intake, int64 time, TupleTableSlot *row, Key key, int64 sealed)
{
	WindowShape *shape = intake->shape;
	Slice before;
	bool has_before;

	if (shape->kind->is_late == NULL)
		return judge_by_span(intake, time, row, sealed);

	/* Without their state, such windows are only found again from all of their key's rows. */
	if (intake->pass->from_source)
		return true;

	has_before = shape->stretch > 0 && state_find_before(intake->pass->state, key, time, &before);
	if (!shape->kind->is_late(shape, time, has_before ? &before : NULL, sealed))
		return true;
	list_row(intake, LATE_LATE, NULL);
	return false;
}

static void
observe_output(Intake *intake, int64 time, TupleTableSlot *row)
{
	Batch *batch = intake->batch;
	ListCell *cell;

	foreach(cell, intake->pass->watermark_inputs)
	{
		int column = lfirst_int(cell);
		int at = intake->current * batch->desc->natts - column - 1;

		intake->value.values[foreach_current_index(cell)] =
			column >= 0 ? row->tts_values[column] : batch->values[at];
		intake->value.isnull[foreach_current_index(cell)] =
			column >= 0 ? row->tts_isnull[column] : batch->isnull[at];
	}
	watermarks_observe(intake->pass->watermarks, time,
					   intake->pass->watermark_inputs != NIL ? &intake->value : NULL);
}

static inline bool
time_of(const Intake *intake, TupleTableSlot *row, int64 *time)
{
	return !row->tts_isnull[0] &&
		   time_from_datum(intake->shape->time_type, row->tts_values[0], time);
}

/* Takes a row of the plan's output. */
static void
take_row(Intake *intake, TupleTableSlot *row)
{
	Pass *pass = intake->pass;
	Key key = {row->tts_values + ENGINE_FIRST_KEY, row->tts_isnull + ENGINE_FIRST_KEY};
	int64 sealed;
	int64 time;

	intake->current = DatumGetInt32(row->tts_values[row->tts_nvalid - 1]);
	if (intake->shape->by_arrival)
		time = store_next_arrival(pass->store);
	else if (!time_of(intake, row, &time))
	{
		list_row(intake, LATE_NO_TIME, NULL);
		return;
	}

	if (intake->observes)
		observe_output(intake, time, row);
	if (time > pass->scale.furthest && OidIsValid(pass->stream->parts[PART_RECORDING]))
	{
		list_row(intake, LATE_ERROR, "the time is more than max_future ahead of the clock");
		return;
	}

	if (pass->rereading != NULL && pass->rereading->divert != NULL)
	{
		RowTime row_time = row_time_of(intake, time, row);
		int at = intake->current * intake->batch->desc->natts;

		pass->rereading->divert(pass->rereading, &row_time, key,
								(Key){intake->batch->values + at, intake->batch->isnull + at});
		return;
	}

	sealed = watermarks_of_key(pass->watermarks, key)->before.marks.sealed;
	if (time >= sealed || pass->rereading != NULL || is_in_time(intake, time, row, key, sealed))
		intake->full = store_add(pass->store, time, row->tts_values, row->tts_isnull);
}

/* Takes a row of the clock plan's output. */
static void
observe_row(Intake *intake, TupleTableSlot *row)
{
	Key value = {row->tts_values + 1, row->tts_isnull + 1};
	int64 time;

	if (time_of(intake, row, &time))
		watermarks_observe(intake->pass->watermarks, time, row->tts_nvalid > 1 ? &value : NULL);
}

static inline void
with_garbage(Intake *intake, void (*use)(Intake *, TupleTableSlot *), TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(intake->garbage);

	use(intake, row);
	MemoryContextSwitchTo(caller);
	if (!intake->garbage->isReset)
		MemoryContextReset(intake->garbage);
}

static void
run_clock_plan(void *argument)
{
	Intake *intake = argument;
	QueryDesc *run = subplan_start(intake->clock_plan);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
		with_garbage(intake, observe_row, row);
	subplan_end(run);
}

static void
run_plain_plan(void *argument)
{
	Intake *intake = argument;
	QueryDesc *run = subplan_start(intake->plan);
	TupleTableSlot *row;

	while (!intake->full && (row = subplan_next(run)) != NULL)
		with_garbage(intake, take_row, row);
	subplan_end(run);
}

static void
stage_rows(void *argument)
{
	Intake *intake = argument;
	QueryDesc *run = subplan_start(intake->plan);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
		tuplestore_puttupleslot(intake->staged, row);
	subplan_end(run);
}

static void
take_staged_rows(void *argument)
{
	Intake *intake = argument;

	while (!intake->full)
	{
		MemoryContext caller = MemoryContextSwitchTo(intake->context);
		bool found = tuplestore_gettupleslot(intake->staged, true, false, intake->staged_row);

		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(caller);
		if (!found)
			break;
		slot_getallattrs(intake->staged_row);
		with_garbage(intake, take_row, intake->staged_row);
	}
}

/* Returns the error's message, which lasts until the next attempt, or NULL. */
static char *
attempt(Intake *intake, void (*work)(void *))
{
	MemoryContext caller = MemoryContextSwitchTo(intake->attempt);
	char *error;

	MemoryContextReset(intake->attempt);
	intake->current = NO_ROW;
	error = guard_run(work, intake);
	MemoryContextSwitchTo(caller);
	return error;
}

static void
list_failure(Intake *intake, const char *error)
{
	MemoryContext caller = MemoryContextSwitchTo(intake->attempt);

	list_row(intake, LATE_ERROR, error);
	MemoryContextSwitchTo(caller);
}

/* Runs work that takes rows until it is done, going on after each that fails or fills the store. */
static void
run_to_end(Intake *intake, void (*work)(void *))
{
	for (;;)
	{
		char *error = attempt(intake, work);

		if (error != NULL && intake->current == NO_ROW)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg_internal("%s", error));
		/* A row whose time cannot be computed fails again in the plan proper, if it gets that far. */
		if (error != NULL && work != run_clock_plan && !store_blame(intake->pass->store, error))
			list_failure(intake, error);
		if (error == NULL && !intake->full)
			return;

		if (intake->full)
			store_spill(intake->pass->store);
		intake->full = false;
		intake->from = intake->next;
	}
}

static void
stage_and_take(Intake *intake, int from, int until)
{
	char *error;

	intake->from = from;
	intake->until = until;
	ExecClearTuple(intake->staged_row);
	tuplestore_clear(intake->staged);
	error = attempt(intake, stage_rows);

	if (error == NULL)
		run_to_end(intake, take_staged_rows);
	else if (until - from == 1)
	{
		intake->current = from;
		list_failure(intake, error);
	}
	else
	{
		stage_and_take(intake, from, from + (until - from) / 2);
		stage_and_take(intake, from + (until - from) / 2, until);
	}
}

static Node *
fix_processing_time(Node *node, Const *time)
{
	if (node != NULL && definition_is_processing_time(node))
		return (Node *) copyObject(time);
	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, fix_processing_time, time, 0);
	return expression_tree_mutator(node, fix_processing_time, time);
}

/* Gives processing_time() its value for this step, which no sealed window may contain. */
Node *
intake_fix_processing_time(const Pass *pass, Node *node)
{
	int64 time = Max(pass->scale.now, pass->progress->clock.marks.sealed);

	if (pass->definition->timing != TIMING_PROCESSING)
		return node;
	return fix_processing_time(node, makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(int64),
											   TimestampTzGetDatum(time), false, true));
}

/* The time and the values of watermark_by from a source row alone, or NIL if that is not enough. */
static List *
clock_expressions(const Pass *pass)
{
	const Definition *definition = pass->definition;
	List *expressions = list_make1(source_resolve(definition, definition->spec->call.time));
	ListCell *cell;

	foreach(cell, pass->stream->watermark_columns)
	{
		int column = lfirst_int(cell);

		expressions = lappend(
			expressions,
			column > 0 ? source_resolve(definition, list_nth(definition->expressions, column - 1))
					   : list_nth(definition->captured_vars, -column - 1));
	}
	return list_member_ptr(expressions, NULL) ? NIL : expressions;
}

/* Plans for batches of about this many rows. */
static void
intake_plan(Intake *intake, double rows)
{
	Pass *pass = intake->pass;
	const Definition *definition = pass->definition;
	List *columns = list_copy(definition->captured_vars);
	AttrNumber last = 0;
	Query *query;
	Plan *top;
	List *clock;
	ListCell *cell;

	foreach(cell, columns)
		last = Max(last, lfirst_node(Var, cell)->varattno);
	columns = lappend(columns, makeVar(1, (AttrNumber) (last + 1), INT4OID, -1, InvalidOid, 0));
	query = source_replace(definition, definition->spec->inputs, columns, rows);
	intake->plan = subplan_plan((Query *) intake_fix_processing_time(pass, (Node *) query),
								&intake->source, columns);

	top = intake->plan->planTree;
	if (!rowscan_is(top))
	{
		intake->staged = tuplestore_begin_heap(false, false, work_mem);
		intake->staged_row =
			MakeSingleTupleTableSlot(ExecTypeFromTL(top->targetlist), &TTSOpsMinimalTuple);
	}

	if (definition->timing != TIMING_EVENT || pass->preview)
		return;
	clock = rowscan_is(top) && top->qual == NIL ? NIL : clock_expressions(pass);
	intake->observes = clock == NIL;
	if (clock != NIL)
		intake->clock_plan = subplan_plan(subplan_select(columns, copyObject(clock), NULL),
										  &intake->source, columns);
}

/* Starts the plan without rows, which checks the rights to all that it uses. */
void
intake_check(Intake *intake)
{
	intake_plan(intake, 1);
	subplan_end(subplan_start(intake->plan));
}

static void
consume_batch(Batch *batch, void *context)
{
	Intake *intake = context;
	MemoryContext caller = MemoryContextSwitchTo(intake->context);

	if (intake->plan == NULL)
		intake_plan(intake, batch->count);
	intake->listed = palloc0(batch->count * sizeof(bool));

	intake->from = 0;
	intake->until = batch->count;
	if (intake->clock_plan != NULL)
		run_to_end(intake, run_clock_plan);
	intake->from = 0;
	if (intake->staged == NULL)
		run_to_end(intake, run_plain_plan);
	else
		stage_and_take(intake, 0, batch->count);

	pfree(intake->listed);
	intake->rows += batch->count;
	MemoryContextSwitchTo(caller);

	/* Nothing that a pass writes shows before it commits. An error in a batch ends the report. */
	if (intake->pass->from_source && !intake->pass->preview)
	{
		pgstat_progress_start_command(PROGRESS_COMMAND_COPY,
									  intake->pass->stream->parts[PART_RESULT]);
		pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, intake->rows);
	}
}

Intake *
intake_create(Pass *pass)
{
	Intake *intake = palloc0(sizeof(Intake));

	intake->source = (RowSource){next_source_row, rewind_source};
	intake->pass = pass;
	intake->shape = pass->definition->shape;
	intake->context = CurrentMemoryContext;
	intake->attempt =
		AllocSetContextCreate(CurrentMemoryContext, "windowing intake", ALLOCSET_DEFAULT_SIZES);
	intake->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing row", ALLOCSET_DEFAULT_SIZES);
	intake->batch = batch_create(pass->definition->captured, consume_batch, intake);
	intake->value.values = palloc(INDEX_MAX_KEYS * sizeof(Datum));
	intake->value.isnull = palloc(INDEX_MAX_KEYS * sizeof(bool));
	return intake;
}

/* Takes in the last batch, and returns how many rows there have been since "before". */
static int64
finish_reading(Intake *intake, int64 before)
{
	batch_flush(intake->batch);
	if (intake->staged != NULL)
	{
		ExecClearTuple(intake->staged_row);
		tuplestore_clear(intake->staged);
	}
	return intake->rows - before;
}

/* Unless the step is a preview, the rows leave the inbox. */
int64
intake_read_inbox(Intake *intake)
{
	int64 before = intake->rows;

	inbox_read(intake->pass->stream, intake->batch, !intake->pass->preview);
	return finish_reading(intake, before);
}

/* Reads the captured columns, by the source's names for them, from a FROM clause. */
int64
intake_read_query(Intake *intake, const char *from, List *conditions)
{
	Oid source = intake->pass->stream->parts[PART_SOURCE];
	int64 before = intake->rows;
	StringInfoData select;
	ListCell *cell;

	initStringInfo(&select);
	appendStringInfoString(&select, "SELECT");
	foreach(cell, intake->pass->definition->captured_vars)
		appendStringInfo(
			&select, "%s %s", foreach_current_index(cell) > 0 ? "," : "",
			quote_identifier(get_attname(source, lfirst_node(Var, cell)->varattno, false)));
	appendStringInfo(&select, " FROM %s", from);

	batch_add_query(intake->batch, select.data, conditions);
	return finish_reading(intake, before);
}

/* A FROM clause for the source's rows. Of another stream's, only sealed ones count. */
char *
intake_source_rows(const Pass *pass)
{
	Oid source = pass->definition->source.relid;

	if (pass->upstream != NULL)
		return cascade_rows(pass->upstream, true);
	return psprintf("%s%s", get_rel_relkind(source) == RELKIND_RELATION ? "ONLY " : "",
					sql_relation_name(source));
}

/* Reads the source's rows that meet some conditions. */
int64
intake_read_source(Intake *intake, List *conditions)
{
	Pass *pass = intake->pass;

	if (pass->definition->timing == TIMING_EVENT)
		conditions = list_concat(source_time_bounds(pass->definition), conditions);
	return intake_read_query(intake, intake_source_rows(pass), conditions);
}

/*
 * Reads the rows that no pass has. On the first pass those are the source's own, and whatever the
 * same snapshot sees in the inbox is among them.
 */
void
intake_read_waiting(Intake *intake)
{
	Pass *pass = intake->pass;
	int64 rows;

	if (!pass->from_source || pass->definition->timing == TIMING_PROCESSING)
		rows = intake_read_inbox(intake);
	else
	{
		rows = intake_read_source(intake, NIL);
		if (!pass->preview)
			inbox_read(pass->stream, NULL, true);
	}
	if (!pass->rebuilding)
		pass->counts.rows_read += rows;
}
