/*
 * alert.h
 *		Alerts: a table of what has happened to the windows of a recording or a roll-up (rule 19).
 */
#ifndef WINDOWING_ALERT_H
#define WINDOWING_ALERT_H

/* Each takes the view of a recording or a roll-up. To change anything, the user must own that. */
extern void alert_keep(Oid view, bool is_wanted);
extern void alert_renew(Oid view);
extern Oid alert_describe(Oid view, char **error);

extern void alert_init(void);

#endif /* WINDOWING_ALERT_H */
