/*
 * equality.h
 *		Which values a GROUP BY item takes to be equal.
 */
#ifndef WINDOWING_EQUALITY_H
#define WINDOWING_EQUALITY_H

#include "nodes/parsenodes.h"

extern bool equality_is_usual(const Query *query);
extern List *equality_key_orders(List *keys, List *clauses, List *targets);

#endif /* WINDOWING_EQUALITY_H */
