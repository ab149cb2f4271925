/*
 * explain.h
 *		What EXPLAIN shows of a windowed GROUP BY.
 */
#ifndef WINDOWING_EXPLAIN_H
#define WINDOWING_EXPLAIN_H

#include "nodes/plannodes.h"

#include "compat.h"

extern void explain_grouping(CustomScan *plan, const char *kind, int nkeys, List *ancestors,
							 ExplainState *explain);

#endif /* WINDOWING_EXPLAIN_H */
