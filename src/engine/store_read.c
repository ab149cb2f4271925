/*
 * store_read.c
 *		Takes the slices out of a store, as cells in the order of key and position.
 *
 * They go straight to the sweep if they all fit in memory, and otherwise through a spill.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/store_parts.h"

static inline SlicePos
final_position(const Store *store, const OpenSlice *slice)
{
	if (store->engine->window->stretch > 0 && slice->pos.minor != TIMELESS_POS.minor)
		return (SlicePos){slice->first, 0};
	return slice->pos;
}

static Cell *
close_slice(Store *store, OpenSlice *slice)
{
	Cell *cell = palloc0(sizeof(Cell));
	SliceExtra *extra = EXTRA_OF(store, slice);

	cell->slice = (Slice){.pos = final_position(store, slice),
						  .first = slice->first,
						  .last = slice->last,
						  .rows = slice->rows != ROWS_OF_MARKER ? slice->rows : 0,
						  .note = slice->note,
						  .fresh = true};
	cell->reach = cell->slice.pos;
	cell->arrival = slice->arrival;
	if (slice->rows != ROWS_OF_MARKER)
		cell->accums = accum_close(store->engine->accums, ACCUMS_OF(slice));
	if (extra != NULL && cell->accums != NULL && store->engine->lines != NULL)
		cell->traces = traces_create(store->engine->lines, extra->samples);
	if (extra != NULL && extra->states.len > 0)
	{
		cell->states_length = extra->states.len;
		cell->states = memcpy(palloc(extra->states.len), extra->states.data, extra->states.len);
	}
	if (extra != NULL && extra->chunk.len > 0)
		cell->chunk = (ByteReader){extra->chunk.data, extra->chunk.data + extra->chunk.len};
	return cell;
}

static inline int
compare_keys(const ListedKey *a, const ListedKey *b, KeyDesc *desc)
{
	if (a->prefix != b->prefix)
		return a->prefix < b->prefix ? -1 : 1;
	return key_compare(desc, a->open->key, b->open->key);
}

/* Of equal keys, the one that came first stands for all. */
static inline int
order_keys(const ListedKey *a, const ListedKey *b, KeyDesc *desc)
{
	int order = compare_keys(a, b, desc);

	return order != 0 ? order
					  : (a->open->number > b->open->number) - (a->open->number < b->open->number);
}

#define ST_SORT quicksort_keys
#define ST_ELEMENT_TYPE ListedKey
#define ST_COMPARE(a, b, desc) order_keys(a, b, desc)
#define ST_COMPARE_ARG_TYPE KeyDesc
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static int
compare_slices(const void *a, const void *b, void *store)
{
	const OpenSlice *left = *(OpenSlice *const *) a;
	const OpenSlice *right = *(OpenSlice *const *) b;
	SlicePos left_pos = final_position(store, left);
	SlicePos right_pos = final_position(store, right);
	int order = slice_pos_compare(&left_pos, &right_pos);

	CHECK_FOR_INTERRUPTS();
	return order != 0 ? order : (left->arrival > right->arrival) - (left->arrival < right->arrival);
}

static void
sort_keys(Store *store)
{
	store_list_keys(store);
	quicksort_keys(store->sorted_keys, store->nkeys, store->engine->keys);

	store->slices_allocated = 64;
	store->sorted_slices =
		MemoryContextAlloc(store->memory, store->slices_allocated * sizeof(OpenSlice *));
}

/* Appends a key's slices, oldest first, as that is most often their order too. */
static void
gather_slices(Store *store, const OpenKey *key)
{
	Size end = store->nslices + key->nslices;

	if (end > store->slices_allocated)
	{
		store->slices_allocated = end * 2;
		store->sorted_slices =
			repalloc_huge(store->sorted_slices, store->slices_allocated * sizeof(OpenSlice *));
	}
	store->nslices = end;
	for (OpenSlice *slice = key->newest; slice != NULL; slice = slice->older)
	{
		/* Older slices most often lie just before. */
		for (Size back = 0; back < store->slice_size; back += CACHE_LINE)
			prefetch((char *) slice - 2 * store->slice_size - back);
		store->sorted_slices[--end] = slice;
	}
	for (OpenSlice *marker = key->markers; marker != NULL; marker = marker->older)
		store->sorted_slices[--end] = marker;
}

static bool
memory_next_key(CellSource *source, Key *key)
{
	Store *store = (Store *) source;
	const ListedKey *first = &store->sorted_keys[store->next_key];

	if (store->next_key == store->nkeys)
		return false;

	if (store->nkeys - store->next_key > 4)
	{
		prefetch(first[4].open);
		prefetch(first[4].open + 1);
		prefetch(first[2].open->newest);
	}

	*key = first->open->key;
	store->nslices = store->next_slice = 0;
	do
		gather_slices(store, store->sorted_keys[store->next_key++].open);
	while (store->next_key < store->nkeys &&
		   compare_keys(first, &store->sorted_keys[store->next_key], store->engine->keys) == 0);
	qsort_arg(store->sorted_slices, store->nslices, sizeof(OpenSlice *), compare_slices, store);
	return true;
}

static Cell *
memory_next_cell(CellSource *source)
{
	Store *store = (Store *) source;
	OpenSlice *slice;
	const char *packed;
	Cell *cell;

	if (store->next_slice == store->nslices)
		return NULL;
	slice = store->sorted_slices[store->next_slice++];
	if (slice->rows != ROWS_OF_PACKED)
		return close_slice(store, slice);
	packed = (const char *) (slice + 1);
	cell = cell_unpack(store->engine, slice->pos, &(ByteReader){packed, packed + slice->note});
	cell->arrival = slice->arrival;
	return cell;
}

static void
spill_slices(Store *store)
{
	MemoryContext caller = MemoryContextSwitchTo(store->context);
	Key key;

	if (store->spill == NULL)
		store->spill = spill_create(store->engine);

	/* The sort has little left to do with cells that come in order. */
	MemoryContextSwitchTo(store->memory);
	sort_keys(store);
	while (memory_next_key(&store->source, &key))
	{
		Cell *cell;

		while ((cell = memory_next_cell(&store->source)) != NULL)
		{
			CHECK_FOR_INTERRUPTS();
			spill_put(store->spill, key, cell);
			cell_free(store->engine, cell);
		}
	}

	MemoryContextSwitchTo(caller);
	store->usage.spills++;
	store_start_afresh(store);
}

/* Moves all that is in memory to disk. Call it outside any subtransaction that the store will outlive. */
void
store_spill(Store *store)
{
	if (store->holder != NULL)
		store->holder->spill(store->holder);
	if (store->holder == NULL || store_is_full(store))
		spill_slices(store);
}

static CellSource *
finish_slices(Store *store)
{
	if (store->spill != NULL)
	{
		spill_slices(store);
		return spill_finish(store->spill);
	}
	sort_keys(store);
	store->source = (CellSource){memory_next_key, memory_next_cell};
	return &store->source;
}

/* Ends the input. The source lasts as long as the store. */
CellSource *
store_finish(Store *store)
{
	CellSource *slices = finish_slices(store);

	return store->holder != NULL ? store->holder->finish(store->holder, slices) : slices;
}
