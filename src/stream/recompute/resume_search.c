/*
 * resume_search.c
 *		Finds out which of a recording's spans the changed rows of each key can reach.
 *
 * A change lasts until the key's next row. That is looked for in ever longer stretches of time, so the
 * rows that are read are a small multiple of those between the two.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/recompute/resume.h"
#include "stream/recompute/scope_read.h"
#include "stream/step/input.h"
#include "stream/step/source_scan.h"

#define FIRST_MARGIN USECS_PER_MINUTE
#define MARGIN_GROWTH 8

typedef struct ResumeSearch
{
	RowJudge judge;
	Step *step;
	Scope *scope;
	Snapshot source;
} ResumeSearch;

static Span
rows_to_read(const Region *region, const void *context)
{
	return region->search.read;
}

static void
read_source(ResumeSearch *search, uint8 (*judge)(RowJudge *, const InputRow *), RegionSpan span_of)
{
	search->judge = (RowJudge){.judge = judge, .observed = EMPTY_SPAN};
	PushActiveSnapshot(search->source);
	foreach_branch(search->step)
		(void) input_read_source(
			search->step, &search->judge,
			scope_source_condition(search->step, search->scope, span_of, NULL));
	PopActiveSnapshot();
}

static uint8
note_key_of_row(RowJudge *judge, const InputRow *row)
{
	Scope *scope = ((ResumeSearch *) judge)->scope;

	if (resume_is_news(scope, row))
		(void) scope_own_region(scope, row->key);
	return FATE_IGNORED;
}

static void
note_key_of_span(const StoredWindow *span, Region *region, void *scope)
{
	(void) scope_own_region(scope, span->key);
}

/*
 * Nothing changes for a key that has no row in the changed times, and no span that starts in them, unless
 * the lack of rows is itself a change, or its spans are adopted and have yet to get their slices.
 */
static void
find_keys(ResumeSearch *search, const RecomputePolicy *policy)
{
	Region *common = search->scope->common->regions;

	scope_visit_results(search->step, search->scope, region_changed_rows, note_key_of_span,
						search->scope);
	if (search->scope->shape->kind->falls_silent || policy->is_first)
		scope_visit_spans_at(search->step, search->scope, common->changed.since, note_key_of_span,
							 search->scope);
	read_source(search, note_key_of_row, region_changed_rows);
	common->windows = common->changed;
	common->rows = EMPTY_SPAN;
}

static uint8
note_next_row(RowJudge *judge, const InputRow *row)
{
	Region *region = scope_find(((ResumeSearch *) judge)->scope, row->key, ALL_TIME);

	if (region != NULL && span_contains(region->search.read, span_of_instant(row->time.time)))
		region->resumes_at = Min(region->resumes_at, row->time.time);
	return FATE_IGNORED;
}

/* The first frozen time from one on, or TIME_MAX. */
static int64
next_frozen(const Progress *progress, int64 time)
{
	for (int i = 0; i < frozen_count(progress); i++)
	{
		if (frozen_nth(progress, i).until > time)
			return Max(time, frozen_nth(progress, i).since);
	}
	return TIME_MAX;
}

/* Returns whether there is anything left to read for the key. */
static bool
choose_next_stretch(ResumeSearch *search, KeyRegions *member, int64 margin)
{
	Region *region = member->regions;
	Span *read = &region->search.read;

	*read = (Span){read->until, time_add(read->until, margin)};
	if (read->since < region->resumes_at &&
		read->until > watermarks_of_key(search->step->watermarks, member->key)->clock.greatest)
		read->until = TIME_MAX;
	read->until = Min(read->until, region->resumes_at);
	return !span_is_empty(*read);
}

static void
find_next_rows(ResumeSearch *search)
{
	const Step *step = search->step;
	int64 margin = source_scan_is_indexed(step->definition)
					   ? Max(time_units_span(&step->units, FIRST_MARGIN), 1)
					   : TIME_MAX;
	ListCell *lc;

	foreach(lc, search->scope->members)
	{
		KeyRegions *member = lfirst(lc);
		Region *region = member->regions;

		region->search.read = (Span){region->changed.until, region->changed.until};
		region->resumes_at = member == search->scope->common
								 ? region->changed.until
								 : next_frozen(step->progress, region->changed.until);
	}
	for (;;)
	{
		bool any = false;

		foreach(lc, search->scope->members)
		{
			CHECK_FOR_INTERRUPTS();
			any |= choose_next_stretch(search, lfirst(lc), margin);
		}
		if (!any)
			return;
		read_source(search, note_next_row, rows_to_read);
		if (pg_mul_s64_overflow(margin, MARGIN_GROWTH, &margin))
			margin = TIME_MAX;
	}
}

/* Unsealed spans share their slices' place in the state with all later ones, so they go together. */
static void
take_in_spans(ResumeSearch *search, Resume *resume, KeyRegions *member)
{
	WindowShape *shape = search->step->shape;
	Region *region = member->regions;
	int64 sealed = watermarks_of_key(search->step->watermarks, member->key)->before.marks.sealed;
	TimeRange span;

	resume_widen_for_silence(resume, member->key, region);
	if (resume_find_span(resume, member->key, region->windows.since, &span))
		region->windows.since = span.start;
	region->windows.until = TIME_MAX;
	if (region->resumes_at != TIME_MAX &&
		resume_find_last_of_slices(resume, member->key, region->resumes_at, &span) &&
		window_seal_point(shape, &span) <= sealed)
		region->windows.until = span.end;
	region->rows = window_rows_needed(shape, region->windows);
	if (region->windows.until == TIME_MAX)
		region->unsealed =
			(Span){Max(Min(sealed, resume_last_heard(resume, member->key)), region->windows.since),
				   TIME_MAX};
}

/* Sets each region's windows and rows, and says which of the rows are to be read. */
void
resume_search(Execution *execution, Scope *scope, const RecomputePolicy *policy, Snapshot source)
{
	MemoryContext garbage;
	ResumeSearch search = {.scope = scope, .source = source};
	Resume *resume;
	ListCell *lc;

	if (scope->common != NULL && span_contains(scope->common->regions->changed, ALL_TIME))
		return;

	search.step = step_begin(execution, (StepPolicy){.read_only = true, .rereads = true},
							 policy->compare != NULL ? source : NULL);
	if (scope->common != NULL)
		find_keys(&search, policy);
	find_next_rows(&search);

	resume = resume_open(search.step, scope, policy);
	garbage = AllocSetContextCreate(CurrentMemoryContext, "windowing key", ALLOCSET_SMALL_SIZES);
	foreach(lc, scope->members)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		if (lfirst(lc) != scope->common)
			take_in_spans(&search, resume, lfirst(lc));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	MemoryContextDelete(garbage);
	resume_close(resume);
	step_end(search.step);
}
