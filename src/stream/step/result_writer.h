/*
 * result_writer.h
 *		Changes to a stream's result table, and all that follows from them.
 */
#ifndef WINDOWING_RESULT_WRITER_H
#define WINDOWING_RESULT_WRITER_H

#include "executor/tuptable.h"

#include "stream/step/result_logs.h"
#include "stream/step/step.h"

typedef struct ResultWriter ResultWriter;

extern int result_place_of(const Step *step, int column);
extern Cursor *result_cursor_open(const Step *step, bool from_window, bool until_window);
extern void result_cursor_close(Cursor *cursor);
extern TimeRange result_range(const WindowShape *shape, const TimeRange *range);

extern ResultWriter *result_open(Step *step, bool will_prune);
extern bool result_records_seals(const ResultWriter *result);
extern bool result_same_row(TupleDesc columns, Key a, Key b);
extern bool result_find(ResultWriter *result, Key key, const TimeRange *range, Key *row);
extern void result_put(ResultWriter *result, Key key, const TimeRange *range, Key row,
					   bool may_exist, bool is_sealed);
extern void result_put_found(ResultWriter *result, Key key, const TimeRange *range, Key row,
							 bool exists, bool is_sealed);
extern void result_remove(ResultWriter *result, Key key, const TimeRange *range);
extern void result_add_tombstone(ResultWriter *result, Key key, const TimeRange *range);
extern void result_retract(ResultWriter *result, Key key, const TimeRange *range);
extern bool result_displace(ResultWriter *result, Key key, const TimeRange *range);
extern void result_seal(ResultWriter *result, Key key, const TimeRange *range);
extern void result_prune(ResultWriter *result, const char *condition);
extern void result_prune_sealing(ResultWriter *result, const char *condition,
								 const Watermark *watermark);
extern void result_report_missed_rows(Step *step, int64 made, int64 wanted);
extern void result_close(ResultWriter *result);

/* result_ranges.c */
typedef struct ResultRanges ResultRanges;

extern ResultRanges *result_ranges_open(const Step *step);
extern bool result_ranges_from(ResultRanges *ranges, Key key, int64 time, TimeRange *range);
extern bool result_ranges_before(ResultRanges *ranges, Key key, int64 time, TimeRange *range);
extern int64 result_ranges_sealed_until(ResultRanges *ranges, Key key, int64 sealed);
extern void result_ranges_close(ResultRanges *ranges);

#endif /* WINDOWING_RESULT_WRITER_H */
