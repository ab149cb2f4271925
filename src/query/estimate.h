/*
 * estimate.h
 *		What the planner needs to know of a windowed GROUP BY.
 */
#ifndef WINDOWING_ESTIMATE_H
#define WINDOWING_ESTIMATE_H

#include "nodes/pathnodes.h"

#include "query/spec.h"

extern double estimate_slices(PlannerInfo *root, const WindowSpec *spec, WindowShape *shape,
							  double rows);

#endif /* WINDOWING_ESTIMATE_H */
