/*
 * bounds.h
 *		Aggregates that stand for a bound of the group's window.
 */
#ifndef WINDOWING_BOUNDS_H
#define WINDOWING_BOUNDS_H

#include "nodes/primnodes.h"

#include "engine/sweep.h"

typedef enum WindowBound
{
	WINDOW_START,
	WINDOW_END
} WindowBound;

extern bool bounds_need_engine(Node *node, void *context);
extern bool bounds_match(const Aggref *aggregate, const WindowKind *kind, const List *arguments,
						 WindowBound *bound);
extern void bounds_fill(const List *bounds, const WindowShape *shape, const SweptWindow *swept,
						Datum *values, bool *isnull);

#endif /* WINDOWING_BOUNDS_H */
