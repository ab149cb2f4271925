/*
 * scope_read.c
 *		Turns a scope into conditions that indexes can serve.
 *
 * A table is read with one query, however many regions there are, since without an index each query
 * would read all of it. So regions are put in a few groups, each with one span and a list of keys.
 * That lets through more than was asked for, and readers must look up each row's region.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "stream/catalog/stream.h"
#include "stream/recompute/scope_read.h"
#include "stream/step/source_scan.h"
#include "support/subplan.h"

#define MAX_GROUPS 64

/* With more keys than this, a list of them would cost more to plan than it saves. */
#define MAX_KEYS_LISTED 2000

/* How a table's columns are written in SQL. Each is NULL if the table has no such column. */
typedef struct Columns
{
	const char *time;
	TimeType time_type;
	const char *keys[INDEX_MAX_KEYS];
} Columns;

typedef struct Wanted
{
	Span span;
	const KeyRegions *member;
} Wanted;

Span
region_changed_rows(const Region *region, const void *context)
{
	return region->changed;
}

Span
region_all_rows(const Region *region, const void *context)
{
	return region->rows;
}

static int
compare_wanted(const void *a, const void *b)
{
	int64 first = ((const Wanted *) a)->span.since;
	int64 second = ((const Wanted *) b)->span.since;

	return (first > second) - (first < second);
}

/* Appends a condition that one column of the key has one of the values that a group's keys have. */
static void
append_key_condition(StringInfo sql, const Scope *scope, const char *name, int column,
					 const Wanted *group, int count)
{
	Oid type = scope->keys->columns[column].type;
	NullableDatum *values;

	if (name == NULL || count > MAX_KEYS_LISTED || !OidIsValid(get_array_type(getBaseType(type))))
		return;
	values = palloc(count * sizeof(NullableDatum));
	for (int i = 0; i < count; i++)
	{
		bool is_common = group[i].member == scope->common;
		Key key = is_common ? scope->wanted : group[i].member->key;

		if (is_common && !scope->is_named[column])
			return;
		values[i] = (NullableDatum){key.values[column], key.isnull[column]};
	}
	appendStringInfo(sql, " AND %s", sql_has_one_of(name, type, values, count));
}

static char *
condition_on(const Columns *columns, const Scope *scope, RegionSpan span_of, const void *context)
{
	Wanted *wanted;
	StringInfoData sql;
	Size regions = 0;
	int count = 0;
	ListCell *lc;

	foreach(lc, scope->members)
		regions += ((const KeyRegions *) lfirst(lc))->count;
	wanted = palloc_extended(regions * sizeof(Wanted), MCXT_ALLOC_HUGE);
	foreach(lc, scope->members)
	{
		const KeyRegions *member = lfirst(lc);

		for (int i = 0; i < member->count; i++)
		{
			wanted[count] = (Wanted){span_of(&member->regions[i], context), member};
			count += !span_is_empty(wanted[count].span);
		}
	}
	qsort(wanted, count, sizeof(Wanted), compare_wanted);

	initStringInfo(&sql);
	appendStringInfoString(&sql, "false");
	for (int first = 0, size; first < count; first += size)
	{
		Span span = wanted[first].span;

		/* A group takes its share of the regions, and then all that lie within its span anyway. */
		for (size = 1; first + size < count; size++)
		{
			if (size > count / MAX_GROUPS && columns->time != NULL &&
				!span_contains(span, wanted[first + size].span))
				break;
			span = span_union(span, wanted[first + size].span);
		}
		appendStringInfo(&sql, " OR %s",
						 columns->time != NULL
							 ? source_scan_between(columns->time_type, columns->time, span)
							 : "true");
		for (int i = 0; i < scope->keys->count; i++)
			append_key_condition(&sql, scope, columns->keys[i], i, wanted + first, size);
	}
	pfree(wanted);
	return sql.data;
}

/* SQL that is true for the source rows in some span of each region, and perhaps for others. */
char *
scope_source_condition(const Step *step, Scope *scope, RegionSpan span_of, const void *context)
{
	Columns columns = {source_scan_time(step->definition), step->shape->time_type};
	ListCell *lc;

	foreach(lc, step->definition->spec->keys)
		columns.keys[foreach_current_index(lc)] = source_scan_column(step->definition, lfirst(lc));
	return condition_on(&columns, scope, span_of, context);
}

typedef struct StartsOf
{
	const Step *step;
	const Scope *scope;
	RegionSpan span_of;
	const void *context;
} StartsOf;

/* Where the stored windows start that may overlap a region's span. */
static Span
window_starts(const Region *region, const void *argument)
{
	const StartsOf *starts = argument;
	WindowShape *shape = starts->step->shape;
	Span span = starts->span_of(region, starts->context);
	int64 longest = starts->step->progress->longest_window;

	if (span_is_empty(span) || starts->scope->resumes)
		return span;
	if (window_numbers_rows(shape->kind))
		return (Span){region->start.rows, TIME_MAX};
	if (!shape->kind->follows_rows)
		return window_column_starts(starts->step->definition,
									(Span){window_rows_needed(shape, span).since, span.until});
	return (Span){longest == TIME_MAX ? TIME_MIN : time_add(time_add(span.since, -longest), -1),
				  span.until};
}

/* Of the result rows that meet a condition, visits those that are in a region. */
static void
visit_results_where(const Step *step, Scope *scope, const char *condition,
					StoredWindowVisitor visitor, void *context)
{
	const Definition *definition = step->definition;
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing result row", ALLOCSET_SMALL_SIZES);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	QueryDesc *run;
	TupleTableSlot *row;
	ListCell *lc;

	run = subplan_start(subplan_plan(subplan_parse(psprintf("SELECT %s FROM ONLY %s WHERE %s",
															sql_column_list(definition->columns),
															stream_name(step->stream), condition)),
									 NULL, NIL));
	while ((row = subplan_next(run)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);
		StoredWindow window = {.key = {values, isnull}, .row = {row->tts_values, row->tts_isnull}};
		Region *region;

		foreach(lc, definition->key_columns)
		{
			values[foreach_current_index(lc)] = row->tts_values[lfirst_int(lc)];
			isnull[foreach_current_index(lc)] = row->tts_isnull[lfirst_int(lc)];
		}
		if (!row->tts_isnull[definition->window_column] &&
			window_column_read(definition, row->tts_values[definition->window_column],
							   &window.range) &&
			(region = scope_find(scope, window.key, window_times(step->shape, &window.range))) !=
				NULL)
			visitor(&window, region, context);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	subplan_end(run);
	MemoryContextDelete(garbage);
}

/*
 * Visits the result rows whose windows overlap some span of each region, and perhaps others. If the scope
 * resumes, only those that start in it.
 */
void
scope_visit_results(const Step *step, Scope *scope, RegionSpan span_of, StoredWindowVisitor visitor,
					void *context)
{
	const Definition *definition = step->definition;
	Columns columns = {window_column_start(definition), window_column_start_type(definition)};
	ListCell *lc;

	foreach(lc, definition->key_columns)
		columns.keys[foreach_current_index(lc)] =
			sql_column_name(definition->columns, lfirst_int(lc));
	visit_results_where(
		step, scope,
		condition_on(&columns, scope, window_starts, &(StartsOf){step, scope, span_of, context}),
		visitor, context);
}

/* Visits the spans of a recording that hold a time. It has an index for that. */
void
scope_visit_spans_at(const Step *step, Scope *scope, int64 time, StoredWindowVisitor visitor,
					 void *context)
{
	const Definition *definition = step->definition;
	TimeType type = step->shape->range_type;

	if (time <= time_least(type))
		return;
	visit_results_where(
		step, scope,
		psprintf("%s OPERATOR(pg_catalog.@>) %s",
				 sql_column_name(definition->columns, definition->window_column),
				 sql_literal(time_bound_type(type), Int64GetDatum(Min(time, time_greatest(type))))),
		visitor, context);
}

/* A span that has all stored slices, known without looking at any. */
static Span
bounds_of_state(const Step *step)
{
	const Progress *progress = step->progress;
	WindowShape *shape = step->shape;
	int64 longest = shape->kind->follows_rows ? progress->longest_window : 0;
	Span bounds = {TIME_MIN, time_add(Max(progress->clock.greatest, progress->future_time), 1)};

	if (step->definition->timing != TIMING_EVENT || shape->kind->ends_at_next)
		return ALL_TIME;
	if (window_numbers_rows(shape->kind))
		return bounds;
	if (longest == TIME_MAX)
		return ALL_TIME;
	bounds.until = time_add(window_rows_needed(shape, bounds).until, longest);

	/* A spent session is kept for a gap after it is sealed, and no session is shorter than that. */
	if (!watermarks_are_by_key(step->stream) && !shape->kind->fills)
		bounds.since = time_add(
			time_add(shape->kind->open_start(shape, NULL, progress->clock.marks.sealed), -longest),
			-longest);

	/* A bundle goes only with its last part, and its first is in one window with that. */
	if (shape->kind->is_settled != NULL)
		bounds.since = window_rows_needed(shape, bounds).since;
	return bounds;
}

typedef struct SliceVisit
{
	Scope *scope;
	RegionSliceVisitor visitor;
	void *context;
} SliceVisit;

static void
visit_if_in_scope(const Slice *slice, Key key, void *context)
{
	const SliceVisit *visit = context;
	Region *region = scope_find(visit->scope, key, state_slice_extent(visit->scope->shape, slice));

	if (region != NULL)
		visit->visitor(slice, key, region, visit->context);
}

static bool
some_region_overlaps(const KeyRegions *member, Span span, RegionSpan span_of, const void *context)
{
	for (int i = 0; i < member->count; i++)
	{
		if (span_overlaps(span, span_of(&member->regions[i], context)))
			return true;
	}
	return false;
}

/*
 * Visits the stored slices of each key that may have one in some span of its region. A key's slices
 * come together, in order. The visitor may give a key a region of its own.
 */
void
scope_visit_slices(const Step *step, Scope *scope, RegionSpan span_of, RegionSliceVisitor visitor,
				   void *context)
{
	SliceVisit visit = {scope, visitor, context};
	Span bounds = bounds_of_state(step);
	int leading = 0;
	ListCell *lc;

	if (scope->common != NULL && some_region_overlaps(scope->common, bounds, span_of, context))
	{
		while (leading < scope->keys->count && scope->is_named[leading])
			leading++;
		state_visit_keys(step->stream, scope->wanted, leading, step->snapshot, visit_if_in_scope,
						 &visit);
		return;
	}
	foreach(lc, scope->members)
	{
		KeyRegions *member = lfirst(lc);

		if (member != scope->common && some_region_overlaps(member, bounds, span_of, context))
			state_visit_keys(step->stream, member->key, scope->keys->count, step->snapshot,
							 visit_if_in_scope, &visit);
	}
}
