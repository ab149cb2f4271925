/*
 * lift.c
 *		Brings a window that is computed in FROM up into GROUP BY.
 *
 * To SQL, "FROM ev, hop(ts, ...) AS during GROUP BY during" groups by a column, and so does a query
 * on a subquery that has the call. A stream needs the call itself there, to close its windows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/definition/definition.h"
#include "support/nodes.h"

/* Is this entry in a part of FROM, where no outer join could leave its columns NULL? */
static bool
is_always_joined(const Node *from, int index)
{
	const JoinExpr *join = (const JoinExpr *) from;
	ListCell *lc;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
		return ((const RangeTblRef *) from)->rtindex == index;
	if (IsA(from, FromExpr))
	{
		foreach(lc, ((const FromExpr *) from)->fromlist)
		{
			if (is_always_joined(lfirst(lc), index))
				return true;
		}
		return false;
	}

	/* Every row has a window, so LEFT JOIN ... ON true is an inner join. */
	if (join->jointype == JOIN_LEFT &&
		!(IsA(join->rarg, RangeTblRef) && equal(join->quals, makeBoolConst(true, false))))
		return is_always_joined(join->larg, index);
	if (join->jointype == JOIN_RIGHT)
		return is_always_joined(join->rarg, index);
	return join->jointype != JOIN_FULL &&
		   (is_always_joined(join->larg, index) || is_always_joined(join->rarg, index));
}

/* Where in FROM the value of a query's column is computed, if that may be moved. Else NULL. */
static Node **
origin_of(const Query *query, const Var *column)
{
	RangeTblEntry *entry;

	if (!IsA(column, Var) || column->varlevelsup > 0 || column->varattno <= 0 ||
		!is_always_joined((Node *) query->jointree, column->varno))
		return NULL;

	entry = rt_fetch(column->varno, query->rtable);
	if (entry->rtekind == RTE_FUNCTION && list_length(entry->functions) == 1 &&
		!entry->funcordinality)
		return &linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (entry->rtekind == RTE_SUBQUERY && source_query_is_plain(entry->subquery))
		return (Node **) &get_tle_by_resno(entry->subquery->targetList, column->varattno)->expr;
	return NULL;
}

static bool
is_window_column(const Query *query, const Var *column)
{
	Node **origin = origin_of(query, column);
	const WindowKind *kind = origin != NULL ? definition_kind_of(*origin) : NULL;
	const Query *inner = origin != NULL ? rt_fetch(column->varno, query->rtable)->subquery : NULL;

	check_stack_depth();
	if (kind != NULL)
		return kind->query_mode != QUERY_ENGINE;
	return inner != NULL && is_window_column(inner, (Var *) *origin);
}

/* A subquery's columns can only be added to once it has no hidden ones. */
static void
forget_order(RangeTblEntry *entry)
{
	Query *inner = entry->subquery;

	inner->sortClause = NIL;
	inner->targetList = list_truncate(inner->targetList, list_length(entry->eref->colnames));
}

/* A column of the subquery behind "sibling" that holds an expression. Adds one if need be. */
static Var *
export_value(RangeTblEntry *entry, const Var *sibling, Expr *value)
{
	Query *inner = entry->subquery;
	Var *column = (Var *) copyObject(sibling);
	TargetEntry *target = tlist_member(value, inner->targetList);

	if (target == NULL)
	{
		inner->targetList = targets_append(inner->targetList, value);
		target = llast(inner->targetList);
		target->resname = "argument";
		entry->eref->colnames = lappend(entry->eref->colnames, makeString(target->resname));
	}
	column->varattno = column->varattnosyn = target->resno;
	column->vartype = exprType((Node *) value);
	column->vartypmod = exprTypmod((Node *) value);
	column->varcollid = exprCollation((Node *) value);
	return column;
}

static bool
is_still_used(Query *query, const Var *column)
{
	for (int index = 1; index <= list_length(query->rtable); index++)
	{
		if ((index == column->varno || rt_fetch(index, query->rtable)->rtekind == RTE_JOIN) &&
			query_reads_column(query, index, InvalidAttrNumber))
			return true;
	}
	return query_reads_column(query, column->varno, column->varattno);
}

static void
report_bound_to_rows(const FuncExpr *call)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("a stream cannot use the window of %s() for single rows",
			   definition_kind_of((const Node *) call)->name),
		errdetail("A row is aggregated once for all of its windows."),
		errhint("Filter windows in HAVING, or group by custom_window(ts, the window's column)."));
}

static void
forget_value(Node **origin)
{
	*origin = (Node *) makeNullConst(exprType(*origin), -1, InvalidOid);
}

/*
 * The call behind a window's column, in terms of the query. FROM stops computing it, unless the
 * query uses the column elsewhere.
 */
static FuncExpr *
take_call(Query *query, const Var *column)
{
	RangeTblEntry *entry = rt_fetch(column->varno, query->rtable);
	Query *inner = entry->subquery;
	Node **origin = origin_of(query, column);
	Node *value = *origin;
	bool used = is_still_used(query, column);
	FuncExpr *call;
	ListCell *lc;

	if (!used)
		forget_value(origin);
	if (inner != NULL)
		forget_order(entry);
	call = IsA(value, Var) ? take_call(inner, (Var *) value) : (FuncExpr *) copyObject(value);
	if (used && call->funcretset)
		report_bound_to_rows(call);
	if (inner == NULL)
		return call;

	/* The functions of one select list step together, so none of them can be taken out. */
	if (call->funcretset && !IsA(value, Var) && expression_returns_set((Node *) inner->targetList))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream's query cannot have a set-returning function beside its window"),
				errhint("Call it in FROM."));

	call->args = spec_expand_arguments(call);
	foreach(lc, call->args)
	{
		if (!IsA(eval_const_expressions(NULL, lfirst(lc)), Const) &&
			!definition_is_processing_time(lfirst(lc)))
			lfirst(lc) = export_value(entry, column, lfirst(lc));
	}
	inner->hasTargetSRFs = expression_returns_set((Node *) inner->targetList);
	return call;
}

typedef struct Lifting
{
	Query *query;
	bool exports;		  /* else the result is only good for looking at */
	RangeTblEntry *entry; /* the subquery that an expression is leaving, and */
	const Var *column;	  /* the column that held it */
} Lifting;

static Node *
leave_subquery(Node *node, Lifting *lifting)
{
	Var *outer;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, leave_subquery, lifting);
	if (((Var *) node)->varlevelsup == 0)
		return lifting->exports
				   ? (Node *) export_value(lifting->entry, lifting->column, (Expr *) node)
				   : node;
	outer = (Var *) copyObject(node);
	outer->varlevelsup--;
	return (Node *) outer;
}

/* Spells out the columns that FROM computes by calling a function. */
static Node *
lift_calls(Node *node, Lifting *lifting)
{
	Lifting below = {.exports = lifting->exports, .column = (Var *) node};
	Node **origin;
	Node *value;

	check_stack_depth();
	if (node == NULL || !IsA(node, Var))
		return node != NULL && IsA(node, SubLink)
				   ? node
				   : expression_tree_mutator(node, lift_calls, lifting);
	origin = origin_of(lifting->query, below.column);
	if (origin == NULL || (!IsA(*origin, FuncExpr) && !IsA(*origin, Var)) ||
		checkExprHasSubLink(*origin) || expression_returns_set(*origin) ||
		type_is_rowtype(exprType(*origin)))
		return node;

	below.entry = rt_fetch(below.column->varno, lifting->query->rtable);
	below.query = below.entry->subquery;
	if (below.query == NULL)
		return lift_calls(*origin, lifting);
	value = lift_calls(*origin, &below);
	if (IsA(value, Var))
		return node;
	if (lifting->exports)
		forget_order(below.entry);
	return leave_subquery(value, &below);
}

/* An expression of a query as it would be without the subqueries in FROM. Its columns mean nothing. */
Expr *
lift_preview(Query *query, Expr *expression)
{
	return (Expr *) lift_calls((Node *) expression, &(Lifting){query});
}

static void
replace_item(Query *query, const void *old, void *new)
{
	query->targetList =
		(List *) replace_outside_aggregates((Node *) query->targetList, old, new, NIL);
	query->havingQual = replace_outside_aggregates(query->havingQual, old, new, NIL);
}

/* Does GROUP BY have the call of a window? */
bool
lift_has_window(const Query *query)
{
	ListCell *lc;

	foreach(lc, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		if (definition_kind_of(lfirst(lc)) != NULL)
			return true;
	}
	return false;
}

/* Changes a query whose GROUP BY has no window of its own. Failing a window, it lifts the buckets. */
void
lift_windows(Query *query)
{
	List *groups =
		list_concat_unique(NIL, get_sortgrouplist_exprs(query->groupClause, query->targetList));
	ListCell *lc;

	foreach(lc, lift_has_window(query) ? NIL : groups)
	{
		Var *column = lfirst(lc);
		FuncExpr *call;

		if (!is_window_column(query, column))
			continue;

		/* It is filled in once the uses that it replaces are gone. */
		call = makeNode(FuncExpr);
		replace_item(query, column, call);
		*call = *take_call(query, column);
	}
	foreach(lc, lift_has_window(query) ? NIL : groups)
	{
		Expr *lifted = lift_preview(query, lfirst(lc));

		if (!equal(lifted, lfirst(lc)) && bucket_read(lifted) != NULL)
			replace_item(query, lfirst(lc), lift_calls(lfirst(lc), &(Lifting){query, true}));
	}
}
