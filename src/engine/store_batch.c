/*
 * store_batch.c
 *		Adds rows that come by column.
 *
 * They are taken in runs. A first loop finds each row's slice, and does all for it that can fail.
 * Then the common aggregates each go through the run in a loop of their own (accum/columns.c).
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/store_parts.h"

/* For each row of a run, what leads to its hot key. */
typedef struct RunKeys
{
	bool has_image[MAX_RUN_ROWS];
	uint64 hashes[MAX_RUN_ROWS];
	uint64 images[FLEXIBLE_ARRAY_MEMBER];
} RunKeys;

static void
prepare_for_batches(Store *store)
{
	int width = store->engine->input->natts;

	store->run = MemoryContextAlloc(store->context, sizeof(RowRun));
	store->run_keys =
		MemoryContextAlloc(store->context, offsetof(RunKeys, images) +
											   MAX_RUN_ROWS * store->hot.words * sizeof(uint64));
	store->values = MemoryContextAlloc(store->context, width * sizeof(Datum));
	store->isnull = MemoryContextAlloc(store->context, width * sizeof(bool));
	store->garbage = AllocSetContextCreate(store->context, "windowing row", ALLOCSET_DEFAULT_SIZES);
}

/* Lists the rows of the next run, and returns the row after it. */
static int
pick_rows(const InputBatch *batch, RowRun *run)
{
	int end = batch->next + Min(batch->count - batch->next, MAX_RUN_ROWS);
	int count = 0;

	for (int row = batch->next; row < end; row++)
	{
		run->rows[count] = row;
		count += batch->uses == NULL || batch->uses[row] != ROW_LEFT_OUT;
	}
	run->columns = batch->columns;
	run->count = count;
	return end;
}

/* The general way, for the run's row at "place". Returns true if the store is full. */
static pg_noinline bool
take_row(Store *store, InputBatch *batch, int place, bool has_rest)
{
	RowRun *run = store->run;
	int row = run->rows[place];
	bool timeless = batch->uses != NULL && batch->uses[row] == ROW_TIMELESS;
	int64 time = timeless ? 0 : batch->times[row];
	OpenSlice *slice;
	bool has_most;

	/* If this fails, these say how far we got. */
	batch->next = row;
	run->count = place;

	CHECK_FOR_INTERRUPTS();
	columns_read_row(batch->columns, 0, store->engine->input->natts, row, store->values,
					 store->isnull);
	slice = timeless ? store_find_timeless(store, store->values, store->isnull)
					 : store_find_extended(store, time, store->values, store->isnull);
	run->targets[place] = ACCUMS_OF(slice);

	has_most = store_begin_row(store, slice, time, store->values, store->isnull);
	if (has_rest && ACCUMS_OF(slice)->error == NULL)
		accum_add_rest(store->engine->accums, ACCUMS_OF(slice), store->values, store->isnull,
					   &store->states);
	store->adding = NULL;

	MemoryContextReset(store->garbage);
	return store_is_full(store) || has_most;
}

/* All of it, unless there are many aggregates. */
static inline void
prefetch_slice(const void *slice, Size size)
{
	const char *bytes = slice;

	prefetch(bytes);
	prefetch(bytes + CACHE_LINE);
	prefetch(bytes + Min(2 * CACHE_LINE, size - 1));
	prefetch(bytes + size - 1);
}

/*
 * Makes the run's images, and asks for the places and the slices that they lead to. In short loops, the
 * processor waits for many of these at once. "nkeys" and "words" may be constants, for speed.
 */
static pg_attribute_always_inline void
look_ahead(Store *store, const InputBatch *batch, int nkeys, int words)
{
	const InputColumn *columns = batch->columns + ENGINE_FIRST_KEY;
	const KeyDesc *desc = store->engine->keys;
	const uint8 *uses = batch->uses;
	const HotKeys hot = store->hot;
	const int *rows = store->run->rows;
	RunKeys *keys = store->run_keys;
	int count = store->run->count;
	const int64 *times = batch->times;
	Size size = store->slice_size - store->extra_size;
	const OpenSlice *left[MAX_RUN_ROWS];
	int nleft = 0;

	for (int i = 0; i < count; i++)
	{
		uint64 *image = keys->images + i * words;
		bool has_image = hot_image_of_row(desc, columns, nkeys, rows[i], image, words);
		uint64 hash = hot_hash(image, words);

		prefetch(hot_place(&hot, hash, 0, words));
		keys->hashes[i] = hash;
		keys->has_image[i] = has_image && (uses == NULL || uses[rows[i]] == ROW_TIMED);
	}
	for (int i = 0; i < count; i++)
	{
		const RecentSlice *recent = &hot_place(&hot, keys->hashes[i], 0, words)->recent;
		int64 time = times[rows[i]];

		prefetch_slice(recent->slice, size);
		left[nleft] = recent->slice;
		nleft += keys->has_image[i] & (recent->slice != NULL) &
				 ((time < recent->from) | (time > recent->until));
	}

	/* A row that leaves its key's slice goes to the one before, or to a new one. */
	for (int i = 0; i < nleft; i++)
	{
		prefetch(left[i]->key);
		prefetch(&left[i]->key->recent[1].slice);
	}
	for (int i = 0; i < nleft; i++)
	{
		prefetch(left[i]->key->recent[0].slice);
		prefetch(left[i]->key->recent[1].slice);
		prefetch_slice(left[i]->key->room, size);
	}
}

static void
look_ahead_for_any(Store *store, const InputBatch *batch)
{
	int nkeys = store->engine->keys->count;

	if (store->hot.words == 1 && nkeys == 1)
		look_ahead(store, batch, 1, 1);
	else if (store->hot.words == 1)
		look_ahead(store, batch, nkeys, 1);
	else if (nkeys == 1)
		look_ahead(store, batch, 1, WIDE_IMAGE_WORDS);
	else
		look_ahead(store, batch, nkeys, WIDE_IMAGE_WORDS);
}

/*
 * Takes the run's rows from "place" on, for as long as the cache of hot keys has their slices, and
 * returns the place of the first that is left.
 */
static pg_attribute_always_inline int
take_hot_rows(Store *store, const int64 *times, int place, int count, int words)
{
	const RunKeys *keys = store->run_keys;
	const HotKeys hot = store->hot;
	int64 arrival = store->arrival;
	RowRun *run = store->run;

	for (; place < count && likely(keys->has_image[place]); place++)
	{
		HotKey *key = hot_find(&hot, keys->hashes[place], keys->images + place * words, words);
		int64 time = times[run->rows[place]];
		OpenSlice *slice;

		if (unlikely(key == NULL || !takes(&key->recent, time)))
			break;
		slice = extend_slice(store, &key->recent, time);
		slice->rows++;
		slice->arrival = arrival++;
		run->targets[place] = ACCUMS_OF(slice);
	}
	store->arrival = arrival;
	return place;
}

static bool
add_run(Store *store, InputBatch *batch)
{
	RowRun *run = store->run;
	int end = pick_rows(batch, run);
	int count = run->count;
	bool has_rest = accum_plan_run(store->engine->accums, run);
	bool is_plain = !has_rest && store->extra_size == 0;
	bool full = false;
	int place = 0;

	look_ahead_for_any(store, batch);
	store->in_run = true;
	while (place < count && !full)
	{
		if (is_plain && store->hot.words == 1)
			place = take_hot_rows(store, batch->times, place, count, 1);
		else if (is_plain)
			place = take_hot_rows(store, batch->times, place, count, WIDE_IMAGE_WORDS);
		if (place < count)
			full = take_row(store, batch, place++, has_rest);
	}

	batch->next = place < count ? run->rows[place] : end;
	run->count = place;
	store_end_run(store);
	return full;
}

/*
 * Adds the rows from batch->next on, as store_add and store_add_timeless would, and stops early if
 * the store is full. After an error, batch->next is the row that raised it. The batch must then
 * last until store_blame has been called.
 */
bool
store_add_batch(Store *store, InputBatch *batch)
{
	MemoryContext caller;
	bool full = false;

	Assert(!store->in_run);
	if (store->holder != NULL)
		return store->holder->add_batch(store->holder, batch);
	if (store->run == NULL)
		prepare_for_batches(store);
	caller = MemoryContextSwitchTo(store->garbage);
	while (batch->next < batch->count && !full)
	{
		CHECK_FOR_INTERRUPTS();
		full = add_run(store, batch);
	}
	MemoryContextSwitchTo(caller);
	return full;
}
