/*
 * buffer.c
 *		Buffers a transaction's captured rows, and writes them to the inbox a row group at a time.
 *
 * The inbox is an ordinary table, so a row commits or rolls back with the write that it came
 * from. The buffer must do the same. Each row group belongs to the subtransaction that filled it,
 * which writes it, at the latest just before it commits.
 *
 * There is one exception. A pass that runs inside a savepoint needs all of the transaction's rows in
 * the inbox, so it also writes those of the levels above. If the savepoint is rolled back, that
 * write is undone though the rows stay in the source. So they are kept here, to be written again.
 *
 * Each kind of row fills a group of its own, as an upsert may alternate between two kinds. But what
 * a purge means depends on the rows that came before it, so no group spans the start or the end of
 * a run of deleted rows, or a span.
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
	RowTicket last_row;
	int last_start; /* of that row, in the group's data */
	bool is_full;
	RowPacker *packer; /* has the rest of the group's data, if that is packed and has a row */
} RowBuffer;

/* This transaction's rows for one stream. */
typedef struct Capture
{
	Oid result;
	Oid inbox;
	List *buffers;				  /* in order of arrival */
	RowBuffer *open[GROUP_KINDS]; /* those to which rows may still be added */
} Capture;

struct CaptureSite
{
	Capture *capture;
	int ncolumns;
	bool may_be_large;
	GroupHeader header; /* for capture_row, as to clear one for each row is slow */
	Codec *codecs[FLEXIBLE_ARRAY_MEMBER]; /* twice over, for an update */
};

/* In TopTransactionContext. */
static List *captures;
static int64 transaction; /* 0 until it is needed */
static RowTicket last_ticket;

/* A result table may get another stream, and so another inbox, within a transaction. */
static Capture *
find_capture(Oid inbox)
{
	ListCell *lc;

	foreach(lc, captures)
	{
		if (((Capture *) lfirst(lc))->inbox == inbox)
			return lfirst(lc);
	}
	return NULL;
}

static Capture *
require_capture(Oid result, Oid inbox)
{
	Capture *capture = find_capture(inbox);

	if (capture == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		capture = palloc0(sizeof(Capture));
		capture->result = result;
		capture->inbox = inbox;
		captures = lappend(captures, capture);
		MemoryContextSwitchTo(caller);
		stream_touch(result, false);
	}
	return capture;
}

/* What the headers of this transaction's row groups name it. */
int64
capture_transaction(void)
{
	if (transaction == 0)
		transaction = row_group_new_transaction();
	return transaction;
}

CaptureSite *
capture_site(Oid result, Oid inbox, const Oid *types, int ntypes)
{
	CaptureSite *site = palloc(offsetof(CaptureSite, codecs) + 2 * sizeof(Codec *) * ntypes);

	site->ncolumns = ntypes;
	site->may_be_large = false;
	site->header = (GroupHeader){0};
	for (int i = 0; i < ntypes; i++)
	{
		site->codecs[i] = site->codecs[ntypes + i] = codec_find(types[i]);
		site->may_be_large |= codec_is_varying(site->codecs[i]);
	}
	site->capture = require_capture(result, inbox);
	return site;
}

static void
close_buffer(Capture *capture, const RowBuffer *buffer)
{
	if (capture->open[buffer->group.header.kind] == buffer)
		capture->open[buffer->group.header.kind] = NULL;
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
		close_buffer(capture, buffer);
		capture->buffers = foreach_delete_current(capture->buffers, lc);
		if (buffer->packer != NULL)
			packer_free(buffer->packer);
		pfree(buffer->group.data.data);
		pfree(buffer);
	}
}

/* It stays as it is, as it may have to be written again. */
static void
write_buffer(const Capture *capture, RowBuffer *buffer)
{
	int length = buffer->group.data.len;

	if (buffer->packer == NULL || buffer->group.header.rows == 1)
	{
		inbox_write(capture->inbox, &buffer->group);
		return;
	}
	PG_TRY();
	{
		packer_write(buffer->packer, &buffer->group.data);
		inbox_write(capture->inbox, &buffer->group);
	}
	PG_FINALLY();
	{
		buffer->group.data.len = length;
	}
	PG_END_TRY();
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
		if (buffer->group.header.rows > 0)
			write_buffer(capture, buffer);
		buffer->written_by = current;
		close_buffer(capture, buffer);
	}
	release_buffers(capture, InvalidSubTransactionId);
}

/* Whatever is captured next arrives after all that was captured so far. */
static void
close_buffers(Capture *capture)
{
	write_buffers(capture, false);
	memset(capture->open, 0, sizeof(capture->open));
}

static inline bool
takes_row(const RowBuffer *buffer, const GroupHeader *header)
{
	return buffer != NULL && !buffer->is_full && buffer->owner == GetCurrentSubTransactionId() &&
		   buffer->group.header.transaction == header->transaction &&
		   buffer->group.header.statement == header->statement &&
		   buffer->group.header.mode == header->mode &&
		   buffer->group.header.is_attached == header->is_attached &&
		   buffer->group.header.is_packed == row_group_packs(header);
}

static pg_noinline void
open_buffer(Capture *capture, const GroupHeader *header)
{
	const RowBuffer *last = capture->buffers != NIL ? llast(capture->buffers) : NULL;
	MemoryContext caller;
	RowBuffer *buffer;

	/* A row's insert must stay before its updates. */
	if ((header->kind == GROUP_INSERTED && capture->open[GROUP_OLD] != NULL) ||
		(last != NULL &&
		 (last->owner != GetCurrentSubTransactionId() || capture->open[header->kind] != NULL ||
		  header->kind == GROUP_DELETED || capture->open[GROUP_DELETED] != NULL)))
		close_buffers(capture);

	caller = MemoryContextSwitchTo(TopTransactionContext);
	buffer = palloc0(sizeof(RowBuffer));
	buffer->owner = GetCurrentSubTransactionId();
	row_group_begin(&buffer->group, header);
	capture->buffers = lappend(capture->buffers, buffer);
	capture->open[header->kind] = buffer;
	MemoryContextSwitchTo(caller);
}

/* Returns the buffer to whose data the caller is to append a row, and then call end_row. */
static inline RowBuffer *
begin_row(Capture *capture, const GroupHeader *header)
{
	RowBuffer *buffer;

	if (!takes_row(capture->open[header->kind], header))
		open_buffer(capture, header);
	buffer = capture->open[header->kind];
	buffer->last_start = buffer->group.data.len;
	return buffer;
}

/* A full group is written only when the next row comes, as this one may yet be replaced. */
static inline RowTicket
end_row(RowBuffer *buffer)
{
	int64 length = buffer->group.data.len;
	int64 packed = buffer->packer != NULL ? (int64) packer_next_size(buffer->packer) : 0;

	/* The next row is likely to be about as long as this one. */
	buffer->is_full = ++buffer->group.header.rows == ROW_GROUP_MAX_ROWS ||
					  length + packed + 2 * (length - buffer->last_start) > ROW_GROUP_TARGET_SIZE;
	return buffer->last_row = ++last_ticket;
}

/*
 * Captures a row for a group with this header, whose arrival and count do not matter. An update is
 * of kind GROUP_OLD, and has its new values after its old ones. Leaves garbage in the current
 * memory context.
 */
RowTicket
capture_row_like(CaptureSite *site, const GroupHeader *header, const NullableDatum *values)
{
	Capture *capture = site->capture;
	int width = header->kind == GROUP_OLD ? 2 * site->ncolumns : site->ncolumns;
	RowBuffer *buffer;

	Assert(header->kind != GROUP_NEW && header->kind <= GROUP_DELETED);
	if (site->may_be_large &&
		unlikely(codec_row_size(site->codecs, width, values) > LARGE_ROW_SIZE))
	{
		close_buffers(capture);
		inbox_write_large_row(capture->inbox, header, site->codecs, width, values);
		return ++last_ticket;
	}
	buffer = begin_row(capture, header);
	if (buffer->packer != NULL)
	{
		if (packer_add(buffer->packer, site->codecs, values, &buffer->group.data,
					   ROW_GROUP_TARGET_SIZE))
			return end_row(buffer);
		buffer->is_full = true;
		buffer = begin_row(capture, header);
	}
	codec_encode_row(site->codecs, width, values, &buffer->group.data);
	if (buffer->group.header.is_packed)
		buffer->packer = packer_create(site->codecs, width, values, TopTransactionContext);
	return end_row(buffer);
}

/*
 * Turns a row that was captured as gone into an update to these values, or into nothing if they are
 * the same. It must not have been packed. Returns false if the row is no longer at the end of its buffer.
 */
bool
capture_replace(CaptureSite *site, GroupKind kind, RowTicket ticket, const NullableDatum *values)
{
	RowBuffer *buffer = site->capture->open[kind];
	StringInfo data;
	StringInfoData pair;
	int length;

	Assert(kind != GROUP_INSERTED);
	if (buffer == NULL || buffer->last_row != ticket ||
		codec_row_size(site->codecs, site->ncolumns, values) > LARGE_ROW_SIZE)
		return false;

	Assert(buffer->packer == NULL);
	data = &buffer->group.data;
	length = data->len - buffer->last_start;
	initStringInfo(&pair);
	bytes_write(&pair, data->data + buffer->last_start, length);
	codec_encode_row(site->codecs, site->ncolumns, values, &pair);
	data->len = buffer->last_start;
	buffer->group.header.rows--;
	buffer->is_full = false;

	if (pair.len != 2 * length || memcmp(pair.data, pair.data + length, length) != 0)
	{
		buffer = begin_row(site->capture,
						   &(GroupHeader){.kind = GROUP_OLD, .transaction = capture_transaction()});
		bytes_write(&buffer->group.data, pair.data, pair.len);
		(void) end_row(buffer);
	}
	return true;
}

/* Captures a row of a kind that needs nothing more in its header. */
RowTicket
capture_row(CaptureSite *site, GroupKind kind, const NullableDatum *values)
{
	site->header.kind = kind;
	site->header.transaction = capture_transaction();
	return capture_row_like(site, &site->header, values);
}

/* Returns the group as it was written, without its data. */
RowGroup
capture_span_like(const Stream *stream, const GroupHeader *header)
{
	Capture *capture = require_capture(stream->parts[PART_RESULT], stream->parts[PART_INBOX]);
	RowGroup group;

	Assert(header->kind == GROUP_PURGED_SPAN || header->kind == GROUP_TOUCHED_SPAN);
	close_buffers(capture);
	row_group_begin(&group, header);
	inbox_write(capture->inbox, &group);
	pfree(group.data.data);
	group.data = (StringInfoData){0};
	return group;
}

/* "span" is in the stream's own time scale. */
void
capture_span(const Stream *stream, GroupKind kind, Span span)
{
	(void) capture_span_like(
		stream, &(GroupHeader){.kind = kind, .transaction = capture_transaction(), .span = span});
}

/* Puts all of this transaction's rows in the stream's inbox. */
void
capture_flush(Oid result)
{
	ListCell *lc;

	foreach(lc, captures)
	{
		if (((Capture *) lfirst(lc))->result == result)
			write_buffers(lfirst(lc), true);
	}
}

/* Copies of the RowGroups of this transaction that are not in the inbox. */
List *
capture_unwritten(const Stream *stream)
{
	Capture *capture = find_capture(stream->parts[PART_INBOX]);
	List *groups = NIL;
	ListCell *lc;

	foreach(lc, capture != NULL ? capture->buffers : NIL)
	{
		RowBuffer *buffer = lfirst(lc);
		RowGroup *copy;

		if (buffer->written_by != InvalidSubTransactionId || buffer->group.header.rows == 0)
			continue;
		copy = palloc(sizeof(RowGroup));
		*copy = buffer->group;
		initStringInfo(&copy->data);
		bytes_write(&copy->data, buffer->group.data.data, buffer->group.data.len);
		if (buffer->packer != NULL)
			packer_write(buffer->packer, &copy->data);
		groups = lappend(groups, copy);
	}
	return groups;
}

static void
at_transaction_event(XactEvent event, void *argument)
{
	ListCell *lc;

	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
	{
		captures = NIL;
		transaction = 0;
	}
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
