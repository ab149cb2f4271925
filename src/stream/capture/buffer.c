/*
 * buffer.c
 *		Buffers a transaction's captured rows, and writes them to the inbox a row group at a time.
 *
 * The inbox is an ordinary table, so a row commits or rolls back with the insert that it came
 * from. The buffer must do the same. Each row group belongs to the subtransaction that filled it,
 * which writes it, at the latest just before it commits.
 *
 * There is one exception. A pass that runs inside a savepoint needs all of the transaction's rows in
 * the inbox, so it also writes those of the levels above. If the savepoint is rolled back, that
 * write is undone though the rows stay in the source. So they are kept here, to be written again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "stream/capture/buffer.h"
#include "stream/capture/inbox_write.h"
#include "stream/catalog/stream.h"

/* A row group should fit a page, to stay out of the TOAST table. */
#define ROW_GROUP_TARGET_SIZE (BLCKSZ - 128)

/* A row whose values take more than this, uncompressed, is written at once and in pieces. */
#define LARGE_ROW_SIZE ((Size) 4 * 1024 * 1024)

typedef struct RowBuffer
{
	RowGroup group;
	SubTransactionId owner;		 /* captured the rows */
	SubTransactionId written_by; /* wrote them to the inbox, if one has */
} RowBuffer;

/* This transaction's rows for one stream. */
typedef struct Capture
{
	Oid result;
	Oid inbox;
	List *buffers;	 /* in order of arrival */
	RowBuffer *open; /* the last of them, if rows may still be added to it */
} Capture;

struct CaptureSite
{
	Capture *capture;
	int ncolumns;
	Codec *codecs[FLEXIBLE_ARRAY_MEMBER];
};

/* In TopTransactionContext. */
static List *captures;

static Capture *
find_capture(Oid result)
{
	ListCell *lc;

	foreach(lc, captures)
	{
		if (((Capture *) lfirst(lc))->result == result)
			return lfirst(lc);
	}
	return NULL;
}

CaptureSite *
capture_site(Oid result, Oid inbox, const Oid *types, int ntypes)
{
	CaptureSite *site = palloc(offsetof(CaptureSite, codecs) + ntypes * sizeof(Codec *));

	site->ncolumns = ntypes;
	for (int i = 0; i < ntypes; i++)
		site->codecs[i] = codec_find(types[i]);

	site->capture = find_capture(result);
	if (site->capture == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		site->capture = palloc0(sizeof(Capture));
		site->capture->result = result;
		site->capture->inbox = inbox;
		captures = lappend(captures, site->capture);
		MemoryContextSwitchTo(caller);
		stream_touch(result, false);
	}
	return site;
}

/* Frees the buffers that no rollback could bring back, and those of a level that has rolled back. */
static void
release_buffers(Capture *capture, SubTransactionId aborted)
{
	ListCell *lc;

	foreach(lc, capture->buffers)
	{
		RowBuffer *buffer = lfirst(lc);

		if (buffer->owner != buffer->written_by && buffer->owner != aborted)
			continue;
		if (buffer == capture->open)
			capture->open = NULL;
		capture->buffers = foreach_delete_current(capture->buffers, lc);
		pfree(buffer->group.data.data);
		pfree(buffer);
	}
}

/* Writes the current subtransaction's rows, or with "outer_too", all that are not yet written. */
static void
write_buffers(Capture *capture, bool outer_too)
{
	SubTransactionId current = GetCurrentSubTransactionId();
	ListCell *lc;

	foreach(lc, capture->buffers)
	{
		RowBuffer *buffer = lfirst(lc);

		if (buffer->written_by != InvalidSubTransactionId ||
			(buffer->owner != current && !outer_too))
			continue;
		inbox_write(capture->inbox, &buffer->group);
		buffer->written_by = current;
		if (buffer == capture->open)
			capture->open = NULL;
	}
	release_buffers(capture, InvalidSubTransactionId);
}

static pg_noinline void
open_buffer(Capture *capture)
{
	MemoryContext caller;
	RowBuffer *buffer;

	/* No row is ever added to a buffer once a later one exists, so this level's can be written. */
	write_buffers(capture, false);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	buffer = palloc0(sizeof(RowBuffer));
	buffer->owner = GetCurrentSubTransactionId();
	row_group_begin(&buffer->group);
	capture->buffers = lappend(capture->buffers, buffer);
	capture->open = buffer;
	MemoryContextSwitchTo(caller);
}

/* Leaves garbage in the current memory context. */
void
capture_row(CaptureSite *site, const NullableDatum *values)
{
	Capture *capture = site->capture;
	RowGroup *group;
	int start;

	if (unlikely(codec_row_size(site->codecs, site->ncolumns, values) > LARGE_ROW_SIZE))
	{
		/* Later rows must go in a row group that is later than this row's pieces. */
		write_buffers(capture, false);
		capture->open = NULL;
		inbox_write_large_row(capture->inbox, site->codecs, site->ncolumns, values);
		return;
	}

	if (capture->open == NULL || capture->open->owner != GetCurrentSubTransactionId())
		open_buffer(capture);

	group = &capture->open->group;
	start = group->data.len;
	codec_encode_row(site->codecs, site->ncolumns, values, &group->data);

	/* The next row is likely to be about as long as this one. */
	if (++group->rows == ROW_GROUP_MAX_ROWS ||
		group->data.len + 2 * (int64) (group->data.len - start) > ROW_GROUP_TARGET_SIZE)
		write_buffers(capture, false);
}

/* Puts all of this transaction's rows in the stream's inbox. */
void
capture_flush(Oid result)
{
	Capture *capture = find_capture(result);

	if (capture != NULL)
		write_buffers(capture, true);
}

/* The RowGroups of this transaction that are not in the inbox. */
List *
capture_unwritten(Oid result)
{
	Capture *capture = find_capture(result);
	List *groups = NIL;
	ListCell *lc;

	foreach(lc, capture != NULL ? capture->buffers : NIL)
	{
		RowBuffer *buffer = lfirst(lc);

		if (buffer->written_by == InvalidSubTransactionId)
			groups = lappend(groups, &buffer->group);
	}
	return groups;
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	ListCell *lc;

	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		captures = NIL;
	foreach(lc, captures)
		write_buffers(lfirst(lc), true);
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId level, SubTransactionId parent,
						void *argument)
{
	ListCell *lc;

	if (event == SUBXACT_EVENT_START_SUB)
		return;

	foreach(lc, captures)
	{
		Capture *capture = lfirst(lc);
		bool aborted = event == SUBXACT_EVENT_ABORT_SUB;
		ListCell *item;

		if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
		{
			/*
			 * The server frees a committed level's memory context only if it is empty. Garbage in
			 * it would add up over a transaction with many savepoints.
			 */
			MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

			write_buffers(capture, false);
			MemoryContextSwitchTo(caller);
			continue;
		}
		foreach(item, capture->buffers)
		{
			RowBuffer *buffer = lfirst(item);

			if (buffer->written_by == level)
				buffer->written_by = aborted ? InvalidSubTransactionId : parent;
		}
		release_buffers(capture, aborted ? level : InvalidSubTransactionId);
	}
}

void
capture_init(void)
{
	RegisterXactCallback(at_transaction_event, NULL);
	RegisterSubXactCallback(at_subtransaction_event, NULL);
}
