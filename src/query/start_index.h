/*
 * start_index.h
 *		Lets a result's index on its windows' starts serve more than the planner can see.
 */
#ifndef WINDOWING_START_INDEX_H
#define WINDOWING_START_INDEX_H

#include "nodes/pathnodes.h"

#include "window/kind.h"

/* A table's column of windows, all of which are "short" unless a partial index has them. */
typedef struct WindowColumn
{
	Var *window;
	Expr *start; /* lower() of it */
	TimeType type;
	int64 longest; /* of the short ones */
	Expr *is_long; /* that index's predicate */
} WindowColumn;

/* Is a table a stream's result? */
typedef bool (*ResultTest)(Oid table);

/* start_index.c */
extern int64 start_index_longest(WindowShape *shape);
extern bool start_index_is_long_test(const List *predicate);
extern bool start_index_find(const RelOptInfo *rel, WindowColumn *column);
extern List *start_index_paths(PlannerInfo *root, const RelOptInfo *rel, List *conditions,
							   List *order, double rows);

/* start_bounds.c */
extern void start_bounds_init(ResultTest test);

/* end_order.c */
extern Path *end_order_path(PlannerInfo *root, RelOptInfo *rel, Path *input,
							const WindowColumn *column, Expr *end, PathKey *key);
extern void end_order_init(void);

/* start_order.c */
extern void start_order_init(void);

#endif /* WINDOWING_START_INDEX_H */
