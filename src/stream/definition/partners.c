/*
 * partners.c
 *		Makes the queries that tell a row without a partner from one that is filtered out (rule 16).
 *
 * On the way from the top of FROM down to the source, each thing that is joined to it is an item. One
 * that reads a table and is inner-joined is a lookup in which a row needs a partner, unless that table is
 * joined on time. A condition that depends on such a lookup either joins or filters:
 *
 *	- EXISTS and IN always filter.
 *	- Any other condition in ON joins.
 *	- One in WHERE joins only if it ties a lookup that has no ON of its own to something else.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "stream/definition/definition.h"

/* The numbers of items. */
enum
{
	ITEM_SOURCE,
	ITEM_OUTER, /* whatever a LATERAL subquery around the source takes from outside */
	FIRST_ITEM
};

typedef struct Pruning
{
	PartnerTest test;
	List *followed; /* the OIDs of the tables that are joined on time */
	int items;
	Bitmapset *dependent; /* the lookups, and the items that cannot be evaluated without them */
	Bitmapset *loose;	  /* the lookups that have no ON */
	bool has_lookup;
	bool has_filter; /* on a dependent item */
} Pruning;

/* One of the queries on the source's path. */
typedef struct PathLevel
{
	Pruning *pruning;
	Query *query;
	List *path;
	int depth;
	int *item_of;  /* for each range table index */
	List *outputs; /* for each column of the subquery on the path, the items that it comes from */
} PathLevel;

static List *prune_query(Pruning *pruning, Query *query, List *path, int depth);

static Bitmapset *
items_of(const PathLevel *level, Node *expression)
{
	Node *whole = (Node *) list_make1(expression);
	Bitmapset *items = NULL;
	ListCell *lc;

	check_stack_depth();
	for (int up = 1; up <= level->depth; up++)
	{
		if (contain_vars_of_level(whole, up))
			items = bms_add_member(items, ITEM_OUTER);
	}
	foreach(lc, pull_vars_of_level(whole, 0))
	{
		const Var *column = lfirst_node(Var, lc);
		RangeTblEntry *entry = rt_fetch(column->varno, level->query->rtable);
		int place = column->varattno - 1;

		if (entry->rtekind == RTE_JOIN)
			items =
				bms_join(items, items_of(level, place >= 0 ? list_nth(entry->joinaliasvars, place)
														   : (Node *) entry->joinaliasvars));
		else if (column->varno == linitial_int(level->path) && entry->rtekind == RTE_SUBQUERY)
			items = bms_add_members(items, list_nth(level->outputs, place));
		else
			items = bms_add_member(items, level->item_of[column->varno]);
	}
	return items;
}

static bool
is_exists_or_in(Node *condition)
{
	if (is_notclause(condition))
		condition = (Node *) get_notclausearg(condition);
	return IsA(condition, SubLink) && (((SubLink *) condition)->subLinkType == EXISTS_SUBLINK ||
									   ((SubLink *) condition)->subLinkType == ANY_SUBLINK);
}

/* The parts of a condition that the test keeps. NULL if there are none. */
static Node *
prune_condition(const PathLevel *level, Node *condition, bool is_where)
{
	Pruning *pruning = level->pruning;
	Bitmapset *items;
	bool joins;

	check_stack_depth();
	if (condition == NULL)
		return NULL;
	if (is_andclause(condition))
	{
		Node *kept = NULL;
		ListCell *lc;

		foreach(lc, ((BoolExpr *) condition)->args)
			kept = make_and_qual(kept, prune_condition(level, lfirst(lc), is_where));
		return kept;
	}

	items = items_of(level, condition);
	if (!bms_overlap(items, pruning->dependent))
		return condition;
	joins = !is_exists_or_in(condition) &&
			(!is_where || (bms_overlap(items, pruning->loose) && bms_num_members(items) > 1));
	pruning->has_filter |= !joins;
	return joins && pruning->test == TEST_HAS_PARTNER ? condition : NULL;
}

/* Gives a part of FROM an item's number. Returns its expressions, and says if it is a lookup. */
static List *
number_item(PathLevel *level, Node *from, int item, bool *reads_table)
{
	RangeTblEntry *entry;
	List *tables;

	check_stack_depth();
	if (IsA(from, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) from;

		return list_make3(number_item(level, join->larg, item, reads_table),
						  number_item(level, join->rarg, item, reads_table), join->quals);
	}
	level->item_of[castNode(RangeTblRef, from)->rtindex] = item;
	entry = rt_fetch(((RangeTblRef *) from)->rtindex, level->query->rtable);
	tables = entry->rtekind == RTE_RELATION	  ? list_make1_oid(entry->relid)
			 : entry->rtekind == RTE_SUBQUERY ? tables_named_in_query(entry->subquery)
											  : NIL;
	*reads_table |=
		entry->rtekind == RTE_CTE ||
		(tables != NIL &&
		 list_length(list_difference_oid(tables, level->pruning->followed)) == list_length(tables));
	return list_make4(entry->subquery, entry->functions, entry->tablefunc, entry->values_lists);
}

/* The entries of what is left out stay in the range table. The planner must find no outer join there. */
static void
forget_joins(const PathLevel *level, const Node *from)
{
	const JoinExpr *join = (const JoinExpr *) from;

	check_stack_depth();
	if (!IsA(from, JoinExpr))
		return;
	rt_fetch(join->rtindex, level->query->rtable)->jointype = JOIN_INNER;
	forget_joins(level, join->larg);
	forget_joins(level, join->rarg);
}

/* "join" is NULL for a comma. Returns whether the test keeps the item. */
static bool
add_item(PathLevel *level, Node *from, const JoinExpr *join)
{
	Pruning *pruning = level->pruning;
	int item = pruning->items++;
	bool is_inner = join == NULL || join->jointype == JOIN_INNER;
	bool has_on = join != NULL && join->quals != NULL && !IsA(join->quals, Const);
	bool reads_table = false;
	List *expressions = number_item(level, from, item, &reads_table);
	Bitmapset *needs;

	if (!is_inner)
		expressions = lappend(expressions, join->quals);
	needs = bms_del_member(items_of(level, (Node *) expressions), item);

	if (is_inner && reads_table)
	{
		pruning->has_lookup = true;
		if (!has_on && bms_is_empty(needs))
			pruning->loose = bms_add_member(pruning->loose, item);
	}
	else if (!bms_overlap(needs, pruning->dependent))
		return true;
	pruning->dependent = bms_add_member(pruning->dependent, item);
	if (pruning->test == TEST_HAS_PARTNER)
		return true;
	forget_joins(level, from);
	if (join != NULL)
		rt_fetch(join->rtindex, level->query->rtable)->jointype = JOIN_INNER;
	return false;
}

static bool
has_source(const PathLevel *level, Node *from)
{
	check_stack_depth();
	if (IsA(from, JoinExpr))
		return has_source(level, ((JoinExpr *) from)->larg) ||
			   has_source(level, ((JoinExpr *) from)->rarg);
	return castNode(RangeTblRef, from)->rtindex == linitial_int(level->path);
}

/* For a part of FROM that has the source. Items are met from left to right, as LATERAL needs them. */
static Node *
prune_from(PathLevel *level, Node *from)
{
	check_stack_depth();
	if (IsA(from, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) from;
		bool is_left = has_source(level, join->larg);
		bool keeps = true;

		if (!is_left && join->jointype == JOIN_INNER)
			keeps = add_item(level, join->larg, join);
		if (is_left)
			join->larg = prune_from(level, join->larg);
		else
			join->rarg = prune_from(level, join->rarg);
		if (is_left || join->jointype != JOIN_INNER)
			keeps = add_item(level, is_left ? join->rarg : join->larg, join);

		if (join->jointype == JOIN_INNER)
			join->quals = prune_condition(level, join->quals, false);
		if (!keeps)
			return (Node *) makeFromExpr(list_make1(is_left ? join->larg : join->rarg),
										 join->jointype == JOIN_INNER ? join->quals : NULL);
	}
	else if (IsA(from, FromExpr))
	{
		FromExpr *list = (FromExpr *) from;
		ListCell *lc;

		foreach(lc, list->fromlist)
		{
			if (has_source(level, lfirst(lc)))
				lfirst(lc) = prune_from(level, lfirst(lc));
			else if (!add_item(level, lfirst(lc), NULL))
				list->fromlist = foreach_delete_current(list->fromlist, lc);
		}
		list->quals = prune_condition(level, list->quals, true);
	}
	else if (list_length(level->path) > 1)
		level->outputs = prune_query(
			level->pruning, rt_fetch(linitial_int(level->path), level->query->rtable)->subquery,
			list_copy_tail(level->path, 1), level->depth + 1);
	return from;
}

/* Returns the items that each of the query's columns comes from. */
static List *
prune_query(Pruning *pruning, Query *query, List *path, int depth)
{
	PathLevel level = {pruning, query, path, depth,
					   palloc0((list_length(query->rtable) + 1) * sizeof(int))};
	List *outputs = NIL;
	ListCell *lc;

	(void) prune_from(&level, (Node *) query->jointree);
	foreach(lc, query->targetList)
	{
		TargetEntry *target = lfirst(lc);
		Node *value = (Node *) target->expr;

		outputs = lappend(outputs, items_of(&level, value));
		if (pruning->test == TEST_NEEDS_PARTNER && bms_overlap(llast(outputs), pruning->dependent))
			target->expr =
				(Expr *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
	}
	return outputs;
}

/*
 * As source_replace without expressions, but it gives the rows that pass a test. NULL if the query has
 * no such lookup, or if TEST_HAS_PARTNER would give just what the query itself does.
 */
Query *
partners_query(const Definition *definition, PartnerTest test, List *columns, double rows)
{
	Pruning pruning = {.test = test,
					   .items = FIRST_ITEM,
					   .dependent = bms_make_singleton(ITEM_OUTER),
					   .loose = bms_make_singleton(ITEM_OUTER)};
	Definition pruned = *definition;
	ListCell *lc;

	foreach(lc, sources_joined_to(definition))
		pruning.followed = lappend_oid(pruning.followed, ((Definition *) lfirst(lc))->source.relid);
	pruned.query = copyObject(definition->query);
	pruned.query->targetList = NIL;
	(void) prune_query(&pruning, pruned.query, definition->source.path, 0);
	if (!pruning.has_lookup || (test == TEST_HAS_PARTNER && !pruning.has_filter))
		return NULL;
	return source_replace(&pruned, NIL, columns, rows);
}
