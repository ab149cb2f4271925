/*
 * cascade.c
 *		Hands a stream's sealed rows, and a watermark, to the streams that read its result.
 *
 * A result's rows change until they are sealed, and aggregates cannot take a row back. But a
 * cascade's watermark is the least start of an unsealed upstream window, so by the time that it
 * emits a window, every upstream row in it is sealed. It need never see any other. So there is no
 * trigger on the result: the pass that seals a row puts it in the cascades' inboxes itself.
 *
 * A cascade that applies late rows may go further: see cascade_watermark.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/capture/buffer.h"
#include "stream/catalog/stream.h"
#include "stream/state/state_table.h"
#include "stream/state/watermark.h"
#include "stream/step/cascade.h"
#include "window/grid.h"

/* More than a year of days, so that they meet each change of the clocks. */
#define BOUNDARIES_TRIED 1000

struct Downstream
{
	Downstream *next;
	CaptureSite *site; /* opened for the first row, as that wakes the worker */
	MemoryContext context;
	const Stream *stream;
	int ncolumns;
	Oid types[FUNC_MAX_ARGS];
	int columns[FUNC_MAX_ARGS]; /* of the upstream row, for each that it captures */
};

/* The streams that read this one's result. */
List *
cascade_list(const Stream *stream)
{
	return catalog_list(PART_SOURCE, stream->parts[PART_RESULT], NULL);
}

/* "places" says where each of upstream's columns is in its result table. NULL for no cascades. */
Downstream *
cascade_open(const List *cascades, const int *places, int width)
{
	Downstream *first = NULL;
	ListCell *lc;

	foreach(lc, cascades)
	{
		Downstream *one = palloc0(sizeof(Downstream));
		TupleDesc captured;
		ListCell *target;

		one->next = first;
		one->context = CurrentMemoryContext;
		one->stream = lfirst(lc);
		foreach(target,
				definition_view_query(one->stream->parts[PART_COLUMN_VIEW], &captured)->targetList)
		{
			Var *column = castNode(Var, lfirst_node(TargetEntry, target)->expr);
			int place = 0;

			while (place < width - 1 && places[place] != column->varattno - 1)
				place++;
			if (places[place] != column->varattno - 1)
				elog(ERROR, "a cascade reads a column that is not its upstream's");
			one->types[one->ncolumns] = column->vartype;
			one->columns[one->ncolumns++] = place;
		}
		first = one;
	}
	return first;
}

/* Passes on a sealed row that has come or gone. */
void
cascade_pass_on(Downstream *downstream, GroupKind kind, const Datum *values, const bool *isnull)
{
	for (Downstream *one = downstream; one != NULL; one = one->next)
	{
		NullableDatum row[FUNC_MAX_ARGS];

		if (one->site == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(one->context);

			one->site = capture_site(one->stream->parts[PART_RESULT],
									 one->stream->parts[PART_INBOX], one->types, one->ncolumns);
			MemoryContextSwitchTo(caller);
		}
		for (int i = 0; i < one->ncolumns; i++)
			row[i] = (NullableDatum){values[one->columns[i]], isnull[one->columns[i]]};
		capture_row(one->site, kind, row);
	}
}

bool
cascade_is_timed_by_end(const Definition *definition)
{
	Expr *time = source_time(definition);

	return time != NULL && IsA(time, FuncExpr) && ((FuncExpr *) time)->funcid == F_UPPER_ANYRANGE;
}

/* Tells the cascades that "retain" has deleted windows with these bounds. */
void
cascade_pass_on_purge(const Stream *stream, Span starts, Span ends)
{
	ListCell *lc;

	foreach(lc, cascade_list(stream))
	{
		const Definition *below = definition_load(lfirst(lc));

		if (below->timing == TIMING_EVENT)
			capture_span(lfirst(lc), GROUP_PURGED_SPAN,
						 cascade_is_timed_by_end(below) ? ends : starts);
	}
}

typedef struct StartSearch
{
	WindowShape *shape;
	int64 sealed;
	int64 earliest; /* windows that start before this are left out */
	int64 least;
} StartSearch;

/* TIME_MAX if the slice has none that counts. */
static int64
start_of(const Slice *slice, const StartSearch *search)
{
	int64 start = slice->spent && !search->shape->kind->fills
					  ? TIME_MAX
					  : search->shape->kind->open_start(search->shape, slice, search->sealed);

	return start >= search->earliest ? start : TIME_MAX;
}

static void
note_start(const Slice *slice, Key key, void *context)
{
	StartSearch *search = context;

	search->least = Min(search->least, start_of(slice, search));
}

/* Where windows are known without their rows, the sealing point alone says where they start. */
static bool
starts_depend_on_slices(const Stream *stream, const WindowShape *shape)
{
	return shape->kind->follows_rows || watermarks_are_by_key(stream);
}

/* The column of the state table that rises with the start of a slice's first window. */
static int
start_column(const WindowShape *shape)
{
	return shape->kind->start_in_minor ? STATE_MINOR : STATE_MAJOR;
}

static Oid
find_index_of_starts(const Stream *stream, const WindowShape *shape)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Oid index = table_find_index(table.relation,
								 list_make2_int(STATE_IS_CHUNK + 1, start_column(shape) + 1));

	table_end(&table);
	return index;
}

/* "since" is a lower bound for the index's entries, which this raises to the first. */
static void
search_in_order(const Stream *stream, Oid index, Snapshot snapshot, int64 *since,
				StartSearch *search)
{
	Table table = table_begin(stream->parts[PART_STATE], false);
	Cursor *cursor = cursor_open(table.relation, index, snapshot, 1, true, false);
	bool is_found = false;

	cursor_set(cursor, 0, BoolGetDatum(false), false);
	cursor_set(cursor, 1, Int64GetDatum(*since), false);
	cursor_start(cursor);
	*since = TIME_MAX;

	/* Only the first slice of each row comes in order. */
	while (!is_found && cursor_next(cursor, ForwardScanDirection))
	{
		*since = Min(*since, DatumGetInt64(cursor->row->tts_values[start_column(search->shape)]));
		for (int i = 0, count = state_row_count(cursor->row); !is_found && i < count; i++)
		{
			Slice slice = state_row_slice(cursor->row, i);
			int64 start = start_of(&slice, search);

			search->least = Min(search->least, start);
			is_found = i == 0 && start != TIME_MAX;
		}
	}
	cursor_close(cursor);
	table_end(&table);
}

static int64
least_stored_start(const Stream *stream, WindowShape *shape, int64 earliest, Snapshot snapshot,
				   int64 *since)
{
	Oid index = find_index_of_starts(stream, shape);

	/* A key's own sealing point may be behind the stream's. */
	StartSearch search = {
		shape, watermarks_are_by_key(stream) ? TIME_MIN : stream->progress.clock.marks.sealed,
		earliest, TIME_MAX};

	if (OidIsValid(index))
		search_in_order(stream, index, snapshot, since, &search);
	else
		state_visit_all(stream, snapshot, note_start, &search);
	return search.least;
}

/* The least start of the stream's unsealed windows that have a row, or TIME_MAX. */
int64
cascade_least_open_start(const Stream *stream, Snapshot snapshot)
{
	const Definition *definition = definition_load(stream);

	return window_column_from(definition, least_stored_start(stream, definition->shape, TIME_MIN,
															 snapshot, &(int64){TIME_MIN}));
}

/*
 * How far a cascade's watermark may go, given upstream as the snapshot sees it.
 *
 * That is the least time of a row that upstream may yet seal. A cascade that applies late rows need not
 * wait for the windows that upstream has open, but only for those that a new row could open. It does wait
 * while upstream's worker catches up, as one large pass would have sealed them.
 */
int64
cascade_watermark(const Stream *stream, const Definition *definition, const Stream *upstream,
				  Snapshot snapshot)
{
	const Progress *progress = &upstream->progress;
	Definition *above = definition_load(upstream);
	TimeUnits units = time_units_read(upstream, above);
	WindowShape *shape = above->shape;
	bool by_key = watermarks_are_by_key(upstream);
	bool waits = !stream_applies_late(stream) || progress->is_behind;
	int64 earliest = time_units_earliest(&units, progress->clock.greatest);
	int64 sealed = progress->clock.marks.sealed;
	int64 start;

	if (by_key && !waits)
		sealed = Max(sealed,
					 time_add(time_add(Min(progress->clock.greatest, TIME_MAX - 1), -units.delay),
							  -units.lateness));

	/* No unsealed window ends before the sealing point, unless it is an idle key's. */
	if (cascade_is_timed_by_end(definition) &&
		!(waits && by_key && option_given(&upstream->options, OPTION_IDLE_TIMEOUT)))
		return sealed;

	start = shape->kind->open_start(shape, NULL, sealed);
	if (waits && progress->open_start < Min(start, earliest))
		start =
			Min(start, least_stored_start(upstream, shape, earliest, snapshot, &(int64){TIME_MIN}));
	else if (waits)
		start = progress->open_start;
	return window_column_from(above, start);
}

/*
 * At the end of a pass, works out open_start for the stream's cascades, and wakes them. A cascade
 * with provisional rows needs that of itself too, to find them without reading its history.
 */
void
cascade_publish(Stream *stream, const Definition *definition)
{
	WindowShape *shape = definition->shape;
	List *downstream = cascade_list(stream);
	bool is_provisional = (stream_emits_updates(stream) || shape->immediate) &&
						  definition->timing == TIMING_EVENT &&
						  catalog_read_definition(stream->parts[PART_SOURCE], NULL) != NULL;
	int64 start;
	ListCell *lc;

	foreach(lc, downstream)
		stream_touch(((Stream *) lfirst(lc))->parts[PART_RESULT], false);
	if ((downstream == NIL && !is_provisional) || window_numbers_rows(shape->kind))
		return;

	start = shape->kind->open_start(shape, NULL, stream->progress.clock.marks.sealed);
	if (starts_depend_on_slices(stream, shape))
	{
		Snapshot snapshot;
		int64 stored;

		CommandCounterIncrement();
		snapshot = RegisterSnapshot(GetLatestSnapshot());
		stored =
			least_stored_start(stream, shape, TIME_MIN, snapshot, &stream->progress.start_since);
		start = Min(start, stored);
		UnregisterSnapshot(snapshot);
	}

	/* A pass that is behind leaves the provisional rows as they were, though their slices may have gone. */
	if (is_provisional && shape->kind->bounds_move && stream->progress.is_behind)
		start = Min(start, stream->progress.open_start);
	stream->progress.open_start = start;
}

/* At the end of a pass, tells the cascades with provisional rows which keys it has changed. */
void
cascade_note_changes(Execution *execution)
{
	Stream *stream = execution->stream;
	List *cascades = cascade_list(stream);
	StepContext context = {stream, &stream->progress, execution->definition, execution->engine};

	if (cascades == NIL)
		return;
	CommandCounterIncrement();
	context.snapshot = RegisterSnapshot(GetLatestSnapshot());
	changed_keys_store(&execution->changed_keys, &context, cascades);
	UnregisterSnapshot(context.snapshot);
}

/* A cascade's slices decide when an idle watermark above it moves, and its progress what "retain" deletes. */
void
cascade_wake_upstream(const Stream *stream)
{
	while ((stream = catalog_read_definition(stream->parts[PART_SOURCE], NULL)) != NULL)
		stream_touch(stream->parts[PART_RESULT], false);
}

/*
 * Readies a stream for a new cascade. Without the index, each of its passes would read all its state.
 * The caller holds its lock.
 */
void
cascade_attach(Stream *upstream)
{
	Definition *definition = definition_load(upstream);
	const WindowShape *shape = definition->shape;

	if (!window_numbers_rows(shape->kind) && starts_depend_on_slices(upstream, shape) &&
		!OidIsValid(find_index_of_starts(upstream, shape)))
	{
		Identity caller = sql_become(catalog_owner());

		sql_run("CREATE INDEX ON %s (is_chunk, %s)", sql_relation_name(upstream->parts[PART_STATE]),
				start_column(shape) == STATE_MINOR ? "minor" : "major");
		sql_return_to(caller);
	}
	cascade_publish(upstream, definition);
	catalog_write_progress(upstream);
}

/* The place among a stream's columns of an attribute of its result table, or -1. */
static int
column_of(const Stream *stream, const Definition *definition, AttrNumber attribute)
{
	const char *name = get_attname(stream->parts[PART_RESULT], attribute, true);

	for (int i = 0; name != NULL && i < definition->columns->natts; i++)
	{
		if (namestrcmp(&TupleDescAttr(definition->columns, i)->attname, name) == 0)
			return i;
	}
	return -1;
}

static bool
is_window_bound(const Stream *upstream, const Definition *above, Expr *time)
{
	Var *column = (Var *) time;

	if (time != NULL && IsA(time, FuncExpr) &&
		(((FuncExpr *) time)->funcid == F_LOWER_ANYRANGE ||
		 ((FuncExpr *) time)->funcid == F_UPPER_ANYRANGE))
		column = linitial(((FuncExpr *) time)->args);
	if (column == NULL || !IsA(column, Var) || window_numbers_rows(above->shape->kind))
		return false;
	if (column != (Var *) time)
		return column_of(upstream, above, column->varattno) == above->window_column;
	return list_member_int(above->start_columns, column_of(upstream, above, column->varattno));
}

static bool
has_fixed_windows(const Definition *definition)
{
	return definition->bucket != NULL || definition->shape->kind->on_grid;
}

static Span
slice_at(const Definition *definition, int64 time)
{
	return definition->shape->kind->extent(definition->shape, &(Slice){.pos.major = time});
}

/*
 * Has a cascade a boundary that is none of upstream's? Months and zones leave no formula for that, so this
 * tries the boundaries that follow a time.
 */
static bool
cuts_through(const Definition *below, const Definition *above, int64 from)
{
	int64 greatest = time_greatest(below->shape->range_type);

	for (int i = 0; i < BOUNDARIES_TRIED && has_fixed_windows(below) && has_fixed_windows(above);
		 i++)
	{
		int64 time;

		from = slice_at(below, from).until;
		if (from >= greatest)
			break;
		time = above->bucket != NULL ? bucket_time_of(above->bucket, from) : from;
		if (slice_at(above, time).since != time &&
			window_column_from(above, slice_at(above, time).since) != from)
			return true;
	}
	return false;
}

/* Refuses a query over a stream's result that could not follow it. */
void
cascade_check(const Stream *upstream, const Definition *definition)
{
	Definition *above = definition_load(upstream);
	const char *window = sql_column_name(above->columns, above->window_column);
	ListCell *lc;

	if (definition->timing == TIMING_EVENT &&
		!is_window_bound(upstream, above, source_time(definition)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream over stream %s must be timed by the start or the end of its windows",
				   stream_name(upstream)),
			window_numbers_rows(above->shape->kind)
				? errhint(
					  "Count windows start at no time. Use count_window() or processing_time().")
			: above->bucket != NULL
				? errhint("Use %s as the time.", window)
				: errhint("Use lower(%s) or upper(%s) as the time.", window, window));
	if (definition->timing == TIMING_EVENT &&
		cuts_through(definition, above, time_units_read(upstream, above).now))
		ereport(
			WARNING, errcode(ERRCODE_WARNING),
			errmsg("these windows cut through those of stream %s", stream_name(upstream)),
			errdetail(
				"An upstream window that crosses a boundary counts wholly on one side of it."),
			errhint("Choose sizes, time zones and origins that nest, or read the source itself."));

	foreach(lc, definition->captured_vars)
	{
		AttrNumber attribute = lfirst_node(Var, lc)->varattno;

		if (column_of(upstream, above, attribute) < 0)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("column \"%s\" is not one that stream %s computes",
						   get_attname(upstream->parts[PART_RESULT], attribute, false),
						   stream_name(upstream)),
					errhint("Read only the columns of that stream's query."));
	}
}
