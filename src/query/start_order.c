/*
 * start_order.c
 *		Gives the first few windows of a result or its live view, in either order, without reading the rest.
 *
 * No index begins with the window itself. But windows sort by their starts first, so those that have one
 * can come from the index on it, sorted a start at a time. The few that have none are merged in. For the
 * order of their ends, end_order.c sorts the short ones as they come, and the long ones are merged in.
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
	Expr *value; /* the column, or lower() or upper() of it */
	Var *column;
} FirstOrder;

static set_rel_pathlist_hook_type previous_hook;

static bool
is_call_of(const Expr *value, Oid function)
{
	return IsA(value, FuncExpr) && ((const FuncExpr *) value)->funcid == function;
}

/* Returns false unless it is of that form, and only the first rows are wanted. */
static bool
read_order(const PlannerInfo *root, FirstOrder *order)
{
	if (root->query_pathkeys == NIL || root->tuple_fraction <= 0)
		return false;
	order->key = linitial(root->query_pathkeys);
	order->value = linitial_node(EquivalenceMember, order->key->pk_eclass->ec_members)->em_expr;
	order->column =
		is_call_of(order->value, F_LOWER_ANYRANGE) || is_call_of(order->value, F_UPPER_ANYRANGE)
			? linitial(((FuncExpr *) order->value)->args)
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

static Expr *
test_for_null(Expr *value, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* NULL unless an index gives the rows that meet the conditions in this order. */
static Path *
index_path(PlannerInfo *root, RelOptInfo *rel, List *conditions, List *order, double rows)
{
	return get_cheapest_path_for_pathkeys(start_index_paths(root, rel, conditions, order, rows),
										  order, NULL, TOTAL_COST, false);
}

/* The windows that have a start and meet the conditions, by that start, in the direction of "key". */
static Path *
path_by_start(PlannerInfo *root, RelOptInfo *rel, const WindowColumn *column, List *conditions,
			  const PathKey *key)
{
	bool is_falling = (int) compat_pathkey_direction(key) == BTGreaterStrategyNumber;

	return index_path(root, rel, lcons(test_for_null(column->start, IS_NOT_NULL), conditions),
					  list_make1(key_like(root, column->start, key, is_falling)), rel->rows);
}

/* "most" is in the wanted order, and has all rows but the few that meet "rest". */
static void
add_merged_path(PlannerInfo *root, RelOptInfo *rel, Path *most, Expr *rest)
{
	Path *few = index_path(root, rel, list_make1(rest), NIL, 1);
	Path *both;

	if (few == NULL)
		return;
	few = (Path *) create_sort_path(root, rel, few, most->pathkeys, -1);
	both =
		(Path *) create_merge_append_path(root, rel, list_make2(most, few), most->pathkeys, NULL);
	both->rows = rel->rows;
	add_path(rel, both);
}

static void
add_path_by_window(PlannerInfo *root, RelOptInfo *rel, const WindowColumn *column, PathKey *key)
{
	Path *path = path_by_start(root, rel, column, NIL, key);

	if (path == NULL)
		return;
	path = (Path *) create_incremental_sort_path(root, rel, path,
												 list_make2(linitial(path->pathkeys), key), 1, -1);

	/* The sort adds the start to its rows. */
	path = (Path *) create_projection_path(root, rel, path, rel->reltarget);
	path->pathkeys = list_make1(key);
	add_merged_path(root, rel, path, test_for_null(column->start, IS_NULL));
}

static void
add_path_by_end(PlannerInfo *root, RelOptInfo *rel, const WindowColumn *column,
				const FirstOrder *order)
{
	Path *path =
		path_by_start(root, rel, column, list_make1(make_notclause(column->is_long)), order->key);

	if (path != NULL)
		add_merged_path(
			root, rel, end_order_path(root, rel, path, column, order->value, order->key),
			make_orclause(list_make2(column->is_long, test_for_null(column->start, IS_NULL))));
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

	if (!start_index_find(rel, &column) || !equal(order.column, column.window) ||
		!list_member(rel->reltarget->exprs, column.window))
		return;
	if (is_call_of(order.value, F_UPPER_ANYRANGE))
		add_path_by_end(root, rel, &column, &order);
	else if (IsA(order.value, Var) && enable_incremental_sort)
		add_path_by_window(root, rel, &column, order.key);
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
	end_order_init();
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = plan_relation;
}
