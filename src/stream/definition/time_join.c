/*
 * time_join.c
 *		Tells the tables that are joined on time from the lookups.
 *
 * A table is joined on time if the source's row bounds one of its columns on both sides. A price list is
 * not: there the source's time lies between two columns, each of which is bounded on one side.
 *
 * Every pass asks again, so the answer depends on the query alone. What else bears on a join is looked
 * at once, by time_joins_check.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/definition/time_join.h"
#include "support/nodes.h"

#define AS_LOOKUP "To read the table as a lookup, write one of the comparisons as (...) IS TRUE."

/* A column that might be the time of a join, with what the conditions say about it. */
typedef struct TimeCandidate
{
	Var *column;
	TimeType type;
	ColumnBounds bounds;
} TimeCandidate;

static Expr *
own_time(const Definition *definition)
{
	return definition->timing == TIMING_EVENT
			   ? source_resolve(definition, definition->spec->call.time)
			   : NULL;
}

static List *
find_candidates(const Definition *definition, const TableUse *use, List *joins)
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
			column_bounds_find(column, use->conditions, own_time(definition), joins);
		candidates = lappend(candidates, candidate);
	}
	return candidates;
}

static bool
has_lower(const TimeCandidate *candidate)
{
	return candidate->bounds.lower != NULL || candidate->bounds.has_obscure_lower;
}

static bool
has_upper(const TimeCandidate *candidate)
{
	return candidate->bounds.upper != NULL || candidate->bounds.has_obscure_upper;
}

static bool
is_solved(const TimeCandidate *candidate)
{
	return candidate->bounds.lower != NULL && candidate->bounds.upper != NULL;
}

static bool
has_streams_type(const Definition *definition, const TimeCandidate *candidate)
{
	return time_of_bounds(candidate->type) == time_of_bounds(definition->shape->time_type);
}

static bool
is_bounded_by_time(const Definition *definition, const TimeCandidate *candidate)
{
	Node *bounds = (Node *) list_make2(candidate->bounds.lower, candidate->bounds.upper);

	return list_intersection(pull_var_clause(bounds, 0),
							 pull_var_clause((Node *) own_time(definition), 0)) != NIL;
}

/* NULL unless the condition equates a column of the table with something else. */
static Var *
equated_column(const TableUse *use, Node *condition, Node **other)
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
		Var *column = equated_column(use, lfirst(lc), &other);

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

	foreach(lc, find_candidates(definition, use, joins))
	{
		const TimeCandidate *candidate = lfirst(lc);

		if (is_solved(candidate) && has_streams_type(definition, candidate) &&
			(best == NULL ||
			 (!is_bounded_by_time(definition, best) && is_bounded_by_time(definition, candidate))))
			best = candidate;
	}
	return best != NULL ? make_join(use, best) : NULL;
}

/* Moves the joins out of a list of TableUses. One may be bounded by way of another. */
static List *
take_joins(const Definition *definition, List **uses)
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
		List *uses = own_time(branch) != NULL ? table_uses_find(branch) : NIL;
		List *joins = take_joins(branch, &uses);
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

static void
refuse_join(const TableUse *use, const char *detail, const char *hint)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("a stream cannot join \"%s\" on time in this way", get_rel_name(use->table.relid)),
		errdetail_internal("%s", detail), errhint("%s " AS_LOOKUP, hint));
}

static const char *
column_name(const TableUse *use, const TimeCandidate *candidate)
{
	return get_attname(use->table.relid, candidate->column->varattno, false);
}

/* Do the equalities find at most one row? */
static bool
is_joined_by_unique_key(const TableUse *use)
{
	Relation table = table_open(use->table.relid, AccessShareLock);
	List *equated = NIL;
	bool found = false;
	ListCell *lc;

	foreach(lc, use->conditions)
	{
		Node *other;
		const Var *column = equated_column(use, lfirst(lc), &other);

		if (column != NULL)
			equated = lappend_int(equated, column->varattno);
	}
	foreach(lc, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);
		bool is_covered = index->rd_index->indisunique;

		for (int i = 0; i < index->rd_index->indnkeyatts; i++)
			is_covered &= list_member_int(equated, index->rd_index->indkey.values[i]);
		found |= is_covered;
		index_close(index, AccessShareLock);
	}
	table_close(table, AccessShareLock);
	return found;
}

/* Is a row tied to the source's by a condition other than these bounds, as a price is by its start? */
static bool
has_start(List *candidates, const TimeCandidate *end)
{
	ListCell *lc;

	foreach(lc, candidates)
	{
		if (lfirst(lc) != end && has_upper(lfirst(lc)) &&
			time_is_integer(((TimeCandidate *) lfirst(lc))->type) == time_is_integer(end->type))
			return true;
	}
	return false;
}

/*
 * "x.time > source.time" alone asks for rows that may not have been written yet, unless that column says
 * until when a row is valid. Such a row has a start too, or is the only one of its key.
 */
static bool
looks_ahead_without_end(const Definition *definition, const TableUse *use, List *candidates,
						const TimeCandidate *candidate)
{
	const Var *time =
		own_time(definition) != NULL ? (Var *) column_bounds_strip(own_time(definition)) : NULL;

	if (time == NULL || has_upper(candidate) || !is_bounded_by_time(definition, candidate) ||
		get_rel_relkind(use->table.relid) == RELKIND_VIEW)
		return false;
	if (IsA(time, Var) && strcmp(get_attname(definition->source.relid, time->varattno, false),
								 column_name(use, candidate)) == 0)
		return true;
	return !has_start(candidates, candidate) && !is_joined_by_unique_key(use);
}

/* For a column that is bounded on both sides, in a table that is left a lookup. */
static void
refuse_bounded_column(const Definition *definition, const TableUse *use,
					  const TimeCandidate *candidate)
{
	const char *name = column_name(use, candidate);

	if (definition->timing != TIMING_EVENT)
		refuse_join(use,
					"The stream has no event time, so its rows cannot wait for their partners.",
					"Give the window a time column of the source.");
	if (own_time(definition) == NULL)
		refuse_join(use, "The window's time does not follow from one row of the source alone.",
					"Give the window a time column of the source.");
	if (!has_streams_type(definition, candidate))
		refuse_join(use,
					psprintf("Column \"%s\" has type %s, and the window's time is a %s.", name,
							 format_type_be(candidate->column->vartype),
							 format_type_be(time_bound_type(definition->shape->time_type))),
					"Cast the window's time to the column's type, or store both in one type.");
	refuse_join(
		use,
		psprintf(
			"The bounds of column \"%s\" cannot be computed from a row of the source alone, with the same result in every pass.",
			name),
		psprintf(
			"Add a condition such as \"%s\" BETWEEN source.ts AND source.ts + '1 hour', as wide as need be.",
			name));
}

static void
check_lookup(const Definition *definition, const TableUse *use, List *joins)
{
	List *candidates = find_candidates(definition, use, joins);
	ListCell *lc;

	foreach(lc, candidates)
	{
		const TimeCandidate *candidate = lfirst(lc);

		/* Where times are not integers, an integer is an amount or an id, unless it is made of the time. */
		if (time_is_integer(candidate->type) && definition->timing == TIMING_EVENT &&
			!has_streams_type(definition, candidate) && !is_bounded_by_time(definition, candidate))
			continue;
		if (has_lower(candidate) && has_upper(candidate))
			refuse_bounded_column(definition, use, candidate);
		if (looks_ahead_without_end(definition, use, candidates, candidate))
			refuse_join(
				use,
				psprintf(
					"Column \"%s\" has no upper bound, so a row of the source would never have all its partners.",
					column_name(use, candidate)),
				psprintf(
					"Bound it on both sides, as in \"%s\" BETWEEN source.ts AND source.ts + '1 hour'.",
					column_name(use, candidate)));
	}
}

static void
check_join(const Definition *definition, const TimeJoin *join)
{
	char kind = get_rel_relkind(join->use.table.relid);

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
		refuse_join(&join->use, "Only a plain or a partitioned table can be followed.",
					"Join the table itself.");
	if (catalog_read_definition(definition->source.relid, NULL) != NULL ||
		catalog_read_definition(join->use.table.relid, NULL) != NULL)
		refuse_join(&join->use, "One of the two tables is the result of a stream.",
					"Join them in a view, or join the tables that the results are made from.");
}

/* Refuses what looks like a join on time, and could not be kept right as one. */
void
time_joins_check(const Definition *definition)
{
	List *lookups = table_uses_find(definition);
	List *joins = own_time(definition) != NULL ? take_joins(definition, &lookups) : NIL;
	ListCell *lc;

	foreach(lc, joins)
		check_join(definition, lfirst(lc));
	foreach(lc, lookups)
		check_lookup(definition, lfirst(lc), joins);
}
