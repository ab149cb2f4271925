/*
 * repair.h
 *		What passes need of repairs.
 */
#ifndef WINDOWING_REPAIR_H
#define WINDOWING_REPAIR_H

#include "stream/pass/pass.h"

/* repair.c */
extern List *repair_lock_cascades(const Stream *stream, int64 owed_until);
extern void repair_owed_rows(Oid cascade, Span span);

/* repair_changes.c */
extern void repair_log_changes(const Pass *pass, RowSink *changes);

#endif /* WINDOWING_REPAIR_H */
