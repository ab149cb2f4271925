/*
 * status.h
 *		What the view windowing.streams has found out about one stream.
 */
#ifndef WINDOWING_STATUS_H
#define WINDOWING_STATUS_H

#include "stream/definition/time_units.h"

typedef enum Activity
{
	ACTIVITY_BACKFILLING,
	ACTIVITY_RUNNING,
	ACTIVITY_MANUAL,
	ACTIVITY_PAUSED,
	ACTIVITY_FAILING,
	ACTIVITY_NO_WORKER
} Activity;

typedef struct Status
{
	Stream *stream;
	Activity activity;
	int64 backfill_rows; /* that a running first pass has read, or -1 */
	int64 pending_rows;
	const char *last_error; /* as the reader may see it */
	bool sees_result;		/* the reader may see every row of it */
	bool sees_source;
	Definition *definition;
	TimeUnits units;
	List *disabled_triggers;
} Status;

/* status_reason.c */
extern char *status_reason(const Status *status);
extern char *status_time_text(const Status *status, int64 time);
extern List *status_disabled_triggers(const Stream *stream);

/* status_warning.c */
extern void status_register_warning(char *(*check)(const Status *status));
extern char *status_warning(const Status *status);

#endif /* WINDOWING_STATUS_H */
