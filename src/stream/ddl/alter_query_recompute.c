/*
 * alter_query_recompute.c
 *		Computes the open windows again for a new query, provided that the source still has their rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/recompute/recompute.h"
#include "stream/state/state.h"

typedef struct Recount
{
	Step *step;
	Snapshot before;
	MemoryContext memory; /* of the key */
	Key key;
} Recount;

void
alter_query_refuse_purged(const Stream *stream)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("rows of the open windows of stream %s have been purged from %s",
				   stream_name(stream), stream_name_sources(stream, " or ")),
			errdetail("A new query computes those windows again, and would lose the rows."),
			errhint("Wait until they are sealed. Or give the rows up, with "
					"windowing.repair(force => true)."));
}

static void
refuse_if_purged(const Slice *slice, Key key, void *context)
{
	const Stream *stream = context;

	if (!slice->spent &&
		frozen_overlaps(&stream->progress,
						span_union(span_of_instant(slice->first), span_of_instant(slice->last))))
		alter_query_refuse_purged(stream);
}

static void
check_purges(const Execution *execution, const QueryChange *change, Snapshot snapshot)
{
	Stream *stream = execution->stream;
	WindowShape *shape = execution->definition->shape;
	Span open = {shape->kind->open_start(shape, NULL, stream->progress.clock.marks.sealed),
				 TIME_MAX};

	if (frozen_count(&stream->progress) > 0)
		state_visit_all(stream, snapshot, refuse_if_purged, stream);

	/* Nothing is kept of a row that was filtered out. */
	if (change->may_add_rows && frozen_overlaps(&stream->progress, open))
		ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the open windows of stream %s may lack rows that the old query left out",
					   stream_name(stream)),
				errdetail("Rows of those times have been purged from %s.",
						  stream_name_sources(stream, " or ")));
}

/* A row more or less, however old, would give a key's later rows the numbers of others. */
static void
recount_key(const Slice *slice, Key key, void *context)
{
	Recount *recount = context;
	const Stream *stream = recount->step->stream;
	KeyDesc *keys = recount->step->engine->keys;
	MemoryContext caller;

	if (recount->key.values != NULL && key_compare(keys, recount->key, key) == 0)
		return;
	MemoryContextReset(recount->memory);
	caller = MemoryContextSwitchTo(recount->memory);
	recount->key = key_copy(keys, key);
	MemoryContextSwitchTo(caller);

	if (state_count_rows(stream, recount->step->shape->kind, key, recount->before, true) !=
		state_count_rows(stream, recount->step->shape->kind, key, recount->step->snapshot, true))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s no longer has just the rows that stream %s has counted",
					   stream_name_sources(stream, " or "), stream_name(stream)),
				errdetail("Its count windows could not keep their numbers."),
				errhint("Repair the stream first, or create a new one."));
}

static void
check_numbers(Execution *execution, Snapshot before)
{
	Recount recount = {.before = before};

	if (execution->counts.rows_failed > 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the new query fails on rows or windows of stream %s",
					   stream_name(execution->stream)),
				errdetail("Without them, its count windows could not keep their numbers."),
				errhint("Run the query by itself to see the error."));

	recount.memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing key", ALLOCSET_SMALL_SIZES);
	recount.step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	state_visit_keys(execution->stream, (Key){0}, 0, before, recount_key, &recount);
	step_end(recount.step);
}

static void
compute_open_windows(Execution *execution, Snapshot drained, void *context)
{
	const QueryChange *change = context;
	Progress *progress = &execution->stream->progress;
	bool numbers_rows = window_numbers_rows(execution->definition->shape->kind);
	Snapshot before = RegisterSnapshot(GetLatestSnapshot());
	Scope *scope = scope_create(execution);

	if (!numbers_rows)
		check_purges(execution, change, before);
	if (!change->keeps_sums)
		progress->redefined_until =
			Max(progress->redefined_until, watermarks_are_by_key(execution->stream)
											   ? progress->counted_since
											   : progress->clock.marks.sealed);
	scope_add_all(scope, ALL_TIME);
	(void) recompute(execution, scope,
					 &(RecomputePolicy){.keeps_sealed = true, .has_new_filter = !change->same_rows},
					 drained);
	if (numbers_rows)
		check_numbers(execution, before);
	UnregisterSnapshot(before);
}

void
alter_query_recompute(Stream *stream, const QueryChange *change)
{
	PassRequest request = {TIME_MIN};

	if (stream->progress.backfilled)
		request =
			(PassRequest){TIME_MIN, compute_open_windows, unconstify(QueryChange *, change), true};
	(void) pass_run(stream, request);
}

/* The keys of a recording whose slices do not fit its new query. */
typedef struct Resumption
{
	int64 until;		  /* the query makes of the rows up to here what the old one did, */
	bool has_new_columns; /* but their slices may have another form */
	Scope *scope;
} Resumption;

static void
take_in_slice(const Slice *slice, Key key, void *context)
{
	Resumption *resumption = context;
	Scope *scope = resumption->scope;
	Region *region;

	if (!resumption->has_new_columns && slice->last <= resumption->until)
		return;
	if (scope_find_all(scope, key) == NULL)
		scope_add_spans(scope, key, &(Span){time_add(resumption->until, 1), TIME_MAX}, 1);
	region = scope_own_region(scope, key);
	region->windows.since = Min(region->windows.since, slice->first);
}

static void
resume_spans(Execution *execution, Snapshot drained, void *context)
{
	Resumption *resumption = context;
	Snapshot before = RegisterSnapshot(GetLatestSnapshot());

	resumption->scope = scope_create_thawed(execution, 0);
	state_visit_all(execution->stream, before, take_in_slice, resumption);
	UnregisterSnapshot(before);
	if (resumption->scope->members != NIL)
		(void) recompute(execution, resumption->scope, &(RecomputePolicy){0}, drained);
}

static void
store_last_read(const Execution *execution, Turnover turnover)
{
	StepContext context = {.stream = execution->stream,
						   .definition = execution->definition,
						   .engine = execution->engine,
						   .snapshot = RegisterSnapshot(GetLatestSnapshot())};

	last_read_store(&context, turnover);
	UnregisterSnapshot(context.snapshot);
	CommandCounterIncrement();
}

/* A recording goes on from its stored spans, so it needs none of the rows up to turnover.until. */
void
alter_query_resume(Stream *stream, Turnover turnover, bool has_new_columns)
{
	Resumption resumption = {turnover.until, has_new_columns};
	Execution *execution = execution_create(stream, false);

	if (watermarks_are_by_key(stream) && turnover.until != TIME_MIN)
		store_last_read(execution, turnover);
	if (scope_can_resume(execution))
		(void) pass_run(stream,
						(PassRequest){TIME_MIN, resume_spans, &resumption, has_new_columns});
	else
		alter_query_recompute(stream, &(QueryChange){.same_rows = true, .keeps_sums = true});
}
