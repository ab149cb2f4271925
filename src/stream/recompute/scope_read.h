/*
 * scope_read.h
 *		Reads what lies within a scope: source rows, result rows and stored slices.
 */
#ifndef WINDOWING_SCOPE_READ_H
#define WINDOWING_SCOPE_READ_H

#include "stream/recompute/scope.h"
#include "stream/step/step.h"

/* The times of a region that are to be read. EMPTY_SPAN for none. */
typedef Span (*RegionSpan)(const Region *region, const void *context);

extern Span region_changed_rows(const Region *region, const void *context);
extern Span region_all_rows(const Region *region, const void *context);

/* A row of the result table. */
typedef struct StoredWindow
{
	Key key;
	TimeRange range;
	Key row;
} StoredWindow;

/* The current memory context takes the garbage. */
typedef void (*StoredWindowVisitor)(const StoredWindow *window, Region *region, void *context);
typedef void (*RegionSliceVisitor)(const Slice *slice, Key key, Region *region, void *context);

extern char *scope_source_condition(const Step *step, Scope *scope, RegionSpan span_of,
									const void *context);
extern void scope_visit_spans_at(const Step *step, Scope *scope, int64 time,
								 StoredWindowVisitor visitor, void *context);
extern void scope_visit_results(const Step *step, Scope *scope, RegionSpan span_of,
								StoredWindowVisitor visitor, void *context);
extern void scope_visit_slices(const Step *step, Scope *scope, RegionSpan span_of,
							   RegionSliceVisitor visitor, void *context);

#endif /* WINDOWING_SCOPE_READ_H */
