/*
 * source_scan.h
 *		SQL for reading a stream's source itself.
 */
#ifndef WINDOWING_SOURCE_SCAN_H
#define WINDOWING_SOURCE_SCAN_H

#include "stream/capture/batch.h"
#include "stream/step/execution.h"

extern Snapshot source_scan_snapshot(const Stream *stream);
extern void source_scan_lock_late(Execution *execution);
extern void source_scan_check_partitions(Execution *execution, Snapshot snapshot);
extern char *source_scan_from(const Definition *definition, const Stream *upstream);
extern char *source_scan_column(const Definition *definition, Expr *expression);
extern AttrNumber source_scan_time_column(const Definition *definition);
extern char *source_scan_time(const Definition *definition);
extern char *source_scan_order(const Definition *definition);
extern bool source_scan_is_indexed(const Definition *definition);
extern bool source_scan_is_ordered(const Definition *definition);
extern char *source_scan_index_advice(const Definition *definition);
extern int64 source_scan_time_after(const Definition *definition, const Stream *upstream,
									int64 since, int64 rows);
extern bool *source_scan_find_since(const Definition *definition, const Batch *batch, int64 since);
extern int64 source_scan_newest(const Definition *definition, const Stream *upstream, int64 most);
extern char *source_scan_between(TimeType type, const char *time, Span span);

#endif /* WINDOWING_SOURCE_SCAN_H */
