/*
 * sources.c
 *		Turns a stream to each of its sources, and finds a stream by any of them.
 *
 * Each source has a table, a view of its captured columns, an inbox and a late table. Stream.parts names
 * those of one source, so code that is about one table need not know that there may be others. Its caller
 * turns the stream to each. A table that the query names twice is two sources.
 */
#include "postgres.h"

#include "stream/catalog/sources.h"

/* Changes to a copy's parts and progress leave the original alone. */
Stream *
stream_copy(const Stream *stream)
{
	Stream *copy = palloc(sizeof(Stream));

	*copy = *stream;
	if (stream->nsources > 1)
		copy->sources = memcpy(palloc(stream->nsources * sizeof(StoredSource)), stream->sources,
							   stream->nsources * sizeof(StoredSource));
	return copy;
}

/* Makes Stream.parts name the relations of another source. Those that it names now are kept. */
void
stream_turn(Stream *stream, int source)
{
	Assert(source >= 0 && source < stream->nsources);
	for (int i = 0; source != stream->source && i < SOURCE_PARTS; i++)
	{
		stream->sources[stream->source].parts[i] = stream->parts[source_parts[i]];
		stream->parts[source_parts[i]] = stream->sources[source].parts[i];
	}
	stream->source = source;
}

Stream *
stream_side(const Stream *stream, int source)
{
	Stream *side = stream_copy(stream);

	stream_turn(side, source);
	return side;
}

/* For foreach_source. */
Stream *
stream_next_side(Stream *side)
{
	if (side->source + 1 == side->nsources)
		return NULL;
	stream_turn(side, side->source + 1);
	return side;
}

/* What only a source keeps up, for a stream that is left with one. */
static void
take_back_progress(Progress *progress, const Progress *own)
{
	progress->last_changed_id = own->last_changed_id;
	progress->last_frozen_id = own->last_frozen_id;
	progress->retry_at = own->retry_at;
	progress->ngiven_up = own->ngiven_up;
	memcpy(progress->given_up, own->given_up, sizeof(own->given_up));
	progress->queue_depth = own->queue_depth;
	progress->queue_seen_at = own->queue_seen_at;
	progress->queue_head = own->queue_head;
	progress->middle_purge = own->middle_purge;
	progress->nchunks = own->nchunks;
	progress->chunks = own->chunks;
}

/* Gives a stream this many sources. Those that it gains have no parts yet, and have read nothing. */
void
stream_count_sources(Stream *stream, int count)
{
	StoredSource *sources = count > 1 ? palloc0(count * sizeof(StoredSource)) : NULL;

	Assert(stream->source == 0);
	for (int i = 0; count > 1 && i < count; i++)
	{
		if (i >= stream->nsources)
			sources[i].progress = catalog_new_progress();
		else if (stream->nsources > 1)
			sources[i] = stream->sources[i];
		else
			sources[i].progress = stream->progress;
	}
	if (count == 1 && stream->nsources > 1)
		take_back_progress(&stream->progress, &stream->sources[0].progress);
	stream->sources = sources;
	stream->nsources = count;
}

/* The OIDs of the tables that it follows, each once. */
List *
stream_source_tables(const Stream *stream)
{
	List *tables = NIL;

	for (int source = 0; source < stream->nsources; source++)
		tables = list_append_unique_oid(tables, catalog_source_part(stream, source, PART_SOURCE));
	return tables;
}

/* The OIDs of all its parts, of every source. */
List *
stream_relations(const Stream *stream)
{
	List *relations = NIL;

	for (int source = 0; source < stream->nsources; source++)
	{
		for (Part part = 0; part < PART_COUNT; part++)
		{
			if (OidIsValid(catalog_source_part(stream, source, part)))
				relations =
					list_append_unique_oid(relations, catalog_source_part(stream, source, part));
		}
	}
	return relations;
}

/* Makes it a stream that has read nothing. */
void
stream_clear_progress(Stream *stream)
{
	stream->progress = catalog_new_progress();
	for (int source = 0; source < stream->nsources; source++)
		*stream_source_progress(stream, source) = stream->progress;
}

/* As catalog_list, for any source. A stream comes once for each source that has the part, turned to that. */
List *
sources_list(Part part, Oid relation)
{
	List *sides = NIL;
	ListCell *lc;

	foreach(lc, catalog_list_all(NULL))
	{
		const Stream *stream = lfirst(lc);

		for (int source = 0; source < stream->nsources; source++)
		{
			if (catalog_source_part(stream, source, part) == relation)
				sides = lappend(sides, stream_side(stream, source));
		}
	}
	return sides;
}

/* The stream, without its progress, turned to the source that has this address. Or NULL. */
Stream *
sources_find_addressed(Oid address)
{
	Stream *stream = catalog_read_definition(address, NULL);
	List *sides = stream == NULL && OidIsValid(address) ? sources_list(PART_INBOX, address) : NIL;

	return sides != NIL ? linitial(sides) : stream;
}
