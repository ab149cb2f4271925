/*
 * scope.c
 *		Keeps the regions of a recomputation, and finds a key's.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/recompute/scope.h"
#include "support/limit.h"

static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *scope)
{
	return key_compare(((Scope *) scope)->keys, ((const KeyRegion *) a)->key,
					   ((const KeyRegion *) b)->key);
}

static RBTNode *
allocate_node(void *scope)
{
	return MemoryContextAlloc(((Scope *) scope)->memory, sizeof(KeyRegion));
}

/* An empty one. */
Scope *
scope_create(const Execution *execution)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing scope", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Scope *scope = palloc0(sizeof(Scope));

	scope->shape = execution->definition->shape;
	scope->keys = execution->engine->keys;
	scope->memory = memory;

	/* No key is inserted twice, so nodes are never combined. */
	scope->tree = rbt_create(sizeof(KeyRegion), compare_nodes, NULL, allocate_node, NULL, scope);
	MemoryContextSwitchTo(caller);
	return scope;
}

void
scope_free(Scope *scope)
{
	MemoryContextDelete(scope->memory);
}

/* As far as its windows and their rows can be told without looking at any. */
static Region
region_around(WindowShape *shape, Span changed)
{
	Span windows = window_affected(shape, changed);

	return (Region){changed, windows, window_rows_needed(shape, windows), FIRST_CHECKPOINT};
}

static KeyRegion *
find_own(Scope *scope, Key key)
{
	KeyRegion sought = {.key = key};
	KeyRegion *found;

	if (scope->recent != NULL && key_compare(scope->keys, scope->recent->key, key) == 0)
		return scope->recent;
	found = (KeyRegion *) rbt_find(scope->tree, &sought.node);
	if (found != NULL)
		scope->recent = found;
	return found;
}

static Region *
add_own(Scope *scope, Key key, Region region)
{
	MemoryContext caller = MemoryContextSwitchTo(scope->memory);
	KeyRegion proposed = {.key = key_copy(scope->keys, key), .region = region};
	bool is_new;

	scope->recent = (KeyRegion *) rbt_insert(scope->tree, &proposed.node, &is_new);
	scope->regions = lappend(scope->regions, scope->recent);
	MemoryContextSwitchTo(caller);
	limit_check(scope->memory, "the keys whose windows cross the ends of the span",
				"leave out since and until");
	return &scope->recent->region;
}

/* Each key can be added once, and not beside a common region. */
void
scope_add_key(Scope *scope, Key key, Span changed)
{
	Assert(scope->common == NULL && find_own(scope, key) == NULL);
	(void) add_own(scope, key, region_around(scope->shape, changed));
}

/* For every key. The scope must be empty. */
void
scope_add_all(Scope *scope, Span changed)
{
	MemoryContext caller = MemoryContextSwitchTo(scope->memory);

	Assert(scope->regions == NIL);
	scope->common = palloc0(sizeof(KeyRegion));
	scope->common->region = region_around(scope->shape, changed);
	scope->regions = list_make1(scope->common);
	MemoryContextSwitchTo(caller);
}

/* For every key that has these values in some of its columns. They must outlast the scope. */
void
scope_add_matching(Scope *scope, Key wanted, const bool *is_named, Span changed)
{
	scope_add_all(scope, changed);
	scope->wanted = wanted;
	memcpy(scope->is_named, is_named, scope->keys->count * sizeof(bool));
}

/* Does it have every key, at all times? */
bool
scope_is_everything(const Scope *scope)
{
	return scope->common != NULL && scope->wanted.values == NULL &&
		   span_contains(scope->common->region.changed, ALL_TIME);
}

/* NULL if the key is not in the scope. */
Region *
scope_find(Scope *scope, Key key)
{
	KeyRegion *own = find_own(scope, key);

	if (own != NULL || scope->common == NULL)
		return own != NULL ? &own->region : NULL;
	for (int i = 0; i < scope->keys->count; i++)
	{
		if (scope->is_named[i] &&
			ApplySortComparator(key.values[i], key.isnull[i], scope->wanted.values[i],
								scope->wanted.isnull[i], &scope->keys->columns[i].sort) != 0)
			return NULL;
	}
	return &scope->common->region;
}

/* For a key in the scope: a region that can be changed without changing any other key's. */
Region *
scope_own_region(Scope *scope, Key key)
{
	KeyRegion *own = find_own(scope, key);

	return own != NULL ? &own->region : add_own(scope, key, scope->common->region);
}

/*
 * Is a window, whose bounds are times, to be computed again? A sealed one needs all its rows read. An
 * unsealed one gets the rest from the stored slices, and changes if any of those is replaced.
 */
bool
region_has_window(const Region *region, const WindowShape *shape, const TimeRange *range,
				  bool is_sealed)
{
	Span times = window_times(shape, range);

	if (shape->kind->bounds_move)
		return span_overlaps(region->windows, times);
	if (is_sealed)
		return span_overlaps(region->windows, times) && span_contains(region->rows, times);
	return span_overlaps(region->rows, times);
}
