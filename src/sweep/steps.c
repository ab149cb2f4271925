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
 * stands for no child at all. A number that is used for the first time is followed by its counts,
 * and by 0 if each child weighs 1, or else by one more than the parts of its weights, and those.
 * Anyone can pass any bytes, so the reader trusts none of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"

#include "compat.h"
#include "sweep/steps.h"

#define VARINT_MAX_BYTES 10
#define MAX_REMEMBERED 16384
#define FIRST_NUMBERS 64

typedef struct NumberedCounts
{
	int64 active;
	int64 total;
	int32 number;
	int32 weights; /* where they are in the bytes */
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

typedef struct PeriodsReader
{
	StepsReader steps;
	TimeType type;
	bool accepts_all;
	Bitmapset *accepted;
} PeriodsReader;

PG_FUNCTION_INFO_V1(windowing_periods);
PG_FUNCTION_INFO_V1(windowing_each_period);

TimeType
steps_time_type(Oid range_type)
{
	if (range_type != TSTZRANGEOID && range_type != TSRANGEOID && range_type != INT8RANGEOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("a window must be a tstzrange, a tsrange or an int8range"),
				errhint("Cast the range to one of these types."));
	return time_type_of(get_range_subtype(range_type));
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

/* The sign goes to the lowest bit, so that a small negative number is short too. */
static void
put_signed(StringInfo bytes, int64 value)
{
	put_varint(bytes, value < 0 ? ~((uint64) value << 1) : (uint64) value << 1);
}

static void
put_weights(StringInfo bytes, const Weights *weights)
{
	put_varint(bytes, weights == NULL ? 0 : weights->count + 1);
	for (int i = 0; weights != NULL && i < weights->count; i++)
	{
		put_signed(bytes, weights->parts[i].place);
		put_signed(bytes, weights->parts[i].active);
		put_signed(bytes, weights->parts[i].total);
	}
}

static uint32
hash_weights(const Weights *weights)
{
	return weights == NULL || weights->count == 0
			   ? 0
			   : hash_bytes((const unsigned char *) weights->parts,
							(int) (weights->count * sizeof(WeightPart)));
}

/* Compares them as they would be written, at the end of the bytes, which must have room. */
static bool
has_weights_at(StringInfo bytes, int32 offset, const Weights *weights)
{
	int end = bytes->len;
	bool is_same;

	put_weights(bytes, weights);
	is_same = memcmp(bytes->data + offset, bytes->data + end, bytes->len - end) == 0;
	bytes->len = end;
	return is_same;
}

/* From "time" on, these are the counts. Times must rise. All steps have weights, or none has. */
void
steps_add(StepsWriter *writer, int64 time, int64 active, int64 total, const Weights *weights)
{
	StringInfo bytes = &writer->bytes;
	NumberedCounts *counts =
		&writer->remembered[(active + total * 97 + hash_weights(weights)) & writer->mask];
	int room = (5 + (weights == NULL ? 0 : 3 * weights->count)) * VARINT_MAX_BYTES;

	if (bytes->maxlen - bytes->len <= room)
		enlargeStringInfo(bytes, room);
	put_varint(bytes, (uint64) time - (uint64) writer->time);
	writer->time = time;

	if (total == 0)
		put_varint(bytes, 0);
	else if (counts->active == active && counts->total == total &&
			 (weights == NULL || has_weights_at(bytes, counts->weights, weights)))
		put_varint(bytes, counts->number);
	else
	{
		put_varint(bytes, ++writer->numbers);
		put_varint(bytes, active);
		put_varint(bytes, total);
		*counts = (NumberedCounts){active, total, writer->numbers, bytes->len};
		put_weights(bytes, weights);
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

static int64
get_signed(StepsReader *reader)
{
	uint64 value = get_varint(reader);

	return (int64) (value & 1 ? ~(value >> 1) : value >> 1);
}

static void
skip_counts(StepsReader *reader)
{
	get_varint(reader);
	get_varint(reader);
	for (uint64 parts = get_varint(reader); parts > 1; parts--)
	{
		for (int i = 0; i < 3; i++)
			get_varint(reader);
	}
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
	reader->counts = NULL;
	if (reader->number > reader->numbers)
	{
		reader->numbers++;
		reader->counts = reader->next;
		skip_counts(reader);
	}
	return true;
}

StepsCursor
steps_open(bytea *steps)
{
	return (StepsCursor){read_steps(steps), palloc(FIRST_NUMBERS * sizeof(uint8 *)), FIRST_NUMBERS};
}

static void
remember_number(StepsCursor *cursor)
{
	if ((Size) cursor->reader.number == cursor->capacity)
	{
		cursor->capacity *= 2;
		cursor->numbered = repalloc_huge(cursor->numbered, cursor->capacity * sizeof(uint8 *));
	}
	cursor->numbered[cursor->reader.number] = cursor->reader.counts;
}

bool
steps_next(StepsCursor *cursor)
{
	if (!next_step(&cursor->reader))
		return false;
	if (cursor->reader.counts != NULL)
		remember_number(cursor);
	return true;
}

/* Goes on to the next step that has a new number. */
bool
steps_next_number(StepsCursor *cursor)
{
	while (next_step(&cursor->reader))
	{
		if (cursor->reader.counts != NULL)
		{
			remember_number(cursor);
			return true;
		}
	}
	return false;
}

/* The counts of a number that the cursor has come to. The memory of their weights is used again. */
void
steps_read_counts(const StepsCursor *cursor, int32 number, StepCounts *counts)
{
	StepsReader reader = cursor->reader;
	uint64 parts;

	counts->active = counts->total = counts->weights.count = 0;
	if (number == 0)
		return;
	reader.next = cursor->numbered[number];
	counts->active = (int64) get_varint(&reader);
	counts->total = (int64) get_varint(&reader);
	parts = get_varint(&reader);
	if (parts == 0)
		weights_add(&counts->weights, 0, counts->active, counts->total);
	for (; parts > 1; parts--)
	{
		int64 place = get_signed(&reader);
		int64 active = get_signed(&reader);

		CHECK_FOR_INTERRUPTS();
		if (place < WEIGHT_MINUS_INFINITY || place > WEIGHT_GREATEST_PLACE)
			report_malformed();
		weights_add(&counts->weights, place, active, get_signed(&reader));
	}
}

static PeriodsReader
read_periods(bytea *steps, Oid multirange)
{
	return (PeriodsReader){.steps = read_steps(steps),
						   .type = steps_time_type(get_multirange_range(multirange)),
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

Datum
steps_make_multirange(List *ranges, Oid multirange)
{
	RangeType **array = palloc(list_length(ranges) * sizeof(RangeType *));

	for (int i = 0; i < list_length(ranges); i++)
		array[i] = list_nth(ranges, i);
	return MultirangeTypePGetDatum(make_multirange(
		multirange, lookup_type_cache(get_multirange_range(multirange), TYPECACHE_RANGE_INFO),
		list_length(ranges), array));
}

/* One range of a multirange that is not toasted. Returns false after the last. */
bool
steps_range_at(Datum multirange, uint32 index, TimeRange *range)
{
	const MultirangeType *ranges = (const MultirangeType *) DatumGetPointer(multirange);
	RangeType *value;

	CHECK_FOR_INTERRUPTS();
	if (index >= ranges->rangeCount)
		return false;
	value = multirange_get_range(
		lookup_type_cache(MultirangeTypeGetOid(ranges), TYPECACHE_MULTIRANGE_INFO)->rngtype, ranges,
		(int) index);
	(void) time_range_read(RangeTypePGetDatum(value), range);
	pfree(value);
	return true;
}

static Datum
all_periods(PeriodsReader reader, Oid multirange)
{
	List *periods = NIL;
	RangeType *range;

	while ((range = next_period(&reader)) != NULL)
		periods = lappend(periods, range);
	return steps_make_multirange(periods, multirange);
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
