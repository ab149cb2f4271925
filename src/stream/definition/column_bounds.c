/*
 * column_bounds.c
 *		Solves conditions for one column of a joined table, in terms of the source's row.
 *
 * The bounds only say how long a row waits, and which rows a late partner concerns. The join itself is
 * always run as it was written. So a bound may be too wide, but never too narrow.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "stream/definition/time_join.h"

/* To add days or months, and then to subtract them, does not always lead back to the same time. */
#define DAY_SLACK (3 * USECS_PER_HOUR)
#define MONTH_SLACK (3 * USECS_PER_DAY + DAY_SLACK)

typedef struct Solving
{
	const Var *column;
	Oid type; /* of its bounds */
	Expr *source_time;
	List *joins;		  /* the TimeJoins that have been found before */
	bool has_source_time; /* the condition at hand does */
} Solving;

/* "side", which has the column, is at most or at least "other". That is NULL if it is obscure. */
typedef struct Inequality
{
	Node *side;
	Node *other;
	bool is_upper;
	bool is_strict;
} Inequality;

static ColumnBounds solve_condition(const Solving *solving, Node *condition);
static ColumnBounds solve_inequality(const Solving *solving, Inequality unsolved);

/* Takes off the casts that keep the order of times. */
Node *
column_bounds_strip(const void *expression)
{
	Node *node = (Node *) expression;
	TimeType from;
	TimeType to;

	if (IsA(node, RelabelType))
		return column_bounds_strip(((RelabelType *) node)->arg);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat != COERCE_EXPLICIT_CALL &&
		list_length(((FuncExpr *) node)->args) == 1 && time_type_lookup(exprType(node), &to) &&
		time_type_lookup(exprType(linitial(((FuncExpr *) node)->args)), &from) && to != TIME_DATE &&
		time_is_integer(from) == time_is_integer(to))
		return column_bounds_strip(linitial(((FuncExpr *) node)->args));
	return node;
}

static bool
has_column(const Solving *solving, Node *expression)
{
	return list_member(pull_var_clause(expression, 0), solving->column);
}

static bool
is_column(const Solving *solving, Node *expression)
{
	return equal(column_bounds_strip(expression), solving->column);
}

/* Dates and integers are more often the keys and amounts of lookups than the times of events. */
static bool
is_timestamp(const Solving *solving)
{
	return is_timestamp_type(solving->column->vartype);
}

/* A bound that needs another of the table's columns is none: with it, a row says how long it is valid. */
static bool
has_other_own_column(const Solving *solving, Node *expression)
{
	ListCell *lc;

	foreach(lc, pull_var_clause(expression, 0))
	{
		if (lfirst_node(Var, lc)->varno == solving->column->varno &&
			!equal(lfirst(lc), solving->column))
			return true;
	}
	return false;
}

static bool
has_source_time(const Solving *solving, Node *expression)
{
	return list_intersection(pull_var_clause(expression, 0),
							 pull_var_clause((Node *) solving->source_time, 0)) != NIL;
}

/* The name of one of the server's binary operators, or "". */
static const char *
operator_name(const Node *node)
{
	const OpExpr *call = (const OpExpr *) node;

	return IsA(node, OpExpr) && list_length(call->args) == 2 && call->opno < FirstGenbkiObjectId
			   ? get_opname(call->opno)
			   : "";
}

/* The same for a function. */
static const char *
function_name(const Node *node)
{
	return IsA(node, FuncExpr) && ((const FuncExpr *) node)->funcid < FirstGenbkiObjectId
			   ? get_func_name(((const FuncExpr *) node)->funcid)
			   : "";
}

static Node *
cast_to(Node *value, Oid type)
{
	return value == NULL ? NULL
						 : coerce_to_target_type(NULL, value, exprType(value), type, -1,
												 COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

/* NULL if there is no such operator, or an operand is NULL. */
static Node *
apply(Node *left, char *name, Node *right)
{
	ParseState *parser = make_parsestate(NULL);
	Operator found;

	if (left == NULL || right == NULL)
		return NULL;
	found = oper(parser, SystemFuncName(name), exprType(left), exprType(right), true, -1);
	if (found == NULL)
		return NULL;
	ReleaseSysCache(found);
	return (Node *) make_op(parser, SystemFuncName(name), left, right, NULL, -1);
}

static Node *
call_on(Oid function, Oid type, Node *argument)
{
	return argument == NULL ? NULL
							: (Node *) makeFuncExpr(function, type, list_make1(argument),
													InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Node *
interval_constant(Datum value)
{
	return (Node *) makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval), value, false, false);
}

static Node *
fixed_interval(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	return interval_constant(IntervalPGetDatum(interval));
}

/* The value of an expression that is an interval and a constant, or NULL. */
static const Interval *
constant_interval(Node *expression)
{
	const Const *value = (Const *) eval_const_expressions(NULL, expression);

	return IsA(value, Const) && value->consttype == INTERVALOID && !value->constisnull
			   ? DatumGetIntervalP(value->constvalue)
			   : NULL;
}

/* The least or the greatest of two bounds. A NULL value is passed over. */
static Expr *
extreme(MinMaxOp choice, Expr *a, Expr *b)
{
	MinMaxExpr *call;

	if (a == NULL || b == NULL)
		return a != NULL ? a : b;
	call = makeNode(MinMaxExpr);
	call->minmaxtype = exprType((Node *) a);
	call->op = choice;
	call->args = list_make2(a, b);
	call->location = -1;
	return (Expr *) call;
}

static ColumnBounds
both_hold(ColumnBounds a, ColumnBounds b)
{
	return (ColumnBounds){
		extreme(IS_GREATEST, a.lower, b.lower), extreme(IS_LEAST, a.upper, b.upper),
		(a.upper == NULL || a.excludes_upper) && (b.upper == NULL || b.excludes_upper),
		a.has_obscure_lower || b.has_obscure_lower, a.has_obscure_upper || b.has_obscure_upper};
}

static ColumnBounds
either_holds(ColumnBounds a, ColumnBounds b)
{
	return (ColumnBounds){
		a.lower != NULL && b.lower != NULL ? extreme(IS_LEAST, a.lower, b.lower) : NULL,
		a.upper != NULL && b.upper != NULL ? extreme(IS_GREATEST, a.upper, b.upper) : NULL,
		a.excludes_upper && b.excludes_upper,
		(a.lower != NULL || a.has_obscure_lower) && (b.lower != NULL || b.has_obscure_lower),
		(a.upper != NULL || a.has_obscure_upper) && (b.upper != NULL || b.has_obscure_upper)};
}

/*
 * A bound may be the time of a table that is itself joined on time, give or take a duration. That
 * time's own bound then takes its place.
 */
static Node *
through_other_joins(const Solving *solving, Node *bound, bool is_upper)
{
	const char *name = operator_name(column_bounds_strip(bound));
	ListCell *lc;

	if (flat_reads_only(bound, FLAT_SOURCE))
		return bound;
	bound = column_bounds_strip(bound);
	foreach(lc, solving->joins)
	{
		const TimeJoin *join = lfirst(lc);

		if (equal(bound, join->time))
			return (Node *) (is_upper ? join->bounds.upper : join->bounds.lower);
	}
	if ((strcmp(name, "+") != 0 && strcmp(name, "-") != 0) ||
		contain_var_clause(get_rightop(bound)))
		return NULL;
	return apply(through_other_joins(solving, get_leftop(bound), is_upper), pstrdup(name),
				 get_rightop(bound));
}

static ColumnBounds
bound_by(const Solving *solving, Inequality solved)
{
	Node *bound = solved.other;
	TimeType type;

	if (bound != NULL)
		bound = through_other_joins(solving, bound, solved.is_upper);
	if (bound != NULL && !time_type_lookup(getBaseType(exprType(bound)), &type))
		solved.is_strict = false; /* the cast rounds it */
	bound = bound != NULL && flat_is_repeatable(bound) ? cast_to(bound, solving->type) : NULL;
	if (solved.is_upper)
		return (ColumnBounds){.upper = (Expr *) bound,
							  .excludes_upper = solved.is_strict,
							  .has_obscure_upper = bound == NULL};
	return (ColumnBounds){.lower = (Expr *) bound, .has_obscure_lower = bound == NULL};
}

/* Intervals are compared as if every day had 24 hours, and every month 30 days. */
static Node *
as_fixed_length(Node *length)
{
	const Interval *value = length != NULL ? constant_interval(length) : NULL;
	int64 time;

	if (value != NULL &&
		!pg_mul_s64_overflow((int64) value->month * DAYS_PER_MONTH + value->day, USECS_PER_DAY,
							 &time) &&
		!pg_add_s64_overflow(time, value->time, &time))
		return fixed_interval(time);
	return length;
}

/* Takes a term that is added to the column's side, or subtracted from it, over to the other. */
static Inequality
move_term(Inequality unsolved, Node *rest, Node *term, bool is_added)
{
	const Interval *duration = constant_interval(term);
	bool moves_time = TypeCategory(exprType(rest)) == TYPCATEGORY_DATETIME;
	Node *other = unsolved.other;
	int64 slack = 0;

	if (other != NULL && exprType(other) == INTERVALOID && moves_time)
		other = as_fixed_length(other);
	else if (other != NULL && exprType(other) == INT4OID && !moves_time)
		other = cast_to(other, INT8OID);
	other = apply(other, is_added ? "-" : "+", term);

	if (moves_time && exprType(term) == INTERVALOID && duration == NULL)
		other = NULL;
	else if (moves_time && duration != NULL && duration->month != 0)
		slack = MONTH_SLACK;
	else if (moves_time && duration != NULL && duration->day != 0 && !unsolved.is_upper)
		slack = DAY_SLACK;
	if (slack > 0)
		other = apply(other, unsolved.is_upper ? "+" : "-", fixed_interval(slack));
	return (Inequality){rest, other, unsolved.is_upper, unsolved.is_strict};
}

/* If the expression is the seconds of an interval or of a time, returns that. */
static Node *
argument_of_epoch(Node *node)
{
	const char *name = function_name(node);
	const Const *field;

	if (strcmp(name, "extract") != 0 && strcmp(name, "date_part") != 0)
		return NULL;
	field = linitial(((FuncExpr *) node)->args);
	return IsA(field, Const) && !field->constisnull &&
				   pg_strcasecmp(TextDatumGetCString(field->constvalue), "epoch") == 0
			   ? lsecond(((FuncExpr *) node)->args)
			   : NULL;
}

static Node *
from_seconds(Node *seconds, Oid type)
{
	seconds = cast_to(seconds, FLOAT8OID);
	if (type == INTERVALOID)
		return apply(seconds, "*", fixed_interval(USECS_PER_SEC));
	return type == TIMESTAMPTZOID ? call_on(F_TO_TIMESTAMP_FLOAT8, type, seconds) : NULL;
}

static ColumnBounds
between(const Solving *solving, Node *lower, Node *upper, bool excludes_upper)
{
	return both_hold(bound_by(solving, (Inequality){.other = lower}),
					 bound_by(solving, (Inequality){NULL, upper, true, excludes_upper}));
}

/* For a condition that is not understood at all. If it may be a join on time, it must not pass for a lookup's. */
static ColumnBounds
unknown_bounds(const Solving *solving)
{
	return solving->has_source_time && is_timestamp(solving) ? between(solving, NULL, NULL, false)
															 : (ColumnBounds){0};
}

/* Is it a division that leaves no remainder, by a positive constant? */
static bool
is_scaled_down(Node *node)
{
	const Const *divisor;

	if (strcmp(operator_name(node), "/") != 0 ||
		(exprType(node) != NUMERICOID && exprType(node) != FLOAT8OID))
		return false;
	divisor = (Const *) eval_const_expressions(NULL, cast_to(get_rightop(node), FLOAT8OID));
	return IsA(divisor, Const) && !divisor->constisnull && DatumGetFloat8(divisor->constvalue) > 0;
}

static List *
arguments_of(Node *node)
{
	return IsA(node, FuncExpr)		 ? ((FuncExpr *) node)->args
		   : IsA(node, OpExpr)		 ? ((OpExpr *) node)->args
		   : IsA(node, CoalesceExpr) ? ((CoalesceExpr *) node)->args
									 : NIL;
}

/* For a side that cannot be inverted. It is taken to rise with the argument that has the column. */
static ColumnBounds
solve_obscurely(const Solving *solving, Inequality unsolved)
{
	Node *inner = NULL;
	int varying = 0;
	ListCell *lc;

	if (!solving->has_source_time && !is_timestamp(solving))
		return (ColumnBounds){0};
	foreach(lc, arguments_of(unsolved.side))
	{
		varying += has_column(solving, lfirst(lc)) || has_source_time(solving, lfirst(lc));
		if (has_column(solving, lfirst(lc)))
			inner = lfirst(lc);
	}
	if (varying == 1)
		return solve_inequality(solving, (Inequality){inner, NULL, unsolved.is_upper});
	if (varying == 2 && strcmp(function_name(unsolved.side), "age") == 0)
		return bound_by(solving,
						(Inequality){.is_upper = unsolved.is_upper ==
												 (inner == linitial(arguments_of(unsolved.side)))});
	if (has_source_time(solving, unsolved.side))
		return unknown_bounds(solving);
	return bound_by(solving, (Inequality){.is_upper = unsolved.is_upper});
}

static ColumnBounds
solve_inequality(const Solving *solving, Inequality unsolved)
{
	Node *side = strip_implicit_coercions(column_bounds_strip(unsolved.side));
	const char *name = operator_name(side);
	Node *epoch_of = argument_of_epoch(side);

	check_stack_depth();
	if (is_column(solving, side))
		return bound_by(solving, unsolved);
	if (epoch_of != NULL)
		return solve_inequality(
			solving, (Inequality){epoch_of, from_seconds(unsolved.other, exprType(epoch_of)),
								  unsolved.is_upper});
	if (strcmp(function_name(side), "abs") == 0 && unsolved.is_upper)
	{
		Node *inner = linitial(((FuncExpr *) side)->args);
		Node *negated = apply(unsolved.other, "*",
							  (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
												 Int32GetDatum(-1), false, true));

		return both_hold(
			solve_inequality(solving,
							 (Inequality){inner, unsolved.other, true, unsolved.is_strict}),
			solve_inequality(solving, (Inequality){inner, negated, false, unsolved.is_strict}));
	}
	if (is_scaled_down(side))
		return solve_inequality(solving, (Inequality){get_leftop(side),
													  apply(unsolved.other, "*", get_rightop(side)),
													  unsolved.is_upper});
	if ((strcmp(name, "+") != 0 && strcmp(name, "-") != 0) ||
		has_column(solving, get_leftop(side)) == has_column(solving, get_rightop(side)))
		return solve_obscurely(solving, (Inequality){side, NULL, unsolved.is_upper});

	if (has_column(solving, get_leftop(side)))
		unsolved = move_term(unsolved, get_leftop(side), get_rightop(side), name[0] == '+');
	else if (name[0] == '+')
		unsolved = move_term(unsolved, get_rightop(side), get_leftop(side), true);
	else
		unsolved = (Inequality){get_rightop(side),
								apply(get_leftop(side), "-", as_fixed_length(unsolved.other)),
								!unsolved.is_upper, unsolved.is_strict};
	return solve_inequality(solving, unsolved);
}

/* An end of a range, with an extreme value if the range has none there. */
static Node *
end_of_range(const Solving *solving, Node *range, bool is_upper)
{
	Oid element = get_range_subtype(getBaseType(exprType(range)));
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *unbounded = makeNode(CaseWhen);

	if (!OidIsValid(element))
		return NULL;
	unbounded->expr =
		(Expr *) call_on(is_upper ? F_UPPER_INF_ANYRANGE : F_LOWER_INF_ANYRANGE, BOOLOID, range);
	unbounded->result =
		(Expr *) makeConst(solving->type, -1, InvalidOid, sizeof(int64),
						   Int64GetDatum(is_upper ? TIME_MAX : TIME_MIN), false, true);
	choice->casetype = solving->type;
	choice->args = list_make1(unbounded);
	choice->defresult = (Expr *) cast_to(
		call_on(is_upper ? F_UPPER_ANYRANGE : F_LOWER_ANYRANGE, element, range), solving->type);
	choice->location = unbounded->location = -1;
	return choice->defresult != NULL ? (Node *) choice : NULL;
}

static ColumnBounds
within(const Solving *solving, Node *range, bool is_window)
{
	return between(solving, end_of_range(solving, range, false), end_of_range(solving, range, true),
				   is_window);
}

static bool
is_window_of_column(const Solving *solving, Node *node)
{
	return definition_kind_of(node) != NULL &&
		   is_column(solving, linitial(spec_expand_arguments((FuncExpr *) node)));
}

/* If a call rounds the column down to a grid, as date_trunc does, returns the grid's step. */
static Node *
step_of_rounding(const Solving *solving, const FuncExpr *call)
{
	const char *name = function_name((const Node *) call);
	const Const *unit;
	char *step;

	if (strcmp(name, "date") == 0 && is_column(solving, linitial(call->args)))
		step = "day";
	else if (strcmp(name, "date_bin") == 0 && is_column(solving, lsecond(call->args)))
		return as_fixed_length(linitial(call->args));
	else if (strcmp(name, "date_trunc") == 0 && is_column(solving, lsecond(call->args)) &&
			 IsA(unit = linitial(call->args), Const) && !unit->constisnull)
		step = TextDatumGetCString(unit->constvalue);
	else
		return NULL;

	/* With a zone of its own, a day may be longer than it is in the stream's. */
	step = psprintf("%s%s", pg_tolower(step[0]) == 'q' ? "3 months" : psprintf("1 %s", step),
					list_length(call->args) == 3 && strchr("dwqyc", pg_tolower(step[0])) != NULL
						? " 3 hours"
						: "");
	return interval_constant(DirectFunctionCall3(interval_in, CStringGetDatum(step),
												 ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

/* Is it a timestamp that a row holds, be it as an end of a range? */
static bool
is_stored_timestamp(Node *node)
{
	Oid type = exprType(node);
	const char *name = function_name(node);

	if (strcmp(name, "lower") == 0 || strcmp(name, "upper") == 0)
		node = linitial(((FuncExpr *) node)->args);
	return IsA(node, Var) && is_timestamp_type(type);
}

/* Is it the source's time or another of its timestamps, give or take a duration? */
static bool
is_offset_time(const Solving *solving, Node *node)
{
	const char *name = operator_name(node = column_bounds_strip(node));

	check_stack_depth();
	if (solving->source_time != NULL && equal(node, column_bounds_strip(solving->source_time)))
		return true;
	if (strcmp(name, "+") == 0 || strcmp(name, "-") == 0)
		return is_timestamp(solving) && is_offset_time(solving, get_leftop(node));
	return is_timestamp(solving) && is_stored_timestamp(node);
}

/*
 * Any equality bounds a column on both sides, but nearly all are the keys of lookups, as in a calendar's
 * "hour = date_trunc('hour', ts)". Those that count say that two rows have the same window, or times a
 * fixed distance apart.
 */
static ColumnBounds
solve_equality(const Solving *solving, Node *side, Node *other)
{
	bool is_same_call = IsA(side, FuncExpr) && IsA(other, FuncExpr) &&
						strcmp(get_func_name(((FuncExpr *) side)->funcid),
							   get_func_name(((FuncExpr *) other)->funcid)) == 0;
	bool may_be_time = solving->has_source_time && is_timestamp(solving);
	Node *step = is_same_call || (may_be_time && IsA(side, FuncExpr))
					 ? step_of_rounding(solving, (FuncExpr *) side)
					 : NULL;

	if (is_window_of_column(solving, side))
		return within(solving, other, definition_kind_of(other) != NULL);
	if (step != NULL)
		return between(solving, other, apply(other, "+", step), true);
	if (is_same_call &&
		(((FuncExpr *) side)->funcid == F_LOWER_ANYRANGE ||
		 ((FuncExpr *) side)->funcid == F_UPPER_ANYRANGE) &&
		is_window_of_column(solving, side = linitial(((FuncExpr *) side)->args)))
	{
		other = linitial(((FuncExpr *) other)->args);
		if (definition_kind_of(other) == definition_kind_of(side) &&
			equal(list_copy_tail(spec_expand_arguments((FuncExpr *) side), 1),
				  list_copy_tail(spec_expand_arguments((FuncExpr *) other), 1)))
			return within(solving, other, true);
		return between(solving, NULL, NULL, false);
	}
	if (is_column(solving, flat_unveil(side)))
		may_be_time =
			getBaseType(solving->column->vartype) != DATEOID && is_offset_time(solving, other);
	if (!may_be_time)
		return (ColumnBounds){0};
	return both_hold(solve_inequality(solving, (Inequality){side, other, false}),
					 solve_inequality(solving, (Inequality){side, other, true}));
}

/* Is it a range with both its ends near the column, such as that column's window? */
static bool
is_range_around_column(const Solving *solving, Node *node)
{
	const List *ends = IsA(node, FuncExpr) ? ((FuncExpr *) node)->args : NIL;

	return is_window_of_column(solving, flat_unveil(node)) ||
		   (type_is_range(exprType(node)) && list_length(ends) >= 2 &&
			has_column(solving, linitial(ends)) && has_column(solving, lsecond(ends)));
}

static ColumnBounds
solve_comparison(const Solving *solving, Node *condition)
{
	const char *name = operator_name(condition);
	bool is_left = has_column(solving, get_leftop(condition));
	Node *side = is_left ? get_leftop(condition) : get_rightop(condition);
	Node *other = is_left ? get_rightop(condition) : get_leftop(condition);
	Inequality unsolved = {side, other, (name[0] == '<') == is_left, name[1] == '\0'};

	if (has_column(solving, other) || strcmp(name, "<>") == 0)
		return (ColumnBounds){0};
	if (strcmp(name, "=") == 0)
		return solve_equality(solving, side, other);
	if (strcmp(name, is_left ? "<@" : "@>") == 0 && is_column(solving, side))
		return within(solving, other, definition_kind_of(other) != NULL);
	if (strcmp(name, is_left ? "<@" : "@>") == 0 && !type_is_range(exprType(side)))
		return unknown_bounds(solving);
	if ((strcmp(name, "&&") == 0 || strcmp(name, "<@") == 0 || strcmp(name, "@>") == 0) &&
		is_range_around_column(solving, side) && has_source_time(solving, other))
		return between(solving, NULL, NULL, false);
	if ((name[0] != '<' && name[0] != '>') || (name[1] != '\0' && strcmp(name + 1, "=") != 0))
		return (ColumnBounds){0};
	return solve_inequality(solving, unsolved);
}

/* Does it tie the column to the source, or to a table that is joined to that on time? */
static bool
is_tie(const Solving *solving, Node *condition)
{
	List *columns = pull_var_clause(condition, 0);
	bool reads_source = false;
	ListCell *lc;

	foreach(lc, columns)
		reads_source |= lfirst_node(Var, lc)->varno == FLAT_SOURCE;
	foreach(lc, solving->joins)
		reads_source |= list_member(columns, ((TimeJoin *) lfirst(lc))->time);
	return reads_source && list_member(columns, solving->column);
}

/* Of "(a, b) < (c, d)", all that is sure is "a <= c". */
static Node *
compare_first_fields(const RowCompareExpr *rows)
{
	return apply(
		linitial(rows->largs),
		get_opname(linitial_oid(rows->opnos))[0] == '<' ? "<=" : ">=", linitial(rows->rargs));
}

/* For a condition that is no AND, OR or NOT. */
static ColumnBounds
solve_test(Solving solving, Node *condition)
{
	if (IsA(condition, RowCompareExpr))
		condition = compare_first_fields((RowCompareExpr *) condition);
	if (condition == NULL || IsA(condition, BooleanTest) || IsA(condition, DistinctExpr) ||
		IsA(condition, NullTest) || !is_tie(&solving, condition) ||
		has_other_own_column(&solving, condition))
		return (ColumnBounds){0};
	solving.has_source_time = has_source_time(&solving, condition);
	if (operator_name(condition)[0] != '\0')
		return solve_comparison(&solving, condition);
	if (strcmp(function_name(condition), "overlaps") == 0 && solving.has_source_time)
		return between(&solving, NULL, NULL, false);
	return unknown_bounds(&solving);
}

/* Beside bounds, "OR column IS NULL" keeps the rows that have no partner at any time. */
static bool
is_null_test(const Solving *solving, Node *condition)
{
	return IsA(condition, NullTest) && ((NullTest *) condition)->nulltesttype == IS_NULL &&
		   is_timestamp(solving) && is_column(solving, (Node *) ((NullTest *) condition)->arg);
}

static ColumnBounds
solve_condition(const Solving *solving, Node *condition)
{
	ColumnBounds bounds = {0};
	ListCell *lc;

	check_stack_depth();
	if (is_notclause(condition))
		condition = negate_clause((Node *) get_notclausearg(condition));
	if (!is_andclause(condition) && !is_orclause(condition))
		return solve_test(*solving, condition);
	foreach(lc, ((BoolExpr *) condition)->args)
	{
		ColumnBounds part = is_orclause(condition) && is_null_test(solving, lfirst(lc))
								? between(solving, NULL, NULL, false)
								: solve_condition(solving, lfirst(lc));

		bounds = foreach_current_index(lc) == 0 ? part
				 : is_andclause(condition)		? both_hold(bounds, part)
												: either_holds(bounds, part);
	}
	return bounds;
}

/* For a column that may be a time. "source_time" may be NULL. "joins" are the TimeJoins known so far. */
ColumnBounds
column_bounds_find(const Var *column, List *conditions, Expr *source_time, List *joins)
{
	Solving solving = {column, time_bound_type(time_type_of(getBaseType(column->vartype))),
					   source_time, joins};

	return solve_condition(&solving, (Node *) make_ands_explicit(conditions));
}
