/*
 * status_reason.c
 *		One sentence on why a stream's next window has not closed.
 *
 * What an operator must put right comes first, and then what the data has yet to bring. It all
 * runs as the reader, so it evaluates nothing of the stream's and compares no keys. It reads a
 * bounded number of rows, however large the state is.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/capture/writers.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/inspect/status.h"
#include "stream/join/waiting_store.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/cascade.h"

#define MAX_SLICES_READ 1000

/* Passes that are further apart than this are why the queued rows have closed nothing. */
#define BRISK_PERIOD (2 * USECS_PER_SEC)

/* What the open slices of one watermark are waiting for. */
typedef struct Prospect
{
	bool any;
	int64 emit_at; /* watermarks, or TIME_MAX */
	int64 seal_at;
} Prospect;

char *
status_time_text(const Status *status, int64 time)
{
	TimeType type = status->units.type;

	return sql_value_text(time_bound_type(type),
						  Int64GetDatum(Max(time_least(type), Min(time, time_greatest(type)))));
}

static char *
count_of_rows(int64 rows)
{
	return psprintf(INT64_FORMAT " %s", rows, rows == 1 ? "row" : "rows");
}

static char *
source_name(const Status *status)
{
	return stream_name_sources(status->stream, " or ");
}

static bool
is_result(Oid relation)
{
	return catalog_read_definition(relation, GetActiveSnapshot()) != NULL;
}

static char *
describe_backfill(const Status *status)
{
	double estimate = 0;
	ListCell *lc;

	foreach(lc, stream_source_tables(status->stream))
	{
		Table source = table_begin(lfirst_oid(lc), false);

		estimate += source.relation->rd_rel->reltuples;
		table_end(&source);
	}
	return psprintf("The first pass is reading the rows already in %s: " INT64_FORMAT "%s so far.",
					source_name(status), status->backfill_rows,
					estimate >= status->backfill_rows ? psprintf(" of about %.0f", estimate) : "");
}

static List *
find_disabled_triggers(const Stream *stream)
{
	List *disabled = NIL;
	ListCell *lc;

	foreach(lc, find_all_inheritors(stream->parts[PART_SOURCE], AccessShareLock, NULL))
	{
		ListCell *item;

		foreach(item, trigger_list(lfirst_oid(lc)))
		{
			CaptureTrigger *trigger = lfirst(item);

			if (stream_has_address(stream, trigger->address) &&
				(trigger->enabled == TRIGGER_DISABLED ||
				 trigger->enabled == TRIGGER_FIRES_ON_REPLICA))
				disabled = lappend(disabled, trigger);
		}
	}
	return disabled;
}

/* The stream's CaptureTriggers that do not fire for ordinary writers, a parent's before its partitions'. */
List *
status_disabled_triggers(const Stream *stream)
{
	List *disabled = NIL;

	foreach_source(side, stream)
		disabled = list_concat(disabled, find_disabled_triggers(side));
	return disabled;
}

static char *
check_capture(const Status *status)
{
	ListCell *lc;

	foreach(lc, status->disabled_triggers)
	{
		const CaptureTrigger *trigger = lfirst(lc);

		if (trigger->event == CAPTURE_INSERT)
			return psprintf("Trigger %s on %s is disabled, so new rows are not captured.",
							quote_identifier(trigger->name), sql_relation_name(trigger->table));
	}
	return NULL;
}

static char *
check_writers(const Status *status)
{
	const Progress *progress = &status->stream->progress;
	const Writer *writer;

	if (progress->held_since == DT_NOBEGIN || RecoveryInProgress())
		return NULL;
	writer = writers_find_open(stream_source_tables(status->stream), progress->writers,
							   progress->nwriters);
	if (writer == NULL)
		return NULL;
	if (writer->pid == 0)
		return psprintf("The watermark is waiting for a prepared transaction that wrote to %s; "
						"pg_prepared_xacts lists them.",
						sql_relation_name(writer->source));
	return psprintf("The watermark is waiting for the open transaction of pid %d, which is "
					"writing to %s.",
					writer->pid, sql_relation_name(writer->source));
}

/* Under a worker, a busy stream nearly always has rows queued. Will they be read in a moment? */
static bool
is_brisk(const Status *status)
{
	const Stream *stream = status->stream;

	return status->activity != ACTIVITY_MANUAL && stream->progress.rows_read > 0 &&
		   option_microseconds(&stream->options, OPTION_EVERY) <= BRISK_PERIOD &&
		   stream->progress.last_pass_at >= status->units.wall - BRISK_PERIOD;
}

/* Is there work that a pass could do now, and that no pass is about to? */
static char *
check_passes(const Status *status)
{
	const Progress *progress = &status->stream->progress;
	const char *next = status->activity == ACTIVITY_MANUAL
						   ? "a call of windowing.advance(), as the stream is manual"
						   : "the worker's next pass";

	if (status->activity == ACTIVITY_NO_WORKER)
		return RecoveryInProgress()
				   ? "This server is a standby, and passes run only on the primary."
				   : "No worker is serving this database; check max_worker_processes and "
					 "windowing.max_workers.";
	if (progress->dormant && status->pending_rows == 0 && status->backfill_rows < 0)
		return psprintf("The stream was restored without its data, and starts at the first write "
						"to %s or call of windowing.advance().",
						source_name(status));
	if (!progress->backfilled)
		return psprintf("The first pass, which reads the rows already in %s, is waiting for %s.",
						source_name(status), next);
	if (progress_is_backfilling(progress))
		return psprintf("The rest of the rows already in %s are waiting for %s.",
						source_name(status), next);
	if (progress->is_behind)
		return psprintf("%s waiting for %s.",
						progress->dirty_since != TIME_MAX ? "Corrections are"
														  : "The rest of a backlog is",
						next);

	if (status->pending_rows > 0 && !is_brisk(status))
		return psprintf("%s %s waiting for %s.", count_of_rows(status->pending_rows),
						status->pending_rows == 1 ? "is" : "are", next);
	if (progress->held_since != DT_NOBEGIN || progress->resweep)
		return psprintf("%s waiting for %s.",
						progress->resweep ? "Changed options are" : "A new watermark is", next);
	return NULL;
}

static void
note_prospect(const Status *status, Slice slice, const Marks *marks, Prospect *prospect)
{
	WindowShape *shape = status->definition->shape;
	SliceOutlook outlook = {TIME_MAX, TIME_MAX};

	if (slice.spent && !shape->kind->fills)
		return;
	shape->kind->outlook(shape, &slice, marks, &outlook);
	prospect->any = true;
	prospect->emit_at = Min(prospect->emit_at, outlook.next_emit);
	prospect->seal_at = Min(prospect->seal_at, time_add(outlook.next_seal, status->units.lateness));
}

static Prospect
find_prospect(const Status *status, int64 watermark_id, const Marks *marks)
{
	Table table = table_begin(status->stream->parts[PART_STATE], false);
	Cursor *cursor =
		cursor_open(table.relation, table_index(table.relation, STATE_WATERMARK_ID, 2, NIL),
					GetActiveSnapshot(), 1, false, false);
	Prospect prospect = {false, TIME_MAX, TIME_MAX};

	cursor_set(cursor, 0, Int64GetDatum(watermark_id), false);
	cursor_start(cursor);
	for (int i = 0; i < MAX_SLICES_READ && cursor_next(cursor, ForwardScanDirection); i++)
	{
		if (DatumGetInt64(cursor->row->tts_values[STATE_DUE]) > prospect.emit_at)
			break;
		if (DatumGetBool(cursor->row->tts_values[STATE_IS_CHUNK]))
			continue;
		for (int index = state_row_count(cursor->row) - 1; index >= 0; index--)
			note_prospect(status, state_row_slice(cursor->row, index), marks, &prospect);
	}
	cursor_close(cursor);
	table_end(&table);
	return prospect;
}

/* Notes are no open windows. They come first in this index. */
static bool
has_state(const Status *status)
{
	Table table = table_begin(status->stream->parts[PART_STATE], false);
	Cursor *cursor =
		cursor_open(table.relation, table_index(table.relation, STATE_WATERMARK_ID, 2, NIL),
					GetActiveSnapshot(), 0, false, false);
	bool found;

	cursor_start(cursor);
	found = cursor_next(cursor, BackwardScanDirection) && !state_row_is_note(cursor->row);
	cursor_close(cursor);
	table_end(&table);
	return found;
}

/* The watermark at which the next thing happens. */
static int64
next_point(const Prospect *prospect)
{
	return prospect->emit_at != TIME_MAX ? prospect->emit_at : prospect->seal_at;
}

static char *
describe_nothing_open(const Status *status)
{
	const Progress *progress = &status->stream->progress;
	int nwriters = 0;
	const Writer *writers = NULL;

	if (progress->rows_read == 0 && !RecoveryInProgress())
		writers = writers_list(stream_source_tables(status->stream), &nwriters);
	if (nwriters > 0 && writers->pid != 0)
		return psprintf("No rows have been committed to %s yet; pid %d is writing to it.",
						sql_relation_name(writers->source), writers->pid);
	if (progress->rows_read == 0)
		return psprintf("No rows have arrived in %s yet.", source_name(status));
	if (progress->windows_emitted > 0)
		return psprintf("No window is open; it is waiting for new rows in %s.",
						source_name(status));
	return psprintf("No window has a result: of %s read, " INT64_FORMAT " came late, " INT64_FORMAT
					" failed or had no time, and the rest were filtered out by the query.",
					count_of_rows(progress->rows_read), progress->rows_late, progress->rows_failed);
}

/* The value of watermark_by, if the reader may know it. */
static char *
describe_value(const Status *status, Key value)
{
	const Stream *stream = status->stream;
	TupleDesc columns = watermark_value_desc(stream, status->definition);
	StringInfoData text;

	if (!status->sees_result || !(watermarks_are_by_key(stream) || status->sees_source))
		return "";

	initStringInfo(&text);
	for (int i = 0; i < columns->natts; i++)
		appendStringInfo(&text, "%s%s = %s", i > 0 ? ", " : " (",
						 quote_identifier(NameStr(TupleDescAttr(columns, i)->attname)),
						 value.isnull[i]
							 ? "NULL"
							 : quote_literal_cstr(sql_value_text(
								   TupleDescAttr(columns, i)->atttypid, value.values[i])));
	appendStringInfoChar(&text, ')');
	return text.data;
}

static char *
describe_future(const Status *status)
{
	const Progress *progress = &status->stream->progress;

	if (progress->future_time <= Max(progress->clock.greatest, progress->clock.marks.watermark))
		return NULL;
	return psprintf("rows up to %s were ahead of the clock, and cannot move the watermark beyond "
					"it (see max_future)",
					status_time_text(status, progress->future_time));
}

static char *
describe_needed_row(const Status *status, const Prospect *prospect, const Clock *clock,
					const char *sender)
{
	const Options *options = &status->stream->options;
	char *future = describe_future(status);
	StringInfoData text;

	initStringInfo(&text);
	if (next_point(prospect) == TIME_MAX)
		appendStringInfo(&text, "It is waiting for newer rows%s", sender);
	else
		appendStringInfo(
			&text, "It is waiting for a newer row%s: a time of %s or later %s", sender,
			status_time_text(status, time_add(next_point(prospect), status->units.delay)),
			prospect->emit_at != TIME_MAX ? "closes the next window" : "seals what is open");
	if (clock->greatest != TIME_MIN)
		appendStringInfo(&text, ", and the newest so far is %s",
						 status_time_text(status, clock->greatest));
	if (future != NULL)
		appendStringInfo(&text, "; %s", future);
	else if (option_given(options, OPTION_IDLE_TIMEOUT))
		appendStringInfo(&text, "; time runs on by itself after %s without rows",
						 sql_value_text(INTERVALOID, options->values[OPTION_IDLE_TIMEOUT].value));
	appendStringInfoChar(&text, '.');
	return text.data;
}

/* The branch of UNION ALL whose watermark is the least, of those that are not idle. Else -1. */
static int
find_slowest_branch(const Status *status)
{
	Stream *stream = status->stream;
	int branches = sources_count_branches(status->definition);
	int64 least = TIME_MAX;
	int slowest = -1;

	for (int i = 0; branches > 1 && i < branches; i++)
	{
		const Clock *clock = &stream_source_progress(stream, i)->clock;
		int64 wanted = watermarks_wanted_by_source(&status->units, clock);

		if (wanted < least && !watermarks_has_paused(&stream->options, clock, status->units.wall))
		{
			least = wanted;
			slowest = i;
		}
	}
	return slowest;
}

/* Of the groups of rows that wait for partners, the one with the oldest. */
typedef struct Holdup
{
	int join; /* the source that it waits for, or 0 if no row waits */
	StoredGroup group;
	int searched;
	int groups_left;
} Holdup;

static GroupChoice
note_holdup(const StoredGroup *group, void *context)
{
	Holdup *holdup = context;

	if (holdup->join == 0 || group->times.since < holdup->group.times.since)
	{
		holdup->join = holdup->searched;
		holdup->group = *group;
	}
	return --holdup->groups_left > 0 ? GROUP_PASSED_OVER : GROUPS_ENDED;
}

/* NULL unless rows that wait for partners keep the next window open. */
static char *
describe_partners(const Status *status, const Prospect *prospect)
{
	Stream *stream = status->stream;
	Holdup holdup = {0};
	const Clock *clock;
	char *sender;
	int64 needed;

	for (int i = sources_count_branches(status->definition); i < stream->nsources; i++)
	{
		holdup.searched = i;
		holdup.groups_left = MAX_SLICES_READ;
		waiting_store_scan(stream, GetActiveSnapshot(), (GroupScan){i, note_holdup, &holdup});
	}
	if (holdup.join == 0 || (prospect->any && holdup.group.times.since >= next_point(prospect)))
		return NULL;

	clock = &stream_source_progress(stream, holdup.join)->clock;
	sender = sql_relation_name(catalog_source_part(stream, holdup.join, PART_SOURCE));
	needed = time_add(holdup.group.due, status->units.delay);
	return psprintf(
		"It is waiting for a newer row in %s: rows of %s from %s on wait for their partners there%s%s%s.",
		sender,
		sql_relation_name(sources_nth(status->definition, holdup.join)->joined_to->source.relid),
		status_time_text(status, holdup.group.times.since),
		needed == TIME_MAX
			? ""
			: psprintf(" until a time of %s or later", status_time_text(status, needed)),
		clock->greatest == TIME_MIN
			? ""
			: psprintf(", and the newest so far is %s", status_time_text(status, clock->greatest)),
		option_given(&stream->options, OPTION_IDLE_TIMEOUT)
			? psprintf(
				  "; they stop waiting after %s without rows",
				  sql_value_text(INTERVALOID, stream->options.values[OPTION_IDLE_TIMEOUT].value))
			: "");
}

static char *
describe_event_time(const Status *status, Prospect prospect)
{
	const Stream *stream = status->stream;
	const Clock *clock = &stream->progress.clock;
	const WindowKind *kind = status->definition->shape->kind;
	Watermark *slowest = stream->watermark_columns != NIL ? watermark_set_slowest(stream) : NULL;
	int branch = find_slowest_branch(status);
	char *partners = describe_partners(status, &prospect);
	const char *sender = "";

	if (clock->greatest == TIME_MIN && describe_future(status) != NULL)
		return psprintf("All its %s.", describe_future(status));
	if (partners != NULL)
		return partners;
	if (slowest != NULL)
	{
		sender = psprintf(" from the slowest value of watermark_by%s",
						  describe_value(status, slowest->value));
		clock = &slowest->clock;
		if (watermarks_are_by_key(stream))
			prospect = find_prospect(status, slowest->id, &clock->marks);
	}
	if (branch >= 0 &&
		stream_source_progress(status->stream, branch)->clock.greatest <= clock->greatest)
	{
		sender =
			psprintf(" in %s", sql_relation_name(catalog_source_part(stream, branch, PART_SOURCE)));
		clock = &stream_source_progress(status->stream, branch)->clock;
	}

	if (!prospect.any && (!watermarks_are_by_key(stream) || !has_state(status)))
		return describe_nothing_open(status);
	if (prospect.any && kind->waits_for != NULL &&
		(kind->ends_at_next ? prospect.emit_at : next_point(&prospect)) == TIME_MAX)
		return pstrdup(kind->waits_for);
	return describe_needed_row(status, &prospect, clock, sender);
}

static char *
describe_data(const Status *status)
{
	const Stream *stream = status->stream;
	Timing timing = status->definition->timing;
	const WindowKind *kind = status->definition->shape->kind;
	Prospect prospect = find_prospect(status, 0, &stream->progress.clock.marks);
	int64 point = next_point(&prospect);

	if (is_result(stream->parts[PART_SOURCE]) && (timing == TIMING_EVENT || !prospect.any))
		return psprintf(
			"It is waiting for upstream stream %s to seal %s.", source_name(status),
			point == TIME_MAX
				? "more windows"
				: psprintf("its windows that %s before %s",
						   cascade_is_timed_by_end(status->definition) ? "end" : "start",
						   status_time_text(status, point)));
	if (timing == TIMING_EVENT)
		return describe_event_time(status, prospect);
	if (!prospect.any)
		return describe_nothing_open(status);
	if (kind->waits_for != NULL && (window_numbers_rows(kind) || point == TIME_MAX))
		return pstrdup(kind->waits_for);
	return psprintf("The next window closes at the first pass after the clock reaches %s.",
					status_time_text(status, point));
}

char *
status_reason(const Status *status)
{
	static char *(*const checks[])(const Status *) = {check_capture, check_writers, check_passes};
	const Stream *stream = status->stream;
	const char *lack = stream_lack(stream);

	if (lack != NULL)
		return psprintf("The stream lacks %s, as it would while a restore runs.", lack);
	if (status->backfill_rows >= 0)
		return describe_backfill(status);
	if (status->activity == ACTIVITY_PAUSED)
		return "The stream is paused until a call of windowing.resume().";
	if (status->activity == ACTIVITY_FAILING)
		return psprintf("Its passes are failing, and being retried: %s.", status->last_error);

	for (size_t i = 0; i < lengthof(checks); i++)
	{
		char *cause = checks[i](status);

		if (cause != NULL)
			return cause;
	}
	return describe_data(status);
}
