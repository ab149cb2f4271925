/*
 * row_sort.h
 *		The engine's first step for a query whose kind of window needs its rows in order.
 */
#ifndef WINDOWING_ROW_SORT_H
#define WINDOWING_ROW_SORT_H

#include "engine/store.h"

typedef struct RowSort RowSort;

extern RowSort *row_sort_create(Engine *engine);
extern void row_sort_add(RowSort *row_sort, int64 time, bool timeless, const Datum *values,
						 const bool *isnull);
extern void row_sort_add_batch(RowSort *row_sort, const InputBatch *batch);
extern CellSource *row_sort_finish(RowSort *row_sort);
extern StoreUsage row_sort_usage(const RowSort *row_sort);
extern void row_sort_end(RowSort *row_sort);

#endif /* WINDOWING_ROW_SORT_H */
