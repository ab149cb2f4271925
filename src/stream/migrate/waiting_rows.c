/*
 * waiting_rows.c
 *		Converts the rows that wait for partners, when the captured columns change.
 *
 * The source is not read, as it may no longer have them. Their times and bounds stay the same, so each
 * group is written back as it was filed.
 */
#include "postgres.h"

#include "stream/definition/time_join.h"
#include "stream/join/waiting_store.h"
#include "stream/migrate/cast.h"
#include "stream/migrate/waiting_rows.h"

/* For each of the new columns, where it was among the old ones. */
typedef struct RowConversion
{
	int width;
	int *origins;
	Cast **casts;
} RowConversion;

static RowConversion
plan_conversion(const Definition *old, const Definition *new)
{
	int width = list_length(new->captured_vars);
	RowConversion conversion = {width, palloc(width * sizeof(int)),
								palloc0(width * sizeof(Cast *))};
	ListCell *lc;

	for (int i = 0; i < width; i++)
	{
		Var *column = list_nth(new->captured_vars, i);

		foreach(lc, old->captured_vars)
		{
			if (lfirst_node(Var, lc)->varattno != column->varattno)
				continue;
			conversion.origins[i] = foreach_current_index(lc);
			conversion.casts[i] = cast_between(lfirst(lc), (Expr *) column);
		}
		if (conversion.casts[i] == NULL)
			elog(ERROR, "attribute %d of a waiting row cannot be converted", column->varattno);
	}
	return conversion;
}

static void
convert_row(Key old, Key new, void *context)
{
	const RowConversion *conversion = context;

	for (int i = 0; i < conversion->width; i++)
	{
		int origin = conversion->origins[i];
		NullableDatum value = cast_apply(conversion->casts[i],
										 (NullableDatum){old.values[origin], old.isnull[origin]});

		new.values[i] = value.value;
		new.isnull[i] = value.isnull;
	}
}

/* Both have the same sources. Each captured column of "new" is one of "old", and no narrower. */
void
waiting_rows_convert(const Execution *old, const Execution *new)
{
	for (int i = sources_count_branches(new->definition); i < new->stream->nsources; i++)
	{
		const Definition *before = sources_nth(old->definition, i)->joined_to;
		const Definition *after = sources_nth(new->definition, i)->joined_to;
		RowConversion conversion;

		if (equal(before->captured_vars, after->captured_vars))
			continue;
		conversion = plan_conversion(before, after);
		waiting_store_rewrite(new->stream, i, before->captured, after->captured, convert_row,
							  &conversion);
	}
}
