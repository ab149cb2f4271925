/*
 * backlog.c
 *		Finds how far the watermarks may move while a part of the inbox is unread.
 *
 * No row that waits may become late (rule 17). For most kinds of window the watermarks just stay where
 * they are. But a window that lasts until the next keeps each row by itself until the watermark has passed
 * it, and every pass loads all of a key's. So for those it pays to look at the time of every row that waits.
 */
#include "postgres.h"

#include "stream/correct/backlog.h"
#include "stream/purge/row_times.h"

typedef struct Lookahead
{
	int64 least;
	int64 watermark;
} Lookahead;

static void
see_row(Key row, Span times, void *context)
{
	Lookahead *lookahead = context;

	lookahead->least = Min(lookahead->least, times.since);
}

/* Once a time behind the watermark has been seen, the others hardly matter. */
static bool
see_group(const GroupHeader *header, void *context)
{
	Lookahead *lookahead = context;

	if (header->kind == GROUP_TOUCHED_SPAN)
		lookahead->least = Min(lookahead->least, header->span.since);
	if (lookahead->least <= lookahead->watermark)
		lookahead->least = TIME_MIN;
	return lookahead->least != TIME_MIN && header->kind != GROUP_SUPERSEDED;
}

/* For an inbox that has been cut: the time that no watermark may pass. */
int64
backlog_ceiling(Step *step, Inbox *inbox)
{
	Lookahead lookahead = {TIME_MAX, step->progress->clock.marks.watermark};
	Batch *batch;

	if (step->definition->timing != TIMING_EVENT || !step->shape->kind->ends_at_next ||
		step->definition->joined_to != NULL)
		return TIME_MIN;
	batch = row_times_batch(step, see_row, &lookahead);
	inbox_read_rest(inbox, batch, see_group, &lookahead);
	batch_flush(batch);
	return Min(lookahead.least, TIME_MAX - 1);
}
