/*
 * kept.h
 *		Aggregates that cannot be combined, and so need their window's rows.
 */
#ifndef WINDOWING_KEPT_H
#define WINDOWING_KEPT_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "codec/codec.h"

typedef struct KeptSet KeptSet;

/* Points "chunk" at some more whole rows, or returns false. They last until the next call. */
typedef bool (*ChunkReader)(void *context, ByteReader *chunk);

extern KeptSet *kept_set_create(List *aggregates, TupleDesc input, bool portable);
extern void kept_add(KeptSet *set, const Datum *values, const bool *isnull, StringInfo chunk);
extern void kept_read(KeptSet *set, ByteReader *chunk, NullableDatum *row);
extern ByteReader kept_skip(KeptSet *set, ByteReader *chunk);
extern bool kept_ignores_repeats(const KeptSet *set);
extern void kept_finish(KeptSet *set, ChunkReader reader, void *context, Datum *values,
						bool *isnull);
extern void kept_release(KeptSet *set);

#endif /* WINDOWING_KEPT_H */
