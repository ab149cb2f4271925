/*
 * status_warning.c
 *		What needs attention in a stream, and the calls that mend it.
 *
 * Each warning is worked out from how things stand, so it ends when its cause does. Like
 * status_reason.c, this runs as the reader and reads a bounded number of rows, none of the source's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/inspect/status.h"
#include "stream/join/join_plan.h"
#include "stream/step/late.h"
#include "stream/step/source_scan.h"
#include "support/table.h"

#define MAX_LISTED_ROWS_READ 10000

/* Fewer rows than this say nothing about "most". */
#define LEAST_SAMPLE 10

static char *(*registered_check)(const Status *status);

static char *
stream_literal(const Status *status)
{
	return quote_literal_cstr(stream_name(status->stream));
}

static char *
time_literal(const Status *status, int64 time)
{
	return quote_literal_cstr(status_time_text(status, time));
}

static bool
is_most(int64 part, int64 whole)
{
	return part >= LEAST_SAMPLE && part > whole / 2;
}

static char *
check_triggers(const Status *status)
{
	const CaptureTrigger *first;
	StringInfoData enable;
	ListCell *lc;

	if (status->disabled_triggers == NIL)
		return NULL;
	first = linitial(status->disabled_triggers);
	initStringInfo(&enable);
	foreach(lc, status->disabled_triggers)
	{
		const CaptureTrigger *trigger = lfirst(lc);

		if (trigger->table == first->table)
			appendStringInfo(&enable, "%s ENABLE ALWAYS TRIGGER %s", enable.len > 0 ? "," : "",
							 quote_identifier(trigger->name));
	}
	return psprintf("A trigger is disabled, so writes to %s are missed. Run: ALTER TABLE %s%s;%s",
					sql_relation_name(first->table), sql_relation_name(first->table), enable.data,
					status->definition->timing == TIMING_EVENT
						? psprintf(" SELECT windowing.repair(%s);", stream_literal(status))
						: "");
}

/* Does a late table still have a row with this reason? None has a greater id than "last_id". */
static bool
is_listed_in(Oid late, const char *reason, int64 last_id)
{
	AttrNumber id = get_attnum(late, "late_id");
	AttrNumber column = get_attnum(late, "late_reason");
	bool found = false;
	Cursor *cursor;
	Table table;

	if (last_id == 0)
		return false;

	/* The table is the user's, who may have altered it. */
	table = table_begin(late, false);
	if (get_atttype(late, id) != INT8OID || get_atttype(late, column) != TEXTOID)
	{
		table_end(&table);
		return false;
	}
	cursor = cursor_open(table.relation, table_index(table.relation, id - 1, 1, NIL),
						 GetActiveSnapshot(), 0, false, true);
	cursor_set(cursor, 0, Int64GetDatum(last_id), false);
	cursor_start(cursor);
	for (int i = 0;
		 !found && i < MAX_LISTED_ROWS_READ && cursor_next(cursor, BackwardScanDirection); i++)
		found = !cursor->row->tts_isnull[column - 1] &&
				strcmp(TextDatumGetCString(cursor->row->tts_values[column - 1]), reason) == 0;
	cursor_close(cursor);
	table_end(&table);
	return found;
}

static bool
is_listed(Stream *stream, LateReason reason)
{
	for (int i = 0; i < stream->nsources; i++)
	{
		const Progress *progress = stream_source_progress(stream, i);
		Oid late = catalog_source_part(stream, i, PART_LATE);

		if (reason == LATE_CHANGED ? is_listed_in(late, "changed", progress->last_changed_id)
								   : is_listed_in(late, "frozen", progress->last_frozen_id))
			return true;
	}
	return false;
}

static char *
check_changed_rows(const Status *status)
{
	const Stream *stream = status->stream;

	if (!is_listed(status->stream, LATE_CHANGED))
		return NULL;
	return psprintf("Rows of sealed windows have changed, and %s lists them as 'changed'. "
					"To take them in, run: SELECT windowing.repair(%s);",
					sql_relation_name(stream->parts[PART_LATE]), stream_literal(status));
}

static char *
check_frozen_rows(const Status *status)
{
	const Stream *stream = status->stream;
	char *late = sql_relation_name(stream->parts[PART_LATE]);

	if (!is_listed(status->stream, LATE_FROZEN))
		return NULL;
	return psprintf(
		"Windows that have lost rows to a purge could not take the rows that %s lists as 'frozen'. "
		"Put the purged rows back and call windowing.repair(%s, since, until, force => true), "
		"or keep the results as they are: DELETE FROM %s WHERE late_reason = 'frozen';",
		late, stream_literal(status), late);
}

/* Might a repair of the nth frozen span, with force, also forget rows that another purge took? */
static bool
reaches_other_purges(const Status *status, int n)
{
	const Progress *progress = &status->stream->progress;
	WindowShape *shape = status->definition->shape;
	Span purged = frozen_nth(progress, n);
	Span rows = shape->kind->follows_rows ? ALL_TIME : window_rows_needed(shape, purged);

	return purged.since <= progress->oldest_time ||
		   (n > 0 && frozen_nth(progress, n - 1).until > rows.since) ||
		   (n + 1 < frozen_count(progress) && frozen_nth(progress, n + 1).since < rows.until);
}

static char *
check_middle_purge(const Status *status)
{
	const Progress *progress = &status->stream->progress;
	int64 middle = TIME_MIN;

	for (int i = sources_count_branches(status->definition) - 1; i >= 0; i--)
		middle = Max(middle, stream_source_progress(status->stream, i)->middle_purge);
	for (int n = 0; middle != TIME_MIN && n < frozen_count(progress); n++)
	{
		Span purged = frozen_nth(progress, n);

		if (span_contains(purged, span_of_instant(middle)))
			return psprintf(
				"A DELETE of old rows from the middle of the table, at %s, was taken as a purge, so they still count. "
				"If it was a correction, %srun: SELECT windowing.repair(%s, %s, %s, force => true);",
				status_time_text(status, middle),
				reaches_other_purges(status, n)
					? "first put back what other purges took from those windows, and then "
					: "",
				stream_literal(status), time_literal(status, purged.since),
				time_literal(status, purged.until));
	}
	return NULL;
}

static char *
check_deletes(const Status *status)
{
	const Progress *progress = &status->stream->progress;

	if (!is_most(progress->rows_deleted, progress->rows_read))
		return NULL;
	return psprintf(
		"Most rows have been deleted as corrections, and count no longer. If the table is a queue, "
		"run: SELECT windowing.alter_stream(%s, purge_after => '0');",
		stream_literal(status));
}

/* A stream that leaves sealed windows alone needs no index while its source is only appended to. */
static char *
check_index(const Status *status)
{
	const Stream *stream = status->stream;
	char *advice = stream_applies_late(stream) || stream->progress.rows_changed > 0
					   ? source_scan_index_advice(status->definition)
					   : NULL;

	/* A table of current states has no corrections. */
	if (advice == NULL || source_has_current_states(stream, status->definition))
		return NULL;
	return psprintf("Without an index on the time, a correction reads the whole table. Run: %s;",
					advice);
}

static char *
check_join_index(const Status *status)
{
	char *advice = join_plan_index_advice(status->definition);

	if (advice == NULL)
		return NULL;
	return psprintf("Without an index for a join, a pass may read the whole joined table. Run: %s;",
					advice);
}

/* A cascade that goes ahead of its upstream's slow windows has late rows by design. */
static char *
check_late_rows(const Status *status)
{
	const Stream *stream = status->stream;
	bool is_cascade = definition_is_cascade(status->definition);

	if (!is_most(stream->progress.recent.late, stream->progress.recent.rows) ||
		(is_cascade && stream_applies_late(stream)))
		return NULL;
	return psprintf(
		"Most recent rows were late. To wait longer for them, call windowing.alter_stream(%s, %s => ...), "
		"or if the watermark has run ahead, windowing.reset(%s, since).",
		stream_literal(status), is_cascade ? "allowed_lateness" : "watermark_delay",
		stream_literal(status));
}

static bool
is_mostly_ahead(const Progress *progress)
{
	return is_most(progress->recent.ahead, progress->recent.rows) ||
		   (progress->recent.ahead > 0 && progress->clock.greatest == TIME_MIN);
}

static char *
check_rows_ahead(const Status *status)
{
	const Progress *progress = &status->stream->progress;

	if (!is_mostly_ahead(progress))
		return NULL;
	return psprintf("Most recent rows were more than max_future ahead of the clock, up to %s. "
					"Check their senders' clocks and time zones. If the times are right, "
					"run: SELECT windowing.alter_stream(%s, disable => '{max_future}');",
					status_time_text(status, progress->future_time), stream_literal(status));
}

/* Is an integer time between the year 2000 and a year from now in another unit than the stream's? */
static char *
check_time_unit(const Status *status)
{
	static const struct
	{
		const char *name;
		int64 tick;
	} usual[] = {{"second", USECS_PER_SEC}, {"millisecond", 1000}, {"microsecond", 1}};
	const Progress *progress = &status->stream->progress;
	int64 time = is_mostly_ahead(progress) ? progress->future_time : progress->clock.greatest;

	for (size_t i = 0; time_is_integer(status->units.type) && i < lengthof(usual); i++)
	{
		TimeUnits other = {.type = status->units.type, .tick = usual[i].tick, .has_clock = true};
		TimestampTz wall;

		if (other.tick != status->units.tick && time_units_to_wall(&other, time, &wall) &&
			wall >= 0 && wall <= status->units.wall + 366 * USECS_PER_DAY)
			return psprintf(
				"Its times look like %ss since 1970. If they are, call windowing.drop_stream(%s), "
				"and create it again with time_unit => '1 %s'.",
				usual[i].name, stream_literal(status), usual[i].name);
	}
	return NULL;
}

/* For a layer above streams. Call it when the library is loaded. */
void
status_register_warning(char *(*check)(const Status *status))
{
	Assert(registered_check == NULL);
	registered_check = check;
}

static char *
check_above(const Status *status)
{
	return registered_check(status);
}

/* One line for each, wrong results first. NULL if all is well. */
char *
status_warning(const Status *status)
{
	static char *(*const checks[])(const Status *) = {
		check_triggers,		check_above,   check_frozen_rows, check_changed_rows,
		check_middle_purge, check_deletes, check_time_unit,	  check_rows_ahead,
		check_late_rows,	check_index,   check_join_index};
	char *all = NULL;

	for (size_t i = 0; i < lengthof(checks); i++)
	{
		char *warning = checks[i](status);

		if (warning != NULL)
			all = all != NULL ? psprintf("%s\n%s", all, warning) : warning;
	}
	return all;
}
