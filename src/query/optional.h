/*
 * optional.h
 *		Whether to use our node for a window that PostgreSQL could also group by itself.
 */
#ifndef WINDOWING_OPTIONAL_H
#define WINDOWING_OPTIONAL_H

#include "nodes/parsenodes.h"

extern void optional_init(void);
extern bool optional_node_is_allowed(Query *query);

#endif /* WINDOWING_OPTIONAL_H */
