/*
 * late.c
 *		Counts late rows, and lists them in the stream's late table.
 *
 * Ids come from the stream's progress, not from a sequence. Passes take turns, so they rise in the
 * order of commits.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "stream/late.h"

enum
{
	LATE_ID,
	LATE_REASON,
	LATE_DETAIL,
	LATE_AT,
	LATE_WIDTH
};

struct Late
{
	Pass *pass;
	bool drops; /* rows that are only late are counted, but not listed */
	RowSink *sink;
	int64 unlisted; /* errors in a rebuild, which cannot tell those that are listed already */
	char first_error[256];
};

/* The columns that follow the captured ones. */
TupleDesc
late_own_columns(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(LATE_WIDTH);

	TupleDescInitEntry(desc, LATE_ID + 1, "late_id", INT8OID, -1, 0);
	TupleDescInitEntry(desc, LATE_REASON + 1, "late_reason", TEXTOID, -1, 0);
	TupleDescInitEntry(desc, LATE_DETAIL + 1, "late_detail", TEXTOID, -1, 0);
	TupleDescInitEntry(desc, LATE_AT + 1, "late_at", TIMESTAMPTZOID, -1, 0);
	return desc;
}

Late *
late_open(Pass *pass)
{
	Late *late = palloc0(sizeof(Late));

	late->pass = pass;
	late->drops = option_is(&pass->stream->options, OPTION_ON_LATE, "drop");
	late->sink = sink_create(pass->definition->captured, late_own_columns());
	return late;
}

/*
 * "values" are the captured columns, or NULL for a window that failed. "late" may be NULL, and
 * so may "detail". The current memory context takes the garbage.
 */
void
late_add(Late *late, LateReason reason, const char *detail, const Datum *values, const bool *isnull)
{
	static const char *const names[] = {"late", "partly_late", "no_time", "error"};
	RowSink *sink;
	int width;

	if (late == NULL)
		return;
	if (late->pass->rebuilding)
	{
		if (reason == LATE_ERROR && late->unlisted++ == 0)
			memcpy(late->first_error, detail,
				   pg_mbcliplen(detail, (int) strlen(detail), sizeof(late->first_error) - 1));
		return;
	}
	late->pass->counts.rows_late += reason == LATE_LATE;
	late->pass->counts.rows_failed += reason >= LATE_NO_TIME;
	if (late->drops && reason < LATE_NO_TIME)
		return;

	sink = late->sink;
	width = sink->desc->natts - LATE_WIDTH;
	for (int i = 0; i < width; i++)
	{
		sink->values[i] = values != NULL ? values[i] : (Datum) 0;
		sink->isnull[i] = values == NULL || isnull[i];
	}
	sink->values[width + LATE_ID] = Int64GetDatum(++late->pass->progress->last_late_id);
	sink->values[width + LATE_REASON] = CStringGetTextDatum(names[reason]);
	sink->values[width + LATE_DETAIL] = detail != NULL ? CStringGetTextDatum(detail) : (Datum) 0;
	sink->isnull[width + LATE_DETAIL] = detail == NULL;
	sink->values[width + LATE_AT] = TimestampTzGetDatum(late->pass->scale.wall);
	sink_put(sink);
}

/* Instead of late_close, for a caller that chooses which rows to list. */
RowSink *
late_take_rows(Late *late)
{
	return late->sink;
}

void
late_close(Late *late)
{
	if (late != NULL && late->unlisted > 0)
		ereport(WARNING, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the query of stream %s failed on " INT64_FORMAT
					   " of the rows or windows that were computed again",
					   sql_relation_name(late->pass->stream->parts[PART_RESULT]), late->unlisted),
				errdetail("They are left out. The first error was: %s.", late->first_error));
	if (late != NULL)
		sink_insert(late->sink, late->pass->stream->parts[PART_LATE]);
}
