/*
 * result_writer.c
 *		Writes windows to the result table and its logs, and passes sealed ones downstream.
 *
 * Old rows are looked up directly, under the step's snapshot. The changes are gathered, and made at
 * the end with one statement of each kind, as the owner, so that the user's triggers fire. A row is
 * updated in place only while its window keeps its bounds; and a change that changes nothing is
 * not made.
 *
 * The changelog gets every change. The ledger and cascades get only sealed rows, from publish(): each
 * when it is sealed, and again, to take it back, if it changes or goes after that.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/state/note.h"
#include "stream/step/cascade.h"
#include "stream/step/result_writer.h"
#include "support/subplan.h"
#include "support/table.h"

/* The stream's columns of one row. */
typedef Key Row;

struct ResultWriter
{
	Step *step;
	TupleDesc columns;

	int *places;	/* of each of the stream's columns in the table, from 0 */
	Cursor *cursor; /* by key, and then from a window on */
	Row old;		/* the row that the cursor is on */
	HTAB *seen;		/* places of the rows that have been dealt with, if the rest are to be pruned */

	RowSink *deletes;
	RowSink *updates;
	RowSink *inserts;
	RowSink *changes; /* NULL without a changelog */
	RowSink *entries; /* NULL without a ledger */
	Downstream *downstream;
	Notes *tombstones; /* NULL if it can come to no window that has one */
};

/* The place in the result table, from 0, of one of the stream's columns. */
int
result_place_of(const Step *step, int column)
{
	Form_pg_attribute wanted = TupleDescAttr(step->definition->columns, column);
	Oid relid = step->stream->parts[PART_RESULT];
	AttrNumber number = get_attnum(relid, NameStr(wanted->attname));

	if (number <= 0 || getBaseType(get_atttype(relid, number)) != getBaseType(wanted->atttypid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the result table of stream %s has no column \"%s\" of type %s",
					   stream_name(step->stream), NameStr(wanted->attname),
					   format_type_be(wanted->atttypid)),
				errhint("Give the table that column again."));
	return number - 1;
}

/* A scan of the result by key, and optionally from a window on, or up to one. */
Cursor *
result_cursor_open(const Step *step, bool from_window, bool until_window)
{
	const Definition *definition = step->definition;
	Relation table = table_open(step->stream->parts[PART_RESULT], AccessShareLock);
	List *indexed = NIL;
	ListCell *lc;

	foreach(lc, definition->key_columns)
		indexed = lappend_int(indexed, result_place_of(step, lfirst_int(lc)));
	indexed = lappend_int(indexed, result_place_of(step, definition->window_column));
	return cursor_open(table, table_index(table, 0, 0, indexed), step->snapshot,
					   list_length(definition->key_columns), from_window, until_window);
}

void
result_cursor_close(Cursor *cursor)
{
	Relation table = cursor->scan->heapRelation;

	cursor_close(cursor);
	table_close(table, NoLock);
}

/* A window's bounds as they would be read back from its row. */
TimeRange
result_range(const WindowShape *shape, const TimeRange *range)
{
	TimeRange stored;

	(void) time_range_read(time_range_make(shape->range_type, range), &stored);
	return stored;
}

/* A range that a sink has packed would stay so, in the table and its indexes. */
static void
store_window_as_table(const ResultWriter *result, RowSink *sink)
{
	TupleDesc table = RelationGetDescr(result->cursor->scan->heapRelation);
	int column = result->step->definition->window_column;

	TupleDescAttr(sink->desc, column)->attstorage =
		TupleDescAttr(table, result->places[column])->attstorage;
	populate_compact_attribute(sink->desc, column);
}

ResultWriter *
result_open(Step *step, bool will_prune)
{
	ResultWriter *result = palloc0(sizeof(ResultWriter));
	const Definition *definition = step->definition;
	int width = definition->columns->natts;
	TupleDesc place = CreateTemplateTupleDesc(1);

	result->step = step;
	result->columns = definition->columns;

	result->places = palloc(width * sizeof(int));
	result->old = (Row){palloc(width * sizeof(Datum)), palloc(width * sizeof(bool))};
	for (int i = 0; i < width; i++)
		result->places[i] = result_place_of(step, i);

	result->cursor = result_cursor_open(step, true, false);

	if (will_prune)
	{
		HASHCTL options = {.keysize = sizeof(ItemPointerData),
						   .entrysize = sizeof(ItemPointerData),
						   .hcxt = CurrentMemoryContext};

		result->seen = hash_create("windowing result rows", 256, &options,
								   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}

	/* No column of a table can have this name. */
	TupleDescInitEntry(place, 1, "ctid", TIDOID, -1, 0);
	result->deletes = sink_create(place, NULL);
	result->updates = sink_create(place, result->columns);
	result->inserts = sink_create(NULL, result->columns);
	store_window_as_table(result, result->inserts);
	if (OidIsValid(step->stream->parts[PART_CHANGES]))
		result->changes = sink_create(result_change_columns(), result->columns);
	if (OidIsValid(step->stream->parts[PART_LEDGER]))
		result->entries = sink_create(result_entry_columns(), result->columns);
	result->downstream = cascade_open(cascade_list(step->stream), result->places, width);

	/* New rows alone can seal a window again only if it is one of row numbers. */
	if (window_numbers_rows(step->shape->kind)
			? definition->timing == TIMING_EVENT &&
				  (step->policy.rereads || result_records_seals(result))
			: step->policy.rereads && result_records_seals(result))
	{
		StepContext context = step_context(step);

		result->tombstones = notes_open(&context);
	}
	return result;
}

/* Is there anything to do when a window is sealed that has not changed? */
bool
result_records_seals(const ResultWriter *result)
{
	return result->changes != NULL || result->entries != NULL || result->downstream != NULL;
}

/* Puts a row in a sink, after the columns that are the sink's own. */
static void
put_row(ResultWriter *result, RowSink *sink, Row row)
{
	int first = sink->desc->natts - result->columns->natts;

	memcpy(sink->values + first, row.values, result->columns->natts * sizeof(Datum));
	memcpy(sink->isnull + first, row.isnull, result->columns->natts * sizeof(bool));
	sink_put(sink);
}

static void
record_change(ResultWriter *result, const char *operation, Row row, bool is_final)
{
	RowSink *sink = result->changes;

	if (sink == NULL)
		return;
	sink->values[CHANGE_ID] = Int64GetDatum(++result->step->progress->last_change_id);
	sink->values[CHANGE_OP] = CStringGetTextDatum(operation);
	sink->values[CHANGE_IS_FINAL] = BoolGetDatum(is_final);
	sink->values[CHANGE_AT] = TimestampTzGetDatum(result->step->units.wall);
	put_row(result, sink, row);
}

/* A sealed row counts from now on, or with GROUP_REMOVED, no longer. */
static void
publish(ResultWriter *result, GroupKind kind, Row row)
{
	RowSink *sink = result->entries;

	cascade_pass_on(result->downstream, kind, row.values, row.isnull);
	if (sink == NULL)
		return;
	sink->values[ENTRY_ID] = Int64GetDatum(++result->step->progress->last_entry_id);
	sink->values[ENTRY_SIGN] = Int32GetDatum(kind == GROUP_REMOVED ? -1 : 1);
	sink->values[ENTRY_AT] = TimestampTzGetDatum(result->step->units.wall);
	put_row(result, sink, row);
}

static void
note_changed_key(Step *step, Row row)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	ListCell *lc;

	foreach(lc, step->definition->key_columns)
	{
		values[foreach_current_index(lc)] = row.values[lfirst_int(lc)];
		isnull[foreach_current_index(lc)] = row.isnull[lfirst_int(lc)];
	}
	changed_keys_add(&step->execution->changed_keys, step->engine->keys, (Key){values, isnull});
}

static void
touch_row(ResultWriter *result, int sign, Row row, ItemPointer place)
{
	if (result->downstream != NULL)
		note_changed_key(result->step, row);
	execution_touch_row(result->step->execution, sign, row, result->cursor->scan->heapRelation,
						place);
}

static void
delete_row(ResultWriter *result, ItemPointer place, Row row)
{
	result->deletes->values[0] = PointerGetDatum(place);
	sink_put(result->deletes);
	touch_row(result, -1, row, place);
	record_change(result, "delete", row, false);
}

static void
seek(ResultWriter *result, Key key, Datum from)
{
	int nkeys = result->cursor->nconditions - 1;

	for (int i = 0; i < nkeys; i++)
		cursor_set(result->cursor, i, key.values[i], key.isnull[i]);
	cursor_set(result->cursor, nkeys, from, false);
	cursor_start(result->cursor);
}

/* Moves to the key's next row, and gives its window. */
static bool
next_old_row(ResultWriter *result, TimeRange *range)
{
	TupleTableSlot *row = result->cursor->row;

	if (!cursor_next(result->cursor, ForwardScanDirection))
		return false;
	for (int i = 0; i < result->columns->natts; i++)
	{
		result->old.values[i] = row->tts_values[result->places[i]];
		result->old.isnull[i] = row->tts_isnull[result->places[i]];
	}
	return window_column_read(result->step->definition,
							  result->old.values[result->step->definition->window_column], range);
}

static void
mark_seen(ResultWriter *result)
{
	if (result->seen != NULL)
		(void) hash_search(result->seen, &result->cursor->row->tts_tid, HASH_ENTER, NULL);
}

/* A value to seek a window from, and the window as it would be read back from a row. */
static Datum
as_stored(ResultWriter *result, const TimeRange *range, TimeRange *stored)
{
	const Definition *definition = result->step->definition;
	Datum value = window_column_seek(definition, range);

	*stored = *range;
	if (definition->bucket == NULL)
		(void) time_range_read(value, stored);
	return value;
}

/* Publishes a row that is being sealed, and returns whether that is its window's first time. */
static bool
finalize(ResultWriter *result, Key key, const TimeRange *range, Row row)
{
	bool is_first = true;

	if (result->tombstones != NULL)
	{
		TimeRange stored = result_range(result->step->shape, range);

		is_first = !notes_has(result->tombstones, NOTE_TOMBSTONE, key, &stored);
	}
	publish(result, is_first ? GROUP_INSERTED : GROUP_ADDED, row);
	return is_first;
}

/* Has a window's stored row been published? Of count windows, only a recomputation finds such rows. */
static bool
is_published(const ResultWriter *result, Key key, const TimeRange *range)
{
	const Step *step = result->step;

	return result_records_seals(result) &&
		   (step->policy.rereads || !window_numbers_rows(step->shape->kind)) &&
		   step_found_sealed(step, key, range);
}

/* Deletes the row that the cursor is on. */
static void
delete_old_row(ResultWriter *result, Key key, const TimeRange *range)
{
	if (is_published(result, key, range))
		publish(result, GROUP_REMOVED, result->old);
	delete_row(result, &result->cursor->row->tts_tid, result->old);
}

static bool
find_old_row(ResultWriter *result, Key key, const TimeRange *range)
{
	TimeRange sought;
	TimeRange found;

	seek(result, key, as_stored(result, range, &sought));
	if (!next_old_row(result, &found) || !time_range_equal(&sought, &found))
		return false;
	mark_seen(result);
	return true;
}

/* Are two rows the same, byte for byte? */
bool
result_same_row(TupleDesc columns, Row a, Row b)
{
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (a.isnull[i] != b.isnull[i] ||
			(!a.isnull[i] &&
			 !datum_image_eq(a.values[i], b.values[i], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

/* In all of these, the current memory context takes the garbage. */

/* The row that a window had before the step, which lasts until the next call of any of these. */
bool
result_find(ResultWriter *result, Key key, const TimeRange *range, Row *row)
{
	*row = result->old;
	return find_old_row(result, key, range);
}

/* As result_put, straight after result_find has told whether the window has a row. */
void
result_put_found(ResultWriter *result, Key key, const TimeRange *range, Row row, bool exists,
				 bool is_sealed)
{
	bool was_published = exists && is_published(result, key, range);
	bool is_final = is_sealed && !was_published && finalize(result, key, range, row);
	Progress *progress = result->step->progress;

	if (!(range->flags & RANGE_UB_INF))
		progress->longest_window =
			Max(progress->longest_window, span_length(window_times(result->step->shape, range)));

	if (!exists)
	{
		put_row(result, result->inserts, row);
		touch_row(result, 1, row, NULL);
		record_change(result, "insert", row, is_final);
	}
	else if (!result_same_row(result->columns, row, result->old))
	{
		result->updates->values[0] = PointerGetDatum(&result->cursor->row->tts_tid);
		put_row(result, result->updates, row);
		touch_row(result, -1, result->old, &result->cursor->row->tts_tid);
		touch_row(result, 1, row, &result->cursor->row->tts_tid);
		record_change(result, "update", row, is_final);
		if (was_published)
		{
			publish(result, GROUP_REMOVED, result->old);
			publish(result, GROUP_ADDED, row);
		}
	}
	else if (is_final)
		record_change(result, "seal", row, true);
}

/* Inserts a window's row, or updates the one that it has. A row that was sealed stays sealed. */
void
result_put(ResultWriter *result, Key key, const TimeRange *range, Row row, bool may_exist,
		   bool is_sealed)
{
	result_put_found(result, key, range, row, may_exist && find_old_row(result, key, range),
					 is_sealed);
}

/* Deletes a window's row, if it has one. */
void
result_remove(ResultWriter *result, Key key, const TimeRange *range)
{
	if (find_old_row(result, key, range))
		delete_old_row(result, key, range);
}

/* Takes back a row that has been published, and leaves it in the table as an unsealed one. */
void
result_retract(ResultWriter *result, Key key, const TimeRange *range)
{
	if (find_old_row(result, key, range))
		publish(result, GROUP_REMOVED, result->old);
}

/* Notes that a sealed row has been deleted. The range is as the row had it. */
void
result_add_tombstone(ResultWriter *result, Key key, const TimeRange *range)
{
	if (result->tombstones != NULL && !notes_has(result->tombstones, NOTE_TOMBSTONE, key, range))
		notes_add(result->tombstones, &(Note){NOTE_TOMBSTONE, key, *range, TIME_MAX});
}

/* Deletes the key's rows for other windows that start within this one. Returns whether it has one itself. */
bool
result_displace(ResultWriter *result, Key key, const TimeRange *range)
{
	TimeRange shortest = {range->start, range->start, RANGE_LB_INC | RANGE_UB_INC};
	TimeRange own;
	TimeRange found;
	bool exists = false;

	(void) as_stored(result, range, &own);
	seek(result, key, as_stored(result, range->start != TIME_MAX ? &shortest : range, &found));
	while (next_old_row(result, &found))
	{
		if (time_range_equal(&found, &own))
			exists = true;
		else if (found.start >= time_add(own.end, (own.flags & RANGE_UB_INC) != 0))
			break;
		else
		{
			mark_seen(result);
			delete_old_row(result, key, &found);
		}
	}
	return exists;
}

/* Records that a window is sealed as it stands. */
void
result_seal(ResultWriter *result, Key key, const TimeRange *range)
{
	if (find_old_row(result, key, range) && finalize(result, key, range, result->old))
		record_change(result, "seal", result->old, true);
}

/* Does the step take a watermark's sealing point past a row's window? */
static bool
is_being_sealed(const ResultWriter *result, Row row, const Watermark *watermark)
{
	const Definition *definition = result->step->definition;
	TimeRange range;
	int64 point;

	if (!window_column_read(definition, row.values[definition->window_column], &range))
		return false;
	point = window_seal_point(definition->shape, &range);
	return point > watermark->before.marks.sealed && point <= watermark->clock.marks.sealed;
}

static void
prune(ResultWriter *result, const char *condition, const Watermark *sealing)
{
	char *select =
		psprintf("SELECT ctid, %s FROM ONLY %s WHERE %s", sql_column_list(result->columns),
				 stream_name(result->step->stream), condition);
	QueryDesc *run = subplan_start(subplan_plan(subplan_parse(select), NULL, NIL));
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing prune", ALLOCSET_SMALL_SIZES);
	TupleTableSlot *row;

	Assert(result->seen != NULL);
	while ((row = subplan_next(run)) != NULL)
	{
		ItemPointer place = (ItemPointer) DatumGetPointer(row->tts_values[0]);
		Row old = {row->tts_values + 1, row->tts_isnull + 1};
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		if (hash_search(result->seen, place, HASH_FIND, NULL) == NULL &&
			(sealing == NULL || is_being_sealed(result, old, sealing)))
			delete_row(result, place, old);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	subplan_end(run);
}

/* Deletes the unsealed rows that meet an SQL condition, and that nothing above has dealt with. */
void
result_prune(ResultWriter *result, const char *condition)
{
	prune(result, condition, NULL);
}

/* The same, but only those that a watermark seals in this step. */
void
result_prune_sealing(ResultWriter *result, const char *condition, const Watermark *watermark)
{
	if (watermark->clock.marks.sealed > watermark->before.marks.sealed)
		prune(result, condition, watermark);
}

static char *
update_statement(const ResultWriter *result, const char *table)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "UPDATE ONLY %s AS result SET ", table);
	for (int i = 0; i < result->columns->natts; i++)
		appendStringInfo(&sql, "%s%s = sink.%s", i > 0 ? ", " : "",
						 sql_column_name(result->columns, i), sql_column_name(result->columns, i));
	appendStringInfoString(&sql, " FROM sink WHERE result.ctid OPERATOR(pg_catalog.=) sink.ctid");
	return sql.data;
}

/* Going on without a change would lose it for good, and leave the changelog wrong. */
void
result_report_missed_rows(Step *step, int64 made, int64 wanted)
{
	step->execution->missed_rows = true;
	ereport(
		ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
		errmsg("only " INT64_FORMAT " of " INT64_FORMAT " changes to table %s took effect", made,
			   wanted, stream_name(step->stream)),
		errdetail("A trigger, rule or policy skipped a row, or the row was changed meanwhile."),
		errhint(
			"A BEFORE trigger on a result must not return NULL. Use HAVING to leave windows out."));
}

/*
 * A window that a repair adds may be one that a user deleted, which left no tombstone. Whoever acts on
 * final changes has had it already, so it must not be final again. This reads the whole log, which
 * is too dear for the corrections of every pass. Ends the sink.
 */
static void
log_without_repeated_finals(const Step *step, RowSink *changes)
{
	const Definition *definition = step->definition;
	char *log = sql_relation_name(step->stream->parts[PART_CHANGES]);
	const char *window = sql_column_name(definition->columns, definition->window_column);
	const char *identity = window;
	char *repeated;
	ListCell *lc;

	foreach(lc, definition->key_columns)
		identity =
			psprintf("%s, %s", identity, sql_column_name(definition->columns, lfirst_int(lc)));

	/* Grouping, unlike a join, takes NULL keys as equal. */
	repeated =
		psprintf("SELECT max(change_id) FROM (SELECT change_id, %1$s FROM sink WHERE is_final "
				 "UNION ALL SELECT change_id, %1$s FROM ONLY %2$s WHERE is_final AND "
				 "%3$s IN (SELECT %3$s FROM sink WHERE is_final)) AS finals "
				 "WHERE EXISTS (SELECT FROM sink WHERE is_final) "
				 "GROUP BY %1$s HAVING count(*) > 1",
				 identity, log, window);
	sink_write(changes,
			   psprintf("INSERT INTO %s (%s) SELECT sink.change_id, change_op, "
						"is_final AND repeated.change_id IS NULL, change_at, %s FROM sink "
						"LEFT JOIN (%s) AS repeated (change_id) USING (change_id) ORDER BY 1",
						log, sql_column_list(changes->desc), sql_column_list(definition->columns),
						repeated));
}

/* Returns whether there were any. Ends the sink. */
static bool
write_entries(const Step *step, RowSink *entries)
{
	Oid ledger = step->stream->parts[PART_LEDGER];
	int64 wanted = sink_count(entries);

	if ((int64) sink_insert(entries, ledger) < wanted)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("an entry did not reach table %s", sql_relation_name(ledger)),
				errdetail("Without it, the ledger would no longer add up to the result."),
				errhint("A BEFORE trigger on a ledger must not return NULL."));
	return wanted > 0;
}

/* Makes the changes. */
void
result_close(ResultWriter *result)
{
	Step *step = result->step;
	char *table = stream_name(step->stream);
	int64 emitted = sink_count(result->inserts) + sink_count(result->updates);
	int64 wanted = emitted + sink_count(result->deletes);
	bool changed = wanted > 0;
	uint64 made;

	if (result->tombstones != NULL)
		notes_close(result->tombstones);
	result_cursor_close(result->cursor);

	made =
		sink_write(result->deletes, psprintf("DELETE FROM ONLY %s AS result USING sink "
											 "WHERE result.ctid OPERATOR(pg_catalog.=) sink.ctid",
											 table));
	made += sink_write(result->updates, update_statement(result, table));
	made += sink_insert(result->inserts, step->stream->parts[PART_RESULT]);
	if ((int64) made < wanted)
		result_report_missed_rows(step, (int64) made, wanted);
	if (result->changes != NULL)
	{
		changed |= sink_count(result->changes) > 0;
		if (step->policy.restores)
			log_without_repeated_finals(step, result->changes);
		else
			sink_insert(result->changes, step->stream->parts[PART_CHANGES]);
	}
	if (result->entries != NULL)
		changed |= write_entries(step, result->entries);

	step->execution->counts.windows_emitted += emitted;
	if (changed)
	{
		step->execution->active = true;
		Async_Notify("windowing", table);
	}
}
