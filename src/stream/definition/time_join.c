/*
 * time_join.c
 *		Tells the tables that are joined on time from the lookups.
 *
 * A table is joined on time if the source's row bounds one of its columns on both sides. A price list is
 * not: there the source's time lies between two columns, each of which is bounded on one side.
 *
 * Every pass asks again, so the answer depends on the query alone. What else bears on a join is looked
 * at once, in time_join_check.c.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "stream/definition/time_join.h"
#include "support/nodes.h"

Expr *
time_joins_own_time(const Definition *definition)
{
	return definition->timing == TIMING_EVENT
			   ? source_resolve(definition, definition->spec->call.time)
			   : NULL;
}

List *
time_candidates_find(const Definition *definition, const TableUse *use, List *joins)
{
	List *candidates = NIL;
	ListCell *lc;

	foreach(lc, list_concat_unique(NIL, pull_var_clause((Node *) use->conditions, 0)))
	{
		Var *column = lfirst(lc);
		TimeCandidate *candidate = palloc(sizeof(TimeCandidate));

		if (column->varno != use->number || !time_type_lookup(column->vartype, &candidate->type))
			continue;
		candidate->column = column;
		candidate->bounds =
			column_bounds_find(column, use->conditions, time_joins_own_time(definition), joins);
		candidates = lappend(candidates, candidate);
	}
	return candidates;
}

static bool
is_solved(const TimeCandidate *candidate)
{
	return candidate->bounds.lower != NULL && candidate->bounds.upper != NULL;
}

bool
time_candidate_has_streams_type(const Definition *definition, const TimeCandidate *candidate)
{
	return time_of_bounds(candidate->type) == time_of_bounds(definition->shape->time_type);
}

bool
time_candidate_goes_with_time(const Definition *definition, const TimeCandidate *candidate)
{
	Node *bounds = (Node *) list_make2(candidate->bounds.lower, candidate->bounds.upper);

	return list_intersection(pull_var_clause(bounds, 0),
							 pull_var_clause((Node *) time_joins_own_time(definition), 0)) != NIL;
}

/* NULL unless the condition equates a column of the table with something else. */
Var *
time_joins_equated_column(const TableUse *use, Node *condition, Node **other)
{
	const OpExpr *call = (OpExpr *) condition;

	if (!is_opclause(condition) || list_length(call->args) != 2 ||
		!op_mergejoinable(call->opno, exprType(linitial(call->args))))
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		Var *column = (Var *) column_bounds_strip(list_nth(call->args, side));

		*other = column_bounds_strip(list_nth(call->args, 1 - side));
		if (IsA(column, Var) && column->varno == use->number)
			return column;
	}
	return NULL;
}

/* Does it compare a column with constants, so that it rejects NULL and cannot fail? */
static bool
is_plain_filter(const TableUse *use, Node *condition)
{
	const ScalarArrayOpExpr *among = (ScalarArrayOpExpr *) condition;
	List *arguments = is_opclause(condition) ? ((OpExpr *) condition)->args : NIL;
	Oid function = is_opclause(condition) ? get_opcode(((OpExpr *) condition)->opno) : InvalidOid;

	if (IsA(condition, ScalarArrayOpExpr) && among->useOr)
	{
		arguments = among->args;
		function = get_opcode(among->opno);
	}
	return list_length(arguments) == 2 && flat_reads_only(condition, use->number) &&
		   IsA(strip_implicit_coercions(linitial(arguments)), Var) &&
		   IsA(eval_const_expressions(NULL, lsecond(arguments)), Const) && func_strict(function) &&
		   func_volatile(function) == PROVOLATILE_IMMUTABLE &&
		   (get_func_leakproof(function) || type_is_enum(exprType(linitial(arguments))));
}

static TimeJoin *
make_join(const TableUse *use, const TimeCandidate *time)
{
	TimeJoin *join = palloc(sizeof(TimeJoin));
	ListCell *lc;

	*join = (TimeJoin){*use, time->column, time->type, time->bounds};
	foreach(lc, use->conditions)
	{
		Node *other;
		Var *column = time_joins_equated_column(use, lfirst(lc), &other);

		if (column != NULL && IsA(other, Var) && ((Var *) other)->varno == FLAT_SOURCE)
		{
			JoinKey *key = palloc(sizeof(JoinKey));

			*key = (JoinKey){column, (Var *) other, lfirst(lc)};
			join->keys = lappend(join->keys, key);
		}
		else if (is_plain_filter(use, lfirst(lc)))
			join->filter = lappend(join->filter, lfirst(lc));
	}
	return join;
}

/* NULL if the table is a lookup. Of several columns, one that goes with the source's time is preferred. */
static TimeJoin *
find_join(const Definition *definition, const TableUse *use, List *joins)
{
	const TimeCandidate *best = NULL;
	ListCell *lc;

	foreach(lc, time_candidates_find(definition, use, joins))
	{
		const TimeCandidate *candidate = lfirst(lc);

		if (is_solved(candidate) && time_candidate_has_streams_type(definition, candidate) &&
			(best == NULL || (!time_candidate_goes_with_time(definition, best) &&
							  time_candidate_goes_with_time(definition, candidate))))
			best = candidate;
	}
	return best != NULL ? make_join(use, best) : NULL;
}

/* Moves the joins out of a list of TableUses. One may be bounded by way of another. */
List *
time_joins_take(const Definition *definition, List **uses)
{
	List *joins = NIL;
	int before;
	ListCell *lc;

	do
	{
		before = list_length(joins);
		foreach(lc, *uses)
		{
			TimeJoin *join = find_join(definition, lfirst(lc), joins);

			if (join == NULL)
				continue;
			joins = lappend(joins, join);
			*uses = foreach_delete_current(*uses, lc);
		}
	} while (list_length(joins) > before);
	return joins;
}

/* Gives each branch its joins, and makes their tables sources. It refuses nothing. */
void
time_joins_add(Definition *definition)
{
	for (int i = 0, count = list_length(definition->sources); i < count; i++)
	{
		Definition *branch = sources_nth(definition, i);
		List *uses = time_joins_own_time(branch) != NULL ? table_uses_find(branch) : NIL;
		List *joins = time_joins_take(branch, &uses);
		ListCell *lc;

		foreach(lc, joins)
		{
			TimeJoin *join = lfirst(lc);
			Var *time = var_like(1, join->time->varattno - 1, join->time);

			join->source = sources_add_joined(branch, join->use.table, (Expr *) time)->number;
		}
		branch->joins = joins;
	}
}

/* The join by which a table is a source. */
const TimeJoin *
time_joins_of(const Definition *joined)
{
	const List *joins = joined->joined_to->joins;

	return list_nth(joins, joined->number - ((const TimeJoin *) linitial(joins))->source);
}

typedef struct JoinResolving
{
	const TimeJoin *join;
	bool failed;
} JoinResolving;

static Node *
over_joined_row(Node *node, JoinResolving *resolving)
{
	Var *column = (Var *) node;
	ListCell *lc;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, over_joined_row, resolving);
	foreach(lc, resolving->join->keys)
	{
		if (equal(((JoinKey *) lfirst(lc))->source, node))
			column = ((JoinKey *) lfirst(lc))->joined;
	}
	resolving->failed |= column->varno != resolving->join->use.number;
	node = coerce_to_target_type(NULL, (Node *) var_like(1, column->varattno - 1, column),
								 column->vartype, exprType(node), -1, COERCION_ASSIGNMENT,
								 COERCE_IMPLICIT_CAST, -1);
	resolving->failed |= node == NULL;
	return node;
}

/*
 * As source_resolve, for a joined table. A column of the source becomes the one that the join equates with
 * it. NULL if the expression needs any other.
 */
Expr *
time_joins_resolve(const Definition *joined, Expr *expression)
{
	JoinResolving resolving = {time_joins_of(joined)};
	Node *resolved = over_joined_row(table_uses_flatten(joined->joined_to, expression), &resolving);

	return resolving.failed ? NULL : (Expr *) resolved;
}
