/*
 * recompute.h
 *		Computing a span of a stream again from its source: what verify and repair share.
 */
#ifndef WINDOWING_RECOMPUTE_H
#define WINDOWING_RECOMPUTE_H

#include "stream/recompute/diff.h"

typedef struct Recompute
{
	Rereading rereading;
	Pass *pass;
	Span span;
	Span needed; /* the times of the rows that the span's windows may have */
	Scope scope;
	Diff *diff;
} Recompute;

static inline bool
span_overlaps(Span span, const TimeRange *range)
{
	return time_add(range->start, !(range->flags & RANGE_LB_INC)) < span.until &&
		   time_add(range->end, (range->flags & RANGE_UB_INC) != 0) > span.since;
}

/* recompute.c */
extern Span recompute_arguments(const Stream *stream, FunctionCallInfo fcinfo, const char *call);
extern Recompute *recompute_create(Pass *pass, Span span, bool for_repair);
extern Entry recompute_entry(Recompute *recompute, EntryKind kind, Key key, const TimeRange *range);
extern void recompute_begin_step(Recompute *recompute, bool preview, Snapshot source);
extern void recompute_windows(Recompute *recompute);
extern bool recompute_is_expired(Recompute *recompute, Key key, int64 end);
extern char *recompute_time_column(const Pass *pass, bool in_late_table);
extern char *recompute_condition(const Pass *pass, const char *time, Span span);

/* repair_late.c */
extern void repair_late_enter(Recompute *recompute);
extern bool repair_late_has_row_before(const Pass *pass, int64 until);
extern RowSink *repair_late_sink(void);
extern int64 repair_late_finish(Recompute *recompute, RowSink *taken);

#endif /* WINDOWING_RECOMPUTE_H */
