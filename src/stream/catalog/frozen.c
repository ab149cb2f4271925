/*
 * frozen.c
 *		The times from which purges have taken rows, as sorted spans that do not touch.
 *
 * An attempt at a pass works on a shallow copy of its stream, and may be rolled back. So an array of
 * spans is never changed or freed: each change makes a new one.
 */
#include "postgres.h"

#include "stream/catalog/frozen.h"

/* They are stored with each pass. Merging the nearest freezes more, which is the safe side. */
#define MAX_FROZEN_SPANS 1000

/* The place of the first span that ends after a time, or the number of spans. */
static int
first_ending_after(const Progress *progress, int64 time)
{
	int low = 0;
	int high = progress->nfrozen;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (progress->frozen[middle].until > time)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool
frozen_overlaps(const Progress *progress, Span span)
{
	int place = first_ending_after(progress, span.since);

	return place < progress->nfrozen && span_overlaps(progress->frozen[place], span);
}

static int64
gap_after(const Span *span)
{
	return span_length((Span){span[0].until, span[1].since});
}

/* Installs a new array, which has at most one span too many. */
static void
replace_spans(Progress *progress, Span *spans, int count)
{
	if (count > MAX_FROZEN_SPANS)
	{
		int nearest = 0;

		for (int i = 1; i < count - 1; i++)
		{
			if (gap_after(&spans[i]) < gap_after(&spans[nearest]))
				nearest = i;
		}
		spans[nearest + 1].since = spans[nearest].since;
		count--;
		memmove(&spans[nearest], &spans[nearest + 1], (count - nearest) * sizeof(Span));
	}
	progress->frozen = spans;
	progress->nfrozen = count;
}

void
frozen_add(Progress *progress, Span span)
{
	const Span *old = progress->frozen;
	int next = first_ending_after(progress, span.since);
	int count = 0;
	Span *spans;

	if (span_is_empty(span) || (next < progress->nfrozen && span_contains(old[next], span)))
		return;

	spans = palloc((progress->nfrozen + 1) * sizeof(Span));
	for (next = 0; next < progress->nfrozen && old[next].until < span.since; next++)
		spans[count++] = old[next];
	for (; next < progress->nfrozen && old[next].since <= span.until; next++)
		span = span_union(span, old[next]);
	spans[count++] = span;
	for (; next < progress->nfrozen; next++)
		spans[count++] = old[next];
	replace_spans(progress, spans, count);
}

void
frozen_remove(Progress *progress, Span span)
{
	int count = 0;
	Span *spans;

	if (!frozen_overlaps(progress, span))
		return;

	spans = palloc((progress->nfrozen + 1) * sizeof(Span));
	for (int i = 0; i < progress->nfrozen; i++)
	{
		Span before = span_intersection(progress->frozen[i], (Span){TIME_MIN, span.since});
		Span after = span_intersection(progress->frozen[i], (Span){span.until, TIME_MAX});

		if (!span_is_empty(before))
			spans[count++] = before;
		if (!span_is_empty(after))
			spans[count++] = after;
	}
	replace_spans(progress, spans, count);
}
