/*
 * live_plan.c
 *		Tells open_windows() which keys a query asks for.
 *
 * The planner hands no condition to a function in FROM. So each "column = value" on its rows is
 * added to the call as two more arguments. The condition stays in the plan as well, and the function
 * is free to ignore it.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/paths.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "stream/live.h"

PG_FUNCTION_INFO_V1(windowing_open_windows_support);

static set_rel_pathlist_hook_type previous_hook;

/* It has nothing to say. Calling it loads the library, so the hook is there in time. */
Datum
windowing_open_windows_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}

/* With such a value, the windows would be computed again for each row of an outer query. */
static bool
may_vary(Node *node, void *context)
{
	if (node != NULL && (IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
						 (IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN)))
		return true;
	return expression_tree_walker(node, may_vary, context);
}

/* The two arguments for an operator's operands, if it compares a column as GROUP BY does. */
static List *
as_arguments(const OpExpr *test, Node *left, Node *value)
{
	Var *column = (Var *) (IsA(left, RelabelType) ? (Node *) ((RelabelType *) left)->arg : left);
	Oid type = exprType(left);

	if (!IsA(column, Var) || column->varattno <= 0 || column->varcollid != test->inputcollid ||
		!is_pseudo_constant_clause(value) || may_vary(value, NULL) ||
		get_op_opfamily_strategy(
			test->opno, lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf) !=
			BTEqualStrategyNumber)
		return NIL;

	/* A literal is an integer even where the column is a bigint. */
	if (type == INT8OID)
		value = coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_IMPLICIT,
									  COERCE_IMPLICIT_CAST, -1);
	if (value == NULL || !IsBinaryCoercible(column->vartype, exprType(value)))
		return NIL;
	return list_make2(makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
								Int32GetDatum(column->varattno), false, true),
					  copyObject(value));
}

/* Not by the parser's lookup, which would ask the reader of a view for a right to our schema. */
static Oid
find_variadic_twin(Oid function)
{
	Oid twin =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(get_func_name(function)),
						PointerGetDatum(buildoidvector((Oid[]){REGCLASSOID, ANYOID}, 2)),
						ObjectIdGetDatum(get_func_namespace(function)));

	if (!OidIsValid(twin))
		elog(ERROR, "cache lookup failed for the variadic form of function %u", function);
	return twin;
}

static void
pass_conditions(RelOptInfo *rel, FuncExpr *call)
{
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		OpExpr *test = (OpExpr *) lfirst_node(RestrictInfo, cell)->clause;

		if (!IsA(test, OpExpr) || list_length(test->args) != 2 ||
			list_length(call->args) + 2 > FUNC_MAX_ARGS)
			continue;
		call->args =
			list_concat(call->args, as_arguments(test, linitial(test->args), lsecond(test->args)));
		call->args =
			list_concat(call->args, as_arguments(test, lsecond(test->args), linitial(test->args)));
	}
	if (list_length(call->args) > 1)
		call->funcid = find_variadic_twin(call->funcid);
}

static void
plan_relation(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	FuncExpr *call;

	if (previous_hook != NULL)
		previous_hook(root, rel, index, entry);
	if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1 ||
		entry->funcordinality || rel->baserestrictinfo == NIL)
		return;

	call = (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (IsA(call, FuncExpr) && list_length(call->args) == 1 &&
		window_function_is(call->funcid, "windowing_open_windows"))
		pass_conditions(rel, call);
}

void
live_init(void)
{
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = plan_relation;
}
