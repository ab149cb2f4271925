/*
 * table_uses.c
 *		Finds each table that a stream's query reads, and the conditions that its rows must meet.
 *
 * A condition is handed down FROM to every table whose rows it can reject. That includes the optional
 * side of an outer join, where it is true only of a condition that rejects NULL too. So a reader must use
 * only comparisons of the table's own columns. Conditions are then made flat: see time_join.h.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/definition/time_join.h"
#include "support/nodes.h"

/* A condition as it was written. */
typedef struct WrittenCondition
{
	Node *condition;
	List *queries; /* the one that has it, and then those around that */
	Query *tested; /* if it is the test of an IN: the subquery whose columns its Params are */
} WrittenCondition;

typedef struct TableSearch
{
	List *entries;	  /* of the tables, in the order of their numbers */
	List *uses;		  /* TableUses, whose conditions are still WrittenCondition ones */
	List *queries_of; /* for each of those, the queries around it */
	List *queries;	  /* around the place that the search has come to */
} TableSearch;

typedef struct Flattening
{
	const List *entries;
	const List *branches; /* the queries around the table that the condition is wanted for */
	bool stays_in_branches;
	bool veils; /* what is chosen among several rows; otherwise that fails */
	List *queries;
	Query *tested;
	bool failed;
} Flattening;

static void search_query(TableSearch *search, Query *query, List *conditions);
static Node *flatten(Node *node, Flattening *flattening);

static Node *
flatten_within(Node *node, Flattening *outer, List *queries)
{
	Flattening inner = *outer;

	inner.queries = queries;
	inner.tested = NULL;
	node = flatten(node, &inner);
	outer->failed = inner.failed;
	return node;
}

/* Does a condition on a subquery's columns reject just the rows that those were computed from? */
static bool
is_transparent(const Query *query)
{
	return !query->hasWindowFuncs && !query->hasDistinctOn && query->groupingSets == NIL &&
		   query->limitCount == NULL && query->limitOffset == NULL;
}

/*
 * Marks a value that one of a table's rows has, but which is chosen among others, by min() or DISTINCT ON or
 * the like. A condition on it ties the table to the source, but rows that fail it still play a part.
 */
static Node *
veil(Node *value)
{
	CoalesceExpr *veiled = makeNode(CoalesceExpr);

	veiled->coalescetype = exprType(value);
	veiled->coalescecollid = exprCollation(value);
	veiled->args = list_make1(value);
	veiled->location = -1;
	return (Node *) veiled;
}

Node *
flat_unveil(Node *expression)
{
	while (IsA(expression, CoalesceExpr) && list_length(((CoalesceExpr *) expression)->args) == 1)
		expression = linitial(((CoalesceExpr *) expression)->args);
	return expression;
}

static bool
is_extreme(const Node *node)
{
	const Aggref *call = (const Aggref *) node;

	return IsA(node, Aggref) && call->aggfnoid < FirstGenbkiObjectId && call->agglevelsup == 0 &&
		   (strcmp(get_func_name(call->aggfnoid), "min") == 0 ||
			strcmp(get_func_name(call->aggfnoid), "max") == 0);
}

/* A column of a subquery. Of a set operation, it is that of the branch that has the table. */
static Node *
flatten_output(Query *query, AttrNumber column, Flattening *flattening, List *around)
{
	List *queries = lcons(query, list_copy(around));
	Node *value = NULL;
	ListCell *lc;

	if ((!is_transparent(query) && !flattening->veils) ||
		(flattening->stays_in_branches && !list_member_ptr(flattening->branches, query)))
	{
		flattening->failed = true;
		return NULL;
	}
	if (query->setOperations == NULL)
		value =
			flatten_within(compat_ungroup(query, get_tle_by_resno(query->targetList, column)->expr),
						   flattening, queries);
	foreach(lc, query->setOperations != NULL ? query->rtable : NIL)
	{
		Query *branch = lfirst_node(RangeTblEntry, lc)->subquery;

		if (list_member_ptr(flattening->branches, branch))
			value = flatten_output(branch, column, flattening, queries);
	}
	flattening->failed |= value == NULL;
	return flattening->failed || is_transparent(query) ? value : veil(value);
}

static Node *
flatten_column(const Var *column, Flattening *flattening)
{
	List *queries = list_copy_tail(flattening->queries, (int) column->varlevelsup);
	RangeTblEntry *entry = rt_fetch(column->varno, linitial_node(Query, queries)->rtable);
	ListCell *lc;

	if (entry->rtekind == RTE_JOIN)
		return flatten_within(list_nth(entry->joinaliasvars, column->varattno - 1), flattening,
							  queries);
	if (entry->rtekind == RTE_SUBQUERY)
		return flatten_output(entry->subquery, column->varattno, flattening, queries);
	if (entry->rtekind == RTE_FUNCTION && !flattening->stays_in_branches)
	{
		Node *call = linitial_node(RangeTblFunction, entry->functions)->funcexpr;

		if (column->varattno == 1 && exprType(call) == column->vartype)
			return flatten_within(call, flattening, queries);
	}
	foreach(lc, flattening->entries)
	{
		if (lfirst(lc) == entry)
			return (Node *) var_like(FLAT_SOURCE + foreach_current_index(lc), column->varattno - 1,
									 column);
	}
	flattening->failed = true;
	return NULL;
}

static Node *
flatten(Node *node, Flattening *flattening)
{
	if (node == NULL)
		return NULL;
	if (flattening->veils && is_extreme(node))
	{
		node =
			flatten((Node *) linitial_node(TargetEntry, ((Aggref *) node)->args)->expr, flattening);
		return flattening->failed ? node : veil(node);
	}
	flattening->failed |= IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
						  IsA(node, WindowFunc) ||
						  (IsA(node, Var) && ((Var *) node)->varattno <= 0);
	if (flattening->failed)
		return node;
	if (IsA(node, Var))
		return flatten_column((Var *) node, flattening);
	if (IsA(node, Param) && flattening->tested != NULL)
		return flatten_output(flattening->tested, (AttrNumber) ((Param *) node)->paramid,
							  flattening, flattening->queries);
	return expression_tree_mutator(node, flatten, flattening);
}

/* Leaves out those that cannot be made flat. */
static List *
flatten_all(const List *conditions, Flattening how)
{
	List *flat = NIL;
	ListCell *lc;

	foreach(lc, conditions)
	{
		const WrittenCondition *written = lfirst(lc);
		Flattening flattening = how;
		Node *condition;

		flattening.queries = written->queries;
		flattening.tested = written->tested;
		condition = flatten(written->condition, &flattening);
		if (!flattening.failed)
			flat = lappend(flat, condition);
	}
	return flat;
}

static List *
add_conjuncts(List *conditions, WrittenCondition written)
{
	WrittenCondition *copy;
	ListCell *lc;

	check_stack_depth();
	if (written.condition == NULL)
		return conditions;
	if (is_andclause(written.condition))
	{
		foreach(lc, ((BoolExpr *) written.condition)->args)
			conditions = add_conjuncts(
				conditions, (WrittenCondition){lfirst(lc), written.queries, written.tested});
		return conditions;
	}
	copy = palloc(sizeof(WrittenCondition));
	*copy = written;
	return lappend(conditions, copy);
}

static bool
search_expression(Node *node, TableSearch *search)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, search_expression, search);
	search_query(search, (Query *) node, NIL);
	return false;
}

/* Searches the subqueries of an ON or a WHERE, and returns the conditions that hold below it. */
static List *
search_condition(TableSearch *search, Node *condition, const List *above)
{
	List *own = add_conjuncts(NIL, (WrittenCondition){condition, search->queries});
	ListCell *lc;

	foreach(lc, own)
	{
		SubLink *in = (SubLink *) ((WrittenCondition *) lfirst(lc))->condition;

		if (IsA(in, SubLink) && in->subLinkType == ANY_SUBLINK)
		{
			Query *tested = castNode(Query, in->subselect);

			search_expression(in->testexpr, search);
			search_query(
				search, tested,
				add_conjuncts(NIL, (WrittenCondition){in->testexpr, search->queries, tested}));
		}
		else
			search_expression((Node *) in, search);
	}
	return list_concat(own, above);
}

static void
add_use(TableSearch *search, RangeTblEntry *entry, List *conditions)
{
	TableUse *use = palloc0(sizeof(TableUse));
	ListCell *lc;

	search->entries = list_append_unique_ptr(search->entries, entry);
	use->table =
		(SourceRef){.relid = entry->relid, .query = linitial(search->queries), .entry = entry};
	use->number = entry == linitial(search->entries)
					  ? FLAT_SOURCE
					  : FLAT_SOURCE + list_length(search->entries) - 1;
	use->conditions = conditions;
	foreach(lc, search->queries)
		use->is_grouped |=
			lfirst(lc) != llast(search->queries) && (lfirst_node(Query, lc)->groupClause != NIL ||
													 lfirst_node(Query, lc)->distinctClause != NIL);
	search->uses = lappend(search->uses, use);
	search->queries_of = lappend(search->queries_of, search->queries);
}

static void
search_from(TableSearch *search, Node *from, List *conditions)
{
	ListCell *lc;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
	{
		RangeTblEntry *entry = rt_fetch(((RangeTblRef *) from)->rtindex,
										linitial_node(Query, search->queries)->rtable);

		if (entry->rtekind == RTE_RELATION)
			add_use(search, entry, conditions);
		else if (entry->rtekind == RTE_SUBQUERY)
			search_query(search, entry->subquery, conditions);
		else
			search_expression(
				(Node *) list_make3(entry->functions, entry->tablefunc, entry->values_lists),
				search);
	}
	else if (IsA(from, SetOperationStmt))
	{
		search_from(search, ((SetOperationStmt *) from)->larg, conditions);
		search_from(search, ((SetOperationStmt *) from)->rarg, conditions);
	}
	else if (IsA(from, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) from;
		List *with_on = search_condition(search, join->quals, conditions);
		bool is_inner = join->jointype == JOIN_INNER;

		search_from(search, join->larg,
					is_inner || join->jointype == JOIN_RIGHT ? with_on : conditions);
		search_from(search, join->rarg,
					is_inner || join->jointype == JOIN_LEFT ? with_on : conditions);
	}
	else
	{
		conditions = search_condition(search, castNode(FromExpr, from)->quals, conditions);
		foreach(lc, ((FromExpr *) from)->fromlist)
			search_from(search, lfirst(lc), conditions);
	}
}

static void
search_query(TableSearch *search, Query *query, List *conditions)
{
	List *around = search->queries;

	search->queries = lcons(query, list_copy(around));
	search_from(search,
				query->setOperations != NULL ? query->setOperations : (Node *) query->jointree,
				conditions);
	search_expression((Node *) list_make2(query->targetList, query->havingQual), search);
	search->queries = around;
}

/* The source is among them. */
static List *
find_all_uses(const Definition *definition)
{
	TableSearch search = {.entries = list_make1(definition->source.entry)};
	ListCell *lc;
	ListCell *queries;

	search_query(&search, definition->query, NIL);
	forboth(lc, search.uses, queries, search.queries_of)
	{
		TableUse *use = lfirst(lc);

		use->conditions = flatten_all(use->conditions, (Flattening){search.entries, lfirst(queries),
																	use->number == FLAT_SOURCE,
																	use->number != FLAT_SOURCE});
	}
	return search.uses;
}

/* TableUses, in an order that depends on the query alone. */
List *
table_uses_find(const Definition *definition)
{
	List *uses = find_all_uses(definition);
	ListCell *lc;

	foreach(lc, uses)
	{
		if (((TableUse *) lfirst(lc))->number == FLAT_SOURCE)
			uses = foreach_delete_current(uses, lc);
	}
	return uses;
}

/* For an expression of the query's top level. NULL if it cannot be made flat. */
Node *
table_uses_flatten(const Definition *definition, Expr *expression)
{
	TableSearch search = {.entries = list_make1(definition->source.entry)};
	Flattening flattening = {.queries = list_make1(definition->query)};
	Node *flat;

	search_query(&search, definition->query, NIL);
	flattening.entries = search.entries;
	flat = flatten((Node *) expression, &flattening);
	return flattening.failed ? NULL : flat;
}

/* The conditions that reject a source row whatever it is joined to, and whenever that is. */
List *
table_uses_source_filter(const Definition *definition)
{
	List *filter = NIL;
	ListCell *lc;
	ListCell *condition;

	foreach(lc, find_all_uses(definition))
	{
		const TableUse *use = lfirst(lc);

		foreach(condition, use->number == FLAT_SOURCE ? use->conditions : NIL)
		{
			if (flat_reads_only(lfirst(condition), FLAT_SOURCE) &&
				flat_is_repeatable(lfirst(condition)))
				filter = lappend(filter, lfirst(condition));
		}
	}
	return filter;
}

/* Does it read that table, and no other? */
bool
flat_reads_only(const void *expression, int number)
{
	List *columns = pull_var_clause((Node *) expression, 0);
	ListCell *lc;

	foreach(lc, columns)
	{
		if (lfirst_node(Var, lc)->varno != number)
			return false;
	}
	return columns != NIL;
}

static bool
is_calendar_type(Oid type)
{
	return TypeCategory(type) == TYPCATEGORY_DATETIME || TypeCategory(type) == TYPCATEGORY_TIMESPAN;
}

/* The server's arithmetic on times is stable only as it goes by TimeZone, which a stream fixes. */
static bool
may_change(Oid function, void *context)
{
	Oid *arguments;
	int count;
	Oid result = get_func_signature(function, &arguments, &count);

	if (func_volatile(function) == PROVOLATILE_IMMUTABLE || window_kind_of(function) != NULL)
		return false;
	return function >= FirstGenbkiObjectId || count == 0 || function == F_AGE_TIMESTAMP ||
		   function == F_AGE_TIMESTAMPTZ ||
		   !(is_calendar_type(result) || is_calendar_type(arguments[0]) ||
			 is_calendar_type(arguments[count - 1]));
}

static bool
has_changing_part(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, SQLValueFunction) || check_functions_in_node(node, may_change, NULL) ||
		   expression_tree_walker(node, has_changing_part, NULL);
}

/* Does it have one value for a row, and the same in every pass? */
bool
flat_is_repeatable(const void *expression)
{
	return !expression_returns_set((Node *) expression) &&
		   !has_changing_part((Node *) expression, NULL);
}
