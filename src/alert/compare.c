/*
 * compare.c
 *		Compares a level's windows with what its alerts have said, for some keys and times.
 *
 * One sorted query brings the two together, and match.c is given a timeline at a time. Any keys and any
 * times may be compared, so long as both sides are read for the same: where nothing has changed, nothing
 * is found.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/multirangetypes.h"

#include "alert/compare.h"
#include "alert/tables.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "sweep/steps.h"

/* The columns of a row of either side, after its timeline. */
enum
{
	SIDE_ASKED,
	SIDE_WINDOWS,
	SIDE_STEPS,
	SIDE_DUE,
	SIDE_PLACE, /* NULL unless the row is from the said table */
	SIDE_WINDOW_ID,
	SIDE_WIDTH
};

/* What both sides have for one timeline. */
typedef struct Timeline
{
	Key key;
	Span asked; /* less the times at which "retain" has left it in doubt */
	List *said;
	List *found;
	bytea *steps;
	int64 due;
	int64 said_due;
	ItemPointerData timer; /* valid if the said table has one */
} Timeline;

static RowSink *
create_sides(const Level *level)
{
	const NamedType own[SIDE_WIDTH] = {{"asked", level->during->type},
									   {"windows", get_range_multirange(level->during->type)},
									   {"steps", BYTEAOID},
									   {"due", INT8OID},
									   {"place", TIDOID},
									   {"window_id", INT8OID}};

	return sink_create(tables_timeline(level), sql_describe(own, SIDE_WIDTH));
}

static List *
spans_of(Datum value)
{
	MultirangeType *windows = DatumGetMultirangeTypeP(value);
	TypeCacheEntry *type =
		lookup_type_cache(MultirangeTypeGetOid(windows), TYPECACHE_MULTIRANGE_INFO);
	List *spans = NIL;

	for (int i = 0; i < (int) windows->rangeCount; i++)
	{
		Span *span = palloc(sizeof(Span));

		*span = span_of_range(RangeTypePGetDatum(multirange_get_range(type->rngtype, windows, i)));
		spans = lappend(spans, span);
	}
	return spans;
}

static void
add_side(Timeline *timeline, const Datum *values, const bool *isnull)
{
	int64 due = isnull[SIDE_DUE] ? TIME_MAX : DatumGetInt64(values[SIDE_DUE]);

	timeline->asked = span_intersection(timeline->asked, span_of_range(values[SIDE_ASKED]));
	if (isnull[SIDE_PLACE])
	{
		if (!isnull[SIDE_WINDOWS])
			timeline->found = list_concat(timeline->found, spans_of(values[SIDE_WINDOWS]));
		timeline->steps = isnull[SIDE_STEPS] ? NULL : DatumGetByteaPCopy(values[SIDE_STEPS]);
		timeline->due = due;
	}
	else if (isnull[SIDE_WINDOW_ID])
	{
		timeline->timer = *(ItemPointer) DatumGetPointer(values[SIDE_PLACE]);
		timeline->said_due = due;
	}
	else
	{
		SaidWindow *said = palloc(sizeof(SaidWindow));

		*said = (SaidWindow){DatumGetInt64(values[SIDE_WINDOW_ID]),
							 *(Span *) linitial(spans_of(values[SIDE_WINDOWS])),
							 *(ItemPointer) DatumGetPointer(values[SIDE_PLACE])};
		timeline->said = lappend(timeline->said, said);
	}
}

static void
finish_timeline(const Comparison *comparison, Timeline *timeline)
{
	bool is_whole = !span_is_empty(timeline->asked);
	List *matched =
		is_whole ? match_windows(timeline->said, timeline->found, timeline->asked) : NIL;
	bool moves_timer = timeline->due != timeline->said_due;

	if (matched != NIL)
		events_add(comparison->events, timeline->key, matched, timeline->steps);
	if (moves_timer && ItemPointerIsValid(&timeline->timer))
		events_drop_timer(comparison->events, &timeline->timer);
	if (moves_timer && timeline->due != TIME_MAX)
		events_add_timer(comparison->events, timeline->key, timeline->due);
	if (comparison->changed != NULL && is_whole && (matched != NIL || moves_timer))
		suspects_add(comparison->changed, timeline->key, timeline->asked);
}

/* "query" gives the rows of both sides, and may read "sink". */
static void
compare_sides(const Comparison *comparison, RowSink *sink, const char *query)
{
	RowSink *sides = create_sides(comparison->level);
	int width = sides->desc->natts - SIDE_WIDTH;
	KeyDesc *desc = key_desc_create(sides->desc, 0, width);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing timeline", ALLOCSET_DEFAULT_SIZES);
	Timeline *timeline = NULL;
	TupleTableSlot *row;

	sink_fill(sides, sink, NULL,
			  psprintf("SELECT * FROM (%s) sides (%s)%s%s", query, sql_column_list(sides->desc),
					   width > 0 ? " ORDER BY " : "", sql_join(tables_names(sides->desc, width))));
	foreach_sink_row(row, sides)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);
		Key key = {row->tts_values, row->tts_isnull};

		if (timeline != NULL && key_compare(desc, timeline->key, key) != 0)
		{
			finish_timeline(comparison, timeline);
			MemoryContextReset(memory);
			timeline = NULL;
		}
		if (timeline == NULL)
		{
			timeline = palloc(sizeof(Timeline));
			*timeline =
				(Timeline){key_copy(desc, key), ALL_TIME, .due = TIME_MAX, .said_due = TIME_MAX};
		}
		add_side(timeline, row->tts_values + width, row->tts_isnull + width);
		MemoryContextSwitchTo(caller);
	}
	if (timeline != NULL)
		finish_timeline(comparison, timeline);
	MemoryContextDelete(memory);
	sink_end(sides);
}

/* The said table's rows that meet some conditions and overlap or touch a range. Timers have no bounds. */
static char *
said_side(const Comparison *comparison, List *where, const char *asked)
{
	const SpanTable *spans = comparison->level->spans;
	TupleDesc timeline = tables_timeline(comparison->level);

	where = list_concat(where, sql_overlaps_by_end(spans, "said.during", asked));
	return psprintf("SELECT %s FROM ONLY %s said WHERE %s",
					sql_join(lappend(sql_each("said.%s", tables_names(timeline, timeline->natts)),
									 psprintf("%s, multirange(said.during), NULL::bytea, said.due, "
											  "said.ctid, said.window_id",
											  asked))),
					sql_relation_name(comparison->alerting->said), sql_and(where));
}

static List *
recording_key(const SpanTable *spans)
{
	return list_concat_copy(spans->key, spans->partition);
}

/*
 * Both sides for one key "suspect". A key's spans do not overlap, and its "asked" starts where one does,
 * so the index on key and window finds them. "equal" makes the conditions on the key.
 */
static char *
recording_sides(const Comparison *comparison, const char *needed,
				List *(*equal)(List *, List *, List *) )
{
	const Level *level = comparison->level;
	const SpanTable *spans = level->spans;
	TupleDesc timeline = tables_timeline(level);
	List *key = recording_key(spans);
	List *names = tables_names(timeline, list_length(key));
	List *sought = sql_each("suspect.%s", names);
	List *columns =
		sql_cast(sql_columns("spans", list_concat_copy(key, spans->segments)), timeline);
	char *during = psprintf("spans.%s", spans->during->quoted);
	char *type = sql_type(spans->during->type);

	columns = lappend(columns, psprintf("suspect.asked, multirange(%s), NULL::bytea, NULL::bigint, "
										"NULL::tid, NULL::bigint",
										during));
	return psprintf(
		"SELECT %1$s FROM %2$s spans WHERE %3$s AND %4$s AND spans.%5$s "
		"AND %6$s >= %7$s(lower(suspect.asked), lower(suspect.asked), '[]') "
		"AND %6$s < %7$s(%8$s, NULL) UNION ALL %9$s",
		sql_join(columns), spans->name, needed,
		sql_and(equal(key, sql_columns("spans", key), sought)), spans->active->quoted, during, type,
		sql_range_end(spans, "suspect.asked"),
		said_side(comparison,
				  lcons(pstrdup(needed), equal(key, sql_each("said.%s", names), sought)),
				  "suspect.asked"));
}

/*
 * A recording's windows are its active spans, joined where they touch. "rows" is a query with the key, the
 * partition and a range. Only plain equality can use the index well, so a key with a NULL has its own branch.
 */
static void
compare_recording(const Comparison *comparison, RowSink *sink, const char *rows)
{
	const Level *level = comparison->level;
	List *names = tables_names(tables_timeline(level), list_length(level_timeline_key(level)));
	char *no_null = sql_and(sql_not_null(sql_each("suspect.%s", names)));

	compare_sides(
		comparison, sink,
		psprintf("SELECT sides.* FROM (SELECT %s FROM (%s) given (%s)%s) suspect, "
				 "LATERAL (%s UNION ALL %s OFFSET 0) sides WHERE suspect.asked IS NOT NULL",
				 sql_join(lappend(list_copy(names), "range_merge(range_agg(during)) AS asked")),
				 rows, sql_join(lappend(list_copy(names), "during")), sql_group_by(names),
				 recording_sides(comparison, no_null, sql_equal),
				 recording_sides(comparison, psprintf("NOT (%s)", no_null), sql_not_distinct)));
}

/* The key, partition and range of the active spans in a relation. */
static char *
active_spans(const Level *level, const char *relation)
{
	const SpanTable *spans = level->spans;
	List *columns = sql_cast(sql_columns("spans", recording_key(spans)), tables_timeline(level));

	return psprintf("SELECT %s FROM %s spans WHERE spans.%s",
					sql_join(lappend(columns, psprintf("spans.%s", spans->during->quoted))),
					relation, spans->active->quoted);
}

/* For a recording. "touched" is Execution.touched. */
void
compare_touched(const Comparison *comparison, RowSink *touched)
{
	if (sink_count(touched) > 0)
		compare_recording(comparison, touched, active_spans(comparison->level, "sink"));
}

/* A window that ended by the horizon, and that has no span now, may only have been forgotten. */
static void
compare_whole_recording(const Comparison *comparison)
{
	const Level *level = comparison->level;
	List *names = tables_names(tables_timeline(level), list_length(level_timeline_key(level)));

	compare_recording(comparison, NULL,
					  psprintf("%s UNION ALL SELECT %s FROM ONLY %s WHERE during && %s",
							   active_spans(level, level->spans->name),
							   sql_join(lappend(names, "during")),
							   sql_relation_name(comparison->alerting->said),
							   sql_span(level->spans, (Span){comparison->horizon, TIME_MAX})));
}

/* A window that is split or merged may get an event about its end, which needs the counts there. */
static int64
find_last_end(const Comparison *comparison, List *where, Span times)
{
	const SpanTable *spans = comparison->level->spans;

	where =
		list_concat_copy(where, sql_overlaps_by_end(spans, "said.during", sql_span(spans, times)));
	return sql_number(psprintf("SELECT max(upper(during)) FROM ONLY %s said WHERE %s",
							   sql_relation_name(comparison->alerting->said), sql_and(where)),
					  get_range_subtype(spans->during->type), TIME_MIN);
}

/* A batch's timelines as they are now. "cohorts" is NULL to read the spans. */
static char *
found_side(Level level, const char *cohorts, const SuspectBatch *batch, const char *asked)
{
	TupleDesc timeline = tables_timeline(&level);
	List *columns = sql_each("traced.%s", tables_names(timeline, timeline->natts));

	level.cohorts = cohorts;
	return psprintf(
		"SELECT %s FROM (%s) traced WHERE %s",
		sql_join(lappend(
			sql_cast(columns, timeline),
			psprintf("%s * coalesce(whole, '(,)'), windows, steps, due, NULL::tid, NULL::bigint",
					 asked))),
		rollup_trace_query(&level),
		sql_and(suspects_conditions(batch, level_timeline_key(&level), columns)));
}

/*
 * A timeline has one timer, which this sets anew. So the times take in all that is still undecided, which
 * lies less than the level's reach before the clock.
 */
static void
compare_batch(const Comparison *comparison, const SuspectBatch *batch)
{
	const Level *level = comparison->level;
	TupleDesc timeline = tables_timeline(level);
	List *names = tables_names(timeline, timeline->natts);
	List *key = level_timeline_key(level);
	List *in_batch = suspects_conditions(batch, key, sql_each("said.%s", names));
	int64 reach = rollup_reach(level);
	RangeQuery query = {.traced = level, .path = comparison->path};
	Span times = batch->times;
	RowSink *found;
	char *asked;

	if (reach > 0)
		times.since = Min(times.since, time_add(comparison->clock, -reach));
	times.since = Max(times.since, comparison->horizon);
	if (span_is_empty(times))
		return;
	if (times.until != TIME_MAX)
		times.until = time_add(Max(times.until, find_last_end(comparison, in_batch, times)), 1);

	asked = sql_span(level->spans, times);
	found = create_sides(level);
	query.asked =
		run_constant(level->during->type,
					 (NullableDatum){span_to_range(steps_time_type(level->during->type), times)});
	if (time_add(times.since, -waits_margin(level, 1).back) >= comparison->cohorts.since)
	{
		query.wider_sql = reach > 0 ? found_side(*level, NULL, batch, asked) : NULL;
		query.sql = found_side(*level, comparison->cohorts.rows, batch, asked);
	}
	else
		query.sql = found_side(*level, NULL, batch, asked);
	sink_end(found);
	found->rows = run_range_rows(&query, found->desc);

	compare_sides(
		comparison, found,
		psprintf("SELECT * FROM sink UNION ALL %s", said_side(comparison, in_batch, asked)));
	sink_end(found);
}

/* For a roll-up. */
void
compare_suspects(const Comparison *comparison, Suspects *suspects, const Effect *effect)
{
	ListCell *lc;

	foreach(lc, suspects_batches(suspects, effect, rollup_reach(comparison->level)))
		compare_batch(comparison, lfirst(lc));
}

/* Every key, as far as changes from a time on can have reached. */
void
compare_all(const Comparison *comparison, int64 since)
{
	if (comparison->level->child == NULL)
		compare_whole_recording(comparison);
	else
		compare_batch(
			comparison,
			&(SuspectBatch){{time_add(since, -rollup_reach(comparison->level)), TIME_MAX}});
}
