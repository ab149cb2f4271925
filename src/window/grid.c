/*
 * grid.c
 *		Reads the arguments of tumble, hop and cumulate, and finds their slices and windows.
 *
 * Once a grid is made, nothing here raises an error for any point: a bound that the type cannot
 * hold saturates, and the slice says so.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "window/grid.h"

#define USECS_PER_WEEK (7 * USECS_PER_DAY)

/* 1970-01-01, and Monday 2000-01-03. */
#define DEFAULT_ORIGIN ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)
#define DEFAULT_WEEK_ORIGIN (2 * USECS_PER_DAY)

/* Reads the argument "name", which unlike other lengths of time may be in months. */
Length
grid_length_argument(TimeType type, NullableDatum argument, const char *name)
{
	const Interval *interval =
		argument.isnull || time_is_integer(type) ? NULL : DatumGetIntervalP(argument.value);

	if (interval == NULL || interval->month == 0 || INTERVAL_NOT_FINITE(interval))
		return (Length){.count = time_span_argument(type, argument, name, false)};

	if (interval->day != 0 || interval->time != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not mix months with smaller units", name),
				errdetail("Months have no fixed length."),
				errhint("Give it in months and years, or in days and smaller units."));
	if (interval->month < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be greater than zero", name), errhint("Give a positive length."));
	return (Length){.in_months = true, .count = interval->month};
}

/* "name" is the argument that sets how far apart the windows are. */
void
grid_check_windows_per_row(int64 count, const char *name)
{
	if (count > MAX_WINDOWS_OF_ROW)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a row would be in more than %d windows", MAX_WINDOWS_OF_ROW),
				errhint("Use a longer %s or a shorter size.", name));
}

/* Returns false if no zone was given, which leaves the clock on UTC. */
static bool
grid_read_zone(Grid *grid, const NullableDatum *argument)
{
	if (argument == NULL || argument->isnull)
	{
		zone_init_fixed(&grid->zone, 0);
		return false;
	}

	if (grid->def.time_type != TIME_TIMESTAMPTZ)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time_zone cannot be used with a time of type %s",
					   grid->def.time_type == TIME_DATE ? "date" : "timestamp"),
				errdetail("Such a time is already on a local clock."),
				errhint("Leave out time_zone, or make the time a timestamptz with AT TIME ZONE."));
	zone_init(&grid->zone, DatumGetTextPP(argument->value));
	return true;
}

/* "length" is the distance between starts. */
static int64
grid_read_origin(TimeType type, const NullableDatum *argument, Length length)
{
	int64 origin;

	if (argument == NULL || argument->isnull)
	{
		if (time_is_integer(type))
			return 0;
		return !length.in_months && length.count % USECS_PER_WEEK == 0 ? DEFAULT_WEEK_ORIGIN
																	   : DEFAULT_ORIGIN;
	}

	if (!time_from_datum(time_is_integer(type) ? TIME_INT8 : TIME_TIMESTAMP, argument->value,
						 &origin))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("origin must be finite"),
				errhint("Give any time at which a window starts."));
	return origin;
}

/*
 * Makes a grid in which a window ends every "stride". The options are the call's arguments after
 * the size: time_zone, unless time is an integer, and origin. The last of them may be left out.
 */
Grid *
grid_create(const WindowKind *kind, TimeType type, Length stride, Length size, bool cumulative,
			const NullableDatum *options, int noptions)
{
	Grid *grid = palloc0(sizeof(Grid));
	Length between_starts = cumulative ? size : stride;
	int origin_at = time_is_integer(type) ? 0 : 1;
	bool has_zone;
	int64 origin;

	grid->def.kind = kind;
	grid->def.time_type = type;
	grid->def.range_type = time_of_bounds(type);
	grid->cumulative = cumulative;
	grid->size = size;
	for (size_t i = 0; i < lengthof(grid->recent); i++)
		grid->recent[i] = (GridSlice){.from = TIME_MAX, .until = TIME_MIN};

	has_zone = grid_read_zone(grid, origin_at > 0 && noptions > 0 ? &options[0] : NULL);
	grid->uniform = !has_zone && !stride.in_months && !size.in_months;

	origin =
		grid_read_origin(type, noptions > origin_at ? &options[origin_at] : NULL, between_starts);
	calendar_init(&grid->starts, between_starts, origin);
	calendar_init(&grid->ends, stride, origin);

	/* Ends fall between the starts if the size is no multiple of the stride. */
	if (grid->uniform)
		grid->ends.phase =
			(int64) (((uint64) grid->ends.phase + (uint64) size.count) % (uint64) stride.count);
	return grid;
}

/* A bound of a slice's windows, saturated if the type cannot hold it. */
static inline int64
grid_bound(const Grid *grid, GridSlice *slice, int64 point, int64 distance)
{
	int64 bound;

	if (pg_add_s64_overflow(point, distance, &bound))
		bound = distance < 0 ? TIME_MIN : TIME_MAX;
	else if (time_is_integer(grid->def.time_type) || IS_VALID_TIMESTAMP(bound))
		return bound;

	slice->fits = false;
	return bound < 0 ? TIME_MIN : TIME_MAX;
}

/* Works with distances from the point, which never exceed the size and so cannot overflow. */
static void
grid_uniform_slice(const Grid *grid, int64 point, GridSlice *slice)
{
	int64 size = grid->size.count;
	int64 stride = grid->ends.length.count;
	int64 since_start = calendar_elapsed(&grid->starts, point);
	int64 since_end = stride == size ? since_start : calendar_elapsed(&grid->ends, point);
	int64 to_start = grid->starts.length.count - since_start;
	int64 to_end = stride - since_end;

	slice->first.start =
		grid_bound(grid, slice, point, grid->cumulative ? -since_start : to_end - size);
	slice->first.end = grid_bound(grid, slice, point, to_end);
	slice->last.start = grid_bound(grid, slice, point, -since_start);
	slice->last.end = grid_bound(grid, slice, point, size - since_start);

	if (pg_sub_s64_overflow(point, Min(since_start, since_end), &slice->from))
		slice->from = TIME_MIN;
	if (pg_add_s64_overflow(point, Min(to_start, to_end) - 1, &slice->until))
		slice->until = TIME_MAX;
}

static int64
grid_calendar_bound(Grid *grid, GridSlice *slice, const Calendar *calendar, int64 point,
					int64 steps)
{
	return grid_bound(grid, slice, calendar_boundary(calendar, &grid->zone, point, steps), 0);
}

/* Here every start is also an end, so a slice runs from one end to the next. */
static void
grid_calendar_slice(Grid *grid, int64 point, GridSlice *slice)
{
	int64 from;
	int64 end;

	if (!IS_VALID_TIMESTAMP(point))
	{
		int64 beyond = point < 0 ? TIME_MIN : TIME_MAX;

		*slice = (GridSlice){point, point, {beyond, beyond}, {beyond, beyond}, false};
		return;
	}

	from = grid_calendar_bound(grid, slice, &grid->ends, point, 0);
	end = grid_calendar_bound(grid, slice, &grid->ends, point, 1);
	slice->from = Max(from, MIN_TIMESTAMP);
	slice->until = Min(end, END_TIMESTAMP) - 1;
	slice->first = slice->last = (GridWindow){from, end};

	if (grid->cumulative)
	{
		slice->first.start = grid_calendar_bound(grid, slice, &grid->starts, point, 0);
		slice->last.start = slice->first.start;
		slice->last.end = grid_calendar_bound(grid, slice, &grid->starts, point, 1);
	}
	else if (grid->size.count > grid->starts.length.count)
	{
		int64 slides = grid->size.count / grid->starts.length.count;

		slice->first.start = grid_calendar_bound(grid, slice, &grid->starts, point, 1 - slides);
		slice->last.end = grid_calendar_bound(grid, slice, &grid->starts, point, slides);
	}
}

/* The slow path of grid_slice_at. */
const GridSlice *
grid_compute_slice(Grid *grid, int64 point)
{
	GridSlice slice = {.fits = true};

	if (grid->uniform)
		grid_uniform_slice(grid, point, &slice);
	else
		grid_calendar_slice(grid, point, &slice);

	grid->victim ^= 1;
	grid->recent[grid->victim] = slice;
	return &grid->recent[grid->victim];
}

/*
 * Moves from a window that the type can hold to the next one. That one's start can be held too,
 * but its end may be beyond the type's range, or saturated.
 */
void
grid_advance(Grid *grid, GridWindow *window)
{
	if (grid->cumulative)
		*window = grid_slice_at(grid, window->end)->first;
	else if (grid->uniform)
	{
		window->start += grid->starts.length.count;
		window->end = time_add(window->end, grid->starts.length.count);
	}
	else
	{
		window->start = calendar_boundary(&grid->starts, &grid->zone, window->start, 1);
		window->end = calendar_boundary(&grid->ends, &grid->zone, window->end, 1);
	}
}
