/*
 * nodes.h
 *		Small helpers for building and reading expression trees.
 */
#ifndef WINDOWING_NODES_H
#define WINDOWING_NODES_H

#include "nodes/parsenodes.h"

extern List *targets_append(List *targets, void *expression);
extern List *targets_of(List *expressions);
extern Var *var_like(int varno, int column, const void *expression);
extern int list_place(const List *list, const void *node);
extern bool query_reads_column(Query *query, int index, AttrNumber column);
extern bool has_planned_subquery(Node *node, void *context);
extern Node *replace_outside_aggregates(Node *node, const void *old, void *new, const List *kept);
extern Oid internal_function(const char *name);
extern void function_require_execute(Oid function);

#endif /* WINDOWING_NODES_H */
