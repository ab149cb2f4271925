/*
 * inbox.h
 *		The table of a stream's rows that no pass has read.
 */
#ifndef WINDOWING_INBOX_H
#define WINDOWING_INBOX_H

#include "stream/capture/batch.h"
#include "stream/capture/buffer.h"
#include "stream/capture/inbox_write.h"

/* The row groups that one snapshot sees. They may be read several times. */
typedef struct Inbox Inbox;

typedef struct InboxSize
{
	int64 rows;
	int64 bytes;
	int64 oldest; /* the least arrival of a group, or DT_NOEND */
} InboxSize;

extern Inbox *inbox_open(const Stream *stream, bool may_remove);
extern void inbox_show_versions(Inbox *inbox);
extern bool inbox_cut(Inbox *inbox, int64 rows);
extern int64 inbox_rows(const Inbox *inbox);
extern bool inbox_has(const Inbox *inbox, GroupKind kind);
extern void inbox_read(Inbox *inbox, Batch *batch, GroupFilter filter, void *context);
extern void inbox_read_rest(Inbox *inbox, Batch *batch, GroupFilter filter, void *context);
extern void inbox_close(Inbox *inbox, bool remove);
extern bool inbox_filter_inserted(const GroupHeader *header, void *context);
extern InboxSize inbox_measure(Oid inbox);

#endif /* WINDOWING_INBOX_H */
