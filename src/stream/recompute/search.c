/*
 * search.c
 *		Widens each region until no window, stored or computed, crosses its ends.
 *
 * This is for the kinds whose windows can only be found out from their rows. A round first takes in
 * the stored windows that a region overlaps. Then it reads the region's rows and a margin around them,
 * and takes in the windows that those make. A region is done when the margin shows that nothing lies
 * across its ends. Otherwise the margin grows by a factor, so the rows that are read in all rounds are
 * a small multiple of those in the end. Mostly the stored windows are right, and one round does.
 *
 * If rows are numbered, a region reaches to the key's last row anyway. It is widened backwards, to a
 * checkpoint from which its first window has all its rows.
 *
 * Windows that form a chain have a search of their own, in search_chain.c.
 *
 * Nothing is written, and no aggregate is finished.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/recompute/scope_read.h"
#include "stream/recompute/search.h"
#include "stream/step/input.h"

typedef struct Search
{
	RowJudge judge;
	Step *step;
	WindowShape *shape;
	Scope *scope;
	Notes *notes;

	/* The key that is being swept. */
	Region *region;
	int64 rows_placed;
} Search;

/* The stored windows that overlap this matter. A frozen run's end is the first row of the next. */
static Span
stored_if_undone(const Region *region, const void *search)
{
	const Scope *scope = ((const Search *) search)->scope;
	bool looks_back = scope->shape->kind->ends_at_next && scope->purges != NULL;

	return region->search.is_done
			   ? EMPTY_SPAN
			   : (Span){time_add(region->rows.since, -looks_back), region->rows.until};
}

static Span
read_if_undone(const Region *region, const void *context)
{
	return region->search.is_done ? EMPTY_SPAN
								  : span_intersection(region->search.read, region->bounds);
}

/* Makes a region hold the times of a window that overlaps it. Returns the region that the key then has. */
static Region *
take_in(Search *search, Key key, Region *region, Span times)
{
	if (!search->shape->kind->bounds_move)
		region->rows = span_union(region->rows, times);
	else if (!span_contains(region->windows, times))
	{
		region = scope_own_region(search->scope, key);
		region->windows = span_union(region->windows, times);
		region->rows = window_rows_needed(search->shape, region->windows);
		region->search.is_done = false;
	}
	return region;
}

/* A frozen window is known by its stored row, but HAVING may have left it without one. */
static bool
may_hide_frozen(const Search *search)
{
	return search->scope->purges != NULL && search->shape->kind->bounds_move &&
		   search->step->definition->query->havingQual != NULL;
}

/*
 * If a window may be only a piece of a frozen one that has no row, makes its times cross the
 * gap's end. A session may be if a purged or an unread row could join it. A run may be if it is its key's
 * first in the gap, and no stored one shows where it begins.
 */
static Span
join_to_frozen(const Search *search, const Region *region, Span times)
{
	const WindowShape *shape = search->shape;
	const RegionSearch *known = &region->search;
	Span gap = search->scope->gap;
	bool joins_before = times.since < time_add(gap.since, shape->stretch);

	if (shape->kind->ends_at_next)
		joins_before = known->read.since <= gap.since && times.since == known->first_start &&
					   region->bounds.since == gap.since && times.since < known->first_stored;
	else if (gap.until != TIME_MAX && times.until > time_add(gap.until, -shape->stretch))
		times.until = gap.until + 1;
	if (gap.since != TIME_MIN && joins_before)
		times.since = gap.since - 1;
	return times;
}

static void
take_in_stored(Search *search, Key key, Region *region, Span times)
{
	if (search->shape->kind->bounds_move && span_overlaps(stored_if_undone(region, search), times))
	{
		region = scope_keep_out(search->scope, key, region, times);
		if (may_hide_frozen(search) && !search->shape->kind->ends_at_next)
			region =
				scope_keep_out(search->scope, key, region, join_to_frozen(search, region, times));
		else if (may_hide_frozen(search) && times.since >= search->scope->gap.since)
		{
			region = scope_own_region(search->scope, key);
			region->search.first_stored = Min(region->search.first_stored, times.since);
		}
	}
	if (region->search.is_done || !span_overlaps(region->windows, times) ||
		scope_is_frozen(search->scope, times) ||
		span_contains(search->shape->kind->bounds_move ? region->windows : region->rows, times))
		return;
	take_in(search, key, region, times)->search.is_stale = true;
}

static void
note_result(const StoredWindow *window, Region *region, void *context)
{
	Search *search = context;

	take_in_stored(search, window->key, region, window_times(search->shape, &window->range));
}

static void
note_slice(const Slice *slice, Key key, Region *region, void *context)
{
	Search *search = context;

	if (!window_numbers_rows(search->shape->kind))
		take_in_stored(search, key, region, search->shape->kind->extent(search->shape, slice));
	else if (!region->search.is_done && slice->last >= region->changed.since)
		(void) scope_own_region(search->scope, key);
}

static void
note_first_slice(const Slice *slice, Key key, void *first)
{
	if (slice->first < ((Slice *) first)->first)
		*(Slice *) first = *slice;
}

/* Starts a region of numbered rows at the last checkpoint that is before a time. */
static void
start_before(Search *search, Key key, Region *region, int64 time)
{
	region->start = checkpoint_find(search->notes, key, time_add(time, -1));
	region->rows.since = region->start.time;
	region->search.is_stale = true;
	if (region->rows.since < region->bounds.since)
		region_give_up(region);
}

/*
 * Rows from the sealing point on have no numbers yet, so they can be replaced by themselves. Otherwise
 * all of the key's stored slices are, and its region begins before the first of them.
 */
static void
begin_numbered(Search *search, Key key, Region *region)
{
	const Step *step = search->step;
	Slice first = {.first = TIME_MAX};
	int64 since = region->changed.since;

	state_visit_keys(step->stream, key, search->scope->keys->count, step->snapshot,
					 note_first_slice, &first);
	region->search.has_begun = true;
	if (since != TIME_MIN && since >= watermarks_of_key(step->watermarks, key)->before.marks.sealed)
	{
		region->start = (Checkpoint){since, Max(step->shape->kind->first_number(&first), 0)};
		region->goes_on = region->search.is_done = true;
	}
	else
		start_before(search, key, region, Min(first.first, since));
}

/* Do the windows that were computed last prove that none lies across the region's ends? */
static bool
is_proven(const Search *search, const Region *region)
{
	const RegionSearch *known = &region->search;
	const WindowShape *shape = search->shape;

	if (span_contains(region->windows, ALL_TIME) && span_contains(region->rows, ALL_TIME))
		return true;
	if (window_numbers_rows(shape->kind))
		return region->rows.since == TIME_MIN || (known->margin > 0 && !known->is_stale);
	if (known->margin == 0 || known->is_stale)
		return false;
	if (shape->kind->ends_at_next)
		return (known->read.since <= region->bounds.since ||
				known->first_start < region->windows.since) &&
			   (known->read.until >= region->bounds.until ||
				known->last_start >= region->windows.until);
	return span_contains(known->read,
						 (Span){time_add(region->rows.since, -shape->stretch), region->rows.until});
}

/*
 * If the first row of a window is gone, the window is still found by its stored row. But HAVING may
 * have left it without one, so then the window after the region is taken in too.
 */
static bool
widen_past_having(const Search *search, Region *region)
{
	if (!search->shape->kind->ends_at_next || search->step->definition->query->havingQual == NULL ||
		region->search.took_next || region->windows.until == TIME_MAX)
		return false;
	region->search.took_next = region->search.is_stale = true;

	/* If it was the key's first row, no window reaches from the region to the next one. */
	if (region->search.first_start != TIME_MAX)
		region->windows.until = Max(region->windows.until, region->search.first_start);
	region->windows.until++;
	region->rows = window_rows_needed(search->shape, region->windows);
	return true;
}

static void
choose_rows_to_read(const Search *search, Region *region)
{
	const Progress *progress = search->step->progress;
	const WindowShape *shape = search->shape;
	RegionSearch *known = &region->search;
	int64 newest = Max(progress->clock.greatest, progress->future_time);
	Span held = span_intersection(region->rows, (Span){progress->oldest_time, time_add(newest, 1)});

	if (known->margin == 0)
		known->margin = shape->kind->ends_at_next && !span_is_empty(held) ? span_length(held)
																		  : Max(shape->stretch, 1);
	else if (!known->is_stale && pg_mul_s64_overflow(known->margin, MARGIN_GROWTH, &known->margin))
		known->margin = TIME_MAX;

	known->read = region->rows;
	if (shape->kind->bounds_move)
	{
		known->read = (Span){time_add(known->read.since, -known->margin),
							 time_add(known->read.until, known->margin)};

		/* Beyond what the stream has ever read, there is little left to save. */
		if (known->margin > shape->stretch && known->read.since <= progress->oldest_time)
			known->read.since = TIME_MIN;
		if (known->margin > shape->stretch && known->read.until > newest)
			known->read.until = TIME_MAX;
	}
	known->first_start = TIME_MAX;
	known->last_start = TIME_MIN;
	known->is_stale = false;
}

/* Decides which regions are done, and what to read for the others. Returns whether there are any. */
static bool
plan_round(Search *search)
{
	bool any = false;
	ListCell *lc;

	foreach(lc, search->scope->members)
	{
		KeyRegions *member = lfirst(lc);
		Region *region = member->regions;
		bool is_common = member == search->scope->common;

		CHECK_FOR_INTERRUPTS();
		if (window_numbers_rows(search->shape->kind) && !is_common && !region->search.is_done &&
			!region->search.has_begun)
			begin_numbered(search, member->key, region);
		if (region->search.is_done)
			continue;

		/* After one round, each key that the common region does not suit has a region of its own. */
		if (is_common && region->search.margin > 0 &&
			(search->shape->kind->bounds_move || window_numbers_rows(search->shape->kind)))
			region->search.is_done = true;
		else
			region->search.is_done =
				is_proven(search, region) && !widen_past_having(search, region);

		if (!region->search.is_done)
			choose_rows_to_read(search, region);
		any |= !region->search.is_done;
	}
	return any;
}

static uint8
judge_row(RowJudge *judge, const InputRow *row)
{
	Span time = span_of_instant(row->time.time);
	const Region *region = scope_find(((Search *) judge)->scope, row->key, time);

	return region != NULL && span_contains(read_if_undone(region, NULL), time) ? FATE_TAKEN
																			   : FATE_IGNORED;
}

static KeyPlan
enter_key(Step *step, Key key, void *context)
{
	Search *search = context;
	const WindowKind *kind = search->shape->kind;

	/* Runs and counts need more rounds, and how far those read differs from key to key. */
	search->region = kind->ends_at_next || window_numbers_rows(kind)
						 ? scope_own_region(search->scope, key)
						 : scope_find(search->scope, key, ALL_TIME);
	if (window_numbers_rows(kind))
		search->rows_placed = state_count_rows(step->stream, kind, key, step->snapshot, false);
	return (KeyPlan){STORED_UNTOUCHED, search->region->start};
}

/*
 * Does a window that lasts until the next one run on into frozen times? It does unless a frozen
 * window starts just where the bounds end (has_wall), behind the sealing point. That is only known once
 * the stored windows beyond the bounds have been visited.
 */
static bool
runs_into_frozen(const Region *region, const Visit *visit)
{
	return (visit->swept.window.range.flags & RANGE_UB_INF) && region->bounds.until != TIME_MAX &&
		   region->search.visited.until > region->bounds.until &&
		   !(region->has_wall && region->bounds.until < visit->watermark->before.marks.sealed);
}

static void
note_computed(Step *step, const Visit *visit, void *context)
{
	Search *search = context;
	const Window *window = &visit->swept.window;
	Region *region = search->region;
	Span times = window_times(search->shape, &window->range);
	Span joined;

	if (window_numbers_rows(search->shape->kind))
	{
		if (region->search.has_begun && !region->search.is_stale && !region->search.is_done &&
			window->range.start < region->start.rows &&
			(window->seal_at > region->changed.since || window->range.end > search->rows_placed))
			start_before(search, visit->key, region, region->start.time);
		return;
	}

	region->search.first_start = Min(region->search.first_start, times.since);
	region->search.last_start = Max(region->search.last_start, times.since);
	if (!span_overlaps(region->windows, times))
		return;

	/* A stored window may yet settle it, unless all that overlap that end have been looked at. */
	joined = may_hide_frozen(search) ? join_to_frozen(search, region, times) : times;
	if ((joined.since < times.since && region->search.visited.since <= times.since) ||
		(joined.until > times.until && region->search.visited.until >= times.until))
	{
		search->region = scope_keep_out(search->scope, visit->key, region, joined);
		return;
	}
	if (!span_contains(times, joined))
	{
		region = scope_own_region(search->scope, visit->key);
		region->search.is_stale = true;
	}
	if (search->shape->kind->ends_at_next && runs_into_frozen(region, visit))
	{
		search->region = scope_keep_out(search->scope, visit->key, region, times);
		return;
	}

	/*
	 * The last such window only seems to have no end. One that is unsealed shares its slices' place in
	 * the state with all later ones, so they are replaced together.
	 */
	if (search->shape->kind->ends_at_next && (window->range.flags & RANGE_UB_INF))
	{
		times.until = Min(region->search.read.until, region->bounds.until);

		/* If it reaches the end of the bounds, another round must look for a frozen window there. */
		region->search.is_stale |= times.until != TIME_MAX && times.until == region->bounds.until &&
								   region->search.visited.until <= region->bounds.until;
	}
	else if (search->shape->kind->ends_at_next &&
			 window->seal_at > visit->watermark->before.marks.sealed)
		times.until = TIME_MAX;
	search->region = take_in(search, visit->key, region, times);
}

/* Windows may lie across a checkpoint even if no row is left after it, so the sweep must come to its key. */
static void
mark_keys_with_checkpoints(const Search *search)
{
	ListCell *lc;

	foreach(lc, search->scope->members)
	{
		const KeyRegions *member = lfirst(lc);

		if (!member->regions->search.is_done && member->regions->start.rows > 0)
			step_add_marker(&(Slice){0}, member->key, search->step);
	}
}

/* Returns false if all regions were done. */
static bool
run_round(Search *search, Snapshot source)
{
	Step *step = search->step;
	ListCell *lc;

	foreach(lc, search->scope->members)
	{
		Region *region = ((KeyRegions *) lfirst(lc))->regions;

		region->search.visited = region->rows;
	}
	if (!window_numbers_rows(search->shape->kind))
		scope_visit_results(step, search->scope, stored_if_undone, note_result, search);
	scope_visit_slices(step, search->scope, stored_if_undone, note_slice, search);
	if (!plan_round(search))
		return false;

	PushActiveSnapshot(source);
	foreach_branch(step)
		(void) input_read_source(step, &search->judge,
								 scope_source_condition(step, search->scope, read_if_undone, NULL));
	PopActiveSnapshot();
	mark_keys_with_checkpoints(search);
	step_sweep(step, (SweepVisitor){note_computed, enter_key, search});
	return true;
}

/* With "read_only", the stream's own tables too are read under the source's snapshot. */
void
search_whole_windows(Execution *execution, Scope *scope, Snapshot source, bool read_only)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing search", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Search search = {.judge = {.judge = judge_row, .stores = true, .observed = EMPTY_SPAN},
					 .shape = scope->shape,
					 .scope = scope};
	bool goes_on =
		scope->common == NULL || !span_contains(scope->common->regions->changed, ALL_TIME);

	Assert(scope->shape->kind->follows_rows);
	if (goes_on && window_is_chained(scope->shape->kind))
	{
		search_chains(execution, scope, source, read_only);
		goes_on = false;
	}
	while (goes_on)
	{
		StepContext context;

		search.step = step_begin(execution, (StepPolicy){.read_only = true, .rereads = true},
								 read_only ? source : NULL);
		context = step_context(search.step);
		search.notes = notes_open(&context);
		goes_on = run_round(&search, source);
		notes_close(search.notes);
		step_end(search.step);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
