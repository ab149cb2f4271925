/*
 * forget.c
 *		forget: erases a key from a stream and its cascades.
 *
 * Rows that wait in an inbox cannot be told apart without running the query. So each stream first has
 * an ordinary pass, and then the key is deleted from its tables, around result_writer.c and the logs.
 *
 * A cascade that has the key among its own forgets it in the same way. Any other has mixed the key's
 * rows with others. It is told that they are gone, and computes those windows again.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "stream/catalog/stream.h"
#include "stream/pass/arguments.h"
#include "stream/pass/repair.h"
#include "stream/state/note.h"
#include "stream/step/cascade.h"
#include "stream/step/result_writer.h"
#include "support/guard.h"
#include "support/lock_wait.h"
#include "support/subplan.h"

PG_FUNCTION_INFO_V1(windowing_forget);

/* A key, as one stream knows it. */
typedef struct Erasure
{
	Stream *stream;
	int count;
	KeyDesc *desc;
	Key values;
	List *keys;	   /* for each value, its place among the stream's keys; NIL if one is no key */
	List *sources; /* for each value, the column of upstream that has it; NIL if one is not read */
	List *mixers;  /* the cascades that do not have the key among theirs */

	/* The current attempt's. */
	Step *step;
	MemoryContext garbage;
} Erasure;

/* One listed or waiting row, as the only row of the source. */
typedef struct ListedRow
{
	RowSource source;
	const Erasure *erasure;
	PlannedStmt *plan;
	int width;
	Key row;
	bool is_read;
	bool matches;
	MemoryContext memory; /* of one test */
} ListedRow;

/* "places" says where in the row each of the key's values is, after an offset. */
static bool
has_key(const Erasure *erasure, Key row, const List *places, int offset)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	MemoryContext caller = MemoryContextSwitchTo(erasure->garbage);
	bool is_same;

	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < erasure->count; i++)
	{
		int place = offset + (places != NIL ? list_nth_int(places, i) : i);

		values[i] = row.values[place];
		isnull[i] = row.isnull[place];
	}
	is_same = key_compare(erasure->desc, (Key){values, isnull}, erasure->values) == 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(erasure->garbage);
	return is_same;
}

static inline Key
row_in(const TupleTableSlot *slot, int first)
{
	return (Key){slot->tts_values + first, slot->tts_isnull + first};
}

static RowSink *
create_doomed(Oid type)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, "doomed", type, -1, 0);
	return sink_create(desc, NULL);
}

static void
doom(RowSink *doomed, Datum value)
{
	doomed->values[0] = value;
	sink_put(doomed);
}

static uint64
delete_doomed(RowSink *doomed, Oid table, const char *column)
{
	return sink_write(
		doomed, psprintf("DELETE FROM ONLY %s AS old_row USING sink WHERE old_row.%s = sink.doomed",
						 sql_relation_name(table), column));
}

static void
delete_places(RowSink *places, Oid table)
{
	int64 wanted = sink_count(places);

	if ((int64) delete_doomed(places, table, "ctid") < wanted)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not erase the key from table %s", sql_relation_name(table)),
				errdetail("A trigger or a policy kept a row, or the row was changed meanwhile."),
				errhint("Let the table's owner delete its rows, and try again."));
}

static QueryDesc *
start_scan(Oid table, TupleDesc columns, const char *condition)
{
	return subplan_start(subplan_plan(
		subplan_parse(psprintf("SELECT ctid%s%s FROM ONLY %s WHERE %s",
							   columns->natts > 0 ? ", " : "", sql_column_list(columns),
							   sql_relation_name(table), condition)),
		NULL, NIL));
}

/* The places of the key's values among the result's columns. */
static List *
result_columns(const Erasure *erasure, const Definition *definition)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, erasure->keys)
		columns = lappend_int(columns, list_nth_int(definition->key_columns, lfirst_int(lc)));
	return columns;
}

static void
take_back(const Erasure *erasure, Downstream *mixers, Key row)
{
	const Definition *definition = erasure->step->definition;
	MemoryContext caller = MemoryContextSwitchTo(erasure->garbage);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	TimeRange range;
	ListCell *lc;

	foreach(lc, definition->key_columns)
	{
		values[foreach_current_index(lc)] = row.values[lfirst_int(lc)];
		isnull[foreach_current_index(lc)] = row.isnull[lfirst_int(lc)];
	}
	if (!row.isnull[definition->window_column] &&
		window_column_read(definition, row.values[definition->window_column], &range) &&
		step_found_sealed(erasure->step, (Key){values, isnull}, &range))
		cascade_pass_on(mixers, GROUP_REMOVED, row.values, row.isnull);
	MemoryContextSwitchTo(caller);
}

/* For the result, or a log of it. */
static void
erase_results(const Erasure *erasure, Oid table, Downstream *mixers)
{
	const Definition *definition = erasure->step->definition;
	List *columns = result_columns(erasure, definition);
	RowSink *doomed = create_doomed(TIDOID);
	QueryDesc *run = start_scan(table, definition->columns, "true");
	Relation relation = table_open(table, AccessShareLock);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
	{
		if (!has_key(erasure, row_in(row, 1), columns, 0))
			continue;
		doom(doomed, row->tts_values[0]);
		if (table == erasure->stream->parts[PART_RESULT])
			execution_touch_row(erasure->step->execution, -1, row_in(row, 1), relation,
								(ItemPointer) DatumGetPointer(row->tts_values[0]));
		if (mixers != NULL)
			take_back(erasure, mixers, row_in(row, 1));
	}
	subplan_end(run);
	table_close(relation, NoLock);
	delete_places(doomed, table);
}

/* For the state or the watermarks, which have the key's values in their last "width" columns. */
static void
erase_stored(const Erasure *erasure, Part part, int width, const List *places)
{
	Table table = table_begin(erasure->stream->parts[part], true);
	TupleTableSlot *row = table_slot_create(table.relation, NULL);
	TableScanDesc scan = table_beginscan(table.relation, erasure->step->snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		slot_getallattrs(row);
		if ((part != PART_STATE || notes_row_has_key(row)) &&
			has_key(erasure, row_in(row, 0), places, row->tts_nvalid - width))
			simple_heap_delete(table.relation, &row->tts_tid);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_end(&table);
}

/* A watermark that other keys share stays. */
static void
erase_watermarks(const Erasure *erasure)
{
	const List *by = erasure->stream->watermark_columns;
	List *places = NIL;
	ListCell *lc;

	foreach(lc, result_columns(erasure, erasure->step->definition))
	{
		int place = 0;

		while (place < list_length(by) && list_nth_int(by, place) != lfirst_int(lc) + 1)
			place++;
		if (place == list_length(by))
			return;
		places = lappend_int(places, place);
	}
	erase_stored(erasure, PART_WATERMARKS, list_length(by), places);
}

typedef struct Failures
{
	const Erasure *erasure;
	RowSink *ids;
} Failures;

static void
note_failure(const Note *note, void *context)
{
	Failures *failures = context;

	if (has_key(failures->erasure, note->key, failures->erasure->keys, 0))
		doom(failures->ids, Int64GetDatum(note->serial));
}

/* The late table names the key of a window that failed only in its text, but a note leads there. */
static void
erase_failed_windows(const Erasure *erasure)
{
	StepContext context = step_context(erasure->step);
	Failures failures = {erasure, create_doomed(INT8OID)};
	Notes *notes = notes_open(&context);

	notes_visit_all(notes, NOTE_FAILURE, note_failure, &failures);
	notes_close(notes);
	(void) delete_doomed(failures.ids, erasure->stream->parts[PART_LATE], "late_id");
}

static bool
next_listed(RowSource *source, Datum *values, bool *isnull)
{
	ListedRow *listed = (ListedRow *) source;

	if (listed->is_read)
		return false;
	memcpy(values, listed->row.values, listed->width * sizeof(Datum));
	memcpy(isnull, listed->row.isnull, listed->width * sizeof(bool));
	isnull[listed->width] = true;
	return listed->is_read = true;
}

static void
rewind_listed(RowSource *source)
{
	((ListedRow *) source)->is_read = false;
}

static void
test_listed(void *argument)
{
	ListedRow *listed = argument;
	QueryDesc *run = subplan_start(listed->plan);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
		listed->matches |= has_key(listed->erasure, row_in(row, 0), NIL, 0);
	subplan_end(run);
}

/* The key in terms of a joined table's row: its own columns, or those that equal the source's. Else NIL. */
static List *
key_of_partner(const Erasure *erasure)
{
	const Definition *joined = erasure->step->definition;
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, erasure->keys)
		columns = lappend(columns,
						  time_joins_resolve(joined, list_nth(joined->spec->keys, lfirst_int(lc))));
	return list_member_ptr(columns, NULL) ? NIL : columns;
}

/*
 * The key of a row: from that alone if possible, as the query may fail on a listed row. NULL if the row is a
 * joined table's, and does not have the key.
 */
static PlannedStmt *
plan_key(const Erasure *erasure, RowSource *source)
{
	const Definition *definition = erasure->step->definition;
	List *columns = list_copy(definition->captured_vars);
	AttrNumber last = 0;
	List *keys = NIL;
	List *own = NIL;
	ListCell *lc;

	/* source_replace() wants one more column, which is left NULL. */
	foreach(lc, columns)
		last = Max(last, lfirst_node(Var, lc)->varattno);
	columns = lappend(columns, makeVar(1, (AttrNumber) (last + 1), INT4OID, -1, InvalidOid, 0));
	if (definition->joined_to != NULL)
	{
		own = key_of_partner(erasure);
		return own != NIL ? subplan_plan(subplan_select(columns, own, NULL), source, columns)
						  : NULL;
	}

	foreach(lc, erasure->keys)
	{
		keys = lappend(keys, list_nth(definition->spec->keys, lfirst_int(lc)));
		own = lappend(own, source_resolve(definition, llast(keys)));
	}
	if (keys == NIL || !list_member_ptr(own, NULL))
		return subplan_plan(
			subplan_select(columns, copyObject(keys != NIL ? own : erasure->sources), NULL), source,
			columns);
	return subplan_plan((Query *) step_fix_processing_time(
							erasure->step, (Node *) source_replace(definition, keys, columns, 1)),
						source, columns);
}

/* It is a WaitingTest too. */
static bool
has_other_key(Key row, int64 time, void *context)
{
	ListedRow *listed = context;
	MemoryContext caller = MemoryContextSwitchTo(listed->memory);

	listed->row = row;
	listed->is_read = listed->matches = false;
	(void) guard_run(test_listed, listed);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(listed->memory);
	return !listed->matches;
}

static void
erase_listed_rows(ListedRow *listed)
{
	const Step *step = listed->erasure->step;
	TupleDesc captured = step->definition->captured;
	Oid late = step->stream->parts[PART_LATE];
	RowSink *doomed = create_doomed(TIDOID);
	TupleTableSlot *row;

	/* The entry of a window that failed has no values, which is not to say that its key is NULL. */
	QueryDesc *run = start_scan(late, captured,
								psprintf("late_reason <> 'error' OR num_nonnulls(%s) > 0",
										 captured->natts > 0 ? sql_column_list(captured) : "NULL"));

	while ((row = subplan_next(run)) != NULL)
	{
		if (!has_other_key(row_in(row, 1), 0, listed))
			doom(doomed, row->tts_values[0]);
	}
	subplan_end(run);
	delete_places(doomed, late);
}

/* Those of the source that the step is turned to: the listed ones, and those that wait for partners. */
static void
erase_rows(const Erasure *erasure)
{
	Step *step = erasure->step;
	StepContext context = step_context(step);
	ListedRow listed = {
		{next_listed, rewind_listed}, erasure, .width = step->definition->captured->natts};

	listed.plan = plan_key(erasure, &listed.source);
	if (listed.plan == NULL)
		return;
	listed.memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing listed row", ALLOCSET_SMALL_SIZES);
	erase_listed_rows(&listed);
	context.read_only = false;
	if (step->definition->joins != NIL)
		waiting_sift(step->execution->waiting, &context, ALL_TIME, has_other_key, &listed);
	MemoryContextDelete(listed.memory);
}

static Downstream *
open_mixers(const Erasure *erasure)
{
	int width = erasure->step->definition->columns->natts;
	int *places = palloc(width * sizeof(int));

	for (int i = 0; i < width; i++)
		places[i] = result_place_of(erasure->step, i);
	return cascade_open(erasure->mixers, places, width);
}

/* For the hooks at the end of the pass, which have their own tables to erase it from. */
static RowSink *
key_as_row(const Erasure *erasure)
{
	const Definition *definition = erasure->step->definition;
	TupleDesc desc = CreateTemplateTupleDesc(erasure->count);
	RowSink *sink;
	ListCell *lc;

	foreach(lc, result_columns(erasure, definition))
		TupleDescCopyEntry(desc, (AttrNumber) (foreach_current_index(lc) + 1), definition->columns,
						   (AttrNumber) (lfirst_int(lc) + 1));
	sink = sink_create(desc, NULL);
	tuplestore_putvalues(sink->rows, sink->desc, erasure->values.values, erasure->values.isnull);
	return sink;
}

/* It amends a pass. */
static void
erase(Execution *execution, Snapshot drained, void *context)
{
	Erasure *erasure = context;
	const Oid *parts = erasure->stream->parts;

	erasure->step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	erasure->garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing erasure", ALLOCSET_SMALL_SIZES);
	foreach_input(erasure->step)
		erase_rows(erasure);
	if (erasure->keys != NIL)
	{
		erase_results(erasure, parts[PART_RESULT], open_mixers(erasure));
		foreach_result_log(log)
		{
			if (OidIsValid(parts[log->part]))
				erase_results(erasure, parts[log->part], NULL);
		}
		erase_failed_windows(erasure);
		erase_stored(erasure, PART_STATE, execution->engine->keys->count, erasure->keys);
		erase_watermarks(erasure);
		execution->erased = key_as_row(erasure);
	}
	step_end(erasure->step);
	execution->active = true;
}

/* The place among a stream's keys of the one that is just this column of its source, or -1. */
static int
find_key(const Definition *definition, AttrNumber attribute)
{
	ListCell *lc;

	foreach(lc, definition->spec->keys)
	{
		Node *key = (Node *) source_resolve(definition, lfirst(lc));

		if (key != NULL && IsA(key, RelabelType))
			key = (Node *) ((RelabelType *) key)->arg;
		if (key != NULL && IsA(key, Var) && ((Var *) key)->varattno == attribute)
			return foreach_current_index(lc);
	}
	return -1;
}

/* The key as a cascade knows it. */
static Erasure *
key_in_cascade(const Erasure *above, Stream *stream)
{
	Erasure *erasure = palloc(sizeof(Erasure));
	const Definition *upstream = definition_load(above->stream);
	const Definition *definition = definition_load(stream);
	ListCell *lc;

	*erasure = (Erasure){stream, above->count, above->desc, above->values};
	foreach(lc, result_columns(above, upstream))
	{
		AttrNumber attribute =
			get_attnum(above->stream->parts[PART_RESULT],
					   NameStr(TupleDescAttr(upstream->columns, lfirst_int(lc))->attname));
		int key = find_key(definition, attribute);
		ListCell *column;

		if (key >= 0)
			erasure->keys = lappend_int(erasure->keys, key);
		foreach(column, definition->captured_vars)
		{
			if (lfirst_node(Var, column)->varattno == attribute)
				erasure->sources = lappend(erasure->sources, lfirst(column));
		}
	}
	if (list_length(erasure->keys) < erasure->count)
		erasure->keys = NIL;
	if (list_length(erasure->sources) < erasure->count)
		erasure->sources = NIL;
	return erasure;
}

static void
run_pass(Oid result, PassRequest request)
{
	Stream *stream = catalog_read(result, NULL);

	stream_require_whole(stream);
	request.up_to = TIME_MIN;
	(void) pass_run(stream, request);
	stream_touch(result, false);
	CommandCounterIncrement();
}

static void
forget(Erasure *erasure, bool is_cascade)
{
	Oid result = erasure->stream->parts[PART_RESULT];
	List *cascades = NIL;
	ListCell *lc;

	check_stack_depth();
	foreach(lc, repair_lock_cascades(erasure->stream, TIME_MIN))
	{
		Erasure *below = key_in_cascade(erasure, lfirst(lc));

		cascades = lappend(cascades, below);
		if (below->keys == NIL)
			erasure->mixers = lappend(erasure->mixers, below->stream);
	}

	run_pass(result, (PassRequest){.applies = is_cascade && erasure->keys == NIL});
	if (erasure->keys != NIL || erasure->sources != NIL)
		run_pass(result, (PassRequest){.amend = erase, .context = erasure});
	if (erasure->keys == NIL && erasure->sources != NIL)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("stream %s reads the key, but does not group by it",
					   stream_name(erasure->stream)),
				errdetail("Its logs, and the windows that it cannot compute again, may still show "
						  "values that came from the key."),
				errhint("Delete those yourself, or forget the key that they have there."));

	foreach(lc, cascades)
		forget(lfirst(lc), true);
}

static void
run_forget(void *argument)
{
	FunctionCallInfo fcinfo = argument;
	Stream *stream = stream_lock_as_owner(stream_argument(fcinfo));
	KeyArgument *key = key_argument(stream, fcinfo->args[1]);
	const Definition *definition = definition_load(stream);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Erasure erasure = {stream, .values = {values, isnull}};
	List *expressions = NIL;
	ListCell *lc;

	if (key == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key must name at least one key of stream %s", stream_name(stream)),
				errhint("Give a JSON object, as in '{\"customer\": 7}'."));
	foreach(lc, definition->spec->keys)
	{
		int place = foreach_current_index(lc);

		if (!key->is_named[place])
			continue;
		values[erasure.count] = key->key.values[place];
		isnull[erasure.count++] = key->key.isnull[place];
		expressions = lappend(expressions, lfirst(lc));
		erasure.keys = lappend_int(erasure.keys, place);
	}
	erasure.desc = key_desc_create(ExecTypeFromExprList(expressions), 0, erasure.count);
	forget(&erasure, false);
}

/* forget(stream, key) */
Datum
windowing_forget(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("forget()");
	lock_wait_retry(GIVE_WAY_IN_DEADLOCK, run_forget, fcinfo);
	PG_RETURN_VOID();
}
