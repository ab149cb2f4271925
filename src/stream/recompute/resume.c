/*
 * resume.c
 *		Lets a recording go on from its stored spans, where other streams read whole windows again.
 *
 * A span may be years long, and its rows purged or joined to lookups that have changed since. But all
 * that it holds is in its first row, which can be made again from the result. We call that a "seed".
 *
 * So only the rows in a region's changed times are "news", which may say anything. Every span that starts
 * outside those times, or in frozen ones, is put in as its seed. Any other row that is read takes its
 * state from the stored span that it is in. It is read only for its time and its tags: the key's next row
 * is where a changed state ends, and each unsealed row has a slice of its own.
 *
 * Silence depends on every row, and not only on a span's first. So the rows within silent_after before the
 * changed times are read too. For the times that are not read, or are frozen, a seed stands for as many rows
 * as it takes to give the stored spans: no silence is made up, and none is lost.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "stream/catalog/frozen.h"
#include "stream/definition/signals.h"
#include "stream/recompute/resume.h"
#include "stream/recompute/scope_read.h"
#include "stream/step/result_writer.h"
#include "support/nodes.h"

struct Resume
{
	Step *step;
	Scope *scope;
	Cursor *spans;
	int *places; /* of the result's columns in the cursor's rows */

	TupleTableSlot *span; /* the result's columns, and then a time */
	bool time_is_date;
	ProjectionInfo *seed; /* the engine's input, from that */
	int first_state;	  /* among the input's columns */
	int nstates;
	Bitmapset *looked_up; /* the states that news keep as they were recorded */
	bool keeps_orphans;	  /* a row that has lost its partner stays as it was recorded */
	int64 heard_until; /* adopted spans have no slices, but are known to have lasted until this */
	bool is_full;	   /* the store is, since one of those */
};

/* What a stored span says about silence. */
typedef struct Silence
{
	int64 after; /* 0 if the key does not fall silent in it */
	bool is_silent;
} Silence;

static Node *
time_column(const Definition *definition)
{
	return linitial(pull_var_clause((Node *) definition->spec->call.time, 0));
}

/* A column that the query reads is the time, a column of the result, or a tag that one aggregates. */
static Node *
read_from_span(Node *node, Definition *definition)
{
	ListCell *lc;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_from_span, definition);
	if (equal(time_column(definition), node))
		return (Node *) var_like(1, definition->columns->natts, (Var *) node);
	foreach(lc, definition->expressions)
	{
		Node *column = lfirst(lc);

		if (IsA(column, CaseExpr))
			column = (Node *) ((CaseExpr *) column)->defresult;
		column = strip_implicit_coercions(column);
		if (IsA(column, Aggref))
			column = (Node *) linitial_node(TargetEntry, ((Aggref *) column)->args)->expr;
		if (equal(strip_implicit_coercions(column), node))
			return (Node *) var_like(1, foreach_current_index(lc), (Var *) node);
	}
	elog(ERROR, "a recording reads a column that its spans do not have");
}

static ProjectionInfo *
project_seed(Resume *resume)
{
	Step *step = resume->step;
	ExprContext *context = CreateStandaloneExprContext();
	TupleDesc time = CreateTemplateTupleDesc(1);
	List *targets = NIL;
	ListCell *lc;

	TupleDescInitEntry(time, 1, NULL, exprType(time_column(step->definition)), -1, 0);
	resume->time_is_date = getBaseType(TupleDescAttr(time, 0)->atttypid) == DATEOID;
	resume->span = context->ecxt_scantuple =
		MakeSingleTupleTableSlot(sql_join_columns(step->definition->columns, time), &TTSOpsVirtual);
	foreach(lc, step->definition->spec->inputs)
		targets = lappend(
			targets, makeTargetEntry(
						 expression_planner((Expr *) read_from_span(lfirst(lc), step->definition)),
						 (AttrNumber) (foreach_current_index(lc) + 1), NULL, false));
	return ExecBuildProjectionInfo(targets, context,
								   MakeSingleTupleTableSlot(step->engine->input, &TTSOpsVirtual),
								   NULL, NULL);
}

/* Would two rows that agree in these expressions find the same in the lookups? */
static bool
is_joined_by(const Definition *definition, const List *expressions)
{
	Bitmapset *recorded = NULL;
	ListCell *lc;

	foreach(lc, expressions)
	{
		Node *own = strip_implicit_coercions((Node *) source_resolve(definition, lfirst(lc)));

		if (own != NULL && IsA(own, Var))
			recorded = bms_add_member(recorded, ((Var *) own)->varattno);
	}
	return bms_is_subset(source_join_columns(definition), recorded);
}

/*
 * A recording keeps the parents and segments that it has taken from lookups. But a row that is known to
 * have changed may have other partners by right, and only the recorded columns could tell that it has not.
 */
static Bitmapset *
looked_up_states(const Definition *definition, const RecomputePolicy *policy)
{
	const List *states = definition->spec->states;
	Bitmapset *found = NULL;

	if (!definition_has_lookups(definition) ||
		(policy->rows_have_changed &&
		 !is_joined_by(definition, list_concat_copy(definition->spec->keys, states))))
		return NULL;
	for (int i = 0; i < list_length(states); i++)
	{
		if (!signals_have_state(definition, i) &&
			source_resolve(definition, list_nth(states, i)) == NULL)
			found = bms_add_member(found, i);
	}
	return found;
}

Resume *
resume_open(Step *step, Scope *scope, const RecomputePolicy *policy)
{
	const Definition *definition = step->definition;
	Resume *resume = palloc(sizeof(Resume));

	*resume =
		(Resume){.step = step,
				 .scope = scope,
				 .spans = result_cursor_open(step, false, true),
				 .places = palloc(definition->columns->natts * sizeof(int)),
				 .first_state = ENGINE_FIRST_KEY + step->engine->keys->count,
				 .nstates = list_length(definition->spec->states),
				 .heard_until = policy->is_first ? option_since(&step->stream->options) : TIME_MIN,
				 .looked_up = looked_up_states(definition, policy),
				 .keeps_orphans = source_has_own_keys(definition) &&
								  (!policy->rows_have_changed ||
								   is_joined_by(definition, definition->spec->keys))};
	for (int i = 0; i < definition->columns->natts; i++)
		resume->places[i] = result_place_of(step, i);
	resume->seed = project_seed(resume);
	return resume;
}

void
resume_close(Resume *resume)
{
	result_cursor_close(resume->spans);
	FreeExprContext(resume->seed->pi_exprContext, true);
}

/* Finds the stored span that a key is in at a time. The current memory context takes the garbage. */
bool
resume_find_span(Resume *resume, Key key, int64 time, TimeRange *range)
{
	const Step *step = resume->step;
	TimeType type = step->shape->range_type;
	Cursor *spans = resume->spans;
	int nkeys = step->engine->keys->count;
	int window = resume->places[step->definition->window_column];

	if (time < time_least(type) || time == TIME_MIN)
		return false;
	for (int i = 0; i < nkeys; i++)
		cursor_set(spans, i, key.values[i], key.isnull[i]);
	cursor_set(spans, nkeys,
			   time_range_make(type, &(TimeRange){Min(time, time_greatest(type) - 1), TIME_MAX,
												  RANGE_LB_INC | RANGE_UB_INF}),
			   false);
	cursor_start(spans);
	return cursor_next(spans, BackwardScanDirection) &&
		   time_range_read(spans->row->tts_values[window], range) &&
		   span_contains(window_times(step->shape, range), span_of_instant(time));
}

/* The engine's input for a row of a span. Its columns are at "places", or else in their own order. */
static Key
make_seed(Resume *resume, Key span, const int *places, int64 time)
{
	TupleTableSlot *slot = ExecClearTuple(resume->span);
	int width = resume->step->definition->columns->natts;

	for (int i = 0; i < width; i++)
	{
		slot->tts_values[i] = span.values[places != NULL ? places[i] : i];
		slot->tts_isnull[i] = span.isnull[places != NULL ? places[i] : i];
	}
	slot->tts_values[width] = resume->time_is_date
								  ? DateADTGetDatum((DateADT) (time / USECS_PER_DAY))
								  : Int64GetDatum(time);
	slot->tts_isnull[width] = false;
	ExecStoreVirtualTuple(slot);

	ResetExprContext(resume->seed->pi_exprContext);
	slot = ExecProject(resume->seed);
	return (Key){slot->tts_values, slot->tts_isnull};
}

static bool
is_news(const Scope *scope, const Region *region, int64 time)
{
	return span_contains(region->changed, span_of_instant(time)) &&
		   (scope->purges == NULL || !frozen_contains(scope->purges, time));
}

/* A span's columns are at "places", or else in their own order. */
static Silence
silence_of(const Resume *resume, Key span, const int *places)
{
	const Definition *definition = resume->step->definition;
	int after;
	int is_silent;

	if (!signals_are_watched(definition))
		return (Silence){0};
	after = signals_column(definition, SIGNAL_SILENT_AFTER);
	is_silent = signals_is_silent_column(definition);
	if (places != NULL)
	{
		after = places[after];
		is_silent = places[is_silent];
	}
	return (Silence){signals_duration(definition, span.values[after], span.isnull[after]),
					 !span.isnull[is_silent] && DatumGetBool(span.values[is_silent])};
}

/* Of the span that resume_find_span has just found. */
static Silence
silence_of_found(const Resume *resume)
{
	const TupleTableSlot *row = resume->spans->row;

	return silence_of(resume, (Key){row->tts_values, row->tts_isnull}, resume->places);
}

static void
note_last_row(const Slice *slice, Key key, void *last)
{
	*(int64 *) last = Max(*(int64 *) last, slice->last);
}

static bool
ends_in_silence(Resume *resume, Key key, const TimeRange *range, Silence silence)
{
	TimeRange next;

	return silence.after > 0 && !(range->flags & RANGE_UB_INF) &&
		   resume_find_span(resume, key, range->end, &next) && silence_of_found(resume).is_silent;
}

/* As resume_find_span. But a silence has the slices of the span before it, so it stands for that too. */
bool
resume_find_last_of_slices(Resume *resume, Key key, int64 time, TimeRange *range)
{
	return resume_find_span(resume, key, time, range) &&
		   (!ends_in_silence(resume, key, range, silence_of_found(resume)) ||
			resume_find_span(resume, key, range->end, range));
}

/*
 * The last time at which a span that is not silent may have a row. A silence after it tells the very time,
 * and so do the stored slices if it is open.
 */
static int64
last_row_in(Resume *resume, Key key, const TimeRange *range, Silence silence)
{
	const Step *step = resume->step;
	int64 last = Max(range->start, time_add(resume->heard_until, -1));

	if (silence.after > 0 && (range->flags & RANGE_UB_INF))
	{
		state_visit_keys(step->stream, key, step->engine->keys->count, step->snapshot,
						 note_last_row, &last);
		return last;
	}
	return time_add(range->end, ends_in_silence(resume, key, range, silence) ? -silence.after : -1);
}

/* The time of a key's last row, if a silence may yet take that row's tags. Else TIME_MAX. */
int64
resume_last_heard(Resume *resume, Key key)
{
	TimeRange range;
	Silence silence;

	if (!signals_are_watched(resume->step->definition) ||
		!resume_find_span(resume, key, TIME_MAX - 1, &range))
		return TIME_MAX;
	silence = silence_of_found(resume);
	return silence.after > 0 && !silence.is_silent ? last_row_in(resume, key, &range, silence)
												   : TIME_MAX;
}

/*
 * Takes in the row that a silence around the changed times follows from, and the one that ends it. A frozen
 * time is where the stored state holds again only if it may have a row.
 */
void
resume_widen_for_silence(Resume *resume, Key key, Region *region)
{
	TimeRange range;
	Silence silence;

	if (!signals_are_watched(resume->step->definition))
		return;
	if (resume_find_span(resume, key, time_add(region->changed.since, -1), &range))
	{
		silence = silence_of_found(resume);
		if (silence.is_silent)
			region->windows.since =
				Min(region->windows.since, time_add(range.start, -silence.after));
		else
			region->leads_in = Max(range.start, time_add(region->changed.since, -silence.after));
	}
	while (region->resumes_at != TIME_MAX &&
		   resume_find_span(resume, key, region->resumes_at, &range))
	{
		silence = silence_of_found(resume);
		if (!silence.is_silent && region->resumes_at <= last_row_in(resume, key, &range, silence))
			break;
		region->resumes_at = range.end;
	}
}

/* Puts in a span's seed at the first of some times. If it can fall silent, that stands for all of them. */
static void
add_seed(Resume *resume, const StoredWindow *span, const Region *region, Span times)
{
	Store *store = resume->step->store;
	int64 last =
		silence_of(resume, span->row, NULL).after > 0 ? time_add(times.until, -1) : times.since;
	Key seed;

	if (span_is_empty(times) || !span_contains(region->rows, span_of_instant(times.since)) ||
		is_news(resume->scope, region, times.since))
		return;
	seed = make_seed(resume, span->row, NULL, times.since);
	if (store_add_until(store, times.since, last, seed.values, seed.isnull))
		store_spill(store);
}

/* Where a frozen time begins, the stored state holds again, whatever came before. */
static void
seed_frozen(Resume *resume, const StoredWindow *span, const Region *region, Span times)
{
	const Progress *progress = resume->step->progress;

	if (span_is_empty(times) || !frozen_overlaps(progress, times))
		return;
	for (int i = 0; i < frozen_count(progress); i++)
		add_seed(resume, span, region, span_intersection(frozen_nth(progress, i), times));
}

static void
seed_span(const StoredWindow *span, Region *region, void *context)
{
	Resume *resume = context;
	Silence silence = silence_of(resume, span->row, NULL);
	Span rows = {span->range.start};

	if (silence.is_silent)
	{
		add_seed(resume, span, region, span_of_instant(time_add(rows.since, -silence.after)));
		return;
	}

	/* The last row before a silence is made from that, which has its tags. */
	rows.until = time_add(last_row_in(resume, span->key, &span->range, silence),
						  !ends_in_silence(resume, span->key, &span->range, silence));
	add_seed(resume, span, region, span_of_instant(rows.since));
	if (silence.after > 0)
		add_seed(resume, span, region, span_intersection(rows, (Span){TIME_MIN, region->leads_in}));
	seed_frozen(resume, span, region,
				span_intersection(rows, (Span){region->leads_in, region->changed.since}));
	seed_frozen(resume, span, region,
				span_intersection(rows, (Span){region->changed.since, region->resumes_at}));
	add_seed(resume, span, region, span_intersection(rows, (Span){region->resumes_at, TIME_MAX}));
	if (silence.after > 0 && (span->range.flags & RANGE_UB_INF))
		add_seed(resume, span, region, span_of_instant(time_add(rows.until, -1)));
}

/* Call this before any row is read: of two at one instant, the later counts. */
void
resume_add_seeds(Resume *resume)
{
	scope_visit_results(resume->step, resume->scope, region_all_rows, seed_span, resume);
}

bool
resume_is_news(Scope *scope, const InputRow *row)
{
	const Region *region = scope_find(scope, row->key, ALL_TIME);

	return region != NULL && is_news(scope, region, row->time.time);
}

/*
 * For a row that has no partner, as its device has been scrapped, say. If it began a stored span, it had
 * one then, and the span stays. Returns whether the row is in a stored span at all.
 */
bool
resume_keep_orphan(Resume *resume, const InputRow *row)
{
	const TupleTableSlot *stored = resume->spans->row;
	int64 time = row->time.time;
	TimeRange range;
	Silence silence;

	if (!resume->keeps_orphans || !resume_find_span(resume, row->key, time, &range))
		return false;
	silence = silence_of_found(resume);
	if (silence.after > 0 ? !silence.is_silent &&
								span_contains(scope_find(resume->scope, row->key, ALL_TIME)->rows,
											  span_of_instant(time))
						  : time == range.start && resume_is_news(resume->scope, row))
	{
		Key seed =
			make_seed(resume, (Key){stored->tts_values, stored->tts_isnull}, resume->places, time);

		resume->is_full |= store_add(resume->step->store, time, seed.values, seed.isnull);
	}
	return true;
}

/* Call this after each batch. resume_keep_orphan runs in a subtransaction, so it cannot open a file. */
void
resume_make_room(Resume *resume)
{
	if (resume->is_full)
		store_spill(resume->step->store);
	resume->is_full = false;
}

/* Does a row have the states of a seed, but for its signals and for those that are looked up? */
static bool
has_own_states_of(const Resume *resume, Key row, Key seed)
{
	for (int i = 0; i < resume->nstates; i++)
	{
		int at = resume->first_state + i;
		Form_pg_attribute column = TupleDescAttr(resume->step->engine->input, at);

		if (!signals_have_state(resume->step->definition, i) &&
			!bms_is_member(i, resume->looked_up) &&
			(row.isnull[at] != seed.isnull[at] ||
			 (!row.isnull[at] &&
			  !datum_image_eq(row.values[at], seed.values[at], column->attbyval, column->attlen))))
			return false;
	}
	return true;
}

/*
 * The source is also read at the times of other keys' regions. A row there may be late, and not yet in the
 * stored spans. It would close a silence, and so join spans across the region's end.
 */
static bool
is_wanted(const Region *region, int64 time)
{
	Span instant = span_of_instant(time);

	return span_contains(region->rows, instant) &&
		   ((time >= region->leads_in && time <= region->resumes_at) ||
			span_contains(region->unsealed, instant));
}

/* Gives a row that is read again the states that it keeps. They last until the next call. */
uint8
resume_fate(Resume *resume, const InputRow *row)
{
	const Region *region = scope_find(resume->scope, row->key, ALL_TIME);
	const TupleTableSlot *stored = resume->spans->row;
	int64 time = row->time.time;
	TimeRange range;
	bool news;
	Key seed;

	if (region == NULL || !is_wanted(region, time))
		return FATE_IGNORED;
	news = is_news(resume->scope, region, time);
	if ((news && resume->looked_up == NULL) || !resume_find_span(resume, row->key, time, &range))
		return news ? FATE_TAKEN : FATE_IGNORED;
	if (!news && (time == range.start || silence_of_found(resume).is_silent))
		return FATE_IGNORED;

	seed = make_seed(resume, (Key){stored->tts_values, stored->tts_isnull}, resume->places, time);
	if (news && !has_own_states_of(resume, row->input, seed))
		return FATE_TAKEN;
	for (int i = 0; i < resume->nstates; i++)
	{
		if (news && !bms_is_member(i, resume->looked_up))
			continue;
		row->input.values[resume->first_state + i] = seed.values[resume->first_state + i];
		row->input.isnull[resume->first_state + i] = seed.isnull[resume->first_state + i];
	}
	return FATE_TAKEN;
}
