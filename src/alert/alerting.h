/*
 * alerting.h
 *		What is stored for a level that keeps alerts (rule 19).
 */
#ifndef WINDOWING_ALERTING_H
#define WINDOWING_ALERTING_H

#include "storage/itemptr.h"
#include "storage/lockdefs.h"

#include "rollup/level.h"
#include "stream/catalog/catalog.h"

/* A level's alerts, and the tables of ours behind them. */
typedef struct Alerting
{
	Oid spans;
	Oid view;
	int height;
	Oid alerts;
	Oid said;		/* the windows as the alerts have last given them, and the timers */
	Oid cohorts;	/* InvalidOid unless cohorts_are_wanted */
	Oid progress;	/* one row: see AlertProgress */
	List *settings; /* of the session that turned them on, as Stream.settings */
	bool is_on;		/* while they are off, only forget() and DDL reach them */
	Oid constraint; /* that has all this */
} Alerting;

typedef struct AlertProgress
{
	int64 version; /* Progress.version of the last pass that they know of, or -1 */
	int64 last_alert_id;
	int64 last_window_id;
	int64 due;			 /* the clock at which the first timer runs out, or TIME_MAX */
	int64 behind_since;	 /* after a failure, they may be wrong from this time on; else TIME_MAX */
	int64 counted_since; /* the cohorts are right from this time on; TIME_MAX if at none */
	TimestampTz retry_at;
	TimestampTz trimmed_at;
	char *error;		   /* of that failure */
	ItemPointerData place; /* of the row; invalid if there is none yet */
} AlertProgress;

/* On the view. It excludes itself and DDL, but no reader. */
#define ALERTING_LOCK ShareUpdateExclusiveLock

#define ALERT_PROGRESS_COLUMNS                                                                     \
	"version bigint NOT NULL, last_alert_id bigint NOT NULL, last_window_id bigint NOT NULL, "     \
	"due bigint NOT NULL, behind_since bigint NOT NULL, counted_since bigint NOT NULL, "           \
	"retry_at timestamptz NOT NULL, trimmed_at timestamptz NOT NULL, error text"

extern char *alerting_description(const Alerting *alerting);
extern List *alerting_list(Oid spans);
extern List *alerting_list_all(void);
extern Alerting *alerting_find(Oid view);
extern bool alerting_lock(const Alerting *alerting, bool wait);
extern Identity alerting_become_owner(const Alerting *alerting, const char **path);

extern AlertProgress alerting_read_progress(const Alerting *alerting, Snapshot snapshot);
extern void alerting_require_current(const Alerting *alerting);
extern void alerting_write_progress(const Alerting *alerting, AlertProgress progress);

#endif /* WINDOWING_ALERTING_H */
