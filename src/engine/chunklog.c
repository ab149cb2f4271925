/*
 * chunklog.c
 *		Holds chunks of kept rows, in memory up to work_mem and in a temporary file beyond it.
 *
 * A window is a run of slices, so its rows are one stretch of the log. The log's head is in the
 * file and its tail in memory, and no chunk lies across the two.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "compat.h"
#include "engine/chunklog.h"

struct ChunkLog
{
	MemoryContext context;
	BufFile *file;
	int64 file_length;
	StringInfoData tail;
	StringInfoData buffer; /* the chunk that was last read from the file */
};

ChunkLog *
chunk_log_create(void)
{
	ChunkLog *log = palloc0(sizeof(ChunkLog));

	log->context = CurrentMemoryContext;
	initStringInfo(&log->tail);
	initStringInfo(&log->buffer);
	return log;
}

static void
seek(ChunkLog *log, int64 offset)
{
	if (BufFileSeekBlock(log->file, offset / BLCKSZ) != 0 ||
		BufFileSeek(log->file, 0, offset % BLCKSZ, SEEK_CUR) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in temporary file"));
}

static void
move_tail_to_file(ChunkLog *log)
{
	if (log->file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(log->context);

		PrepareTempTablespaces();
		log->file = BufFileCreateTemp(false);
		MemoryContextSwitchTo(caller);
	}
	seek(log, log->file_length);
	BufFileWrite(log->file, log->tail.data, log->tail.len);
	log->file_length += log->tail.len;
	resetStringInfo(&log->tail);
}

/* Returns where the chunk went. An empty one takes no room. */
ChunkSpan
chunk_log_append(ChunkLog *log, const char *chunk, uint32 length)
{
	ChunkSpan span;

	if (log->tail.len > 0 &&
		(int64) log->tail.len + length > Min(work_mem * INT64CONST(1024), (int64) MaxAllocSize / 2))
		move_tail_to_file(log);

	span.from = log->file_length + log->tail.len;
	if (length > 0)
	{
		bytes_write(&log->tail, &length, sizeof(length));
		bytes_write(&log->tail, chunk, length);
	}
	span.to = log->file_length + log->tail.len;
	return span;
}

/* Takes the first chunk off a span. It lasts until the log is next used. */
bool
chunk_log_read(ChunkLog *log, ChunkSpan *span, ByteReader *chunk)
{
	uint32 length;

	if (span->from == span->to)
		return false;

	if (span->from >= log->file_length)
	{
		chunk->next = log->tail.data + (span->from - log->file_length);
		memcpy(&length, chunk->next, sizeof(length));
		chunk->next += sizeof(length);
	}
	else
	{
		seek(log, span->from);
		BufFileReadExact(log->file, &length, sizeof(length));
		enlargeStringInfo(&log->buffer, (int) length);
		BufFileReadExact(log->file, log->buffer.data, length);
		chunk->next = log->buffer.data;
	}
	chunk->end = chunk->next + length;
	span->from += (int64) sizeof(length) + length;
	return true;
}

void
chunk_log_clear(ChunkLog *log)
{
	if (log->file != NULL)
		BufFileClose(log->file);
	log->file = NULL;
	log->file_length = 0;
	resetStringInfo(&log->tail);
}
