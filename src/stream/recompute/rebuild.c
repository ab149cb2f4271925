/*
 * rebuild.c
 *		Computes again the open windows whose bounds come from their rows.
 *
 * The source also holds rows that were late, and a changed filter admits others. Those could join
 * a sealed window to an open one. So a key's timeline is rebuilt only from where its sealed windows
 * end, which the result and the old state tell. The step's snapshot still sees both as they were.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "stream/recompute/rebuild.h"
#include "stream/state/state.h"

struct Rebuild
{
	Pass *pass;
	WindowShape *shape;
	Table result;
	Cursor *by_key;
	int window;		  /* its place in the result table */
	Listing *listing; /* only if the query may group other rows than before */
};

static int
place_of(const Pass *pass, int column)
{
	return get_attnum(pass->stream->parts[PART_RESULT],
					  NameStr(TupleDescAttr(pass->definition->columns, column)->attname)) -
		   1;
}

/* NULL if the step needs none of this. */
Rebuild *
rebuild_open(Pass *pass)
{
	const Definition *definition = pass->definition;
	List *indexed = NIL;
	Rebuild *rebuild;
	ListCell *lc;

	if (!pass->rebuilding || pass->rereading != NULL || !definition->shape->kind->tiles)
		return NULL;

	rebuild = palloc(sizeof(Rebuild));
	rebuild->pass = pass;
	rebuild->shape = definition->shape;
	rebuild->window = place_of(pass, definition->window_column);
	rebuild->listing =
		pass->change != NULL && !pass->change->same_rows ? rebuild_late_load(pass) : NULL;
	rebuild->result = table_begin(pass->stream->parts[PART_RESULT], false);
	foreach(lc, definition->key_columns)
		indexed = lappend_int(indexed, place_of(pass, lfirst_int(lc)));
	indexed = lappend_int(indexed, rebuild->window);
	rebuild->by_key =
		cursor_open(rebuild->result.relation, table_index(rebuild->result.relation, 0, 0, indexed),
					pass->snapshot, list_length(definition->key_columns), false, false);
	return rebuild;
}

/* The first time that has no part in any of a key's sealed results. */
static int64
find_frontier(Rebuild *rebuild, Key key, int64 sealed)
{
	Cursor *cursor = rebuild->by_key;
	TimeRange range;

	for (int i = 0; i < cursor->nconditions; i++)
		cursor_set(cursor, i, key.values[i], key.isnull[i]);
	cursor_start(cursor);
	while (cursor_next(cursor, BackwardScanDirection))
	{
		if (!cursor->row->tts_isnull[rebuild->window] &&
			time_range_read(cursor->row->tts_values[rebuild->window], &range) &&
			window_seal_point(rebuild->shape, &range) <= sealed)
			return time_add(range.end, rebuild->shape->stretch > 0);
	}
	return TIME_MIN;
}

/* Judges a row whose time is before the sealing point. */
bool
rebuild_takes_row(Rebuild *rebuild, Key key, int64 time, int64 sealed, Key captured)
{
	int64 stretch = rebuild->shape->stretch;
	Slice before;

	if (state_find_before(rebuild->pass->state, key, time, &before) &&
		(stretch == 0 || time <= time_add(before.last, stretch)))
		return !before.spent;
	if (time < find_frontier(rebuild, key, sealed))
		return false;
	if (time_add(time, stretch) >= sealed)
		return true;

	/* No open window had it, so it was late, unless it is one that a new filter lets in. */
	return rebuild->listing != NULL && !rebuild_late_has(rebuild->listing, captured);
}

/*
 * An open window may fall apart, into some that end before the sealing point. Is this one of those?
 * Their rows have not been emitted for good, so they must still be written.
 */
bool
rebuild_owes_window(Rebuild *rebuild, Key key, const Window *window)
{
	Slice before;

	return rebuild != NULL &&
		   state_find_before(rebuild->pass->state, key, time_add(window->range.end, -1), &before) &&
		   !before.spent;
}

void
rebuild_close(Rebuild *rebuild)
{
	if (rebuild == NULL)
		return;
	cursor_close(rebuild->by_key);
	table_end(&rebuild->result);
}
