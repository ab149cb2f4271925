/*
 * carried.c
 *		Keeps the last value of each key's lines when the slice that has it is dropped.
 *
 * That is all that the unsealed windows need. A sealed one that is computed again finds the value before it in
 * the source, which is only right if no purge has taken a later one. The frozen times say where one may have.
 * Three things can rule that out, and otherwise the window is left as it is:
 *
 * - There is no value after the last.
 * - A "floor": a purged value, or the want of any, and a time up to which no later one was purged. A last value
 *   that has been purged becomes the floor when it is displaced.
 * - A second floor, from the rows that a DELETE has purged (correct/purged_values.c).
 *
 * A key has a note for the first two, and one for the third. Their data is a stored format: for each line the
 * last point, the floor's point, and the floor's time. If every line has a max_gap, a note's serial says when
 * all its values are stale.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/state/carried.h"
#include "stream/state/watermark.h"

/* Where the notes are among a key's others. */
#define NOTE_PLACE ((TimeRange){TIME_MIN, TIME_MIN})

typedef struct CarriedLine
{
	LinePoint last;
	LinePoint floor;
	int64 clear_until; /* no value after the floor and before this has been purged */
} CarriedLine;

typedef struct CarriedNote
{
	NoteKind kind;
	ItemPointerData place; /* invalid if it is not stored */
	bool has_changed;
	CarriedLine *lines;
} CarriedNote;

struct Carried
{
	StepContext step;
	const LineSet *set;
	Notes *notes;
	MemoryContext memory; /* of the current key */

	Key key;
	int64 open_start; /* of its first unsealed window */
	CarriedUse use;
	CarriedNote kept;
	CarriedNote purged;
	LinePoint *found; /* for each line, the last that it had before the sweep */
	bool *is_reread;  /* that one holds only if the sweep comes to it again */
	bool is_settled;
	bool is_stale; /* one that no longer holds has had to stay */
};

/* Rows before this are on no line. Adopted windows have counted those before "since". */
int64
carried_since(const Stream *stream)
{
	return option_is_true(&stream->options, OPTION_ADOPT) ? TIME_MIN
														  : option_since(&stream->options);
}

Carried *
carried_open(const StepContext *context)
{
	Carried *carried = palloc0(sizeof(Carried));

	carried->step = *context;
	carried->set = context->engine->lines;
	carried->notes = notes_open(context);
	carried->memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing carried", ALLOCSET_DEFAULT_SIZES);
	return carried;
}

void
carried_close(Carried *carried)
{
	notes_close(carried->notes);
	MemoryContextDelete(carried->memory);
}

static CarriedLine *
unpack_lines(const LineSet *set, const bytea *data)
{
	ByteReader in = {VARDATA_ANY(data), (const char *) data + VARSIZE_ANY(data)};
	CarriedLine *lines = palloc(set->count * sizeof(CarriedLine));

	for (int i = 0; i < set->count; i++)
	{
		lines[i].last = line_point_unpack(&set->lines[i], &in);
		lines[i].floor = line_point_unpack(&set->lines[i], &in);
		bytes_read(&in, &lines[i].clear_until, sizeof(int64));
	}
	return lines;
}

static void
read_note(const Note *note, void *context)
{
	Carried *carried = context;
	CarriedNote *read = note->kind == NOTE_CARRIED ? &carried->kept : &carried->purged;

	read->place = note->place;
	read->lines = unpack_lines(carried->set, note->data);
}

/* A key without a note has had no value, unless notes expire. */
static void
load(Carried *carried, CarriedNote *note, NoteKind kind, bool may_exist)
{
	bool is_clear = kind == NOTE_CARRIED && carried->set->longest_gap == TIME_MAX;

	*note = (CarriedNote){kind, .lines = palloc0(carried->set->count * sizeof(CarriedLine))};
	for (int i = 0; i < carried->set->count; i++)
		note->lines[i].clear_until = is_clear ? TIME_MAX : TIME_MIN;
	if (may_exist)
		notes_visit_at(carried->notes, kind, carried->key, NOTE_PLACE.start, read_note, carried);
}

/* Does not keep a note whose values are all stale at "needed_from". */
static void
save(Carried *carried, CarriedNote *note, int64 needed_from)
{
	int64 stale_at = TIME_MIN;
	StringInfoData out;

	initStringInfo(&out);
	out.len = VARHDRSZ;
	for (int i = 0; i < carried->set->count; i++)
	{
		const Line *line = &carried->set->lines[i];
		const CarriedLine *one = &note->lines[i];
		LinePoint latest = one->last.exists ? one->last : one->floor;

		line_point_pack(line, one->last, &out);
		line_point_pack(line, one->floor, &out);
		bytes_write(&out, &one->clear_until, sizeof(int64));
		if (latest.exists)
			stale_at = Max(stale_at, carried->set->longest_gap == TIME_MAX
										 ? TIME_MAX
										 : line_stale_at(line, latest.time));
	}
	SET_VARSIZE(out.data, out.len);

	if (ItemPointerIsValid(&note->place))
		notes_delete(carried->notes, note->place);
	if (stale_at > needed_from)
		notes_add(carried->notes,
				  &(Note){note->kind, carried->key, NOTE_PLACE, stale_at, (bytea *) out.data});
}

static bool
is_purged(const Carried *carried, LinePoint point)
{
	return point.exists && frozen_contains(carried->step.progress, point.time) &&
		   !(carried->use.is_forced &&
			 span_contains(carried->use.reread, span_of_instant(point.time)));
}

static void
give_up_floor(const Carried *carried, CarriedNote *note, int line)
{
	CarriedLine *one = &note->lines[line];

	if (!one->floor.exists || is_purged(carried, one->floor))
		return;
	one->floor.exists = false;
	one->clear_until = TIME_MIN;
	note->has_changed = true;
}

/* "marks" are the key's, after the step. */
void
carried_enter_key(Carried *carried, Key key, const Marks *marks, CarriedUse use)
{
	WindowShape *shape = carried->step.engine->window;
	bool rereads = !span_is_empty(use.reread);
	MemoryContext caller = MemoryContextSwitchTo(carried->memory);

	MemoryContextReset(carried->memory);
	carried->key = key;
	carried->open_start = shape->kind->open_start(shape, NULL, marks->sealed);
	carried->use = use;
	carried->is_settled = !rereads;
	carried->is_stale = false;
	carried->found = palloc(carried->set->count * sizeof(LinePoint));
	carried->is_reread = palloc(carried->set->count * sizeof(bool));
	load(carried, &carried->kept, NOTE_CARRIED, !use.is_ignored);
	load(carried, &carried->purged, NOTE_PURGED, !use.is_ignored && !use.doubts_purged && rereads);

	for (int i = 0; i < carried->set->count; i++)
	{
		LinePoint *last = &carried->kept.lines[i].last;

		carried->found[i] = (LinePoint){0};
		line_point_set(&carried->set->lines[i], &carried->found[i], *last);
		carried->is_reread[i] = last->exists && !is_purged(carried, *last) &&
								span_contains(use.reread, span_of_instant(last->time));
		if (carried->is_reread[i])
		{
			last->exists = false;
			carried->kept.has_changed = true;
		}
		if (rereads)
		{
			give_up_floor(carried, &carried->kept, i);
			give_up_floor(carried, &carried->purged, i);
		}
	}
	MemoryContextSwitchTo(caller);
}

/* Takes the last values of a slice that is dropped or spent. */
void
carried_absorb(Carried *carried, const Cell *cell)
{
	MemoryContext caller = MemoryContextSwitchTo(carried->memory);

	for (int i = 0; i < carried->set->count; i++)
	{
		const Line *line = &carried->set->lines[i];
		CarriedLine *one = &carried->kept.lines[i];
		LinePoint last = trace_last(&cell->traces[i]);

		if (!last.exists)
			continue;
		if (is_purged(carried, one->last) && last.time > one->last.time &&
			(carried->use.is_first ||
			 (carried->found[i].exists && one->last.time == carried->found[i].time)))
		{
			line_point_set(line, &one->floor, one->last);
			one->clear_until = TIME_MAX;
		}
		if (!one->floor.exists || last.time > one->floor.time)
			one->clear_until = Min(one->clear_until, cell->slice.pos.major);
		if (!one->last.exists || last.time >= one->last.time)
			line_point_set(line, &one->last, last);
		carried->kept.has_changed = true;
	}
	MemoryContextSwitchTo(caller);
}

/* Takes from some times those in which a floor shows that nothing was purged. */
static Span
clear_by_floor(const CarriedLine *one, Span times, int64 time)
{
	if (!one->floor.exists || one->floor.time < time)
		times.since = Max(times.since, one->clear_until);
	return times;
}

/* Is it certain that no purge has taken a value between a point, which may be none, and a later time? */
static bool
is_known(const Carried *carried, int line, LinePoint point, int64 time)
{
	const Line *its = &carried->set->lines[line];
	LinePoint found = carried->found[line];
	Span times = {Max(point.exists ? point.time : TIME_MIN, line_reach(its, time)), time};

	if (carried->use.is_first)
		return true;
	times.since = Max(times.since, carried_since(carried->step.stream));

	/* A note that has expired may have been made again, without a line's later values. */
	if (carried->set->longest_gap == TIME_MAX ||
		(found.exists && line_stale_at(its, found.time) > carried->open_start))
	{
		if (!found.exists || (point.exists && point.time >= found.time))
			return true;
		times.until = Min(times.until, found.time + 1);
	}
	times = clear_by_floor(&carried->kept.lines[line], times, time);
	times = clear_by_floor(&carried->purged.lines[line], times, time);
	return span_is_empty(times) || !frozen_overlaps(carried->step.progress, times);
}

static LinePoint
later_before(LinePoint point, LinePoint other, int64 time)
{
	return other.exists && other.time < time && (!point.exists || other.time > point.time) ? other
																						   : point;
}

/*
 * Call this once the sweep is past the sealed slices. If a last value is gone from the source and the one
 * before it is not known, it stays.
 */
static void
settle(Carried *carried)
{
	MemoryContext caller = MemoryContextSwitchTo(carried->memory);

	for (int i = 0; !carried->is_settled && i < carried->set->count; i++)
	{
		CarriedLine *one = &carried->kept.lines[i];
		LinePoint found = carried->found[i];
		LinePoint last = later_before(one->last, one->floor, TIME_MAX);

		/* A purged value is later than the last if its row was only listed. Sealed windows have used it. */
		if (carried->is_reread[i])
			last = later_before(last, carried->purged.lines[i].floor, carried->open_start);
		else if (carried->use.reread.since < carried->open_start)
			last = later_before(last, carried->purged.lines[i].floor,
								Min(carried->open_start, carried->use.reread.until));
		carried->kept.has_changed |= last.exists && (!found.exists || last.time != found.time);
		if (carried->is_reread[i] && !carried->use.is_forced &&
			!is_known(carried, i, last, carried->open_start))
		{
			if (found.time >= carried->open_start)
				ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("cannot open frozen windows of stream %s again",
							   stream_name(carried->step.stream)),
						errdetail("The value that is carried into them may have been purged."),
						errhint("Use a later since. With force => true, they are computed from "
								"the rows that are left."));
			carried->is_stale = true;
			last = found;
		}
		line_point_set(&carried->set->lines[i], &one->last, last);
	}
	carried->is_settled = true;
	MemoryContextSwitchTo(caller);
}

/*
 * Gives the sweep the values that it may have to carry into its current window. Returns false if a purge may
 * have taken one that it does not know of.
 */
bool
carried_offer(Carried *carried, LineQueue *queue, const Window *window)
{
	int64 start = window->range.start;
	bool is_certain = true;

	if (start >= carried->open_start)
		settle(carried);
	for (int i = 0; i < carried->set->count; i++)
	{
		LinePoint point = later_before((LinePoint){0}, carried->kept.lines[i].last, start);

		if (!carried->is_settled)
		{
			point = later_before(point, carried->kept.lines[i].floor, start);
			point = later_before(point, carried->purged.lines[i].floor, start);
		}
		line_queue_offer(queue, i, point);
		is_certain &=
			carried->is_settled || is_known(carried, i, line_queue_carried(queue, i), start);
	}
	return is_certain;
}

/* Returns false if a value that is gone from the source has had to stay. */
bool
carried_leave_key(Carried *carried, bool may_write)
{
	MemoryContext caller;

	if (!may_write)
		return true;
	settle(carried);
	caller = MemoryContextSwitchTo(carried->memory);
	if (carried->kept.has_changed)
		save(carried, &carried->kept, carried->open_start);
	if (carried->purged.has_changed)
		save(carried, &carried->purged, TIME_MIN);
	MemoryContextSwitchTo(caller);
	return !carried->is_stale;
}

/* The lines on which it is certain that none of a key's sealed slices has ever had a value. */
Bitmapset *
carried_blank_lines(Carried *carried, Key key)
{
	MemoryContext caller = MemoryContextSwitchTo(carried->memory);
	Bitmapset *blank = NULL;

	carried->key = key;
	load(carried, &carried->kept, NOTE_CARRIED, true);
	MemoryContextSwitchTo(caller);
	for (int i = 0; carried->set->longest_gap == TIME_MAX && i < carried->set->count; i++)
	{
		const CarriedLine *one = &carried->kept.lines[i];

		if (!one->last.exists && !one->floor.exists && one->clear_until == TIME_MAX)
			blank = bms_add_member(blank, i);
	}
	MemoryContextReset(carried->memory);
	return blank;
}

/* The first frozen time from one on, or TIME_MAX. */
static int64
first_frozen(const Progress *progress, int64 time)
{
	for (int i = 0; i < frozen_count(progress); i++)
	{
		if (frozen_nth(progress, i).until > time)
			return Max(frozen_nth(progress, i).since, time);
	}
	return TIME_MAX;
}

/*
 * Takes the last point of each line that purges have taken from a key. "before" has the times that were
 * frozen until then. The note is true for only as long as this is told of every purge.
 */
void
carried_note_purged(Carried *carried, Key key, const LinePoint *points, const Progress *before)
{
	MemoryContext caller = MemoryContextSwitchTo(carried->memory);

	carried->key = key;
	load(carried, &carried->purged, NOTE_PURGED, true);
	for (int i = 0; i < carried->set->count; i++)
	{
		CarriedLine *one = &carried->purged.lines[i];

		if (!points[i].exists || (one->floor.exists && one->floor.time > points[i].time))
			continue;
		one->floor = points[i];
		one->clear_until = Max(one->clear_until, first_frozen(before, points[i].time));
	}
	save(carried, &carried->purged, TIME_MIN);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(carried->memory);
}

/*
 * At the end of a step, deletes the notes whose values are all stale. A key with a watermark of its own may
 * be behind the stream's, and keeps its note until its own sweep finds it so.
 */
void
carried_expire(const StepContext *context, const Watermark *own)
{
	WindowShape *shape = context->engine->window;
	int64 sealed = own->clock.marks.sealed;

	if (context->engine->lines->longest_gap != TIME_MAX && sealed > own->before.marks.sealed &&
		!watermarks_are_by_key(context->stream))
		notes_delete_up_to(context->stream, NOTE_CARRIED,
						   Min(shape->kind->open_start(shape, NULL, sealed), TIME_MAX - 1));
}

void
carried_discard(const Stream *stream)
{
	notes_delete_up_to(stream, NOTE_CARRIED, TIME_MAX);
	notes_delete_up_to(stream, NOTE_PURGED, TIME_MAX);
}

typedef struct NoteConversion
{
	Carried *carried;
	const LineConversion *lines;
} NoteConversion;

static void
convert_note(const Note *note, void *context)
{
	Carried *carried = ((NoteConversion *) context)->carried;
	const LineConversion *conversion = ((NoteConversion *) context)->lines;
	MemoryContext caller = MemoryContextSwitchTo(carried->memory);
	CarriedLine *old = unpack_lines(conversion->old, note->data);
	CarriedNote new;

	CHECK_FOR_INTERRUPTS();
	carried->key = note->key;
	load(carried, &new, note->kind, false);
	new.place = note->place;
	for (int i = 0; i < carried->set->count; i++)
	{
		CarriedLine *one = &new.lines[i];

		if (conversion->origins[i] < 0)
			continue;
		*one = old[conversion->origins[i]];
		if (one->last.exists)
			one->last.value = conversion->convert(conversion, i, one->last.value);
		if (one->floor.exists)
			one->floor.value = conversion->convert(conversion, i, one->floor.value);
	}
	save(carried, &new, TIME_MIN);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(carried->memory);
}

/* Writes the notes anew for the lines of the context's engine, which may have none. */
void
carried_convert(const StepContext *context, const LineConversion *conversion)
{
	NoteConversion job = {.lines = conversion};

	if (context->engine->lines == NULL)
	{
		carried_discard(context->stream);
		return;
	}
	job.carried = carried_open(context);
	notes_visit_all(job.carried->notes, NOTE_CARRIED, convert_note, &job);
	notes_visit_all(job.carried->notes, NOTE_PURGED, convert_note, &job);
	carried_close(job.carried);
}
