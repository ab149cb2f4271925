/*
 * trigger_cache.c
 *		Spares each statement the parsing and compiling of the capture triggers' WHEN clauses.
 *
 * The server does both once for each statement, unless it finds the clause compiled already. So an
 * executor hook gives it an ExprState with an evaluator of our own, as a JIT provider would. A
 * prepared INSERT of one row takes 42,000 instructions without a stream, and with one 55,000; it
 * would take 80,000 without this file.
 *
 * This is only for speed. COPY, replication and rows that are routed to a partition evaluate the
 * clause as usual, and call the functions in trigger.c.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "stream/capture/delete_scan.h"
#include "stream/capture/trigger.h"

#define CACHED_CLAUSES 64

/* A CaptureClause, ready to run. It points to nothing, so a statement can take a copy. */
typedef struct CompiledClause
{
	ExprState state;
	CaptureCall call;
	AttrNumber columns[FUNC_MAX_ARGS];
	AttrNumber last_column;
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

static inline void
read_row(const CompiledClause *clause, TupleTableSlot *row, NullableDatum *values)
{
	slot_getsomeattrs(row, clause->last_column);
	for (int i = 0; i < clause->call.ncolumns; i++)
		values[i] = (NullableDatum){row->tts_values[clause->columns[i] - 1],
									row->tts_isnull[clause->columns[i] - 1]};
}

static Datum
evaluate(ExprState *state, ExprContext *context, bool *isnull)
{
	CompiledClause *clause = (CompiledClause *) state;
	CaptureCall *call = &clause->call;
	NullableDatum old[FUNC_MAX_ARGS];
	NullableDatum new[FUNC_MAX_ARGS];

	if (call->event != CAPTURE_INSERT)
		read_row(clause, context->ecxt_innertuple, old);
	if (call->event != CAPTURE_DELETE)
		read_row(clause, context->ecxt_outertuple, new);

	if (call->event == CAPTURE_INSERT)
		trigger_capture_insert(call, new);
	else if (call->event == CAPTURE_UPDATE)
		trigger_capture_update(call, old, new);
	else
		trigger_capture_delete(call, old, &context->ecxt_innertuple->tts_tid);

	*isnull = false;
	return BoolGetDatum(false);
}

static CompiledClause *
compile(const Trigger *trigger)
{
	CaptureClause parts;
	CompiledClause *clause;
	ListCell *lc;

	if (!trigger_read_stored_clause(stringToNode(trigger->tgqual), trigger->tgtype, &parts))
		return NULL;

	clause = palloc0(sizeof(CompiledClause));
	clause->state =
		(ExprState){.type = T_ExprState, .flags = EEO_FLAG_IS_QUAL, .evalfunc = evaluate};
	trigger_begin_call(&parts, &clause->call);
	foreach(lc, parts.columns)
	{
		AttrNumber number = lfirst_node(Var, lc)->varattno;

		clause->columns[foreach_current_index(lc)] = number;
		clause->last_column = Max(clause->last_column, number);
	}
	return clause;
}

/*
 * The compiled WHEN clause, or NULL if this is no capture trigger. It is a copy in the current
 * memory context, as another trigger may take the cache's entry while the statement runs.
 */
static CompiledClause *
condition_of(const Trigger *trigger)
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
		cached->compiled = compile(trigger);
		cached->text = pstrdup(trigger->tgqual);
		MemoryContextSwitchTo(caller);
	}
	if (cached->compiled == NULL)
		return NULL;

	clause = palloc(sizeof(CompiledClause));
	*clause = *cached->compiled;
	return clause;
}

/* Could an update by this statement change one of a clause's columns? */
static bool
may_change(const CompiledClause *clause, ResultRelInfo *target, EState *estate)
{
	const Bitmapset *assigned = ExecGetUpdatedCols(target, estate);

	for (int i = 0; i < clause->call.ncolumns; i++)
	{
		AttrNumber column = clause->columns[i];

		if (bms_is_member(column - FirstLowInvalidHeapAttributeNumber, assigned) ||
			TupleDescAttr(RelationGetDescr(target->ri_RelationDesc), column - 1)->attgenerated)
			return true;
	}
	return target->ri_TrigDesc->trig_update_before_row;
}

/* "events" are those that the statement may cause, as TRIGGER_TYPE bits. */
static void
compile_clauses(ResultRelInfo *target, EState *estate, int events)
{
	TriggerDesc *triggers = target->ri_TrigDesc;
	Relation table = target->ri_RelationDesc;
	bool updates_matter = false;

	if (triggers == NULL || table->rd_rel->relkind != RELKIND_RELATION)
		return;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];
		CompiledClause *clause = NULL;

		if (trigger->tgqual != NULL && trigger->tgenabled == TRIGGER_FIRES_ALWAYS &&
			(trigger->tgtype & events) != 0)
			clause = condition_of(trigger);
		if (TRIGGER_FOR_UPDATE(trigger->tgtype))
			updates_matter |= clause == NULL || may_change(clause, target, estate);
		if (clause == NULL)
			continue;
		clause->call.table = RelationGetRelid(table);
		clause->call.may_move = table->rd_rel->relispartition && (events & TRIGGER_TYPE_UPDATE);
		clause->call.memory = CurrentMemoryContext;
		target->ri_TrigWhenExprs[i] = &clause->state;
	}

	/* This is the statement's own copy. The server would fetch each old row again, in vain. */
	if (!updates_matter)
		triggers->trig_update_after_row = false;
}

/* The clauses of any other event, as in a move, are compiled by the server when it needs them. */
static int
likely_events(const PlannedStmt *statement)
{
	if (statement->hasModifyingCTE || statement->commandType == CMD_MERGE)
		return TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
	if (statement->commandType == CMD_UPDATE)
		return TRIGGER_TYPE_UPDATE;
	if (statement->commandType == CMD_DELETE)
		return TRIGGER_TYPE_DELETE;
	return IsA(statement->planTree, ModifyTable) &&
				   ((ModifyTable *) statement->planTree)->onConflictAction == ONCONFLICT_UPDATE
			   ? TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE
			   : TRIGGER_TYPE_INSERT;
}

static void
executor_start(QueryDesc *query, int eflags)
{
	MemoryContext caller;
	ListCell *lc;

	(previous_hook != NULL ? previous_hook : standard_ExecutorStart)(query, eflags);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	foreach(lc, query->estate->es_opened_result_relations)
		compile_clauses(lfirst(lc), query->estate, likely_events(query->plannedstmt));
	delete_scan_take_over(query);
	MemoryContextSwitchTo(caller);
}

void
trigger_cache_init(void)
{
	previous_hook = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
}
