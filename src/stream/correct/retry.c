/*
 * retry.c
 *		Tries again the rows that are listed as unmatched (rule 16).
 *
 * A listed row goes through the query without being counted. If that makes anything of it, it leaves the
 * list, and is read as a new row.
 *
 * The worker backs off for each row by its age, and needs no note for any. The clock is divided into
 * ticks. At a tick whose number is a multiple of a power of two, the rows are tried that are younger than
 * a few times that many ticks. Those are at the end of the late table's primary key.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/catalog/stream.h"
#include "stream/correct/retry.h"
#include "stream/state/given_up.h"
#include "stream/step/source_scan.h"

/* How long a row is listed. */
#define PATIENCE USECS_PER_DAY

/* All rows are tried at this period, of about four and a half minutes. */
#define LONGEST_PERIOD (256 * LATE_RETRY_TICK)

/* A period is for the rows that are younger than this many of it. */
#define PERIODS_OF_AGE 4

typedef struct Retry
{
	RowJudge judge;
	Step *step;
	Intake *inserted;
	RowSink *unlisted; /* late_id */
	int64 matched;
	TimestampTz youngest; /* of the rows that stay listed, or DT_NOBEGIN */
} Retry;

static TimestampTz
listed_at(const Retry *retry, Key row)
{
	int column = retry->step->definition->captured->natts + 1;

	return row.isnull[column] ? DT_NOBEGIN : DatumGetTimestampTz(row.values[column]);
}

static bool
is_given_up(const Retry *retry, Key row)
{
	return listed_at(retry, row) <= retry->step->units.wall - PATIENCE;
}

static uint8
judge_matched(RowJudge *judge, const InputRow *row)
{
	return FATE_IGNORED;
}

static void
place_unmatched(RowJudge *judge, const InputRow *row)
{
	Retry *retry = (Retry *) judge;

	if (is_given_up(retry, row->source))
		given_up_add(retry->step->input->progress, retry->step->definition, row->source,
					 row->time.time);
}

static void
settle(RowJudge *judge, Key source, uint8 fate)
{
	Retry *retry = (Retry *) judge;

	if (fate == FATE_UNMATCHED && !is_given_up(retry, source))
	{
		retry->youngest = Max(retry->youngest, listed_at(retry, source));
		return;
	}
	retry->unlisted->values[0] = source.values[retry->step->definition->captured->natts];
	sink_put(retry->unlisted);
	if (fate == FATE_UNMATCHED)
		return;
	retry->step->execution->counts.rows_unmatched--;
	retry->matched++;
	intake_add_row(retry->inserted, source);
}

/* A row that stayed listed would be counted again. */
static void
unlist(Retry *retry, const char *table)
{
	Execution *execution = retry->step->execution;
	uint64 count = (uint64) sink_count(retry->unlisted);

	execution->active |= count > 0;
	if (sink_write(retry->unlisted, psprintf("DELETE FROM %s WHERE late_id IN (SELECT * FROM sink)",
											 table)) == count)
		return;
	execution->missed_rows = true;
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
			errmsg("stream %s could not delete rows from its late table",
				   stream_name(retry->step->stream)),
			errhint("Drop the trigger, rule or policy that keeps them there."));
}

/* Tries the rows that meet a condition on the late table's columns, and one on the source's. */
static Retry
try_rows(Step *step, Intake *inserted, const char *on_entry, const char *on_row)
{
	char *table = psprintf("ONLY %s", sql_relation_name(step->stream->parts[PART_LATE]));
	TupleDesc extra = CreateTemplateTupleDesc(2);
	Retry retry = {.judge = {.judge = judge_matched,
							 .settle = settle,
							 .place_unmatched = place_unmatched,
							 .finds_unmatched = true,
							 .observed = EMPTY_SPAN},
				   .step = step,
				   .inserted = inserted,
				   .youngest = DT_NOBEGIN};
	Intake *intake;

	TupleDescInitEntry(extra, 1, "late id", INT8OID, -1, 0);
	TupleDescInitEntry(extra, 2, "late at", TIMESTAMPTZOID, -1, 0);
	retry.unlisted =
		sink_create(CreateTupleDesc(1, (Form_pg_attribute[]){TupleDescAttr(extra, 0)}), NULL);
	intake = intake_create(step, &retry.judge, extra);

	/* The late table is read as this step has left it, and the lookups as the inbox was. */
	intake_join_under(intake, GetActiveSnapshot());
	CommandCounterIncrement();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	intake_read_query(
		intake,
		psprintf("%s WHERE %s",
				 late_as_source(step->definition,
								psprintf("%s WHERE " LATE_IS_UNMATCHED " AND %s", table, on_entry)),
				 on_row));
	PopActiveSnapshot();
	intake_flush(inserted);
	unlist(&retry, table);
	return retry;
}

/* The next tick at which a row of some age is tried. */
static TimestampTz
next_turn(TimestampTz now, int64 age)
{
	int64 period = LATE_RETRY_TICK;

	while (period < LONGEST_PERIOD && age >= PERIODS_OF_AGE * period)
		period *= 2;
	return now - now % period + period;
}

/* Tries the rows that a period is for, and works out when the next are due. */
static void
try_period(Step *step, Intake *inserted, int64 period)
{
	char *table = sql_relation_name(step->stream->parts[PART_LATE]);
	Progress *progress = step->input->progress;
	TimestampTz now = step->units.wall;
	TimestampTz before = progress->retry_at;
	bool is_all = period == LONGEST_PERIOD;
	const char *are_young = "true";
	Retry retry;

	if (!is_all)
		are_young = psprintf(
			"late_id > coalesce((SELECT late_id FROM ONLY %s WHERE late_at < %s "
			"ORDER BY late_id DESC LIMIT 1), 0)",
			table, sql_literal(TIMESTAMPTZOID, TimestampTzGetDatum(now - PERIODS_OF_AGE * period)));
	retry = try_rows(step, inserted, are_young, "true");

	if (late_has_new_unmatched(step->late))
		progress->retry_at = next_turn(now, 0);
	else if (retry.youngest != DT_NOBEGIN)
		progress->retry_at = next_turn(now, now - Min(retry.youngest, now));
	else if (!is_all &&
			 sql_run("SELECT FROM ONLY %s WHERE " LATE_IS_UNMATCHED " LIMIT 1", table) > 0)
		progress->retry_at = next_turn(now, PERIODS_OF_AGE * period);
	else
		progress->retry_at = DT_NOEND;
	step->execution->has_retried_all |= is_all;
	step->execution->active |= progress->retry_at != before;
}

void
retry_all(Step *step, Intake *inserted)
{
	try_period(step, inserted, LONGEST_PERIOD);
}

/* Tries the rows whose turn it is. Returns whether that was all of them. */
bool
retry_due(Step *step, Intake *inserted)
{
	TimestampTz due = step->input->progress->retry_at;
	TimestampTz now = step->units.wall;
	int64 period = LONGEST_PERIOD;

	/* Further ahead than any period, it was set by another clock. */
	if (now < due && due - now <= LONGEST_PERIOD)
		return false;
	while (now >= due && period > LATE_RETRY_TICK && now - now % period < due)
		period /= 2;
	try_period(step, inserted, period);
	return period == LONGEST_PERIOD;
}

/* Tries at least the rows with these times. Returns whether any had a partner. */
bool
retry_between(Step *step, Intake *inserted, Span times)
{
	char *time = source_scan_time(step->definition);

	return try_rows(step, inserted, "true",
					time != NULL ? source_scan_between(step->shape->time_type, time, times)
								 : "true")
			   .matched > 0;
}
