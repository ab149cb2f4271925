/*
 * spans_table.c
 *		Gives a recording's spans their indexes and the columns of their verdict, and says which is which.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "record/spans_table.h"
#include "rollup/sqltext.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/create.h"
#include "stream/ddl/relations.h"
#include "stream/step/result_logs.h"

static List *
same_names(List *columns, List *model)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, model)
		result = lappend(result, column_find(columns, ((Column *) lfirst(lc))->name));
	return result;
}

/* Returns its name, which gives way to the user's columns and to "others". Adopted spans have it already. */
static const char *
require_column(Oid table, const SpansQuery *query, List *others, const char *name, Oid type)
{
	NamedType column = {spans_query_free_name(query, others, name), type};
	Identity caller = sql_become(GetUserId());

	adopt_columns(table, sql_describe(&column, 1));
	sql_return_to(caller);
	return column.name;
}

static void
require_index(Oid table, const char *definition)
{
	Identity caller = sql_become(GetUserId());

	relations_require_index(table, definition, false);
	sql_return_to(caller);
}

/*
 * One index finds a range's spans, and one for each parent finds that parent's. Parents are usually
 * listed from the bottom up, so with the one before it, the index alone tells a region's zones.
 * A parent's spans lie all over the table, and most rules want only the active ones, so the index
 * tells those too.
 */
static void
index_spans(const SpanTable *spans, const SpanTable *before)
{
	List *parents = sql_columns(NULL, spans->parents);

	if (before == NULL)
		require_index(spans->table, psprintf("gist (%s)", spans->during->quoted));
	for (int i = before != NULL ? list_length(before->parents) : 0; i < list_length(parents); i++)
	{
		List *columns = list_make1(list_nth(parents, i));

		if (i > 0)
			columns = lappend(columns, list_nth(parents, i - 1));
		require_index(spans->table,
					  psprintf("btree (%s, %s)", sql_join(columns), spans->active->quoted));
	}
}

/* No window changes, so the user's triggers must not take it for news. */
static void
update_quietly(const Stream *stream, Oid table, const char *assignments)
{
	Identity caller = sql_become(stream_owner(stream));

	set_config_option("session_replication_role", "replica", PGC_SUSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	sql_run("UPDATE ONLY %s SET %s", sql_relation_name(table), assignments);
	sql_return_to(caller);
}

/*
 * Once a recording that was not watched has the columns of one that is: fills them in from is_active.
 * That is no column of the query any more, so the changelog and the ledger lose it.
 */
void
spans_table_watch(const Stream *stream, const SpansQuery *query, const SpanTable *spans)
{
	const char *active = spans->active->quoted;
	char *signals = psprintf(
		"%s = %s, %s = false, %s = false", query->signals[SIGNAL_READING]->column.quoted, active,
		query->signals[SIGNAL_IS_RETIRED]->column.quoted, quote_identifier(query->is_silent));

	update_quietly(stream, spans->table,
				   psprintf("%s, %s = %s", signals, spans->last_reading->quoted, active));
	foreach_result_log(log)
	{
		if (!OidIsValid(stream->parts[log->part]))
			continue;
		update_quietly(stream, stream->parts[log->part], signals);
		sql_execute(psprintf("ALTER TABLE %s DROP %s", sql_relation_name(stream->parts[log->part]),
							 active));
	}
}

/*
 * Once the table is the result of the query. Fills in the level's spans. "before" describes them as they
 * were under an earlier query, if there was one.
 */
void
spans_table_complete(Level *level, Oid table, const SpansQuery *query, const SpanTable *before)
{
	SpanTable *spans = palloc0(sizeof(SpanTable));
	const char *during = query->during;
	const char *active = before != NULL ? before->active->name : NULL;
	const char *last_reading = "";
	const char *settles_at = "";
	List *columns;

	if (before != NULL && before->settles_at != NULL)
	{
		last_reading = before->last_reading->name;
		settles_at = before->settles_at->name;
	}
	else if (query->is_watched)
	{
		Oid time = get_range_subtype(get_atttype(table, get_attnum(table, during)));
		List *others = before != NULL ? columns_of_relation(table) : NIL;

		if (active == NULL)
			active = require_column(table, query, others, "is_active", BOOLOID);
		last_reading = require_column(table, query, others, "last_reading", BOOLOID);
		settles_at = require_column(table, query, others, "settles_at", time);
		require_index(
			table, psprintf("btree (%1$s) WHERE (%1$s IS NOT NULL)", quote_identifier(settles_at)));
	}
	else
		active = query->signals[SIGNAL_READING]->column.name;

	columns = columns_of_relation(table);
	spans->table = table;
	spans->name = sql_relation_name(table);
	spans->key = same_names(columns, query->roles.key);
	spans->partition = same_names(columns, query->roles.partition);
	spans->segments = same_names(columns, query->roles.segments);
	spans->parents = same_names(columns, query->roles.parents);
	spans->tags = same_names(columns, query->roles.tags);
	if (query->roles.weight != NULL)
		spans->weight = column_find(columns, query->roles.weight->name);
	spans->active = column_find(columns, active);
	spans->during = column_find(columns, during);
	spans->last_reading = column_find(columns, last_reading);
	spans->settles_at = column_find(columns, settles_at);

	index_spans(spans, before);
	level->spans = spans;
	level->spans_key = spans->key;
	level->segments_text = columns_names(spans->segments);
}
