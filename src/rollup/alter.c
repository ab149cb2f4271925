/*
 * alter.c
 *		alter_rollup(), and the renewal of the views above a level that has changed.
 *
 * Each view repeats the levels below it, so all that are above must be written again, whoever owns
 * them. That is done as each one's owner, and from the formulas that its own view already has. The
 * only thing that comes from the caller is the new rule, which must be safe in that owner's hands.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "rollup/formula.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"

enum
{
	ALTER_NAME,
	ALTER_RULE,
	ALTER_OPEN_AFTER,
	ALTER_CLOSE_AFTER,
	ALTER_ALERTS
};

PG_FUNCTION_INFO_V1(windowing_alter_rollup);

static void
require_ownership(Oid view)
{
	/* That refuses anything but a view. */
	if (get_rel_relkind(view) != RELKIND_VIEW)
		(void) level_read(view);
	if (!object_ownercheck(RelationRelationId, view, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_VIEW, get_rel_name(view));
}

/*
 * Locks a level and those above it, from the top down as readers do, and returns the latter. One
 * may be built on any of them until that is locked.
 */
static List *
lock_levels(Oid view)
{
	List *locked = NIL;

	for (;;)
	{
		List *above = levels_above(view);
		List *wanted = list_difference_oid(lappend_oid(list_copy(above), view), locked);
		ListCell *lc;

		if (wanted == NIL)
			return above;
		foreach(lc, wanted)
			LockRelationOid(lfirst_oid(lc), AccessExclusiveLock);
		locked = list_concat(locked, wanted);
	}
}

static void
check_rule_fits(const Level *altered, const Level *above)
{
	const char *owner = GetUserNameFromId(above->owner, false);

	if (above->owner == altered->owner)
		return;
	if (altered->rule->has_subquery ||
		(altered->rule->has_user_code && !has_privs_of_role(GetUserId(), above->owner)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("roll-up \"%s\" of role \"%s\" cannot take this rule",
					   sql_relation_label(above->view), owner),
				altered->rule->has_subquery
					? errdetail("The rule has a subquery, which would run with that role's rights.")
					: errdetail("The rule has a function or a domain that is not a superuser's, "
								"which could run with that role's rights."),
				errhint("Use a plainer rule, or give both roll-ups one owner."));
}

/* "altered" is a level below them that has a new rule, or NULL. */
static void
renew_views(List *views, const Level *altered)
{
	for (int i = list_length(views) - 1; i >= 0; i--)
	{
		Level *top = level_try_read(list_nth_oid(views, i));

		if (top == NULL)
			continue;
		level_read_copied_formulas(top);
		for (Level *level = top; altered != NULL && level != NULL; level = level->child)
		{
			if (level->view == altered->view)
			{
				check_rule_fits(altered, top);
				level->rule = altered->rule;
			}
		}
		view_replace(top);
	}
}

/* Writes the roll-ups above a level anew. The caller owns that level. */
void
rollups_renew(Oid view)
{
	renew_views(lock_levels(view), NULL);
}

Datum
windowing_alter_rollup(PG_FUNCTION_ARGS)
{
	bool has_new_rule = !PG_ARGISNULL(ALTER_RULE);
	Oid view = PG_GETARG_OID(ALTER_NAME);
	Level *level;
	List *above;

	PreventCommandIfReadOnly("alter_rollup()");
	sql_require_argument(fcinfo, ALTER_NAME, "name");
	require_ownership(view);
	above = lock_levels(view);
	require_ownership(view);

	level = level_read(view);
	if (level->child == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a recording, not a roll-up", get_rel_name(view)),
				errhint("Use windowing.alter_recording()."));
	level_read_copied_formulas(level);

	if (has_new_rule)
	{
		level->rule_text = text_to_cstring(PG_GETARG_TEXT_PP(ALTER_RULE));
		level->rule = formula_rule(level->rule_text, level->key);
	}
	if (!PG_ARGISNULL(ALTER_OPEN_AFTER))
		level->open_after = waits_argument(fcinfo->args[ALTER_OPEN_AFTER], "open_after");
	if (!PG_ARGISNULL(ALTER_CLOSE_AFTER))
		level->close_after = waits_argument(fcinfo->args[ALTER_CLOSE_AFTER], "close_after");
	waits_find_unit(level);

	view_replace(level);
	renew_views(above, has_new_rule ? level : NULL);

	/* Alerts that are being turned off are not told of the change, and new ones begin after it. */
	if (!PG_ARGISNULL(ALTER_ALERTS))
		level_alerts.keep(view, PG_GETARG_BOOL(ALTER_ALERTS));
	level_alerts.renew(view);
	PG_RETURN_VOID();
}
