/*
 * probe.h
 *		Guarded evaluation of a stream's query, where a row or a window may be blamed for an error.
 */
#ifndef WINDOWING_PROBE_H
#define WINDOWING_PROBE_H

#include "stream/definition/definition.h"

extern char *probe_run(const Definition *definition, void (*work)(void *argument), void *argument);

#endif /* WINDOWING_PROBE_H */
