/*
 * late.c
 *		Counts late rows, and lists them in the stream's late table.
 *
 * Ids come from the stream's progress, not from a sequence. Passes take turns, so they rise in the
 * order of commits.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "stream/recompute/rebuild.h"
#include "stream/step/late.h"

#define SOURCE_PREFIX "source_"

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
	RowSink *counted; /* only in a rebuild */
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

/* Is it one of those, with any number of prefixes? */
static bool
is_reserved(const char *name)
{
	while (strncmp(name, SOURCE_PREFIX, strlen(SOURCE_PREFIX)) == 0)
		name += strlen(SOURCE_PREFIX);
	return SPI_fnumber(late_own_columns(), name) > 0;
}

/* The name that a column of the source has in the late table. No two get the same. */
const char *
late_column_name(const char *in_source)
{
	return is_reserved(in_source) ? psprintf(SOURCE_PREFIX "%s", in_source) : in_source;
}

/* The reverse. */
const char *
late_source_name(const char *column)
{
	return is_reserved(column) ? column + strlen(SOURCE_PREFIX) : column;
}

Late *
late_open(Pass *pass)
{
	Late *late = palloc0(sizeof(Late));

	late->pass = pass;
	late->drops = option_is(&pass->stream->options, OPTION_ON_LATE, "drop");
	late->sink = sink_create(pass->definition->captured, late_own_columns());
	if (pass->rebuilding)
		late->counted = rebuild_late_open(pass);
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

	/* A rebuild meets old rows again. Which of its errors are new is decided at the end. */
	if (late->pass->rebuilding && reason != LATE_ERROR)
		return;
	late->pass->counts.rows_late += reason == LATE_LATE;
	late->pass->counts.rows_failed += reason >= LATE_NO_TIME && !late->pass->rebuilding;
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
	sink->values[width + LATE_AT] = TimestampTzGetDatum(late->pass->units.wall);
	sink_put(sink);
}

/* Instead of late_close, for a caller that chooses which rows to list. */
RowSink *
late_take_rows(Late *late)
{
	return late->sink;
}

/* In a rebuild, takes note of a row that all its windows have, or some. "late" may be NULL. */
void
late_note_counted(Late *late, bool is_partly, const Datum *values, const bool *isnull)
{
	RowSink *sink = late != NULL ? late->counted : NULL;
	int width;

	if (sink == NULL)
		return;
	width = sink->desc->natts - 1;
	memcpy(sink->values, values, width * sizeof(Datum));
	memcpy(sink->isnull, isnull, width * sizeof(bool));
	sink->values[width] = BoolGetDatum(is_partly && !late->drops);
	sink_put(sink);
}

void
late_close(Late *late)
{
	if (late != NULL && late->pass->rebuilding)
		rebuild_late_finish(late->pass, late->counted, late->sink);
	else if (late != NULL)
		sink_insert(late->sink, late->pass->stream->parts[PART_LATE]);
}
