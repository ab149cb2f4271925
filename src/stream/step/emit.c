/*
 * emit.c
 *		Decides, for each window that a sweep comes to, what becomes of its row.
 *
 * Nothing is stored about which windows have been written. It follows from the marks before the
 * step and after it, and from whether the window has changed.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "stream/catalog/stream.h"
#include "stream/step/emit.h"
#include "stream/step/result_writer.h"
#include "stream/state/sealed_rows.h"
#include "stream/step/select_list.h"

typedef struct Emission
{
	ResultWriter *result;
	SelectList *select_list;
	bool on_update;
	bool afresh;		/* nothing is known of the rows that unsealed windows have */
	bool follows_state; /* every unsealed row was made from slices that are stored */
	bool only_sealed;	/* another step writes the rest */
} Emission;

/*
 * A cascade's state holds only upstream's sealed rows, which never change. If it writes windows
 * that its watermark has not passed, they need upstream's other rows too. Then a step of its own
 * computes them, storing no slices, each time that upstream has changed.
 */
bool
emit_is_provisional(const Execution *execution)
{
	return execution->is_cascade &&
		   (stream_emits_updates(execution->stream) || execution->definition->shape->immediate);
}

static void
write_window(Step *step, Emission *emission, const Visit *visit, bool may_exist, bool is_emitted)
{
	const Window *window = &visit->swept.window;
	const char *error;
	TupleTableSlot *row = select_list_compute(emission->select_list, visit, &error);

	if (row != NULL)
		result_put(emission->result, visit->key, &window->range,
				   (Key){row->tts_values, row->tts_isnull}, may_exist,
				   window->seal_at <= visit->watermark->clock.marks.sealed);
	else if (may_exist)
		result_remove(emission->result, visit->key, &window->range);

	/* The error of a window that is still open may pass, as when its divisor is not yet known. */
	if (error != NULL && is_emitted)
		select_list_report(emission->select_list, visit, error);
}

static void
visit_window(Step *step, const Visit *visit, void *context)
{
	Emission *emission = context;
	const WindowShape *shape = step->shape;
	const Window *window = &visit->swept.window;
	const Marks *before = &visit->watermark->before.marks;
	const Marks *after = &visit->watermark->clock.marks;
	bool is_sealed = window->seal_at <= after->sealed;
	bool is_emitted = window->emit_at <= after->watermark;
	bool was_emitted = window->emit_at <= before->watermark;
	bool changed = visit->swept.changed || emission->afresh;
	bool written_early = emission->on_update || emission->afresh;
	bool is_new = window->is_new && emission->follows_state;
	bool may_exist = (written_early || was_emitted) && !is_new;

	/* Its slices cannot be stored, so there is no later time to report it. */
	if (!visit->key_fits)
	{
		write_window(step, emission, visit, false, true);
		return;
	}
	if (emission->only_sealed && !is_sealed)
		return;

	if (changed && !is_new && shape->kind->bounds_move &&
		(written_early || shape->immediate || before->sealed < before->watermark))
		may_exist &= result_displace(emission->result, visit->key, &window->range);

	if ((is_emitted && !was_emitted) || (changed && (is_emitted || emission->on_update)))
		write_window(step, emission, visit, may_exist, is_emitted);
	else if (is_sealed && result_records_seals(emission->result))
		result_seal(emission->result, visit->key, &window->range);
}

/* SQL for the rows that were unsealed before the step. */
static char *
unsealed_rows(const Step *step)
{
	if (emit_is_provisional(step->execution))
		return result_unsealed_condition(step->stream, step->definition);
	return psprintf("NOT %s", result_sealed_condition(step->stream, step->definition));
}

/* "unsealed" is SQL for the unsealed rows of the keys that the step has, or NULL if it has all keys. */
void
emit_windows_among(Step *step, const char *unsealed)
{
	/* A step that sees every unsealed window also knows which rows have none any more. */
	bool sees_all = step->policy.read_only || step->progress->resweep;
	Emission emission = {
		.result = result_open(step, sees_all || emit_is_provisional(step->execution)),
		.select_list = select_list_create(step),
		.on_update = stream_emits_updates(step->stream),
		.afresh = sees_all || emit_is_provisional(step->execution),
		.only_sealed = emit_is_provisional(step->execution) && !step->policy.read_only};

	emission.follows_state =
		!emission.afresh && !step->policy.reads_source && !step->policy.ignores_state;
	step_sweep(step, (SweepVisitor){.window = visit_window, .context = &emission});

	select_list_end(emission.select_list);

	/*
	 * A provisional row may be made of upstream rows that have been deleted since. Then no slice
	 * leads to it, and it must not be left to be sealed. A count is sealed only by its own rows.
	 */
	if (emission.only_sealed && !window_numbers_rows(step->shape->kind))
		result_prune_sealing(emission.result, unsealed_rows(step),
							 linitial(watermarks_governing(step->watermarks, false)));
	else if (sees_all && !emission.only_sealed)
		result_prune(emission.result, unsealed != NULL ? unsealed : unsealed_rows(step));
	result_close(emission.result);
}

void
emit_windows(Step *step)
{
	emit_windows_among(step, NULL);
}
