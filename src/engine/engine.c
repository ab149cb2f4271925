/*
 * engine.c
 *		Sets the engine up for one windowed GROUP BY, and turns its cells into bytes and back.
 *
 * A packed cell is a stored format: a byte of CellFlags, the fields that those call for, the state
 * values, the accumulators, and any traces. A spent cell, or a marker, has only the flags and the fields.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "engine/engine.h"

/* Many cells are one row at one instant, and need few of their fields. */
typedef enum CellFlags
{
	CELL_FIRST = 1 << 0,  /* 8 bytes; otherwise it is the major position */
	CELL_LAST = 1 << 1,	  /* 8 bytes; otherwise it is the same as the first */
	CELL_ROWS = 1 << 2,	  /* 8 bytes; otherwise 1 */
	CELL_NOTE = 1 << 3,	  /* 8 bytes; otherwise 0 */
	CELL_REACH = 1 << 4,  /* 16 bytes; otherwise it is the position */
	CELL_STATES = 1 << 5, /* 4 bytes: the length of the state values */
	CELL_SPENT = 1 << 6,
	CELL_BUNDLE = 1 << 7
} CellFlags;

typedef struct MergeJob
{
	AccumSet *set;
	Accums *target;
	const Accums *later;
} MergeJob;

static void
prepare_state(Form_pg_attribute column, bool portable, StateColumn *state)
{
	TypeCacheEntry *type = lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR_FINFO);

	if (!OidIsValid(type->eq_opr_finfo.fn_oid))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a state of type %s cannot be compared", format_type_be(column->atttypid)),
				errhint("Cast it to a type that has an equality operator, such as text or jsonb."));
	state->codec = codec_create(column->atttypid, portable);
	state->equal = &type->eq_opr_finfo;
	state->collation = column->attcollation;
}

static bool
note_arguments(Node *node, Bitmapset **columns)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, note_arguments, columns);
	*columns = bms_add_member(*columns, ((Var *) node)->varattno - 1);
	return false;
}

/*
 * The aggregates are lowered: their arguments and filters are constants, or Vars that number the
 * input's columns. With "portable", packed cells and chunks can be stored.
 */
Engine *
engine_create(WindowShape *window, TupleDesc input, int nkeys, int nstates, List *aggregates,
			  bool portable)
{
	Engine *engine = palloc0(sizeof(Engine));
	List *combined = NIL;
	List *kept = NIL;
	List *lines = NIL;
	ListCell *lc;

	engine->window = window;
	engine->input = input;
	engine->keys = key_desc_create(input, ENGINE_FIRST_KEY, nkeys);
	engine->nstates = nstates;
	engine->states = palloc(nstates * sizeof(StateColumn));
	for (int i = 0; i < nstates; i++)
		prepare_state(TupleDescAttr(input, ENGINE_FIRST_KEY + nkeys + i), portable,
					  &engine->states[i]);

	engine->homes = palloc(list_length(aggregates) * sizeof(AggregateHome));
	foreach(lc, aggregates)
	{
		AggregateHome home = accum_can_combine(lfirst(lc))	 ? HOME_ACCUMS
							 : line_is_aggregate(lfirst(lc)) ? HOME_LINES
															 : HOME_KEPT;

		accum_check_rights(lfirst(lc));
		(void) note_arguments(lfirst(lc), &engine->arguments);
		engine->homes[engine->naggregates++] = home;
		if (home == HOME_KEPT)
			kept = lappend(kept, lfirst(lc));
		else if (home == HOME_LINES)
			lines = lappend(lines, lfirst(lc));
		else
			combined = lappend(combined, lfirst(lc));
	}
	engine->ncombined = list_length(combined);
	engine->accums = accum_set_create(combined, portable);
	if (kept != NIL)
		engine->kept = kept_set_create(kept, input, portable);
	if (lines != NIL)
		engine->lines = line_set_create(lines, window->time_type, portable);
	return engine;
}

/* Replaces what "out" holds with an input row's state values. */
void
engine_encode_states(const Engine *engine, const Datum *values, const bool *isnull, StringInfo out)
{
	int first = ENGINE_FIRST_KEY + engine->keys->count;

	out->len = 0;
	for (int i = 0; i < engine->nstates; i++)
		codec_encode_nullable(engine->states[i].codec, values[first + i], isnull[first + i], out);
}

int
engine_output_width(const Engine *engine)
{
	return ENGINE_FIRST_KEY + engine->keys->count + engine->nstates + engine->naggregates;
}

/*
 * Describes the format of packed cells. A stream stores this, and computes its state again if the
 * description has changed, as it may with a new version of PostgreSQL or of an aggregate.
 */
char *
engine_describe(const Engine *engine)
{
	static const char letters[] = {[HOME_ACCUMS] = 'c', [HOME_KEPT] = 'k', [HOME_LINES] = 'l'};
	StringInfoData out;

	initStringInfo(&out);
	for (int i = 0; i < engine->naggregates; i++)
		appendStringInfoChar(&out, letters[engine->homes[i]]);
	accum_describe(engine->accums, &out);
	return out.data;
}

static void
run_merge(void *argument)
{
	MergeJob *job = argument;

	accum_merge(job->set, job->target, job->later);
}

/* As accum_merge. With a guard, a data error is recorded in the target instead of being raised. */
void
engine_merge(const Engine *engine, Accums *target, const Accums *later)
{
	MergeJob job = {engine->accums, target, later};

	if (engine->guard == NULL)
		run_merge(&job);
	else
	{
		char *error = engine->guard(run_merge, &job);

		if (error != NULL)
			target->error = error;
	}
}

static inline uint8
write_field(StringInfo out, CellFlags flag, bool is_needed, const void *field, size_t size)
{
	if (!is_needed)
		return 0;
	bytes_write(out, field, size);
	return flag;
}

/* All of a cell but its position and its kept rows. */
void
cell_pack(Engine *engine, const Cell *cell, StringInfo out)
{
	const Slice *slice = &cell->slice;
	bool spent = slice->spent || cell->accums == NULL;
	uint8 flags = (spent ? CELL_SPENT : 0) | (slice->bundle ? CELL_BUNDLE : 0);
	int start = out->len;

	bytes_write(out, &flags, 1);
	flags |= write_field(out, CELL_FIRST, slice->first != slice->pos.major, &slice->first,
						 sizeof(int64));
	flags |= write_field(out, CELL_LAST, slice->last != slice->first, &slice->last, sizeof(int64));
	flags |= write_field(out, CELL_ROWS, slice->rows != 1, &slice->rows, sizeof(int64));
	flags |= write_field(out, CELL_NOTE, slice->note != 0, &slice->note, sizeof(int64));
	flags |= write_field(out, CELL_REACH, slice_pos_compare(&cell->reach, &slice->pos) != 0,
						 &cell->reach, sizeof(SlicePos));
	flags |= write_field(out, CELL_STATES, !spent && cell->states_length > 0, &cell->states_length,
						 sizeof(uint32));
	out->data[start] = (char) flags;

	if (flags & CELL_STATES)
		bytes_write(out, cell->states, cell->states_length);
	if (!spent)
		accum_pack(engine->accums, cell->accums, out);
	if (!spent && engine->lines != NULL)
		traces_pack(engine->lines, cell->traces, out);
}

static inline int64
read_number(ByteReader *in, bool is_there, int64 number)
{
	if (is_there)
		bytes_read(in, &number, sizeof(number));
	return number;
}

/* Returns the flags. */
static uint8
read_outline(SlicePos pos, ByteReader *in, Cell *cell)
{
	Slice *slice = &cell->slice;
	uint8 flags = (uint8) *bytes_take(in, 1);

	*slice = (Slice){.pos = pos, .spent = flags & CELL_SPENT, .bundle = flags & CELL_BUNDLE};
	slice->first = read_number(in, flags & CELL_FIRST, pos.major);
	slice->last = read_number(in, flags & CELL_LAST, slice->first);
	slice->rows = read_number(in, flags & CELL_ROWS, 1);
	slice->note = read_number(in, flags & CELL_NOTE, 0);
	cell->reach = pos;
	if (flags & CELL_REACH)
		bytes_read(in, &cell->reach, sizeof(SlicePos));
	return flags;
}

/* Reads only a packed cell's slice and its reach, which is cheap, and needs no engine. */
void
cell_unpack_outline(SlicePos pos, ByteReader in, Cell *cell)
{
	(void) read_outline(pos, &in, cell);
}

/* Finds a packed cell's state values. */
ByteReader
cell_unpack_states(ByteReader in)
{
	Cell cell;
	uint32 length = 0;
	const char *states;

	if (read_outline((SlicePos){0}, &in, &cell) & CELL_STATES)
		bytes_read(&in, &length, sizeof(length));
	states = bytes_take(&in, length);
	return (ByteReader){states, states + length};
}

Cell *
cell_unpack(Engine *engine, SlicePos pos, ByteReader *in)
{
	Cell *cell = palloc0(sizeof(Cell));
	uint8 flags = read_outline(pos, in, cell);

	if (flags & CELL_STATES)
	{
		const char *states;

		bytes_read(in, &cell->states_length, sizeof(uint32));
		states = bytes_take(in, cell->states_length);
		cell->states = memcpy(palloc(cell->states_length), states, cell->states_length);
	}
	if (!cell->slice.spent)
		cell->accums = accum_unpack(engine->accums, in);
	if (!cell->slice.spent && engine->lines != NULL)
		cell->traces = traces_unpack(engine->lines, in);
	return cell;
}

void
cell_free(Engine *engine, Cell *cell)
{
	ListCell *tail;

	foreach(tail, cell->tails)
		cell_free(engine, lfirst(tail));
	if (cell->tails != NIL)
		list_free(cell->tails);
	accum_free(engine->accums, cell->accums);
	accum_free(engine->accums, cell->suffix);
	if (cell->traces != NULL)
		traces_free(engine->lines, cell->traces);
	if (cell->states != NULL)
		pfree(cell->states);
	pfree(cell);
}
