/*
 * start_index.c
 *		What start_bounds.c, start_order.c and end_order.c share.
 *
 * A GiST index on a result's windows would cost each row several times what its B-trees do. But a window
 * that overlaps a time, and is no longer than some limit, starts at most that long before it, so the B-tree
 * on lower(during) can find it. Only the other windows go into a GiST index, whose predicate is
 * is_long(during, limit). That index is empty for fixed windows.
 *
 * The predicate is all that the planner goes by, so the answers are right whoever has written the rows. It
 * also gets the library loaded in time, as the planner simplifies it before it makes any paths.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "query/start_index.h"

/* For windows whose lengths follow from their rows. */
#define GAPS_IN_SHORT_SESSION 16
#define OTHER_SHORT_SECONDS SECS_PER_DAY

/* Far enough from overflow. */
#define GREATEST_LIMIT (TIME_MAX / 4)

/* If many windows are long after all, their index is still the best way to them. */
#define SHARE_OF_LONG 0.0001

PG_FUNCTION_INFO_V1(windowing_is_long);
PG_FUNCTION_INFO_V1(windowing_is_long_support);
PG_FUNCTION_INFO_V1(windowing_earlier);

static bool
find_bound_type(Oid range, TimeType *type)
{
	*type = range == TSTZRANGEOID ? TIME_TIMESTAMPTZ
			: range == TSRANGEOID ? TIME_TIMESTAMP
								  : TIME_INT8;
	return time_range_type(*type) == range;
}

/* is_long(window, limit): false only if it includes its start, and ends within the limit of that. */
Datum
windowing_is_long(PG_FUNCTION_ARGS)
{
	RangeType *window = PG_GETARG_RANGE_P(0);
	TimeType type;
	TimeRange range;
	int64 length;

	PG_RETURN_BOOL(!find_bound_type(RangeTypeGetOid(window), &type) ||
				   !time_range_read(RangeTypePGetDatum(window), &range) ||
				   !(range.flags & RANGE_LB_INC) || range.start == TIME_MIN ||
				   range.end == TIME_MAX || pg_sub_s64_overflow(range.end, range.start, &length) ||
				   length > PG_GETARG_INT64(1));
}

Datum
windowing_is_long_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (!IsA(request, SupportRequestSelectivity))
		PG_RETURN_POINTER(NULL);
	((SupportRequestSelectivity *) request)->selectivity = SHARE_OF_LONG;
	PG_RETURN_POINTER(request);
}

/* earlier(time, length): NULL if no time is that much earlier. */
Datum
windowing_earlier(PG_FUNCTION_ARGS)
{
	Oid given = get_fn_expr_argtype(fcinfo->flinfo, 0);
	TimeType type;
	int64 time;

	if (!time_type_lookup(given, &type) || time_bound_type(type) != given || PG_GETARG_INT64(1) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("earlier() takes a window's bound, and a length that is not negative"));
	if (pg_sub_s64_overflow(Min(PG_GETARG_INT64(0), time_greatest(type)), PG_GETARG_INT64(1),
							&time) ||
		time < time_least(type))
		PG_RETURN_NULL();
	PG_RETURN_INT64(time);
}

/* A limit for is_long() that few windows of this shape exceed. Any other would only be slower. */
int64
start_index_longest(WindowShape *shape)
{
	Span around;
	int64 length;

	if (shape->stretch > 0)
		return Min(shape->stretch, GREATEST_LIMIT / GAPS_IN_SHORT_SESSION) * GAPS_IN_SHORT_SESSION;
	if (shape->kind->follows_rows)
		return OTHER_SHORT_SECONDS * (time_is_integer(shape->range_type) ? 1 : USECS_PER_SEC);

	/* An eighth more allows for the longer months and days. */
	around = window_rows_needed(shape, span_of_instant(0));
	if (pg_sub_s64_overflow(around.until, around.since, &length))
		return GREATEST_LIMIT;
	return Min(time_add(length, length / 8), GREATEST_LIMIT);
}

/* Is an index's predicate is_long(column, constant)? */
bool
start_index_is_long_test(const List *predicate)
{
	const FuncExpr *call = list_length(predicate) == 1 ? linitial(predicate) : NULL;

	return call != NULL && IsA(call, FuncExpr) && list_length(call->args) == 2 &&
		   IsA(linitial(call->args), Var) && IsA(lsecond(call->args), Const) &&
		   window_function_is(call->funcid, "windowing_is_long");
}

/* Returns false unless the table has an index of long windows. */
bool
start_index_find(const RelOptInfo *rel, WindowColumn *column)
{
	ListCell *lc;

	foreach(lc, rel->indexlist)
	{
		const List *predicate = lfirst_node(IndexOptInfo, lc)->indpred;
		FuncExpr *call = start_index_is_long_test(predicate) ? linitial(predicate) : NULL;

		if (call == NULL ||
			DatumGetInt64(lsecond_node(Const, call->args)->constvalue) > GREATEST_LIMIT ||
			!find_bound_type(linitial_node(Var, call->args)->vartype, &column->type))
			continue;
		column->is_long = (Expr *) call;
		column->window = linitial(call->args);
		column->longest = Max(0, DatumGetInt64(lsecond_node(Const, call->args)->constvalue));
		column->start = (Expr *) makeFuncExpr(F_LOWER_ANYRANGE, time_bound_type(column->type),
											  list_make1(column->window), InvalidOid, InvalidOid,
											  COERCE_EXPLICIT_CALL);
		return true;
	}
	return false;
}

/*
 * The index paths that a table would have with more conditions, if the query wanted its rows in "order".
 * Their parent is a copy of the table's entry, which has those conditions and that many rows.
 *
 * The conditions may be tested before the table's policies, so they must not be able to show a row.
 */
List *
start_index_paths(PlannerInfo *root, const RelOptInfo *rel, List *conditions, List *order,
				  double rows)
{
	RelOptInfo *copy = palloc(sizeof(RelOptInfo));
	List *own_order = root->query_pathkeys;
	List *added = NIL;
	ListCell *lc;

	foreach(lc, conditions)
		added = lappend(added, make_simple_restrictinfo(root, copyObject(lfirst(lc))));
	*copy = *rel;
	copy->rows = rows;
	copy->consider_startup |= order != NIL;
	copy->pathlist = copy->partial_pathlist = copy->ppilist = copy->indexlist = NIL;
	copy->baserestrictinfo = list_concat_copy(rel->baserestrictinfo, added);
	foreach(lc, rel->indexlist)
	{
		IndexOptInfo *index = palloc(sizeof(IndexOptInfo));

		*index = *lfirst_node(IndexOptInfo, lc);
		index->rel = copy;
		index->indrestrictinfo = list_concat_copy(index->indrestrictinfo, added);
		copy->indexlist = lappend(copy->indexlist, index);
	}

	root->query_pathkeys = order;
	create_index_paths(root, copy);
	root->query_pathkeys = own_order;
	return copy->pathlist;
}
