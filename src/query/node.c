/*
 * node.c
 *		Executes a windowed GROUP BY: all input rows into a store, then a window at a time out.
 *
 * The node's scan tuple is the engine's output row. The executor's own scan code applies HAVING
 * and the select list to it.
 *
 * In a parallel plan, a partial node in each process fills a store and gives its cells, and a final
 * node above the Gather takes those in place of rows.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/exchange.h"
#include "engine/row_sort.h"
#include "query/explain.h"
#include "query/node.h"
#include "query/pages.h"
#include "query/swap.h"
#include "support/nodes.h"

/* The parts of the plan's private list. */
enum
{
	SETUP_KIND,
	SETUP_NUMBERS,
	SETUP_ARGUMENTS, /* a Const, or a Var for an input column, for each setting; else NULL */
	SETUP_AGGREGATES,
	SETUP_BOUNDS,
	SETUP_KEY_ORDERS,
	SETUP_COLUMNS /* a NULL of each input column's type */
};

enum
{
	NUMBER_OF_KEYS,
	NUMBER_OF_STATES,
	NUMBER_TIME_TYPE,
	NUMBER_TIME_IN_RANGE
};

typedef struct NodeState
{
	CustomScanState base;
	NodeRole role;
	List *setup;
	MemoryContext run_context; /* all that one run over the input needs */
	bool started;
	Engine *engine;
	Store *store;
	RowSort *row_sort;	/* instead of a store */
	Exchange *exchange; /* unless the node is whole */
	CellSource *cells;	/* NULL if there were no rows */
	Sweep *sweep;
	bool in_key;
	StoreUsage usage; /* over the runs that have ended */
} NodeState;

/*
 * What the node must know, as nodes that can be copied with the plan. A setting that is no
 * constant becomes one more input column, and is read from the first row. So parameters need no
 * care here: when one changes, the input is scanned again.
 */
List *
node_setup(WindowSpec *spec, bool time_in_range)
{
	List *arguments = NIL;
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, spec->call.arguments)
	{
		Expr *argument = lfirst(lc);

		if (!spec_is_setting(&spec->call, foreach_current_index(lc)))
			argument = NULL;
		else if (!IsA(argument, Const))
			argument = (Expr *) var_like(INDEX_VAR, spec_input_column(spec, argument), argument);
		arguments = lappend(arguments, argument);
	}

	foreach(lc, spec->inputs)
		columns = lappend(columns, makeNullConst(exprType(lfirst(lc)), exprTypmod(lfirst(lc)),
												 exprCollation(lfirst(lc))));

	return list_concat(
		list_make5(makeString(pstrdup(spec->call.kind->name)),
				   list_make4_int(list_length(spec->keys), list_length(spec->states),
								  (int) exprType((Node *) spec->call.time), time_in_range),
				   arguments, spec->aggregates, spec->bounds),
		list_make2(spec->key_orders, columns));
}

static int
setup_number(const NodeState *node, int which)
{
	return list_nth_int(list_nth(node->setup, SETUP_NUMBERS), which);
}

static PlanState *
input_of(const NodeState *node)
{
	return linitial(node->base.custom_ps);
}

static WindowShape *
define_window(NodeState *node, TupleTableSlot *row)
{
	const WindowKind *kind = window_kind_named(strVal(list_nth(node->setup, SETUP_KIND)));
	List *arguments = list_nth(node->setup, SETUP_ARGUMENTS);
	NullableDatum *values = palloc0(list_length(arguments) * sizeof(NullableDatum));
	ListCell *lc;

	foreach(lc, arguments)
	{
		NullableDatum *value = &values[foreach_current_index(lc)];
		Node *argument = lfirst(lc);

		if (argument == NULL)
			*value = VARYING_ARGUMENT;
		else if (IsA(argument, Const))
			*value =
				argument_fixed(((Const *) argument)->constvalue, ((Const *) argument)->constisnull);
		else
		{
			bool isnull;
			Datum datum = slot_getattr(row, castNode(Var, argument)->varattno, &isnull);

			*value = argument_fixed(datum, isnull);
		}
	}
	return kind->define((Oid) setup_number(node, NUMBER_TIME_TYPE), values, list_length(arguments));
}

/* Returns false if the row has none. */
static inline bool
read_time(const WindowShape *window, bool time_in_range, const TupleTableSlot *row, int64 *time)
{
	if (row->tts_isnull[0])
		return false;
	if (!time_in_range)
		return time_from_datum(window->time_type, row->tts_values[0], time);
	*time = swap_time_of(row->tts_values[0]);
	return true;
}

/* Returns true if the store is full. */
static inline bool
add_row(NodeState *node, bool time_in_range, TupleTableSlot *row)
{
	const WindowShape *window = node->engine->window;
	int64 time = 0;
	bool timeless;

	slot_getallattrs(row);
	timeless = !window->by_arrival && !read_time(window, time_in_range, row, &time);
	if (node->row_sort != NULL)
		return row_sort_add(node->row_sort, time, timeless, row->tts_values, row->tts_isnull);
	Assert(!window->by_arrival);
	return timeless ? store_add_timeless(node->store, row->tts_values, row->tts_isnull)
					: store_add(node->store, time, row->tts_values, row->tts_isnull);
}

static void
spill_input(NodeState *node)
{
	if (node->row_sort != NULL)
		row_sort_spill(node->row_sort);
	else
		store_spill(node->store);
}

static void
add_batch(NodeState *node, InputBatch *batch)
{
	while (batch->next < batch->count)
	{
		if (node->row_sort != NULL ? row_sort_add_batch(node->row_sort, batch)
								   : store_add_batch(node->store, batch))
			spill_input(node);
	}
}

static bool
add_cell(NodeState *node, TupleTableSlot *row)
{
	slot_getallattrs(row);
	return exchange_receive(node->exchange, DatumGetByteaPP(row->tts_values[0]), node->store);
}

/* The aggregates, with constants for the lengths of those that have a line. */
static List *
define_aggregates(NodeState *node, TupleTableSlot *row)
{
	List *aggregates = copyObject((List *) list_nth(node->setup, SETUP_AGGREGATES));
	ListCell *lc;
	ListCell *argument;

	foreach(lc, aggregates)
	{
		for_each_from(argument, line_is_aggregate(lfirst(lc)) ? lfirst_node(Aggref, lc)->args : NIL,
					  1)
		{
			TargetEntry *length = lfirst(argument);
			const Var *column = (Var *) length->expr;
			Const *value;

			if (!IsA(column, Var))
				continue;
			value = makeNullConst(column->vartype, column->vartypmod, column->varcollid);
			value->constvalue = slot_getattr(row, column->varattno, &value->constisnull);
			length->expr = (Expr *) value;
		}
	}
	return aggregates;
}

static Engine *
create_engine(NodeState *node, TupleTableSlot *first_row)
{
	TupleDesc input = ExecTypeFromExprList(list_nth(node->setup, SETUP_COLUMNS));
	Engine *engine = engine_create(
		define_window(node, first_row), input, setup_number(node, NUMBER_OF_KEYS),
		setup_number(node, NUMBER_OF_STATES), define_aggregates(node, first_row), false);
	ListCell *lc;

	foreach(lc, (List *) list_nth(node->setup, SETUP_KEY_ORDERS))
	{
		int key = foreach_current_index(lc);

		if (OidIsValid(lfirst_oid(lc)))
			key_set_order(engine->keys, key, lfirst_oid(lc),
						  TupleDescAttr(input, ENGINE_FIRST_KEY + key)->attcollation);
	}
	return engine;
}

static void
read_input(NodeState *node)
{
	PlanState *input = input_of(node);
	TupleTableSlot *row = ExecProcNode(input);
	bool time_in_range = setup_number(node, NUMBER_TIME_IN_RANGE);
	MemoryContext garbage = node->base.ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	MemoryContext caller;
	PageReader *pages;

	if (TupIsNull(row))
		return;

	caller = MemoryContextSwitchTo(node->run_context);
	node->engine = create_engine(node, row);
	if (node->engine->window->kind->joins_previous != NULL ||
		node->engine->window->kind->continues != NULL)
		node->row_sort = row_sort_create(node->engine, 0);
	else
		node->store = store_create(node->engine, 0);
	if (node->role != NODE_WHOLE)
		node->exchange = exchange_create(node->engine);
	pages = page_reader_create(input, node->engine, time_in_range);
	MemoryContextSwitchTo(caller);

	do
	{
		InputBatch *batch = page_reader_take(pages, row);

		MemoryContextSwitchTo(garbage);
		if (batch != NULL)
			add_batch(node, batch);
		else if (node->role == NODE_FINAL ? add_cell(node, row) : add_row(node, time_in_range, row))
			spill_input(node);
		MemoryContextSwitchTo(caller);
		if (!garbage->isReset)
			MemoryContextReset(garbage);
		row = ExecProcNode(input);
	} while (!TupIsNull(row));

	MemoryContextSwitchTo(node->run_context);
	node->cells =
		node->row_sort != NULL ? row_sort_finish(node->row_sort) : store_finish(node->store);
	if (node->role != NODE_PARTIAL)
		node->sweep = sweep_create(node->engine, node->cells, NULL);
	MemoryContextSwitchTo(caller);
}

static bool
next_window(NodeState *node, SweptWindow *swept)
{
	Key key;

	while (!node->in_key || !sweep_next_window(node->sweep, swept))
	{
		node->in_key = sweep_next_key(node->sweep, &key);
		if (!node->in_key)
			return false;
	}
	return true;
}

static bool
give_window(NodeState *node, Datum *values, bool *isnull)
{
	int width = engine_output_width(node->engine);
	SweptWindow swept;

	if (!next_window(node, &swept))
		return false;
	(void) sweep_merge(node->sweep);
	sweep_identify(node->sweep, values, isnull);
	sweep_finish(node->sweep, values, isnull);
	bounds_fill(list_nth(node->setup, SETUP_BOUNDS), node->engine->window, &swept, values + width,
				isnull + width);
	return true;
}

static bool
give_cell(NodeState *node, Datum *values, bool *isnull)
{
	values[0] = PointerGetDatum(exchange_send(node->exchange, node->cells));
	isnull[0] = false;
	return values[0] != (Datum) 0;
}

static TupleTableSlot *
node_next(ScanState *scan)
{
	NodeState *node = (NodeState *) scan;
	TupleTableSlot *slot = ExecClearTuple(scan->ss_ScanTupleSlot);
	MemoryContext caller;
	bool found;

	if (!node->started)
		read_input(node);
	node->started = true;
	if (node->cells == NULL)
		return slot;

	caller = MemoryContextSwitchTo(scan->ps.ps_ExprContext->ecxt_per_tuple_memory);
	found = (node->role == NODE_PARTIAL ? give_cell : give_window)(node, slot->tts_values,
																   slot->tts_isnull);
	MemoryContextSwitchTo(caller);
	return found ? ExecStoreVirtualTuple(slot) : slot;
}

/*
 * When an UPDATE rechecks a row that another transaction has changed, it runs its subqueries again.
 * Older minor releases then take our node for a pushed-down join, and call this in place of
 * node_next, to fill the slot.
 */
static bool
node_recheck(ScanState *scan, TupleTableSlot *slot)
{
	Assert(slot == scan->ss_ScanTupleSlot);
	return !TTS_EMPTY(node_next(scan));
}

static TupleTableSlot *
node_exec(CustomScanState *node)
{
	return ExecScan(&node->ss, node_next, node_recheck);
}

static void
node_begin(CustomScanState *base, EState *estate, int eflags)
{
	NodeState *node = (NodeState *) base;
	CustomScan *plan = (CustomScan *) base->ss.ps.plan;
	ListCell *lc;

	node->setup = plan->custom_private;

	/* The engine checks these too, but it is not made unless there are rows. */
	foreach(lc, (List *) list_nth(node->setup, SETUP_AGGREGATES))
		accum_check_rights(lfirst(lc));

	node->run_context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing node", ALLOCSET_DEFAULT_SIZES);
	base->custom_ps = list_make1(ExecInitNode(linitial(plan->custom_plans), estate, eflags));
}

static StoreUsage
total_usage(const NodeState *node)
{
	StoreUsage total = node->usage;

	if (node->store != NULL || node->row_sort != NULL)
	{
		StoreUsage run =
			node->store != NULL ? store_usage(node->store) : row_sort_usage(node->row_sort);

		total.slices += run.slices;
		total.spills += run.spills;
		total.peak_memory = Max(total.peak_memory, run.peak_memory);
	}
	return total;
}

static void
end_run(NodeState *node)
{
	node->usage = total_usage(node);
	if (node->sweep != NULL)
		sweep_end(node->sweep);
	if (node->store != NULL)
		store_end(node->store);
	if (node->row_sort != NULL)
		row_sort_end(node->row_sort);
	MemoryContextReset(node->run_context);
	node->sweep = NULL;
	node->store = NULL;
	node->row_sort = NULL;
	node->cells = NULL;
	node->started = node->in_key = false;
}

static void
node_end(CustomScanState *base)
{
	NodeState *node = (NodeState *) base;

	end_run(node);
	ExecEndNode(input_of(node));
}

static void
node_rescan(CustomScanState *base)
{
	NodeState *node = (NodeState *) base;
	PlanState *input = input_of(node);

	ExecScanReScan(&base->ss);
	end_run(node);

	/* With changed parameters, the input starts again by itself. */
	if (base->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(input, base->ss.ps.chgParam);
	if (input->chgParam == NULL)
		ExecReScan(input);
}

static void
node_explain(CustomScanState *base, List *ancestors, ExplainState *explain)
{
	NodeState *node = (NodeState *) base;

	explain_grouping((CustomScan *) base->ss.ps.plan, strVal(list_nth(node->setup, SETUP_KIND)),
					 setup_number(node, NUMBER_OF_KEYS), ancestors, explain);
	if (explain->analyze)
	{
		StoreUsage usage = total_usage(node);

		ExplainPropertyInteger("Slices", NULL, usage.slices, explain);
		ExplainPropertyInteger("Spills", NULL, usage.spills, explain);
		ExplainPropertyInteger("Peak Memory Usage", "kB", (int64) (usage.peak_memory + 1023) / 1024,
							   explain);
	}
}

#define NODE_METHODS(name, explain)                                                                \
	{                                                                                              \
		{name, node_create_state},                                                                 \
		{                                                                                          \
			.CustomName = (name), .BeginCustomScan = node_begin, .ExecCustomScan = node_exec,      \
			.EndCustomScan = node_end, .ReScanCustomScan = node_rescan,                            \
			.ExplainCustomScan = (explain)                                                         \
		}                                                                                          \
	}

static Node *node_create_state(CustomScan *plan);

/* For each NodeRole */
static const struct
{
	CustomScanMethods plan;
	CustomExecMethods state;
} methods[] = {NODE_METHODS("Windowing", node_explain), NODE_METHODS("Partial Windowing", NULL),
			   NODE_METHODS("Finalize Windowing", node_explain)};

static Node *
node_create_state(CustomScan *plan)
{
	NodeState *node = palloc0(sizeof(NodeState));

	NodeSetTag(node, T_CustomScanState);
	while (plan->methods != node_methods(node->role))
		node->role++;
	node->base.methods = &methods[node->role].state;
	return (Node *) node;
}

const CustomScanMethods *
node_methods(NodeRole role)
{
	return &methods[role].plan;
}

void
node_init(void)
{
	for (size_t i = 0; i < lengthof(methods); i++)
		RegisterCustomScanMethods(&methods[i].plan);
}

PG_FUNCTION_INFO_V1(windowing_partial_slice);

/* Only names a partial node's output in the plan. */
Datum
windowing_partial_slice(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("partial_slice() is only for the planner's own use"));
	PG_RETURN_NULL();
}
