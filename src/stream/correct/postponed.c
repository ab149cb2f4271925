/*
 * postponed.c
 *		Stores the dirty keys and spans that a pass of the worker leaves to later ones, as notes.
 *
 * The rows that made them dirty have left the inbox, so any later pass that empties the inbox may compute
 * them. Until then no watermark passes Progress.dirty_since, so that none of their windows is sealed.
 *
 * A purge may freeze such a window while it waits. Unless the window has taken the difference, rule 15 would
 * list the row. But that is gone, so the late table gets an entry that only names the times.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "stream/catalog/frozen.h"
#include "stream/correct/postponed.h"
#include "stream/state/note.h"

/* The flags of a note's range. These numbers are stored. */
#define FOR_EVERY_KEY 1 /* the note's own key is all NULL */
#define FOR_SEALED_TOO 2
#define IS_AMENDED 4 /* see Triage */

/* The notes, open in a step of their own. */
typedef struct Postponed
{
	Step *step;
	Notes *notes;
	Triage *triage;
	MemoryContext garbage;
	Span refused;

	/* For the visitors. */
	Dirty *read;
	const List *done;
	bool has_kept; /* some note that an earlier pass has left */
	uint8 flags;
} Postponed;

bool
postponed_exist(const Progress *progress)
{
	return progress->postponed_at != DT_NOEND;
}

/* An entry for changes at some times, which a frozen window may have missed. */
static void
list_refused(Step *step, Span times)
{
	TimeType type = time_of_bounds(step->shape->time_type);
	int64 first = Max(times.since, time_least(type));
	int64 last = Min(times.until - 1, time_greatest(type));

	late_add_row(step->late, LATE_FROZEN,
				 psprintf("changes between %s and %s, which were waiting to be corrected",
						  sql_value_text(time_bound_type(type), Int64GetDatum(first)),
						  sql_value_text(time_bound_type(type), Int64GetDatum(last))),
				 (Key){0});
}

static Postponed
open_postponed(Execution *execution, Triage *triage)
{
	Step *step = step_begin(execution, (StepPolicy){0}, NULL);
	StepContext context = step_context(step);

	execution->active = true;
	return (Postponed){
		step, notes_open(&context), triage,
		AllocSetContextCreate(CurrentMemoryContext, "windowing note", ALLOCSET_SMALL_SIZES),
		EMPTY_SPAN};
}

static void
close_postponed(Postponed *postponed)
{
	if (!span_is_empty(postponed->refused))
		list_refused(postponed->step, postponed->refused);
	notes_close(postponed->notes);
	MemoryContextDelete(postponed->garbage);
	step_end(postponed->step);
}

static Span
times_of_windows(const Step *step, Span dirty)
{
	return window_rows_needed(step->shape, window_affected(step->shape, dirty));
}

/* How much of the windows' time is frozen. It is a note's serial, and any purge there makes it grow. */
static int64
frozen_length(const Step *step, Span dirty)
{
	Span times = times_of_windows(step, dirty);
	int64 length = 0;

	for (int i = 0; i < frozen_count(step->progress); i++)
	{
		Span frozen = span_intersection(frozen_nth(step->progress, i), times);

		if (!span_is_empty(frozen))
			length = time_add(length, span_length(frozen));
	}
	return length;
}

/* Only fixed windows under one watermark are known to be sealed by their times alone. */
static void
hold_watermarks(const Step *step, Span dirty)
{
	Progress *progress = step->progress;

	if (dirty.since < progress->dirty_since &&
		(step->shape->kind->follows_rows || watermarks_are_by_key(step->stream) ||
		 times_of_windows(step, dirty).until > progress->clock.marks.sealed))
		progress->dirty_since = dirty.since;
}

static void
add_note(Key key, Span span, void *context)
{
	Postponed *postponed = context;
	Step *step = postponed->step;
	MemoryContext caller = MemoryContextSwitchTo(postponed->garbage);
	Note note = {
		NOTE_DIRTY, key, {span.since, span.until, postponed->flags}, frozen_length(step, span)};

	if (key.values == NULL || !state_key_fits(step->engine->keys, key))
	{
		note.key = (Key){palloc0(INDEX_MAX_KEYS * sizeof(Datum)),
						 memset(palloc(INDEX_MAX_KEYS), true, INDEX_MAX_KEYS)};
		note.range.flags |= FOR_EVERY_KEY;
	}
	if (!notes_has(postponed->notes, NOTE_DIRTY, note.key, &note.range))
		notes_add(postponed->notes, &note);
	hold_watermarks(step, span);
	step->progress->postponed_at = Min(step->progress->postponed_at, step->units.wall);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(postponed->garbage);
}

static Span
span_of_note(const Note *note)
{
	return (Span){note->range.start, note->range.end};
}

static void
add_to(Dirty *dirty, const Note *note)
{
	dirty_add(dirty, note->range.flags & FOR_EVERY_KEY ? EVERY_KEY : note->key, span_of_note(note));
}

static void
read_note(const Note *note, void *context)
{
	Postponed *postponed = context;

	add_to(postponed->read, note);
	postponed->triage->applies |= (note->range.flags & FOR_SEALED_TOO) != 0;
}

/* Returns a new set of all that is stored, and all that the triage has found dirty. */
Dirty *
postponed_read(Execution *execution, Triage *triage)
{
	Postponed postponed = open_postponed(execution, triage);

	postponed.read = dirty_copy(triage->dirty);
	notes_visit_all(postponed.notes, NOTE_DIRTY, read_note, &postponed);
	close_postponed(&postponed);
	return postponed.read;
}

static void
take_note_if_done(const Note *note, void *context)
{
	Postponed *postponed = context;
	Span span = span_of_note(note);
	bool is_touched = false;
	ListCell *lc;

	foreach(lc, postponed->done)
		is_touched |= span_overlaps(span, *(const Span *) lfirst(lc));
	if (!is_touched)
	{
		postponed->has_kept = true;
		hold_watermarks(postponed->step, span);
		return;
	}
	if (!(note->range.flags & IS_AMENDED) && frozen_length(postponed->step, span) > note->serial)
		postponed->refused = span_union(postponed->refused, span);
	add_to(postponed->triage->dirty, note);
	notes_delete(postponed->notes, note->place);
}

/*
 * "done" has the Spans in which all that postponed_read gave has been computed. What remains of the notes
 * there joins the triage's dirty set, from which those spans are taken too.
 */
void
postponed_remove(Execution *execution, Triage *triage, const List *done)
{
	Postponed postponed = open_postponed(execution, triage);
	Progress *progress = postponed.step->progress;
	ListCell *lc;

	postponed.done = done;
	progress->dirty_since = TIME_MAX;
	notes_visit_all(postponed.notes, NOTE_DIRTY, take_note_if_done, &postponed);
	foreach(lc, done)
		dirty_free(dirty_take(triage->dirty, *(const Span *) lfirst(lc)));
	if (!postponed.has_kept && dirty_is_empty(triage->dirty))
		progress->postponed_at = DT_NOEND;
	close_postponed(&postponed);
}

/* Stores what the triage has left dirty. */
void
postponed_add(Execution *execution, Triage *triage)
{
	Postponed postponed = open_postponed(execution, triage);

	postponed.flags = triage->applies ? FOR_SEALED_TOO : 0;
	dirty_visit(triage->dirty, add_note, &postponed);
	postponed.flags |= IS_AMENDED;
	dirty_visit(triage->amended, add_note, &postponed);
	close_postponed(&postponed);
}

/* Does the work of undecided_list_refused for a scope whose rows are gone. */
void
postponed_list_refused(Execution *execution, const Scope *scope)
{
	Span refused = EMPTY_SPAN;
	Step *step;
	ListCell *lc;

	foreach(lc, (scope_needs_gaps(scope->shape) || engine_sees_across(execution->engine)) &&
						scope->purges != NULL
					? scope->members
					: NIL)
	{
		const Region *region = ((const KeyRegions *) lfirst(lc))->regions;

		if (!span_contains(region_takes(scope, region), region->changed))
			refused = span_union(refused, region->changed);
	}
	if (span_is_empty(refused))
		return;
	step = step_begin(execution, (StepPolicy){0}, NULL);
	list_refused(step, refused);
	step_end(step);
}
