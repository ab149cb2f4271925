/*
 * time_join_check.c
 *		Refuses what looks like a join on time, and could not be kept right as one.
 *
 * A lookup is read when the source's row comes. That is right if its rows are there by then, as a price is
 * from its start on. So a condition that asks for rows from after the source's time must not pass for a
 * lookup's, unless the user says so.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/definition/time_join.h"

#define AS_LOOKUP "To read the table as a lookup, write one of the comparisons as (...) IS TRUE."

/* Any time would do that is not at the start of a day or an hour, in any type. */
#define SAMPLE_TIME INT64CONST(1234567891)

/* Gives each time that is computed from a table's row a column of its own, after the real ones. */
typedef struct ComputedTimes
{
	const Definition *definition;
	const TableUse *use;
	List *expressions;
} ComputedTimes;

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

static bool
is_computed(const TimeCandidate *candidate)
{
	return candidate->column->varattno > MaxHeapAttributeNumber;
}

static List *
columns_in(const void *expression)
{
	return list_concat_unique(NIL, pull_var_clause((Node *) expression, 0));
}

/* Is it a time such as lower(period) or (body->>'at')::timestamptz? Of one time column, the bounds see through. */
static bool
is_computed_time(const ComputedTimes *times, Node *node)
{
	List *columns = columns_in(node);
	bool is_integer = time_is_integer(times->definition->shape->time_type);
	TimeType type;

	if (columns == NIL || !flat_reads_only(node, times->use->number) ||
		(list_length(columns) == 1 &&
		 time_type_lookup(getBaseType(exprType(linitial(columns))), &type) &&
		 time_is_integer(type) == is_integer))
		return false;
	return time_type_lookup(exprType(node), &type) &&
		   (is_integer ? time_is_integer(type) : is_timestamp_type(exprType(node)));
}

static Node *
name_computed_times(Node *node, ComputedTimes *times)
{
	int place = 0;

	if (node == NULL || IsA(node, List) || IsA(node, CaseWhen) || IsA(node, Var) ||
		!is_computed_time(times, node))
		return expression_tree_mutator(node, name_computed_times, times);
	times->expressions = list_append_unique(times->expressions, node);
	while (!equal(list_nth(times->expressions, place), node))
		place++;
	return (Node *) makeVar(times->use->number, (AttrNumber) (MaxHeapAttributeNumber + 1 + place),
							exprType(node), -1, InvalidOid, 0);
}

/* The table's columns that may be times, and then the times that the conditions compute from its row. */
static List *
find_all_candidates(const Definition *definition, const TableUse *use, List *joins)
{
	List *candidates = time_candidates_find(definition, use, joins);
	TableUse named = *use;
	ListCell *lc;

	named.conditions =
		(List *) name_computed_times((Node *) use->conditions, &(ComputedTimes){definition, use});
	foreach(lc, time_candidates_find(definition, &named, joins))
	{
		if (is_computed(lfirst(lc)))
			candidates = lappend(candidates, lfirst(lc));
	}
	return candidates;
}

/* A column that is called as the source's time is taken for the time of an event. */
static bool
has_name_of_time(const Definition *definition, const TableUse *use, const TimeCandidate *candidate)
{
	const Var *time = (Var *) column_bounds_strip(time_joins_own_time(definition));

	return IsA(time, Var) && !is_computed(candidate) &&
		   strcmp(get_attname(definition->source.relid, time->varattno, false),
				  column_name(use, candidate)) == 0;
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
		const Var *column = time_joins_equated_column(use, lfirst(lc), &other);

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
	if (has_upper(candidate) || !time_candidate_goes_with_time(definition, candidate) ||
		get_rel_relkind(use->table.relid) == RELKIND_VIEW)
		return false;
	return has_name_of_time(definition, use, candidate) ||
		   (!has_start(candidates, candidate) && !is_joined_by_unique_key(use));
}

static Node *
at_sample_time(Node *node, Node *time)
{
	if (node == NULL || !equal(node, time))
		return expression_tree_mutator(node, at_sample_time, time);
	return (Node *) makeConst(exprType(time), -1, InvalidOid, get_typlen(exprType(time)),
							  Int64GetDatum(SAMPLE_TIME), false, true);
}

/* Is a bound the source's time and some more? */
static bool
is_after_time(const Definition *definition, Expr *bound)
{
	Node *time = column_bounds_strip(time_joins_own_time(definition));
	Oid type = getBaseType(exprType(time));
	Node *sample;

	if (!is_timestamp_type(type) && type != INT4OID && type != INT8OID)
		return false;
	sample = at_sample_time((Node *) bound, time);
	if (contain_var_clause(sample))
		return false;
	sample = coerce_to_target_type(NULL, sample, exprType(sample), type == INT4OID ? INT8OID : type,
								   -1, COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
	sample = sample != NULL
				 ? estimate_expression_value(&(PlannerInfo){.glob = &(PlannerGlobal){0}}, sample)
				 : NULL;
	return sample != NULL && IsA(sample, Const) && !((Const *) sample)->constisnull &&
		   DatumGetInt64(((Const *) sample)->constvalue) > SAMPLE_TIME;
}

/* Does another column say that a row is still valid at the time by which this one must have started? */
static bool
has_end(List *candidates, const TimeCandidate *start)
{
	ListCell *lc;

	foreach(lc, candidates)
	{
		const TimeCandidate *end = lfirst(lc);

		if (end != start && has_lower(end) &&
			(end->bounds.lower == NULL || list_difference(columns_in(start->bounds.upper),
														  columns_in(end->bounds.lower)) == NIL))
			return true;
	}
	return false;
}

/*
 * "x.time <= source.time + '1 hour'" alone also asks for rows that may not have been written yet. So may
 * "x.time <= source.expires", unless it picks the one row that is valid at that other time.
 */
static bool
looks_ahead_without_start(const Definition *definition, const TableUse *use, List *candidates,
						  const TimeCandidate *candidate)
{
	Expr *time = time_joins_own_time(definition);
	Expr *upper = candidate->bounds.upper;

	if (time == NULL || upper == NULL)
		return false;
	if (list_difference(columns_in(upper), columns_in(time)) == NIL)
		return is_after_time(definition, upper);
	return (is_timestamp_type(candidate->column->vartype) ||
			has_name_of_time(definition, use, candidate)) &&
		   !has_end(candidates, candidate) && use->table.query->limitCount == NULL &&
		   !is_joined_by_unique_key(use);
}

/* Is one side a period of the table's row, and the other a period of the source's? */
static bool
are_periods(const Definition *definition, const TableUse *use, List *joined, List *source)
{
	Oid type = getBaseType(exprType(linitial(joined)));
	Oid other = getBaseType(exprType(linitial(source)));

	if (type_is_multirange(type))
		type = get_multirange_range(type);
	if (list_length(joined) == 1 &&
		(!type_is_range(type) || !(type_is_range(other) || type_is_multirange(other))))
		return false;
	if (!contain_var_clause((Node *) joined) || !flat_reads_only(joined, use->number) ||
		!contain_var_clause((Node *) source) || !flat_reads_only(source, FLAT_SOURCE))
		return false;
	if (type_is_range(type))
		type = get_range_subtype(type);
	return is_timestamp_type(type) ||
		   (type != DATEOID &&
			list_intersection(columns_in(source), columns_in(time_joins_own_time(definition))) !=
				NIL);
}

/* Does a condition ask for the rows whose periods meet the source's, or lie within it? */
static bool
asks_for_overlap(const Definition *definition, const TableUse *use, Node *condition)
{
	const char *name = "";
	List *arguments = NIL;
	List *left;
	List *right;
	ListCell *lc;

	check_stack_depth();
	foreach(lc, IsA(condition, BoolExpr) ? ((BoolExpr *) condition)->args : NIL)
	{
		if (asks_for_overlap(definition, use, lfirst(lc)))
			return true;
	}
	if (IsA(condition, OpExpr) && ((OpExpr *) condition)->opno < FirstGenbkiObjectId)
	{
		name = get_opname(((OpExpr *) condition)->opno);
		arguments = ((OpExpr *) condition)->args;
	}
	else if (IsA(condition, FuncExpr) && ((FuncExpr *) condition)->funcid < FirstGenbkiObjectId &&
			 strcmp(get_func_name(((FuncExpr *) condition)->funcid), "overlaps") == 0)
	{
		name = "&&";
		arguments = ((FuncExpr *) condition)->args;
	}
	left = list_copy_head(arguments, list_length(arguments) / 2);
	right = list_copy_tail(arguments, list_length(arguments) / 2);
	return ((strcmp(name, "&&") == 0 || strcmp(name, "<@") == 0) &&
			are_periods(definition, use, left, right)) ||
		   ((strcmp(name, "&&") == 0 || strcmp(name, "@>") == 0) &&
			are_periods(definition, use, right, left));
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
	if (time_joins_own_time(definition) == NULL)
		refuse_join(use, "The window's time does not follow from one row of the source alone.",
					"Give the window a time column of the source.");
	if (!time_candidate_has_streams_type(definition, candidate))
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

/* An integer that equals one of the source's is nearly always a key. */
static bool
equals_other_time(const Definition *definition, const TableUse *use, const TimeCandidate *candidate)
{
	ListCell *lc;

	foreach(lc, time_joins_own_time(definition) != NULL ? use->conditions : NIL)
	{
		Node *other;

		if (equal(time_joins_equated_column(use, lfirst(lc), &other), candidate->column) &&
			IsA(other, Var) && ((Var *) other)->varno == FLAT_SOURCE &&
			time_is_integer(candidate->type) && has_name_of_time(definition, use, candidate))
			return !is_joined_by_unique_key(use);
	}
	return false;
}

static void
refuse_one_side(const TableUse *use, const TimeCandidate *candidate, const char *detail)
{
	const char *name = column_name(use, candidate);

	refuse_join(
		use, psprintf("Column \"%s\" %s.", name, detail),
		psprintf("Bound it on both sides, as in \"%s\" BETWEEN source.ts AND source.ts + '1 hour'.",
				 name));
}

static void
check_candidate(const Definition *definition, const TableUse *use, List *candidates,
				const TimeCandidate *candidate)
{
	bool is_bounded = has_lower(candidate) && has_upper(candidate);
	bool lacks_end = !is_bounded && looks_ahead_without_end(definition, use, candidates, candidate);
	bool lacks_start =
		!is_bounded && looks_ahead_without_start(definition, use, candidates, candidate);

	if (is_computed(candidate) && (is_bounded || lacks_end || lacks_start))
		refuse_join(use, "Its time is computed from its row, and only a column can be followed.",
					"Keep that time in a column, which may be a generated one, and bound it on "
					"both sides.");
	if (is_bounded)
		refuse_bounded_column(definition, use, candidate);
	if (lacks_end)
		refuse_one_side(
			use, candidate,
			"has no upper bound, so a row of the source would never have all its partners");
	if (lacks_start)
		refuse_one_side(
			use, candidate,
			"may be later than the source's time, and has no lower bound by which to follow it");
	if (equals_other_time(definition, use, candidate))
		refuse_join(use,
					psprintf("Column \"%s\" is an integer, which may be a time or a key.",
							 column_name(use, candidate)),
					"To have the table followed, write the equality as BETWEEN x AND x.");
}

static void
check_lookup(const Definition *definition, const TableUse *use, List *joins)
{
	List *candidates = find_all_candidates(definition, use, joins);
	ListCell *lc;

	foreach(lc, candidates)
	{
		const TimeCandidate *candidate = lfirst(lc);
		bool may_be_time =
			!is_computed(candidate) && (definition->timing != TIMING_EVENT ||
										time_candidate_has_streams_type(definition, candidate));

		/* Where times are not integers, an integer is an amount or an id, unless it is made of the time. */
		if (may_be_time || !time_is_integer(candidate->type) ||
			time_candidate_goes_with_time(definition, candidate))
			check_candidate(definition, use, candidates, candidate);
	}
	if (asks_for_overlap(definition, use, (Node *) make_ands_explicit(use->conditions)))
		refuse_join(
			use, "A period that overlaps the source's may begin after the source's row has come.",
			"Keep its start in a column, and add a condition such as start BETWEEN "
			"source.ts - '1 day' AND source.ts + '1 hour', as wide as need be.");
}

static bool
has_sorted_subquery(const Definition *definition)
{
	const Query *query = definition->query;
	ListCell *lc;

	foreach(lc, list_delete_last(list_copy(definition->source.path)))
	{
		query = rt_fetch(lfirst_int(lc), query->rtable)->subquery;
		if (query->sortClause != NIL)
			return true;
	}
	return false;
}

/* Rows of one time leave in the order of their upper bounds. Only an ORDER BY promises the query another. */
static bool
reorders_sorted_ties(const Definition *definition, const TimeJoin *join)
{
	return spec_needs_arrival_order(definition->spec) && has_sorted_subquery(definition) &&
		   list_difference(columns_in(join->bounds.upper),
						   columns_in(time_joins_own_time(definition))) != NIL;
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
	if (reorders_sorted_ties(definition, join))
		refuse_join(&join->use,
					"Rows of one time would count in the order of their upper bounds, and not in "
					"that of the subquery's ORDER BY.",
					"Leave out the ORDER BY, or make the upper bound a fixed time after the "
					"source's.");
}

/* Refuses what looks like a join on time, and could not be kept right as one. */
void
time_joins_check(const Definition *definition)
{
	List *lookups = table_uses_find(definition);
	List *joins =
		time_joins_own_time(definition) != NULL ? time_joins_take(definition, &lookups) : NIL;
	ListCell *lc;

	foreach(lc, joins)
		check_join(definition, lfirst(lc));
	foreach(lc, lookups)
		check_lookup(definition, lfirst(lc), joins);
}
