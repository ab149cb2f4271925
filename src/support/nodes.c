/*
 * nodes.c
 *		Small helpers for building and reading expression trees.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "support/nodes.h"

List *
targets_append(List *targets, void *expression)
{
	return lappend(
		targets, makeTargetEntry(expression, (AttrNumber) (list_length(targets) + 1), NULL, false));
}

List *
targets_of(List *expressions)
{
	List *targets = NIL;
	ListCell *lc;

	foreach(lc, expressions)
		targets = targets_append(targets, lfirst(lc));
	return targets;
}

/* A reference to a column, counted from 0, that holds the value of an expression. */
Var *
var_like(int varno, int column, const void *expression)
{
	return makeVar(varno, (AttrNumber) (column + 1), exprType(expression), exprTypmod(expression),
				   exprCollation(expression), 0);
}

/* Where an equal node is in a list, from 0, or -1. */
int
list_place(const List *list, const void *node)
{
	ListCell *lc;

	foreach(lc, list)
	{
		if (equal(lfirst(lc), node))
			return foreach_current_index(lc);
	}
	return -1;
}

typedef struct ColumnSearch
{
	int index;
	AttrNumber column;
	int depth;
} ColumnSearch;

static bool
reads_column(Node *node, ColumnSearch *search)
{
	ColumnSearch inner = {search->index, search->column, search->depth + 1};

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno == search->index &&
			   ((Var *) node)->varattno == search->column &&
			   (int) ((Var *) node)->varlevelsup == search->depth;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_column, &inner, QTW_IGNORE_JOINALIASES);
	return expression_tree_walker(node, reads_column, search);
}

/* Does a query refer to this column of one of its range table entries? Column 0 is the whole row. */
bool
query_reads_column(Query *query, int index, AttrNumber column)
{
	ColumnSearch search = {index, column, -1};

	return reads_column((Node *) query, &search);
}

typedef struct Replacement
{
	const void *old;
	void *new;
	const List *kept;
} Replacement;

static Node *
replace(Node *node, Replacement *replacement)
{
	if (equal(node, replacement->old))
		return replacement->new;
	if (node == NULL || IsA(node, Aggref) || list_member(replacement->kept, node))
		return node;
	return expression_tree_mutator(node, replace, replacement);
}

/* Puts one expression in place of another, but not in an aggregate, a subquery or any of "kept". */
Node *
replace_outside_aggregates(Node *node, const void *old, void *new, const List *kept)
{
	return replace(node, &(Replacement){old, new, kept});
}

/* The one function of this name in the schema "windowing", whatever the user's rights are. */
Oid
internal_function(const char *name)
{
	Oid schema = get_namespace_oid("windowing", false);
	CatCList *functions = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid function = InvalidOid;

	for (int i = 0; i < functions->n_members; i++)
	{
		Form_pg_proc form = (Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple);

		if (form->pronamespace == schema)
			function = form->oid;
	}
	ReleaseSysCacheList(functions);
	if (!OidIsValid(function))
		elog(ERROR, "function windowing.%s does not exist", name);
	return function;
}

/* For a function whose work we do in its place, so that the executor never checks it. */
void
function_require_execute(Oid function)
{
	AclResult result = object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
}

/* Does an expression hold a subquery, or the parameter that one has become? It is a tree walker. */
bool
has_planned_subquery(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
		   (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC) ||
		   expression_tree_walker(node, has_planned_subquery, context);
}
