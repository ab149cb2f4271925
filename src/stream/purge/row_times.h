/*
 * row_times.h
 *		The times of source rows, without the rest of the query.
 */
#ifndef WINDOWING_ROW_TIMES_H
#define WINDOWING_ROW_TIMES_H

#include "stream/capture/batch.h"
#include "stream/step/step.h"

/* Is given each row, and its time as a span: empty if there is none, and longer if there are several. */
typedef void (*RowTimeVisitor)(Key row, Span times, void *context);

extern Batch *row_times_batch(const Step *step, RowTimeVisitor visitor, void *context);

#endif /* WINDOWING_ROW_TIMES_H */
