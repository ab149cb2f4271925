/*
 * table_times.c
 *		Finds the times that a table has rows for, before it is truncated, dropped or detached.
 *
 * A purge freezes the windows at those times, so they should be few. But these commands are chosen
 * for their speed, and so a large table is never read. It goes by its partition bounds. So does one
 * that cannot be read, as these commands are also the way to be rid of a damaged table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_partitioned_table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "stream/capture/table_times.h"
#include "support/guard.h"
#include "support/managed.h"

#define LARGE_TABLE_PAGES (64 * 1024 * 1024 / BLCKSZ)

/* Partitions may number a column differently. */
typedef struct TimeColumn
{
	const char *name; /* NULL if the time is no plain column */
	TimeType type;
} TimeColumn;

typedef struct TimeSearch
{
	Oid table;
	TimeColumn time;
	Span span;
} TimeSearch;

/* Is the first partition key the time, in its usual order? */
static bool
is_partitioned_by_time(Oid table, TimeColumn time)
{
	HeapTuple tuple = SearchSysCache1(PARTRELID, ObjectIdGetDatum(table));
	const oidvector *classes;
	bool isnull;
	bool found;

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for the partition key of relation %u", table);
	classes = (oidvector *) DatumGetPointer(
		SysCacheGetAttr(PARTRELID, tuple, Anum_pg_partitioned_table_partclass, &isnull));
	found = classes->values[0] < FirstNormalObjectId &&
			((Form_pg_partitioned_table) GETSTRUCT(tuple))->partattrs.values[0] ==
				get_attnum(table, time.name);
	ReleaseSysCache(tuple);
	return found;
}

static PartitionBoundSpec *
read_bound(Oid partition)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partition));
	bool isnull = true;
	Datum tree = tuple != NULL ? SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull)
							   : (Datum) 0;
	PartitionBoundSpec *bound;

	if (isnull)
		elog(ERROR, "partition %u has no bound", partition);
	bound = stringToNode(TextDatumGetCString(tree));
	ReleaseSysCache(tuple);
	return bound;
}

/* Returns false for NULL, an infinite time, MINVALUE and MAXVALUE. */
static bool
read_time(const Node *node, TimeType type, int64 *time)
{
	const Const *value = (const Const *) (IsA(node, PartitionRangeDatum)
											  ? ((const PartitionRangeDatum *) node)->value
											  : node);

	return value != NULL && !value->constisnull && time_from_datum(type, value->constvalue, time);
}

static Span
span_of_bound(const PartitionBoundSpec *bound, TimeType type)
{
	Span span = bound->listdatums != NIL ? EMPTY_SPAN : ALL_TIME;
	int64 time;
	ListCell *lc;

	foreach(lc, bound->listdatums)
	{
		if (read_time(lfirst(lc), type, &time))
			span = span_union(span, span_of_instant(time));
	}
	if (bound->lowerdatums != NIL && read_time(linitial(bound->lowerdatums), type, &time))
		span.since = time;

	/* With more keys, the upper bound's own time may have rows. */
	if (bound->upperdatums != NIL && read_time(linitial(bound->upperdatums), type, &time))
		span.until = list_length(bound->upperdatums) == 1 ||
							 lsecond_node(PartitionRangeDatum, bound->upperdatums)->kind ==
								 PARTITION_RANGE_DATUM_MINVALUE
						 ? time
						 : span_of_instant(time).until;
	return span;
}

/* What one condition of a CHECK allows, if it is "time >= constant" or "time < constant". */
static Span
span_of_condition(const Node *condition, AttrNumber column, TimeType type)
{
	const OpExpr *comparison = (const OpExpr *) condition;
	const Var *left;
	const Const *right;
	TimeType own_type;
	int64 bound;

	if (!IsA(condition, OpExpr) || comparison->opno >= FirstNormalObjectId ||
		list_length(comparison->args) != 2)
		return ALL_TIME;
	left = (Var *) strip_implicit_coercions(linitial(comparison->args));
	right = lsecond(comparison->args);
	if (!IsA(left, Var) || left->varattno != column || !IsA(right, Const) ||
		!time_type_lookup(right->consttype, &own_type) ||
		(own_type != type && !time_is_integer(type)) ||
		!read_time((Node *) right, own_type, &bound))
		return ALL_TIME;
	if (strcmp(get_opname(comparison->opno), ">=") == 0)
		return (Span){bound, TIME_MAX};
	return strcmp(get_opname(comparison->opno), "<") == 0 ? (Span){TIME_MIN, bound} : ALL_TIME;
}

/* A chunk's bounds are constraints. Unlike TimescaleDB's catalog, those are the same in all its versions. */
static Span
span_of_chunk(Oid chunk, TimeColumn time)
{
	Relation table = table_open(chunk, AccessShareLock);
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	Span span = ALL_TIME;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		const ConstrCheck *check = &constraints->check[i];
		ListCell *lc;

		foreach(lc, check->ccvalid ? make_ands_implicit(stringToNode(check->ccbin)) : NIL)
			span = span_intersection(
				span, span_of_condition(lfirst(lc), get_attnum(chunk, time.name), time.type));
	}
	table_close(table, AccessShareLock);
	return span;
}

/* What the bounds at all levels below the source allow. */
static Span
span_of_partition(Oid table, Oid source, TimeColumn time)
{
	Span span = ALL_TIME;

	if (time.name != NULL && table != source && !get_rel_relispartition(table))
		return span_of_chunk(table, time);
	while (time.name != NULL && table != source)
	{
		Oid parent = get_partition_parent(table, true);

		if (is_partitioned_by_time(parent, time))
			span = span_intersection(span, span_of_bound(read_bound(table), time.type));
		table = parent;
	}
	return span;
}

/* Without a time column, only finds out whether there is a row, and then gives ALL_TIME. */
static Span
span_of_rows(Relation table, TimeColumn time)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan_strat(table, snapshot, 0, NULL, true, false);
	TupleTableSlot *row = table_slot_create(table, NULL);
	int column = time.name != NULL ? get_attnum(RelationGetRelid(table), time.name) : 0;
	Span span = EMPTY_SPAN;

	while (!span_contains(span, ALL_TIME) &&
		   table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		bool isnull = true;
		Datum value = column > 0 ? slot_getattr(row, column, &isnull) : (Datum) 0;
		int64 instant;

		CHECK_FOR_INTERRUPTS();
		if (column <= 0)
			span = ALL_TIME;
		else if (!isnull && time_from_datum(time.type, value, &instant))
			span = span_union(span, span_of_instant(instant));
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	return span;
}

static void
narrow_to_rows(void *argument)
{
	TimeSearch *search = argument;
	Relation table = table_open(search->table, NoLock);

	if (RelationGetNumberOfBlocks(table) <= LARGE_TABLE_PAGES)
		search->span = span_intersection(search->span, span_of_rows(table, search->time));
	table_close(table, NoLock);
}

/* A bad page, or a file that is missing or cannot be read. */
static bool
is_damage(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return category == ERRCODE_INTERNAL_ERROR || category == ERRCODE_SYSTEM_ERROR;
}

static TimeColumn
time_column(const CaptureTrigger *on_source)
{
	TimeColumn time = {0};

	if (on_source->time != NULL &&
		time_type_lookup(getBaseType(on_source->time->vartype), &time.type))
		time.name = get_attname(on_source->table, on_source->time->varattno, false);
	return time;
}

/* The times that a table may have had rows for. The arguments are as for table_times_find. */
Span
table_times_allowed(Oid table, const CaptureTrigger *on_source)
{
	return span_of_partition(table, on_source->table, time_column(on_source));
}

/* For the stream that has this insert trigger on its source. Only a foreign table need not be locked. */
Span
table_times_find(Oid table, const CaptureTrigger *on_source)
{
	TimeSearch search = {table, time_column(on_source)};
	ErrorData *error;

	search.span = span_of_partition(table, on_source->table, search.time);

	/* A scan would not see a chunk's compressed rows. */
	if (get_rel_relkind(table) != RELKIND_RELATION || OidIsValid(managed_hypertable_of(table)))
		return search.span;
	if (managed_is_hypertable(table))
		return managed_is_migrating(table) || find_inheritance_children(table, NoLock) == NIL
				   ? EMPTY_SPAN
				   : ALL_TIME;

	/* If both bounds are known, or the whole source goes, it only matters whether it is empty. */
	if (table == on_source->table || span_length(search.span) != TIME_MAX)
		search.time.name = NULL;
	error = guard_look(narrow_to_rows, &search);
	if (error != NULL && !is_damage(error))
		ReThrowError(error);
	return search.span;
}
