/*
 * distribute.c
 *		Keeps Citus from taking over or moving a table that a stream uses, and a stream from spoiling a shard.
 *
 * A table is taken over by a function call, which no event trigger sees. But Citus gives each of its tables a
 * trigger, and ddl.c has the table checked then. With a source it seldom gets that far: it objects to the
 * stream's triggers, and advises dropping them. So a statement that plainly is such a call is checked first.
 *
 * A shard is moved or split by copying its rows, and its stream would stay behind. Only the node that has the
 * shard knows of the stream, so it refuses the commands with which Citus has it send those rows.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "storage/lock.h"
#include "utils/guc.h"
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

/* The number that ends a name, as a shard's does, or 0. */
static int64
shard_number(const char *name)
{
	const char *suffix = name != NULL ? strrchr(name, '_') : NULL;
	char *end;
	int64 number = suffix != NULL ? strtoi64(suffix + 1, &end, 10) : 0;

	return number > 0 && *end == '\0' ? number : 0;
}

/*
 * To add a local table to its metadata, Citus locks it, draws a shard's number, and renames the table after
 * that. It must be stopped there, as it next drops the views on the table, and so would end the stream.
 */
void
distribute_check_rename(const RenameStmt *statement)
{
	int64 shard = shard_number(statement->newname);
	int64 last;
	LOCKTAG tag;
	Oid table;

	if (shard == 0 || shard == shard_number(statement->relation->relname) ||
		!managed_citus_is_installed())
		return;
	table = RangeVarGetRelid(statement->relation, NoLock, true);
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	if (!compat_lock_is_held(&tag, AccessExclusiveLock))
		return;

	last = sql_number("SELECT last_value FROM pg_catalog.pg_dist_shardid_seq", INT8OID, 0);
	if (shard <= last && shard > last - RECENT_SHARDS)
		distribute_check(table);
}

static void
refuse_move(const Stream *stream, Oid table)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("shard \"%s\" cannot be moved or dropped while stream %s runs on it",
				   get_rel_name(table), stream_name(stream)),
			errdetail("A stream does not follow its rows to another shard."),
			errhint("Stop the streams first, as under \"Moving shards\" in docs/citus.md."));
}

static bool
starts_with(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* A reference table's shard is only ever copied, and stays where it is. */
static bool
is_movable_shard(int64 shard)
{
	return shard != 0 && managed_citus_is_installed() &&
		   sql_run("SELECT FROM pg_catalog.pg_dist_shard JOIN pg_catalog.pg_dist_partition "
				   "USING (logicalrelid) WHERE repmodel <> 't' AND shardid = " INT64_FORMAT,
				   shard) > 0;
}

/* Refuses if a stream follows the shard or writes to it. Its sources' partitions count too if asked. */
static void
check_shard(int64 shard, bool partitions_too)
{
	ListCell *lc;

	foreach(lc, catalog_exists() && shard != 0 ? catalog_list_all(NULL) : NIL)
	{
		const Stream *stream = lfirst(lc);
		ListCell *part;

		foreach(part, lappend_oid(stream_source_tables(stream), stream->parts[PART_RESULT]))
		{
			ListCell *table;

			foreach(table, partitions_too ? find_all_inheritors(lfirst_oid(part), NoLock, NULL)
										  : list_make1_oid(lfirst_oid(part)))
			{
				if (shard_number(get_rel_name(lfirst_oid(table))) == shard)
					refuse_move(stream, lfirst_oid(table));
			}
		}
	}
}

static void
check_move(int64 shard)
{
	if (is_movable_shard(shard))
		check_shard(shard, true);
}

/* A move or a split that lets writers go on. */
void
distribute_check_publication(const CreatePublicationStmt *statement)
{
	ListCell *lc;

	foreach(lc, starts_with(statement->pubname, "citus_shard_") ? statement->pubobjects : NIL)
	{
		const PublicationTable *table = lfirst_node(PublicationObjSpec, lc)->pubtable;

		if (table != NULL)
			check_move(shard_number(table->relation->relname));
	}
}

/*
 * Citus always drops a shard with CASCADE, also when alter_distributed_table() or its like only replaces it. A
 * worker has by then forgotten its shards, but can tell that the command is Citus's.
 */
void
distribute_check_drop(const DropStmt *statement)
{
	ListCell *lc;

	foreach(lc, managed_citus_is_installed() ? statement->objects : NIL)
	{
		int64 shard = shard_number(strVal(llast(lfirst_node(List, lc))));

		if (starts_with(application_name, "citus_internal") || is_movable_shard(shard))
			check_shard(shard, false);
	}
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

static bool
hands_table_over(const char *function)
{
	static const char *const names[] = {"create_distributed_table", "create_reference_table",
										"create_distributed_table_concurrently",
										"citus_add_local_table_to_metadata"};

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (strcmp(function, names[i]) == 0)
			return true;
	}
	return false;
}

/* If it is one of Citus's, and names a table or a shard by a constant. */
static void
check_call(const FuncExpr *call)
{
	const Const *first;
	const char *name;

	if (call->args == NIL || call->funcid < FirstNormalObjectId ||
		get_func_namespace(call->funcid) != PG_CATALOG_NAMESPACE)
		return;
	first = (Const *) strip_implicit_coercions(linitial(call->args));
	if (!IsA(first, Const) || first->constisnull)
		return;
	name = get_func_name(call->funcid);
	if (first->consttype == REGCLASSOID && hands_table_over(name))
		distribute_check(DatumGetObjectId(first->constvalue));
	else if (first->consttype == REGCLASSOID && strcmp(name, "worker_copy_table_to_node") == 0)
		check_move(shard_number(get_rel_name(DatumGetObjectId(first->constvalue))));
	else if (first->consttype == INT4OID && strcmp(name, "worker_split_copy") == 0)
		check_move(DatumGetInt32(first->constvalue));
	else if (first->consttype == INT8OID && strcmp(name, "worker_split_copy") == 0)
		check_move(DatumGetInt64(first->constvalue));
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

	if (first != NULL && IsA(first, FuncExpr))
		check_call((const FuncExpr *) first);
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
