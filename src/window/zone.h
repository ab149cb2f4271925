/*
 * zone.h
 *		A time zone, seen as a row of periods in each of which the clock has one offset from UTC.
 */
#ifndef WINDOWING_ZONE_H
#define WINDOWING_ZONE_H

#include "pgtime.h"
#include "utils/datetime.h"

#include "window/timetype.h"

/* Enough for eight years of summer and winter time. */
#define ZONE_CACHED_PERIODS 16

/* Offsets are in microseconds: the local time is the instant plus the offset. */
typedef struct ZonePeriod
{
	int64 start; /* TIME_MIN for the first period */
	int64 end;	 /* exclusive; TIME_MAX for the last */
	int64 offset;
	int64 offset_before; /* that of the period before this one */
} ZonePeriod;

/* Owns no memory, so it may be copied. */
typedef struct Zone
{
	pg_tz *rules;					  /* NULL if the offset is fixed */
	char abbreviation[TOKMAXLEN + 1]; /* if it was named by one whose meaning has changed */
	int count;						  /* of the periods in the cache */
	int victim;
	ZonePeriod periods[ZONE_CACHED_PERIODS];
} Zone;

extern void zone_init_fixed(Zone *zone, int64 offset);
extern void zone_init(Zone *zone, const text *name);
extern void zone_init_rules(Zone *zone, pg_tz *rules);
extern bool zone_is_same(const Zone *a, const Zone *b);
extern ZonePeriod zone_period(Zone *zone, int64 time);
extern int64 zone_to_local(Zone *zone, int64 instant);
extern int64 zone_to_instant(Zone *zone, int64 local);

#endif /* WINDOWING_ZONE_H */
