/*
 * select_list.c
 *		Computes one window's row at a time.
 *
 * The select list and HAVING may have subqueries, so they are planned, as a query over a relation
 * that has the engine's output as its one row. The plan is a bare scan, so it can be asked for the
 * next row again after it has run out.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_crc32c.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/step/late.h"
#include "stream/definition/probe.h"
#include "stream/step/select_list.h"
#include "support/nodes.h"
#include "support/subplan.h"
#include "support/table.h"

/* Of a key's value in an error's detail, in bytes. */
#define MAX_VALUE_SHOWN 200

/* Room for the columns that the changelog has beside the result's. */
#define LOG_COLUMNS_SIZE 48

struct SelectList
{
	RowSource source;
	Step *step;
	const Visit *visit; /* whose row the source has yet to give */
	MemoryContext context;
	MemoryContext executor_memory;
	PlannedStmt *plan;
	QueryDesc *run;
	bool may_be_too_large;
	TupleTableSlot *row;  /* the last result, or NULL */
	TupleTableSlot *copy; /* of it, when the executor is not kept */
};

static bool
next_window_row(RowSource *source, Datum *values, bool *isnull)
{
	SelectList *select_list = (SelectList *) source;
	const Visit *visit = select_list->visit;
	int width = engine_output_width(select_list->step->engine);

	if (visit == NULL)
		return false;
	select_list->visit = NULL;
	sweep_identify(visit->sweep, values, isnull);
	sweep_finish(visit->sweep, values, isnull);
	bounds_fill(select_list->step->definition->spec->bounds, select_list->step->shape,
				&visit->swept, values + width, isnull + width);
	return true;
}

static void
rewind_nothing(RowSource *source)
{
}

SelectList *
select_list_create(Step *step)
{
	SelectList *select_list = palloc0(sizeof(SelectList));

	select_list->source = (RowSource){next_window_row, rewind_nothing};
	select_list->step = step;
	select_list->may_be_too_large =
		table_row_may_not_fit(step->definition->columns, LOG_COLUMNS_SIZE);
	select_list->context = CurrentMemoryContext;
	select_list->executor_memory = AllocSetContextCreate(
		CurrentMemoryContext, "windowing select list", ALLOCSET_DEFAULT_SIZES);
	return select_list;
}

/* create_stream calls this to refuse what cannot be planned. A pass leaves it to the first window. */
void
select_list_plan(SelectList *select_list)
{
	MemoryContext caller = MemoryContextSwitchTo(select_list->context);
	const Definition *definition = select_list->step->definition;
	Expr *having = definition_over_outputs(definition, (Expr *) definition->query->havingQual);
	List *expressions =
		(List *) definition_over_outputs(definition, (Expr *) definition->expressions);
	List *columns = NIL;
	Query *query;
	ListCell *lc;

	foreach(lc, definition->spec->outputs)
		columns = lappend(columns, var_like(1, foreach_current_index(lc), lfirst(lc)));

	/* Wrapped, HAVING can become neither a join nor a check that is made only once. */
	if (having != NULL)
		having = (Expr *) makeFuncExpr(internal_function("after_grouping"), BOOLOID,
									   list_make2(having, copyObject(linitial(columns))),
									   InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	query = subplan_select(columns, expressions, having);
	select_list->plan =
		subplan_plan((Query *) step_fix_processing_time(select_list->step, (Node *) query),
					 &select_list->source, columns);
	if (!rowscan_is(select_list->plan->planTree))
		elog(ERROR, "unexpected plan for a stream's select list");
	select_list->copy = MakeSingleTupleTableSlot(definition->columns, &TTSOpsVirtual);
	MemoryContextSwitchTo(caller);
}

static void
start_executor(SelectList *select_list)
{
	MemoryContext caller = MemoryContextSwitchTo(select_list->executor_memory);

	MemoryContextReset(select_list->executor_memory);
	select_list->run = subplan_start(select_list->plan);
	MemoryContextSwitchTo(caller);
}

static void
compute(void *argument)
{
	SelectList *select_list = argument;

	select_list->row = subplan_next(select_list->run);
}

/* Subqueries hold buffers, which cannot pass from one subtransaction to the next. */
static void
compute_afresh(void *argument)
{
	SelectList *select_list = argument;

	start_executor(select_list);
	compute(select_list);
	if (select_list->row != NULL)
		select_list->row = ExecCopySlot(select_list->copy, select_list->row);
	select_list_end(select_list);
}

static TupleTableSlot *
compute_row(SelectList *select_list, const Visit *visit, const char **error)
{
	const Definition *definition = select_list->step->definition;
	bool is_guarded = select_list->step->engine->guard != NULL;

	*error = NULL;
	if (visit->swept.emptied)
		return NULL;
	*error = visit->key_fits ? sweep_merge(visit->sweep) : "the key is too large to index";
	if (*error != NULL)
		return NULL;

	if (select_list->plan == NULL)
		select_list_plan(select_list);
	select_list->visit = visit;
	if (is_guarded && select_list->plan->subplans != NIL)
	{
		*error = probe_run(definition, compute_afresh, select_list);
		select_list->run = NULL;
		return *error == NULL ? select_list->row : NULL;
	}

	if (select_list->run == NULL)
		start_executor(select_list);
	if (!is_guarded)
		compute(select_list);
	else if ((*error = probe_run(definition, compute, select_list)) != NULL)
		select_list_end(select_list);
	return *error == NULL ? select_list->row : NULL;
}

/*
 * The row of the window that the sweep is on, which lasts until the sweep moves. NULL if it has
 * been emptied, if HAVING does not hold, or if there is a data error, which "error" then gives. Errors
 * that have not already spoilt a slice are only caught if the engine has a guard.
 */
TupleTableSlot *
select_list_compute(SelectList *select_list, const Visit *visit, const char **error)
{
	TupleTableSlot *row = compute_row(select_list, visit, error);

	if (row == NULL || !select_list->may_be_too_large ||
		table_row_fits(row->tts_tupleDescriptor, row->tts_values, row->tts_isnull,
					   LOG_COLUMNS_SIZE))
		return row;
	*error = "the row is too large for a table";
	return NULL;
}

/*
 * A long value is cut, and a checksum stands for the rest. A recomputation finds a window's entry by its
 * detail (listed.c), so two keys must not have the same.
 */
static void
append_value(StringInfo out, Oid type, Datum value, bool isnull)
{
	const char *text = "NULL";
	pg_crc32c rest;
	int length;

	if (!isnull)
		text = sql_value_text(type, value);
	length = pg_mbcliplen(text, (int) strlen(text), MAX_VALUE_SHOWN);
	appendBinaryStringInfo(out, text, length);
	if (text[length] == '\0')
		return;
	INIT_CRC32C(rest);
	COMP_CRC32C(rest, text + length, strlen(text + length));
	FIN_CRC32C(rest);
	appendStringInfo(out, "...%08x", rest);
}

/* Lists the window that the sweep is on as failed. */
void
select_list_report(SelectList *select_list, const Visit *visit, const char *error)
{
	const Engine *engine = select_list->step->engine;
	TimeType type = engine->window->range_type;
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoString(&out, "window ");
	append_value(&out, time_range_type(type), time_range_make(type, &visit->swept.window.range),
				 false);
	for (int i = 0; i < engine->keys->count; i++)
	{
		appendStringInfoString(&out, i == 0 ? ", key (" : ", ");
		append_value(&out, engine->keys->columns[i].type, visit->key.values[i],
					 visit->key.isnull[i]);
	}
	if (engine->keys->count > 0)
		appendStringInfoChar(&out, ')');
	appendStringInfo(&out, ": %s", error);
	late_add_window(select_list->step->late, visit->key_fits ? &visit->key : NULL,
					&visit->swept.window.range, out.data);
}

/* Ends the executor. The next window starts another. */
void
select_list_end(SelectList *select_list)
{
	if (select_list->run != NULL)
		subplan_end(select_list->run);
	select_list->run = NULL;
}
