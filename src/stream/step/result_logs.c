/*
 * result_logs.c
 *		What the changelog and the ledger consist of.
 *
 * Their ids are counted in the stream's progress, under its lock, and so rise in commit order.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "stream/step/result_logs.h"

const ResultLog result_logs[2] = {
	{PART_CHANGES, OPTION_CHANGELOG, "_changes", result_change_columns},
	{PART_LEDGER, OPTION_LEDGER, "_ledger", result_entry_columns}};

TupleDesc
result_change_columns(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(CHANGE_WIDTH);

	TupleDescInitEntry(desc, CHANGE_ID + 1, "change_id", INT8OID, -1, 0);
	TupleDescInitEntry(desc, CHANGE_OP + 1, "change_op", TEXTOID, -1, 0);
	TupleDescInitEntry(desc, CHANGE_IS_FINAL + 1, "is_final", BOOLOID, -1, 0);
	TupleDescInitEntry(desc, CHANGE_AT + 1, "change_at", TIMESTAMPTZOID, -1, 0);
	return desc;
}

TupleDesc
result_entry_columns(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(ENTRY_WIDTH);

	TupleDescInitEntry(desc, ENTRY_ID + 1, "entry_id", INT8OID, -1, 0);
	TupleDescInitEntry(desc, ENTRY_SIGN + 1, "entry_sign", INT4OID, -1, 0);
	TupleDescInitEntry(desc, ENTRY_AT + 1, "entry_at", TIMESTAMPTZOID, -1, 0);
	return desc;
}

int64 *
result_log_last_id(const ResultLog *log, Progress *progress)
{
	return log->part == PART_LEDGER ? &progress->last_entry_id : &progress->last_change_id;
}
