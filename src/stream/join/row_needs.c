/*
 * row_needs.c
 *		Evaluates a source row's time, and the bounds of its joins on time.
 *
 * A row that the query rejects by itself needs no partner. Nor does one on which a bound raises a data
 * error: it goes to the query at once, which is where such rows are listed (rule 9).
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "stream/join/row_needs.h"
#include "support/guard.h"
#include "support/nodes.h"

typedef struct Bounds
{
	ExprState *lower;
	ExprState *upper;
	int64 after_upper; /* what makes that the end of a span */
} Bounds;

struct RowNeeds
{
	TimeType type;
	ExprContext *context;
	ExprState *time;
	ExprState *filter;
	int njoins;
	Bounds *bounds;

	const Batch *batch;
	BatchNeeds found;
	int next;
};

static Node *
over_captured(Node *node, List *captured_vars)
{
	ListCell *lc;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, over_captured, captured_vars);
	foreach(lc, captured_vars)
	{
		if (lfirst_node(Var, lc)->varattno == ((Var *) node)->varattno)
			return (Node *) var_like(1, foreach_current_index(lc), node);
	}
	elog(ERROR, "attribute %d is not captured", ((Var *) node)->varattno);
	return NULL;
}

/* Rewrites an expression on one table, so that it reads a row of that table's captured columns. */
Node *
row_needs_over_captured(const void *expression, const List *captured_vars)
{
	return over_captured((Node *) expression, (List *) captured_vars);
}

static ExprState *
prepare(const Definition *definition, const void *expression, EState *executor)
{
	return ExecPrepareExpr((Expr *) row_needs_over_captured(expression, definition->captured_vars),
						   executor);
}

/* It lives in the current memory context. */
RowNeeds *
row_needs_create(const Definition *definition)
{
	RowNeeds *needs = palloc0(sizeof(RowNeeds));
	EState *executor = CreateExecutorState();
	ListCell *lc;

	needs->type = definition->shape->time_type;
	needs->context = GetPerTupleExprContext(executor);
	needs->context->ecxt_scantuple =
		MakeSingleTupleTableSlot(CreateTupleDescCopy(definition->captured), &TTSOpsVirtual);
	ExecStoreAllNullTuple(needs->context->ecxt_scantuple);
	needs->time =
		prepare(definition, source_resolve(definition, definition->spec->call.time), executor);
	needs->filter =
		ExecPrepareQual((List *) row_needs_over_captured(table_uses_source_filter(definition),
														 definition->captured_vars),
						executor);
	needs->njoins = list_length(definition->joins);
	needs->bounds = palloc(needs->njoins * sizeof(Bounds));
	foreach(lc, definition->joins)
	{
		const ColumnBounds *bounds = &((TimeJoin *) lfirst(lc))->bounds;

		needs->bounds[foreach_current_index(lc)] =
			(Bounds){prepare(definition, bounds->lower, executor),
					 prepare(definition, bounds->upper, executor), bounds->excludes_upper ? 0 : 1};
	}
	return needs;
}

static Span
evaluate_bounds(const Bounds *bounds, ExprContext *context)
{
	bool no_lower;
	bool no_upper;
	Datum lower = ExecEvalExpr(bounds->lower, context, &no_lower);
	Datum upper = ExecEvalExpr(bounds->upper, context, &no_upper);

	if (no_lower || no_upper)
		return EMPTY_SPAN;
	return (Span){DatumGetInt64(lower), time_add(DatumGetInt64(upper), bounds->after_upper)};
}

static void
evaluate_row(RowNeeds *needs, int row)
{
	ExprContext *context = needs->context;
	Span *partners = needs->found.partners + (size_t) row * needs->njoins;
	bool is_wanted = ExecQual(needs->filter, context);
	bool isnull = false;
	Datum time = is_wanted ? ExecEvalExpr(needs->time, context, &isnull) : (Datum) 0;

	if (is_wanted && (isnull || !time_from_datum(needs->type, time, &needs->found.times[row])))
		return;
	for (int i = 0; i < needs->njoins; i++)
		partners[i] = is_wanted ? evaluate_bounds(&needs->bounds[i], context) : EMPTY_SPAN;
	needs->found.failed[row] = false;
}

static void
evaluate_rest(void *argument)
{
	RowNeeds *needs = argument;
	const Batch *batch = needs->batch;
	TupleTableSlot *slot = needs->context->ecxt_scantuple;
	MemoryContext caller = MemoryContextSwitchTo(needs->context->ecxt_per_tuple_memory);

	while (needs->next < batch->count)
	{
		size_t at = (size_t) needs->next * batch->desc->natts;

		CHECK_FOR_INTERRUPTS();
		slot->tts_values = batch->values + at;
		slot->tts_isnull = batch->isnull + at;
		evaluate_row(needs, needs->next++);
		if (!CurrentMemoryContext->isReset)
			ResetExprContext(needs->context);
	}
	MemoryContextSwitchTo(caller);
}

/* For rows that start with the captured columns. */
BatchNeeds
row_needs_find(RowNeeds *needs, const Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	BatchNeeds *found = &needs->found;

	*found = (BatchNeeds){needs->njoins, palloc0(batch->count * sizeof(int64)),
						  palloc((size_t) batch->count * needs->njoins * sizeof(Span)),
						  palloc(batch->count * sizeof(bool))};
	memset(found->failed, true, batch->count);
	needs->batch = batch;
	for (needs->next = 0; needs->next < batch->count;)
	{
		ErrorData *error = guard_try(evaluate_rest, needs);

		if (error != NULL)
			FreeErrorData(error);
	}
	for (int row = 0; row < batch->count; row++)
	{
		for (int i = 0; found->failed[row] && i < needs->njoins; i++)
			found->partners[(size_t) row * needs->njoins + i] = EMPTY_SPAN;
	}
	MemoryContextSwitchTo(caller);
	return *found;
}
