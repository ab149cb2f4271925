/*
 * explain.c
 *		Shows a node's window and keys in EXPLAIN, much as the user wrote them.
 */
#include "postgres.h"

#include "utils/ruleutils.h"

#include "query/explain.h"
#include "query/swap.h"

/* Entries that the plan does not read have no name. How many there are differs by version. */
static bool
shows_several_relations(const ExplainState *explain)
{
	int count = 0;
	ListCell *lc;

	foreach(lc, explain->rtable_names)
		count += lfirst(lc) != NULL;
	return count > 1;
}

void
explain_grouping(CustomScan *plan, const char *kind, int nkeys, List *ancestors,
				 ExplainState *explain)
{
	List *context = set_deparse_context_plan(explain->deparse_cxt, &plan->scan.plan, ancestors);
	bool qualify = explain->verbose || shows_several_relations(explain);
	Expr *item = linitial_node(TargetEntry, plan->custom_scan_tlist)->expr;
	List *arguments = list_copy(castNode(FuncExpr, item)->args);
	List *keys = NIL;
	StringInfoData window;
	WindowCall call;
	ListCell *lc;

	if (swap_read_stand_in(item, &call))
		arguments = call.arguments;
	while (IsA(llast(arguments), Const) && llast_node(Const, arguments)->constisnull &&
		   list_length(arguments) > 1)
		arguments = list_delete_last(arguments);

	initStringInfo(&window);
	appendStringInfo(&window, "%s(", kind);
	foreach(lc, arguments)
		appendStringInfo(&window, "%s%s", foreach_current_index(lc) > 0 ? ", " : "",
						 deparse_expression(lfirst(lc), context, qualify, false));
	appendStringInfoChar(&window, ')');
	ExplainPropertyText("Window", window.data, explain);

	for (int i = 0; i < nkeys; i++)
	{
		TargetEntry *key = list_nth(plan->custom_scan_tlist, ENGINE_FIRST_KEY + i);

		keys = lappend(keys, deparse_expression((Node *) key->expr, context, qualify, false));
	}
	if (keys != NIL)
		ExplainPropertyList("Keys", keys, explain);
}
