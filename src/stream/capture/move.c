/*
 * move.c
 *		Recognises the insert with which an UPDATE moves a row to another partition.
 *
 * A move fires the triggers of a delete and then those of an insert. Only the delete can be told
 * from any other, by a mark on the old row. So we note it, and take the next insert for its other
 * half. That insert may never come: the row may leave the source, or a BEFORE trigger may skip it.
 * The note must therefore end when the UPDATE is done with the row, which shows in one of two ways:
 *
 * - The executor resets its per-row memory before the next row. The note lives in that memory.
 * - An UPDATE in WITH returns the row to the rest of its statement, which shares that memory and
 *   may insert before the next reset. An executor hook watches for this.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "stream/capture/move.h"

typedef struct Move
{
	dlist_node node;
	Oid result; /* the stream that expects the insert; InvalidOid once it no longer does */
	Oid origin; /* the partition that the row has left */
	MemoryContext row_memory;
	MemoryContextCallback end;
} Move;

static dlist_head moves = DLIST_STATIC_INIT(moves);
static ExecutorStart_hook_type previous_hook;
static ExecProcNodeMtd run_modify_table;

static bool
has_moved(Oid relid, ItemPointer place)
{
	Relation relation = table_open(relid, NoLock);
	HeapTupleData tuple = {.t_self = *place};
	Buffer buffer;
	bool moved = false;

	if (relation->rd_rel->relam == HEAP_TABLE_AM_OID &&
		heap_fetch(relation, SnapshotAny, &tuple, &buffer, false))
	{
		moved = HeapTupleHeaderIndicatesMovedPartitions(tuple.t_data);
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

/* Call this for each deleted row, in the executor's per-row memory. */
void
move_note_delete(Oid result, Oid partition, ItemPointer place)
{
	Move *move;

	if (!has_moved(partition, place))
		return;
	move = palloc(sizeof(Move));
	*move = (Move){.result = result,
				   .origin = partition,
				   .row_memory = CurrentMemoryContext,
				   .end = {forget_move, move}};
	dlist_push_head(&moves, &move->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &move->end);
}

/*
 * Is this insert the second half of a move? A statement that a trigger runs between the halves has
 * per-row memory of its own, and a row never moves to the partition that it was in.
 */
bool
move_ends_with_insert(Oid result, Oid partition)
{
	dlist_iter each;

	dlist_foreach(each, &moves)
	{
		Move *move = dlist_container(Move, node, each.cur);

		if (move->result == result && move->row_memory == CurrentMemoryContext)
		{
			move->result = InvalidOid;
			return move->origin != partition;
		}
	}
	return false;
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
			move->result = InvalidOid;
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
