/*
 * stored.h
 *		Converts a stream's stored state for a query with wider types, or with fewer columns.
 */
#ifndef WINDOWING_STORED_H
#define WINDOWING_STORED_H

#include "stream/step/execution.h"

extern void stored_convert(const Execution *old, Execution *new);

#endif /* WINDOWING_STORED_H */
