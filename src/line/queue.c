/*
 * queue.c
 *		Follows a sweep's queue of slices with their traces, and carries each line's last point on.
 *
 * A window's stretch comes from two stacks, as its accumulators do: see engine/sweep.c. The front stack has
 * a suffix for each of the first slices, and the back stack one stretch for those after them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "line/queue.h"

typedef struct QueuedTraces
{
	const Trace *traces; /* NULL if the slice has none */
	Stretch *suffixes;	 /* for each line, while it is in the front stack */
} QueuedTraces;

typedef struct QueuedLine
{
	LinePoint carried;
	bool is_news; /* that comes from a slice with rows of this pass */
	Stretch back;
} QueuedLine;

struct LineQueue
{
	const LineSet *set;
	MemoryContext memory;
	QueuedTraces *slices;
	int64 capacity;
	int64 head;
	int64 length;
	int64 nfront;
	int64 nback;
	QueuedLine lines[FLEXIBLE_ARRAY_MEMBER];
};

LineQueue *
line_queue_create(const LineSet *set, MemoryContext memory)
{
	LineQueue *queue = MemoryContextAllocZero(memory, offsetof(LineQueue, lines) +
														  set->count * sizeof(QueuedLine));

	queue->set = set;
	queue->memory = memory;
	queue->capacity = 16;
	queue->slices = MemoryContextAlloc(memory, queue->capacity * sizeof(QueuedTraces));
	return queue;
}

void
line_queue_begin_key(LineQueue *queue)
{
	Assert(queue->length == 0);
	for (int i = 0; i < queue->set->count; i++)
	{
		line_point_set(&queue->set->lines[i], &queue->lines[i].carried, (LinePoint){0});
		queue->lines[i].is_news = false;
	}
}

/* The traces must be in order, and last until they are popped. */
void
line_queue_push(LineQueue *queue, const Trace *traces)
{
	if (queue->head + queue->length == queue->capacity && queue->head > queue->length)
	{
		memmove(queue->slices, queue->slices + queue->head, queue->length * sizeof(QueuedTraces));
		queue->head = 0;
	}
	else if (queue->head + queue->length == queue->capacity)
	{
		queue->capacity *= 2;
		queue->slices = repalloc_huge(queue->slices, queue->capacity * sizeof(QueuedTraces));
	}
	queue->slices[queue->head + queue->length++] = (QueuedTraces){traces};
}

static bool
take_if_later(LineQueue *queue, int line, LinePoint point)
{
	LinePoint *carried = &queue->lines[line].carried;
	MemoryContext caller;

	if (!point.exists || (carried->exists && carried->time > point.time))
		return false;
	caller = MemoryContextSwitchTo(queue->memory);
	line_point_set(&queue->set->lines[line], carried, point);
	MemoryContextSwitchTo(caller);
	return true;
}

void
line_queue_pop(LineQueue *queue, bool is_fresh)
{
	QueuedTraces *slice = &queue->slices[queue->head++];

	for (int i = 0; i < queue->set->count; i++)
	{
		if (slice->traces != NULL && take_if_later(queue, i, trace_last(&slice->traces[i])))
			queue->lines[i].is_news = is_fresh;
		stretch_clear(&queue->set->lines[i],
					  queue->nfront > 0 ? &slice->suffixes[i] : &queue->lines[i].back);
	}
	queue->length--;
	if (queue->nfront > 0)
	{
		pfree(slice->suffixes);
		queue->nfront--;
	}
	else
		queue->nback = 0;
}

/* Gives it a point from before the window that none of the sweep's slices has. The latest is carried. */
void
line_queue_offer(LineQueue *queue, int line, LinePoint point)
{
	(void) take_if_later(queue, line, point);
}

/* Its value lasts until the queue changes. */
LinePoint
line_queue_carried(const LineQueue *queue, int line)
{
	return queue->lines[line].carried;
}

/* May the rows of this pass have changed what is carried into the window? */
bool
line_queue_carries_news(const LineQueue *queue)
{
	for (int i = 0; i < queue->set->count; i++)
	{
		if (queue->lines[i].is_news)
			return true;
	}
	return false;
}

static void
turn_over(LineQueue *queue)
{
	const LineSet *set = queue->set;
	QueuedTraces *slices = queue->slices + queue->head;

	queue->nfront = queue->length;
	for (int64 place = queue->nfront - 1; place >= 0; place--)
	{
		Stretch *suffixes = slices[place].suffixes = palloc0(set->count * sizeof(Stretch));

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < set->count; i++)
		{
			if (slices[place].traces != NULL)
				trace_add_to(&set->lines[i], &slices[place].traces[i], &suffixes[i]);
			if (place + 1 < queue->nfront)
				stretch_join(&set->lines[i], &suffixes[i], &slices[place + 1].suffixes[i]);
		}
	}
}

static void
fill_stacks(LineQueue *queue)
{
	MemoryContext caller = MemoryContextSwitchTo(queue->memory);

	if (queue->nfront + queue->nback == 0 && queue->length > 1)
		turn_over(queue);
	for (; queue->nfront + queue->nback < queue->length; queue->nback++)
	{
		const Trace *traces = queue->slices[queue->head + queue->nfront + queue->nback].traces;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; traces != NULL && i < queue->set->count; i++)
			trace_add_to(&queue->set->lines[i], &traces[i], &queue->lines[i].back);
	}
	MemoryContextSwitchTo(caller);
}

/* Each line's result, which lasts until the queue changes or the current memory context is reset. */
void
line_queue_finish(LineQueue *queue, Span window, Datum *values, bool *isnull)
{
	fill_stacks(queue);
	for (int i = 0; i < queue->set->count; i++)
	{
		const Line *line = &queue->set->lines[i];
		Stretch both = {0};
		NullableDatum result;

		if (queue->nfront > 0)
		{
			stretch_join(line, &both, &queue->slices[queue->head].suffixes[i]);
			stretch_join(line, &both, &queue->lines[i].back);
		}
		result = stretch_finish(line, queue->lines[i].carried,
								queue->nfront > 0 ? &both : &queue->lines[i].back, window);
		values[i] = result.value;
		isnull[i] = result.isnull;
	}
}
