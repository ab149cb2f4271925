/*
 * node.h
 *		The plan node that runs the engine for a query.
 */
#ifndef WINDOWING_NODE_H
#define WINDOWING_NODE_H

#include "nodes/extensible.h"

#include "query/spec.h"

extern const CustomScanMethods node_scan_methods;

extern List *node_setup(WindowSpec *spec, bool time_in_range);

#endif /* WINDOWING_NODE_H */
