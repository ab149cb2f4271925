/*
 * frozen.c
 *		The times from which purges have taken rows, as sorted spans that do not touch.
 *
 * An attempt at a pass works on a shallow copy of its stream, and may be rolled back. So a copy makes
 * an array of its own at its first change, and only changes that one in place.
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

static inline uint64
gap_after(const Span *span)
{
	return (uint64) span[1].since - (uint64) span[0].until;
}

/* Puts some spans in the place of those from "from" to "until". That may add at most one. */
static void
replace_spans(Progress *progress, int from, int until, const Span *with, int nwith)
{
	Span *spans = unconstify(Span *, progress->frozen);
	int count = progress->nfrozen + nwith - (until - from);

	Assert(count <= progress->nfrozen + 1);
	if (progress->frozen_owner != progress)
	{
		spans = palloc((Max(progress->nfrozen, MAX_FROZEN_SPANS) + 1) * sizeof(Span));
		for (int i = 0; i < progress->nfrozen; i++)
			spans[i] = progress->frozen[i];
	}
	memmove(&spans[from + nwith], &spans[until], (progress->nfrozen - until) * sizeof(Span));
	memcpy(&spans[from], with, nwith * sizeof(Span));

	if (count > MAX_FROZEN_SPANS)
	{
		int nearest = 0;
		uint64 least = gap_after(&spans[0]);

		for (int i = 1; i < count - 1; i++)
		{
			if (gap_after(&spans[i]) < least)
				least = gap_after(&spans[nearest = i]);
		}
		spans[nearest + 1].since = spans[nearest].since;
		count--;
		memmove(&spans[nearest], &spans[nearest + 1], (count - nearest) * sizeof(Span));
	}
	progress->frozen = spans;
	progress->frozen_owner = progress;
	progress->nfrozen = count;
}

void
frozen_add(Progress *progress, Span span)
{
	const Span *old = progress->frozen;
	int from = first_ending_after(progress, time_add(span.since, -1));
	int until = from;

	if (span_is_empty(span) || (from < progress->nfrozen && span_contains(old[from], span)))
		return;
	while (until < progress->nfrozen && old[until].since <= span.until)
		span = span_union(span, old[until++]);
	replace_spans(progress, from, until, &span, 1);
}

void
frozen_remove(Progress *progress, Span span)
{
	const Span *old = progress->frozen;
	int from = first_ending_after(progress, span.since);
	int until = from;
	Span kept[2];
	int count = 0;

	if (!frozen_overlaps(progress, span))
		return;
	while (until < progress->nfrozen && old[until].since < span.until)
		until++;
	if (old[from].since < span.since)
		kept[count++] = (Span){old[from].since, span.since};
	if (old[until - 1].until > span.until)
		kept[count++] = (Span){span.until, old[until - 1].until};
	replace_spans(progress, from, until, kept, count);
}
