/*
 * watermark.c
 *		Moves watermarks: rules 2, 3, 4 and 6, and idle_timeout.
 *
 * A watermark that event time calls for is first "held", along with a list of the source's open
 * writers. It is released once they have all ended and a later snapshot has been read. What is
 * held is never replaced while it waits, so writers that always overlap cannot starve it.
 *
 * Time that runs on by itself moves a watermark only when that would close something. Otherwise
 * an idle stream would write at every pass.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "stream/capture/writers.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/cascade.h"

struct Watermarks
{
	Pass *pass;
	Watermark own;
	bool by_key;	   /* each value's watermark governs its own windows */
	WatermarkSet *set; /* NULL without watermark_by */
	bool may_release;  /* the writers that were waited for had ended before the step's snapshot */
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

static bool
wait_is_over(const Pass *pass)
{
	const Options *options = &pass->stream->options;
	const Progress *progress = pass->progress;

	if (option_given(options, OPTION_MAX_COMMIT_WAIT) &&
		GetCurrentTimestamp() - progress->held_since >=
			option_microseconds(options, OPTION_MAX_COMMIT_WAIT))
		return true;
	return writers_find_open(pass->stream->parts[PART_SOURCE], progress->writers,
							 progress->nwriters) == NULL;
}

/* Call this before the step takes its snapshot. */
Watermarks *
watermarks_open(Pass *pass)
{
	Watermarks *all = palloc0(sizeof(Watermarks));

	all->pass = pass;
	all->own.clock = all->own.before = pass->progress->clock;
	all->own.target = TIME_MIN;
	all->by_key = watermarks_are_by_key(pass->stream);
	all->may_release =
		!pass->preview && pass->progress->held_since != DT_NOBEGIN && wait_is_over(pass);
	all->buffer.values = palloc(INDEX_MAX_KEYS * sizeof(Datum));
	all->buffer.isnull = palloc(INDEX_MAX_KEYS * sizeof(bool));
	return all;
}

/* Call this once the step has its snapshot. */
void
watermarks_attach(Watermarks *all)
{
	if (all->pass->stream->watermark_columns != NIL)
		all->set = watermark_set_open(all->pass);
}

static List *
values_of(Watermarks *all)
{
	return all->set != NULL ? watermark_set_members(all->set) : NIL;
}

static void
advance_clock(Clock *clock, int64 time, const Pass *pass)
{
	const TimeUnits *units = &pass->units;

	/* To read old rows again does not end a pause. */
	if (pass->rereading != NULL && time <= clock->greatest)
		return;
	clock->greatest = Max(clock->greatest, Min(time, units->cap));
	clock->last_row_at = units->wall;
}

/* Takes note of a row's time. "value" is its value of watermark_by, if the stream has that. */
void
watermarks_observe(Watermarks *all, int64 time, const Key *value)
{
	const TimeUnits *units = &all->pass->units;
	Progress *progress = all->pass->progress;
	Rereading *rereading = all->pass->rereading;
	Watermark *watermark;

	if (rereading != NULL)
	{
		rereading->oldest = Min(rereading->oldest, time);
		if (time < rereading->since || time >= rereading->until)
			return;
	}

	progress->oldest_time = Min(progress->oldest_time, time);
	if (time > units->cap)
		progress->future_time = Max(progress->future_time, time);
	if (time > units->furthest)
		return;

	watermark = value != NULL ? watermark_set_get(all->set, *value) : NULL;
	if (watermark != NULL)
		advance_clock(&watermark->clock, time, all->pass);
	advance_clock(&all->own.clock, time, all->pass);
}

/* Picks the values of watermark_by out of a key, into "buffer". They must all be keys. */
Key
watermarks_value_of_key(const Stream *stream, const Definition *definition, Key key, Key buffer)
{
	ListCell *lc;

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
	watermark = watermark_set_get(
		all->set,
		watermarks_value_of_key(all->pass->stream, all->pass->definition, key, all->buffer));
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

/* Neither mark ever goes back. */
void
watermarks_raise(Watermarks *all, Watermark *watermark, int64 to)
{
	Marks *marks = &watermark->clock.marks;

	marks->watermark = Max(marks->watermark, Min(to, TIME_MAX - 1));
	marks->sealed = Max(marks->sealed, time_add(marks->watermark, -all->pass->units.lateness));
}

/* When a watermark becomes idle, if nothing more comes. */
static TimestampTz
idle_at(const Watermarks *all, const Clock *clock)
{
	const Options *options = &all->pass->stream->options;

	if (!option_given(options, OPTION_IDLE_TIMEOUT) || clock->greatest == TIME_MIN)
		return DT_NOEND;
	return clock->last_row_at + option_microseconds(options, OPTION_IDLE_TIMEOUT);
}

static bool
is_idle(const Watermarks *all, const Clock *clock)
{
	/* A timeout of zero does not make idle what this very step has read. */
	return idle_at(all, clock) <= all->pass->units.wall &&
		   clock->last_row_at < all->pass->units.wall;
}

static int64
floor_of(const Watermarks *all, const Watermark *value)
{
	if (value->clock.greatest == TIME_MIN || is_idle(all, &value->clock))
		return TIME_MAX;
	return Min(all->by_key ? value->clock.marks.watermark : value->clock.greatest, TIME_MAX - 1);
}

/* The least floor of all values. TIME_MAX if there are none, or all are idle. */
static int64
least_floor(Watermarks *all)
{
	int64 least = all->set != NULL ? watermark_set_stored_floor(all->set) : TIME_MAX;
	ListCell *lc;

	foreach(lc, values_of(all))
		least = Min(least, floor_of(all, lfirst(lc)));
	return least;
}

/* Would a window close, here or downstream, if a watermark rose to this? */
static bool
would_close(Watermarks *all, const Watermark *watermark, int64 to)
{
	Pass *pass = all->pass;

	if (state_least_due(pass->stream, watermark->id, pass->snapshot) <= to)
		return true;
	return watermark == &all->own && cascade_is_waiting(pass->stream, to, pass->snapshot);
}

/* Where a watermark's own rows, or the lack of them, would put it. */
static int64
wanted_by_rows(Watermarks *all, const Watermark *watermark)
{
	const TimeUnits *units = &all->pass->units;
	const Clock *clock = &watermark->clock;
	int64 wanted = time_add(Min(clock->greatest, TIME_MAX - 1), -units->delay);

	if (is_idle(all, clock))
	{
		int64 run_on = time_add(wanted, (units->wall - clock->last_row_at) / units->tick);

		if (run_on > clock->marks.watermark && would_close(all, watermark, run_on))
			return run_on;
	}
	return wanted;
}

static int64
wanted_by_stream(Watermarks *all)
{
	int64 floor = least_floor(all);

	if (floor == TIME_MAX)
		return wanted_by_rows(all, &all->own);
	/* By key, it only follows its values' watermarks, once those have moved. */
	return all->by_key ? TIME_MIN : time_add(floor, -all->pass->units.delay);
}

static bool
hold(Watermark *watermark, int64 wanted)
{
	if (wanted <= watermark->clock.marks.watermark)
		return false;
	watermark->clock.held = wanted;
	return true;
}

static void
release(Watermarks *all, Watermark *watermark)
{
	watermarks_raise(all, watermark, watermark->clock.held);
	watermark->clock.held = TIME_MIN;
}

/* Lets every held watermark take effect. */
void
watermarks_release(Watermarks *all)
{
	ListCell *lc;

	release(all, &all->own);
	foreach(lc, values_of(all))
		release(all, lfirst(lc));
	all->pass->progress->held_since = DT_NOBEGIN;
	all->pass->progress->nwriters = 0;
}

/* Returns true if there are no writers to wait for. */
static bool
begin_waiting(Pass *pass)
{
	Progress *progress = pass->progress;
	const Options *options = &pass->stream->options;
	Writer *writers;

	if (option_given(options, OPTION_MAX_COMMIT_WAIT) &&
		option_microseconds(options, OPTION_MAX_COMMIT_WAIT) == 0)
		return true;

	writers = writers_list(pass->stream->parts[PART_SOURCE], &progress->nwriters);
	progress->held_since = GetCurrentTimestamp();
	progress->writers = palloc(progress->nwriters * sizeof(int64));
	for (int i = 0; i < progress->nwriters; i++)
		progress->writers[i] = writers[i].id;
	return progress->nwriters == 0;
}

static bool
propose_event_time(Watermarks *all)
{
	Pass *pass = all->pass;
	bool any;
	ListCell *lc;

	if (all->set != NULL)
		watermark_set_load(all->set, pass->progress->resweep ? DT_NOEND : pass->units.wall);
	if (all->may_release)
	{
		watermarks_release(all);
		pass->active = true;
	}
	if (pass->progress->held_since != DT_NOBEGIN)
		return false;

	any = hold(&all->own, wanted_by_stream(all));
	foreach(lc, all->by_key ? values_of(all) : NIL)
	{
		CHECK_FOR_INTERRUPTS();
		any |= hold(lfirst(lc), wanted_by_rows(all, lfirst(lc)));
	}
	return any && begin_waiting(pass);
}

/*
 * Moves the watermarks as far as they can go at once, after the step has read its rows. Returns
 * true if some are held that wait for no writer. A writer may still have ended since the step's
 * snapshot, so the caller must read the inbox once more, and then release them.
 */
bool
watermarks_propose(Watermarks *all)
{
	Pass *pass = all->pass;

	if (pass->definition->timing == TIMING_ARRIVAL)
		watermarks_raise(all, &all->own, store_next_arrival(pass->store));
	else if (pass->definition->timing == TIMING_PROCESSING)
	{
		if (pass->counts.rows_read > 0 || would_close(all, &all->own, pass->units.now))
			watermarks_raise(all, &all->own, pass->units.now);
	}
	else if (pass->is_cascade)
		watermarks_raise(all, &all->own, pass->upstream->progress.open_start);
	else
		return propose_event_time(all);
	return false;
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

/* Have rows been read that a watermark does not yet reflect? */
static bool
lags(const Watermarks *all, const Watermark *watermark)
{
	return time_add(Min(watermark->clock.greatest, TIME_MAX - 1), -all->pass->units.delay) >
		   watermark->clock.marks.watermark;
}

static TimestampTz
wake_at(Watermarks *all, const Watermark *value, Snapshot snapshot)
{
	const TimeUnits *units = &all->pass->units;
	const Clock *clock = &value->clock;
	int64 due;
	int64 wait;

	if (all->by_key && (value->revisit || clock->held != TIME_MIN || lags(all, value)))
		return DT_NOBEGIN;
	if (!is_idle(all, clock))
		return idle_at(all, clock);

	/* When time, running on, will reach the first of its slices that is due. */
	due = all->by_key ? state_least_due(all->pass->stream, value->id, snapshot) : TIME_MAX;
	if (due == TIME_MAX ||
		pg_sub_s64_overflow(time_add(due, units->delay), clock->greatest, &wait) ||
		pg_mul_s64_overflow(wait, units->tick, &wait) ||
		pg_add_s64_overflow(wait, clock->last_row_at, &wait) || !IS_VALID_TIMESTAMP(wait))
		return DT_NOEND;
	return wait;
}

/* Saves what has changed. "snapshot" must see the state as the step has left it. */
void
watermarks_close(Watermarks *all, Snapshot snapshot)
{
	Pass *pass = all->pass;
	ListCell *lc;

	foreach(lc, pass->preview ? NIL : values_of(all))
	{
		Watermark *value = lfirst(lc);

		CHECK_FOR_INTERRUPTS();
		watermark_set_save(all->set, value,
						   (WatermarkKeys){floor_of(all, value), wake_at(all, value, snapshot)});
	}
	if (all->set != NULL)
		watermark_set_close(all->set);

	if (!pass->preview && memcmp(&all->own.clock, &all->own.before, sizeof(Clock)) != 0)
	{
		pass->progress->clock = all->own.clock;
		pass->active = true;
	}
}
