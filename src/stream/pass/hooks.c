/*
 * hooks.c
 *		Runs what the layers above streams add to the end of a recording's pass.
 *
 * A pass has several steps, and a span may be written by one and taken back by the next. So whatever
 * follows from the spans is worked out once, at the end, from the rows that the pass has touched: see
 * execution_watch_rows. Corrections, repair and reset are all part of some pass.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "stream/pass/hooks.h"

static PassHook registered[HOOK_COUNT];

void
hooks_register(HookStage stage, PassHook hook)
{
	Assert(registered[stage].begin == NULL);
	registered[stage] = hook;
}

Hooks
hooks_begin(Execution *execution)
{
	Hooks hooks = {.execution = execution, .revisit_at = DT_NOEND};

	if (!OidIsValid(execution->stream->parts[PART_RECORDING]))
		return hooks;
	for (int stage = 0; stage < HOOK_COUNT; stage++)
	{
		if (registered[stage].begin != NULL)
			hooks.contexts[stage] = registered[stage].begin(execution);
	}
	return hooks;
}

void
hooks_finish(Hooks *hooks, HookStage stage)
{
	TimestampTz revisit_at;

	if (hooks->contexts[stage] == NULL)
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	revisit_at = registered[stage].finish(hooks->execution, hooks->contexts[stage]);
	PopActiveSnapshot();
	hooks->revisit_at = Min(hooks->revisit_at, revisit_at);
}
