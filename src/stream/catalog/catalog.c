/*
 * catalog.c
 *		Reads and writes windowing.stream_catalog and windowing.stream_progress.
 *
 * Users have no rights on these tables. A stream's rows in them are changed only by a transaction
 * that holds the stream's lock (see stream.c), so writes never conflict.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/catalog/catalog.h"
#include "stream/catalog/dump_copy.h"
#include "support/table.h"

#define DEFINITIONS "stream_catalog"
#define PROGRESS "stream_progress"

enum
{
	DEFINITION_OPTIONS = PART_COUNT,
	DEFINITION_WATERMARK_COLUMNS = DEFINITION_OPTIONS + OPTION_COUNT,
	DEFINITION_SETTINGS,
	DEFINITION_PAUSED,
	DEFINITION_WIDTH
};

#define PROGRESS_NUMBER_COUNT (offsetof(Progress, backfilled) / sizeof(int64))

enum
{
	PROGRESS_RESULT,
	PROGRESS_NUMBERS,
	PROGRESS_BACKFILLED = PROGRESS_NUMBERS + PROGRESS_NUMBER_COUNT,
	PROGRESS_RESWEEP,
	PROGRESS_DORMANT,
	PROGRESS_WRITERS,
	PROGRESS_LAYOUT,
	PROGRESS_LAST_ERROR,
	PROGRESS_WIDTH
};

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

/* Copies of the rows in which a column, counted from 0, is this OID; of all rows if it is invalid. */
static List *
find_rows(Relation relation, int column, Oid value, Snapshot snapshot)
{
	Oid index = column == 0 ? table_find_index(relation, list_make1_int(1)) : InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	List *rows = NIL;

	ScanKeyInit(&key, (AttrNumber) (column + 1), BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(value));
	scan = systable_beginscan(relation, index, OidIsValid(index), snapshot,
							  OidIsValid(value) ? 1 : 0, &key);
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

/* Takes a row apart, into values that depend on no toasted data. */
static void
deform(Relation relation, HeapTuple tuple, int width, Datum *values, bool *isnull)
{
	TupleDesc desc = RelationGetDescr(relation);

	if (desc->natts != width)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the windowing library does not match the installed extension"),
				errhint("Run ALTER EXTENSION windowing UPDATE."));
	heap_deform_tuple(tuple, desc, values, isnull);
	for (int i = 0; i < width; i++)
	{
		if (!isnull[i] && TupleDescAttr(desc, i)->attlen == -1)
			values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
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

static Stream *
stream_of(Relation relation, HeapTuple tuple)
{
	Stream *stream = palloc0(sizeof(Stream));
	Datum values[DEFINITION_WIDTH];
	bool isnull[DEFINITION_WIDTH];
	Datum *settings;
	int64 *columns;
	int count;

	deform(relation, tuple, DEFINITION_WIDTH, values, isnull);
	for (int i = 0; i < PART_COUNT; i++)
		stream->parts[i] = isnull[i] ? InvalidOid : DatumGetObjectId(values[i]);
	for (int i = 0; i < OPTION_COUNT; i++)
		stream->options.values[i] =
			(NullableDatum){values[DEFINITION_OPTIONS + i], isnull[DEFINITION_OPTIONS + i]};

	columns = numbers_of(values[DEFINITION_WATERMARK_COLUMNS], &count);
	for (int i = 0; i < count; i++)
		stream->watermark_columns = lappend_int(stream->watermark_columns, (int) columns[i]);
	deconstruct_array(DatumGetArrayTypeP(values[DEFINITION_SETTINGS]), TEXTOID, -1, false,
					  TYPALIGN_INT, &settings, NULL, &count);
	for (int i = 0; i < count; i++)
		stream->settings = lappend(stream->settings, TextDatumGetCString(settings[i]));
	stream->paused = DatumGetBool(values[DEFINITION_PAUSED]);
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
 * The streams, without their progress, of which a relation is this part. They come in the order of
 * their OIDs, so that all callers lock them in one order.
 */
List *
catalog_list(Part part, Oid relation, Snapshot snapshot)
{
	Table table = table_begin(catalog_relation(DEFINITIONS), false);
	List *streams = find_rows(table.relation, part, relation, snapshot);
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

static bool
read_progress(Oid result, Snapshot snapshot, Progress *progress)
{
	Table table = table_begin(catalog_relation(PROGRESS), false);
	HeapTuple tuple = find_row(table.relation, result, snapshot);
	Datum values[PROGRESS_WIDTH];
	bool isnull[PROGRESS_WIDTH];

	if (tuple != NULL)
	{
		deform(table.relation, tuple, PROGRESS_WIDTH, values, isnull);
		for (size_t i = 0; i < PROGRESS_NUMBER_COUNT; i++)
			((int64 *) progress)[i] = DatumGetInt64(values[PROGRESS_NUMBERS + i]);
		progress->backfilled = DatumGetBool(values[PROGRESS_BACKFILLED]);
		progress->resweep = DatumGetBool(values[PROGRESS_RESWEEP]);
		progress->dormant = DatumGetBool(values[PROGRESS_DORMANT]);
		progress->writers = numbers_of(values[PROGRESS_WRITERS], &progress->nwriters);
		progress->layout = TextDatumGetCString(values[PROGRESS_LAYOUT]);
		progress->last_error =
			isnull[PROGRESS_LAST_ERROR] ? NULL : TextDatumGetCString(values[PROGRESS_LAST_ERROR]);
	}
	table_end(&table);
	return tuple != NULL;
}

Stream *
catalog_read(Oid result, Snapshot snapshot)
{
	Stream *stream = catalog_read_definition(result, snapshot);

	return stream != NULL && read_progress(result, snapshot, &stream->progress) ? stream : NULL;
}

/* Of a stream that has read nothing. */
Progress
catalog_new_progress(void)
{
	return (Progress){.clock = {{TIME_MIN, TIME_MIN}, TIME_MIN, TIME_MIN, DT_NOBEGIN},
					  .held_since = DT_NOBEGIN,
					  .oldest_time = TIME_MAX,
					  .oldest_counted = TIME_MAX,
					  .future_time = TIME_MIN,
					  .open_start = TIME_MIN,
					  .owed_until = TIME_MIN,
					  .deleted_until = TIME_MIN,
					  .last_pass_at = DT_NOBEGIN,
					  .layout = ""};
}

/* Inserts or replaces a stream's row, or deletes it if there are no values. */
static void
write_row(const char *name, Oid result, Datum *values, bool *isnull)
{
	Table table = table_begin(catalog_relation(name), true);
	HeapTuple old = find_row(table.relation, result, NULL);

	if (values != NULL)
		table_put(&table, old != NULL ? &old->t_self : NULL, values, isnull);
	else if (old != NULL)
		CatalogTupleDelete(table.relation, &old->t_self);
	table_end(&table);
	CommandCounterIncrement();
}

static void
form_definition(const Stream *stream, Datum *values, bool *isnull)
{
	int64 *columns = palloc(list_length(stream->watermark_columns) * sizeof(int64));
	Datum *settings = palloc(list_length(stream->settings) * sizeof(Datum));
	ListCell *lc;

	for (int i = 0; i < PART_COUNT; i++)
	{
		values[i] = ObjectIdGetDatum(stream->parts[i]);
		isnull[i] = !OidIsValid(stream->parts[i]);
	}
	for (int i = 0; i < OPTION_COUNT; i++)
	{
		values[DEFINITION_OPTIONS + i] = stream->options.values[i].value;
		isnull[DEFINITION_OPTIONS + i] = stream->options.values[i].isnull;
	}

	foreach(lc, stream->watermark_columns)
		columns[foreach_current_index(lc)] = lfirst_int(lc);
	values[DEFINITION_WATERMARK_COLUMNS] =
		array_of(columns, list_length(stream->watermark_columns));
	foreach(lc, stream->settings)
		settings[foreach_current_index(lc)] = CStringGetTextDatum(lfirst(lc));
	values[DEFINITION_SETTINGS] = PointerGetDatum(
		construct_array(settings, list_length(stream->settings), TEXTOID, -1, false, TYPALIGN_INT));
	values[DEFINITION_PAUSED] = BoolGetDatum(stream->paused);
}

/* A stream as a value of the catalog's row type. */
Datum
catalog_definition_row(const Stream *stream)
{
	Table table = table_begin(catalog_relation(DEFINITIONS), false);
	TupleDesc desc = RelationGetDescr(table.relation);
	Datum values[DEFINITION_WIDTH];
	bool isnull[DEFINITION_WIDTH] = {0};
	Datum row;

	form_definition(stream, values, isnull);
	row = heap_copy_tuple_as_datum(heap_form_tuple(desc, values, isnull), desc);
	table_end(&table);
	return row;
}

void
catalog_write_definition(const Stream *stream)
{
	Datum values[DEFINITION_WIDTH];
	bool isnull[DEFINITION_WIDTH] = {0};

	form_definition(stream, values, isnull);
	dump_copy_write(stream);
	write_row(DEFINITIONS, stream->parts[PART_RESULT], values, isnull);
}

void
catalog_write_progress(const Stream *stream)
{
	const Progress *progress = &stream->progress;
	Datum values[PROGRESS_WIDTH] = {0};
	bool isnull[PROGRESS_WIDTH] = {0};

	values[PROGRESS_RESULT] = ObjectIdGetDatum(stream->parts[PART_RESULT]);
	for (size_t i = 0; i < PROGRESS_NUMBER_COUNT; i++)
		values[PROGRESS_NUMBERS + i] = Int64GetDatum(((const int64 *) progress)[i]);
	values[PROGRESS_BACKFILLED] = BoolGetDatum(progress->backfilled);
	values[PROGRESS_RESWEEP] = BoolGetDatum(progress->resweep);
	values[PROGRESS_DORMANT] = BoolGetDatum(progress->dormant && !progress->backfilled);
	values[PROGRESS_WRITERS] = array_of(progress->writers, progress->nwriters);
	values[PROGRESS_LAYOUT] = CStringGetTextDatum(progress->layout);
	isnull[PROGRESS_LAST_ERROR] = progress->last_error == NULL;
	if (progress->last_error != NULL)
		values[PROGRESS_LAST_ERROR] = CStringGetTextDatum(progress->last_error);
	write_row(PROGRESS, stream->parts[PART_RESULT], values, isnull);
}

void
catalog_remove(Oid result)
{
	write_row(DEFINITIONS, result, NULL, NULL);
	write_row(PROGRESS, result, NULL, NULL);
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
	write_row(get_rel_name(table), result, NULL, NULL);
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
