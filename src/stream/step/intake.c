/*
 * intake.c
 *		Runs a stream's input plan over each batch, and hands its rows to admit.c.
 *
 * A row that raises a data error must not take others with it (rule 9), and a subtransaction for
 * each row would cost many times the row itself. So a batch has one. If the plan is a plain scan,
 * the row at fault is the one that was read last, and the batch goes on after it. A join may read
 * ahead, so its output is staged before any of it is used, and a batch that fails is split.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_clause.h"
#include "parser/parse_oper.h"
#include "pgstat.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/capture/inbox.h"
#include "stream/capture/spool.h"
#include "stream/join/join_plan.h"
#include "stream/join/stage.h"
#include "stream/step/admit.h"
#include "stream/step/intake.h"
#include "stream/definition/probe.h"
#include "stream/step/source_scan.h"
#include "stream/step/unmatched.h"
#include "support/nodes.h"
#include "support/subplan.h"

#define NO_ROW (-1)
#define NOT_PICKED (-1)

/* The parts of a batch that fails are planned for 1, 4, 16... rows. */
#define PART_PLANS 10

struct Intake
{
	RowSource source; /* the batch's rows from "from" to "until", each with its index appended */
	int from;
	int until;
	int next;

	Step *step;
	const Input *input;
	Admission admission; /* its current row is the one that an error would be the fault of */
	Batch *batch;
	int64 rows;
	int64 hidden_since;	   /* the rows from this time on are left to the backfill */
	const bool *is_hidden; /* for each row of the batch, or NULL if none is */
	MemoryContext context;
	MemoryContext attempt; /* all of a subtransaction that may fail */
	MemoryContext garbage;

	List *columns; /* the source's, as Vars */
	PlannedStmt *plan;
	PlannedStmt *part_plans[PART_PLANS];
	List *clock;			 /* the time and watermark_by of every row, filtered out or not */
	PlannedStmt *clock_plan; /* for those, once it is needed */
	bool failed;			 /* a row of the batch has */
	PlannedStmt *staging_plan;
	Stage *staged;		  /* only if the plan is no plain scan */
	Snapshot lookups;	  /* NULL for the active one */
	Unmatched *unmatched; /* once a row has come to nothing */
	Gate gate;			  /* if the query has a join on time */
	int64 lent_at;		  /* "rows", when its batch was lent */
	bool full;
	Spool *spool; /* while a query's rows are read */
};

/* Moves past hidden rows, and returns whether there is another. */
static inline bool
has_next_row(Intake *intake)
{
	while (unlikely(intake->is_hidden != NULL) && intake->next < intake->until &&
		   intake->is_hidden[intake->next])
		intake->next++;
	return intake->next < intake->until;
}

static bool
next_source_row(RowSource *source, Datum *values, bool *isnull)
{
	Intake *intake = (Intake *) source;
	int width = intake->step->definition->captured->natts;

	if (!has_next_row(intake))
		return false;
	intake->admission.current = intake->next++;
	for (int i = 0, at = intake->admission.current * intake->batch->desc->natts; i < width;
		 i++, at++)
	{
		values[i] = intake->batch->values[at];
		isnull[i] = intake->batch->isnull[at];
	}
	values[width] = Int32GetDatum(intake->admission.current);
	isnull[width] = false;
	return true;
}

static void
rewind_source(RowSource *source)
{
	((Intake *) source)->next = ((Intake *) source)->from;
}

/* The time and the values of watermark_by from a source row alone, or NIL if that is not enough. */
static List *
clock_expressions(const Step *step)
{
	const Definition *definition = step->definition;
	List *expressions = list_make1(source_resolve(definition, definition->spec->call.time));
	ListCell *lc;

	foreach(lc, step->stream->watermark_columns)
	{
		int column = lfirst_int(lc);

		expressions = lappend(
			expressions,
			column > 0 ? source_resolve(definition, list_nth(definition->expressions, column - 1))
					   : list_nth(definition->captured_vars, -column - 1));
	}
	return list_member_ptr(expressions, NULL) ? NIL : expressions;
}

/* Orders a query by its last column, which is the row's index in the batch. */
static Query *
in_arrival_order(Query *query)
{
	TargetEntry *index = llast(query->targetList);
	SortGroupClause *order = makeNode(SortGroupClause);

	order->tleSortGroupRef = assignSortGroupRef(index, query->targetList);
	get_sort_group_operators(INT4OID, true, true, false, &order->sortop, &order->eqop, NULL,
							 &order->hashable);
	query->sortClause = list_make1(order);
	return query;
}

/* The time and the keys that follow from a source row alone. The engine's other input is NULL. */
static Query *
select_own_values(Intake *intake)
{
	const Definition *definition = intake->step->definition;
	List *values = NIL;
	ListCell *lc;

	foreach(lc, definition->spec->inputs)
	{
		Node *input = lfirst(lc);
		Expr *own =
			foreach_current_index(lc) < ENGINE_FIRST_KEY + list_length(definition->spec->keys)
				? source_resolve(definition, (Expr *) input)
				: NULL;

		values = lappend(
			values,
			own != NULL ? own : (Expr *) makeNullConst(exprType(input), -1, exprCollation(input)));
	}
	return subplan_select(intake->columns, lappend(values, copyObject(llast(intake->columns))),
						  NULL);
}

/* Plans the stream's FROM and WHERE for about this many rows. */
static PlannedStmt *
plan_input(Intake *intake, double rows)
{
	const Definition *definition = intake->step->definition;
	const RowJudge *judge = intake->admission.judge;
	int settings = NewGUCNestLevel();
	Query *query;
	PlannedStmt *plan;

	if (definition->joins != NIL)
		definition = join_plan_narrow(definition,
									  waiting_stand_ins(intake->step->execution->waiting), &rows);
	query = judge != NULL && judge->ignores_query
				? select_own_values(intake)
				: source_replace(definition, definition->spec->inputs, intake->columns, rows);
	query = (Query *) step_fix_processing_time(intake->step, (Node *) query);
	plan = subplan_plan(copyObject(query), &intake->source, intake->columns);

	/* A join gives rows in any order, but counts, and ties between states or values, go by arrival. */
	if (!rowscan_is(plan->planTree) &&
		(spec_needs_arrival_order(definition->spec) || admit_gives_own_times(definition)))
		plan = subplan_plan(in_arrival_order(query), &intake->source, intake->columns);
	AtEOXact_GUC(true, settings);
	return plan;
}

/* A whole batch's plan may read all of a lookup each time that it starts, where an index would do. */
static PlannedStmt *
plan_for_part(Intake *intake, int rows)
{
	int size = Min(pg_leftmost_one_pos32(rows) / 2, PART_PLANS - 1);

	if (intake->part_plans[size] == NULL)
		intake->part_plans[size] = plan_input(intake, 1 << (2 * size));
	return intake->part_plans[size];
}

/* Plans for batches of about this many rows. */
static void
intake_plan(Intake *intake, double rows)
{
	Step *step = intake->step;
	AttrNumber last = 0;
	Plan *top;
	ListCell *lc;

	foreach(lc, step->definition->captured_vars)
		last = Max(last, lfirst_node(Var, lc)->varattno);
	intake->columns = lappend(list_copy(step->definition->captured_vars),
							  makeVar(1, (AttrNumber) (last + 1), INT4OID, -1, InvalidOid, 0));
	intake->plan = plan_input(intake, rows);

	top = intake->plan->planTree;
	intake->admission.joins = !rowscan_is(top);
	if (intake->admission.joins)
		intake->staged = stage_create(ExecTypeFromTL(top->targetlist));

	if (step->definition->timing != TIMING_EVENT || step->policy.read_only ||
		(intake->admission.judge != NULL && span_is_empty(intake->admission.judge->observed)))
		return;
	intake->clock = clock_expressions(step);
	intake->admission.observes = intake->clock == NIL || (rowscan_is(top) && top->qual == NIL);
}

typedef bool (*RowUse)(Admission *admission, Datum *values, bool *isnull);

static inline void
use_row(Intake *intake, RowUse use, Datum *values, bool *isnull)
{
	MemoryContext caller = MemoryContextSwitchTo(intake->garbage);

	intake->full = use(&intake->admission, values, isnull);
	MemoryContextSwitchTo(caller);
	if (!intake->garbage->isReset)
		MemoryContextReset(intake->garbage);
}

/*
 * If a plain scan only picks columns of the batch, returns which. The row's index, which comes
 * last, is of no use here.
 */
static int *
picked_columns(const Plan *scan, int width)
{
	int *columns = palloc(list_length(scan->targetlist) * sizeof(int));
	ListCell *lc;

	foreach(lc, scan->targetlist)
	{
		Var *column = (Var *) lfirst_node(TargetEntry, lc)->expr;

		if (!IsA(column, Var) || scan->qual != NIL)
			return NULL;
		columns[foreach_current_index(lc)] =
			column->varattno <= width ? column->varattno - 1 : NOT_PICKED;
	}
	return columns;
}

/* Most streams' plans do no more than that, and the executor would double the cost of a row. */
static void
pick_rows(Intake *intake, const int *columns, int count, RowUse use)
{
	Batch *batch = intake->batch;
	Datum *values = palloc(count * sizeof(Datum));
	bool *isnull = palloc(count * sizeof(bool));
	bool in_place = true;
	bool by_strip =
		use == admit_row && intake->is_hidden == NULL && admit_takes_strips(&intake->admission);

	for (int i = 0; i < count; i++)
		in_place &= columns[i] == i || columns[i] == NOT_PICKED;

	while (!intake->full && has_next_row(intake))
	{
		int row = intake->next;
		int at = row * batch->desc->natts;

		CHECK_FOR_INTERRUPTS();
		if (by_strip)
			intake->full = admit_strip(&intake->admission, columns, &intake->next, intake->until);
		if (intake->next > row)
			continue;
		intake->admission.current = intake->next++;
		for (int i = 0; !in_place && i < count && columns[i] != NOT_PICKED; i++)
		{
			values[i] = batch->values[at + columns[i]];
			isnull[i] = batch->isnull[at + columns[i]];
		}
		use_row(intake, use, in_place ? batch->values + at : values,
				in_place ? batch->isnull + at : isnull);
	}
}

/* Runs a plan that is a plain scan, until the store is full. */
static void
scan_rows(Intake *intake, PlannedStmt *plan, RowUse use)
{
	int *columns = picked_columns(plan->planTree, intake->step->definition->captured->natts);
	QueryDesc *run;
	TupleTableSlot *row;

	if (columns != NULL)
	{
		intake->next = intake->from;
		pick_rows(intake, columns, list_length(plan->planTree->targetlist), use);
		return;
	}

	run = subplan_start_with(plan, intake->gate.parameters);
	while (!intake->full && (row = subplan_next(run)) != NULL)
		use_row(intake, use, row->tts_values, row->tts_isnull);
	subplan_end(run);
}

static void
run_clock_plan(void *intake)
{
	scan_rows(intake, ((Intake *) intake)->clock_plan, admit_observe);
}

static void
run_plain_plan(void *intake)
{
	scan_rows(intake, ((Intake *) intake)->plan, admit_row);
}

static void
stage_rows(void *argument)
{
	Intake *intake = argument;
	QueryDesc *run = subplan_start_with(intake->staging_plan, intake->gate.parameters);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
	{
		use_row(intake, admit_check, row->tts_values, row->tts_isnull);
		stage_add(intake->staged, row);
	}
	subplan_end(run);
}

static void
stage_joined_rows(void *argument)
{
	Intake *intake = argument;
	TupleTableSlot *row;

	while ((row = spool_next_joined(intake->spool)) != NULL)
	{
		use_row(intake, admit_check, row->tts_values, row->tts_isnull);
		stage_add(intake->staged, row);
	}
}

static void
take_staged_rows(void *argument)
{
	Intake *intake = argument;
	int index = list_length(intake->plan->planTree->targetlist) - 1;
	Datum *values;
	bool *isnull;

	while (!intake->full && stage_next(intake->staged, &values, &isnull))
	{
		CHECK_FOR_INTERRUPTS();
		intake->admission.current = DatumGetInt32(values[index]);
		use_row(intake, admit_row, values, isnull);
	}
}

/* Returns the error's message, which lasts until the next attempt, or NULL. */
static char *
attempt(Intake *intake, void (*work)(void *))
{
	MemoryContext caller = MemoryContextSwitchTo(intake->attempt);
	char *error;

	MemoryContextReset(intake->attempt);
	intake->admission.current = NO_ROW;
	error = probe_run(intake->step->definition, work, intake);
	MemoryContextSwitchTo(caller);
	return error;
}

static void
list_failure(Intake *intake, const char *error)
{
	MemoryContext caller = MemoryContextSwitchTo(intake->attempt);

	intake->failed = true;
	admit_fail(&intake->admission, LATE_ERROR, error);
	MemoryContextSwitchTo(caller);
}

/* Runs work that takes rows until it is done, going on after each that fails or fills the store. */
static void
run_to_end(Intake *intake, void (*work)(void *))
{
	for (;;)
	{
		char *error = attempt(intake, work);

		admit_leave_strip(&intake->admission, &intake->next);
		if (error != NULL && intake->admission.current == NO_ROW)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION), errmsg_internal("%s", error));
		/* A row whose time cannot be computed fails again in the plan proper, if it gets that far. */
		if (error != NULL && work != run_clock_plan && !store_blame(intake->step->store, error))
			list_failure(intake, error);
		if (error == NULL && !intake->full)
			return;

		if (intake->full)
			store_spill(intake->step->store);
		intake->full = false;
		intake->from = intake->next;
	}
}

static void
stage_and_take(Intake *intake, int from, int until)
{
	int rows = until - from;
	bool is_joined = rows == intake->batch->count && spool_has_joined(intake->spool);
	int suspect;
	char *error;

	check_stack_depth();
	if (rows == 0)
		return;
	intake->from = from;
	intake->until = until;
	intake->staging_plan =
		rows == intake->batch->count ? intake->plan : plan_for_part(intake, rows);
	stage_clear(intake->staged);
	error = attempt(intake, is_joined ? stage_joined_rows : stage_rows);
	suspect = intake->admission.current;

	if (error == NULL)
		run_to_end(intake, take_staged_rows);
	else if (rows == 1)
	{
		intake->admission.current = from;
		list_failure(intake, error);
	}
	else
	{
		/* Unless the plan has read all, the row that it read last is likely to be the one. */
		if (suspect != NO_ROW && suspect + 1 < until)
		{
			stage_and_take(intake, from, suspect);
			stage_and_take(intake, suspect, suspect + 1);
			from = suspect + 1;
		}
		stage_and_take(intake, from, from + (until - from) / 2);
		stage_and_take(intake, from + (until - from) / 2, until);
	}
}

/* A row that is filtered out, or that fails, has been read all the same (rule 2). */
static void
observe_all_rows(Intake *intake)
{
	if (intake->clock_plan == NULL)
		intake->clock_plan =
			subplan_plan(subplan_select(intake->columns, copyObject(intake->clock), NULL),
						 &intake->source, intake->columns);
	intake->from = 0;
	intake->until = intake->batch->count;
	run_to_end(intake, run_clock_plan);
}

static void
find_unmatched(Intake *intake)
{
	Admission *admission = &intake->admission;

	if (!admit_finds_unmatched(admission) ||
		memchr(admission->fates, 0, intake->batch->count) == NULL)
		return;
	if (intake->unmatched == NULL)
		intake->unmatched =
			unmatched_create(admission, intake->columns,
							 admit_places_unmatched(admission) ? select_own_values(intake) : NULL);
	unmatched_find(intake->unmatched);
}

/* Starts the plan without rows, which checks the rights to all that it uses. */
void
intake_check(Intake *intake)
{
	intake_plan(intake, 1);
	subplan_end(subplan_start_with(intake->plan, intake->gate.parameters));
}

/* Hidden rows stay in the batch, as judges go by the rows' numbers. But they do not count as read. */
static void
hide_rows(Intake *intake)
{
	intake->is_hidden = NULL;
	if (intake->hidden_since == TIME_MAX)
		return;
	intake->is_hidden =
		source_scan_find_since(intake->step->definition, intake->batch, intake->hidden_since);
	for (int row = 0; row < intake->batch->count; row++)
	{
		if (!intake->is_hidden[row])
			continue;
		intake->admission.fates[row] = FATE_IGNORED;
		intake->rows--;
	}
}

/* Hides the rows that wait for partners too. Unlike the others, they have been read. */
static void
hold_rows(Intake *intake)
{
	StepContext context = step_context(intake->step);
	const RowJudge *judge = intake->admission.judge;
	Gate *gate = &intake->gate;

	gate->policy = judge != NULL ? judge->waiting : context.read_only ? WAIT_SHOW : WAIT_KEEP;
	gate->exempt = judge != NULL ? judge->exempt : NULL;
	gate->is_hidden = intake->is_hidden;
	gate->since = intake->admission.since;
	waiting_gate(intake->step->execution->waiting, &context, intake->batch, gate);
	for (int row = 0; gate->waits != NULL && row < intake->batch->count; row++)
	{
		if (gate->waits[row])
			intake->admission.fates[row] = FATE_IGNORED;
		gate->waits[row] |= gate->is_hidden != NULL && gate->is_hidden[row];
	}
	if (gate->waits != NULL)
		intake->is_hidden = gate->waits;
}

static void
consume_batch(Batch *batch, void *context)
{
	Intake *intake = context;
	MemoryContext caller = MemoryContextSwitchTo(intake->context);

	Assert(intake->step->input == intake->input);
	if (intake->plan == NULL)
		intake_plan(intake, batch->count);
	admit_begin_batch(&intake->admission, batch);
	hide_rows(intake);
	if (intake->gate.parameters != NULL)
		hold_rows(intake);

	intake->from = 0;
	intake->until = batch->count;
	intake->failed = false;
	PushActiveSnapshot(intake->step->execution->latest_lookups ? GetLatestSnapshot()
					   : intake->lookups != NULL			   ? intake->lookups
															   : GetActiveSnapshot());
	if (intake->staged == NULL)
		run_to_end(intake, run_plain_plan);
	else
	{
		stage_and_take(intake, 0, batch->count);
		find_unmatched(intake);
	}

	if (intake->gate.waits != NULL)
		intake->is_hidden = intake->gate.is_hidden;
	if (intake->gate.lacks != NULL)
		admit_list_bereft(&intake->admission, intake->gate.lacks);
	if (intake->clock != NIL &&
		(!intake->admission.observes || intake->failed || intake->gate.waits != NULL))
		observe_all_rows(intake);

	admit_end_batch(&intake->admission);
	PopActiveSnapshot();
	intake->rows += batch->count;
	MemoryContextSwitchTo(caller);

	/* Nothing that a pass writes shows before it commits. An error in a batch ends the report. */
	if (intake->step->policy.ignores_state && !intake->step->policy.read_only)
	{
		pgstat_progress_start_command(PROGRESS_COMMAND_COPY,
									  intake->step->stream->parts[PART_RESULT]);
		pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED, intake->rows);
	}
}

/*
 * "judge" is NULL for rows that are new to the stream. A query's rows may have "extra_columns" after
 * the captured ones, which only the judge sees.
 */
Intake *
intake_create(Step *step, RowJudge *judge, TupleDesc extra_columns)
{
	Intake *intake = palloc0(sizeof(Intake));

	intake->source = (RowSource){next_source_row, rewind_source};
	intake->step = step;
	intake->input = step->input;
	intake->admission = (Admission){.step = step, .judge = judge, .since = TIME_MIN};
	if (step->definition->joins != NIL)
		intake->gate.parameters = join_plan_parameters(step->definition);
	intake->context = CurrentMemoryContext;
	intake->attempt =
		AllocSetContextCreate(CurrentMemoryContext, "windowing intake", ALLOCSET_DEFAULT_SIZES);
	intake->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing row", ALLOCSET_DEFAULT_SIZES);
	intake->batch = batch_create(sql_join_columns(step->definition->captured, extra_columns),
								 consume_batch, intake);
	return intake;
}

/* For a caller that has more to say about the rows, before it reads any. */
Admission *
intake_admission(Intake *intake)
{
	return &intake->admission;
}

/* Has the lookups read under another snapshot than the rows. It must outlast the reading. */
void
intake_join_under(Intake *intake, Snapshot lookups)
{
	intake->lookups = lookups;
}

/* For a row that starts with the captured columns. Call intake_flush after the last. */
void
intake_add_row(Intake *intake, Key row)
{
	batch_add_row(intake->batch, row.values, row.isnull);
}

/* Takes in the rows that have been read so far. A GroupFilter may call it. */
void
intake_flush(Intake *intake)
{
	batch_flush(intake->batch);
}

/* Takes in the last batch, and returns how many rows there have been since "before". */
static int64
finish_reading(Intake *intake, int64 before)
{
	batch_flush(intake->batch);
	if (intake->staged != NULL)
		stage_clear(intake->staged);
	return intake->rows - before;
}

/* For a caller that has rows to add, none of which the backfill has yet to come to. */
Batch *
intake_lend_batch(Intake *intake)
{
	intake->hidden_since = TIME_MAX;
	intake->lent_at = intake->rows;
	return intake->batch;
}

/* Returns how many rows have been added. */
int64
intake_take_back_batch(Intake *intake)
{
	return finish_reading(intake, intake->lent_at);
}

/* Reads the groups of an open inbox that a filter wants. */
int64
intake_read_groups(Intake *intake, Inbox *inbox, GroupFilter filter, void *context)
{
	int64 before = intake->rows;

	intake->hidden_since = intake->step->progress->unread_since;
	inbox_read(inbox, intake->batch, filter, context);
	return finish_reading(intake, before);
}

static Cost
cost_of_joining(void *argument, double rows)
{
	Intake *intake = argument;

	if (intake->staged == NULL || intake->step->definition->joins != NIL ||
		intake->step->execution->latest_lookups)
		return 0;
	return plan_input(intake, rows)->planTree->total_cost;
}

static PlannedStmt *
plan_joining(void *argument, RowSource *source, double rows)
{
	Intake *intake = argument;
	const Definition *definition = intake->step->definition;
	Query *query = source_replace(definition, definition->spec->inputs, intake->columns, rows);

	query = (Query *) step_fix_processing_time(intake->step, (Node *) query);
	return subplan_plan(in_arrival_order(query), source, intake->columns);
}

/* As intake_read_query, with more conditions, which are in terms of relation 1. */
int64
intake_read_where(Intake *intake, const char *from, List *conditions)
{
	const Definition *definition = intake->step->definition;
	TupleDesc columns = intake->batch->desc;
	int64 before = intake->rows;
	StringInfoData select;

	intake->hidden_since = TIME_MAX;
	initStringInfo(&select);
	appendStringInfoString(&select, "SELECT");
	for (int i = 0; i < columns->natts; i++)
		appendStringInfo(&select, "%s %s", i > 0 ? "," : "",
						 i < definition->captured->natts ? definition_source_column(definition, i)
														 : sql_column_name(columns, i));
	appendStringInfo(&select, " FROM %s", from);
	intake->spool = spool_create(intake->batch, (SpoolJoin){definition, intake->lookups,
															cost_of_joining, plan_joining, intake});
	spool_add_query(intake->spool, select.data, conditions);
	spool_end(intake->spool);
	intake->spool = NULL;
	return finish_reading(intake, before);
}

/* Reads from a FROM clause that has the captured columns under the source's names for them. */
int64
intake_read_query(Intake *intake, const char *from)
{
	return intake_read_where(intake, from, NIL);
}
