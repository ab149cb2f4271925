/*
 * watermark_set.c
 *		The table with a watermark for each value of watermark_by.
 *
 * There may be millions, so a step loads only those that it meets a row of, or that an index says
 * are due. It writes back only those that changed.
 *
 * An old snapshot keeps each version of each row in the indexes. So the progress says from where to scan
 * them, and how many rows are "urgent": to be woken at once, at a time that is always the same.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/state/state_table.h"
#include "stream/state/watermark_set.h"
#include "support/limit.h"

/* The cache has at least this many places for each member, until it has the most. */
#define PLACES_FOR_EACH_MEMBER 8
#define MAX_PLACES 65536

enum
{
	COLUMN_ID,
	COLUMN_WATERMARK,
	COLUMN_SEALED,
	COLUMN_GREATEST,
	COLUMN_HELD,
	COLUMN_LAST_ROW_AT,
	COLUMN_FLOOR,
	COLUMN_WAKE_AT,
	COLUMN_VALUES
};

struct WatermarkSet
{
	StepContext step;
	MemoryContext context;
	Progress *bounds; /* for the scans; a read-only step, whose snapshot may be old, has its own */
	KeyDesc *desc;
	Table table;
	Cursor *by_value;
	Notes *notes; /* for the hollows, if each value has its own slices */
	RBTree *tree;
	List *members;
	Watermark *recent;
	Watermark **cache; /* by a value's hash, to spare most rows the tree */
	uint32 places;	   /* a power of two */
};

/* The types of the values of watermark_by. */
TupleDesc
watermark_value_desc(const Stream *stream, const Definition *definition)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(stream->watermark_columns));
	ListCell *lc;

	foreach(lc, stream->watermark_columns)
		TupleDescCopyEntry(desc, (AttrNumber) (foreach_current_index(lc) + 1),
						   lfirst_int(lc) > 0 ? definition->columns : definition->captured,
						   (AttrNumber) abs(lfirst_int(lc)));
	return desc;
}

static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *set)
{
	return key_compare(((WatermarkSet *) set)->desc, ((const Watermark *) a)->value,
					   ((const Watermark *) b)->value);
}

static void
keep_existing(RBTNode *existing, const RBTNode *proposed, void *set)
{
}

static RBTNode *
allocate_node(void *set)
{
	return MemoryContextAlloc(((WatermarkSet *) set)->context, sizeof(Watermark));
}

static Cursor *
open_by_value(Relation relation, Snapshot snapshot)
{
	int count = RelationGetNumberOfAttributes(relation) - COLUMN_VALUES;
	Cursor *cursor = cursor_open(relation, table_index(relation, COLUMN_VALUES, count, NIL),
								 snapshot, count, false, false);

	cursor->is_unique = true;
	return cursor;
}

static bool
find_value(Cursor *cursor, Key value)
{
	for (int i = 0; i < cursor->nconditions; i++)
		cursor_set(cursor, i, value.values[i], value.isnull[i]);
	cursor_start(cursor);
	return cursor_next(cursor, ForwardScanDirection);
}

WatermarkSet *
watermark_set_open(const StepContext *context, bool by_key)
{
	WatermarkSet *set = palloc0(sizeof(WatermarkSet));
	TupleDesc values = watermark_value_desc(context->stream, context->definition);

	set->step = *context;
	set->context =
		AllocSetContextCreate(CurrentMemoryContext, "windowing watermarks", ALLOCSET_DEFAULT_SIZES);
	set->bounds = context->progress;
	if (context->read_only)
	{
		set->bounds = MemoryContextAlloc(set->context, sizeof(Progress));
		*set->bounds = catalog_new_progress();
	}
	set->desc = key_desc_create(values, 0, values->natts);
	set->table = table_begin(context->stream->parts[PART_WATERMARKS], !context->read_only);
	set->by_value = open_by_value(set->table.relation, context->snapshot);
	set->notes = by_key ? notes_open(context) : NULL;
	set->places = PLACES_FOR_EACH_MEMBER;
	set->cache = MemoryContextAllocZero(set->context, set->places * sizeof(Watermark *));
	set->tree =
		rbt_create(sizeof(Watermark), compare_nodes, keep_existing, allocate_node, NULL, set);
	return set;
}

static void
read_row(TupleTableSlot *row, Watermark *watermark)
{
	const Datum *values = row->tts_values;

	watermark->id = DatumGetInt64(values[COLUMN_ID]);
	watermark->clock =
		(Clock){{DatumGetInt64(values[COLUMN_WATERMARK]), DatumGetInt64(values[COLUMN_SEALED])},
				DatumGetInt64(values[COLUMN_GREATEST]),
				DatumGetInt64(values[COLUMN_HELD]),
				DatumGetTimestampTz(values[COLUMN_LAST_ROW_AT])};
	watermark->stored = (WatermarkKeys){DatumGetInt64(values[COLUMN_FLOOR]),
										DatumGetTimestampTz(values[COLUMN_WAKE_AT])};
	watermark->row = row->tts_tid;
}

static Watermark *
find_member(WatermarkSet *set, Key value)
{
	Watermark sought = {.value = value};

	return (Watermark *) rbt_find(set->tree, &sought.node);
}

static Note
name_of_hollows(const Watermark *watermark)
{
	return (Note){.kind = NOTE_DUE_HOLLOWS, .range = {watermark->id}};
}

/* "row" is NULL for a value that is new. */
static Watermark *
add_member(WatermarkSet *set, Key value, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(set->context);
	Watermark member = {.value = key_copy(set->desc, value), .target = TIME_MIN};
	Watermark *added;
	bool is_new;

	if (row != NULL)
		read_row(row, &member);
	else
	{
		member.id = ++set->step.progress->last_number;
		member.clock = catalog_new_progress().clock;
		ItemPointerSetInvalid(&member.row);
	}
	member.before = member.clock;
	if (set->notes != NULL && hollows_may_exist(set->step.progress))
		hollows_read(&member.hollows, set->notes, name_of_hollows(&member));

	added = (Watermark *) rbt_insert(set->tree, &member.node, &is_new);
	set->members = lappend(set->members, added);
	if (set->places < MAX_PLACES &&
		(uint32) list_length(set->members) > set->places / PLACES_FOR_EACH_MEMBER)
	{
		pfree(set->cache);
		set->places *= 2;
		set->cache = palloc0(set->places * sizeof(Watermark *));
	}
	MemoryContextSwitchTo(caller);
	limit_check(set->context, "the watermarks that one pass touches",
				"use a watermark_by with fewer values");
	return added;
}

/* A value's watermark, which is a new one if it has none. NULL if it is too large to index. */
Watermark *
watermark_set_get(WatermarkSet *set, Key value)
{
	Watermark *member;
	uint32 hash;

	if (set->recent != NULL && key_compare(set->desc, set->recent->value, value) == 0)
		return set->recent;

	hash = key_hash_bytes(set->desc, value);
	member = set->cache[hash & (set->places - 1)];
	if (member == NULL || key_compare(set->desc, member->value, value) != 0)
		member = find_member(set, value);
	if (member == NULL)
	{
		bool found;

		if (!state_key_fits(set->desc, value))
			return NULL;

		found = find_value(set->by_value, value);
		member = add_member(set, value, found ? set->by_value->row : NULL);
	}
	set->recent = set->cache[hash & (set->places - 1)] = member;
	return member;
}

static Key
value_in(const TupleTableSlot *row)
{
	return (Key){row->tts_values + COLUMN_VALUES, row->tts_isnull + COLUMN_VALUES};
}

/* Scans the rows in which a column is between two values, in the order of that column. */
static Cursor *
scan_between(Relation relation, Snapshot snapshot, int column, int64 least, int64 greatest)
{
	Cursor *cursor =
		cursor_open(relation, table_index(relation, column, 1, NIL), snapshot, 0, true, true);

	cursor_set(cursor, 0, Int64GetDatum(least), false);
	cursor_set(cursor, 1, Int64GetDatum(greatest), false);
	cursor_start(cursor);
	return cursor;
}

static void
load_row(WatermarkSet *set, TupleTableSlot *row)
{
	if (find_member(set, value_in(row)) == NULL)
		add_member(set, value_in(row), row);
}

/* Of equal entries the newest mostly come last, so this starts there, and stops when it has all. */
static void
load_urgent(WatermarkSet *set)
{
	int64 *count = &set->bounds->urgent_values;
	Cursor *cursor = scan_between(set->table.relation, set->step.snapshot, COLUMN_WAKE_AT,
								  DT_NOBEGIN, DT_NOBEGIN);
	int64 found = 0;

	for (; found < *count && cursor_next(cursor, BackwardScanDirection); found++)
		load_row(set, cursor->row);
	cursor_close(cursor);
	*count = found;
}

/* Loads the watermarks that are to be woken by some time. DT_NOEND loads them all. */
void
watermark_set_load(WatermarkSet *set, TimestampTz due_by)
{
	TimestampTz *since = &set->bounds->wake_since;
	Cursor *cursor = scan_between(set->table.relation, set->step.snapshot, COLUMN_WAKE_AT,
								  Max(*since, DT_NOBEGIN + 1), Max(due_by, DT_NOEND - 1));

	load_urgent(set);
	*since = DT_NOEND;
	while (cursor_next(cursor, ForwardScanDirection))
	{
		TimestampTz wake_at = DatumGetTimestampTz(cursor->row->tts_values[COLUMN_WAKE_AT]);

		*since = Min(*since, wake_at);
		if (wake_at > due_by)
			break;
		load_row(set, cursor->row);
	}
	cursor_close(cursor);
}

List *
watermark_set_members(WatermarkSet *set)
{
	return set->members;
}

/* The least floor of the watermarks that are not loaded, if it is below this one. Otherwise this one. */
int64
watermark_set_lower_floor(WatermarkSet *set, int64 floor)
{
	int64 *since = &set->bounds->floor_since;
	Cursor *cursor;

	if (floor <= *since)
		return floor;
	cursor = scan_between(set->table.relation, set->step.snapshot, COLUMN_FLOOR, *since, floor - 1);
	*since = floor;
	while (cursor_next(cursor, ForwardScanDirection))
	{
		int64 stored = DatumGetInt64(cursor->row->tts_values[COLUMN_FLOOR]);

		*since = Min(*since, stored);
		if (find_member(set, value_in(cursor->row)) == NULL)
		{
			floor = stored;
			break;
		}
	}
	cursor_close(cursor);
	return floor;
}

/* Returns whether it had changed. */
bool
watermark_set_save(WatermarkSet *set, Watermark *watermark, WatermarkKeys keys)
{
	const Clock *clock = &watermark->clock;
	Datum values[COLUMN_VALUES + INDEX_MAX_KEYS] = {
		[COLUMN_ID] = Int64GetDatum(watermark->id),
		[COLUMN_WATERMARK] = Int64GetDatum(clock->marks.watermark),
		[COLUMN_SEALED] = Int64GetDatum(clock->marks.sealed),
		[COLUMN_GREATEST] = Int64GetDatum(clock->greatest),
		[COLUMN_HELD] = Int64GetDatum(clock->held),
		[COLUMN_LAST_ROW_AT] = TimestampTzGetDatum(clock->last_row_at),
		[COLUMN_FLOOR] = Int64GetDatum(keys.floor),
		[COLUMN_WAKE_AT] = TimestampTzGetDatum(keys.wake_at)};
	bool isnull[COLUMN_VALUES + INDEX_MAX_KEYS] = {0};
	Progress *progress = set->step.progress;

	if (watermark->hollows.has_changed)
		hollows_write(&watermark->hollows, set->notes, name_of_hollows(watermark), progress);
	if (ItemPointerIsValid(&watermark->row) &&
		memcmp(clock, &watermark->before, sizeof(Clock)) == 0 &&
		memcmp(&keys, &watermark->stored, sizeof(keys)) == 0)
		return false;

	memcpy(values + COLUMN_VALUES, watermark->value.values, set->desc->count * sizeof(Datum));
	memcpy(isnull + COLUMN_VALUES, watermark->value.isnull, set->desc->count * sizeof(bool));
	table_put(&set->table, &watermark->row, values, isnull);

	progress->floor_since = Min(progress->floor_since, keys.floor);
	if (keys.wake_at != DT_NOBEGIN)
		progress->wake_since = Min(progress->wake_since, keys.wake_at);
	progress->urgent_values =
		time_add(progress->urgent_values,
				 (keys.wake_at == DT_NOBEGIN) - (watermark->stored.wake_at == DT_NOBEGIN));
	return true;
}

void
watermark_set_close(WatermarkSet *set)
{
	cursor_close(set->by_value);
	if (set->notes != NULL)
		notes_close(set->notes);
	table_end(&set->table);
}

/* One value's clock under the active snapshot, outside any pass. */
Clock
watermark_set_peek(const Stream *stream, Key value)
{
	Table table = table_begin(stream->parts[PART_WATERMARKS], false);
	Cursor *cursor = open_by_value(table.relation, GetActiveSnapshot());
	Watermark watermark = {.clock = catalog_new_progress().clock};

	if (find_value(cursor, value))
		read_row(cursor->row, &watermark);
	cursor_close(cursor);
	table_end(&table);
	return watermark.clock;
}

/* When the first value is to be woken, or DT_NOEND. Call it at the end of a pass. */
TimestampTz
watermark_set_first_wake(const Stream *stream, Snapshot snapshot)
{
	Table table = table_begin(stream->parts[PART_WATERMARKS], false);
	bool is_urgent = stream->progress.urgent_values > 0;
	Cursor *cursor = scan_between(table.relation, snapshot, COLUMN_WAKE_AT, DT_NOBEGIN, DT_NOBEGIN);
	TimestampTz first = DT_NOEND;

	if (is_urgent && cursor_next(cursor, BackwardScanDirection))
		first = DT_NOBEGIN;
	else
	{
		cursor_close(cursor);
		cursor = scan_between(table.relation, snapshot, COLUMN_WAKE_AT, stream->progress.wake_since,
							  DT_NOEND - 1);
		if (cursor_next(cursor, ForwardScanDirection))
			first = DatumGetTimestampTz(cursor->row->tts_values[COLUMN_WAKE_AT]);
	}
	cursor_close(cursor);
	table_end(&table);
	return first;
}

/* The value that holds the stream's watermark back, outside any pass. NULL if all are idle. */
Watermark *
watermark_set_slowest(const Stream *stream)
{
	Table table = table_begin(stream->parts[PART_WATERMARKS], false);
	Cursor *cursor =
		scan_between(table.relation, GetActiveSnapshot(), COLUMN_FLOOR, TIME_MIN, TIME_MAX - 1);
	Watermark *slowest = NULL;

	if (cursor_next(cursor, ForwardScanDirection))
	{
		TupleDesc desc = RelationGetDescr(table.relation);
		KeyDesc *values = key_desc_create(desc, COLUMN_VALUES, desc->natts - COLUMN_VALUES);

		slowest = palloc0(sizeof(Watermark));
		read_row(cursor->row, slowest);
		slowest->value = key_copy(values, value_in(cursor->row));
	}
	cursor_close(cursor);
	table_end(&table);
	return slowest;
}
