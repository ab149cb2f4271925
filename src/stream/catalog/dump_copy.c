/*
 * dump_copy.c
 *		Brings a stream back from a dump of the schema alone.
 *
 * To pg_dump, the catalog's rows are data. So each stream keeps a copy of its row, as JSON, in the
 * comment on its inbox, which catalog.c writes with the row.
 *
 * When a restore makes the inbox's one index, all relations exist and all comments are set. If the
 * catalog lacks the stream then, it is entered from that copy.
 *
 * The dump's data may yet follow, so such a stream is dormant: see restore.c.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/catalog/dump_copy.h"
#include "stream/catalog/sources.h"

/* "json" is a quoted literal. */
static bool
names_missing_relations(const char *json)
{
	return sql_run(
			   "SELECT FROM json_each_text(%s) JOIN pg_attribute ON attname = key "
			   "WHERE attrelid = 'windowing.stream_catalog'::regclass AND value IS NOT NULL "
			   "AND CASE WHEN atttypid = 'regclass'::regtype THEN to_regclass(value) IS NULL END "
			   "UNION ALL SELECT FROM json_array_elements_text(%s::json -> 'other_sources') "
			   "WHERE to_regclass(value) IS NULL",
			   json, json) > 0;
}

static bool
is_in_catalog(const char *json)
{
	return sql_run("SELECT FROM (SELECT result FROM windowing.stream_catalog UNION ALL "
				   "SELECT result FROM windowing.stream_progress) known "
				   "WHERE result = (%s::json ->> 'result')::regclass",
				   json) > 0;
}

/* The catalog's columns that a copy has values for. That of an earlier version has fewer. */
static char *
columns_in(const char *json)
{
	StringInfoData columns;
	Oid catalog = catalog_relation("stream_catalog");
	Datum value = DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
	const char *name;

	initStringInfo(&columns);
	for (AttrNumber number = 1; (name = get_attname(catalog, number, true)) != NULL; number++)
	{
		if (DatumGetBool(DirectFunctionCall2(jsonb_exists, value, CStringGetTextDatum(name))))
			appendStringInfo(&columns, "%s%s", columns.len > 0 ? ", " : "", quote_identifier(name));
	}
	return columns.data;
}

static void
enter_stream(Oid inbox, const char *copy)
{
	const char *json = quote_literal_cstr(copy);
	const char *columns = columns_in(copy);
	List *streams;
	ListCell *lc;

	/* A parallel restore may be loading either table at this moment. */
	sql_run("LOCK windowing.stream_catalog, windowing.stream_progress IN SHARE ROW EXCLUSIVE MODE");
	if (is_in_catalog(json))
		return;

	sql_run("INSERT INTO windowing.stream_catalog (%s) "
			"SELECT %s FROM json_populate_record(NULL::windowing.stream_catalog, %s) "
			"WHERE inbox::oid = %u",
			columns, columns, json, inbox);
	streams = catalog_list(PART_INBOX, inbox, NULL);
	foreach(lc, streams)
	{
		Stream *stream = lfirst(lc);

		stream_clear_progress(stream);
		stream->progress.dormant = true;
		catalog_write_progress(stream);
	}
}

/* After a restore has made an index on a table, which may be an inbox. */
void
dump_copy_revive(Oid table)
{
	const char *comment = GetComment(table, RelationRelationId, 0);
	const char *json;
	Identity caller;

	/* Anyone can write such a comment on a table of their own. */
	if (comment == NULL || strncmp(comment, DUMP_COPY_PREFIX, strlen(DUMP_COPY_PREFIX)) != 0 ||
		get_rel_namespace(table) != get_rel_namespace(catalog_relation("stream_catalog")) ||
		!has_privs_of_role(GetUserId(), catalog_owner()))
		return;

	json = quote_literal_cstr(comment + strlen(DUMP_COPY_PREFIX));
	caller = catalog_use_plain_settings();
	if (names_missing_relations(json))
		ereport(WARNING, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the stream of %s is not restored, as some of its relations are missing",
					   sql_relation_name(table)),
				errhint("Dump the whole database."));
	else if (!is_in_catalog(json))
		enter_stream(table, comment + strlen(DUMP_COPY_PREFIX));
	sql_return_to(caller);
}
