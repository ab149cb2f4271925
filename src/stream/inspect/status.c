/*
 * status.c
 *		The function behind the view windowing.streams.
 *
 * People read the view when something is wrong, so no stream may hold it up or make it fail. Each
 * look at a stream is a subtransaction that waits only briefly for a lock, and is always rolled
 * back, which gives its locks up again. A look that fails leaves its columns NULL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "commands/progress.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/capture/inbox.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/worker_hooks.h"
#include "stream/inspect/status.h"
#include "support/guard.h"

/* Long enough for a vacuum to give way, and short enough for a person. */
#define LOCK_PATIENCE "100ms"

/* Version 0.1.0 took arrivals from a sequence. As times, they are all in the year 2000. */
#define LEAST_TIMED_ARRIVAL (366 * USECS_PER_DAY)

PG_FUNCTION_INFO_V1(windowing_stream_status);

enum
{
	STATUS_OWNER,
	STATUS_QUERY,
	STATUS_STATUS,
	STATUS_WATERMARK,
	STATUS_WATERMARK_INTEGER,
	STATUS_LAG,
	STATUS_PENDING_ROWS,
	STATUS_PENDING_BYTES,
	STATUS_STATE_BYTES,
	STATUS_ROWS_READ,
	STATUS_ROWS_LATE,
	STATUS_ROWS_FAILED,
	STATUS_WINDOWS_EMITTED,
	STATUS_LAST_PASS_AT,
	STATUS_LAST_ERROR,
	STATUS_WAITING_FOR,
	STATUS_SINCE,
	STATUS_ROWS_CHANGED,
	STATUS_ROWS_PURGED,
	STATUS_ROWS_UNMATCHED,
	STATUS_PENDING_FOR,
	STATUS_WARNING,
	STATUS_WIDTH
};

typedef struct Report
{
	Status status;
	Datum values[STATUS_WIDTH];
	bool isnull[STATUS_WIDTH];
	ErrorData *error; /* the first that a look has raised */
} Report;

static void
show(Report *report, int column, Datum value)
{
	report->values[column] = value;
	report->isnull[column] = false;
}

/* The relation may be dropped at any moment. */
static bool
may_select(Oid relation)
{
	bool is_missing = false;

	return OidIsValid(relation) &&
		   pg_class_aclcheck_ext(relation, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK;
}

/* May the current user see every row of a table? */
static bool
may_see_rows(Oid relation)
{
	return may_select(relation) && check_enable_rls(relation, InvalidOid, true) != RLS_ENABLED;
}

static bool
is_listed(const Stream *stream, Oid owner)
{
	return has_privs_of_role(GetUserId(), owner) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_MONITOR) ||
		   may_select(stream->parts[PART_RESULT]) || may_select(stream->parts[PART_LIVE]) ||
		   may_select(stream->parts[PART_RECORDING]);
}

/* InvalidOid if the table is gone. */
static Oid
find_owner(Oid result)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(result));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* How many rows a first pass that is running has read, or -1. */
static int64
find_backfill(Oid result)
{
	for (int i = 1; i <= pgstat_fetch_stat_numbackends(); i++)
	{
		const PgBackendStatus *backend = &pgstat_get_local_beentry_by_index(i)->backendStatus;

		if (backend->st_databaseid == MyDatabaseId &&
			backend->st_progress_command == PROGRESS_COMMAND_COPY &&
			backend->st_progress_command_target == result)
			return backend->st_progress_param[PROGRESS_COPY_TUPLES_PROCESSED];
	}
	return -1;
}

static Activity
find_activity(const Status *status)
{
	const Stream *stream = status->stream;

	if (status->backfill_rows >= 0)
		return ACTIVITY_BACKFILLING;
	if (stream->paused)
		return ACTIVITY_PAUSED;
	if (!option_given(&stream->options, OPTION_EVERY))
		return ACTIVITY_MANUAL;
	if (stream->progress.last_error != NULL)
		return ACTIVITY_FAILING;
	if (RecoveryInProgress() || worker_hooks.served == NULL || !worker_hooks.served())
		return ACTIVITY_NO_WORKER;
	return progress_is_backfilling(&stream->progress) ? ACTIVITY_BACKFILLING : ACTIVITY_RUNNING;
}

static void
show_error(Report *report, const char *message)
{
	report->status.last_error = message;
	show(report, STATUS_LAST_ERROR, CStringGetTextDatum(message));
}

/* A message may quote a row of the result, or of any table that the query reads. */
static void
reveal_error(Report *report)
{
	const Stream *stream = report->status.stream;
	TupleDesc columns;
	Identity reader = stream_become_owner(stream);
	List *tables =
		tables_behind_query(definition_view_query(stream->parts[PART_QUERY_VIEW], &columns));
	ListCell *lc;

	sql_return_to(reader);
	foreach(lc, lappend_oid(tables, stream->parts[PART_RESULT]))
	{
		if (!may_see_rows(lfirst_oid(lc)))
			return;
	}
	show_error(report, stream->progress.last_error);
}

static void
show_progress(Report *report)
{
	static const char *const names[] = {"backfilling", "running", "manual",
										"paused",	   "failing", "no worker"};
	Status *status = &report->status;
	const Progress *progress = &status->stream->progress;

	status->backfill_rows =
		progress->backfilled ? -1 : find_backfill(status->stream->parts[PART_RESULT]);
	status->activity = find_activity(status);
	status->sees_result = may_see_rows(status->stream->parts[PART_RESULT]);
	status->sees_source = may_see_rows(status->stream->parts[PART_SOURCE]);

	show(report, STATUS_STATUS, CStringGetTextDatum(names[status->activity]));
	show(report, STATUS_ROWS_READ, Int64GetDatum(Max(progress->rows_read, status->backfill_rows)));
	show(report, STATUS_ROWS_LATE, Int64GetDatum(progress->rows_late));
	show(report, STATUS_ROWS_FAILED, Int64GetDatum(progress->rows_failed));
	show(report, STATUS_ROWS_CHANGED, Int64GetDatum(progress->rows_changed));
	show(report, STATUS_ROWS_PURGED, Int64GetDatum(progress->rows_purged));
	show(report, STATUS_ROWS_UNMATCHED, Int64GetDatum(progress->rows_unmatched));
	show(report, STATUS_WINDOWS_EMITTED, Int64GetDatum(progress->windows_emitted));
	if (progress->last_pass_at != DT_NOBEGIN)
		show(report, STATUS_LAST_PASS_AT, TimestampTzGetDatum(progress->last_pass_at));
}

/* Calls one of the server's functions on a part. It gives NULL for one that has been dropped. */
static bool
ask_about(PGFunction function, Oid relation, Datum *answer)
{
	LOCAL_FCINFO(call, 1);

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(relation), false};
	*answer = function(call);
	return !call->isnull;
}

static void
show_pending_for(Report *report, int64 oldest)
{
	TimestampTz now = GetCurrentTimestamp();

	if (oldest < LEAST_TIMED_ARRIVAL)
		oldest = report->status.stream->progress.last_pass_at;
	if (oldest != DT_NOBEGIN)
		show(report, STATUS_PENDING_FOR,
			 DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(now),
								 TimestampTzGetDatum(Min(oldest, now))));
}

static void
add_pending(InboxSize *pending, const Stream *side)
{
	InboxSize written = inbox_measure(side->parts[PART_INBOX]);
	ListCell *lc;

	pending->rows += written.rows;
	pending->bytes += written.bytes;
	pending->oldest = Min(pending->oldest, written.oldest);
	foreach(lc, capture_unwritten(side))
	{
		const RowGroup *group = lfirst(lc);

		pending->rows += group->header.rows;
		pending->bytes += group->data.len;
		pending->oldest = Min(pending->oldest, group->header.arrival);
	}
}

/* A row of a table that is several sources is in each one's inbox, and counts once. */
static InboxSize
measure_pending(const Stream *stream)
{
	InboxSize pending = {.oldest = DT_NOEND};
	ListCell *lc;

	foreach(lc, stream_source_tables(stream))
	{
		int64 before = pending.rows;
		int64 most = before;

		foreach_source(side, stream)
		{
			pending.rows = before;
			if (side->parts[PART_SOURCE] == lfirst_oid(lc))
				add_pending(&pending, side);
			most = Max(most, pending.rows);
		}
		pending.rows = most;
	}
	return pending;
}

static void
look_at_storage(Report *report)
{
	const Stream *stream = report->status.stream;
	InboxSize pending = measure_pending(stream);
	int64 bytes = 0;
	Datum size;

	report->status.pending_rows = pending.rows;
	show(report, STATUS_PENDING_ROWS, Int64GetDatum(pending.rows));
	show(report, STATUS_PENDING_BYTES, Int64GetDatum(pending.bytes));
	show_pending_for(report, Min(pending.oldest, stream->progress.postponed_at));

	for (Part part = PART_STATE; part <= PART_WATERMARKS; part++)
	{
		if (OidIsValid(stream->parts[part]) &&
			ask_about(pg_total_relation_size, stream->parts[part], &size))
			bytes += DatumGetInt64(size);
	}
	show(report, STATUS_STATE_BYTES, Int64GetDatum(bytes));
}

static void
show_watermark(Report *report)
{
	const Status *status = &report->status;
	int64 watermark = status->stream->progress.clock.marks.watermark;
	TimestampTz wall;

	if (watermark == TIME_MIN || status->definition->timing == TIMING_ARRIVAL)
		return;

	/* The stored one moves only when that closes something. */
	if (status->definition->timing == TIMING_PROCESSING && status->activity == ACTIVITY_RUNNING)
		watermark = Max(watermark, status->units.now);
	if (time_is_integer(status->units.type))
		show(report, STATUS_WATERMARK_INTEGER, Int64GetDatum(watermark));
	if (!time_units_to_wall(&status->units, watermark, &wall))
		return;
	show(report, STATUS_WATERMARK, TimestampTzGetDatum(wall));
	show(report, STATUS_LAG,
		 DirectFunctionCall2(timestamp_mi, TimestampTzGetDatum(status->units.wall),
							 TimestampTzGetDatum(wall)));
}

static void
look_at_definition(Report *report)
{
	Status *status = &report->status;
	Identity reader;

	report->isnull[STATUS_QUERY] = !ask_about(
		pg_get_viewdef, status->stream->parts[PART_QUERY_VIEW], &report->values[STATUS_QUERY]);

	/* A timestamp is on the clock of the stream's TimeZone. */
	reader = stream_become_owner(status->stream);
	status->definition = definition_load(status->stream);
	status->units = time_units_read(status->stream, status->definition);
	show_watermark(report);
	sql_return_to(reader);
	if (option_given(&status->stream->options, OPTION_SINCE))
		show(report, STATUS_SINCE,
			 CStringGetTextDatum(status_time_text(
				 status, DatumGetInt64(status->stream->options.values[OPTION_SINCE].value))));
}

static void
look_for_cause(Report *report)
{
	report->status.disabled_triggers = status_disabled_triggers(report->status.stream);
	show(report, STATUS_WAITING_FOR, CStringGetTextDatum(status_reason(&report->status)));
}

static void
look_for_trouble(Report *report)
{
	char *warning = stream_is_whole(report->status.stream) ? status_warning(&report->status) : NULL;

	if (warning != NULL)
		show(report, STATUS_WARNING, CStringGetTextDatum(warning));
}

typedef struct Look
{
	Report *report;
	void (*at)(Report *report);
} Look;

static void
look_briefly(void *argument)
{
	const Look *one = argument;

	SetConfigOption("lock_timeout", LOCK_PATIENCE, PGC_USERSET, PGC_S_SESSION);
	one->at(one->report);

	/* The timeout may have struck just as a lock was granted. */
	CHECK_FOR_INTERRUPTS();
}

/* What the look allocates in the current memory context stays. */
static void
look(Report *report, void (*at)(Report *report))
{
	ErrorData *error = guard_look(look_briefly, &(Look){report, at});

	if (error != NULL && (error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
						  ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK))
		ReThrowError(error);
	if (report->error == NULL)
		report->error = error;
}

static const char *
describe_error(const ErrorData *error)
{
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		return "Another transaction has locked one of its tables; pg_locks shows which.";
	return psprintf("The stream cannot be examined: %s.", error->message);
}

static void
look_at_error(Report *report)
{
	const Stream *stream = report->status.stream;

	if (has_privs_of_role(GetUserId(), find_owner(stream->parts[PART_RESULT])))
	{
		show_error(report, stream->progress.last_error);
		return;
	}
	show_error(
		report,
		"the error is shown only to roles that may read the source, the lookups and the result");
	look(report, reveal_error);
}

static void
examine(Report *report)
{
	show_progress(report);
	if (report->status.stream->progress.last_error != NULL)
		look_at_error(report);
	look(report, look_at_storage);
	look(report, look_at_definition);
	if (report->error == NULL)
		look(report, look_for_cause);
	if (report->error == NULL)
		look(report, look_for_trouble);
	if (report->error != NULL)
		show(report, STATUS_WAITING_FOR, CStringGetTextDatum(describe_error(report->error)));
}

/* stream_status(stream): one row, or none if it is no stream that the user may read. */
Datum
windowing_stream_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid result = PG_GETARG_OID(0);
	Stream *stream = catalog_read_definition(result, GetActiveSnapshot());
	Oid owner = find_owner(result);
	Report report = {0};

	InitMaterializedSRF(fcinfo, 0);
	if (stream == NULL || !OidIsValid(owner))
		return (Datum) 0;
	stream_touch(result, false);
	if (!is_listed(stream, owner))
		return (Datum) 0;

	memset(report.isnull, true, sizeof(report.isnull));
	show(&report, STATUS_OWNER, ObjectIdGetDatum(owner));
	report.status.stream = catalog_read(result, GetActiveSnapshot());
	if (report.status.stream != NULL)
		examine(&report);
	else
	{
		show(&report, STATUS_STATUS, CStringGetTextDatum("failing"));
		show(&report, STATUS_WAITING_FOR,
			 CStringGetTextDatum("Its progress is missing, as it is while a restore runs."));
	}
	tuplestore_putvalues(set->setResult, set->setDesc, report.values, report.isnull);
	return (Datum) 0;
}
