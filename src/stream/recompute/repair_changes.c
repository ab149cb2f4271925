/*
 * repair_changes.c
 *		Writes a repair's changes to the changelog.
 *
 * A window that a repair adds may be one that someone deleted, which tombstone.c knows nothing of.
 * Whoever acts on final changes has had it already, so it must not be final again.
 */
#include "postgres.h"

#include "stream/recompute/repair.h"

/* Ends the sink, which has the changelog's columns. */
void
repair_log_changes(const Pass *pass, RowSink *changes)
{
	const Definition *definition = pass->definition;
	char *log = sql_relation_name(pass->stream->parts[PART_CHANGES]);
	const char *window = sql_column_name(definition->columns, definition->window_column);
	const char *identity = window;
	char *repeated;
	ListCell *lc;

	foreach(lc, definition->key_columns)
		identity =
			psprintf("%s, %s", identity, sql_column_name(definition->columns, lfirst_int(lc)));

	/* Grouping, unlike a join, takes NULL keys as equal. */
	repeated =
		psprintf("SELECT max(change_id) FROM (SELECT change_id, %1$s FROM sink WHERE is_final "
				 "UNION ALL SELECT change_id, %1$s FROM ONLY %2$s WHERE is_final AND "
				 "%3$s IN (SELECT %3$s FROM sink WHERE is_final)) AS finals "
				 "WHERE EXISTS (SELECT FROM sink WHERE is_final) "
				 "GROUP BY %1$s HAVING count(*) > 1",
				 identity, log, window);
	sink_write(changes,
			   psprintf("INSERT INTO %s (%s) SELECT sink.change_id, change_op, "
						"is_final AND repeated.change_id IS NULL, change_at, %s FROM sink "
						"LEFT JOIN (%s) AS repeated (change_id) USING (change_id) ORDER BY 1",
						log, sql_column_list(changes->desc), sql_column_list(definition->columns),
						repeated));
}
