/*
 * rights.c
 *		Keeps the owners of a recording and of its roll-ups from harming each other through alerts.
 *
 * Whoever may read the spans may build a roll-up, and give it alerts. Its rule and its triggers then run in
 * the recording's passes. They run as the roll-up's owner, in a restricted operation, so they gain no
 * rights. What remains is that they could see too much, or fail, or never end.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "storage/latch.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "alert/rights.h"
#include "support/depend.h"
#include "support/guard.h"

/* How often work that has run out of time is cancelled again, should it catch that. */
#define CANCEL_AGAIN_MS 100

static volatile sig_atomic_t is_out_of_time;

/* The owner of a function, an operator or a domain. InvalidOid for another type. */
static Oid
code_owner(Oid catalog, Oid object)
{
	if (catalog == ProcedureRelationId)
		return GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(object));
	if (catalog == OperatorRelationId)
		return code_owner(ProcedureRelationId, get_opcode(object));
	return get_typtype(object) == TYPTYPE_DOMAIN
			   ? GetSysCacheOid1(TYPEOID, Anum_pg_type_typowner, ObjectIdGetDatum(object))
			   : InvalidOid;
}

/* A level's view repeats the formulas below it. Their owners could replace what those call. */
static void
refuse_code_of(const Level *level, Oid member)
{
	static const Oid catalogs[] = {ProcedureRelationId, OperatorRelationId, TypeRelationId};
	Oid rule = get_rewrite_oid(level->view, ViewSelectRuleName, false);
	ListCell *lc;

	for (size_t i = 0; i < lengthof(catalogs); i++)
	{
		foreach(lc, depend_references(RewriteRelationId, rule, catalogs[i]))
		{
			Oid owning_role = code_owner(catalogs[i], lfirst_oid(lc));

			if (OidIsValid(owning_role) && has_privs_of_role(member, owning_role))
				ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("the alerts of %s would run code of role \"%s\" as role \"%s\"",
							   level->name, GetUserNameFromId(member, false),
							   GetUserNameFromId(level->owner, false)),
						errdetail("Its view uses %s.",
								  getObjectDescription(
									  &(ObjectAddress){catalogs[i], lfirst_oid(lc), 0}, false)),
						errhint("Give that object, or the roll-up, to the other role."));
		}
	}
}

/* A pass tells a level of every span that it has touched, so the level's owner must be able to see them. */
void
rights_check_level(const Level *level)
{
	Oid spans = level->spans->table;

	if (pg_class_aclcheck(spans, level->owner, ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(spans));
	if (check_enable_rls(spans, level->owner, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("row security on %s applies to the owner of %s", level->spans->name,
				   level->name),
			errdetail("What a policy shows can change with no pass, so no alerts could follow it."),
			errhint(
				"Let the recording's owner keep the alerts, and write a policy on their table."));
	for (const Level *below = level->child; below != NULL; below = below->child)
	{
		if (!has_privs_of_role(below->owner, level->owner))
			refuse_code_of(level, below->owner);
	}
}

/* In a signal handler. */
static void
run_out_of_time(void)
{
	is_out_of_time = true;
	QueryCancelPending = true;
	InterruptPending = true;
}

/* Has someone cancelled the pass? Any function can raise the SQLSTATE, but only the server there. */
static bool
is_cancellation(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED && error->funcname != NULL &&
		   strcmp(error->funcname, "ProcessInterrupts") == 0;
}

typedef struct Confined
{
	void (*work)(void *argument);
	void *argument;
	int64 limit;
} Confined;

static void
run_with_timer(void *argument)
{
	static TimeoutId timer = MAX_TIMEOUTS;
	const Confined *confined = argument;

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, run_out_of_time);

	/* A trigger may start another recording's pass. The outer limit then holds for both. */
	if (get_timeout_active(timer))
	{
		confined->work(confined->argument);
		return;
	}
	is_out_of_time = false;
	enable_timeout_every(timer, GetCurrentTimestamp() + confined->limit, CANCEL_AGAIN_MS);
	PG_TRY();
	{
		confined->work(confined->argument);
	}
	PG_FINALLY();
	{
		disable_timeout(timer, false);
		if (is_out_of_time)
			QueryCancelPending = false;
	}
	PG_END_TRY();
}

/*
 * Runs another role's work in a subtransaction, for at most "limit" microseconds. Returns its error, of
 * whatever kind, or NULL.
 */
ErrorData *
rights_run_confined(void (*work)(void *argument), void *argument, int64 limit)
{
	ErrorData *error = guard_catch(run_with_timer, &(Confined){work, argument, limit});

	if (error != NULL && is_cancellation(error) && !is_out_of_time)
		ReThrowError(error);
	if (error != NULL && is_cancellation(error))
		error->message = pstrdup("they took longer than windowing.max_step_time");
	return error;
}
