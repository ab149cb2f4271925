/*
 * live_scan.c
 *		The plan node that gives a live view its open windows.
 *
 * The view asks for them as rows of the result table, with the condition scan_open_windows(), and
 * the planner puts this node in place of that scan. So the server checks rights and applies
 * policies to the open windows just as it does to the table's own rows. A function in FROM could
 * not tell whether a view had called it, and would have to ask for rights of the current user.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/inspect/live.h"

/* As many as the planner expects of a function in FROM. */
#define EXPECTED_WINDOWS 1000

PG_FUNCTION_INFO_V1(windowing_scan_open_windows);

typedef struct LiveScan
{
	CustomScanState base;
	Tuplestorestate *windows; /* NULL until the first is fetched */
	TupleTableSlot *window;
	int *columns; /* for each attribute of the table: the stream's column, from 0, or -1 */
} LiveScan;

static set_rel_pathlist_hook_type previous_hook;

/* The planner takes every call that is used as it should be out of the query. */
Datum
windowing_scan_open_windows(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("scan_open_windows() cannot be called here"),
			errhint("Read the stream's live view instead."));
	PG_RETURN_NULL();
}

/* A column that a user has added to the table has no value yet, and a policy may depend on it. */
static int *
match_columns(const LiveScan *scan, const Stream *stream)
{
	const Scan *plan = (Scan *) scan->base.ss.ps.plan;
	TupleDesc table = RelationGetDescr(scan->base.ss.ss_currentRelation);
	int *columns = palloc(table->natts * sizeof(int));
	Bitmapset *read = NULL;

	pull_varattnos((Node *) list_make2(plan->plan.targetlist, plan->plan.qual), plan->scanrelid,
				   &read);
	for (int i = 0; i < table->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(table, i);

		columns[i] = get_attnum(stream->parts[PART_QUERY_VIEW], NameStr(attribute->attname)) - 1;
		if (columns[i] >= 0 || attribute->attisdropped)
			continue;
		if (bms_is_member(attribute->attnum - FirstLowInvalidHeapAttributeNumber, read) ||
			bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the open windows of stream %s have no column \"%s\"",
						   stream_name(stream), NameStr(attribute->attname)),
					errhint("Let the result's policies read only columns of the stream's query, or "
							"add the column to that query."));
	}
	return columns;
}

/* The stream's columns, with the types that they have in the table. */
static TupleDesc
describe_windows(const LiveScan *scan)
{
	TupleDesc table = RelationGetDescr(scan->base.ss.ss_currentRelation);
	int count = 0;
	TupleDesc desc;

	for (int i = 0; i < table->natts; i++)
		count = Max(count, scan->columns[i] + 1);
	desc = CreateTemplateTupleDesc(count);
	for (int i = 0; i < table->natts; i++)
	{
		if (scan->columns[i] >= 0)
			TupleDescCopyEntry(desc, (AttrNumber) (scan->columns[i] + 1), table,
							   (AttrNumber) (i + 1));
	}
	return desc;
}

static void
compute_windows(LiveScan *scan)
{
	PlanState *state = &scan->base.ss.ps;
	List *pairs = ((CustomScan *) state->plan)->custom_exprs;
	Stream *stream = stream_read_in_query(RelationGetRelid(scan->base.ss.ss_currentRelation));
	Tuplestorestate *windows = tuplestore_begin_heap(true, false, work_mem);
	WantedValues *wanted;
	TupleDesc desc;

	scan->columns = match_columns(scan, stream);
	desc = describe_windows(scan);
	wanted = live_want_any(desc);
	for (int i = 0; i < list_length(pairs); i += 2)
	{
		int number = DatumGetInt32(list_nth_node(Const, pairs, i)->constvalue);
		int column = scan->columns[abs(number) - 1];
		NullableDatum value;

		value.value = ExecEvalExpr(ExecInitExpr(list_nth(pairs, i + 1), state),
								   state->ps_ExprContext, &value.isnull);
		live_want(&wanted[column], number < 0, value);
	}
	live_compute(stream, wanted, desc, windows);
	scan->window = ExecInitExtraTupleSlot(state->state, desc, &TTSOpsMinimalTuple);
	scan->windows = windows;
}

static TupleTableSlot *
next_window(ScanState *state)
{
	LiveScan *scan = (LiveScan *) state;
	TupleTableSlot *row = ExecClearTuple(state->ss_ScanTupleSlot);

	if (scan->windows == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(state->ps.state->es_query_cxt);

		compute_windows(scan);
		MemoryContextSwitchTo(caller);
	}
	if (!tuplestore_gettupleslot(scan->windows, true, false, scan->window))
		return row;

	slot_getallattrs(scan->window);
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		int column = scan->columns[i];

		row->tts_isnull[i] = column < 0 || scan->window->tts_isnull[column];
		row->tts_values[i] = column < 0 ? (Datum) 0 : scan->window->tts_values[column];
	}
	row->tts_tableOid = RelationGetRelid(state->ss_currentRelation);
	return ExecStoreVirtualTuple(row);
}

static bool
recheck_window(ScanState *state, TupleTableSlot *row)
{
	return true;
}

static void
begin_scan(CustomScanState *node, EState *executor, int flags)
{
}

static TupleTableSlot *
execute_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_window, recheck_window);
}

/* The wanted keys are the same for the whole query, so the windows are computed once. */
static void
restart_scan(CustomScanState *node)
{
	LiveScan *scan = (LiveScan *) node;

	ExecScanReScan(&node->ss);
	if (scan->windows != NULL)
		tuplestore_rescan(scan->windows);
}

static void
end_scan(CustomScanState *node)
{
	LiveScan *scan = (LiveScan *) node;

	if (scan->windows != NULL)
		tuplestore_end(scan->windows);
}

static const CustomExecMethods execution_methods = {.CustomName = "OpenWindows",
													.BeginCustomScan = begin_scan,
													.ExecCustomScan = execute_scan,
													.EndCustomScan = end_scan,
													.ReScanCustomScan = restart_scan};

static Node *
create_state(CustomScan *plan)
{
	LiveScan *scan = palloc0(sizeof(LiveScan));

	NodeSetTag(scan, T_CustomScanState);
	scan->base.methods = &execution_methods;
	return (Node *) scan;
}

static const CustomScanMethods plan_methods = {"OpenWindows", create_state};

static bool
asks_for_open_windows(const Node *condition)
{
	const FuncExpr *call = (const FuncExpr *) condition;

	return IsA(call, FuncExpr) && list_length(call->args) == 1 && IsA(linitial(call->args), Var) &&
		   linitial_node(Var, call->args)->varattno == TableOidAttributeNumber &&
		   window_function_is(call->funcid, "windowing_scan_open_windows");
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	ListCell *lc;

	plan->methods = &plan_methods;
	plan->flags = path->flags;
	plan->scan.scanrelid = rel->relid;
	plan->scan.plan.targetlist = targets;
	foreach(lc, extract_actual_clauses(clauses, false))
	{
		if (asks_for_open_windows(lfirst(lc)))
			continue;
		plan->scan.plan.qual = lappend(plan->scan.plan.qual, lfirst(lc));
		plan->custom_exprs = list_concat(plan->custom_exprs, live_wanted_pair(lfirst(lc)));
	}
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {"OpenWindows", create_plan};

static void
replace_paths(PlannerInfo *root, RelOptInfo *rel)
{
	CustomPath *path = makeNode(CustomPath);

	/* What the table's indexes and statistics say is true of its own rows only. */
	rel->indexlist = rel->pathlist = rel->partial_pathlist = NIL;
	rel->consider_parallel = false;
	rel->tuples = EXPECTED_WINDOWS;
	rel->rows = EXPECTED_WINDOWS;

	path->methods = &path_methods;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	path->path.rows = rel->rows;
	path->path.total_cost = rel->rows * cpu_tuple_cost;
	add_path(rel, &path->path);
}

static void
plan_relation(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	ListCell *lc;

	if (previous_hook != NULL)
		previous_hook(root, rel, index, entry);
	if (entry->rtekind != RTE_RELATION || entry->inh || IS_DUMMY_REL(rel))
		return;
	foreach(lc, rel->baserestrictinfo)
	{
		if (asks_for_open_windows((Node *) lfirst_node(RestrictInfo, lc)->clause))
		{
			replace_paths(root, rel);
			return;
		}
	}
}

void
live_scan_init(void)
{
	RegisterCustomScanMethods(&plan_methods);
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = plan_relation;
}
