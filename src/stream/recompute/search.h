/*
 * search.h
 *		Widens a scope until its regions hold whole windows.
 */
#ifndef WINDOWING_SEARCH_H
#define WINDOWING_SEARCH_H

#include "stream/recompute/scope.h"

#define MARGIN_GROWTH 8

extern void search_whole_windows(Execution *execution, Scope *scope, Snapshot source,
								 bool read_only);

/* search_chain.c */
extern void search_chains(Execution *execution, Scope *scope, Snapshot source, bool read_only);

#endif /* WINDOWING_SEARCH_H */
