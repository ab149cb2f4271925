/*
 * open_windows.h
 *		Counts the unsealed windows that a recomputation changes.
 */
#ifndef WINDOWING_OPEN_WINDOWS_H
#define WINDOWING_OPEN_WINDOWS_H

#include "stream/recompute/recompute.h"

/* Call one before it and one after, with a scope that is like its own but is not widened by it. */
extern Diff *open_windows_note(Execution *execution, Scope *scope);
extern void open_windows_count(Execution *execution, Scope *scope, Diff *noted,
							   RecomputeOutcome *outcome);

#endif /* WINDOWING_OPEN_WINDOWS_H */
