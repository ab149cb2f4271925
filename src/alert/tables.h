/*
 * tables.h
 *		Creates the tables of a level's alerts, and keeps them in step with the level.
 */
#ifndef WINDOWING_ALERT_TABLES_H
#define WINDOWING_ALERT_TABLES_H

#include "alert/alerting.h"

/* Of a roll-up's alerts: active_count, total_count, active_weight and total_weight. */
#define ALERT_COUNTS 4

extern TupleDesc tables_timeline(const Level *level);
extern List *tables_timeline_columns(const Level *level);
extern TupleDesc tables_timeline_key(const Level *level);
extern List *tables_names(TupleDesc columns, int count);
extern TupleDesc tables_alert_columns(const Level *level);
extern char *tables_alerts_name(Oid view);
extern void tables_create(const Level *level);
extern void tables_switch(const Alerting *alerting, bool is_on);
extern void tables_tie(const Alerting *alerting);
extern void tables_leave_alerts(const Alerting *alerting);

/* follow.c */
extern void alert_follow_init(void);

#endif /* WINDOWING_ALERT_TABLES_H */
