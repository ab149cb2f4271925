/*
 * result_writer.h
 *		Changes to a stream's result table, and all that follows from them.
 */
#ifndef WINDOWING_RESULT_WRITER_H
#define WINDOWING_RESULT_WRITER_H

#include "executor/tuptable.h"

#include "stream/pass/pass.h"

typedef struct ResultWriter ResultWriter;

extern TupleDesc result_change_columns(void);
extern char *result_sealed_condition(const Stream *stream, const Definition *definition);

extern ResultWriter *result_open(Pass *pass, bool will_prune);
extern bool result_records_seals(const ResultWriter *result);
extern bool result_same_row(ResultWriter *result, Key a, Key b);
extern void result_put(ResultWriter *result, Key key, const TimeRange *range, TupleTableSlot *slot,
					   bool may_exist, bool is_sealed);
extern void result_remove(ResultWriter *result, Key key, const TimeRange *range);
extern void result_add_tombstone(ResultWriter *result, Key key, const TimeRange *range);
extern void result_displace(ResultWriter *result, Key key, const TimeRange *range);
extern void result_seal(ResultWriter *result, Key key, const TimeRange *range);
extern void result_prune(ResultWriter *result, const char *condition);
extern void result_prune_sealing(ResultWriter *result, const char *condition,
								 const Watermark *watermark);
extern void result_close(ResultWriter *result);

#endif /* WINDOWING_RESULT_WRITER_H */
