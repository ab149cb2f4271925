/*
 * tombstone.c
 *		Remembers the sealed windows that repairs have taken out of the result.
 *
 * Such a window can be sealed again: a count window fills up, a new filter splits a session off, or
 * another repair finds its rows. It must not be final twice, and the changelog may have been trimmed
 * by then. So each leaves a row in the state table, which has the keys' columns and their index.
 * It is an empty chunk at the window's bounds, whose negative number tells which are included.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "stream/state/state.h"
#include "stream/state/tombstone.h"

#define NO_WATERMARK (-1)

struct Tombstones
{
	Table table;
	Cursor *cursor;
	int nkeys;
};

/* NULL if the step can come to no such window. Only a count's can be sealed by new rows. */
Tombstones *
tombstones_open(const Pass *pass)
{
	const Definition *definition = pass->definition;
	Tombstones *tombstones;

	if (definition->timing != TIMING_EVENT ||
		(pass->rereading == NULL && !pass->rebuilding && !definition->shape->kind->counts))
		return NULL;

	tombstones = palloc(sizeof(Tombstones));
	tombstones->table = table_begin(pass->stream->parts[PART_STATE], pass->rereading != NULL);
	tombstones->cursor = state_cursor(tombstones->table.relation, pass->snapshot);
	tombstones->nkeys = pass->engine->keys->count;
	return tombstones;
}

static int64
number_of(const TimeRange *range)
{
	return -1 - (int64) range->flags;
}

/* In both of these, the range is as a row of the result has it, and "recalled" may be NULL. */
bool
tombstones_has(Tombstones *tombstones, Key key, const TimeRange *range)
{
	if (tombstones == NULL)
		return false;

	state_seek(tombstones->cursor, key, true, range->start, range->start);
	while (cursor_next(tombstones->cursor, ForwardScanDirection))
	{
		const Datum *values = tombstones->cursor->row->tts_values;

		if (DatumGetInt64(values[STATE_MINOR]) == range->end &&
			DatumGetInt64(values[STATE_NUMBER]) == number_of(range))
			return true;
	}
	return false;
}

void
tombstones_add(Tombstones *tombstones, Key key, const TimeRange *range)
{
	Datum values[STATE_KEYS + INDEX_MAX_KEYS] = {[STATE_IS_CHUNK] = BoolGetDatum(true),
												 [STATE_MAJOR] = Int64GetDatum(range->start),
												 [STATE_MINOR] = Int64GetDatum(range->end),
												 [STATE_NUMBER] = Int64GetDatum(number_of(range)),
												 [STATE_WATERMARK_ID] = Int64GetDatum(NO_WATERMARK),
												 [STATE_DUE] = Int64GetDatum(TIME_MAX),
												 [STATE_DATA] = CStringGetTextDatum("")};
	bool isnull[STATE_KEYS + INDEX_MAX_KEYS] = {0};

	if (tombstones == NULL || tombstones_has(tombstones, key, range))
		return;
	memcpy(values + STATE_KEYS, key.values, tombstones->nkeys * sizeof(Datum));
	memcpy(isnull + STATE_KEYS, key.isnull, tombstones->nkeys * sizeof(bool));
	table_put(&tombstones->table, NULL, values, isnull);
}

void
tombstones_close(Tombstones *tombstones)
{
	if (tombstones == NULL)
		return;
	cursor_close(tombstones->cursor);
	table_end(&tombstones->table);
}

/* For a new changelog, in which nothing has been final. */
void
tombstones_clear(const Stream *stream)
{
	Table table = table_begin(stream->parts[PART_STATE], true);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Cursor *cursor = state_due_cursor(table.relation, snapshot);

	state_seek_due(cursor, NO_WATERMARK, TIME_MAX);
	while (cursor_next(cursor, ForwardScanDirection))
		simple_heap_delete(table.relation, &cursor->row->tts_tid);
	cursor_close(cursor);
	UnregisterSnapshot(snapshot);
	table_end(&table);
}
