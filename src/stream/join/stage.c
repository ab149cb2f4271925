/*
 * stage.c
 *		Holds the rows that a join has made, until it is known that it has not failed.
 *
 * To make a tuple of each row and take it apart again costs half as much as a hash join does. So the first
 * rows are kept as they are, in arrays. Only those that exceed work_mem go to a tuplestore.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "stream/join/stage.h"

#define BLOCK_VALUES 4096

typedef struct StageBlock
{
	struct StageBlock *next;
	int used;
	Datum values[BLOCK_VALUES];
	bool isnull[BLOCK_VALUES];
} StageBlock;

StaticAssertDecl(BLOCK_VALUES >= MaxTupleAttributeNumber, "a row must fit in a block");

struct Stage
{
	TupleDesc columns;
	MemoryContext memory;
	MemoryContext rows; /* the blocks, and what their values point to */
	Size size;
	StageBlock *last;
	StageBlock *unread; /* has the next row to be read, at "position" */
	int position;
	Tuplestorestate *rest;
	TupleTableSlot *slot;
};

/* It lives in the current memory context, and its file belongs to the current resource owner. */
Stage *
stage_create(TupleDesc columns)
{
	Stage *stage = palloc0(sizeof(Stage));

	stage->columns = columns;
	stage->memory = CurrentMemoryContext;
	stage->rows =
		AllocSetContextCreate(CurrentMemoryContext, "windowing stage", ALLOCSET_DEFAULT_SIZES);
	stage->rest = tuplestore_begin_heap(false, false, work_mem);
	stage->slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	return stage;
}

static void
add_block(Stage *stage)
{
	StageBlock *block = MemoryContextAlloc(stage->rows, sizeof(StageBlock));

	block->next = NULL;
	block->used = 0;
	if (stage->last != NULL)
		stage->last->next = block;
	else
		stage->unread = block;
	stage->last = block;
	stage->size += sizeof(StageBlock);
}

static Datum
copy_value(Stage *stage, Datum value, int length)
{
	MemoryContext caller = MemoryContextSwitchTo(stage->rows);

	value = datumCopy(value, false, length);
	stage->size += GetMemoryChunkSpace(DatumGetPointer(value));
	MemoryContextSwitchTo(caller);
	return value;
}

/* The row must have been taken apart. Add none once any has been read. */
void
stage_add(Stage *stage, const TupleTableSlot *row)
{
	int width = stage->columns->natts;
	StageBlock *block;

	if (stage->size >= (Size) work_mem * 1024 || tuplestore_tuple_count(stage->rest) > 0)
	{
		tuplestore_putvalues(stage->rest, stage->columns, row->tts_values, row->tts_isnull);
		return;
	}
	if (stage->last == NULL || stage->last->used + width > BLOCK_VALUES)
		add_block(stage);
	block = stage->last;
	for (int i = 0; i < width; i++)
	{
		Form_pg_attribute column = TupleDescAttr(stage->columns, i);

		block->isnull[block->used + i] = row->tts_isnull[i];
		block->values[block->used + i] =
			column->attbyval || row->tts_isnull[i]
				? row->tts_values[i]
				: copy_value(stage, row->tts_values[i], column->attlen);
	}
	block->used += width;
}

/* Gives the rows in the order in which they were added. One lasts until the next call. */
bool
stage_next(Stage *stage, Datum **values, bool **isnull)
{
	MemoryContext caller;
	bool found;

	while (stage->unread != NULL && stage->position == stage->unread->used)
	{
		stage->unread = stage->unread->next;
		stage->position = 0;
	}
	if (stage->unread != NULL)
	{
		*values = stage->unread->values + stage->position;
		*isnull = stage->unread->isnull + stage->position;
		stage->position += stage->columns->natts;
		return true;
	}

	caller = MemoryContextSwitchTo(stage->memory);
	found = tuplestore_gettupleslot(stage->rest, true, false, stage->slot);
	MemoryContextSwitchTo(caller);
	if (found)
		slot_getallattrs(stage->slot);
	*values = stage->slot->tts_values;
	*isnull = stage->slot->tts_isnull;
	return found;
}

void
stage_clear(Stage *stage)
{
	ExecClearTuple(stage->slot);
	tuplestore_clear(stage->rest);
	MemoryContextReset(stage->rows);
	stage->last = stage->unread = NULL;
	stage->size = 0;
	stage->position = 0;
}
