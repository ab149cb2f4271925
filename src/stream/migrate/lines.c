/*
 * lines.c
 *		Gives the traces and the carried values of a stream's lines their new places and types.
 *
 * The rows behind them may have been purged, so they are not computed again where they can be kept.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgrprotos.h"
#include "utils/snapmgr.h"

#include "stream/migrate/cast.h"
#include "stream/migrate/lines.h"

typedef struct LineCasts
{
	LineConversion conversion;
	const Execution *old;
	const Execution *new;
	Cast **casts; /* for each new line that has an origin */
} LineCasts;

static Datum
cast_value(const LineConversion *conversion, int line, Datum value)
{
	const LineCasts *all = (const LineCasts *) conversion;

	return line_copy_value(&all->new->engine->lines->lines[line],
						   cast_apply(all->casts[line], (NullableDatum){value}).value);
}

static int
count_lines(const Execution *execution)
{
	return execution->engine->lines != NULL ? execution->engine->lines->count : 0;
}

/* No line has an origin yet. */
LineConversion *
lines_begin(const Execution *old, const Execution *new)
{
	LineCasts *all = palloc(sizeof(LineCasts));
	int count = count_lines(new);

	*all = (LineCasts){{old->engine->lines, palloc(count * sizeof(int)), cast_value},
					   old,
					   new,
					   palloc0(count * sizeof(Cast *))};
	for (int i = 0; i < count; i++)
		all->conversion.origins[i] = -1;
	return &all->conversion;
}

static int
line_of_aggregate(const Engine *engine, int aggregate)
{
	int line = 0;

	for (int i = 0; i < aggregate; i++)
		line += engine->homes[i] == HOME_LINES;
	return line;
}

/* With its filter. */
static Expr *
value_of(const Execution *execution, int line)
{
	return list_nth(execution->definition->spec->inputs,
					execution->engine->lines->lines[line].column);
}

static bool
pair_lines(LineCasts *all, int before, int after)
{
	all->casts[after] = cast_between(value_of(all->old, before), value_of(all->new, after));
	if (all->casts[after] != NULL)
		all->conversion.origins[after] = before;
	return all->casts[after] != NULL;
}

/* For two aggregates, by their places in the specs. Returns false if the values cannot be converted. */
bool
lines_pair(LineConversion *conversion, int before, int after)
{
	LineCasts *all = (LineCasts *) conversion;

	return pair_lines(all, line_of_aggregate(all->old->engine, before),
					  line_of_aggregate(all->new->engine, after));
}

/* Each new line must have an origin. The result may point into the old traces. */
Trace *
lines_convert_traces(const LineConversion *conversion, const Trace *old)
{
	const LineSet *set = ((const LineCasts *) conversion)->new->engine->lines;
	Trace *traces = set != NULL ? traces_create(set, NULL) : NULL;

	for (int i = 0; set != NULL && i < set->count; i++)
	{
		Stretch *folded = &traces[i].folded;
		const Samples *samples = &old[conversion->origins[i]].samples;

		*folded = old[conversion->origins[i]].folded;
		if (folded->first.exists)
		{
			folded->first.value = cast_value(conversion, i, folded->first.value);
			folded->last.value = cast_value(conversion, i, folded->last.value);
		}
		if (folded->exact != NULL && !set->lines[i].is_exact)
			folded->total =
				DatumGetFloat8(DirectFunctionCall1(numeric_float8, NumericGetDatum(folded->exact)));

		traces[i].samples = (Samples){
			samples->count, samples->count,
			MemoryContextAllocHuge(CurrentMemoryContext, samples->count * sizeof(Sample))};
		for (int j = 0; j < samples->count; j++)
		{
			traces[i].samples.items[j] = samples->items[j];
			traces[i].samples.items[j].value = cast_value(conversion, i, samples->items[j].value);
		}
	}
	return traces;
}

void
lines_convert_carried(const LineConversion *conversion)
{
	const Execution *new = ((const LineCasts *) conversion)->new;
	StepContext context = {new->stream, &new->stream->progress, new->definition, new->engine};

	if (conversion->old == NULL)
		return;
	CommandCounterIncrement();
	context.snapshot = RegisterSnapshot(GetLatestSnapshot());
	carried_convert(&context, conversion);
	UnregisterSnapshot(context.snapshot);
	CommandCounterIncrement();
}

/* For a new query, whose open windows are computed again. Lines of the same values keep what they carry. */
void
lines_keep_carried(const Execution *old, const Execution *new)
{
	LineCasts *all = (LineCasts *) lines_begin(old, new);

	for (int after = 0; after < count_lines(new); after++)
	{
		for (int before = 0; before < count_lines(old); before++)
		{
			if (equal(strip_implicit_coercions((Node *) value_of(old, before)),
					  strip_implicit_coercions((Node *) value_of(new, after))) &&
				pair_lines(all, before, after))
				break;
		}
	}
	lines_convert_carried(&all->conversion);
}
