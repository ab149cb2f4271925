/*
 * calendar.c
 *		Boundaries that follow months and clock changes.
 *
 * The boundary times on the local clock are numbered. Each period of a zone owns a run of those
 * numbers, and gives each one an instant of its own within the period. So boundaries rise strictly
 * whatever the clock does, and the windows between them neither overlap nor leave holes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "window/calendar.h"

/* The boundaries in one period of a zone. There are none if last is first - 1. */
typedef struct BoundaryRun
{
	ZonePeriod period;
	int64 first;
	int64 last;
} BoundaryRun;

/* The month of a local time, counted from January of year 0. */
static int64
calendar_month(int64 local, int *day)
{
	int year;
	int month;

	j2date((int) calendar_div(local, USECS_PER_DAY) + POSTGRES_EPOCH_JDATE, &year, &month, day);
	return (int64) year * MONTHS_PER_YEAR + month - 1;
}

void
calendar_init(Calendar *calendar, Length length, int64 origin)
{
	*calendar = (Calendar){.length = length};
	if (length.in_months)
	{
		calendar->clock = calendar_mod(origin, USECS_PER_DAY);
		origin = calendar_month(origin, &calendar->day);
	}
	calendar->phase = calendar_mod(origin, length.count);
}

/* a * b + c for positive b, or TIME_MIN or TIME_MAX if that overflows. */
static int64
calendar_multiply_add(int64 a, int64 b, int64 c)
{
	int64 product;

	if (pg_mul_s64_overflow(a, b, &product))
		return a < 0 ? TIME_MIN : TIME_MAX;
	return time_add(product, c);
}

/* The local time of a boundary. A month that lacks the origin's day has it on its last day. */
static int64
calendar_time(const Calendar *calendar, int64 number)
{
	int64 value = calendar_multiply_add(number, calendar->length.count, calendar->phase);
	int64 year;
	int month;
	int day;

	if (!calendar->length.in_months)
		return value;

	year = calendar_div(value, MONTHS_PER_YEAR);
	if (year < JULIAN_MINYEAR)
		return TIME_MIN;
	if (year >= JULIAN_MAXYEAR)
		return TIME_MAX;
	month = (int) calendar_mod(value, MONTHS_PER_YEAR);
	day = Min(calendar->day, day_tab[isleap(year)][month]);
	return calendar_multiply_add(date2j((int) year, month + 1, day) - POSTGRES_EPOCH_JDATE,
								 USECS_PER_DAY, calendar->clock);
}

/* The number of the last boundary at or before a local time. */
static int64
calendar_number(const Calendar *calendar, int64 local)
{
	int day;
	int64 count = calendar->length.count;
	int64 value = calendar->length.in_months ? calendar_month(local, &day) : local;
	int64 number = calendar_div(value, count) - (calendar_mod(value, count) < calendar->phase);

	if (calendar->length.in_months && calendar_time(calendar, number) > local)
		number--;
	return number;
}

/* The number of the first boundary in a period that begins with a clock change. */
static int64
calendar_first_number(const Calendar *calendar, const ZonePeriod *period)
{
	int64 old_clock = period->start + period->offset_before;
	int64 new_clock = period->start + period->offset;
	bool is_long = calendar->length.in_months || calendar->length.count >= USECS_PER_DAY;

	/* If the clock jumps over or onto several boundaries, only the last of them begins a window. */
	if (new_clock > old_clock)
		return Max(calendar_number(calendar, old_clock - 1) + 1,
				   calendar_number(calendar, new_clock));

	/* A day does not begin a second time when the clock is put back. An hour does. */
	return calendar_number(calendar, (is_long ? old_clock : new_clock) - 1) + 1;
}

static BoundaryRun
calendar_run(const Calendar *calendar, Zone *zone, int64 time)
{
	BoundaryRun run = {zone_period(zone, time), PG_INT64_MIN, PG_INT64_MAX};

	CHECK_FOR_INTERRUPTS();
	if (run.period.start != TIME_MIN)
		run.first = calendar_first_number(calendar, &run.period);
	if (run.period.end != TIME_MAX)
	{
		run.last = calendar_number(calendar, run.period.end - 1 + run.period.offset);
		if (run.last < run.first)
			run.last = run.first - 1;
	}
	return run;
}

/*
 * The boundary that is a number of steps after the last one at or before a valid timestamp. Steps
 * may be negative. The caller must check the result against the range of timestamps: outside
 * that range it is not exact.
 */
int64
calendar_boundary(const Calendar *calendar, Zone *zone, int64 time, int64 steps)
{
	BoundaryRun run = calendar_run(calendar, zone, time);
	int64 number = calendar_number(calendar, time + run.period.offset);
	int64 instant;

	Assert(IS_VALID_TIMESTAMP(time));
	if (number < run.first)
		number = run.first - 1;
	number += steps;

	while (number < run.first)
	{
		int64 remaining = run.first - number;

		run = calendar_run(calendar, zone, run.period.start - 1);
		number = run.last + 1 - remaining;
	}
	while (number > run.last)
	{
		int64 remaining = number - run.last;

		run = calendar_run(calendar, zone, run.period.end);
		number = run.first - 1 + remaining;
	}

	/* A time that the clock skipped falls on the jump. */
	instant = time_add(calendar_time(calendar, number), -run.period.offset);
	return Max(instant, run.period.start);
}
