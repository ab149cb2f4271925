/*
 * search_chain.c
 *		Widens each region of a kind whose windows form a chain, from one "break" to another.
 *
 * A row more or less may cut all of a key's later windows anew, and no rows by themselves say where a
 * window starts. A break is a time that no window crosses, neither as stored nor as computed now.
 *
 * Earlier windows do not depend on later rows. So before the changed rows, the start of any stored window
 * is a break. After them, it is one if a computed window starts there too. On either side, so is a pause
 * that is too long for any window, which spares a search for a stored window that HAVING has left out.
 * The rows are read in ever wider margins until both breaks are found.
 *
 * A pause may be new, left by rows that are gone and have yet to be corrected. It is no break within a stored
 * slice or a result's row that still has those, since either can only be replaced whole.
 *
 * If the chain reaches a frozen window first, the region's bounds shrink to the last break, and the
 * changed rows beyond that are refused.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/recompute/scope_read.h"
#include "stream/recompute/search.h"
#include "stream/step/emit.h"
#include "stream/step/input.h"
#include "stream/step/result_writer.h"
#include "stream/retain/retain.h"

#define NO_WINDOW ((TimeRange){TIME_MIN, TIME_MIN})

/* What is known of one key. */
typedef struct Chain
{
	/* Of its stored windows. */
	TimeRange before; /* the last that starts before the changed rows */
	int64 next_start; /* of the one after that, or TIME_MAX */
	TimeRange last;	  /* the last that starts before the end of the gap */
	Span merged;	  /* has the rows of each slice that has more than one time */

	bool may_hide; /* a sealed window may have no row */
	int64 floor;   /* no earlier row is needed */
	bool floor_is_break;

	/* What the last round has found. */
	bool has_since;
	bool has_until;
	Span breaks;
	int64 last_break;  /* the last start that stored and computed windows share, or TIME_MIN */
	int64 last_row;	   /* so far; at first, the last that may not have been read */
	int64 joins_until; /* of the last window so far */
} Chain;

typedef struct ChainSearch
{
	RowJudge judge;
	Execution *execution;
	Scope *scope;
	Snapshot source;
	bool read_only;
	int64 pause; /* rows that are further apart than this are not neighbours in a window */

	Step *step;
	Region *region; /* of the key that is being swept */
	ResultRanges *results;
} ChainSearch;

static void
begin_step(ChainSearch *search)
{
	search->step = step_begin(search->execution, (StepPolicy){.read_only = true, .rereads = true},
							  search->read_only ? search->source : NULL);
	search->results = result_ranges_open(search->step);
}

static void
end_step(ChainSearch *search)
{
	result_ranges_close(search->results);
	step_end(search->step);
}

static bool
is_none(const TimeRange *range)
{
	return range->flags == 0;
}

static int64
joins_until(const ChainSearch *search, const TimeRange *range)
{
	return search->scope->shape->kind->joins_until(search->scope->shape, range);
}

/* The changed times that are within the bounds. */
static Span
changed_rows(const Region *region)
{
	return span_intersection(region->changed, region->bounds);
}

static Span
read_if_undone(const Region *region, const void *context)
{
	return region->search.is_done ? EMPTY_SPAN : region->search.read;
}

static uint8
judge_row(RowJudge *judge, const InputRow *row)
{
	Scope *scope = ((ChainSearch *) judge)->scope;
	Span time = span_of_instant(row->time.time);
	const Region *region = scope_find(scope, row->key, time);

	return region != NULL && span_contains(read_if_undone(region, NULL), time) ? FATE_TAKEN
																			   : FATE_IGNORED;
}

static uint8
judge_for_key(RowJudge *judge, const InputRow *row)
{
	if (judge_row(judge, row) == FATE_TAKEN)
		(void) scope_own_region(((ChainSearch *) judge)->scope, row->key);
	return FATE_IGNORED;
}

static void
read_rows(ChainSearch *search, uint8 (*judge)(RowJudge *, const InputRow *))
{
	Step *step = search->step;

	search->judge = (RowJudge){.judge = judge, .stores = true, .observed = EMPTY_SPAN};
	PushActiveSnapshot(search->source);
	foreach_branch(step)
		(void) input_read_source(step, &search->judge,
								 scope_source_condition(step, search->scope, read_if_undone, NULL));
	PopActiveSnapshot();
}

static void
find_key_of_result(const StoredWindow *window, Region *region, void *scope)
{
	if (span_overlaps(region->search.read, window_times(((Scope *) scope)->shape, &window->range)))
		(void) scope_own_region(scope, window->key);
}

static void
find_key_of_slice(const Slice *slice, Key key, Region *region, void *scope)
{
	if (span_overlaps(region->search.read, state_slice_extent(((Scope *) scope)->shape, slice)))
		(void) scope_own_region(scope, key);
}

/* Gives a region of its own to each key that has anything near the common region's changed rows. */
static void
find_keys(ChainSearch *search)
{
	Scope *scope = search->scope;
	Region *common = scope->common->regions;
	int64 margin = time_add(search->pause, 1);
	Span near = {time_add(common->changed.since, -margin), time_add(common->changed.until, margin)};

	if (common->search.is_done)
		return;
	common->search.read = span_intersection(near, common->bounds);
	begin_step(search);
	scope_visit_results(search->step, scope, read_if_undone, find_key_of_result, scope);
	scope_visit_slices(search->step, scope, read_if_undone, find_key_of_slice, scope);
	read_rows(search, judge_for_key);
	end_step(search);
	common->search.is_done = true;
}

static void
note_stored(Region *region, const TimeRange *range)
{
	Chain *chain = region->search.chain;

	if (range->start >= changed_rows(region).since)
		chain->next_start = Min(chain->next_start, range->start);
	else if (range->start >= chain->before.start)
		chain->before = *range;
	if (range->start < region->bounds.until && range->start >= chain->last.start)
		chain->last = *range;
}

/* A provisional row is also made of rows that the source does not count as its own yet. */
static bool
is_reliable(const ChainSearch *search, Key key, const TimeRange *range)
{
	return !emit_is_provisional(search->execution) || step_found_sealed(search->step, key, range);
}

static void
note_result_before(ChainSearch *search, Key key, Region *region, int64 time)
{
	TimeRange range;

	for (; result_ranges_before(search->results, key, time, &range); time = range.start)
	{
		if (is_reliable(search, key, &range))
		{
			note_stored(region, &range);
			return;
		}
	}
}

static void
note_results(ChainSearch *search, Key key, Region *region)
{
	const Step *step = search->step;
	Chain *chain = MemoryContextAlloc(search->scope->memory, sizeof(Chain));
	int64 since = changed_rows(region).since;
	TimeRange range;

	*chain = (Chain){
		.before = NO_WINDOW, .next_start = TIME_MAX, .last = NO_WINDOW, .merged = EMPTY_SPAN};
	chain->may_hide =
		step->definition->query->havingQual != NULL ||
		retain_has_expired(step, watermarks_of_key(step->watermarks, key), region->bounds.since);
	region->search.chain = chain;

	note_result_before(search, key, region, since);
	if (result_ranges_from(search->results, key, since, &range) && is_reliable(search, key, &range))
		note_stored(region, &range);
	if (region->bounds.until != TIME_MAX)
		note_result_before(search, key, region, region->bounds.until);
}

static void
note_slice(const Slice *slice, Key key, void *context)
{
	Region *region = context;
	Chain *chain = region->search.chain;
	Span rows = {slice->first, time_add(slice->last, 1)};

	if (slice->first < slice->last && span_contains(region->bounds, rows))
		chain->merged = span_union(chain->merged, rows);
}

static KeyPlan
enter_stored_key(Step *step, Key key, void *context)
{
	ChainSearch *search = context;

	search->region = scope_find(search->scope, key, ALL_TIME);
	return (KeyPlan){STORED_ALL};
}

static void
note_unsealed(Step *step, const Visit *visit, void *context)
{
	note_stored(((ChainSearch *) context)->region, &visit->swept.window.range);
}

static void
give_up_if_refused(Region *region)
{
	if (span_is_empty(changed_rows(region)))
		region_give_up(region);
}

/*
 * A row at a window's very end would have joined it, so one that is there has been refused. But an
 * int8range also ends just after a row that has closed it, where a window that has no row may start.
 */
static bool
may_hide_at_end(const ChainSearch *search, const Chain *chain, const TimeRange *range)
{
	return chain->may_hide &&
		   joins_until(search, range) > window_times(search->scope->shape, range).until;
}

/* Keeps the frozen windows out of the bounds, and finds the floor. */
static void
use_stored(const ChainSearch *search, Region *region)
{
	Chain *chain = region->search.chain;
	const TimeRange *before = &chain->before;
	Span *bounds = &region->bounds;
	int64 since = changed_rows(region).since;

	chain->floor_is_break = true;
	if (!is_none(before) && before->end < since && before->end >= bounds->since &&
		!may_hide_at_end(search, chain, before))
		chain->floor = joins_until(search, before);
	else if (!is_none(before) && before->start >= bounds->since)
		chain->floor = before->start;
	else
	{
		if (!is_none(before))
			bounds->since = Max(bounds->since, Min(joins_until(search, before), chain->next_start));
		chain->floor = bounds->since;
		chain->floor_is_break =
			!chain->may_hide || bounds->since == TIME_MIN || bounds->since == chain->next_start;
	}

	if (bounds->until != TIME_MAX && !is_none(&chain->last) &&
		window_times(search->scope->shape, &chain->last).until > bounds->until)
	{
		bounds->until = chain->last.start;
		region->has_wall = true;
	}
	give_up_if_refused(region);
}

/* The result has the sealed windows, and a sweep of the stored slices makes the others. */
static void
survey_stored(ChainSearch *search)
{
	ListCell *lc;

	begin_step(search);
	foreach(lc, search->scope->members)
	{
		KeyRegions *member = lfirst(lc);

		CHECK_FOR_INTERRUPTS();
		if (member->regions->search.is_done)
			continue;
		note_results(search, member->key, member->regions);
		state_visit_keys(search->step->stream, member->key, search->scope->keys->count,
						 search->step->snapshot, note_slice, member->regions);
		step_add_marker(&(Slice){0}, member->key, search->step);
	}
	step_sweep(search->step, (SweepVisitor){note_unsealed, enter_stored_key, search});
	end_step(search);

	foreach(lc, search->scope->members)
	{
		Region *region = ((KeyRegions *) lfirst(lc))->regions;

		if (!region->search.is_done)
			use_stored(search, region);
	}
}

static void
choose_rows_to_read(const ChainSearch *search, Region *region)
{
	const Progress *progress = &search->execution->stream->progress;
	RegionSearch *known = &region->search;
	Chain *chain = known->chain;
	Span rows = changed_rows(region);

	if (known->margin == 0)
		known->margin = time_add(search->pause, 1);
	else if (pg_mul_s64_overflow(known->margin, MARGIN_GROWTH, &known->margin))
		known->margin = TIME_MAX;

	/* Mostly the changed rows are within one stored window, and that is all there is to read. */
	if (!is_none(&chain->before) && chain->before.end >= rows.since)
		rows = span_union(rows, (Span){chain->floor, chain->before.end});
	rows = (Span){time_add(rows.since, -known->margin), time_add(rows.until, known->margin)};

	/* Beyond what the stream has ever read, there is little left to save. */
	if (rows.since <= progress->oldest_time || known->margin == TIME_MAX)
		rows.since = TIME_MIN;
	if (rows.until > Max(progress->clock.greatest, progress->future_time) ||
		known->margin == TIME_MAX)
		rows.until = TIME_MAX;
	known->read = span_intersection(rows, (Span){chain->floor, region->bounds.until});

	chain->has_since = chain->floor_is_break && known->read.since == chain->floor;
	chain->has_until = false;
	chain->breaks.since = chain->floor;
	chain->last_break = chain->joins_until = TIME_MIN;
	chain->last_row = time_add(known->read.since, -1);
}

static bool
may_cut_slice(const Chain *chain, int64 time)
{
	return chain->merged.since < time && time < chain->merged.until;
}

/* Looks for breaks in a pause, which lasts from the last row so far until some time. */
static void
note_pause(const ChainSearch *search, Key key, Region *region, int64 until)
{
	Chain *chain = region->search.chain;
	Span changed = changed_rows(region);
	int64 since = Min(until, changed.since);
	int64 free = time_add(Max(chain->last_row, time_add(changed.until, -1)), search->pause);
	TimeRange stored;

	if (since < chain->before.end)
		since = Min(since, chain->before.start);
	if (may_cut_slice(chain, since))
		since = chain->merged.since;
	if (since > time_add(chain->last_row, search->pause) && since >= chain->joins_until &&
		since > chain->breaks.since)
	{
		chain->breaks.since = since;
		chain->has_since = true;
	}
	free = Max(time_add(free, 1), chain->joins_until);
	if (free <= until && result_ranges_before(search->results, key, free, &stored))
		free = Max(free, stored.end);
	if (may_cut_slice(chain, free))
		free = chain->merged.until;
	if (free <= until)
	{
		chain->breaks.until = free;
		chain->has_until = true;
	}
}

static KeyPlan
enter_computed_key(Step *step, Key key, void *context)
{
	ChainSearch *search = context;

	search->region = scope_find(search->scope, key, ALL_TIME);
	return (KeyPlan){STORED_UNTOUCHED};
}

static void
note_computed(Step *step, const Visit *visit, void *context)
{
	ChainSearch *search = context;
	Region *region = search->region;
	Chain *chain = region->search.chain;
	const Window *window = &visit->swept.window;
	int64 start = window->range.start;
	bool is_after = start >= changed_rows(region).until;
	TimeRange stored;

	if (chain->has_until)
		return;
	note_pause(search, visit->key, region, start);
	if (!chain->has_until && (is_after || region->bounds.until != TIME_MAX) &&
		result_ranges_from(search->results, visit->key, start, &stored) && stored.start == start &&
		is_reliable(search, visit->key, &stored))
	{
		chain->breaks.until = chain->last_break = start;
		chain->has_until = is_after;
	}
	chain->last_row = window->decided_by;
	chain->joins_until = Min(joins_until(search, &window->range), window->emit_at);
}

/* For a region whose rows have been read to the end of its bounds, with no break on the way. */
static void
stop_at_bounds(Region *region)
{
	Chain *chain = region->search.chain;

	if (region->bounds.until != TIME_MAX &&
		(chain->joins_until > region->bounds.until || (chain->may_hide && !region->has_wall)))
		region->bounds.until = chain->last_break;
	chain->breaks.until = region->bounds.until;
	chain->has_until = true;
}

static void
conclude(const ChainSearch *search, Key key, Region *region)
{
	RegionSearch *known = &region->search;
	Chain *chain = known->chain;

	if (!chain->has_until)
		note_pause(search, key, region, known->read.until);

	if (!chain->has_since && known->read.since == chain->floor)
	{
		/* The first rows may be the rest of a frozen window that has no row. */
		region->bounds.since = chain->floor = chain->next_start;
		chain->floor_is_break = true;
		known->margin = 0;
	}
	else if (chain->has_since && !chain->has_until && known->read.until == region->bounds.until)
		stop_at_bounds(region);

	if (chain->has_since && chain->has_until)
	{
		region->windows = region->rows = chain->breaks;
		known->is_done = true;
	}
	give_up_if_refused(region);
}

/* Returns false if all regions were done. */
static bool
run_round(ChainSearch *search)
{
	List *undone = NIL;
	ListCell *lc;

	foreach(lc, search->scope->members)
	{
		Region *region = ((KeyRegions *) lfirst(lc))->regions;

		if (region->search.is_done)
			continue;
		choose_rows_to_read(search, region);
		undone = lappend(undone, lfirst(lc));
	}
	if (undone == NIL)
		return false;

	begin_step(search);
	read_rows(search, judge_row);
	step_sweep(search->step, (SweepVisitor){note_computed, enter_computed_key, search});
	foreach(lc, undone)
	{
		KeyRegions *member = lfirst(lc);

		conclude(search, member->key, member->regions);
	}
	end_step(search);
	return true;
}

/* For search_whole_windows. It resets the current memory context. */
void
search_chains(Execution *execution, Scope *scope, Snapshot source, bool read_only)
{
	ChainSearch search = {.execution = execution,
						  .scope = scope,
						  .source = source,
						  .read_only = read_only,
						  .pause = scope->shape->longest_pause};

	if (search.pause == TIME_MAX)
		search.pause = execution->stream->progress.longest_window;
	if (scope->common != NULL)
		find_keys(&search);
	survey_stored(&search);
	do
		MemoryContextReset(CurrentMemoryContext);
	while (run_round(&search));
}
