/*
 * redo.h
 *		Computes a correction's dirty windows again, or postpones them.
 */
#ifndef WINDOWING_REDO_H
#define WINDOWING_REDO_H

#include "stream/correct/triage.h"

extern void redo_dirty_windows(Execution *execution, Triage *triage, Snapshot drained,
							   bool takes_postponed);

#endif /* WINDOWING_REDO_H */
