/*
 * trigger_cache.c
 *		Spares each INSERT the parsing of the capture trigger's WHEN clause.
 *
 * The server reads that clause from its text once for each statement, which is a third of what a
 * stream adds to an INSERT of one row. It does not if the clause has been compiled already, so that
 * is done here, from a tree that is kept. Nothing depends on it: partitions that rows are routed to,
 * COPY and replication go the usual way.
 */
#include "postgres.h"

#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "rewrite/rewriteManip.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "stream/trigger.h"
#include "window/kind.h"

#define CACHED_CLAUSES 32

/* The text is the key, so an entry is never out of date. */
typedef struct CachedClause
{
	MemoryContext memory;
	char *text;
	List *condition; /* NIL if it is not a capture */
} CachedClause;

static CachedClause clauses[CACHED_CLAUSES];
static ExecutorStart_hook_type previous_hook;

static bool
is_plain_capture(const Node *node)
{
	ListCell *cell;

	if (!IsA(node, FuncExpr) ||
		!window_function_is(((const FuncExpr *) node)->funcid, "windowing_capture"))
		return false;
	foreach(cell, ((const FuncExpr *) node)->args)
	{
		if (!IsA(lfirst(cell), Var) && !IsA(lfirst(cell), Const))
			return false;
	}
	return true;
}

static List *
condition_of(const Trigger *trigger)
{
	CachedClause *cached = &clauses[murmurhash32(trigger->tgoid) % CACHED_CLAUSES];
	MemoryContext caller;
	Node *clause;

	if (cached->text != NULL && strcmp(cached->text, trigger->tgqual) == 0)
		return cached->condition;

	if (cached->memory == NULL)
		cached->memory =
			AllocSetContextCreate(TopMemoryContext, "windowing trigger", ALLOCSET_SMALL_SIZES);
	cached->text = NULL;
	MemoryContextReset(cached->memory);

	caller = MemoryContextSwitchTo(cached->memory);
	clause = stringToNode(trigger->tgqual);
	ChangeVarNodes(clause, PRS2_NEW_VARNO, OUTER_VAR, 0);
	cached->condition = is_plain_capture(clause) ? list_make1(clause) : NIL;
	cached->text = pstrdup(trigger->tgqual);
	MemoryContextSwitchTo(caller);
	return cached->condition;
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

		/* The statement may outlast the entry. A call with such arguments needs no planning. */
		if (trigger->tgqual != NULL && trigger->tgenabled == TRIGGER_FIRES_ALWAYS &&
			trigger->tgtype == (TRIGGER_TYPE_ROW | TRIGGER_TYPE_AFTER | TRIGGER_TYPE_INSERT))
			target->ri_TrigWhenExprs[i] = ExecInitQual(copyObject(condition_of(trigger)), NULL);
	}
}

static void
executor_start(QueryDesc *query, int eflags)
{
	MemoryContext caller;
	ListCell *cell;

	(previous_hook != NULL ? previous_hook : standard_ExecutorStart)(query, eflags);
	if (query->operation != CMD_INSERT || (eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return;

	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	foreach(cell, query->estate->es_opened_result_relations)
		compile_clauses(lfirst(cell));
	MemoryContextSwitchTo(caller);
}

void
trigger_cache_init(void)
{
	previous_hook = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
}
