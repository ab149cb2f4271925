/*
 * swap.c
 *		Replaces a window in GROUP BY with a stand-in, early in planning.
 *
 * The planner computes every GROUP BY item below the grouping, once for each row. A session cannot
 * be computed there, and a hop would multiply the rows. So while the planner simplifies
 * expressions, our support function swaps such a call for window_time(), whose value only carries
 * the row's time up to the node that path.c puts in place of the grouping.
 *
 * tumble is swapped too if an aggregate sees across its windows. The stand-in is volatile, so no condition
 * on the window is moved to where it would take away the rows before it.
 *
 * The support function has a second use: calling it loads the library, so nothing need be
 * preloaded for the planner hook to be there in time.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "compat.h"
#include "query/distributed.h"
#include "query/optional.h"
#include "query/swap.h"
#include "support/nodes.h"

/* window_time(NULL::range, kind, the window's own arguments) */
#define STAND_IN_EXTRA_ARGUMENTS 2

PG_FUNCTION_INFO_V1(windowing_window_support);
PG_FUNCTION_INFO_V1(windowing_window_time);
PG_FUNCTION_INFO_V1(windowing_after_grouping);

/* Our own calls are marked with COERCE_SQL_SYNTAX, which a call that a user typed never has. */
static bool
is_our_call(const void *node, const char *symbol)
{
	return node != NULL && IsA(node, FuncExpr) &&
		   ((const FuncExpr *) node)->funcformat == COERCE_SQL_SYNTAX &&
		   window_function_is(((const FuncExpr *) node)->funcid, symbol);
}

static bool
is_wrapper(const void *node)
{
	return is_our_call(node, "windowing_after_grouping");
}

static Const *
text_constant(const char *string)
{
	return makeConst(TEXTOID, -1, C_COLLATION_OID, -1, CStringGetTextDatum(string), false, false);
}

static const WindowKind *
kind_of_name(Datum name, int nargs)
{
	const WindowKind *kind = window_kind_named(TextDatumGetCString(name));

	return kind != NULL && nargs > STAND_IN_EXTRA_ARGUMENTS + kind->time_argument ? kind : NULL;
}

bool
swap_read_stand_in(Expr *item, WindowCall *call)
{
	FuncExpr *stand_in = (FuncExpr *) item;

	if (!is_our_call(item, "windowing_window_time"))
		return false;
	*call = spec_read_call(
		kind_of_name(lsecond_node(Const, stand_in->args)->constvalue, list_length(stand_in->args)),
		item, list_copy_tail(stand_in->args, STAND_IN_EXTRA_ARGUMENTS));
	return true;
}

static Node *
make_stand_in(const WindowKind *kind, const FuncExpr *call, List *arguments)
{
	List *extra =
		list_make2(makeNullConst(call->funcresulttype, -1, InvalidOid), text_constant(kind->name));

	return (Node *) makeFuncExpr(internal_function("window_time"), call->funcresulttype,
								 list_concat(extra, arguments), InvalidOid, InvalidOid,
								 COERCE_SQL_SYNTAX);
}

/*
 * Wraps a condition of HAVING in a volatile function, so that the planner cannot move it to WHERE.
 * The wrapper's other arguments take two things to path.c: "roles", from note_roles, as a constant;
 * and "columns", which the planner makes available to the grouping since HAVING seems to read them.
 */
static Expr *
after_grouping(Expr *condition, List *roles, List *columns)
{
	List *arguments = list_make2(condition, text_constant(nodeToString(roles)));

	return (Expr *) makeFuncExpr(internal_function("after_grouping"), BOOLOID,
								 list_concat(arguments, columns), InvalidOid, InvalidOid,
								 COERCE_SQL_SYNTAX);
}

/*
 * Notes which GROUP BY items are states of the window, and which are keys. For each item, gives its
 * sortgroupref, and the number of the window's argument that it repeats, or -1. This cannot be
 * worked out later in planning: by then two copies of a subquery are no longer equal, and version
 * 15 has dropped the items that depend on a primary key, even if that key is a state.
 */
static List *
note_roles(Query *query, List *items, const WindowCall *call)
{
	int first_state = call->kind->time_argument + 1;
	List *states = list_copy_tail(((FuncExpr *) call->item)->args, first_state);
	List *roles = NIL;
	ListCell *clause;
	ListCell *item;

	forboth(clause, query->groupClause, item, items)
	{
		int state = list_place(states, lfirst(item));

		roles = lappend(roles,
						list_make2_int((int) lfirst_node(SortGroupClause, clause)->tleSortGroupRef,
									   state < 0 ? -1 : first_state + state));
	}
	return roles;
}

static void
restore_roles(List *roles, List *targets, WindowCall *call, List **groups)
{
	ListCell *lc;

	foreach(lc, roles)
	{
		Expr *group = get_sortgroupref_tle((Index) linitial_int(lfirst(lc)), targets)->expr;
		int argument = lsecond_int(lfirst(lc));

		*groups = list_append_unique(*groups, group);
		if (argument >= 0)
			lfirst(list_nth_cell(call->arguments, argument)) = group;
	}
}

/* Undoes after_grouping, and restores the groups and the call's states from the noted roles. */
List *
swap_release_conditions(List *conditions, List *targets, WindowCall *call, List **groups)
{
	List *released = NIL;
	ListCell *lc;

	foreach(lc, conditions)
	{
		FuncExpr *wrapper = lfirst(lc);

		if (is_wrapper(wrapper))
		{
			Datum roles = lsecond_node(Const, wrapper->args)->constvalue;

			released = list_concat(released, make_ands_implicit(linitial(wrapper->args)));
			restore_roles(stringToNode(TextDatumGetCString(roles)), targets, call, groups);
		}
		else
			released = lappend(released, wrapper);
	}
	return released;
}

/* The columns of this query level that an expression reads. */
static List *
columns_of(Node *node)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, pull_vars_of_level(node, 0))
	{
		Node *column = copyObject(lfirst(lc));

		if (IsA(column, Var))
			((Var *) column)->varlevelsup = 0;
		columns = list_append_unique(columns, column);
	}
	return columns;
}

static bool
may_read_any(Query *query, Node *condition, List *columns)
{
	ListCell *lc;

	foreach(lc, columns_of(compat_ungroup(query, condition)))
	{
		Var *column = lfirst(lc);

		/* A join's alias has yet to be resolved, and could be any column. */
		if (!IsA(column, Var) || list_member(columns, column) ||
			rt_fetch(column->varno, query->rtable)->rtekind == RTE_JOIN)
			return true;
	}
	return false;
}

/* Does a condition read a column that is there only because it depends on a primary key? */
static bool
reads_ungrouped(Node *node, List *groups)
{
	if (node == NULL || list_member(groups, node))
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup == 0;
	return expression_tree_walker(node, reads_ungrouped, groups);
}

/*
 * The planner moves a condition on a GROUP BY item from HAVING to WHERE. For a window's state that
 * would be wrong: without the rows between them, two runs of one state would become one. So we wrap
 * the conditions that read a state, or a column that depends on one. The wrapper is added even if
 * there are none, because it also brings the row arguments' columns up to the node.
 */
static void
protect_states(Query *query, const WindowCall *call, List *groups)
{
	List *columns =
		columns_of((Node *) list_copy_tail(call->arguments, call->kind->time_argument + 1));
	List *held = NIL;
	List *free = NIL;
	ListCell *lc;

	foreach(lc, COMPAT_HAVING_IS_LIST_AT_SWAP ? (List *) query->havingQual
											  : make_ands_implicit((Expr *) query->havingQual))
	{
		if (is_wrapper(lfirst(lc)))
			return;
		if (may_read_any(query, lfirst(lc), columns) ||
			reads_ungrouped(compat_ungroup(query, lfirst(lc)), groups))
			held = lappend(held, lfirst(lc));
		else
			free = lappend(free, lfirst(lc));
	}

	free = lappend(
		free, after_grouping(make_ands_explicit(held), note_roles(query, groups, call), columns));
	query->havingQual =
		COMPAT_HAVING_IS_LIST_AT_SWAP ? (Node *) free : (Node *) make_ands_explicit(free);
}

typedef struct StraySearch
{
	const FuncExpr *item;
	bool may_repeat; /* the walk is in a place where the item stands for the group's window */
} StraySearch;

/* Is the item's function called anywhere that it would have to be computed for a row? */
static bool
has_stray_call(Node *node, StraySearch *search)
{
	StraySearch inner = {search->item, false};

	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == search->item->funcid)
		return !search->may_repeat || !equal(node, search->item) ||
			   expression_tree_walker(node, has_stray_call, &inner);
	return expression_tree_walker(node, has_stray_call, IsA(node, Aggref) ? &inner : search);
}

static bool
is_only_a_group_item(Query *query, List *others, const FuncExpr *item)
{
	StraySearch results = {item, true};
	StraySearch rows = {item, false};

	return !has_stray_call(compat_ungroup(query, query->targetList), &results) &&
		   !has_stray_call(query->havingQual, &results) &&
		   !has_stray_call((Node *) others, &rows) &&
		   !has_stray_call((Node *) query->jointree, &rows) &&
		   !range_table_walker(query->rtable, has_stray_call, &rows,
							   QTW_IGNORE_JOINALIASES | COMPAT_SKIP_GROUP_ENTRY);
}

static const WindowKind *
kind_of_item(const Node *item)
{
	return IsA(item, FuncExpr) ? window_kind_of(((const FuncExpr *) item)->funcid) : NULL;
}

static bool
has_row_dependent_item(List *items)
{
	ListCell *lc;

	foreach(lc, items)
	{
		const WindowKind *kind = kind_of_item(lfirst(lc));

		if (kind != NULL && kind->query_mode == QUERY_ENGINE)
			return true;
	}
	return false;
}

static void
check_row_dependent(Query *query, const WindowCall *call, List *others)
{
	const char *name = call->kind->name;

	if (query->groupingSets != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s() cannot be used with grouping sets", name),
				errhint("Group by the window in a subquery, and roll its result up."));
	if (has_row_dependent_item(others))
		ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
				errmsg("GROUP BY has more than one window that depends on other rows"),
				errhint("Group by one of them in a subquery, and by the other outside it."));
	if (!is_only_a_group_item(query, others, (FuncExpr *) call->item))
		window_report_misplaced(call->kind);
	if (!spec_settings_are_fixed(call))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the sizes of %s() must be the same for every row", name),
				call->kind->may_vary != 0 ? errdetail("%s", call->kind->what_varies) : 0,
				errhint("Use constants or parameters."));
}

/* Does the query have an aggregate that takes its time from a window of this kind? */
static bool
is_seen_across(const Query *query, const WindowKind *kind)
{
	return kind->on_grid && query->hasAggs &&
		   line_is_called_in((Node *) list_make2(query->targetList, query->havingQual), NULL);
}

static void
check_seen_across(Query *query, const WindowCall *call, List *others)
{
	ListCell *lc;

	foreach(lc, others)
	{
		if (kind_of_item(lfirst(lc)) != NULL)
			ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
					errmsg("an aggregate that sees across windows needs just one in GROUP BY"),
					errhint("Group by one of them in a subquery, and by the other outside it."));
	}
	if (call->kind->query_mode != QUERY_ENGINE &&
		(!is_only_a_group_item(query, others, (FuncExpr *) call->item) ||
		 expression_returns_set((Node *) others)))
		ereport(
			ERROR, errcode(ERRCODE_GROUPING_ERROR),
			errmsg(
				"with an aggregate that sees across windows, %s() can only be an item of GROUP BY",
				call->kind->name),
			errhint("Select windows in HAVING, or rows by their time in WHERE. Call any other "
					"set-returning function in FROM."));
	check_row_dependent(query, call, others);
}

/* hop and cumulate also work as set-returning functions, and are left so in any unusual query. */
static bool
can_replace_set(Query *query, const WindowCall *call, List *others)
{
	return optional_node_is_allowed(query) && !has_row_dependent_item(others) &&
		   !expression_returns_set((Node *) others) &&
		   !expression_returns_set((Node *) call->time) && spec_settings_are_fixed(call) &&
		   is_only_a_group_item(query, others, (FuncExpr *) call->item) &&
		   !distributed_leaves_set(query);
}

static Node *
swap_repeats(Node *node, WindowCall *call)
{
	if (node == NULL)
		return NULL;
	if (equal(node, call->item))
		return make_stand_in(call->kind, (FuncExpr *) node,
							 spec_expand_arguments(copyObject((FuncExpr *) node)));
	return IsA(node, Query) ? node : expression_tree_mutator(node, swap_repeats, call);
}

/* The stand-in for a call that the planner is simplifying, or NULL to leave it. */
static Node *
swap(PlannerInfo *root, const WindowKind *kind, const FuncExpr *simplified)
{
	Query *query = root->parse;
	List *items = (List *) compat_ungroup(
		query, get_sortgrouplist_exprs(query->groupClause, query->targetList));
	ListCell *lc;

	foreach(lc, items)
	{
		FuncExpr *item = lfirst(lc);
		WindowCall call;
		List *others;

		if (!IsA(item, FuncExpr) || item->funcid != simplified->funcid)
			continue;

		call = spec_read_call(kind, (Expr *) item, simplified->args);
		others = list_difference(items, list_make1(item));
		if (is_seen_across(query, kind))
			check_seen_across(query, &call, others);
		else if (kind->query_mode == QUERY_ENGINE)
			check_row_dependent(query, &call, others);
		else if (!can_replace_set(query, &call, others))
			return NULL;
		distributed_require_shaped(query, kind);

		/* A cached plan must be made again for another role, or after a REVOKE. */
		function_require_execute(item->funcid);
		record_plan_function_dependency(root, item->funcid);
		root->glob->dependsOnRole = true;

		/* These windows depend on the order in which rows arrive, which workers would shuffle. */
		if (window_numbers_rows(kind) || kind->row_arguments == ROW_ARGUMENTS_STATES)
			root->glob->parallelModeOK = false;

		/* By the time that HAVING is simplified, the item may no longer look like its repeats. */
		if (!COMPAT_HAVING_IS_LIST_AT_SWAP)
			query->havingQual = swap_repeats(query->havingQual, &call);

		if (spec_row_arguments(&call) != NIL)
		{
			if (simplified->funcvariadic)
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("%s() cannot be called with VARIADIC", kind->name),
						errhint("List the states, or pass the array as one state."));
			protect_states(query, &call, items);
		}
		return make_stand_in(kind, simplified, simplified->args);
	}

	if (kind->query_mode == QUERY_ENGINE)
		window_report_misplaced(kind);
	return NULL;
}

/* "item" is the stand-in in GROUP BY, or NULL in a place where it may not be repeated. */
static bool
unify_stand_ins(Node *node, FuncExpr *item)
{
	WindowCall call;

	if (node == NULL)
		return false;
	if (!swap_read_stand_in((Expr *) node, &call))
		return expression_tree_walker(node, unify_stand_ins, IsA(node, Aggref) ? NULL : item);

	if (item == NULL || (!equal(node, item) && !has_planned_subquery((Node *) item, NULL)))
		window_report_misplaced(call.kind);
	((FuncExpr *) node)->args = item->args;
	return false;
}

/*
 * Makes every repeat of the window equal to the item again, since each copy of a subquery in the
 * arguments may have got a plan of its own. The planner's targets share these nodes, so they are
 * changed in place. This also finds a misplaced call that an inlined SQL function had hidden.
 */
void
swap_unify(const WindowCall *call, Node *of_rows, Node *of_groups)
{
	(void) unify_stand_ins(of_rows, NULL);
	(void) unify_stand_ins(of_groups, (FuncExpr *) call->item);
}

Datum
windowing_window_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	const WindowKind *kind;

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL ||
		request->root->parse == NULL)
		PG_RETURN_POINTER(NULL);

	kind = window_kind_of(request->fcall->funcid);
	if (kind == NULL || (kind->query_mode != QUERY_SET && kind->query_mode != QUERY_ENGINE &&
						 !is_seen_across(request->root->parse, kind)))
		PG_RETURN_POINTER(NULL);
	PG_RETURN_POINTER(swap(request->root, kind, request->fcall));
}

typedef struct StandIn
{
	int time_argument; /* -1 if there is no time */
	TimeType time_type;
	char *range; /* [time,), used again for each row */
} StandIn;

static StandIn *
prepare_stand_in(FunctionCallInfo fcinfo)
{
	const WindowKind *kind = NULL;
	MemoryContext caller;
	StandIn *stand_in;
	Oid type;

	if (PG_NARGS() > STAND_IN_EXTRA_ARGUMENTS && !PG_ARGISNULL(1) &&
		get_fn_expr_argtype(fcinfo->flinfo, 1) == TEXTOID &&
		castNode(FuncExpr, fcinfo->flinfo->fn_expr)->funcformat == COERCE_SQL_SYNTAX)
		kind = kind_of_name(PG_GETARG_DATUM(1), PG_NARGS());
	if (kind == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("windowing.window_time() is only for the planner's use"),
				errhint("Put a window function in GROUP BY instead."));

	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	stand_in = palloc(sizeof(StandIn));
	stand_in->time_argument = STAND_IN_EXTRA_ARGUMENTS + kind->time_argument;
	type = get_fn_expr_argtype(fcinfo->flinfo, stand_in->time_argument);
	if (type == UNKNOWNOID)
		stand_in->time_argument = -1;
	stand_in->time_type = type == UNKNOWNOID ? TIME_INT8 : time_type_of(type);
	stand_in->range =
		DatumGetPointer(time_range_make(window_numbers_rows(kind) ? TIME_INT8 : stand_in->time_type,
										&(TimeRange){0, 0, RANGE_LB_INC | RANGE_UB_INF}));
	MemoryContextSwitchTo(caller);
	return stand_in;
}

/* A range from the row's time, or NULL if the row has none. */
Datum
windowing_window_time(PG_FUNCTION_ARGS)
{
	StandIn *stand_in = fcinfo->flinfo->fn_extra;
	int64 time = 0;

	if (stand_in == NULL)
		fcinfo->flinfo->fn_extra = stand_in = prepare_stand_in(fcinfo);

	if (stand_in->time_argument >= 0 &&
		(PG_ARGISNULL(stand_in->time_argument) ||
		 !time_from_datum(stand_in->time_type, PG_GETARG_DATUM(stand_in->time_argument), &time)))
		PG_RETURN_NULL();
	memcpy(stand_in->range + sizeof(RangeType), &time, sizeof(time));
	PG_RETURN_POINTER(stand_in->range);
}

Datum
windowing_after_grouping(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(!PG_ARGISNULL(0) && PG_GETARG_BOOL(0));
}
