/*
 * repeats.h
 *		Tells which kept rows a slice has already.
 */
#ifndef WINDOWING_REPEATS_H
#define WINDOWING_REPEATS_H

#include "engine/kept.h"

typedef struct Repeats Repeats;

extern Repeats *repeats_create(KeptSet *kept);
extern void repeats_filter(Repeats *repeats, ByteReader chunk, StringInfo out);

#endif /* WINDOWING_REPEATS_H */
