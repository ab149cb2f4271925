/*
 * follow.c
 *		Keeps a level's alerts in step with DDL on the level, and refuses DDL that would break them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "alert/cohorts.h"
#include "alert/tables.h"
#include "stream/ddl/command.h"
#include "stream/ddl/ddl.h"
#include "support/depend.h"

static bool
is_tied(const Alerting *alerting)
{
	return list_member_oid(
		depend_references(RelationRelationId, alerting->progress, RelationRelationId),
		alerting->alerts);
}

/* One that cannot be locked is being dropped, or tied, by someone else. */
static void
tie_all(void)
{
	ListCell *lc;

	foreach(lc, alerting_list_all())
	{
		const Alerting *alerting = lfirst(lc);

		if (!is_tied(alerting) &&
			ConditionalLockRelationOid(alerting->progress, ShareUpdateExclusiveLock) &&
			get_rel_name(alerting->progress) != NULL && !is_tied(alerting))
			tables_tie(alerting);
	}
}

static void
leave_all(const Stream *stream)
{
	ListCell *lc;

	foreach(lc, alerting_list(stream->parts[PART_RESULT]))
	{
		if (alerting_lock(lfirst(lc), true))
			tables_leave_alerts(lfirst(lc));
	}
}

/* As the user who has altered the view. Streams that read the alerts follow in their turn. */
static void
alter_alerts(const Alerting *alerting, const char *change)
{
	Identity caller = sql_become(GetUserId());

	sql_run("ALTER TABLE %s %s", sql_relation_name(alerting->alerts), change);
	sql_return_to(caller);
}

static void
follow_column(const Alerting *alerting, const RenameStmt *statement)
{
	const Level *level = level_read(alerting->view);

	if (column_find(lappend(tables_timeline_columns(level), level->during), statement->newname) ==
		NULL)
		return;
	(void) tables_alert_columns(level);
	alter_alerts(alerting, psprintf("RENAME %s TO %s", quote_identifier(statement->subname),
									quote_identifier(statement->newname)));
}

static void
follow_view(const Alerting *alerting, const Node *statement)
{
	Aspect changed = command_changed_aspect(statement);
	Oid schema = get_rel_namespace(alerting->view);

	if (command_renames_column(statement))
		follow_column(alerting, (const RenameStmt *) statement);
	else if (changed == ASPECT_NAME &&
			 strcmp(tables_alerts_name(alerting->view), get_rel_name(alerting->alerts)) != 0)
		alter_alerts(alerting, psprintf("RENAME TO %s",
										quote_identifier(tables_alerts_name(alerting->view))));
	else if (changed == ASPECT_SCHEMA && schema != get_rel_namespace(alerting->alerts))
		alter_alerts(alerting,
					 psprintf("SET SCHEMA %s", quote_identifier(get_namespace_name(schema))));
}

/* The server has checked the user's right to give the view away. */
static void
follow_view_owner(const Alerting *alerting)
{
	Oid owner = relation_owner(alerting->view);

	ATExecChangeOwner(alerting->alerts, owner, true, AccessExclusiveLock);
	ATExecChangeOwner(alerting->said, owner, true, AccessExclusiveLock);
	if (OidIsValid(alerting->cohorts))
		ATExecChangeOwner(alerting->cohorts, owner, true, AccessExclusiveLock);
	CommandCounterIncrement();
}

static void
protect_alerts(const Alerting *alerting)
{
	TupleDesc wanted = tables_alert_columns(level_read(alerting->view));
	char *name = sql_relation_name(alerting->alerts);

	if (relation_owner(alerting->alerts) != relation_owner(alerting->view))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table %s must have the owner of %s", name, sql_relation_name(alerting->view)),
			errdetail("Its triggers run as that role."),
			errhint("Use ALTER VIEW ... OWNER TO, which changes both."));
	for (int i = 0; i < wanted->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(wanted, i);
		AttrNumber number = get_attnum(alerting->alerts, NameStr(column->attname));

		if (number == InvalidAttrNumber ||
			get_atttype(alerting->alerts, number) != column->atttypid)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("the alerts of %s need column \"%s\" of table %s as it is",
						   sql_relation_name(alerting->view), NameStr(column->attname), name),
					errhint("Its columns follow the view's. For other columns or names, create a "
							"view on it."));
	}
}

/* A recording's view follows the owner of its spans, and the command does not name it then. */
static void
follow_command(const Command *command)
{
	bool changes_owner = command_changed_aspect(command->statement) == ASPECT_OWNER;
	ListCell *lc;

	CommandCounterIncrement();
	foreach(lc, alerting_list_all())
	{
		const Alerting *alerting = lfirst(lc);
		bool names_view = list_member_oid(command->changed, alerting->view);

		if (changes_owner && (names_view || (alerting->height == 0 &&
											 list_member_oid(command->changed, alerting->spans))))
			follow_view_owner(alerting);
		else if (names_view)
			follow_view(alerting, command->statement);
		else if (list_member_oid(command->changed, alerting->alerts))
			protect_alerts(alerting);
	}
}

/* A float may be another decimal in a wider type, so they are counted anew. */
static void
widen_cohorts(const Alerting *alerting, Level *level)
{
	Identity caller = sql_become(level->owner);

	cohorts_discard(alerting);
	sql_return_to(caller);
	level_read_copied_formulas(level);
	widen_table(alerting->cohorts, cohorts_columns(level));
}

/* After the views on a recording's spans have taken their new types. */
static void
widen_all(const Stream *stream)
{
	ListCell *lc;

	foreach(lc, alerting_list(stream->parts[PART_RESULT]))
	{
		const Alerting *alerting = lfirst(lc);
		Level *level = level_read(alerting->view);

		if (OidIsValid(alerting->cohorts) && alerting_lock(alerting, true))
			widen_cohorts(alerting, level);
		widen_table(alerting->said, tables_timeline(level));
		widen_table(alerting->alerts, tables_alert_columns(level));
	}
}

void
alert_follow_init(void)
{
	command_hooks = (CommandHooks){tie_all, follow_command, widen_all, leave_all};
}
