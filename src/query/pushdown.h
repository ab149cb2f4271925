/*
 * pushdown.h
 *		Hands a query's conditions to a function in FROM.
 */
#ifndef WINDOWING_PUSHDOWN_H
#define WINDOWING_PUSHDOWN_H

#include "nodes/primnodes.h"

/* "column operator value", or with ANY. It compares under the column's own collation. */
typedef struct Condition
{
	Var *column;
	Oid type; /* that the operator takes the column as */
	Oid operator_id;
	bool is_any;
	Node *value; /* which has no column, no subquery and nothing volatile */
} Condition;

/* The arguments to add to a call for one of its conditions, or NIL. */
typedef List *(*ConditionTaker)(const FuncExpr *call, const Condition *condition);

extern bool pushdown_read_condition(Expr *clause, Condition *condition);
extern void pushdown_register(const char *symbol, int nargs, ConditionTaker take);

#endif /* WINDOWING_PUSHDOWN_H */
