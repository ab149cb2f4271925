/*
 * session_of.c
 *		session_of: a window function that gives each row its session.
 *
 * At a session's first row it reads ahead to the session's end, and the rows up to there share the
 * answer. Reading ahead only moves forward, so a partition costs O(rows).
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "windowapi.h"

#include "window/timetype.h"

/* What is kept for the whole query. */
typedef struct SessionCall
{
	TimeType type;
	bool gap_is_constant;
	MemoryContext scratch; /* the executor frees nothing while we read ahead */
} SessionCall;

/* What is kept for a partition. It starts as zeroes. */
typedef struct CurrentSession
{
	TimeRange range;
	int64 next_position; /* of the first row that is past the session */
} CurrentSession;

PG_FUNCTION_INFO_V1(windowing_session_of);

static SessionCall *
session_call(FmgrInfo *flinfo)
{
	SessionCall *call = flinfo->fn_extra;

	if (call == NULL)
	{
		call = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(SessionCall));
		call->type = time_type_of(get_fn_expr_argtype(flinfo, 0));
		call->gap_is_constant = get_fn_expr_arg_stable(flinfo, 1);
		call->scratch = AllocSetContextCreate(flinfo->fn_mcxt, "session_of", ALLOCSET_SMALL_SIZES);
		flinfo->fn_extra = call;
	}
	return call;
}

/* An argument in the row that is this many after the current one. Returns false past the end. */
static bool
argument_ahead(WindowObject window, int number, int64 distance, NullableDatum *argument)
{
	bool past_end;

	if (distance > PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("session has too many rows for session_of"),
				errhint("Use GROUP BY session(...) or session_agg."));
	argument->value = WinGetFuncArgInPartition(window, number, (int) distance, WINDOW_SEEK_CURRENT,
											   false, &argument->isnull, &past_end);
	return !past_end;
}

/* Finds the session that starts at the current row, whose time and gap are given. */
static void
read_session(WindowObject window, const SessionCall *call, int64 first, int64 gap,
			 CurrentSession *session)
{
	MemoryContext caller = MemoryContextSwitchTo(call->scratch);
	int64 end = time_bound_add(call->type, first, gap);
	int64 previous = first;
	int64 distance;

	for (distance = 1;; distance++)
	{
		NullableDatum argument;
		int64 time;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(call->scratch);
		if (!argument_ahead(window, 0, distance, &argument))
			break;
		if (argument.isnull || !time_from_datum(call->type, argument.value, &time))
			continue;
		if (time < previous)
			ereport(
				ERROR, errcode(ERRCODE_WINDOWING_ERROR),
				errmsg("session_of needs its rows in time order"),
				errhint(
					"Order the window by the time, ascending: session_of(ts, gap) OVER (PARTITION BY ... ORDER BY ts)."));
		if (time > end)
			break;

		if (!call->gap_is_constant && argument_ahead(window, 1, distance, &argument))
			gap = time_span_argument(call->type, argument, "gap", false);
		previous = time;
		time = time_bound_add(call->type, time, gap);
		end = Max(end, time);
	}
	MemoryContextSwitchTo(caller);

	session->range = (TimeRange){first, end, RANGE_LB_INC};
	session->next_position = WinGetCurrentPosition(window) + distance;
}

Datum
windowing_session_of(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	SessionCall *call = session_call(fcinfo->flinfo);
	CurrentSession *session = WinGetPartitionLocalMemory(window, sizeof(CurrentSession));
	int64 position = WinGetCurrentPosition(window);
	NullableDatum argument;
	int64 time;
	int64 gap;

	/* Earlier rows are never read again, so the executor may let them go. */
	WinSetMarkPosition(window, position);

	argument.value = WinGetFuncArgCurrent(window, 1, &argument.isnull);
	gap = time_span_argument(call->type, argument, "gap", false);

	argument.value = WinGetFuncArgCurrent(window, 0, &argument.isnull);
	if (argument.isnull || !time_from_datum(call->type, argument.value, &time))
		PG_RETURN_NULL();

	if (position >= session->next_position)
		read_session(window, call, time, gap, session);
	return time_range_make(call->type, &session->range);
}
