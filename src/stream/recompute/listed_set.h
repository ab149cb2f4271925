/*
 * listed_set.h
 *		Rows of the late table, in memory, so that a row of the source can be looked up among them.
 */
#ifndef WINDOWING_LISTED_SET_H
#define WINDOWING_LISTED_SET_H

#include "stream/step/step.h"

/* It may hold a row more than once. */
typedef struct ListedSet ListedSet;

typedef struct Digest
{
	uint64 halves[2];
} Digest;

extern ListedSet *listed_set_load(const Step *step, const char *condition);
extern bool listed_set_is_empty(const ListedSet *set);

/* "row" has the captured columns. The current memory context takes the garbage. */
extern Digest listed_set_digest(const ListedSet *set, Key row);
extern bool listed_set_has(const ListedSet *set, Key row);
extern void listed_set_add(ListedSet *set, Key row);
extern bool listed_set_take(ListedSet *set, Digest digest);

#endif /* WINDOWING_LISTED_SET_H */
