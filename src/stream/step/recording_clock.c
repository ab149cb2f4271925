/*
 * recording_clock.c
 *		Moves a recording's clock, which decides silence, open_after and close_after (rule 18).
 *
 * The clock is the greatest time read from any key, less watermark_delay, and runs on while no row comes.
 * Unlike a watermark it seals nothing, so it waits for no writer: a row that comes after all takes back
 * what the clock has decided. It never goes back, so an old row cannot undo the silence of other keys.
 *
 * A pass in which the clock has only run on, with no effect, does not store it.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/state/alarm.h"
#include "stream/step/recording_clock.h"
#include "support/depend.h"

/* How often the clock is stored for the views that read it, at least. */
#define VIEW_REFRESH_MS 1000

PG_FUNCTION_INFO_V1(windowing_recording_clock);

/* Where the rows alone put it. */
static int64
set_by_rows(const Clock *rows, const TimeUnits *units)
{
	return time_add(Min(rows->greatest, TIME_MAX - 1), -units->delay);
}

static int64
run_on(const Clock *rows, const TimeUnits *units)
{
	int64 time = set_by_rows(rows, units);

	if (time == TIME_MIN)
		return time;
	return Min(time_add(time, Max(units->wall - rows->last_row_at, 0) / units->tick), TIME_MAX - 1);
}

/* Once the step has read its rows. Those that are still unread are no older than "ceiling". */
void
recording_clock_move(Step *step, int64 ceiling, Leeway *leeway)
{
	const Clock *rows = &watermarks_own(step->watermarks)->clock;
	int64 *clock = &step->progress->recording_clock;
	int64 wanted = Min(run_on(rows, &step->units), ceiling);

	if (OidIsValid(step->stream->parts[PART_RECORDING]) && wanted > *clock)
	{
		StepContext context = step_context(step);
		int64 allowed = alarms_reach(&context, wanted, &leeway->slices);

		leeway->was_short |= allowed < wanted;
		*clock = Max(*clock, allowed);
	}
}

/* When the clock will reach a time if no row comes, or DT_NOEND. */
TimestampTz
recording_clock_reaches(const Execution *execution, int64 time)
{
	const Progress *progress = &execution->stream->progress;
	TimeUnits units = time_units_read(execution->stream, execution->definition);
	int64 from = set_by_rows(&progress->clock, &units);
	int64 wait;

	if (time <= Max(from, progress->recording_clock))
		return units.wall;
	if (time == TIME_MAX || from == TIME_MIN || pg_sub_s64_overflow(time, from, &wait) ||
		pg_mul_s64_overflow(wait, units.tick, &wait) ||
		pg_add_s64_overflow(wait, progress->clock.last_row_at, &wait) || !IS_VALID_TIMESTAMP(wait))
		return DT_NOEND;
	return wait;
}

/* Is there a roll-up with open_after or close_after on it? */
static bool
is_read_by_view(const Stream *stream)
{
	Oid types[] = {REGCLASSOID, ANYRANGEOID};
	Oid function =
		LookupFuncName(list_make2(makeString("windowing"), makeString("recording_clock")),
					   lengthof(types), types, false);
	List *readers = depend_dependents(ProcedureRelationId, function, RewriteRelationId);

	return readers != NIL &&
		   list_length(list_difference_oid(
			   readers, depend_dependents(RelationRelationId, stream->parts[PART_RESULT],
										  RewriteRelationId))) < list_length(readers);
}

/* "before" is the clock as the pass found it. Returns when the next pass is wanted for its sake. */
TimestampTz
recording_clock_end_pass(Execution *execution, int64 before)
{
	const Stream *stream = execution->stream;
	TimestampTz wanted_at = DT_NOEND;

	if (!OidIsValid(stream->parts[PART_RECORDING]) || stream->progress.recording_clock == TIME_MIN)
		return DT_NOEND;
	if (execution->definition->shape->kind->falls_silent)
		wanted_at = recording_clock_reaches(execution, alarms_earliest(stream));
	if (!is_read_by_view(stream))
		return wanted_at;
	execution->active |= stream->progress.recording_clock != before;
	return Min(wanted_at, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), VIEW_REFRESH_MS));
}

/* recording_clock(spans, NULL::range type): all times before the stored clock. */
Datum
windowing_recording_clock(PG_FUNCTION_ARGS)
{
	Oid range_type = get_fn_expr_rettype(fcinfo->flinfo);
	const Stream *stream =
		PG_ARGISNULL(0) ? NULL : catalog_read(PG_GETARG_OID(0), GetActiveSnapshot());
	int64 clock = stream != NULL ? stream->progress.recording_clock : TIME_MIN;
	TimeType type = time_type_of(get_range_subtype(range_type));

	if (time_range_type(type) != range_type)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("no recording has windows of type %s", format_type_be(range_type)));
	clock = Min(Max(clock, time_least(type)), time_greatest(type));
	PG_RETURN_DATUM(time_range_make(type, &(TimeRange){TIME_MIN, clock, RANGE_LB_INF}));
}
