/*
 * lasting.h
 *		The expired spans of a recording that stay, as their window has not expired.
 */
#ifndef WINDOWING_LASTING_H
#define WINDOWING_LASTING_H

#include "stream/step/step.h"

typedef struct Lasting Lasting;

/* Columns of a recording's spans, by their attribute numbers. */
typedef struct WindowColumns
{
	AttrNumber active;	   /* none if its view has been replaced */
	AttrNumber settles_at; /* or none */
	List *segments;
} WindowColumns;

extern void lasting_register(WindowColumns (*columns_of)(Oid view));
extern Lasting *lasting_open(Step *step);
extern bool lasting_has(Lasting *lasting, const TupleTableSlot *span, int64 start, int64 last_end);
extern void lasting_close(Lasting *lasting);

#endif /* WINDOWING_LASTING_H */
