/*
 * rowscan.h
 *		A plan node whose rows come from a callback.
 */
#ifndef WINDOWING_ROWSCAN_H
#define WINDOWING_ROWSCAN_H

#include "executor/tuptable.h"
#include "nodes/plannodes.h"

typedef struct RowSource RowSource;
struct RowSource
{
	/* Fills in the next row. What it allocates in the current context lasts until the next call. */
	bool (*next)(RowSource *source, Datum *values, bool *isnull);
	void (*rewind)(RowSource *source);
};

extern CustomScan *rowscan_make(RowSource *source, List *columns, List *targetlist, List *qual);
extern bool rowscan_is(const Plan *plan);

#endif /* WINDOWING_ROWSCAN_H */
