/*
 * move.h
 *		Tells a row that an UPDATE moves between partitions from a new one.
 */
#ifndef WINDOWING_MOVE_H
#define WINDOWING_MOVE_H

#include "storage/itemptr.h"

extern void move_init(void);
extern void move_note_delete(Oid result, Oid partition, ItemPointer place);
extern bool move_ends_with_insert(Oid result, Oid partition);

#endif /* WINDOWING_MOVE_H */
