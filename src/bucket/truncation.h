/*
 * truncation.h
 *		The groups that date_trunc() makes of a timestamptz, as windows.
 */
#ifndef WINDOWING_TRUNCATION_H
#define WINDOWING_TRUNCATION_H

#include "window/calendar.h"
#include "window/kind.h"

extern WindowShape *truncation_create(Length unit, int64 origin, const Zone *zone);

#endif /* WINDOWING_TRUNCATION_H */
