/*
 * optional.c
 *		Decides whether our node may run a query that groups by tumble, hop or cumulate.
 *
 * These windows are ordinary functions, so PostgreSQL's own plans give the right answer, and our
 * node is only faster. It therefore stands aside for anything unusual.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/guc.h"

#include "query/bounds.h"
#include "query/equality.h"
#include "query/optional.h"

static bool enable_node = true;

/* Only PostgreSQL's Agg node can compute GROUPING(). */
static bool
has_grouping_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, GroupingFunc) || expression_tree_walker(node, has_grouping_function, context);
}

bool
optional_node_is_allowed(Query *query)
{
	Node *results = (Node *) list_make2(query->targetList, query->havingQual);

	return (enable_node || bounds_need_engine(results, NULL)) && query->groupingSets == NIL &&
		   equality_is_usual(query) && !has_grouping_function(results, NULL);
}

void
optional_init(void)
{
	DefineCustomBoolVariable("windowing.enable_node",
							 "Enables the windowing node for tumble, hop and cumulate.",
							 "Windows that depend on other rows use it whatever this says.",
							 &enable_node, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
}
