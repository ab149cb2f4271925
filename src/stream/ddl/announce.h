/*
 * announce.h
 *		The notice that a new stream gives.
 */
#ifndef WINDOWING_ANNOUNCE_H
#define WINDOWING_ANNOUNCE_H

#include "stream/definition/definition.h"

extern void announce_stream(const Stream *stream, const Definition *definition, bool is_cascade,
							bool is_recording);

#endif /* WINDOWING_ANNOUNCE_H */
