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
#include "nodes/primnodes.h"
#include "utils/memutils.h"
#include "windowapi.h"

#include "window/session_rule.h"

/* What is kept for the whole query. */
typedef struct SessionCall
{
	TimeType type;
	int nargs;
	bool is_constant[SESSION_ENDS_WHEN + 1];
	MemoryContext scratch; /* the executor frees nothing while we read ahead */
} SessionCall;

/* What is kept for a partition. It starts as zeroes. */
typedef struct CurrentSession
{
	TimeRange range;
	int64 max_length;	 /* 0 until the first session */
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
		call->nargs = list_length(castNode(WindowFunc, flinfo->fn_expr)->args);
		for (int i = 0; i <= SESSION_ENDS_WHEN; i++)
			call->is_constant[i] = i >= call->nargs || get_fn_expr_arg_stable(flinfo, i);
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

static NullableDatum
current_argument(WindowObject window, const SessionCall *call, int number)
{
	NullableDatum argument = {.isnull = true};

	if (number < call->nargs)
		argument.value = WinGetFuncArgCurrent(window, number, &argument.isnull);
	return argument;
}

static int64
read_gap(const SessionCall *call, NullableDatum argument)
{
	return time_span_argument(call->type, argument, "gap", false);
}

static void
check_max_length(WindowObject window, const SessionCall *call, CurrentSession *session)
{
	int64 max_length =
		session_max_length(call->type, current_argument(window, call, SESSION_MAX_LENGTH));

	if (session->max_length != 0 && session->max_length != max_length)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("max_length of session_of() must be the same for every row of a partition"),
				errdetail("Only gap and ends_when may differ from row to row."),
				errhint("Use a constant or a parameter."));
	session->max_length = max_length;
}

/* Finds the session that starts at the current row, whose time is given. */
static void
read_session(WindowObject window, const SessionCall *call, int64 time, CurrentSession *current)
{
	int64 gap = read_gap(call, current_argument(window, call, SESSION_GAP));
	NullableDatum ends_when = current_argument(window, call, SESSION_ENDS_WHEN);
	Session session = session_of_row(call->type, time, gap, ends_when);
	MemoryContext caller = MemoryContextSwitchTo(call->scratch);
	int64 distance;

	for (distance = 1;; distance++)
	{
		NullableDatum argument;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(call->scratch);
		if (!argument_ahead(window, SESSION_TIME, distance, &argument))
			break;
		if (argument.isnull || !time_from_datum(call->type, argument.value, &time))
			continue;
		if (time < session.last)
			ereport(
				ERROR, errcode(ERRCODE_WINDOWING_ERROR),
				errmsg("session_of needs its rows in time order"),
				errhint(
					"Order the window by the time, ascending: session_of(ts, gap) OVER (PARTITION BY ... ORDER BY ts)."));
		if (!session_takes(&session, time, current->max_length))
			break;

		if (!call->is_constant[SESSION_GAP] &&
			argument_ahead(window, SESSION_GAP, distance, &argument))
			gap = read_gap(call, argument);
		if (!call->is_constant[SESSION_ENDS_WHEN])
			(void) argument_ahead(window, SESSION_ENDS_WHEN, distance, &ends_when);
		session_add(&session, session_of_row(call->type, time, gap, ends_when));
	}
	MemoryContextSwitchTo(caller);

	current->range = session_range(&session, current->max_length);
	current->next_position = WinGetCurrentPosition(window) + distance;
}

Datum
windowing_session_of(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	SessionCall *call = session_call(fcinfo->flinfo);
	CurrentSession *session = WinGetPartitionLocalMemory(window, sizeof(CurrentSession));
	int64 position = WinGetCurrentPosition(window);
	NullableDatum argument = current_argument(window, call, SESSION_TIME);
	int64 time;

	/* Earlier rows are never read again, so the executor may let them go. */
	WinSetMarkPosition(window, position);

	if (position == 0 && call->is_constant[SESSION_GAP])
		(void) read_gap(call, current_argument(window, call, SESSION_GAP));
	if (position == 0 || !call->is_constant[SESSION_MAX_LENGTH])
		check_max_length(window, call, session);
	if (argument.isnull || !time_from_datum(call->type, argument.value, &time))
		PG_RETURN_NULL();

	if (position >= session->next_position)
		read_session(window, call, time, session);
	return time_range_make(call->type, &session->range);
}
