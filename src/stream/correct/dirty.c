/*
 * dirty.c
 *		Gathers changed rows into a few spans for each key, in bounded memory.
 *
 * To compute too much again is slow, but never wrong. So when a key has too many spans, its two nearest
 * become one, and when there are too many keys, the spans are kept for every key together.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/correct/dirty.h"

/* When the spans of all keys are put together, to be measured. */
#define MAX_TIMELINE_SPANS 256

/* Sorted, and with room between any two. */
typedef struct Spans
{
	int count;
	int capacity;
	Span *spans;
} Spans;

typedef struct DirtyKey
{
	RBTNode node;
	Key key;
	Spans spans;
} DirtyKey;

struct Dirty
{
	KeyDesc *keys;
	int max_spans;
	MemoryContext memory; /* of the tree */
	RBTree *tree;		  /* NULL once the spans are kept for every key */
	DirtyKey *recent;
	int64 nspans; /* in the tree; each will be a region of a scope */
	Spans common;
	Span hull;
};

static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *dirty)
{
	return key_compare(((Dirty *) dirty)->keys, ((const DirtyKey *) a)->key,
					   ((const DirtyKey *) b)->key);
}

static RBTNode *
allocate_node(void *dirty)
{
	return MemoryContextAlloc(((Dirty *) dirty)->memory, sizeof(DirtyKey));
}

static Spans
create_spans(MemoryContext memory)
{
	return (Spans){0, 2, MemoryContextAlloc(memory, 2 * sizeof(Span))};
}

Dirty *
dirty_create(KeyDesc *keys, int max_spans)
{
	Dirty *dirty = palloc(sizeof(Dirty));
	MemoryContext caller;

	*dirty = (Dirty){.keys = keys,
					 .max_spans = max_spans,
					 .memory = AllocSetContextCreate(CurrentMemoryContext, "windowing dirty keys",
													 ALLOCSET_START_SMALL_SIZES),
					 .common = create_spans(CurrentMemoryContext),
					 .hull = EMPTY_SPAN};

	/* No key is inserted twice, so nodes are never combined. */
	caller = MemoryContextSwitchTo(dirty->memory);
	dirty->tree = rbt_create(sizeof(DirtyKey), compare_nodes, NULL, allocate_node, NULL, dirty);
	MemoryContextSwitchTo(caller);
	return dirty;
}

/* The place of the first span that does not end before a time. */
static int
first_reaching(const Spans *set, int64 time)
{
	int low = 0;

	for (int high = set->count; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (set->spans[middle].until >= time)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

/* Puts one span in the place of those from "first" and before "beyond", which may be none. */
static void
replace_spans(Spans *set, int first, int beyond, Span span)
{
	if (first == beyond && set->count == set->capacity)
	{
		set->capacity *= 2;
		set->spans = repalloc(set->spans, set->capacity * sizeof(Span));
	}
	memmove(&set->spans[first + 1], &set->spans[beyond], (set->count - beyond) * sizeof(Span));
	set->spans[first] = span;
	set->count += first + 1 - beyond;
}

static int64
room_after(const Span *span)
{
	return span_length((Span){span[0].until, span[1].since});
}

static void
add_span(Spans *set, Span span, int max_spans)
{
	int first = first_reaching(set, span.since);
	int beyond = first;
	int nearest = 0;

	if (first < set->count && span_contains(set->spans[first], span))
		return;
	for (; beyond < set->count && set->spans[beyond].since <= span.until; beyond++)
		span = span_union(span, set->spans[beyond]);
	replace_spans(set, first, beyond, span);
	if (set->count <= max_spans)
		return;

	for (int i = 1; i < set->count - 1; i++)
	{
		if (room_after(&set->spans[i]) < room_after(&set->spans[nearest]))
			nearest = i;
	}
	replace_spans(set, nearest, nearest + 2,
				  span_union(set->spans[nearest], set->spans[nearest + 1]));
}

static DirtyKey *
find_key(Dirty *dirty, Key key)
{
	DirtyKey sought = {.key = key};

	if (dirty->recent == NULL || key_compare(dirty->keys, dirty->recent->key, key) != 0)
		dirty->recent = (DirtyKey *) rbt_find(dirty->tree, &sought.node);
	return dirty->recent;
}

static DirtyKey *
add_key(Dirty *dirty, Key key)
{
	MemoryContext caller = MemoryContextSwitchTo(dirty->memory);
	DirtyKey proposed = {.key = key_copy(dirty->keys, key), .spans = create_spans(dirty->memory)};
	bool is_new;

	MemoryContextSwitchTo(caller);
	return (DirtyKey *) rbt_insert(dirty->tree, &proposed.node, &is_new);
}

static void
forget_keys(Dirty *dirty)
{
	RBTreeIterator iterator;
	const DirtyKey *one;

	rbt_begin_iterate(dirty->tree, LeftRightWalk, &iterator);
	while ((one = (DirtyKey *) rbt_iterate(&iterator)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < one->spans.count; i++)
			add_span(&dirty->common, one->spans.spans[i], dirty->max_spans);
	}
	MemoryContextDelete(dirty->memory);
	dirty->tree = NULL;
}

void
dirty_add(Dirty *dirty, Key key, Span span)
{
	DirtyKey *one;

	dirty->hull = span_union(dirty->hull, span);
	if (key.values == NULL && dirty->tree != NULL)
		forget_keys(dirty);
	if (dirty->tree == NULL)
	{
		add_span(&dirty->common, span, dirty->max_spans);
		return;
	}

	one = find_key(dirty, key);
	if (one == NULL)
		one = add_key(dirty, key);
	dirty->nspans -= one->spans.count;
	add_span(&one->spans, span, dirty->max_spans);
	dirty->nspans += one->spans.count;
	if (dirty->memory->mem_allocated + dirty->nspans * sizeof(Region) > get_hash_memory_limit())
		forget_keys(dirty);
}

bool
dirty_is_empty(const Dirty *dirty)
{
	return dirty->nspans == 0 && dirty->common.count == 0;
}

bool
dirty_is_by_key(const Dirty *dirty)
{
	return dirty->tree != NULL;
}

/* The shortest span that has all of them. */
Span
dirty_hull(const Dirty *dirty)
{
	return dirty->hull;
}

/* The first of a key's spans that does not end before a time, or an empty one. */
static Span
span_reaching(Dirty *dirty, Key key, int64 time)
{
	const DirtyKey *one = dirty->tree != NULL ? find_key(dirty, key) : NULL;
	const Spans *set = one != NULL ? &one->spans : &dirty->common;
	int place = first_reaching(set, time);

	return place < set->count ? set->spans[place] : EMPTY_SPAN;
}

bool
dirty_contains(Dirty *dirty, Key key, Span span)
{
	return span_contains(span_reaching(dirty, key, span.until), span);
}

bool
dirty_overlaps(Dirty *dirty, Key key, Span span)
{
	return span_overlaps(span_reaching(dirty, key, time_add(span.since, 1)), span);
}

static void
add_to_scope(Scope *scope, Key key, const Spans *set, int nth)
{
	int first = first_reaching(set, time_add(scope->gap.since, 1));
	int count = 0;
	Span span;

	while (first + count < set->count && span_overlaps(set->spans[first + count], scope->gap))
		count++;
	if (count <= Max(nth, 0))
		return;
	if (nth == DIRTY_EACH)
	{
		Assert(span_contains(scope->gap, ALL_TIME));
		scope_add_spans(scope, key, set->spans, set->count);
		return;
	}
	span = nth == DIRTY_HULL ? span_union(set->spans[first], set->spans[first + count - 1])
							 : set->spans[first + nth];
	span = span_intersection(span, scope->gap);
	scope_add_spans(scope, key, &span, 1);
}

/* Gives an empty scope each key's nth span within its gap, from 0. Returns false if no key has one. */
bool
dirty_fill_scope(Dirty *dirty, Scope *scope, int nth)
{
	RBTreeIterator iterator;
	const DirtyKey *one;

	if (dirty->tree == NULL)
		add_to_scope(scope, EVERY_KEY, &dirty->common, nth);
	else
	{
		rbt_begin_iterate(dirty->tree, LeftRightWalk, &iterator);
		while ((one = (DirtyKey *) rbt_iterate(&iterator)) != NULL)
		{
			CHECK_FOR_INTERRUPTS();
			add_to_scope(scope, one->key, &one->spans, nth);
		}
	}
	return scope->members != NIL;
}

/* Visits each span of each key. */
void
dirty_visit(Dirty *dirty, DirtyVisitor visitor, void *context)
{
	RBTreeIterator iterator;
	const DirtyKey *one;

	for (int i = 0; i < dirty->common.count; i++)
		visitor(EVERY_KEY, dirty->common.spans[i], context);
	if (dirty->tree == NULL)
		return;
	rbt_begin_iterate(dirty->tree, LeftRightWalk, &iterator);
	while ((one = (DirtyKey *) rbt_iterate(&iterator)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < one->spans.count; i++)
			visitor(one->key, one->spans.spans[i], context);
	}
}

static void
add_to_copy(Key key, Span span, void *copy)
{
	dirty_add(copy, key, span);
}

Dirty *
dirty_copy(Dirty *dirty)
{
	Dirty *copy = dirty_create(dirty->keys, dirty->max_spans);

	dirty_visit(dirty, add_to_copy, copy);
	return copy;
}

static void
add_for_every_key(Key key, Span span, void *timeline)
{
	add_span(timeline, span, MAX_TIMELINE_SPANS);
}

/* The times at which some key is dirty. */
static Spans
timeline_of(Dirty *dirty)
{
	Spans timeline = create_spans(CurrentMemoryContext);

	dirty_visit(dirty, add_for_every_key, &timeline);
	return timeline;
}

/* For how long some key is dirty within some times. */
double
dirty_length(Dirty *dirty, Span times)
{
	Spans timeline = timeline_of(dirty);
	double length = 0;

	for (int i = 0; i < timeline.count; i++)
	{
		if (span_overlaps(timeline.spans[i], times))
			length += (double) span_length(span_intersection(timeline.spans[i], times));
	}
	pfree(timeline.spans);
	return length;
}

/* The first times from "since" on that have such a length. Empty if nothing is dirty from there on. */
Span
dirty_stretch(Dirty *dirty, int64 since, double length)
{
	Spans timeline = timeline_of(dirty);
	Span stretch = EMPTY_SPAN;

	Assert(length > 0);
	for (int i = 0; i < timeline.count && length > 0; i++)
	{
		Span span = span_intersection(timeline.spans[i], (Span){since, TIME_MAX});
		int64 own = span_length(span);

		if (span_is_empty(span))
			continue;
		if (length < (double) own && own != TIME_MAX)
			span.until = Min(span.until, time_add(span.since, (int64) ceil(length)));
		stretch = span_union(stretch, span);
		length -= (double) own;
	}
	pfree(timeline.spans);
	return stretch;
}

/* Moves the parts of a key's spans that lie within some times to another set. */
static void
move_spans(Spans *set, Span times, Dirty *to, Key key)
{
	int place = first_reaching(set, time_add(times.since, 1));

	while (place < set->count && span_overlaps(set->spans[place], times))
	{
		Span span = set->spans[place];
		Span rests[] = {{span.since, times.since}, {times.until, span.until}};

		dirty_add(to, key, span_intersection(span, times));
		memmove(&set->spans[place], &set->spans[place + 1], (--set->count - place) * sizeof(Span));
		for (size_t i = 0; i < lengthof(rests); i++)
		{
			if (span_is_empty(rests[i]))
				continue;
			replace_spans(set, place, place, rests[i]);
			place++;
		}
	}
}

/* Takes all that lies within some times out of a set, and returns it as a new one. */
Dirty *
dirty_take(Dirty *dirty, Span times)
{
	Dirty *taken = dirty_create(dirty->keys, dirty->max_spans);
	RBTreeIterator iterator;
	DirtyKey *one;

	dirty->nspans = 0;
	move_spans(&dirty->common, times, taken, EVERY_KEY);
	if (dirty->tree == NULL)
		return taken;
	rbt_begin_iterate(dirty->tree, LeftRightWalk, &iterator);
	while ((one = (DirtyKey *) rbt_iterate(&iterator)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		move_spans(&one->spans, times, taken, one->key);
		dirty->nspans += one->spans.count;
	}
	return taken;
}

void
dirty_clear(Dirty *dirty)
{
	if (dirty->tree != NULL)
		MemoryContextDelete(dirty->memory);
	dirty->tree = NULL;
	dirty->nspans = dirty->common.count = 0;
}

void
dirty_free(Dirty *dirty)
{
	dirty_clear(dirty);
	pfree(dirty->common.spans);
	pfree(dirty);
}
