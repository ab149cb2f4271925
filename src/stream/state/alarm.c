/*
 * alarm.c
 *		Keeps a note for each key that will fall silent, with the clock at which it does.
 *
 * A slice is due by its key's watermark, which stands still while the key is silent. An alarm is due by the
 * recording's clock. Each sweep of a key sets its alarm anew, so the alarms that the clock reaches are just
 * those of the keys that fall silent, however many others there are.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "stream/state/alarm.h"
#include "support/pace.h"

typedef struct AlarmVisit
{
	SliceVisitor visitor;
	void *argument;
} AlarmVisit;

static void
copy_note(const Note *note, void *copy)
{
	*(Note *) copy = *note;
}

/* TIME_MAX is never. The current memory context takes the garbage. */
void
alarm_set(Notes *notes, Key key, int64 time)
{
	Note old = {.serial = TIME_MAX};

	notes_visit_key(notes, NOTE_ALARM, key, copy_note, &old);
	if (old.serial == time)
		return;
	if (old.serial != TIME_MAX)
		notes_delete(notes, old.place);
	if (time != TIME_MAX)
		notes_add(notes, &(Note){.kind = NOTE_ALARM, .key = key, .serial = time});
}

static void
visit_alarm(const Note *note, void *context)
{
	const AlarmVisit *visit = context;

	visit->visitor(&(Slice){0}, note->key, visit->argument);
}

/* Shows the visitor an empty slice of each key whose alarm the clock has reached. */
void
alarms_visit_due(const StepContext *context, SliceVisitor visitor, void *argument)
{
	Notes *notes;

	if (!context->engine->window->kind->falls_silent)
		return;
	notes = notes_open(context);
	notes_visit_up_to(notes, NOTE_ALARM, context->progress->recording_clock, visit_alarm,
					  &(AlarmVisit){visitor, argument});
	notes_close(notes);
}

/* How far the clock can go towards "to" if about so many keys may fall silent. Counts those off. */
int64
alarms_reach(const StepContext *context, int64 to, int64 *keys)
{
	if (!context->engine->window->kind->falls_silent || *keys == PACE_UNLIMITED)
		return to;
	return state_reach(context->stream, note_id_of_kind(NOTE_ALARM), to, keys, context->snapshot);
}

/* TIME_MAX if there is none. */
int64
alarms_earliest(const Stream *stream)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	int64 earliest = state_least_due(stream, note_id_of_kind(NOTE_ALARM), snapshot);

	UnregisterSnapshot(snapshot);
	return earliest;
}
