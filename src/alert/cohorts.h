/*
 * cohorts.h
 *		A recording's latest spans, counted by the values that a roll-up reads.
 */
#ifndef WINDOWING_ALERT_COHORTS_H
#define WINDOWING_ALERT_COHORTS_H

#include "alert/alerting.h"
#include "stream/catalog/stream.h"

/* What a query may read in place of the spans. */
typedef struct Cohorts
{
	const char *rows; /* for Level.cohorts */
	int64 since;	  /* they tell nothing of earlier times; TIME_MAX if there are none */
} Cohorts;

/* A level must have its formulas. */
extern bool cohorts_are_wanted(const Level *level);
extern TupleDesc cohorts_columns(const Level *level);
extern void cohorts_create_indexes(Oid table, const Level *level);

extern Cohorts cohorts_update(const Alerting *alerting, const Level *level, const Stream *stream,
							  int64 horizon, RowSink *touched, AlertProgress *progress);
extern void cohorts_trim(const Alerting *alerting, const Level *level, int64 horizon);
extern void cohorts_discard(const Alerting *alerting);

#endif /* WINDOWING_ALERT_COHORTS_H */
