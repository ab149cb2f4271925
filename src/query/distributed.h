/*
 * distributed.h
 *		Shapes a windowed query on Citus tables so that Citus plans it rightly.
 */
#ifndef WINDOWING_DISTRIBUTED_H
#define WINDOWING_DISTRIBUTED_H

#include "query/spec.h"

extern void distributed_init(void);
extern bool distributed_leaves_set(Query *query);
extern void distributed_require_shaped(Query *query, const WindowKind *kind);

#endif /* WINDOWING_DISTRIBUTED_H */
