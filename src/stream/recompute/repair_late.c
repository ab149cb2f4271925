/*
 * repair_late.c
 *		Brings a stream's late table in line with a repair.
 *
 * A listed row goes once every window that could have it has been computed again. What is listed as
 * failing stays, under its old late_id, for as long as the same thing fails in the same way.
 *
 * The source need have no key, nor its columns an equality, so a row is known by its "image": the
 * text of its values. Rows with one image have one fate.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "stream/recompute/recompute.h"
#include "stream/step/intake.h"
#include "stream/step/late.h"

/* The window at the start of a failed window's late_detail. */
#define WINDOW_IN_DETAIL "substring(late_detail FROM '^window (.*?[])])')"

/* Sets the times that a row covers, and whether the span takes in all windows that could have it. */
static void
place_row(Recompute *recompute, const RowTime *row, Entry *entry)
{
	WindowShape *shape = recompute->pass->definition->shape;
	const WindowKind *kind = shape->kind;

	entry->range = (TimeRange){row->time, time_add(row->time, 1), RANGE_LB_INC};

	/* Where windows do not depend on other rows, what counts is the part that a row's all share. */
	if (kind->query_mode != QUERY_ENGINE)
	{
		Placement placement = {0};
		Slice slice;
		int64 greatest;

		kind->place(shape, row, &placement);
		slice = (Slice){
			.pos = placement.pos, .first = row->time, .last = row->time, .note = placement.note};
		kind->span(shape, &slice, &entry->range.end, &greatest);
		entry->range.start = kind->open_start(shape, &slice, greatest - 1);
	}
	entry->touches = span_overlaps(recompute->span, &entry->range);
}

static void
enter_row(Rereading *rereading, const RowTime *row, Key key, Key captured)
{
	Recompute *recompute = (Recompute *) rereading;
	Entry entry = {.kind = ENTRY_LATE, .key = key};
	HeapTuple values;

	place_row(recompute, row, &entry);
	if ((!entry.touches && recompute->scope != SCOPE_CHAIN) ||
		recompute_is_expired(recompute, key, entry.range.end))
		return;

	values =
		heap_form_tuple(recompute->pass->definition->captured, captured.values, captured.isnull);
	entry.image = cstring_to_text(OidOutputFunctionCall(F_RECORD_OUT, HeapTupleGetDatum(values)));
	diff_add(recompute->diff, &entry);
}

/* Enters the listed rows in the diff. It takes the stream's query to tell their times and keys. */
void
repair_late_enter(Recompute *recompute)
{
	Pass *pass = recompute->pass;
	const Definition *definition = pass->definition;
	Late *failures = pass->late;
	StringInfoData from;
	ListCell *lc;

	initStringInfo(&from);
	appendStringInfo(&from, "(SELECT %s FROM ONLY %s) AS late (",
					 sql_column_list(BlessTupleDesc(definition->captured)),
					 sql_relation_name(pass->stream->parts[PART_LATE]));
	foreach(lc, definition->captured_vars)
		appendStringInfo(&from, "%s%s", foreach_current_index(lc) > 0 ? ", " : "",
						 quote_identifier(get_attname(definition->source.relid,
													  lfirst_node(Var, lc)->varattno, false)));
	appendStringInfoChar(&from, ')');

	pass->late = NULL;
	recompute->rereading.divert = enter_row;
	intake_read_query(intake_create(pass), from.data, NIL);
	recompute->rereading.divert = NULL;
	pass->late = failures;
}

/* Is a row from before this time listed as late? If a column does not tell, is any? */
bool
repair_late_has_row_before(const Pass *pass, int64 until)
{
	char *time = recompute_time_column(pass, true);

	return sql_run("SELECT FROM ONLY %s WHERE late_reason = 'late' AND %s LIMIT 1",
				   sql_relation_name(pass->stream->parts[PART_LATE]),
				   time != NULL ? recompute_condition(pass, time, (Span){TIME_MIN, until})
								: "true") > 0;
}

/* For the images of the rows that have been taken in. */
RowSink *
repair_late_sink(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, "image", TEXTOID, -1, 0);
	return sink_create(desc, NULL);
}

/* SQL for the failures of the span. One whose time cannot be told is only in a span without bounds. */
static char *
failures_in_span(const Recompute *recompute)
{
	const Pass *pass = recompute->pass;
	const WindowShape *shape = pass->definition->shape;
	Span span = recompute->span;
	char *time = recompute_time_column(pass, true);
	char *window = psprintf(WINDOW_IN_DETAIL "::%s",
							sql_type_name(time_range_type(shape->range_type), -1, InvalidOid));
	char *of_window = "false";

	if (span.since == TIME_MIN && span.until == TIME_MAX)
		return "late_reason IN ('error', 'no_time')";

	if (!shape->kind->counts)
		of_window = psprintf(
			"%s AND %s",
			recompute_condition(pass, psprintf("upper(%s)", window),
								(Span){time_add(span.since, 1), TIME_MAX}),
			recompute_condition(pass, psprintf("lower(%s)", window), (Span){TIME_MIN, span.until}));
	return psprintf("late_reason = 'error' AND CASE WHEN num_nonnulls(%s) = 0 THEN %s ELSE %s END",
					sql_column_list(pass->definition->captured), of_window,
					time != NULL ? recompute_condition(pass, time, span) : "false");
}

/*
 * Deletes the rows that were taken in and the failures that are over, and lists the failures that
 * are new. Returns how many it deleted.
 */
int64
repair_late_finish(Recompute *recompute, RowSink *taken)
{
	Pass *pass = recompute->pass;
	char *table = sql_relation_name(pass->stream->parts[PART_LATE]);
	char *columns = sql_column_list(pass->definition->captured);
	char *image = psprintf("ROW(%s, late_detail)::text", columns);
	char *in_span = failures_in_span(recompute);
	RowSink *failures = late_take_rows(pass->late);
	char *all_columns = sql_column_list(failures->desc);
	uint64 cleared;

	pass->late = NULL;
	cleared = sink_write(taken, psprintf("DELETE FROM ONLY %s WHERE late_reason <> 'no_time' AND "
										 "ROW(%s)::text IN (SELECT image FROM sink)",
										 table, columns));
	cleared += sink_run(failures,
						psprintf("DELETE FROM ONLY %s WHERE late_id IN (SELECT id FROM "
								 "(SELECT late_id, %s FROM ONLY %s WHERE %s) AS l (id, image) "
								 "WHERE NOT EXISTS (SELECT FROM (SELECT %s FROM sink) AS f (image) "
								 "WHERE f.image = l.image))",
								 table, image, table, in_span, image));
	pass->counts.rows_failed += (int64) sink_write(
		failures,
		psprintf("INSERT INTO %s (%s) SELECT * FROM sink WHERE late_id IN (SELECT id FROM "
				 "(SELECT late_id, %s FROM sink WHERE %s) AS f (id, image) "
				 "WHERE NOT EXISTS (SELECT FROM (SELECT %s FROM ONLY %s) AS l (image) "
				 "WHERE f.image = l.image))",
				 table, all_columns, image, in_span, image, table));
	return (int64) cleared;
}
