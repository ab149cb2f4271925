/*
 * purged_values.c
 *		Runs the rows that a DELETE has purged through the query, to find each key's last values among them.
 *
 * The first window after a purge needs those if it is computed again. The notes (state/carried.c) say that no
 * later value has been purged, so they all go if a purge comes without its rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "stream/correct/purged_values.h"
#include "stream/step/intake.h"

typedef struct PurgeSurvey
{
	Deletions *deletions;
	bool has_rows;
	bool lacks_rows;
	int64 since; /* the least time that is purged */
} PurgeSurvey;

static bool
survey_group(const GroupHeader *header, void *context)
{
	PurgeSurvey *survey = context;
	Span purged = deletions_purge_at(survey->deletions, header);

	if (header->kind == GROUP_DELETED)
		survey->has_rows |= !deletions_is_correction(survey->deletions, header);
	else
		survey->lacks_rows |= !span_is_empty(purged);
	survey->since = Min(survey->since, purged.since);
	return false;
}

static bool
filter_purged(const GroupHeader *header, void *deletions)
{
	return header->kind == GROUP_DELETED && !deletions_is_correction(deletions, header);
}

static uint8
take_row(RowJudge *judge, const InputRow *row)
{
	return FATE_TAKEN;
}

/* The parts of a slice come in the order of their rows, but its blocks of samples in that of time. */
static void
take_last_points(const LineSet *set, const Cell *cell, LinePoint *points, int64 *arrivals)
{
	for (int i = 0; i < set->count; i++)
	{
		Samples *samples = &cell->traces[i].samples;
		const Sample *last;

		samples_sort(&set->lines[i], samples);
		if (samples->count == 0)
			continue;
		last = &samples->items[samples->count - 1];
		if (points[i].exists && (last->time < points[i].time ||
								 (last->time == points[i].time && last->arrival < arrivals[i])))
			continue;
		line_point_set(&set->lines[i], &points[i], (LinePoint){true, last->time, last->value});
		arrivals[i] = last->arrival;
	}
}

static void
note_keys(const Step *step, const Progress *before)
{
	Engine *engine = step->engine;
	StepContext context = step_context(step);
	Carried *carried = carried_open(&context);
	CellSource *cells = store_finish(step->store);
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing key", ALLOCSET_DEFAULT_SIZES);
	Key key;

	while (cells->next_key(cells, &key))
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);
		LinePoint *points = palloc0(engine->lines->count * sizeof(LinePoint));
		int64 *arrivals = palloc0(engine->lines->count * sizeof(int64));
		Cell *cell;

		while ((cell = cells->next_cell(cells)) != NULL)
		{
			CHECK_FOR_INTERRUPTS();
			take_last_points(engine->lines, cell, points, arrivals);
			cell_free(engine, cell);
		}
		if (state_key_fits(engine->keys, key))
			carried_note_purged(carried, key, points, before);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	MemoryContextDelete(garbage);
	carried_close(carried);
}

/*
 * Is it sure that the query makes the same of a row as when it counted it? And is it worth the cost? In a
 * queue every row is purged, so no sealed window is computed again.
 */
static bool
is_of_use(const Step *step)
{
	return !definition_has_lookups(step->definition) && step->units.purge_after != 0 &&
		   !contain_mutable_functions((Node *) list_make2(step->definition->query->jointree,
														  step->definition->spec->inputs));
}

/* For a stream that has lines. "before" has the frozen times without the inbox's purges. */
void
purged_values_note(Step *step, Inbox *inbox, Deletions *deletions, const Progress *before)
{
	PurgeSurvey survey = {.deletions = deletions, .since = TIME_MAX};
	RowJudge judge = {.judge = take_row, .stores = true, .observed = EMPTY_SPAN};
	Step apart = *step;

	inbox_read(inbox, NULL, survey_group, &survey);
	if (survey.lacks_rows || (survey.has_rows && !is_of_use(step)))
	{
		notes_delete_up_to(step->stream, NOTE_PURGED, TIME_MAX);
		return;
	}
	if (!survey.has_rows)
		return;

	apart.store = store_create(step->engine, 0);
	(void) intake_read_groups(intake_create(&apart, &judge, NULL), inbox, filter_purged, deletions);
	note_keys(&apart, before);
	store_end(apart.store);

	/* Values that were stale before this purge's times are of no use any more. */
	CommandCounterIncrement();
	if (survey.since != TIME_MAX)
		notes_delete_up_to(step->stream, NOTE_PURGED, survey.since);
}
