/*
 * store_find.c
 *		A store's keys and slices: finding them, and making those that are new.
 *
 * Here, two keys are the same only if their bytes are. That needs no function calls, and does no
 * harm: keys that are equal in other ways, as 1.0 and 1.00 are, come together when the slices are
 * sorted for the sweep.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/store_parts.h"

#define MIN_ARENA_SIZE 8192
#define MAX_ARENA_SIZE 131072

/* A key's slices are read back together, so they are allocated in blocks of up to this many. */
#define MAX_SLICES_IN_BLOCK 32

/* How far back a key's slices are searched, before they are hashed instead. */
#define MAX_SLICES_SEARCHED 16

typedef struct KeyEntry
{
	const Datum *values; /* its null flags follow */
	uint32 hash;
	char status;
} KeyEntry;

typedef struct SliceId
{
	OpenKey *key;
	const SlicePos *pos;
} SliceId;

typedef struct SliceEntry
{
	SliceId id;
	uint32 hash;
	char status;
} SliceEntry;

static inline const bool *
nulls_of(const KeyDesc *desc, const Datum *values)
{
	return (const bool *) (values + desc->count);
}

static inline uint32
hash_word(uint64 word)
{
	return murmurhash32((uint32) word ^ (uint32) (word >> 32) * 0x9E3779B1U);
}

static inline uint32
hash_key(const KeyDesc *desc, const Datum *values)
{
	uint32 hash = 0;

	for (int i = 0; i < desc->count; i++)
	{
		const KeyColumn *column = &desc->columns[i];

		hash = pg_rotate_left32(hash, 7) * 31;
		if (column->byval || nulls_of(desc, values)[i])
			hash += hash_word(values[i]);
		else
			hash += datum_image_hash(values[i], false, column->length);
	}
	return hash;
}

static inline bool
same_key(const KeyDesc *desc, const Datum *a, const Datum *b)
{
	for (int i = 0; i < desc->count; i++)
	{
		const KeyColumn *column = &desc->columns[i];

		if (nulls_of(desc, a)[i] != nulls_of(desc, b)[i])
			return false;
		if (a[i] != b[i] && (column->byval || !datum_image_eq(a[i], b[i], false, column->length)))
			return false;
	}
	return true;
}

#define SH_PREFIX keys
#define SH_ELEMENT_TYPE KeyEntry
#define SH_KEY_TYPE const Datum *
#define SH_KEY values
#define SH_HASH_KEY(table, key) hash_key((table)->private_data, key)
#define SH_EQUAL(table, a, b) same_key((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define SH_PREFIX slices
#define SH_ELEMENT_TYPE SliceEntry
#define SH_KEY_TYPE SliceId
#define SH_KEY id
#define SH_HASH_KEY(table, id)                                                                     \
	hash_word(((uint64) hash_word((id).pos->major) << 32 | (id).key->number) + (id).pos->minor)
#define SH_EQUAL(table, a, b) ((a).key == (b).key && slice_pos_compare((a).pos, (b).pos) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
store_start_afresh(Store *store)
{
	accum_shut_down(&store->states);
	MemoryContextReset(store->memory);
	store->arena_left = 0;
	store->keys = keys_create(store->memory, 32, store->engine->keys);
	store->slices = slices_create(store->memory, 32, NULL);
	hot_create(&store->hot, store->engine->keys, store->memory);
}

/* Keys and slices are never freed one by one, so they need no chunk headers and no rounding up. */
static void *
arena_alloc(Store *store, Size size)
{
	size = MAXALIGN(size);
	if (size > store->arena_left)
	{
		Size usual = Min(store->memory->mem_allocated / 16, MAX_ARENA_SIZE);

		store->arena_left = Max(size, Max(usual, MIN_ARENA_SIZE));
		store->arena = MemoryContextAlloc(store->memory, store->arena_left);
	}
	store->arena += size;
	store->arena_left -= size;
	return store->arena - size;
}

static pg_noinline const Datum *
create_key(Store *store)
{
	const KeyDesc *desc = store->engine->keys;
	Size size = desc->count * (sizeof(Datum) + sizeof(bool));
	OpenKey *key = arena_alloc(store, sizeof(OpenKey) + size);
	MemoryContext caller = MemoryContextSwitchTo(store->memory);

	*key = (OpenKey){.recent = {{1, 0, NULL}, {1, 0, NULL}}, .number = store->keys->members};
	key->key.values = memcpy(key + 1, store->probe, size);
	key->key.isnull = (bool *) (key->key.values + desc->count);
	for (int i = 0; i < desc->count; i++)
	{
		if (!key->key.isnull[i])
			key->key.values[i] =
				datumCopy(key->key.values[i], desc->columns[i].byval, desc->columns[i].length);
	}
	MemoryContextSwitchTo(caller);

	hot_make_room(&store->hot, key->number);
	return key->key.values;
}

static inline OpenKey *
key_of(const KeyEntry *entry)
{
	return (OpenKey *) unconstify(Datum *, entry->values) - 1;
}

static pg_attribute_always_inline OpenKey *
find_key(Store *store, const Datum *values, const bool *isnull)
{
	const KeyDesc *desc = store->engine->keys;
	bool *probe_isnull = (bool *) (store->probe + desc->count);
	KeyEntry *entry;
	uint32 hash;

	for (int i = 0; i < desc->count; i++)
	{
		probe_isnull[i] = isnull[i];
		if (isnull[i])
			store->probe[i] = (Datum) 0;
		else if (desc->columns[i].length == -1)
			store->probe[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i]));
		else
			store->probe[i] = values[i];
	}

	hash = hash_key(desc, store->probe);
	entry = keys_lookup_hash(store->keys, store->probe, hash);
	if (unlikely(entry == NULL))
	{
		bool found;

		entry = keys_insert_hash(store->keys, create_key(store), hash, &found);
	}
	return key_of(entry);
}

/* "link" is the place for it in the key's list. */
static OpenSlice *
create_slice(Store *store, OpenKey *key, OpenSlice **link, SlicePos pos, int64 time, int64 note)
{
	OpenSlice *slice;

	if (key->room_left == 0)
	{
		key->room_left = Min(key->nslices / 4 + 1, MAX_SLICES_IN_BLOCK);
		key->room = arena_alloc(store, key->room_left * store->slice_size);
	}
	memset(key->room, 0, store->extra_size);
	slice = (OpenSlice *) (key->room + store->extra_size);
	key->room += store->slice_size;
	key->room_left--;

	*slice = (OpenSlice){
		.older = *link, .key = key, .pos = pos, .first = time, .last = time, .note = note};
	accum_open(store->engine->accums, ACCUMS_OF(slice), &store->states);
	*link = slice;
	key->nslices++;
	store->usage.slices++;
	return slice;
}

static void
hash_slices(Store *store, OpenKey *key)
{
	bool found;

	if (key->hashed)
		return;
	for (OpenSlice *slice = key->newest; slice != NULL; slice = slice->older)
		(void) slices_insert(store->slices, (SliceId){key, &slice->pos}, &found);
	key->hashed = true;
}

/* While a key's rows come nearly in order, only its newest slices are wanted, so none is hashed. */
static OpenSlice *
find_slice(Store *store, OpenKey *key, SlicePos pos, int64 time, int64 note)
{
	SliceEntry *entry;
	bool found;

	if (!key->hashed)
	{
		OpenSlice **link = &key->newest;

		for (int i = 0; i < MAX_SLICES_SEARCHED; i++, link = &(*link)->older)
		{
			int order = *link != NULL ? slice_pos_compare(&pos, &(*link)->pos) : 1;

			if (order >= 0)
				return order == 0 ? *link : create_slice(store, key, link, pos, time, note);
		}
		hash_slices(store, key);
	}

	entry = slices_insert(store->slices, (SliceId){key, &pos}, &found);
	if (!found)
		entry->id.pos = &create_slice(store, key, &key->newest, pos, time, note)->pos;
	return (OpenSlice *) ((char *) unconstify(SlicePos *, entry->id.pos) -
						  offsetof(OpenSlice, pos));
}

/* Asks the kind where a row goes, and makes that the key's most recent slice. */
static pg_noinline RecentSlice *
place_row(Store *store, OpenKey *key, int64 time, const Datum *values, const bool *isnull)
{
	WindowShape *window = store->engine->window;
	RowTime row = engine_row_time(store->engine, time, values, isnull);
	Placement placement = {0};
	OpenSlice *slice;

	row.arrival = store->arrival;
	window->kind->place(window, &row, &placement);
	slice = find_slice(store, key, placement.pos, time, placement.note);

	key->recent[1] = key->recent[0];
	key->recent[0] = (RecentSlice){placement.from, placement.until, slice};
	return &key->recent[0];
}

RecentSlice *
store_find_in_key(Store *store, OpenKey *key, int64 time, const Datum *values, const bool *isnull)
{
	for (RecentSlice *recent = key->recent; recent < key->recent + lengthof(key->recent); recent++)
	{
		/* It may have stretched through a hot key. */
		if (store->engine->window->stretch > 0 && recent->slice != NULL)
			(void) extend_slice(store, recent, recent->slice->first);
		if (takes(recent, time))
			return recent;
	}
	return place_row(store, key, time, values, isnull);
}

RecentSlice *
store_find_slice(Store *store, int64 time, const Datum *values, const bool *isnull)
{
	return store_find_in_key(store,
							 find_key(store, values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY),
							 time, values, isnull);
}

/* The slice of the key's NULL window. */
OpenSlice *
store_find_timeless(Store *store, const Datum *values, const bool *isnull)
{
	OpenKey *key = find_key(store, values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY);

	return find_slice(store, key, TIMELESS_POS, TIME_MAX, 0);
}

/* Adds a cell without rows, so that the sweep comes to this place of this key. */
bool
store_add_marker(Store *store, Key key, const Slice *slice)
{
	OpenKey *open = find_key(store, key.values, key.isnull);
	OpenSlice *marker;

	marker = create_slice(store, open, &open->markers, slice->pos, slice->first, slice->note);
	marker->last = slice->last;
	marker->rows = ROWS_OF_MARKER;
	return store->memory->mem_allocated > store->limit;
}

/* Adds a cell that another store has made. A store that takes these must take nothing else. */
bool
store_add_packed(Store *store, Key key, SlicePos pos, ByteReader cell)
{
	OpenKey *open = find_key(store, key.values, key.isnull);
	int64 length = cell.end - cell.next;
	OpenSlice *slice = arena_alloc(store, sizeof(OpenSlice) + length);

	*slice = (OpenSlice){.older = open->newest,
						 .key = open,
						 .pos = pos,
						 .note = length,
						 .first = pos.major,
						 .rows = ROWS_OF_PACKED};
	/* Several may have one position, and a spill tells their pieces apart by this. */
	slice->arrival = store->arrival++;
	memcpy(slice + 1, cell.next, length);
	open->newest = slice;
	open->nslices++;
	store->usage.slices++;
	return store->memory->mem_allocated > store->limit;
}

/* Ends the look-ups, and puts the keys in "sorted_keys", in no order yet. */
void
store_list_keys(Store *store)
{
	keys_iterator iterator;
	KeyEntry *entry;

	store->usage.peak_memory =
		Max(store->usage.peak_memory, MemoryContextMemAllocated(store->memory, true));
	slices_destroy(store->slices);

	store->sorted_keys =
		MemoryContextAllocHuge(store->memory, (store->keys->members + 1) * sizeof(ListedKey));
	store->nkeys = store->next_key = 0;
	keys_start_iterate(store->keys, &iterator);
	while ((entry = keys_iterate(store->keys, &iterator)) != NULL)
		store->sorted_keys[store->nkeys++] =
			(ListedKey){key_prefix(store->engine->keys, key_of(entry)->key), key_of(entry)};
}
