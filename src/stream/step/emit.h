/*
 * emit.h
 *		Sweeps a step's store, and writes the windows that rule 5 calls for.
 */
#ifndef WINDOWING_EMIT_H
#define WINDOWING_EMIT_H

#include "stream/pass/pass.h"

extern bool emit_is_provisional(const Pass *pass);
extern void emit_windows(Pass *pass);

#endif /* WINDOWING_EMIT_H */
