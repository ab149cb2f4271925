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

/*
 * A repair may add a row that the ledger has already: one that "retain" or a user had deleted. If an
 * entry after "last_old_id" is such a repeat, takes the earlier one back. Call it as the owner.
 */
void
result_ledger_undo_repeats(Stream *stream, const Definition *definition, int64 last_old_id)
{
	const char *window = sql_column_name(definition->columns, definition->window_column);
	const char *identity = window;
	ListCell *lc;

	if (!OidIsValid(stream->parts[PART_LEDGER]))
		return;
	foreach(lc, definition->key_columns)
		identity =
			psprintf("%s, %s", identity, sql_column_name(definition->columns, lfirst_int(lc)));
	stream->progress.last_entry_id += (int64) sql_run(
		"INSERT INTO %1$s (entry_id, entry_sign, entry_at, %2$s) "
		"SELECT %3$lld + row_number() OVER (ORDER BY entry_id), -1, clock_timestamp(), %2$s "
		"FROM ONLY %1$s WHERE entry_id IN ("
		" SELECT max(entry_id) FILTER (WHERE entry_id <= %4$lld) FROM ONLY %1$s"
		" WHERE %5$s IN (SELECT %5$s FROM ONLY %1$s WHERE entry_id > %4$lld)"
		" GROUP BY %6$s HAVING sum(entry_sign) > 1) ORDER BY 1",
		sql_relation_name(stream->parts[PART_LEDGER]), sql_column_list(definition->columns),
		(long long) stream->progress.last_entry_id, (long long) last_old_id, window, identity);
}
