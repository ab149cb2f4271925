/*
 * hot.h
 *		A cache that leads from a short key straight to its most recent slice.
 *
 * Most of a row's cost is waiting for memory: for the hash table, then the key, then the slice. Here
 * each key has one place, which holds the key itself as a few words, its "image".
 */
#ifndef WINDOWING_HOT_H
#define WINDOWING_HOT_H

#include "compat.h"
#include "engine/key.h"

/* With these, a place fills a cache line. They hold 32 bytes of text, or two uuids and a number. */
#define WIDE_IMAGE_WORDS 5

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

/* The image of a key whose values fit in one word together. One with a NULL has none. */
static inline bool
hot_narrow_image(const KeyDesc *desc, const Datum *values, const bool *isnull, uint64 *image)
{
	*image = 0;
	for (int i = 0; i < desc->count; i++)
	{
		int bits = desc->columns[i].length * BITS_PER_BYTE;

		if (isnull[i])
			return false;
		*image = i == 0 ? values[i] : *image << bits | (values[i] & ((UINT64CONST(1) << bits) - 1));
	}
	return true;
}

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
 * The image of any other key. A varlena takes a word for its length, and then its bytes. Returns
 * false if a value is NULL or toasted, or if the values do not all fit.
 */
static inline bool
hot_wide_image(const KeyDesc *desc, const Datum *values, const bool *isnull, uint64 *image)
{
	const uint64 *end = image + WIDE_IMAGE_WORDS;

	for (int i = 0; i < WIDE_IMAGE_WORDS; i++)
		image[i] = 0;
	for (int i = 0; i < desc->count; i++)
	{
		const char *bytes = DatumGetPointer(values[i]);
		Size length = desc->columns[i].length;

		if (isnull[i] || image == end || desc->columns[i].length < -1)
			return false;
		if (desc->columns[i].byval)
		{
			*image++ = values[i];
			continue;
		}
		if (desc->columns[i].length == -1)
		{
			if (VARATT_IS_COMPRESSED(bytes) || VARATT_IS_EXTERNAL(bytes))
				return false;
			*image++ = length = VARSIZE_ANY_EXHDR(bytes);
			bytes = VARDATA_ANY(bytes);
		}
		if (length > (end - image) * sizeof(uint64))
			return false;
		image = hot_copy_bytes(image, bytes, length);
	}
	return true;
}

static inline Size
hot_key_size(int words)
{
	return offsetof(HotKey, image) + words * sizeof(uint64);
}

/* The place for an image, which may hold another. Give "words" as a constant, for speed. */
static inline HotKey *
hot_place(const HotKeys *hot, const uint64 *image, int words)
{
	uint64 hash = image[0];

	for (int i = 1; i < words; i++)
		hash = (hash << 23 | hash >> 41) + image[i];
	if (words > 1)
		hash ^= hash >> 32;
	return (HotKey *) (hot->places +
					   (hash * GOLDEN_RATIO >> (64 - hot->bits)) * hot_key_size(words));
}

static inline bool
hot_holds(const HotKey *place, const uint64 *image, int words)
{
	uint64 difference = 0;

	for (int i = 0; i < words; i++)
		difference |= place->image[i] ^ image[i];
	return difference == 0;
}

#endif /* WINDOWING_HOT_H */
