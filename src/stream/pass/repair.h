/*
 * repair.h
 *		What passes need of repairs.
 */
#ifndef WINDOWING_REPAIR_H
#define WINDOWING_REPAIR_H

#include "stream/pass/pass.h"

/* repair.c */
extern List *repair_lock_cascades(const Stream *stream, int64 reopened_until);
extern void repair_reopened_rows(Oid cascade, Span span);

#endif /* WINDOWING_REPAIR_H */
