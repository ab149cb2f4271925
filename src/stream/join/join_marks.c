/*
 * join_marks.c
 *		Stores the marks of each join on time as a note, and keeps track of how far the join reaches.
 *
 * A bound may be any expression, such as another column, so it cannot be solved for the source's time.
 * But each row shows how far from its time its partners can be. The extremes of that lead
 * from a partner back to all the rows that it could match.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "stream/join/join_marks.h"
#include "stream/state/note.h"

#define MARK_WORDS (sizeof(JoinMarks) / sizeof(int64))

typedef struct MarksRead
{
	JoinMarks *marks;
	int count;
} MarksRead;

/* To or from the order of bytes in which they are stored. */
static void
copy_swapped(void *to, const void *from)
{
	uint64 words[MARK_WORDS];

	memcpy(words, from, sizeof(words));
	for (size_t i = 0; i < MARK_WORDS; i++)
		words[i] = pg_hton64(words[i]);
	memcpy(to, words, sizeof(words));
}

static bool
read_note(const Note *note, void *context)
{
	const MarksRead *reading = context;

	if (note->serial < reading->count)
		copy_swapped(&reading->marks[note->serial], VARDATA_ANY(note->data));
	return true;
}

/* One for each source. Until some are stored, every row waits. */
JoinMarks *
join_marks_read(const Stream *stream, int count, Snapshot snapshot)
{
	MarksRead reading = {palloc(count * sizeof(JoinMarks)), count};

	for (int i = 0; i < count; i++)
		reading.marks[i] =
			(JoinMarks){TIME_MIN, TIME_MIN, EMPTY_SPAN, EMPTY_SPAN, EMPTY_SPAN, EMPTY_SPAN};
	notes_scan(stream, NOTE_JOIN, snapshot, read_note, &reading);
	return reading.marks;
}

void
join_marks_write(const StepContext *context, const JoinMarks *marks, int count)
{
	bytea *data = palloc(VARHDRSZ + sizeof(JoinMarks));
	Notes *notes = notes_open(context);

	notes_delete_up_to(context->stream, NOTE_JOIN, TIME_MAX);
	SET_VARSIZE(data, VARHDRSZ + sizeof(JoinMarks));
	for (int i = 0; i < count; i++)
	{
		copy_swapped(VARDATA(data), &marks[i]);
		notes_add(notes, &(Note){.kind = NOTE_JOIN, .serial = i, .data = data});
	}
	notes_close(notes);
}

/* As time_add, for a span that is subtracted, and may itself be without end. */
static int64
time_less(int64 time, int64 span)
{
	int64 difference;

	if (time == TIME_MIN || time == TIME_MAX)
		return time;
	if (span == TIME_MIN || span == TIME_MAX || pg_sub_s64_overflow(time, span, &difference))
		return span > 0 ? TIME_MIN : TIME_MAX;
	return difference;
}

/* For a source row that has partners to look for, and waits or is joined. */
void
join_marks_note_row(JoinMarks *marks, int64 time, Span partners, bool is_joined)
{
	marks->reach = span_union(
		marks->reach, (Span){time_less(partners.since, time), time_less(partners.until, time)});
	if (!is_joined)
		return;
	marks->times = span_union(marks->times, span_of_instant(time));
	marks->partners = span_union(marks->partners, partners);
}

/* The times of the joined source rows that could have a partner at these times. */
Span
join_marks_sources_of(const JoinMarks *marks, Span partners)
{
	partners = span_intersection(partners, marks->partners);
	if (span_is_empty(partners))
		return EMPTY_SPAN;
	return span_intersection(marks->times,
							 (Span){time_add(time_less(partners.since, marks->reach.until), 1),
									time_less(partners.until, marks->reach.since)});
}

/* The reverse: the times of the partners that no joined source row outside a span could have. */
Span
join_marks_partners_within(const JoinMarks *marks, Span sources)
{
	if (span_is_empty(marks->times))
		return span_contains(sources, ALL_TIME) ? ALL_TIME : EMPTY_SPAN;
	return (Span){
		sources.since <= marks->times.since ? TIME_MIN
											: time_add(sources.since - 1, marks->reach.until),
		sources.until >= marks->times.until ? TIME_MAX
											: time_add(sources.until, marks->reach.since)};
}
