/*
 * row_sort.h
 *		The engine's first step for a kind of window that needs its rows in order.
 */
#ifndef WINDOWING_ROW_SORT_H
#define WINDOWING_ROW_SORT_H

#include "engine/store.h"

typedef struct RowSort RowSort;

extern RowSort *row_sort_create(Engine *engine, int64 first_arrival);
extern bool row_sort_add(RowSort *row_sort, int64 time, bool timeless, const Datum *values,
						 const bool *isnull);
extern bool row_sort_add_batch(RowSort *row_sort, InputBatch *batch);
extern void row_sort_spill(RowSort *row_sort);
extern int64 row_sort_next_arrival(const RowSort *row_sort);
extern CellSource *row_sort_finish(RowSort *row_sort);
extern bool row_sort_peek(const RowSort *row_sort, Slice *slice);
extern Cell *row_sort_take(RowSort *row_sort, const FillLimit *limit);
extern StoreUsage row_sort_usage(const RowSort *row_sort);
extern void row_sort_end(RowSort *row_sort);

#endif /* WINDOWING_ROW_SORT_H */
