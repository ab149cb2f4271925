/*
 * repair.h
 *		What a call that computes windows again has to do beside that.
 */
#ifndef WINDOWING_REPAIR_H
#define WINDOWING_REPAIR_H

#include "stream/pass/pass.h"
#include "stream/recompute/recompute.h"

/* repair.c */
extern List *repair_lock_cascades(const Stream *stream, int64 reopened_until);
extern void repair_thaw(Execution *execution, Span span, RecomputeOutcome *outcome);
extern bool repair_reaches(const Stream *cascade, const char *call);

/* repair_span.c */
extern Span repair_span_with_listed(Execution *execution, Span span);
extern void repair_span_refuse_frozen(Execution *execution, Scope *scope, Span span);
extern void repair_span_refuse_reset(Execution *execution, Scope *scope, Span span);
extern void repair_span_require_done(const Execution *execution, const Scope *scope,
									 const char *call);

#endif /* WINDOWING_REPAIR_H */
