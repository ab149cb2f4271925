/*
 * move.h
 *		Tells a row that an UPDATE moves between partitions from a new one.
 */
#ifndef WINDOWING_MOVE_H
#define WINDOWING_MOVE_H

#include "storage/itemptr.h"

#include "stream/capture/buffer.h"

typedef enum Moved
{
	MOVED_NO,
	MOVED_PERHAPS,
	MOVED_YES
} Moved;

/* A deleted row that may be on its way to another partition. */
typedef struct Departure
{
	Oid address;
	Oid partition;	  /* that it has left */
	GroupKind kind;	  /* as which it was captured */
	RowTicket ticket; /* 0 if the stream follows only inserts */
} Departure;

extern void move_init(void);
extern Moved move_check(Oid partition, ItemPointer place);
extern void move_begin(const Departure *departure);
extern const Departure *move_end(Oid address, Oid partition);

#endif /* WINDOWING_MOVE_H */
