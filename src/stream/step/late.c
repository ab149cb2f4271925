/*
 * late.c
 *		Counts late rows, and lists them in the stream's late table.
 *
 * Ids come from the stream's progress, not from a sequence. Passes take turns, so they rise in the
 * order of commits.
 *
 * Listed rows are read back with their types, so each source has a late table with its own columns. Those of
 * the later sources inherit from the first, through which users see them all. There only late_detail can
 * show their values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "stream/state/note.h"
#include "stream/step/late.h"
#include "support/table.h"

#define SOURCE_PREFIX "source_"

/* Of the values in a late_detail. */
#define MAX_SHOWN_CHARACTERS 1000

struct Late
{
	StepContext step;
	char *row_heading; /* NULL unless late_detail names the table and the values */
	TupleDesc row_type;
	bool drops;			   /* rows that are only late are counted, but not listed */
	RowSink *sink;		   /* NULL once its rows have been taken */
	RowSink *abridged;	   /* the same, for rows whose whole documents are to be looked for */
	RowSink *withdrawn[2]; /* the second has the unmatched ones */
	RowSink *stranded;	   /* the captured columns and a late_detail: see late_add_stranded */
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
late_column_name(int source, const char *in_source)
{
	char *name;

	if (source == 0)
		return is_reserved(in_source) ? psprintf(SOURCE_PREFIX "%s", in_source) : in_source;

	/* Its table inherits the first source's columns too. */
	name = psprintf("source%d_%s", source + 1, in_source);
	truncate_identifier(name, (int) strlen(name), false);
	return name;
}

/* The reverse, for the first source. */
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
	appendStringInfo(&item, "late_id AS \"late id\", late_at AS \"late at\" FROM %s) AS late",
					 from);
	return item.data;
}

/* The late table has no domains, as one might refuse a NULL. */
TupleDesc
late_captured_columns(const Definition *definition)
{
	TupleDesc captured = CreateTupleDescCopy(definition->captured);

	for (int i = 0; i < captured->natts; i++)
		TupleDescAttr(captured, i)->atttypid = getBaseType(TupleDescAttr(captured, i)->atttypid);
	return captured;
}

/* What comes before a row's values in its late_detail. NULL if the late table's columns say it all. */
static char *
row_heading(const Definition *definition)
{
	StringInfoData heading;

	if (definition->number == 0 && sources_count_branches(definition) == 1)
		return NULL;
	initStringInfo(&heading);
	appendStringInfo(&heading, LATE_ROW_OF "%s (", sql_relation_name(definition->source.relid));
	for (int i = 0; i < definition->captured->natts; i++)
		appendStringInfo(&heading, "%s%s", i > 0 ? "," : "",
						 definition_source_column(definition, i));
	appendStringInfoString(&heading, ") = ");
	return heading.data;
}

/* SQL for the late_detail of a row of which there is nothing more to say, from its captured columns. */
char *
late_plain_detail(const Definition *definition)
{
	char *heading = row_heading(definition);

	if (heading == NULL)
		return "NULL";
	return psprintf("pg_catalog.concat(%s, pg_catalog.left(ROW(%s)::pg_catalog.text, %d))",
					quote_literal_cstr(heading), sql_column_list(definition->captured),
					MAX_SHOWN_CHARACTERS);
}

/* The same for a row in memory, after any detail of its own. */
static const char *
full_detail(const Late *late, const char *detail, Key row)
{
	char *values;

	if (late->row_heading == NULL || row.values == NULL)
		return detail;
	row.values = late_abridge_row(late->step.definition, row);
	values = OidOutputFunctionCall(
		F_RECORD_OUT, HeapTupleGetDatum(heap_form_tuple(late->row_type, row.values, row.isnull)));
	values[pg_mbcharcliplen(values, (int) strlen(values), MAX_SHOWN_CHARACTERS)] = '\0';
	return psprintf("%s%s%s%s", detail != NULL ? detail : "", detail != NULL ? ": " : "",
					late->row_heading, values);
}

static void
create_sinks(Late *late)
{
	TupleDesc captured = late_captured_columns(late->step.definition);
	TupleDesc detail = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(detail, 1, "late_detail", TEXTOID, -1, 0);
	late->stranded = sink_create(captured, detail);
	late->sink = sink_create(captured, late_own_columns());
	late->abridged = sink_create(captured, late_own_columns());
	for (size_t i = 0; i < lengthof(late->withdrawn); i++)
		late->withdrawn[i] = sink_create(captured, NULL);
	late->counts = (PassCounts){0};
}

Late *
late_open(const StepContext *context)
{
	Late *late = palloc0(sizeof(Late));

	late->step = *context;
	late->drops = option_is(&context->stream->options, OPTION_ON_LATE, "drop");
	late->notes = notes_open(context);
	late->row_heading = row_heading(context->definition);
	if (late->row_heading != NULL)
	{
		late->row_type = late_captured_columns(context->definition);
		late->row_type->tdtypeid = RECORDOID;
		late->row_type->tdtypmod = -1;
		BlessTupleDesc(late->row_type);
	}
	create_sinks(late);
	return late;
}

/* A row has just been listed as unmatched. */
void
late_retry_soon(Late *late)
{
	TimestampTz now = late->step.units.wall;
	Progress *progress = late->step.source_progress;

	progress->retry_at = Min(progress->retry_at, now - now % LATE_RETRY_TICK + LATE_RETRY_TICK);
}

/* Are there unmatched rows that the table does not have yet? */
bool
late_has_new_unmatched(const Late *late)
{
	return late->counts.rows_unmatched > 0;
}

/* For a backfill, which reads from the source the rows that an adopted or restored table may list. */
void
late_forget_unmatched(Late *late)
{
	Oid relid = late->step.stream->parts[PART_LATE];
	Table table = table_begin(relid, false);
	bool is_empty = RelationGetNumberOfBlocks(table.relation) == 0;

	table_end(&table);
	if (!is_empty && late->step.source_progress->retry_at == DT_NOEND)
		sql_run("DELETE FROM ONLY %s WHERE " LATE_IS_UNMATCHED, sql_relation_name(relid));
}

/*
 * "row" has the captured columns, or no arrays if it is a window that failed. "late" may be NULL, and
 * so may "detail". The current memory context takes the garbage.
 */
void
late_add_row(Late *late, LateReason reason, const char *detail, Key row)
{
	static const char *const names[] = {"late",		 "partly_late", "changed", "frozen",
										"unmatched", "no_time",		"error"};
	RowSink *sink;
	bool is_change;
	int width;

	if (late == NULL)
		return;
	late->counts.rows_late += reason == LATE_LATE;
	late->counts.rows_failed += reason >= LATE_NO_TIME;
	late->counts.rows_unmatched += reason == LATE_UNMATCHED;
	if (reason == LATE_UNMATCHED)
		late_retry_soon(late);
	if (late->drops && reason <= LATE_CHANGED)
		return;

	/* The entry for a change may be of a row that has gone, and its like in the source another. */
	is_change = reason == LATE_CHANGED || (reason == LATE_FROZEN && detail != NULL);
	sink = !is_change && late_row_is_abridged(late->step.definition, row) ? late->abridged
																		  : late->sink;
	detail = full_detail(late, detail, row);
	width = sink->desc->natts - LATE_WIDTH;
	for (int i = 0; i < width; i++)
	{
		sink->values[i] = row.values != NULL ? row.values[i] : (Datum) 0;
		sink->isnull[i] = row.values == NULL || row.isnull[i];
	}
	memset(sink->isnull + width, false, LATE_WIDTH);
	sink->values[width + LATE_ID] = Int64GetDatum(++late->step.progress->last_late_id);
	if (reason == LATE_CHANGED)
		late->step.source_progress->last_changed_id = late->step.progress->last_late_id;
	else if (reason == LATE_FROZEN)
		late->step.source_progress->last_frozen_id = late->step.progress->last_late_id;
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

/* A row that no window has counted has left the source. Its entry goes, after this step's are listed. */
void
late_withdraw_row(Late *late, Key row, bool is_unmatched)
{
	RowSink *sink = late->withdrawn[is_unmatched];

	memcpy(sink->values, row.values, sink->desc->natts * sizeof(Datum));
	memcpy(sink->isnull, row.isnull, sink->desc->natts * sizeof(bool));
	sink_put(sink);
}

/*
 * For a withdrawn row of a frozen window. If it proves not to be listed as unmatched, it was counted
 * through a partner that has gone since, and cannot be taken out again. It is then listed as frozen.
 */
void
late_add_stranded(Late *late, const char *detail, Key row)
{
	RowSink *sink = late->stranded;
	int width = sink->desc->natts - 1;

	memcpy(sink->values, row.values, width * sizeof(Datum));
	memcpy(sink->isnull, row.isnull, width * sizeof(bool));
	sink->values[width] = CStringGetTextDatum(full_detail(late, detail, row));
	sink->isnull[width] = false;
	sink_put(sink);
}

/* SQL for a table's rows, each with its bytes, and its place among those that have the same. */
static char *
numbered_images(const char *columns, const char *from)
{
	return psprintf("(SELECT *, pg_catalog.row_number() OVER same - pg_catalog.rank() OVER same "
					"AS \"late place\" FROM (SELECT *, ROW(%s) AS \"late image\" FROM %s) AS entry "
					"WINDOW same AS (ORDER BY \"late image\" USING OPERATOR(pg_catalog.*<)))",
					columns, from);
}

/*
 * A FROM item for a table's rows, in which "late paired" says that one of another table's is the same.
 * Rows need have no key, nor their columns an equality. So they are paired one to one by their bytes.
 */
char *
late_pair_rows(const Definition *definition, const char *from, const char *other)
{
	const char *columns = outline_column_list(definition);

	return psprintf("(SELECT one.*, other.\"late place\" IS NOT NULL AS \"late paired\" "
					"FROM %s AS one LEFT JOIN %s AS other "
					"ON one.\"late image\" OPERATOR(pg_catalog.*=) other.\"late image\" "
					"AND one.\"late place\" = other.\"late place\") AS pairs",
					numbered_images(columns, from), numbered_images(columns, other));
}

/* SQL that passes over most of the entries that no row of a sink could be, so that they are not sorted. */
static char *
is_within_sink(TupleDesc columns)
{
	char *sql = "true";

	for (int i = 0; i < columns->natts; i++)
	{
		Oid type = TupleDescAttr(columns, i)->atttypid;

		if (type == INT4OID || type == INT8OID || type == DATEOID || type == TIMESTAMPOID ||
			type == TIMESTAMPTZOID)
			sql = psprintf("%1$s AND (%2$s BETWEEN (SELECT pg_catalog.min(%2$s) FROM sink) "
						   "AND (SELECT pg_catalog.max(%2$s) FROM sink)) IS NOT FALSE",
						   sql, sql_column_name(columns, i));
	}
	return sql;
}

/* Each row takes away one entry that meets a condition, if there is one. Returns how many have gone, and ends the sink. */
static int64
delete_withdrawn(const Late *late, RowSink *withdrawn, const char *condition)
{
	char *table;

	if (sink_count(withdrawn) == 0 || condition == NULL)
	{
		tuplestore_end(withdrawn->rows);
		return 0;
	}
	table = sql_relation_name(late->step.stream->parts[PART_LATE]);
	return (int64) sink_write(
		withdrawn,
		psprintf(
			"DELETE FROM ONLY %s WHERE late_id IN (SELECT late_id FROM %s WHERE \"late paired\")",
			table,
			late_pair_rows(late->step.definition,
						   psprintf("ONLY %s WHERE (%s) AND %s", table, condition,
									is_within_sink(withdrawn->desc)),
						   "sink")));
}

/* Ends the sink. Call this while the table still has the unmatched rows that are withdrawn. */
static void
list_stranded(const Late *late)
{
	Progress *progress = late->step.progress;
	char *table;
	char *columns;
	int64 count;

	if (sink_count(late->stranded) == 0)
	{
		tuplestore_end(late->stranded->rows);
		return;
	}
	table = sql_relation_name(late->step.stream->parts[PART_LATE]);
	columns = sql_column_list(late->step.definition->captured);
	count = (int64) sink_write(
		late->stranded,
		psprintf("INSERT INTO %1$s (%2$s, late_id, late_reason, late_detail, late_at) "
				 "SELECT %2$s, %3$s + pg_catalog.row_number() OVER (), 'frozen', late_detail, "
				 "pg_catalog.clock_timestamp() FROM %4$s WHERE NOT \"late paired\"",
				 table, columns, psprintf(INT64_FORMAT, progress->last_late_id),
				 late_pair_rows(late->step.definition, "sink",
								psprintf("ONLY %s WHERE " LATE_IS_UNMATCHED, table))));
	if (count > 0)
		late->step.source_progress->last_frozen_id = progress->last_late_id += count;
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

static void
write_sinks(Late *late, PassCounts *counts)
{
	bool any_waits = late->step.source_progress->retry_at != DT_NOEND;

	if (late->sink != NULL)
	{
		sink_insert(late->sink, late->step.stream->parts[PART_LATE]);
		counts->rows_late += late->counts.rows_late;
		counts->rows_failed += late->counts.rows_failed;
		counts->rows_unmatched += late->counts.rows_unmatched;
	}
	late_insert_whole(late->step.definition, late->abridged, late->step.stream->parts[PART_LATE]);
	list_stranded(late);
	(void) delete_withdrawn(late, late->withdrawn[false],
							"late_reason IN ('error', 'no_time') OR " LATE_IS_UNCOUNTED);
	counts->rows_unmatched -=
		delete_withdrawn(late, late->withdrawn[true], any_waits ? LATE_IS_UNMATCHED : NULL);
}

/* Brings the table's unmatched rows up to date in the middle of a step. */
void
late_write_unmatched(Late *late, PassCounts *counts)
{
	if (!late_has_new_unmatched(late) && sink_count(late->withdrawn[true]) == 0)
		return;
	write_sinks(late, counts);
	create_sinks(late);
}

/* Lists the rows, and adds them to the counts. */
void
late_close(Late *late, PassCounts *counts)
{
	notes_close(late->notes);
	write_sinks(late, counts);
}
