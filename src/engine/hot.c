/*
 * hot.c
 *		Sizes the cache of hot keys. It forgets them whenever it grows.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/hot.h"

#define MIN_BITS 4

/* Any larger, and it would no longer stay in the processor's caches. */
#define MAX_SIZE ((Size) 512 * 1024)

static bool
fits_one_word(const KeyDesc *desc)
{
	Size size = 0;

	for (int i = 0; i < desc->count; i++)
	{
		if (!desc->columns[i].byval)
			return false;
		size += desc->columns[i].length;
	}
	return size <= sizeof(uint64);
}

static void
allocate(HotKeys *hot, MemoryContext memory)
{
	Size size = hot_key_size(hot->words);

	hot->allocated = MemoryContextAllocZero(memory, (size << hot->bits) + CACHE_LINE);
	hot->places = (char *) TYPEALIGN(CACHE_LINE, hot->allocated);
	for (int i = 0; i < 1 << hot->bits; i++)
		((HotKey *) (hot->places + i * size))->recent = (RecentSlice){1, 0, NULL};
}

void
hot_create(HotKeys *hot, const KeyDesc *desc, MemoryContext memory)
{
	*hot = (HotKeys){.words = fits_one_word(desc) ? 1 : WIDE_IMAGE_WORDS, .bits = MIN_BITS};
	allocate(hot, memory);
}

/* Call this for each new key. Three places in four stay free, so that few keys share one. */
void
hot_make_room(HotKeys *hot, uint32 keys)
{
	MemoryContext memory;

	if (keys >> (hot->bits - 2) == 0 || hot_key_size(hot->words) << hot->bits >= MAX_SIZE)
		return;
	memory = GetMemoryChunkContext(hot->allocated);
	pfree(hot->allocated);
	hot->bits++;
	allocate(hot, memory);
}
