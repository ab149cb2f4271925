/*
 * neighbours.h
 *		Finds the rows on either side of a region, if windows see across their edges.
 */
#ifndef WINDOWING_NEIGHBOURS_H
#define WINDOWING_NEIGHBOURS_H

#include "stream/recompute/recompute.h"

extern void neighbours_search(Execution *execution, Scope *scope, const RecomputePolicy *policy,
							  Snapshot source);

#endif /* WINDOWING_NEIGHBOURS_H */
