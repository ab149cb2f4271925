/*
 * delete_header.c
 *		Says which statement a deleted row belongs to, and what windowing.deletes is for it.
 *
 * A pass judges each DELETE as a whole: it is a purge or a correction. A statement is known by its
 * command id. But the server runs a foreign key's cascade as one DELETE for each parent row, and
 * logical replication applies each row as a command of its own. Those are put together again here.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "replication/logicalworker.h"
#include "utils/fmgrprotos.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "stream/capture/buffer.h"
#include "stream/capture/delete_header.h"

static const struct config_enum_entry modes[] = {
	{"auto", DELETES_AUTO}, {"purge", DELETES_PURGE}, {"correct", DELETES_CORRECT}, {NULL}};

static int mode = DELETES_AUTO;

/* The statement to which the deletes of foreign keys now belong. */
static CommandId cascading = InvalidCommandId;
static ExecutorStart_hook_type previous_hook;

static bool
is_in_trigger(void)
{
	LOCAL_FCINFO(no_arguments, 0);

	InitFunctionCallInfoData(*no_arguments, NULL, 0, InvalidOid, NULL, NULL);
	return DatumGetInt32(pg_trigger_depth(no_arguments)) > 0;
}

static CommandId
current_statement(void)
{
	CommandId command;

	if (IsLogicalWorker())
		return FirstCommandId;

	/* Only the queries of foreign keys run in this security context. */
	command = GetActiveSnapshot()->curcid;
	if (!is_in_trigger() || (InNoForceRLSOperation() && cascading == InvalidCommandId))
		cascading = command;
	return InNoForceRLSOperation() ? cascading : command;
}

/* For the rows that the running statement deletes. */
GroupHeader
delete_header_make(void)
{
	return (GroupHeader){.kind = GROUP_DELETED,
						 .transaction = capture_transaction(),
						 .statement = current_statement(),
						 .mode = (DeleteMode) mode};
}

static void
executor_start(QueryDesc *query, int eflags)
{
	if (cascading != InvalidCommandId && !is_in_trigger())
		cascading = InvalidCommandId;
	(previous_hook != NULL ? previous_hook : standard_ExecutorStart)(query, eflags);
}

void
delete_header_init(void)
{
	DefineCustomEnumVariable(
		"windowing.deletes", "Sets what a DELETE from a stream's source means.",
		"A purge leaves the results as they are, and a correction takes the rows out of them.",
		&mode, DELETES_AUTO, modes, PGC_USERSET, 0, NULL, NULL, NULL);
	previous_hook = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
}
