/*
 * steps.c
 *		The counts of one timeline as a compact value, and the periods in which a rule accepts them.
 *
 * A timeline changes often, but among few pairs of counts. So the pairs are numbered, the view
 * evaluates its rule once for each as ordinary SQL, and the numbers that pass come back here:
 *
 *		periods(steps, ARRAY(SELECT number FROM counts(steps) WHERE rule), ...)
 *
 * A step is two varints: the time since the previous step, and the number of its counts. Number 0
 * stands for no child at all. A number that is used for the first time is followed by its counts.
 * Anyone can pass any bytes, so the reader trusts none of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"

#include "compat.h"
#include "rollup/steps.h"
#include "window/timetype.h"

#define VARINT_MAX_BYTES 10
#define MAX_REMEMBERED 16384

typedef struct NumberedCounts
{
	int64 active;
	int64 total;
	int32 number;
} NumberedCounts;

struct StepsWriter
{
	StringInfoData bytes;
	int64 time;
	int32 numbers;

	/* A cache with one place for each pair. A pair that was pushed out just gets a second number. */
	uint32 mask;
	NumberedCounts remembered[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct StepsReader
{
	const uint8 *next;
	const uint8 *end;
	int32 numbers;

	int64 time;
	int32 number;
	bool is_new; /* the number's first use: only then are the counts known */
	int64 active;
	int64 total;
} StepsReader;

typedef struct PeriodsReader
{
	StepsReader steps;
	TimeType type;
	bool accepts_all;
	Bitmapset *accepted;
} PeriodsReader;

PG_FUNCTION_INFO_V1(windowing_counts);
PG_FUNCTION_INFO_V1(windowing_periods);
PG_FUNCTION_INFO_V1(windowing_each_period);

void
steps_check_range_type(Oid range_type)
{
	if (range_type != TSTZRANGEOID && range_type != TSRANGEOID && range_type != INT8RANGEOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a window must be a tstzrange, a tsrange or an int8range"),
				errhint("Cast the range to one of these types."));
}

StepsWriter *
steps_begin(int64 expected)
{
	uint32 places = pg_nextpower2_32((uint32) Min(expected / 2 + 1, MAX_REMEMBERED));
	StepsWriter *writer =
		palloc0(offsetof(StepsWriter, remembered) + places * sizeof(NumberedCounts));

	initStringInfo(&writer->bytes);
	appendStringInfoSpaces(&writer->bytes, VARHDRSZ);
	writer->time = TIME_MIN;
	writer->mask = places - 1;
	return writer;
}

static inline void
put_varint(StringInfo bytes, uint64 value)
{
	for (; value >= 0x80; value >>= 7)
		bytes->data[bytes->len++] = (char) (value | 0x80);
	bytes->data[bytes->len++] = (char) value;
}

/* From "time" on, these are the counts. Times must rise. */
void
steps_add(StepsWriter *writer, int64 time, int64 active, int64 total)
{
	StringInfo bytes = &writer->bytes;
	NumberedCounts *counts = &writer->remembered[(active + total * 97) & writer->mask];

	if (bytes->maxlen - bytes->len <= 4 * VARINT_MAX_BYTES)
		enlargeStringInfo(bytes, 4 * VARINT_MAX_BYTES);
	put_varint(bytes, (uint64) time - (uint64) writer->time);
	writer->time = time;

	if (total == 0)
		put_varint(bytes, 0);
	else if (counts->active == active && counts->total == total)
		put_varint(bytes, counts->number);
	else
	{
		*counts = (NumberedCounts){active, total, ++writer->numbers};
		put_varint(bytes, counts->number);
		put_varint(bytes, active);
		put_varint(bytes, total);
	}
}

bytea *
steps_finish(StepsWriter *writer)
{
	bytea *steps = (bytea *) writer->bytes.data;

	SET_VARSIZE(steps, writer->bytes.len);
	pfree(writer);
	return steps;
}

static void
report_malformed(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION), errmsg("steps are malformed"),
			errhint("Pass the result of windowing.sweep()."));
}

static inline uint64
get_varint(StepsReader *reader)
{
	uint64 value = 0;

	for (int shift = 0; shift < 64 && reader->next < reader->end; shift += 7)
	{
		uint8 byte = *reader->next++;

		value |= (uint64) (byte & 0x7F) << shift;
		if (byte < 0x80)
			return value;
	}
	report_malformed();
	return 0;
}

static StepsReader
read_steps(bytea *steps)
{
	const uint8 *start = (const uint8 *) VARDATA_ANY(steps);

	return (StepsReader){.next = start, .end = start + VARSIZE_ANY_EXHDR(steps), .time = TIME_MIN};
}

static inline bool
next_step(StepsReader *reader)
{
	uint64 number;

	if (reader->next == reader->end)
		return false;
	CHECK_FOR_INTERRUPTS();

	reader->time = (int64) ((uint64) reader->time + get_varint(reader));
	number = get_varint(reader);
	if (number > (uint64) reader->numbers + 1)
		report_malformed();
	reader->number = (int32) number;
	reader->is_new = reader->number > reader->numbers;
	if (reader->is_new)
	{
		reader->numbers++;
		reader->active = (int64) get_varint(reader);
		reader->total = (int64) get_varint(reader);
	}
	return true;
}

/* counts(steps): each number with its pair of counts. */
Datum
windowing_counts(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	StepsReader reader = read_steps(PG_GETARG_BYTEA_PP(0));

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	while (next_step(&reader))
	{
		if (reader.is_new)
		{
			Datum values[] = {Int32GetDatum(reader.number), Int64GetDatum(reader.active),
							  Int64GetDatum(reader.total)};
			bool nulls[lengthof(values)] = {false};

			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		}
	}
	return (Datum) 0;
}

static PeriodsReader
read_periods(bytea *steps, Oid multirange)
{
	Oid range_type = get_multirange_range(multirange);

	steps_check_range_type(range_type);
	return (PeriodsReader){.steps = read_steps(steps),
						   .type = time_type_of(get_range_subtype(range_type)),
						   .accepts_all = true};
}

/* From the arguments (steps, numbers, NULL::multirange type). With NULL for the numbers, all pass. */
static PeriodsReader
read_accepted_periods(FunctionCallInfo fcinfo)
{
	bytea *steps = PG_GETARG_BYTEA_PP(0);
	PeriodsReader reader = read_periods(steps, get_fn_expr_argtype(fcinfo->flinfo, 2));
	ArrayIterator numbers;
	Datum number;
	bool isnull;

	if (PG_ARGISNULL(1))
		return reader;

	reader.accepts_all = false;
	numbers = array_create_iterator(PG_GETARG_ARRAYTYPE_P(1), 0, NULL);
	while (array_iterate(numbers, &number, &isnull))
	{
		if (isnull || DatumGetUInt32(number) > VARSIZE_ANY_EXHDR(steps))
			report_malformed();
		reader.accepted = bms_add_member(reader.accepted, DatumGetInt32(number));
	}
	return reader;
}

/* The next range in which there is a child, and the counts' number is accepted. NULL at the end. */
static RangeType *
next_period(PeriodsReader *reader)
{
	TimeRange range = {.end = TIME_MAX, .flags = RANGE_LB_INC | RANGE_UB_INF};
	bool has_begun = false;

	while (next_step(&reader->steps))
	{
		int32 number = reader->steps.number;
		bool holds =
			number != 0 && (reader->accepts_all || bms_is_member(number, reader->accepted));

		if (holds && !has_begun)
		{
			range.start = reader->steps.time;
			has_begun = true;
		}
		else if (!holds && has_begun)
		{
			range.end = reader->steps.time;
			range.flags = RANGE_LB_INC;
			break;
		}
	}
	return has_begun ? DatumGetRangeTypeP(time_range_make(reader->type, &range)) : NULL;
}

static Datum
all_periods(PeriodsReader reader, Oid multirange)
{
	List *periods = NIL;
	RangeType **ranges;
	RangeType *range;

	while ((range = next_period(&reader)) != NULL)
		periods = lappend(periods, range);

	ranges = palloc(list_length(periods) * sizeof(RangeType *));
	for (int i = 0; i < list_length(periods); i++)
		ranges[i] = list_nth(periods, i);
	return MultirangeTypePGetDatum(make_multirange(
		multirange, lookup_type_cache(get_multirange_range(multirange), TYPECACHE_RANGE_INFO),
		list_length(periods), ranges));
}

/* The multirange of the times at which there is a child. */
Datum
steps_periods(bytea *steps, Oid multirange)
{
	return all_periods(read_periods(steps, multirange), multirange);
}

Datum
windowing_periods(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	return all_periods(read_accepted_periods(fcinfo), get_fn_expr_argtype(fcinfo->flinfo, 2));
}

/* The same periods one at a time, so that a long timeline's windows are never all in memory. */
Datum
windowing_each_period(PG_FUNCTION_ARGS)
{
	FuncCallContext *call;
	RangeType *range;

	if (SRF_IS_FIRSTCALL())
	{
		MemoryContext caller;

		call = SRF_FIRSTCALL_INIT();
		if (PG_ARGISNULL(0))
			SRF_RETURN_DONE(call);
		caller = MemoryContextSwitchTo(call->multi_call_memory_ctx);
		call->user_fctx = palloc(sizeof(PeriodsReader));
		*(PeriodsReader *) call->user_fctx = read_accepted_periods(fcinfo);
		MemoryContextSwitchTo(caller);
	}

	call = SRF_PERCALL_SETUP();
	range = next_period(call->user_fctx);
	if (range == NULL)
		SRF_RETURN_DONE(call);
	SRF_RETURN_NEXT(call, RangeTypePGetDatum(range));
}
