/*
 * given_up.c
 *		What a stream remembers of the unmatched rows that it only counts (rule 16).
 *
 * Such a row is in no window, though it would be now if its partner has come since. There may be any
 * number of them, but they mostly lack the same few partners. So they are grouped by a hash of the
 * columns by which they join, and each group has a span of time. The last group takes all the rest.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "stream/state/given_up.h"

/* No hash is negative. This number is stored. */
#define ANY_PARTNER (-1)

static int64
partner_of(Definition *definition, Key row)
{
	uint32 hash = 0;
	ListCell *lc;

	if (definition->join_columns == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(definition));

		/* The extra member is no column, but shows that this has been done. */
		definition->join_columns = bms_add_member(source_join_columns(definition), 0);
		MemoryContextSwitchTo(caller);
	}
	foreach(lc, definition->captured_vars)
	{
		int i = foreach_current_index(lc);
		Form_pg_attribute column = TupleDescAttr(definition->captured, i);

		if (bms_is_member(lfirst_node(Var, lc)->varattno, definition->join_columns))
			hash = hash_combine(
				hash, row.isnull[i] ? 0
									: datum_image_hash(outline_apply(definition, i, row.values[i]),
													   column->attbyval, column->attlen));
	}
	return hash;
}

static int
place_of(const Progress *progress, int64 partner)
{
	for (int i = 0; i < progress->ngiven_up; i++)
	{
		if (progress->given_up[i].partner == partner)
			return i;
	}
	return -1;
}

void
given_up_add(Progress *progress, Definition *definition, Key row, int64 time)
{
	int64 partner = partner_of(definition, row);
	int place = place_of(progress, partner);

	if (place < 0 && progress->ngiven_up >= MAX_GIVEN_UP - 1)
		place = place_of(progress, partner = ANY_PARTNER);
	if (place < 0)
	{
		place = Min(progress->ngiven_up, MAX_GIVEN_UP - 1);
		progress->ngiven_up = place + 1;
		progress->given_up[place] = (GivenUp){partner, 0, EMPTY_SPAN};
	}
	progress->given_up[place].rows++;
	progress->given_up[place].times =
		span_union(progress->given_up[place].times, span_of_instant(time));
}

/* The place of the group that a row may be in, or -1. */
int
given_up_find(const Progress *progress, Definition *definition, Key row, int64 time)
{
	int found = -1;
	int64 partner;

	if (progress->ngiven_up == 0)
		return -1;
	partner = partner_of(definition, row);
	for (int i = 0; i < progress->ngiven_up; i++)
	{
		const GivenUp *group = &progress->given_up[i];

		if (span_contains(group->times, span_of_instant(time)) &&
			(group->partner == partner || (group->partner == ANY_PARTNER && found < 0)))
			found = i;
	}
	return found;
}

/* Is a row's own partner known to have been missing at its time? */
bool
given_up_names(const Progress *progress, Definition *definition, Key row, int64 time)
{
	int place = given_up_find(progress, definition, row, time);

	return place >= 0 && progress->given_up[place].partner != ANY_PARTNER;
}
