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
#include "stream/state/state.h"

typedef struct Recount
{
	Pass *pass;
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
lacks_rows_until(Pass *pass, int64 time)
{
	if (pass->is_cascade && pass->upstream->progress.deleted_until > time)
		return true;

	/* The pass has seen the times of rows that were filtered out too, but may have skipped some. */
	return pass->progress->oldest_time > time && !purge_has_row_before(pass, time_add(time, 1));
}

static void
check_oldest(Pass *pass, Snapshot before, const QueryChange *change, int64 ever_read)
{
	const Stream *stream = pass->stream;
	WindowShape *shape = pass->definition->shape;
	int64 start = shape->kind->open_start(shape, NULL, pass->progress->clock.marks.sealed);
	int64 counted = TIME_MAX;

	state_visit_all(stream, before, note_oldest, &counted);
	if (lacks_rows_until(pass, counted) || purge_oldest_unlisted(pass) > counted)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("rows of the open windows of stream %s have been purged from %s",
				   stream_name(stream), sql_relation_name(stream->parts[PART_SOURCE])),
			errdetail("A new query computes those windows again, and would lose the rows."),
			errhint(
				"Wait until they are sealed, or give the rows up with windowing.repair(force => true)."));

	/* Nothing is kept of a row that was filtered out. */
	if (change->may_add_rows && lacks_rows_until(pass, Max(ever_read, start)))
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
	const Stream *stream = recount->pass->stream;
	KeyDesc *keys = recount->pass->engine->keys;
	MemoryContext caller;

	if (recount->key.values != NULL && key_compare(keys, recount->key, key) == 0)
		return;
	MemoryContextReset(recount->memory);
	caller = MemoryContextSwitchTo(recount->memory);
	recount->key = key_copy(keys, key);
	MemoryContextSwitchTo(caller);

	if (state_count_rows(stream, key, recount->before, true) !=
		state_count_rows(stream, key, recount->pass->snapshot, true))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s no longer has just the rows that stream %s has counted",
					   sql_relation_name(stream->parts[PART_SOURCE]), stream_name(stream)),
				errdetail("Its count windows could not keep their numbers."),
				errhint("Repair the stream first, or create a new one."));
}

/*
 * "stream" is as the new query's first pass has left it, and "before" sees its state as it was.
 * "ever_read" is the oldest time that it had read by then.
 */
static void
requery_check_source(Stream *stream, Snapshot before, const QueryChange *change, int64 ever_read)
{
	Identity caller = stream_enter(stream);
	Pass *pass = pass_create(stream, false);

	step_begin(pass, true, NULL);
	if (pass->definition->shape->kind->counts)
	{
		Recount recount = {
			pass, before,
			AllocSetContextCreate(CurrentMemoryContext, "windowing key", ALLOCSET_SMALL_SIZES)};

		state_visit_keys(stream, (Key){0}, 0, before, recount_key, &recount);
		MemoryContextDelete(recount.memory);
	}
	else
		check_oldest(pass, before, change, ever_read);
	step_end(pass);
	sql_return_to(caller);
}

/* For the check, the pass's own oldest_time tells how far back the source still goes. */
void
alter_query_recompute(Stream *stream, const Definition *definition, const QueryChange *change)
{
	Snapshot before = RegisterSnapshot(GetLatestSnapshot());
	int64 ever_read = stream->progress.oldest_time;
	bool had_run = stream->progress.backfilled;

	stream->progress.backfilled = false;
	stream->progress.oldest_time = TIME_MAX;
	catalog_write_progress(stream);
	(void) pass_run(stream, (PassRequest){.up_to = TIME_MIN, .change = change});
	stream = catalog_read(stream->parts[PART_RESULT], NULL);

	if (definition->shape->kind->counts && had_run && stream->progress.rows_failed > 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the new query fails on rows or windows of stream %s", stream_name(stream)),
				errdetail("Without them, its count windows could not keep their numbers."),
				errhint("Run the query by itself to see the error."));
	requery_check_source(stream, before, change, ever_read);
	UnregisterSnapshot(before);
	stream->progress.oldest_time = Min(stream->progress.oldest_time, ever_read);
	catalog_write_progress(stream);
}
