/*
 * watermark_set.h
 *		A watermark, and the table that has one for each value of watermark_by.
 */
#ifndef WINDOWING_WATERMARK_SET_H
#define WINDOWING_WATERMARK_SET_H

#include "lib/rbtree.h"

#include "stream/state/note.h"

/* The columns of the table of watermarks. The values of watermark_by follow. */
#define WATERMARK_COLUMNS                                                                          \
	"id bigint NOT NULL, watermark bigint NOT NULL, sealed bigint NOT NULL, "                      \
	"greatest_time bigint NOT NULL, held_watermark bigint NOT NULL, "                              \
	"last_row_at timestamptz NOT NULL, floor bigint NOT NULL, wake_at timestamptz NOT NULL"

/* Indexed columns, so that a pass finds the slowest watermark and the due ones without reading all. */
typedef struct WatermarkKeys
{
	int64 floor;		 /* how far it lets the stream's go; TIME_MAX if it is idle */
	TimestampTz wake_at; /* when a pass must look at it though it has no rows */
} WatermarkKeys;

typedef struct Watermark
{
	RBTNode node;
	Key value;
	int64 id; /* 0 for the stream's own */
	Clock clock;
	Clock before; /* as the step found it */
	WatermarkKeys stored;
	ItemPointerData row;
	Hollows hollows;	 /* among its slices' due times; the stream's own has Progress.due_since */
	int64 target;		 /* the sealing point that its windows need, in advance(..., 'infinity') */
	bool revisit;		 /* the next pass must look at it too */
	bool has_rows_ahead; /* beyond max_future, in this step: see trust_rows_ahead */
} Watermark;

/* The watermarks that a step has looked at. */
typedef struct WatermarkSet WatermarkSet;

extern WatermarkSet *watermark_set_open(const StepContext *context, bool by_key);
extern Watermark *watermark_set_get(WatermarkSet *set, Key value);
extern void watermark_set_load(WatermarkSet *set, TimestampTz due_by);
extern List *watermark_set_members(WatermarkSet *set);
extern int64 watermark_set_lower_floor(WatermarkSet *set, int64 floor);
extern bool watermark_set_save(WatermarkSet *set, Watermark *watermark, WatermarkKeys keys);
extern void watermark_set_close(WatermarkSet *set);
extern Clock watermark_set_peek(const Stream *stream, Key value);
extern TimestampTz watermark_set_first_wake(const Stream *stream, Snapshot snapshot);
extern Watermark *watermark_set_slowest(const Stream *stream);
extern TupleDesc watermark_value_desc(const Stream *stream, const Definition *definition);

#endif /* WINDOWING_WATERMARK_SET_H */
