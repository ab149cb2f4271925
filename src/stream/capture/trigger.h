/*
 * trigger.h
 *		The triggers that capture a source's rows.
 */
#ifndef WINDOWING_TRIGGER_H
#define WINDOWING_TRIGGER_H

#include "storage/itemptr.h"
#include "utils/jsonb.h"

#include "stream/capture/buffer.h"
#include "stream/catalog/trigger_catalog.h"

/* A CaptureClause, for one statement on one table. */
typedef struct CaptureCall
{
	CaptureEvent event;
	Oid address;
	bool has_old;
	Oid table;
	bool may_move; /* an UPDATE may be moving the rows that are deleted */
	bool prepared;
	CaptureSite *site;	 /* NULL if the rows are not wanted */
	GroupHeader deleted; /* for CAPTURE_DELETE */
	MemoryContext memory;
	bool has_documents; /* a column is of type jsonb */
	Jsonb **outlines;	/* for each column, once a wide document has come */
	int ncolumns;
	Oid types[FUNC_MAX_ARGS];
	int16 lengths[FUNC_MAX_ARGS]; /* for CAPTURE_UPDATE; 0 for a type that is passed by value */
} CaptureCall;

/* trigger.c */
extern void trigger_begin_call(const CaptureClause *clause, CaptureCall *call);
extern void trigger_capture_insert(CaptureCall *call, const NullableDatum *new);
extern void trigger_capture_update(CaptureCall *call, const NullableDatum *old,
								   const NullableDatum *new);
extern void trigger_capture_delete(CaptureCall *call, const NullableDatum *old, ItemPointer place);

/* trigger_cache.c */
extern void trigger_cache_init(void);

#endif /* WINDOWING_TRIGGER_H */
