/*
 * execution.c
 *		Makes a stream ready to run, and runs work on it again when that can help.
 *
 * A subtransaction for each window would cost more than the window does, so work first runs without
 * them. If a window then raises a data error, the work is rolled back and runs again with care. It
 * also runs again if someone changed a result row under it, or rewrote a table that it read.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/step/execution.h"
#include "support/guard.h"
#include "support/nodes.h"
#include "support/rewrites.h"

/* Raise this when stored cells or chunks can no longer be read as they were written. */
#define STATE_FORMAT 1

/* How often work starts again because of what other transactions did. */
#define MAX_RESTARTS 3

typedef struct Attempt
{
	Stream stream;
	bool read_only;
	ExecutionWork work;
	void *argument;
	bool careful;
	bool locks_source;
	Oid rewritten[MAX_RESTARTS + 1]; /* the tables that earlier attempts found so */
	int nrewritten;
	Execution *execution;
	bool met_rewrite;
} Attempt;

/* The part of the layout that any stored value depends on. */
static char *
layout_of_values(void)
{
#ifdef WORDS_BIGENDIAN
	const char *byte_order = "big";
#else
	const char *byte_order = "little";
#endif

	return psprintf("%d %s %s ", STATE_FORMAT, byte_order, GetDatabaseEncodingName());
}

/* All that the stored state depends on. If it changes, the state cannot be read. */
char *
execution_layout(const Execution *execution)
{
	return psprintf("%s%s", layout_of_values(), engine_describe(execution->engine));
}

/* Can the values that it carries be read, even if its slices cannot? */
bool
execution_can_read_values(const Execution *execution)
{
	const char *stored = execution->stream->progress.layout;
	const char *own = layout_of_values();

	return stored != NULL && strncmp(stored, own, strlen(own)) == 0;
}

/* Has the stream had its first pass, and can the slices that it stored still be read? */
bool
execution_has_state(const Execution *execution)
{
	const Progress *progress = &execution->stream->progress;

	return progress->backfilled && strcmp(progress->layout, execution_layout(execution)) == 0;
}

/* Call this as the stream's owner. With "careful", each window's errors are caught. */
Execution *
execution_create(Stream *stream, bool careful)
{
	Execution *execution = palloc0(sizeof(Execution));
	Definition *definition = definition_load(stream);
	WindowSpec *spec = definition->spec;
	ListCell *lc;

	function_require_execute(castNode(FuncExpr, spec->call.item)->funcid);
	view_rights_check(definition);
	execution->stream = stream;
	execution->changed_keys.context = CurrentMemoryContext;
	execution->definition = definition;
	execution->reopened_until = execution->free_time = TIME_MIN;
	foreach(lc, stream->watermark_columns)
	{
		int column = lfirst_int(lc);

		execution->watermark_inputs = lappend_int(
			execution->watermark_inputs,
			column > 0 ? spec_input_column(spec, list_nth(definition->expressions, column - 1))
					   : column);
	}
	execution->engine =
		engine_create(definition->shape, ExecTypeFromExprList(spec->inputs),
					  list_length(spec->keys), list_length(spec->states), spec->aggregates, true);
	execution->engine->guard = careful ? guard_run : NULL;
	execution->is_cascade = definition_is_cascade(definition);
	return execution;
}

/*
 * From now on, each change to the result is noted in Execution.touched, as TOUCHED_SIGN and the stream's
 * columns. What "retain" and forget() delete is no change to the past, and is not noted.
 */
void
execution_watch_rows(Execution *execution)
{
	if (execution->touched == NULL)
		execution_watch_columns(execution, NIL);
}

/* The same, with more of the table's columns after those. They are given by place, and passed by value. */
void
execution_watch_columns(Execution *execution, List *places)
{
	TupleDesc columns = execution->definition->columns;
	TupleDesc desc = CreateTemplateTupleDesc(1 + columns->natts + list_length(places));
	Relation table = table_open(execution->stream->parts[PART_RESULT], AccessShareLock);
	AttrNumber number = 1;
	ListCell *lc;

	Assert(execution->touched == NULL);
	TupleDescInitEntry(desc, number++, TOUCHED_SIGN, INT4OID, -1, 0);
	for (int i = 0; i < columns->natts; i++)
		TupleDescCopyEntry(desc, number++, columns, (AttrNumber) (i + 1));
	foreach(lc, places)
		TupleDescCopyEntry(desc, number++, RelationGetDescr(table),
						   (AttrNumber) (lfirst_int(lc) + 1));
	table_close(table, NoLock);
	execution->touched = sink_create(NULL, desc);
	execution->watched_places = places;
}

/*
 * An update is noted twice: the old row with -1, and the new one with +1. The watched columns are taken
 * from the table's row at "stored", and are NULL without one.
 */
void
execution_touch_row(Execution *execution, int sign, Key row, Relation table, ItemPointer stored)
{
	RowSink *sink = execution->touched;
	int width = execution->definition->columns->natts;
	TupleTableSlot *slot = NULL;
	ListCell *lc;

	if (sink == NULL)
		return;
	sink->values[0] = Int32GetDatum(sign);
	memcpy(sink->values + 1, row.values, width * sizeof(Datum));
	memcpy(sink->isnull + 1, row.isnull, width * sizeof(bool));
	if (stored != NULL && execution->watched_places != NIL)
	{
		slot = table_slot_create(table, NULL);
		if (!table_tuple_fetch_row_version(table, stored, SnapshotAny, slot))
			elog(ERROR, "could not fetch a row of \"%s\"", RelationGetRelationName(table));
	}
	foreach(lc, execution->watched_places)
	{
		int column = 1 + width + foreach_current_index(lc);

		sink->isnull[column] = true;
		if (slot != NULL)
			sink->values[column] = slot_getattr(slot, lfirst_int(lc) + 1, &sink->isnull[column]);
	}
	sink_put(sink);
	if (slot != NULL)
		ExecDropSingleTupleTableSlot(slot);
}

/* Is it one of the stream's own tables, a source or a partition of one? */
static bool
is_own_table(const Stream *stream, Oid table)
{
	List *tables = stream_relations(stream);
	ListCell *lc;

	foreach(lc, stream_source_tables(stream))
		tables = list_concat(tables, find_all_inheritors(lfirst_oid(lc), NoLock, NULL));
	return list_member_oid(tables, table);
}

/* A table that was rewritten after a snapshot was taken looks empty to it. */
static void
check_for_rewrites(Attempt *attempt, const RewriteWatch *watch, Snapshot snapshot)
{
	ListCell *lc;

	foreach(lc, rewrites_since(watch, snapshot))
	{
		Oid table = lfirst_oid(lc);
		bool is_known = false;

		for (int i = 0; i < attempt->nrewritten; i++)
			is_known |= attempt->rewritten[i] == table;

		/* A reader cannot change its snapshot, but it can look past it at the lookups. */
		if (attempt->read_only && is_known && !is_own_table(&attempt->stream, table))
			continue;
		attempt->rewritten[attempt->nrewritten++] = table;
		attempt->met_rewrite = true;
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("table \"%s\" was rewritten while stream %s was reading it",
					   get_rel_name(table), stream_name(&attempt->stream)),
				errhint("Retry the transaction."));
	}
}

static void
attempt_work(void *argument)
{
	Attempt *attempt = argument;
	RewriteWatch watch = rewrites_watch();
	Snapshot earliest;

	attempt->execution = execution_create(&attempt->stream, attempt->careful);
	attempt->execution->locks_source = attempt->locks_source;
	attempt->execution->latest_lookups = attempt->read_only && attempt->nrewritten > 0;

	/* With these locked first, no snapshot of ours can be older than their rewriting. */
	for (int i = 0; i < attempt->nrewritten; i++)
		LockRelationOid(attempt->rewritten[i], AccessShareLock);
	if (!attempt->read_only)
		LockRelationOid(attempt->stream.parts[PART_RESULT], AccessShareLock);

	earliest = RegisterSnapshot(attempt->read_only ? GetActiveSnapshot() : GetLatestSnapshot());
	attempt->work(attempt->execution, attempt->argument);
	if (attempt->execution->touched != NULL)
		sink_end(attempt->execution->touched);
	if (attempt->execution->erased != NULL)
		sink_end(attempt->execution->erased);
	check_for_rewrites(attempt, &watch, earliest);
	UnregisterSnapshot(earliest);
}

/*
 * Runs work on a copy of a stream, as its owner, perhaps more than once. What it allocates is freed
 * at the end. Work that is "read_only" reads under the active snapshot.
 */
void
execution_run(const Stream *stream, bool read_only, ExecutionWork work, void *argument)
{
	Identity owner = stream_enter(stream);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing execution", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Attempt attempt = {*stream_copy(stream), read_only, work, argument};
	ErrorData *error;
	int restarts = 0;

	while ((error = guard_try(attempt_work, &attempt)) != NULL)
	{
		const Execution *failed = attempt.execution;

		if (failed != NULL && failed->evaluating && !attempt.careful)
			attempt.careful = true;
		else if (failed != NULL && failed->missed_source && !attempt.locks_source)
			attempt.locks_source = true;
		else if (failed == NULL || !(failed->missed_rows || attempt.met_rewrite) ||
				 restarts++ == MAX_RESTARTS)
		{
			if (attempt.met_rewrite)
				error->sqlerrcode = ERRCODE_T_R_SERIALIZATION_FAILURE;
			ReThrowError(error);
		}
		MemoryContextReset(memory);
		attempt.stream = *stream_copy(stream);
		attempt.execution = NULL;
		attempt.met_rewrite = false;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	sql_return_to(owner);
}
