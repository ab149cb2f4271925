/*
 * path.h
 *		The planner hook that puts the engine in place of a windowed GROUP BY.
 */
#ifndef WINDOWING_PATH_H
#define WINDOWING_PATH_H

#include "nodes/parsenodes.h"

extern bool path_enable_node;

extern void path_init(void);
extern bool path_uses_grouping_function(Query *query);

#endif /* WINDOWING_PATH_H */
