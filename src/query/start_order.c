/*
 * start_order.c
 *		Gives the first few windows of a result or its live view, in either order, without reading the rest.
 *
 * No index begins with the window itself. But windows sort by their starts first, so those that have one
 * can come from the index on it, sorted a start at a time. The few that have none are merged in.
 *
 * The sealed half of a live view is a subquery, which the planner plans without knowing what order is
 * wanted of it. So it is given paths in that order here.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "compat.h"
#include "query/start_index.h"

/* What a query sorts by first. */
typedef struct FirstOrder
{
	PathKey *key;
	Expr *value; /* the column, or lower() of it */
	Var *column;
} FirstOrder;

static set_rel_pathlist_hook_type previous_hook;

/* Returns false unless it is of that form, and only the first rows are wanted. */
static bool
read_order(const PlannerInfo *root, FirstOrder *order)
{
	const FuncExpr *call;

	if (root->query_pathkeys == NIL || root->tuple_fraction <= 0)
		return false;
	order->key = linitial(root->query_pathkeys);
	order->value = linitial_node(EquivalenceMember, order->key->pk_eclass->ec_members)->em_expr;
	call = (FuncExpr *) order->value;
	order->column = IsA(call, FuncExpr) && call->funcid == F_LOWER_ANYRANGE ? linitial(call->args)
																			: (Var *) order->value;
	return IsA(order->column, Var) && order->column->varattno > 0 &&
		   order->key->pk_opfamily ==
			   lookup_type_cache(exprType((Node *) order->value), TYPECACHE_BTREE_OPFAMILY)
				   ->btree_opf;
}

/* A key for another value, in the direction of "model". */
static PathKey *
key_like(PlannerInfo *root, Expr *value, const PathKey *model, bool nulls_first)
{
	Oid less = lookup_type_cache(exprType((Node *) value), TYPECACHE_LT_OPR)->lt_opr;
	const PathKey *rising = linitial(compat_expression_pathkey(root, value, less));

	return make_canonical_pathkey(root, rising->pk_eclass, rising->pk_opfamily,
								  compat_pathkey_direction(model), nulls_first);
}

/* An order of a subquery's column, in that subquery's own terms. False unless it is a column there too. */
static bool
order_inside(PlannerInfo *inner, const FirstOrder *outer, FirstOrder *order)
{
	const TargetEntry *target = get_tle_by_resno(inner->parse->targetList, outer->column->varattno);

	if (target == NULL || !IsA(target->expr, Var) ||
		((Var *) target->expr)->vartype != outer->column->vartype)
		return false;
	order->column = (Var *) target->expr;
	order->value = target->expr;
	if (IsA(outer->value, FuncExpr))
	{
		order->value = copyObject(outer->value);
		((FuncExpr *) order->value)->args = list_make1(order->column);
	}
	order->key = key_like(inner, order->value, outer->key, outer->key->pk_nulls_first);
	return true;
}

static List *
test_for_null(Expr *value, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = type;
	test->location = -1;
	return list_make1(test);
}

static void
add_path_by_starts(PlannerInfo *root, RelOptInfo *rel, const WindowColumn *column, PathKey *key)
{
	List *starts = list_make1(key_like(
		root, column->start, key, (int) compat_pathkey_direction(key) == BTGreaterStrategyNumber));
	Path *with = get_cheapest_path_for_pathkeys(
		start_index_paths(root, rel, test_for_null(column->start, IS_NOT_NULL), starts, rel->rows),
		starts, NULL, TOTAL_COST, false);
	Path *without = get_cheapest_path_for_pathkeys(
		start_index_paths(root, rel, test_for_null(column->start, IS_NULL), NIL, 1), NIL, NULL,
		TOTAL_COST, false);
	Path *both;

	if (with == NULL || without == NULL)
		return;
	with = (Path *) create_incremental_sort_path(root, rel, with, list_make2(linitial(starts), key),
												 1, -1);

	/* The sort adds the start to its rows. */
	with = (Path *) create_projection_path(root, rel, with, rel->reltarget);
	with->pathkeys = list_make1(key);
	without = (Path *) create_sort_path(root, rel, without, with->pathkeys, -1);
	both = (Path *) create_merge_append_path(root, rel, list_make2(with, without), with->pathkeys,
											 NULL);
	both->rows = rel->rows;
	add_path(rel, both);
}

static bool
is_sealed_half(const RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		const FuncExpr *call = (FuncExpr *) lfirst_node(RestrictInfo, lc)->clause;

		if (IsA(call, FuncExpr) && window_function_is(call->funcid, "windowing_is_sealed"))
			return true;
	}
	return false;
}

static void
plan_table(PlannerInfo *root, RelOptInfo *rel)
{
	WindowColumn column;
	FirstOrder outer;
	FirstOrder order;
	ListCell *lc;

	if (root->parent_root != NULL && read_order(root->parent_root, &outer) && is_sealed_half(rel) &&
		order_inside(root, &outer, &order))
	{
		foreach(lc, start_index_paths(root, rel, NIL, list_make1(order.key), rel->rows))
		{
			((Path *) lfirst(lc))->parent = rel;
			add_path(rel, lfirst(lc));
		}
	}
	else if (!read_order(root, &order))
		return;

	if (enable_incremental_sort && start_index_find(rel, &column) &&
		equal(order.value, column.window))
		add_path_by_starts(root, rel, &column, order.key);
}

/* The planner sees a subquery's order only if it is that of a column, which lower(during) is not. */
static void
plan_subquery(PlannerInfo *root, RelOptInfo *rel)
{
	FirstOrder outer;
	FirstOrder order;
	ListCell *lc;

	if (!read_order(root, &outer) || !IsA(outer.value, FuncExpr) ||
		!bms_is_member(outer.column->varno, rel->top_parent_relids) ||
		!rel->subroot->ec_merging_done || !order_inside(rel->subroot, &outer, &order))
		return;
	foreach(lc, fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL)->pathlist)
	{
		Path *path = lfirst(lc);

		if (pathkeys_contained_in(list_make1(order.key), path->pathkeys))
			add_path(rel, (Path *) compat_subquery_path(root, rel, path, list_make1(outer.key)));
	}
}

static void
plan_relation(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	if (previous_hook != NULL)
		previous_hook(root, rel, index, entry);
	if (entry->inh || entry->tablesample != NULL || IS_DUMMY_REL(rel) ||
		!bms_is_empty(rel->lateral_relids) || root->parse->commandType != CMD_SELECT ||
		root->rowMarks != NIL)
		return;
	if (rel->reloptkind == RELOPT_BASEREL && rel->indexlist != NIL)
		plan_table(root, rel);
	else if (rel->subroot != NULL && rel->subroot->parse->setOperations == NULL)
		plan_subquery(root, rel);
}

void
start_order_init(void)
{
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = plan_relation;
}
