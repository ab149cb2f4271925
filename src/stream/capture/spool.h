/*
 * spool.h
 *		Many batches of source rows, and what one run of a join has made of them.
 */
#ifndef WINDOWING_SPOOL_H
#define WINDOWING_SPOOL_H

#include "stream/capture/batch.h"
#include "stream/definition/definition.h"
#include "support/subplan.h"

typedef struct Spool Spool;

/* The join that a batch's consumer runs. */
typedef struct SpoolJoin
{
	const Definition *definition;
	Snapshot lookups; /* NULL for the active one */

	/* The planner's, for so many rows, or 0 if each batch must be joined by itself. */
	Cost (*cost)(void *context, double rows);

	/* The source has the captured columns and an index. The plan must give that last, and in order. */
	PlannedStmt *(*plan)(void *context, RowSource *source, double rows);
	void *context;
} SpoolJoin;

extern Spool *spool_create(Batch *batch, SpoolJoin join);
extern void spool_add_query(Spool *spool, const char *select, List *conditions);
extern bool spool_has_joined(const Spool *spool);
extern TupleTableSlot *spool_next_joined(Spool *spool);
extern void spool_end(Spool *spool);

#endif /* WINDOWING_SPOOL_H */
