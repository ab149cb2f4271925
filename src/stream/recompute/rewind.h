/*
 * rewind.h
 *		Reads the source again from a time on, as a new stream would.
 */
#ifndef WINDOWING_REWIND_H
#define WINDOWING_REWIND_H

#include "stream/recompute/recompute.h"

extern Scope *rewind_scope(const Execution *execution, int64 since, bool force);
extern RecomputeOutcome rewind_run(Execution *execution, Scope *scope, Snapshot drained);
extern void rewind_seal_adopted(const Stream *stream, bool is_recording);
extern void rewind_if_adopted(Execution *execution);

#endif /* WINDOWING_REWIND_H */
