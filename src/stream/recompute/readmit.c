/*
 * readmit.c
 *		Decides which windows of a recomputation count a row that is read again.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "stream/recompute/recompute_parts.h"
#include "stream/recompute/resume.h"
#include "stream/recompute/scope_read.h"
#include "stream/retain/retain.h"

static Span
whole_timeline(const Region *region, const void *context)
{
	return ALL_TIME;
}

static void
note_open_slice(const Slice *slice, Key key, Region *region, void *context)
{
	Recomputation *recomputation = context;
	WindowShape *shape = recomputation->step->shape;
	Span extent = shape->kind->extent(shape, slice);

	if (shape->kind->bounds_move)
		(void) scope_keep_out(recomputation->scope, key, region, extent);
	if (!slice->spent && !scope_is_frozen(recomputation->scope, extent))
		recomputation->read_since = Min(recomputation->read_since, extent.since);
}

/*
 * With keeps_sealed, finds the oldest row that an unsealed window could have. Where windows follow from
 * their rows, all of a key's unsealed ones are computed again, which needs no search.
 */
static void
find_oldest_open(Recomputation *recomputation)
{
	Step *step = recomputation->step;
	WindowShape *shape = step->shape;
	ListCell *lc;

	if (!watermarks_are_by_key(step->stream) &&
		!(shape->kind->follows_rows && recomputation->policy->has_new_filter))
		recomputation->read_since =
			shape->kind->open_start(shape, NULL, step->progress->clock.marks.sealed);
	if (!shape->kind->follows_rows)
		return;

	scope_visit_slices(step, recomputation->scope, whole_timeline, note_open_slice, recomputation);
	foreach(lc, recomputation->scope->members)
	{
		Region *region = ((KeyRegions *) lfirst(lc))->regions;

		if (span_is_empty(region->bounds))
			continue;
		if (region->changed.since != TIME_MIN)
			recomputation->read_since = Min(recomputation->read_since, region->changed.since);
		region->windows = region->rows = ALL_TIME;
	}
}

void
readmit_open(Recomputation *recomputation)
{
	Step *step = recomputation->step;
	StepContext context = step_context(step);

	context.read_only = true;
	recomputation->old_state = state_open(&context);
	recomputation->read_since = TIME_MIN;
	if (!recomputation->policy->keeps_sealed || window_numbers_rows(step->shape->kind))
		return;

	find_oldest_open(recomputation);
	if (step->shape->kind->bounds_move)
		recomputation->results = result_ranges_open(step);
	if (!step->shape->kind->bounds_move || !recomputation->policy->has_new_filter)
		return;
	recomputation->listed = palloc(step->stream->nsources * sizeof(ListedSet *));
	foreach_branch(step)
		recomputation->listed[step->definition->number] = listed_set_load(step, "true");
}

void
readmit_close(Recomputation *recomputation)
{
	state_close(recomputation->old_state);
	if (recomputation->results != NULL)
		result_ranges_close(recomputation->results);
}

/* The times of a region's rows that go into the store. It is a RegionSpan. */
Span
readmit_rows(const Region *region, const void *recomputation)
{
	return span_intersection(span_intersection(region->rows, region->bounds),
							 (Span){((const Recomputation *) recomputation)->read_since, TIME_MAX});
}

/* Those of them that may differ from what the stream has counted, and are all read from the source. */
Span
readmit_source_rows(const Region *region, const void *recomputation)
{
	Span rows = readmit_rows(region, recomputation);

	if (((const Recomputation *) recomputation)->scope->resumes)
		return (Span){region->leads_in, time_add(region->resumes_at, 1)};
	return (Span){Min(rows.since, region->reads_from), rows.until};
}

/* Is a window that ends here too old for the stream to retain? */
bool
readmit_is_expired(const Recomputation *recomputation, Key key, int64 end)
{
	const Step *step = recomputation->step;

	return retain_has_expired(step, watermarks_of_key(step->watermarks, key), end);
}

/*
 * With keeps_sealed, for a row before the sealing point, if bounds move. The source also holds rows
 * that were late, and those could join a sealed window to an open one.
 */
static bool
belongs_to_open_window(Recomputation *recomputation, const InputRow *row)
{
	WindowShape *shape = recomputation->step->shape;
	int64 sealed = row->watermark->before.marks.sealed;
	int64 time = row->time.time;
	Slice before;

	Assert(recomputation->policy->keeps_sealed && shape->kind->bounds_move && time < sealed);
	if (state_find_before(recomputation->old_state, row->key, time, &before) &&
		time < shape->kind->extent(shape, &before).until)
		return !before.spent;
	if (time < result_ranges_sealed_until(recomputation->results, row->key, sealed))
		return false;
	if (!shape->kind->is_late(shape, &row->time, NULL, sealed))
		return true;

	/* No open window had it, so it was late, unless it is one that a new filter lets in. */
	return recomputation->listed != NULL &&
		   !listed_set_has(recomputation->listed[recomputation->step->definition->number],
						   row->source);
}

/* Does a row's slice lie within the rows that are read? Then it is whole. */
static bool
is_in_scope(Scope *scope, const InputRow *row)
{
	Span time = span_of_instant(row->time.time);
	const Region *region = scope_find(scope, row->key, time);
	Slice slice;
	Span extent;

	if (region == NULL || !span_contains(region->bounds, time))
		return false;
	if (scope->shape->kind->ends_at_next)
		return span_contains(region->rows, time);
	slice = window_slice_of_row(scope->shape, &row->time);
	extent = window_is_chained(scope->shape->kind)
				 ? time
				 : scope->shape->kind->extent(scope->shape, &slice);
	return span_contains(region->rows, extent) && !scope_is_frozen(scope, extent);
}

/* FATE_TAKEN if the row is to be stored, and also FATE_MISSED if a sealed window stays without it. */
uint8
readmit_fate(Recomputation *recomputation, const InputRow *row)
{
	Step *step = recomputation->step;
	WindowShape *shape = step->shape;

	if (recomputation->scope->resumes)
		return resume_is_news(recomputation->scope, row) ? FATE_TAKEN : FATE_IGNORED;
	if (!is_in_scope(recomputation->scope, row))
		return FATE_IGNORED;
	if (!recomputation->policy->keeps_sealed || window_numbers_rows(shape->kind) ||
		row->time.time >= row->watermark->before.marks.sealed)
		return FATE_TAKEN;
	if (shape->kind->bounds_move)
		return belongs_to_open_window(recomputation, row) ? FATE_TAKEN : FATE_MISSED;
	return admit_fate_by_marks(step, row);
}

/*
 * For a row that readmit_fate does not take: may later windows depend on it all the same? Its own are not
 * computed again, so its slice need not be whole. But no stored slice may have it too.
 */
bool
readmit_for_what_it_carries(Recomputation *recomputation, const InputRow *row)
{
	Step *step = recomputation->step;
	const RecomputePolicy *policy = recomputation->policy;
	Span time = span_of_instant(row->time.time);
	const Region *region;

	if (!engine_sees_across(step->engine) || (policy->keeps_sealed && policy->rows_have_changed) ||
		time.since < carried_since(step->stream))
		return false;
	region = scope_find(recomputation->scope, row->key, time);
	return region != NULL && span_contains(readmit_source_rows(region, recomputation), time) &&
		   admit_fate_by_marks(step, row) == FATE_MISSED;
}
