/*
 * update.c
 *		Brings one level's alerts up to date, as the level's owner.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "alert/compare.h"
#include "alert/rights.h"
#include "alert/tables.h"
#include "alert/update.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/retain/retain.h"

/* No index finds what "retain" has forgotten in the said table, and there is no hurry. */
#define TRIM_EVERY USECS_PER_HOUR

/* The formulas of the levels below come from this level's own view, which no other role can replace. */
static Level *
read_level(const Alerting *alerting)
{
	Level *level = level_read(alerting->view);

	if (level->spans->table != alerting->spans)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the view %s has been replaced", level->name),
				errhint("Drop it and create it again."));
	rights_check_level(level);
	level_read_copied_formulas(level);
	return level;
}

static void
add_due_timers(Suspects *suspects, const Comparison *comparison)
{
	List *names = tables_names(suspects->desc, list_length(level_timeline_key(comparison->level)));

	sink_fill(
		suspects, NULL, NULL,
		psprintf("SELECT %s FROM ONLY %s WHERE due <= %s",
				 sql_join(lappend(
					 names, psprintf("due, %s", sql_literal(INT8OID, Int64GetDatum(TIME_MAX))))),
				 sql_relation_name(comparison->alerting->said),
				 sql_literal(INT8OID, Int64GetDatum(comparison->clock))));
}

static void
compare_rollup(const AlertUpdate *update, Comparison *comparison)
{
	Suspects *suspects = suspects_create(comparison->level);
	ResourceOwner own = CurrentResourceOwner;
	int settings = NewGUCNestLevel();

	CurrentResourceOwner = update->resources;
	comparison->changed = suspects_create(comparison->level);
	CurrentResourceOwner = own;
	update->effect->under_way = comparison->changed;
	update->effect->path = comparison->path;
	update->effect->cohorts = comparison->cohorts;

	/* The planner cannot tell how few of a parent's spans are recent, and would read those of all parents. */
	if (rollup_has_plain_keys(comparison->level))
		sql_set("enable_seqscan", "off");
	suspects_add_effect(suspects, update->effect, comparison->level);
	if (update->progress.due <= comparison->clock)
		add_due_timers(suspects, comparison);
	compare_suspects(comparison, suspects, update->effect);
	AtEOXact_GUC(false, settings);
	sink_end(suspects);
}

bool
update_wants_trim(const Stream *stream, const AlertProgress *progress)
{
	return retain_horizon(stream) != TIME_MIN &&
		   progress->trimmed_at <= GetCurrentTimestamp() - TRIM_EVERY;
}

/* A recording forgets each key's windows by that key's own watermark, so some outlive the horizon. */
static void
trim_said(const Comparison *comparison)
{
	const Level *level = comparison->level;
	const SpanTable *spans = level->spans;
	List *key = list_concat_copy(spans->key, spans->partition);
	List *said = sql_each(
		"said.%s", tables_names(tables_timeline(level), list_length(level_timeline_key(level))));
	char *kept = "";

	if (level->child == NULL)
		kept =
			psprintf(" AND NOT EXISTS (SELECT FROM %s spans WHERE %s AND spans.%s <= said.during)",
					 spans->name, sql_and(sql_not_distinct(key, sql_columns("spans", key), said)),
					 spans->during->quoted);
	sql_run("DELETE FROM ONLY %s said WHERE said.during << %s%s",
			sql_relation_name(comparison->alerting->said),
			sql_span(spans, (Span){comparison->horizon, TIME_MAX}), kept);
}

/* Ids go on from those of any alerts that a restore has brought without our tables. */
static void
find_last_ids(AlertUpdate *update)
{
	char *alerts = sql_relation_name(update->alerting->alerts);

	update->progress.last_alert_id =
		sql_number(psprintf("SELECT max(alert_id)::bigint FROM %s", alerts), INT8OID, 0);
	update->progress.last_window_id =
		sql_number(psprintf("SELECT max(window_id)::bigint FROM %s", alerts), INT8OID, 0);
}

/* Changes update->progress, which the caller stores. */
void
update_run(void *argument)
{
	AlertUpdate *update = argument;
	AlertProgress *progress = &update->progress;
	const char *path;
	Identity caller = alerting_become_owner(update->alerting, &path);
	const Level *level = read_level(update->alerting);
	Comparison comparison = {update->alerting,
							 level,
							 retain_horizon(update->stream),
							 update->stream->progress.recording_clock,
							 path,
							 events_begin(update->alerting, level)};

	if (!ItemPointerIsValid(&progress->place))
		find_last_ids(update);
	if (progress->behind_since != TIME_MAX)
		progress->counted_since = TIME_MAX;
	comparison.cohorts.since = TIME_MAX;
	if (OidIsValid(update->alerting->cohorts))
		comparison.cohorts = cohorts_update(
			update->alerting, level, update->stream, comparison.horizon,
			update->effect != NULL && update->effect->since != TIME_MAX ? update->execution->touched
																		: NULL,
			progress);

	/* The level's query is to see the cohorts as they are now. */
	CommandCounterIncrement();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	if (progress->behind_since != TIME_MAX)
		compare_all(&comparison, progress->behind_since);
	else if (level->child == NULL)
		compare_touched(&comparison, update->execution->touched);
	else
		compare_rollup(update, &comparison);
	PopActiveSnapshot();

	update->is_writing = true;
	events_write(comparison.events, progress, path);
	if (update_wants_trim(update->stream, progress))
	{
		trim_said(&comparison);
		cohorts_trim(update->alerting, level, comparison.horizon);
		progress->trimmed_at = GetCurrentTimestamp();
	}
	if (comparison.changed != NULL)
		effect_add_outcome(update->effect, level);
	progress->behind_since = TIME_MAX;
	progress->error = NULL;
	sql_return_to(caller);
}
