/*
 * conversion.h
 *		Recognises the casts between types of time, and AT TIME ZONE.
 */
#ifndef WINDOWING_CONVERSION_H
#define WINDOWING_CONVERSION_H

#include "nodes/primnodes.h"

#include "window/zone.h"

typedef struct TimeConversion
{
	Expr *argument;
	TimeType from;
	TimeType to;
	Zone *zone; /* if either type is timestamptz, and the zone is a constant. Else NULL. */
} TimeConversion;

extern bool conversion_read(Expr *expression, TimeConversion *conversion);
extern Const *conversion_constant(Expr *expression);
extern Zone *conversion_session_zone(void);
extern Zone *conversion_named_zone(Expr *name);
extern Zone *conversion_clock_of(Expr *time);

#endif /* WINDOWING_CONVERSION_H */
