/*
 * retain.c
 *		The options retain, retain_changes and retain_late.
 *
 * Every pass comes here, so what has expired is found by a direct look at an index. Only if there
 * is something does a DELETE run. It goes around result_writer.c, so no log shows it. To a cascade
 * it is a purge.
 *
 * What follows from a recording's spans is worked out at the end of a pass, and needs them all. So its steps
 * only note the watermarks under which some have expired, and one more step then deletes those.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/catalog/stream.h"
#include "stream/state/note.h"
#include "stream/step/cascade.h"
#include "stream/retain/lasting.h"
#include "stream/retain/retain.h"

/* How soon a row that is about to expire may call for a pass. */
#define LEAST_REVISIT USECS_PER_SEC

/* The result's columns, from 0, that tell which watermark governs a row. */
static List *
governing_columns(const Stream *stream)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, watermarks_are_by_key(stream) ? stream->watermark_columns : NIL)
		columns = lappend_int(columns, lfirst_int(lc) - 1);
	return columns;
}

static const char *
name_of(const Definition *definition, int column)
{
	return NameStr(TupleDescAttr(definition->columns, column)->attname);
}

/* A bucket's windows end in the order in which they start, so its own column will do. */
static bool
is_index_of_ends(Relation index, const Stream *stream, const Definition *definition)
{
	Oid result = stream->parts[PART_RESULT];
	List *columns = governing_columns(stream);
	AttrNumber window = get_attnum(result, name_of(definition, definition->window_column));
	List *expressions = RelationGetIndexExpressions(index);
	FuncExpr *end = list_length(expressions) == 1 ? linitial(expressions) : NULL;
	ListCell *lc;

	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
		index->rd_index->indnkeyatts != list_length(columns) + 1 ||
		RelationGetIndexPredicate(index) != NIL || index->rd_indoption[list_length(columns)] != 0)
		return false;
	foreach(lc, columns)
	{
		if (index->rd_index->indkey.values[foreach_current_index(lc)] !=
			get_attnum(result, name_of(definition, lfirst_int(lc))))
			return false;
	}
	if (definition->bucket != NULL)
		return index->rd_index->indkey.values[list_length(columns)] == window;
	return end != NULL && IsA(end, FuncExpr) && end->funcid == F_UPPER_ANYRANGE &&
		   IsA(linitial(end->args), Var) && linitial_node(Var, end->args)->varattno == window;
}

static Oid
find_index_of_ends(const Stream *stream, const Definition *definition)
{
	Table result = table_begin(stream->parts[PART_RESULT], false);
	Oid found = InvalidOid;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(result.relation))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);

		if (!OidIsValid(found) && is_index_of_ends(index, stream, definition))
			found = lfirst_oid(lc);
		index_close(index, AccessShareLock);
	}
	table_end(&result);
	return found;
}

/*
 * Gives the result the index that "retain" needs, if it is set. The one on the windows' starts
 * would have each pass step over every long window.
 */
void
retain_create_index(const Stream *stream, const Definition *definition)
{
	StringInfoData columns;
	Identity caller;
	ListCell *lc;

	if (!option_given(&stream->options, OPTION_RETAIN) ||
		OidIsValid(find_index_of_ends(stream, definition)))
		return;

	initStringInfo(&columns);
	foreach(lc, governing_columns(stream))
		appendStringInfo(&columns, "%s, ", quote_identifier(name_of(definition, lfirst_int(lc))));
	caller = sql_become(stream_owner(stream));
	sql_run("CREATE INDEX ON %s (%s%s(%s))", stream_name(stream), columns.data,
			definition->bucket != NULL ? "" : "upper",
			quote_identifier(name_of(definition, definition->window_column)));
	sql_return_to(caller);
}

static RowSink *
create_doomed(void)
{
	TupleDesc place = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(place, 1, "place", TIDOID, -1, 0);
	return sink_create(place, NULL);
}

static void
doom(RowSink *doomed, TupleTableSlot *row)
{
	doomed->values[0] = PointerGetDatum(&row->tts_tid);
	sink_put(doomed);
}

static void
delete_doomed(RowSink *doomed, Oid table)
{
	sink_write(doomed, psprintf("DELETE FROM ONLY %s AS old_row USING sink "
								"WHERE old_row.ctid OPERATOR(pg_catalog.=) sink.place",
								sql_relation_name(table)));
}

static Snapshot
register_latest_snapshot(void)
{
	CommandCounterIncrement();
	return RegisterSnapshot(GetLatestSnapshot());
}

/* A cascade's first pass and its corrections read the result table, so its rows must still be there. */
static bool
has_unread_results(const Step *step, bool cascades_follow)
{
	ListCell *lc;

	foreach(lc, catalog_list(PART_SOURCE, step->stream->parts[PART_RESULT], NULL))
	{
		Stream *below = catalog_read(((Stream *) lfirst(lc))->parts[PART_RESULT], NULL);

		if (cascades_follow || below == NULL || progress_is_backfilling(&below->progress))
			return true;
	}
	return false;
}

/* The result rows that are to be deleted, and their windows' bounds. */
typedef struct Expired
{
	RowSink *rows;
	Span starts;
	Span ends;
	Lasting *lasting; /* for a recording, once one of its spans has expired */
} Expired;

/* How far the index of ends must be read for the windows that end by a time. */
static Datum
last_expired(const Definition *definition, int64 end)
{
	WindowShape *shape = definition->shape;
	Span starts = {TIME_MIN};

	if (definition->bucket == NULL)
		return Int64GetDatum(end);
	starts.until = shape->kind->extent(shape, &(Slice){.pos.major = end}).since;
	return bucket_datum(definition->bucket,
						time_add(window_column_starts(definition, starts).until, -1));
}

/* Returns whether it has found any. */
static bool
find_expired(Step *step, const Watermark *watermark, Cursor *cursor, int window, Expired *expired,
			 MemoryContext garbage)
{
	const Marks *marks = &watermark->clock.marks;
	int64 cutoff =
		retain_cutoff_in(step->stream, step->definition->timing, &step->units, marks->watermark);
	int64 last_end = Min(time_add(cutoff, -1), marks->sealed);
	int nvalues = cursor->nconditions - 1;
	int64 before = sink_count(expired->rows);

	if (last_end < time_least(step->units.type))
		return false;
	for (int i = 0; i < nvalues; i++)
		cursor_set(cursor, i, watermark->value.values[i], watermark->value.isnull[i]);
	cursor_set(cursor, nvalues, last_expired(step->definition, last_end), false);
	cursor_start(cursor);

	while (cursor_next(cursor, ForwardScanDirection))
	{
		MemoryContext caller;
		TimeRange range;

		if (expired->lasting == NULL && OidIsValid(step->stream->parts[PART_RECORDING]))
			expired->lasting = lasting_open(step);
		caller = MemoryContextSwitchTo(garbage);
		if (window_column_read(step->definition, cursor->row->tts_values[window], &range) &&
			range.end <= last_end && window_seal_point(step->shape, &range) <= marks->sealed &&
			(expired->lasting == NULL || !lasting_has(expired->lasting, cursor->row, range.start,
													  Min(last_end, time_add(marks->sealed, -1)))))
		{
			doom(expired->rows, cursor->row);
			expired->starts = span_union(expired->starts, span_of_instant(range.start));
			expired->ends = span_union(expired->ends, span_of_instant(range.end));
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	return sink_count(expired->rows) > before;
}

/* Each purge joins the one before it, or a cascade would have to remember a span for every window. */
static void
record_purge(Step *step, Expired expired)
{
	int64 before = step->progress->deleted_until;

	if (before != TIME_MIN)
	{
		expired.starts.since = Min(expired.starts.since, before);
		expired.ends.since = Min(expired.ends.since, before);
	}
	cascade_pass_on_purge(step->stream, window_column_starts(step->definition, expired.starts),
						  expired.ends);
	step->progress->deleted_until = Max(before, expired.starts.until);
	step->progress->forgotten_until = Max(step->progress->forgotten_until, expired.ends.until - 1);
	step->execution->active = true;
}

/* Looks under the watermarks that the step has loaded. With "revisits", marks those that have any. */
static Expired
find_all_expired(Step *step, bool revisits)
{
	const Stream *stream = step->stream;
	const Definition *definition = step->definition;
	Oid result = stream->parts[PART_RESULT];
	Oid index = find_index_of_ends(stream, definition);
	Expired expired = {create_doomed(), EMPTY_SPAN, EMPTY_SPAN};
	MemoryContext garbage;
	Snapshot snapshot;
	Cursor *cursor;
	Table table;
	int window;
	ListCell *lc;

	if (!OidIsValid(index))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream %s lacks the index that retain needs", stream_name(stream)),
				errhint("Any call of windowing.alter_stream() creates it again."));

	garbage = AllocSetContextCreate(CurrentMemoryContext, "windowing retain", ALLOCSET_SMALL_SIZES);
	window = get_attnum(result, name_of(definition, definition->window_column)) - 1;
	snapshot = register_latest_snapshot();
	table = table_begin(result, false);
	cursor = cursor_open(table.relation, index, snapshot, list_length(governing_columns(stream)),
						 false, true);
	foreach(lc, watermarks_governing(step->watermarks, false))
	{
		if (find_expired(step, lfirst(lc), cursor, window, &expired, garbage) && revisits)
			((Watermark *) lfirst(lc))->revisit = true;
	}
	if (expired.lasting != NULL)
		lasting_close(expired.lasting);
	cursor_close(cursor);
	table_end(&table);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(garbage);
	return expired;
}

static void
delete_expired(Step *step)
{
	Expired expired = find_all_expired(step, false);

	delete_doomed(expired.rows, step->stream->parts[PART_RESULT]);
	if (!span_is_empty(expired.starts))
		record_purge(step, expired);
}

/*
 * Deletes the results that have expired, once a step has written its own. A watermark that the
 * step has not looked at has not moved, so nothing new has expired under it. With "cascades_follow",
 * the cascades are about to be corrected from the result.
 */
void
retain_results(Step *step, bool cascades_follow)
{
	ListCell *lc;

	if (!option_given(&step->stream->options, OPTION_RETAIN))
		return;
	if (has_unread_results(step, cascades_follow))
	{
		foreach(lc, watermarks_governing(step->watermarks, false))
			((Watermark *) lfirst(lc))->revisit = true;
	}
	else if (OidIsValid(step->stream->parts[PART_RECORDING]))
	{
		Expired expired = find_all_expired(step, true);

		tuplestore_end(expired.rows->rows);
		step->execution->has_expired_spans |= !span_is_empty(expired.starts);
		step->execution->active |= step->execution->has_expired_spans;
	}
	else
		delete_expired(step);
}

/* The last step of a recording's pass, when its progress has been stored. */
void
retain_spans(Execution *execution)
{
	Step *step;

	if (!execution->has_expired_spans)
		return;
	step = step_begin(execution, (StepPolicy){0}, NULL);
	watermarks_load_revisited(step->watermarks);
	delete_expired(step);
	step_end(step);
	catalog_write_progress(execution->stream);
}

static int
log_column(Oid log, const char *name, Oid type)
{
	AttrNumber number = get_attnum(log, name);

	if (number <= 0 || get_atttype(log, number) != type)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table %s has no column \"%s\" of type %s", sql_relation_name(log), name,
					   format_type_be(type)),
				errhint("Give the table that column again."));
	return number - 1;
}

static bool
is_unmatched(const TupleTableSlot *entry, int reason)
{
	char *name =
		entry->tts_isnull[reason] ? pstrdup("") : TextDatumGetCString(entry->tts_values[reason]);
	bool is_it = strcmp(name, "unmatched") == 0;

	pfree(name);
	return is_it;
}

/*
 * Ids rise with time, so the expired rows of a log are at the start of its primary key. Returns
 * when the next one expires.
 */
static TimestampTz
trim_log(const Stream *stream, Oid log, Option option, const char *id, const char *written_at)
{
	bool is_late = log == stream->parts[PART_LATE];
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = DT_NOEND;
	TimestampTz cutoff;
	Snapshot snapshot;
	RowSink *doomed;
	Cursor *cursor;
	Table table;
	int64 last_id = PG_INT64_MIN;
	int reason;
	int at;

	if (!OidIsValid(log) || !option_given(&stream->options, option))
		return DT_NOEND;

	cutoff = retain_moment_before(&stream->options, option, now, timestamptz_mi_interval);
	doomed = create_doomed();
	table = table_begin(log, false);
	at = log_column(log, written_at, TIMESTAMPTZOID);
	reason = is_late ? log_column(log, "late_reason", TEXTOID) : -1;
	snapshot = register_latest_snapshot();
	cursor = cursor_open(table.relation,
						 table_index(table.relation, log_column(log, id, INT8OID), 1, NIL),
						 snapshot, 0, false, false);
	cursor_start(cursor);
	while (cursor_next(cursor, ForwardScanDirection))
	{
		TimestampTz written = DatumGetTimestampTz(cursor->row->tts_values[at]);

		if (cursor->row->tts_isnull[at] || (reason >= 0 && is_unmatched(cursor->row, reason)))
			continue;
		if (written >= cutoff)
		{
			next = Max(time_add(written, now - cutoff), now + LEAST_REVISIT);
			break;
		}
		doom(doomed, cursor->row);
		last_id = DatumGetInt64(cursor->row->tts_values[log_column(log, id, INT8OID)]);
	}
	cursor_close(cursor);
	table_end(&table);
	UnregisterSnapshot(snapshot);

	delete_doomed(doomed, log);
	if (is_late && last_id != PG_INT64_MIN)
		notes_delete_up_to(stream, NOTE_FAILURE, last_id);
	return next;
}

/* The alerts of a recording, or of a roll-up on it, are one more log. */
TimestampTz
retain_alerts(const Stream *stream, Oid alerts)
{
	return trim_log(stream, alerts, OPTION_RETAIN_CHANGES, "alert_id", "alert_at");
}

/*
 * Deletes the rows of the logs that have expired. Returns when the next will, or DT_NOEND. An unmatched
 * row is still to be counted, so it stays.
 */
TimestampTz
retain_logs(const Stream *stream, bool trims_late)
{
	TimestampTz changes = trim_log(stream, stream->parts[PART_CHANGES], OPTION_RETAIN_CHANGES,
								   "change_id", "change_at");
	TimestampTz entries =
		trim_log(stream, stream->parts[PART_LEDGER], OPTION_RETAIN_CHANGES, "entry_id", "entry_at");
	TimestampTz next = Min(changes, entries);

	foreach_source(side, stream)
	{
		TimestampTz late = trims_late ? trim_log(side, side->parts[PART_LATE], OPTION_RETAIN_LATE,
												 "late_id", "late_at")
									  : DT_NOEND;

		next = Min(next, late);
	}
	return next;
}
