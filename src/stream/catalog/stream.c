/*
 * stream.c
 *		Finding the stream that a user names, and telling the worker of a change to it.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "stream/catalog/stream.h"
#include "stream/catalog/worker_hooks.h"

WorkerHooks worker_hooks;

/* The stream whose result table, or whose recording's view, this is. InvalidOid if there is none. */
Oid
stream_find(Oid relation)
{
	List *recordings;

	if (!OidIsValid(relation) || catalog_read_definition(relation, NULL) != NULL)
		return relation;
	recordings = catalog_list(PART_RECORDING, relation, NULL);
	return recordings != NIL ? ((Stream *) linitial(recordings))->parts[PART_RESULT] : InvalidOid;
}

static const char *
hint_at_stream(Oid relation)
{
	for (Part part = PART_LIVE; OidIsValid(relation) && part <= PART_LEDGER; part++)
	{
		List *streams = sources_list(part, relation);

		if (streams != NIL)
			return psprintf("Name the stream that it belongs to, %s.",
							stream_name(linitial(streams)));
	}
	return "The view windowing.streams lists the streams.";
}

/* The error for a relation that was to be a stream. */
void
stream_report_missing(Oid relation)
{
	char *name = get_rel_name(relation);
	const char *hint = hint_at_stream(relation);

	ereport(ERROR, errcode(name != NULL ? ERRCODE_WRONG_OBJECT_TYPE : ERRCODE_UNDEFINED_TABLE),
			name != NULL ? errmsg("\"%s\" is not a stream", name)
						 : errmsg("relation with OID %u does not exist", relation),
			errhint("%s", hint));
}

/* The stream that a function's first argument, a regclass, names. */
Oid
stream_argument(FunctionCallInfo fcinfo)
{
	Oid result;

	if (PG_ARGISNULL(0))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("stream must not be null"),
				errhint("The view windowing.streams lists the streams."));
	result = stream_find(PG_GETARG_OID(0));
	if (!OidIsValid(result))
		stream_report_missing(PG_GETARG_OID(0));
	return result;
}

/* Qualified and quoted. */
char *
stream_name(const Stream *stream)
{
	return sql_relation_name(stream->parts[PART_RESULT]);
}

/* The tables that it follows, as in "a, b and c". */
char *
stream_name_sources(const Stream *stream, const char *before_last)
{
	List *tables = stream_source_tables(stream);
	StringInfoData names;
	ListCell *lc;

	initStringInfo(&names);
	foreach(lc, tables)
	{
		if (names.len > 0)
			appendStringInfoString(&names, lnext(tables, lc) != NULL ? ", " : before_last);
		appendStringInfoString(&names, sql_relation_name(lfirst_oid(lc)));
	}
	return names.data;
}

/* In an ereport, in place of errhint: the way round a change that a stream cannot follow. */
int
stream_hint_at_adoption(const Stream *stream)
{
	return errhint(
		"To keep the history, use windowing.drop_stream(..., keep_results => true), make "
		"the change, and use windowing.%s(..., adopt => true, since => ...).",
		OidIsValid(stream->parts[PART_RECORDING]) ? "record" : "create_stream");
}

void
stream_touch(Oid result, bool definition_changed)
{
	if (worker_hooks.touched != NULL)
		worker_hooks.touched(result, definition_changed);
}
