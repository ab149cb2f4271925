/*
 * whole_table.c
 *		Captures TRUNCATE, and partitions that are dropped, detached or attached.
 *
 * Rows that go in these ways are purged (rule 14), and the inbox gets only their span of time. The
 * rows of a partition that is attached are captured like inserted ones.
 *
 * A transaction may detach a partition only to attach it again, with other bounds or fewer rows.
 * That is no purge. So the span is taken back, and what has changed in between is captured.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/capture/buffer.h"
#include "stream/capture/inbox_write.h"
#include "stream/capture/table_times.h"
#include "stream/capture/whole_table.h"
#include "support/managed.h"

/* What one stream loses with one table. It lasts until the transaction ends. */
typedef struct TablePurge
{
	Oid address;
	Oid table;
	Span span;
	RowGroup written;
} TablePurge;

/* The TablePurges of the tables that this transaction has detached. In TopTransactionContext. */
static List *detached;
static MemoryContextCallback end_of_transaction;

/* The insert triggers of the streams that follow changes to this table, or to one above it. */
static List *
followers_from(Oid table)
{
	Oid hypertable = managed_hypertable_of(table);
	List *followers = NIL;
	ListCell *lc;

	foreach(lc, trigger_list(OidIsValid(hypertable) ? hypertable : table))
	{
		CaptureTrigger *trigger = lfirst(lc);

		if (trigger->follows_changes && !trigger->is_clone)
			followers = lappend(followers, trigger);
	}
	if (!get_rel_relispartition(table))
		return followers;
	return list_concat(followers, followers_from(get_partition_parent(table, true)));
}

static List *
leaves_of(Oid table, LOCKMODE mode)
{
	List *tables = find_all_inheritors(table, mode, NULL);
	ListCell *lc;

	foreach(lc, tables)
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_PARTITIONED_TABLE)
			tables = foreach_delete_current(tables, lc);
	}
	return tables;
}

static List *
foresee_purges(Oid table, const List *followers)
{
	List *purges = NIL;
	ListCell *lc;

	foreach(lc, followers)
	{
		const CaptureTrigger *trigger = lfirst(lc);
		TablePurge *purge = MemoryContextAlloc(TopTransactionContext, sizeof(TablePurge));

		*purge = (TablePurge){trigger->address, table, table_times_find(table, trigger)};
		if (!span_is_empty(purge->span))
			purges = lappend(purges, purge);
	}
	return purges;
}

/* Before a table loses all its rows. The result is for whole_table_purge. */
List *
whole_table_foresee_purges(Oid table)
{
	char kind = get_rel_relkind(table);

	if (kind != RELKIND_RELATION && kind != RELKIND_FOREIGN_TABLE)
		return NIL;
	return foresee_purges(table, followers_from(table));
}

/* The streams may have been dropped since. */
void
whole_table_purge(const List *purges)
{
	ListCell *lc;

	foreach(lc, purges)
	{
		TablePurge *purge = lfirst(lc);
		const Stream *stream = sources_find_addressed(purge->address);

		if (stream != NULL)
			purge->written =
				capture_span_like(stream, &(GroupHeader){.kind = GROUP_PURGED_SPAN,
														 .transaction = capture_transaction(),
														 .span = purge->span});
	}
}

/* Can a snapshot still read the table as it was earlier in this transaction? */
static bool
has_history(Oid table)
{
	Relation relation = table_open(table, NoLock);
	bool found = relation->rd_rel->relkind == RELKIND_RELATION && !compat_has_new_storage(relation);

	table_close(relation, NoLock);
	return found;
}

static void
forget_detached(void *argument)
{
	detached = NIL;
}

static void
remember_detached(TablePurge *purge)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (detached == NIL)
	{
		end_of_transaction.func = forget_detached;
		MemoryContextRegisterResetCallback(TopTransactionContext, &end_of_transaction);
	}
	detached = lcons(purge, detached);
	MemoryContextSwitchTo(caller);
}

/* While the catalog still shows it as a partition. */
void
whole_table_detach(Oid partition)
{
	List *followers = followers_from(get_partition_parent(partition, true));
	List *purges = NIL;
	ListCell *lc;

	foreach(lc, followers != NIL ? leaves_of(partition, AccessShareLock) : NIL)
		purges = list_concat(purges, foresee_purges(lfirst_oid(lc), followers));
	whole_table_purge(purges);
	foreach(lc, purges)
	{
		TablePurge *purge = lfirst(lc);

		if (ItemPointerIsValid(&purge->written.place) && has_history(purge->table))
			remember_detached(purge);
	}
}

/* If this transaction's purge can be taken back, does so and returns its command. */
static CommandId
retract_purge(const Stream *stream, Oid table)
{
	ListCell *lc;

	foreach(lc, has_history(table) ? detached : NIL)
	{
		TablePurge *purge = lfirst(lc);

		if (stream_has_address(stream, purge->address) && purge->table == table)
			return inbox_retract(stream->parts[PART_INBOX], &purge->written.place,
								 purge->written.header.arrival)
					   ? purge->written.command
					   : InvalidCommandId;
	}
	return InvalidCommandId;
}

/* Captures the rows of a trigger's table that one snapshot sees, unless another, if any, does too. */
static void
capture_rows(const Stream *stream, const CaptureTrigger *trigger, GroupKind kind, Snapshot seen,
			 Snapshot unless)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing attach", ALLOCSET_DEFAULT_SIZES);
	GroupHeader header = {
		.kind = kind, .transaction = capture_transaction(), .is_attached = kind == GROUP_INSERTED};
	Relation table = table_open(trigger->table, AccessShareLock);
	TableScanDesc scan = table_beginscan_strat(table, seen, 0, NULL, true, false);
	TupleTableSlot *row = table_slot_create(table, NULL);
	TupleTableSlot *again = table_slot_create(table, NULL);
	CaptureSite *site = NULL;
	Oid types[FUNC_MAX_ARGS];
	ListCell *lc;

	foreach(lc, trigger->columns)
		types[foreach_current_index(lc)] = lfirst_node(Var, lc)->vartype;
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		NullableDatum values[FUNC_MAX_ARGS];
		MemoryContext caller;

		CHECK_FOR_INTERRUPTS();
		if (unless != NULL && table_tuple_fetch_row_version(table, &row->tts_tid, unless, again))
			continue;
		if (site == NULL)
			site = capture_site(stream->parts[PART_RESULT], stream->parts[PART_INBOX], types,
								list_length(trigger->columns));
		foreach(lc, trigger->columns)
		{
			NullableDatum *value = &values[foreach_current_index(lc)];

			value->value = slot_getattr(row, lfirst_node(Var, lc)->varattno, &value->isnull);
		}
		caller = MemoryContextSwitchTo(garbage);
		(void) capture_row_like(site, &header, values);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	ExecDropSingleTupleTableSlot(again);
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	table_close(table, NoLock);
	MemoryContextDelete(garbage);
}

/* No other transaction can have changed the table since that command, as it is locked. */
static Snapshot
snapshot_before(CommandId command)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	snapshot->curcid = command;
	return snapshot;
}

static void
attach_leaf(const Stream *stream, const CaptureTrigger *trigger)
{
	Snapshot now = RegisterSnapshot(GetLatestSnapshot());
	CommandId left_at = retract_purge(stream, trigger->table);

	if (left_at != InvalidCommandId)
	{
		Snapshot before = snapshot_before(left_at);

		capture_rows(stream, trigger, GROUP_REMOVED, before, now);
		capture_rows(stream, trigger, GROUP_ADDED, now, before);
		UnregisterSnapshot(before);
	}
	else
		capture_rows(stream, trigger, GROUP_INSERTED, now, NULL);
	UnregisterSnapshot(now);
}

/* Once it has its triggers. The server does not read a foreign table to attach it, nor do we. */
void
whole_table_attach(Oid partition)
{
	ListCell *lc;

	foreach(lc, followers_from(get_partition_parent(partition, true)))
	{
		const CaptureTrigger *on_source = lfirst(lc);
		const Stream *stream = sources_find_addressed(on_source->address);
		ListCell *leaf;

		foreach(leaf, stream != NULL ? leaves_of(partition, AccessShareLock) : NIL)
		{
			const CaptureTrigger *trigger =
				trigger_find(lfirst_oid(leaf), on_source->address, CAPTURE_INSERT);

			if (trigger == NULL || trigger->enabled == TRIGGER_DISABLED)
				continue;
			if (get_rel_relkind(trigger->table) == RELKIND_FOREIGN_TABLE)
				capture_span(stream, GROUP_TOUCHED_SPAN,
							 table_times_find(trigger->table, on_source));
			else
				attach_leaf(stream, trigger);
		}
	}
}
