/*
 * trace.c
 *		Gathers a slice's samples in any order, sorts them, and folds those that no row can come between.
 *
 * last_known needs only a slice's last sample, so its trace has no other, and is never folded.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "line/trace.h"

#define FIRST_CAPACITY 4

/* A slice with more is spilled, so that it stays well within the largest allocation. */
#define MOST_OPEN_SAMPLES ((int) (MaxAllocSize / 16 / sizeof(Sample)))

static inline int
compare_samples(const Sample *a, const Sample *b)
{
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

#define ST_SORT sort_samples
#define ST_ELEMENT_TYPE Sample
#define ST_COMPARE(a, b) compare_samples(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static pg_noinline void
make_room(Samples *samples, int more, MemoryContext memory)
{
	int64 wanted = Max((int64) samples->count + more, (int64) samples->capacity * 2);

	if (wanted > PG_INT32_MAX)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("a window has too many rows that wait for the watermark"));
	samples->capacity = (int) wanted;
	samples->items = samples->items == NULL
						 ? MemoryContextAllocHuge(memory, wanted * sizeof(Sample))
						 : repalloc_huge(samples->items, wanted * sizeof(Sample));
}

/* Takes the values of an input row, which has arrived after all the others. Returns true if it is full. */
bool
samples_add_row(const LineSet *set, Samples *samples, bool is_timeless, int64 time, int64 arrival,
				const Datum *values, const bool *isnull, MemoryContext memory)
{
	bool is_full = false;

	for (const Line *line = set->lines; line < set->lines + set->count; line++, samples++)
	{
		Sample sample = {time, arrival, values[line->column]};
		bool replaces = line->measure == MEASURE_LAST && samples->count > 0;

		if (isnull[line->column] || (is_timeless && !line->is_of_key) ||
			(replaces && time < samples->items->time))
			continue;
		if (!line->byval)
		{
			MemoryContext caller = MemoryContextSwitchTo(memory);

			sample.value = line_copy_value(line, sample.value);
			MemoryContextSwitchTo(caller);
		}
		if (replaces)
			line_free_value(line, samples->items[--samples->count].value);
		if (unlikely(samples->count == samples->capacity))
			make_room(samples, line->measure == MEASURE_LAST ? 1 : FIRST_CAPACITY, memory);
		samples->items[samples->count++] = sample;
		is_full |= samples->count >= MOST_OPEN_SAMPLES;
	}
	return is_full;
}

/* Puts them in order, and drops those that another overrules. */
void
samples_sort(const Line *line, Samples *samples)
{
	Sample *items = samples->items;
	int count = 0;
	int ordered = 1;

	while (ordered < samples->count && items[ordered - 1].time < items[ordered].time)
		ordered++;
	if (ordered >= samples->count && line->measure != MEASURE_LAST)
		return;

	sort_samples(items, samples->count);
	for (int i = 0; i < samples->count; i++)
	{
		if (i + 1 < samples->count &&
			(items[i].time == items[i + 1].time || line->measure == MEASURE_LAST))
			line_free_value(line, items[i].value);
		else
			items[count++] = items[i];
	}
	samples->count = count;
}

/* Traces with copies of the samples. Those may be NULL. */
Trace *
traces_create(const LineSet *set, const Samples *samples)
{
	Trace *traces = palloc0(set->count * sizeof(Trace));

	for (int i = 0; samples != NULL && i < set->count; i++)
	{
		Samples *copy = &traces[i].samples;

		if (samples[i].count == 0)
			continue;
		make_room(copy, samples[i].count, CurrentMemoryContext);
		copy->count = samples[i].count;
		memcpy(copy->items, samples[i].items, copy->count * sizeof(Sample));
		for (int j = 0; !set->lines[i].byval && j < copy->count; j++)
			copy->items[j].value = line_copy_value(&set->lines[i], copy->items[j].value);
	}
	return traces;
}

/*
 * Moves the samples of another part of the slice, which has folded none. One that lies among the folded
 * points is lost, so a stream must compute such a slice again from its rows.
 */
void
traces_merge(const LineSet *set, Trace *traces, Trace *more)
{
	for (int i = 0; i < set->count; i++)
	{
		Samples *to = &traces[i].samples;
		Samples *from = &more[i].samples;
		LinePoint folded = traces[i].folded.last;

		Assert(!more[i].folded.first.exists);
		if (to->capacity - to->count < from->count)
			make_room(to, from->count, CurrentMemoryContext);
		for (int j = 0; j < from->count; j++)
		{
			if (folded.exists && from->items[j].time <= folded.time)
				line_free_value(&set->lines[i], from->items[j].value);
			else
				to->items[to->count++] = from->items[j];
		}
		from->count = 0;
	}
}

static void
fold(const Line *line, Trace *trace, int64 before, int spared)
{
	Samples *samples = &trace->samples;
	int count;

	samples_sort(line, samples);
	count = line->measure == MEASURE_LAST ? 0 : samples->count;
	while (count > 0 && samples->items[count - 1].time >= before)
		count--;
	count -= spared;
	if (count > 0)
	{
		stretch_extend(line, &trace->folded, samples->items, count);
		for (int i = 0; !line->byval && i < count; i++)
			line_free_value(line, samples->items[i].value);
		samples->count -= count;
		memmove(samples->items, samples->items + count, samples->count * sizeof(Sample));
	}
	if (samples->count == 0 && samples->items != NULL)
	{
		pfree(samples->items);
		*samples = (Samples){0};
	}
	trace->left = samples->count;
}

/* For a slice that is still being put together. To wait until they have doubled keeps the sorting cheap. */
void
traces_fold_if_grown(const LineSet *set, Trace *traces, int64 before)
{
	for (int i = 0; i < set->count; i++)
	{
		if (traces[i].samples.count / 2 > traces[i].left)
			fold(&set->lines[i], &traces[i], before, 0);
	}
}

/*
 * Folds the samples before a time, but for the last few of those. Returns the time of the last point that
 * is folded, now or earlier, or TIME_MIN.
 */
int64
traces_fold(const LineSet *set, Trace *traces, int64 before, int spared)
{
	int64 last = TIME_MIN;

	for (int i = 0; i < set->count; i++)
	{
		fold(&set->lines[i], &traces[i], before, spared);
		if (traces[i].folded.last.exists)
			last = Max(last, traces[i].folded.last.time);
	}
	return last;
}

/* Plain numbers mean the same in any database, so they need no codec. */
static bool
has_plain_samples(const Line *line)
{
	return line->byval && line->measure != MEASURE_LAST && sizeof(Datum) == sizeof(int64);
}

/* A stored format: for each line its stretch, the number of its samples, and those. */
void
traces_pack(const LineSet *set, const Trace *traces, StringInfo out)
{
	for (int i = 0; i < set->count; i++)
	{
		const Line *line = &set->lines[i];
		const Samples *samples = &traces[i].samples;

		stretch_pack(line, &traces[i].folded, out);
		bytes_write(out, &samples->count, sizeof(int32));
		for (int j = 0; j < samples->count; j++)
		{
			if (has_plain_samples(line))
				bytes_write(out, &samples->items[j], sizeof(Sample));
			else
			{
				bytes_write(out, &samples->items[j], offsetof(Sample, value));
				codec_encode(line->codec, samples->items[j].value, out);
			}
		}
	}
}

Trace *
traces_unpack(const LineSet *set, ByteReader *in)
{
	Trace *traces = traces_create(set, NULL);

	for (int i = 0; i < set->count; i++)
	{
		const Line *line = &set->lines[i];
		Samples *samples = &traces[i].samples;
		int32 count;

		stretch_unpack(line, in, &traces[i].folded);
		bytes_read(in, &count, sizeof(count));
		if (count < 0 || count > in->end - in->next)
			codec_report_corrupt();
		if (count > 0)
			make_room(samples, count, CurrentMemoryContext);
		for (; samples->count < count; samples->count++)
		{
			Sample *sample = &samples->items[samples->count];

			if (has_plain_samples(line))
				bytes_read(in, sample, sizeof(Sample));
			else
			{
				bytes_read(in, sample, offsetof(Sample, value));
				sample->value = codec_decode(line->codec, in);
			}
		}
	}
	return traces;
}

void
traces_free(const LineSet *set, Trace *traces)
{
	for (int i = 0; i < set->count; i++)
	{
		const Line *line = &set->lines[i];
		Samples *samples = &traces[i].samples;

		stretch_clear(line, &traces[i].folded);
		for (int j = 0; !line->byval && j < samples->count; j++)
			line_free_value(line, samples->items[j].value);
		if (samples->items != NULL)
			pfree(samples->items);
	}
	pfree(traces);
}

LinePoint
trace_last(const Trace *trace)
{
	const Sample *sample;

	if (trace->samples.count == 0)
		return trace->folded.last;
	sample = &trace->samples.items[trace->samples.count - 1];
	return (LinePoint){true, sample->time, sample->value};
}

void
trace_add_to(const Line *line, const Trace *trace, Stretch *stretch)
{
	stretch_join(line, stretch, &trace->folded);
	stretch_extend(line, stretch, trace->samples.items, trace->samples.count);
}
