/*
 * spans_query.c
 *		Writes the query of the stream that keeps a recording's spans.
 *
 * A subquery, "observed", computes all that is wanted of a source row. The query around it groups those
 * rows into spans: periods in which a key's signals, segments, parents and weight all stood still. A key's
 * spans follow one another without a gap, from its first row on.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "record/conditions.h"
#include "record/spans_query.h"
#include "rollup/sqltext.h"
#include "stream/definition/time_units.h"

static const char *const signal_names[SIGNAL_COUNT] = {
	[SIGNAL_SILENT_AFTER] = "silent_after", [SIGNAL_WHEN_SILENT] = "when_silent",
	[SIGNAL_OPEN_AFTER] = "open_after",		[SIGNAL_CLOSE_AFTER] = "close_after",
	[SIGNAL_IS_RETIRED] = "is_retired",		[SIGNAL_READING] = "reading"};

Observed *
spans_query_observe(const char *name, Oid type, char *sql)
{
	Observed *observed = palloc(sizeof(Observed));

	*observed = (Observed){{.name = name, .quoted = quote_identifier(name), .type = type}, sql};
	return observed;
}

/* Columns of the FROM item, each as it is. */
List *
spans_query_observe_all(List *columns)
{
	List *all = NIL;
	ListCell *lc;

	foreach(lc, columns)
	{
		const Column *column = lfirst(lc);

		all =
			lappend(all, spans_query_observe(column->name, column->type, pstrdup(column->quoted)));
	}
	return all;
}

/* The stream's key. */
List *
spans_query_key(const SpansQuery *query)
{
	return list_concat_copy(query->roles.key, query->roles.partition);
}

/* The columns that a span keeps as they are. A parent or the weight may also have another role. */
List *
spans_query_grouped(const SpansQuery *query)
{
	const SpanTable *roles = &query->roles;
	List *grouped = list_concat_unique_ptr(list_concat(spans_query_key(query), roles->segments),
										   roles->parents);

	return roles->weight != NULL ? list_append_unique_ptr(grouped, roles->weight) : grouped;
}

/* Those that the recording's view has before "during". */
List *
spans_query_shown_names(const SpanTable *roles)
{
	List *key = list_concat_copy(roles->key, roles->partition);

	return columns_names(list_concat(list_concat(key, roles->segments), roles->tags));
}

void
spans_query_check_roles(const SpansQuery *query)
{
	const SpanTable *roles = &query->roles;

	columns_check_names(spans_query_shown_names(roles));
	columns_check_names(columns_names(list_concat_copy(roles->parents, roles->partition)));
	if (list_member_ptr(spans_query_grouped(query), query->time))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"time column \"%s\" cannot be a key, a partition, a segment, a parent or the weight",
				query->time->column.name),
			errhint("A window's start is in the view as window_start."));
}

static List *
signal_columns(const SpansQuery *query)
{
	List *columns = NIL;

	for (int i = 0; i < SIGNAL_COUNT; i++)
	{
		if (query->signals[i] != NULL)
			columns = lappend(columns, query->signals[i]);
	}
	return columns;
}

static bool
has_integer_time(const SpansQuery *query)
{
	return time_is_integer(time_type_of(query->time->column.type));
}

static int64
microseconds_of(const Interval *duration)
{
	return time_span_argument(TIME_TIMESTAMP, (NullableDatum){PointerGetDatum(duration), false},
							  "a duration", true);
}

/* A constant in the terms of the recording's time. No duration, and one of zero, are NULL. */
static char *
duration_sql(const SpansQuery *query, const Interval *duration, const Interval *time_unit)
{
	TimeUnits units = {.tick = USECS_PER_SEC};

	if (duration == NULL || microseconds_of(duration) == 0)
		return has_integer_time(query) ? "NULL::bigint" : "NULL::interval";
	if (!has_integer_time(query))
		return psprintf("'" INT64_FORMAT " microseconds'::interval", microseconds_of(duration));
	if (time_unit != NULL)
		units.tick = time_span_argument(
			TIME_TIMESTAMP, (NullableDatum){PointerGetDatum(time_unit), false}, "time_unit", false);
	return sql_literal(INT8OID, Int64GetDatum(time_units_span(&units, microseconds_of(duration))));
}

static char *
reading_sql(const Conditions *conditions)
{
	if (conditions->inactive != NULL)
		return psprintf("CASE WHEN %s THEN true WHEN %s THEN false END", conditions->active,
						conditions->inactive);
	return conditions->active != NULL ? psprintf("(%s) IS TRUE", conditions->active) : "false";
}

static char *
when_silent_sql(const Level *given)
{
	if (given->silent_after == NULL || strcmp(given->when_silent, "absent") == 0)
		return "NULL::boolean";
	return strcmp(given->when_silent, "active") == 0 ? "true" : "false";
}

/* "given" has the durations and when_silent. */
char *
spans_query_signal(const SpansQuery *query, Signal signal, const Conditions *conditions,
				   const Level *given, const Interval *time_unit)
{
	switch (signal)
	{
		case SIGNAL_SILENT_AFTER:
			if (conditions->retired == NULL || given->silent_after == NULL)
				return duration_sql(query, given->silent_after, time_unit);
			return psprintf("CASE WHEN (%s) IS NOT TRUE THEN %s END", conditions->retired,
							duration_sql(query, given->silent_after, time_unit));
		case SIGNAL_WHEN_SILENT:
			return when_silent_sql(given);
		case SIGNAL_OPEN_AFTER:
			return duration_sql(query, given->open_after, time_unit);
		case SIGNAL_CLOSE_AFTER:
			return duration_sql(query, given->close_after, time_unit);
		case SIGNAL_IS_RETIRED:
			return conditions->retired != NULL ? psprintf("(%s) IS TRUE", conditions->retired)
											   : "false";
		default:
			return reading_sql(conditions);
	}
}

/* After the roles. The names of our own columns give way to the user's, and to "others". */
char *
spans_query_free_name(const SpansQuery *query, List *others, const char *name)
{
	List *taken = list_concat(spans_query_grouped(query), query->roles.tags);

	taken = lappend(list_concat(taken, others), query->time);
	while (column_find(taken, name) != NULL)
		name = psprintf("%s_", name);
	return pstrdup(name);
}

/* Gives a query the signals of a watched recording, which say no more than is_active did. */
void
spans_query_watch(SpansQuery *query, List *others)
{
	for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
		query->signals[signal] = spans_query_observe(
			spans_query_free_name(query, others, signal_names[signal]), InvalidOid,
			signal == SIGNAL_READING
				? query->signals[signal]->sql
				: spans_query_signal(query, signal, &(Conditions){0}, &(Level){0}, NULL));
	query->is_silent = spans_query_free_name(query, others, "is_silent");
	query->is_watched = true;
}

/* For a new recording. */
void
spans_query_set_signals(SpansQuery *query, const Conditions *conditions, const Level *given,
						const Interval *time_unit)
{
	query->signals[SIGNAL_READING] = spans_query_observe(
		spans_query_free_name(query, NIL, "is_active"), InvalidOid, reading_sql(conditions));
	if (!conditions_need_watching(given))
		return;
	spans_query_watch(query, NIL);
	for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
		query->signals[signal]->sql =
			spans_query_signal(query, signal, conditions, given, time_unit);
}

static char *
extension_schema(void)
{
	MemoryContext caller = CurrentMemoryContext;
	char *schema;

	SPI_connect();
	SPI_execute("SELECT extnamespace::pg_catalog.regnamespace FROM pg_catalog.pg_extension "
				"WHERE extname OPERATOR(pg_catalog.=) 'windowing'",
				true, 0);
	schema =
		MemoryContextStrdup(caller, SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	return schema;
}

/*
 * A span also has the rows of its first instant that a later arrival overruled. With time reversed,
 * last_by() takes the tag from the row that counts. No row opens a silence, so that has its last row's tags.
 */
static char *
tag_column(const SpansQuery *query, const Column *tag, const char *schema, const char *is_silent)
{
	const char *time = query->time->column.quoted;
	char *reversed =
		psprintf(has_integer_time(query) ? "OPERATOR(pg_catalog.~) %s"
										 : "OPERATOR(pg_catalog.-) extract(epoch FROM %s)",
				 time);
	char *first = psprintf("%s.last_by(%s, %s)", schema, tag->quoted, reversed);

	if (!query->is_watched)
		return psprintf("%s FILTER (WHERE %s) AS %s", first,
						query->signals[SIGNAL_READING]->column.quoted, tag->quoted);
	return psprintf("CASE WHEN %1$s THEN %2$s.last_by(%3$s, %4$s) ELSE %5$s END AS %3$s", is_silent,
					schema, tag->quoted, time, first);
}

static char *
parents_check(const SpanTable *roles)
{
	List *checks = NIL;
	ListCell *lc;

	foreach(lc, roles->parents)
	{
		const Column *parent = lfirst(lc);

		if (get_typlen(parent->type) == -1)
			checks = lappend(checks, psprintf("windowing.indexable(%s)", parent->quoted));
	}
	return checks == NIL ? "" : psprintf("\nWHERE %s", sql_and(checks));
}

static char *
observed_query(const SpansQuery *query, List *columns)
{
	List *items = NIL;
	ListCell *lc;

	foreach(lc, list_concat(list_append_unique_ptr(columns, query->time), signal_columns(query)))
	{
		const Observed *observed = lfirst(lc);

		items = lappend(items, psprintf("%s AS %s", observed->sql, observed->column.quoted));
	}
	return psprintf("SELECT %s FROM %s", sql_join(items), query->from);
}

static char *
window_call(const SpansQuery *query, const char *schema)
{
	const char *time = query->time->column.quoted;
	List *others = list_difference_ptr(spans_query_grouped(query), spans_query_key(query));

	if (query->is_watched)
		return psprintf("windowing.heartbeat_window(%s, %s)", time,
						sql_join(sql_columns(NULL, list_concat(signal_columns(query), others))));
	return psprintf("%s.state_window(%s, %s)", schema, time,
					sql_join(sql_columns(NULL, list_concat(others, signal_columns(query)))));
}

/* The window is grouped by position, since the time column might be called "during". */
char *
spans_query_text(const SpansQuery *query)
{
	char *schema = extension_schema();
	char *window = window_call(query, schema);
	char *is_silent = psprintf("pg_catalog.max(%s) OPERATOR(pg_catalog.<) pg_catalog.lower(%s)",
							   query->time->column.quoted, window);
	List *grouped = spans_query_grouped(query);
	List *tags = list_difference_ptr(query->roles.tags, grouped);
	List *groups = sql_columns(NULL, list_concat_copy(grouped, signal_columns(query)));
	List *columns =
		lappend(list_copy(groups), psprintf("%s AS %s", window, quote_identifier(query->during)));
	ListCell *lc;

	groups = lappend(groups, psprintf("%d", list_length(columns)));
	if (query->is_watched)
		columns =
			lappend(columns, psprintf("%s AS %s", is_silent, quote_identifier(query->is_silent)));
	foreach(lc, tags)
		columns = lappend(columns, tag_column(query, lfirst(lc), schema, is_silent));

	return psprintf("SELECT %s\nFROM (%s) observed%s\nGROUP BY %s", sql_join(columns),
					observed_query(query, list_concat_copy(grouped, tags)),
					parents_check(&query->roles), sql_join(groups));
}
