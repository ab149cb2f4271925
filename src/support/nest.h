/*
 * nest.h
 *		Moves the first steps of a grouped query into a subquery, without changing its answer.
 */
#ifndef WINDOWING_NEST_H
#define WINDOWING_NEST_H

#include "nodes/parsenodes.h"

/* Makes an aggregate that gives a column's value in one of a group's rows. */
typedef Aggref *(*Carrier)(const void *context, Expr *column);

extern Query *nest_groups(Query *query);
extern Query *nest_rows(Query *query, Carrier carry, const void *context);

#endif /* WINDOWING_NEST_H */
