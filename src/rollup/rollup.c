/*
 * rollup.c
 *		create_rollup() and drop_rollup().
 *
 * Both do only what their caller could do with CREATE and DROP.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "rollup/formula.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/catalog/version.h"
#include "stream/ddl/recording.h"

enum
{
	ARG_NAME,
	ARG_CHILD,
	ARG_KEY,
	ARG_RULE,
	ARG_SEGMENTS,
	ARG_IF_NOT_EXISTS,
	ARG_OPEN_AFTER,
	ARG_CLOSE_AFTER,
	ARG_ALERTS
};

PG_FUNCTION_INFO_V1(windowing_create_rollup);
PG_FUNCTION_INFO_V1(windowing_drop_rollup);

static void
require_select(Oid relation, Oid role, const char *hint)
{
	if (pg_class_aclcheck(relation, role, ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" may not read \"%s\"", GetUserNameFromId(role, false),
					   sql_relation_label(relation)),
				errhint("%s", hint));
}

/*
 * The new view repeats the definitions below it, with its own owner's rights. So that the owners of
 * those gain nothing by that, they must be able to read the spans, and must name no other table.
 */
static void
check_rights(const Level *child)
{
	const char *hint = "A roll-up takes SELECT on its child and on the recording's spans.";

	require_select(child->view, GetUserId(), hint);
	require_select(child->spans->table, GetUserId(), hint);
	for (const Level *level = child; level != NULL; level = level->child)
	{
		require_select(level->spans->table, level->owner, hint);
		if (level->child != NULL && level->owner != GetUserId() &&
			(level->rule->has_subquery || level->projection->has_subquery ||
			 (level->key_formula != NULL && level->key_formula->has_subquery)))
			ereport(
				ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only the owner of roll-up \"%s\" can build on it",
					   sql_relation_label(level->view)),
				errdetail(
					"Its rule, key or segments have a subquery, which would run with your rights."),
				errhint("Use SET ROLE %s.",
						quote_identifier(GetUserNameFromId(level->owner, false))));
	}
}

static bool
has_same_definition(Oid view, const Level *wanted)
{
	Level *level = level_try_read(view);

	if (level == NULL || level->child == NULL || level->child->view != wanted->child->view)
		return false;
	level_read_formulas(level);
	return strcmp(sql_join(sql_columns(NULL, level->spans_key)),
				  sql_join(sql_columns(NULL, wanted->spans_key))) == 0 &&
		   strcmp(sql_join(sql_columns(NULL, level->segments)),
				  sql_join(sql_quoted(wanted->projection->names))) == 0 &&
		   waits_length(level, level->open_after) == waits_length(wanted, wanted->open_after) &&
		   waits_length(level, level->close_after) == waits_length(wanted, wanted->close_after) &&
		   formula_equal(level->key_formula, wanted->key_formula) &&
		   formula_equal(level->rule, wanted->rule) &&
		   formula_equal(level->projection, wanted->projection);
}

/* Is an element of the key meant as a parent's name, be there such a parent or not? */
static bool
is_name(const char *item, List *parents)
{
	if (column_named(parents, item) != NULL)
		return true;
	for (const char *c = item; *c != '\0'; c++)
	{
		if (!isalnum((unsigned char) *c) && !IS_HIGHBIT_SET(*c) && *c != '_')
			return false;
	}
	return true;
}

static void
read_key(Level *level, ArrayType *given)
{
	const char *among = "the recording's parents";
	List *parents = level->spans->parents;
	List *items = sql_array_strings(given, "key");
	bool has_expression = false;
	ListCell *lc;

	foreach(lc, items)
	{
		if (is_name(lfirst(lc), parents))
			(void) column_pick(parents, lfirst(lc), "key", among);
		else
			has_expression = true;
	}
	if (has_expression)
	{
		level->key_text = items;
		level->key_inputs = parents;
		level->key_formula = formula_key(items, parents, &level->spans_key);
	}
	else
		level->spans_key = level->key_inputs = columns_pick(parents, given, "key", among);
	formula_check_key(level->spans_key);
}

Datum
windowing_create_rollup(PG_FUNCTION_ARGS)
{
	Level level = {0};
	ViewName name;
	List *names;
	Oid existing;
	bool has_alerts;

	PreventCommandIfReadOnly("create_rollup()");
	version_require_current();
	sql_require_argument(fcinfo, ARG_NAME, "name");
	sql_require_argument(fcinfo, ARG_CHILD, "child");
	sql_require_argument(fcinfo, ARG_KEY, "key");
	sql_require_argument(fcinfo, ARG_RULE, "rule");
	name = view_name(PG_GETARG_TEXT_PP(ARG_NAME));

	level.child = level_read(PG_GETARG_OID(ARG_CHILD));
	level_read_formulas(level.child);
	check_rights(level.child);

	level.height = level.child->height + 1;
	level.spans = level.child->spans;
	read_key(&level, PG_GETARG_ARRAYTYPE_P(ARG_KEY));
	level.rule_text = text_to_cstring(PG_GETARG_TEXT_PP(ARG_RULE));
	level.rule = formula_rule(level.rule_text, level.spans_key);
	level.segments_text = PG_ARGISNULL(ARG_SEGMENTS)
							  ? columns_names(level.child->segments)
							  : sql_array_strings(PG_GETARG_ARRAYTYPE_P(ARG_SEGMENTS), "segments");
	level.projection = formula_projection(level.segments_text, level.child->segments);
	if (!PG_ARGISNULL(ARG_OPEN_AFTER))
		level.open_after = waits_argument(fcinfo->args[ARG_OPEN_AFTER], "open_after");
	if (!PG_ARGISNULL(ARG_CLOSE_AFTER))
		level.close_after = waits_argument(fcinfo->args[ARG_CLOSE_AFTER], "close_after");
	waits_find_unit(&level);
	has_alerts = !PG_ARGISNULL(ARG_ALERTS) && PG_GETARG_BOOL(ARG_ALERTS);

	names = columns_names(list_concat_copy(level.spans_key, level.child->partition));
	names = list_concat(names, level.projection->names);
	columns_check_names(names);

	existing = get_relname_relid(name.name, name.namespace);
	if (!OidIsValid(existing) || PG_ARGISNULL(ARG_IF_NOT_EXISTS) ||
		!PG_GETARG_BOOL(ARG_IF_NOT_EXISTS))
	{
		Oid view = view_create(&name, &level, names);

		level_alerts.keep(view, has_alerts);
		PG_RETURN_OID(view);
	}

	if (!has_same_definition(existing, &level) ||
		OidIsValid(level_alerts.describe(existing, NULL)) != has_alerts)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("\"%s\" already exists with another definition", name.name),
				errhint("Drop it first, or choose another name."));
	ereport(NOTICE, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("roll-up \"%s\" already exists, skipping", name.name));
	PG_RETURN_OID(existing);
}

/* drop_rollup(name, if_exists, cascade) */
Datum
windowing_drop_rollup(PG_FUNCTION_ARGS)
{
	bool if_exists = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);
	bool cascade = !PG_ARGISNULL(2) && PG_GETARG_BOOL(2);
	RangeVar *name;
	Level *level;
	Oid view;

	PreventCommandIfReadOnly("drop_rollup()");
	sql_require_argument(fcinfo, 0, "name");
	name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
	view = RangeVarGetRelidExtended(name, AccessExclusiveLock, if_exists ? RVR_MISSING_OK : 0,
									RangeVarCallbackOwnsRelation, NULL);
	if (!OidIsValid(view))
	{
		ereport(NOTICE, errmsg("roll-up \"%s\" does not exist, skipping", name->relname));
		PG_RETURN_VOID();
	}

	level = level_read(view);
	if (level->child == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a recording, not a roll-up", name->relname),
				errhint("Use DROP VIEW or windowing.drop_stream() to remove a recording."));

	if (!cascade)
		recording_drop_function(view);
	sql_execute(psprintf("DROP VIEW %s%s", level->name, cascade ? " CASCADE" : ""));
	PG_RETURN_VOID();
}
