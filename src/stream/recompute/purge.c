/*
 * purge.c
 *		Tells how far back a source still goes, so that no window is computed from what a purge left.
 *
 * Deletes are not captured, so a purge shows only in the time of the source's oldest row.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/catalog/stream.h"
#include "stream/recompute/purge.h"
#include "stream/step/source_scan.h"
#include "support/subplan.h"

/* SQL that is true if the column "at" could be in a window. */
static const char *
has_a_time(const Step *step)
{
	return time_is_integer(step->units.type) ? "at IS NOT NULL" : "isfinite(at)";
}

/* Has the source a row before a time? False if that cannot be told from a column. */
bool
purge_has_row_before(Step *step, int64 until)
{
	char *time = source_scan_time(step->definition);
	QueryDesc *run;
	bool found;

	if (time == NULL)
		return false;
	run = subplan_start(subplan_plan(
		subplan_parse(
			psprintf("SELECT FROM (SELECT %s FROM %s) AS source (at) WHERE %s AND %s LIMIT 1", time,
					 source_scan_from(step->definition, step->upstream),
					 source_scan_between(step->units.type, "at", (Span){TIME_MIN, until}),
					 has_a_time(step))),
		NULL, NIL));
	found = subplan_next(run) != NULL;
	subplan_end(run);
	return found;
}

/* The least of the times that a query gives, or TIME_MAX. */
static int64
least_time(const Step *step, const char *times)
{
	char *select =
		psprintf("SELECT pg_catalog.min(at)::%s FROM (%s) AS times (at)",
				 sql_type_name(time_bound_type(step->units.type), -1, InvalidOid), times);
	QueryDesc *run = subplan_start(subplan_plan(subplan_parse(select), NULL, NIL));
	TupleTableSlot *row = subplan_next(run);
	int64 oldest = row->tts_isnull[0] ? TIME_MAX : DatumGetInt64(row->tts_values[0]);

	subplan_end(run);
	return oldest;
}

static char *
late_rows(const Step *step)
{
	char *names = "NULL";

	for (int i = 0; i < step->definition->captured->natts; i++)
		names = psprintf("%s, %s AS %s", names, sql_column_name(step->definition->captured, i),
						 definition_source_column(step->definition, i));
	return psprintf("FROM (SELECT %s FROM ONLY %s WHERE late_reason = 'late') AS late", names,
					sql_relation_name(step->stream->parts[PART_LATE]));
}

/* The time of the oldest row that is listed as late, or TIME_MAX. TIME_MIN if no column tells. */
int64
purge_oldest_late(Step *step)
{
	char *time = source_scan_time(step->definition);

	if (time == NULL)
		return sql_run("SELECT %s LIMIT 1", late_rows(step)) > 0 ? TIME_MIN : TIME_MAX;
	return least_time(step, psprintf("SELECT %s %s", time, late_rows(step)));
}

/* The time of a cascade's oldest row in upstream's result, or TIME_MAX. */
int64
purge_oldest_upstream(Step *step)
{
	return least_time(step, psprintf("SELECT %s FROM %s", source_scan_time(step->definition),
									 source_scan_from(step->definition, step->upstream)));
}

/*
 * A row that comes late after a purge is then the source's oldest, and would hide the purge. This is
 * the time of the oldest row that is not listed as late. It is TIME_MIN if none is listed, or if a
 * column does not tell. Another stream's result is left out: its repairs remove rows too.
 */
int64
purge_oldest_unlisted(Step *step)
{
	char *time = source_scan_time(step->definition);
	char *listed;

	if (time == NULL || step->upstream != NULL || purge_oldest_late(step) == TIME_MAX)
		return TIME_MIN;

	/* With one row more than are listed, an index on the time spares reading the rest. */
	listed = late_rows(step);
	return least_time(step, psprintf("(SELECT at FROM (SELECT %s FROM %s) AS source (at) WHERE %s "
									 "ORDER BY at LIMIT (SELECT count(*) + 1 %s)) "
									 "EXCEPT ALL SELECT %s %s",
									 time, source_scan_from(step->definition, step->upstream),
									 has_a_time(step), listed, time, listed));
}

/*
 * Call this once the source has been read again. "oldest_ever" is the oldest time that the stream had
 * read before that. Upstream's repair may have removed rows from "removed_since" on, which is no purge.
 */
Purge
purge_find(Step *step, int64 oldest, int64 oldest_ever, int64 read_since)
{

	int64 unlisted = purge_oldest_unlisted(step);
	Purge purge = NO_PURGE;

	/* A row before all that were needed is older than any window in scope, which is as good. */
	if (oldest > oldest_ever &&
		!purge_has_row_before(step, Max(time_add(oldest_ever, 1), read_since)))
		purge.starts_before = oldest;

	/* "retain" goes by the ends of upstream's windows, so the oldest may outlast later ones. */
	if (step->execution->is_cascade && step->upstream->progress.deleted_until > oldest_ever)
		purge.starts_before = Max(purge.starts_before, step->upstream->progress.deleted_until);

	if (unlisted > step->progress->oldest_counted)
		purge.lies_before = unlisted;
	return purge;
}

/* Does a window seem to have lost rows? */
bool
purge_affects(Purge purge, const WindowShape *shape, const TimeRange *window)
{
	/* The numbers of a count window's rows depend on all rows before them. */
	if (window_numbers_rows(shape->kind))
		return Max(purge.starts_before, purge.lies_before) > TIME_MIN;
	return window->start < purge.starts_before ||
		   time_add(window->end, (window->flags & RANGE_UB_INC) != 0) <= purge.lies_before;
}
