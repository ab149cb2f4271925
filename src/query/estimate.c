/*
 * estimate.c
 *		Estimates how many slices a query's rows fall into.
 *
 * The planner takes a window to have as many values as its time has. But a million distinct times may
 * all be in one day, which the time's histogram shows.
 */
#include "postgres.h"

#include "catalog/pg_statistic.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "query/estimate.h"

/* The share of a table's rows that pass the conditions which mention nothing but the time. */
static Selectivity
share_of_times(PlannerInfo *root, const VariableStatData *time)
{
	List *conditions = NIL;
	ListCell *lc;

	foreach(lc, time->rel->baserestrictinfo)
	{
		List *columns = pull_var_clause((Node *) lfirst_node(RestrictInfo, lc)->clause,
										PVC_INCLUDE_PLACEHOLDERS);

		if (columns != NIL && list_difference(columns, list_make1(time->var)) == NIL)
			conditions = lappend(conditions, lfirst(lc));
	}
	return clauselist_selectivity(root, conditions, 0, JOIN_INNER, NULL);
}

/* From the least time that the query reads to the greatest, or -1 if that is not known. */
static double
time_spanned(PlannerInfo *root, Expr *time, TimeType type)
{
	VariableStatData variable;
	AttStatsSlot histogram;
	TimeType stored;
	double span = -1;

	examine_variable(root, strip_implicit_coercions((Node *) time), 0, &variable);
	if (variable.rel != NULL && HeapTupleIsValid(variable.statsTuple) &&
		get_attstatsslot(&histogram, variable.statsTuple, STATISTIC_KIND_HISTOGRAM, InvalidOid,
						 ATTSTATSSLOT_VALUES))
	{
		int64 least;
		int64 greatest;

		if (histogram.nvalues > 0 && time_type_lookup(histogram.valuetype, &stored) &&
			time_is_integer(stored) == time_is_integer(type) && stored != TIME_DATE &&
			time_from_datum(stored, histogram.values[0], &least) &&
			time_from_datum(stored, histogram.values[histogram.nvalues - 1], &greatest))
			span = ((double) greatest - (double) least) * share_of_times(root, &variable);
		free_attstatsslot(&histogram);
	}
	ReleaseVariableStats(variable);
	return span;
}

/* The kind must have a slice_width. For a date, the planner's count of distinct values is used. */
double
estimate_slices(PlannerInfo *root, const WindowSpec *spec, WindowShape *shape, double rows)
{
	double span = time_spanned(root, spec->call.time, shape->time_type);
	double of_key = span >= 0
						? span / shape->kind->slice_width(shape) + 1
						: estimate_num_groups(root, list_make1(spec->call.time), rows, NULL, NULL);

	return Min(rows, of_key * estimate_num_groups(root, spec->keys, rows, NULL, NULL));
}
