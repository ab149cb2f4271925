/*
 * lines.h
 *		Converts what a stream has stored of its lines, for another query.
 */
#ifndef WINDOWING_MIGRATE_LINES_H
#define WINDOWING_MIGRATE_LINES_H

#include "stream/state/carried.h"
#include "stream/step/execution.h"

extern LineConversion *lines_begin(const Execution *old, const Execution *new);
extern bool lines_pair(LineConversion *conversion, int before, int after);
extern Trace *lines_convert_traces(const LineConversion *conversion, const Trace *old);
extern void lines_convert_carried(const LineConversion *conversion);
extern void lines_keep_carried(const Execution *old, const Execution *new);

#endif /* WINDOWING_MIGRATE_LINES_H */
