/*
 * live_plan.c
 *		Finds the keys that a query asks for, so that no other open windows need be computed.
 *
 * Each "column = value" becomes a pair of the column's number and the value. For IN and = ANY, the number is
 * negative and the value an array. The pairs go to the plan node of live_scan.c, or become further arguments of open_windows(): see pushdown.c.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "query/pushdown.h"
#include "stream/inspect/live.h"

/* With such a value, the windows would be computed again for each row of an outer query. */
static bool
may_vary(Node *node, void *context)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN)
		return true;
	return expression_tree_walker(node, may_vary, context);
}

/* Takes a condition that compares a column as GROUP BY does. */
static List *
as_arguments(const FuncExpr *call, const Condition *condition)
{
	const Var *column = condition->column;
	Oid family = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	Node *value = condition->value;

	if (may_vary(value, NULL) ||
		get_op_opfamily_strategy(condition->operator_id, family) != BTEqualStrategyNumber)
		return NIL;

	/* A literal is an integer even where the column is a bigint. */
	if (condition->type == INT8OID)
		value = coerce_to_target_type(NULL, value, exprType(value),
									  condition->is_any ? INT8ARRAYOID : INT8OID, -1,
									  COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1);
	if (value == NULL ||
		!IsBinaryCoercible(column->vartype,
						   condition->is_any ? get_element_type(exprType(value)) : exprType(value)))
		return NIL;
	return list_make2(
		makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
				  Int32GetDatum(condition->is_any ? -column->varattno : column->varattno), false,
				  true),
		value);
}

/* The pair for a condition on a scan, or NIL. */
List *
live_wanted_pair(Expr *clause)
{
	Condition condition;

	return pushdown_read_condition(clause, &condition) ? copyObject(as_arguments(NULL, &condition))
													   : NIL;
}

void
live_plan_init(void)
{
	pushdown_register("windowing_open_windows", 1, as_arguments);
}
