/*
 * dropped.c
 *		Makes the rows that are listed as unmatched those that a recomputation has found so.
 *
 * A row whose partner has gone drops out of the windows that are computed again. It is listed, so that
 * it counts once more if the partner comes back. That is not done if it may be a row that the stream
 * has given up on. An entry whose row has left the source unseen goes.
 *
 * No row that is counted here is listed as unmatched: see retry_unmatched in correct.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "stream/recompute/recompute_parts.h"
#include "stream/recompute/scope_read.h"
#include "stream/state/given_up.h"
#include "stream/step/intake.h"

struct Dropped
{
	RowJudge judge;
	Recomputation *recomputation;
	RowSink *found;	 /* the captured columns, and as late_id 1 if the row may be listed anew */
	RowSink *listed; /* those, and the late_id */
	bool is_still_unmatched[MAX_GIVEN_UP]; /* some row of that group */
};

/*
 * Is it sure that the row's slice will not count it? It is not known what window or key a lookup gave it,
 * so the keys that are not its own are NULL, which only a region for all keys has.
 */
static bool
is_left_out(Recomputation *recomputation, const InputRow *placed)
{
	Step *step = recomputation->step;
	Scope *scope = recomputation->scope;
	WindowShape *shape = step->shape;
	Span time = span_of_instant(placed->time.time);
	const Region *region = scope_find(scope, placed->key, time);
	InputRow row = *placed;

	if (region == NULL || !span_contains(readmit_source_rows(region, recomputation), time) ||
		(shape->kind->follows_rows ? !span_contains(region->windows, time)
								   : scope_is_frozen(scope, window_rows_needed(shape, time))))
		return false;
	row.watermark = watermarks_of_key(step->watermarks, row.key);
	if (shape->kind->row_arguments != ROW_ARGUMENTS_RANGE && !window_is_chained(shape->kind))
		return readmit_fate(recomputation, &row) & FATE_TAKEN;
	return !scope_is_frozen(scope, region->rows) &&
		   (!recomputation->policy->keeps_sealed ||
			row.time.time >= row.watermark->before.marks.sealed);
}

static void
put(RowSink *sink, Key row, Datum number)
{
	int width = sink->desc->natts - 1;

	memcpy(sink->values, row.values, width * sizeof(Datum));
	memcpy(sink->isnull, row.isnull, width * sizeof(bool));
	sink->values[width] = number;
	sink_put(sink);
}

/* For an unmatched row of the source. One that a recording has kept is not listed anew. */
void
dropped_add_found(Dropped *dropped, const InputRow *row, bool is_kept)
{
	const Step *step = dropped->recomputation->step;
	const Progress *progress = step->input->progress;
	int group = given_up_find(progress, step->definition, row->source, row->time.time);
	bool is_new = group < 0 && !is_kept;

	if (group >= 0)
		dropped->is_still_unmatched[group] = true;
	if ((is_new || progress->retry_at != DT_NOEND) && is_left_out(dropped->recomputation, row))
		put(dropped->found, row->source, Int64GetDatum(is_new));
}

static uint8
judge_listed(RowJudge *judge, const InputRow *row)
{
	Dropped *dropped = (Dropped *) judge;

	if (is_left_out(dropped->recomputation, row))
		put(dropped->listed, row->source, row->source.values[dropped->listed->desc->natts - 1]);
	return FATE_IGNORED;
}

/* Call this before any stored slice is discarded. */
Dropped *
dropped_open(Recomputation *recomputation)
{
	Dropped *dropped = palloc(sizeof(Dropped));
	Step *step = recomputation->step;
	TupleDesc captured = late_captured_columns(step->definition);
	TupleDesc id = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(id, 1, "late_id", INT8OID, -1, 0);
	*dropped = (Dropped){{.judge = judge_listed, .ignores_query = true, .observed = EMPTY_SPAN},
						 recomputation,
						 sink_create(captured, id),
						 sink_create(captured, id)};
	if (step->input->progress->retry_at == DT_NOEND || step->definition->timing != TIMING_EVENT)
		return dropped;

	id = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(id, 1, "late id", INT8OID, -1, 0);
	intake_read_query(
		intake_create(step, &dropped->judge, id),
		psprintf("%s WHERE %s",
				 late_as_source(step->definition,
								psprintf("ONLY %s WHERE " LATE_IS_UNMATCHED,
										 sql_relation_name(step->stream->parts[PART_LATE]))),
				 scope_source_condition(step, recomputation->scope, readmit_source_rows,
										recomputation)));
	return dropped;
}

/* Have all windows of all keys been computed again for some times? */
static bool
is_all_computed(const Recomputation *recomputation, Span times)
{
	const Scope *scope = recomputation->scope;

	if (scope->common == NULL || scope->wanted.values != NULL ||
		recomputation->policy->keeps_sealed)
		return false;
	for (int i = 0; i < scope->common->count; i++)
	{
		const Region *region = &scope->common->regions[i];

		if (span_contains(span_intersection(region->changed, region->bounds), times))
			return !scope_is_frozen(scope, scope->shape->kind->follows_rows
											   ? region->rows
											   : window_rows_needed(scope->shape, times));
	}
	return false;
}

/* Forgets the rows that were given up on, and have now been taken in. */
static void
forget_given_up(const Dropped *dropped)
{
	Step *step = dropped->recomputation->step;
	Progress *progress = step->input->progress;
	int kept = 0;

	for (int i = 0; i < progress->ngiven_up; i++)
	{
		GivenUp group = progress->given_up[i];

		if (dropped->is_still_unmatched[i] || !is_all_computed(dropped->recomputation, group.times))
			progress->given_up[kept++] = group;
		else
			step->execution->counts.rows_unmatched -= group.rows;
	}
	progress->ngiven_up = kept;
}

/* Call this after all else that the recomputation lists. */
void
dropped_close(Dropped *dropped)
{
	Step *step = dropped->recomputation->step;
	PassCounts *counts = &step->execution->counts;
	char *table = sql_relation_name(step->stream->parts[PART_LATE]);
	char *columns = sql_column_list(step->definition->captured);

	if (sink_count(dropped->listed) > 0)
		counts->rows_unmatched -= (int64) sinks_run(
			dropped->listed, dropped->found,
			psprintf(
				"DELETE FROM ONLY %s WHERE late_id IN (SELECT late_id FROM %s WHERE NOT \"late paired\")",
				table, late_pair_rows(step->definition, "sink", "other_sink")));
	if (sink_count(dropped->found) > 0)
	{
		int64 count = (int64) sinks_run(
			dropped->found, dropped->listed,
			psprintf(
				"INSERT INTO %1$s (%2$s, late_id, late_reason, late_detail, late_at) "
				"SELECT %2$s, %3$s + pg_catalog.row_number() OVER (), 'unmatched', %5$s, "
				"pg_catalog.clock_timestamp() FROM %4$s WHERE late_id = 1 AND NOT \"late paired\"",
				table, columns, psprintf(INT64_FORMAT, step->progress->last_late_id),
				late_pair_rows(step->definition, "sink", "other_sink"),
				late_plain_detail(step->definition)));

		step->progress->last_late_id += count;
		counts->rows_unmatched += count;
		if (count > 0)
			late_retry_soon(step->late);
	}
	forget_given_up(dropped);
	tuplestore_end(dropped->found->rows);
	tuplestore_end(dropped->listed->rows);
}
