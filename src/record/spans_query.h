/*
 * spans_query.h
 *		The query of the stream that keeps a recording's spans.
 */
#ifndef WINDOWING_SPANS_QUERY_H
#define WINDOWING_SPANS_QUERY_H

#include "rollup/level.h"
#include "stream/definition/signals.h"

/* A column of the query's innermost select list. */
typedef struct Observed
{
	Column column;
	char *sql; /* over the columns of the FROM item */
} Observed;

typedef struct SpansQuery
{
	char *from;
	Observed *time;
	SpanTable roles; /* its key, partition, segments, parents, tags and weight, each an Observed */
	bool is_watched; /* see signals.h */

	/* Unless it is watched, there is only SIGNAL_READING, which is then is_active. */
	Observed *signals[SIGNAL_COUNT];
	const char *is_silent; /* the names of those columns */
	const char *during;
} SpansQuery;

/* What a recording makes of a row. The conditions are SQL over the FROM item, or NULL. */
typedef struct Conditions
{
	char *active;
	char *inactive;
	char *retired;
} Conditions;

extern Observed *spans_query_observe(const char *name, Oid type, char *sql);
extern List *spans_query_observe_all(List *columns);
extern List *spans_query_shown_names(const SpanTable *roles);
extern void spans_query_check_roles(const SpansQuery *query);
extern List *spans_query_key(const SpansQuery *query);
extern List *spans_query_grouped(const SpansQuery *query);
extern char *spans_query_signal(const SpansQuery *query, Signal signal,
								const Conditions *conditions, const Level *given,
								const Interval *time_unit);
extern char *spans_query_free_name(const SpansQuery *query, List *others, const char *name);
extern void spans_query_watch(SpansQuery *query, List *others);
extern void spans_query_set_signals(SpansQuery *query, const Conditions *conditions,
									const Level *given, const Interval *time_unit);
extern char *spans_query_text(const SpansQuery *query);

#endif /* WINDOWING_SPANS_QUERY_H */
