/*
 * backfill.h
 *		Reads the rows that the source had before the stream, all at once or a span of time in each pass.
 */
#ifndef WINDOWING_BACKFILL_H
#define WINDOWING_BACKFILL_H

#include "stream/step/step.h"

extern void backfill_read(Step *step);

#endif /* WINDOWING_BACKFILL_H */
