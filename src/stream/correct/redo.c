/*
 * redo.c
 *		Computes a correction's dirty windows again, or postpones them.
 *
 * They are computed from the source under the very snapshot under which the inbox was emptied. So each
 * change is either in what is read, or still to come through the inbox, and never both.
 *
 * A pass of the worker's postpones all that is dirty if it has read only a part of the inbox, or must not
 * scan the source yet. Otherwise it computes one stretch of time after another, and postpones what remains
 * when its time is up.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "stream/correct/postponed.h"
#include "stream/correct/redo.h"
#include "stream/recompute/recompute.h"
#include "stream/step/source_scan.h"

/* The first stretch is this share of the dirty times. Each one's cost tells how long the next may be. */
#define FIRST_STRETCH (1.0 / 4096)
#define STRETCH_GROWTH 8.0

typedef struct Redo
{
	Execution *execution;
	Triage *triage;
	Snapshot drained;
	bool takes_postponed;
	List *done; /* the Spans in which it has computed all that was dirty */
} Redo;

/* A recording reads only its dirty rows again, and none of those is in a span that has to stay. */
static bool
keeps_sealed(const Redo *redo)
{
	return !redo->triage->applies && !scope_can_resume(redo->execution);
}

/* Computes the dirty windows that "nth" chooses in a gap. Returns false if there are none. */
static bool
recompute_part(Redo *redo, Dirty *dirty, int gap, int nth)
{
	Execution *execution = redo->execution;
	Triage *triage = redo->triage;
	Scope *scope = scope_create_thawed(execution, gap);
	bool any = !span_is_empty(scope->gap) && dirty_fill_scope(dirty, scope, nth);

	if (any)
		(void) recompute(
			execution, scope,
			&(RecomputePolicy){.keeps_sealed = keeps_sealed(redo), .rows_have_changed = true},
			redo->drained);
	for (int i = 0; any && i < execution->stream->nsources; i++)
	{
		if (triage->undecided[i] != NULL)
			undecided_list_refused(triage->undecided[i], execution, scope);
	}
	if (any && redo->takes_postponed)
		postponed_list_refused(execution, scope);
	scope_free(scope);
	return any;
}

/*
 * Is it best to compute all that lies between a key's dirty spans too? A search for windows takes one
 * span of each key. Counts and unsealed windows are computed to the key's end anyway. Without an index,
 * each search would read the whole source; but with lookups, to compute a window again may change it.
 */
static bool
takes_spans_together(const Redo *redo)
{
	const Definition *definition = redo->execution->definition;

	return window_numbers_rows(definition->shape->kind) || keeps_sealed(redo) ||
		   (!sources_all(definition, source_scan_is_indexed) && !triage_has_lookups(redo->triage));
}

static void
recompute_all(Redo *redo, Dirty *dirty)
{
	Execution *execution = redo->execution;
	bool together;

	if (!scope_is_searched(execution))
	{
		(void) recompute_part(redo, dirty, 0, DIRTY_EACH);
		return;
	}
	together = takes_spans_together(redo);
	for (int gap = 0; gap < scope_count_gaps(execution); gap++)
	{
		if (together)
			(void) recompute_part(redo, dirty, gap, DIRTY_HULL);
		for (int nth = 0; !together && recompute_part(redo, dirty, gap, nth);)
			nth++;
	}
}

static void
note_done(Redo *redo, Span times)
{
	Span *copy = palloc(sizeof(Span));

	*copy = times;
	redo->done = lappend(redo->done, copy);
}

/* Returns how many microseconds it took. */
static double
recompute_stretch(Redo *redo, Dirty *dirty, Span times)
{
	TimestampTz began_at = GetCurrentTimestamp();
	Dirty *part = dirty_take(dirty, times);

	recompute_all(redo, part);
	dirty_free(part);
	note_done(redo, times);
	return (double) Max(GetCurrentTimestamp() - began_at, 1);
}

/*
 * Goes on where the last pass broke off, and only then returns to older times. Otherwise an old window that
 * keeps changing could keep all later ones waiting.
 */
static void
recompute_while_there_is_time(Redo *redo, Dirty *dirty)
{
	Allowance *allowance = redo->execution->allowance;
	WindowShape *shape = redo->execution->definition->shape;
	int64 *since = &allowance->pace.resume_at;
	double length;
	double took = 0;
	bool cost_grows = !shape->kind->follows_rows;

	if (!span_is_empty(redo->triage->reread))
		(void) recompute_stretch(redo, dirty, redo->triage->reread);
	length = dirty_length(dirty, ALL_TIME) * FIRST_STRETCH;
	while (!dirty_is_empty(dirty))
	{
		Span times = dirty_stretch(dirty, *since, length);
		double took_before = took;
		double growth = STRETCH_GROWTH;

		if (span_is_empty(times))
			times = dirty_stretch(dirty, TIME_MIN, length);
		if (!shape->kind->follows_rows)
			times.until = Max(times.until, window_rows_needed(shape, times).until);
		length = dirty_length(dirty, times);
		took = recompute_stretch(redo, dirty, times);
		*since = times.until;

		/* A session is computed whole, however little of it is asked for. Then it is best to ask for more. */
		cost_grows |= took_before > 0 && took > 2 * took_before;
		if (cost_grows)
			growth = Min(growth, (double) allowance_time_left(allowance) / took);
		if (growth < 1)
			break;
		length *= growth;
	}
}

/*
 * Counts, and the unsealed windows that follow from their rows, are computed to their key's end. So are lines
 * without a max_gap, if it is not known whose.
 */
static bool
can_go_by_stretches(const Redo *redo, const Dirty *dirty)
{
	const WindowKind *kind = redo->execution->definition->shape->kind;
	const LineSet *lines = redo->execution->engine->lines;

	if (lines != NULL && lines->longest_gap == TIME_MAX && !dirty_is_by_key(dirty))
		return false;
	return !window_numbers_rows(kind) && !(kind->follows_rows && keeps_sealed(redo));
}

/* Leaves in the dirty set what it has had no time for. */
static void
recompute_dirty(Redo *redo, Dirty *dirty)
{
	Execution *execution = redo->execution;
	TimestampTz began_at;
	bool is_indexed;

	source_scan_lock_late(execution);
	is_indexed = sources_all(execution->definition, source_scan_is_indexed);

	/* Queries on the result, ours and those of triggers, must find the marks as they now are. */
	catalog_write_progress(execution->stream);
	began_at = GetCurrentTimestamp();
	if (execution->allowance != NULL && is_indexed && can_go_by_stretches(redo, dirty))
		recompute_while_there_is_time(redo, dirty);
	else
	{
		recompute_all(redo, dirty);
		dirty_clear(dirty);
	}
	if (dirty_is_empty(dirty))
		note_done(redo, ALL_TIME);
	allowance_add_correcting(execution->allowance, began_at, !is_indexed);
}

/*
 * Call this once the triage's step has ended. "drained" is the snapshot under which the inboxes were emptied.
 * With "takes_postponed", it also computes what earlier passes have left.
 */
void
redo_dirty_windows(Execution *execution, Triage *triage, Snapshot drained, bool takes_postponed)
{
	Redo redo = {execution, triage, drained, takes_postponed};

	if (takes_postponed)
	{
		TimestampTz began_at = GetCurrentTimestamp();
		Dirty *all = postponed_read(execution, triage);

		allowance_add_overhead(execution->allowance, began_at);
		recompute_dirty(&redo, all);
		dirty_free(all);
		postponed_remove(execution, triage, redo.done);
	}
	else if (!triage->postpones && !dirty_is_empty(triage->dirty))
		recompute_dirty(&redo, triage->dirty);

	if (!dirty_is_empty(triage->dirty) || !dirty_is_empty(triage->amended))
		postponed_add(execution, triage);
	for (int i = 0; i < execution->stream->nsources; i++)
	{
		if (triage->undecided[i] != NULL)
			undecided_end(triage->undecided[i]);
	}
}
