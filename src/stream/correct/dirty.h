/*
 * dirty.h
 *		The keys and the times at which rows have changed.
 */
#ifndef WINDOWING_DIRTY_H
#define WINDOWING_DIRTY_H

#include "stream/recompute/scope.h"

typedef struct Dirty Dirty;

/* For "nth": all of a key's spans, each by itself, or the one span that has them all. */
#define DIRTY_EACH (-1)
#define DIRTY_HULL (-2)

/* A key that has no arrays stands for every key. */
#define EVERY_KEY ((Key){0})

typedef void (*DirtyVisitor)(Key key, Span span, void *context);

extern Dirty *dirty_create(KeyDesc *keys, int max_spans);
extern void dirty_add(Dirty *dirty, Key key, Span span);
extern bool dirty_is_empty(const Dirty *dirty);
extern bool dirty_is_by_key(const Dirty *dirty);
extern Span dirty_hull(const Dirty *dirty);
extern bool dirty_contains(Dirty *dirty, Key key, Span span);
extern bool dirty_overlaps(Dirty *dirty, Key key, Span span);
extern bool dirty_fill_scope(Dirty *dirty, Scope *scope, int nth);
extern void dirty_visit(Dirty *dirty, DirtyVisitor visitor, void *context);
extern Dirty *dirty_copy(Dirty *dirty);
extern double dirty_length(Dirty *dirty, Span times);
extern Span dirty_stretch(Dirty *dirty, int64 since, double length);
extern Dirty *dirty_take(Dirty *dirty, Span times);
extern void dirty_clear(Dirty *dirty);
extern void dirty_free(Dirty *dirty);

#endif /* WINDOWING_DIRTY_H */
