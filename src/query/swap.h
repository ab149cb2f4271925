/*
 * swap.h
 *		The stand-ins that the planner puts in a windowed query.
 */
#ifndef WINDOWING_SWAP_H
#define WINDOWING_SWAP_H

#include "query/spec.h"

extern bool swap_read_stand_in(Expr *item, WindowCall *call);
extern void swap_unify(const WindowCall *call, Node *of_rows, Node *of_groups);
extern List *swap_release_conditions(List *conditions, List *targets, WindowCall *call,
									 List **groups);

/* The time in a stand-in's value, or the start of a tumbling window. */
static inline int64
swap_time_of(Datum range)
{
	int64 time;

	memcpy(&time, VARDATA_ANY(DatumGetPointer(range)) + sizeof(Oid), sizeof(time));
	return time;
}

#endif /* WINDOWING_SWAP_H */
