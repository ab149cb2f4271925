/*
 * live.h
 *		A stream's live view.
 */
#ifndef WINDOWING_LIVE_H
#define WINDOWING_LIVE_H

#include "fmgr.h"
#include "utils/tuplestore.h"

#include "stream/definition/definition.h"

/* The values that a column may have, in any order. */
typedef struct WantedValues
{
	int count; /* negative if it may have any */
	Datum *values;
} WantedValues;

/* live.c */
extern TupleDesc live_own_columns(void);
extern char *live_query(const Stream *stream, const Definition *definition);
extern WantedValues *live_want_any(TupleDesc desc);
extern void live_want(WantedValues *wanted, bool is_list, NullableDatum value);
extern void live_compute(const Stream *stream, const WantedValues *wanted, TupleDesc desc,
						 Tuplestorestate *rows);

/* live_plan.c */
extern void live_plan_init(void);
extern List *live_wanted_pair(Expr *clause);

/* live_scan.c */
extern void live_scan_init(void);

#endif /* WINDOWING_LIVE_H */
