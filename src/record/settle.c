/*
 * settle.c
 *		Works out is_active for the spans of a watched recording, at the end of each pass.
 *
 * The stream writes what the rows reported (signals.h), and each span follows from its own rows. So late
 * rows and corrections need to know nothing of hysteresis, open_after or close_after. Those depend on a
 * key's earlier and later spans, but never cut a span: they only decide its "verdict", which is three columns:
 *
 *	is_active		what every level sees
 *	last_reading	the state that the key's rows had last set
 *	settles_at		the clock at which the verdict will change with no new span, or NULL
 *
 * A "stretch" is a run of spans in which the key's state is active throughout, or is not. Once a stretch has
 * lasted long enough, the key shows that state from the stretch's start. Until then it shows the old one.
 *
 * For each key that the pass has touched, or whose settles_at has come, we go back to a span whose verdict
 * cannot have changed, and then forward until the verdicts are again those that are stored.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "commands/async.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "record/settle.h"
#include "rollup/level.h"
#include "stream/catalog/stream.h"
#include "stream/definition/signals.h"
#include "stream/pass/hooks.h"
#include "stream/step/recording_clock.h"
#include "stream/step/result_writer.h"

enum
{
	VERDICT_ACTIVE,
	VERDICT_READING,
	VERDICT_SETTLES_AT,
	VERDICT_COUNT
};

/* The columns of a key's work, before the key itself. */
enum
{
	WORK_SINCE, /* the least and the greatest start of the spans to look at */
	WORK_UNTIL,
	WORK_WAS_ACTIVE, /* the old verdict of the first that the pass has deleted */
	WORK_READING,
	WORK_KEY
};

typedef enum KeyState
{
	KEY_INACTIVE,
	KEY_ACTIVE,
	KEY_ABSENT
} KeyState;

/* What is needed of one span. */
typedef struct Judged
{
	ItemPointerData place;
	Span times;
	NullableDatum signals[SIGNAL_COUNT]; /* but for the durations */
	bool is_silent;
	int64 silent_at; /* or else the clock at which it will be, as rows in between may yet come */
	int64 open_after;
	int64 close_after;
	NullableDatum stored[VERDICT_COUNT];
	bool reading; /* the key's last, up to here */
} Judged;

typedef struct Settling
{
	const SpanTable *spans;
	int64 clock_before; /* the pass */
	Step *step;
	int *places; /* of the stream's columns in the table, from 0 */
	int signal_places[SIGNAL_COUNT];
	int verdict_places[VERDICT_COUNT];
	int silent_place;
	int window_place;
	Cursor *earlier;
	Cursor *later;
	TupleTableSlot *fetched;
	RowSink *updates;

	/* Of the key that is being settled. */
	bool reading;
	bool shows_active;
	List *waiting; /* the Judged spans of a stretch that has not lasted long enough */
} Settling;

static NullableDatum
value_at(const TupleTableSlot *row, int place)
{
	return (NullableDatum){row->tts_values[place], row->tts_isnull[place]};
}

static bool
is_true(NullableDatum value)
{
	return !value.isnull && DatumGetBool(value.value);
}

/* Returns false at the end of the key's spans. */
static bool
read_span(const Settling *settling, Cursor *cursor, ScanDirection direction, Judged *span)
{
	const Definition *definition = settling->step->definition;
	const TupleTableSlot *row = cursor->row;
	const NullableDatum *signals = span->signals;
	TimeRange range;

	CHECK_FOR_INTERRUPTS();
	if (!cursor_next(cursor, direction) || row->tts_isnull[settling->window_place] ||
		!time_range_read(row->tts_values[settling->window_place], &range))
		return false;
	span->place = row->tts_tid;
	span->times = (Span){range.start, range.end};
	for (int i = 0; i < SIGNAL_COUNT; i++)
		span->signals[i] = value_at(row, settling->signal_places[i]);
	for (int i = 0; i < VERDICT_COUNT; i++)
		span->stored[i] = value_at(row, settling->verdict_places[i]);
	span->is_silent = is_true(value_at(row, settling->silent_place));
	span->silent_at = TIME_MAX;
	if (span->is_silent && settling->step->progress->recording_clock <= range.start)
	{
		span->is_silent = false;
		span->silent_at = time_add(range.start, 1);
	}
	span->open_after = signals_duration(definition, signals[SIGNAL_OPEN_AFTER].value,
										signals[SIGNAL_OPEN_AFTER].isnull);
	span->close_after = signals_duration(definition, signals[SIGNAL_CLOSE_AFTER].value,
										 signals[SIGNAL_CLOSE_AFTER].isnull);
	span->reading = is_true(span->stored[VERDICT_READING]);
	return true;
}

/* Before open_after and close_after. */
static KeyState
state_in(const Judged *span)
{
	if (is_true(span->signals[SIGNAL_IS_RETIRED]) ||
		(span->is_silent && span->signals[SIGNAL_WHEN_SILENT].isnull))
		return KEY_ABSENT;
	return (span->is_silent ? is_true(span->signals[SIGNAL_WHEN_SILENT]) : span->reading)
			   ? KEY_ACTIVE
			   : KEY_INACTIVE;
}

/* Adds a span to the pass's touched rows, as it is and with a new verdict. */
static void
note_change(const Settling *settling, Judged *span, const NullableDatum *verdict)
{
	RowSink *touched = settling->step->execution->touched;
	int width = settling->step->definition->columns->natts;
	TupleTableSlot *row = settling->fetched;

	if (!table_tuple_fetch_row_version(settling->later->scan->heapRelation, &span->place,
									   SnapshotAny, row))
		elog(ERROR, "could not fetch a span of %s", settling->spans->name);
	for (int i = 0; i < width; i++)
		touched->values[1 + i] =
			slot_getattr(row, settling->places[i] + 1, &touched->isnull[1 + i]);
	for (int sign = -1; sign <= 1; sign += 2)
	{
		const NullableDatum *noted = sign < 0 ? span->stored : verdict;

		touched->values[0] = Int32GetDatum(sign);
		for (int i = 0; i < VERDICT_COUNT; i++)
		{
			touched->values[1 + width + i] = noted[i].value;
			touched->isnull[1 + width + i] = noted[i].isnull;
		}
		sink_put(touched);
	}
}

/* Gives a span the state that its key shows. Returns whether that has changed its verdict. */
static bool
write_verdict(const Settling *settling, Judged *span, int64 decided_at)
{
	int64 settles_at = Min(decided_at, span->silent_at);
	bool is_timed = settles_at <= time_greatest(settling->step->shape->range_type);
	NullableDatum verdict[VERDICT_COUNT] = {
		[VERDICT_ACTIVE] = {BoolGetDatum(settling->shows_active),
							!settling->shows_active && state_in(span) == KEY_ABSENT},
		[VERDICT_READING] = {BoolGetDatum(span->reading), false},
		[VERDICT_SETTLES_AT] = {Int64GetDatum(settles_at), !is_timed || settles_at == TIME_MAX}};
	RowSink *updates = settling->updates;
	bool differs = false;

	for (int i = 0; i < VERDICT_COUNT; i++)
	{
		differs |= verdict[i].isnull != span->stored[i].isnull ||
				   (!verdict[i].isnull && verdict[i].value != span->stored[i].value);
		updates->values[1 + i] = verdict[i].value;
		updates->isnull[1 + i] = verdict[i].isnull;
	}
	if (!differs)
		return false;
	updates->values[0] = PointerGetDatum(&span->place);
	sink_put(updates);
	note_change(settling, span, verdict);
	return true;
}

/* When the waiting stretch has lasted long enough. */
static int64
lasts_at(const Settling *settling)
{
	const Judged *first = linitial(settling->waiting);

	return time_add(first->times.since,
					settling->shows_active ? first->close_after : first->open_after);
}

/* If the stretch is long enough, but the clock has yet to say so, its first span waits for that. */
static void
end_stretch(Settling *settling, bool is_decided)
{
	int64 settles_at = TIME_MAX;
	ListCell *lc;

	if (settling->waiting == NIL)
		return;
	if (is_decided)
		settling->shows_active = !settling->shows_active;
	else if (((Judged *) llast(settling->waiting))->times.until >= lasts_at(settling))
		settles_at = lasts_at(settling);
	foreach(lc, settling->waiting)
		(void) write_verdict(settling, lfirst(lc),
							 lc == list_head(settling->waiting) ? settles_at : TIME_MAX);
	list_free_deep(settling->waiting);
	settling->waiting = NIL;
}

/* A retired key is in no count, so close_after does not keep its window open. */
static void
extend_stretch(Settling *settling, const Judged *span)
{
	int64 since;

	settling->waiting =
		lappend(settling->waiting, memcpy(palloc(sizeof(Judged)), span, sizeof(Judged)));
	since = ((Judged *) linitial(settling->waiting))->times.since;
	if (is_true(span->signals[SIGNAL_IS_RETIRED]) || lasts_at(settling) == since ||
		lasts_at(settling) <= Min(span->times.until, settling->step->progress->recording_clock))
		end_stretch(settling, true);
}

/* Starts a cursor at a key's spans that start at a time: on the far side of them, for its direction. */
static void
seek(const Settling *settling, Cursor *cursor, Key key, int64 start)
{
	TimeRange bound = {start, TIME_MAX, RANGE_LB_INC | RANGE_UB_INF};
	int nkeys = cursor->nconditions - 1;

	if (cursor == settling->later)
		bound = (TimeRange){start, start, RANGE_LB_INC | RANGE_UB_INC};
	for (int i = 0; i < nkeys; i++)
		cursor_set(cursor, i, key.values[i], key.isnull[i]);
	cursor_set(cursor, nkeys, time_range_make(settling->step->shape->range_type, &bound), false);
	cursor_start(cursor);
}

/* Does a span show its own state, whatever has changed from "since" on? */
static bool
is_certain(const Judged *span, int64 since)
{
	return span->times.since < since && !span->stored[VERDICT_READING].isnull &&
		   is_true(span->stored[VERDICT_ACTIVE]) == (state_in(span) == KEY_ACTIVE) &&
		   time_add(span->times.since, Max(span->open_after, span->close_after)) <= since;
}

/*
 * Returns the start of the span to begin with, and sets the key's state before it. A key begins inactive,
 * unless "retain" has deleted its first spans. Then its oldest goes on from the verdict that it had.
 */
static int64
find_beginning(Settling *settling, const TupleTableSlot *work, Key key)
{
	int64 since = DatumGetInt64(work->tts_values[WORK_SINCE]);
	NullableDatum was_active = value_at(work, WORK_WAS_ACTIVE);
	NullableDatum reading = value_at(work, WORK_READING);
	int64 start = since;
	bool is_found = false;
	Judged span;

	seek(settling, settling->earlier, key, since);
	while (!is_found && read_span(settling, settling->earlier, BackwardScanDirection, &span))
	{
		start = span.times.since;
		is_found = is_certain(&span, since);
		if (!span.stored[VERDICT_READING].isnull)
		{
			was_active = span.stored[VERDICT_ACTIVE];
			reading = span.stored[VERDICT_READING];
		}
	}
	is_found |= start <= settling->step->progress->forgotten_until;
	settling->shows_active = is_found && is_true(was_active);
	settling->reading = is_found && is_true(reading);
	return start;
}

static void
settle_key(Settling *settling, const TupleTableSlot *work)
{
	Key key = {work->tts_values + WORK_KEY, work->tts_isnull + WORK_KEY};
	int64 until = DatumGetInt64(work->tts_values[WORK_UNTIL]);
	Judged span;

	seek(settling, settling->later, key, find_beginning(settling, work, key));
	while (read_span(settling, settling->later, ForwardScanDirection, &span))
	{
		if (!span.signals[SIGNAL_READING].isnull)
			settling->reading = is_true(span.signals[SIGNAL_READING]);
		span.reading = settling->reading;
		if ((state_in(&span) == KEY_ACTIVE) != settling->shows_active)
		{
			extend_stretch(settling, &span);
			continue;
		}
		end_stretch(settling, false);
		if (!write_verdict(settling, &span, TIME_MAX) && span.times.since > until)
			break;
	}
	end_stretch(settling, false);
}

/* SQL for the spans whose verdict the clock may have changed. Only reset() and adoption take the clock back. */
static char *
reached_by_clock(const Settling *settling)
{
	TimeType type = settling->step->shape->range_type;
	int64 clock = settling->step->progress->recording_clock;
	char *time = sql_literal(time_bound_type(type),
							 Int64GetDatum(Min(Max(clock, time_least(type)), time_greatest(type))));
	char *is_due = psprintf("%s <= %s", settling->spans->settles_at->quoted, time);

	if (clock < settling->clock_before)
		return psprintf("%s OR (upper(%s) <= %s) IS NOT TRUE", is_due,
						settling->spans->during->quoted, time);
	return is_due;
}

/* A row for each key that has spans to look at. */
static RowSink *
find_work(const Settling *settling)
{
	const Step *step = settling->step;
	const SpanTable *spans = settling->spans;
	const Definition *definition = step->definition;
	Oid time = time_bound_type(step->shape->range_type);
	TupleDesc desc = CreateTemplateTupleDesc(WORK_KEY + list_length(definition->key_columns));
	char *keys = "";
	Identity caller = sql_become(GetUserId());
	char *deleted;
	RowSink *work;
	ListCell *lc;

	for (int i = 0; i < WORK_KEY; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, i <= WORK_UNTIL ? time : BOOLOID, -1,
						   0);
	foreach(lc, definition->key_columns)
	{
		TupleDescCopyEntry(desc, (AttrNumber) (WORK_KEY + foreach_current_index(lc) + 1),
						   definition->columns, (AttrNumber) (lfirst_int(lc) + 1));
		keys = psprintf("%s, %s", keys, sql_column_name(definition->columns, lfirst_int(lc)));
	}
	deleted = psprintf("ORDER BY %s) FILTER (WHERE %s IS NOT NULL))[1]", spans->during->quoted,
					   spans->last_reading->quoted);
	work = sink_create(NULL, desc);
	sink_fill(
		work, step->execution->touched, NULL,
		psprintf("SELECT min(lower(%1$s)), max(lower(%1$s)), (array_agg(%2$s %4$s, "
				 "(array_agg(%3$s %4$s%5$s FROM (SELECT %1$s, %2$s, %3$s%5$s FROM sink UNION ALL "
				 "SELECT %1$s, %2$s, %3$s%5$s FROM ONLY %6$s WHERE %7$s) spans "
				 "GROUP BY ()%5$s HAVING count(%1$s) > 0",
				 spans->during->quoted, spans->active->quoted, spans->last_reading->quoted, deleted,
				 keys, spans->name, reached_by_clock(settling)));
	sql_return_to(caller);
	return work;
}

static void
settle_all(Settling *settling, RowSink *work)
{
	Step *step = settling->step;
	const Definition *definition = step->definition;
	TupleTableSlot *row = MakeSingleTupleTableSlot(work->desc, &TTSOpsMinimalTuple);
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing settle", ALLOCSET_DEFAULT_SIZES);

	settling->places = palloc(definition->columns->natts * sizeof(int));
	for (int i = 0; i < definition->columns->natts; i++)
		settling->places[i] = result_place_of(step, i);
	for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
		settling->signal_places[signal] = settling->places[signals_column(definition, signal)];
	settling->silent_place = settling->places[signals_is_silent_column(definition)];
	settling->window_place = settling->places[definition->window_column];
	settling->earlier = result_cursor_open(step, false, true);
	settling->later = result_cursor_open(step, true, false);
	settling->fetched = table_slot_create(settling->later->scan->heapRelation, NULL);
	while (tuplestore_gettupleslot(work->rows, true, false, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		slot_getallattrs(row);
		settle_key(settling, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	ExecDropSingleTupleTableSlot(settling->fetched);
	result_cursor_close(settling->earlier);
	result_cursor_close(settling->later);
	ExecDropSingleTupleTableSlot(row);
	MemoryContextDelete(garbage);
}

static void
write_verdicts(const Settling *settling)
{
	const SpanTable *spans = settling->spans;
	Step *step = settling->step;
	int64 wanted = sink_count(settling->updates);
	int64 made = (int64) sink_write(
		settling->updates,
		psprintf(
			"UPDATE ONLY %1$s AS spans SET (%2$s, %3$s, %4$s) = (sink.%2$s, sink.%3$s, sink.%4$s) "
			"FROM sink WHERE spans.ctid OPERATOR(pg_catalog.=) sink.ctid",
			spans->name, spans->active->quoted, spans->last_reading->quoted,
			spans->settles_at->quoted));

	if (made < wanted)
		result_report_missed_rows(step, made, wanted);
	if (wanted > 0)
	{
		step->execution->active = true;
		Async_Notify("windowing", stream_name(step->stream));
	}
}

/* The least settles_at, or TIME_MAX. */
static int64
next_verdict(const SpanTable *spans)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);
	TupleTableSlot *row;
	RowSink *found;
	int64 least = TIME_MAX;

	TupleDescInitEntry(desc, 1, NULL, spans->settles_at->type, -1, 0);
	found = sink_create(NULL, desc);
	sink_fill(found, NULL, NULL,
			  psprintf("SELECT %1$s FROM ONLY %2$s WHERE %1$s IS NOT NULL ORDER BY 1 LIMIT 1",
					   spans->settles_at->quoted, spans->name));
	row = MakeSingleTupleTableSlot(found->desc, &TTSOpsMinimalTuple);
	if (tuplestore_gettupleslot(found->rows, true, false, row))
	{
		slot_getallattrs(row);
		least = DatumGetInt64(row->tts_values[0]);
	}
	ExecDropSingleTupleTableSlot(row);
	tuplestore_end(found->rows);
	return least;
}

static void
settle_spans(Execution *execution, Settling *settling)
{
	TupleDesc place = CreateTemplateTupleDesc(1 + VERDICT_COUNT);
	TupleDesc touched = execution->touched->desc;
	RowSink *work;

	TupleDescInitEntry(place, 1, "ctid", TIDOID, -1, 0);
	for (int i = 0; i < VERDICT_COUNT; i++)
		TupleDescCopyEntry(place, (AttrNumber) (i + 2), touched,
						   (AttrNumber) (touched->natts - VERDICT_COUNT + i + 1));
	settling->updates = sink_create(NULL, place);
	settling->step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);
	work = find_work(settling);
	settle_all(settling, work);
	tuplestore_end(work->rows);
	write_verdicts(settling);
	step_end(settling->step);
}

static TimestampTz
finish_pass(Execution *execution, void *context)
{
	Settling *settling = context;
	int64 clock = execution->stream->progress.recording_clock;
	int64 next = next_verdict(settling->spans);

	if (sink_count(execution->touched) > 0 || next <= clock || clock < settling->clock_before)
	{
		settle_spans(execution, settling);
		next = next_verdict(settling->spans);
	}
	return recording_clock_reaches(execution, next);
}

static void *
begin_pass(Execution *execution)
{
	const Stream *stream = execution->stream;
	const Level *level;
	Settling *settling;
	List *verdict;
	List *places = NIL;
	ListCell *lc;

	if (!signals_are_watched(execution->definition))
		return NULL;
	level = level_try_read(stream->parts[PART_RECORDING]);
	if (level == NULL || level->spans->table != stream->parts[PART_RESULT] ||
		level->spans->settles_at == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the view of recording %s has been replaced", stream_name(stream)),
				errhint("Give the view its old definition, or drop the recording."));

	settling = palloc0(sizeof(Settling));
	settling->spans = level->spans;

	/* Adopted verdicts go by the clock of another recording, which may have been anywhere. */
	settling->clock_before =
		!stream->progress.backfilled && option_is_true(&stream->options, OPTION_ADOPT)
			? TIME_MAX
			: stream->progress.recording_clock;
	verdict =
		list_make3(level->spans->active, level->spans->last_reading, level->spans->settles_at);
	foreach(lc, verdict)
	{
		int place = get_attnum(level->spans->table, ((Column *) lfirst(lc))->name) - 1;

		settling->verdict_places[foreach_current_index(lc)] = place;
		places = lappend_int(places, place);
	}
	execution_watch_columns(execution, places);
	return settling;
}

void
settle_init(void)
{
	hooks_register(HOOK_SETTLE, (PassHook){begin_pass, finish_pass});
}
