/*
 * hooks.h
 *		Work that the layers above streams add to the end of a recording's pass.
 */
#ifndef WINDOWING_HOOKS_H
#define WINDOWING_HOOKS_H

#include "stream/step/execution.h"

/* Each stage has at most one hook. */
typedef enum HookStage
{
	HOOK_SETTLE, /* the steps are done; it may still change the spans and the progress */
	HOOK_REPORT, /* the spans and the stored progress are final */
	HOOK_COUNT
} HookStage;

/*
 * Both run in each attempt at each pass of a recording, as its owner, and in the attempt's memory
 * context and subtransaction.
 */
typedef struct PassHook
{
	/* Before the first step. Returns what "finish" is to be given, or NULL to take no part. */
	void *(*begin)(Execution *execution);

	/*
	 * Under an active snapshot that sees all that the pass has written. Returns when the clock alone
	 * may next bring it work, or DT_NOEND.
	 */
	TimestampTz (*finish)(Execution *execution, void *context);
} PassHook;

/* The hooks that take part in one attempt. */
typedef struct Hooks
{
	Execution *execution;
	void *contexts[HOOK_COUNT];
	TimestampTz revisit_at; /* the earliest that any has asked for */
} Hooks;

extern void hooks_register(HookStage stage, PassHook hook);
extern Hooks hooks_begin(Execution *execution);
extern void hooks_finish(Hooks *hooks, HookStage stage);

#endif /* WINDOWING_HOOKS_H */
