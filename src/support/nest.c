/*
 * nest.c
 *		Moves the first steps of a grouped query into a subquery, without changing its answer.
 *
 * The query must be as the rewriter left it. It is changed in place, and keeps its WITH list. What
 * comes out can be deparsed, and parsed again.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "support/nest.h"
#include "support/nodes.h"

/* The range table that is left: the subquery, and from version 18 on perhaps the groups. */
#define SUBQUERY_INDEX 1
#define GROUP_INDEX 2

typedef struct Nesting
{
	Query *inner;
	List *groups;
	int depth; /* of the subqueries that the walk has entered */

	/* Only for nest_rows. */
	Carrier carry;
	const void *context;
	int group_index; /* as it was, or 0 */
	bool of_rows;	 /* the walk is in an expression that is computed for each row */
} Nesting;

/* A copy of the query that ends with HAVING, and as yet returns nothing. */
static Query *
begin_inner(const Query *query)
{
	Query *inner = palloc(sizeof(Query));

	*inner = *query;
	inner->queryId = 0;
	inner->cteList = inner->targetList = inner->windowClause = NIL;
	inner->distinctClause = inner->sortClause = NIL;
	inner->limitCount = inner->limitOffset = NULL;
	inner->limitOption = LIMIT_OPTION_COUNT;
	inner->hasRecursive = inner->hasModifyingCTE = false;
	inner->hasWindowFuncs = inner->hasDistinctOn = false;
	return inner;
}

/* A copy of an expression, as it would be written this many subqueries further in. */
static Node *
moved_in(Node *node, int levels)
{
	Node *copy = copyObject(node);

	IncrementVarSublevelsUp(copy, levels, 0);
	return copy;
}

/* The inner query's column for an expression of its own level. Adds one if need be. */
static Node *
column_for(Query *inner, Node *expression)
{
	TargetEntry *target = tlist_member((Expr *) expression, inner->targetList);

	if (target == NULL)
	{
		inner->targetList = targets_append(inner->targetList, expression);
		target = llast(inner->targetList);
	}
	return (Node *) makeVarFromTargetEntry(SUBQUERY_INDEX, target);
}

/* The WITH list that was the inner query's own is now one level up. */
static bool
follow_with_list(Node *node, int *depth)
{
	int deeper = *depth + 1;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_CTE && (int) entry->ctelevelsup == *depth)
			entry->ctelevelsup++;
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, follow_with_list, &deeper,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, follow_with_list, depth);
}

/* Makes a copy of the inner query all that the outer one reads, and returns that copy. */
static Query *
finish(Query *outer, Query *shared, const char *name)
{
	Query *inner = copyObject(shared);
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);
	List *names = NIL;
	int depth = -1;
	ListCell *lc;

	IncrementVarSublevelsUp((Node *) inner, 1, 1);
	(void) follow_with_list((Node *) inner, &depth);
	foreach(lc, inner->targetList)
	{
		TargetEntry *target = lfirst(lc);

		target->resname = psprintf("column_%d", target->resno);
		names = lappend(names, makeString(target->resname));
	}
	inner->hasTargetSRFs = expression_returns_set((Node *) inner->targetList);

	entry->rtekind = RTE_SUBQUERY;
	entry->subquery = inner;
	entry->alias = makeAlias(name, NIL);
	entry->eref = makeAlias(name, names);
	entry->inFromCl = true;
	reference->rtindex = SUBQUERY_INDEX;
	outer->rtable = list_make1(entry);
	outer->jointree = makeFromExpr(list_make1(reference), NULL);
	outer->hasTargetSRFs &= expression_returns_set((Node *) outer->targetList);
	compat_forget_rights(outer);
	return inner;
}

/* Is it a column of the query that is being nested? */
static bool
is_column(const Node *node, int depth)
{
	return IsA(node, Var) && (int) ((const Var *) node)->varlevelsup == depth;
}

static bool
is_aggregate(const Node *node, int depth)
{
	return (IsA(node, Aggref) && (int) ((const Aggref *) node)->agglevelsup == depth) ||
		   (IsA(node, GroupingFunc) && (int) ((const GroupingFunc *) node)->agglevelsup == depth);
}

static bool
is_group(const Node *node, const Nesting *nesting)
{
	return nesting->depth == 0 && !IsA(node, Const) && list_member(nesting->groups, node);
}

static Node *
read_groups(Node *node, Nesting *nesting)
{
	Nesting deeper = *nesting;
	int depth = deeper.depth++;

	if (node == NULL)
		return NULL;
	if (is_group(node, nesting) || is_column(node, depth) || is_aggregate(node, depth))
		return moved_in(column_for(nesting->inner, moved_in(node, -depth)), depth);
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, read_groups, &deeper, 0);
	return expression_tree_mutator(node, read_groups, nesting);
}

/* Returns the subquery, which has FROM, WHERE, GROUP BY and HAVING. There must be no grouping sets. */
Query *
nest_groups(Query *query)
{
	Nesting nesting = {begin_inner(query),
					   get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	Query *inner = nesting.inner;
	ListCell *lc;

	foreach(lc, query->groupClause)
	{
		TargetEntry *group = get_sortgroupclause_tle(lfirst(lc), query->targetList);

		inner->targetList = targets_append(inner->targetList, group->expr);
		llast_node(TargetEntry, inner->targetList)->ressortgroupref = group->ressortgroupref;
	}
	query->targetList = (List *) read_groups((Node *) query->targetList, &nesting);
	query->groupClause = NIL;
	query->havingQual = NULL;
	query->hasAggs = query->groupDistinct = false;
	compat_forget_group_entry(query);
	return finish(query, inner, "windows");
}

/* A subquery has no primary key, so a column that depended on one must be carried. */
static Node *
read_column(Var *column, const Nesting *nesting)
{
	Node *input;

	if (column->varno == nesting->group_index)
	{
		column->varno = GROUP_INDEX;
		column->varnosyn = GROUP_INDEX;
		return (Node *) column;
	}
	input = column_for(nesting->inner, (Node *) column);
	if (nesting->of_rows || list_member(nesting->groups, column))
		return input;
	return (Node *) nesting->carry(nesting->context, (Expr *) input);
}

static Node *
read_rows(Node *node, Nesting *nesting)
{
	Nesting within = *nesting;
	int depth = nesting->depth;

	if (node == NULL)
		return NULL;
	if (is_column(node, depth))
		return moved_in(read_column((Var *) moved_in(node, -depth), nesting), depth);
	if (IsA(node, Query))
	{
		within.depth++;
		return (Node *) query_tree_mutator((Query *) node, read_rows, &within, 0);
	}
	within.of_rows |= is_group(node, nesting) || is_aggregate(node, depth);
	return expression_tree_mutator(node, read_rows, &within);
}

/* Returns the subquery, which has FROM and WHERE. */
Query *
nest_rows(Query *query, Carrier carry, const void *context)
{
	Nesting nesting = {begin_inner(query),
					   get_sortgrouplist_exprs(query->groupClause, query->targetList), 0, carry,
					   context};
	Query *inner = nesting.inner;
	List *group_entry = NIL;

	if (COMPAT_IS_GROUP_ENTRY(llast_node(RangeTblEntry, query->rtable)))
	{
		Nesting of_rows = nesting;

		of_rows.of_rows = true;
		group_entry = range_table_mutator(list_make1(llast(query->rtable)), read_rows, &of_rows, 0);
		nesting.group_index = list_length(query->rtable);
		inner->rtable = list_delete_last(list_copy(query->rtable));
		compat_forget_group_entry(inner);
	}
	query->targetList = (List *) read_rows((Node *) query->targetList, &nesting);
	query->havingQual = read_rows(query->havingQual, &nesting);
	query->hasAggs =
		contain_aggs_of_level((Node *) list_make2(query->targetList, query->havingQual), 0);

	/* Rows without columns cannot be sent from one server to another. */
	if (inner->targetList == NIL)
		(void) column_for(inner, makeBoolConst(true, false));
	inner->groupClause = NIL;
	inner->havingQual = NULL;
	inner->hasAggs = inner->groupDistinct = false;
	inner = finish(query, inner, "input");
	query->rtable = list_concat(query->rtable, group_entry);
	return inner;
}
