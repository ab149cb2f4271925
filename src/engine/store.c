/*
 * store.c
 *		Adds each row to its slice, at a cost that does not depend on overlap.
 *
 * When memory is full, every slice is spilled and the store starts afresh.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/store_parts.h"

/* Aggregates may make contexts of their own. Those are slow to count, so it is done this seldom. */
#define ROWS_BETWEEN_AUDITS 256

/* Rows get consecutive arrival numbers, from "first_arrival". */
Store *
store_create(Engine *engine, int64 first_arrival)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing store", ALLOCSET_DEFAULT_SIZES);
	Store *store = MemoryContextAllocZero(context, sizeof(Store));
	WindowShape *window = engine->window;
	Size block_size;

	store->engine = engine;
	store->context = context;
	store->limit = get_hash_memory_limit();
	store->extra_size = engine->nstates > 0 || engine->kept != NULL || engine->lines != NULL
							? sizeof(SliceExtra)
							: 0;
	store->slice_size =
		MAXALIGN(store->extra_size + sizeof(OpenSlice) + accum_open_size(engine->accums));
	store->arrival = first_arrival;
	store->greatest_time = time_greatest(window->time_type) - window->stretch;
	store->probe =
		MemoryContextAlloc(context, engine->keys->count * (sizeof(Datum) + sizeof(bool)));

	/* Blocks stay small beside the limit, or the last one would overshoot it by far. */
	block_size = pg_prevpower2_size_t(Min(store->limit / 16, (Size) ALLOCSET_DEFAULT_MAXSIZE));
	store->memory = AllocSetContextCreate(context, "windowing slices", ALLOCSET_DEFAULT_MINSIZE,
										  ALLOCSET_DEFAULT_INITSIZE,
										  Max(block_size, (Size) ALLOCSET_DEFAULT_INITSIZE));
	store->states.context = store->memory;
	store_start_afresh(store);
	return store;
}

/* Most of these hold a few bytes, for which the usual first allocation is far too large. */
static StringInfo
small_buffer(Store *store, StringInfo buffer)
{
	if (buffer->data == NULL)
	{
		buffer->maxlen = 32;
		buffer->data = MemoryContextAlloc(store->memory, buffer->maxlen);
	}
	return buffer;
}

/* Returns true if the slice is full. It must stay well within the largest allocation. */
static pg_noinline bool
add_extra(Store *store, SliceExtra *extra, int64 time, const Datum *values, const bool *isnull)
{
	Engine *engine = store->engine;
	bool has_most = false;

	if (engine->lines != NULL)
	{
		if (extra->samples == NULL)
			extra->samples =
				MemoryContextAllocZero(store->memory, engine->lines->count * sizeof(Samples));
		has_most = samples_add_row(engine->lines, extra->samples,
								   store->adding->pos.minor == TIMELESS_POS.minor, time,
								   store->adding->arrival, values, isnull, store->memory);
	}
	if (engine->nstates > 0)
		engine_encode_states(engine, values, isnull, small_buffer(store, &extra->states));
	if (engine->kept != NULL && ACCUMS_OF(store->adding)->error == NULL)
		kept_add(engine->kept, values, isnull, small_buffer(store, &extra->chunk));
	return has_most || extra->chunk.len > MaxAllocSize / 16;
}

static inline bool
is_full(Store *store)
{
	if (store->arrival % ROWS_BETWEEN_AUDITS == 0)
		return MemoryContextMemAllocated(store->memory, true) > store->limit;
	return store->memory->mem_allocated > store->limit;
}

static inline bool
add_to_slice(Store *store, OpenSlice *slice, int64 time, const Datum *values, const bool *isnull)
{
	SliceExtra *extra = EXTRA_OF(store, slice);
	bool has_most = false;

	slice->rows++;
	slice->arrival = store->arrival++;

	store->adding = slice;
	if (extra != NULL)
		has_most = add_extra(store, extra, time, values, isnull);
	if (ACCUMS_OF(slice)->error == NULL)
		accum_add(store->engine->accums, ACCUMS_OF(slice), values, isnull, &store->states);
	store->adding = NULL;
	return is_full(store) || has_most;
}

static pg_attribute_always_inline RecentSlice *
find_hot(Store *store, const uint64 *image, int words, int64 time, const Datum *values,
		 const bool *isnull)
{
	HotKey *place = hot_place(&store->hot, image, words);

	if (unlikely(!hot_holds(place, image, words) || !takes(&place->recent, time)))
	{
		/* A new key may move the places. */
		RecentSlice *recent = store_find_slice(store, time, values, isnull);

		place = hot_place(&store->hot, image, words);
		place->recent = *recent;
		memcpy(place->image, image, words * sizeof(uint64));
	}
	return &place->recent;
}

static pg_noinline RecentSlice *
find_by_wide_key(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	uint64 image[WIDE_IMAGE_WORDS];

	if (hot_wide_image(store->engine->keys, values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY,
					   image))
		return find_hot(store, image, WIDE_IMAGE_WORDS, time, values, isnull);
	return store_find_slice(store, time, values, isnull);
}

/* Adds an input row. The current memory context takes the garbage. */
bool
store_add(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	RecentSlice *recent;
	uint64 image;

	if (store->hot.words > 1)
		recent = find_by_wide_key(store, time, values, isnull);
	else if (hot_narrow_image(store->engine->keys, values + ENGINE_FIRST_KEY,
							  isnull + ENGINE_FIRST_KEY, &image))
		recent = find_hot(store, &image, 1, time, values, isnull);
	else
		recent = store_find_slice(store, time, values, isnull);
	return add_to_slice(store, extend_slice(store, recent, time), time, values, isnull);
}

/* Adds an input row that also stands for others like it, of which the last is at "last". */
bool
store_add_until(Store *store, int64 time, int64 last, const Datum *values, const bool *isnull)
{
	RecentSlice *recent = store_find_slice(store, time, values, isnull);

	return add_to_slice(store, extend_slice(store, recent, last), time, values, isnull);
}

/*
 * Takes an input row out of its slice, whose other rows may be stored elsewhere. See accum_subtract for
 * the aggregates. The slice must not depend on other rows.
 */
bool
store_subtract(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	OpenSlice *slice = store_find_slice(store, time, values, isnull)->slice;

	Assert(store->extra_size == 0 && store->engine->window->stretch == 0);
	slice->rows--;
	slice->arrival = store->arrival++;

	store->adding = slice;
	if (ACCUMS_OF(slice)->error == NULL)
		accum_subtract(store->engine->accums, ACCUMS_OF(slice), values, isnull, &store->states);
	store->adding = NULL;
	return is_full(store);
}

/* Adds a row to its key's NULL window. */
bool
store_add_timeless(Store *store, const Datum *values, const bool *isnull)
{
	return add_to_slice(store, store_find_timeless(store, values, isnull), 0, values, isnull);
}

/*
 * Call this when adding a row has raised a data error. If an aggregate raised it, that spoils the
 * row's slice, and the result is true. Otherwise the row itself is at fault, and was not added.
 */
bool
store_blame(Store *store, const char *error)
{
	if (store->adding == NULL)
		return false;
	ACCUMS_OF(store->adding)->error = MemoryContextStrdup(store->memory, error);
	if (store->extra_size > 0)
		EXTRA_OF(store, store->adding)->chunk.len = 0;
	store->adding = NULL;
	return true;
}

int64
store_next_arrival(const Store *store)
{
	return store->arrival;
}

StoreUsage
store_usage(const Store *store)
{
	return store->usage;
}

void
store_end(Store *store)
{
	accum_shut_down(&store->states);
	if (store->spill != NULL)
		spill_end(store->spill);
	MemoryContextDelete(store->context);
}
