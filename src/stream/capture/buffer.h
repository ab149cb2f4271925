/*
 * buffer.h
 *		Gets inserted rows into a stream's inbox, in the writer's transaction.
 */
#ifndef WINDOWING_BUFFER_H
#define WINDOWING_BUFFER_H

#include "access/tupdesc.h"

#include "stream/catalog/catalog.h"
#include "support/codec.h"

/* Rows in one row of the inbox, at most. */
#define ROW_GROUP_MAX_ROWS 4096

/* Some rows that arrived together: each column of each, encoded. */
typedef struct RowGroup
{
	int64 arrival;
	int32 rows;
	CommandId command; /* that began it */
	StringInfoData data;
} RowGroup;

/* A way in to one stream's inbox, for rows of known types. Good until the transaction ends. */
typedef struct CaptureSite CaptureSite;

extern void capture_init(void);
extern CaptureSite *capture_site(Oid result, Oid inbox, const Oid *types, int ntypes);
extern void capture_row(CaptureSite *site, const NullableDatum *values);
extern void capture_flush(Oid result);
extern List *capture_unwritten(Oid result);

#endif /* WINDOWING_BUFFER_H */
