/*
 * rights.h
 *		Keeps the owners of a recording and of its roll-ups from harming each other through alerts.
 */
#ifndef WINDOWING_ALERT_RIGHTS_H
#define WINDOWING_ALERT_RIGHTS_H

#include "rollup/level.h"

extern void rights_check_level(const Level *level);
extern ErrorData *rights_run_confined(void (*work)(void *argument), void *argument, int64 limit);

#endif /* WINDOWING_ALERT_RIGHTS_H */
