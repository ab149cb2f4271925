/*
 * live.c
 *		What a stream's live view is made of.
 *
 * The view is the sealed rows of the result table, and then every other window, computed from the
 * state and the inbox (preview.c). Both halves are read under the query's snapshot, so they fit
 * together. The first is a plain scan with a filter, so a condition on the view reaches the table's
 * indexes. The second is the plan node of live_scan.c, and live_plan.c tells it which keys are wanted.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "funcapi.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/correct/preview.h"
#include "stream/inspect/live.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/input.h"
#include "stream/step/select_list.h"

/* is_sealed(stream, window, the keys) */
#define FIRST_KEY_ARGUMENT 2

/* Lists for several keys multiply. Beyond this many look-ups, the later keys are only filtered. */
#define MAX_COMBINATIONS 10000

PG_FUNCTION_INFO_V1(windowing_is_sealed);
PG_FUNCTION_INFO_V1(windowing_open_windows);

typedef struct SealTest
{
	Stream *stream;
	Definition *definition;
	bool by_key;
} SealTest;

typedef struct LiveRead
{
	const WantedValues *wanted_columns;
	Step *step;
	WantedValues wanted[INDEX_MAX_KEYS]; /* for each key: sorted, and without repeats */
	SelectList *select_list;
	Tuplestorestate *rows;
	TupleDesc desc;
} LiveRead;

static void
report_wrong_columns(const Stream *stream)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("the columns given do not match those of stream %s", stream_name(stream)),
			errhint("Read the stream's live view instead."));
}

/*
 * Are a call's arguments tableoid and then these columns of one row, in a scan of the result table?
 * The server has then checked the right to that row, as the role that the table is read as. Other
 * arguments could probe for keys and their watermarks.
 */
static bool
is_given_scanned_row(FunctionCallInfo fcinfo, const SealTest *test, List *columns)
{
	const FuncExpr *call = (FuncExpr *) fcinfo->flinfo->fn_expr;
	const Var *table;
	ListCell *lc;

	if (!IsA(call, FuncExpr))
		return false;
	table = linitial(call->args);
	if (IsA(table, RelabelType))
		table = (Var *) ((RelabelType *) table)->arg;
	if (!IsA(table, Var) || table->varattno != TableOidAttributeNumber)
		return false;
	foreach(lc, columns)
	{
		const Var *given = list_nth(call->args, foreach_current_index(lc) + 1);
		Name name = &TupleDescAttr(test->definition->columns, lfirst_int(lc))->attname;

		if (!IsA(given, Var) || given->varno != table->varno ||
			given->varattno != get_attnum(test->stream->parts[PART_RESULT], NameStr(*name)))
			return false;
	}
	return true;
}

static SealTest *
prepare_seal_test(FunctionCallInfo fcinfo)
{
	SealTest *test = palloc(sizeof(SealTest));
	List *columns;
	ListCell *lc;

	test->stream = stream_read_in_query(stream_argument(fcinfo));
	test->definition = definition_load(test->stream);
	test->by_key = watermarks_are_by_key(test->stream);

	columns = lcons_int(test->definition->window_column, list_copy(test->definition->key_columns));
	if (PG_NARGS() != list_length(columns) + 1)
		report_wrong_columns(test->stream);
	foreach(lc, columns)
	{
		if (get_fn_expr_argtype(fcinfo->flinfo, foreach_current_index(lc) + 1) !=
			TupleDescAttr(test->definition->columns, lfirst_int(lc))->atttypid)
			report_wrong_columns(test->stream);
	}
	if (!is_given_scanned_row(fcinfo, test, columns))
		stream_require_read(test->stream);
	return test;
}

/* is_sealed(stream, window, the keys): is this row of the result table sealed? */
Datum
windowing_is_sealed(PG_FUNCTION_ARGS)
{
	SealTest *test = fcinfo->flinfo->fn_extra;
	Datum values[2][INDEX_MAX_KEYS];
	bool isnull[2][INDEX_MAX_KEYS];
	Key key = {values[0], isnull[0]};
	const WindowKind *kind;
	TimeRange range;
	int64 sealed;

	if (test == NULL || PG_ARGISNULL(0) || test->stream->parts[PART_RESULT] != PG_GETARG_OID(0))
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		fcinfo->flinfo->fn_extra = test = prepare_seal_test(fcinfo);
		MemoryContextSwitchTo(caller);
	}
	if (PG_ARGISNULL(1) || !window_column_read(test->definition, PG_GETARG_DATUM(1), &range))
		PG_RETURN_BOOL(true);
	for (int i = FIRST_KEY_ARGUMENT; i < PG_NARGS(); i++)
	{
		key.values[i - FIRST_KEY_ARGUMENT] = PG_GETARG_DATUM(i);
		key.isnull[i - FIRST_KEY_ARGUMENT] = PG_ARGISNULL(i);
	}

	/* A count is sealed once it is full. The table has others if emit is 'on_update', or just was. */
	kind = test->definition->shape->kind;
	if (window_numbers_rows(kind))
		PG_RETURN_BOOL(!(stream_emits_updates(test->stream) || test->stream->progress.resweep) ||
					   range.end <=
						   state_count_rows(test->stream, kind, key, GetActiveSnapshot(), false));

	sealed = test->stream->progress.clock.marks.sealed;
	if (test->by_key)
		sealed = watermark_set_peek(test->stream,
									watermarks_value_of_key(test->stream, test->definition, key,
															(Key){values[1], isnull[1]}))
					 .marks.sealed;

	PG_RETURN_BOOL(sealed >= window_seal_point(test->definition->shape, &range));
}

static int
compare_values(const void *a, const void *b, void *sort)
{
	return ApplySortComparator(*(const Datum *) a, false, *(const Datum *) b, false, sort);
}

/* Picks the keys out of the wanted columns. A condition on any other is left to the query. */
static void
read_wanted(LiveRead *reading)
{
	ListCell *lc;

	foreach(lc, reading->step->definition->key_columns)
	{
		const WantedValues *given = &reading->wanted_columns[lfirst_int(lc)];
		WantedValues *wanted = &reading->wanted[foreach_current_index(lc)];
		SortSupport sort = &reading->step->engine->keys->columns[foreach_current_index(lc)].sort;

		*wanted = *given;
		if (given->count <= 1)
			continue;
		wanted->values = palloc(given->count * sizeof(Datum));
		memcpy(wanted->values, given->values, given->count * sizeof(Datum));
		qsort_arg(wanted->values, given->count, sizeof(Datum), compare_values, sort);
		wanted->count =
			(int) qunique_arg(wanted->values, given->count, sizeof(Datum), compare_values, sort);
	}
}

static bool
is_wanted(const LiveRead *reading, Key key)
{
	KeyDesc *keys = reading->step->engine->keys;

	for (int i = 0; i < keys->count; i++)
	{
		const WantedValues *wanted = &reading->wanted[i];

		if (wanted->count >= 0 &&
			(key.isnull[i] ||
			 bsearch_arg(&key.values[i], wanted->values, wanted->count, sizeof(Datum),
						 compare_values, &keys->columns[i].sort) == NULL))
			return false;
	}
	return true;
}

static void
mark_if_wanted(const Slice *slice, Key key, void *context)
{
	LiveRead *reading = context;

	if (is_wanted(reading, key))
		step_add_marker(slice, key, reading->step);
}

/* Looks up each wanted way to go on from the first "length" columns of a key. */
static void
mark_from_prefix(LiveRead *reading, Key prefix, int length, int64 combinations)
{
	Step *step = reading->step;
	int count = length < step->engine->keys->count ? reading->wanted[length].count : -1;

	CHECK_FOR_INTERRUPTS();
	if (count < 0 && length == 0)
		state_visit_all(step->stream, step->snapshot, mark_if_wanted, reading);
	else if (count < 0 || (length > 0 && count > 1 && combinations * count > MAX_COMBINATIONS))
		state_visit_keys(step->stream, prefix, length, step->snapshot, mark_if_wanted, reading);
	else
	{
		for (int i = 0; i < count; i++)
		{
			prefix.values[length] = reading->wanted[length].values[i];
			mark_from_prefix(reading, prefix, length + 1, combinations * count);
		}
	}
}

static void
mark_wanted(LiveRead *reading)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS] = {0};

	if (!reading->step->policy.ignores_state)
		mark_from_prefix(reading, (Key){values, isnull}, 0, 1);
}

/* The inbox brings in unwanted keys too. Their windows lack stored slices, and must not be shown. */
static void
show_window(Step *step, const Visit *visit, void *context)
{
	LiveRead *reading = context;
	const char *error;
	TupleTableSlot *row = is_wanted(reading, visit->key)
							  ? select_list_compute(reading->select_list, visit, &error)
							  : NULL;

	if (row != NULL)
		tuplestore_putvalues(reading->rows, reading->desc, row->tts_values, row->tts_isnull);
}

/* The columns that follow the result's. */
TupleDesc
live_own_columns(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(desc, 1, "is_final", BOOLOID, -1, 0);
	return desc;
}

/* The query of a stream's live view. */
char *
live_query(const Stream *stream, const Definition *definition)
{
	StringInfoData keys;
	ListCell *lc;

	initStringInfo(&keys);
	foreach(lc, definition->key_columns)
		appendStringInfo(&keys, ", %s", sql_column_name(definition->columns, lfirst_int(lc)));
	return psprintf("SELECT %1$s, true AS is_final FROM ONLY %2$s "
					"WHERE windowing.is_sealed(tableoid, %3$s%4$s) "
					"UNION ALL SELECT %1$s, false FROM ONLY %2$s AS open_windows "
					"WHERE windowing.scan_open_windows(tableoid)",
					sql_column_list(definition->columns), stream_name(stream),
					sql_column_name(definition->columns, definition->window_column), keys.data);
}

static void
compute_windows(Execution *execution, void *argument)
{
	LiveRead *reading = argument;
	TupleDesc columns = execution->definition->columns;
	Step *step;

	if (columns->natts != reading->desc->natts)
		report_wrong_columns(execution->stream);
	for (int i = 0; i < columns->natts; i++)
	{
		if (TupleDescAttr(columns, i)->atttypid != TupleDescAttr(reading->desc, i)->atttypid)
			report_wrong_columns(execution->stream);
	}
	tuplestore_clear(reading->rows);

	step = reading->step = step_begin(
		execution,
		(StepPolicy){.read_only = true, .ignores_state = !execution_has_state(execution)},
		GetActiveSnapshot());
	read_wanted(reading);
	foreach_branch(step)
	{
		input_read_held(step);
		preview_read_inserts(step);
		(void) input_read_unread(step, TIME_MAX);
		input_read_open_windows(step);
	}

	reading->select_list = select_list_create(step);
	mark_wanted(reading);
	step_sweep(step, (SweepVisitor){.window = show_window,
									.context = reading,
									.empty_windows = EMPTY_WINDOWS_BEGUN});
	select_list_end(reading->select_list);
	step_end(step);
}

/* For live_compute: no limit on any column. */
WantedValues *
live_want_any(TupleDesc desc)
{
	WantedValues *wanted = palloc(desc->natts * sizeof(WantedValues));

	for (int i = 0; i < desc->natts; i++)
		wanted[i] = (WantedValues){-1};
	return wanted;
}

/* Limits a column to a value, or to those of an array. Of several limits, the narrowest holds. */
void
live_want(WantedValues *wanted, bool is_list, NullableDatum value)
{
	WantedValues given = {0, palloc(sizeof(Datum))};

	if (!value.isnull && !is_list)
		given.values[given.count++] = value.value;
	else if (!value.isnull)
	{
		ArrayType *array = DatumGetArrayTypeP(value.value);
		ArrayIterator elements = array_create_iterator(array, 0, NULL);
		bool isnull;

		given.values =
			palloc((ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) + 1) * sizeof(Datum));
		while (array_iterate(elements, &given.values[given.count], &isnull))
			given.count += !isnull;
	}
	if (wanted->count < 0 || given.count < wanted->count)
		*wanted = given;
}

/*
 * Puts the windows that are not sealed into an empty store, less those that fail, and perhaps less
 * those without the wanted values. The caller has checked the right to see them.
 */
void
live_compute(const Stream *stream, const WantedValues *wanted, TupleDesc desc,
			 Tuplestorestate *rows)
{
	LiveRead reading = {.wanted_columns = wanted, .desc = desc, .rows = rows};

	check_stack_depth();
	execution_run(stream, true, compute_windows, &reading);
}

/*
 * open_windows(stream, and any pairs as live_plan.c makes them). A cascade reads its
 * upstream with this, and so do the live views that version 0.1.0 made.
 */
Datum
windowing_open_windows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Stream *stream = stream_read_in_query(stream_argument(fcinfo));
	WantedValues *wanted;

	stream_require_read(stream);
	if (get_call_result_type(fcinfo, NULL, NULL) != TYPEFUNC_COMPOSITE)
		report_wrong_columns(stream);
	InitMaterializedSRF(fcinfo, 0);

	wanted = live_want_any(set->setDesc);
	for (int i = 1; i < PG_NARGS(); i += 2)
	{
		int number = PG_GETARG_INT32(i);
		int64 column = (number < 0 ? -(int64) number : number) - 1;
		Oid type = get_fn_expr_argtype(fcinfo->flinfo, i + 1);

		if (i + 1 == PG_NARGS() || get_fn_expr_argtype(fcinfo->flinfo, i) != INT4OID ||
			column < 0 || column >= set->setDesc->natts ||
			!IsBinaryCoercible(TupleDescAttr(set->setDesc, (int) column)->atttypid,
							   number < 0 ? get_element_type(type) : type))
			report_wrong_columns(stream);
		live_want(&wanted[column], number < 0, fcinfo->args[i + 1]);
	}
	live_compute(stream, wanted, set->setDesc, set->setResult);
	return (Datum) 0;
}
