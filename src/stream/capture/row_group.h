/*
 * row_group.h
 *		What one row of an inbox holds.
 */
#ifndef WINDOWING_ROW_GROUP_H
#define WINDOWING_ROW_GROUP_H

#include "nodes/pg_list.h"

#include "stream/capture/batch.h"

#define ROW_GROUP_MAX_ROWS 4096

/* Some rows that arrived together, or a piece of one large row. */
typedef struct RowGroup
{
	int64 arrival;		 /* when it was begun, as a TimestampTz */
	int32 rows;			 /* that end in it */
	CommandId command;	 /* that began it */
	StringInfoData data; /* begins with room for a bytea's header */
} RowGroup;

/* Turns row groups, given in the order of their arrival, into the rows of a batch. */
typedef struct RowGroupReader
{
	Batch *batch;
	int default_encoding; /* of the groups that name none */
	List *large_rows;	  /* whose last piece has not come yet */
} RowGroupReader;

extern void row_group_begin(RowGroup *group);
extern void row_group_begin_piece(RowGroup *group, int64 *row_id);
extern void row_group_read(RowGroupReader *reader, int32 rows, ByteReader data);

#endif /* WINDOWING_ROW_GROUP_H */
