/*
 * watermark.c
 *		Moves watermarks: rules 2, 3, 4 and 6, and idle_timeout.
 *
 * A watermark that event time calls for is first "held", along with a list of the sources' open
 * writers. It is released once they have all ended and a later snapshot has been read. What is
 * held is never replaced while it waits, so writers that always overlap cannot starve it.
 *
 * Each of several sources has a watermark of its own, which is held and released with the stream's. That
 * one goes no further than the least among the branches that are not idle.
 *
 * Time that runs on by itself moves a watermark only when that would close something. Otherwise
 * an idle stream would write at every pass.
 *
 * A row from a wrong clock neither moves a watermark (max_future) nor holds one back (max_past), and
 * does not end a stream's idleness.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "stream/capture/writers.h"
#include "stream/catalog/sources.h"
#include "stream/state/state_table.h"
#include "stream/state/watermark.h"

struct Watermarks
{
	StepContext step;
	Watermark own;
	bool by_key;		/* each value's watermark governs its own windows */
	WatermarkSet *set;	/* NULL without watermark_by */
	Watermark *sources; /* one for each, if there are several */
	int nsources;
	bool has_released; /* marks that were waiting for writers */
	bool has_timely;   /* the step has read a new row that is within max_future */
	Key buffer;
};

bool
watermarks_are_by_key(const Stream *stream)
{
	ListCell *lc;

	foreach(lc, stream->watermark_columns)
	{
		if (lfirst_int(lc) < 0)
			return false;
	}
	return stream->watermark_columns != NIL;
}

/*
 * Have the writers ended that the held watermarks wait for? Their rows are then seen by any snapshot
 * that is taken after this call.
 */
bool
watermarks_wait_is_over(const Stream *stream)
{
	const Options *options = &stream->options;
	const Progress *progress = &stream->progress;

	if (progress->held_since == DT_NOBEGIN)
		return false;
	if (option_given(options, OPTION_MAX_COMMIT_WAIT) &&
		GetCurrentTimestamp() - progress->held_since >=
			option_microseconds(options, OPTION_MAX_COMMIT_WAIT))
		return true;
	return writers_find_open(stream_source_tables(stream), progress->writers, progress->nwriters) ==
		   NULL;
}

/* A table that has had no row yet is waited for too, from the first pass until it is idle. */
static void
open_sources(Watermarks *all)
{
	all->nsources = all->step.stream->nsources;
	all->sources = palloc0(all->nsources * sizeof(Watermark));
	for (int i = 0; i < all->nsources; i++)
	{
		Watermark *source = &all->sources[i];

		source->clock = source->before = stream_source_progress(all->step.stream, i)->clock;
		if (source->clock.last_row_at == DT_NOBEGIN)
			source->clock.last_row_at = all->step.units.wall;
	}
}

Watermarks *
watermarks_open(const StepContext *context)
{
	Watermarks *all = palloc0(sizeof(Watermarks));

	all->step = *context;
	all->own.clock = all->own.before = context->progress->clock;
	all->own.target = TIME_MIN;
	all->by_key = watermarks_are_by_key(context->stream);
	all->buffer.values = palloc(INDEX_MAX_KEYS * sizeof(Datum));
	all->buffer.isnull = palloc(INDEX_MAX_KEYS * sizeof(bool));
	if (context->stream->watermark_columns != NIL)
		all->set = watermark_set_open(context, all->by_key);
	if (context->stream->nsources > 1)
		open_sources(all);
	return all;
}

/* The stream's, as opposed to those of its values. */
Watermark *
watermarks_own(Watermarks *all)
{
	return &all->own;
}

/* That of a source. With only one, it is the stream's. */
Watermark *
watermarks_of_source(Watermarks *all, int source)
{
	return all->sources != NULL ? &all->sources[source] : &all->own;
}

static List *
values_of(Watermarks *all)
{
	return all->set != NULL ? watermark_set_members(all->set) : NIL;
}

/* Rows before this time have a wrong clock. A backfill trusts all. */
int64
watermarks_earliest(const Watermarks *all, const Clock *clock)
{
	return progress_is_backfilling(all->step.progress)
			   ? TIME_MIN
			   : time_units_earliest(&all->step.units, clock->greatest);
}

static void
advance_clock(const Watermarks *all, Clock *clock, int64 time, bool is_new_row)
{
	const TimeUnits *units = &all->step.units;

	/* A recomputation rereads old rows. They must not reset the idle timer. */
	if (time <= clock->greatest && (!is_new_row || time < watermarks_earliest(all, clock)))
		return;
	clock->greatest = Max(clock->greatest, Min(time, units->cap));
	clock->last_row_at = units->wall;
}

/* Has idle_timeout passed with no row within max_future? A recording refuses the others. */
static bool
lacks_timely_rows(const Watermarks *all)
{
	const Stream *stream = all->step.stream;
	TimestampTz since = all->step.progress->timely_at;

	return !all->has_timely && since != DT_NOBEGIN && since < all->step.units.wall &&
		   option_given(&stream->options, OPTION_IDLE_TIMEOUT) &&
		   all->step.units.wall - since >=
			   option_microseconds(&stream->options, OPTION_IDLE_TIMEOUT) &&
		   !OidIsValid(stream->parts[PART_RECORDING]);
}

static void
observe_ahead(Watermarks *all, const Key *value)
{
	Watermark *watermark;

	if (all->step.progress->timely_at == DT_NOBEGIN)
		all->step.progress->timely_at = all->step.units.wall;
	if (!lacks_timely_rows(all))
		return;
	all->own.has_rows_ahead = true;
	watermark = value != NULL ? watermark_set_get(all->set, *value) : NULL;
	if (watermark != NULL)
		watermark->has_rows_ahead = true;
}

static void
note_time(const Watermarks *all, Progress *progress, int64 time)
{
	progress->oldest_time = Min(progress->oldest_time, time);
	if (time > all->step.units.cap)
		progress->future_time = Max(progress->future_time, time);
}

/* Takes note of a row's time for one of several sources alone. */
void
watermarks_observe_source(Watermarks *all, int source, int64 time, bool is_new_row)
{
	Assert(source < all->nsources);
	note_time(all, stream_source_progress(all->step.stream, source), time);
	if (time <= all->step.units.furthest)
		advance_clock(all, &all->sources[source].clock, time, is_new_row);
}

/*
 * Takes note of the time of a row of the branch that the stream is turned to. "value" is its value of
 * watermark_by, if the stream has that.
 */
void
watermarks_observe(Watermarks *all, int64 time, const Key *value, bool is_new_row)
{
	const TimeUnits *units = &all->step.units;
	Progress *progress = all->step.progress;
	Watermark *watermark;

	if (all->sources != NULL)
		watermarks_observe_source(all, all->step.stream->source, time, is_new_row);
	note_time(all, progress, time);
	if (time > units->furthest)
	{
		if (is_new_row)
			observe_ahead(all, value);
		return;
	}
	if (is_new_row)
	{
		all->has_timely = true;
		progress->timely_at = units->wall;
	}

	watermark = value != NULL ? watermark_set_get(all->set, *value) : NULL;
	if (watermark != NULL)
		advance_clock(all, &watermark->clock, time, is_new_row);
	advance_clock(all, &all->own.clock, time, is_new_row);
}

/*
 * If every sender's clock is ahead, nothing would ever close. So then such rows count as if they were at
 * the wall clock. A stream that has no other time to run on from does not wait for more of them.
 */
static void
trust_rows_ahead(Watermarks *all)
{
	int64 now = all->step.units.now;
	ListCell *lc;

	if (!lacks_timely_rows(all))
		return;
	if (all->own.has_rows_ahead || all->own.clock.greatest == TIME_MIN)
		advance_clock(all, &all->own.clock, now, true);
	foreach(lc, values_of(all))
	{
		Watermark *value = lfirst(lc);

		if (value->has_rows_ahead)
			advance_clock(all, &value->clock, now, true);
	}
}

/* Picks the values of watermark_by out of a key, into "buffer". They must all be keys. */
Key
watermarks_value_of_key(const Stream *stream, const Definition *definition, Key key, Key buffer)
{
	ListCell *lc;

	Assert(watermarks_are_by_key(stream));
	foreach(lc, stream->watermark_columns)
	{
		int place = 0;

		while (list_nth_int(definition->key_columns, place) != lfirst_int(lc) - 1)
			place++;
		buffer.values[foreach_current_index(lc)] = key.values[place];
		buffer.isnull[foreach_current_index(lc)] = key.isnull[place];
	}
	return buffer;
}

/* The watermark that governs a key's windows. */
Watermark *
watermarks_of_key(Watermarks *all, Key key)
{
	Watermark *watermark;

	if (!all->by_key)
		return &all->own;
	watermark =
		watermark_set_get(all->set, watermarks_value_of_key(all->step.stream, all->step.definition,
															key, all->buffer));
	if (watermark == NULL)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the value of watermark_by is too large to index"));
	return watermark;
}

/* Those that govern windows: the ones that the step has looked at, or else every one. */
List *
watermarks_governing(Watermarks *all, bool every_one)
{
	if (!all->by_key)
		return list_make1(&all->own);
	if (every_one)
		watermark_set_load(all->set, DT_NOEND);
	return values_of(all);
}

/* Loads the ones that an earlier step has asked to revisit, and any that are as urgent. */
void
watermarks_load_revisited(Watermarks *all)
{
	if (all->by_key)
		watermark_set_load(all->set, DT_NOBEGIN);
}

/* Neither mark ever goes back. */
void
watermarks_raise(Watermarks *all, Watermark *watermark, int64 to)
{
	Marks *marks = &watermark->clock.marks;

	marks->watermark = Max(marks->watermark, Min(to, TIME_MAX - 1));
	marks->sealed = Max(marks->sealed, time_add(marks->watermark, -all->step.units.lateness));
}

/* When a watermark becomes idle, if nothing more comes. */
static TimestampTz
idle_at(const Watermarks *all, const Clock *clock)
{
	const Options *options = &all->step.stream->options;

	if (!option_given(options, OPTION_IDLE_TIMEOUT) || clock->greatest == TIME_MIN)
		return DT_NOEND;
	return clock->last_row_at + option_microseconds(options, OPTION_IDLE_TIMEOUT);
}

static bool
is_idle(const Watermarks *all, const Clock *clock)
{
	/* A timeout of zero does not make idle what this very step has read. */
	return idle_at(all, clock) <= all->step.units.wall && clock->last_row_at < all->step.units.wall;
}

/* For one of several sources. Unlike a value of watermark_by, it exists before its first row. */
bool
watermarks_source_is_idle(const Watermarks *all, int source)
{
	Assert(source < all->nsources);
	return watermarks_has_paused(&all->step.stream->options, &all->sources[source].clock,
								 all->step.units.wall);
}

/* Has idle_timeout passed since a source's last row? */
bool
watermarks_has_paused(const Options *options, const Clock *clock, TimestampTz now)
{
	return option_given(options, OPTION_IDLE_TIMEOUT) && clock->last_row_at != DT_NOBEGIN &&
		   clock->last_row_at < now &&
		   now - clock->last_row_at >= option_microseconds(options, OPTION_IDLE_TIMEOUT);
}

/* Where a source's rows, or up_to, put its watermark. */
int64
watermarks_wanted_by_source(const TimeUnits *units, const Clock *clock)
{
	return Max(time_add(Min(clock->greatest, TIME_MAX - 1), -units->delay), clock->marks.watermark);
}

/* How far the branches of UNION ALL let a watermark go. TIME_MAX if there are none, or all are idle. */
static int64
least_of_branches(const Watermarks *all)
{
	int branches = all->sources != NULL ? sources_count_branches(all->step.definition) : 0;
	int64 earliest = watermarks_earliest(all, &all->own.clock);
	int64 least = TIME_MAX;

	for (int i = 0; branches > 1 && i < branches; i++)
	{
		const Clock *clock = &all->sources[i].clock;

		if (!watermarks_source_is_idle(all, i) &&
			(clock->greatest == TIME_MIN || clock->greatest >= earliest))
			least = Min(least, watermarks_wanted_by_source(&all->step.units, clock));
	}
	return least;
}

/* What time it is for the stream, whatever it still waits for. */
int64
watermarks_time_reached(Watermarks *all)
{
	const TimeUnits *units = &all->step.units;
	const Clock *clock = &all->own.clock;
	int64 time = clock->greatest;

	if (all->step.definition->timing == TIMING_PROCESSING)
		time = units->now;
	else if (is_idle(all, clock))
		time = time_add(time, (units->wall - clock->last_row_at) / units->tick);
	return Max(time, clock->marks.watermark);
}

/* A value that the stream is waiting for already, as after a backfill, has only fallen behind. */
static bool
has_wrong_clock(const Watermarks *all, const Watermark *value)
{
	return value->clock.greatest < watermarks_earliest(all, &all->own.clock) &&
		   (!ItemPointerIsValid(&value->row) || value->stored.floor == TIME_MAX);
}

static int64
floor_of(const Watermarks *all, const Watermark *value)
{
	if (value->clock.greatest == TIME_MIN || is_idle(all, &value->clock) ||
		has_wrong_clock(all, value))
		return TIME_MAX;
	return Min(all->by_key ? value->clock.marks.watermark : value->clock.greatest, TIME_MAX - 1);
}

/* The least floor of all values. TIME_MAX if there are none, or all are idle. */
static int64
least_floor(Watermarks *all)
{
	int64 least = TIME_MAX;
	ListCell *lc;

	foreach(lc, values_of(all))
		least = Min(least, floor_of(all, lfirst(lc)));
	return all->set != NULL ? watermark_set_lower_floor(all->set, least) : least;
}

static DueSince
due_of(const Watermarks *all, const Watermark *watermark)
{
	if (watermark->id == 0)
		return state_own_due(all->step.stream);
	return (DueSince){watermark->id, hollows_next_stretch(&watermark->hollows, TIME_MIN).since};
}

/* Visits the slices that the watermarks have reached in this step, which has stored none yet. */
void
watermarks_visit_due(Watermarks *all, SliceVisitor visitor, void *context)
{
	Table table = table_begin(all->step.stream->parts[PART_STATE], false);
	Cursor *cursor = state_due_cursor(table.relation, all->step.snapshot);
	List *governing = watermarks_governing(all, false);
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing due slices", ALLOCSET_SMALL_SIZES);
	ListCell *lc;

	foreach(lc, governing)
	{
		Watermark *watermark = lfirst(lc);
		int64 reached = watermark->clock.marks.watermark;
		int64 since;

		if (reached == watermark->before.marks.watermark)
			continue;
		cursor->hidden = 0;
		since = state_visit_due(cursor, due_of(all, watermark), reached, garbage, visitor, context);
		if (watermark->id == 0)
			all->step.progress->due_since = since;
		else
			hollows_offer(&watermark->hollows, (Span){TIME_MIN, since}, cursor->hidden);
	}
	MemoryContextDelete(garbage);
	cursor_close(cursor);
	table_end(&table);
}

/* Would a window close, here or downstream, if a watermark rose to this? */
bool
watermarks_would_close(Watermarks *all, const Watermark *watermark, int64 to)
{
	const StepContext *step = &all->step;

	if (state_least_due(step->stream, due_of(all, watermark), step->snapshot) <= to)
		return true;
	return watermark == &all->own && state_least_due_downstream(step->stream, step->snapshot) <= to;
}

/* Where a watermark's own rows, or the lack of them, would put it, if the slowest branch allows. */
static int64
wanted_by_rows(Watermarks *all, const Watermark *watermark)
{
	const TimeUnits *units = &all->step.units;
	const Clock *clock = &watermark->clock;
	int64 wanted = time_add(Min(clock->greatest, TIME_MAX - 1), -units->delay);
	int64 most = least_of_branches(all);

	if (is_idle(all, clock))
	{
		int64 run_on =
			Min(time_add(wanted, (units->wall - clock->last_row_at) / units->tick), most);

		if (run_on > clock->marks.watermark && watermarks_would_close(all, watermark, run_on))
			return run_on;
	}
	return Min(wanted, most);
}

static int64
wanted_by_stream(Watermarks *all)
{
	int64 floor = least_floor(all);

	if (floor == TIME_MAX)
		return wanted_by_rows(all, &all->own);
	/* By key, it only follows its values' watermarks, once those have moved. */
	return all->by_key ? TIME_MIN : time_add(floor, -all->step.units.delay);
}

static bool
hold(Watermark *watermark, int64 wanted)
{
	if (wanted <= watermark->clock.marks.watermark)
		return false;
	watermark->clock.held = wanted;
	return true;
}

/* Raises a watermark as far as the leeway allows. Returns whether it has got there. */
bool
watermarks_approach(Watermarks *all, Watermark *watermark, int64 to, Leeway *leeway)
{
	const StepContext *step = &all->step;
	int64 allowed = Min(to, leeway->ceiling);
	bool is_there;

	if (leeway->slices != PACE_UNLIMITED && allowed > watermark->clock.marks.watermark)
		allowed = state_reach(step->stream, due_of(all, watermark), allowed, &leeway->slices,
							  step->snapshot);
	watermarks_raise(all, watermark, allowed);
	is_there = watermark->clock.marks.watermark >= Min(to, TIME_MAX - 1);
	leeway->was_short |= !is_there;
	return is_there;
}

static bool
release(Watermarks *all, Watermark *watermark, Leeway *leeway)
{
	if (!watermarks_approach(all, watermark, watermark->clock.held, leeway))
		return false;
	watermark->clock.held = TIME_MIN;
	return true;
}

static bool
release_source(Watermarks *all, Watermark *source, const Leeway *leeway)
{
	if (leeway->has_unread)
		return source->clock.held == TIME_MIN;
	watermarks_raise(all, source, source->clock.held);
	source->clock.held = TIME_MIN;
	return true;
}

/* Lets every held watermark take effect. One that lacks the leeway stays held, but for no writer. */
void
watermarks_release(Watermarks *all, Leeway *leeway)
{
	Progress *progress = all->step.progress;
	bool is_done = release(all, &all->own, leeway);
	ListCell *lc;

	foreach(lc, values_of(all))
		is_done &= release(all, lfirst(lc), leeway);
	for (int i = 0; i < all->nsources; i++)
		is_done &= release_source(all, &all->sources[i], leeway);
	all->has_released |= is_done;
	progress->nwriters = 0;
	if (is_done)
		progress->held_since = DT_NOBEGIN;
}

/* Returns true if there are no writers to wait for. */
static bool
begin_waiting(const StepContext *step)
{
	Progress *progress = step->progress;
	const Options *options = &step->stream->options;
	Writer *writers;

	progress->held_since = GetCurrentTimestamp();
	if (option_given(options, OPTION_MAX_COMMIT_WAIT) &&
		option_microseconds(options, OPTION_MAX_COMMIT_WAIT) == 0)
		return true;

	writers = writers_list(stream_source_tables(step->stream), &progress->nwriters);
	progress->writers = palloc(progress->nwriters * sizeof(int64));
	for (int i = 0; i < progress->nwriters; i++)
		progress->writers[i] = writers[i].id;
	return progress->nwriters == 0;
}

/*
 * Moves the watermarks of event time as far as they can go at once, after the step has read its rows.
 * "wait_is_over" is what watermarks_wait_is_over() said before those rows' snapshot was taken.
 *
 * Returns true if some are held that wait for no writer. A writer may still have ended since the
 * snapshot, so the caller must read the inbox once more, and then release them.
 */
bool
watermarks_propose(Watermarks *all, bool wait_is_over, Leeway *leeway)
{
	const StepContext *step = &all->step;
	bool any;
	ListCell *lc;

	if (all->set != NULL)
		watermark_set_load(all->set, step->progress->resweep ? DT_NOEND : step->units.wall);
	trust_rows_ahead(all);
	if (wait_is_over)
		watermarks_release(all, leeway);
	if (step->progress->held_since != DT_NOBEGIN)
		return false;

	any = hold(&all->own, Min(wanted_by_stream(all), leeway->waiting_since));
	foreach(lc, all->by_key ? values_of(all) : NIL)
	{
		CHECK_FOR_INTERRUPTS();
		any |= hold(lfirst(lc), Min(wanted_by_rows(all, lfirst(lc)), leeway->waiting_since));
	}
	for (int i = 0; i < all->nsources && !leeway->has_unread; i++)
		any |= hold(&all->sources[i],
					watermarks_wanted_by_source(&step->units, &all->sources[i].clock));
	return any && begin_waiting(step);
}

/* The last word before the sweep. Brings the sealing points in line with allowed_lateness. */
void
watermarks_settle(Watermarks *all)
{
	int64 floor = all->by_key ? least_floor(all) : TIME_MAX;
	ListCell *lc;

	watermarks_raise(all, &all->own, floor != TIME_MAX ? floor : TIME_MIN);
	foreach(lc, all->by_key ? values_of(all) : NIL)
		watermarks_raise(all, lfirst(lc), TIME_MIN);
}

static void
cap_marks(Marks *marks, Marks most)
{
	marks->watermark = Min(marks->watermark, most.watermark);
	marks->sealed = Min(marks->sealed, most.sealed);
}

/* Forgets the times from "since" on. This alone takes marks back: see recompute/rewind.c. */
void
watermarks_rewind(Watermarks *all, int64 since)
{
	Progress *progress = all->step.progress;
	List *rewound;
	ListCell *lc;

	if (all->set != NULL)
		watermark_set_load(all->set, DT_NOEND);
	rewound = lappend(list_copy(values_of(all)), &all->own);
	for (int i = 0; i < sources_count_branches(all->step.definition) && i < all->nsources; i++)
		rewound = lappend(rewound, &all->sources[i]);
	foreach(lc, rewound)
	{
		Clock *clock = &((Watermark *) lfirst(lc))->clock;

		cap_marks(&clock->marks, (Marks){since, since});
		clock->greatest = Min(clock->greatest, since);
		clock->held = TIME_MIN;
		clock->last_row_at = all->step.units.wall;
	}
	progress->future_time = Min(progress->future_time, since);
	progress->recording_clock = Min(progress->recording_clock, since);
	progress->timely_at = DT_NOBEGIN;
	progress->recent = (RecentRows){0};
	progress->held_since = DT_NOBEGIN;
	progress->nwriters = 0;
}

/*
 * After that, raises the marks to where the rows that have been read again put them, or a cascade's to
 * what upstream allows. None goes further than it was, so none has to wait for writers.
 */
void
watermarks_regain(Watermarks *all, const int64 *of_upstream, int64 ceiling)
{
	ListCell *lc;

	foreach(lc, all->by_key ? values_of(all) : NIL)
	{
		Watermark *value = lfirst(lc);

		watermarks_raise(all, value, Min(wanted_by_rows(all, value), ceiling));
		cap_marks(&value->clock.marks, value->before.marks);
	}
	watermarks_raise(all, &all->own,
					 of_upstream != NULL ? *of_upstream : Min(wanted_by_stream(all), ceiling));
	cap_marks(&all->own.clock.marks, all->own.before.marks);
}

/* Have rows been read that a watermark does not yet reflect? */
static bool
lags(const Watermarks *all, const Watermark *watermark)
{
	return time_add(Min(watermark->clock.greatest, TIME_MAX - 1), -all->step.units.delay) >
		   watermark->clock.marks.watermark;
}

/* When an idle watermark, running on, will reach a value. DT_NOEND for never. */
TimestampTz
watermarks_run_on_to(const TimeUnits *units, const Clock *clock, int64 due)
{
	int64 wait;

	if (due == TIME_MAX || clock->greatest == TIME_MIN ||
		pg_sub_s64_overflow(time_add(due, units->delay), clock->greatest, &wait) ||
		pg_mul_s64_overflow(Max(wait, 0), units->tick, &wait) ||
		pg_add_s64_overflow(wait, clock->last_row_at, &wait) || !IS_VALID_TIMESTAMP(wait))
		return DT_NOEND;
	return wait;
}

static TimestampTz
wake_at(Watermarks *all, const Watermark *value, Snapshot snapshot)
{
	const Clock *clock = &value->clock;
	int64 due;

	if (all->by_key && (value->revisit || clock->held != TIME_MIN || lags(all, value)))
		return DT_NOBEGIN;
	if (!is_idle(all, clock))
		return idle_at(all, clock);

	/* When time, running on, will reach the first of its slices that is due. */
	due = all->by_key ? state_least_due(all->step.stream, due_of(all, value), snapshot) : TIME_MAX;
	return watermarks_run_on_to(&all->step.units, clock, due);
}

/*
 * Saves what has changed, and returns whether anything has. "snapshot" must see the state as the step
 * has left it.
 */
bool
watermarks_close(Watermarks *all, Snapshot snapshot)
{
	bool changed = all->has_released;
	ListCell *lc;

	foreach(lc, all->step.read_only ? NIL : values_of(all))
	{
		Watermark *value = lfirst(lc);

		CHECK_FOR_INTERRUPTS();
		changed |= watermark_set_save(
			all->set, value, (WatermarkKeys){floor_of(all, value), wake_at(all, value, snapshot)});
	}
	if (all->set != NULL)
		watermark_set_close(all->set);
	for (int i = 0; i < all->nsources && !all->step.read_only; i++)
	{
		const Watermark *source = &all->sources[i];

		changed |= memcmp(&source->clock, &source->before, sizeof(Clock)) != 0;
		stream_source_progress(all->step.stream, i)->clock = source->clock;
	}
	if (all->step.read_only || memcmp(&all->own.clock, &all->own.before, sizeof(Clock)) == 0)
		return changed;
	all->step.progress->clock = all->own.clock;
	return true;
}
