/*
 * sources.h
 *		A stream's sources: the references to tables that it follows.
 */
#ifndef WINDOWING_SOURCES_H
#define WINDOWING_SOURCES_H

#include "stream/catalog/catalog.h"

/* The name of a late table has room for two digits. */
#define MAX_SOURCES 64

/* "side" is a copy of the stream, which is turned to each source in order. */
#define foreach_source(side, stream)                                                               \
	for (Stream * (side) = stream_side((stream), 0); (side) != NULL;                               \
		 (side) = stream_next_side(side))

extern Stream *stream_copy(const Stream *stream);
extern void stream_turn(Stream *stream, int source);
extern Stream *stream_side(const Stream *stream, int source);
extern Stream *stream_next_side(Stream *side);
extern void stream_count_sources(Stream *stream, int count);
extern List *stream_source_tables(const Stream *stream);
extern List *stream_relations(const Stream *stream);
extern void stream_clear_progress(Stream *stream);
extern List *sources_list(Part part, Oid relation);
extern Stream *sources_find_addressed(Oid address);

/* A trigger names its source by an "address": the inbox, or for the first source also the result. */
static inline bool
stream_has_address(const Stream *stream, Oid address)
{
	return address == stream->parts[PART_INBOX] ||
		   (stream->source == 0 && address == stream->parts[PART_RESULT]);
}

/* What is known of one source by itself. With only one, that is all that is known of the stream. */
static inline Progress *
stream_source_progress(Stream *stream, int source)
{
	return stream->nsources > 1 ? &stream->sources[source].progress : &stream->progress;
}

#endif /* WINDOWING_SOURCES_H */
