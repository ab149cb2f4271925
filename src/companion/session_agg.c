/*
 * session_agg.c
 *		session_agg: the sessions of a group's rows, as a multirange.
 *
 * Each row covers [time, time + gap), and a session is a run of such spans that overlap or touch.
 * A state collects spans in any order, and merges them whenever it is full. It grows only if that
 * leaves it over half full, so its size follows the sessions and a row costs O(log sessions).
 *
 * Streams store serialised states: a version byte, the OID of the (built-in) type of the bounds as
 * a varint, and then each session's start and end as int64s.
 */
#include "postgres.h"

#include "fmgr.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"

#include "compat.h"
#include "codec/codec_parts.h"
#include "window/timetype.h"

#define SPANS_FORMAT_VERSION 1
#define SPANS_INITIAL_CAPACITY 4

typedef struct SessionBounds
{
	int64 start;
	int64 end;
} SessionBounds;

typedef struct SpanSet
{
	TimeType type;
	bool merged; /* the spans are in order, and apart: they are the sessions */
	size_t count;
	size_t capacity;
	SessionBounds *spans;
} SpanSet;

#define ST_SORT sort_spans
#define ST_ELEMENT_TYPE SessionBounds
#define ST_COMPARE(a, b) (((a)->start > (b)->start) - ((a)->start < (b)->start))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

PG_FUNCTION_INFO_V1(windowing_session_agg_step);
PG_FUNCTION_INFO_V1(windowing_session_agg_combine);
PG_FUNCTION_INFO_V1(windowing_session_agg_serialize);
PG_FUNCTION_INFO_V1(windowing_session_agg_deserialize);
PG_FUNCTION_INFO_V1(windowing_session_agg_final);

static SpanSet *
spans_create(MemoryContext context, TimeType type, size_t capacity)
{
	SpanSet *set = MemoryContextAlloc(context, sizeof(SpanSet));

	set->type = type;
	set->merged = true;
	set->count = 0;
	set->capacity = Max(capacity, SPANS_INITIAL_CAPACITY);
	set->spans = MemoryContextAllocHuge(context, mul_size(set->capacity, sizeof(SessionBounds)));
	return set;
}

/* Merging does not change which times are covered, so the final function may do it too. */
static void
spans_merge(SpanSet *set)
{
	size_t last = 0;

	if (set->merged)
		return;
	sort_spans(set->spans, set->count);
	for (size_t i = 1; i < set->count; i++)
	{
		if (set->spans[i].start <= set->spans[last].end)
			set->spans[last].end = Max(set->spans[last].end, set->spans[i].end);
		else
			set->spans[++last] = set->spans[i];
	}
	set->count = last + 1;
	set->merged = true;
}

static void
spans_make_room(SpanSet *set)
{
	spans_merge(set);
	if (set->count > set->capacity / 2)
	{
		set->spans = repalloc_huge(set->spans, mul_size(set->capacity, 2 * sizeof(SessionBounds)));
		set->capacity *= 2;
	}
}

static void
spans_add(SpanSet *set, SessionBounds span)
{
	SessionBounds *last = set->count > 0 ? &set->spans[set->count - 1] : NULL;

	/* Rows in time order either extend the last span or follow it, and need no sort. */
	if (last != NULL && span.start >= last->start && span.start <= last->end)
	{
		last->end = Max(last->end, span.end);
		return;
	}

	if (set->count == set->capacity)
		spans_make_room(set);
	if (set->count > 0 && span.start <= set->spans[set->count - 1].end)
		set->merged = false;
	set->spans[set->count++] = span;
}

/* The state in the first argument, or a new one. */
static SpanSet *
spans_of_call(FunctionCallInfo fcinfo, TimeType type)
{
	MemoryContext aggregate_context;

	if (!PG_ARGISNULL(0))
		return (SpanSet *) PG_GETARG_POINTER(0);
	if (!AggCheckCallContext(fcinfo, &aggregate_context))
		elog(ERROR, "session_agg called in a context that is not an aggregate");
	return spans_create(aggregate_context, type, 0);
}

static Datum
unchanged_state(FunctionCallInfo fcinfo)
{
	fcinfo->isnull = PG_ARGISNULL(0);
	return PG_GETARG_DATUM(0);
}

Datum
windowing_session_agg_step(PG_FUNCTION_ARGS)
{
	TimeType *type = fcinfo->flinfo->fn_extra;
	SpanSet *set;
	int64 gap;
	SessionBounds span;

	if (type == NULL)
	{
		type = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(TimeType));
		*type = time_type_of(get_fn_expr_argtype(fcinfo->flinfo, 1));
		fcinfo->flinfo->fn_extra = type;
	}

	gap = time_span_argument(*type, fcinfo->args[2], "gap", false);
	if (PG_ARGISNULL(1) || !time_from_datum(*type, PG_GETARG_DATUM(1), &span.start))
		return unchanged_state(fcinfo);
	span.end = time_bound_add(*type, span.start, gap);

	set = spans_of_call(fcinfo, *type);
	spans_add(set, span);
	PG_RETURN_POINTER(set);
}

Datum
windowing_session_agg_combine(PG_FUNCTION_ARGS)
{
	const SpanSet *other;
	SpanSet *set;

	if (PG_ARGISNULL(1))
		return unchanged_state(fcinfo);

	other = (SpanSet *) PG_GETARG_POINTER(1);
	set = spans_of_call(fcinfo, other->type);
	if (time_bound_type(set->type) != time_bound_type(other->type))
		codec_report_corrupt();
	for (size_t i = 0; i < other->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		spans_add(set, other->spans[i]);
	}
	PG_RETURN_POINTER(set);
}

Datum
windowing_session_agg_serialize(PG_FUNCTION_ARGS)
{
	SpanSet *set = (SpanSet *) PG_GETARG_POINTER(0);
	StringInfoData out;

	spans_merge(set);
	pq_begintypsend(&out);
	bytes_write_byte(&out, SPANS_FORMAT_VERSION);
	bytes_write_varint(&out, time_bound_type(set->type));
	for (size_t i = 0; i < set->count; i++)
		bytes_write(&out, &set->spans[i], sizeof(SessionBounds));
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}

Datum
windowing_session_agg_deserialize(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	ByteReader in = {VARDATA_ANY(bytes), VARDATA_ANY(bytes) + VARSIZE_ANY_EXHDR(bytes)};
	SpanSet *set;
	TimeType type;

	if (bytes_read_byte(&in) != SPANS_FORMAT_VERSION)
		codec_report_corrupt();
	type = time_type_of(bytes_read_varint(&in));

	set = spans_create(CurrentMemoryContext, type, bytes_left(&in) / sizeof(SessionBounds));
	do
	{
		SessionBounds span;

		bytes_read(&in, &span, sizeof(span));
		if (span.start >= span.end || span.start < time_least(type) ||
			span.end > time_greatest(type))
			codec_report_corrupt();
		spans_add(set, span);
	} while (bytes_left(&in) > 0);
	PG_RETURN_POINTER(set);
}

Datum
windowing_session_agg_final(PG_FUNCTION_ARGS)
{
	SpanSet *set = (SpanSet *) PG_GETARG_POINTER(0);
	Oid range_type = time_range_type(set->type);
	RangeType **ranges;

	spans_merge(set);

	/* This refuses more sessions than a multirange could hold, so the count fits an int32. */
	ranges = palloc(mul_size(set->count, sizeof(RangeType *)));
	for (size_t i = 0; i < set->count; i++)
	{
		TimeRange session = {set->spans[i].start, set->spans[i].end, RANGE_LB_INC};

		CHECK_FOR_INTERRUPTS();
		ranges[i] = DatumGetRangeTypeP(time_range_make(set->type, &session));
	}
	PG_RETURN_MULTIRANGE_P(make_multirange(get_range_multirange(range_type),
										   lookup_type_cache(range_type, TYPECACHE_RANGE_INFO),
										   (int32) set->count, ranges));
}
