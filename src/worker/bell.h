/*
 * bell.h
 *		How a commit reaches a stream that waits for one.
 */
#ifndef WINDOWING_BELL_H
#define WINDOWING_BELL_H

#include "port/atomics.h"

#define BELL_BUCKETS 128
#define BELLS_PER_BUCKET 8

typedef struct Bells
{
	pg_atomic_uint64 buckets[BELL_BUCKETS][BELLS_PER_BUCKET];
} Bells;

extern void bell_init(Bells *bells);

/* These need the timetable's lock. */
extern bool bell_arm(Bells *bells, Oid database, Oid stream);
extern void bell_neighbour(Bells *bells, int place, Oid *database, Oid *stream);
extern bool bell_is_armed(Bells *bells, Oid database, Oid stream);

/* These take no lock, and return whether a bell was armed. */
extern bool bell_ring(Bells *bells, Oid database, Oid stream);
extern bool bell_ring_all(Bells *bells, Oid database);

#endif /* WINDOWING_BELL_H */
