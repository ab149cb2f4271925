/*
 * leftover.h
 *		How many rows the source still has before a time.
 */
#ifndef WINDOWING_LEFTOVER_H
#define WINDOWING_LEFTOVER_H

#include "stream/step/step.h"

typedef struct Leftover Leftover;

/* What is going to be asked. */
typedef struct LeftoverRequest
{
	Span span;		   /* rows at other times are not counted */
	int64 first_until; /* the least time that will be asked about */
	int64 enough;	   /* a greater count may be given as this */
	bool may_be_short; /* counts that are too low are better than a scan of a large table */
} LeftoverRequest;

extern Leftover *leftover_begin(const Step *step, LeftoverRequest request);
extern int64 leftover_count(Leftover *leftover, int64 until);
extern void leftover_end(Leftover *leftover);

#endif /* WINDOWING_LEFTOVER_H */
