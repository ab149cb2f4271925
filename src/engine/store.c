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

/* A slice's chunk must stay well within the largest allocation. */
#define FULL_CHUNK (MaxAllocSize / 16)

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

static void
place_together(WindowShape *def, const RowTime *row, Placement *placement)
{
	placement->from = placement->until = row->time;
}

/*
 * A store that only groups bytes by the engine's keys: see store_add_bytes. They come back as the
 * chunks of each key's cells. If it has never spilled, those are aligned, and last as long as it does.
 */
Store *
store_create_for_bytes(const Engine *engine, int64 first_arrival)
{
	static const WindowKind one_slice = {.place = place_together};
	WindowShape *window = palloc(sizeof(WindowShape));
	Engine *plain = palloc(sizeof(Engine));
	Store *store;

	*window = (WindowShape){.kind = &one_slice, .time_type = TIME_INT8};
	*plain = (Engine){.window = window,
					  .input = engine->input,
					  .keys = engine->keys,
					  .accums = accum_set_create(NIL, false)};
	store = store_create(plain, first_arrival);
	store->extra_size = sizeof(SliceExtra);
	store->slice_size += MAXALIGN(store->extra_size);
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

/* Returns true if the slice is full. */
pg_noinline bool
store_add_extra(Store *store, SliceExtra *extra, int64 time, const Datum *values,
				const bool *isnull)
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
	return has_most || extra->chunk.len > FULL_CHUNK;
}

static inline bool
add_to_slice(Store *store, OpenSlice *slice, int64 time, const Datum *values, const bool *isnull)
{
	bool has_most = store_begin_row(store, slice, time, values, isnull);

	if (ACCUMS_OF(slice)->error == NULL)
		accum_add(store->engine->accums, ACCUMS_OF(slice), values, isnull, &store->states);
	store->adding = NULL;
	return store_is_full(store) || has_most;
}

static pg_attribute_always_inline RecentSlice *
find_recent(Store *store, int words, int64 time, const Datum *values, const bool *isnull)
{
	uint64 image[WIDE_IMAGE_WORDS];
	uint64 hash;
	HotKey *place;

	if (!hot_image(store->engine->keys, values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY, image,
				   words))
		return store_find_slice(store, time, values, isnull);

	hash = hot_hash(image, words);
	place = hot_find(&store->hot, hash, image, words);
	if (unlikely(place == NULL))
	{
		/* A new key may move the places. */
		RecentSlice *recent = store_find_slice(store, time, values, isnull);

		place = hot_claim(&store->hot, hash, image, words);
		place->recent = *recent;
	}
	else if (unlikely(!takes(&place->recent, time)))
		place->recent = *store_find_in_key(store, place->recent.slice->key, time, values, isnull);
	return &place->recent;
}

static pg_noinline RecentSlice *
find_by_wide_key(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	return find_recent(store, WIDE_IMAGE_WORDS, time, values, isnull);
}

static pg_attribute_always_inline OpenSlice *
find_extended(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	return extend_slice(store,
						store->hot.words > 1 ? find_by_wide_key(store, time, values, isnull)
											 : find_recent(store, 1, time, values, isnull),
						time);
}

/* An input row's slice, whose times then include the row's. */
OpenSlice *
store_find_extended(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	return find_extended(store, time, values, isnull);
}

/* Adds an input row. The current memory context takes the garbage. */
bool
store_add(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	if (store->holder != NULL)
		return store->holder->add(store->holder, time, values, isnull);
	return add_to_slice(store, find_extended(store, time, values, isnull), time, values, isnull);
}

/* Makes room for some bytes, after the others that have this input row's key. */
bool
store_add_bytes(Store *store, const Datum *values, const bool *isnull, Size size, char **room)
{
	OpenSlice *slice = find_extended(store, 0, values, isnull);
	StringInfo chunk = small_buffer(store, &((SliceExtra *) slice - 1)->chunk);

	slice->arrival = store->arrival++;
	if (unlikely(size >= (Size) (chunk->maxlen - chunk->len)))
		enlargeStringInfo(chunk, (int) Min(size, MaxAllocSize));
	*room = chunk->data + chunk->len;
	chunk->len += (int) size;
	prefetch(*room + 2 * CACHE_LINE);
	return store->memory->mem_allocated > store->limit || chunk->len > FULL_CHUNK;
}

/* Adds an input row that also stands for others like it, of which the last is at "last". */
bool
store_add_until(Store *store, int64 time, int64 last, const Datum *values, const bool *isnull)
{
	RecentSlice *recent = store_find_slice(store, time, values, isnull);

	Assert(store->holder == NULL);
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
	return store_is_full(store);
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
	if (store->in_run)
		store_end_run(store);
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
	return store->holder != NULL ? store->holder->next_arrival(store->holder) : store->arrival;
}

StoreUsage
store_usage(const Store *store)
{
	return store->usage;
}

void
store_end(Store *store)
{
	if (store->holder != NULL)
		store->holder->end(store->holder);
	accum_shut_down(&store->states);
	if (store->spill != NULL)
		spill_end(store->spill);
	MemoryContextDelete(store->context);
}
