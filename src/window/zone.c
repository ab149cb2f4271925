/*
 * zone.c
 *		Finds a time zone by name, and the period between clock changes that holds an instant.
 *
 * A zone's periods tile all of time: changes outside the range of timestamps are left out. Recent
 * periods are cached, so that rows seldom reach the server's zone tables.
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "window/zone.h"

/* The server's zone code counts seconds from 1970. */
#define EPOCH_SECONDS ((pg_time_t) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)
#define LEAST_SECOND (MIN_TIMESTAMP / USECS_PER_SEC + EPOCH_SECONDS)
#define END_SECOND (END_TIMESTAMP / USECS_PER_SEC + EPOCH_SECONDS)

void
zone_init_fixed(Zone *zone, int64 offset)
{
	zone->rules = NULL;
	zone->count = 1;
	zone->periods[0] = (ZonePeriod){TIME_MIN, TIME_MAX, offset, offset};
}

void
zone_init_rules(Zone *zone, pg_tz *rules)
{
	long offset;

	memset(zone, 0, sizeof(Zone));
	zone->rules = rules;
	if (pg_get_timezone_offset(rules, &offset))
		zone_init_fixed(zone, offset * USECS_PER_SEC);
}

/* False for two names of one zone, unless its offset is fixed. */
bool
zone_is_same(const Zone *a, const Zone *b)
{
	if (a->rules == NULL || b->rules == NULL)
		return a->rules == b->rules && a->periods[0].offset == b->periods[0].offset;
	return a->rules == b->rules && strcmp(a->abbreviation, b->abbreviation) == 0;
}

/* As in AT TIME ZONE, an abbreviation comes before a zone of the same name. */
void
zone_init(Zone *zone, const text *name)
{
	char *spelling = text_to_cstring(name);
	int offset = 0;
	int token;

	memset(zone, 0, sizeof(Zone));
	token = compat_decode_zone_abbreviation(
		downcase_truncate_identifier(spelling, strlen(spelling), false), &offset, &zone->rules);

	if (token == TZ || token == DTZ)
	{
		zone_init_fixed(zone, offset * USECS_PER_SEC);
		return;
	}

	if (token == DYNTZ)
	{
		for (int i = 0; i < TOKMAXLEN && spelling[i] != '\0'; i++)
			zone->abbreviation[i] = (char) pg_ascii_toupper(spelling[i]);
	}
	else
		zone->rules = pg_tzset(spelling);

	if (zone->rules == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time zone \"%s\" not recognized", spelling),
				errhint("Give a name from pg_timezone_names, such as 'Europe/Paris'."));
}

/* Returns the first change after a second, or END_SECOND, and sets the offset in force till then. */
static pg_time_t
zone_next_change(const Zone *zone, pg_time_t second, long *offset)
{
	/*
	 * At the very second of the last change in its table, the server reports no more, even if the
	 * rules go on for ever. A second later it extrapolates them.
	 */
	for (pg_time_t probe = second; probe <= second + 1; probe++)
	{
		pg_time_t change;
		long offset_after;
		int is_dst;
		int found = pg_next_dst_boundary(&probe, offset, &is_dst, &change, &offset_after, &is_dst,
										 zone->rules);

		if (found < 0)
			elog(ERROR, "could not read time zone \"%s\"", pg_get_timezone_name(zone->rules));
		if (found > 0)
			return Min(change, END_SECOND);
	}
	return END_SECOND;
}

/* The last change at or before a second, or LEAST_SECOND. The server only searches forwards. */
static pg_time_t
zone_last_change(const Zone *zone, pg_time_t second)
{
	for (pg_time_t distance = 256 * SECS_PER_DAY;; distance *= 4)
	{
		pg_time_t from = Max(second - distance, LEAST_SECOND);
		pg_time_t last = from;
		pg_time_t next;
		long offset;

		while ((next = zone_next_change(zone, last, &offset)) <= second)
			last = next;
		if (last > from || from == LEAST_SECOND)
			return last;
	}
}

static int64
zone_offset(const Zone *zone, pg_time_t second)
{
	long offset = 0;
	int is_dst;

	if (zone->abbreviation[0] == '\0' ||
		!pg_interpret_timezone_abbrev(zone->abbreviation, &second, &offset, &is_dst, zone->rules))
		zone_next_change(zone, second, &offset);
	return offset * USECS_PER_SEC;
}

static ZonePeriod
zone_look_up(const Zone *zone, int64 time)
{
	pg_time_t second = time / USECS_PER_SEC - (time % USECS_PER_SEC < 0) + EPOCH_SECONDS;
	long unused;
	pg_time_t start = zone_last_change(zone, second);
	pg_time_t end = zone_next_change(zone, second, &unused);

	return (ZonePeriod){.start = start == LEAST_SECOND ? TIME_MIN
													   : (start - EPOCH_SECONDS) * USECS_PER_SEC,
						.end = end == END_SECOND ? TIME_MAX : (end - EPOCH_SECONDS) * USECS_PER_SEC,
						.offset = zone_offset(zone, second),
						.offset_before = zone_offset(zone, start - 1)};
}

/* The period that holds an instant, which must be a valid timestamp. */
ZonePeriod
zone_period(Zone *zone, int64 time)
{
	ZonePeriod period;

	Assert(IS_VALID_TIMESTAMP(time));
	for (int i = 0; i < zone->count; i++)
	{
		if (zone->periods[i].start <= time && time < zone->periods[i].end)
			return zone->periods[i];
	}

	period = zone_look_up(zone, time);
	zone->periods[zone->victim++] = period;
	zone->count = Max(zone->count, zone->victim);
	zone->victim %= ZONE_CACHED_PERIODS;
	return period;
}

/* This and the next leave alone what is not a valid timestamp, and may give such a one. */
int64
zone_to_local(Zone *zone, int64 instant)
{
	return IS_VALID_TIMESTAMP(instant) ? instant + zone_period(zone, instant).offset : instant;
}

/* As AT TIME ZONE has it, a time that is repeated or skipped is the later of the two that it could be. */
int64
zone_to_instant(Zone *zone, int64 local)
{
	ZonePeriod period;
	int64 before;
	int64 after;

	if (!IS_VALID_TIMESTAMP(local))
		return local;
	period = zone_period(zone, Max(local - USECS_PER_DAY, MIN_TIMESTAMP));
	before = local - period.offset;
	if (period.end == TIME_MAX)
		return before;
	after = local - zone_period(zone, period.end).offset;
	if ((before < period.end) != (after < period.end))
		return Max(before, after);
	return before < period.end ? before : after;
}
