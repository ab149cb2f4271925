/*
 * policies.c
 *		Makes the views of a stream obey the row security policies of its result table.
 *
 * The server offers two kinds of view, and neither will do. An ordinary one reads the table as the
 * view's owner, to whom no policy applies. One with security_invoker applies the policies, but
 * needs SELECT on the table too, even of a role that reads it through another role's view.
 *
 * So ours are ordinary views, and the planner is given the policies of the role that reads them:
 * the current user, or the owner of a view on top. It then treats them as it does any policy.
 *
 * The library need not be preloaded. Each of these views calls a function that makes the planner
 * load it while it simplifies expressions, which is before it looks at any of the view's tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/subselect.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/inspect/policies.h"
#include "support/depend.h"

static get_relation_info_hook_type previous_hook;
static ResultViewTest is_registered_view;

/*
 * The conditions that a table's policies put on a role's SELECT, rewritten, for the range table
 * entry with this index. InvalidOid stands for the current user.
 */
List *
policies_conditions(Oid table, Index index, Oid reader)
{
	ParseState *parser = make_parsestate(NULL);
	Relation relation = table_open(table, AccessShareLock);
	RangeTblEntry *entry =
		addRangeTableEntryForRelation(parser, relation, AccessShareLock, NULL, false, true)->p_rte;
	RangeTblRef *reference = makeNode(RangeTblRef);
	Query *query = makeNode(Query);
	List *conditions;

	table_close(relation, NoLock);
	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	compat_take_range_table(query, parser);
	compat_check_as_user(query, entry, reader);

	query = linitial(QueryRewrite(query));
	conditions = linitial_node(RangeTblEntry, query->rtable)->securityQuals;
	ChangeVarNodes((Node *) conditions, 1, (int) index, 0);
	return conditions;
}

/* Is it the live view, or a recording's or a roll-up's view on the result? */
bool
policies_is_view_of(const Stream *stream, Oid view)
{
	return view == stream->parts[PART_LIVE] ||
		   (is_registered_view != NULL && is_registered_view(view, stream->parts[PART_RESULT]));
}

/*
 * The roles that read those of a stream's views which belong to "owner", in this query or one
 * around it. The planner has merged range tables by now, so there is no telling which of several
 * views a scan of the table has come from.
 */
static List *
find_readers(const PlannerInfo *root, const Stream *stream, Oid owner)
{
	List *readers = NIL;

	for (; root != NULL; root = root->parent_root)
	{
		ListCell *lc;

		foreach(lc, root->parse->rtable)
		{
			RangeTblEntry *entry = lfirst(lc);
			Oid reader;

			if (entry->relkind != RELKIND_VIEW || !compat_entry_is_checked(entry) ||
				relation_owner(entry->relid) != owner || !policies_is_view_of(stream, entry->relid))
				continue;
			reader = compat_checked_user(root->parse, entry);
			readers = list_append_unique_oid(readers, OidIsValid(reader) ? reader : GetUserId());
		}
	}
	return readers;
}

/* The planner has already simplified the query's own conditions and planned their subqueries. */
static void
add_conditions(PlannerInfo *root, RangeTblEntry *entry, List *conditions)
{
	ListCell *lc;

	foreach(lc, conditions)
	{
		Expr *condition =
			canonicalize_qual((Expr *) eval_const_expressions(root, lfirst(lc)), false);

		condition = (Expr *) SS_process_sublinks(root, (Node *) condition, true);
		entry->securityQuals = lappend(entry->securityQuals, make_ands_implicit(condition));
	}
	root->qual_security_level =
		Max(root->qual_security_level, (Index) list_length(entry->securityQuals));

	/* The query was found safe for parallel workers without these conditions. */
	root->glob->maxParallelHazard = PROPARALLEL_UNSAFE;
	root->glob->parallelModeOK = false;
}

/* Runs before the query's conditions are sorted out among its tables. */
static void
apply_policies(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel)
{
	RangeTblEntry *entry = planner_rt_fetch(rel->relid, root);
	const Stream *stream;
	List *readers;
	ListCell *lc;

	if (previous_hook != NULL)
		previous_hook(root, table, is_parent, rel);

	/* Only a view makes a table be read as another role than the current user. */
	if (!OidIsValid(rel->userid) || rel->reloptkind != RELOPT_BASEREL ||
		check_enable_rls(table, rel->userid, true) == RLS_NONE || !catalog_exists() ||
		(stream = catalog_read_definition(table, NULL)) == NULL)
		return;

	check_stack_depth();
	root->glob->dependsOnRole = true;
	readers = find_readers(root, stream, rel->userid);
	foreach(lc, readers)
	{
		Oid reader = lfirst_oid(lc);

		if (check_enable_rls(table, reader, false) != RLS_ENABLED)
			continue;
		if (list_length(readers) > 1)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a query cannot read the views of stream %s as several roles under row "
						   "security",
						   stream_name(stream)),
					errdetail("It reads them both through another role's view and otherwise."),
					errhint("Put each in a WITH query of its own, AS MATERIALIZED."));
		if (reader != rel->userid)
			add_conditions(root, entry, policies_conditions(table, rel->relid, reader));
	}
}

/* For views other than the live one. Call it when the library is loaded. */
void
policies_register_views(ResultViewTest test)
{
	Assert(is_registered_view == NULL);
	is_registered_view = test;
}

void
policies_init(void)
{
	previous_hook = get_relation_info_hook;
	get_relation_info_hook = apply_policies;
}
