/*
 * rebuild_late.c
 *		Brings a stream's late table in line with open windows that were computed again.
 *
 * Rows that are now counted leave it, and rows that now fail are listed unless they are already.
 * As in repair_late.c, a row is known by the text of its values: here, of those that were captured
 * before the query changed too.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "stream/cascade.h"
#include "stream/rebuild.h"
#include "stream/recompute.h"

static char *
late_table(const Pass *pass)
{
	return sql_relation_name(pass->stream->parts[PART_LATE]);
}

/* A sink for the rows that are counted. NULL if none of them can be listed. */
RowSink *
rebuild_late_open(const Pass *pass)
{
	if (sql_run("SELECT FROM ONLY %s LIMIT 1", late_table(pass)) == 0)
		return NULL;
	return sink_create(pass->definition->captured, NULL);
}

static char *
known_columns(const Pass *pass)
{
	TupleDesc captured = pass->definition->captured;
	TupleDesc old = pass->change != NULL ? pass->change->old_captured : captured;
	char *list = "true";

	for (int i = 0; i < captured->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(captured, i)->attname);

		if (SPI_fnumber(old, name) > 0)
			list = psprintf("%s, %s", list, quote_identifier(name));
	}
	return list;
}

/* SQL that is false for rows that are too old for any open window, as far as can be told. */
static char *
may_be_open(const Pass *pass)
{
	WindowShape *shape = pass->definition->shape;
	char *time =
		pass->definition->timing == TIMING_EVENT ? recompute_time_column(pass, true) : NULL;
	int64 start;

	if (time == NULL || shape->kind->counts)
		return "true";
	start = Min(shape->kind->open_start(shape, NULL, pass->progress->clock.marks.sealed),
				cascade_least_open_start(pass->stream, pass->snapshot));
	return recompute_condition(pass, time, (Span){start, TIME_MAX});
}

/* Call this before the step saves its watermark. Ends both sinks; "counted" may be NULL. */
void
rebuild_late_finish(Pass *pass, RowSink *counted, RowSink *failures)
{
	char *table = late_table(pass);
	char *known = known_columns(pass);
	char *is_window = psprintf("num_nonnulls(%s) = 0", sql_column_list(pass->definition->captured));
	char *image = psprintf("ROW(%s, CASE WHEN %s THEN late_detail END)::text", known, is_window);

	if (counted != NULL)
		sink_write(counted, psprintf("DELETE FROM ONLY %1$s WHERE NOT %2$s AND "
									 "ROW(%3$s)::text IN (SELECT ROW(%3$s)::text FROM sink)",
									 table, is_window, known));
	pass->counts.rows_failed += (int64) sink_write(
		failures,
		psprintf("INSERT INTO %1$s (%2$s) SELECT * FROM sink WHERE late_id IN (SELECT id FROM "
				 "(SELECT late_id, %3$s FROM sink WHERE %4$s OR %5$s) AS f (id, image) "
				 "WHERE NOT EXISTS (SELECT FROM (SELECT %3$s FROM ONLY %1$s "
				 "WHERE late_reason <> 'partly_late') AS l (image) WHERE f.image = l.image))",
				 table, sql_column_list(failures->desc), image, is_window,
				 sink_count(failures) > 0 ? may_be_open(pass) : "true"));
}
