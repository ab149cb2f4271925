/*
 * step.c
 *		Sets a pass up, and each of its steps.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/recompute/rebuild.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/late.h"
#include "support/guard.h"
#include "support/nodes.h"

/* Raise this when stored cells, chunks or row groups can no longer be read as they were written. */
#define STATE_FORMAT 1

/* All that the stored state depends on. If it changes, the state cannot be read. */
char *
pass_layout(const Pass *pass)
{
#ifdef WORDS_BIGENDIAN
	const char *byte_order = "big";
#else
	const char *byte_order = "little";
#endif

	return psprintf("%d %s %s %s", STATE_FORMAT, byte_order, GetDatabaseEncodingName(),
					engine_describe(pass->engine));
}

/* Call this as the stream's owner. With "careful", each window's errors are caught. */
Pass *
pass_create(Stream *stream, bool careful)
{
	Pass *pass = palloc0(sizeof(Pass));
	Definition *definition = definition_load(stream);
	WindowSpec *spec = definition->spec;
	bool has_run = stream->progress.layout[0] != '\0';
	ListCell *lc;

	function_require_execute(castNode(FuncExpr, spec->call.item)->funcid);
	pass->stream = stream;
	pass->progress = &stream->progress;
	pass->definition = definition;
	foreach(lc, stream->watermark_columns)
	{
		int column = lfirst_int(lc);

		pass->watermark_inputs = lappend_int(
			pass->watermark_inputs,
			column > 0 ? spec_input_column(spec, list_nth(definition->expressions, column - 1))
					   : column);
	}

	pass->engine =
		engine_create(definition->shape, ExecTypeFromExprList(spec->inputs),
					  list_length(spec->keys), list_length(spec->states), spec->aggregates, true);
	pass->engine->guard = careful ? guard_run : NULL;

	pass->is_cascade = definition_is_cascade(definition);
	pass->from_source =
		!stream->progress.backfilled || strcmp(stream->progress.layout, pass_layout(pass)) != 0;
	pass->rebuilding = pass->from_source && has_run;
	return pass;
}

/* Without a snapshot, the step sees all that is committed, and this transaction's own work. */
void
step_begin(Pass *pass, bool preview, Snapshot snapshot)
{
	pass->preview = preview;
	pass->watermarks = watermarks_open(pass);

	if (snapshot == NULL)
	{
		CommandCounterIncrement();
		snapshot = GetLatestSnapshot();
	}
	pass->snapshot = RegisterSnapshot(snapshot);
	PushActiveSnapshot(pass->snapshot);

	pass->units = time_units_read(pass->stream, pass->definition);
	pass->upstream = catalog_read(pass->stream->parts[PART_SOURCE], pass->snapshot);
	pass->is_cascade = pass->is_cascade && pass->upstream != NULL;
	watermarks_attach(pass->watermarks);
	pass->state = state_open(pass);
	pass->rebuild = rebuild_open(pass);
	pass->store = store_create(pass->engine, pass->from_source ? 0 : pass->progress->next_arrival);
	pass->late = preview ? NULL : late_open(pass);
}

/* Visits each window that the store's slices are part of, unless it was sealed before the step. */
void
step_sweep(Pass *pass, Visitor visitor, void *context)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing window", ALLOCSET_DEFAULT_SIZES);
	bool wants_open = pass->preview || pass->rereading != NULL || pass->progress->resweep ||
					  stream_emits_updates(pass->stream);
	Visit visit = {.sweep = state_sweep(pass->state)};

	while (sweep_next_key(visit.sweep, &visit.key))
	{
		int64 since;
		const Marks *after;
		int64 until;

		visit.key_fits = state_key_fits(pass->engine->keys, visit.key);
		visit.watermark = watermarks_of_key(pass->watermarks, visit.key);
		since = pass->rereading != NULL ? TIME_MIN : visit.watermark->before.marks.sealed;
		after = &visit.watermark->clock.marks;
		until = wants_open || !visit.key_fits ? TIME_MAX : after->watermark;

		/* What a preview merges for good is not stored, and so may be all. */
		sweep_limit(visit.sweep, since, until, pass->preview ? TIME_MAX : after->sealed);
		state_enter_key(pass->state, visit.watermark, until, visit.key_fits);

		while (sweep_next_window(visit.sweep, &visit.swept))
		{
			MemoryContext caller = MemoryContextSwitchTo(garbage);

			if (visit.swept.window.seal_at > since ||
				rebuild_owes_window(pass->rebuild, visit.key, &visit.swept.window))
				visitor(pass, &visit, context);
			MemoryContextSwitchTo(caller);
			MemoryContextReset(garbage);
		}
	}
	sweep_end(visit.sweep);
	MemoryContextDelete(garbage);
}

/* Saves the watermarks and the late rows, unless the step is a preview. */
void
step_end(Pass *pass)
{
	Snapshot after = NULL;

	if (!pass->preview)
		pass->progress->next_arrival = store_next_arrival(pass->store);
	store_end(pass->store);
	rebuild_close(pass->rebuild);
	state_close(pass->state);

	if (!pass->preview)
	{
		CommandCounterIncrement();
		after = RegisterSnapshot(GetLatestSnapshot());
	}
	late_close(pass->late);
	watermarks_close(pass->watermarks, after);
	UnregisterSnapshot(after);

	PopActiveSnapshot();
	UnregisterSnapshot(pass->snapshot);
}
