/*
 * provisional.c
 *		Writes the rows of a cascade that depend on its upstream's unsealed ones: see emit_is_provisional.
 *
 * They are computed anew from those rows and the stored slices. If nothing else has happened to the cascade, and
 * its first keys are among upstream's, that is done only for the keys that upstream has changed.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "stream/pass/provisional.h"
#include "stream/state/sealed_rows.h"
#include "stream/state/state_table.h"
#include "stream/step/emit.h"
#include "stream/step/input.h"

/* The keys in which each of the first columns has one of some values. */
typedef struct Selection
{
	const Definition *above;
	int width;
	int places[INDEX_MAX_KEYS];	  /* of each column among upstream's keys */
	List *values[INDEX_MAX_KEYS]; /* for each column, a Key of one for each */
} Selection;

/* The place among upstream's keys of one of the cascade's, or -1 if it is none of them. */
static int
place_upstream(const Step *step, const Definition *above, int place)
{
	Var *own =
		(Var *) source_resolve(step->definition, list_nth(step->definition->spec->keys, place));
	ListCell *lc;

	if (own == NULL || !IsA(own, Var) || !OidIsValid(get_array_type(getBaseType(own->vartype))))
		return -1;
	foreach(lc, above->key_columns)
	{
		Form_pg_attribute column = TupleDescAttr(above->columns, lfirst_int(lc));

		if (own->varcollid == column->attcollation &&
			own->varattno ==
				get_attnum(step->input->upstream->parts[PART_RESULT], NameStr(column->attname)))
			return foreach_current_index(lc);
	}
	return -1;
}

static int
compare_cells(const void *a, const void *b, void *desc)
{
	return key_compare(desc, *(Key *) lfirst((const ListCell *) a),
					   *(Key *) lfirst((const ListCell *) b));
}

/* The distinct values that some keys have in a column. */
static List *
values_in(const Step *step, const List *keys, int column)
{
	KeyDesc *desc = key_desc_create(step->engine->input, ENGINE_FIRST_KEY + column, 1);
	List *all = NIL;
	List *distinct = NIL;
	ListCell *lc;

	foreach(lc, keys)
	{
		const Key *key = lfirst(lc);
		Key *value = palloc(sizeof(Key));

		*value = (Key){key->values + column, key->isnull + column};
		all = lappend(all, value);
	}
	if (all != NIL)
		qsort_arg(all->elements, list_length(all), sizeof(ListCell), compare_cells, desc);
	foreach(lc, all)
	{
		if (distinct == NIL || compare_cells(list_last_cell(distinct), lc, desc) != 0)
			distinct = lappend(distinct, lfirst(lc));
	}
	return distinct;
}

/* Returns false if any key may have changed. */
static bool
select_changed_keys(const Step *step, Selection *selection)
{
	const Definition *definition = step->definition;
	const Stream *upstream = step->input->upstream;
	int64 combinations = 1;
	int shared = 0;
	List *keys;

	if (step->stream->nsources > 1 || step->shape->kind->fills ||
		definition_has_lookups(definition))
		return false;
	selection->above = definition_load(upstream);
	while (shared < step->engine->keys->count &&
		   (selection->places[shared] = place_upstream(step, selection->above, shared)) >= 0)
		shared++;
	if (shared == 0 ||
		!changed_keys_read(upstream, step->progress->upstream_version, step->snapshot,
						   key_desc_create(step->engine->input, ENGINE_FIRST_KEY, shared),
						   selection->places, &keys))
		return false;

	for (selection->width = 0; selection->width < shared; selection->width++)
	{
		List *values = values_in(step, keys, selection->width);

		combinations *= list_length(values);
		if (combinations > MAX_CHANGED_KEYS)
			break;
		selection->values[selection->width] = values;
	}
	return true;
}

/* SQL for the unsealed rows of those keys, in the result of either stream. */
static char *
unsealed_rows_of(const Step *step, const Selection *selection, const Stream *stream,
				 const Definition *definition)
{
	bool is_own = stream == step->stream;
	bool has_first = is_own;
	char *sql;

	/* Without a value for its first column, the index on the keys is of no use. */
	for (int i = 0; i < selection->width; i++)
		has_first |= selection->places[i] == 0;
	sql = has_first ? result_unsealed_condition_by_key(stream, definition)
					: result_unsealed_condition(stream, definition);

	for (int i = 0; i < selection->width; i++)
	{
		NullableDatum *values = palloc(list_length(selection->values[i]) * sizeof(NullableDatum));
		ListCell *lc;

		foreach(lc, selection->values[i])
		{
			const Key *value = lfirst(lc);

			values[foreach_current_index(lc)] = (NullableDatum){value->values[0], value->isnull[0]};
		}
		sql = psprintf(
			"%s AND %s", sql,
			sql_has_one_of(sql_column_name(definition->columns,
										   list_nth_int(definition->key_columns,
														is_own ? i : selection->places[i])),
						   step->engine->keys->columns[i].type, values,
						   list_length(selection->values[i])));
	}
	return sql;
}

/* Marks the slices of the selected keys that begin with the first "count" values of a key. */
static void
mark_slices(Step *step, const Selection *selection, Key key, int count)
{
	ListCell *lc;

	if (count == selection->width)
	{
		state_visit_keys(step->stream, key, count, step->snapshot, step_add_marker, step);
		return;
	}
	foreach(lc, selection->values[count])
	{
		const Key *value = lfirst(lc);

		key.values[count] = value->values[0];
		key.isnull[count] = value->isnull[0];
		mark_slices(step, selection, key, count + 1);
	}
}

static void
write_selected_keys(Step *step, const Selection *selection)
{
	const Stream *upstream = step->input->upstream;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (selection->values[0] == NIL)
		return;
	input_read_unsealed_where(step, unsealed_rows_of(step, selection, upstream, selection->above));
	mark_slices(step, selection, (Key){values, isnull}, 0);
	emit_windows_among(step, unsealed_rows_of(step, selection, step->stream, step->definition));
}

void
provisional_follow_upstream(Execution *execution)
{
	Stream *stream = execution->stream;
	Selection selection;
	Step *step;

	if (!execution->active && catalog_read(stream->parts[PART_SOURCE], NULL)->progress.version ==
								  stream->progress.upstream_version)
		return;

	/* The step's queries must find the marks as they now are. */
	catalog_write_progress(stream);
	step = step_begin(execution, (StepPolicy){.read_only = true}, NULL);

	/* Upstream may have sealed more since our last step. */
	if (input_read_inbox(step) == 0 && !execution->active && select_changed_keys(step, &selection))
		write_selected_keys(step, &selection);
	else
	{
		input_read_unsealed(step);
		state_visit_all(stream, step->snapshot, step_add_marker, step);
		emit_windows(step);
	}
	stream->progress.upstream_version = step->input->upstream->progress.version;
	step_end(step);
	execution->active = true;
}
