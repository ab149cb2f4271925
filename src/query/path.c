/*
 * path.c
 *		Plans a windowed GROUP BY as a custom scan over a projection of its input.
 *
 * If swap.c has put a stand-in in GROUP BY, no other plan is right, and ours replaces them all.
 * For tumble, ours is one more path, and competes with the stock ones on cost.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "utils/guc.h"

#include "compat.h"
#include "query/node.h"
#include "query/path.h"
#include "query/swap.h"
#include "support/nodes.h"

/* What the engine spends on a key or an aggregate of a row, beside what a hashed Agg does. */
#define ENGINE_COST_FACTOR 0.5

bool path_enable_node = true;

static create_upper_paths_hook_type previous_hook;

/* The parts of a CustomPath's private list. */
enum
{
	PATH_OUTPUTS,
	PATH_HAVING,
	PATH_SETUP
};

static bool
is_grouping_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, GroupingFunc) || expression_tree_walker(node, is_grouping_function, context);
}

/* Only the stock Agg node can compute GROUPING(). */
bool
path_uses_grouping_function(Query *query)
{
	return is_grouping_function((Node *) list_make2(query->targetList, query->havingQual), NULL);
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *relation, CustomPath *path, List *targetlist,
		  List *clauses, List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targetlist;
	plan->scan.plan.qual = list_nth(path->custom_private, PATH_HAVING);
	plan->flags = path->flags;
	plan->custom_plans = children;
	plan->custom_scan_tlist = targets_of(copyObject(list_nth(path->custom_private, PATH_OUTPUTS)));
	plan->custom_private = list_nth(path->custom_private, PATH_SETUP);
	plan->methods = &node_scan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = "Windowing",
	.PlanCustomPath = make_plan,
};

/*
 * Can the time itself be had from this input? Often the window, or its stand-in, is computed by a
 * projection on top, which ours then replaces. Under an Append or a Gather, it is too late.
 */
static bool
offers_time(Path *input, const WindowSpec *spec)
{
	List *available;
	ListCell *cell;

	if (!IsA(input, ProjectionPath))
		return false;
	available = ((ProjectionPath *) input)->subpath->pathtarget->exprs;
	foreach(cell, pull_var_clause(linitial(spec->inputs), PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!list_member(available, lfirst(cell)))
			return false;
	}
	return !expression_returns_set(linitial(spec->inputs));
}

static Path *
make_path(PlannerInfo *root, WindowSpec *spec, Path *input, RelOptInfo *output, List *having)
{
	CustomPath *path = makeNode(CustomPath);
	PathTarget *target = create_empty_pathtarget();
	bool time_in_range = !offers_time(input, spec);
	List *setup;
	QualCost having_cost;
	Cost per_row;
	ListCell *cell;

	if (time_in_range)
		linitial(spec->inputs) = spec->call.item;
	setup = node_setup(spec, time_in_range);
	foreach(cell, spec->inputs)
		add_column_to_pathtarget(target, lfirst(cell), 0);
	input = (Path *) create_projection_path(root, input->parent, input,
											set_pathtarget_cost_width(root, target));

	path->path.pathtype = T_CustomScan;
	path->path.parent = output;
	path->path.pathtarget = output->reltarget;
	path->path.rows = ((Path *) linitial(output->pathlist))->rows;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(input);
	path->custom_private = list_make3(spec->outputs, having, setup);
	path->methods = &path_methods;

	cost_qual_eval(&having_cost, having, root);
	per_row = cpu_operator_cost * ENGINE_COST_FACTOR *
			  (1 + list_length(spec->keys) + list_length(spec->aggregates));
	path->path.startup_cost = input->total_cost + input->rows * per_row + having_cost.startup +
							  output->reltarget->cost.startup;
	path->path.total_cost =
		path->path.startup_cost +
		path->path.rows * (cpu_tuple_cost * ENGINE_COST_FACTOR + having_cost.per_tuple +
						   output->reltarget->cost.per_tuple);
	return &path->path;
}

static bool
reads_foreign_table(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return false;
}

/* Finds a plain window function that the engine could compute faster. */
static bool
find_optional_window(Query *query, List *groups, WindowCall *call)
{
	ListCell *cell;

	if (!path_enable_node || query->groupingSets != NIL)
		return false;

	foreach(cell, groups)
	{
		FuncExpr *item = lfirst(cell);
		const WindowKind *kind = IsA(item, FuncExpr) ? window_kind_of(item->funcid) : NULL;

		if (kind == NULL || kind->query_mode != QUERY_SCALAR)
			continue;
		*call = spec_read_call(kind, (Expr *) item, item->args);

		/* Shards may do the grouping themselves, which no estimate of ours should outbid. */
		if (spec_settings_are_fixed(call))
			return !reads_foreign_table(query) && !path_uses_grouping_function(query);
	}
	return false;
}

static bool
can_combine_all(const WindowSpec *spec)
{
	ListCell *cell;

	foreach(cell, spec->aggregates)
	{
		if (!accum_can_combine(lfirst(cell)))
			return false;
	}
	return true;
}

static void
plan_grouping(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output, List *having)
{
	List *groups = get_sortgrouplist_exprs(root->parse->groupClause, root->processed_tlist);
	bool required = false;
	WindowCall call;
	WindowSpec *spec;
	Path *path;
	ListCell *cell;

	foreach(cell, groups)
		required = required || swap_read_stand_in(lfirst(cell), &call);
	if (!required && !find_optional_window(root->parse, groups, &call))
		return;

	/* Bad constant sizes are refused even if there turn out to be no rows. */
	(void) spec_define(&call);

	if (required)
		swap_unify(&call, (Node *) root->parse->jointree,
				   (Node *) list_make3(root->processed_tlist, output->reltarget->exprs, having));
	having = swap_release_conditions(having, root->processed_tlist, &call, &groups);
	spec = spec_create(call, list_difference(groups, list_make1(call.item)),
					   (Node *) list_make2(output->reltarget->exprs, having));
	if (!required && !can_combine_all(spec))
		return;

	path = make_path(root, spec, input->cheapest_total_path, output, having);
	if (required)
		output->pathlist = output->partial_pathlist = NIL;
	add_path(output, path);
}

static void
upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
			void *extra)
{
	if (previous_hook != NULL)
		previous_hook(root, stage, input, output, extra);
	if (stage == UPPERREL_GROUP_AGG && root->parse->groupClause != NIL &&
		output->reloptkind == RELOPT_UPPER_REL)
		plan_grouping(root, input, output, (List *) ((GroupPathExtraData *) extra)->havingQual);
}

void
path_init(void)
{
	DefineCustomBoolVariable("windowing.enable_node",
							 "Enables the windowing node for tumble, hop and cumulate.",
							 "Windows that depend on other rows use it whatever this says.",
							 &path_enable_node, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);

	RegisterCustomScanMethods(&node_scan_methods);
	previous_hook = create_upper_paths_hook;
	create_upper_paths_hook = upper_paths;
}
