/*
 * bounds.c
 *		tumble_start, hop_end and the like: aggregates that stand for a bound of the group's window.
 *
 * They are aggregates so that they may name the time, which is not grouped. If one repeats its window's
 * arguments, it reads no rows, and the engine fills it in. Otherwise only those of tumble have a value
 * (window/tumble_bounds.c), since no other window follows from a group's rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "query/bounds.h"
#include "support/nodes.h"

PG_FUNCTION_INFO_V1(windowing_bound_step);

static bool
has_step(const Aggref *aggregate, const char *symbol)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	Oid step;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	step = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;
	ReleaseSysCache(tuple);
	return window_function_is(step, symbol);
}

/* Does an expression have a bound that only the engine can give? It is a tree walker. */
bool
bounds_need_engine(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		return has_step((Aggref *) node, "windowing_bound_step");
	return expression_tree_walker(node, bounds_need_engine, context);
}

static void
report_misplaced(const Aggref *aggregate)
{
	ereport(
		ERROR, errcode(ERRCODE_GROUPING_ERROR),
		aggregate != NULL ? errmsg("%s() has no window to take its value from",
								   get_func_name(aggregate->aggfnoid))
						  : errmsg("the bound of a window cannot be used with OVER"),
		errdetail(
			"It needs its window in GROUP BY, with the same arguments, and no FILTER, grouping sets or sizes that differ from row to row."),
		errhint("Repeat the window's arguments, or select lower() or upper() of the window."));
}

static bool
is_same_argument(Node *own, Node *windows)
{
	if (own == NULL)
		return IsA(windows, Const) && ((Const *) windows)->constisnull;
	return equal(eval_const_expressions(NULL, own), windows);
}

/* Each copy of a subquery gets a plan of its own, after which they can no longer be compared. */
static bool
repeats_arguments(const Aggref *aggregate, const List *arguments, bool trusts_subqueries)
{
	ListCell *lc;

	foreach(lc, arguments)
	{
		int place = foreach_current_index(lc);
		Node *own = place < list_length(aggregate->aggargtypes)
						? (Node *) list_nth_node(TargetEntry, aggregate->args, place)->expr
						: NULL;

		if (!is_same_argument(own, lfirst(lc)) &&
			!(trusts_subqueries && has_planned_subquery(own, NULL) &&
			  has_planned_subquery(lfirst(lc), NULL)))
			return false;
	}
	return true;
}

/*
 * Is an aggregate a bound of the window that has this kind and these arguments? Refuses one that is not,
 * and could have no other value. A bound is named after its kind of window.
 */
bool
bounds_match(const Aggref *aggregate, const WindowKind *kind, const List *arguments,
			 WindowBound *bound)
{
	bool needs_engine = has_step(aggregate, "windowing_bound_step");
	const char *name;

	if (!needs_engine && !has_step(aggregate, "windowing_tumble_bounds_step"))
		return false;

	/* Without fill_for it is a tumble, whose bounds have no rows to go by in an empty window. */
	if (kind == &fill_kind)
	{
		kind = &tumble_kind;
		arguments = list_delete_nth_cell(list_copy(arguments), 2);
	}
	name = get_func_name(aggregate->aggfnoid);
	*bound = strcmp(name, psprintf("%s_end", kind->name)) == 0 ? WINDOW_END : WINDOW_START;
	if ((*bound == WINDOW_END || strcmp(name, psprintf("%s_start", kind->name)) == 0) &&
		aggregate->aggfilter == NULL && repeats_arguments(aggregate, arguments, needs_engine))
		return true;
	if (needs_engine)
		report_misplaced(aggregate);
	return false;
}

/* Fills in the output columns that follow the engine's own, as lower() and upper() would. */
void
bounds_fill(const List *bounds, const WindowShape *shape, const SweptWindow *swept, Datum *values,
			bool *isnull)
{
	const TimeRange *range = &swept->window.range;
	ListCell *lc;

	foreach(lc, bounds)
	{
		int64 value = lfirst_int(lc) == WINDOW_START ? range->start : range->end;

		/* An int8range has the integer after an inclusive end. */
		if (lfirst_int(lc) == WINDOW_END && (range->flags & RANGE_UB_INC) != 0 &&
			time_is_integer(shape->range_type))
			value = time_add(value, 1);
		*isnull++ = swept->timeless;
		*values++ = Int64GetDatum(value);
	}
}

/* Only PostgreSQL's own grouping calls this. */
Datum
windowing_bound_step(PG_FUNCTION_ARGS)
{
	report_misplaced(AggGetAggref(fcinfo));
	PG_RETURN_NULL();
}
