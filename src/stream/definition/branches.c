/*
 * branches.c
 *		Makes a query with UNION ALL in FROM into one query for each branch.
 *
 * Filters and joins distribute over UNION ALL. So the rows that come out of FROM and WHERE are those of all
 * the queries that have a single branch in its place, and each of these is a query with one source like any
 * other. Nothing above the UNION ALL changes, so they all share the window, the keys and the aggregates.
 *
 * That is done only for a UNION ALL that the time comes from. Any other is a lookup.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"

#include "stream/catalog/sources.h"
#include "stream/definition/definition.h"

/* The operands of a set operation, as Querys have them in their range table. */
static int
count_operands(const Node *operation)
{
	const SetOperationStmt *both = (const SetOperationStmt *) operation;

	check_stack_depth();
	if (IsA(operation, RangeTblRef))
		return 1;
	if (both->op != SETOP_UNION || !both->all)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot follow the rows of %s",
					   both->op == SETOP_UNION		 ? "UNION without ALL"
					   : both->op == SETOP_INTERSECT ? "INTERSECT"
													 : "EXCEPT"),
				errdetail("Whether one of them counts would depend on all the others."),
				both->op == SETOP_UNION
					? errhint("Use UNION ALL. To count each value once, use count(DISTINCT ...).")
					: errhint("Use UNION ALL, and tell the tables apart with FILTER and HAVING."));
	return count_operands(both->larg) + count_operands(both->rarg);
}

/*
 * The columns of the nth operand, as relation 1, with the casts that the operations above it would apply.
 * Sets "operand" to its entry.
 */
static List *
columns_of_operand(const Query *query, const Node *operation, int nth, RangeTblEntry **operand)
{
	const SetOperationStmt *both = (const SetOperationStmt *) operation;
	List *columns = NIL;
	ListCell *lc;
	int left;

	if (IsA(operation, RangeTblRef))
	{
		*operand = rt_fetch(((const RangeTblRef *) operation)->rtindex, query->rtable);
		foreach(lc, (*operand)->subquery->targetList)
		{
			if (!lfirst_node(TargetEntry, lc)->resjunk)
				columns = lappend(columns, makeVarFromTargetEntry(1, lfirst(lc)));
		}
		return columns;
	}

	left = count_operands(both->larg);
	columns = nth < left ? columns_of_operand(query, both->larg, nth, operand)
						 : columns_of_operand(query, both->rarg, nth - left, operand);
	foreach(lc, columns)
	{
		Oid type = list_nth_oid(both->colTypes, foreach_current_index(lc));
		Oid collation = list_nth_oid(both->colCollations, foreach_current_index(lc));
		Node *value = coerce_to_common_type(NULL, lfirst(lc), type, "UNION");

		if (exprCollation(value) != collation)
			value = applyRelabelType(value, type, exprTypmod(value), collation,
									 COERCE_IMPLICIT_CAST, -1, false);
		lfirst(lc) = value;
	}
	return columns;
}

/* Makes a set operation a plain SELECT from one of its operands. */
static void
keep_operand(Query *query, int nth)
{
	RangeTblRef *reference = makeNode(RangeTblRef);
	RangeTblEntry *operand;
	ListCell *lc;

	foreach(lc, columns_of_operand(query, query->setOperations, nth, &operand))
		list_nth_node(TargetEntry, query->targetList, foreach_current_index(lc))->expr = lfirst(lc);
	if (tables_named_in_query(operand->subquery) == NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("each branch of a stream's UNION ALL must read a table"),
				errhint("Put the fixed rows in a table, or add them in a view on the result."));
	reference->rtindex = 1;
	query->rtable = list_make1(operand);
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	query->setOperations = NULL;
}

static List *
add_branches(List *branches, Query *query, Expr *time)
{
	Query *merged = source_find_union(query, time);
	int count = merged != NULL ? count_operands(merged->setOperations) : 0;

	if (list_length(branches) + count > MAX_SOURCES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a stream cannot follow more than %d tables", MAX_SOURCES),
				errhint("Make tables that are alike partitions of one."));
	for (int nth = 0; nth < count; nth++)
	{
		Query *branch = copyObject(query);

		keep_operand(source_find_union(branch, time), nth);
		branches = add_branches(branches, branch, time);
	}
	return merged != NULL ? branches : lappend(branches, query);
}

/* Adds a source to a definition that is complete but for its sources. */
static Definition *
add_source(Definition *first, const Definition *model)
{
	Definition *source = palloc(sizeof(Definition));
	ListCell *lc;

	if (list_length(first->sources) == MAX_SOURCES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a stream cannot follow more than %d tables", MAX_SOURCES),
				errhint("Make tables that are alike partitions of one."));
	*source = *model;
	source->number = list_length(first->sources);
	first->sources = lappend(first->sources, source);
	foreach(lc, first->sources)
		((Definition *) lfirst(lc))->sources = first->sources;
	return source;
}

/* Makes a definition that of the first branch, and adds the others. "time" is as for source_find. */
void
sources_find_branches(Definition *definition, Expr *time)
{
	ListCell *lc;

	definition->sources = list_make1(definition);
	foreach(lc, add_branches(NIL, definition->whole_query, time))
	{
		Definition *branch =
			foreach_current_index(lc) == 0 ? definition : add_source(definition, definition);

		branch->query = lfirst(lc);
		branch->source = source_find(branch->query, time);
	}
}

/* Follows a table that a branch's query joins. "time" is in terms of that table's row, as relation 1. */
Definition *
sources_add_joined(Definition *branch, SourceRef table, Expr *time)
{
	Definition *joined = add_source(linitial(branch->sources), branch);

	joined->source = table;
	joined->joined_to = branch;
	joined->joined_time = time;
	return joined;
}
