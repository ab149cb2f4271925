/*
 * admit.c
 *		Decides for each row whether it is late (rule 5), and notes its time for the watermark.
 *
 * A row is judged by the marks and the state as they were before the step (rule 1). One that is not
 * behind the watermark is in time for every kind of window, and costs one comparison. If the engine's
 * input is only columns of the source, such rows go to the store together, by column.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "stream/state/given_up.h"
#include "stream/step/admit.h"
#include "stream/step/result_writer.h"
#include "stream/step/expiry.h"

/* So many rows stay in the processor's cache between their being copied and their being added. */
#define MAX_STRIP_ROWS 512

/* Consecutive rows of a batch, all plainly in time, as the engine's input. */
struct Strip
{
	InputBatch input; /* has rows left only while the store is adding them */
	int first;		  /* the row of the batch that it begins with */
	int64 times[MAX_STRIP_ROWS];
	InputColumn *columns;
	Datum *values; /* column after column */
	bool *isnull;
};

/*
 * A recording refuses a row beyond max_past. When it reads its source again, the rows that it once took
 * may have fallen that far behind, so it refuses only those that are older than all of them.
 */
static int64
earliest_time(const Admission *admission)
{
	const Step *step = admission->step;
	int64 earliest;

	if (!OidIsValid(step->stream->parts[PART_RECORDING]))
		return TIME_MIN;
	earliest = watermarks_earliest(step->watermarks, &watermarks_own(step->watermarks)->before);
	return admission->is_new ? earliest : Min(earliest, step->progress->oldest_time);
}

/* Does each row get a processing time of its own? They rise in order of arrival. */
bool
admit_gives_own_times(const Definition *definition)
{
	return definition->timing == TIMING_PROCESSING && definition->shape->kind->one_for_each_time;
}

static List *
find_own_times(const Definition *definition)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, admit_gives_own_times(definition) ? definition->spec->inputs : NIL)
	{
		if (definition_is_processing_time(lfirst(lc)))
			columns = lappend_int(columns, foreach_current_index(lc));
	}
	return columns;
}

/* The pass raises the watermark past these times, and the next one starts no earlier than that. */
static pg_noinline void
give_own_time(Admission *admission, Datum *values)
{
	Execution *execution = admission->step->execution;
	int64 time = Max(DatumGetTimestampTz(values[0]), execution->free_time);
	ListCell *lc;

	foreach(lc, admission->own_times)
		values[lfirst_int(lc)] = TimestampTzGetDatum(time);
	execution->free_time = time + 1;
}

void
admit_begin_batch(Admission *admission, Batch *batch)
{
	Step *step = admission->step;

	if (admission->value.values == NULL)
	{
		admission->value =
			(Key){palloc(INDEX_MAX_KEYS * sizeof(Datum)), palloc(INDEX_MAX_KEYS * sizeof(bool))};
		admission->own_times = find_own_times(step->definition);
	}
	admission->batch = batch;
	admission->is_new = admission->judge == NULL || admission->judge->rows_are_new;
	admission->takes_timely = admission->judge == NULL || admission->judge->takes_timely;
	admission->earliest = earliest_time(admission);
	admission->has_judged = false;
	admission->fates = palloc0(batch->count);
	admission->own = watermarks_are_by_key(step->stream) ? NULL : watermarks_own(step->watermarks);
	admission->least = TIME_MAX;
	admission->greatest = admission->greatest_usable = TIME_MIN;
}

static inline Key
batch_row(const Batch *batch, int row)
{
	int at = row * batch->desc->natts;

	return (Key){batch->values + at, batch->isnull + at};
}

void
admit_list_if_missed(Step *step, Key source, uint8 fate)
{
	if (fate == FATE_UNMATCHED)
		late_add_row(step->late, LATE_UNMATCHED, NULL, source);
	else if ((fate & FATE_MISSED) && !(fate & FATE_FAILED))
		late_add_row(step->late, fate & FATE_TAKEN ? LATE_PARTLY : LATE_LATE, NULL, source);
}

static void
settle_fate(Admission *admission, Key source, uint8 fate)
{
	RowJudge *judge = admission->judge;

	if (judge == NULL)
		admit_list_if_missed(admission->step, source, fate);
	else if (judge->settle != NULL)
		judge->settle(judge, source, fate);
}

/* Only now is the fate of a row known that a join has made several of. */
static void
settle_fates(Admission *admission)
{
	Batch *batch = admission->batch;
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);

	for (int row = 0; row < batch->count; row++)
		settle_fate(admission, batch_row(batch, row), admission->fates[row]);
	MemoryContextSwitchTo(caller);
}

void
admit_end_batch(Admission *admission)
{
	Watermarks *watermarks = admission->step->watermarks;
	bool is_new = admission->is_new;

	/* These three stand for all of the batch's times. */
	if (admission->least <= admission->greatest)
	{
		watermarks_observe(watermarks, admission->least, NULL, is_new);
		watermarks_observe(watermarks, Max(admission->greatest_usable, admission->least), NULL,
						   is_new);
		watermarks_observe(watermarks, admission->greatest, NULL, is_new);
	}
	if (admission->has_judged || !admission->takes_timely)
		settle_fates(admission);
	admission->rows += admission->batch->count;
	pfree(admission->fates);
}

/* Lists the current row. A join may make several rows of one, which is still listed only once. */
void
admit_fail(Admission *admission, LateReason reason, const char *detail)
{
	uint8 *fate = &admission->fates[admission->current];

	if (!(*fate & FATE_FAILED) && (admission->judge == NULL || admission->judge->lists_failures))
		late_add_row(admission->step->late, reason, detail,
					 batch_row(admission->batch, admission->current));
	*fate |= FATE_FAILED;
}

/*
 * Lists the new and changed rows that may have lost partners to a purge before they were joined. "purged_in"
 * has for each row the number of that source, or 0. The windows keep what the query has made of them.
 */
void
admit_list_bereft(Admission *admission, const int *purged_in)
{
	Step *step = admission->step;
	MemoryContext caller;

	if (admission->judge == NULL || admission->judge->waiting == WAIT_HIDE ||
		!admission->judge->finds_unmatched)
		return;
	caller = MemoryContextSwitchTo(admission->batch->memory);
	for (int row = 0; row < admission->batch->count; row++)
	{
		if (purged_in[row] == 0 ||
			(admission->fates[row] & (FATE_FROZEN | FATE_FAILED | FATE_UNMATCHED)))
			continue;
		late_add_row(
			step->late, LATE_FROZEN,
			psprintf("joined without any partners that were purged from %s",
					 sql_relation_name(step->inputs[purged_in[row]].definition->source.relid)),
			batch_row(admission->batch, row));
	}
	MemoryContextSwitchTo(caller);
}

/* Does it matter why the query has made nothing of a row? */
bool
admit_finds_unmatched(const Admission *admission)
{
	const RowJudge *judge = admission->judge;

	if (admission->step->policy.read_only)
		return judge != NULL && judge->place_unmatched != NULL;
	return admission->is_backfill || judge == NULL || judge->finds_unmatched;
}

/* And when a row without a partner was? */
bool
admit_places_unmatched(const Admission *admission)
{
	return admission->step->definition->timing == TIMING_EVENT &&
		   (admission->is_backfill ||
			(admission->judge != NULL && admission->judge->place_unmatched != NULL));
}

void
admit_unmatched(Admission *admission, int row)
{
	if (admission->is_backfill)
		admission->step->execution->counts.rows_unmatched++;
	else
	{
		admission->fates[row] = FATE_UNMATCHED;
		admission->has_judged = true;
	}
}

/* Takes the current row's own time and keys. The current memory context takes the garbage. */
void
admit_place_unmatched(Admission *admission, Datum *values, bool *isnull)
{
	Step *step = admission->step;
	InputRow row = {.key = {values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY},
					.source = batch_row(admission->batch, admission->current),
					.number = admission->rows + admission->current,
					.input = {values, isnull}};

	if (isnull[0] || !time_from_datum(step->shape->time_type, values[0], &row.time.time))
		return;
	if (admission->is_backfill)
		given_up_add(step->input->progress, step->definition, row.source, row.time.time);
	else
		admission->judge->place_unmatched(admission->judge, &row);
}

/* A chain keeps no slice of a sealed window, so only the result can tell, if it has them all. */
static bool
may_join_sealed(const Step *step, const InputRow *row)
{
	ResultRanges *results;
	int64 until;

	if (step->definition->query->havingQual != NULL ||
		retain_has_expired(step, row->watermark, row->time.time))
		return true;
	results = result_ranges_open(step);
	until = result_ranges_sealed_until(results, row->key, row->watermark->before.marks.sealed);
	result_ranges_close(results);
	return row->time.time < until;
}

/* Rule 5. */
uint8
admit_fate_by_marks(Step *step, const InputRow *row)
{
	WindowShape *shape = step->shape;
	int64 sealed = row->watermark->before.marks.sealed;
	int64 time = row->time.time;
	Slice slice;
	int64 least;
	int64 greatest;

	if (time >= sealed)
		return FATE_TAKEN;
	if (shape->kind->is_late != NULL)
	{
		bool has_before;

		/* Without their state, such windows are only found again from all of their key's rows. */
		if (step->policy.ignores_state)
			return FATE_TAKEN;
		has_before = shape->kind->is_late != window_is_late_at_once &&
					 state_find_before(step->state, row->key, time, &slice);
		if (shape->kind->is_late(shape, &row->time, has_before ? &slice : NULL, sealed))
			return FATE_MISSED;

		/* Sealed windows all come before the stored slices. */
		return window_is_chained(shape->kind) && !has_before && may_join_sealed(step, row)
				   ? FATE_MISSED
				   : FATE_TAKEN;
	}
	slice = window_slice_of_row(shape, &row->time);
	shape->kind->seal_points(shape, &slice, &least, &greatest);
	return (sealed >= least ? FATE_MISSED : 0) | (sealed < greatest ? FATE_TAKEN : 0);
}

/* The judge of a reading that is only there to move watermarks, or to keep the rows that wait. */
uint8
admit_ignore(RowJudge *judge, const InputRow *row)
{
	return FATE_IGNORED;
}

/* For a row that is not plainly in time. Returns whether to store it. */
static pg_noinline bool
judge_row(Admission *admission, const Watermark *watermark, int64 time, Datum *values, bool *isnull)
{
	Step *step = admission->step;
	RowJudge *judge = admission->judge;
	InputRow row = {engine_row_time(step->engine, time, values, isnull),
					{values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY},
					batch_row(admission->batch, admission->current),
					admission->rows + admission->current,
					watermark,
					{values, isnull}};
	uint8 fate = judge != NULL ? judge->judge(judge, &row) : admit_fate_by_marks(step, &row);

	if (admission->takes_timely && !admission->joins)
		settle_fate(admission, row.source, fate);
	else
		admission->has_judged |= fate != FATE_TAKEN;
	admission->fates[admission->current] |= fate;
	return (fate & FATE_TAKEN) && !(fate & FATE_REREAD) && (judge == NULL || judge->stores);
}

/* May a row with this time move a watermark? */
static inline bool
is_observed(const Admission *admission, int64 time)
{
	return likely(admission->is_new) ||
		   span_contains(admission->judge->observed, span_of_instant(time));
}

static inline void
observe_time(Admission *admission, int64 time)
{
	admission->least = Min(admission->least, time);
	admission->greatest = Max(admission->greatest, time);
	if (time <= admission->step->units.furthest)
		admission->greatest_usable = Max(admission->greatest_usable, time);
	else
		admission->step->execution->counts.rows_ahead += admission->is_new;
}

static void
observe_value(Admission *admission, int64 time, const Key *value)
{
	Step *step = admission->step;

	step->execution->counts.rows_ahead += admission->is_new && time > step->units.furthest;
	watermarks_observe(step->watermarks, time, value, admission->is_new);
}

static pg_noinline void
observe_by_value(Admission *admission, int64 time, const Datum *values, const bool *isnull)
{
	Key source = batch_row(admission->batch, admission->current);
	ListCell *lc;

	foreach(lc, admission->step->execution->watermark_inputs)
	{
		int column = lfirst_int(lc);

		admission->value.values[foreach_current_index(lc)] =
			column >= 0 ? values[column] : source.values[-column - 1];
		admission->value.isnull[foreach_current_index(lc)] =
			column >= 0 ? isnull[column] : source.isnull[-column - 1];
	}
	observe_value(admission, time, &admission->value);
}

/*
 * Takes a row of the engine's input. Returns true if the store is full. The current memory context
 * takes the garbage.
 */
bool
admit_row(Admission *admission, Datum *values, bool *isnull)
{
	Step *step = admission->step;
	const WindowShape *shape = step->shape;
	const Watermark *watermark = admission->own;
	int64 time;

	if (unlikely(admission->own_times != NIL))
		give_own_time(admission, values);
	if (shape->by_arrival)
		time = store_next_arrival(step->store);
	else if (isnull[0] || !time_from_datum(shape->time_type, values[0], &time))
	{
		admit_fail(admission, LATE_NO_TIME, NULL);
		return false;
	}
	if (unlikely(time < admission->since))
	{
		admission->fates[admission->current] |= FATE_IGNORED;
		return false;
	}
	if (unlikely(time < admission->earliest))
	{
		admit_fail(admission, LATE_ERROR,
				   "the time is max_past or more behind the greatest time read");
		return false;
	}

	if (admission->observes && is_observed(admission, time))
	{
		if (step->stream->watermark_columns == NIL)
			observe_time(admission, time);
		else
			observe_by_value(admission, time, values, isnull);
	}

	if (time > step->units.furthest && OidIsValid(step->stream->parts[PART_RECORDING]))
	{
		admit_fail(admission, LATE_ERROR, "the time is more than max_future ahead of the clock");
		return false;
	}

	/* A key that can have no watermark must fail here, where it is the row's fault. */
	if (watermark == NULL)
		watermark = watermarks_of_key(step->watermarks,
									  (Key){values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY});

	if (likely(admission->takes_timely && time >= watermark->before.marks.watermark))
		admission->fates[admission->current] |= FATE_TAKEN;
	else if (!judge_row(admission, watermark, time, values, isnull))
		return false;
	return store_add(step->store, time, values, isnull);
}

/* Does admit_row do no more for a row in time than admit_strip? Reading a date may fail. */
bool
admit_takes_strips(const Admission *admission)
{
	const Step *step = admission->step;

	return admission->takes_timely && (admission->is_new || !admission->observes) &&
		   admission->own != NULL && step->stream->watermark_columns == NIL &&
		   admission->own_times == NIL && !step->shape->by_arrival &&
		   step->shape->time_type != TIME_DATE;
}

static Strip *
create_strip(const Admission *admission)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(admission->batch));
	Size width = admission->step->engine->input->natts;
	Strip *strip = palloc(sizeof(Strip));

	strip->input = (InputBatch){0};
	strip->columns = palloc(width * sizeof(InputColumn));
	strip->values = palloc(width * MAX_STRIP_ROWS * sizeof(Datum));
	strip->isnull = palloc(width * MAX_STRIP_ROWS * sizeof(bool));
	MemoryContextSwitchTo(caller);
	return strip;
}

/* Gives the strip the times of up to "most" rows, for as long as they are in time. Returns how many. */
static int
take_times(Admission *admission, int column, int most)
{
	const Step *step = admission->step;
	const Batch *batch = admission->batch;
	Strip *strip = admission->strip;
	TimeType type = step->shape->time_type;
	Size width = batch->desc->natts;
	const Datum *values = batch->values + strip->first * width + column;
	const bool *isnull = batch->isnull + strip->first * width + column;
	int64 from =
		Max(Max(admission->since, admission->earliest), admission->own->before.marks.watermark);
	int64 until = step->units.furthest;
	int64 least = TIME_MAX;
	int64 greatest = TIME_MIN;
	int count = 0;

	for (; count < most; count++, values += width, isnull += width)
	{
		int64 time;

		if (*isnull || !time_from_datum(type, *values, &time) || time < from || time > until)
			break;
		strip->times[count] = time;
		least = Min(least, time);
		greatest = Max(greatest, time);
	}
	if (count > 0 && admission->observes)
	{
		observe_time(admission, least);
		observe_time(admission, greatest);
	}
	return count;
}

/*
 * Takes rows of the batch as admit_row would, from "next" to "until" or less, and moves "next" past them.
 * It takes none unless that row is plainly in time. "columns" says which of the batch's each of the
 * engine's is. Returns true if the store is full.
 */
bool
admit_strip(Admission *admission, const int *columns, int *next, int until)
{
	Strip *strip = admission->strip;
	int count;
	bool full;

	if (strip == NULL)
		strip = admission->strip = create_strip(admission);
	strip->first = *next;
	count = take_times(admission, columns[0], Min(until - *next, MAX_STRIP_ROWS));
	if (count == 0)
		return false;

	for (int i = 0; i < admission->step->engine->input->natts; i++)
	{
		Datum *values = strip->values + (Size) i * MAX_STRIP_ROWS;
		bool *isnull = strip->isnull + (Size) i * MAX_STRIP_ROWS;

		if (!batch_read_column(admission->batch, columns[i], *next, count, values, isnull))
			isnull = NULL;
		strip->columns[i] = (InputColumn){values, isnull};
	}
	memset(admission->fates + *next, FATE_TAKEN, count);

	strip->input = (InputBatch){.count = count, .columns = strip->columns, .times = strip->times};
	full = store_add_batch(admission->step->store, &strip->input);
	*next += strip->input.next;
	strip->input.count = 0;
	return full;
}

/* After an error. If a strip's row has raised it, makes that the current one, and moves "next" past it. */
void
admit_leave_strip(Admission *admission, int *next)
{
	Strip *strip = admission->strip;

	if (strip == NULL || strip->input.next >= strip->input.count)
		return;
	admission->current = strip->first + strip->input.next;
	*next = admission->current + 1;
	strip->input.count = 0;
}

/* Raises the error that admit_row would for a row's own window. The store stays as it is. */
bool
admit_check(Admission *admission, Datum *values, bool *isnull)
{
	const Step *step = admission->step;
	int64 time;

	if (!step->shape->by_arrival && !isnull[0] &&
		time_from_datum(step->shape->time_type, values[0], &time))
	{
		RowTime row = engine_row_time(step->engine, time, values, isnull);

		(void) window_slice_of_row(step->shape, &row);
	}
	return false;
}

/* Takes a row of the time and the values of watermark_by. The store stays as it is. */
bool
admit_observe(Admission *admission, Datum *values, bool *isnull)
{
	Step *step = admission->step;
	int64 time;

	if (isnull[0] || !time_from_datum(step->shape->time_type, values[0], &time) ||
		time < admission->earliest || !is_observed(admission, time))
		return false;
	if (step->stream->watermark_columns == NIL)
		observe_time(admission, time);
	else
		observe_value(admission, time, &(Key){values + 1, isnull + 1});
	return false;
}
