/*
 * repeats.c
 *		Drops the kept rows that a slice has already, for aggregates that all have DISTINCT.
 *
 * Rows are compared as bytes, and only so many are remembered. A repeat that gets through does no harm, as
 * the aggregates drop it themselves.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/repeats.h"

typedef struct SeenRow
{
	ByteReader bytes;
	uint32 hash;
	char status;
} SeenRow;

static inline int
length_of(ByteReader row)
{
	return (int) (row.end - row.next);
}

#define SH_PREFIX seen
#define SH_ELEMENT_TYPE SeenRow
#define SH_KEY_TYPE ByteReader
#define SH_KEY bytes
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key).next, length_of(key))
#define SH_EQUAL(table, a, b)                                                                      \
	(length_of(a) == length_of(b) && memcmp((a).next, (b).next, length_of(a)) == 0)
#define SH_STORE_HASH
#define SH_GET_HASH(table, row) (row)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Repeats
{
	KeptSet *kept;
	seen_hash *seen;
	int64 room; /* in bytes */
	MemoryContext context;
	MemoryContext garbage;
};

/* It lasts as long as the current memory context. */
Repeats *
repeats_create(KeptSet *kept)
{
	Repeats *repeats = palloc(sizeof(Repeats));

	*repeats = (Repeats){
		kept, seen_create(CurrentMemoryContext, 16, NULL), work_mem * INT64CONST(1024),
		CurrentMemoryContext,
		AllocSetContextCreate(CurrentMemoryContext, "windowing repeats", ALLOCSET_SMALL_SIZES)};
	return repeats;
}

static bool
is_new(Repeats *repeats, ByteReader row)
{
	int length = length_of(row);
	SeenRow *entry;
	bool found;

	if (length > repeats->room)
		return seen_lookup(repeats->seen, row) == NULL;
	entry = seen_insert(repeats->seen, row, &found);
	if (found)
		return false;
	entry->bytes.next = memcpy(MemoryContextAlloc(repeats->context, length), row.next, length);
	entry->bytes.end = entry->bytes.next + length;

	/* The table and the allocator may each leave half of their space unused. */
	repeats->room -= 2 * (int64) (length + sizeof(SeenRow));
	return true;
}

/* Takes note of a chunk's rows. If "out" is given, appends those that it has not been shown before. */
void
repeats_filter(Repeats *repeats, ByteReader chunk, StringInfo out)
{
	MemoryContext caller = MemoryContextSwitchTo(repeats->garbage);

	while (chunk.next < chunk.end)
	{
		ByteReader row = kept_skip(repeats->kept, &chunk);

		CHECK_FOR_INTERRUPTS();
		if (is_new(repeats, row) && out != NULL)
			bytes_write(out, row.next, length_of(row));
		MemoryContextReset(repeats->garbage);
	}
	MemoryContextSwitchTo(caller);
}
