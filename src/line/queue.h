/*
 * queue.h
 *		The lines of one key, as a sweep goes along them.
 */
#ifndef WINDOWING_LINE_QUEUE_H
#define WINDOWING_LINE_QUEUE_H

#include "line/trace.h"

typedef struct LineQueue LineQueue;

extern LineQueue *line_queue_create(const LineSet *set, MemoryContext memory);
extern void line_queue_begin_key(LineQueue *queue);
extern void line_queue_push(LineQueue *queue, const Trace *traces);
extern void line_queue_pop(LineQueue *queue, bool is_fresh);
extern void line_queue_offer(LineQueue *queue, int line, LinePoint point);
extern LinePoint line_queue_carried(const LineQueue *queue, int line);
extern bool line_queue_carries_news(const LineQueue *queue);
extern void line_queue_finish(LineQueue *queue, Span window, Datum *values, bool *isnull);

#endif /* WINDOWING_LINE_QUEUE_H */
