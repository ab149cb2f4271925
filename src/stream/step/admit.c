/*
 * admit.c
 *		Decides for each row whether it is late (rule 5), and notes its time for the watermark.
 *
 * A row is judged by the marks and the state as they were before the pass (rule 1). One that is not
 * before the sealing point is in time for every kind of window, and costs one comparison.
 */
#include "postgres.h"

#include "stream/recompute/rebuild.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/admit.h"

/* What has become of a row in each window, or of the rows that a join made of it. Both is partly late. */
#define FATE_TAKEN 1
#define FATE_MISSED 2

void
admit_begin_batch(Admission *admission, Batch *batch)
{
	Pass *pass = admission->pass;

	if (admission->value.values == NULL)
		admission->value =
			(Key){palloc(INDEX_MAX_KEYS * sizeof(Datum)), palloc(INDEX_MAX_KEYS * sizeof(bool))};
	admission->batch = batch;
	admission->listed = palloc0(batch->count * sizeof(bool));
	admission->fates = admission->joins || pass->rebuilding ? palloc0(batch->count) : NULL;
	admission->own =
		watermarks_are_by_key(pass->stream) ? NULL : watermarks_of_key(pass->watermarks, (Key){0});
	admission->least = TIME_MAX;
	admission->greatest = admission->greatest_usable = TIME_MIN;
}

static void
list_row(Admission *admission, int row, LateReason reason, const char *detail)
{
	Batch *batch = admission->batch;
	int at = row * batch->desc->natts;

	if (!admission->listed[row])
		late_add(admission->pass->late, reason, detail, batch->values + at, batch->isnull + at);
	admission->listed[row] = true;
}

/* A row that counts in a rebuild must not stay listed as one that no window has. */
static void
settle_fates(Admission *admission)
{
	Batch *batch = admission->batch;
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);

	for (int row = 0, at = 0; row < batch->count; row++, at += batch->desc->natts)
	{
		bool taken = admission->fates[row] & FATE_TAKEN;
		bool missed = admission->fates[row] & FATE_MISSED;

		if (!admission->pass->rebuilding && missed)
			list_row(admission, row, taken ? LATE_PARTLY : LATE_LATE, NULL);
		else if (admission->pass->rebuilding && taken && !admission->listed[row])
			late_note_counted(admission->pass->late, missed, batch->values + at,
							  batch->isnull + at);
	}
	MemoryContextSwitchTo(caller);
	pfree(admission->fates);
}

void
admit_end_batch(Admission *admission)
{
	Watermarks *watermarks = admission->pass->watermarks;

	/* These three stand for all of the batch's times. */
	if (admission->least <= admission->greatest)
	{
		watermarks_observe(watermarks, admission->least, NULL);
		watermarks_observe(watermarks, Max(admission->greatest_usable, admission->least), NULL);
		watermarks_observe(watermarks, admission->greatest, NULL);
	}
	if (admission->fates != NULL)
		settle_fates(admission);
	pfree(admission->listed);
}

/* Lists the current row. A join may make several rows of one, which is still listed only once. */
void
admit_refuse(Admission *admission, LateReason reason, const char *detail)
{
	if (admission->fates != NULL && (reason == LATE_LATE || reason == LATE_PARTLY))
		admission->fates[admission->current] |= FATE_MISSED;
	else
		list_row(admission, admission->current, reason, detail);
}

static RowTime
row_time_of(const Engine *engine, int64 time, const Datum *values, const bool *isnull)
{
	int argument = ENGINE_FIRST_KEY + engine->keys->count;

	if (engine->window->kind->row_arguments != ROW_ARGUMENTS_RANGE)
		return (RowTime){.time = time};
	return (RowTime){time, 0, values[argument], isnull[argument]};
}

/* Judges a row by the spans of its windows. Returns false if none of them takes it. */
static bool
judge_by_span(Admission *admission, int64 time, const Datum *values, const bool *isnull,
			  int64 sealed)
{
	WindowShape *shape = admission->pass->definition->shape;
	RowTime row = row_time_of(admission->pass->engine, time, values, isnull);
	Placement placement = {0};
	Slice slice;
	int64 least;
	int64 greatest;

	shape->kind->place(shape, &row, &placement);
	slice = (Slice){.pos = placement.pos, .first = time, .last = time, .note = placement.note};
	shape->kind->span(shape, &slice, &least, &greatest);

	if (sealed >= least)
		admit_refuse(admission, sealed >= greatest ? LATE_LATE : LATE_PARTLY, NULL);
	return sealed < greatest;
}

/* Judges a row whose time is before the sealing point. Returns false if no window takes it. */
static pg_noinline bool
is_in_time(Admission *admission, int64 time, Datum *values, bool *isnull, int64 sealed)
{
	Pass *pass = admission->pass;
	WindowShape *shape = pass->definition->shape;
	Key key = {values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY};
	Slice before;
	bool has_before;

	if (time < pass->progress->owed_until && !pass->rebuilding)
		span_include(&pass->owed, time);
	if (shape->kind->is_late == NULL)
		return judge_by_span(admission, time, values, isnull, sealed);

	/* Without their state, such windows are only found again from all of their key's rows. */
	if (pass->from_source)
		return true;

	has_before = shape->stretch > 0 && state_find_before(pass->state, key, time, &before);
	if (!shape->kind->is_late(shape, time, has_before ? &before : NULL, sealed))
		return true;
	admit_refuse(admission, LATE_LATE, NULL);
	return false;
}

static inline void
observe_time(Admission *admission, int64 time)
{
	admission->least = Min(admission->least, time);
	admission->greatest = Max(admission->greatest, time);
	if (time <= admission->pass->units.furthest)
		admission->greatest_usable = Max(admission->greatest_usable, time);
}

static pg_noinline void
observe_by_value(Admission *admission, int64 time, const Datum *values, const bool *isnull)
{
	Batch *batch = admission->batch;
	ListCell *lc;

	foreach(lc, admission->pass->watermark_inputs)
	{
		int column = lfirst_int(lc);
		int at = admission->current * batch->desc->natts - column - 1;

		admission->value.values[foreach_current_index(lc)] =
			column >= 0 ? values[column] : batch->values[at];
		admission->value.isnull[foreach_current_index(lc)] =
			column >= 0 ? isnull[column] : batch->isnull[at];
	}
	watermarks_observe(admission->pass->watermarks, time, &admission->value);
}

/* A row that is being read again is never late. */
static pg_noinline bool
readmit(Admission *admission, int64 time, Datum *values, bool *isnull)
{
	Pass *pass = admission->pass;
	Batch *batch = admission->batch;
	RowTime row = row_time_of(pass->engine, time, values, isnull);
	int at = admission->current * batch->desc->natts;

	if (pass->rereading->divert == NULL)
		return store_add(pass->store, time, values, isnull);
	pass->rereading->divert(pass->rereading, &row,
							(Key){values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY},
							(Key){batch->values + at, batch->isnull + at});
	return false;
}

static pg_noinline bool
admit_to_rebuild(Admission *admission, int64 time, Datum *values, bool *isnull, int64 sealed)
{
	Pass *pass = admission->pass;
	Batch *batch = admission->batch;
	int at = admission->current * batch->desc->natts;

	if (time < sealed && pass->rebuild != NULL &&
		!rebuild_takes_row(pass->rebuild,
						   (Key){values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY}, time,
						   sealed, (Key){batch->values + at, batch->isnull + at}))
	{
		admit_refuse(admission, LATE_LATE, NULL);
		return false;
	}
	if (time < sealed && pass->rebuild == NULL &&
		!is_in_time(admission, time, values, isnull, sealed))
		return false;

	/* An old row of a count window may be in sealed windows alone, which stay as they are. */
	if (time >= sealed || !pass->definition->shape->kind->counts)
		admission->fates[admission->current] |= FATE_TAKEN;
	return store_add(pass->store, time, values, isnull);
}

/*
 * Takes a row of the engine's input. Returns true if the store is full. The current memory context
 * takes the garbage.
 */
bool
admit_row(Admission *admission, Datum *values, bool *isnull)
{
	Pass *pass = admission->pass;
	const WindowShape *shape = pass->engine->window;
	const Watermark *watermark = admission->own;
	int64 time;

	if (shape->by_arrival)
		time = store_next_arrival(pass->store);
	else if (isnull[0] || !time_from_datum(shape->time_type, values[0], &time))
	{
		admit_refuse(admission, LATE_NO_TIME, NULL);
		return false;
	}

	if (admission->observes && pass->watermark_inputs == NIL)
		observe_time(admission, time);
	else if (admission->observes)
		observe_by_value(admission, time, values, isnull);

	if (time > pass->units.furthest && OidIsValid(pass->stream->parts[PART_RECORDING]))
	{
		admit_refuse(admission, LATE_ERROR, "the time is more than max_future ahead of the clock");
		return false;
	}

	/* A key that can have no watermark must fail here, where it is the row's fault. */
	if (watermark == NULL)
		watermark = watermarks_of_key(pass->watermarks,
									  (Key){values + ENGINE_FIRST_KEY, isnull + ENGINE_FIRST_KEY});
	if (pass->rereading != NULL)
		return readmit(admission, time, values, isnull);
	if (pass->rebuilding)
		return admit_to_rebuild(admission, time, values, isnull, watermark->before.marks.sealed);
	if (time < watermark->before.marks.sealed &&
		!is_in_time(admission, time, values, isnull, watermark->before.marks.sealed))
		return false;
	if (admission->fates != NULL)
		admission->fates[admission->current] |= FATE_TAKEN;
	return store_add(pass->store, time, values, isnull);
}

/* Raises the error that admit_row would for a row's own window. The store stays as it is. */
bool
admit_check(Admission *admission, Datum *values, bool *isnull)
{
	const Engine *engine = admission->pass->engine;
	WindowShape *shape = engine->window;
	int64 time;

	if (shape->kind->row_arguments == ROW_ARGUMENTS_RANGE && !isnull[0] &&
		time_from_datum(shape->time_type, values[0], &time))
	{
		RowTime row = row_time_of(engine, time, values, isnull);

		shape->kind->place(shape, &row, &(Placement){0});
	}
	return false;
}

/* Takes a row of the time and the values of watermark_by. The store stays as it is. */
bool
admit_observe(Admission *admission, Datum *values, bool *isnull)
{
	Pass *pass = admission->pass;
	int64 time;

	if (isnull[0] || !time_from_datum(pass->engine->window->time_type, values[0], &time))
		return false;
	if (pass->watermark_inputs == NIL)
		observe_time(admission, time);
	else
		watermarks_observe(pass->watermarks, time, &(Key){values + 1, isnull + 1});
	return false;
}
