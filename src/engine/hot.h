/*
 * hot.h
 *		A cache that leads from a short key straight to its most recent slice.
 *
 * Most of a row's cost is waiting for memory: for the hash table, then the key, then the slice. Here
 * each key may be in one of four places, which holds the key itself as a few words, its "image".
 */
#ifndef WINDOWING_HOT_H
#define WINDOWING_HOT_H

#include "accum/accum.h"
#include "compat.h"
#include "engine/key.h"

/* With these, a place fills a cache line. They hold 32 bytes of text, or two uuids and a number. */
#define WIDE_IMAGE_WORDS 5
#define CACHE_LINE 64

/* A key's places differ in their last bits. */
#define PLACES_OF_KEY 4

/* Asks for memory that will be wanted soon. The address need not be valid. */
#ifdef __GNUC__
#define prefetch(address) __builtin_prefetch(address)
#else
#define prefetch(address) ((void) 0)
#endif

/* Multiplying by this gives neighbouring numbers places that are far apart. */
#define GOLDEN_RATIO UINT64CONST(0x9E3779B97F4A7C15)

/* A slice, and the times that are known to go into it. */
typedef struct RecentSlice
{
	int64 from;
	int64 until;
	struct OpenSlice *slice;
} RecentSlice;

typedef struct HotKey
{
	RecentSlice recent;
	uint64 image[FLEXIBLE_ARRAY_MEMBER];
} HotKey;

typedef struct HotKeys
{
	int words; /* of each image: 1 or WIDE_IMAGE_WORDS */
	int bits;  /* there are 2 ^ this many places */
	char *places;
	char *allocated;
} HotKeys;

extern void hot_create(HotKeys *hot, const KeyDesc *desc, MemoryContext memory);
extern void hot_make_room(HotKeys *hot, uint32 keys);

/* Copies bytes into whole words, without reading beyond the bytes. Returns the next free word. */
static inline uint64 *
hot_copy_bytes(uint64 *word, const char *bytes, Size length)
{
	if (length < sizeof(uint64))
	{
		for (Size i = 0; i < length; i++)
			*word = *word << BITS_PER_BYTE | (uint8) bytes[i];
		return word + (length > 0);
	}

	/* The last may overlap the one before it. */
	for (Size at = 0; at < length; at += sizeof(uint64))
		memcpy(word++, bytes + Min(at, length - sizeof(uint64)), sizeof(uint64));
	return word;
}

/*
 * Adds a key's value, which is not NULL, to its image, of which "used" words are taken. A narrow
 * image has all values in one word. In a wide one, a varlena takes a word for its length, and then its
 * bytes. Returns false if the value is toasted or does not fit.
 */
static pg_attribute_always_inline bool
hot_add_value(const KeyColumn *column, Datum value, uint64 *image, int *used, int words)
{
	const char *bytes = DatumGetPointer(value);
	Size length = column->length;

	if (words == 1)
	{
		int bits = column->length * BITS_PER_BYTE;

		*image = *used == 0 ? value : *image << bits | (value & ((UINT64CONST(1) << bits) - 1));
		*used = 1;
		return true;
	}

	if (*used == words || column->length < -1)
		return false;
	if (column->byval)
	{
		image[(*used)++] = value;
		return true;
	}
	if (column->length == -1)
	{
		if (VARATT_IS_COMPRESSED(bytes) || VARATT_IS_EXTERNAL(bytes))
			return false;
		image[(*used)++] = length = VARSIZE_ANY_EXHDR(bytes);
		bytes = VARDATA_ANY(bytes);
	}
	if (length > (words - *used) * sizeof(uint64))
		return false;
	*used = (int) (hot_copy_bytes(image + *used, bytes, length) - image);
	return true;
}

/* Returns false if the key has no image, as one with a NULL has not. */
static pg_attribute_always_inline bool
hot_image(const KeyDesc *desc, const Datum *values, const bool *isnull, uint64 *image, int words)
{
	int used = 0;

	memset(image, 0, words * sizeof(uint64));
	for (int i = 0; i < desc->count; i++)
	{
		if (isnull[i] || !hot_add_value(&desc->columns[i], values[i], image, &used, words))
			return false;
	}
	return true;
}

/* The same for a row of the key's columns. */
static pg_attribute_always_inline bool
hot_image_of_row(const KeyDesc *desc, const InputColumn *columns, int count, int row, uint64 *image,
				 int words)
{
	int used = 0;

	memset(image, 0, words * sizeof(uint64));
	for (int i = 0; i < count; i++)
	{
		if ((columns[i].isnull != NULL && columns[i].isnull[row]) ||
			!hot_add_value(&desc->columns[i], columns[i].values[row], image, &used, words))
			return false;
	}
	return true;
}

static inline Size
hot_key_size(int words)
{
	return offsetof(HotKey, image) + words * sizeof(uint64);
}

static pg_attribute_always_inline uint64
hot_hash(const uint64 *image, int words)
{
	uint64 hash = image[0];

	if (words > 1)
	{
		hash += image[1] * GOLDEN_RATIO + (image[2] ^ image[2] >> 29) * (GOLDEN_RATIO >> 2 | 1) +
				(image[3] ^ image[3] >> 31) * (GOLDEN_RATIO >> 4 | 1) + image[4];
		hash ^= hash >> 32;
	}
	return hash * GOLDEN_RATIO;
}

/* One of the places for a hash. Give "words" as a constant, for speed. */
static pg_attribute_always_inline HotKey *
hot_place(const HotKeys *hot, uint64 hash, int choice, int words)
{
	return (HotKey *) (hot->places + (hash >> (64 - hot->bits) ^ choice) * hot_key_size(words));
}

static pg_attribute_always_inline bool
hot_holds(const HotKey *place, const uint64 *image, int words)
{
	const uint64 *held = place->image;

	if (words == 1)
		return held[0] == image[0];
	return ((held[0] ^ image[0]) | (held[1] ^ image[1]) | (held[2] ^ image[2]) |
			(held[3] ^ image[3]) | (held[4] ^ image[4])) == 0;
}

/* The place that holds an image, or NULL. */
static pg_attribute_always_inline HotKey *
hot_find(const HotKeys *hot, uint64 hash, const uint64 *image, int words)
{
	for (int choice = 0; choice < PLACES_OF_KEY; choice++)
	{
		HotKey *place = hot_place(hot, hash, choice, words);

		if (likely(hot_holds(place, image, words)))
			return place->recent.slice != NULL ? place : NULL;
	}
	return NULL;
}

/* Gives a place to an image that has none, and takes it from another if need be. */
static inline HotKey *
hot_claim(const HotKeys *hot, uint64 hash, const uint64 *image, int words)
{
	HotKey *place = hot_place(hot, hash, 0, words);

	for (int choice = 1; choice < PLACES_OF_KEY && place->recent.slice != NULL; choice++)
		place = hot_place(hot, hash, choice, words);
	memcpy(place->image, image, words * sizeof(uint64));
	return place;
}

#endif /* WINDOWING_HOT_H */
