/*
 * sweep.c
 *		The aggregates that count a timeline's children: sweep() and cover().
 *
 * Each child's range becomes two changes of the counts. The final function sorts a timeline's
 * changes and adds them up; those of one instant apply together. Input may come in any order. A
 * weight becomes two more changes for each of its places (see weights.c), so all have one size.
 *
 * A hash aggregation has every timeline open at once, and cannot evict one that grows. So the
 * timelines of an aggregate share one allowance of memory and one temporary file: once the
 * allowance is used, a timeline whose buffer is full appends it to the file instead of enlarging
 * it. That spares the spans a sort by key, which would cost more than all the rest.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "sweep/steps.h"

/* A buffer starts small, for the many short timelines, and may always grow to be worth a write. */
#define FIRST_CAPACITY 8
#define GRANTED_CAPACITY 128

/* The place of a change to the counts, and not to the weights. */
#define COUNTS_PLACE PG_INT16_MAX

/* What a change applies to. */
#define IN_ACTIVE 1
#define IN_TOTAL 2

typedef struct Change
{
	int64 time;
	int32 amount;
	int16 place;
	int16 sums;
} Change;

/* Where some changes are in the file. Each chunk there begins with the timeline's previous one. */
typedef struct Chunk
{
	int64 count; /* 0 if there is no such chunk */
	int64 segment;
	off_t offset;
} Chunk;

/* What the timelines of one aggregate share. It ends with them, when their context is reset. */
typedef struct SweepPool
{
	MemoryContext context;
	FmgrInfo *owner;
	Oid weight_type; /* InvalidOid if the aggregate takes no weights */
	Size used;
	BufFile *file;
	Chunk end; /* where the next chunk goes */
} SweepPool;

typedef struct RollupScan
{
	SweepPool *pool;
	Change *buffer;
	int count;
	int capacity;
	int64 spilled;
	Chunk last;
} RollupScan;

/* Adds up changes that come in the order of time. */
typedef struct Tally
{
	StepsWriter *writer;
	int64 time;
	int64 active;
	int64 total;
	int64 written_active;
	int64 written_total;
	bool has_weights;
	Weights weights;
	Weights written_weights;
} Tally;

#define ST_SORT sort_changes
#define ST_ELEMENT_TYPE Change
#define ST_COMPARE(a, b) (((a)->time > (b)->time) - ((a)->time < (b)->time))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

PG_FUNCTION_INFO_V1(windowing_sweep_range);
PG_FUNCTION_INFO_V1(windowing_sweep_multirange);
PG_FUNCTION_INFO_V1(windowing_sweep_final);
PG_FUNCTION_INFO_V1(windowing_cover_final);

/* Half of the memory is for the buffers, and half for sorting one timeline. */
static Size
allowance(void)
{
	return Min((Size) work_mem * 1024, MaxAllocSize) / 2;
}

static void
close_pool(Datum argument)
{
	SweepPool *pool = (SweepPool *) DatumGetPointer(argument);

	if (pool->file != NULL)
		BufFileClose(pool->file);
	if (pool->owner->fn_extra == pool)
		pool->owner->fn_extra = NULL;
}

/* The state of the timeline that a transition function was called for. */
static RollupScan *
current_sweep(FunctionCallInfo fcinfo)
{
	SweepPool *pool = fcinfo->flinfo->fn_extra;
	MemoryContext context;
	RollupScan *sweep;

	if (!PG_ARGISNULL(0))
		return (RollupScan *) PG_GETARG_POINTER(0);

	if (AggCheckCallContext(fcinfo, &context) != AGG_CONTEXT_AGGREGATE)
		elog(ERROR, "sweep called outside an aggregate");
	if (pool == NULL || pool->context != context)
	{
		Oid type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 1));

		(void) steps_time_type(type_is_multirange(type) ? get_multirange_range(type) : type);
		pool = MemoryContextAllocZero(context, sizeof(SweepPool));
		pool->context = context;
		pool->owner = fcinfo->flinfo;
		pool->owner->fn_extra = pool;
		if (PG_NARGS() > 3)
			pool->weight_type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 3));
		AggRegisterCallback(fcinfo, close_pool, PointerGetDatum(pool));
	}

	sweep = MemoryContextAllocZero(context, sizeof(RollupScan));
	sweep->pool = pool;
	sweep->capacity = FIRST_CAPACITY;
	sweep->buffer = MemoryContextAlloc(context, FIRST_CAPACITY * sizeof(Change));
	pool->used += FIRST_CAPACITY * sizeof(Change);
	return sweep;
}

static void
seek_chunk(BufFile *file, const Chunk *chunk)
{
	if (BufFileSeek(file, (int) chunk->segment, chunk->offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek in the temporary file of a sweep"));
}

static void
spill_buffer(RollupScan *sweep)
{
	SweepPool *pool = sweep->pool;
	MemoryContext previous = MemoryContextSwitchTo(pool->context);
	int segment;

	if (pool->file == NULL)
		pool->file = BufFileCreateTemp(false);
	seek_chunk(pool->file, &pool->end);
	BufFileWrite(pool->file, &sweep->last, sizeof(Chunk));
	BufFileWrite(pool->file, sweep->buffer, sweep->count * sizeof(Change));
	MemoryContextSwitchTo(previous);

	sweep->last = pool->end;
	sweep->last.count = sweep->count;
	sweep->spilled += sweep->count;
	sweep->count = 0;

	BufFileTell(pool->file, &segment, &pool->end.offset);
	pool->end.segment = segment;
}

/* Reads a chunk's changes, and leaves *chunk at the one before it. */
static void
read_chunk(BufFile *file, Chunk *chunk, Change *changes)
{
	Size size = chunk->count * sizeof(Change);

	CHECK_FOR_INTERRUPTS();
	seek_chunk(file, chunk);
	BufFileReadExact(file, chunk, sizeof(Chunk));
	BufFileReadExact(file, changes, size);
}

static void
make_room(RollupScan *sweep)
{
	Size size = sweep->capacity * sizeof(Change);

	if (sweep->capacity >= GRANTED_CAPACITY && sweep->pool->used + size > allowance())
		spill_buffer(sweep);
	else
	{
		sweep->buffer = repalloc(sweep->buffer, 2 * size);
		sweep->capacity *= 2;
		sweep->pool->used += size;
	}
}

static inline void
add_changes(RollupScan *sweep, int64 start, int64 end, int32 amount, int place, int sums)
{
	if (sweep->count + 2 > sweep->capacity)
		make_room(sweep);
	sweep->buffer[sweep->count++] = (Change){start, amount, (int16) place, (int16) sums};
	if (end != TIME_MAX)
		sweep->buffer[sweep->count++] = (Change){end, -amount, (int16) place, (int16) sums};
}

/* Adds a total weight for a period. What does not fit a change is carried to the next place. */
static void
add_weight(RollupScan *sweep, int64 start, int64 end, const Weights *weight, int sums)
{
	for (int i = 0; i < weight->count && start < end; i++)
	{
		int place = (int) weight->parts[i].place;
		int64 rest = weight->parts[i].total;

		if (place < WEIGHT_LEAST_PLACE)
			rest = rest != 0;
		for (; rest != 0; rest /= WEIGHT_BASE)
			add_changes(sweep, start, end, (int32) (rest % WEIGHT_BASE), place++, sums);
	}
}

/*
 * A range that was clipped to a caller's may have any kind of bounds. It is widened to the form
 * [start, end), and the view clips the result again.
 */
static inline int64
end_of(const TimeRange *range)
{
	return range->flags & RANGE_UB_INC ? time_add(range->end, 1) : range->end;
}

/*
 * One span of a child: sweep(during, active), with or without a weight, and cover(during). A child
 * is absent if "active" is NULL. After the weight may come a number of children that share it.
 */
Datum
windowing_sweep_range(PG_FUNCTION_ARGS)
{
	RollupScan *sweep = current_sweep(fcinfo);
	bool has_state = PG_NARGS() > 2;
	int64 members = PG_NARGS() <= 4 ? 1 : PG_ARGISNULL(4) ? 0 : PG_GETARG_INT64(4);
	TimeRange range;
	int sums;

	if (members < 1 || members > PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("members must be between 1 and %d", PG_INT32_MAX),
				errhint("Give the number of children that the row stands for."));
	if (PG_ARGISNULL(1) || (has_state && PG_ARGISNULL(2)) ||
		!time_range_read(PG_GETARG_DATUM(1), &range))
		PG_RETURN_POINTER(sweep);

	sums = IN_TOTAL | (has_state && PG_GETARG_BOOL(2) ? IN_ACTIVE : 0);
	add_changes(sweep, range.start, end_of(&range), (int32) members, COUNTS_PLACE, sums);
	if (PG_NARGS() > 3 && !PG_ARGISNULL(3))
	{
		Weights weight = {0};

		weights_add_value(&weight, PG_GETARG_DATUM(3), sweep->pool->weight_type);
		add_weight(sweep, range.start, end_of(&range), &weight, sums);
	}
	PG_RETURN_POINTER(sweep);
}

/* The total weight in a child's own steps, read one change at a time. */
typedef struct ChildWeight
{
	StepsCursor cursor;
	Weights now;
	int64 until; /* when it becomes "next" */
	Weights next;
	StepCounts counts;
} ChildWeight;

static void
advance_weight(ChildWeight *child)
{
	const Weights *read = &child->counts.weights;

	weights_copy(&child->now, &child->next);
	child->until = TIME_MAX;
	while (child->until == TIME_MAX && steps_next(&child->cursor))
	{
		steps_read_counts(&child->cursor, child->cursor.reader.number, &child->counts);
		child->next.count = 0;
		for (int i = 0; i < read->count; i++)
			weights_add(&child->next, read->parts[i].place, 0, read->parts[i].total);
		if (!weights_equal(&child->now, &child->next))
			child->until = child->cursor.reader.time;
	}
}

/* Counts a child during each range. If it has steps, it weighs their total weight. */
static void
add_multirange(RollupScan *sweep, Datum value, bytea *steps, int sums)
{
	Datum ranges = PointerGetDatum(PG_DETOAST_DATUM(value));
	ChildWeight child = {.until = TIME_MAX};
	TimeRange range;

	if (steps != NULL)
	{
		child.cursor = steps_open(steps);
		advance_weight(&child);
	}
	for (uint32 i = 0; steps_range_at(ranges, i, &range); i++)
	{
		int64 start = range.start;
		int64 end = end_of(&range);

		add_changes(sweep, start, end, 1, COUNTS_PLACE, sums);
		for (; child.until < end; advance_weight(&child))
		{
			add_weight(sweep, start, child.until, &child.now, sums);
			start = Max(start, child.until);
		}
		add_weight(sweep, start, end, &child.now, sums);
	}
}

/*
 * A whole child: sweep(present, active), where active lies within present, with or without the
 * child's own steps, and cover(present).
 */
Datum
windowing_sweep_multirange(PG_FUNCTION_ARGS)
{
	RollupScan *sweep = current_sweep(fcinfo);
	bytea *steps = PG_NARGS() > 3 && !PG_ARGISNULL(3) ? PG_GETARG_BYTEA_PP(3) : NULL;

	if (!PG_ARGISNULL(1))
		add_multirange(sweep, PG_GETARG_DATUM(1), steps, IN_TOTAL);
	if (PG_NARGS() > 2 && !PG_ARGISNULL(2))
		add_multirange(sweep, PG_GETARG_DATUM(2), steps, IN_ACTIVE);
	PG_RETURN_POINTER(sweep);
}

static inline void
tally_flush(Tally *tally)
{
	if (tally->active == tally->written_active && tally->total == tally->written_total &&
		(!tally->has_weights || weights_equal(&tally->weights, &tally->written_weights)))
		return;
	steps_add(tally->writer, tally->time, tally->active, tally->total,
			  tally->has_weights ? &tally->weights : NULL);
	tally->written_active = tally->active;
	tally->written_total = tally->total;
	if (tally->has_weights)
		weights_copy(&tally->written_weights, &tally->weights);
}

static inline void
tally_add(Tally *tally, Change change)
{
	int64 active = change.sums & IN_ACTIVE ? change.amount : 0;
	int64 total = change.sums & IN_TOTAL ? change.amount : 0;

	CHECK_FOR_INTERRUPTS();
	if (change.time != tally->time)
		tally_flush(tally);
	tally->time = change.time;
	if (change.place == COUNTS_PLACE)
	{
		tally->active += active;
		tally->total += total;
	}
	else
		weights_add(&tally->weights, change.place, active, total);
}

static void
tally_in_memory(const RollupScan *sweep, Tally *tally)
{
	Size count = sweep->count;
	Change *changes = palloc((count + sweep->spilled) * sizeof(Change));

	memcpy(changes, sweep->buffer, count * sizeof(Change));
	for (Chunk chunk = sweep->last; chunk.count > 0;)
	{
		Change *place = changes + count;

		count += chunk.count;
		read_chunk(sweep->pool->file, &chunk, place);
	}

	sort_changes(changes, count);
	for (Size i = 0; i < count; i++)
		tally_add(tally, changes[i]);
	pfree(changes);
}

static void
put_changes(Tuplesortstate *sort, TupleTableSlot *slot, const Change *changes, int64 count)
{
	for (int64 i = 0; i < count; i++)
	{
		ExecClearTuple(slot);
		slot->tts_values[0] = Int64GetDatum(changes[i].time);
		slot->tts_values[1] = Int32GetDatum(changes[i].amount);
		slot->tts_values[2] = Int16GetDatum(changes[i].place);
		slot->tts_values[3] = Int16GetDatum(changes[i].sums);
		memset(slot->tts_isnull, false, 4 * sizeof(bool));
		tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
	}
}

static void
tally_on_disk(const RollupScan *sweep, Tally *tally)
{
	TupleDesc columns = CreateTemplateTupleDesc(4);
	Change *changes = palloc(sweep->capacity * sizeof(Change));
	AttrNumber by = 1;
	Oid less = Int8LessOperator;
	Oid collation = InvalidOid;
	bool nulls_first = false;
	Tuplesortstate *sort;
	TupleTableSlot *slot;

	TupleDescInitEntry(columns, 1, "time", INT8OID, -1, 0);
	TupleDescInitEntry(columns, 2, "amount", INT4OID, -1, 0);
	TupleDescInitEntry(columns, 3, "place", INT2OID, -1, 0);
	TupleDescInitEntry(columns, 4, "sums", INT2OID, -1, 0);
	slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	sort = tuplesort_begin_heap(columns, 1, &by, &less, &collation, &nulls_first, work_mem, NULL,
								TUPLESORT_NONE);

	put_changes(sort, slot, sweep->buffer, sweep->count);
	for (Chunk chunk = sweep->last; chunk.count > 0;)
	{
		int64 count = chunk.count;

		read_chunk(sweep->pool->file, &chunk, changes);
		put_changes(sort, slot, changes, count);
	}
	pfree(changes);

	tuplesort_performsort(sort);
	while (tuplesort_gettupleslot(sort, true, false, slot, NULL))
	{
		slot_getallattrs(slot);
		tally_add(tally,
				  (Change){DatumGetInt64(slot->tts_values[0]), DatumGetInt32(slot->tts_values[1]),
						   DatumGetInt16(slot->tts_values[2]), DatumGetInt16(slot->tts_values[3])});
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplesort_end(sort);
}

/* Leaves the state as it is: a hash aggregation that is rescanned finishes it again. */
static bytea *
finish_sweep(const RollupScan *sweep)
{
	int64 count = sweep->count + sweep->spilled;
	Tally tally = {.writer = steps_begin(count),
				   .has_weights = OidIsValid(sweep->pool->weight_type)};

	if (count * sizeof(Change) <= allowance())
		tally_in_memory(sweep, &tally);
	else
		tally_on_disk(sweep, &tally);
	tally_flush(&tally);
	return steps_finish(tally.writer);
}

Datum
windowing_sweep_final(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(finish_sweep((RollupScan *) PG_GETARG_POINTER(0)));
}

/* The union of the ranges, as range_agg() gives it, but in bounded memory and much sooner. */
Datum
windowing_cover_final(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	return steps_periods(finish_sweep((RollupScan *) PG_GETARG_POINTER(0)),
						 get_fn_expr_rettype(fcinfo->flinfo));
}
