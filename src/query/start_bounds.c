/*
 * start_bounds.c
 *		Turns a condition on a result's windows into bounds on their starts.
 *
 * From "during && r" it follows that
 *
 *		lower(during) BETWEEN lower(r) - limit AND upper(r)  OR  is_long(during, limit) AND during && r
 *
 * which the table's indexes can serve: see start_index.c. The query keeps its own conditions, so these need
 * only let through all that those do.
 *
 * None of them can fail or have an effect for any row, so they also reach an index under row security. The
 * server does not know that of lower(), nor of comparing two types of time, and keeps the query's own bounds
 * away from the index there.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "query/start_index.h"
#include "support/nodes.h"

/* What follows from a query's conditions. */
typedef struct StartBounds
{
	WindowColumn column;
	List *of_all;
	List *of_short;
	List *of_long;
} StartBounds;

static set_rel_pathlist_hook_type previous_hook;
static ResultTest is_result;

static Expr *
call_of(Oid function, Oid type, List *arguments)
{
	return (Expr *) makeFuncExpr(function, type, arguments, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Expr *
constant_of(Oid type, int64 value)
{
	return (Expr *) makeConst(type, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

static Expr *
test_of(Oid operator_id, void *left, void *right)
{
	return make_opclause(operator_id, BOOLOID, false, left, right, InvalidOid, InvalidOid);
}

static Oid
family_of(const void *value)
{
	return lookup_type_cache(exprType(value), TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

static Expr *
comparison_of(void *left, int16 strategy, void *right)
{
	const TypeCacheEntry *type = lookup_type_cache(exprType(left), TYPECACHE_BTREE_OPFAMILY);

	return test_of(
		get_opfamily_member(type->btree_opf, type->btree_opintype, type->btree_opintype, strategy),
		left, right);
}

static Expr *
earlier(Expr *time, int64 length)
{
	return call_of(internal_function("earlier"), exprType((Node *) time),
				   list_make2(time, constant_of(INT8OID, length)));
}

static Expr *
if_null(Expr *time, int64 instead)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->coalescetype = exprType((Node *) time);
	choice->args = list_make2(time, constant_of(choice->coalescetype, instead));
	choice->location = -1;
	return (Expr *) choice;
}

/* The range from a time on. It sorts after all others that start there. */
static Expr *
onward(const WindowColumn *column, Expr *time)
{
	Oid constructor = column->type == TIME_TIMESTAMPTZ ? F_TSTZRANGE_TIMESTAMPTZ_TIMESTAMPTZ
					  : column->type == TIME_TIMESTAMP ? F_TSRANGE_TIMESTAMP_TIMESTAMP
													   : F_INT8RANGE_INT8_INT8;

	return call_of(constructor, column->window->vartype,
				   list_make2(time, makeNullConst(exprType((Node *) time), -1, InvalidOid)));
}

/*
 * A short window starts at most so long before a time. Here and below, a NULL time is no bound, and the
 * bound on the window itself is for the index that begins with the keys.
 */
static void
start_after(StartBounds *bounds, Expr *time, int64 length)
{
	const WindowColumn *column = &bounds->column;
	Expr *before = earlier(time, time_add(length, 1));

	bounds->of_short = list_concat(
		bounds->of_short,
		list_make2(comparison_of(column->start, BTGreaterStrategyNumber, if_null(before, TIME_MIN)),
				   comparison_of(column->window, BTGreaterStrategyNumber, onward(column, before))));
}

static void
start_by(StartBounds *bounds, Expr *time)
{
	const WindowColumn *column = &bounds->column;
	Expr *last = if_null(time, TIME_MAX);

	bounds->of_short = list_concat(
		bounds->of_short,
		list_make2(comparison_of(column->start, BTLessEqualStrategyNumber, last),
				   comparison_of(column->window, BTLessStrategyNumber, onward(column, last))));
}

/* "window operator value" */
static void
read_overlap(StartBounds *bounds, Oid operator_id, Expr *value)
{
	Oid type = time_bound_type(bounds->column.type);
	bool is_time = operator_id == OID_RANGE_CONTAINS_ELEM_OP;

	if (!is_time && operator_id != OID_RANGE_OVERLAP_OP && operator_id != OID_RANGE_CONTAINS_OP &&
		operator_id != OID_RANGE_CONTAINED_OP)
		return;
	if (is_time)
		value = (Expr *) coerce_to_specific_type(NULL, (Node *) value, type, "@>");
	start_after(bounds, is_time ? value : call_of(F_LOWER_ANYRANGE, type, list_make1(value)),
				bounds->column.longest);
	start_by(bounds, is_time ? value : call_of(F_UPPER_ANYRANGE, type, list_make1(value)));
	bounds->of_long = lappend(bounds->of_long, test_of(operator_id, bounds->column.window, value));
}

/* "lower(window) operator value", or the same of upper() */
static void
read_bound(StartBounds *bounds, bool is_end, Oid operator_id, Expr *value)
{
	const WindowColumn *column = &bounds->column;
	Oid type = time_bound_type(column->type);
	Oid given = exprType((Node *) value);
	int strategy = get_op_opfamily_strategy(operator_id, family_of(column->start));

	/* The server compares these two as instants. As local times, they may be in the other order. */
	int64 slack = type == TIMESTAMPOID && given == TIMESTAMPTZOID ? USECS_PER_DAY : 0;
	Expr *time =
		strategy == InvalidStrategy
			? NULL
			: (Expr *) coerce_to_target_type(NULL, (Node *) value, given, type, -1,
											 COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

	if (time == NULL)
		return;
	if (!is_end && slack == 0)
		bounds->of_all =
			lappend(bounds->of_all, comparison_of(column->start, (int16) strategy, time));
	if (strategy <= BTEqualStrategyNumber && slack == 0)
		start_by(bounds, time);
	if (strategy >= BTEqualStrategyNumber)
	{
		start_after(bounds, time, time_add(is_end ? column->longest : 0, slack));
		bounds->of_long =
			lappend(bounds->of_long, test_of(OID_RANGE_OVERLAP_OP, column->window,
											 onward(column, earlier(time, slack + 1))));
	}
}

static void
read_comparison(StartBounds *bounds, Node *left, Oid operator_id, Node *value)
{
	const FuncExpr *call = (FuncExpr *) left;

	if (!is_pseudo_constant_clause(value) || contain_subplans(value))
		return;
	if (equal(left, bounds->column.window))
		read_overlap(bounds, operator_id, (Expr *) value);
	else if (IsA(call, FuncExpr) &&
			 (call->funcid == F_LOWER_ANYRANGE || call->funcid == F_UPPER_ANYRANGE) &&
			 equal(linitial(call->args), bounds->column.window))
		read_bound(bounds, call->funcid == F_UPPER_ANYRANGE, operator_id, (Expr *) value);
}

/* "time" is a timestamp or a timestamptz. */
static Expr *
plus_day(Expr *time, int sign)
{
	Oid type = exprType((Node *) time);
	Interval *day = palloc0(sizeof(Interval));

	day->time = sign * USECS_PER_DAY;
	return call_of(type == TIMESTAMPOID ? F_TIMESTAMP_PL_INTERVAL : F_TIMESTAMPTZ_PL_INTERVAL, type,
				   list_make2(time, makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
											  IntervalPGetDatum(day), false, false)));
}

static Expr *
converted_bound(Node *column, int strategy, Expr *time)
{
	return comparison_of(column, (int16) strategy,
						 coerce_to_specific_type(NULL, (Node *) time, exprType(column), "a bound"));
}

static bool
is_on_calendar(Oid type)
{
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* What follows from "column operator value" for two types of time, as in day >= current_date - 7. */
static List *
bounds_of_own_type(Node *column, Oid operator_id, Expr *value)
{
	Oid type = exprType(column);
	Oid given = exprType((Node *) value);
	List *bounds = NIL;
	int strategy;

	if (!IsA(column, Var) || type == given || !is_on_calendar(type) || !is_on_calendar(given) ||
		!is_pseudo_constant_clause((Node *) value) || contain_subplans((Node *) value) ||
		(strategy = get_op_opfamily_strategy(operator_id, family_of(column))) == InvalidStrategy)
		return NIL;

	/* The server converts the value here, and otherwise the column, which no cast undoes exactly. */
	if (type == TIMESTAMPTZOID || given == DATEOID)
		return list_make1(converted_bound(column, strategy, value));
	if (strategy <= BTEqualStrategyNumber)
		bounds =
			lappend(bounds, converted_bound(column, BTLessEqualStrategyNumber, plus_day(value, 1)));
	if (strategy >= BTEqualStrategyNumber)
		bounds = lappend(
			bounds, converted_bound(column, BTGreaterEqualStrategyNumber, plus_day(value, -1)));
	return bounds;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	ListCell *lc;

	conditions = (List *) eval_const_expressions(root, (Node *) conditions);
	foreach(lc, start_index_paths(root, rel, conditions, root->query_pathkeys, rel->rows))
	{
		Path *path = lfirst(lc);

		path->parent = rel;
		add_path(rel, path);
	}
}

static void
plan_relation(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	StartBounds bounds = {0};
	List *of_columns = NIL;
	bool has_ranges;
	ListCell *lc;

	if (previous_hook != NULL)
		previous_hook(root, rel, index, entry);
	if (entry->inh || entry->tablesample != NULL || rel->baserestrictinfo == NIL ||
		rel->indexlist == NIL || IS_DUMMY_REL(rel))
		return;
	has_ranges = start_index_find(rel, &bounds.column);
	if (!has_ranges && entry->securityQuals == NIL)
		return;

	foreach(lc, rel->baserestrictinfo)
	{
		const OpExpr *test = (OpExpr *) lfirst_node(RestrictInfo, lc)->clause;

		if (!IsA(test, OpExpr) || list_length(test->args) != 2)
			continue;
		for (int side = 0; side < 2; side++)
		{
			Node *left = list_nth(test->args, side);
			Node *value = list_nth(test->args, 1 - side);
			Oid operator_id = side == 0 ? test->opno : get_commutator(test->opno);

			if (has_ranges)
				read_comparison(&bounds, left, operator_id, value);
			if (entry->securityQuals != NIL)
				of_columns =
					list_concat(of_columns, bounds_of_own_type(left, operator_id, (Expr *) value));
		}
	}
	if (of_columns != NIL && is_result(entry->relid))
		bounds.of_all = list_concat(bounds.of_all, of_columns);
	if (bounds.of_all != NIL && entry->securityQuals != NIL)
		add_paths(root, rel, bounds.of_all);
	if (bounds.of_short != NIL)
		add_paths(root, rel,
				  list_make1(make_orclause(list_make2(
					  make_ands_explicit(bounds.of_short),
					  make_ands_explicit(lcons(bounds.column.is_long, bounds.of_long))))));
}

void
start_bounds_init(ResultTest test)
{
	is_result = test;
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = plan_relation;
}
