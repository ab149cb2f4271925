/*
 * alert.c
 *		Turns a level's alerts on and off, and tells how they are doing.
 *
 * None of this takes the stream's lock, so the owner of a roll-up cannot hold up the recording with an open
 * transaction. A pass that these calls do not see is noticed by the next one: see pass.c.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "alert/alert.h"
#include "alert/rights.h"
#include "alert/tables.h"
#include "alert/update.h"
#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/inspect/status.h"
#include "stream/pass/pass.h"
#include "support/depend.h"

static bool
is_own(const Alerting *alerting)
{
	return object_ownercheck(RelationRelationId, alerting->view, GetUserId());
}

/*
 * Compares all of a level, as it may be quite another now. The stream is read first, so the spans are no
 * older than its version says. Another role's level is left to the next pass.
 */
static void
reconsider(const Alerting *alerting)
{
	AlertUpdate update = {alerting};

	if (alerting == NULL || !alerting->is_on || !alerting_lock(alerting, true))
		return;
	CommandCounterIncrement();
	alerting_require_current(alerting);
	update.progress = alerting_read_progress(alerting, NULL);
	update.progress.behind_since = TIME_MIN;

	PushActiveSnapshot(GetTransactionSnapshot());
	update.stream = catalog_read(alerting->spans, GetActiveSnapshot());
	if (update.stream != NULL)
		pass_refuse_reentry(update.stream);
	if (update.stream != NULL && is_own(alerting))
	{
		update_run(&update);
		update.progress.version = update.stream->progress.version;
	}
	PopActiveSnapshot();
	alerting_write_progress(alerting, update.progress);
	stream_touch(alerting->spans, false);
}

/* After a level's definition has changed, and the views of all above it are up to date again. */
void
alert_renew(Oid view)
{
	List *views = lappend_oid(levels_above(view), view);

	for (int i = list_length(views) - 1; i >= 0; i--)
		reconsider(alerting_find(list_nth_oid(views, i)));
}

/* "alerting" is NULL unless they were on before. They then go on from what they last said. */
static void
turn_on(Oid view, const Alerting *alerting)
{
	Level *level = level_read(view);
	const Stream *stream = catalog_read(level->spans->table, NULL);

	if (stream == NULL || !OidIsValid(stream->parts[PART_RECORDING]))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("%s cannot have alerts, as its recording has ended", level->name),
				errhint("Create it without alerts."));
	rights_check_level(level);
	level_read_copied_formulas(level);
	if (alerting != NULL && alerting_lock(alerting, true))
		tables_switch(alerting, true);
	else
		tables_create(level);
	reconsider(alerting_find(view));
}

static void
turn_off(const Alerting *alerting)
{
	const Stream *stream = catalog_read(alerting->spans, NULL);

	if (stream != NULL)
		pass_refuse_reentry(stream);
	if (!alerting_lock(alerting, true))
		return;
	tables_switch(alerting, false);
	ereport(
		NOTICE,
		errmsg("table %s is kept, but gets no more alerts", sql_relation_name(alerting->alerts)),
		errhint("It catches up when they are turned on again. If they never will be, drop it."));
}

/* Turns a level's alerts on or off, unless they already are. */
void
alert_keep(Oid view, bool is_wanted)
{
	Alerting *alerting;

	LockRelationOid(view, ALERTING_LOCK);
	CommandCounterIncrement();
	alerting = alerting_find(view);
	if (is_wanted == (alerting != NULL && alerting->is_on))
		return;
	if (is_wanted)
		turn_on(view, alerting);
	else
		turn_off(alerting);
}

/* Why they have fallen behind, or NULL. This waits for no one who is dropping them. */
static char *
find_error(const Alerting *alerting)
{
	char *error = NULL;

	if (!alerting->is_on || !ConditionalLockRelationOid(alerting->progress, AccessShareLock))
		return NULL;
	if (get_rel_name(alerting->progress) != NULL)
		error = alerting_read_progress(alerting, NULL).error;
	return error == NULL || is_own(alerting) ? error : "(only the owner may see the error)";
}

/* The table of a level's alerts if they are on, or InvalidOid. The optional "error" is set to why they are behind. */
Oid
alert_describe(Oid view, char **error)
{
	const Alerting *alerting = alerting_find(view);

	if (error != NULL)
		*error = alerting != NULL ? find_error(alerting) : NULL;
	return alerting != NULL && alerting->is_on ? alerting->alerts : InvalidOid;
}

static char *
warn_of_errors(const Status *status)
{
	ListCell *lc;

	foreach(lc, alerting_list(status->stream->parts[PART_RESULT]))
	{
		const Alerting *alerting = lfirst(lc);

		if (find_error(alerting) != NULL)
			return psprintf(
				"The alerts of %s have fallen behind. For the cause, run: SELECT name, "
				"alerts_error FROM windowing.recordings WHERE alerts_error IS NOT NULL;",
				sql_relation_name(alerting->view));
	}
	return NULL;
}

void
alert_init(void)
{
	level_alerts = (LevelAlerts){alert_keep, alert_renew, alert_describe};
	status_register_warning(warn_of_errors);
	alert_follow_init();
	alert_pass_init();
}
