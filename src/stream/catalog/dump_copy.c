/*
 * dump_copy.c
 *		Brings a stream back from a dump of the schema alone.
 *
 * To pg_dump, the catalog's rows are data. So each stream keeps a copy of its row, as JSON, in the
 * comment on its inbox. When a restore makes the inbox's one index, all relations exist and all
 * comments are set. If the catalog lacks the stream then, it is entered from that copy.
 *
 * The dump's data may yet follow, so such a stream is dormant: see restore.c.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "stream/catalog/dump_copy.h"
#include "stream/catalog/stream.h"

#define PREFIX "windowing stream: "

/* Names come out qualified, and intervals in the style that every session reads alike. */
static Identity
use_plain_settings(void)
{
	Identity caller = sql_become(GetUserId());

	sql_set("IntervalStyle", "postgres");
	sql_set("quote_all_identifiers", "off");
	return caller;
}

/* A pause is no part of a schema. */
static char *
dump_copy_of(const Stream *stream)
{
	Stream running = *stream;
	Identity caller = use_plain_settings();
	Datum json;

	running.paused = false;
	json = DirectFunctionCall1(row_to_json, catalog_definition_row(&running));
	sql_return_to(caller);
	return psprintf(PREFIX "%s", TextDatumGetCString(json));
}

bool
dump_copy_is_current(const Stream *stream)
{
	const char *stored = GetComment(stream->parts[PART_INBOX], RelationRelationId, 0);

	return !stream_has_part(stream, PART_INBOX) ||
		   (stored != NULL && strcmp(stored, dump_copy_of(stream)) == 0);
}

/* It takes no lock on the inbox, so no writer waits. */
void
dump_copy_write(const Stream *stream)
{
	if (!dump_copy_is_current(stream))
		CreateComments(stream->parts[PART_INBOX], RelationRelationId, 0, dump_copy_of(stream));
}

/* "json" is a quoted literal. */
static bool
names_missing_relations(const char *json)
{
	return sql_run(
			   "SELECT FROM json_each_text(%s) JOIN pg_attribute ON attname = key "
			   "WHERE attrelid = 'windowing.stream_catalog'::regclass AND value IS NOT NULL "
			   "AND CASE WHEN atttypid = 'regclass'::regtype THEN to_regclass(value) IS NULL END",
			   json) > 0;
}

static bool
is_in_catalog(const char *json)
{
	return sql_run("SELECT FROM (SELECT result FROM windowing.stream_catalog UNION ALL "
				   "SELECT result FROM windowing.stream_progress) known "
				   "WHERE result = (%s::json ->> 'result')::regclass",
				   json) > 0;
}

static void
enter_stream(Oid inbox, const char *json)
{
	List *streams;
	ListCell *lc;

	/* A parallel restore may be loading either table at this moment. */
	sql_run("LOCK windowing.stream_catalog, windowing.stream_progress IN SHARE ROW EXCLUSIVE MODE");
	if (is_in_catalog(json))
		return;

	sql_run("INSERT INTO windowing.stream_catalog "
			"SELECT * FROM json_populate_record(NULL::windowing.stream_catalog, %s) "
			"WHERE inbox::oid = %u",
			json, inbox);
	streams = catalog_list(PART_INBOX, inbox, NULL);
	foreach(lc, streams)
	{
		Stream *stream = lfirst(lc);

		stream->progress = catalog_new_progress();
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
	if (comment == NULL || strncmp(comment, PREFIX, strlen(PREFIX)) != 0 ||
		get_rel_namespace(table) != get_rel_namespace(catalog_relation("stream_catalog")) ||
		!has_privs_of_role(GetUserId(), catalog_owner()))
		return;

	json = quote_literal_cstr(comment + strlen(PREFIX));
	caller = use_plain_settings();
	if (names_missing_relations(json))
		ereport(WARNING, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the stream of %s is not restored, as some of its relations are missing",
					   sql_relation_name(table)),
				errhint("Dump the whole database."));
	else if (!is_in_catalog(json))
		enter_stream(table, json);
	sql_return_to(caller);
}
