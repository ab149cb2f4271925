/*
 * spill.h
 *		Cells that do not fit in memory, sorted on disk.
 */
#ifndef WINDOWING_SPILL_H
#define WINDOWING_SPILL_H

#include "engine/engine.h"

typedef struct Spill Spill;

extern Spill *spill_create(Engine *engine);
extern void spill_put(Spill *spill, Key key, Cell *cell);
extern CellSource *spill_finish(Spill *spill);
extern void spill_end(Spill *spill);

#endif /* WINDOWING_SPILL_H */
