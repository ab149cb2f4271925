/*
 * late.c
 *		Counts late rows, and lists them in the stream's late table.
 *
 * Ids come from the stream's progress, not from a sequence. Passes take turns, so they rise in the
 * order of commits.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "stream/state/note.h"
#include "stream/step/late.h"
#include "support/table.h"

#define SOURCE_PREFIX "source_"

struct Late
{
	StepContext step;
	bool drops;	   /* rows that are only late are counted, but not listed */
	RowSink *sink; /* NULL once its rows have been taken */
	RowSink *withdrawn;
	Notes *notes;
	PassCounts counts;
};

/* The columns that follow the captured ones. */
TupleDesc
late_own_columns(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(LATE_WIDTH);

	TupleDescInitEntry(desc, LATE_ID + 1, "late_id", INT8OID, -1, 0);
	TupleDescInitEntry(desc, LATE_REASON + 1, "late_reason", TEXTOID, -1, 0);
	TupleDescInitEntry(desc, LATE_DETAIL + 1, "late_detail", TEXTOID, -1, 0);
	TupleDescInitEntry(desc, LATE_AT + 1, "late_at", TIMESTAMPTZOID, -1, 0);
	return desc;
}

/* Is it one of those, with any number of prefixes? */
static bool
is_reserved(const char *name)
{
	while (strncmp(name, SOURCE_PREFIX, strlen(SOURCE_PREFIX)) == 0)
		name += strlen(SOURCE_PREFIX);
	return SPI_fnumber(late_own_columns(), name) > 0;
}

/* The name that a column of the source has in the late table. No two get the same. */
const char *
late_column_name(const char *in_source)
{
	return is_reserved(in_source) ? psprintf(SOURCE_PREFIX "%s", in_source) : in_source;
}

/* The reverse. */
const char *
late_source_name(const char *column)
{
	return is_reserved(column) ? column + strlen(SOURCE_PREFIX) : column;
}

/* A FROM item for rows of the late table, with the source's names for the captured columns. */
char *
late_as_source(const Definition *definition, const char *from)
{
	StringInfoData item;

	initStringInfo(&item);
	appendStringInfoString(&item, "(SELECT ");
	for (int i = 0; i < definition->captured->natts; i++)
		appendStringInfo(&item, "%s AS %s, ", sql_column_name(definition->captured, i),
						 definition_source_column(definition, i));
	appendStringInfo(&item, "late_id AS \"late id\" FROM %s) AS late", from);
	return item.data;
}

Late *
late_open(const StepContext *context)
{
	Late *late = palloc0(sizeof(Late));
	TupleDesc captured = CreateTupleDescCopy(context->definition->captured);

	/* The late table has no domains, as one might refuse a NULL. */
	for (int i = 0; i < captured->natts; i++)
		TupleDescAttr(captured, i)->atttypid = getBaseType(TupleDescAttr(captured, i)->atttypid);
	late->step = *context;
	late->drops = option_is(&context->stream->options, OPTION_ON_LATE, "drop");
	late->sink = sink_create(captured, late_own_columns());
	late->withdrawn = sink_create(captured, NULL);
	late->notes = notes_open(context);
	return late;
}

/*
 * "row" has the captured columns, or no arrays if it is a window that failed. "late" may be NULL, and
 * so may "detail". The current memory context takes the garbage.
 */
void
late_add_row(Late *late, LateReason reason, const char *detail, Key row)
{
	static const char *const names[] = {"late",	  "partly_late", "changed",
										"frozen", "no_time",	 "error"};
	RowSink *sink;
	int width;

	if (late == NULL)
		return;
	late->counts.rows_late += reason == LATE_LATE;
	late->counts.rows_failed += reason >= LATE_NO_TIME;
	if (late->drops && reason <= LATE_CHANGED)
		return;

	sink = late->sink;
	width = sink->desc->natts - LATE_WIDTH;
	for (int i = 0; i < width; i++)
	{
		sink->values[i] = row.values != NULL ? row.values[i] : (Datum) 0;
		sink->isnull[i] = row.values == NULL || row.isnull[i];
	}
	memset(sink->isnull + width, false, LATE_WIDTH);
	sink->values[width + LATE_ID] = Int64GetDatum(++late->step.progress->last_late_id);
	if (reason == LATE_CHANGED)
		late->step.progress->last_changed_id = late->step.progress->last_late_id;
	else if (reason == LATE_FROZEN)
		late->step.progress->last_frozen_id = late->step.progress->last_late_id;
	sink->values[width + LATE_REASON] = CStringGetTextDatum(names[reason]);
	sink->values[width + LATE_DETAIL] = detail != NULL ? CStringGetTextDatum(detail) : (Datum) 0;
	sink->isnull[width + LATE_DETAIL] = detail == NULL;
	sink->values[width + LATE_AT] = TimestampTzGetDatum(late->step.units.wall);

	/* A row that only just fitted its own table is listed without the values that cannot be toasted. */
	for (int i = 0; i < width && !table_row_fits(sink->desc, sink->values, sink->isnull, 0); i++)
	{
		Form_pg_attribute column = TupleDescAttr(sink->desc, i);

		sink->isnull[i] |= !column->attbyval && column->attstorage == TYPSTORAGE_PLAIN;
	}
	sink_put(sink);
}

/* A row that fails or is uncounted has left the source, so its entry goes, once this step's own are listed. */
void
late_withdraw_row(Late *late, Key row)
{
	RowSink *sink = late->withdrawn;

	memcpy(sink->values, row.values, sink->desc->natts * sizeof(Datum));
	memcpy(sink->isnull, row.isnull, sink->desc->natts * sizeof(bool));
	sink_put(sink);
}

/* SQL for a table's rows as "image", each with its place among those of the same bytes. */
static char *
numbered_images(const char *id, const char *columns, const char *from)
{
	return psprintf(
		"(SELECT id, image, pg_catalog.row_number() OVER same - pg_catalog.rank() OVER same "
		"FROM (SELECT %s, ROW(%s) FROM %s) AS entry (id, image) "
		"WINDOW same AS (ORDER BY image USING OPERATOR(pg_catalog.*<)))",
		id, columns, from);
}

/* Rows need have no key, nor their columns an equality. Each takes away one entry with its bytes. */
static void
delete_withdrawn(const Late *late)
{
	char *table = sql_relation_name(late->step.stream->parts[PART_LATE]);
	char *columns = sql_column_list(late->withdrawn->desc);

	sink_run(
		late->withdrawn,
		psprintf(
			"DELETE FROM ONLY %s WHERE late_id IN (SELECT listed.id "
			"FROM %s AS listed (id, image, place) JOIN %s AS gone (id, image, place) "
			"ON listed.image OPERATOR(pg_catalog.*=) gone.image AND listed.place = gone.place)",
			table,
			numbered_images("late_id", columns,
							psprintf("ONLY %s WHERE late_reason IN ('error', 'no_time') OR %s",
									 table, LATE_IS_UNCOUNTED)),
			numbered_images("0", columns, "sink")));
}

/*
 * Lists a window that failed. A note lets a recomputation find the entry by the window and its key,
 * which is NULL if it is too large to index.
 */
void
late_add_window(Late *late, const Key *key, const TimeRange *range, const char *detail)
{
	if (late == NULL)
		return;
	late_add_row(late, LATE_ERROR, detail, (Key){0});
	if (key != NULL)
		notes_add(late->notes,
				  &(Note){NOTE_FAILURE, *key, *range, late->step.progress->last_late_id,
						  (bytea *) cstring_to_text(detail)});
}

/* For a caller that chooses which of the rows to list. They are no longer counted. */
RowSink *
late_take_rows(Late *late)
{
	RowSink *sink = late->sink;

	late->sink = NULL;
	return sink;
}

/* Lists the rows, and adds them to the counts. */
void
late_close(Late *late, PassCounts *counts)
{
	notes_close(late->notes);
	if (late->sink != NULL)
	{
		sink_insert(late->sink, late->step.stream->parts[PART_LATE]);
		counts->rows_late += late->counts.rows_late;
		counts->rows_failed += late->counts.rows_failed;
	}
	if (sink_count(late->withdrawn) > 0)
		delete_withdrawn(late);
	tuplestore_end(late->withdrawn->rows);
}
