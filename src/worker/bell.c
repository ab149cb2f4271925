/*
 * bell.c
 *		How a commit reaches a stream that waits for one.
 *
 * The bells are a set of streams. A worker puts a stream in before its pass takes a snapshot, and
 * a writer takes it out after committing, so every commit is either seen by that pass or causes
 * another. Only the first writer after a pass finds the stream there and pays for a wake-up. All
 * others only read one bucket.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "worker/bell.h"

#define NO_BELL 0

static uint64
bell_of(Oid database, Oid stream)
{
	return (uint64) database << 32 | stream;
}

static pg_atomic_uint64 *
bucket_of(Bells *bells, Oid database, Oid stream)
{
	uint32 hash = murmurhash32(murmurhash32(database) ^ stream);

	return bells->buckets[hash % BELL_BUCKETS];
}

/* Replaces one "from" in the bucket, writing to shared memory only if there is one. */
static bool
replace(pg_atomic_uint64 *bucket, uint64 from, uint64 to)
{
	for (int i = 0; i < BELLS_PER_BUCKET; i++)
	{
		uint64 found = pg_atomic_read_u64(&bucket[i]);

		if (found == from && pg_atomic_compare_exchange_u64(&bucket[i], &found, to))
			return true;
	}
	return false;
}

void
bell_init(Bells *bells)
{
	for (int bucket = 0; bucket < BELL_BUCKETS; bucket++)
		for (int i = 0; i < BELLS_PER_BUCKET; i++)
			pg_atomic_init_u64(&bells->buckets[bucket][i], NO_BELL);
}

/* Returns false if there is no room, which takes several hundred streams. */
bool
bell_arm(Bells *bells, Oid database, Oid stream)
{
	return bell_is_armed(bells, database, stream) ||
		   replace(bucket_of(bells, database, stream), NO_BELL, bell_of(database, stream));
}

/* Replaces a stream with the one that has some place in its bucket, if any does. */
void
bell_neighbour(Bells *bells, int place, Oid *database, Oid *stream)
{
	uint64 bell = pg_atomic_read_u64(&bucket_of(bells, *database, *stream)[place]);

	*database = (Oid) (bell >> 32);
	*stream = (Oid) bell;
}

bool
bell_is_armed(Bells *bells, Oid database, Oid stream)
{
	pg_atomic_uint64 *bucket = bucket_of(bells, database, stream);

	for (int i = 0; i < BELLS_PER_BUCKET; i++)
	{
		if (pg_atomic_read_u64(&bucket[i]) == bell_of(database, stream))
			return true;
	}
	return false;
}

bool
bell_ring(Bells *bells, Oid database, Oid stream)
{
	return replace(bucket_of(bells, database, stream), bell_of(database, stream), NO_BELL);
}

bool
bell_ring_all(Bells *bells, Oid database)
{
	bool rung = false;

	for (int bucket = 0; bucket < BELL_BUCKETS; bucket++)
		for (int i = 0; i < BELLS_PER_BUCKET; i++)
		{
			uint64 bell = pg_atomic_read_u64(&bells->buckets[bucket][i]);

			if (bell >> 32 == database)
				rung |= bell_ring(bells, database, (Oid) bell);
		}
	return rung;
}
