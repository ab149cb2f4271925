/*
 * retain.h
 *		Deleting old results, changes and late rows.
 */
#ifndef WINDOWING_RETAIN_H
#define WINDOWING_RETAIN_H

#include "stream/step/expiry.h"

extern void retain_create_index(const Stream *stream, const Definition *definition);
extern void retain_results(Step *step, bool cascades_follow);
extern void retain_spans(Execution *execution);
extern TimestampTz retain_alerts(const Stream *stream, Oid alerts);
extern TimestampTz retain_logs(const Stream *stream, bool trims_late);

/* horizon.c */
extern int64 retain_horizon(const Stream *stream);
extern int64 retain_horizon_of(Oid table, Oid range_type);
extern Datum retain_range(Oid range_type, int64 horizon);

#endif /* WINDOWING_RETAIN_H */
