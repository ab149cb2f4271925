/*
 * scope.c
 *		Keeps the regions of a recomputation, finds a key's, and keeps frozen windows out of them.
 *
 * Where a slice has fixed times, it is enough to leave alone the slices and the sealed windows that
 * overlap a frozen time. Sessions, runs and counts also depend on their neighbours. A scope of those
 * lies in one gap between frozen times, and a region's bounds shrink to leave out the windows that
 * cross the gap's ends.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/catalog/frozen.h"
#include "stream/recompute/scope.h"
#include "support/limit.h"

static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *scope)
{
	return key_compare(((Scope *) scope)->keys, ((const KeyRegions *) a)->key,
					   ((const KeyRegions *) b)->key);
}

static RBTNode *
allocate_node(void *scope)
{
	return MemoryContextAlloc(((Scope *) scope)->memory, sizeof(KeyRegions));
}

/* An empty one, whose windows are computed from the source alone, frozen or not. */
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
	scope->gap = ALL_TIME;

	/* No key is inserted twice, so nodes are never combined. */
	scope->tree = rbt_create(sizeof(KeyRegions), compare_nodes, NULL, allocate_node, NULL, scope);
	MemoryContextSwitchTo(caller);
	return scope;
}

/* The open spans of a recording that is a cascade are also made of rows that it has not stored. */
bool
scope_can_resume(const Execution *execution)
{
	return OidIsValid(execution->stream->parts[PART_RECORDING]) && !execution->is_cascade;
}

/* An empty one in which frozen windows are like any others, but only in its changed times. */
Scope *
scope_create_forced(const Execution *execution)
{
	Scope *scope = scope_create(execution);

	scope->resumes = scope_can_resume(execution);
	return scope;
}

/* Does a window depend on its neighbours, so that each gap needs a scope of its own? */
bool
scope_needs_gaps(const WindowShape *shape)
{
	return shape->kind->bounds_move || window_numbers_rows(shape->kind);
}

/* Can only the rows tell how far a region reaches? Then a scope has one for each key. */
bool
scope_is_searched(const Execution *execution)
{
	return execution->definition->shape->kind->follows_rows ||
		   engine_sees_across(execution->engine);
}

/* How many scopes it takes to reach all windows that are not frozen. */
int
scope_count_gaps(const Execution *execution)
{
	return scope_needs_gaps(execution->definition->shape) && !scope_can_resume(execution)
			   ? frozen_count(&execution->stream->progress) + 1
			   : 1;
}

/* The times of one of those. The first and the last may be empty. */
Span
scope_gap(const Execution *execution, int gap)
{
	const Progress *progress = &execution->stream->progress;

	return (Span){gap > 0 ? frozen_nth(progress, gap - 1).until : TIME_MIN,
				  gap + 1 < scope_count_gaps(execution) ? frozen_nth(progress, gap).since
														: TIME_MAX};
}

/* An empty one that leaves frozen windows as they are. */
Scope *
scope_create_thawed(const Execution *execution, int gap)
{
	Scope *scope = scope_create_forced(execution);

	if (frozen_count(&execution->stream->progress) > 0)
		scope->purges = &execution->stream->progress;
	scope->gap = scope_gap(execution, gap);
	return scope;
}

void
scope_free(Scope *scope)
{
	MemoryContextDelete(scope->memory);
}

/* Leaves a region with nothing to do, as all its windows are frozen. */
void
region_give_up(Region *region)
{
	region->windows = region->rows = region->bounds = EMPTY_SPAN;
	region->search.is_done = true;
}

/* The times at which a row that comes or goes changes no frozen window. */
Span
region_takes(const Scope *scope, const Region *region)
{
	Span takes = {Max(region->bounds.since, region->takes_since), region->bounds.until};

	/* The first row after a window says where that ends. */
	if (scope->shape->kind->ends_at_next && takes.since != TIME_MIN)
		takes.since = time_add(takes.since, 1);
	return takes;
}

static void
give_up_if_frozen(const Scope *scope, Region *region)
{
	if (!span_overlaps(region_takes(scope, region), region->changed))
		region_give_up(region);
}

/* The end of the times at which a row's window would not reach a later time. */
static int64
rows_before(const WindowShape *shape, int64 time)
{
	return time == TIME_MAX ? TIME_MAX : time_add(time, -shape->stretch);
}

/* As far as its windows and their rows can be told without looking at any. */
static Region
region_around(const Scope *scope, Span changed)
{
	WindowShape *shape = scope->shape;
	Span windows = window_affected(shape, changed);
	Region region = {.changed = changed,
					 .windows = windows,
					 .rows = window_rows_needed(shape, windows),
					 .bounds = {scope->gap.since, rows_before(shape, scope->gap.until)},
					 .start = FIRST_CHECKPOINT,
					 .search.first_stored = TIME_MAX,
					 .leads_in = changed.since,
					 .resumes_at = TIME_MAX,
					 .unsealed = EMPTY_SPAN,
					 .rewritten = EMPTY_SPAN,
					 .reads_from = TIME_MAX,
					 .takes_since = TIME_MIN};

	/* A row more or less would give new numbers to the rows of the frozen windows after it. */
	if (window_numbers_rows(shape->kind) && scope->gap.until != TIME_MAX)
		region.bounds = EMPTY_SPAN;
	give_up_if_frozen(scope, &region);
	return region;
}

static KeyRegions *
find_own(Scope *scope, Key key)
{
	KeyRegions sought = {.key = key};
	KeyRegions *found;

	if (scope->recent != NULL && key_compare(scope->keys, scope->recent->key, key) == 0)
		return scope->recent;
	found = (KeyRegions *) rbt_find(scope->tree, &sought.node);
	if (found != NULL)
		scope->recent = found;
	return found;
}

/* Makes room for a key's regions, or for the common ones if the key has no arrays. */
static KeyRegions *
add_member(Scope *scope, Key key, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(scope->memory);
	KeyRegions proposed = {.regions = palloc(count * sizeof(Region))};
	KeyRegions *member;
	bool is_new;

	if (key.values == NULL)
	{
		member = scope->common = palloc(sizeof(KeyRegions));
		*member = proposed;
	}
	else
	{
		proposed.key = key_copy(scope->keys, key);
		member = scope->recent = (KeyRegions *) rbt_insert(scope->tree, &proposed.node, &is_new);
		Assert(is_new);
	}
	scope->members = lappend(scope->members, member);
	MemoryContextSwitchTo(caller);
	limit_check(scope->memory, "the keys whose windows are computed again",
				"repair one key or a shorter span at a time");
	return member;
}

/*
 * Adds the times at which a key's rows have changed, in order. A key that has no arrays stands for every
 * key, and the scope must then be empty. Any other can be added once.
 */
void
scope_add_spans(Scope *scope, Key key, const Span *changed, int count)
{
	KeyRegions *member;

	Assert(scope->common == NULL);
	Assert(key.values == NULL ? scope->members == NIL : find_own(scope, key) == NULL);
	Assert(count == 1 || (count > 1 && !scope->shape->kind->follows_rows));
	member = add_member(scope, key, count);
	for (int i = 0; i < count; i++)
	{
		Region region = region_around(scope, changed[i]);

		Assert(i == 0 || changed[i - 1].since <= changed[i].since);
		if (member->count > 0 &&
			span_overlaps(member->regions[member->count - 1].rows, region.rows))
			region = region_around(
				scope, span_union(member->regions[--member->count].changed, region.changed));
		member->regions[member->count++] = region;
	}
}

/* For every key. The scope must be empty. */
void
scope_add_all(Scope *scope, Span changed)
{
	scope_add_spans(scope, (Key){0}, &changed, 1);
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
	return scope->common != NULL && scope->wanted.values == NULL && scope->purges == NULL &&
		   span_contains(scope->common->regions->changed, ALL_TIME);
}

/* NULL if the key is not in the scope. */
KeyRegions *
scope_find_all(Scope *scope, Key key)
{
	KeyRegions *own = find_own(scope, key);

	if (own != NULL || scope->common == NULL)
		return own;
	for (int i = 0; i < scope->keys->count; i++)
	{
		if (scope->is_named[i] &&
			ApplySortComparator(key.values[i], key.isnull[i], scope->wanted.values[i],
								scope->wanted.isnull[i], &scope->keys->columns[i].sort) != 0)
			return NULL;
	}
	return scope->common;
}

/*
 * The first of a key's regions whose rows overlap some times, or any of them if none does. NULL if the
 * key is not in the scope.
 */
Region *
scope_find(Scope *scope, Key key, Span times)
{
	KeyRegions *member = scope_find_all(scope, key);
	int low = 0;

	if (member == NULL)
		return NULL;
	for (int high = member->count - 1; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (member->regions[middle].rows.until > times.since)
			high = middle;
		else
			low = middle + 1;
	}
	return &member->regions[low];
}

/* For a key in the scope: its one region, which can be changed without changing any other key's. */
Region *
scope_own_region(Scope *scope, Key key)
{
	KeyRegions *own = find_own(scope, key);

	Assert(own != NULL ? own->count == 1 : scope->common != NULL && scope->common->count == 1);
	if (own == NULL)
	{
		own = add_member(scope, key, 1);
		own->regions[own->count++] = *scope->common->regions;
	}
	return own->regions;
}

/* Notes that a key's rows before a time have not reached all the windows that depend on them. */
void
scope_refuse(Scope *scope, Key key, int64 until)
{
	Region *region = scope_own_region(scope, key);

	region->takes_since = Max(region->takes_since, until);
}

/* Must a window or a slice with these times stay as it is? */
bool
scope_is_frozen(const Scope *scope, Span times)
{
	return scope->purges != NULL && !scope->resumes &&
		   (!span_contains(scope->gap, times) || frozen_overlaps(scope->purges, times));
}

/*
 * If a window of a key crosses an end of the gap, or of a window that does, takes its times out of the
 * region's bounds. Returns the region that the key then has.
 */
Region *
scope_keep_out(Scope *scope, Key key, Region *region, Span times)
{
	Span bounds = region->bounds;
	bool is_wall = false;

	if (times.since < bounds.since)
		bounds.since = Max(bounds.since, times.until);
	if (rows_before(scope->shape, times.until) > bounds.until &&
		rows_before(scope->shape, times.since) <= bounds.until)
	{
		bounds.until = rows_before(scope->shape, times.since);
		is_wall = true;
	}
	if (span_contains(bounds, region->bounds) && (!is_wall || region->has_wall))
		return region;

	region = scope_own_region(scope, key);
	region->bounds = bounds;
	region->has_wall |= is_wall;
	region->search.is_stale = true;
	give_up_if_frozen(scope, region);
	return region;
}

/*
 * Is a window, whose bounds are times, to be computed again? A sealed one needs all its rows read. An
 * unsealed one gets the rest from the stored slices, and changes if any of those is replaced.
 */
bool
region_has_window(const Scope *scope, const Region *region, const TimeRange *range, bool is_sealed)
{
	Span times = window_times(scope->shape, range);

	if (scope->shape->kind->bounds_move)
		return span_overlaps(region->windows, times) && span_overlaps(region->bounds, times) &&
			   !scope_is_frozen(scope, times);
	if (is_sealed)
		return span_overlaps(region->windows, times) && span_contains(region->rows, times) &&
			   !scope_is_frozen(scope, times);
	return span_overlaps(region->rows, times);
}

/* A window that lasts until the next one seems endless if that is frozen, as its rows are not read. */
Window
region_cut_window(const Region *region, const Window *window)
{
	Window cut = *window;

	if (region->has_wall && (window->range.flags & RANGE_UB_INF))
	{
		cut.range.end = cut.decided_by = region->bounds.until;
		cut.range.flags &= ~RANGE_UB_INF;
		cut.emit_at = TIME_MIN;
		cut.seal_at = time_add(cut.range.end, 1);
	}
	return cut;
}
