/*
 * bundle.h
 *		Neighbouring slices that are stored, and mostly used, as one.
 */
#ifndef WINDOWING_BUNDLE_H
#define WINDOWING_BUNDLE_H

#include "engine/engine.h"

/* In a bundle, Slice.note holds the major position of its first part. */
static inline bool
bundle_starts_before(const Slice *slice, int64 time)
{
	return slice->bundle && slice->note < time;
}

extern void bundle_write_part(Engine *engine, const Cell *cell, StringInfo parts);
extern SlicePos bundle_read_position(ByteReader *parts);
extern List *bundle_read_parts(Engine *engine, ByteReader parts);
extern List *bundle_tails(Engine *engine, ByteReader parts);
extern Cell *bundle_create(Engine *engine, ByteReader parts);
extern bool bundle_trim(Engine *engine, Cell *bundle, int64 start);

#endif /* WINDOWING_BUNDLE_H */
