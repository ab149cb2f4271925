/*
 * pages.c
 *		Once a sequential scan has given a row, takes the rest of that row's page from it, by column.
 *
 * The scan stays in charge. It reads each page, decides which of its tuples our snapshot sees, and
 * tells serializable transactions, all before it gives the page's first row. We go through the rest
 * of its list of visible tuples, with its own conditions, among which are those of row security. Then
 * we move it on past them, and count them where it would have.
 *
 * What is saved is the executor's work for each row, and the decoding of columns that are not wanted.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat.h"
#include "query/pages.h"
#include "query/swap.h"

#define PAGE_ROWS MaxHeapTuplesPerPage

/* A batch ends early once its computed values take this much. */
#define MAX_COMPUTED_SIZE ((Size) 64 * 1024)

/* How many nodes may stand between the scan and ours. */
#define MAX_DEPTH 8

/* Where the scan has one of the engine's input columns. */
typedef struct ColumnSource
{
	int target;		  /* its place in the scan's target list */
	AttrNumber field; /* the table's column that it is, or InvalidAttrNumber */
	bool has_null;	  /* in the current batch */
	Datum *values;
	bool *isnull;
} ColumnSource;

struct PageReader
{
	PlanState *input;
	const Engine *engine;
	bool time_in_range;
	int width;

	/* The nodes from our input down to the one that gave the last row */
	PlanState *route[MAX_DEPTH];
	int depth;
	ScanState *scan;	   /* that one, or NULL if we cannot read its pages */
	bool computes;		   /* its target list must be evaluated */
	AttrNumber last_field; /* or else, the last of the table's columns that is wanted */
	ColumnSource *sources;

	InputBatch batch;
	InputColumn *columns;
	MemoryContext computed;
	HeapTupleData tuple;

	/* For each row of the batch */
	OffsetNumber items[PAGE_ROWS];
	const char *cursors[PAGE_ROWS]; /* at its next field, or NULL if it is left to the slot */
	int64 times[PAGE_ROWS];
	uint8 uses[PAGE_ROWS];
};

/* It lives in the current memory context. */
PageReader *
page_reader_create(PlanState *input, const Engine *engine, bool time_in_range)
{
	PageReader *reader = palloc0(sizeof(PageReader));

	reader->input = input;
	reader->engine = engine;
	reader->time_in_range = time_in_range;
	reader->width = engine->input->natts;
	reader->sources = palloc0(reader->width * sizeof(ColumnSource));
	reader->columns = palloc(reader->width * sizeof(InputColumn));
	reader->computed =
		AllocSetContextCreate(CurrentMemoryContext, "windowing page", ALLOCSET_DEFAULT_SIZES);
	return reader;
}

/* The child whose row a node has just passed on, or NULL if it is not one that only does that. */
static inline PlanState *
row_giver(PlanState *node)
{
	if (IsA(node, AppendState))
	{
		AppendState *append = (AppendState *) node;

		return append->as_nasyncplans == 0 && append->as_whichplan >= 0
				   ? append->appendplans[append->as_whichplan]
				   : NULL;
	}
	return IsA(node, ResultState) && node->qual == NULL ? outerPlanState(node) : NULL;
}

/* Returns true if the last row has come by another route than the one before. */
static inline bool
trace_route(PageReader *reader)
{
	PlanState *node = reader->input;
	bool is_new = false;

	for (reader->depth = 0; node != NULL && reader->depth < MAX_DEPTH; node = row_giver(node))
	{
		is_new |= reader->route[reader->depth] != node;
		reader->route[reader->depth++] = node;
	}
	return is_new;
}

static AttrNumber
field_of(const Expr *expression)
{
	return expression != NULL && IsA(expression, Var) && ((const Var *) expression)->varattno > 0
			   ? ((const Var *) expression)->varattno
			   : InvalidAttrNumber;
}

static Expr *
target_of(const PlanState *node, int place)
{
	return list_nth_node(TargetEntry, node->plan->targetlist, place)->expr;
}

/* Follows the input's columns down the route. Returns false if one is computed on the way. */
static bool
find_targets(PageReader *reader)
{
	for (int i = 0; i < reader->width; i++)
	{
		int place = i;

		for (int level = 0; level < reader->depth - 1 && place >= 0; level++)
		{
			if (IsA(reader->route[level], ResultState))
				place = field_of(target_of(reader->route[level], place)) - 1;
		}
		if (place < 0)
			return false;
		reader->sources[i].target = place;
	}
	return true;
}

/* The time among the arguments of the window function, or of its stand-in. */
static Expr *
time_of_window(const PageReader *reader, Expr *item)
{
	const WindowKind *kind = reader->engine->window->kind;
	WindowCall call;

	if (swap_read_stand_in(item, &call))
		return call.time;
	if (IsA(item, FuncExpr) && window_kind_of(((FuncExpr *) item)->funcid) == kind)
		return list_nth(((FuncExpr *) item)->args, kind->time_argument);
	return NULL;
}

/* Below an Append, the scan would make a range of each row's time, only for us to take it apart. */
static void
find_fields(PageReader *reader)
{
	PlanState *scan = &reader->scan->ps;
	ColumnSource *time = &reader->sources[0];
	Expr *first = target_of(scan, time->target);
	ListCell *lc;

	for (int i = 0; i < reader->width; i++)
		reader->sources[i].field = field_of(target_of(scan, reader->sources[i].target));
	if (reader->time_in_range)
		time->field = field_of(time_of_window(reader, first));

	/* A window that goes by arrival has a constant in place of the time. */
	reader->computes = time->field == InvalidAttrNumber &&
					   !(reader->engine->window->by_arrival && IsA(first, Const));
	foreach(lc, scan->plan->targetlist)
		reader->computes |= foreach_current_index(lc) != time->target &&
							field_of(lfirst_node(TargetEntry, lc)->expr) == InvalidAttrNumber;

	reader->last_field = InvalidAttrNumber;
	for (int i = 0; i < reader->width; i++)
	{
		reader->computes |= i > 0 && reader->sources[i].field == InvalidAttrNumber;
		reader->last_field = Max(reader->last_field, reader->sources[i].field);
	}
}

static bool
has_pages(PlanState *node)
{
	TableScanDesc scan;

	if (!IsA(node, SeqScanState) || node->state->es_epq_active != NULL ||
		!ScanDirectionIsForward(node->state->es_direction))
		return false;
	scan = ((ScanState *) node)->ss_currentScanDesc;
	return scan->rs_rd->rd_tableam == GetHeapamTableAmRoutine() &&
		   (scan->rs_flags & SO_ALLOW_PAGEMODE) && scan->rs_nkeys == 0;
}

static pg_noinline void
adopt_route(PageReader *reader)
{
	PlanState *giver = reader->route[reader->depth - 1];
	MemoryContext context = GetMemoryChunkContext(reader);

	reader->scan = has_pages(giver) && find_targets(reader) ? (ScanState *) giver : NULL;
	if (reader->scan == NULL)
		return;
	find_fields(reader);
	for (int i = 0; i < reader->width && reader->sources[i].values == NULL; i++)
	{
		reader->sources[i].values = MemoryContextAllocZero(context, PAGE_ROWS * sizeof(Datum));
		reader->sources[i].isnull = MemoryContextAllocZero(context, PAGE_ROWS * sizeof(bool));
	}
}

static inline HeapScanDesc
heap_scan_of(const PageReader *reader)
{
	return (HeapScanDesc) reader->scan->ss_currentScanDesc;
}

static inline void
put_in_slot(PageReader *reader, OffsetNumber item)
{
	HeapScanDesc heap = heap_scan_of(reader);
	Page page = BufferGetPage(heap->rs_cbuf);

	reader->tuple.t_data = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, item));
	reader->tuple.t_len = ItemIdGetLength(PageGetItemId(page, item));
	reader->tuple.t_tableOid = RelationGetRelid(heap->rs_base.rs_rd);
	ItemPointerSet(&reader->tuple.t_self, heap->rs_cblock, item);
	ExecStoreBufferHeapTuple(&reader->tuple, reader->scan->ss_ScanTupleSlot, heap->rs_cbuf);
}

/* Makes a tuple the scan's current one, and returns whether it meets the scan's conditions. */
static inline bool
passes(PageReader *reader, OffsetNumber item)
{
	PlanState *scan = &reader->scan->ps;
	ExprContext *context = scan->ps_ExprContext;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(context);
	put_in_slot(reader, item);
	context->ecxt_scantuple = reader->scan->ss_ScanTupleSlot;
	if (ExecQual(scan->qual, context))
		return true;
	InstrCountFiltered1(scan, 1);
	return false;
}

static inline void
set_value(ColumnSource *source, int row, Datum value, bool isnull)
{
	source->values[row] = value;
	source->isnull[row] = isnull;
	source->has_null |= isnull;
}

/* A table's own values point into the page. Those that are computed last only until the next row. */
static inline void
add_computed_row(PageReader *reader, const TupleTableSlot *slot, bool is_of_scan)
{
	int row = reader->batch.count++;

	for (int i = 0; i < reader->width; i++)
	{
		ColumnSource *source = &reader->sources[i];
		int place = is_of_scan ? source->target : i;
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, place);
		Datum value = slot->tts_values[place];
		bool isnull = slot->tts_isnull[place];

		if (!column->attbyval && !isnull && (i == 0 || source->field == InvalidAttrNumber))
		{
			MemoryContext caller = MemoryContextSwitchTo(reader->computed);

			value = datumCopy(value, false, column->attlen);
			MemoryContextSwitchTo(caller);
		}
		set_value(source, row, value, isnull);
	}
}

/* These two return the place of the last visible tuple that they have taken. */
static int
compute_rows(PageReader *reader, TupleTableSlot *first)
{
	HeapScanDesc heap = heap_scan_of(reader);
	int last = (int) heap->rs_cindex;

	MemoryContextReset(reader->computed);
	slot_getallattrs(first);
	add_computed_row(reader, first, false);
	while (last + 1 < (int) heap->rs_ntuples && reader->computed->mem_allocated < MAX_COMPUTED_SIZE)
	{
		if (passes(reader, heap->rs_vistuples[++last]))
			add_computed_row(reader, ExecProject(reader->scan->ps.ps_ProjInfo), true);
	}
	return last;
}

static int
list_rows(PageReader *reader)
{
	HeapScanDesc heap = heap_scan_of(reader);
	int first = (int) heap->rs_cindex;
	int end = (int) heap->rs_ntuples;

	reader->batch.count = reader->scan->ps.qual == NULL ? end - first : 1;
	memcpy(reader->items, heap->rs_vistuples + first, reader->batch.count * sizeof(OffsetNumber));
	for (int i = first + reader->batch.count; i < end; i++)
	{
		if (passes(reader, heap->rs_vistuples[i]))
			reader->items[reader->batch.count++] = heap->rs_vistuples[i];
	}
	return end - 1;
}

/* Has a tuple a value for each field up to this one? It has none for a column that was added since. */
static inline bool
is_complete(HeapTupleHeader tuple, AttrNumber last)
{
	if (HeapTupleHeaderGetNatts(tuple) < last)
		return false;
	for (int i = 0; (tuple->t_infomask & HEAP_HASNULL) && i < last; i++)
	{
		if (att_isnull(i, tuple->t_bits))
			return false;
	}
	return true;
}

static pg_noinline void
decode_by_slot(PageReader *reader, int row)
{
	TupleTableSlot *slot = reader->scan->ss_ScanTupleSlot;

	put_in_slot(reader, reader->items[row]);
	slot_getsomeattrs(slot, reader->last_field);
	for (ColumnSource *source = reader->sources; source < reader->sources + reader->width; source++)
	{
		if (source->field != InvalidAttrNumber)
			set_value(source, row, slot->tts_values[source->field - 1],
					  slot->tts_isnull[source->field - 1]);
	}
}

/* Reads the field that is "offset" after each cursor. Give "length" as a constant, or 0 for a pointer. */
static pg_attribute_always_inline void
fetch_field(const PageReader *reader, Size offset, int length, Datum *values)
{
	int count = reader->batch.count;

	for (int row = 0; row < count; row++)
	{
		const char *cursor = reader->cursors[row];

		if (likely(cursor != NULL))
			values[row] = fetch_att(cursor + offset, length > 0, length);
	}
}

static void
decode_field(PageReader *reader, Form_pg_attribute field, Size offset)
{
	for (ColumnSource *source = reader->sources; source < reader->sources + reader->width; source++)
	{
		if (source->field != field->attnum)
			continue;
		if (!field->attbyval)
			fetch_field(reader, offset, 0, source->values);
		else if (field->attlen == sizeof(int64))
			fetch_field(reader, offset, sizeof(int64), source->values);
		else if (field->attlen == sizeof(int32))
			fetch_field(reader, offset, sizeof(int32), source->values);
		else
			fetch_field(reader, offset, field->attlen, source->values);
	}
}

/* Moves each cursor on by "offset", and then to the start of a field. A tuple's data is aligned. */
static void
align_cursors(PageReader *reader, Form_pg_attribute field, Size offset)
{
	uintptr_t slack = att_align_nominal(1, field->attalign) - 1;
	bool may_be_packed = field->attlen == -1;
	int count = reader->batch.count;

	for (int row = 0; row < count; row++)
	{
		const char *cursor = reader->cursors[row];

		if (unlikely(cursor == NULL))
			continue;
		cursor += offset;
		if (!may_be_packed || !VARATT_NOT_PAD_BYTE(cursor))
			cursor += -(uintptr_t) cursor & slack;
		reader->cursors[row] = cursor;
	}
}

static void
pass_varying_field(PageReader *reader, int16 length)
{
	int count = reader->batch.count;

	for (int row = 0; row < count; row++)
	{
		const char *cursor = reader->cursors[row];

		if (likely(cursor != NULL))
			reader->cursors[row] = cursor + att_addlength_pointer(0, length, cursor);
	}
}

/* Up to the first field of varying length, each is at the same offset in all complete tuples. */
static void
decode_rows(PageReader *reader)
{
	Page page = BufferGetPage(heap_scan_of(reader)->rs_cbuf);
	TupleDesc desc = reader->scan->ss_ScanTupleSlot->tts_tupleDescriptor;
	AttrNumber last = reader->last_field;
	int count = reader->batch.count;
	bool is_fixed = true;
	Size offset = 0;

	for (int row = 0; row < count; row++)
	{
		HeapTupleHeader tuple =
			(HeapTupleHeader) PageGetItem(page, PageGetItemId(page, reader->items[row]));

		reader->cursors[row] = is_complete(tuple, last) ? (char *) tuple + tuple->t_hoff : NULL;
		if (unlikely(reader->cursors[row] == NULL))
			decode_by_slot(reader, row);
	}

	for (int i = 0; i < last; i++)
	{
		Form_pg_attribute field = TupleDescAttr(desc, i);

		is_fixed &= field->attlen > 0;
		if (is_fixed)
			offset = att_align_nominal(offset, field->attalign);
		else
		{
			align_cursors(reader, field, offset);
			offset = 0;
		}
		decode_field(reader, field, offset);
		if (field->attlen > 0)
			offset += field->attlen;
		else if (i + 1 < last)
			pass_varying_field(reader, field->attlen);
	}
}

static void
read_times(PageReader *reader)
{
	const WindowShape *window = reader->engine->window;
	const ColumnSource *source = &reader->sources[0];
	bool in_range = reader->time_in_range && reader->computes;
	int count = reader->batch.count;
	TimeType type = window->time_type;
	bool has_timeless = false;

	reader->batch.times = reader->times;
	reader->batch.uses = NULL;
	if (window->by_arrival)
		return;

	/* The usual case: timestamps that are all finite are times as they stand. */
	if ((type == TIME_TIMESTAMPTZ || type == TIME_TIMESTAMP) && !in_range && !source->has_null)
	{
		for (int row = 0; row < count; row++)
			has_timeless |= DatumGetUInt64(source->values[row]) - (uint64) TIME_MAX <= 1;
		if (!has_timeless)
		{
			reader->batch.times = (const int64 *) source->values;
			return;
		}
	}

	for (int row = 0; row < count; row++)
	{
		bool timed = !source->isnull[row];

		if (timed && in_range)
			reader->times[row] = swap_time_of(source->values[row]);
		else if (timed)
			timed = time_from_datum(type, source->values[row], &reader->times[row]);
		reader->uses[row] = timed ? ROW_TIMED : ROW_TIMELESS;
		has_timeless |= !timed;
	}
	if (has_timeless)
		reader->batch.uses = reader->uses;
}

/*
 * "row" has just come from the input. Returns a batch that begins with it, and lasts until the input
 * is run again. Returns NULL if the row is not from a page that we can read.
 */
InputBatch *
page_reader_take(PageReader *reader, TupleTableSlot *row)
{
	HeapScanDesc heap;
	int last;

	if (unlikely(trace_route(reader)))
		adopt_route(reader);
	if (reader->scan == NULL)
		return NULL;

	reader->batch = (InputBatch){.columns = reader->columns};
	for (ColumnSource *source = reader->sources; source < reader->sources + reader->width; source++)
	{
		if (source->has_null)
			memset(source->isnull, false, PAGE_ROWS * sizeof(bool));
		source->has_null = false;
	}
	for (int level = 0; level < reader->depth; level++)
	{
		if (reader->route[level]->instrument != NULL)
			InstrStartNode(reader->route[level]->instrument);
	}

	last = reader->computes ? compute_rows(reader, row) : list_rows(reader);
	if (!reader->computes)
		decode_rows(reader);

	/* This adds to the counter that the scan adds 1 to for each tuple. */
	heap = heap_scan_of(reader);
	pgstat_count_index_tuples(heap->rs_base.rs_rd, last - (int) heap->rs_cindex);
	heap->rs_cindex = last;
	for (int level = reader->depth - 1; level >= 0; level--)
	{
		if (reader->route[level]->instrument != NULL)
			InstrStopNode(reader->route[level]->instrument, reader->batch.count - 1);
	}

	for (int i = 0; i < reader->width; i++)
	{
		const ColumnSource *source = &reader->sources[i];

		reader->columns[i] =
			(InputColumn){source->values, source->has_null ? source->isnull : NULL};
	}
	read_times(reader);
	return &reader->batch;
}
