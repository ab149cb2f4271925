/*
 * calls.c
 *		Recognises the calls of our own functions in a stream's query.
 */
#include "postgres.h"

#include "stream/definition/definition.h"

/* NULL unless the expression is the call of a window. */
const WindowKind *
definition_kind_of(const Node *node)
{
	return IsA(node, FuncExpr) ? window_kind_of(((const FuncExpr *) node)->funcid) : NULL;
}

bool
definition_is_processing_time(const void *node)
{
	return IsA(node, FuncExpr) &&
		   window_function_is(((const FuncExpr *) node)->funcid, "windowing_processing_time");
}
