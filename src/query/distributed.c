/*
 * distributed.c
 *		Shapes a windowed query on Citus tables so that Citus plans it rightly.
 *
 * Citus groups the outermost query in two steps, on each shard and again on the coordinator, and writes
 * the shards' SQL from a tree that the planner has already changed. Neither will do for a window that
 * needs our node. A subquery fares better: Citus sends it to the shards as it was written, if each group
 * lies in one shard, and else hands it to the planner by itself.
 *
 * So the grouping is first moved into a subquery, which is marked. If that comes back to the planner,
 * its FROM and WHERE go into a subquery with an OFFSET, whose rows Citus collects on the coordinator.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "query/distributed.h"
#include "support/managed.h"
#include "support/nest.h"

/* The mark. PostgreSQL gives no query this source, and copies keep it. */
#define OFFERED_TO_SHARDS QSRC_PARSER

static planner_hook_type previous_hook;
static int plans_begun; /* and not yet ended */

static bool
is_distributed(Query *query)
{
	return OidIsValid(managed_find_citus_table(query));
}

static List *
groups_of(Query *query)
{
	return (List *) compat_ungroup(query,
								   get_sortgrouplist_exprs(query->groupClause, query->targetList));
}

static bool
has_engine_aggregate(const Query *query)
{
	Node *results = (Node *) list_make2(query->targetList, query->havingQual);

	return line_is_called_in(results, NULL) || bounds_need_engine(results, NULL);
}

/* The kind of a window in GROUP BY that only our node can compute, or NULL. */
static const WindowKind *
find_window(Query *query, FuncExpr **item)
{
	ListCell *lc;

	foreach(lc, query->groupingSets == NIL ? groups_of(query) : NIL)
	{
		const WindowKind *kind;

		*item = lfirst(lc);
		kind = IsA(*item, FuncExpr) ? window_kind_of((*item)->funcid) : NULL;
		if (kind != NULL &&
			(kind->query_mode == QUERY_ENGINE || (kind->on_grid && has_engine_aggregate(query))))
			return kind;
	}
	return NULL;
}

/* Could Citus take this for the column by which a table is distributed? */
static bool
may_choose_shard(Query *query, Node *expression)
{
	Var *column = (Var *) strip_implicit_coercions(expression);
	RangeTblEntry *entry;

	if (column != NULL && IsA(column, FieldSelect))
		column = (Var *) ((FieldSelect *) column)->arg;
	if (column == NULL || !IsA(column, Var) || column->varlevelsup > 0 || column->varattno <= 0)
		return false;

	entry = rt_fetch(column->varno, query->rtable);
	if (entry->rtekind == RTE_RELATION)
		return managed_distribution_column(entry->relid) == column->varattno;
	if (entry->rtekind == RTE_JOIN)
		return may_choose_shard(query, list_nth(entry->joinaliasvars, column->varattno - 1));
	if (entry->rtekind == RTE_SUBQUERY)
	{
		Query *subquery = entry->subquery;
		Expr *source = get_tle_by_resno(subquery->targetList, column->varattno)->expr;

		return may_choose_shard(subquery, compat_ungroup(subquery, (Node *) source));
	}
	return entry->rtekind == RTE_CTE;
}

/* A state in GROUP BY looks like a key to Citus, but the rows of other states end its windows. */
static bool
has_state_for_key(Query *query, const WindowKind *kind, const FuncExpr *item)
{
	List *groups = groups_of(query);
	ListCell *lc;

	if (kind->row_arguments != ROW_ARGUMENTS_STATES)
		return false;
	for_each_from(lc, spec_expand_arguments(item), kind->time_argument + 1)
	{
		if (list_member(groups, lfirst(lc)) && may_choose_shard(query, lfirst(lc)))
			return true;
	}
	return false;
}

static Aggref *
carry(const void *kind, Expr *column)
{
	return spec_carry(kind, column);
}

static void
collect_rows(Query *query, const WindowKind *kind)
{
	nest_rows(query, carry, kind)->limitOffset =
		(Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, true);
}

/* "top" is the statement. Its subqueries are shaped first. */
static bool
shape(Node *node, Query *top)
{
	Query *query = (Query *) node;
	const WindowKind *kind;
	FuncExpr *item;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, shape, top);

	(void) query_tree_walker(query, shape, top, 0);
	kind = find_window(query, &item);

	/* Its rows may come from the WITH list of a query further out. */
	if (kind == NULL || !is_distributed(top))
		return false;
	if (has_state_for_key(query, kind, item) ||
		(query == top && query->querySource == OFFERED_TO_SHARDS))
		collect_rows(query, kind);
	else if (query == top)
		nest_groups(query)->querySource = OFFERED_TO_SHARDS;
	return false;
}

static PlannedStmt *
plan(Query *query, const char *text, int options, ParamListInfo parameters)
{
	PlannedStmt *planned;

	(void) shape((Node *) query, query);
	plans_begun++;
	PG_TRY();
	{
		planned = previous_hook(query, text, options, parameters);
	}
	PG_FINALLY();
	{
		plans_begun--;
	}
	PG_END_TRY();
	return planned;
}

/* As a set-returning function, hop or cumulate can be grouped in Citus's two steps. */
bool
distributed_leaves_set(Query *query)
{
	return is_distributed(query) && !has_engine_aggregate(query);
}

/* Refuses the one query that loads the library, since Citus has by then begun to plan it. */
void
distributed_require_shaped(Query *query, const WindowKind *kind)
{
	if (plans_begun == 0 && is_distributed(query))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s() on a Citus table needs the library to be loaded beforehand", kind->name),
			errhint("Add windowing to shared_preload_libraries, after citus. In this session, "
					"run the query again."));
}

/* Citus insists on being loaded first, so our hook comes before its own. */
void
distributed_init(void)
{
	if (planner_hook == NULL || !managed_has_citus())
		return;
	previous_hook = planner_hook;
	planner_hook = plan;
}
