/*
 * chunklog.h
 *		The kept rows of one key, in the order of its slices.
 */
#ifndef WINDOWING_CHUNKLOG_H
#define WINDOWING_CHUNKLOG_H

#include "codec/codec.h"

typedef struct ChunkLog ChunkLog;

/* A stretch of the log, in bytes. */
typedef struct ChunkSpan
{
	int64 from;
	int64 to;
} ChunkSpan;

extern ChunkLog *chunk_log_create(void);
extern ChunkSpan chunk_log_append(ChunkLog *log, const char *chunk, uint32 length);
extern bool chunk_log_read(ChunkLog *log, ChunkSpan *span, ByteReader *chunk);
extern void chunk_log_clear(ChunkLog *log);

#endif /* WINDOWING_CHUNKLOG_H */
