/*
 * store_parts.h
 *		The inside of a Store, shared by the files store*.c.
 */
#ifndef WINDOWING_STORE_PARTS_H
#define WINDOWING_STORE_PARTS_H

#include "utils/memutils.h"

#include "engine/hot.h"
#include "engine/spill.h"
#include "engine/store.h"

/* Aggregates may make contexts of their own. Those are slow to count, so it is done this seldom. */
#define ROWS_BETWEEN_AUDITS 256

/* The part of a slice that is there only with state values, kept rows or lines. */
typedef struct SliceExtra
{
	StringInfoData states; /* of its last row */
	StringInfoData chunk;
	Samples *samples; /* for each line; NULL until it has a row */
} SliceExtra;

typedef struct OpenSlice
{
	struct OpenSlice *older; /* of the same key */
	struct OpenKey *key;
	SlicePos pos;
	int64 note;
	int64 first;
	int64 last;
	int64 rows; /* those added less those subtracted, or one of the two values below */
	int64 arrival;
	/* Its Accums follow. If the query needs a SliceExtra, that comes just before it. */
} OpenSlice;

#define ROWS_OF_MARKER PG_INT64_MIN
#define ROWS_OF_PACKED (PG_INT64_MIN + 1) /* "note" bytes of a packed cell follow, and no Accums */

#define ACCUMS_OF(slice) ((Accums *) ((slice) + 1))
#define EXTRA_OF(store, slice) ((store)->extra_size > 0 ? (SliceExtra *) (slice) -1 : NULL)

typedef struct OpenKey
{
	Key key;
	OpenSlice *newest;
	OpenSlice *markers; /* apart from the others, so that no row goes into one */
	Size nslices;		/* of both lists */
	char *room;			/* free space, which keeps its slices close together in memory */
	uint16 room_left;
	uint32 number;		   /* in order of first appearance */
	bool hashed;		   /* its slices are in the hash table; until then, they are in order */
	RecentSlice recent[2]; /* rows come roughly in order, so these take nearly all */
						   /* The key's Datums and null flags follow. */
} OpenKey;

typedef struct ListedKey
{
	int64 prefix; /* spares most comparisons a wait for the key */
	OpenKey *open;
} ListedKey;

/* Takes a store's rows in place of its slices. These are as the store's calls of the same names. */
typedef struct RowHolder RowHolder;
struct RowHolder
{
	bool (*add)(RowHolder *holder, int64 time, const Datum *values, const bool *isnull);
	bool (*add_batch)(RowHolder *holder, InputBatch *batch);
	void (*spill)(RowHolder *holder);
	int64 (*next_arrival)(RowHolder *holder);
	CellSource *(*finish)(RowHolder *holder, CellSource *markers);
	void (*end)(RowHolder *holder);
};

struct Store
{
	CellSource source;
	Engine *engine;
	MemoryContext context; /* the store's own */
	MemoryContext memory;  /* keys and slices */
	AccumMemory states;	   /* in that same context */
	Size limit;
	Size extra_size; /* of each slice's SliceExtra, or 0 */
	Size slice_size; /* with that, and with its accumulators */
	char *arena;
	Size arena_left;
	struct keys_hash *keys;
	struct slices_hash *slices;
	HotKeys hot;
	Datum *probe;		 /* the key that is being looked up; its null flags follow */
	OpenSlice *adding;	 /* the slice that a row is going into */
	int64 greatest_time; /* a later row always goes to the kind, to be checked for overflow */
	int64 arrival;
	Spill *spill;
	StoreUsage usage;
	RowHolder *holder; /* NULL if rows go into slices */

	/* For batches; made with the first. */
	RowRun *run;
	struct RunKeys *run_keys;
	bool in_run; /* some aggregates have yet to take its rows */
	Datum *values;
	bool *isnull;
	MemoryContext garbage;

	/* For reading the slices back from memory. */
	ListedKey *sorted_keys;
	uint32 nkeys;
	uint32 next_key;
	OpenSlice **sorted_slices;
	Size slices_allocated;
	Size nslices;
	Size next_slice;
};

static inline bool
takes(const RecentSlice *recent, int64 time)
{
	return time >= recent->from && time <= recent->until;
}

static inline OpenSlice *
extend_slice(const Store *store, RecentSlice *recent, int64 time)
{
	int64 stretch = store->engine->window->stretch;
	OpenSlice *slice = recent->slice;

	slice->first = Min(slice->first, time);
	slice->last = Max(slice->last, time);
	if (stretch > 0)
	{
		recent->from = time_add(slice->first, -stretch);
		recent->until = Min(slice->last + stretch, store->greatest_time);
	}
	return slice;
}

extern bool store_add_extra(Store *store, SliceExtra *extra, int64 time, const Datum *values,
							const bool *isnull);

/* Does all for a row but to add it to the accumulators. Returns true if the slice is full. */
static inline bool
store_begin_row(Store *store, OpenSlice *slice, int64 time, const Datum *values, const bool *isnull)
{
	SliceExtra *extra = EXTRA_OF(store, slice);

	slice->rows++;
	slice->arrival = store->arrival++;
	store->adding = slice;
	return extra != NULL && store_add_extra(store, extra, time, values, isnull);
}

static inline void
store_end_run(Store *store)
{
	store->in_run = false;
	accum_add_columns(store->engine->accums, store->run);
}

static inline bool
store_is_full(Store *store)
{
	if (store->arrival % ROWS_BETWEEN_AUDITS == 0)
		return MemoryContextMemAllocated(store->memory, true) > store->limit;
	return store->memory->mem_allocated > store->limit;
}

extern OpenSlice *store_find_extended(Store *store, int64 time, const Datum *values,
									  const bool *isnull);
extern RecentSlice *store_find_slice(Store *store, int64 time, const Datum *values,
									 const bool *isnull);
extern RecentSlice *store_find_in_key(Store *store, OpenKey *key, int64 time, const Datum *values,
									  const bool *isnull);
extern OpenSlice *store_find_timeless(Store *store, const Datum *values, const bool *isnull);
extern void store_list_keys(Store *store);
extern void store_start_afresh(Store *store);

#endif /* WINDOWING_STORE_PARTS_H */
