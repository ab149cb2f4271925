/*
 * calendar.h
 *		Boundaries at origin + k * length on a local clock, and the instants that they fall on.
 */
#ifndef WINDOWING_CALENDAR_H
#define WINDOWING_CALENDAR_H

#include "window/zone.h"

/* A positive number of months, or else of the time type's own units. */
typedef struct Length
{
	bool in_months;
	int64 count;
} Length;

typedef struct Calendar
{
	Length length;
	int64 phase; /* the origin, in the length's unit, modulo the length */
	int day;	 /* with months: the origin's day of the month, */
	int64 clock; /* and its time of day */
} Calendar;

/* Division that rounds down, and its remainder. The divisor is positive. */
static inline int64
calendar_div(int64 value, int64 divisor)
{
	return value / divisor - (value % divisor < 0);
}

static inline int64
calendar_mod(int64 value, int64 divisor)
{
	int64 remainder = value % divisor;

	return remainder < 0 ? remainder + divisor : remainder;
}

/* How far a value, in the length's unit, is past the last boundary. Exact for every int64. */
static inline int64
calendar_elapsed(const Calendar *calendar, int64 value)
{
	int64 elapsed = calendar_mod(value, calendar->length.count) - calendar->phase;

	return elapsed < 0 ? elapsed + calendar->length.count : elapsed;
}

extern void calendar_init(Calendar *calendar, Length length, int64 origin);
extern int64 calendar_boundary(const Calendar *calendar, Zone *zone, int64 time, int64 steps);

#endif /* WINDOWING_CALENDAR_H */
