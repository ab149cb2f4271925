/*
 * search.h
 *		Widens a scope until its regions hold whole windows.
 */
#ifndef WINDOWING_SEARCH_H
#define WINDOWING_SEARCH_H

#include "stream/recompute/scope.h"

extern void search_whole_windows(Execution *execution, Scope *scope, Snapshot source,
								 bool read_only);

#endif /* WINDOWING_SEARCH_H */
