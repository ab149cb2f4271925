/*
 * subplan.c
 *		Plans a query in which one relation's rows come from a RowSource.
 *
 * To the planner that relation is a named tuplestore, which it knows nothing about: no statistics
 * and no unique keys. A hook then gives it a row scan as its only path.
 */
#include "postgres.h"

#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/analyze.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "support/managed.h"
#include "support/nodes.h"
#include "support/subplan.h"

/* Longer than any name that SQL could give a transition table. */
#define ENTRY_NAME "rows that the windowing extension is reading from its own memory."

typedef struct Planning
{
	RowSource *source;
	List *columns;
} Planning;

static const Planning *planning;
static set_rel_pathlist_hook_type previous_hook;

/*
 * Turns a range table entry into the relation of rows. "columns" are Vars for the attributes that
 * it has, in the order of the source's values.
 */
void
subplan_make_entry(RangeTblEntry *entry, List *columns, double rows)
{
	Alias *names = makeAlias("rows", NIL);
	ListCell *lc;

	*entry = (RangeTblEntry){.type = T_RangeTblEntry};
	entry->rtekind = RTE_NAMEDTUPLESTORE;
	entry->enrname = pstrdup(ENTRY_NAME);
	entry->enrtuples = rows;
	entry->inFromCl = true;
	entry->eref = names;

	foreach(lc, columns)
	{
		Var *column = lfirst(lc);

		while (list_length(names->colnames) < column->varattno)
		{
			names->colnames = lappend(names->colnames, makeString(pstrdup("value")));
			entry->coltypes = lappend_oid(entry->coltypes, InvalidOid);
			entry->coltypmods = lappend_int(entry->coltypmods, -1);
			entry->colcollations = lappend_oid(entry->colcollations, InvalidOid);
		}
		lfirst_oid(list_nth_cell(entry->coltypes, column->varattno - 1)) = column->vartype;
		lfirst_int(list_nth_cell(entry->coltypmods, column->varattno - 1)) = column->vartypmod;
		lfirst_oid(list_nth_cell(entry->colcollations, column->varattno - 1)) = column->varcollid;
	}
}

/* SELECT expressions FROM rows WHERE condition. Their Vars have varno 1. */
Query *
subplan_select(List *columns, List *expressions, Expr *condition)
{
	Query *query = makeNode(Query);
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);

	subplan_make_entry(entry, columns, 1);
	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = list_make1(entry);
	query->jointree = makeFromExpr(list_make1(reference), (Node *) condition);
	query->targetList = targets_of(expressions);
	query->hasSubLinks = checkExprHasSubLink((Node *) list_make2(expressions, condition));
	return query;
}

Query *
subplan_parse(const char *select)
{
	return parse_analyze_fixedparams(linitial(pg_parse_query(select)), select, NULL, 0, NULL);
}

static Plan *
make_scan(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *targetlist,
		  List *clauses, List *children)
{
	List *columns = copyObject(planning->columns);
	ListCell *lc;

	foreach(lc, columns)
		lfirst_node(Var, lc)->varno = (int) relation->relid;
	return &rowscan_make(planning->source, targets_of(columns), targetlist,
						 extract_actual_clauses(clauses, false))
				->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = "WindowingRows",
	.PlanCustomPath = make_scan,
};

static void
set_paths(PlannerInfo *root, RelOptInfo *relation, Index index, RangeTblEntry *entry)
{
	CustomPath *path;

	if (previous_hook != NULL)
		previous_hook(root, relation, index, entry);
	if (planning == NULL || entry->rtekind != RTE_NAMEDTUPLESTORE ||
		strcmp(entry->enrname, ENTRY_NAME) != 0 || IS_DUMMY_REL(relation))
		return;

	path = makeNode(CustomPath);
	path->path = *(Path *) linitial(relation->pathlist);
	NodeSetTag(path, T_CustomPath);
	path->path.pathtype = T_CustomScan;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->methods = &path_methods;
	relation->pathlist = list_make1(path);
}

/* Rewrites and plans a query, which it changes. "source" may be NULL if it reads only tables. */
PlannedStmt *
subplan_plan(Query *query, RowSource *source, List *columns)
{
	const Planning *outer = planning;
	Planning current = {source, columns};
	PlannedStmt *plan;

	query = linitial_node(Query, QueryRewrite(query));
	if (source != NULL)
		managed_refuse_citus_tables(query);
	planning = &current;
	PG_TRY();
	{
		plan = pg_plan_query(query, "", 0, NULL);
	}
	PG_FINALLY();
	{
		planning = outer;
	}
	PG_END_TRY();

	/* The plan is started again for each batch, and would be compiled each time. */
	plan->jitFlags = 0;
	return plan;
}

/*
 * Starts a plan under the active snapshot. It must go through other extensions' executor hooks:
 * their planner hooks have seen it, and the executor calls their hook for the check of rights.
 */
QueryDesc *
subplan_start_with(PlannedStmt *plan, ParamListInfo parameters)
{
	QueryDesc *run = CreateQueryDesc(plan, "", GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
									 parameters, NULL, 0);

	Assert(ActiveSnapshotSet());
	ExecutorStart(run, 0);
	return run;
}

void
subplan_end(QueryDesc *run)
{
	ExecutorFinish(run);
	ExecutorEnd(run);
	FreeQueryDesc(run);
}

void
subplan_init(void)
{
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = set_paths;
}
