/*
 * engine.c
 *		Sets the engine up for one windowed GROUP BY, and turns its cells into bytes and back.
 *
 * A packed cell is a stored format: a CellHeader, then the state values, then the accumulators. A
 * spent cell, or a marker, ends after the header.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/typcache.h"

#include "engine/engine.h"

typedef struct CellHeader
{
	int64 first;
	int64 last;
	int64 rows;
	int64 note;
	SlicePos reach;
	uint32 states_length;
	uint16 spent;
	uint16 bundle;
} CellHeader;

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
	ListCell *cell;

	engine->window = window;
	engine->input = input;
	engine->keys = key_desc_create(input, ENGINE_FIRST_KEY, nkeys);
	engine->nstates = nstates;
	engine->states = palloc(nstates * sizeof(StateColumn));
	for (int i = 0; i < nstates; i++)
		prepare_state(TupleDescAttr(input, ENGINE_FIRST_KEY + nkeys + i), portable,
					  &engine->states[i]);

	engine->is_kept = palloc(list_length(aggregates) * sizeof(bool));
	foreach(cell, aggregates)
	{
		bool is_kept = !accum_can_combine(lfirst(cell));

		engine->is_kept[engine->naggregates++] = is_kept;
		if (is_kept)
			kept = lappend(kept, lfirst(cell));
		else
			combined = lappend(combined, lfirst(cell));
	}
	engine->ncombined = list_length(combined);
	engine->accums = accum_set_create(combined, portable);
	if (kept != NIL)
		engine->kept = kept_set_create(kept, input, portable);
	return engine;
}

int
engine_output_width(const Engine *engine)
{
	return ENGINE_FIRST_KEY + engine->keys->count + engine->nstates + engine->naggregates;
}

/* Words that change if this engine could misread what another packed for the same query. */
char *
engine_describe(const Engine *engine)
{
	StringInfoData out;

	initStringInfo(&out);
	for (int i = 0; i < engine->naggregates; i++)
		appendStringInfoChar(&out, engine->is_kept[i] ? 'k' : 'c');
	accum_describe(engine->accums, &out);
	return out.data;
}

static void
run_merge(void *argument)
{
	MergeJob *job = argument;

	accum_merge(job->set, job->target, job->later);
}

/* As accum_merge. If the engine has a guard, a data error only spoils the target. */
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

/* All of a cell but its position and its kept rows. */
void
cell_pack(Engine *engine, const Cell *cell, StringInfo out)
{
	const Slice *slice = &cell->slice;
	CellHeader header = {slice->first, slice->last, slice->rows, slice->note,
						 cell->reach,  0,			1,			 slice->bundle};

	if (!slice->spent && slice->rows > 0)
	{
		header.states_length = cell->states_length;
		header.spent = 0;
	}
	bytes_write(out, &header, sizeof(header));
	if (header.states_length > 0)
		bytes_write(out, cell->states, cell->states_length);
	if (!header.spent)
		accum_pack(engine->accums, cell->accums, out);
}

static void
read_header(SlicePos pos, ByteReader *in, CellHeader *header, Slice *slice)
{
	bytes_read(in, header, sizeof(CellHeader));
	*slice = (Slice){.pos = pos,
					 .first = header->first,
					 .last = header->last,
					 .rows = header->rows,
					 .note = header->note,
					 .spent = header->spent != 0,
					 .bundle = header->bundle != 0};
}

/* Reads only what kinds see of a packed cell, which is cheap. */
void
cell_unpack_slice(SlicePos pos, ByteReader in, Slice *slice)
{
	CellHeader header;

	read_header(pos, &in, &header, slice);
}

Cell *
cell_unpack(Engine *engine, SlicePos pos, ByteReader *in)
{
	Cell *cell = palloc0(sizeof(Cell));
	CellHeader header;

	read_header(pos, in, &header, &cell->slice);
	cell->reach = header.reach;
	cell->states_length = header.states_length;
	if (header.states_length > 0)
	{
		const char *states = bytes_take(in, header.states_length);

		cell->states = memcpy(palloc(header.states_length), states, header.states_length);
	}
	if (!header.spent)
		cell->accums = accum_unpack(engine->accums, in);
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
	if (cell->states != NULL)
		pfree(cell->states);
	pfree(cell);
}
