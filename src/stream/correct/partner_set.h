/*
 * partner_set.h
 *		Some rows of a joined table, as far as is needed to find the source rows that they could match.
 */
#ifndef WINDOWING_PARTNER_SET_H
#define WINDOWING_PARTNER_SET_H

#include "stream/correct/dirty.h"
#include "stream/step/step.h"

/* It keeps the keys of at most this many rows. */
#define PARTNER_SET_ROWS 10000

typedef struct PartnerSet
{
	const TimeJoin *join;
	const Definition *joined;
	MemoryContext memory;
	Dirty *sources; /* has the times of those source rows, for every key */
	int64 rows;
	List *keys; /* partner_set.c's */
} PartnerSet;

extern PartnerSet *partner_set_create(const Step *step, const TimeJoin *join);
extern bool partner_set_could_match(const PartnerSet *set, Key row);
extern void partner_set_add(PartnerSet *set, Key row, Span sources);
extern bool partner_set_has_keys(const PartnerSet *set);
extern char *partner_set_source_condition(const PartnerSet *set);
extern char *partner_set_own_condition(const PartnerSet *set);

#endif /* WINDOWING_PARTNER_SET_H */
