/*
 * neighbours.c
 *		Widens a region to the key's next value, and finds the last one before it.
 *
 * A changed row reaches the windows up to the next value of each line, and the first window needs the value
 * before it. Empty windows depend on the rows around them in the same way, so they count as one more line, on
 * which every row is. This reads ever wider margins until each line has been found on both sides, or would be
 * stale from further off. A region for many keys cannot know when it has found them all, and takes in all that
 * could matter.
 *
 * A key may have no values on one of the lines, as a site has none of a meter that it lacks. The search would
 * then read the key's whole history for each correction, so it leaves out a line that has always been blank.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/recompute/neighbours.h"
#include "stream/recompute/scope_read.h"
#include "stream/step/input.h"
#include "stream/step/source_scan.h"

#define MARGIN_GROWTH 8

/* For one line of a region. */
typedef struct LineNeighbours
{
	Span limits;   /* rows outside this make no difference */
	int64 before;  /* the last time before the region's rows at which it has a value, or TIME_MIN */
	int64 after;   /* the first after the changed ones, or TIME_MAX */
	bool is_blank; /* it had no value up to the changed rows' end, and none of those has one now */
} LineNeighbours;

typedef struct NeighbourSearch
{
	RowJudge judge;
	Step *step;
	Scope *scope;
	const RecomputePolicy *policy;
	Carried *carried; /* NULL if no line may be taken for blank */
	int nlines;		  /* of the engine */
	int count;		  /* with the one for empty windows */
	int64 margin;
} NeighbourSearch;

struct Neighbours
{
	int64 sealed; /* the sealing point of its keys, or TIME_MAX if they differ in that */
	Span read;	  /* so far */
	Span wanted;  /* by the end of this round */
	LineNeighbours lines[FLEXIBLE_ARRAY_MEMBER];
};

static Span
limits_of(const NeighbourSearch *search, const Region *region, int line)
{
	WindowShape *shape = search->scope->shape;
	int64 last = time_add(region->changed.until, -1);
	Span limits = ALL_TIME;
	int64 least;

	if (line < search->nlines)
	{
		const Line *its = &search->step->engine->lines->lines[line];

		return (Span){line_reach(its, region->rows.since), line_stale_at(its, last)};
	}
	if (region->rows.since > time_least(shape->range_type))
		limits.since = shape->kind->reach(shape, time_add(region->rows.since, 1));
	if (last < time_greatest(shape->range_type))
		shape->kind->seal_points(shape, &(Slice){.pos = {last}}, &least, &limits.until);
	return limits;
}

static uint8
judge_row(RowJudge *judge, const InputRow *row)
{
	NeighbourSearch *search = (NeighbourSearch *) judge;
	int64 time = row->time.time;
	Region *region = scope_find(search->scope, row->key, ALL_TIME);

	for (int i = 0; region != NULL && i < search->count; i++)
	{
		LineNeighbours *line = &region->neighbours->lines[i];

		if (i < search->nlines && row->input.isnull[search->step->engine->lines->lines[i].column])
			continue;
		if (time < region->rows.since && time >= line->limits.since)
			line->before = Max(line->before, time);
		if (time >= region->changed.until)
			line->after = Min(line->after, time);
		else
			line->is_blank = false;
	}
	return FATE_IGNORED;
}

/* Returns false if there is nothing left to read. */
static bool
plan_region(const NeighbourSearch *search, Region *region)
{
	const Progress *progress = search->step->progress;
	Neighbours *found = region->neighbours;
	Span reach = {time_add(region->rows.since, -search->margin),
				  time_add(region->changed.until, search->margin)};

	/* Beyond the times that the stream has read there is most likely nothing. */
	if (search->margin == TIME_MAX || reach.since <= progress->oldest_time)
		reach.since = TIME_MIN;
	if (search->margin == TIME_MAX || reach.until > progress->clock.greatest)
		reach.until = TIME_MAX;

	found->read = found->wanted;
	found->wanted.until = Max(found->wanted.until, region->changed.until);
	for (int i = 0; i < search->count; i++)
	{
		const LineNeighbours *line = &found->lines[i];

		if (line->before == TIME_MIN)
			found->wanted.since = Min(found->wanted.since, Max(reach.since, line->limits.since));
		if (line->after == TIME_MAX && !line->is_blank)
			found->wanted.until = Max(found->wanted.until, Min(reach.until, line->limits.until));
	}
	return !span_contains(found->read, found->wanted);
}

static Span
earlier_margin(const Region *region, const void *context)
{
	return (Span){region->neighbours->wanted.since, region->neighbours->read.since};
}

static Span
later_margin(const Region *region, const void *context)
{
	return (Span){region->neighbours->read.until, region->neighbours->wanted.until};
}

static bool
run_round(NeighbourSearch *search, Snapshot source)
{
	Step *step = search->step;
	bool any = false;
	ListCell *lc;

	foreach(lc, search->scope->members)
		any |= plan_region(search, ((KeyRegions *) lfirst(lc))->regions);
	if (!any)
		return false;

	PushActiveSnapshot(source);
	foreach_branch(step)
	{
		char *earlier = scope_source_condition(step, search->scope, earlier_margin, NULL);
		char *later = scope_source_condition(step, search->scope, later_margin, NULL);

		(void) input_read_source(step, &search->judge, psprintf("%s OR %s", earlier, later));
	}
	PopActiveSnapshot();
	if (pg_mul_s64_overflow(search->margin, MARGIN_GROWTH, &search->margin))
		search->margin = TIME_MAX;
	return true;
}

static void
begin_region(const NeighbourSearch *search, const KeyRegions *member)
{
	const RecomputePolicy *policy = search->policy;
	Region *region = member->regions;
	Neighbours *found =
		palloc(offsetof(Neighbours, lines) + search->count * sizeof(LineNeighbours));
	const Step *step = search->step;
	int64 open_start = TIME_MAX;
	Bitmapset *blank = NULL;

	Assert(member->count == 1);
	region->neighbours = found;
	found->sealed = TIME_MAX;
	if (member->key.values != NULL || !watermarks_are_by_key(step->stream))
	{
		found->sealed = watermarks_of_key(step->watermarks, member->key)->before.marks.sealed;
		open_start = step->shape->kind->open_start(step->shape, NULL, found->sealed);
	}
	if (policy->keeps_sealed && open_start != TIME_MAX)
		region->rows.since = Max(region->rows.since, open_start);
	if (search->carried != NULL && region->changed.until <= open_start &&
		state_key_fits(step->engine->keys, member->key))
		blank = carried_blank_lines(search->carried, member->key);

	/* The changed rows themselves are only read to see whether a line stays blank. */
	found->wanted =
		(Span){region->rows.since, blank != NULL ? region->changed.since : region->changed.until};

	for (int i = 0; i < search->count; i++)
	{
		found->lines[i] = (LineNeighbours){limits_of(search, region, i), TIME_MIN, TIME_MAX,
										   bms_is_member(i, blank)};

		/* The state has all that comes before an unsealed window. */
		if (policy->rows_have_changed &&
			(policy->keeps_sealed || found->lines[i].is_blank || region->rows.since >= open_start))
			found->lines[i].limits.since = region->rows.since;

		/* verify is not asked about the later windows. */
		if (policy->compare != NULL)
			found->lines[i].limits.until = region->changed.until;
	}
}

/*
 * A changed row may reach a later window that is frozen, and then has to be listed. And the source may have
 * rows there that are listed, so the next value that was found need not be where the changes end.
 */
static void
pass_over_frozen(const Scope *scope, Region *region, int64 sealed)
{
	Span reached = {region->changed.since, Min(region->rows.until, sealed)};

	for (int i = 0; !span_is_empty(reached) && i < frozen_count(scope->purges); i++)
	{
		Span frozen = frozen_nth(scope->purges, i);

		if (!span_overlaps(frozen, reached))
			continue;
		region->takes_since = frozen.until;
		region->windows.until = region->rows.until = TIME_MAX;
	}
}

static void
widen_region(const NeighbourSearch *search, Region *region, bool has_searched)
{
	const Neighbours *found = region->neighbours;

	for (int i = 0; i < search->count; i++)
	{
		const LineNeighbours *line = &found->lines[i];

		if (line->is_blank)
			continue;
		if (!has_searched || line->before != TIME_MIN)
			region->reads_from =
				Min(region->reads_from, has_searched ? line->before : line->limits.since);
		region->windows.until =
			Max(region->windows.until, Min(time_add(line->after, 1), line->limits.until));
	}
	region->neighbours = NULL;
	region->rows.until = window_rows_needed(search->scope->shape, region->windows).until;
	if (search->scope->purges != NULL && search->policy->compare == NULL &&
		!search->policy->keeps_sealed)
		pass_over_frozen(search->scope, region, found->sealed);
}

/* Can a search tell when it is done? */
static bool
has_known_keys(const Scope *scope)
{
	for (int i = 0; scope->common != NULL && i < scope->keys->count; i++)
	{
		if (!scope->is_named[i])
			return false;
	}
	return true;
}

/* Each key has one region. If the policy only compares, all is read under the source's snapshot. */
void
neighbours_search(Execution *execution, Scope *scope, const RecomputePolicy *policy,
				  Snapshot source)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing neighbours", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	const LineSet *lines = execution->engine->lines;
	NeighbourSearch search = {.judge = {.judge = judge_row, .observed = EMPTY_SPAN},
							  .scope = scope,
							  .policy = policy,
							  .nlines = lines != NULL ? lines->count : 0};

	/* Sealed windows that stay as they are may lack rows that the source has. */
	bool searches = has_known_keys(scope) && !policy->keeps_sealed;
	ListCell *lc;

	search.step = step_begin(execution, (StepPolicy){.read_only = true},
							 policy->compare != NULL ? source : NULL);
	search.count = search.nlines + scope->shape->kind->fills;
	search.margin = sources_all(execution->definition, source_scan_is_indexed)
						? (int64) Min(scope->shape->kind->slice_width(scope->shape), 1e18)
						: TIME_MAX;
	if (searches && lines != NULL && policy->rows_have_changed && scope->common == NULL)
	{
		StepContext context = step_context(search.step);

		search.carried = carried_open(&context);
	}
	foreach(lc, scope->members)
		begin_region(&search, lfirst(lc));
	if (search.carried != NULL)
		carried_close(search.carried);
	while (searches && run_round(&search, source))
		;
	foreach(lc, scope->members)
		widen_region(&search, ((KeyRegions *) lfirst(lc))->regions, searches);
	step_end(search.step);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
