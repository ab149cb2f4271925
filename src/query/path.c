/*
 * path.c
 *		Plans a windowed GROUP BY as a custom scan over a projection of its input.
 *
 * If swap.c has put a stand-in in GROUP BY, no other plan is right, and ours replaces them all.
 * For tumble, ours is one more path, and competes with the stock ones on cost. Either way, ours
 * may come in a parallel form as well.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"

#include "compat.h"
#include "query/distributed.h"
#include "query/equality.h"
#include "query/estimate.h"
#include "query/node.h"
#include "query/optional.h"
#include "query/path.h"
#include "query/swap.h"
#include "support/nodes.h"

/* What the engine spends on a key or an aggregate of a row, beside what a hashed Agg does. */
#define ENGINE_COST_FACTOR 0.5

static create_upper_paths_hook_type previous_hook;

/* The parts of a CustomPath's private list. */
enum
{
	PATH_OUTPUTS,
	PATH_HAVING,
	PATH_SETUP,
	PATH_ROLE
};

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
	plan->methods = node_methods(intVal(list_nth(path->custom_private, PATH_ROLE)));
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = "Windowing",
	.PlanCustomPath = make_plan,
};

/*
 * Can we compute the row's time from this input? We can if the window, or its stand-in, is computed
 * by a projection at the top, which ours then replaces. If it is computed below an Append or a
 * Gather, the time's columns are gone, and the node must read the time out of the window's range.
 */
static bool
offers_time(Path *input, const WindowSpec *spec)
{
	List *available;
	ListCell *lc;

	if (!IsA(input, ProjectionPath))
		return false;
	available = ((ProjectionPath *) input)->subpath->pathtarget->exprs;
	foreach(lc, pull_var_clause(linitial(spec->inputs), PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!list_member(available, lfirst(lc)))
			return false;
	}
	return !expression_returns_set(linitial(spec->inputs));
}

/* Puts the projection of the engine's input on a path, and returns what the node must know of it. */
static List *
project_input(PlannerInfo *root, WindowSpec spec, Path **input)
{
	PathTarget *target = create_empty_pathtarget();
	bool time_in_range = !offers_time(*input, &spec);
	List *setup;
	ListCell *lc;

	spec.inputs = list_copy(spec.inputs);
	if (time_in_range)
		linitial(spec.inputs) = spec.call.item;
	setup = node_setup(&spec, time_in_range);
	foreach(lc, spec.inputs)
		add_column_to_pathtarget(target, lfirst(lc), 0);
	*input = (Path *) create_projection_path(root, (*input)->parent, *input,
											 set_pathtarget_cost_width(root, target));
	return setup;
}

/* "private" has the parts from PATH_OUTPUTS on. The caller adds the cost of the output rows. */
static Path *
make_node_path(const WindowSpec *spec, Path *input, RelOptInfo *output, List *private)
{
	CustomPath *path = makeNode(CustomPath);
	Cost per_row = cpu_operator_cost * ENGINE_COST_FACTOR *
				   (1 + list_length(spec->keys) + list_length(spec->aggregates));

	path->path.pathtype = T_CustomScan;
	path->path.parent = output;
	path->path.startup_cost = path->path.total_cost = input->total_cost + input->rows * per_row;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(input);
	path->custom_private = private;
	path->methods = &path_methods;
	return &path->path;
}

static Path *
make_window_path(PlannerInfo *root, const WindowSpec *spec, Path *input, RelOptInfo *output,
				 List *having, List *setup, NodeRole role)
{
	Path *path = make_node_path(spec, input, output,
								list_make4(spec->outputs, having, setup, makeInteger(role)));
	QualCost having_cost;

	cost_qual_eval(&having_cost, having, root);
	path->pathtarget = output->reltarget;
	path->rows = ((Path *) linitial(output->pathlist))->rows;
	path->startup_cost += having_cost.startup + output->reltarget->cost.startup;
	path->total_cost = path->startup_cost +
					   path->rows * (cpu_tuple_cost * ENGINE_COST_FACTOR + having_cost.per_tuple +
									 output->reltarget->cost.per_tuple);
	return path;
}

static Path *
make_serial_path(PlannerInfo *root, const WindowSpec *spec, RelOptInfo *input, RelOptInfo *output,
				 List *having)
{
	Path *rows = input->cheapest_total_path;
	List *setup = project_input(root, *spec, &rows);

	return make_window_path(root, spec, rows, output, having, setup, NODE_WHOLE);
}

/* Returns NULL if the rows cannot be shared out. */
static Path *
make_parallel_path(PlannerInfo *root, const WindowSpec *spec, WindowShape *shape, RelOptInfo *input,
				   RelOptInfo *output, List *having)
{
	Path *rows = linitial(input->partial_pathlist);
	List *setup = project_input(root, *spec, &rows);
	Expr *slice = (Expr *) makeFuncExpr(internal_function("partial_slice"), BYTEAOID, NIL,
										InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	double all_rows = input->cheapest_total_path->rows;
	double gathered;
	Path *partial;

	if (!rows->parallel_safe || !is_parallel_safe(root, (Node *) spec->aggregates))
		return NULL;

	partial = make_node_path(spec, rows, output,
							 list_make4(list_make1(slice), NIL, setup, makeInteger(NODE_PARTIAL)));
	partial->pathtarget = create_pathtarget(root, targets_of(list_make1(slice)));
	partial->parallel_safe = true;
	partial->parallel_workers = rows->parallel_workers;

	/* Every process is likely to meet every slice. */
	partial->rows = clamp_row_est(Min(estimate_slices(root, spec, shape, all_rows), rows->rows));
	gathered = clamp_row_est(partial->rows * all_rows / Max(rows->rows, 1));
	return make_window_path(
		root, spec,
		(Path *) create_gather_path(root, output, partial, partial->pathtarget, NULL, &gathered),
		output, having, setup, NODE_FINAL);
}

static bool
reads_foreign_table(const Query *query)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(lc);

		if (entry->rtekind == RTE_RELATION && entry->relkind == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return false;
}

/* Finds a plain window function that the engine could compute faster. */
static bool
find_optional_window(Query *query, List *groups, WindowCall *call)
{
	ListCell *lc;

	foreach(lc, groups)
	{
		FuncExpr *item = lfirst(lc);
		const WindowKind *kind = IsA(item, FuncExpr) ? window_kind_of(item->funcid) : NULL;

		if (kind == NULL || kind->query_mode != QUERY_SCALAR)
			continue;
		*call = spec_read_call(kind, (Expr *) item, item->args);

		/* A foreign server may do the grouping itself, and our path must not displace that plan. */
		if (spec_settings_are_fixed(call))
			return !reads_foreign_table(query) && optional_node_is_allowed(query);
	}
	return false;
}

static bool
can_combine_all(const WindowSpec *spec)
{
	ListCell *lc;

	foreach(lc, spec->aggregates)
	{
		if (!accum_can_combine(lfirst(lc)))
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
	WindowShape *shape;
	Path *serial;
	Path *parallel = NULL;
	ListCell *lc;

	foreach(lc, groups)
		required = required || swap_read_stand_in(lfirst(lc), &call);
	if (!required && !find_optional_window(root->parse, groups, &call))
		return;

	/* Bad constant sizes are refused even if there turn out to be no rows. */
	shape = spec_define(&call);

	if (required)
		swap_unify(&call, (Node *) root->parse->jointree,
				   (Node *) list_make3(root->processed_tlist, output->reltarget->exprs, having));
	having = swap_release_conditions(having, root->processed_tlist, &call, &groups);
	spec = spec_create(call, list_difference(groups, list_make1(call.item)),
					   (Node *) list_make2(output->reltarget->exprs, having));
	spec->key_orders =
		equality_key_orders(spec->keys, root->parse->groupClause, root->processed_tlist);
	if (!required && !can_combine_all(spec))
		return;

	serial = make_serial_path(root, spec, input, output, having);
	if (shape != NULL && shape->kind->slice_width != NULL && input->partial_pathlist != NIL &&
		can_combine_all(spec))
		parallel = make_parallel_path(root, spec, shape, input, output, having);

	if (required)
		output->pathlist = output->partial_pathlist = NIL;
	add_path(output, serial);
	if (parallel != NULL)
		add_path(output, parallel);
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
	optional_init();
	distributed_init();
	node_init();
	previous_hook = create_upper_paths_hook;
	create_upper_paths_hook = upper_paths;
}
