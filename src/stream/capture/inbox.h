/*
 * inbox.h
 *		The table of a stream's rows that no pass has read.
 */
#ifndef WINDOWING_INBOX_H
#define WINDOWING_INBOX_H

#include "stream/capture/batch.h"
#include "stream/capture/buffer.h"
#include "stream/capture/inbox_write.h"

extern void inbox_read(const Stream *stream, Batch *batch, bool remove);
extern void inbox_measure(Oid inbox, int64 *rows, int64 *bytes);

#endif /* WINDOWING_INBOX_H */
