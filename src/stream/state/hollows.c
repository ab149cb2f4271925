/*
 * hollows.c
 *		Remembers where the state's indexes have nothing but rows that are gone.
 *
 * An old snapshot keeps every row that passes have deleted since, and a scan must fetch each to find that it
 * is gone. So a scan that has stepped over many leaves a note of the "hollow" that they lie in, and later ones
 * go round it. A key's hollows are spans of positions. A value of watermark_by has one, before its due times.
 *
 * Whoever stores a row of slices must take its place out of the hollows. Beyond that they are only hints. All are
 * deleted once the snapshots that called for the first have ended, so most passes never look for one.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "storage/procarray.h"

#include "compat.h"
#include "stream/state/note.h"

/* Stepping over this many rows costs about as much as writing a note. */
#define MIN_HIDDEN_ROWS 16

bool
hollows_may_exist(const Progress *progress)
{
	return progress->hollows_xid != InvalidTransactionId;
}

/* "name" has the kind, the key and the range of their note. The current memory context takes the garbage. */
void
hollows_read(Hollows *hollows, Notes *notes, Note name)
{
	*hollows = (Hollows){0};
	if (!notes_find(notes, &name))
		return;
	hollows->place = name.place;
	hollows->count = (int) Min(VARSIZE_ANY_EXHDR(name.data) / sizeof(Span), MAX_HOLLOWS);
	memcpy(hollows->spans, VARDATA_ANY(name.data), hollows->count * sizeof(Span));
}

/* The times from one on that are in no hollow, up to the next. "until" is TIME_MAX if none follows. */
Span
hollows_next_stretch(const Hollows *hollows, int64 from)
{
	for (int i = 0; i < hollows->count; i++)
	{
		if (from < hollows->spans[i].since)
			return (Span){from, hollows->spans[i].since};
		from = Max(from, hollows->spans[i].until);
	}
	return (Span){from, TIME_MAX};
}

static void
replace_spans(Hollows *hollows, int first, int end, Span span)
{
	int count = span_is_empty(span) ? 0 : 1;

	memmove(hollows->spans + first + count, hollows->spans + end,
			(hollows->count - end) * sizeof(Span));
	if (count > 0)
		hollows->spans[first] = span;
	hollows->count += count - (end - first);
	hollows->has_changed = true;
}

/* A scan has found nothing in a span but so many rows that an old snapshot keeps. */
void
hollows_offer(Hollows *hollows, Span span, int64 hidden)
{
	int first = 0;
	int end;

	if (hidden < MIN_HIDDEN_ROWS || span_is_empty(span))
		return;
	while (first < hollows->count && hollows->spans[first].until < span.since)
		first++;
	for (end = first; end < hollows->count && hollows->spans[end].since <= span.until; end++)
		span = span_union(span, hollows->spans[end]);
	if (end > first || hollows->count < MAX_HOLLOWS)
		replace_spans(hollows, first, end, span);
}

/* Something is stored at a time. A hollow that has it now ends there. */
void
hollows_fill(Hollows *hollows, int64 time)
{
	for (int i = 0; i < hollows->count; i++)
	{
		Span span = hollows->spans[i];

		if (span.since <= time && time < span.until)
			replace_spans(hollows, i, i + 1, (Span){span.since, time});
	}
}

/* Call it once, if they have changed. */
void
hollows_write(const Hollows *hollows, Notes *notes, Note name, Progress *progress)
{
	Size size = hollows->count * sizeof(Span);

	if (ItemPointerIsValid(&hollows->place))
		notes_delete(notes, hollows->place);
	if (hollows->count == 0)
		return;
	name.data = palloc(VARHDRSZ + size);
	SET_VARSIZE(name.data, VARHDRSZ + size);
	memcpy(VARDATA(name.data), hollows->spans, size);
	notes_add(notes, &name);
	if (!hollows_may_exist(progress))
		progress->hollows_xid = GetTopTransactionId();
}

/* Outside any step. Returns whether the progress has changed. */
bool
hollows_expire(Stream *stream)
{
	TransactionId first = (TransactionId) stream->progress.hollows_xid;
	TransactionId horizon;
	Table table;

	if (!hollows_may_exist(&stream->progress))
		return false;
	table = table_begin(stream->parts[PART_STATE], false);
	horizon = GetOldestNonRemovableTransactionId(table.relation);
	table_end(&table);

	/* One from the future has come with a dump. */
	if (TransactionIdFollowsOrEquals(first, horizon) &&
		TransactionIdPrecedes(first, ReadNextTransactionId()))
		return false;
	CommandCounterIncrement();
	notes_delete_up_to(stream, NOTE_KEY_HOLLOWS, TIME_MAX);
	notes_delete_up_to(stream, NOTE_DUE_HOLLOWS, TIME_MAX);
	CommandCounterIncrement();
	stream->progress.hollows_xid = InvalidTransactionId;
	return true;
}
