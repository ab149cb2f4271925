/*
 * requery_source.c
 *		Makes sure that the source still had the rows when a new query computed the open windows.
 *
 * What counts is the rows that are there, not those that the new query lets through. As for a repair,
 * a purge shows in the time of the oldest one.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/recompute/purge.h"
#include "stream/recompute/recompute.h"
#include "stream/state/state.h"

typedef struct Recount
{
	Step *step;
	Snapshot before;
	MemoryContext memory; /* of the key */
	Key key;
} Recount;

static void
note_oldest(const Slice *slice, Key key, void *oldest)
{
	if (!slice->spent)
		*(int64 *) oldest = Min(*(int64 *) oldest, slice->first);
}

static bool
lacks_rows_until(Step *step, int64 oldest_read, int64 time)
{
	if (step->execution->is_cascade && step->upstream->progress.deleted_until > time)
		return true;

	/* The pass has seen the times of rows that were filtered out too, but may have skipped some. */
	return oldest_read > time && !purge_has_row_before(step, time_add(time, 1));
}

static void
check_oldest(Step *step, Snapshot before, const QueryChange *change, int64 ever_read,
			 int64 oldest_read)
{
	const Stream *stream = step->stream;
	WindowShape *shape = step->definition->shape;
	int64 start = shape->kind->open_start(shape, NULL, step->progress->clock.marks.sealed);
	int64 counted = TIME_MAX;

	state_visit_all(stream, before, note_oldest, &counted);
	if (lacks_rows_until(step, oldest_read, counted) || purge_oldest_unlisted(step) > counted)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("rows of the open windows of stream %s have been purged from %s",
				   stream_name(stream), sql_relation_name(stream->parts[PART_SOURCE])),
			errdetail("A new query computes those windows again, and would lose the rows."),
			errhint(
				"Wait until they are sealed, or give the rows up with windowing.repair(force => true)."));

	/* Nothing is kept of a row that was filtered out. */
	if (change->may_add_rows && lacks_rows_until(step, oldest_read, Max(ever_read, start)))
		ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the open windows of stream %s may lack rows that the old query left out",
					   stream_name(stream)),
				errdetail("%s has been purged up to a time within those windows.",
						  sql_relation_name(stream->parts[PART_SOURCE])));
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
					   sql_relation_name(stream->parts[PART_SOURCE]), stream_name(stream)),
				errdetail("Its count windows could not keep their numbers."),
				errhint("Repair the stream first, or create a new one."));
}

static void
compute_open_windows(Execution *execution, Snapshot drained, void *context)
{
	const QueryChange *change = context;
	const WindowKind *kind = execution->definition->shape->kind;
	Snapshot before = RegisterSnapshot(GetLatestSnapshot());
	int64 ever_read = execution->stream->progress.oldest_time;
	Scope *scope = scope_create(execution);
	RecomputeOutcome outcome;
	Step *step;

	scope_add_all(scope, ALL_TIME);
	outcome = recompute(
		execution, scope,
		&(RecomputePolicy){.keeps_sealed = true, .has_new_filter = !change->same_rows}, drained);
	if (window_numbers_rows(kind) && execution->counts.rows_failed > 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the new query fails on rows or windows of stream %s",
					   stream_name(execution->stream)),
				errdetail("Without them, its count windows could not keep their numbers."),
				errhint("Run the query by itself to see the error."));

	step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	if (window_numbers_rows(kind))
	{
		Recount recount = {
			step, before,
			AllocSetContextCreate(CurrentMemoryContext, "windowing key", ALLOCSET_SMALL_SIZES)};

		state_visit_keys(step->stream, (Key){0}, 0, before, recount_key, &recount);
	}
	else
		check_oldest(step, before, change, ever_read, outcome.oldest_read);
	step_end(step);
	UnregisterSnapshot(before);
}

void
alter_query_recompute(Stream *stream, const Definition *definition, const QueryChange *change)
{
	PassRequest request = {TIME_MIN};

	if (stream->progress.backfilled)
		request =
			(PassRequest){TIME_MIN, compute_open_windows, unconstify(QueryChange *, change), true};
	(void) pass_run(stream, request);
}
