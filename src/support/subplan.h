/*
 * subplan.h
 *		Planning and running a query of our own, a row at a time.
 */
#ifndef WINDOWING_SUBPLAN_H
#define WINDOWING_SUBPLAN_H

#include "executor/execdesc.h"
#include "executor/executor.h"

#include "support/rowscan.h"

extern void subplan_init(void);
extern void subplan_make_entry(RangeTblEntry *entry, List *columns, double rows);
extern Query *subplan_select(List *columns, List *expressions, Expr *condition);
extern Query *subplan_parse(const char *select);
extern PlannedStmt *subplan_plan(Query *query, RowSource *source, List *columns);
extern QueryDesc *subplan_start_with(PlannedStmt *plan, ParamListInfo parameters);
extern void subplan_end(QueryDesc *run);

static inline QueryDesc *
subplan_start(PlannedStmt *plan)
{
	return subplan_start_with(plan, NULL);
}

/* The next row, taken apart, or NULL. */
static inline TupleTableSlot *
subplan_next(QueryDesc *run)
{
	MemoryContext caller = MemoryContextSwitchTo(run->estate->es_query_cxt);
	TupleTableSlot *row = ExecProcNode(run->planstate);

	MemoryContextSwitchTo(caller);
	if (TupIsNull(row))
		return NULL;
	slot_getallattrs(row);
	return row;
}

#endif /* WINDOWING_SUBPLAN_H */
