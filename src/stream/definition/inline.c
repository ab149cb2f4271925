/*
 * inline.c
 *		Makes WITH queries and views into subqueries, at each level of FROM, so that one can hold the source.
 *
 * The stored query goes on naming its views, which keeps them from being dropped, and ddl/protect.c keeps
 * them from changing. Their tables are still read with the rights of their owners. The other checks that
 * the server would have made are left to view_rights.c.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/definition/definition.h"
#include "support/nodes.h"

typedef struct Inlining
{
	const CommonTableExpr *with;
	int depth;
} Inlining;

static bool
inline_with_query(Node *node, Inlining *inlining)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Inlining inner = {inlining->with, inlining->depth + 1};

		return query_tree_walker((Query *) node, inline_with_query, &inner, QTW_EXAMINE_RTES_AFTER);
	}
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_CTE && (int) entry->ctelevelsup == inlining->depth &&
			strcmp(entry->ctename, inlining->with->ctename) == 0)
		{
			*entry = (RangeTblEntry){.type = T_RangeTblEntry,
									 .rtekind = RTE_SUBQUERY,
									 .subquery = (Query *) copyObject(inlining->with->ctequery),
									 .alias = entry->alias,
									 .eref = entry->eref,
									 .inFromCl = true};
			IncrementVarSublevelsUp((Node *) entry->subquery, inlining->depth, 1);
		}
		return false;
	}
	return expression_tree_walker(node, inline_with_query, inlining);
}

/* As the views of recordings and roll-ups do. */
static bool
calls_level_marker(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_level_marker, context, 0);
	return (IsA(node, FuncExpr) &&
			window_function_is(((FuncExpr *) node)->funcid, "windowing_level_of")) ||
		   expression_tree_walker(node, calls_level_marker, context);
}

/*
 * A copy of a view's query, or NULL if it can only be a lookup. The views of streams must stay views, or
 * they would not obey their results' policies.
 */
static Query *
open_view(Oid view, bool *is_barrier)
{
	Relation relation = relation_open(view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));

	*is_barrier = RelationIsSecurityView(relation);
	relation_close(relation, NoLock);
	if ((!source_query_is_plain(query) && query->setOperations == NULL) ||
		get_rel_persistence(view) == RELPERSISTENCE_TEMP ||
		catalog_list(PART_LIVE, view, NULL) != NIL || calls_level_marker((Node *) query, NULL))
		return NULL;
	compat_forget_old_and_new(query);
	AcquireRewriteLocks(query, true, false);
	return query;
}

/* Might a query read a column of one of its entries, if only as part of a whole row? */
static bool
may_read(Query *query, int index, AttrNumber column)
{
	for (int other = 1; other <= list_length(query->rtable); other++)
	{
		if ((other == index || rt_fetch(other, query->rtable)->rtekind == RTE_JOIN) &&
			query_reads_column(query, other, InvalidAttrNumber))
			return true;
	}
	return query_reads_column(query, index, column);
}

/*
 * A view often has more columns than a stream needs, and may gain more. Writers should not have to copy
 * those, so they become NULL, and any that are newer than the query go altogether.
 */
static void
drop_unread_outputs(Query *outer, int index)
{
	RangeTblEntry *entry = rt_fetch(index, outer->rtable);
	Query *view = entry->subquery;
	int known = list_length(entry->eref->colnames);
	AttrNumber number = 0;
	ListCell *lc;

	foreach(lc, view->targetList)
	{
		TargetEntry *target = lfirst(lc);
		Node *value = (Node *) target->expr;
		bool is_needed = view->setOperations != NULL || target->ressortgroupref != 0 ||
						 expression_returns_set(value) || may_read(outer, index, target->resno);

		if (!is_needed && target->resno > known)
		{
			view->targetList = foreach_delete_current(view->targetList, lc);
			continue;
		}
		if (!is_needed)
			target->expr =
				(Expr *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
		target->resno = ++number;
		if (number <= known)
			target->resname = strVal(list_nth(entry->eref->colnames, number - 1));
		else if (!target->resjunk)
			entry->eref->colnames = lappend(entry->eref->colnames, makeString(target->resname));
	}
}

/* A stream captures the columns that the parser has noted. */
static void
forget_unread_columns(Query *view)
{
	ListCell *lc;

	foreach(lc, view->rtable)
	{
		RangeTblEntry *entry = lfirst(lc);
		Bitmapset *read = NULL;

		if (entry->rtekind != RTE_RELATION)
			continue;
		for (int i = -1; (i = bms_next_member(compat_selected_columns(view, entry), i)) >= 0;)
		{
			if (may_read(view, foreach_current_index(lc) + 1,
						 (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber)))
				read = bms_add_member(read, i);
		}
		compat_selected_columns(view, entry) = read;
	}
}

/* Returns NULL if the view stays as it is. */
static InlinedView *
inline_view(Query *query, int index)
{
	RangeTblEntry *entry = rt_fetch(index, query->rtable);
	bool is_barrier;
	Query *inner = open_view(entry->relid, &is_barrier);
	InlinedView *view;

	if (inner == NULL)
		return NULL;
	view = palloc(sizeof(InlinedView));
	*view = (InlinedView){entry->relid, compat_checked_user(query, entry),
						  compat_selected_columns(query, entry), entry};
	*entry = (RangeTblEntry){.type = T_RangeTblEntry,
							 .rtekind = RTE_SUBQUERY,
							 .subquery = inner,
							 .security_barrier = is_barrier,
							 .alias = makeAlias(entry->eref->aliasname, NIL),
							 .eref = entry->eref,
							 .inFromCl = true};
	drop_unread_outputs(query, index);
	forget_unread_columns(inner);
	return view;
}

/* A view that is among "around" contains itself. The rewriter will say so. */
static List *
inline_level(Query *query, List *around, List *views)
{
	ListCell *lc;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	while (query->cteList != NIL && !query->hasRecursive)
	{
		Inlining inlining = {llast(query->cteList), -1};

		query->cteList = list_delete_last(query->cteList);
		inline_with_query((Node *) query, &inlining);
	}
	foreach(lc, query->rtable)
	{
		RangeTblEntry *entry = lfirst(lc);
		InlinedView *view = NULL;

		if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_VIEW && entry->inFromCl &&
			!list_member_oid(around, entry->relid))
			view = inline_view(query, foreach_current_index(lc) + 1);
		if (view != NULL)
			views = inline_level(entry->subquery, lappend_oid(list_copy(around), view->relid),
								 lappend(views, view));
		else if (entry->rtekind == RTE_SUBQUERY)
			views = inline_level(entry->subquery, around, views);
	}
	return views;
}

/* Changes the query. Returns an InlinedView for each view that it no longer names. */
List *
inline_from(Query *query)
{
	return inline_level(query, NIL, NIL);
}
