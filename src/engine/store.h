/*
 * store.h
 *		The engine's first step: rows, in any order, into slices.
 */
#ifndef WINDOWING_STORE_H
#define WINDOWING_STORE_H

#include "engine/engine.h"

typedef struct Store Store;

typedef struct StoreUsage
{
	int64 slices;
	int64 spills;
	Size peak_memory;
} StoreUsage;

typedef enum BatchUse
{
	ROW_TIMED,
	ROW_TIMELESS,
	ROW_LEFT_OUT /* its values are not read */
} BatchUse;

/* Input rows, by column. */
typedef struct InputBatch
{
	int count;
	int next;					/* the first that has not been added */
	const InputColumn *columns; /* one for each of the engine's */
	const int64 *times;
	const uint8 *uses; /* a BatchUse for each row, or NULL if all are timed */
} InputBatch;

extern Store *store_create(Engine *engine, int64 first_arrival);
extern Store *store_create_sorted(Engine *engine, int64 first_arrival);
extern Store *store_create_for_bytes(const Engine *engine, int64 first_arrival);

/* Each of these returns true if the store is full, and must be spilled before it takes more. */
extern bool store_add(Store *store, int64 time, const Datum *values, const bool *isnull);
extern bool store_add_batch(Store *store, InputBatch *batch);
extern bool store_add_until(Store *store, int64 time, int64 last, const Datum *values,
							const bool *isnull);
extern bool store_subtract(Store *store, int64 time, const Datum *values, const bool *isnull);
extern bool store_add_timeless(Store *store, const Datum *values, const bool *isnull);
extern bool store_add_marker(Store *store, Key key, const Slice *slice);
extern bool store_add_packed(Store *store, Key key, SlicePos pos, ByteReader cell);
extern bool store_add_bytes(Store *store, const Datum *values, const bool *isnull, Size size,
							char **room);

extern bool store_blame(Store *store, const char *error);
extern void store_spill(Store *store);
extern int64 store_next_arrival(const Store *store);
extern CellSource *store_finish(Store *store);
extern StoreUsage store_usage(const Store *store);
extern void store_end(Store *store);

#endif /* WINDOWING_STORE_H */
