/*
 * moved.c
 *		Follows the rows that a changed lookup has moved to other keys or windows (rule 13).
 *
 * A window that is computed again joins the lookups as they are now. If those give it its key or its
 * bounds, it may lose rows to a window that is not computed again, or gain some that such a window still
 * counts. On a fixed grid that cannot be, as all keys are computed for the same times. Here it can, so all
 * the times of a window that was rewritten are computed again in their turn. If no lookup has changed,
 * that rewrites no other sealed window, and there it ends.
 */
#include "postgres.h"

#include "stream/recompute/recompute_parts.h"

/* Does the range that a row names follow from that row alone? */
static bool
has_own_range(const Definition *branch)
{
	const WindowSpec *spec = branch->spec;

	return source_resolve(
			   branch, list_nth(spec->inputs, ENGINE_FIRST_KEY + list_length(spec->keys))) != NULL;
}

/* Sealed windows must be free to change for that. Counts are seen to in triage.c. */
bool
moved_is_possible(const Execution *execution, const Scope *scope, const RecomputePolicy *policy)
{
	const Definition *definition = execution->definition;
	const WindowKind *kind = scope->shape->kind;

	return kind->follows_rows && !window_numbers_rows(kind) && !scope_can_resume(execution) &&
		   !policy->keeps_sealed && policy->compare == NULL && definition_has_lookups(definition) &&
		   (!source_has_own_keys(definition) || (kind->row_arguments == ROW_ARGUMENTS_RANGE &&
												 !sources_all(definition, has_own_range)));
}

/*
 * A window or a stored slice with these times is not, or may not be, as it was. A frozen one is, and to
 * follow it would lead from the gap on one side to the other, and back, for ever.
 */
void
moved_note(Scope *scope, Key key, Span times)
{
	Region *region = scope_find(scope, key, times);

	if (!scope_is_frozen(scope, times))
		region->rewritten = span_union(region->rewritten, times);
}

/* Each round goes twice as far as the one before, so a long history takes few. */
static int64
overshoot(int64 from, int64 to, int round)
{
	for (int i = 0; i < round && to != TIME_MIN && to != TIME_MAX; i++)
		to = to < from ? time_add(to, -span_length((Span){to, from}))
					   : time_add(to, span_length((Span){from, to}));
	return to;
}

/* The changed times of the next round, or EMPTY_SPAN if those of this one were enough. */
static Span
next_span(const Scope *next, Span changed, Span rewritten, int round)
{
	Span wider = span_union(changed, rewritten);

	rewritten = span_intersection(rewritten, next->gap);
	if (span_is_empty(rewritten) || span_contains(changed, rewritten))
		return EMPTY_SPAN;
	return span_intersection((Span){overshoot(changed.since, wider.since, round),
									overshoot(changed.until, wider.until, round)},
							 next->gap);
}

/* Fills an empty scope from one that is done. "round" counts from 0. Returns false if it stays empty. */
bool
moved_fill_scope(const Execution *execution, const Scope *done, Scope *next, int round)
{
	bool by_key = done->common == NULL && source_has_own_keys(execution->definition);
	Span changed = EMPTY_SPAN;
	Span rewritten = EMPTY_SPAN;
	Span span;
	ListCell *lc;

	foreach(lc, done->members)
	{
		const KeyRegions *member = lfirst(lc);
		const Region *region = member->regions;

		changed = span_union(changed, region->changed);
		rewritten = span_union(rewritten, region->rewritten);
		span = next_span(next, region->changed, region->rewritten, round);
		if (by_key && !span_is_empty(span))
			scope_add_spans(next, member->key, &span, 1);
	}
	span = next_span(next, changed, rewritten, round);
	if (!by_key && !span_is_empty(span))
		scope_add_matching(next, done->wanted, done->is_named, span);
	return next->members != NIL;
}
