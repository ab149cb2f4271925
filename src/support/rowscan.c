/*
 * rowscan.c
 *		Lets the executor read rows that we hold in memory, without making tuples of them.
 *
 * The plan holds a pointer to its source, so it must be neither cached nor sent to another
 * process.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"

#include "support/rowscan.h"

typedef struct RowScanState
{
	CustomScanState base;
	RowSource *source;
} RowScanState;

static void
rowscan_begin(CustomScanState *node, EState *estate, int eflags)
{
	RowSource *source = ((RowScanState *) node)->source;

	source->rewind(source);
}

static TupleTableSlot *
rowscan_next(ScanState *node)
{
	RowSource *source = ((RowScanState *) node)->source;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);
	MemoryContext caller = MemoryContextSwitchTo(node->ps.ps_ExprContext->ecxt_per_tuple_memory);

	if (source->next(source, slot->tts_values, slot->tts_isnull))
		ExecStoreVirtualTuple(slot);
	MemoryContextSwitchTo(caller);
	return slot;
}

static bool
rowscan_recheck(ScanState *node, TupleTableSlot *slot)
{
	return true;
}

static TupleTableSlot *
rowscan_exec(CustomScanState *node)
{
	return ExecScan(&node->ss, rowscan_next, rowscan_recheck);
}

static void
rowscan_end(CustomScanState *node)
{
}

static void
rowscan_rescan(CustomScanState *node)
{
	RowSource *source = ((RowScanState *) node)->source;

	source->rewind(source);
	ExecScanReScan(&node->ss);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "WindowingRows",
	.BeginCustomScan = rowscan_begin,
	.ExecCustomScan = rowscan_exec,
	.EndCustomScan = rowscan_end,
	.ReScanCustomScan = rowscan_rescan,
};

static Node *
rowscan_create_state(CustomScan *plan)
{
	RowScanState *state = palloc0(sizeof(RowScanState));

	NodeSetTag(state, T_CustomScanState);
	state->base.methods = &exec_methods;
	state->source =
		(RowSource *) DatumGetPointer(linitial_node(Const, plan->custom_private)->constvalue);
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {
	.CustomName = "WindowingRows",
	.CreateCustomScanState = rowscan_create_state,
};

/* "columns" is a target list that describes the source's rows. */
CustomScan *
rowscan_make(RowSource *source, List *columns, List *targetlist, List *qual)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targetlist;
	plan->scan.plan.qual = qual;
	plan->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	plan->custom_scan_tlist = columns;
	plan->custom_private = list_make1(makeConst(INTERNALOID, -1, InvalidOid, sizeof(Datum),
												PointerGetDatum(source), false, true));
	plan->methods = &scan_methods;
	return plan;
}

bool
rowscan_is(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &scan_methods;
}
