/*
 * trigger_cache.c
 *		Spares each INSERT the parsing and compiling of the capture trigger's WHEN clause.
 *
 * The server does both once for each statement, unless it finds the clause compiled already. So an
 * executor hook gives it an ExprState with an evaluator of our own, as a JIT provider would. A
 * prepared INSERT of one row takes 42,000 instructions without a stream, and with one 53,000; it
 * would take 80,000 without this file.
 *
 * This is only for speed. COPY, replication and rows that are routed to a partition evaluate the
 * clause as usual, and call windowing_capture.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "stream/capture/trigger.h"
#include "window/kind.h"

#define CACHED_CLAUSES 32

/* A call of capture() on plain columns. It points to nothing, so a statement can take a copy. */
typedef struct CompiledClause
{
	ExprState state;
	CaptureCall call;
	AttrNumber columns[FUNC_MAX_ARGS];
} CompiledClause;

/* An entry is used only if the trigger's clause still has this text, so none needs invalidating. */
typedef struct CachedClause
{
	MemoryContext memory;
	char *text;
	CompiledClause *compiled; /* NULL if it is any other clause */
} CachedClause;

static CachedClause clauses[CACHED_CLAUSES];
static ExecutorStart_hook_type previous_hook;

static Datum
evaluate(ExprState *state, ExprContext *context, bool *isnull)
{
	CompiledClause *clause = (CompiledClause *) state;
	TupleTableSlot *row = context->ecxt_outertuple;
	NullableDatum values[FUNC_MAX_ARGS];

	for (int i = 0; i < clause->call.ncolumns; i++)
		values[i].value = slot_getattr(row, clause->columns[i], &values[i].isnull);
	trigger_capture(&clause->call, values);

	*isnull = false;
	return BoolGetDatum(false);
}

static CompiledClause *
compile(const char *text)
{
	FuncExpr *call = stringToNode(text);
	CompiledClause *clause;
	ListCell *lc;

	if (!trigger_call_is_genuine(call, PRS2_NEW_VARNO) ||
		!window_function_is(call->funcid, "windowing_capture"))
		return NULL;

	clause = palloc0(sizeof(CompiledClause));
	clause->state =
		(ExprState){.type = T_ExprState, .flags = EEO_FLAG_IS_QUAL, .evalfunc = evaluate};
	trigger_read_call(call, &clause->call);
	for_each_from(lc, call->args, FIRST_CAPTURED_ARGUMENT)
	{
		const Var *column = lfirst(lc);

		if (!IsA(column, Var) || column->varattno <= 0)
			return NULL;
		clause->columns[foreach_current_index(lc) - FIRST_CAPTURED_ARGUMENT] = column->varattno;
	}
	return clause;
}

/*
 * The compiled WHEN clause, or NULL if this is no capture trigger. It is a copy in the current
 * memory context, as another trigger may take the cache's entry while the statement runs.
 */
static ExprState *
condition_of(const Trigger *trigger, Oid table)
{
	CachedClause *cached = &clauses[murmurhash32(trigger->tgoid) % CACHED_CLAUSES];
	CompiledClause *clause;

	if (cached->text == NULL || strcmp(cached->text, trigger->tgqual) != 0)
	{
		MemoryContext caller;

		if (cached->memory == NULL)
			cached->memory =
				AllocSetContextCreate(TopMemoryContext, "windowing trigger", ALLOCSET_SMALL_SIZES);
		cached->text = NULL;
		MemoryContextReset(cached->memory);

		caller = MemoryContextSwitchTo(cached->memory);
		cached->compiled = compile(trigger->tgqual);
		cached->text = pstrdup(trigger->tgqual);
		MemoryContextSwitchTo(caller);
	}
	if (cached->compiled == NULL)
		return NULL;

	clause = palloc(sizeof(CompiledClause));
	*clause = *cached->compiled;
	clause->call.table = table;
	clause->call.memory = CurrentMemoryContext;
	return &clause->state;
}

static void
compile_clauses(ResultRelInfo *target)
{
	const TriggerDesc *triggers = target->ri_TrigDesc;

	if (triggers == NULL || target->ri_RelationDesc->rd_rel->relkind != RELKIND_RELATION)
		return;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgqual != NULL && trigger->tgenabled == TRIGGER_FIRES_ALWAYS &&
			trigger->tgtype == (TRIGGER_TYPE_ROW | TRIGGER_TYPE_AFTER | TRIGGER_TYPE_INSERT))
			target->ri_TrigWhenExprs[i] =
				condition_of(trigger, RelationGetRelid(target->ri_RelationDesc));
	}
}

static void
executor_start(QueryDesc *query, int eflags)
{
	MemoryContext caller;
	ListCell *lc;

	(previous_hook != NULL ? previous_hook : standard_ExecutorStart)(query, eflags);
	if (query->operation != CMD_INSERT || (eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return;

	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	foreach(lc, query->estate->es_opened_result_relations)
		compile_clauses(lfirst(lc));
	MemoryContextSwitchTo(caller);
}

void
trigger_cache_init(void)
{
	previous_hook = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
}
