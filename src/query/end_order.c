/*
 * end_order.c
 *		The plan node that takes short windows in the order of their starts, and gives them in that of their ends.
 *
 * A short window ends within a known length of its start: see start_index.c. So the start of the last row
 * read bounds the ends of all that are to come. The node works in rounds. Each reads on for that length,
 * sorts what it has, gives the rows that no later one can come before, and keeps the rest for the next.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "compat.h"
#include "query/start_index.h"

/* Guesses, for the cost. */
#define ROWS_IN_ROUND 100
#define COMPARISONS_FOR_ROW 10

/* The input's last two columns are the window's start and end. */
typedef struct EndOrder
{
	CustomScanState base;
	int64 longest;
	bool is_falling;
	AttrNumber end;

	Tuplesortstate *round; /* sorted, or NULL before the first */
	Tuplesortstate *next;
	TupleTableSlot *sorted;
	int64 reached; /* the start of the last row read */
	bool is_read;  /* to its end */
} EndOrder;

static int64
bound_of(TupleTableSlot *row, AttrNumber column)
{
	bool isnull;

	return DatumGetInt64(slot_getattr(row, column, &isnull));
}

static Tuplesortstate *
begin_sort(EndOrder *order)
{
	TupleDesc columns = order->sorted->tts_tupleDescriptor;
	const TypeCacheEntry *type = lookup_type_cache(TupleDescAttr(columns, order->end - 1)->atttypid,
												   TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid operator_id = order->is_falling ? type->gt_opr : type->lt_opr;
	Oid collation = InvalidOid;
	bool nulls_first = false;

	return tuplesort_begin_heap(columns, 1, &order->end, &operator_id, &collation, &nulls_first,
								work_mem, NULL, TUPLESORT_NONE);
}

static void
end_sort(Tuplesortstate **sort)
{
	if (*sort != NULL)
		tuplesort_end(*sort);
	*sort = NULL;
}

static void
read_round(EndOrder *order)
{
	Span starts = EMPTY_SPAN;

	end_sort(&order->round);
	order->round = order->next != NULL ? order->next : begin_sort(order);
	order->next = begin_sort(order);
	while (span_is_empty(starts) || span_length(starts) <= order->longest + 1)
	{
		TupleTableSlot *row = ExecProcNode(linitial(order->base.custom_ps));

		order->is_read = TupIsNull(row);
		if (order->is_read)
			break;
		order->reached = bound_of(row, order->end - 1);
		starts = span_union(starts, span_of_instant(order->reached));
		tuplesort_puttupleslot(order->round, row);
	}
	tuplesort_performsort(order->round);
}

static bool
precedes_unread(const EndOrder *order, int64 end)
{
	if (order->is_read)
		return true;
	return order->is_falling ? end >= time_add(order->reached, order->longest)
							 : end <= order->reached;
}

/* Returns false at the end. */
static bool
fetch_sorted(EndOrder *order)
{
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (order->round != NULL &&
			tuplesort_gettupleslot(order->round, true, false, order->sorted, NULL))
		{
			if (precedes_unread(order, bound_of(order->sorted, order->end)))
				return true;
			tuplesort_puttupleslot(order->next, order->sorted);
		}
		else if (order->is_read)
			return false;
		else
			read_round(order);
	}
}

static TupleTableSlot *
execute(CustomScanState *node)
{
	EndOrder *order = (EndOrder *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;

	if (!fetch_sorted(order))
		return NULL;
	ResetExprContext(context);
	context->ecxt_scantuple = ExecCopySlot(node->ss.ss_ScanTupleSlot, order->sorted);
	return node->ss.ps.ps_ProjInfo != NULL ? ExecProject(node->ss.ps.ps_ProjInfo)
										   : context->ecxt_scantuple;
}

static void
begin(CustomScanState *node, EState *executor, int flags)
{
	EndOrder *order = (EndOrder *) node;
	const CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	PlanState *input = ExecInitNode(linitial(plan->custom_plans), executor, flags);

	node->custom_ps = list_make1(input);
	order->longest = DatumGetInt64(linitial_node(Const, plan->custom_private)->constvalue);
	order->is_falling = boolVal(lsecond(plan->custom_private));
	order->end = (AttrNumber) list_length(plan->custom_scan_tlist);
	order->sorted = ExecInitExtraTupleSlot(executor, ExecGetResultType(input), &TTSOpsMinimalTuple);
}

static void
forget_rows(EndOrder *order)
{
	ExecClearTuple(order->sorted);
	end_sort(&order->round);
	end_sort(&order->next);
	order->is_read = false;
}

static void
restart(CustomScanState *node)
{
	PlanState *input = linitial(node->custom_ps);

	forget_rows((EndOrder *) node);
	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(input, node->ss.ps.chgParam);
	if (input->chgParam == NULL)
		ExecReScan(input);
}

static void
end(CustomScanState *node)
{
	forget_rows((EndOrder *) node);
	ExecEndNode(linitial(node->custom_ps));
}

static const CustomExecMethods execution_methods = {.CustomName = "OrderByEnd",
													.BeginCustomScan = begin,
													.ExecCustomScan = execute,
													.EndCustomScan = end,
													.ReScanCustomScan = restart};

static Node *
create_state(CustomScan *plan)
{
	EndOrder *order = palloc0(sizeof(EndOrder));

	NodeSetTag(order, T_CustomScanState);
	order->base.methods = &execution_methods;
	return (Node *) order;
}

static const CustomScanMethods plan_methods = {"OrderByEnd", create_state};

/* The input has tested the table's conditions. */
static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &plan_methods;
	plan->scan.plan.targetlist = targets;
	plan->custom_plans = children;
	plan->custom_scan_tlist = copyObject(((Plan *) linitial(children))->targetlist);
	plan->custom_private = path->custom_private;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {"OrderByEnd", create_plan};

/* "input" must give only short windows, by their starts and in the direction of "key", which is on "end". */
Path *
end_order_path(PlannerInfo *root, RelOptInfo *rel, Path *input, const WindowColumn *column,
			   Expr *end, PathKey *key)
{
	CustomPath *path = makeNode(CustomPath);
	PathTarget *target = copy_pathtarget(rel->reltarget);
	Cost run = input->total_cost - input->startup_cost +
			   input->rows * COMPARISONS_FOR_ROW * cpu_operator_cost;

	add_column_to_pathtarget(target, column->start, 0);
	add_column_to_pathtarget(target, end, 0);
	path->methods = &path_methods;
	path->custom_paths = list_make1(create_projection_path(root, rel, input, target));
	path->custom_private =
		list_make2(makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(column->longest),
							 false, FLOAT8PASSBYVAL),
				   makeBoolean((int) compat_pathkey_direction(key) == BTGreaterStrategyNumber));
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.pathkeys = list_make1(key);
	path->path.rows = input->rows;
	path->path.startup_cost = input->startup_cost + run * Min(1, ROWS_IN_ROUND / input->rows);
	path->path.total_cost = input->startup_cost + run;
	return &path->path;
}

void
end_order_init(void)
{
	RegisterCustomScanMethods(&plan_methods);
}
