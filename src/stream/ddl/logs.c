/*
 * logs.c
 *		Gives a stream its logs, and hands them on from one that is dropped to one that adopts them.
 *
 * A log that is turned on later begins with the rows that the result has. So replaying the changelog
 * gives the result, and summing the ledger its sealed rows, whenever they were started.
 *
 * A log that a stream leaves behind has a comment on its id column. That tells it from one that was
 * turned off, and has a gap. It also keeps the last id, as all its rows may have been trimmed. A comment on the
 * late table's reason says which query made the results, as only that one can amend them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/comment.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/create.h"
#include "stream/ddl/relations.h"
#include "stream/migrate/retype.h"
#include "stream/retain/retain.h"
#include "stream/state/note.h"
#include "stream/step/late.h"
#include "stream/state/sealed_rows.h"

#define LEFT_COMMENT "A stream that adopts this table goes on after id "
#define QUERY_COMMENT "The results were made by "
#define HORIZON_COMMENT "The spans are whole from "
#define PURGED_COMMENT "The source has all its rows from "

static AttrNumber
id_column(Oid table, TupleDesc own)
{
	return get_attnum(table, NameStr(TupleDescAttr(own, 0)->attname));
}

static void
mark_as_left(Oid table, TupleDesc own, int64 last_id)
{
	CreateComments(table, RelationRelationId, id_column(table, own),
				   psprintf(LEFT_COMMENT INT64_FORMAT, last_id));
}

/* Takes the log with this ending that a stream has left. Returns false if there is none. */
static bool
adopt_log(Stream *stream, Part part, const char *suffix, TupleDesc own, int64 *last_id)
{
	Oid table = relations_find_beside(stream, suffix);
	AttrNumber id = id_column(table, own);
	char *comment = id > 0 ? GetComment(table, RelationRelationId, id) : NULL;

	if (comment == NULL || strncmp(comment, LEFT_COMMENT, strlen(LEFT_COMMENT)) != 0)
		return false;
	adopt_lock_table(table, stream_owner(stream));
	*last_id = pg_strtoint64(comment + strlen(LEFT_COMMENT));
	DeleteComments(table, RelationRelationId, id);
	stream->parts[part] = table;
	return true;
}

static char *
query_comment(const Stream *stream)
{
	if (stream->progress.redefined_until != TIME_MIN)
		return QUERY_COMMENT "more than one query";
	return psprintf(QUERY_COMMENT "%s",
					retype_query_text(retype_view_query(stream->parts[PART_QUERY_VIEW])));
}

/* What a dropped stream has to tell the next is in comments on the late table's columns. */
static void
leave_comment(const Stream *stream, const char *column, const char *comment)
{
	AttrNumber number = get_attnum(stream->parts[PART_LATE], column);

	if (number > 0)
		CreateComments(stream->parts[PART_LATE], RelationRelationId, number, comment);
}

/* Removes and returns such a comment, or returns NULL if the column has none that begins like this. */
static char *
take_comment(const Stream *stream, const char *column, const char *beginning)
{
	Oid late = stream->parts[PART_LATE];
	char *comment = GetComment(late, RelationRelationId, get_attnum(late, column));

	if (comment == NULL || strncmp(comment, beginning, strlen(beginning)) != 0)
		return NULL;
	leave_comment(stream, column, NULL);
	return comment;
}

/* The time after the last row that a recording's source has lost, or TIME_MIN. */
static int64
purged_until(const Stream *stream)
{
	const Progress *progress = &stream->progress;

	if (!OidIsValid(stream->parts[PART_RECORDING]) || frozen_count(progress) == 0)
		return TIME_MIN;
	return Min(frozen_nth(progress, frozen_count(progress) - 1).until,
			   time_add(progress->clock.greatest, 1));
}

/* Any other source may have been loaded again. */
static void
check_past_is_kept(const Stream *stream, const Definition *definition, int64 whole_since)
{
	if (option_since(&stream->options) >= whole_since || definition_is_cascade(definition) ||
		!sources_all(definition, source_key_is_unique))
		return;
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("a recording cannot adopt %s", stream_name(stream)),
			errdetail("Its source is a table of current states, so only the spans have the past."),
			errhint("Use a since of %s or later.",
					sql_value_text(time_bound_type(definition->shape->range_type),
								   Int64GetDatum(whole_since))));
}

/* If no stream has said otherwise, the adopted rows are taken for the query's own, and for all there were. */
static void
note_former_stream(Stream *stream, const Definition *definition)
{
	char *query = take_comment(stream, "late_reason", QUERY_COMMENT);
	char *horizon = take_comment(stream, "late_at", HORIZON_COMMENT);
	char *purged = take_comment(stream, "late_detail", PURGED_COMMENT);

	if (purged != NULL)
		check_past_is_kept(stream, definition, pg_strtoint64(purged + strlen(PURGED_COMMENT)));
	if (query != NULL && strcmp(query, query_comment(stream)) != 0)
		stream->progress.redefined_until = option_since(&stream->options);
	if (horizon != NULL)
		stream->progress.forgotten_until = pg_strtoint64(horizon + strlen(HORIZON_COMMENT));
}

static void
adopt_logs(Stream *stream, const Definition *definition)
{
	Identity caller = sql_become(stream_owner(stream));

	if (adopt_log(stream, PART_LATE, "_late", late_own_columns(), &stream->progress.last_late_id))
	{
		note_former_stream(stream, definition);
		reshape_late(stream, definition);
	}
	foreach_result_log(log)
	{
		TupleDesc own = log->own_columns();

		if (!adopt_log(stream, log->part, log->suffix, own,
					   result_log_last_id(log, &stream->progress)))
			continue;
		relations_refuse_reserved_names(definition->columns, own,
										get_rel_name(stream->parts[log->part]));
		adopt_columns(stream->parts[log->part], sql_join_columns(own, definition->columns));
		option_set(&stream->options, log->option, (NullableDatum){BoolGetDatum(true), false});
	}
	sql_return_to(caller);
}

/* For a new stream. If it adopts its result, logs_follow_options starts the logs that this has not found. */
void
logs_create(Stream *stream, const Definition *definition, bool adopts)
{
	if (adopts)
		adopt_logs(stream, definition);
	if (!OidIsValid(stream->parts[PART_LATE]))
		relations_create_late(stream, definition);
	foreach_result_log(log)
	{
		if (!adopts && option_is_true(&stream->options, log->option))
			relations_create_log(stream, definition, log);
	}
}

/* Logs the result's rows that meet a condition. "own" has the values between the id and the time. */
static void
enter_rows(Stream *stream, const Definition *definition, const ResultLog *log, const char *own,
		   const char *condition)
{
	int64 *last_id = result_log_last_id(log, &stream->progress);
	char *columns = sql_column_list(definition->columns);
	Identity caller = stream_become_owner(stream);

	*last_id += (int64) sql_run(
		"INSERT INTO %s (%s, %s) SELECT " INT64_FORMAT " + row_number() OVER (ORDER BY %s), "
		"%s, clock_timestamp(), %s FROM ONLY %s WHERE %s ORDER BY 1",
		sql_relation_name(stream->parts[log->part]), sql_column_list(log->own_columns()), columns,
		*last_id, sql_column_name(definition->columns, definition->window_column), own, columns,
		stream_name(stream), condition);
	sql_return_to(caller);
}

/* Before a later source's late table goes, copies its entries into the first. Their details have the values. */
void
logs_keep_late_entries(const Stream *side)
{
	char *columns = sql_column_list(late_own_columns());
	Identity caller;

	if (side->source == 0 || !stream_has_part(side, PART_LATE))
		return;
	caller = sql_become(stream_owner(side));
	sql_run("INSERT INTO %s (%s) SELECT %s FROM ONLY %s WHERE NOT " LATE_IS_UNMATCHED,
			sql_relation_name(catalog_source_part(side, 0, PART_LATE)), columns, columns,
			sql_relation_name(side->parts[PART_LATE]));
	sql_return_to(caller);
}

/*
 * For a stream that is about to be dropped without its results. No table says which of its rows were
 * sealed, so the stream's end seals the rest.
 */
void
logs_leave(Stream *stream)
{
	int64 horizon;
	int64 purged;

	foreach_source(side, stream)
		logs_keep_late_entries(side);
	if (stream_has_part(stream, PART_LATE))
		mark_as_left(stream->parts[PART_LATE], late_own_columns(), stream->progress.last_late_id);
	if (!stream_is_whole(stream))
		return;
	leave_comment(stream, "late_reason", query_comment(stream));
	horizon = retain_horizon(stream);
	if (horizon != TIME_MIN)
		leave_comment(stream, "late_at", psprintf(HORIZON_COMMENT INT64_FORMAT, horizon));
	purged = purged_until(stream);
	if (purged != TIME_MIN)
		leave_comment(stream, "late_detail", psprintf(PURGED_COMMENT INT64_FORMAT, purged));
	foreach_result_log(log)
	{
		Definition *definition;

		if (!OidIsValid(stream->parts[log->part]))
			continue;
		definition = definition_load(stream);
		enter_rows(stream, definition, log, log->part == PART_LEDGER ? "1" : "'seal', true",
				   psprintf("NOT %s", result_sealed_condition(stream, definition)));
		mark_as_left(stream->parts[log->part], log->own_columns(),
					 *result_log_last_id(log, &stream->progress));
	}
}

static void
start_log(Stream *stream, const Definition *definition, const ResultLog *log)
{
	Oid taken = relations_find_beside(stream, log->suffix);
	char *is_sealed = result_sealed_condition(stream, definition);

	if (OidIsValid(taken))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists", sql_relation_name(taken)),
				errdetail("A %s that was turned off has a gap, and cannot be continued.",
						  option_name(log->option)),
				errhint("Drop or rename it first."));
	relations_create_log(stream, definition, log);

	if (log->part == PART_LEDGER)
		enter_rows(stream, definition, log, "1", is_sealed);
	else
	{
		/* No window has been final in this changelog. */
		notes_delete_up_to(stream, NOTE_TOMBSTONE, TIME_MAX);
		enter_rows(stream, definition, log, psprintf("'insert', %s", is_sealed), "true");
	}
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
