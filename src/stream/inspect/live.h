/*
 * live.h
 *		A stream's live view.
 */
#ifndef WINDOWING_LIVE_H
#define WINDOWING_LIVE_H

#include "fmgr.h"

#include "stream/definition/definition.h"

/* live.c */
extern Stream *live_read_stream(FunctionCallInfo fcinfo);
extern TupleDesc live_own_columns(void);
extern char *live_query(const Stream *stream, const Definition *definition);

/* live_plan.c */
extern void live_init(void);

#endif /* WINDOWING_LIVE_H */
