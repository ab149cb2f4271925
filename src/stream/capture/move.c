/*
 * move.c
 *		Pairs the delete and the insert with which an UPDATE moves a row to another partition.
 *
 * A move fires the triggers of a delete and then those of an insert. Taken as that, it could be
 * judged a purge and a new row, and count twice. So we note each delete that may be half of a move,
 * and take the next insert for its other half. That insert may never come: the row may leave the
 * source, or a BEFORE trigger may skip it. The note must therefore end when the statement is done
 * with the row, which shows in one of two ways:
 *
 * - The executor resets its per-row memory before the next row. The note lives in that memory.
 * - A write in WITH returns the row to the rest of its statement, which shares that memory and
 *   may insert before the next reset. An executor hook watches for this.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "replication/logicalworker.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "stream/capture/move.h"

typedef struct Move
{
	dlist_node node;
	Departure departure; /* its address is InvalidOid once no insert is expected */
	MemoryContext row_memory;
	MemoryContextCallback end;
} Move;

static dlist_head moves = DLIST_STATIC_INIT(moves);
static ExecutorStart_hook_type previous_hook;
static ExecProcNodeMtd run_modify_table;

/* The heap marks a row that has moved. Logical replication and other access methods may not. */
Moved
move_check(Oid partition, ItemPointer place)
{
	Relation relation = table_open(partition, NoLock);
	HeapTupleData tuple = {.t_self = *place};
	Buffer buffer;
	Moved moved = MOVED_PERHAPS;

	if (relation->rd_tableam == GetHeapamTableAmRoutine() && !IsLogicalWorker() &&
		heap_fetch(relation, SnapshotAny, &tuple, &buffer, false))
	{
		moved = HeapTupleHeaderIndicatesMovedPartitions(tuple.t_data) ? MOVED_YES : MOVED_NO;
		ReleaseBuffer(buffer);
	}
	table_close(relation, NoLock);
	return moved;
}

static void
forget_move(void *move)
{
	dlist_delete(&((Move *) move)->node);
}

/* Call this in the executor's per-row memory. */
void
move_begin(const Departure *departure)
{
	Move *move = palloc(sizeof(Move));

	*move = (Move){
		.departure = *departure, .row_memory = CurrentMemoryContext, .end = {forget_move, move}};
	dlist_push_head(&moves, &move->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &move->end);
}

/*
 * If this insert is the second half of a move, returns the first. A statement that a trigger runs
 * between the halves has per-row memory of its own, and a row never moves to the partition that it
 * was in.
 */
const Departure *
move_end(Oid address, Oid partition)
{
	dlist_iter each;

	dlist_foreach(each, &moves)
	{
		Move *move = dlist_container(Move, node, each.cur);

		if (move->departure.address == address && move->row_memory == CurrentMemoryContext)
		{
			move->departure.address = InvalidOid;
			return move->departure.partition != partition ? &move->departure : NULL;
		}
	}
	return NULL;
}

static TupleTableSlot *
run_and_end_moves(PlanState *node)
{
	TupleTableSlot *row = run_modify_table(node);
	dlist_iter each;

	dlist_foreach(each, &moves)
	{
		Move *move = dlist_container(Move, node, each.cur);

		if (move->row_memory == GetPerTupleMemoryContext(node->state))
			move->departure.address = InvalidOid;
	}
	return row;
}

static void
executor_start(QueryDesc *query, int eflags)
{
	ListCell *lc;

	(previous_hook != NULL ? previous_hook : standard_ExecutorStart)(query, eflags);

	/* These are the statement's writes in WITH. */
	foreach(lc, query->estate->es_auxmodifytables)
	{
		PlanState *node = lfirst(lc);

		if (run_modify_table == NULL)
			run_modify_table = node->ExecProcNodeReal;
		if (node->ExecProcNodeReal == run_modify_table)
			ExecSetExecProcNode(node, run_and_end_moves);
	}
}

void
move_init(void)
{
	previous_hook = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
}
