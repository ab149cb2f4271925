/*
 * source_scan.c
 *		What a backfill and a recomputation need in order to read the source.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/state/sealed_rows.h"
#include "stream/step/source_scan.h"
#include "support/managed.h"

/* How long to look for a moment at which no one is writing to a foreign partition. */
#define QUIET_MOMENT_TRIES 2000
#define QUIET_MOMENT_PAUSE_US 1000

/* It never queues for a lock, as writers would queue behind it. */
static void
lock_out_writers(const List *tables)
{
	for (int tries = 0; tries < QUIET_MOMENT_TRIES; tries++)
	{
		int locked = 0;

		while (locked < list_length(tables) &&
			   ConditionalLockRelationOid(list_nth_oid(tables, locked), ShareLock))
			locked++;
		if (locked == list_length(tables))
			return;
		while (locked > 0)
			UnlockRelationOid(list_nth_oid(tables, --locked), ShareLock);
		CHECK_FOR_INTERRUPTS();
		pg_usleep(QUIET_MOMENT_PAUSE_US);
	}
	ereport(
		ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
		errmsg(
			"could not read the foreign partitions of a stream's source, as they are being written to"),
		errhint("Try again when the transactions that write to them have ended."));
}

/* It is read through the source, on which the stream's owner has the right to. */
static char *
partition_condition(Oid partition)
{
	Expr *bounds = get_partition_qual_relid(partition);
	Identity caller;
	char *sql;

	if (bounds == NULL)
		return "true";

	/* For the reason, see sql_literal. */
	caller = sql_become(GetUserId());
	sql_set("DateStyle", "ISO");
	sql =
		deparse_expression((Node *) bounds, deparse_context_for("source", partition), false, false);
	sql_return_to(caller);
	return sql;
}

/* Locks a source and its partitions, and returns the foreign ones. */
static List *
lock_source(Oid source)
{
	List *foreign = NIL;
	ListCell *lc;

	foreach(lc, find_all_inheritors(source, AccessShareLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE)
			foreign = lappend_oid(foreign, lfirst_oid(lc));
	}
	return foreign;
}

static List *
lock_sources(const Stream *stream)
{
	List *foreign = NIL;
	ListCell *lc;

	foreach(lc, stream_source_tables(stream))
		foreign = list_concat_unique_oid(foreign, lock_source(lfirst_oid(lc)));
	return foreign;
}

static void
begin_foreign_reads(Oid source)
{
	ListCell *lc;

	foreach(lc, lock_source(source))
		sql_run(
			"SELECT FROM %s WHERE tableoid OPERATOR(pg_catalog.=) %u::pg_catalog.oid AND %s LIMIT 1",
			sql_relation_name(source), lfirst_oid(lc), partition_condition(lfirst_oid(lc)));
}

/*
 * A new snapshot, under which each row is either in both the source and the inbox, or in neither.
 * The caller must register it at once.
 *
 * A foreign server takes its own snapshot, at the first read. So that no writer commits in between,
 * writers of foreign partitions are held up for as long as it takes to read a row of each.
 */
Snapshot
source_scan_snapshot(const Stream *stream)
{
	List *foreign = lock_sources(stream);
	Snapshot snapshot;
	ListCell *lc;

	lock_out_writers(foreign);
	foreach(lc, foreign != NIL ? stream_source_tables(stream) : NIL)
		begin_foreign_reads(lfirst_oid(lc));
	snapshot = GetLatestSnapshot();
	foreach(lc, foreign)
		UnlockRelationOid(lfirst_oid(lc), ShareLock);
	return snapshot;
}

/*
 * For a pass that finds only after taking its snapshot that it must read the source. Most do not, and
 * stand in no DDL's way. The execution notices a table that was rewritten in between, but a foreign
 * partition can only be read under a snapshot from source_scan_snapshot.
 */
void
source_scan_lock_late(Execution *execution)
{
	if (lock_sources(execution->stream) == NIL || execution->locks_source)
		return;
	execution->missed_source = true;
	ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg_internal("the foreign partitions were not ready to be read"));
}

/* The OIDs of all that a snapshot sees below a table. One that is being detached is left out. */
static List *
partitions_seen(Oid table, Snapshot snapshot)
{
	Relation inherits = table_open(InheritsRelationId, AccessShareLock);
	List *found = list_make1_oid(table);
	ListCell *lc;

	foreach(lc, found)
	{
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple tuple;

		ScanKeyInit(&key, Anum_pg_inherits_inhparent, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(lfirst_oid(lc)));
		scan = systable_beginscan(inherits, InheritsParentIndexId, true, snapshot, 1, &key);
		while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		{
			if (!((Form_pg_inherits) GETSTRUCT(tuple))->inhdetachpending)
				found = lappend_oid(found, ((Form_pg_inherits) GETSTRUCT(tuple))->inhrelid);
		}
		systable_endscan(scan);
	}
	table_close(inherits, AccessShareLock);
	list_sort(found, list_oid_cmp);
	return found;
}

static bool
has_same_partitions(Oid source, Snapshot snapshot)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	bool same = equal(partitions_seen(source, snapshot), partitions_seen(source, latest));

	UnregisterSnapshot(latest);
	return same;
}

/* New chunks do no harm. But the pass looked for lost ones before it took this snapshot. */
static bool
has_same_chunks(Stream *stream, Snapshot snapshot)
{
	const Progress *progress = stream_source_progress(stream, stream->source);
	List *seen = partitions_seen(stream->parts[PART_SOURCE], snapshot);
	int found = 0;
	ListCell *lc;

	foreach(lc, seen)
		found += found < progress->nchunks && progress->chunks[found].table == lfirst_oid(lc);
	return (found == progress->nchunks || stream->progress.taken_over_at != DT_NOBEGIN) &&
		   !managed_chunks_have_changed(stream->parts[PART_SOURCE], snapshot);
}

/*
 * Call this after reading the source under a snapshot. A query reads the partitions that there are now,
 * while the inbox tells of one that came or went only to later snapshots. No lock of ours stops ATTACH.
 */
void
source_scan_check_partitions(Execution *execution, Snapshot snapshot)
{
	Oid source = execution->stream->parts[PART_SOURCE];

	if (managed_is_hypertable(source) ? has_same_chunks(execution->stream, snapshot)
									  : get_rel_relkind(source) != RELKIND_PARTITIONED_TABLE ||
											has_same_partitions(source, snapshot))
		return;

	/* A chunk that is locked before the snapshot is taken cannot change in that way. */
	execution->missed_source = managed_is_hypertable(source);
	execution->missed_rows = true;
	ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
			errmsg("the partitions of %s changed while stream %s was reading them",
				   sql_relation_name(source), stream_name(execution->stream)),
			errhint("Retry the transaction."));
}

/* A FROM clause for the source's rows, with a WHERE. Of another stream's, only sealed ones count. */
char *
source_scan_from(const Definition *definition, const Stream *upstream)
{
	if (upstream != NULL)
		return result_rows(upstream, true);
	return psprintf("%s WHERE true", sql_own_rows(definition->source.relid));
}

/* Strips the casts that leave a time as it is: from a domain, a shorter integer or a date. */
static Node *
without_widening(Node *time)
{
	Oid function = time != NULL && IsA(time, FuncExpr) ? ((FuncExpr *) time)->funcid : InvalidOid;

	if (time != NULL && IsA(time, RelabelType))
		return without_widening((Node *) ((RelabelType *) time)->arg);
	if (function == F_INT8_INT4 || function == F_INT8_INT2 || function == F_INT4_INT2 ||
		function == F_TIMESTAMP_DATE)
		return without_widening(linitial(((FuncExpr *) time)->args));
	return time;
}

/*
 * SQL for an expression of the query, if it is a column of the source, or else NULL. No other is put in
 * a scan's condition, as it might fail on some row.
 */
char *
source_scan_column(const Definition *definition, Expr *expression)
{
	const Var *column = (Var *) source_resolve(definition, expression);

	if (column == NULL || !IsA(column, Var))
		return NULL;
	return pstrdup(
		quote_identifier(get_attname(definition->source.relid, column->varattno, false)));
}

/* The column that a time is, or else InvalidAttrNumber. "bound" is lower(), upper() or none. */
static AttrNumber
column_of_time(Node *time, Oid *bound)
{
	Oid function = time != NULL && IsA(time, FuncExpr) ? ((FuncExpr *) time)->funcid : InvalidOid;

	*bound = function == F_LOWER_ANYRANGE || function == F_UPPER_ANYRANGE ? function : InvalidOid;
	if (OidIsValid(*bound))
		time = linitial(((FuncExpr *) time)->args);
	return time != NULL && IsA(time, Var) ? ((Var *) time)->varattno : InvalidAttrNumber;
}

static Node *
own_time(const Definition *definition)
{
	if (definition->timing != TIMING_EVENT)
		return NULL;
	return without_widening((Node *) source_time(definition));
}

static char *
time_column_name(const Definition *definition, Oid *bound)
{
	AttrNumber column = column_of_time(own_time(definition), bound);

	return column > 0 ? get_attname(definition->source.relid, column, false) : NULL;
}

/* The source's column that is the query's time, or InvalidAttrNumber. */
AttrNumber
source_scan_time_column(const Definition *definition)
{
	Oid bound;
	char *name = time_column_name(definition, &bound);

	return name != NULL && !OidIsValid(bound) ? get_attnum(definition->source.relid, name)
											  : InvalidAttrNumber;
}

/* As source_scan_column, for the query's time, which may also be a bound of a column. */
char *
source_scan_time(const Definition *definition)
{
	Oid bound;
	char *name = time_column_name(definition, &bound);

	if (name == NULL)
		return NULL;
	if (OidIsValid(bound))
		return psprintf("pg_catalog.%s(%s)", get_func_name(bound), quote_identifier(name));
	return psprintf("(%s)", quote_identifier(name));
}

/* The names of the source's columns that are keys of the query. */
static List *
key_column_names(const Definition *definition)
{
	List *names = NIL;
	ListCell *lc;

	foreach(lc, definition->spec->keys)
	{
		const Var *column = (Var *) source_resolve(definition, lfirst(lc));

		if (column != NULL && IsA(column, Var) && column->varattno > 0)
			names = lappend(
				names, makeString(get_attname(definition->source.relid, column->varattno, false)));
	}
	return names;
}

static bool
may_read_column(Oid table, AttrNumber column)
{
	return pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck(table, column, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/*
 * An ORDER BY clause, or "". Ties go by arrival, which the source does not record, and an UPDATE moves a
 * row within the table. An integer in the primary key is the best witness. A random key is none.
 */
char *
source_scan_order(const Definition *definition)
{
	Oid source = definition->source.relid;
	char *order = "";
	Bitmapset *key;
	Oid constraint;

	if (!spec_needs_arrival_order(definition->spec))
		return order;
	key = get_primary_key_attnos(source, true, &constraint);
	for (int member = -1; (member = bms_next_member(key, member)) >= 0;)
	{
		AttrNumber column = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);
		char *name = get_attname(source, column, false);
		TimeType type;

		if (time_type_lookup(getBaseType(get_atttype(source, column)), &type) &&
			time_is_integer(type) && may_read_column(source, column) &&
			!list_member(key_column_names(definition), makeString(name)) &&
			column != source_scan_time_column(definition))
			order = psprintf("%s%s %s", order, order[0] == '\0' ? " ORDER BY" : ",",
							 quote_identifier(name));
	}
	return order;
}

/* What a scan looks for. Columns go by name, as a partition may number them in its own way. */
typedef struct Sought
{
	const char *time;
	Oid bound;
	List *keys;
	bool in_order;
} Sought;

/* Does an index have the time, with nothing but keys before it? */
static bool
index_serves(Relation index, const Sought *sought)
{
	const FormData_pg_index *form = index->rd_index;
	bool is_brin = index->rd_rel->relam == BRIN_AM_OID;

	if (!form->indisvalid || RelationGetIndexPredicate(index) != NIL ||
		(index->rd_rel->relam != BTREE_AM_OID && (!is_brin || sought->in_order)))
		return false;
	for (int i = 0; i < form->indnkeyatts; i++)
	{
		AttrNumber column = form->indkey.values[i];
		Oid bound = InvalidOid;
		char *name;

		if (column == InvalidAttrNumber)
			column = column_of_time(linitial(RelationGetIndexExpressions(index)), &bound);
		if (column <= 0)
			return false;
		name = get_attname(form->indrelid, column, false);
		if (strcmp(name, sought->time) == 0 && bound == sought->bound)
			return true;
		if (!is_brin && (OidIsValid(bound) || !list_member(sought->keys, makeString(name))))
			return false;
	}
	return false;
}

static bool
table_is_indexed(Oid relid, const Sought *sought)
{
	Relation table = table_open(relid, AccessShareLock);
	bool found = false;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);

		found |= index_serves(index, sought);
		index_close(index, AccessShareLock);
	}

	/* Each partition may have been given an index of its own. */
	if (!found && table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
	{
		List *partitions = find_inheritance_children(relid, AccessShareLock);

		found = partitions != NIL;
		foreach(lc, partitions)
			found = found && (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE ||
							  table_is_indexed(lfirst_oid(lc), sought));
	}
	table_close(table, AccessShareLock);
	return found;
}

/* Can an index find the source's rows of one key in a span of time? */
bool
source_scan_is_indexed(const Definition *definition)
{
	Sought sought = {.keys = key_column_names(definition)};

	sought.time = time_column_name(definition, &sought.bound);
	return sought.time != NULL && table_is_indexed(definition->source.relid, &sought);
}

/* Can an index give the source's rows in the order of their time? */
bool
source_scan_is_ordered(const Definition *definition)
{
	Sought sought = {.in_order = true};

	sought.time = time_column_name(definition, &sought.bound);
	return sought.time != NULL && table_is_indexed(definition->source.relid, &sought);
}

static char *
advise_index(const Definition *definition)
{
	Oid source = definition->source.relid;
	Oid bound;
	const char *time = time_column_name(definition, &bound);

	if (time == NULL || source_scan_is_indexed(definition))
		return NULL;
	time = quote_identifier(time);
	return psprintf("CREATE INDEX ON %s (%s)", sql_relation_name(source),
					OidIsValid(bound) ? psprintf("%s(%s)", get_func_name(bound), time) : time);
}

/* The CREATE INDEX that would make it so, for each branch. NULL if all have one, or none would help. */
char *
source_scan_index_advice(const Definition *definition)
{
	List *given = NIL;
	char *all = NULL;

	for (int i = 0; i < sources_count_branches(definition); i++)
	{
		char *advice = advise_index(sources_nth(definition, i));

		if (advice == NULL || list_member(given, makeString(advice)))
			continue;
		given = lappend(given, makeString(advice));
		all = all != NULL ? psprintf("%s; %s", all, advice) : advice;
	}
	return all;
}

/* SQL that is true if a time is in a span. A bound that the type cannot hold is left out. */
char *
source_scan_between(TimeType type, const char *time, Span span)
{
	char *sql = "true";

	type = time_of_bounds(type);
	if (span.since > time_least(type) && span.since < time_greatest(type))
		sql = psprintf("%s AND %s OPERATOR(pg_catalog.>=) %s", sql, time,
					   sql_literal(time_bound_type(type), Int64GetDatum(span.since)));
	if (span.until > time_least(type) && span.until < time_greatest(type))
		sql = psprintf("%s AND %s OPERATOR(pg_catalog.<) %s", sql, time,
					   sql_literal(time_bound_type(type), Int64GetDatum(span.until)));
	return sql;
}

static void
note_time(Batch *batch, void *time)
{
	*(int64 *) time = DatumGetInt64(batch->values[0]);
}

/* The time of one of the rows in a span, or "otherwise". "choice" follows ORDER BY and the time. */
static int64
find_time(const Definition *definition, const Stream *upstream, Span span, const char *choice,
		  int64 otherwise)
{
	TimeType type = time_of_bounds(definition->shape->time_type);
	Span finite = {time_least(type) + 1, time_greatest(type) - 1};
	char *time = source_scan_time(definition);
	TupleDesc desc = CreateTemplateTupleDesc(1);
	int64 found = otherwise;
	Batch *batch;

	TupleDescInitEntry(desc, 1, NULL, time_bound_type(type), -1, 0);
	batch = batch_create(desc, note_time, &found);
	batch_add_query(batch,
					psprintf("SELECT %s::%s AS \"the time\" FROM %s AND %s ORDER BY %s %s LIMIT 1",
							 time, sql_type_name(time_bound_type(type), -1, InvalidOid),
							 source_scan_from(definition, upstream),
							 source_scan_between(type, time, span_intersection(span, finite)), time,
							 choice),
					source_time_bounds(definition));
	batch_flush(batch);
	return found;
}

/* The time just after the first so many rows from "since" on. TIME_MAX if there are fewer. */
int64
source_scan_time_after(const Definition *definition, const Stream *upstream, int64 since,
					   int64 rows)
{
	return time_add(find_time(definition, upstream, (Span){since, TIME_MAX},
							  psprintf("OFFSET " INT64_FORMAT, rows - 1), TIME_MAX),
					1);
}

/* The greatest time in the source that is not after "most". TIME_MIN if there is none. */
int64
source_scan_newest(const Definition *definition, const Stream *upstream, int64 most)
{
	return find_time(definition, upstream, (Span){TIME_MIN, time_add(most, 1)}, "DESC", TIME_MIN);
}

/* Unlike time_from_datum, it takes infinite times, and dates that no timestamp can hold. */
static int64
time_of_value(TimeType type, Datum value)
{
	int64 time;
	int overflow;

	if (type == TIME_DATE)
		return date2timestamp_opt_overflow(DatumGetDateADT(value), &overflow);
	(void) time_from_datum(type, value, &time);
	return time;
}

/* TIME_MIN if the range has no such bound. */
static int64
time_of_bound(TimeType type, Oid bound, Datum value)
{
	RangeType *range = DatumGetRangeTypeP(value);
	RangeBound lower;
	RangeBound upper;
	bool is_empty;

	range_deserialize(lookup_type_cache(RangeTypeGetOid(range), TYPECACHE_RANGE_INFO), range,
					  &lower, &upper, &is_empty);
	if (bound == F_UPPER_ANYRANGE)
		return is_empty || upper.infinite ? TIME_MIN : time_of_value(type, upper.val);
	return is_empty || lower.infinite ? TIME_MIN : time_of_value(type, lower.val);
}

/* For each captured row of a batch: is its time "since" or later? The answer lasts as long as the rows. */
bool *
source_scan_find_since(const Definition *definition, const Batch *batch, int64 since)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);
	Node *time = own_time(definition);
	TimeType type = time_type_of(getBaseType(exprType(time)));
	Oid bound;
	AttrNumber attribute = column_of_time(time, &bound);
	size_t width = batch->desc->natts;
	int column = 0;
	bool *found = palloc(batch->count * sizeof(bool));

	while (list_nth_node(Var, definition->captured_vars, column)->varattno != attribute)
		column++;
	for (int row = 0; row < batch->count; row++)
	{
		Datum value = batch->values[row * width + column];

		found[row] = !batch->isnull[row * width + column] &&
					 (OidIsValid(bound) ? time_of_bound(type, bound, value)
										: time_of_value(type, value)) >= since;
	}
	MemoryContextSwitchTo(caller);
	return found;
}
