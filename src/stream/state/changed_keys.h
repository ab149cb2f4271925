/*
 * changed_keys.h
 *		The keys whose result rows a stream's last passes have changed.
 */
#ifndef WINDOWING_CHANGED_KEYS_H
#define WINDOWING_CHANGED_KEYS_H

#include "stream/state/context.h"

/* The most that are noted of a pass, or looked up by a cascade. */
#define MAX_CHANGED_KEYS 1000

typedef struct ChangedKeys
{
	List *keys; /* of Key, perhaps with repeats */
	bool are_too_many;
	MemoryContext context;
} ChangedKeys;

extern void changed_keys_add(ChangedKeys *changed, KeyDesc *desc, Key key);
extern void changed_keys_store(const ChangedKeys *changed, const StepContext *context,
							   const List *cascades);
extern bool changed_keys_read(const Stream *stream, int64 version, Snapshot snapshot, KeyDesc *desc,
							  const int *places, List **keys);

#endif /* WINDOWING_CHANGED_KEYS_H */
