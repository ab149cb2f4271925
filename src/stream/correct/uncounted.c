/*
 * uncounted.c
 *		Finds the changes to rows that were listed instead of being counted.
 *
 * A frozen window follows a change by its difference, so it must not subtract a row that it never had.
 * Such a row is known by its entry in the late table, which goes when the row does. An update that
 * leaves it at a purged time hands the entry on to the new version, as the row may still be one that
 * was counted before the purge. So the changes are matched in the order in which they were made.
 */
#include "postgres.h"

#include "stream/catalog/frozen.h"
#include "stream/catalog/stream.h"
#include "stream/correct/uncounted.h"
#include "stream/purge/row_times.h"
#include "stream/recompute/listed_set.h"
#include "stream/step/late.h"

/* A version of a row that counts no longer. */
typedef struct Gone
{
	bool is_suspect;
	Digest digest;
} Gone;

struct Uncounted
{
	Step *step;
	Inbox *inbox;
	const Deletions *deletions;
	MemoryContext memory;
	bool has_suspect;
	ListedSet *listed;

	/* The rows of each kind are numbered from 0. */
	Batch *batch;
	GroupKind kind; /* of the rows in the batch */
	Gone *old;		/* of the current group */
	int64 seen[GROUP_KINDS];
	Bitmapset *found[GROUP_KINDS];
};

static bool
filter_gone(const GroupHeader *header, void *context)
{
	return header->kind == GROUP_OLD || header->kind == GROUP_REMOVED ||
		   (header->kind == GROUP_DELETED &&
			deletions_is_correction(((Uncounted *) context)->deletions, header));
}

static bool
filter_in_order(const GroupHeader *header, void *context)
{
	Uncounted *uncounted = context;

	if (header->kind != GROUP_NEW && !filter_gone(header, context))
		return false;
	if (header->kind != uncounted->kind)
		batch_flush(uncounted->batch);
	uncounted->kind = header->kind;
	return true;
}

static void
read_rows(Uncounted *uncounted, GroupFilter filter, RowTimeVisitor visitor)
{
	uncounted->batch = row_times_batch(uncounted->step, visitor, uncounted);
	inbox_read(uncounted->inbox, uncounted->batch, filter, uncounted);
	batch_flush(uncounted->batch);
}

/* A row was listed for its purged time, or else as late, before the stream began to apply late rows. */
static bool
may_be_listed(const Progress *progress, Span times)
{
	return frozen_overlaps(progress, times) || times.since < progress->counted_since;
}

static void
see_suspect(Key row, Span times, void *context)
{
	Uncounted *uncounted = context;

	uncounted->has_suspect |= may_be_listed(uncounted->step->progress, times);
}

/* Call this once the inbox's purges are frozen. Returns NULL if it has no change to such a row. */
Uncounted *
uncounted_open(Step *step, Inbox *inbox, const Deletions *deletions)
{
	Uncounted *uncounted = palloc(sizeof(Uncounted));

	*uncounted = (Uncounted){step, inbox, deletions, CurrentMemoryContext};
	read_rows(uncounted, filter_gone, see_suspect);
	if (!uncounted->has_suspect)
		return NULL;
	uncounted->listed = listed_set_load(step, stream_applies_late(step->stream) ? LATE_IS_UNCOUNTED
																				: LATE_IS_UNCOUNTED
												  " AND late_reason <> 'late'");
	return uncounted;
}

/* For an inserted row of the same inbox, which is not yet in the late table. */
void
uncounted_add(Uncounted *uncounted, Key row)
{
	listed_set_add(uncounted->listed, row);
}

static void
note_found(Uncounted *uncounted, GroupKind kind, int64 number)
{
	MemoryContext caller = MemoryContextSwitchTo(uncounted->memory);

	uncounted->found[kind] = bms_add_member(uncounted->found[kind], (int) number);
	MemoryContextSwitchTo(caller);
}

static bool
match_gone(Uncounted *uncounted, GroupKind kind, int64 number, const Gone *row)
{
	if (number > INT_MAX || !row->is_suspect || !listed_set_take(uncounted->listed, row->digest))
		return false;
	note_found(uncounted, kind, number);
	return true;
}

/* One group may have two updates of a row, so an old version waits for its new one. */
static void
match_row(Key row, Span times, void *context)
{
	Uncounted *uncounted = context;
	const Progress *progress = uncounted->step->progress;
	GroupKind kind = uncounted->kind;
	int64 number = uncounted->seen[kind]++;
	Gone *old = &uncounted->old[number % ROW_GROUP_MAX_ROWS];
	MemoryContext caller = MemoryContextSwitchTo(uncounted->batch->memory);

	if (kind != GROUP_NEW)
		*old = (Gone){may_be_listed(progress, times), listed_set_digest(uncounted->listed, row)};
	if (kind != GROUP_NEW && kind != GROUP_OLD)
		(void) match_gone(uncounted, kind, number, old);
	else if (kind == GROUP_NEW && match_gone(uncounted, GROUP_OLD, number, old) &&
			 frozen_overlaps(progress, times))
	{
		listed_set_add(uncounted->listed, row);
		note_found(uncounted, GROUP_NEW, number);
	}
	MemoryContextSwitchTo(caller);
}

void
uncounted_match(Uncounted *uncounted)
{
	if (listed_set_is_empty(uncounted->listed))
		return;
	uncounted->old = palloc(ROW_GROUP_MAX_ROWS * sizeof(Gone));
	read_rows(uncounted, filter_in_order, match_row);
}

/* Is a version of a row in no window? "uncounted" may be NULL. */
bool
uncounted_has(const Uncounted *uncounted, GroupKind kind, int64 number)
{
	return uncounted != NULL && number <= INT_MAX &&
		   bms_is_member((int) number, uncounted->found[kind]);
}
