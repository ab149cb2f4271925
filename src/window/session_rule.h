/*
 * session_rule.h
 *		Which rows make a session, if it has limits or the gap differs from row to row.
 *
 * session() and session_of() both go through a key's rows in time order, and ask this.
 */
#ifndef WINDOWING_SESSION_RULE_H
#define WINDOWING_SESSION_RULE_H

#include "window/kind.h"

/* The arguments, from 0. */
enum
{
	SESSION_TIME,
	SESSION_GAP,
	SESSION_MAX_LENGTH,
	SESSION_ENDS_WHEN
};

/* The reach of a row for which ends_when is true. Any other reaches beyond its own time. */
#define SESSION_CLOSED TIME_MIN

/* A session, as far as its rows have been seen. */
typedef struct Session
{
	int64 first;
	int64 last;
	int64 reach; /* the greatest time + gap, or SESSION_CLOSED */
} Session;

/* TIME_MAX if there is none. */
static inline int64
session_max_length(TimeType type, NullableDatum argument)
{
	return argument.isnull ? TIME_MAX : time_span_argument(type, argument, "max_length", false);
}

static inline Session
session_of_row(TimeType type, int64 time, int64 gap, NullableDatum ends_when)
{
	int64 reach = time_bound_add(type, time, gap);

	return (Session){time, time,
					 !ends_when.isnull && DatumGetBool(ends_when.value) ? SESSION_CLOSED : reach};
}

/* Is a time, which is not before a session's first, too far from it? */
static inline bool
session_is_too_long(int64 first, int64 time, int64 max_length)
{
	return max_length != TIME_MAX && (uint64) time - (uint64) first >= (uint64) max_length;
}

/* Does a session take a row that is not before its first? */
static inline bool
session_takes(const Session *session, int64 time, int64 max_length)
{
	return time <= session->last ||
		   (time <= session->reach && !session_is_too_long(session->first, time, max_length));
}

static inline void
session_add(Session *session, Session rows)
{
	session->last = Max(session->last, rows.last);
	if (session->reach != SESSION_CLOSED)
		session->reach =
			rows.reach == SESSION_CLOSED ? rows.reach : Max(session->reach, rows.reach);
}

static inline TimeRange
session_range(const Session *session, int64 max_length)
{
	if (session->reach == SESSION_CLOSED)
		return (TimeRange){session->first, session->last, RANGE_LB_INC | RANGE_UB_INC};
	if (session_is_too_long(session->first, session->reach, max_length))
		return (TimeRange){session->first, session->first + max_length, RANGE_LB_INC};
	return (TimeRange){session->first, session->reach, RANGE_LB_INC};
}

extern WindowShape *session_chain_define(Oid time_type, const NullableDatum *args);

#endif /* WINDOWING_SESSION_RULE_H */
