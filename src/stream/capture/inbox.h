/*
 * inbox.h
 *		The table of a stream's rows that no pass has read.
 */
#ifndef WINDOWING_INBOX_H
#define WINDOWING_INBOX_H

#include "stream/capture/batch.h"
#include "stream/capture/buffer.h"

#define INBOX_COLUMNS "arrival bigint NOT NULL, row_count integer NOT NULL, data bytea NOT NULL"

extern int64 inbox_next_arrival(void);
extern void inbox_begin_row_group(RowGroup *group);
extern void inbox_write(Oid inbox, RowGroup *group);
extern void inbox_read(const Stream *stream, Batch *batch, bool remove);
extern void inbox_measure(Oid inbox, int64 *rows, int64 *bytes);

#endif /* WINDOWING_INBOX_H */
