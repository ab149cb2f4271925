/*
 * lineup.h
 *		The engine's first step for a query whose kind of window needs its rows in order.
 */
#ifndef WINDOWING_LINEUP_H
#define WINDOWING_LINEUP_H

#include "engine/store.h"

typedef struct Lineup Lineup;

extern Lineup *lineup_create(Engine *engine);
extern void lineup_add(Lineup *lineup, int64 time, bool timeless, const Datum *values,
					   const bool *isnull);
extern CellSource *lineup_finish(Lineup *lineup);
extern StoreUsage lineup_usage(const Lineup *lineup);
extern void lineup_end(Lineup *lineup);

#endif /* WINDOWING_LINEUP_H */
