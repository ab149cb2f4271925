/*
 * not_a_time.c
 *		Refuses a window on a float, a numeric or a text, with a hint at the conversion.
 *
 * The parser casts such a time to windowing.not_a_time (sql/both/33_not_a_time.sql says why). The
 * cast fails as soon as it is planned, so also if there are no rows.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"

#include "query/not_a_time.h"
#include "window/kind.h"

PG_FUNCTION_INFO_V1(windowing_refuse_time);
PG_FUNCTION_INFO_V1(windowing_refuse_time_support);

/* Raises the error if a query or an expression has the cast. It is a tree walker. */
bool
not_a_time_refuse(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, not_a_time_refuse, context, 0);
	if (IsA(node, FuncExpr) && list_length(((FuncExpr *) node)->args) == 1 &&
		window_function_is(((FuncExpr *) node)->funcid, "windowing_refuse_time"))
		time_report_type(exprType(linitial(((FuncExpr *) node)->args)));
	return expression_tree_walker(node, not_a_time_refuse, context);
}

Datum
windowing_refuse_time_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
		(void) not_a_time_refuse((Node *) ((SupportRequestSimplify *) request)->fcall, NULL);
	PG_RETURN_POINTER(NULL);
}

/* The cast, and the body of each function that takes its result. */
Datum
windowing_refuse_time(PG_FUNCTION_ARGS)
{
	time_report_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
	PG_RETURN_NULL();
}
