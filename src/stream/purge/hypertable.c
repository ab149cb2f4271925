/*
 * hypertable.c
 *		Finds the chunks that a TimescaleDB hypertable has lost or gained.
 *
 * drop_chunks() and its like are functions. They fire no trigger, and may run in a process that has not loaded
 * this library. So a stream remembers its source's chunks, and each pass compares them with those there are.
 *
 * - A chunk that is gone is a purge of its times, unless it has been merged into another.
 * - So are the rows in the inbox at times that no chunk has: theirs came and went between two passes.
 * - So are a compressed chunk's times, if TRUNCATE has emptied the table of its rows, which has no trigger.
 * - A table that has been attached as a chunk has brought rows, so its times are computed again.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "stream/capture/inbox.h"
#include "stream/capture/table_times.h"
#include "stream/catalog/restore.h"
#include "stream/purge/hypertable.h"
#include "stream/purge/row_times.h"
#include "support/managed.h"
#include "support/subplan.h"

typedef struct ChunkSurvey
{
	const Step *step;
	const Progress *before;
	const CaptureTrigger *trigger;
	bool is_restored; /* so the chunks have other OIDs than before */
	KnownChunk *chunks;
	int count;
	List *changes; /* GroupHeaders */

	/* The times that the chunks have, in order, and of the rows before each span and after the last. */
	Span *covered;
	Span *strays;
	int ncovered;
} ChunkSurvey;

static int
compare_tables(const void *a, const void *b)
{
	int64 first = ((const KnownChunk *) a)->table;
	int64 second = ((const KnownChunk *) b)->table;

	return (first > second) - (first < second);
}

static const KnownChunk *
find_chunk(const KnownChunk *chunks, int count, const KnownChunk *like)
{
	return count > 0 ? bsearch(like, chunks, count, sizeof(KnownChunk), compare_tables) : NULL;
}

static const KnownChunk *
as_before(const ChunkSurvey *survey, const KnownChunk *chunk)
{
	return find_chunk(survey->before->chunks, survey->is_restored ? 0 : survey->before->nchunks,
					  chunk);
}

static void
add_change(ChunkSurvey *survey, GroupKind kind, TimestampTz moment, Span times)
{
	GroupHeader *change = palloc(sizeof(GroupHeader));

	*change = (GroupHeader){.kind = kind, .arrival = moment, .span = times};
	if (survey->step->progress->backfilled)
		survey->changes = lappend(survey->changes, change);
}

/* Without their times, and without locking them. */
static void
list_chunks(ChunkSurvey *survey)
{
	Relation inherits = table_open(InheritsRelationId, AccessShareLock);
	int capacity = survey->before->nchunks + 1;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	survey->chunks = palloc(capacity * sizeof(KnownChunk));
	ScanKeyInit(&key, Anum_pg_inherits_inhparent, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(survey->trigger->table));
	scan =
		systable_beginscan(inherits, InheritsParentIndexId, true, survey->step->snapshot, 1, &key);
	while ((row = systable_getnext(scan)) != NULL)
	{
		if (survey->count == capacity)
			survey->chunks = repalloc(survey->chunks, (capacity *= 2) * sizeof(KnownChunk));
		survey->chunks[survey->count++] = (KnownChunk){
			((Form_pg_inherits) GETSTRUCT(row))->inhrelid, HeapTupleHeaderGetRawXmin(row->t_data)};
	}
	systable_endscan(scan);
	table_close(inherits, AccessShareLock);
	qsort(survey->chunks, survey->count, sizeof(KnownChunk), compare_tables);
}

/* A chunk that TimescaleDB has made has only inherited columns. */
static bool
was_attached(Relation chunk)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(chunk); i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(chunk), i);

		if (!column->attisdropped && column->attislocal)
			return true;
	}
	return false;
}

/* Returns false if it has been dropped since the snapshot. */
static bool
look_at_chunk(ChunkSurvey *survey, KnownChunk *chunk, bool is_new)
{
	Relation table = try_table_open((Oid) chunk->table, AccessShareLock);

	if (table == NULL)
		return false;
	chunk->times = table_times_allowed((Oid) chunk->table, survey->trigger);
	if (is_new && was_attached(table))
		add_change(survey, GROUP_TOUCHED_SPAN, GetCurrentTimestamp(), chunk->times);
	table_close(table, AccessShareLock);
	return true;
}

/* A chunk grows only by taking in one that is then gone. So most passes open none. */
static void
find_times(ChunkSurvey *survey)
{
	int known = 0;
	int kept = 0;

	for (int i = 0; i < survey->count; i++)
		known += as_before(survey, &survey->chunks[i]) != NULL;
	for (int i = 0; i < survey->count; i++)
	{
		KnownChunk chunk = survey->chunks[i];
		const KnownChunk *before = as_before(survey, &chunk);
		bool is_new = before == NULL || before->attached_by != chunk.attached_by;

		CHECK_FOR_INTERRUPTS();
		if (!is_new && known == survey->before->nchunks)
			survey->chunks[kept++] = *before;
		else if (look_at_chunk(survey, &chunk, is_new))
			survey->chunks[kept++] = chunk;
	}
	survey->count = kept;
}

/*
 * It is not known when the chunk went. If a new one has its times, the rows that wait may be its own, loaded
 * again. So the purge then comes before them all, and none counts twice.
 */
static void
judge_missing(ChunkSurvey *survey, const KnownChunk *missing)
{
	TimestampTz moment = GetCurrentTimestamp();

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < survey->count; i++)
	{
		const KnownChunk *chunk = &survey->chunks[i];
		const KnownChunk *before = as_before(survey, chunk);
		bool has_grown = before != NULL && !span_contains(before->times, chunk->times);

		if ((has_grown || survey->is_restored) && span_contains(chunk->times, missing->times))
			return;
		if (before == NULL && span_overlaps(chunk->times, missing->times))
			moment = BEFORE_ALL_GROUPS;
	}
	add_change(survey, GROUP_PURGED_SPAN, moment, missing->times);
}

/* The number of a table's file, unless that is still the one that it was made with. Takes no lock. */
static Oid
replaced_file(Oid table)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	Oid file;

	if (row == NULL)
		return InvalidOid;
	file = ((Form_pg_class) GETSTRUCT(row))->relfilenode;
	ReleaseSysCache(row);
	return file != table ? file : InvalidOid;
}

static bool
has_no_pages(Oid table)
{
	Relation relation = try_table_open(table, AccessShareLock);
	bool is_empty = relation != NULL && RelationGetNumberOfBlocks(relation) == 0;

	if (relation != NULL)
		table_close(relation, AccessShareLock);
	return is_empty;
}

/* The rows that wait may have been loaded again since, so the purge comes before them all. */
static void
find_truncated(ChunkSurvey *survey)
{
	List *chunks;
	List *tables = managed_compressed_tables(&chunks);
	ListCell *table;
	ListCell *owner;

	forboth(table, tables, owner, chunks)
	{
		KnownChunk *chunk = unconstify(KnownChunk *, find_chunk(survey->chunks, survey->count,
																&(KnownChunk){lfirst_oid(owner)}));
		const KnownChunk *before;

		if (chunk == NULL)
			continue;
		before = as_before(survey, chunk);
		chunk->compressed_file = replaced_file(lfirst_oid(table));
		if (chunk->compressed_file != InvalidOid &&
			(before == NULL || before->compressed_file != chunk->compressed_file) &&
			has_no_pages(lfirst_oid(table)))
			add_change(survey, GROUP_PURGED_SPAN, BEFORE_ALL_GROUPS, chunk->times);
	}
}

static int
compare_starts(const void *a, const void *b)
{
	int64 first = ((const Span *) a)->since;
	int64 second = ((const Span *) b)->since;

	return (first > second) - (first < second);
}

static void
find_covered(ChunkSurvey *survey)
{
	Span *spans = survey->covered = palloc(survey->count * sizeof(Span));

	for (int i = 0; i < survey->count; i++)
		spans[i] = survey->chunks[i].times;
	qsort(spans, survey->count, sizeof(Span), compare_starts);
	for (int i = 0; i < survey->count; i++)
	{
		if (survey->ncovered > 0 && spans[i].since <= spans[survey->ncovered - 1].until)
			spans[survey->ncovered - 1] = span_union(spans[survey->ncovered - 1], spans[i]);
		else
			spans[survey->ncovered++] = spans[i];
	}
	survey->strays = palloc((survey->ncovered + 1) * sizeof(Span));
	for (int i = 0; i <= survey->ncovered; i++)
		survey->strays[i] = EMPTY_SPAN;
}

/* Most rows are in the last span. */
static void
see_waiting_row(Key row, Span times, void *context)
{
	ChunkSurvey *survey = context;
	int gap = survey->ncovered;

	if (span_is_empty(times))
		return;
	while (gap > 0 && times.since < survey->covered[gap - 1].since)
		gap--;
	if (gap == 0 || times.since >= survey->covered[gap - 1].until)
		survey->strays[gap] = span_union(survey->strays[gap], times);
}

static void
find_strays(ChunkSurvey *survey)
{
	Batch *batch;
	Inbox *inbox;

	find_covered(survey);
	if (survey->ncovered == 1 && span_contains(survey->covered[0], ALL_TIME))
		return;
	inbox = inbox_open(survey->step->stream, false);
	if (inbox_has(inbox, GROUP_INSERTED))
	{
		batch = row_times_batch(survey->step, see_waiting_row, survey);
		inbox_read(inbox, batch, inbox_filter_inserted, NULL);
		batch_flush(batch);
	}
	inbox_close(inbox, false);
	for (int i = 0; i <= survey->ncovered; i++)
	{
		if (!span_is_empty(survey->strays[i]))
			add_change(survey, GROUP_PURGED_SPAN, GetCurrentTimestamp(), survey->strays[i]);
	}
}

/*
 * The GroupHeaders that say what has become of a source's chunks, if it is a hypertable. From then on, the
 * step's progress has the chunks as they are. The stream must be on event time.
 */
List *
hypertable_find_changes(const Step *step)
{
	Progress *progress = step->input->progress;
	ChunkSurvey survey = {step, progress,
						  .is_restored = step->progress->taken_over_at != DT_NOBEGIN};

	if (!managed_is_hypertable(step->stream->parts[PART_SOURCE]) ||
		(survey.is_restored && restore_is_running()) ||
		(survey.trigger = trigger_of_source(step->stream)) == NULL)
		return NIL;
	list_chunks(&survey);
	find_times(&survey);
	find_truncated(&survey);
	for (int i = 0; i < progress->nchunks; i++)
	{
		if (survey.is_restored ||
			find_chunk(survey.chunks, survey.count, &progress->chunks[i]) == NULL)
			judge_missing(&survey, &progress->chunks[i]);
	}

	/* Passes follow each other closely while they work through a backlog, and cannot each read it all. */
	if (step->progress->backfilled && !step->progress->is_behind)
		find_strays(&survey);

	step->execution->active |= survey.count != progress->nchunks ||
							   (survey.count > 0 && memcmp(survey.chunks, progress->chunks,
														   survey.count * sizeof(KnownChunk)) != 0);
	progress->chunks = survey.chunks;
	progress->nchunks = survey.count;
	return survey.changes;
}

/* Under the active snapshot. */
int64
hypertable_count_rows(Oid hypertable, int64 most)
{
	QueryDesc *run = subplan_start(subplan_plan(
		subplan_parse(psprintf("SELECT FROM %s", sql_relation_name(hypertable))), NULL, NIL));
	int64 count = 0;

	while (count < most && subplan_next(run) != NULL)
		count++;
	subplan_end(run);
	return count;
}
