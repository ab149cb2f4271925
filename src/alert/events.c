/*
 * events.c
 *		Gathers the events of one level, and writes them to its tables.
 *
 * What takes earlier alerts back comes first. The rest go by the time that they are about, across all
 * timelines, so the alerts of a backlog read as they would have if each row had had its own pass.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/async.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "alert/events.h"
#include "alert/tables.h"
#include "rollup/sqltext.h"
#include "sweep/steps.h"

/* The columns of an event, before its timeline. */
enum
{
	GATHERED_KIND,
	GATHERED_MOMENT,
	GATHERED_START,
	GATHERED_TIMELINE, /* a number for each */
	GATHERED_WINDOW_ID,
	GATHERED_IS_KEPT, /* the said table is to have the window as this event gives it */
	GATHERED_DURING,
	GATHERED_COUNTS,
	GATHERED_WIDTH = GATHERED_COUNTS + ALERT_COUNTS
};

struct Events
{
	const Alerting *alerting;
	const Level *level;
	TimeType type;
	TupleDesc timeline;
	RowSink *gathered;
	RowSink *outdated; /* places in the said table */
	RowSink *timers;   /* new ones */
	bool has_moved_timers;
	int64 timelines;
	int64 opened;
};

Events *
events_begin(const Alerting *alerting, const Level *level)
{
	const NamedType own[GATHERED_WIDTH] = {{"kind", INT4OID},
										   {"moment", INT8OID},
										   {"start", INT8OID},
										   {"timeline", INT8OID},
										   {"known_id", INT8OID},
										   {"is_kept", BOOLOID},
										   {"during", level->during->type},
										   {"count_1", INT8OID},
										   {"count_2", INT8OID},
										   {"count_3", NUMERICOID},
										   {"count_4", NUMERICOID}};
	Events *events = palloc0(sizeof(Events));

	events->alerting = alerting;
	events->level = level;
	events->type = time_type_of(get_range_subtype(level->during->type));
	events->timeline = tables_timeline(level);
	events->gathered = sink_create(sql_describe(own, GATHERED_WIDTH), events->timeline);
	events->outdated = sink_create(sql_describe(&(NamedType){"place", TIDOID}, 1), NULL);
	events->timers = sink_create(sql_describe(&(NamedType){"due", INT8OID}, 1), events->timeline);
	return events;
}

static void
put_with_timeline(const Events *events, RowSink *sink, Key timeline)
{
	int count = events->timeline->natts;

	memcpy(sink->values + sink->desc->natts - count, timeline.values, count * sizeof(Datum));
	memcpy(sink->isnull + sink->desc->natts - count, timeline.isnull, count * sizeof(bool));
	sink_put(sink);
}

static void
outdate(Events *events, const ItemPointerData *place)
{
	events->outdated->values[0] = PointerGetDatum(place);
	sink_put(events->outdated);
}

/* Goes through a timeline's steps in the order of time. */
typedef struct CountsReader
{
	StepsCursor cursor;
	bool has_next; /* the cursor is at a step that is still to come */
	int32 number;  /* of the one before it */
} CountsReader;

static CountsReader
begin_counting(bytea *steps)
{
	CountsReader counting = {0};

	if (steps != NULL)
	{
		counting.cursor = steps_open(steps);
		counting.has_next = steps_next(&counting.cursor);
	}
	return counting;
}

static void
count_at(CountsReader *counting, int64 time, Datum values[ALERT_COUNTS])
{
	StepCounts counts = {0};

	while (counting->has_next && counting->cursor.reader.time <= time)
	{
		counting->number = counting->cursor.reader.number;
		counting->has_next = steps_next(&counting->cursor);
	}
	steps_read_counts(&counting->cursor, counting->number, &counts);
	values[0] = Int64GetDatum(counts.active);
	values[1] = Int64GetDatum(counts.total);
	values[2] = weights_numeric(&counts.weights, true);
	values[3] = weights_numeric(&counts.weights, false);
}

/* One timeline's events from match_windows. "steps" has a roll-up's counts, or is NULL if it has no child. */
void
events_add(Events *events, Key timeline, const List *matched, bytea *steps)
{
	RowSink *sink = events->gathered;
	CountsReader counting = begin_counting(steps);
	ListCell *lc;

	events->timelines++;
	foreach(lc, matched)
	{
		const AlertEvent *event = lfirst(lc);

		CHECK_FOR_INTERRUPTS();
		sink->values[GATHERED_KIND] = Int32GetDatum(event->kind);
		sink->values[GATHERED_MOMENT] = Int64GetDatum(event->moment);
		sink->values[GATHERED_START] = Int64GetDatum(event->times.since);
		sink->values[GATHERED_TIMELINE] = Int64GetDatum(events->timelines);
		sink->values[GATHERED_WINDOW_ID] = Int64GetDatum(event->said != NULL ? event->said->id : 0);
		sink->isnull[GATHERED_WINDOW_ID] = event->said == NULL;
		sink->values[GATHERED_IS_KEPT] =
			BoolGetDatum(event->is_last && event->kind != EVENT_RETRACTED);
		sink->values[GATHERED_DURING] = span_to_range(events->type, event->times);
		count_at(&counting, event->moment, sink->values + GATHERED_COUNTS);
		put_with_timeline(events, sink, timeline);

		events->opened += event->kind == EVENT_OPENED;
		if (event->is_last && event->said != NULL)
			outdate(events, &event->said->place);
	}
}

void
events_add_timer(Events *events, Key timeline, int64 due)
{
	events->timers->values[0] = Int64GetDatum(due);
	put_with_timeline(events, events->timers, timeline);
	events->has_moved_timers = true;
}

void
events_drop_timer(Events *events, ItemPointer place)
{
	outdate(events, place);
	events->has_moved_timers = true;
}

/* The events, each with its window_id. The new windows are numbered in the order in which they open. */
static char *
with_window_ids(const AlertProgress *progress)
{
	return psprintf(
		"(SELECT *, coalesce(known_id, " INT64_FORMAT " + dense_rank() OVER "
		"(PARTITION BY known_id IS NULL ORDER BY start, timeline)) AS window_id FROM sink) events",
		progress->last_window_id);
}

static void
write_said(Events *events, AlertProgress *progress)
{
	char *said = sql_relation_name(events->alerting->said);
	char *columns = sql_join(
		lappend(tables_names(events->timeline, events->timeline->natts), "window_id, during"));

	sink_write(
		events->outdated,
		psprintf("DELETE FROM ONLY %s WHERE ctid = ANY (ARRAY(SELECT place FROM sink))", said));
	sink_insert(events->timers, events->alerting->said);
	if (sink_count(events->gathered) > 0)
		sink_run(events->gathered,
				 psprintf("INSERT INTO %1$s (%2$s) SELECT %2$s FROM %3$s WHERE is_kept", said,
						  columns, with_window_ids(progress)));
	if (events->has_moved_timers)
		progress->due =
			sql_number(psprintf("SELECT min(due) FROM ONLY %s WHERE due IS NOT NULL", said),
					   INT8OID, TIME_MAX);
}

static char *
alerts_query(const Events *events, const AlertProgress *progress)
{
	List *values = list_make4(
		psprintf(INT64_FORMAT
				 " + row_number() OVER (ORDER BY least(kind, %d), moment, start, timeline)",
				 progress->last_alert_id, EVENT_OPENED),
		"(SELECT clock_timestamp())",
		psprintf("CASE kind WHEN %d THEN 'retracted' WHEN %d THEN 'revised' WHEN %d THEN 'opened' "
				 "ELSE 'closed' END",
				 EVENT_RETRACTED, EVENT_REVISED, EVENT_OPENED),
		"window_id");

	values = lappend(list_concat(values, tables_names(events->timeline, events->timeline->natts)),
					 "during");
	values =
		list_concat(values, sql_numbered("count", events->level->child != NULL ? ALERT_COUNTS : 0));
	return psprintf("SELECT %s FROM %s ORDER BY 1",
					sql_join(sql_cast(values, tables_alert_columns(events->level))),
					with_window_ids(progress));
}

/* The table's triggers get the owner's search path. */
static void
write_alerts(const Events *events, const AlertProgress *progress, const char *path)
{
	TupleDesc columns = tables_alert_columns(events->level);
	RowSink *alerts;
	Identity caller;

	for (int i = 0; i < columns->natts; i++)
		TupleDescAttr(columns, i)->atttypmod = -1;
	alerts = sink_create(columns, NULL);
	sink_fill(alerts, events->gathered, NULL, alerts_query(events, progress));
	caller = sql_become(GetUserId());
	sql_set("search_path", path);
	sink_insert(alerts, events->alerting->alerts);
	sql_return_to(caller);
	Async_Notify("windowing", sql_relation_name(events->alerting->alerts));
}

/* Ends the events. An alert that a BEFORE trigger skips is as one that the user has deleted. */
void
events_write(Events *events, AlertProgress *progress, const char *path)
{
	int64 count = sink_count(events->gathered);

	write_said(events, progress);
	if (count > 0)
		write_alerts(events, progress, path);
	sink_end(events->gathered);
	progress->last_alert_id += count;
	progress->last_window_id += events->opened;
}
