/*
 * caller.h
 *		What an aggregate's functions see of the executor when the engine calls them.
 */
#ifndef WINDOWING_CALLER_H
#define WINDOWING_CALLER_H

#include "nodes/execnodes.h"

/* One of these serves all the aggregates of an AccumSet. */
typedef struct Caller
{
	ExprContext states;	   /* for AggCheckCallContext and AggRegisterCallback */
	ExprContext temporary; /* for AggGetTempMemoryContext */
} Caller;

extern void caller_init(Caller *caller, MemoryContext temporary);
extern Node *caller_for_aggregate(Caller *caller, const Aggref *aggregate);
extern void caller_run_callbacks(ExprContext_CB *callbacks);

/* Calls a function that is to keep its state, and any callback that it registers, in "context". */
static inline Datum
caller_invoke(Caller *caller, FunctionCallInfo call, MemoryContext context)
{
	caller->states.ecxt_per_tuple_memory = caller->states.ecxt_per_query_memory = context;
	call->isnull = false;
	return FunctionCallInvoke(call);
}

/* The shutdown callbacks that have been registered since this was last called. */
static inline ExprContext_CB *
caller_take_callbacks(Caller *caller)
{
	ExprContext_CB *callbacks = caller->states.ecxt_callbacks;

	caller->states.ecxt_callbacks = NULL;
	return callbacks;
}

#endif /* WINDOWING_CALLER_H */
