/*
 * measure.h
 *		What the reports need in order to measure windows.
 */
#ifndef WINDOWING_MEASURE_H
#define WINDOWING_MEASURE_H

#include "nodes/primnodes.h"

#include "window/timetype.h"

extern TimeType measure_type(Oid range_type);
extern int64 measure_now(TimeType type);
extern const char *measure_now_sql(Oid range_type);
extern Const *measure_keep_open_windows(Const *range);
extern Const *measure_without_infinity(Const *range);
extern void measure_check_width(int32 width);

#endif /* WINDOWING_MEASURE_H */
