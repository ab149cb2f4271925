/*
 * refill.h
 *		Reads the rows that wait for partners from the source again.
 */
#ifndef WINDOWING_REFILL_H
#define WINDOWING_REFILL_H

#include "stream/step/step.h"

/* They do nothing for a stream without a join on time. For "drained", see recompute(). */
extern void refill_span(Execution *execution, Span span, Snapshot drained);
extern int64 refill_settle_partners(Execution *execution, Span span);
extern void refill_all(Execution *execution, Snapshot drained);
extern void refill_rewind(Step *step, int64 since);

#endif /* WINDOWING_REFILL_H */
