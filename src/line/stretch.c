/*
 * stretch.c
 *		The arithmetic of lines: areas, rises, and each aggregate's result.
 *
 * Nothing but stretch_finish raises an error, so a value that is out of range spoils only its own windows.
 * Nothing is ever subtracted from a total, so a NaN or an infinity does not outlast them either.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "line/stretch.h"

/* Lengths are multiplied by this, which is exact, so that no area of finite values overflows. */
#define LENGTH_SCALE 0x1p-64

/* Adds the time from "since" in which a point's value holds, given that the next is at "until". */
static inline void
add_area(const Line *line, Stretch *stretch, LinePoint point, int64 since, int64 until)
{
	double length;

	until = Min(until, line_stale_at(line, point.time));
	if (until <= since)
		return;
	length = (double) ((uint64) until - (uint64) since) * LENGTH_SCALE;
	stretch->total += DatumGetFloat8(point.value) * length;
	stretch->held += length;
}

static void
add_exact(Stretch *stretch, Numeric rise)
{
	Numeric before = stretch->exact;
	bool failed = false;

	if (before == NULL)
		stretch->exact = DatumGetNumericCopy(NumericGetDatum(rise));
	else
	{
		stretch->exact = numeric_add_opt_error(before, rise, &failed);
		stretch->overflowed |= failed;
		pfree(before);
	}
}

static void
add_integer(Stretch *stretch, int64 rise)
{
	Numeric number = int64_to_numeric(rise);

	add_exact(stretch, number);
	pfree(number);
}

static void
add_numeric_rise(Stretch *stretch, Datum before, Datum value)
{
	bool failed = false;
	Numeric rise;

	if (DatumGetBool(DirectFunctionCall2(numeric_lt, value, before)))
	{
		add_exact(stretch, DatumGetNumeric(value));
		return;
	}
	rise = numeric_sub_opt_error(DatumGetNumeric(value), DatumGetNumeric(before), &failed);
	stretch->overflowed |= failed;
	if (failed)
		return;
	add_exact(stretch, rise);
	pfree(rise);
}

static inline int64
integer_of(const Line *line, Datum value)
{
	if (line->type == INT8OID)
		return DatumGetInt64(value);
	return line->type == INT4OID ? DatumGetInt32(value) : DatumGetInt16(value);
}

/* "pending" takes the rises for as long as it can hold them. */
static inline void
add_integer_rise(Stretch *stretch, int64 before, int64 value, int64 *pending)
{
	int64 rise = value;
	int64 sum;

	if (value >= before && unlikely(pg_sub_s64_overflow(value, before, &rise)))
	{
		/* So "before" is negative, and may have no opposite. */
		add_integer(stretch, value);
		add_integer(stretch, -(before + 1));
		rise = 1;
	}
	if (unlikely(pg_add_s64_overflow(*pending, rise, &sum)))
		add_integer(stretch, rise);
	else
		*pending = sum;
}

/* Adds what lies between two neighbouring points. */
static inline void
add_step(const Line *line, Stretch *stretch, LinePoint before, LinePoint point, int64 *pending)
{
	if (line->measure == MEASURE_MEAN || line->measure == MEASURE_AREA)
		add_area(line, stretch, before, before.time, point.time);
	else if (line->measure == MEASURE_LAST)
		return;
	else if (line->type == FLOAT8OID)
	{
		double from = DatumGetFloat8(before.value);
		double to = DatumGetFloat8(point.value);

		stretch->total += float8_lt(to, from) ? to : to - from;
	}
	else if (line->type == NUMERICOID)
		add_numeric_rise(stretch, before.value, point.value);
	else
		add_integer_rise(stretch, integer_of(line, before.value), integer_of(line, point.value),
						 pending);
}

/* The samples are in order, and no two have the same time. */
void
stretch_extend(const Line *line, Stretch *stretch, const Sample *samples, int count)
{
	LinePoint before = stretch->last;
	int64 pending = 0;

	if (count == 0)
		return;
	for (int i = 0; i < count; i++)
	{
		LinePoint point = {true, samples[i].time, samples[i].value};

		CHECK_FOR_INTERRUPTS();
		if (likely(before.exists))
			add_step(line, stretch, before, point, &pending);
		else
			line_point_set(line, &stretch->first, point);
		before = point;
	}
	if (pending != 0)
		add_integer(stretch, pending);
	line_point_set(line, &stretch->last, before);
}

void
stretch_join(const Line *line, Stretch *stretch, const Stretch *later)
{
	if (!later->first.exists)
		return;
	stretch_extend(line, stretch, &(Sample){later->first.time, 0, later->first.value}, 1);
	stretch->total += later->total;
	stretch->held += later->held;
	stretch->overflowed |= later->overflowed;
	if (later->exact != NULL)
		add_exact(stretch, later->exact);
	line_point_set(line, &stretch->last, later->last);
}

void
stretch_clear(const Line *line, Stretch *stretch)
{
	if (stretch->first.exists)
	{
		line_free_value(line, stretch->first.value);
		line_free_value(line, stretch->last.value);
	}
	if (stretch->exact != NULL)
		pfree(stretch->exact);
	*stretch = (Stretch){0};
}

static NullableDatum
finish_area(const Line *line, LinePoint carried, const Stretch *within, Span window)
{
	Stretch sum = {.total = within->total, .held = within->held};

	if (carried.exists)
		add_area(line, &sum, carried, window.since,
				 within->first.exists ? within->first.time : window.until);
	if (within->last.exists)
		add_area(line, &sum, within->last, within->last.time, window.until);
	if (sum.held == 0)
		return (NullableDatum){.isnull = true};
	return (NullableDatum){Float8GetDatum(
		line->measure == MEASURE_MEAN ? sum.total / sum.held
									  : float8_div(sum.total, (double) line->unit * LENGTH_SCALE))};
}

static NullableDatum
finish_rise(const Line *line, LinePoint carried, const Stretch *within)
{
	Stretch sum = {0};
	Datum exact;

	if (!within->first.exists)
		return (NullableDatum){.isnull = true};
	if (carried.exists)
		stretch_extend(line, &sum, &(Sample){carried.time, 0, carried.value}, 1);
	stretch_join(line, &sum, within);
	if (!line->is_exact)
		return (NullableDatum){Float8GetDatum(sum.total)};
	if (sum.overflowed)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("the result of counter_increase() is out of range for type numeric"));
	exact = NumericGetDatum(sum.exact != NULL ? sum.exact : int64_to_numeric(0));
	return (NullableDatum){line->result_type == INT8OID ? DirectFunctionCall1(numeric_int8, exact)
														: exact};
}

/* The result for a window. It may point into the arguments. The current memory context takes the garbage. */
NullableDatum
stretch_finish(const Line *line, LinePoint carried, const Stretch *within, Span window)
{
	LinePoint last = within->last.exists ? within->last : carried;

	if (line->measure == MEASURE_LAST)
		return (NullableDatum){last.value,
							   !last.exists || line_stale_at(line, last.time) < window.until};
	if (line->measure == MEASURE_RISE)
		return finish_rise(line, carried, within);
	return finish_area(line, carried, within, window);
}

/* A stored format: the first point and, if there is one, the last and the totals. */
void
stretch_pack(const Line *line, const Stretch *stretch, StringInfo out)
{
	line_point_pack(line, stretch->first, out);
	if (!stretch->first.exists)
		return;
	line_point_pack(line, stretch->last, out);
	bytes_write(out, &stretch->total, sizeof(double));
	bytes_write(out, &stretch->held, sizeof(double));
	if (!line->is_exact)
		return;
	bytes_write(out, &stretch->overflowed, sizeof(bool));
	codec_encode_nullable(line->numeric_codec, NumericGetDatum(stretch->exact),
						  stretch->exact == NULL, out);
}

void
stretch_unpack(const Line *line, ByteReader *in, Stretch *stretch)
{
	bool isnull;
	Datum exact;

	*stretch = (Stretch){.first = line_point_unpack(line, in)};
	if (!stretch->first.exists)
		return;
	stretch->last = line_point_unpack(line, in);
	if (!stretch->last.exists)
		codec_report_corrupt();
	bytes_read(in, &stretch->total, sizeof(double));
	bytes_read(in, &stretch->held, sizeof(double));
	if (!line->is_exact)
		return;
	stretch->overflowed = *bytes_take(in, sizeof(bool)) != 0;
	exact = codec_decode_nullable(line->numeric_codec, in, &isnull);
	stretch->exact = isnull ? NULL : DatumGetNumeric(exact);
}
