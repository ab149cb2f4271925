/*
 * estimate.c
 *		Tells the planner that a hierarchy is nearly a tree.
 *
 * The planner takes columns to be independent. It expects every zone in each region, and so reads
 * all the spans to answer for one region. In
 *
 *		SELECT region, zone FROM spans GROUP BY region, zone HAVING nested(count(*), zone)
 *
 * nested() is always true. It is there for its selectivity, which brings the estimate down to one
 * group for each zone, times the share of the spans that the query reads. A limit on the time does
 * not lower that share, since any period has spans of every key. The argument count(*) only stops
 * the planner from moving the call from HAVING to WHERE.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "fmgr.h"
#include "nodes/supportnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/selfuncs.h"

PG_FUNCTION_INFO_V1(windowing_nested);
PG_FUNCTION_INFO_V1(windowing_nested_support);

Datum
windowing_nested(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

/* What the query's FROM and WHERE give; NULL if that is not planned yet. */
static RelOptInfo *
grouped_input(PlannerInfo *root)
{
	int only;

	if (bms_get_singleton_member(root->all_baserels, &only))
		return find_base_rel(root, only);
	return find_join_rel(root, root->all_baserels);
}

/* How many spans there are in the range that is asked for. */
static double
spans_in_range(PlannerInfo *root, const RelOptInfo *spans)
{
	List *overlaps = NIL;
	ListCell *lc;

	foreach(lc, spans->baserestrictinfo)
	{
		Expr *clause = lfirst_node(RestrictInfo, lc)->clause;

		if (IsA(clause, OpExpr) && ((OpExpr *) clause)->opno == OID_RANGE_OVERLAP_OP)
			overlaps = lappend(overlaps, lfirst(lc));
	}
	return spans->tuples * clauselist_selectivity(root, overlaps, 0, JOIN_INNER, NULL);
}

static Selectivity
nested_selectivity(PlannerInfo *root, List *arguments)
{
	RelOptInfo *input = grouped_input(root);
	double children = 1;
	double spans = 0;
	double groups;
	ListCell *lc;

	for_each_from(lc, arguments, 1)
	{
		VariableStatData column;
		bool is_default;

		examine_variable(root, lfirst(lc), 0, &column);
		children *= get_variable_numdistinct(&column, &is_default);
		if (column.rel != NULL)
			spans = spans_in_range(root, column.rel);
		ReleaseVariableStats(column);
	}
	if (input == NULL || spans < 1)
		return 1;

	groups = estimate_num_groups(
		root, get_sortgrouplist_exprs(root->parse->groupClause, root->parse->targetList),
		input->rows, NULL, NULL);
	return Min(1, Min(children, spans) * input->rows / spans / groups);
}

Datum
windowing_nested_support(PG_FUNCTION_ARGS)
{
	SupportRequestSelectivity *request = (SupportRequestSelectivity *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSelectivity) || request->root == NULL ||
		!contain_agg_clause((Node *) request->args))
		PG_RETURN_POINTER(NULL);
	request->selectivity = nested_selectivity(request->root, request->args);
	PG_RETURN_POINTER(request);
}
