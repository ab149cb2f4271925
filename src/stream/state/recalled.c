/*
 * recalled.c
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

#include "stream/state/recalled.h"
#include "stream/state/state.h"

#define NO_WATERMARK (-1)

struct Recalled
{
	Table table;
	Cursor *cursor;
	int nkeys;
};

/* NULL if the step can come to no such window. Only a count's can be sealed by new rows. */
Recalled *
recalled_open(const Pass *pass)
{
	const Definition *definition = pass->definition;
	Recalled *recalled;

	if (definition->timing != TIMING_EVENT ||
		(pass->rereading == NULL && !pass->rebuilding && !definition->shape->kind->counts))
		return NULL;

	recalled = palloc(sizeof(Recalled));
	recalled->table = table_begin(pass->stream->parts[PART_STATE], pass->rereading != NULL);
	recalled->cursor = state_cursor(recalled->table.relation, pass->snapshot);
	recalled->nkeys = pass->engine->keys->count;
	return recalled;
}

static int64
number_of(const TimeRange *range)
{
	return -1 - (int64) range->flags;
}

/* In both of these, the range is as a row of the result has it, and "recalled" may be NULL. */
bool
recalled_has(Recalled *recalled, Key key, const TimeRange *range)
{
	if (recalled == NULL)
		return false;

	state_seek(recalled->cursor, key, true, range->start, range->start);
	while (cursor_next(recalled->cursor, ForwardScanDirection))
	{
		const Datum *values = recalled->cursor->row->tts_values;

		if (DatumGetInt64(values[STATE_MINOR]) == range->end &&
			DatumGetInt64(values[STATE_NUMBER]) == number_of(range))
			return true;
	}
	return false;
}

void
recalled_add(Recalled *recalled, Key key, const TimeRange *range)
{
	Datum values[STATE_KEYS + INDEX_MAX_KEYS] = {[STATE_IS_CHUNK] = BoolGetDatum(true),
												 [STATE_MAJOR] = Int64GetDatum(range->start),
												 [STATE_MINOR] = Int64GetDatum(range->end),
												 [STATE_NUMBER] = Int64GetDatum(number_of(range)),
												 [STATE_WATERMARK_ID] = Int64GetDatum(NO_WATERMARK),
												 [STATE_DUE] = Int64GetDatum(TIME_MAX),
												 [STATE_DATA] = CStringGetTextDatum("")};
	bool isnull[STATE_KEYS + INDEX_MAX_KEYS] = {0};

	if (recalled == NULL || recalled_has(recalled, key, range))
		return;
	memcpy(values + STATE_KEYS, key.values, recalled->nkeys * sizeof(Datum));
	memcpy(isnull + STATE_KEYS, key.isnull, recalled->nkeys * sizeof(bool));
	table_put(&recalled->table, NULL, values, isnull);
}

void
recalled_close(Recalled *recalled)
{
	if (recalled == NULL)
		return;
	cursor_close(recalled->cursor);
	table_end(&recalled->table);
}

/* For a new changelog, in which nothing has been final. */
void
recalled_clear(const Stream *stream)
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
