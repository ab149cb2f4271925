/*
 * delete_scan.c
 *		Captures the rows of a plain DELETE from the scan that has found them.
 *
 * For a row trigger, the server looks up each deleted row again, which costs a third of what it does to
 * delete it. But if a scan of the table feeds the DELETE directly, that still has the row when it is asked
 * for the next, and the statement's count of rows tells whether it was deleted. So the statement's own copy
 * of the triggers is switched off, and their clauses are evaluated at that moment instead.
 *
 * This is only for speed. Any other plan, and a table with row triggers of the user's, go the usual way.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "stream/capture/delete_scan.h"

/* It lives as long as its statement. */
typedef struct DeleteScan
{
	dlist_node link;
	MemoryContextCallback end;
	ScanState *scan;
	ExecProcNodeMtd next_row; /* the scan's own method */
	ModifyTableState *modify;
	ResultRelInfo *target;
	List *clauses;	/* ExprStates */
	bool has_row;	/* the scan has given one */
	uint64 deleted; /* the statement's count before that row */
} DeleteScan;

/* The one that ran last is first. */
static dlist_head scans = DLIST_STATIC_INIT(scans);

static DeleteScan *
find_scan(const PlanState *node)
{
	dlist_iter each;

	dlist_foreach(each, &scans)
	{
		DeleteScan *found = dlist_container(DeleteScan, link, each.cur);

		if (&found->scan->ps == node)
		{
			dlist_move_head(&scans, each.cur);
			return found;
		}
	}
	elog(ERROR, "unknown scan of a DELETE");
}

static void
capture_scanned_row(const DeleteScan *watched)
{
	ExprContext *context = GetPerTupleExprContext(watched->scan->ps.state);
	ListCell *lc;

	context->ecxt_innertuple = watched->scan->ss_ScanTupleSlot;
	foreach(lc, watched->clauses)
		(void) ExecQual(lfirst(lc), context);
}

/*
 * Once a statement has met a concurrent update, it may have deleted a later version than the one that was
 * scanned. That is now the last of the row's versions. The triggers take it, and all rows after it.
 */
static pg_noinline void
hand_back(const DeleteScan *watched)
{
	TableScanDesc versions = table_beginscan_tid(watched->target->ri_RelationDesc, SnapshotAny);
	ItemPointerData place = watched->scan->ss_ScanTupleSlot->tts_tid;

	table_tuple_get_latest_tid(versions, &place);
	table_endscan(versions);
	watched->target->ri_TrigDesc->trig_delete_after_row = true;
	ExecARDeleteTriggers(watched->scan->ps.state, watched->target, &place, NULL, NULL, false);
	ExecSetExecProcNode(&watched->scan->ps, watched->next_row);
}

static TupleTableSlot *
capture_and_scan(PlanState *node)
{
	DeleteScan *watched = find_scan(node);

	if (watched->has_row && node->state->es_processed != watched->deleted)
	{
		if (likely(watched->modify->mt_epqstate.recheckplanstate == NULL))
			capture_scanned_row(watched);
		else
			hand_back(watched);
	}
	watched->has_row = true;
	watched->deleted = node->state->es_processed;
	return watched->next_row(node);
}

/* The compiled clauses of the table's row triggers for DELETE. NIL unless all are capture triggers. */
static List *
delete_clauses(const ResultRelInfo *target)
{
	List *clauses = NIL;

	for (int i = 0; target->ri_TrigDesc != NULL && i < target->ri_TrigDesc->numtriggers; i++)
	{
		int16 type = target->ri_TrigDesc->triggers[i].tgtype;

		if (!TRIGGER_FOR_ROW(type) || !TRIGGER_FOR_DELETE(type))
			continue;
		if (!TRIGGER_FOR_AFTER(type) || target->ri_TrigWhenExprs[i] == NULL)
			return NIL;
		clauses = lappend(clauses, target->ri_TrigWhenExprs[i]);
	}
	return clauses;
}

/* The table that a node scans, if that is a heap from which the statement deletes. */
static ResultRelInfo *
target_of(const PlanState *node)
{
	ResultRelInfo *target;

	if (!IsA(node, SeqScanState) && !IsA(node, IndexScanState) && !IsA(node, BitmapHeapScanState) &&
		!IsA(node, TidScanState) && !IsA(node, TidRangeScanState))
		return NULL;
	target = node->state->es_result_relations[((const Scan *) node->plan)->scanrelid - 1];
	return target != NULL && target->ri_RelationDesc->rd_tableam == GetHeapamTableAmRoutine()
			   ? target
			   : NULL;
}

static void
forget_scan(void *watched)
{
	dlist_delete(&((DeleteScan *) watched)->link);
}

static void
watch_scan(ModifyTableState *modify, PlanState *node)
{
	ResultRelInfo *target = target_of(node);
	List *clauses = target != NULL ? delete_clauses(target) : NIL;
	DeleteScan *watched;

	if (clauses == NIL)
		return;
	watched = palloc(sizeof(DeleteScan));
	*watched = (DeleteScan){.end = {forget_scan, watched},
							.scan = (ScanState *) node,
							.next_row = node->ExecProcNodeReal,
							.modify = modify,
							.target = target,
							.clauses = clauses};
	dlist_push_head(&scans, &watched->link);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &watched->end);
	ExecSetExecProcNode(node, capture_and_scan);
	target->ri_TrigDesc->trig_delete_after_row = false;
}

/*
 * Call this in the statement's memory, when the clauses of its capture triggers have been compiled, and no
 * others. With RETURNING, the caller may stop at a row, and the scan would never be asked for the next.
 */
void
delete_scan_take_over(QueryDesc *query)
{
	ModifyTableState *modify = (ModifyTableState *) query->planstate;
	PlanState *input;

	if (query->operation != CMD_DELETE || query->plannedstmt->hasReturning ||
		query->plannedstmt->hasModifyingCTE || !IsA(modify, ModifyTableState) || !modify->canSetTag)
		return;
	input = outerPlanState(modify);
	if (!IsA(input, AppendState))
		watch_scan(modify, input);
	else if (((AppendState *) input)->as_nasyncplans == 0)
	{
		for (int i = 0; i < ((AppendState *) input)->as_nplans; i++)
			watch_scan(modify, ((AppendState *) input)->appendplans[i]);
	}
}
