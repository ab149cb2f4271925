/*
 * versions.c
 *		A recording of a table of current states: each UPDATE is a new row, and purges the old version.
 *
 * The inbox shows the new versions as inserts, so the rest of a pass need not know. Such a table has next
 * to nothing of its past, so all times up to the newest old version are frozen, as one span.
 */
#include "postgres.h"

#include "stream/purge/row_times.h"
#include "stream/purge/versions.h"
#include "stream/step/input.h"

typedef struct OldVersions
{
	RowJudge judge;
	Step *step;
	int64 rows;
	int64 until; /* just after the newest */
} OldVersions;

/* Like inbox_open. */
Inbox *
versions_open_inbox(const Step *step, bool may_remove)
{
	Inbox *inbox = inbox_open(step->stream, may_remove);

	if ((inbox_has(inbox, GROUP_OLD) || inbox_has(inbox, GROUP_REMOVED) ||
		 inbox_has(inbox, GROUP_ADDED)) &&
		source_has_current_states(step->stream, step->definition))
		inbox_show_versions(inbox);
	return inbox;
}

/* A row beyond max_future was never counted, and must not freeze the years before it. */
static void
see_version(Key row, Span times, void *context)
{
	OldVersions *old = context;

	old->rows++;
	if (!span_is_empty(times) && times.since <= old->step->units.furthest)
		old->until = Max(old->until, times.until);
}

/* Returns how many rows the filter has let through. */
static int64
purge_groups(Step *step, Inbox *inbox, GroupFilter filter)
{
	OldVersions old = {.step = step, .until = TIME_MIN};
	Batch *batch = row_times_batch(step, see_version, &old);

	inbox_read(inbox, batch, filter, NULL);
	batch_flush(batch);
	input_freeze(step, (Span){TIME_MIN, old.until});
	step->input->progress->rows_purged += old.rows;
	if (step->input->progress != step->progress && sources_is_first_of_table(step->definition))
		step->progress->rows_purged += old.rows;
	return old.rows;
}

static bool
filter_superseded(const GroupHeader *header, void *context)
{
	return header->kind == GROUP_SUPERSEDED;
}

/* Call this before any of the inbox's rows is judged: one that has moved back in time meets it. */
void
versions_freeze(Step *step, Inbox *inbox)
{
	if (inbox_has(inbox, GROUP_SUPERSEDED))
		(void) purge_groups(step, inbox, filter_superseded);
}

static bool
filter_gone(const GroupHeader *header, void *context)
{
	return header->kind == GROUP_SUPERSEDED ||
		   (header->kind == GROUP_DELETED && header->mode != DELETES_CORRECT);
}

static uint8
take_if_followed(RowJudge *judge, const InputRow *row)
{
	const Options *options = &((OldVersions *) judge)->step->stream->options;

	return row->time.time >= option_since(options) ? FATE_TAKEN : FATE_IGNORED;
}

/*
 * The first step reads the source in place of the inbox, but only the inbox has the versions that have
 * come and gone since the recording was made. Call this before the source is read, as they are older.
 */
void
versions_read_gone(Step *step, RowJudge *judge)
{
	Inbox *inbox;

	if (!source_has_current_states(step->stream, step->definition))
		return;
	inbox = versions_open_inbox(step, !step->policy.read_only);
	(void) intake_read_groups(intake_create(step, judge, NULL), inbox, filter_gone, NULL);
	inbox_close(inbox, false);
}

/* Counts those versions, and freezes their times. */
void
versions_purge_gone(Step *step)
{
	Inbox *inbox;

	if (!source_has_current_states(step->stream, step->definition))
		return;
	inbox = versions_open_inbox(step, !step->policy.read_only);
	input_count_read(step, purge_groups(step, inbox, filter_gone));
	inbox_close(inbox, false);
}

/* Both, for a recording that begins with no spans. */
void
versions_read_first(Step *step)
{
	OldVersions old = {{.judge = take_if_followed,
						.rows_are_new = true,
						.stores = true,
						.lists_failures = !step->policy.read_only,
						.observed = ALL_TIME,
						.waiting = step->policy.read_only ? WAIT_SHOW : WAIT_KEEP},
					   step};

	versions_purge_gone(step);
	versions_read_gone(step, &old.judge);
}
