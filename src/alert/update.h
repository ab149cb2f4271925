/*
 * update.h
 *		Brings one level's alerts up to date.
 */
#ifndef WINDOWING_ALERT_UPDATE_H
#define WINDOWING_ALERT_UPDATE_H

#include "alert/alerting.h"
#include "alert/suspects.h"

typedef struct AlertUpdate
{
	const Alerting *alerting;
	const Stream *stream;
	AlertProgress progress;

	/* Of a pass. Without them, the level is compared as if it had fallen behind. */
	Execution *execution;
	Effect *effect;
	ResourceOwner resources; /* that outlast the update */

	bool is_writing;
} AlertUpdate;

extern void update_run(void *argument); /* an AlertUpdate */
extern bool update_wants_trim(const Stream *stream, const AlertProgress *progress);

/* pass.c */
extern void alert_pass_init(void);

#endif /* WINDOWING_ALERT_UPDATE_H */
