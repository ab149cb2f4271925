/*
 * run.h
 *		Runs a query over recordings and roll-ups for a range of time, as a function's result.
 */
#ifndef WINDOWING_RUN_H
#define WINDOWING_RUN_H

#include "fmgr.h"
#include "utils/tuplestore.h"

#include "rollup/level.h"
#include "support/sql.h"

typedef struct RangeQuery
{
	const char *sql;
	const char *wider_sql; /* optional: takes its place once the margin has to be widened */
	List *parameters;	   /* Consts, for $1 and so on */
	Const *asked;		   /* the range for the recordings and roll-ups that the query names */

	/*
	 * If set, the spans under the alias run_spans_alias(level), for this level or one below it, are
	 * read with the rights that the level's view has. So are the tables in its key and projection.
	 */
	const Level *lender;

	/* If set, the SQL itself has this level's rollup_trace_query() in it, outside any subquery of an expression. */
	const Level *traced;

	RowSink *sink;	  /* optional: the relation "sink" */
	const char *path; /* optional: the search path for the user's functions that it calls */
} RangeQuery;

extern Datum run_range_query(FunctionCallInfo fcinfo, const RangeQuery *query);
extern Tuplestorestate *run_range_rows(const RangeQuery *query, TupleDesc columns);
extern char *run_spans_alias(const Level *level);

extern Const *run_constant(Oid type, NullableDatum value);
extern Const *run_range_argument(FunctionCallInfo fcinfo, int position, Oid relation, Oid type,
								 bool in_result);
extern char *run_key_filter(const Level *level, const char *alias, Const *key, int parameter);

#endif /* WINDOWING_RUN_H */
