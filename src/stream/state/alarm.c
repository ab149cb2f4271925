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

static DueSince
all_alarms(const Progress *progress)
{
	return (DueSince){note_id_of_kind(NOTE_ALARM), progress->alarm_since};
}

/* TIME_MAX is never. Returns whether the progress has changed. The current memory context takes the garbage. */
bool
alarm_set(Notes *notes, Key key, int64 time, Progress *progress)
{
	Note old = {.kind = NOTE_ALARM, .key = key, .serial = TIME_MAX};
	bool exists = notes_find(notes, &old);

	if (old.serial == time)
		return false;
	if (exists)
		notes_delete(notes, old.place);
	if (time != TIME_MAX)
		notes_add(notes, &(Note){.kind = NOTE_ALARM, .key = key, .serial = time});
	if (time >= progress->alarm_since)
		return false;
	progress->alarm_since = time;
	return true;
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
	Progress *progress = context->progress;
	Notes *notes;

	if (!context->engine->window->kind->falls_silent)
		return;
	progress->alarm_since =
		state_least_due(context->stream, all_alarms(progress), context->snapshot);
	notes = notes_open(context);
	notes_visit_between(notes, NOTE_ALARM, progress->alarm_since, progress->recording_clock,
						visit_alarm, &(AlarmVisit){visitor, argument});
	notes_close(notes);
}

/* How far the clock can go towards "to" if about so many keys may fall silent. Counts those off. */
int64
alarms_reach(const StepContext *context, int64 to, int64 *keys)
{
	if (!context->engine->window->kind->falls_silent || *keys == PACE_UNLIMITED)
		return to;
	return state_reach(context->stream, all_alarms(context->progress), to, keys, context->snapshot);
}

/* TIME_MAX if there is none. */
int64
alarms_earliest(const Stream *stream)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	int64 earliest = state_least_due(stream, all_alarms(&stream->progress), snapshot);

	UnregisterSnapshot(snapshot);
	return earliest;
}
