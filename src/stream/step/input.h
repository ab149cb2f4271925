/*
 * input.h
 *		What a source supplies to a step, be it a table or another stream's result.
 */
#ifndef WINDOWING_INPUT_H
#define WINDOWING_INPUT_H

#include "stream/step/intake.h"

/* What a stream that is read says of the rows that it has yet to pass on. A table says nothing. */
typedef struct Promise
{
	bool is_given;
	int64 watermark;
	int64 open_start; /* see Progress */
} Promise;

/* All of these are about the input that the step is turned to, and read under the active snapshot. */

/* New rows. They return how many they have read. */
extern int64 input_read_inbox(Step *step);
extern int64 input_read_waiting(Step *step);
extern int64 input_read_unread(Step *step, int64 until);
extern void input_read_held(Step *step);
extern void input_observe_table(Step *step, int source);
extern void input_discard_inbox(Step *step);
extern void input_count_read(Step *step, int64 rows);
extern void input_count_changed(Step *step, int64 updated, int64 deleted);

/* Scans. "judge" is as for intake_create. */
extern int64 input_read_source(Step *step, RowJudge *judge, const char *condition);
extern int64 input_read_span(Step *step, RowJudge *judge, Span span);

/* Rows that may yet change without a word. Only a stream has those. */
extern void input_read_unsealed(Step *step);
extern void input_read_unsealed_where(Step *step, const char *condition);
extern void input_read_open_windows(Step *step);

extern void input_freeze(Step *step, Span purged);
extern Promise input_promise(const Step *step);
extern int64 input_seal_limit(const Step *step);

#endif /* WINDOWING_INPUT_H */
