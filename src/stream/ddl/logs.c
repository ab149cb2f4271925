/*
 * logs.c
 *		Gives a stream the changelog and the ledger that its options ask for.
 *
 * A log that is turned on later begins with the rows that the result has. So replaying the changelog
 * gives the result, and summing the ledger its sealed rows, whenever they were started.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/logs.h"
#include "stream/ddl/relations.h"
#include "stream/state/note.h"
#include "stream/step/sealed_rows.h"

/* For a new stream. */
void
logs_create(Stream *stream, const Definition *definition)
{
	foreach_result_log(log)
	{
		if (option_is_true(&stream->options, log->option))
			relations_create_log(stream, definition, log);
	}
}

static void
enter_present_rows(Stream *stream, const Definition *definition, const ResultLog *log)
{
	bool is_ledger = log->part == PART_LEDGER;
	int64 *last_id = result_log_last_id(log, &stream->progress);
	char *columns = sql_column_list(definition->columns);
	Identity caller = stream_become_owner(stream);
	char *is_sealed = result_sealed_condition(stream, definition);

	*last_id += (int64) sql_run(
		"INSERT INTO %s (%s, %s) SELECT " INT64_FORMAT " + row_number() OVER (ORDER BY %s), "
		"%s, clock_timestamp(), %s FROM ONLY %s WHERE %s ORDER BY 1",
		sql_relation_name(stream->parts[log->part]), sql_column_list(log->own_columns()), columns,
		*last_id, sql_column_name(definition->columns, definition->window_column),
		is_ledger ? "1" : psprintf("'insert', %s", is_sealed), columns, stream_name(stream),
		is_ledger ? is_sealed : "true");
	sql_return_to(caller);
}

static void
start_log(Stream *stream, const Definition *definition, const ResultLog *log)
{
	Oid taken = relations_find_beside(stream, log->suffix);

	if (OidIsValid(taken))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists", sql_relation_name(taken)),
				errdetail("A %s that was turned off has a gap, and cannot be continued.",
						  option_name(log->option)),
				errhint("Drop or rename it first."));
	relations_create_log(stream, definition, log);

	/* No window has been final in this changelog. */
	if (log->part == PART_CHANGES)
		notes_delete_up_to(stream, NOTE_TOMBSTONE, TIME_MAX);
	enter_present_rows(stream, definition, log);
}

static void
stop_log(Stream *stream, const ResultLog *log)
{
	ereport(NOTICE,
			errmsg("table %s is kept, but is no longer part of the stream",
				   sql_relation_name(stream->parts[log->part])),
			errhint("Drop it once it has been read."));
	stream->parts[log->part] = InvalidOid;
}

/* For a stream whose options have changed. The caller stores it. */
void
logs_follow_options(Stream *stream, const Definition *definition)
{
	foreach_result_log(log)
	{
		bool is_wanted = option_is_true(&stream->options, log->option);

		if (is_wanted && !OidIsValid(stream->parts[log->part]))
			start_log(stream, definition, log);
		else if (!is_wanted && OidIsValid(stream->parts[log->part]))
			stop_log(stream, log);
	}
}
