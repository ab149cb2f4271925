/*
 * late_documents.c
 *		Lists rows whose wide documents were captured in part, with the whole ones from the source.
 *
 * The source's row is the one that has the same captured values. Rows that look alike can be told apart
 * only by what is missing, so they are completed only if all of them are being listed.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "utils/lsyscache.h"

#include "stream/step/late.h"
#include "stream/step/source_scan.h"
#include "support/table.h"
#include "support/trim.h"

/* Without an index, only a source of up to this size is searched. Wide documents are stored elsewhere. */
#define MAX_SCANNED_BLOCKS (8 * 1024 * 1024 / BLCKSZ)

#define NUMBERED                                                                                   \
	"pg_catalog.row_number() OVER (PARTITION BY \"late image\") AS \"late nth\", "                 \
	"pg_catalog.count(*) OVER (PARTITION BY \"late image\") AS \"late alike\""

/* Has a row of the captured columns a document that its writer has abridged? */
bool
late_row_is_abridged(const Definition *definition, Key row)
{
	ListCell *lc;

	foreach(lc, row.values != NULL ? definition->outlines : NIL)
	{
		int i = foreach_current_index(lc);

		if (lfirst(lc) != NULL && !row.isnull[i] && trim_is_abridged(row.values[i]))
			return true;
	}
	return false;
}

/* A copy of its values with all wide documents abridged, so that it reads the same wherever it came from. */
Datum *
late_abridge_row(const Definition *definition, Key row)
{
	Datum *values = palloc(definition->captured->natts * sizeof(Datum));
	ListCell *lc;

	foreach(lc, definition->outlines)
	{
		int i = foreach_current_index(lc);
		Jsonb *outline = lfirst(lc);

		values[i] = outline != NULL && !row.isnull[i] && trim_is_wide(row.values[i])
						? trim_abridge(row.values[i], &outline->root)
						: row.values[i];
	}
	return values;
}

/* The captured columns that are some of the source's, or NIL unless all of those are captured. */
static List *
captured_among(const Definition *definition, const Bitmapset *attributes)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, definition->captured_vars)
	{
		if (bms_is_member(lfirst_node(Var, lc)->varattno - FirstLowInvalidHeapAttributeNumber,
						  attributes) &&
			list_nth(definition->outlines, foreach_current_index(lc)) == NULL)
			columns = lappend_int(columns, foreach_current_index(lc));
	}
	return list_length(columns) == bms_num_members(attributes) ? columns : NIL;
}

/* The captured columns by which rows can be found at little cost: the primary key, or the time. */
static List *
search_columns(const Definition *definition)
{
	Oid source = definition->source.relid;
	AttrNumber time = source_scan_time_column(definition);
	Oid constraint;
	List *key = captured_among(definition, get_primary_key_attnos(source, true, &constraint));

	if (key != NIL || time == InvalidAttrNumber ||
		(!source_scan_is_ordered(definition) && table_count_blocks(source) > MAX_SCANNED_BLOCKS))
		return key;
	return captured_among(definition,
						  bms_make_singleton(time - FirstLowInvalidHeapAttributeNumber));
}

/* A query for the source's rows that share those columns with one of the sink's, under the sink's names. */
static char *
candidates(const Definition *definition, TupleDesc sink, const List *search)
{
	const char *first = sql_column_name(sink, linitial_int(search));
	char *columns = "";
	char *equal = "true";
	char *rows;
	ListCell *lc;

	for (int i = 0; i < definition->captured->natts; i++)
		columns = psprintf("%s, %s::%s AS %s", columns, definition_source_column(definition, i),
						   sql_type_name(TupleDescAttr(sink, i)->atttypid, -1, InvalidOid),
						   sql_column_name(sink, i));
	foreach(lc, search)
		equal = psprintf("%1$s AND own.%2$s %3$s sink.%2$s", equal,
						 sql_column_name(sink, lfirst_int(lc)),
						 sql_equality(TupleDescAttr(sink, lfirst_int(lc))->atttypid));
	rows = psprintf("SELECT * FROM (SELECT %s FROM %s) AS own", columns + 1,
					sql_own_rows(definition->source.relid));
	return psprintf("%1$s WHERE EXISTS (SELECT FROM sink WHERE %2$s) UNION ALL "
					"%1$s WHERE %3$s IS NULL AND EXISTS (SELECT FROM sink WHERE sink.%3$s IS NULL)",
					rows, equal, first);
}

/* A FROM item for a query's rows, with what pairs them. */
static char *
numbered(const Definition *definition, const char *query)
{
	return psprintf("(SELECT *, " NUMBERED " FROM (SELECT *, ROW(%s)::pg_catalog.text "
					"COLLATE pg_catalog.\"C\" AS \"late image\" FROM (%s) AS one) AS images)",
					outline_column_list(definition), query);
}

/* As sink_insert, into a late table. A row that is not found keeps its abridged documents. */
void
late_insert_whole(const Definition *definition, RowSink *sink, Oid table)
{
	List *search = sink_count(sink) > 0 ? search_columns(definition) : NIL;
	char *values = "";

	if (search == NIL)
	{
		(void) sink_insert(sink, table);
		return;
	}
	for (int i = 0; i < sink->desc->natts; i++)
	{
		const char *name = sql_column_name(sink->desc, i);

		if (i < definition->captured->natts && list_nth(definition->outlines, i) != NULL)
			values = psprintf("%1$s, coalesce(found.%2$s, listed.%2$s)", values, name);
		else
			values = psprintf("%s, listed.%s", values, name);
	}
	(void) sink_write(
		sink,
		psprintf("INSERT INTO %s (%s) SELECT %s FROM %s AS listed LEFT JOIN %s AS found "
				 "USING (\"late image\", \"late nth\", \"late alike\") ORDER BY listed.late_id",
				 sql_relation_name(table), sql_column_list(sink->desc), values + 1,
				 numbered(definition, "TABLE sink"),
				 numbered(definition, candidates(definition, sink->desc, search))));
}
