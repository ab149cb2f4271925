/*
 * emit.h
 *		Sweeps a step's store, and writes the windows that rule 5 calls for.
 */
#ifndef WINDOWING_EMIT_H
#define WINDOWING_EMIT_H

#include "stream/step/step.h"

extern bool emit_is_provisional(const Execution *execution);
extern void emit_windows_among(Step *step, const char *unsealed);
extern void emit_windows(Step *step);

#endif /* WINDOWING_EMIT_H */
