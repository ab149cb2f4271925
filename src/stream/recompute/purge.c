/*
 * purge.c
 *		Tells how far back a source still goes, so that no window is computed from what a purge left.
 *
 * Deletes are not captured, so a purge shows only in the time of the source's oldest row.
 */
#include "postgres.h"

#include "stream/catalog/stream.h"
#include "stream/recompute/purge.h"
#include "stream/step/intake.h"
#include "support/subplan.h"

/* SQL that is true if the column "at" could be in a window. */
static const char *
has_a_time(const Pass *pass)
{
	return time_is_integer(pass->units.type) ? "at IS NOT NULL" : "isfinite(at)";
}

/* Has the source a row before a time? False if that cannot be told from a column. */
bool
purge_has_row_before(Pass *pass, int64 until)
{
	char *time = recompute_time_column(pass, false);
	QueryDesc *run;
	bool found;

	if (time == NULL)
		return false;
	run = subplan_start(subplan_plan(
		subplan_parse(
			psprintf("SELECT FROM (SELECT %s FROM %s) AS source (at) WHERE %s AND %s LIMIT 1", time,
					 intake_source_rows(pass),
					 recompute_condition(pass, "at", (Span){TIME_MIN, until}), has_a_time(pass))),
		NULL, NIL));
	found = subplan_next(run) != NULL;
	subplan_end(run);
	return found;
}

/* The least of the times that a query gives, or TIME_MAX. */
static int64
least_time(const Pass *pass, const char *times)
{
	char *select =
		psprintf("SELECT pg_catalog.min(at)::%s FROM (%s) AS times (at)",
				 sql_type_name(time_bound_type(pass->units.type), -1, InvalidOid), times);
	QueryDesc *run = subplan_start(subplan_plan(subplan_parse(select), NULL, NIL));
	TupleTableSlot *row = subplan_next(run);
	int64 oldest = row->tts_isnull[0] ? TIME_MAX : DatumGetInt64(row->tts_values[0]);

	subplan_end(run);
	return oldest;
}

/* The time of a cascade's oldest row in upstream's result, or TIME_MAX. */
int64
purge_oldest_upstream(Pass *pass)
{
	return least_time(pass, psprintf("SELECT %s FROM %s", recompute_time_column(pass, false),
									 intake_source_rows(pass)));
}

/*
 * A row that comes late after a purge is then the source's oldest, and would hide the purge. This is
 * the time of the oldest row that is not listed as late. It is TIME_MIN if none is listed, or if a
 * column does not tell. Another stream's result is left out: its repairs remove rows too.
 */
int64
purge_oldest_unlisted(Pass *pass)
{
	char *time = recompute_time_column(pass, false);
	char *listed;

	if (time == NULL || pass->upstream != NULL || !repair_late_has_row_before(pass, TIME_MAX))
		return TIME_MIN;

	/* With one row more than are listed, an index on the time spares reading the rest. */
	listed = psprintf("FROM ONLY %s WHERE late_reason = 'late'",
					  sql_relation_name(pass->stream->parts[PART_LATE]));
	return least_time(pass, psprintf("(SELECT at FROM (SELECT %s FROM %s) AS source (at) WHERE %s "
									 "ORDER BY at LIMIT (SELECT count(*) + 1 %s)) "
									 "EXCEPT ALL SELECT %s %s",
									 time, intake_source_rows(pass), has_a_time(pass), listed,
									 recompute_time_column(pass, true), listed));
}

/*
 * Call this once the source has been read again. "oldest_ever" is the oldest time that the stream had
 * read before that. Upstream's repair may have removed rows from "removed_since" on, which is no purge.
 */
Purge
purge_find(Recompute *recompute, int64 oldest_ever, int64 removed_since)
{
	Pass *pass = recompute->pass;
	int64 oldest = Min(recompute->rereading.oldest, removed_since);
	int64 unlisted = purge_oldest_unlisted(pass);
	Purge purge = NO_PURGE;

	/* A row before all that were needed is older than any window in scope, which is as good. */
	if (oldest > oldest_ever &&
		!purge_has_row_before(pass, Max(time_add(oldest_ever, 1), recompute->needed.since)))
		purge.starts_before = oldest;

	/* "retain" goes by the ends of upstream's windows, so the oldest may outlast later ones. */
	if (pass->is_cascade && pass->upstream->progress.deleted_until > oldest_ever)
		purge.starts_before = Max(purge.starts_before, pass->upstream->progress.deleted_until);

	if (unlisted > pass->progress->oldest_counted)
		purge.lies_before = unlisted;
	return purge;
}

/* Does a window seem to have lost rows? */
bool
purge_affects(Purge purge, const WindowShape *shape, const TimeRange *window)
{
	/* The numbers of a count window's rows depend on all rows before them. */
	if (shape->kind->counts)
		return Max(purge.starts_before, purge.lies_before) > TIME_MIN;
	return window->start < purge.starts_before ||
		   time_add(window->end, (window->flags & RANGE_UB_INC) != 0) <= purge.lies_before;
}
