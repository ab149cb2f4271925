/*
 * spool.h
 *		Many batches of source rows, and what one run of a join has made of them.
 */
#ifndef WINDOWING_SPOOL_H
#define WINDOWING_SPOOL_H

#include "stream/capture/batch.h"
#include "support/subplan.h"

typedef struct Spool Spool;

extern Spool *spool_create(TupleDesc desc, int width);
extern RowSource *spool_source(Spool *spool);
extern int spool_count(const Spool *spool);
extern void spool_add(Spool *spool, const Batch *batch);
extern void spool_join(Spool *spool, PlannedStmt *plan);
extern void spool_replay(Spool *spool, Batch *batch);
extern TupleTableSlot *spool_next_joined(Spool *spool, const Batch *batch);
extern void spool_end(Spool *spool);

#endif /* WINDOWING_SPOOL_H */
