/*
 * losses.c
 *		Finds the purges that no trigger has seen, and puts them in the inbox like any other.
 *
 * A crash empties unlogged tables, a dump may leave out a table's data, and version 0.1.0 did not capture
 * deletions. So the first pass after a start of the server, a restore or an update counts the source's
 * rows. A loss goes into the inbox at the moment when it happened: the rows that arrived before it are
 * lost with the rest, and those that arrived after it may be the same ones, loaded again.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/capture/table_times.h"
#include "stream/catalog/restore.h"
#include "stream/purge/hypertable.h"
#include "stream/purge/losses.h"
#include "stream/purge/statements.h"
#include "stream/retain/retain.h"
#include "support/managed.h"

/* The rows that the inbox adds to the source, less those that it takes. */
typedef struct Waiting
{
	TimestampTz moment;
	int64 after; /* that moment */
	int64 all;
} Waiting;

/* When the server last began to take writes. The postmaster outlasts a crash, but this process does not. */
static TimestampTz
server_started_at(void)
{
	static TimestampTz started_at = DT_NOBEGIN;

	if (started_at != DT_NOBEGIN || !IsUnderPostmaster || RecoveryInProgress())
		return started_at;
	pgstat_clear_backend_activity_snapshot();
	for (int i = pgstat_fetch_stat_numbackends(); i > 0; i--)
	{
		const PgBackendStatus *process = &pgstat_get_local_beentry_by_index(i)->backendStatus;

		if (process->st_backendType == B_WAL_WRITER)
			started_at = process->st_proc_start_timestamp;
	}
	pgstat_clear_backend_activity_snapshot();

	/* It is only just starting. */
	return started_at != DT_NOBEGIN ? started_at : MyStartTimestamp;
}

/* An idle stream asks this at each pass, so it locks nothing. */
static bool
has_unlogged_table(const Stream *stream)
{
	bool found = false;
	ListCell *lc;

	foreach(lc, find_all_inheritors(stream->parts[PART_SOURCE], NoLock, NULL))
	{
		HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(lc)));

		if (row == NULL)
			continue;
		found |= ((Form_pg_class) GETSTRUCT(row))->relpersistence == RELPERSISTENCE_UNLOGGED;
		ReleaseSysCache(row);
	}
	return found;
}

/* The tables that hold the source's rows, locked. */
static List *
source_tables(const Stream *stream, bool only_unlogged)
{
	Oid source = stream->parts[PART_SOURCE];
	List *tables = NIL;
	ListCell *lc;

	foreach(lc, get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE
					? find_all_inheritors(source, AccessShareLock, NULL)
					: list_make1_oid(source))
	{
		if (get_rel_relkind(lfirst_oid(lc)) != RELKIND_PARTITIONED_TABLE &&
			(!only_unlogged || get_rel_persistence(lfirst_oid(lc)) == RELPERSISTENCE_UNLOGGED))
			tables = lappend_oid(tables, lfirst_oid(lc));
	}
	return tables;
}

static Span
times_of_table(const Stream *stream, Oid table)
{
	const CaptureTrigger *trigger = trigger_of_source(stream);

	return trigger != NULL ? table_times_allowed(table, trigger) : ALL_TIME;
}

/* Stops at one more than "most". A foreign table is taken to have that many. */
static int64
count_rows(const List *tables, int64 most)
{
	int64 count = 0;
	ListCell *lc;

	foreach(lc, tables)
	{
		Relation table;
		TupleTableSlot *row;
		TableScanDesc scan;

		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE)
			return most + 1;

		/* Only a query sees its compressed rows. */
		if (managed_is_hypertable(lfirst_oid(lc)))
			return hypertable_count_rows(lfirst_oid(lc), most + 1);
		table = table_open(lfirst_oid(lc), AccessShareLock);
		row = table_slot_create(table, NULL);
		scan = table_beginscan(table, GetActiveSnapshot(), 0, NULL);
		for (; count <= most && table_scan_getnextslot(scan, ForwardScanDirection, row); count++)
			CHECK_FOR_INTERRUPTS();
		table_endscan(scan);
		ExecDropSingleTupleTableSlot(row);
		table_close(table, NoLock);
	}
	return count;
}

static bool
count_group(const GroupHeader *header, void *context)
{
	Waiting *waiting = context;
	int64 rows = 0;

	if (header->kind == GROUP_INSERTED || header->kind == GROUP_ADDED)
		rows = header->rows;
	else if (header->kind == GROUP_DELETED || header->kind == GROUP_REMOVED)
		rows = -header->rows;
	waiting->all += rows;
	waiting->after += header->arrival > waiting->moment ? rows : 0;
	return false;
}

static Waiting
count_waiting(const Stream *stream, TimestampTz moment)
{
	Inbox *inbox = inbox_open(stream, false);
	Waiting waiting = {moment};

	inbox_read(inbox, NULL, count_group, &waiting);
	inbox_close(inbox, false);
	return waiting;
}

/* "losses" is a list of GroupHeaders. */
static List *
add_loss(List *losses, TimestampTz moment, Span span)
{
	GroupHeader *loss = palloc(sizeof(GroupHeader));

	*loss = (GroupHeader){.kind = GROUP_PURGED_SPAN, .arrival = moment, .span = span};
	return lappend(losses, loss);
}

/* Have some tables none of the rows that the stream has read? If so, says when they lost them. */
static bool
were_emptied(const List *tables, Waiting waiting, TimestampTz *moment)
{
	int64 most = Max(waiting.after, waiting.all);
	int64 count = count_rows(tables, most);

	/* If they have just the rows that wait, those came later. */
	*moment = count == waiting.all && count > waiting.after ? BEFORE_ALL_GROUPS : waiting.moment;
	return count <= most;
}

/* Has the source exactly the rows that the stream knows of? No backfill counts those of a joined table. */
static bool
is_complete(const Step *step, const List *tables, Waiting waiting)
{
	const Progress *progress = step->input->progress;
	int64 known =
		progress->rows_read - progress->rows_purged - progress->rows_deleted + waiting.all;

	return step->definition->joined_to == NULL && count_rows(tables, known) == known;
}

/* The rows that wait may be those of logged partitions, and then the unlogged ones only seem emptied. */
static List *
find_lost_in_crash(const Step *step)
{
	Waiting waiting = count_waiting(step->stream, server_started_at());
	List *unlogged = source_tables(step->stream, true);
	List *losses = NIL;
	TimestampTz moment;
	ListCell *lc;

	if (!were_emptied(unlogged, waiting, &moment) ||
		is_complete(step, source_tables(step->stream, false), waiting))
		return NIL;
	foreach(lc, unlogged)
		losses = add_loss(losses, moment, times_of_table(step->stream, lfirst_oid(lc)));
	return losses;
}

/* It is empty as a rule, and has no bounds: to suspect it would freeze all after most restores. */
static bool
is_default_partition(Oid table)
{
	return get_rel_relispartition(table) &&
		   get_default_partition_oid(get_partition_parent(table, true)) == table;
}

/* A dump may also have left out only some partitions. */
static List *
find_lost_in_restore(const Step *step)
{
	Waiting waiting = count_waiting(step->stream, step->progress->taken_over_at);
	List *tables = source_tables(step->stream, false);
	Span read = statements_times_read(step).usual;
	List *losses = NIL;
	TimestampTz moment;
	ListCell *lc;

	if (were_emptied(tables, waiting, &moment))
		return add_loss(NIL, moment, ALL_TIME);
	foreach(lc, tables)
	{
		Span span = times_of_table(step->stream, lfirst_oid(lc));

		if (span_overlaps(span, read) && !is_default_partition(lfirst_oid(lc)) &&
			count_rows(list_make1_oid(lfirst_oid(lc)), 0) == 0)
			losses = add_loss(losses, waiting.moment, span);
	}
	return losses != NIL && is_complete(step, tables, waiting) ? NIL : losses;
}

static List *
find_lost_before_update(const Step *step)
{
	TimestampTz moment = step->progress->taken_over_at;

	/* Upstream knows what "retain" has taken, and its other deletions are no purges. */
	if (step->input->upstream != NULL)
		return add_loss(NIL, moment,
						(Span){TIME_MIN, step->input->upstream->progress.deleted_until});
	if (is_complete(step, source_tables(step->stream, false), count_waiting(step->stream, moment)))
		return NIL;
	return add_loss(NIL, moment, ALL_TIME);
}

/* A restore that is still running has yet to load some rows. */
static bool
is_taken_over(const Progress *progress)
{
	return !progress->purges_known ||
		   (progress->taken_over_at != DT_NOBEGIN && !restore_is_running());
}

/* Has the server started since the last pass, and could that have cost rows? */
static bool
may_have_crashed(const Stream *stream)
{
	return stream->progress.last_pass_at < server_started_at() && has_unlogged_table(stream);
}

/* Before its backfill, or if it cannot be computed again, a stream has nothing to freeze. */
static bool
must_look(const Execution *execution)
{
	const Stream *stream = execution->stream;

	if (!stream->progress.backfilled || execution->definition->timing != TIMING_EVENT)
		return false;
	foreach_source(side, stream)
	{
		if (may_have_crashed(side))
			return true;
	}
	return is_taken_over(&stream->progress);
}

static List *
find_losses(const Step *step)
{
	List *losses = NIL;

	if (!step->progress->purges_known)
		losses = find_lost_before_update(step);
	else if (is_taken_over(step->progress))
		losses = find_lost_in_restore(step);
	if (may_have_crashed(step->stream))
		losses = list_concat(losses, find_lost_in_crash(step));
	return losses;
}

static void
write_loss(const Stream *stream, GroupHeader *loss)
{
	RowGroup group;

	loss->transaction = row_group_new_transaction();
	row_group_begin(&group, loss);
	group.header.arrival = Max(loss->arrival, BEFORE_ALL_GROUPS);
	inbox_write(stream->parts[PART_INBOX], &group);
}

static void
follow_chunks(Execution *execution)
{
	bool any = false;
	Step *step;
	ListCell *lc;

	foreach(lc, execution->definition->timing == TIMING_EVENT
					? stream_source_tables(execution->stream)
					: NIL)
		any |= managed_is_hypertable(lfirst_oid(lc));
	if (!any)
		return;
	step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	foreach_input(step)
	{
		foreach(lc, hypertable_find_changes(step))
			write_loss(step->stream, lfirst(lc));
	}
	step_end(step);
}

/* Call this at the start of a pass, which then reads the losses from its inboxes. */
void
losses_record(Execution *execution)
{
	Progress *progress = &execution->stream->progress;
	bool is_settled = is_taken_over(progress);

	follow_chunks(execution);
	if (must_look(execution))
	{
		Step *step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
		ListCell *lc;

		foreach_input(step)
		{
			foreach(lc, find_losses(step))
				write_loss(step->stream, lfirst(lc));
		}
		step_end(step);
		execution->active = true;
	}
	if (!progress->purges_known)
	{
		catalog_distrust_times_read(progress);
		PushActiveSnapshot(GetLatestSnapshot());
		progress->forgotten_until = retain_horizon(execution->stream);
		PopActiveSnapshot();
	}
	if (is_settled)
	{
		progress->purges_known = true;
		progress->taken_over_at = DT_NOBEGIN;
		execution->active = true;
	}
}

/* For a new query. A table that it adds has rows that never come through the inbox, and may be lost too. */
void
losses_count_added_sources(Execution *execution)
{
	Step *step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);

	foreach_branch(step)
	{
		Progress *progress = stream_source_progress(execution->stream, step->definition->number);

		if (step->definition->number > 0 && progress->rows_read == 0)
			progress->rows_read = count_rows(source_tables(step->stream, false), PG_INT64_MAX / 2) -
								  count_waiting(step->stream, DT_NOBEGIN).all +
								  progress->rows_purged + progress->rows_deleted;
	}
	step_end(step);
}

/* For work that only reads: the GroupHeaders that the next pass will record, within the times read. */
List *
losses_foresee(const Step *step)
{
	List *losses = must_look(step->execution) ? find_losses(step) : NIL;
	ListCell *lc;

	foreach(lc, step->definition->timing == TIMING_EVENT ? hypertable_find_changes(step) : NIL)
	{
		if (((GroupHeader *) lfirst(lc))->kind == GROUP_PURGED_SPAN)
			losses = lappend(losses, lfirst(lc));
	}
	foreach(lc, losses)
	{
		GroupHeader *loss = lfirst(lc);

		loss->span = span_intersection(loss->span, statements_times_read(step).usual);
	}
	return losses;
}
