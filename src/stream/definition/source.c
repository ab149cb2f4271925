/*
 * source.c
 *		Finds the source in a stream's query, and puts a batch of rows in its place.
 *
 * A pass runs FROM and WHERE on new rows alone. That is right only if each source row makes its
 * output regardless of the others, which is what the refusals here see to.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/definition/definition.h"
#include "support/nodes.h"
#include "support/subplan.h"

static void trace_expression(Node *expression, List *queries, List **tables);

static void
report_not_plain(void)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("a subquery that reads a stream's source must only filter, join and compute"),
		errdetail("It cannot have aggregates, GROUP BY, DISTINCT, OVER, LIMIT or WITH RECURSIVE."),
		errhint("Make the subquery a stream of its own, and read its result."));
}

/* "queries" holds the query that the column belongs to, and then those around it. */
static void
trace_column(const Var *column, List *queries, List **tables)
{
	RangeTblEntry *entry = rt_fetch(column->varno, linitial_node(Query, queries)->rtable);
	int place = column->varattno - 1;

	switch (entry->rtekind)
	{
		case RTE_RELATION:
			*tables = list_append_unique_ptr(*tables, entry);
			break;
		case RTE_JOIN:
			trace_expression(place >= 0 ? list_nth(entry->joinaliasvars, place)
										: (Node *) entry->joinaliasvars,
							 queries, tables);
			break;
		case RTE_SUBQUERY:
			if (entry->subquery->setOperations != NULL)
				*tables = list_append_unique_ptr(*tables, entry);
			else
				trace_expression(place >= 0 ? list_nth(entry->subquery->targetList, place)
											: (Node *) entry->subquery->targetList,
								 lcons(entry->subquery, list_copy(queries)), tables);
			break;
		case RTE_CTE:
			report_not_plain();
			break;
		default:
			trace_expression(
				(Node *) list_make3(entry->functions, entry->tablefunc, entry->values_lists),
				queries, tables);
	}
}

/* Adds the entries of the tables and the set operations that an expression's value comes from. */
static void
trace_expression(Node *expression, List *queries, List **tables)
{
	check_stack_depth();
	for (int level = 0; level < list_length(queries); level++)
	{
		ListCell *lc;

		foreach(lc, pull_vars_of_level(expression, level))
			trace_column(lfirst_node(Var, lc), list_copy_tail(queries, level), tables);
	}
}

/* Does it only filter, join and compute? */
bool
source_query_is_plain(const Query *query)
{
	return !query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		   query->havingQual == NULL && query->distinctClause == NIL && !query->hasWindowFuncs &&
		   query->limitCount == NULL && query->limitOffset == NULL && query->setOperations == NULL;
}

static Node *
from_of(Query *query)
{
	return query->setOperations != NULL ? query->setOperations : (Node *) query->jointree;
}

/* Looks in a part of FROM for a table's entry, or for the first table if "wanted" is NULL. */
static bool
locate(Query *query, Node *from, const RangeTblEntry *wanted, SourceRef *source)
{
	ListCell *lc;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
	{
		int index = ((RangeTblRef *) from)->rtindex;
		RangeTblEntry *entry = rt_fetch(index, query->rtable);

		/* Only WITH RECURSIVE leaves such an entry, and the first table may be inside it. */
		if (entry->rtekind == RTE_CTE && wanted == NULL)
			report_not_plain();
		if (entry->rtekind == RTE_RELATION && (wanted == NULL || entry == wanted))
			*source = (SourceRef){entry->relid, NIL, query, entry};
		else if (entry->rtekind != RTE_SUBQUERY ||
				 !locate(entry->subquery, from_of(entry->subquery), wanted, source))
			return false;
		else if (!source_query_is_plain(entry->subquery))
			report_not_plain();
		source->path = lcons_int(index, source->path);
		return true;
	}

	if (IsA(from, SetOperationStmt))
		return locate(query, ((SetOperationStmt *) from)->larg, wanted, source) ||
			   locate(query, ((SetOperationStmt *) from)->rarg, wanted, source);

	if (IsA(from, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) from;
		bool left = locate(query, join->larg, wanted, source);

		if (!left && !locate(query, join->rarg, wanted, source))
			return false;
		if (join->jointype != JOIN_INNER && join->jointype != (left ? JOIN_LEFT : JOIN_RIGHT))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream's source must not be on the optional side of an outer join"),
				errhint(
					"Write source LEFT JOIN lookup. To show empty windows, join tumble_series() to the result."));
		return true;
	}

	foreach(lc, castNode(FromExpr, from)->fromlist)
	{
		if (locate(query, lfirst(lc), wanted, source))
			return true;
	}
	return false;
}

/* The entry in a part of FROM that has its first table: that of the table, or of a set operation. */
static RangeTblEntry *
find_first_entry(const Query *query, Node *from)
{
	RangeTblEntry *entry = NULL;
	ListCell *lc;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
	{
		entry = rt_fetch(((RangeTblRef *) from)->rtindex, query->rtable);
		if (entry->rtekind != RTE_SUBQUERY)
			return entry->rtekind == RTE_RELATION ? entry : NULL;
		if (entry->subquery->setOperations == NULL)
			return find_first_entry(entry->subquery, (Node *) entry->subquery->jointree);
		return tables_named_in_query(entry->subquery) != NIL ? entry : NULL;
	}
	foreach(lc, IsA(from, JoinExpr)
					? list_make2(((JoinExpr *) from)->larg, ((JoinExpr *) from)->rarg)
					: castNode(FromExpr, from)->fromlist)
		entry = entry != NULL ? entry : find_first_entry(query, lfirst(lc));
	return entry;
}

/* A set operation that stands where source_find would look for the source, or NULL. */
Query *
source_find_union(Query *query, Expr *time)
{
	List *entries =
		time == NULL ? list_make1(find_first_entry(query, (Node *) query->jointree)) : NIL;
	ListCell *lc;

	trace_expression((Node *) time, list_make1(query), &entries);
	foreach(lc, entries)
	{
		const RangeTblEntry *entry = lfirst(lc);

		if (entry != NULL && entry->rtekind == RTE_SUBQUERY)
			return entry->subquery;
	}
	return NULL;
}

/* The table that the time comes from, or the first in FROM if "time" is NULL. */
SourceRef
source_find(Query *query, Expr *time)
{
	SourceRef source = {0};
	List *tables = NIL;

	trace_expression((Node *) time, list_make1(query), &tables);
	if (time != NULL && list_length(tables) != 1)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream's time must come from the columns of one table"),
			tables == NIL
				? errhint(
					  "Use a column. For the time at which rows are read, write processing_time() itself in the window's call, not an alias or an expression of it.")
				: errhint(
					  "Store the time in the source, or use custom_window() for windows that depend on a lookup."));

	if (!locate(query, (Node *) query->jointree, tables != NIL ? linitial(tables) : NULL, &source))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream's query must read a table"),
				errhint("Name in FROM the table that the events are inserted into."));
	return source;
}

typedef struct Resolving
{
	Query *query;
	List *path;
	bool failed;
} Resolving;

static Node *
resolve(Node *node, Resolving *resolving)
{
	Var *column = (Var *) node;
	RangeTblEntry *entry;

	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink) ||
		(IsA(node, Var) && (column->varlevelsup > 0 || column->varattno <= 0)))
		resolving->failed = true;
	if (resolving->failed)
		return node;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, resolve, resolving);

	entry = rt_fetch(column->varno, resolving->query->rtable);
	if (entry->rtekind == RTE_JOIN)
		return resolve(list_nth(entry->joinaliasvars, column->varattno - 1), resolving);
	if (column->varno != linitial_int(resolving->path))
		resolving->failed = true;
	else if (entry->rtekind == RTE_SUBQUERY)
	{
		Resolving inner = {entry->subquery, list_copy_tail(resolving->path, 1)};
		TargetEntry *target = list_nth(entry->subquery->targetList, column->varattno - 1);

		node = resolve((Node *) target->expr, &inner);
		resolving->failed = inner.failed;
		return node;
	}
	return (Node *) var_like(1, column->varattno - 1, column);
}

/* An expression in terms of one source row, as relation 1. NULL if it takes more than that. */
Expr *
source_resolve(const Definition *definition, Expr *expression)
{
	Resolving resolving = {definition->query, definition->source.path};
	Node *resolved =
		definition->joined_to == NULL ? resolve((Node *) expression, &resolving) : NULL;

	return resolving.failed || expression_returns_set(resolved) ? NULL : (Expr *) resolved;
}

/* The same for the source's time. A joined table has one of its own. */
Expr *
source_time(const Definition *definition)
{
	return definition->joined_to != NULL ? definition->joined_time
										 : source_resolve(definition, definition->spec->call.time);
}

static bool
has_own_keys(const Definition *definition)
{
	ListCell *lc;

	foreach(lc, definition->spec->keys)
	{
		if (source_resolve(definition, lfirst(lc)) == NULL)
			return false;
	}
	return true;
}

/* Do the query's keys follow from a source row alone, in every branch? */
bool
source_has_own_keys(const Definition *definition)
{
	return sources_all(definition, has_own_keys);
}

/* Attribute numbers less FirstLowInvalidHeapAttributeNumber, as the parser recorded them. */
Bitmapset *
source_columns_read(const SourceRef *source)
{
	return compat_selected_columns(source->query, source->entry);
}

/* Adds the source's columns that an expression reads, if it reads anything else too. */
static void
note_join_columns(Node *expression, int level, Resolving place, Bitmapset **columns)
{
	bool is_join = level > 0 || checkExprHasSubLink(expression);
	List *own = NIL;
	ListCell *lc;

	foreach(lc, pull_vars_of_level(expression, level))
	{
		Var column = *lfirst_node(Var, lc);
		Resolving resolving = place;
		Node *resolved;

		column.varlevelsup = 0;
		resolved = resolve((Node *) &column, &resolving);
		is_join |= resolving.failed;
		if (!resolving.failed)
			own = list_concat(own, pull_var_clause(resolved, 0));
	}
	foreach(lc, is_join ? own : NIL)
		*columns = bms_add_member(*columns, lfirst_node(Var, lc)->varattno);
}

static void
note_conjuncts(Node *condition, Resolving place, Bitmapset **columns)
{
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) condition))
		note_join_columns(lfirst(lc), 0, place, columns);
}

static void
note_joins(Node *from, Resolving place, Bitmapset **columns)
{
	ListCell *lc;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
	{
		RangeTblEntry *entry = rt_fetch(((RangeTblRef *) from)->rtindex, place.query->rtable);

		if (entry->lateral && entry->rtekind == RTE_SUBQUERY)
			note_join_columns((Node *) entry->subquery, 1, place, columns);
	}
	else if (IsA(from, JoinExpr))
	{
		note_joins(((JoinExpr *) from)->larg, place, columns);
		note_joins(((JoinExpr *) from)->rarg, place, columns);
		note_conjuncts(((JoinExpr *) from)->quals, place, columns);
	}
	else
	{
		foreach(lc, castNode(FromExpr, from)->fromlist)
			note_joins(lfirst(lc), place, columns);
		note_conjuncts(((FromExpr *) from)->quals, place, columns);
	}
}

/* The attribute numbers of the source's columns by which a row finds its partners in the lookups. */
Bitmapset *
source_join_columns(const Definition *definition)
{
	Resolving place = {definition->query, definition->source.path};
	Bitmapset *columns = NULL;

	for (;;)
	{
		ListCell *lc;

		note_joins((Node *) place.query->jointree, place, &columns);
		foreach(lc, place.query->targetList)
		{
			if (checkExprHasSubLink(lfirst(lc)))
				note_join_columns(lfirst(lc), 0, place, &columns);
		}
		if (list_length(place.path) == 1)
			return columns;
		place = (Resolving){rt_fetch(linitial_int(place.path), place.query->rtable)->subquery,
							list_copy_tail(place.path, 1)};
	}
}

static bool
is_lower_bound(const OpExpr *condition, const Var *time)
{
	bool on_left = equal(linitial(condition->args), time);
	Node *other = on_left ? lsecond(condition->args) : linitial(condition->args);
	const char *name = get_opname(condition->opno);

	return (on_left || equal(lsecond(condition->args), time)) && !contain_var_clause(other) &&
		   condition->opno < FirstGenbkiObjectId && name[0] == (on_left ? '>' : '<') &&
		   strcmp(name, "<>") != 0;
}

/*
 * The conditions of WHERE that say how old a source row may be, in terms of relation 1. A backfill
 * adds them to its scan. It cannot add the others, as a row that WHERE rejects still moves the
 * watermark.
 */
List *
source_time_bounds(const Definition *definition)
{
	Expr *time = source_resolve(definition, definition->spec->call.time);
	Resolving levels = {definition->query, definition->source.path};
	List *bounds = NIL;

	time = (Expr *) strip_implicit_coercions((Node *) time);
	while (time != NULL && IsA(time, Var))
	{
		ListCell *lc;

		foreach(lc, make_ands_implicit((Expr *) levels.query->jointree->quals))
		{
			Resolving resolving = levels;
			OpExpr *condition = (OpExpr *) resolve(lfirst(lc), &resolving);

			if (!resolving.failed && IsA(condition, OpExpr) && list_length(condition->args) == 2 &&
				is_lower_bound(condition, (Var *) time))
				bounds = lappend(bounds, condition);
		}
		if (list_length(levels.path) == 1)
			break;
		levels.query = rt_fetch(linitial_int(levels.path), levels.query->rtable)->subquery;
		levels.path = list_copy_tail(levels.path, 1);
	}
	return bounds;
}

/* Builds a reference to the whole source row from the captured columns. */
static Node *
expand_whole_row(Var *reference, replace_rte_variables_context *context)
{
	RowExpr *row = makeNode(RowExpr);
	TupleDesc desc;

	if (reference->varattno != InvalidAttrNumber)
		return (Node *) copyObject(reference);

	desc = lookup_rowtype_tupdesc_copy(reference->vartype, -1);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		Var *column = makeVar(1, attribute->attnum, attribute->atttypid, attribute->atttypmod,
							  attribute->attcollation, 0);

		if (list_member(context->callback_arg, column))
		{
			column->varno = reference->varno;
			column->varlevelsup = reference->varlevelsup;
			row->args = lappend(row->args, column);
		}
		else
			row->args = lappend(
				row->args,
				makeNullConst(attribute->attisdropped ? INT4OID : column->vartype, -1, InvalidOid));
	}
	row->row_typeid = reference->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	return (Node *) row;
}

/* Returns the new query, and a column of it that holds the last of "columns". */
static Query *
replace_in(Query *query, List *path, List *columns, double rows, Var **last)
{
	int index = linitial_int(path);
	RangeTblEntry *entry;
	Query *inner;
	Var *below;

	query->sortClause = NIL;
	if (list_length(path) == 1)
	{
		/* The last column is not the source's, though one added since may have its number. */
		List *captured = list_delete_last(list_copy(columns));

		query = (Query *) replace_rte_variables((Node *) query, index, 0, expand_whole_row,
												captured, NULL);
		subplan_make_entry(rt_fetch(index, query->rtable), columns, rows);
		*last = var_like(index, llast_node(Var, columns)->varattno - 1, llast(columns));
		return query;
	}

	entry = rt_fetch(index, query->rtable);
	entry->subquery = inner =
		replace_in(entry->subquery, list_copy_tail(path, 1), columns, rows, &below);
	inner->targetList =
		targets_append(list_truncate(inner->targetList, list_length(entry->eref->colnames)), below);
	llast_node(TargetEntry, inner->targetList)->resname = "row";
	entry->eref->colnames = lappend(entry->eref->colnames, makeString("row"));
	*last = var_like(index, list_length(inner->targetList) - 1, below);
	return query;
}

/*
 * SELECT expressions, and then the last of "columns", with the stream's FROM and WHERE, in which
 * the source is a relation of rows with those columns.
 */
Query *
source_replace(const Definition *definition, List *expressions, List *columns, double rows)
{
	Query *query = copyObject(definition->query);
	Var *last;

	query->targetList = targets_of(copyObject(expressions));
	query->groupClause = NIL;
	query->havingQual = NULL;
	query->hasAggs = false;
	query->hasTargetSRFs = expression_returns_set((Node *) expressions);
	query = replace_in(query, definition->source.path, columns, rows, &last);
	query->targetList = targets_append(query->targetList, last);
	return query;
}
