/*
 * amend.h
 *		Works out a group's aggregates after a change, from their values before it.
 */
#ifndef WINDOWING_AMEND_H
#define WINDOWING_AMEND_H

#include "accum/accum.h"

typedef struct Amender Amender;

/* A value for each column. Without arrays, it is the row of no rows. */
typedef struct GroupRow
{
	Datum *values;
	bool *isnull;
} GroupRow;

/* What is known of a row that has been amended. */
typedef struct Amended
{
	Totals totals;
	bool is_unknown; /* some value is wrong, as only the group's rows could tell it */
} Amended;

extern Amender *amender_create(const Aggref **aggregates, int width);
extern Amended amender_apply(Amender *amender, GroupRow row, GroupRow change, GroupRow gone);

#endif /* WINDOWING_AMEND_H */
