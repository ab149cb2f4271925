/*
 * buffer.h
 *		Gets captured rows into a stream's inbox, in the writer's transaction.
 */
#ifndef WINDOWING_BUFFER_H
#define WINDOWING_BUFFER_H

#include "access/tupdesc.h"

#include "stream/capture/row_group.h"
#include "stream/catalog/catalog.h"

/* What capture_row needs to know of a stream and its columns. Valid until the transaction ends. */
typedef struct CaptureSite CaptureSite;

/* Names a captured row. It is never 0. */
typedef uint64 RowTicket;

extern void capture_init(void);
extern CaptureSite *capture_site(Oid result, Oid inbox, const Oid *types, int ntypes);
extern RowTicket capture_row(CaptureSite *site, GroupKind kind, const NullableDatum *values);
extern RowTicket capture_row_like(CaptureSite *site, const GroupHeader *header,
								  const NullableDatum *values);
extern bool capture_replace(CaptureSite *site, GroupKind kind, RowTicket ticket,
							const NullableDatum *values);
extern void capture_span(const Stream *stream, GroupKind kind, Span span);
extern RowGroup capture_span_like(const Stream *stream, const GroupHeader *header);
extern int64 capture_transaction(void);
extern void capture_flush(Oid result);
extern List *capture_unwritten(const Stream *stream);

#endif /* WINDOWING_BUFFER_H */
