/*
 * store_sorted.c
 *		A stream's store for the kinds of window that would need a slice for each row.
 *
 * It keeps the rows themselves, in a row sort, and only the markers as slices. Which rows may share a
 * slice is not known before the sweep: none may have a stored slice between them, nor leave room for a
 * row that is yet to come. So the store gives out an outline for the next row, and makes a cell of
 * it, and of all that may join it, when it is told how far that may go.
 *
 * Aggregates therefore run in the sweep, where no error can be blamed on one slice. An engine that has
 * a guard gets a plain store.
 */
#include "postgres.h"

#include "engine/row_sort.h"
#include "engine/store_parts.h"

typedef struct SortedStore
{
	CellSource source;
	RowHolder holder;
	KeyDesc *keys;
	RowSort *sort;
	Cell outline;

	/* Each side is at a key. That is the current one if the side "has" it, and else a later one. */
	CellSource *rows;
	CellSource *markers;
	Key rows_key;
	Key markers_key;
	bool rows_left;
	bool markers_left;
	bool has_rows;
	bool has_markers;
	Cell *marker; /* the next, once it has been read */
} SortedStore;

static inline SortedStore *
store_of(RowHolder *holder)
{
	return (SortedStore *) ((char *) holder - offsetof(SortedStore, holder));
}

static bool
sorted_add(RowHolder *holder, int64 time, const Datum *values, const bool *isnull)
{
	return row_sort_add(store_of(holder)->sort, time, false, values, isnull);
}

static bool
sorted_add_batch(RowHolder *holder, InputBatch *batch)
{
	return row_sort_add_batch(store_of(holder)->sort, batch);
}

static void
sorted_spill(RowHolder *holder)
{
	row_sort_spill(store_of(holder)->sort);
}

static int64
sorted_next_arrival(RowHolder *holder)
{
	return row_sort_next_arrival(store_of(holder)->sort);
}

static bool
sorted_next_key(CellSource *source, Key *key)
{
	SortedStore *sorted = (SortedStore *) source;
	int order;

	Assert(sorted->marker == NULL);
	if (sorted->has_rows)
		sorted->rows_left = sorted->rows->next_key(sorted->rows, &sorted->rows_key);
	if (sorted->has_markers)
		sorted->markers_left = sorted->markers->next_key(sorted->markers, &sorted->markers_key);

	order = sorted->rows_left && sorted->markers_left
				? key_compare(sorted->keys, sorted->rows_key, sorted->markers_key)
				: 0;
	sorted->has_rows = sorted->rows_left && order <= 0;
	sorted->has_markers = sorted->markers_left && order >= 0;
	*key = sorted->has_rows ? sorted->rows_key : sorted->markers_key;
	return sorted->has_rows || sorted->has_markers;
}

static Cell *
sorted_next_cell(CellSource *source)
{
	SortedStore *sorted = (SortedStore *) source;
	Slice *row = &sorted->outline.slice;
	Cell *marker = sorted->marker;

	if (marker == NULL && sorted->has_markers)
		marker = sorted->markers->next_cell(sorted->markers);
	sorted->marker = NULL;
	if (!sorted->has_rows || !row_sort_peek(sorted->sort, row) ||
		(marker != NULL && slice_pos_compare(&marker->slice.pos, &row->pos) <= 0))
		return marker;
	sorted->marker = marker;
	return &sorted->outline;
}

static Cell *
sorted_fill(CellSource *source, const FillLimit *limit)
{
	return row_sort_take(((SortedStore *) source)->sort, limit);
}

static CellSource *
sorted_finish(RowHolder *holder, CellSource *markers)
{
	SortedStore *sorted = store_of(holder);

	sorted->rows = row_sort_finish(sorted->sort);
	sorted->markers = markers;
	sorted->has_rows = sorted->has_markers = true;
	return &sorted->source;
}

static void
sorted_end(RowHolder *holder)
{
	row_sort_end(store_of(holder)->sort);
}

/* As store_create, for a store that takes only rows that have a time, and markers. */
Store *
store_create_sorted(Engine *engine, int64 first_arrival)
{
	Store *store = store_create(engine, first_arrival);
	MemoryContext caller;
	SortedStore *sorted;

	if (!window_needs_arrival_order(engine->window->kind) || engine->guard != NULL)
		return store;

	caller = MemoryContextSwitchTo(store->context);
	sorted = palloc(sizeof(SortedStore));
	*sorted = (SortedStore){.source = {sorted_next_key, sorted_next_cell, sorted_fill},
							.holder = {sorted_add, sorted_add_batch, sorted_spill,
									   sorted_next_arrival, sorted_finish, sorted_end},
							.keys = engine->keys,
							.sort = row_sort_create(engine, first_arrival),
							.outline = {.is_outline = true}};
	store->holder = &sorted->holder;
	MemoryContextSwitchTo(caller);
	return store;
}
