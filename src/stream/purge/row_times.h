/*
 * row_times.h
 *		The times of source rows, and nothing else about them.
 */
#ifndef WINDOWING_ROW_TIMES_H
#define WINDOWING_ROW_TIMES_H

#include "stream/capture/batch.h"
#include "stream/step/step.h"

/* Is given each row's time as a span. It is empty if there is none, and longer if there are several. */
typedef void (*RowTimeVisitor)(Span times, void *context);

extern Batch *row_times_batch(const Step *step, RowTimeVisitor visitor, void *context);

#endif /* WINDOWING_ROW_TIMES_H */
