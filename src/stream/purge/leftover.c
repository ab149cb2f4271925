/*
 * leftover.c
 *		Counts the oldest rows of a source, for all DELETE statements of a pass at once.
 *
 * No count matters beyond the number of rows that were taken, so the source is read with that LIMIT.
 * An index on the time gives the oldest rows first, and then one query is all. Without it, the rows that
 * a query gave may not be old enough to settle every count, and it is run again with a larger LIMIT.
 */
#include "postgres.h"

#include "stream/purge/leftover.h"
#include "stream/purge/records.h"
#include "stream/purge/row_times.h"
#include "stream/step/source_scan.h"

#define LIMIT_GROWTH 16

/* How many rows are looked at, without an index, for counts that may be short. */
#define SHORT_SCAN_ROWS 100000

struct Leftover
{
	LeftoverRequest request;
	int64 fetched; /* rows that the query gave */
	int64 found;   /* those of them that are in the span */
	int64 counted; /* those that are before the time last asked about */

	/* The times of the others */
	RecordSort *later;
	bool has_next;
	int64 next;
};

static void
see_row(Key row, Span times, void *context)
{
	Leftover *leftover = context;

	leftover->fetched++;
	if (!span_overlaps(times, leftover->request.span))
		return;
	leftover->found++;
	if (times.since < leftover->request.first_until)
		leftover->counted++;
	else
		record_sort_put(leftover->later, &times.since);
}

static char *
select_rows(const Step *step, const LeftoverRequest *request, bool is_ordered)
{
	const Definition *definition = step->definition;
	const char *time = source_scan_time(definition);
	char *columns = "";
	char *from = source_scan_from(definition, NULL);

	for (int i = 0; i < definition->captured->natts; i++)
		columns =
			psprintf("%s%s %s", columns, i > 0 ? "," : "", definition_source_column(definition, i));
	if (request->may_be_short && !is_ordered)
		from = psprintf("(SELECT%s FROM %s LIMIT %d) AS source WHERE true", columns, from,
						SHORT_SCAN_ROWS);
	return psprintf("SELECT%s FROM %s AND %s%s%s", columns, from,
					time != NULL ? source_scan_between(step->units.type, time, request->span)
								 : "true",
					is_ordered ? " ORDER BY " : "", is_ordered ? time : "");
}

/* Reads the source under the active snapshot. */
Leftover *
leftover_begin(const Step *step, LeftoverRequest request)
{
	Leftover *leftover = palloc(sizeof(Leftover));
	Batch *batch = row_times_batch(step, see_row, leftover);
	bool is_ordered = source_scan_is_ordered(step->definition);
	char *select = select_rows(step, &request, is_ordered);

	for (int64 limit = request.enough;; limit *= LIMIT_GROWTH)
	{
		*leftover = (Leftover){.request = request, .later = RECORD_SORT(int64, 0)};
		batch_add_query(batch, psprintf("%s LIMIT " INT64_FORMAT, select, limit), NIL);
		batch_flush(batch);
		if (leftover->fetched < limit ||
			(is_ordered ? leftover->found : leftover->counted) >= request.enough)
			break;
		record_sort_end(leftover->later);
	}
	leftover->has_next = record_sort_next(leftover->later, &leftover->next);
	return leftover;
}

/* The number of rows before a time, which must not be less than that of the call before. */
int64
leftover_count(Leftover *leftover, int64 until)
{
	Assert(until >= leftover->request.first_until);
	while (leftover->has_next && leftover->next < until)
	{
		leftover->counted++;
		leftover->has_next = record_sort_next(leftover->later, &leftover->next);
	}
	return leftover->counted;
}

void
leftover_end(Leftover *leftover)
{
	record_sort_end(leftover->later);
}
