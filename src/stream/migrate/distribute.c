/*
 * distribute.c
 *		Keeps Citus from taking over a table that a stream uses, and a stream from spoiling a shard.
 *
 * That is done by a function call, which no event trigger sees. But Citus gives each of its tables a
 * trigger, and ddl.c has the table checked then. With a source it seldom gets that far: it objects to the
 * stream's triggers, and advises dropping them. So a statement that plainly is such a call is checked first.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "storage/lock.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/migrate/distribute.h"
#include "stream/migrate/retype.h"
#include "support/managed.h"

/* Other sessions may have drawn numbers since this one did. */
#define RECENT_SHARDS 1000

static planner_hook_type previous_hook;

/* One that has the table, or a view on it, as a part. A lookup is known by the view of the query. */
static const Stream *
find_user(Oid table)
{
	List *relations = retype_views_above(table);
	ListCell *lc;

	foreach(lc, catalog_list_all(NULL))
	{
		ListCell *part;

		foreach(part, stream_relations(lfirst(lc)))
		{
			if (list_member_oid(relations, lfirst_oid(part)))
				return lfirst(lc);
		}
	}
	return NULL;
}

void
distribute_check(Oid table)
{
	const Stream *stream = catalog_exists() ? find_user(table) : NULL;

	if (stream != NULL)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("\"%s\" cannot become a Citus table", get_rel_name(table)),
				errdetail("Stream %s uses it, and a stream works within one server.",
						  stream_name(stream)),
				errhint("Drop the stream first. %s", MANAGED_CITUS_HINT));
}

/*
 * To add a local table to its metadata, Citus locks it, draws a shard's number, and renames the table after
 * that. It must be stopped there, as it next drops the views on the table, and so would end the stream.
 */
void
distribute_check_rename(const RenameStmt *statement)
{
	const char *suffix = strrchr(statement->newname, '_');
	const char *old_suffix = strrchr(statement->relation->relname, '_');
	int64 shard;
	int64 last;
	LOCKTAG tag;
	Oid table;
	char *end;

	if (suffix == NULL || !managed_citus_is_installed() ||
		(old_suffix != NULL && strcmp(suffix, old_suffix) == 0))
		return;
	shard = strtoi64(suffix + 1, &end, 10);
	table = RangeVarGetRelid(statement->relation, NoLock, true);
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	if (*end != '\0' || !compat_lock_is_held(&tag, AccessExclusiveLock))
		return;

	last = sql_number("SELECT last_value FROM pg_catalog.pg_dist_shardid_seq", INT8OID, 0);
	if (shard <= last && shard > last - RECENT_SHARDS)
		distribute_check(table);
}

/* Before a stream drops a result, or changes its columns. Citus would not know, and misread a shard. */
void
distribute_protect_shard(Oid table)
{
	if (managed_citus_is_installed() &&
		sql_run("SELECT WHERE pg_catalog.relation_is_a_known_shard('%u')", table) > 0)
		ereport(
			ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg(
				"a stream cannot drop \"%s\" or change its columns, as it is a shard of a Citus table",
				get_rel_name(table)),
			errhint(
				"Drop the streams with keep_results => true, and then alter or drop the distributed table."));
}

/* The table that a call hands to Citus, if it is given as a constant. Else InvalidOid. */
static Oid
table_handed_over(const Node *node)
{
	static const char *const names[] = {"create_distributed_table", "create_reference_table",
										"create_distributed_table_concurrently",
										"citus_add_local_table_to_metadata"};
	const FuncExpr *call = (const FuncExpr *) node;
	const Const *table;

	if (!IsA(call, FuncExpr) || call->args == NIL)
		return InvalidOid;
	table = linitial(call->args);
	if (!IsA(table, Const) || table->consttype != REGCLASSOID || table->constisnull ||
		get_func_namespace(call->funcid) != PG_CATALOG_NAMESPACE)
		return InvalidOid;
	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (strcmp(get_func_name(call->funcid), names[i]) == 0)
			return DatumGetObjectId(table->constvalue);
	}
	return InvalidOid;
}

/* What a statement is sure to compute before all else, or NULL. */
static const Node *
first_expression(const Query *query)
{
	const RangeTblEntry *entry;

	if (query->commandType != CMD_SELECT || query->jointree->quals != NULL ||
		list_length(query->rtable) > 1)
		return NULL;
	if (query->rtable == NIL)
		return query->targetList != NIL
				   ? (Node *) linitial_node(TargetEntry, query->targetList)->expr
				   : NULL;
	entry = linitial(query->rtable);
	return entry->rtekind == RTE_FUNCTION
			   ? linitial_node(RangeTblFunction, entry->functions)->funcexpr
			   : NULL;
}

static PlannedStmt *
plan(Query *query, const char *text, int options, ParamListInfo parameters)
{
	const Node *first = first_expression(query);
	Oid table = first != NULL ? table_handed_over(first) : InvalidOid;

	if (OidIsValid(table))
		distribute_check(table);
	return previous_hook(query, text, options, parameters);
}

void
distribute_init(void)
{
	if (planner_hook == NULL || !managed_has_citus())
		return;
	previous_hook = planner_hook;
	planner_hook = plan;
}
