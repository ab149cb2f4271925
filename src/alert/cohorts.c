/*
 * cohorts.c
 *		Counts a recording's latest spans by cohort, so that a region's alerts need not read each device.
 *
 * A cohort is the spans that a roll-up cannot tell apart: they have the same state, and the same values in
 * the parents, partition and segments that it reads. A row of the table says how many there were during some
 * time, and what they weighed. No rule and no clock plays a part, so a pass has only to add the spans that
 * it has touched, with their signs. The level's own query then runs on these rows as it would on the spans.
 *
 * They go back a day or two, and a change to earlier times is read from the spans. Then they are counted
 * anew, as they are whenever the spans may have changed in some other way.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "alert/cohorts.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/step/execution.h"

/* How far back a new count goes, beside what the level's waits need. */
#define KEPT_TIME USECS_PER_DAY
#define LEAST_KEPT_UNITS 10

/* Just above the recording, the spans of a key are its children, and an index finds them. */
bool
cohorts_are_wanted(const Level *level)
{
	return level->height > 1 || (level->height == 1 && level->key_text != NIL);
}

static List *
add_read(List *columns, List *inputs, const Formula *formula)
{
	ListCell *lc;

	foreach(lc, inputs)
	{
		if (formula == NULL || bms_is_member(foreach_current_index(lc), formula->inputs_read))
			columns = list_append_unique_ptr(columns, lfirst(lc));
	}
	return columns;
}

/* Those of the lowest level come first, as they tell most cohorts apart. */
static List *
parents_read(const Level *level)
{
	return level->child == NULL
			   ? NIL
			   : add_read(parents_read(level->child), level->key_inputs, level->key_formula);
}

/* The columns of the spans that the table has as value_1 and so on. */
static List *
columns_read(const Level *level)
{
	List *columns = add_read(parents_read(level), level->spans->partition, NULL);

	while (level->height > 1)
		level = level->child;
	return add_read(columns, level->spans->segments, level->projection);
}

static List *
value_names(const Level *level)
{
	return sql_numbered("value", list_length(columns_read(level)));
}

/* An infinite weight or a NaN could not be subtracted from a sum, so it makes a cohort of its own. */
static char *
cohort_names(const Level *level)
{
	return sql_join(lappend(value_names(level), "is_active, odd_weight"));
}

TupleDesc
cohorts_columns(const Level *level)
{
	const NamedType own[] = {{"is_active", BOOLOID},
							 {"odd_weight", NUMERICOID},
							 {"during", level->during->type},
							 {"members", INT8OID},
							 {"weight", NUMERICOID}};
	List *columns = columns_read(level);
	TupleDesc values = CreateTemplateTupleDesc(list_length(columns));

	for (int i = 0; i < values->natts; i++)
	{
		AttrNumber number = (AttrNumber) (i + 1);
		Oid spans = level->spans->table;
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(spans, get_attnum(spans, ((Column *) list_nth(columns, i))->name),
							  &type, &typmod, &collation);
		TupleDescInitEntry(values, number, psprintf("value_%d", number), getBaseType(type), -1, 0);
		TupleDescInitEntryCollation(values, number, collation);
	}
	return sql_join_columns(values, sql_describe(own, lengthof(own)));
}

void
cohorts_create_indexes(Oid table, const Level *level)
{
	char *name = sql_relation_name(table);
	char *end = sql_range_end(level->spans, "during");

	for (int i = 1; i <= list_length(parents_read(level)); i++)
		sql_run("CREATE INDEX ON %s (value_%d, %s)", name, i, end);
	if (!rollup_has_plain_keys(level))
		sql_run("CREATE INDEX ON %s (%s)", name, end);
}

/* Spans from a time on, as rows of the table. A float weighs the decimal that it is printed as. */
static char *
as_cohorts(const Level *level, const char *relation, const char *sign, int64 since)
{
	const SpanTable *spans = level->spans;
	List *values = sql_cast(sql_columns("spans", columns_read(level)), cohorts_columns(level));
	char *kept = sql_span(spans, (Span){since, TIME_MAX});
	char *weight = spans->weight == NULL
					   ? "1::numeric"
					   : psprintf("coalesce(spans.%s::text::numeric, 0)", spans->weight->quoted);

	values =
		lappend(values, psprintf("spans.%1$s, CASE WHEN odd.holds THEN %2$s END, "
								 "spans.%3$s * %4$s, %5$s::bigint, "
								 "CASE WHEN odd.holds THEN 0 ELSE %5$s * %2$s END",
								 spans->active->quoted, weight, spans->during->quoted, kept, sign));
	return psprintf("SELECT %s FROM %s spans, LATERAL (SELECT abs(%s) >= 'Infinity') odd (holds) "
					"WHERE spans.%s IS NOT NULL AND spans.%s && %s",
					sql_join(values), relation, weight, spans->active->quoted,
					spans->during->quoted, kept);
}

/* For rows that may overlap and be negative: by how much each cohort changes, and when. */
static char *
changes_of(const Level *level, const char *rows)
{
	return psprintf("SELECT %1$s, at, sum(sign * members) AS members, sum(sign * weight) AS weight "
					"FROM (%2$s) given (%1$s, during, members, weight), "
					"LATERAL (VALUES (lower(during), 1), (upper(during), -1)) bound (at, sign) "
					"WHERE at IS NOT NULL GROUP BY %1$s, at "
					"HAVING sum(sign * members) <> 0 OR sum(sign * weight) <> 0",
					cohort_names(level), rows);
}

/* Adds such rows up, and stores the sums. */
static char *
insert_sums(const Alerting *alerting, const Level *level, const char *rows)
{
	return psprintf(
		"INSERT INTO %1$s SELECT * FROM (SELECT %2$s, %3$s(at, lead(at) OVER cohort), "
		"sum(members) OVER cohort AS members, sum(weight) OVER cohort FROM (%4$s) changes "
		"WINDOW cohort AS (PARTITION BY %2$s ORDER BY at)) sums WHERE members <> 0",
		sql_relation_name(alerting->cohorts), cohort_names(level), sql_type(level->during->type),
		changes_of(level, rows));
}

/*
 * The stored rows that may be concerned by "change", in the columns of that, and with their places. Only
 * plain equality uses the index well, so NULL has its own branch.
 */
static char *
rows_near(const Alerting *alerting, const Level *level)
{
	List *parents = list_copy_head(parents_read(level), 1);
	char *stored = psprintf("SELECT %1$s, %2$s AS at, ctid FROM ONLY %3$s WHERE %2$s >= sought.at",
							cohort_names(level), sql_range_end(level->spans, "during"),
							sql_relation_name(alerting->cohorts));

	if (parents != NIL)
		stored = psprintf(
			"%1$s AND %2$s UNION ALL %1$s AND value_1 IS NOT DISTINCT FROM NULL AND "
			"sought.value IS NOT DISTINCT FROM NULL",
			stored, sql_and(sql_equal(parents, list_make1("value_1"), list_make1("sought.value"))));
	return psprintf(
		"SELECT stored.* FROM (SELECT min(at) AS at%s) sought, LATERAL (%s OFFSET 0) stored",
		parents != NIL ? ", value_1 AS value FROM change GROUP BY value_1" : " FROM change",
		stored);
}

/* Takes out each cohort's rows from its first change on, and adds them up again with the touched spans. */
static void
add_touched(const Alerting *alerting, const Level *level, RowSink *touched, int64 since)
{
	sql_set("enable_seqscan", "off");
	sink_run(
		touched,
		psprintf("WITH touched AS (%1$s), change AS (%2$s), "
				 "near AS (SELECT place, at, min(at) FILTER (WHERE place IS NULL) "
				 "OVER (PARTITION BY %3$s) AS changed_at "
				 "FROM (SELECT %3$s, at, NULL::tid AS place FROM change UNION ALL %4$s) mixed), "
				 "taken AS (DELETE FROM ONLY %5$s WHERE ctid = ANY (ARRAY("
				 "SELECT place FROM near WHERE at >= changed_at AND place IS NOT NULL)) "
				 "RETURNING *) %6$s",
				 as_cohorts(level, "sink", "spans.\"" TOUCHED_SIGN "\"", since),
				 changes_of(level, "TABLE touched"), cohort_names(level),
				 rows_near(alerting, level), sql_relation_name(alerting->cohorts),
				 insert_sums(alerting, level, "TABLE taken UNION ALL TABLE touched")));
}

static void
count_anew(const Alerting *alerting, const Level *level, int64 since)
{
	sql_run("DELETE FROM ONLY %s", sql_relation_name(alerting->cohorts));
	sql_run("%s", insert_sums(alerting, level, as_cohorts(level, level->spans->name, "1", since)));
}

/* The table under the names of the spans. A formula is also given the columns that it does not read. */
static char *
as_spans(const Alerting *alerting, const Level *level)
{
	const SpanTable *spans = level->spans;
	List *read = columns_read(level);
	List *columns = sql_pairs("%s AS %s", value_names(level), sql_columns(NULL, read));
	ListCell *lc;

	foreach(lc, list_difference_ptr(
					list_concat_unique_ptr(list_copy(spans->parents), spans->segments), read))
	{
		const Column *unread = lfirst(lc);

		columns = lappend(columns, psprintf("NULL::%s AS %s", sql_type(getBaseType(unread->type)),
											unread->quoted));
	}
	columns = lappend(columns, psprintf("is_active AS %s, during AS %s, members AS " COHORT_MEMBERS
										", coalesce(odd_weight, weight) AS " COHORT_WEIGHT,
										spans->active->quoted, spans->during->quoted));
	return psprintf("(SELECT %s FROM ONLY %s)", sql_join(columns),
					sql_relation_name(alerting->cohorts));
}

/*
 * Call this as the owner of a level that has cohorts. "touched" is Execution.touched, or NULL if no span has
 * changed. It is of no use if progress->counted_since is TIME_MAX.
 */
Cohorts
cohorts_update(const Alerting *alerting, const Level *level, const Stream *stream, int64 horizon,
			   RowSink *touched, AlertProgress *progress)
{
	TimeType type = time_type_of(get_range_subtype(level->during->type));
	int64 kept = time_add(Max(KEPT_TIME / waits_unit(level->spans, stream), LEAST_KEPT_UNITS),
						  time_add(waits_margin(level, 1).back, 2 * rollup_reach(level)));
	int64 since = time_add(Min(stream->progress.recording_clock, time_greatest(type)), -kept);
	int settings = rollup_enter_plain_settings();

	if (progress->counted_since == TIME_MAX || progress->counted_since < time_add(since, -kept))
	{
		progress->counted_since = since;
		count_anew(alerting, level, Max(since, horizon));
	}
	else if (touched != NULL)
		add_touched(alerting, level, touched, Max(progress->counted_since, horizon));
	rollup_leave_plain_settings(settings);
	return (Cohorts){as_spans(alerting, level), Max(progress->counted_since, horizon)};
}

/* Deletes what "retain" has forgotten. Call this as the level's owner. */
void
cohorts_trim(const Alerting *alerting, const Level *level, int64 horizon)
{
	if (OidIsValid(alerting->cohorts))
		sql_run("DELETE FROM ONLY %s WHERE during << %s", sql_relation_name(alerting->cohorts),
				sql_span(level->spans, (Span){horizon, TIME_MAX}));
}

/* Leaves them to be counted anew. Call this as the level's owner, under alerting_lock. */
void
cohorts_discard(const Alerting *alerting)
{
	AlertProgress progress = alerting_read_progress(alerting, NULL);

	if (!OidIsValid(alerting->cohorts) || !ItemPointerIsValid(&progress.place))
		return;
	sql_run("DELETE FROM ONLY %s", sql_relation_name(alerting->cohorts));
	progress.counted_since = TIME_MAX;
	alerting_write_progress(alerting, progress);
}
