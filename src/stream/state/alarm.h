/*
 * alarm.h
 *		When the recording's clock will next make a key fall silent.
 */
#ifndef WINDOWING_ALARM_H
#define WINDOWING_ALARM_H

#include "stream/state/note.h"

extern bool alarm_set(Notes *notes, Key key, int64 time, Progress *progress);
extern void alarms_visit_due(const StepContext *context, SliceVisitor visitor, void *argument);
extern int64 alarms_reach(const StepContext *context, int64 to, int64 *keys);
extern int64 alarms_earliest(const Stream *stream);

#endif /* WINDOWING_ALARM_H */
