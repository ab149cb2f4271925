/*
 * hold.c
 *		open_after and close_after for the timeline of a roll-up.
 *
 * Time falls into stretches, in which the rule holds, and breaks. A stretch that has lasted
 * open_after by the clock turns the timeline on from its start, and a break that has lasted
 * close_after turns it off from its start. A shorter one leaves it as it is.
 *
 * A range function knows the stretches only within some range. Before the first long stretch or
 * break in there, the timeline may be on or off; if that matters, the caller must look further back.
 * Where "retain" has left nothing further back, the timeline shows no window until it is certain, and the
 * levels above it are whole only from then on (rule 20).
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/lsyscache.h"

#include "sweep/hold.h"
#include "sweep/steps.h"

/* The arguments of held(), held_due() and held_whole() */
enum
{
	HELD_STRETCHES,
	HELD_OPEN_AFTER,
	HELD_CLOSE_AFTER,
	HELD_CLOCK,
	HELD_KNOWN,
	HELD_NEEDED,
	HELD_WHOLE,
	HELD_PRESENT
};

typedef enum HoldState
{
	HOLD_UNKNOWN,
	HOLD_OFF,
	HOLD_ON
} HoldState;

typedef struct Hold
{
	TimeType type;
	int64 open_after;
	int64 close_after;
	int64 clock;
	TimeRange needed;
	bool is_at_horizon; /* nothing is left before the known time */

	HoldState state;
	int64 since;
	int64 doubt_until; /* the state is unknown before this, for good */
	int64 due;		   /* the least clock that would change the result */
	List *windows;
} Hold;

uint64 hold_misses;

PG_FUNCTION_INFO_V1(windowing_held);
PG_FUNCTION_INFO_V1(windowing_held_due);
PG_FUNCTION_INFO_V1(windowing_held_whole);

/* Ends the present state at this time. */
static void
leave_state(Hold *hold, int64 time)
{
	TimeRange range = {Max(hold->since, hold->needed.start), Min(time, hold->needed.end)};

	if (hold->state == HOLD_UNKNOWN && hold->is_at_horizon)
	{
		hold->doubt_until = time;
		return;
	}
	if (range.start >= range.end || hold->state == HOLD_OFF)
		return;
	if (hold->state == HOLD_UNKNOWN)
	{
		hold_misses++;
		return;
	}
	range.flags = RANGE_LB_INC | (range.end == TIME_MAX ? RANGE_UB_INF : 0);
	hold->windows = lappend(hold->windows, DatumGetPointer(time_range_make(hold->type, &range)));
}

/* Takes the next stretch, which asks for HOLD_ON, or the next break. */
static void
take_period(Hold *hold, HoldState state, int64 start, int64 end)
{
	int64 wait = state == HOLD_ON ? hold->open_after : hold->close_after;
	int64 certain = time_add(start, wait);

	if (start >= end || state == hold->state || certain > end)
		return;
	if (wait > 0 && certain > hold->clock)
	{
		hold->due = Min(hold->due, certain);
		return;
	}
	leave_state(hold, start);
	hold->state = state;
	hold->since = start;
}

/* NULL stands for all of time. */
static TimeRange
range_argument(FunctionCallInfo fcinfo, int position)
{
	TimeRange range = {TIME_MIN, TIME_MAX};

	if (!PG_ARGISNULL(position) && !time_range_read(PG_GETARG_DATUM(position), &range))
		range.start = TIME_MAX;
	return range;
}

static int64
wait_argument(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? 0 : Max(PG_GETARG_INT64(position), 0);
}

static Hold
walk_timeline(FunctionCallInfo fcinfo)
{
	Oid multirange = get_fn_expr_argtype(fcinfo->flinfo, HELD_STRETCHES);
	Datum stretches = PointerGetDatum(PG_DETOAST_DATUM(PG_GETARG_DATUM(HELD_STRETCHES)));
	Hold hold = {.type = steps_time_type(get_multirange_range(multirange)),
				 .open_after = wait_argument(fcinfo, HELD_OPEN_AFTER),
				 .close_after = wait_argument(fcinfo, HELD_CLOSE_AFTER),
				 .clock = TIME_MIN,
				 .doubt_until = TIME_MIN,
				 .due = TIME_MAX};
	TimeRange known = range_argument(fcinfo, HELD_KNOWN);
	int64 horizon = range_argument(fcinfo, HELD_WHOLE).start;
	int64 time = Max(known.start, horizon);
	TimeRange range;

	hold.is_at_horizon = time == horizon;
	known.start = time;
	if (!PG_ARGISNULL(HELD_CLOCK) && time_range_read(PG_GETARG_DATUM(HELD_CLOCK), &range))
		hold.clock = range.end;
	hold.needed = range_argument(fcinfo, HELD_NEEDED);
	hold.state = known.start == TIME_MIN ? HOLD_OFF : HOLD_UNKNOWN;
	hold.since = known.start;

	for (uint32 i = 0; steps_range_at(stretches, i, &range) && range.start < known.end; i++)
	{
		take_period(&hold, HOLD_OFF, time, range.start);
		take_period(&hold, HOLD_ON, Max(range.start, known.start), Min(range.end, known.end));
		time = Max(time, range.end);
	}
	take_period(&hold, HOLD_OFF, time, known.end);
	leave_state(&hold, known.end);
	return hold;
}

/*
 * held(stretches, open_after, close_after, clock, known, needed, whole): the windows, clipped to "needed".
 * The stretches are right within "known", which must go beyond "needed" by both durations, as far as they
 * are in "whole".
 */
Datum
windowing_held(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(HELD_STRETCHES))
		PG_RETURN_NULL();
	return steps_make_multirange(walk_timeline(fcinfo).windows,
								 get_fn_expr_argtype(fcinfo->flinfo, HELD_STRETCHES));
}

/* The clock at which held() next gives something else for the same stretches, if there is one. */
Datum
windowing_held_due(PG_FUNCTION_ARGS)
{
	int64 due = PG_ARGISNULL(HELD_STRETCHES) ? TIME_MAX : walk_timeline(fcinfo).due;

	if (due == TIME_MAX)
		PG_RETURN_NULL();
	PG_RETURN_INT64(due);
}

/* What this timeline leaves of "whole" for a parent, whose child it is while "present". */
Datum
windowing_held_whole(PG_FUNCTION_ARGS)
{
	TimeRange whole = range_argument(fcinfo, HELD_WHOLE);
	Datum present;
	TimeRange range;
	Hold hold;

	if (PG_ARGISNULL(HELD_WHOLE) || PG_ARGISNULL(HELD_STRETCHES) || PG_ARGISNULL(HELD_PRESENT))
		PG_RETURN_NULL();
	hold = walk_timeline(fcinfo);
	present = PointerGetDatum(PG_DETOAST_DATUM(PG_GETARG_DATUM(HELD_PRESENT)));
	for (uint32 i = 0; steps_range_at(present, i, &range) && range.start < hold.doubt_until; i++)
		whole.start = Max(whole.start, Min(range.end, hold.doubt_until));
	if (whole.start >= time_greatest(hold.type))
		whole = (TimeRange){0, 0, RANGE_LB_INC};
	return time_range_make(hold.type, &whole);
}
