/*
 * spec.c
 *		Splits a windowed GROUP BY into what is computed for each row and for each window.
 *
 * Below the engine, one projection computes every input: the time, the keys, and each aggregate's
 * arguments and filter. Above it, the select list and HAVING are written in terms of its outputs.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "query/spec.h"
#include "support/nodes.h"

/* What the select list and HAVING need of the engine. */
typedef struct Needs
{
	WindowSpec *spec;
	List *aggregates;
	List *bounds; /* the Aggrefs behind spec->bounds */
	List *carried;
} Needs;

/* A call's arguments by position, with defaults filled in. */
List *
spec_expand_arguments(const FuncExpr *call)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid));
	List *arguments;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", call->funcid);
	arguments = expand_function_arguments(call->args, false, call->funcresulttype, tuple);
	ReleaseSysCache(tuple);
	return arguments;
}

static bool
is_null_constant(const void *node)
{
	return IsA(node, Const) && ((const Const *) node)->constisnull;
}

WindowCall
spec_read_call(const WindowKind *kind, Expr *item, List *arguments)
{
	Expr *time = list_nth(arguments, kind->time_argument);

	/* Only an optional time of type "any" can be left like this. */
	if (is_null_constant(time) && exprType((Node *) time) == UNKNOWNOID)
		time = NULL;
	return (WindowCall){kind, item, arguments, time};
}

static bool
differs_by_row(Node *argument)
{
	return contain_vars_of_level(argument, 0) || contain_volatile_functions(argument);
}

/* Is this argument one that shapes the windows, rather than a value of each row? */
bool
spec_is_setting(const WindowCall *call, int argument)
{
	int time = call->kind->time_argument;

	if (call->kind->may_vary != 0 && (call->kind->may_vary & 1U << argument))
	{
		Node *value = list_nth(call->arguments, argument);

		return !differs_by_row(value) || expression_returns_set(value);
	}
	return argument < time || (argument > time && call->kind->row_arguments == ROW_ARGUMENTS_NONE);
}

/* The arguments after the time that are values of each row. */
List *
spec_row_arguments(const WindowCall *call)
{
	List *arguments = NIL;

	for (int i = call->kind->time_argument + 1; i < list_length(call->arguments); i++)
	{
		if (!spec_is_setting(call, i))
			arguments = lappend(arguments, list_nth(call->arguments, i));
	}
	return arguments;
}

/* Are the settings the same for all rows? They may still be parameters. */
bool
spec_settings_are_fixed(const WindowCall *call)
{
	ListCell *lc;

	foreach(lc, call->arguments)
	{
		Node *argument = lfirst(lc);

		if (spec_is_setting(call, foreach_current_index(lc)) &&
			(differs_by_row(argument) || expression_returns_set(argument)))
			return false;
	}
	return true;
}

/* Checks and reads the settings. Returns NULL unless they are all constants. */
WindowShape *
spec_define(const WindowCall *call)
{
	NullableDatum *values = palloc0(list_length(call->arguments) * sizeof(NullableDatum));
	ListCell *lc;

	foreach(lc, call->arguments)
	{
		Const *argument = lfirst(lc);

		if (!spec_is_setting(call, foreach_current_index(lc)))
			values[foreach_current_index(lc)] = VARYING_ARGUMENT;
		else if (IsA(argument, Const))
			values[foreach_current_index(lc)] =
				argument_fixed(argument->constvalue, argument->constisnull);
		else
			return NULL;
	}
	return call->kind->define(exprType((Node *) call->time), values, list_length(call->arguments));
}

/* The input column, from 0, that holds an expression. Adds one if need be. */
int
spec_input_column(WindowSpec *spec, Expr *expression)
{
	/* The first column is never shared, as the caller may put another form of the time there. */
	int column = list_place(list_copy_tail(spec->inputs, 1), expression) + 1;

	if (column > 0 && !contain_volatile_functions((Node *) expression))
		return column;
	spec->inputs = lappend(spec->inputs, expression);
	return list_length(spec->inputs) - 1;
}

/* CASE WHEN filter THEN value END */
static Expr *
only_where(Expr *filter, Expr *value)
{
	CaseExpr *guarded = makeNode(CaseExpr);
	CaseWhen *branch = makeNode(CaseWhen);

	branch->expr = filter;
	branch->result = value;
	branch->location = guarded->location = -1;
	guarded->casetype = exprType((Node *) value);
	guarded->casecollid = exprCollation((Node *) value);
	guarded->args = list_make1(branch);
	guarded->defresult =
		(Expr *) makeNullConst(guarded->casetype, exprTypmod((Node *) value), guarded->casecollid);
	return (Expr *) guarded;
}

/* Such an argument may fail, or have an effect, in a row that the filter rejects. */
static bool
is_computed(const Expr *argument)
{
	return !IsA(argument, Const) && !IsA(argument, Var);
}

/* A constant stays as it is. Anything else becomes a column, computed only where "filter" holds. */
static Expr *
lower_argument(WindowSpec *spec, Expr *argument, Expr *filter)
{
	Expr *input = argument;

	if (IsA(argument, Const))
		return argument;

	if (filter != NULL && is_computed(argument))
		input = only_where(filter, argument);
	return (Expr *) var_like(INDEX_VAR, spec_input_column(spec, input), argument);
}

static bool
has_subplan(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) ||
		   expression_tree_walker(node, has_subplan, context);
}

/*
 * lower_argument repeats the filter for each computed argument. Could the copies disagree? Once a
 * subquery has been planned, we can no longer see whether it is volatile.
 */
static bool
must_filter_once(const Aggref *aggregate)
{
	Node *filter = (Node *) aggregate->aggfilter;
	ListCell *lc;

	foreach(lc, aggregate->args)
	{
		if (is_computed(lfirst_node(TargetEntry, lc)->expr))
			return contain_volatile_functions(filter) || has_subplan(filter, NULL);
	}
	return false;
}

/*
 * Puts the filter and the arguments in one column, CASE WHEN filter THEN ROW(arguments) END. The
 * aggregate then takes that column's fields, where the column is not NULL.
 */
static void
lower_as_one_column(WindowSpec *spec, Aggref *aggregate)
{
	RowExpr *row = makeNode(RowExpr);
	NullTest *passed = makeNode(NullTest);
	Expr *column;
	ListCell *lc;

	row->row_typeid = RECORDOID;
	row->row_format = COERCE_EXPLICIT_CALL;
	row->location = passed->location = -1;
	column = (Expr *) var_like(
		INDEX_VAR, spec_input_column(spec, only_where(aggregate->aggfilter, (Expr *) row)), row);

	foreach(lc, aggregate->args)
	{
		TargetEntry *argument = lfirst(lc);
		FieldSelect *field;

		if (IsA(argument->expr, Const))
			continue;
		row->args = lappend(row->args, argument->expr);
		row->colnames = lappend(row->colnames, makeString(psprintf("f%d", list_length(row->args))));

		field = makeNode(FieldSelect);
		field->arg = column;
		field->fieldnum = (AttrNumber) list_length(row->args);
		field->resulttype = exprType((Node *) argument->expr);
		field->resulttypmod = exprTypmod((Node *) argument->expr);
		field->resultcollid = exprCollation((Node *) argument->expr);
		argument->expr = (Expr *) field;
	}

	passed->arg = column;
	passed->nulltesttype = IS_NOT_NULL;
	aggregate->aggfilter = (Expr *) passed;
}

/* A row that the filter rejects is as one without a value. */
static Aggref *
lower_line(WindowSpec *spec, Aggref *aggregate)
{
	TargetEntry *value = linitial(aggregate->args);
	ListCell *lc;

	for_each_from(lc, aggregate->args, 1)
	{
		TargetEntry *length = lfirst(lc);

		length->expr = (Expr *) eval_const_expressions(NULL, (Node *) length->expr);
	}
	line_check_call(aggregate, spec->call.kind, exprType((Node *) spec->call.time));
	for_each_from(lc, aggregate->args, 1)
		lfirst_node(TargetEntry, lc)->expr =
			lower_argument(spec, lfirst_node(TargetEntry, lc)->expr, NULL);

	if (aggregate->aggfilter != NULL)
		value->expr = only_where(aggregate->aggfilter, value->expr);
	value->expr = (Expr *) var_like(INDEX_VAR, spec_input_column(spec, value->expr), value->expr);
	aggregate->aggfilter = NULL;
	return aggregate;
}

/* Rewrites an aggregate to read the engine's input, and adds the columns that it needs there. */
static Aggref *
lower_aggregate(WindowSpec *spec, Aggref *original)
{
	Aggref *aggregate = copyObject(original);
	Expr *filter = aggregate->aggfilter;
	ListCell *lc;

	if (line_is_aggregate(aggregate))
		return lower_line(spec, aggregate);
	if (must_filter_once(aggregate))
		lower_as_one_column(spec, aggregate);
	else
	{
		if (filter != NULL)
			aggregate->aggfilter =
				(Expr *) var_like(INDEX_VAR, spec_input_column(spec, filter), filter);
		foreach(lc, aggregate->args)
		{
			TargetEntry *argument = lfirst(lc);

			argument->expr = lower_argument(spec, argument->expr, filter);
		}
	}
	foreach(lc, aggregate->aggdirectargs)
		lfirst(lc) = lower_argument(spec, lfirst(lc), NULL);
	return aggregate;
}

/*
 * The select list may read a column that is not a key, if it depends on a primary key in GROUP BY.
 * We "carry" such an expression through the engine as an aggregate, which gives its value in one of
 * the group's rows. The first row is the cheapest. A state window needs the last, because of rows
 * with the same time, only the last is sure to have the window's state values. An empty window
 * has no row, and takes the value of the one before.
 */
Aggref *
spec_carry(const WindowKind *kind, Expr *expression)
{
	Aggref *aggregate = makeNode(Aggref);
	Const *rank = makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, true);

	aggregate->aggfnoid =
		internal_function(kind->row_arguments == ROW_ARGUMENTS_STATES ? "carry_last" : "carry");
	aggregate->aggtype = exprType((Node *) expression);
	aggregate->aggcollid = aggregate->inputcollid = exprCollation((Node *) expression);
	aggregate->aggargtypes = list_make2_oid(aggregate->aggtype, INT8OID);
	aggregate->args = targets_of(list_make2(expression, rank));
	aggregate->aggkind = AGGKIND_NORMAL;
	aggregate->location = -1;
	if (kind->fills)
	{
		aggregate->aggfnoid = internal_function("carry_on");
		aggregate->aggargtypes = list_make1_oid(aggregate->aggtype);
		aggregate->args = targets_of(list_make1(expression));
	}
	return aggregate;
}

/* Does it matter in which order rows of one key and time come? */
bool
spec_needs_arrival_order(const WindowSpec *spec)
{
	return window_needs_arrival_order(spec->call.kind) ||
		   line_is_called_in((Node *) spec->aggregates, NULL);
}

/* "depth" counts the subqueries that the walk has entered. */
typedef struct NeedsWalk
{
	Needs *needs;
	int depth;
} NeedsWalk;

static void
need_aggregate(Needs *needs, Aggref *aggregate)
{
	const WindowCall *call = &needs->spec->call;
	WindowBound bound;

	if (!bounds_match(aggregate, call->kind, call->arguments, &bound))
		needs->aggregates = list_append_unique(needs->aggregates, aggregate);
	else if (!list_member(needs->bounds, aggregate))
	{
		needs->bounds = lappend(needs->bounds, aggregate);
		needs->spec->bounds = lappend_int(needs->spec->bounds, bound);
	}
}

static bool
find_needs(Node *node, NeedsWalk *walk)
{
	Needs *needs = walk->needs;

	if (node == NULL || (walk->depth == 0 && list_member(needs->spec->outputs, node)))
		return false;

	if (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup == walk->depth)
	{
		if (walk->depth > 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("an aggregate of a window cannot be used inside a subquery"),
					errhint("Select the aggregate, and put the subquery in a view on the result."));
		need_aggregate(needs, (Aggref *) node);
		return false;
	}
	if (IsA(node, GroupingFunc) && (int) ((GroupingFunc *) node)->agglevelsup == walk->depth)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("GROUPING cannot be used with %s()", needs->spec->call.kind->name),
				errhint("Without grouping sets it is always 0, so leave it out."));

	/* A column outside any aggregate that is not a key itself must be carried. */
	if (IsA(node, PlaceHolderVar) ||
		(IsA(node, Var) && (int) ((Var *) node)->varlevelsup == walk->depth))
	{
		node = copyObject(node);
		if (IsA(node, Var))
			((Var *) node)->varlevelsup = 0;
		if (!list_member(needs->spec->outputs, node))
			needs->carried = list_append_unique(needs->carried, node);
		return false;
	}

	if (IsA(node, Query))
	{
		NeedsWalk inner = {needs, walk->depth + 1};

		return query_tree_walker((Query *) node, find_needs, &inner, 0);
	}
	return expression_tree_walker(node, find_needs, walk);
}

/* The engine sorts keys. One that can only be hashed is sorted as text: see equality.c. */
static Expr *
sortable(Expr *key)
{
	CoerceViaIO *text;

	if (OidIsValid(lookup_type_cache(exprType((Node *) key), TYPECACHE_LT_OPR)->lt_opr))
		return key;

	text = makeNode(CoerceViaIO);
	text->arg = key;
	text->resulttype = TEXTOID;
	text->resultcollid = C_COLLATION_OID;
	text->coerceformat = COERCE_EXPLICIT_CAST;
	text->location = -1;
	return (Expr *) text;
}

/*
 * "groups" are the GROUP BY expressions other than the window, and "results" is all that is
 * computed from the groups. The first input is the time, or a constant if there is none.
 */
WindowSpec *
spec_create(WindowCall call, List *groups, Node *results)
{
	WindowSpec *spec = palloc0(sizeof(WindowSpec));
	List *row_arguments = spec_row_arguments(&call);
	Needs needs = {spec};
	NeedsWalk walk = {&needs};
	ListCell *lc;

	spec->call = call;
	if (call.kind->row_arguments == ROW_ARGUMENTS_STATES)
		spec->states = list_copy(row_arguments);

	foreach(lc, groups)
	{
		Expr *group = lfirst(lc);
		int state = list_place(row_arguments, eval_const_expressions(NULL, (Node *) group));

		if (state >= 0 && spec->states != NIL)
			lfirst(list_nth_cell(spec->states, state)) = group;
		else
		{
			spec->keys = list_append_unique(spec->keys, sortable(group));
			if (!list_member(spec->keys, group))
				needs.carried = list_append_unique(needs.carried, group);
		}
	}

	spec->inputs = list_make1(call.time != NULL ? call.time : (Expr *) makeBoolConst(true, false));
	spec->inputs = list_concat(list_concat(spec->inputs, spec->keys), row_arguments);
	spec->outputs = list_concat(list_concat(list_make1(call.item), spec->keys), spec->states);

	/* A key that is sorted as text is carried whole, so find_needs must not look inside it. */
	spec->outputs = list_concat(spec->outputs, needs.carried);
	find_needs(results, &walk);
	spec->outputs =
		list_truncate(spec->outputs, 1 + list_length(spec->keys) + list_length(spec->states));

	foreach(lc, needs.aggregates)
		spec->aggregates = lappend(spec->aggregates, lower_aggregate(spec, lfirst(lc)));
	foreach(lc, needs.carried)
		spec->aggregates =
			lappend(spec->aggregates, lower_aggregate(spec, spec_carry(call.kind, lfirst(lc))));
	spec->outputs = list_concat(spec->outputs, needs.aggregates);
	spec->outputs = list_concat(list_concat(spec->outputs, needs.carried), needs.bounds);
	return spec;
}
