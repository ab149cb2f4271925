/*
 * availability.c
 *		availability(): for each key, how much of the time in which it was observed is in no window.
 *
 * The windows come from the level's view. Only the spans know when a key was observed, and they are read
 * with that view's rights, as in explain(). Each key's two multiranges are then cut down to the time that
 * counts. An incident is an unbroken stretch of the key's windows, however many pieces of it count.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "report/measure.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/retain/retain.h"

enum
{
	ARG_NAME,
	ARG_DURING,
	ARG_WITHIN,
	ARG_EXCLUDING
};

PG_FUNCTION_INFO_V1(windowing_availability);

/* Integer time without a unit has come as far as the recording has read, or has been advanced. */
static int64
present_time(const Level *level, TimeType type)
{
	const Stream *stream;
	TimeUnits units;

	if (!time_is_integer(type))
		return measure_now(type);
	stream = catalog_read(level->spans->table, GetActiveSnapshot());
	if (stream == NULL)
		return TIME_MIN;
	units = time_units_read(stream, definition_load(stream));
	return units.has_clock
			   ? units.now
			   : Max(stream->progress.clock.greatest, stream->progress.clock.marks.watermark);
}

/* The times of the asked range that have come, and that a roll-up has whole evidence for. */
static Span
judged_times(const Level *level, const Const *asked, TimeType type)
{
	Span times = {TIME_MIN, present_time(level, type)};
	TimeRange range;

	if (level->child != NULL)
		times.since =
			rollup_horizon(level, retain_horizon_of(level->spans->table, asked->consttype));
	if (asked->constisnull)
		return times;
	if (!time_range_read(asked->constvalue, &range))
		return EMPTY_SPAN;
	return span_intersection(times, (Span){range.start, range.end});
}

static Const *
range_constant(TimeType type, Span times, uint8 flags)
{
	TimeRange range = {times.since, times.until,
					   flags | (times.since == TIME_MIN ? RANGE_LB_INF : RANGE_LB_INC)};

	if (span_is_empty(times))
		range = (TimeRange){0, 0, RANGE_LB_INC};
	else if (times.until >= time_greatest(type))
		range.flags |= RANGE_UB_INF;
	return run_constant(time_range_type(type), (NullableDatum){time_range_make(type, &range)});
}

/* When each key was there: for a roll-up, when any of its children was. */
static char *
observed_query(const Level *level, List *names)
{
	const SpanTable *spans = level->spans;
	char *alias = run_spans_alias(level);
	char *during = psprintf("%s.%s", alias, spans->during->quoted);
	List *from = list_make1(psprintf("%s %s", spans->name, alias));
	List *where = list_make1(psprintf("%s && $1", during));
	List *key = rollup_counted(level, alias, &from, &where);

	key = list_concat(key, sql_columns(alias, spans->partition));
	return psprintf(
		"SELECT %s, true AS is_observed FROM %s WHERE %s",
		sql_join(lappend(sql_pairs("%s AS %s", key, names), psprintf("%s AS during", during))),
		sql_join(from), sql_and(where));
}

/* Selects key, windows, and "counted": the observed time in $1 and $2, and not in $3. */
static char *
keys_query(const Level *level)
{
	List *key = level_timeline_key(level);
	List *names = sql_numbered("key", list_length(key));

	return psprintf(
		"SELECT %s AS key, coalesce(windowing.cover(during) FILTER (WHERE NOT is_observed), '{}') AS windows, "
		"windowing.cover(during) FILTER (WHERE is_observed) * "
		"(multirange($1) * coalesce($2, '{(,)}') - coalesce($3, '{}')) AS counted "
		"FROM (%s UNION ALL SELECT %s, false FROM %s) periods%s",
		sql_object(key, names), observed_query(level, names),
		sql_join(sql_columns(NULL, lappend(list_copy(key), level->during))), level->name,
		sql_group_by(names));
}

/*
 * availability(name, during, within, excluding). The windows are read up to and including the last instant,
 * so that one which ends there can be told from one that goes on.
 */
Datum
windowing_availability(PG_FUNCTION_ARGS)
{
	RangeQuery query = {0};
	Level *level;
	TimeType type;
	Oid multirange;
	bool is_typed;
	Span times;

	sql_require_argument(fcinfo, ARG_NAME, "name");
	level = level_read(PG_GETARG_OID(ARG_NAME));
	level_read_formulas(level);
	type = measure_type(level->during->type);
	multirange = get_range_multirange(level->during->type);

	/* The overload for a bare literal returns intervals, and takes tstzmultirange. */
	is_typed = time_is_integer(type) || !PG_ARGISNULL(ARG_WITHIN) || !PG_ARGISNULL(ARG_EXCLUDING);
	times = judged_times(
		level, run_range_argument(fcinfo, ARG_DURING, level->view, level->during->type, is_typed),
		type);

	query.lender = level;
	query.asked = range_constant(type, times, RANGE_UB_INC);
	query.parameters = list_make3(range_constant(type, times, 0),
								  run_constant(multirange, fcinfo->args[ARG_WITHIN]),
								  run_constant(multirange, fcinfo->args[ARG_EXCLUDING]));
	query.sql = psprintf(
		"SELECT key, observed, active, trim_scale(1 - %1$s / %2$s), incidents, %3$s "
		"FROM (%4$s OFFSET 0) keys, "
		"LATERAL (SELECT windowing.duration(counted) AS observed, "
		"windowing.duration(windows * counted) AS active OFFSET 0) lengths, "
		"LATERAL (SELECT count(*) AS incidents, count(*) FILTER (WHERE incident &< $1) AS ended, "
		"windowing.duration(range_agg(incident) FILTER (WHERE incident &< $1) * counted) AS lasted "
		"FROM unnest(windows) incident WHERE incident && counted) tally "
		"WHERE observed > '0' ORDER BY key",
		time_is_integer(type) ? "active::numeric" : "extract(epoch FROM active)",
		time_is_integer(type) ? "observed" : "extract(epoch FROM observed)",
		time_is_integer(type) ? "trim_scale(lasted::numeric / nullif(ended, 0))"
							  : "lasted / nullif(ended, 0)",
		keys_query(level));
	return run_range_query(fcinfo, &query);
}
