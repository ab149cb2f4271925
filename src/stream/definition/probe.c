/*
 * probe.c
 *		Decides whether an error whose SQLSTATE is unclear can be blamed on a row or a window.
 *
 * A missing setting raises the same code as a value that names no type. But the first would set aside
 * every row that comes, so it must stop the pass instead, which loses nothing (rule 9). To tell them
 * apart, the calls in the query that depend on no row are evaluated by themselves.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "stream/definition/probe.h"
#include "support/blame.h"
#include "support/guard.h"

/* Can the expression only be evaluated in its place in the query? */
static bool
needs_query(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, Param) || IsA(node, SubLink) || IsA(node, Aggref) ||
		IsA(node, GroupingFunc) || IsA(node, WindowFunc) || IsA(node, CaseTestExpr))
		return true;
	return expression_tree_walker(node, needs_query, context);
}

static void
evaluate(void *expression)
{
	Node *node = (Node *) expression_planner(expression);

	(void) evaluate_expr((Expr *) node, exprType(node), exprTypmod(node), exprCollation(node));
}

static bool
raises(Node *expression, const ErrorData *error)
{
	ErrorData *other = guard_catch(evaluate, expression);

	if (other == NULL)
		return false;
	if (ERRCODE_TO_CATEGORY(other->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
		ERRCODE_TO_CATEGORY(other->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)
		ReThrowError(other);
	return other->sqlerrcode == error->sqlerrcode && strcmp(other->message, error->message) == 0;
}

static bool
comes_without_rows(Node *node, ErrorData *error)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, comes_without_rows, error, 0);
	if ((IsA(node, FuncExpr) || IsA(node, CoerceViaIO)) && !needs_query(node, NULL) &&
		!expression_returns_set(node) && raises(node, error))
		return true;
	return expression_tree_walker(node, comes_without_rows, error);
}

/* A foreign table passes its server's errors on, such as that for a table that was dropped there. */
static bool
has_foreign_lookup(const Definition *definition)
{
	ListCell *lookup;
	ListCell *lc;

	foreach(lookup,
			list_delete_oid(tables_behind_query(definition->query), definition->source.relid))
	{
		foreach(lc, find_all_inheritors(lfirst_oid(lookup), NoLock, NULL))
		{
			if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE)
				return true;
		}
	}
	return false;
}

/* As guard_run, for work that evaluates some of the query. The current memory context takes the garbage. */
char *
probe_run(const Definition *definition, void (*work)(void *argument), void *argument)
{
	ErrorData *error = guard_try(work, argument);

	if (error == NULL)
		return NULL;
	if (blame_for(error) == BLAME_UNCLEAR &&
		(has_foreign_lookup(definition) || comes_without_rows((Node *) definition->query, error)))
		ReThrowError(error);
	return error->message;
}
