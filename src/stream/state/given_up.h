/*
 * given_up.h
 *		What a stream remembers of the unmatched rows that it only counts (rule 16).
 */
#ifndef WINDOWING_GIVEN_UP_H
#define WINDOWING_GIVEN_UP_H

#include "engine/key.h"
#include "stream/definition/definition.h"

/* "row" has the captured columns. The current memory context takes the garbage. */
extern void given_up_add(Progress *progress, Definition *definition, Key row, int64 time);
extern int given_up_find(const Progress *progress, Definition *definition, Key row, int64 time);
extern bool given_up_names(const Progress *progress, Definition *definition, Key row, int64 time);

#endif /* WINDOWING_GIVEN_UP_H */
