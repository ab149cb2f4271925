/*
 * inbox_write.h
 *		Adds rows to a stream's inbox.
 */
#ifndef WINDOWING_INBOX_WRITE_H
#define WINDOWING_INBOX_WRITE_H

#include "stream/capture/row_group.h"

#define INBOX_COLUMNS "arrival bigint NOT NULL, row_count integer NOT NULL, data bytea NOT NULL"

enum
{
	INBOX_ARRIVAL,
	INBOX_ROWS,
	INBOX_DATA,
	INBOX_WIDTH
};

extern void inbox_write(Oid inbox, RowGroup *group);
extern bool inbox_retract(Oid inbox, ItemPointer place, int64 arrival);
extern void inbox_write_large_row(Oid inbox, const GroupHeader *header, Codec *const *codecs,
								  int width, const NullableDatum *row);

#endif /* WINDOWING_INBOX_WRITE_H */
