/*
 * join_plan.h
 *		What the planner must be told, so that a join on time costs what its new rows do.
 */
#ifndef WINDOWING_JOIN_PLAN_H
#define WINDOWING_JOIN_PLAN_H

#include "nodes/params.h"

#include "stream/definition/time_join.h"

extern const Definition *join_plan_narrow(const Definition *definition, Query *const *stand_ins,
										  double *rows);
extern ParamListInfo join_plan_parameters(const Definition *definition);
extern void join_plan_set_times(ParamListInfo parameters, int join, Span times);
extern char *join_plan_index_advice(const Definition *definition);
extern bool join_plan_finds_source_rows(const Definition *definition, const TimeJoin *join);

#endif /* WINDOWING_JOIN_PLAN_H */
