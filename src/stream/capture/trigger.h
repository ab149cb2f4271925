/*
 * trigger.h
 *		The triggers that capture a source's rows.
 */
#ifndef WINDOWING_TRIGGER_H
#define WINDOWING_TRIGGER_H

#include "stream/capture/buffer.h"

/* capture(stream, NEW.tableoid, the captured columns) */
#define FIRST_CAPTURED_ARGUMENT 2

/* That call, for one statement on one table. */
typedef struct CaptureCall
{
	Oid result;
	Oid table;
	bool prepared;
	CaptureSite *site; /* NULL if the rows are not wanted */
	MemoryContext memory;
	int ncolumns;
	Oid types[FUNC_MAX_ARGS];
} CaptureCall;

/* trigger.c */
extern bool trigger_call_is_genuine(const FuncExpr *call, int row);
extern void trigger_read_call(const FuncExpr *expression, CaptureCall *call);
extern void trigger_capture(CaptureCall *call, const NullableDatum *values);

/* trigger_cache.c */
extern void trigger_cache_init(void);

#endif /* WINDOWING_TRIGGER_H */
