/*
 * stage.h
 *		Holds the rows that a join has made, until it is known that it has not failed.
 */
#ifndef WINDOWING_STAGE_H
#define WINDOWING_STAGE_H

#include "executor/tuptable.h"

typedef struct Stage Stage;

extern Stage *stage_create(TupleDesc columns);
extern void stage_add(Stage *stage, const TupleTableSlot *row);
extern bool stage_next(Stage *stage, Datum **values, bool **isnull);
extern void stage_clear(Stage *stage);

#endif /* WINDOWING_STAGE_H */
