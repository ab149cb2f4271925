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

/* A trigger whose condition calls one of the capture functions. */
typedef struct CaptureTrigger
{
	Oid oid;
	char *name;
	Oid table;
	Oid result; /* the stream that it names, if it is well formed */
	char enabled;
	bool on_insert; /* and not on delete */
	bool is_clone;	/* of a partitioned table's */
	bool is_well_formed;
} CaptureTrigger;

/* trigger.c */
extern bool trigger_call_is_genuine(const FuncExpr *call, int row);
extern void trigger_read_call(const FuncExpr *expression, CaptureCall *call);
extern void trigger_capture(CaptureCall *call, const NullableDatum *values);

/* trigger_catalog.c */
extern Oid trigger_table(Oid trigger);
extern CaptureTrigger *trigger_read(Oid oid);
extern List *trigger_list(Oid table);
extern void trigger_enable_always(const CaptureTrigger *trigger);
extern void trigger_follow_names(const Stream *stream);

/* trigger_cache.c */
extern void trigger_cache_init(void);

#endif /* WINDOWING_TRIGGER_H */
