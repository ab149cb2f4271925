/*
 * catalog.c
 *		Reads and writes windowing.stream_catalog and windowing.stream_progress.
 *
 * Users have no rights on these tables. A stream's rows in them are changed only by a transaction
 * that holds the stream's lock (see stream.c), so writes never conflict.
 *
 * A stream with several sources has one more row of progress for each, under the OID of its inbox.
 *
 * Until ALTER EXTENSION UPDATE, the tables are those of an earlier version, and writers must still
 * find their inboxes. So columns are found by name, and one that is not there yet reads as NULL.
 * A later version may append columns. Each needs a default, for the dumps of earlier versions.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/comment.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/catalog/catalog.h"
#include "stream/catalog/version.h"
#include "support/table.h"

#define DEFINITIONS "stream_catalog"
#define PROGRESS "stream_progress"

static const char *const part_columns[PART_COUNT] = {
	[PART_RESULT] = "result",
	[PART_SOURCE] = "source",
	[PART_QUERY_VIEW] = "query_view",
	[PART_COLUMN_VIEW] = "column_view",
	[PART_INBOX] = "inbox",
	[PART_STATE] = "state",
	[PART_WATERMARKS] = "watermarks",
	[PART_LIVE] = "live",
	[PART_LATE] = "late",
	[PART_CHANGES] = "changes",
	[PART_LEDGER] = "ledger_table",
	[PART_RECORDING] = "recording",
};

const Part source_parts[SOURCE_PARTS] = {PART_SOURCE, PART_COLUMN_VIEW, PART_INBOX, PART_LATE};

/* The fields of Progress that are stored as a bigint or a timestamptz. */
static const struct
{
	const char *column;
	size_t offset;
} progress_numbers[] = {
	{"watermark", offsetof(Progress, clock.marks.watermark)},
	{"sealed", offsetof(Progress, clock.marks.sealed)},
	{"greatest_time", offsetof(Progress, clock.greatest)},
	{"held_watermark", offsetof(Progress, clock.held)},
	{"last_row_at", offsetof(Progress, clock.last_row_at)},
	{"held_since", offsetof(Progress, held_since)},
	{"oldest_time", offsetof(Progress, oldest_time)},
	{"recording_clock", offsetof(Progress, recording_clock)},
	{"future_time", offsetof(Progress, future_time)},
	{"open_start", offsetof(Progress, open_start)},
	{"version", offsetof(Progress, version)},
	{"upstream_version", offsetof(Progress, upstream_version)},
	{"owed_until", offsetof(Progress, reopened_until)},
	{"deleted_until", offsetof(Progress, deleted_until)},
	{"last_number", offsetof(Progress, last_number)},
	{"next_arrival", offsetof(Progress, next_arrival)},
	{"last_change_id", offsetof(Progress, last_change_id)},
	{"last_late_id", offsetof(Progress, last_late_id)},
	{"rows_read", offsetof(Progress, rows_read)},
	{"rows_late", offsetof(Progress, rows_late)},
	{"rows_failed", offsetof(Progress, rows_failed)},
	{"windows_emitted", offsetof(Progress, windows_emitted)},
	{"last_pass_at", offsetof(Progress, last_pass_at)},
	{"longest_window", offsetof(Progress, longest_window)},
	{"last_entry_id", offsetof(Progress, last_entry_id)},
	{"rows_changed", offsetof(Progress, rows_changed)},
	{"rows_deleted", offsetof(Progress, rows_deleted)},
	{"rows_purged", offsetof(Progress, rows_purged)},
	{"rows_unmatched", offsetof(Progress, rows_unmatched)},
	{"queue_depth", offsetof(Progress, queue_depth)},
	{"queue_seen_at", offsetof(Progress, queue_seen_at)},
	{"queue_head", offsetof(Progress, queue_head)},
	{"taken_over_at", offsetof(Progress, taken_over_at)},
	{"counted_since", offsetof(Progress, counted_since)},
	{"redefined_until", offsetof(Progress, redefined_until)},
	{"middle_purge", offsetof(Progress, middle_purge)},
	{"last_changed_id", offsetof(Progress, last_changed_id)},
	{"last_frozen_id", offsetof(Progress, last_frozen_id)},
	{"recent_rows", offsetof(Progress, recent.rows)},
	{"recent_late", offsetof(Progress, recent.late)},
	{"recent_ahead", offsetof(Progress, recent.ahead)},
	{"timely_at", offsetof(Progress, timely_at)},
	{"retry_at", offsetof(Progress, retry_at)},
	{"unread_since", offsetof(Progress, unread_since)},
	{"dirty_since", offsetof(Progress, dirty_since)},
	{"postponed_at", offsetof(Progress, postponed_at)},
	{"forgotten_until", offsetof(Progress, forgotten_until)},
	{"due_since", offsetof(Progress, due_since)},
	{"start_since", offsetof(Progress, start_since)},
	{"changed_since", offsetof(Progress, changed_since)},
	{"alarm_since", offsetof(Progress, alarm_since)},
	{"floor_since", offsetof(Progress, floor_since)},
	{"wake_since", offsetof(Progress, wake_since)},
	{"urgent_values", offsetof(Progress, urgent_values)},
	{"hollows_xid", offsetof(Progress, hollows_xid)},
};

/* A row of either table, taken apart. */
typedef struct Row
{
	TupleDesc desc;
	Datum *values;
	bool *isnull;
	int next; /* where the search for a name begins, as names mostly come in the table's order */
} Row;

static Oid
find_relation(const char *name)
{
	Oid schema = get_namespace_oid("windowing", true);

	return OidIsValid(schema) ? get_relname_relid(name, schema) : InvalidOid;
}

/* Without the extension, anyone could have made a schema and tables of these names. */
bool
catalog_exists(void)
{
	return OidIsValid(get_extension_oid("windowing", true)) &&
		   OidIsValid(find_relation(DEFINITIONS)) && OidIsValid(find_relation(PROGRESS));
}

/* One of the extension's relations. */
Oid
catalog_relation(const char *name)
{
	Oid relid = find_relation(name);

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"windowing.%s\" does not exist", name));
	return relid;
}

/* Who installed the extension, and owns the relations that users must not write to. */
Oid
catalog_owner(void)
{
	Table table = table_begin(catalog_relation(DEFINITIONS), false);
	Oid owner = table.relation->rd_rel->relowner;

	table_end(&table);
	return owner;
}

/*
 * A copy of the row that has an OID in its first column, or NULL. The search goes backward, to come to the
 * newest version before those that an old snapshot keeps.
 */
static HeapTuple
find_by_index(Relation relation, Oid index_id, ScanKey key, Snapshot snapshot)
{
	Relation index = index_open(index_id, AccessShareLock);
	SysScanDesc scan = systable_beginscan_ordered(relation, index, snapshot, 1, key);
	HeapTuple tuple = heap_copytuple(systable_getnext_ordered(scan, BackwardScanDirection));

	systable_endscan_ordered(scan);
	index_close(index, AccessShareLock);
	return tuple;
}

/* Copies of the rows in which a column, counted from 0, is this OID; of all rows if it is invalid. */
static List *
find_rows(Relation relation, int column, Oid value, Snapshot snapshot)
{
	Oid index = column == 0 && OidIsValid(value) ? table_find_index(relation, list_make1_int(1))
												 : InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	List *rows = NIL;

	ScanKeyInit(&key, (AttrNumber) (column + 1), BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(value));
	if (OidIsValid(index) && !ReindexIsProcessingIndex(index))
	{
		tuple = find_by_index(relation, index, &key, snapshot);
		return tuple != NULL ? list_make1(tuple) : NIL;
	}
	scan =
		systable_beginscan(relation, InvalidOid, false, snapshot, OidIsValid(value) ? 1 : 0, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	return rows;
}

static HeapTuple
find_row(Relation relation, Oid result, Snapshot snapshot)
{
	List *rows = OidIsValid(result) ? find_rows(relation, 0, result, snapshot) : NIL;

	return rows != NIL ? linitial(rows) : NULL;
}

static Row
empty_row(Relation relation)
{
	TupleDesc desc = RelationGetDescr(relation);
	Row row = {desc, palloc0(desc->natts * sizeof(Datum)), palloc(desc->natts * sizeof(bool))};

	memset(row.isnull, true, desc->natts * sizeof(bool));
	return row;
}

static Row
row_of(Relation relation, HeapTuple tuple)
{
	Row row = empty_row(relation);

	heap_deform_tuple(tuple, row.desc, row.values, row.isnull);
	return row;
}

/* Counted from 0, or -1 if the table has no such column. */
static int
find_column(Row *row, const char *name)
{
	for (int tried = 0; tried < row->desc->natts; tried++)
	{
		int column = row->next;

		row->next = (column + 1) % row->desc->natts;
		if (strcmp(NameStr(TupleDescAttr(row->desc, column)->attname), name) == 0)
			return column;
	}
	return -1;
}

/* The value depends on no toasted data. That of a NULL is zero. */
static NullableDatum
get_value(Row *row, const char *name)
{
	int column = find_column(row, name);

	if (column < 0 || row->isnull[column])
		return (NullableDatum){(Datum) 0, true};
	if (TupleDescAttr(row->desc, column)->attlen == -1)
		return (NullableDatum){PointerGetDatum(PG_DETOAST_DATUM(row->values[column])), false};
	return (NullableDatum){row->values[column], false};
}

static void
set_value(Row *row, const char *name, Datum value)
{
	int column = find_column(row, name);

	if (column < 0)
		elog(ERROR, "the catalog of streams has no column \"%s\"", name);
	row->values[column] = value;
	row->isnull[column] = false;
}

static int64 *
numbers_of(Datum array, int *count)
{
	Datum *elements;
	int64 *numbers;

	deconstruct_array(DatumGetArrayTypeP(array), INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE,
					  &elements, NULL, count);
	numbers = palloc(*count * sizeof(int64));
	for (int i = 0; i < *count; i++)
		numbers[i] = DatumGetInt64(elements[i]);
	return numbers;
}

static Datum
array_of(const int64 *numbers, int count)
{
	Datum *elements = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		elements[i] = Int64GetDatum(numbers[i]);
	return PointerGetDatum(
		construct_array(elements, count, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE));
}

#define CHUNK_NUMBERS ((int) (sizeof(KnownChunk) / sizeof(int64)))

static void
read_chunks(Progress *progress, NullableDatum stored)
{
	int count = 0;

	progress->chunks = stored.isnull ? NULL : (KnownChunk *) numbers_of(stored.value, &count);
	progress->nchunks = count / CHUNK_NUMBERS;
}

/* A group is stored as its four numbers. */
static void
read_given_up(Progress *progress, NullableDatum stored)
{
	int count = 0;
	const int64 *numbers = stored.isnull ? NULL : numbers_of(stored.value, &count);

	progress->ngiven_up = 0;
	for (int i = 0; i + 3 < count && progress->ngiven_up < MAX_GIVEN_UP; i += 4)
		progress->given_up[progress->ngiven_up++] =
			(GivenUp){numbers[i], numbers[i + 1], {numbers[i + 2], numbers[i + 3]}};
}

static Datum
form_given_up(const Progress *progress)
{
	int64 numbers[4 * MAX_GIVEN_UP];
	int count = 0;

	for (int i = 0; i < progress->ngiven_up; i++)
	{
		numbers[count++] = progress->given_up[i].partner;
		numbers[count++] = progress->given_up[i].rows;
		numbers[count++] = progress->given_up[i].times.since;
		numbers[count++] = progress->given_up[i].times.until;
	}
	return array_of(numbers, count);
}

/* Each span is stored as two numbers. */
static void
read_frozen(Progress *progress, NullableDatum stored)
{
	int count = 0;
	const int64 *bounds = stored.isnull ? NULL : numbers_of(stored.value, &count);
	Span *spans = palloc(count / 2 * sizeof(Span));

	for (int i = 0; i + 1 < count; i += 2)
		spans[i / 2] = (Span){bounds[i], bounds[i + 1]};
	progress->frozen = spans;
	progress->nfrozen = count / 2;
}

static Datum
form_frozen(const Progress *progress)
{
	int64 *bounds = palloc(progress->nfrozen * sizeof(Span));
	int count = 0;

	for (int i = 0; i < progress->nfrozen; i++)
	{
		bounds[count++] = progress->frozen[i].since;
		bounds[count++] = progress->frozen[i].until;
	}
	return array_of(bounds, count);
}

/* The catalog has the first source's parts in columns, and those of the others in one array. */
static void
read_sources(Stream *stream, NullableDatum others)
{
	Datum *parts = NULL;
	int count = 0;

	if (!others.isnull)
		deconstruct_array(DatumGetArrayTypeP(others.value), REGCLASSOID, sizeof(Oid), true,
						  TYPALIGN_INT, &parts, NULL, &count);
	stream->nsources = 1 + count / SOURCE_PARTS;
	if (stream->nsources > 1)
		stream->sources = palloc0(stream->nsources * sizeof(StoredSource));
	for (int i = 0; i < (stream->nsources - 1) * SOURCE_PARTS; i++)
		stream->sources[1 + i / SOURCE_PARTS].parts[i % SOURCE_PARTS] = DatumGetObjectId(parts[i]);
}

static Datum
form_sources(const Stream *stream)
{
	Datum *parts = palloc(stream->nsources * SOURCE_PARTS * sizeof(Datum));
	int count = 0;

	for (int source = 1; source < stream->nsources; source++)
	{
		for (int i = 0; i < SOURCE_PARTS; i++)
			parts[count++] = ObjectIdGetDatum(catalog_source_part(stream, source, source_parts[i]));
	}
	return PointerGetDatum(
		construct_array(parts, count, REGCLASSOID, sizeof(Oid), true, TYPALIGN_INT));
}

/* A part of any source, whichever the stream is turned to. */
Oid
catalog_source_part(const Stream *stream, int source, Part part)
{
	for (int i = 0; source != stream->source && i < SOURCE_PARTS; i++)
	{
		if (source_parts[i] == part)
			return stream->sources[source].parts[i];
	}
	return stream->parts[part];
}

static Stream *
stream_of(Relation relation, HeapTuple tuple)
{
	Stream *stream = palloc0(sizeof(Stream));
	Row row = row_of(relation, tuple);
	Datum *settings;
	int64 *columns;
	int count;

	for (int i = 0; i < PART_COUNT; i++)
		stream->parts[i] = DatumGetObjectId(get_value(&row, part_columns[i]).value);
	for (int i = 0; i < OPTION_COUNT; i++)
		stream->options.values[i] = get_value(&row, option_name(i));

	read_sources(stream, get_value(&row, "other_sources"));
	columns = numbers_of(get_value(&row, "watermark_columns").value, &count);
	for (int i = 0; i < count; i++)
		stream->watermark_columns = lappend_int(stream->watermark_columns, (int) columns[i]);
	deconstruct_array(DatumGetArrayTypeP(get_value(&row, "settings").value), TEXTOID, -1, false,
					  TYPALIGN_INT, &settings, NULL, &count);
	for (int i = 0; i < count; i++)
		stream->settings = lappend(stream->settings, TextDatumGetCString(settings[i]));
	stream->paused = DatumGetBool(get_value(&row, "paused").value);
	stream->idle_timeout_is_default =
		DatumGetBool(get_value(&row, "idle_timeout_is_default").value);
	return stream;
}

static int
compare_results(const ListCell *a, const ListCell *b)
{
	Oid first = ((const Stream *) lfirst(a))->parts[PART_RESULT];
	Oid second = ((const Stream *) lfirst(b))->parts[PART_RESULT];

	return (first > second) - (first < second);
}

/*
 * The streams, without their progress, of which a relation is this part, for their first source. They
 * come in the order of their OIDs, so that all callers lock them in one order.
 */
List *
catalog_list(Part part, Oid relation, Snapshot snapshot)
{
	Table table = table_begin(catalog_relation(DEFINITIONS), false);
	Row names = empty_row(table.relation);
	int column = find_column(&names, part_columns[part]);
	List *streams = column >= 0 ? find_rows(table.relation, column, relation, snapshot) : NIL;
	ListCell *lc;

	foreach(lc, streams)
		lfirst(lc) = stream_of(table.relation, lfirst(lc));
	table_end(&table);
	list_sort(streams, compare_results);
	return streams;
}

List *
catalog_list_all(Snapshot snapshot)
{
	return catalog_list(PART_RESULT, InvalidOid, snapshot);
}

/* A stream without its progress. */
Stream *
catalog_read_definition(Oid result, Snapshot snapshot)
{
	List *streams = OidIsValid(result) ? catalog_list(PART_RESULT, result, snapshot) : NIL;

	return streams != NIL ? linitial(streams) : NULL;
}

static Progress
progress_of(Relation relation, HeapTuple tuple)
{
	Progress progress = {0};
	Row row = row_of(relation, tuple);
	NullableDatum error;

	for (size_t i = 0; i < lengthof(progress_numbers); i++)
		*(int64 *) ((char *) &progress + progress_numbers[i].offset) =
			DatumGetInt64(get_value(&row, progress_numbers[i].column).value);
	progress.backfilled = DatumGetBool(get_value(&row, "backfilled").value);
	progress.is_behind = DatumGetBool(get_value(&row, "is_behind").value);
	progress.resweep = DatumGetBool(get_value(&row, "resweep").value);
	progress.dormant = DatumGetBool(get_value(&row, "dormant").value);
	progress.writers = numbers_of(get_value(&row, "writers").value, &progress.nwriters);
	progress.layout = TextDatumGetCString(get_value(&row, "layout").value);
	read_frozen(&progress, get_value(&row, "frozen"));
	read_chunks(&progress, get_value(&row, "chunks"));
	read_given_up(&progress, get_value(&row, "given_up"));
	progress.purges_known = DatumGetBool(get_value(&row, "purges_known").value);
	error = get_value(&row, "last_error");
	progress.last_error = error.isnull ? NULL : TextDatumGetCString(error.value);
	return progress;
}

/* As catalog_read, for the writers of a source, who do not wait for ALTER EXTENSION UPDATE. */
Stream *
catalog_read_any_version(Oid result, Snapshot snapshot)
{
	Stream *stream = catalog_read_definition(result, snapshot);
	Table table;
	HeapTuple tuple;

	if (stream == NULL)
		return NULL;
	table = table_begin(catalog_relation(PROGRESS), false);
	tuple = find_row(table.relation, result, snapshot);
	if (tuple != NULL)
		stream->progress = progress_of(table.relation, tuple);
	for (int i = 0; stream->nsources > 1 && i < stream->nsources; i++)
	{
		HeapTuple own =
			find_row(table.relation, catalog_source_part(stream, i, PART_INBOX), snapshot);

		/* A restore may not have come to it yet. */
		stream->sources[i].progress =
			own != NULL ? progress_of(table.relation, own) : catalog_new_progress();
	}
	table_end(&table);
	return tuple != NULL ? stream : NULL;
}

/* Whatever runs, shows or changes a stream begins here, so this refuses an outdated extension. */
Stream *
catalog_read(Oid result, Snapshot snapshot)
{
	Stream *stream = catalog_read_any_version(result, snapshot);

	if (stream != NULL)
		version_require_current();
	return stream;
}

/* Of a stream that has read nothing. */
Progress
catalog_new_progress(void)
{
	return (Progress){.clock = {{TIME_MIN, TIME_MIN}, TIME_MIN, TIME_MIN, DT_NOBEGIN},
					  .held_since = DT_NOBEGIN,
					  .oldest_time = TIME_MAX,
					  .future_time = TIME_MIN,
					  .recording_clock = TIME_MIN,
					  .open_start = TIME_MIN,
					  .reopened_until = TIME_MIN,
					  .deleted_until = TIME_MIN,
					  .forgotten_until = TIME_MIN,
					  .due_since = TIME_MIN,
					  .start_since = TIME_MIN,
					  .alarm_since = TIME_MIN,
					  .floor_since = TIME_MIN,
					  .wake_since = DT_NOBEGIN,
					  .urgent_values = TIME_MAX,
					  .last_pass_at = DT_NOBEGIN,
					  .queue_depth = TIME_MAX,
					  .queue_seen_at = DT_NOBEGIN,
					  .queue_head = TIME_MIN,
					  .taken_over_at = DT_NOBEGIN,
					  .counted_since = TIME_MIN,
					  .redefined_until = TIME_MIN,
					  .middle_purge = TIME_MIN,
					  .timely_at = DT_NOBEGIN,
					  .retry_at = DT_NOEND,
					  .unread_since = TIME_MAX,
					  .dirty_since = TIME_MAX,
					  .postponed_at = DT_NOEND,
					  .purges_known = true,
					  .layout = ""};
}

/* The windows so far may have left out late rows or changes, or are those of another query. */
void
catalog_distrust_times_read(Progress *progress)
{
	progress->counted_since =
		Max(time_add(progress->clock.greatest, 1), progress->clock.marks.watermark);
}

static Row
form_definition(Relation relation, const Stream *stream)
{
	Row row = empty_row(relation);
	int64 *columns = palloc(list_length(stream->watermark_columns) * sizeof(int64));
	Datum *settings = palloc(list_length(stream->settings) * sizeof(Datum));
	ListCell *lc;

	for (int i = 0; i < PART_COUNT; i++)
	{
		if (OidIsValid(stream->parts[i]))
			set_value(&row, part_columns[i], ObjectIdGetDatum(catalog_source_part(stream, 0, i)));
	}
	set_value(&row, "other_sources", form_sources(stream));
	for (int i = 0; i < OPTION_COUNT; i++)
	{
		if (option_given(&stream->options, i))
			set_value(&row, option_name(i), stream->options.values[i].value);
	}

	foreach(lc, stream->watermark_columns)
		columns[foreach_current_index(lc)] = lfirst_int(lc);
	set_value(&row, "watermark_columns", array_of(columns, list_length(stream->watermark_columns)));
	foreach(lc, stream->settings)
		settings[foreach_current_index(lc)] = CStringGetTextDatum(lfirst(lc));
	set_value(&row, "settings",
			  PointerGetDatum(construct_array(settings, list_length(stream->settings), TEXTOID, -1,
											  false, TYPALIGN_INT)));
	set_value(&row, "paused", BoolGetDatum(stream->paused));
	set_value(&row, "idle_timeout_is_default", BoolGetDatum(stream->idle_timeout_is_default));
	return row;
}

static Row
form_progress(Relation relation, Oid key, const Progress *progress)
{
	Row row = empty_row(relation);

	set_value(&row, "result", ObjectIdGetDatum(key));
	for (size_t i = 0; i < lengthof(progress_numbers); i++)
		set_value(
			&row, progress_numbers[i].column,
			Int64GetDatum(*(const int64 *) ((const char *) progress + progress_numbers[i].offset)));
	set_value(&row, "backfilled", BoolGetDatum(progress->backfilled));
	set_value(&row, "is_behind", BoolGetDatum(progress->is_behind));
	set_value(&row, "resweep", BoolGetDatum(progress->resweep));
	set_value(&row, "dormant", BoolGetDatum(progress->dormant && !progress->backfilled));
	set_value(&row, "writers", array_of(progress->writers, progress->nwriters));
	set_value(&row, "layout", CStringGetTextDatum(progress->layout));
	set_value(&row, "frozen", form_frozen(progress));
	set_value(&row, "chunks",
			  array_of((const int64 *) progress->chunks, progress->nchunks * CHUNK_NUMBERS));
	set_value(&row, "given_up", form_given_up(progress));
	set_value(&row, "purges_known", BoolGetDatum(progress->purges_known));
	if (progress->last_error != NULL)
		set_value(&row, "last_error", CStringGetTextDatum(progress->last_error));
	return row;
}

static Table
begin_writing(const char *name)
{
	version_require_current();
	return table_begin(catalog_relation(name), true);
}

/* Inserts a row, or replaces the one that has the same first column. */
static void
write_row(Table *table, Row row)
{
	HeapTuple old = find_row(table->relation, DatumGetObjectId(row.values[0]), NULL);

	table_put(table, old != NULL ? &old->t_self : NULL, row.values, row.isnull);
}

static void
end_writing(Table *table)
{
	table_end(table);
	CommandCounterIncrement();
}

/* The comment on a stream's inbox: see dump_copy.c. A pause is no part of a schema. */
static char *
dump_copy_of(const Stream *stream)
{
	Table table = table_begin(catalog_relation(DEFINITIONS), false);
	Identity caller = catalog_use_plain_settings();
	HeapTuple tuple;
	Datum json;
	Row row;

	version_require_current();
	row = form_definition(table.relation, stream);
	set_value(&row, "paused", BoolGetDatum(false));
	tuple = heap_form_tuple(row.desc, row.values, row.isnull);
	json = DirectFunctionCall1(row_to_json, heap_copy_tuple_as_datum(tuple, row.desc));
	sql_return_to(caller);
	table_end(&table);
	return psprintf(DUMP_COPY_PREFIX "%s", TextDatumGetCString(json));
}

/* Names come out qualified, and intervals in the style that every session reads alike. */
Identity
catalog_use_plain_settings(void)
{
	Identity caller = sql_become(GetUserId());

	sql_set("IntervalStyle", "postgres");
	sql_set("quote_all_identifiers", "off");
	return caller;
}

bool
catalog_dump_copy_is_current(const Stream *stream)
{
	Oid inbox = catalog_source_part(stream, 0, PART_INBOX);
	const char *stored = GetComment(inbox, RelationRelationId, 0);

	return !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(inbox)) ||
		   (stored != NULL && strcmp(stored, dump_copy_of(stream)) == 0);
}

/* It takes no lock on the inbox, so no writer waits. */
void
catalog_write_dump_copy(const Stream *stream)
{
	if (!catalog_dump_copy_is_current(stream))
		CreateComments(catalog_source_part(stream, 0, PART_INBOX), RelationRelationId, 0,
					   dump_copy_of(stream));
}

void
catalog_write_definition(const Stream *stream)
{
	Table table;

	catalog_write_dump_copy(stream);
	table = begin_writing(DEFINITIONS);
	write_row(&table, form_definition(table.relation, stream));
	end_writing(&table);
}

void
catalog_write_progress(const Stream *stream)
{
	Table table = begin_writing(PROGRESS);

	write_row(&table, form_progress(table.relation, stream->parts[PART_RESULT], &stream->progress));
	for (int i = 0; stream->nsources > 1 && i < stream->nsources; i++)
		write_row(&table, form_progress(table.relation, catalog_source_part(stream, i, PART_INBOX),
										&stream->sources[i].progress));
	end_writing(&table);
}

void
catalog_remove_source_progress(const Stream *stream)
{
	for (int i = 0; stream->nsources > 1 && i < stream->nsources; i++)
		catalog_remove_row(catalog_relation(PROGRESS), catalog_source_part(stream, i, PART_INBOX));
}

void
catalog_remove(Oid result)
{
	const Stream *stream = catalog_read_definition(result, NULL);

	if (stream != NULL)
		catalog_remove_source_progress(stream);
	catalog_remove_row(catalog_relation(DEFINITIONS), result);
	catalog_remove_row(catalog_relation(PROGRESS), result);
}

/* "table" is either of the catalog's two, which a restore loads one at a time. */
bool
catalog_has_row(Oid table, Oid result)
{
	Table opened = table_begin(table, false);
	bool found = find_row(opened.relation, result, NULL) != NULL;

	table_end(&opened);
	return found;
}

void
catalog_remove_row(Oid table, Oid result)
{
	Table opened = table_begin(table, true);
	HeapTuple row = find_row(opened.relation, result, NULL);

	if (row != NULL)
		CatalogTupleDelete(opened.relation, &row->t_self);
	table_end(&opened);
	CommandCounterIncrement();
}

/* Has a pass committed that a snapshot does not see? */
bool
catalog_changed_since(Oid result, Snapshot snapshot)
{
	Table table = table_begin(catalog_relation(PROGRESS), false);
	HeapTuple seen = find_row(table.relation, result, snapshot);
	HeapTuple latest = find_row(table.relation, result, NULL);

	table_end(&table);
	return seen == NULL || latest == NULL || !ItemPointerEquals(&seen->t_self, &latest->t_self);
}
