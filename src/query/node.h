/*
 * node.h
 *		The plan node that runs the engine for a query.
 */
#ifndef WINDOWING_NODE_H
#define WINDOWING_NODE_H

#include "nodes/extensible.h"

#include "query/spec.h"

/* What a node takes, and what it gives. */
typedef enum NodeRole
{
	NODE_WHOLE,	  /* rows, windows */
	NODE_PARTIAL, /* some of the rows, cells */
	NODE_FINAL	  /* cells, windows */
} NodeRole;

extern void node_init(void);
extern const CustomScanMethods *node_methods(NodeRole role);
extern List *node_setup(WindowSpec *spec, bool time_in_range);

#endif /* WINDOWING_NODE_H */
