/*
 * withdrawals.h
 *		Waiting rows that have been deleted, or that an update has replaced.
 */
#ifndef WINDOWING_WITHDRAWALS_H
#define WINDOWING_WITHDRAWALS_H

#include "engine/key.h"
#include "window/span.h"

typedef struct Withdrawals Withdrawals;

extern Withdrawals *withdrawals_create(TupleDesc columns, MemoryContext memory);
extern void withdrawals_add(Withdrawals *withdrawals, Key row, int64 time);
extern bool withdrawals_load(Withdrawals *withdrawals);

/* These are about the rows that were loaded last. */
extern bool withdrawals_overlap(const Withdrawals *withdrawals, Span times);
extern bool withdrawals_take(Withdrawals *withdrawals, Key row, int64 time);

#endif /* WINDOWING_WITHDRAWALS_H */
