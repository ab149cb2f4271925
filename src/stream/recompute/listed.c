/*
 * listed.c
 *		Brings the late table in line with a recomputation.
 *
 * The listed rows go through the stream's query, which tells their times and keys. One that all its
 * windows now count leaves the table. One that only some do is partly late.
 *
 * What is listed as failing stays, under its old late_id, for as long as the same thing fails in the
 * same way. The source need have no key, nor its columns an equality, so rows are compared by the bytes
 * of their values.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/recompute/recompute_parts.h"
#include "stream/recompute/scope_read.h"
#include "stream/step/intake.h"
#include "stream/step/source_scan.h"

struct Listed
{
	RowJudge judge;
	Recomputation *recomputation;
	char *table;
	bool is_empty;
	RowSink *taken;	   /* late_id, and whether the row stays as partly late */
	RowSink *suspects; /* of failures: the late_id of a row, or the late_detail of a window */
};

/*
 * Are all of a row's sealed windows among those that are computed again? They are if the times that
 * all its windows share overlap the region's.
 */
static bool
is_counted_everywhere(Recomputation *recomputation, const InputRow *row)
{
	WindowShape *shape = recomputation->step->shape;
	Span shared = span_of_instant(row->time.time);
	const Region *region = scope_find(recomputation->scope, row->key, shared);

	if (!span_contains(region_takes(recomputation->scope, region), shared) ||
		(!shape->kind->follows_rows &&
		 scope_is_frozen(recomputation->scope, window_rows_needed(shape, shared))))
		return false;

	/* A region has only been widened for its changed rows. Another may reach a frozen window beyond it. */
	if (engine_sees_across(recomputation->step->engine) &&
		!span_contains(region->changed, shared) &&
		scope_is_frozen(recomputation->scope, (Span){shared.since, TIME_MAX}))
		return false;

	/* Counts are read from a checkpoint on, but the windows that end before the changed rows stay. */
	if (window_numbers_rows(shape->kind) && row->time.time < region->changed.since)
		return false;
	if (shape->kind->query_mode != QUERY_ENGINE)
	{
		Slice slice = window_slice_of_row(shape, &row->time);
		int64 greatest;

		shape->kind->seal_points(shape, &slice, &shared.until, &greatest);
		shared.since = shape->kind->open_start(shape, &slice, greatest - 1);
	}
	return !readmit_is_expired(recomputation, row->key, shared.until) &&
		   (window_numbers_rows(shape->kind) || span_overlaps(region->windows, shared));
}

static uint8
judge_listed(RowJudge *judge, const InputRow *row)
{
	Recomputation *recomputation = ((Listed *) judge)->recomputation;
	Step *step = recomputation->step;
	uint8 fate = readmit_fate(recomputation, row);
	uint8 by_marks;

	if (fate != FATE_TAKEN)
		return fate;
	if (recomputation->policy->keeps_sealed)
		return window_numbers_rows(step->shape->kind) ? admit_fate_by_marks(step, row) : fate;
	if (is_counted_everywhere(recomputation, row))
		return FATE_TAKEN;

	/* Only where windows overlap can it be in some that are computed again, and not in others. */
	by_marks = step->shape->kind->bounds_move ? FATE_MISSED : admit_fate_by_marks(step, row);
	if (step->shape->kind->follows_rows || !(by_marks & FATE_MISSED))
		return by_marks;
	return readmit_is_expired(recomputation, row->key, row->time.time) ? by_marks
																	   : FATE_TAKEN | FATE_MISSED;
}

static void
put_pair(RowSink *sink, Datum first, bool first_isnull, Datum second, bool second_isnull)
{
	sink->values[0] = first;
	sink->isnull[0] = first_isnull;
	sink->values[1] = second;
	sink->isnull[1] = second_isnull;
	sink_put(sink);
}

static void
settle_listed(RowJudge *judge, Key source, uint8 fate)
{
	Listed *listed = (Listed *) judge;
	const Step *step = listed->recomputation->step;
	Datum id = source.values[step->definition->captured->natts];
	bool drops = option_is(&step->stream->options, OPTION_ON_LATE, "drop");

	if (fate == 0 || (fate & FATE_FAILED))
		put_pair(listed->suspects, id, false, (Datum) 0, true);
	else if (fate & FATE_TAKEN)
		put_pair(listed->taken, id, false, BoolGetDatum(fate != FATE_TAKEN && !drops), false);
}

static RowSink *
create_pairs(const char *second, Oid type)
{
	TupleDesc desc = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(desc, 1, "id", INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, second, type, -1, 0);
	return sink_create(desc, NULL);
}

/*
 * Call this before any stored slice is discarded. But if windows see across their edges, call it after the
 * sweep, which finds those that have to stay as they are.
 */
Listed *
listed_open(Recomputation *recomputation)
{
	Listed *listed = palloc(sizeof(Listed));
	Step *step = recomputation->step;
	Table late = table_begin(step->stream->parts[PART_LATE], false);
	TupleDesc id = CreateTemplateTupleDesc(1);

	*listed =
		(Listed){.judge = {.judge = judge_listed, .settle = settle_listed, .observed = EMPTY_SPAN},
				 .recomputation = recomputation,
				 .table = psprintf("ONLY %s", sql_relation_name(step->stream->parts[PART_LATE])),
				 .is_empty = RelationGetNumberOfBlocks(late.relation) == 0,
				 .taken = create_pairs("is_partly", BOOLOID),
				 .suspects = create_pairs("detail", TEXTOID)};
	table_end(&late);

	TupleDescInitEntry(id, 1, "late id", INT8OID, -1, 0);
	if (!listed->is_empty)
		intake_read_query(
			intake_create(step, &listed->judge, id),
			psprintf("%s WHERE %s",
					 late_as_source(step->definition,
									psprintf("%s WHERE NOT " LATE_IS_UNMATCHED, listed->table)),
					 scope_source_condition(step, recomputation->scope, readmit_source_rows,
											recomputation)));
	return listed;
}

/* A window that is listed as failed with this detail has been computed again. */
void
listed_add_window(Listed *listed, text *detail)
{
	put_pair(listed->suspects, (Datum) 0, true, PointerGetDatum(detail), false);
}

static Span
times_of_failures(const Region *region, const void *recomputation)
{
	return span_intersection(region->windows, readmit_source_rows(region, recomputation));
}

/* SQL that is true for the entry of a window. */
static char *
is_window(const Listed *listed)
{
	char *columns = sql_column_list(listed->recomputation->step->definition->captured);

	return psprintf("late_reason = 'error' AND pg_catalog.num_nonnulls(NULL%s%s) = 0",
					columns[0] != '\0' ? ", " : "", columns);
}

/*
 * SQL for those entries of a table that are in scope, given that they were read. One for a row whose
 * time cannot be told is in scope only if all times are.
 */
static char *
failure_is_in_scope(const Listed *listed, const char *table)
{
	Recomputation *recomputation = listed->recomputation;
	const Step *step = recomputation->step;

	if (source_scan_time(step->definition) == NULL && !scope_is_everything(recomputation->scope))
		return is_window(listed);
	return psprintf(
		"(%s OR late_id IN (SELECT \"late id\" FROM %s WHERE %s))", is_window(listed),
		late_as_source(step->definition, table),
		scope_source_condition(step, recomputation->scope, times_of_failures, recomputation));
}

/* SQL that is true for the entries of one table that have no equal in another. */
static char *
is_not_among(const Listed *listed, const char *table, const char *other)
{
	char *columns = outline_column_list(listed->recomputation->step->definition);
	char *image = psprintf("ROW(late_detail%s%s)", columns[0] != '\0' ? ", " : "", columns);

	return psprintf(
		"late_id IN (SELECT id FROM (SELECT late_id, %1$s FROM %2$s) AS entry (id, image) "
		"WHERE NOT EXISTS (SELECT FROM (SELECT %1$s FROM %3$s) AS other (image) "
		"WHERE entry.image OPERATOR(pg_catalog.*=) other.image))",
		image, table, other);
}

/*
 * SQL that is true for the suspects. A window that has no note, as its key is too large to index, is
 * one only if all sealed windows are computed again.
 */
static char *
is_suspect(const Listed *listed)
{
	const Recomputation *recomputation = listed->recomputation;

	if (scope_is_everything(recomputation->scope) && !recomputation->policy->keeps_sealed)
		return "late_id IN (SELECT id FROM sink)";
	return psprintf("CASE WHEN %s THEN late_detail IN (SELECT detail FROM sink WHERE id IS NULL) "
					"ELSE late_id IN (SELECT id FROM sink WHERE id IS NOT NULL) END",
					is_window(listed));
}

/* Call this once the sweep has listed what fails now. */
void
listed_close(Listed *listed)
{
	Recomputation *recomputation = listed->recomputation;
	Step *step = recomputation->step;
	RowSink *failures = late_take_rows(step->late);
	const char *table = listed->table;
	uint64 cleared;

	cleared =
		sink_count(listed->taken) == 0
			? 0
			: sink_run(
				  listed->taken,
				  psprintf(
					  "DELETE FROM %s WHERE late_id IN (SELECT id FROM sink WHERE NOT is_partly)",
					  table));
	sink_write(listed->taken,
			   psprintf("UPDATE %s SET late_reason = 'partly_late', late_detail = %s "
						"WHERE late_reason NOT IN ('partly_late', 'changed', 'frozen') "
						"AND late_id IN (SELECT id FROM sink WHERE is_partly)",
						table, late_plain_detail(step->definition)));

	if (sink_count(listed->suspects) > 0)
		cleared += sinks_run(
			listed->suspects, failures,
			psprintf(
				"DELETE FROM %s WHERE late_reason IN ('error', 'no_time') AND %s AND %s AND %s",
				table, is_suspect(listed), failure_is_in_scope(listed, table),
				is_not_among(listed, table, "other_sink")));
	tuplestore_end(listed->suspects->rows);

	step->execution->counts.rows_failed += (int64) sink_write(
		failures,
		sink_count(failures) == 0
			? NULL
			: psprintf("INSERT INTO %s (%s) SELECT * FROM sink WHERE %s AND %s ORDER BY late_id",
					   sql_relation_name(step->stream->parts[PART_LATE]),
					   sql_column_list(failures->desc), failure_is_in_scope(listed, "sink"),
					   is_not_among(listed, "sink", table)));
	recomputation->outcome.late_cleared += (int64) cleared;
}
