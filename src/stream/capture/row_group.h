/*
 * row_group.h
 *		What one row of an inbox holds.
 */
#ifndef WINDOWING_ROW_GROUP_H
#define WINDOWING_ROW_GROUP_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"

#include "stream/capture/batch.h"
#include "window/span.h"

#define ROW_GROUP_MAX_ROWS 4096

/* No group's data has more than this before its values. */
#define ROW_GROUP_MAX_MARKS 64

/* What happened to a group's rows. The numbers are stored. */
typedef enum GroupKind
{
	GROUP_INSERTED,
	GROUP_OLD,			/* rows as they were before an UPDATE */
	GROUP_NEW,			/* the same rows after it, in the same order; always the next group */
	GROUP_REMOVED,		/* rows that count no longer, and are certainly not purged */
	GROUP_ADDED,		/* rows that count from now on, and are not new arrivals */
	GROUP_DELETED,		/* rows that a DELETE took: a purge or a correction */
	GROUP_PURGED_SPAN,	/* no rows: these times were purged */
	GROUP_TOUCHED_SPAN, /* no rows: anything may have changed in these times */
	GROUP_SUPERSEDED	/* is never stored: see inbox_show_versions */
} GroupKind;

/* Those that are stored. */
#define GROUP_KINDS (GROUP_TOUCHED_SPAN + 1)

/* The values of windowing.deletes. The numbers are stored. */
typedef enum DeleteMode
{
	DELETES_AUTO,
	DELETES_PURGE,
	DELETES_CORRECT
} DeleteMode;

typedef struct GroupHeader
{
	GroupKind kind;
	int32 rows;
	int64 arrival;	   /* when it was begun, as a TimestampTz */
	int64 transaction; /* names the top transaction, in no order; 0 if version 0.1.0 wrote it */
	int64 statement;   /* GROUP_DELETED: with "transaction", names one DELETE */
	DeleteMode mode;   /* GROUP_DELETED */
	bool is_attached;  /* GROUP_INSERTED: the rows came with a partition */
	bool is_packed;	   /* GROUP_INSERTED and GROUP_DELETED: see codec_pack.c */
	Span span;		   /* the two span kinds; ALL_TIME if it is not known */
} GroupHeader;

/* Some rows that arrived together, or a piece of one large row. */
typedef struct RowGroup
{
	GroupHeader header;
	CommandId command;	   /* that began it */
	StringInfoData data;   /* begins with room for a bytea's header */
	ItemPointerData place; /* in the inbox, once it is written */
} RowGroup;

/* Says whether a group's rows are wanted. It may flush the batch that they would go to. */
typedef bool (*GroupFilter)(const GroupHeader *header, void *context);

/* Turns row groups, given in the order of their arrival, into the rows of a batch. */
typedef struct RowGroupReader
{
	Batch *batch;
	GroupFilter filter;
	void *context;
	int default_encoding; /* of the groups that name none */
	List *large_rows;	  /* whose last piece has not come yet */
} RowGroupReader;

/* Will a group that is begun with this header be packed? */
static inline bool
row_group_packs(const GroupHeader *header)
{
	return CODEC_CAN_PACK && (header->kind == GROUP_INSERTED || header->is_packed);
}

extern int64 row_group_new_transaction(void);
extern void row_group_begin(RowGroup *group, const GroupHeader *header);
extern void row_group_begin_piece(RowGroup *group, const GroupHeader *header, int64 *row_id);
extern GroupHeader row_group_peek(ByteReader data, int64 *first_piece);
extern void row_group_read(RowGroupReader *reader, int64 arrival, int32 rows, ByteReader data);

extern int64 row_group_next_arrival(void);

/* An arrival before that of any row group. */
#define BEFORE_ALL_GROUPS 0

#endif /* WINDOWING_ROW_GROUP_H */
