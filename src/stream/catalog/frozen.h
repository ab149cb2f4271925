/*
 * frozen.h
 *		The times from which purges have taken rows.
 */
#ifndef WINDOWING_FROZEN_H
#define WINDOWING_FROZEN_H

#include "stream/catalog/catalog.h"

/* These two allocate in the current memory context, which must outlast the progress. */
extern void frozen_add(Progress *progress, Span span);
extern void frozen_remove(Progress *progress, Span span);

extern bool frozen_overlaps(const Progress *progress, Span span);

static inline bool
frozen_contains(const Progress *progress, int64 time)
{
	return progress->nfrozen > 0 && frozen_overlaps(progress, span_of_instant(time));
}

static inline int
frozen_count(const Progress *progress)
{
	return progress->nfrozen;
}

/* Counted from 0, in the order of time. */
static inline Span
frozen_nth(const Progress *progress, int n)
{
	Assert(n >= 0 && n < progress->nfrozen);
	return progress->frozen[n];
}

#endif /* WINDOWING_FROZEN_H */
