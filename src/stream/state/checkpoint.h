/*
 * checkpoint.h
 *		Where the numbering of a key's rows can be taken up again.
 */
#ifndef WINDOWING_CHECKPOINT_H
#define WINDOWING_CHECKPOINT_H

#include "stream/state/note.h"

/* Exactly "rows" of the key's rows have a time before "time". */
typedef struct Checkpoint
{
	int64 time;
	int64 rows;
} Checkpoint;

#define FIRST_CHECKPOINT ((Checkpoint){TIME_MIN, 0})

/* A checkpoint is worth its row in the state table after this many rows. */
#define ROWS_BETWEEN_CHECKPOINTS 128

extern Checkpoint checkpoint_find(Notes *notes, Key key, int64 time);
extern List *checkpoints_thin(List *checkpoints);
extern void checkpoints_save(Notes *notes, Key key, List *added);
extern void checkpoints_delete_after(Notes *notes, Key key, int64 time);

#endif /* WINDOWING_CHECKPOINT_H */
