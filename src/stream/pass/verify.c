/*
 * verify.c
 *		verify: where a stream's sealed results differ from what its source gives now.
 *
 * The source, the results and the marks are all read under the query's snapshot, and nothing is
 * locked or written. Frozen windows are not compared, nor those that the next pass will freeze. The
 * rest of the inbox plays no part: a correction that waits there is a difference until it is made.
 */
#include "postgres.h"

#include <ctype.h>
#include <math.h>

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/correct/preview.h"
#include "stream/definition/signals.h"
#include "stream/pass/arguments.h"
#include "stream/pass/pass.h"
#include "stream/recompute/recompute.h"
#include "support/nodes.h"

/* What adding in another order may do to a sum, as a share of it. */
#define FLOAT4_TOLERANCE 1e-4
#define FLOAT8_TOLERANCE 1e-9

/* Terms that cancel leave an error that is no share of their sum. This much counts as zero. */
#define NOISE_SCALE 1e-2

PG_FUNCTION_INFO_V1(windowing_verify);

typedef struct Verification
{
	Span span;

	ReturnSetInfo *set;
	const Definition *definition;
	TupleDesc columns; /* blessed */
	FmgrInfo to_jsonb;
	bool is_recording;
} Verification;

static bool values_agree(Oid type, Oid collation, Datum a, Datum b);

static bool
floats_agree(double a, double b, double tolerance)
{
	if (!isfinite(a) || !isfinite(b))
		return a == b || (isnan(a) && isnan(b));
	return fabs(a - b) <= tolerance * Max(Max(fabs(a), fabs(b)), NOISE_SCALE);
}

static bool
arrays_agree(ArrayType *a, ArrayType *b, Oid collation)
{
	ArrayIterator left;
	ArrayIterator right;
	Datum values[2];
	bool isnull[2];

	/* The lower bounds follow the dimensions. */
	if (ARR_NDIM(a) != ARR_NDIM(b) ||
		memcmp(ARR_DIMS(a), ARR_DIMS(b), 2 * sizeof(int) * ARR_NDIM(a)) != 0)
		return false;

	left = array_create_iterator(a, 0, NULL);
	right = array_create_iterator(b, 0, NULL);
	while (array_iterate(left, &values[0], &isnull[0]) &&
		   array_iterate(right, &values[1], &isnull[1]))
	{
		CHECK_FOR_INTERRUPTS();
		if (isnull[0] != isnull[1] ||
			(!isnull[0] && !values_agree(ARR_ELEMTYPE(a), collation, values[0], values[1])))
			return false;
	}
	return true;
}

/* Equal but for rounding. Values of a type without equality must read the same. */
static bool
values_agree(Oid type, Oid collation, Datum a, Datum b)
{
	TypeCacheEntry *entry = lookup_type_cache(getBaseType(type), TYPECACHE_EQ_OPR_FINFO);

	check_stack_depth();
	if (datum_image_eq(a, b, entry->typbyval, entry->typlen))
		return true;
	if (entry->type_id == FLOAT4OID)
		return floats_agree(DatumGetFloat4(a), DatumGetFloat4(b), FLOAT4_TOLERANCE);
	if (entry->type_id == FLOAT8OID)
		return floats_agree(DatumGetFloat8(a), DatumGetFloat8(b), FLOAT8_TOLERANCE);
	if (type_is_array(entry->type_id))
		return arrays_agree(DatumGetArrayTypeP(a), DatumGetArrayTypeP(b), collation);
	if (OidIsValid(entry->eq_opr))
		return DatumGetBool(FunctionCall2Coll(&entry->eq_opr_finfo, collation, a, b));
	return strcmp(sql_value_text(entry->type_id, a), sql_value_text(entry->type_id, b)) == 0;
}

/* Raises "tolerance" to that of each aggregate in an expression that gives a float. */
static bool
find_tolerance(Node *node, double *tolerance)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, find_tolerance, tolerance);
	if (exprType(node) == FLOAT4OID || exprType(node) == FLOAT8OID)
		*tolerance =
			Max(*tolerance, exprType(node) == FLOAT4OID ? FLOAT4_TOLERANCE : FLOAT8_TOLERANCE);
	return false;
}

static bool
starts_number(const char *text)
{
	return isdigit((unsigned char) text[text[0] == '-']);
}

/* A float's rounding stays with it in a numeric, a document or a row. Their texts show it. */
static bool
agree_as_floats(Node *expression, Datum first, Datum second)
{
	double tolerance = 0;
	char *a;
	char *b;

	(void) find_tolerance(expression, &tolerance);
	if (tolerance == 0)
		return false;

	a = sql_value_text(exprType(expression), first);
	b = sql_value_text(exprType(expression), second);
	while (*a != '\0' && *b != '\0')
	{
		if (starts_number(a) && starts_number(b)
				? !floats_agree(strtod(a, &a), strtod(b, &b), tolerance)
				: *a++ != *b++)
			return false;
	}
	return *a == *b;
}

/*
 * No window begins with it, so its tags are never shown. Whether it has any depends on the order of rows at
 * one instant, and on whether its recording was watched at the time.
 */
static bool
is_inactive_span(const Verification *verification, Key row)
{
	const Definition *definition = verification->definition;
	int reading;

	if (!verification->is_recording)
		return false;
	if (!signals_are_watched(definition))
		return !DatumGetBool(
			row.values[list_place(definition->expressions, llast(definition->spec->states))]);
	reading = signals_column(definition, SIGNAL_READING);
	return !row.isnull[reading] && !DatumGetBool(row.values[reading]) &&
		   !DatumGetBool(row.values[signals_is_silent_column(definition)]);
}

static bool
rows_agree(const Verification *verification, Key a, Key b)
{
	const Definition *definition = verification->definition;
	bool skips_tags = is_inactive_span(verification, a);

	for (int i = 0; i < definition->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(definition->columns, i);

		if (skips_tags && (IsA(list_nth(definition->expressions, i), Aggref) ||
						   IsA(list_nth(definition->expressions, i), CaseExpr)))
			continue;
		if (a.isnull[i] != b.isnull[i] ||
			(!a.isnull[i] &&
			 !values_agree(column->atttypid, column->attcollation, a.values[i], b.values[i]) &&
			 !agree_as_floats(list_nth(definition->expressions, i), a.values[i], b.values[i])))
			return false;
	}
	return true;
}

static Datum
row_as_jsonb(Verification *verification, const DiffEntry *entry)
{
	HeapTuple row = heap_form_tuple(verification->columns, entry->row.values, entry->row.isnull);

	return FunctionCall1(&verification->to_jsonb, HeapTupleGetDatum(row));
}

static bool
is_compared(const DiffEntry *entry)
{
	return entry != NULL && entry->is_sealed && !entry->is_expired && entry->row.values != NULL;
}

/* A recomputation may go beyond the span, to the ends of the windows that cross it. */
static bool
is_asked_for(const Verification *verification, const DiffEntry *stored, const DiffEntry *computed)
{
	const WindowShape *shape = verification->definition->shape;
	Span times;

	if (window_numbers_rows(shape->kind))
		return computed == NULL || computed->first < verification->span.until;
	times = window_times(shape, computed != NULL ? &computed->range : &stored->range);
	times.until = time_add(times.until, -(shape->stretch > 0));
	return span_overlaps(verification->span, times);
}

static void
compare_window(void *context, const DiffEntry *stored, const DiffEntry *computed)
{
	Verification *verification = context;
	bool is_stored = is_compared(stored);
	bool is_expected = is_compared(computed);
	Datum values[3] = {0};

	if (!is_asked_for(verification, stored, computed) ||
		(computed == NULL && stored->may_be_filled))
		return;
	if (is_stored == is_expected &&
		(!is_stored || rows_agree(verification, stored->row, computed->row)))
		return;

	values[0] = CStringGetTextDatum(!is_stored ? "missing" : !is_expected ? "extra" : "different");
	if (is_stored)
		values[1] = row_as_jsonb(verification, stored);
	if (is_expected)
		values[2] = row_as_jsonb(verification, computed);
	tuplestore_putvalues(verification->set->setResult, verification->set->setDesc, values,
						 (bool[]){false, !is_stored, !is_expected});
}

static void
verify(Execution *execution, void *argument)
{
	Verification *verification = argument;
	List *record = list_make1(makeNullConst(RECORDOID, -1, InvalidOid));

	tuplestore_clear(verification->set->setResult);
	verification->definition = execution->definition;
	verification->is_recording = OidIsValid(execution->stream->parts[PART_RECORDING]);
	verification->columns = BlessTupleDesc(CreateTupleDescCopy(execution->definition->columns));
	fmgr_info(F_TO_JSONB, &verification->to_jsonb);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, record, InvalidOid, InvalidOid,
											 COERCE_EXPLICIT_CALL),
					   &verification->to_jsonb);

	preview_freeze_purges(execution);
	for (int gap = 0; gap < scope_count_gaps(execution); gap++)
	{
		Span span = span_intersection(verification->span, scope_gap(execution, gap));
		Scope *scope;

		if (span_is_empty(span))
			continue;
		scope = scope_create_thawed(execution, gap);
		scope_add_all(scope, span);
		(void) recompute(execution, scope,
						 &(RecomputePolicy){.compare = compare_window, .context = verification},
						 GetActiveSnapshot());
		scope_free(scope);
	}
}

/* verify(stream, since, until) */
Datum
windowing_verify(PG_FUNCTION_ARGS)
{
	Verification verification = {.set = (ReturnSetInfo *) fcinfo->resultinfo};
	Stream *stream;

	stream_require_ownership(stream_argument(fcinfo));
	stream = stream_read_in_query(stream_argument(fcinfo));
	pass_refuse_reentry(stream);
	verification.span = span_arguments(stream, fcinfo, "verify");

	InitMaterializedSRF(fcinfo, 0);

	execution_run(stream, true, verify, &verification);
	return (Datum) 0;
}
