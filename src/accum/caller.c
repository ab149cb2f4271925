/*
 * caller.c
 *		Stands in for an Agg node, towards the aggregates that the engine runs itself.
 *
 * A function written in C asks about its caller through AggCheckCallContext, AggGetAggref,
 * AggGetTempMemoryContext, AggStateIsShared and AggRegisterCallback. We fill in the parts of an
 * AggState that those five read, and no more.
 */
#include "postgres.h"

#include "executor/nodeAgg.h"

#include "accum/caller.h"

/* A final function may reset "temporary" whenever it likes. */
void
caller_init(Caller *caller, MemoryContext temporary)
{
	caller->states = (ExprContext){.type = T_ExprContext};
	caller->temporary = (ExprContext){.type = T_ExprContext, .ecxt_per_tuple_memory = temporary};
}

/* The "context" of a FunctionCallInfo, for each of an aggregate's functions. */
Node *
caller_for_aggregate(Caller *caller, const Aggref *aggregate)
{
	AggState *node = makeNode(AggState);

	node->curaggcontext = &caller->states;
	node->tmpcontext = &caller->temporary;
	node->curpertrans = palloc0(sizeof(AggStatePerTransData));
	node->curpertrans->aggref = unconstify(Aggref *, aggregate);

	/* This asks the function not to spoil its state, which is always the safe answer. */
	node->curpertrans->aggshared = true;
	return (Node *) node;
}

/* As in the executor, the last to be registered runs first. */
void
caller_run_callbacks(ExprContext_CB *callbacks)
{
	for (; callbacks != NULL; callbacks = callbacks->next)
		callbacks->function(callbacks->arg);
}
