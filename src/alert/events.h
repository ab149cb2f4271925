/*
 * events.h
 *		Gathers the events of one level, and writes them to its tables.
 */
#ifndef WINDOWING_EVENTS_H
#define WINDOWING_EVENTS_H

#include "alert/alerting.h"
#include "alert/match.h"
#include "engine/key.h"

typedef struct Events Events;

extern Events *events_begin(const Alerting *alerting, const Level *level);
extern void events_add(Events *events, Key timeline, const List *matched, bytea *steps);
extern void events_add_timer(Events *events, Key timeline, int64 due);
extern void events_drop_timer(Events *events, ItemPointer place);
extern void events_write(Events *events, AlertProgress *progress, const char *path);

#endif /* WINDOWING_EVENTS_H */
