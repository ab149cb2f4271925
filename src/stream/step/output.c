/*
 * output.c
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
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/step/intake.h"
#include "stream/step/output.h"
#include "support/nodes.h"
#include "support/subplan.h"

/* Of a key's value in an error's detail, in bytes. */
#define MAX_VALUE_SHOWN 200

struct Output
{
	RowSource source;
	Pass *pass;
	const Visit *visit; /* whose row the source has yet to give */
	MemoryContext context;
	MemoryContext executor_memory;
	PlannedStmt *plan;
	QueryDesc *run;
	TupleTableSlot *row;  /* the last result, or NULL */
	TupleTableSlot *copy; /* of it, when the executor is not kept */
};

static bool
next_window_row(RowSource *source, Datum *values, bool *isnull)
{
	Output *output = (Output *) source;
	const Visit *visit = output->visit;
	int width = engine_output_width(output->pass->engine);

	if (visit == NULL)
		return false;
	output->visit = NULL;
	sweep_identify(visit->sweep, values, isnull);
	sweep_finish(visit->sweep, values, isnull);
	spec_fill_bounds(output->pass->definition->spec->bounds, &visit->swept, values + width,
					 isnull + width);
	return true;
}

static void
rewind_nothing(RowSource *source)
{
}

Output *
output_create(Pass *pass)
{
	Output *output = palloc0(sizeof(Output));

	output->source = (RowSource){next_window_row, rewind_nothing};
	output->pass = pass;
	output->context = CurrentMemoryContext;
	output->executor_memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing output", ALLOCSET_DEFAULT_SIZES);
	return output;
}

/* The first window does this by itself. */
void
output_plan(Output *output)
{
	MemoryContext caller = MemoryContextSwitchTo(output->context);
	const Definition *definition = output->pass->definition;
	Expr *having = definition_over_outputs(definition, (Expr *) definition->query->havingQual);
	List *expressions =
		(List *) definition_over_outputs(definition, (Expr *) definition->expressions);
	List *columns = NIL;
	Query *query;
	ListCell *cell;

	foreach(cell, definition->spec->outputs)
		columns = lappend(columns, var_like(1, foreach_current_index(cell), lfirst(cell)));

	/* Wrapped, HAVING can become neither a join nor a check that is made only once. */
	if (having != NULL)
		having = (Expr *) makeFuncExpr(internal_function("after_grouping"), BOOLOID,
									   list_make2(having, copyObject(linitial(columns))),
									   InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	query = subplan_select(columns, expressions, having);
	output->plan = subplan_plan((Query *) intake_fix_processing_time(output->pass, (Node *) query),
								&output->source, columns);
	if (!rowscan_is(output->plan->planTree))
		elog(ERROR, "unexpected plan for a stream's select list");
	output->copy = MakeSingleTupleTableSlot(definition->columns, &TTSOpsVirtual);
	MemoryContextSwitchTo(caller);
}

static void
start_executor(Output *output)
{
	MemoryContext caller = MemoryContextSwitchTo(output->executor_memory);

	MemoryContextReset(output->executor_memory);
	output->run = subplan_start(output->plan);
	MemoryContextSwitchTo(caller);
}

static void
compute(void *argument)
{
	Output *output = argument;

	output->row = subplan_next(output->run);
}

/* Subqueries hold buffers, which cannot pass from one subtransaction to the next. */
static void
compute_afresh(void *argument)
{
	Output *output = argument;

	start_executor(output);
	compute(output);
	if (output->row != NULL)
		output->row = ExecCopySlot(output->copy, output->row);
	output_end(output);
}

/*
 * The row of the window that the sweep is on, which lasts until the sweep moves. NULL if HAVING
 * does not hold, or if there is a data error; "error" tells which. Errors that have not already
 * spoilt a slice are only caught if the engine has a guard.
 */
TupleTableSlot *
output_compute(Output *output, const Visit *visit, const char **error)
{
	Guard guard = output->pass->engine->guard;

	*error = visit->key_fits ? sweep_merge(visit->sweep) : "the key is too large to index";
	if (*error != NULL)
		return NULL;

	if (output->plan == NULL)
		output_plan(output);
	output->visit = visit;
	if (guard != NULL && output->plan->subplans != NIL)
	{
		*error = guard(compute_afresh, output);
		output->run = NULL;
		return *error == NULL ? output->row : NULL;
	}

	if (output->run == NULL)
		start_executor(output);
	if (guard == NULL)
		compute(output);
	else if ((*error = guard(compute, output)) != NULL)
		output_end(output);
	return *error == NULL ? output->row : NULL;
}

static void
append_value(StringInfo out, Oid type, Datum value, bool isnull)
{
	const char *text = "NULL";
	int length;

	if (!isnull)
		text = sql_value_text(type, value);
	length = pg_mbcliplen(text, (int) strlen(text), MAX_VALUE_SHOWN);
	appendStringInfo(out, "%.*s%s", length, text, text[length] != '\0' ? "..." : "");
}

/* Says which window and key the sweep is on. */
char *
output_describe(Output *output, const Visit *visit)
{
	const Engine *engine = output->pass->engine;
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
	return out.data;
}

/* The output can still be used after this. */
void
output_end(Output *output)
{
	if (output->run != NULL)
		subplan_end(output->run);
	output->run = NULL;
}
