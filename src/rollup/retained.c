/*
 * retained.c
 *		Clips a roll-up's windows to the times for which "retain" has left its evidence whole (rule 20).
 *
 * Those of a roll-up with no waits (see sweep/hold.c) come out of each_period(). The planner gives that call the range of
 * windowing.retained() for the spans below it. So the rule holds for a view whichever version has made it.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/execnodes.h"
#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "window/timetype.h"

#define ARG_WITHIN 3

extern PGDLLEXPORT Datum windowing_each_period(PG_FUNCTION_ARGS);

PG_FUNCTION_INFO_V1(windowing_each_period_support);
PG_FUNCTION_INFO_V1(windowing_each_period_within);

/* The tables of a rule or a segment are in subqueries of expressions, so this meets none of them. */
static Oid
find_spans(const Query *query)
{
	Oid found = InvalidOid;
	ListCell *lc;

	foreach(lc, query != NULL ? query->rtable : NIL)
	{
		const RangeTblEntry *entry = lfirst(lc);

		if (entry->rtekind == RTE_RELATION && strcmp(entry->eref->aliasname, "spans") == 0)
			return entry->relid;
		if (entry->rtekind == RTE_SUBQUERY && !OidIsValid(found))
			found = find_spans(entry->subquery);
	}
	return found;
}

static FuncExpr *
call_of(const char *name, const Oid *declared, List *arguments, Oid result)
{
	Oid function =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						PointerGetDatum(buildoidvector(declared, list_length(arguments))),
						ObjectIdGetDatum(get_namespace_oid("windowing", false)));

	return makeFuncExpr(function, result, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

Datum
windowing_each_period_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	FuncExpr *call;
	Oid spans;
	Oid type;

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL ||
		!OidIsValid(spans = find_spans(request->root->parse)))
		PG_RETURN_POINTER(NULL);

	type = request->fcall->funcresulttype;
	call = call_of("retained", (Oid[]){REGCLASSOID, ANYRANGEOID},
				   list_make2(makeConst(REGCLASSOID, -1, InvalidOid, sizeof(Oid),
										ObjectIdGetDatum(spans), false, true),
							  makeNullConst(type, -1, InvalidOid)),
				   type);
	call = call_of("each_period", (Oid[]){BYTEAOID, INT4ARRAYOID, ANYMULTIRANGEOID, ANYRANGEOID},
				   lappend(list_copy(request->fcall->args), call), type);
	call->funcretset = true;
	PG_RETURN_POINTER(call);
}

/* each_period(steps, numbers, type, within), for a "within" that has no end. NULL is all of time. */
Datum
windowing_each_period_within(PG_FUNCTION_ARGS)
{
	for (;;)
	{
		Datum period = windowing_each_period(fcinfo);
		TimeRange within;
		TimeRange range;

		if (((ReturnSetInfo *) fcinfo->resultinfo)->isDone == ExprEndResult ||
			PG_ARGISNULL(ARG_WITHIN) || !time_range_read(PG_GETARG_DATUM(ARG_WITHIN), &within) ||
			!time_range_read(period, &range) || range.start >= within.start)
			return period;
		range.start = within.start;
		if (range.start < range.end)
			return time_range_make(
				time_type_of(get_range_subtype(get_fn_expr_rettype(fcinfo->flinfo))), &range);
		pfree(DatumGetPointer(period));
	}
}
