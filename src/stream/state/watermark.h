/*
 * watermark.h
 *		A stream's watermark and, with watermark_by, those of its values.
 */
#ifndef WINDOWING_WATERMARK_H
#define WINDOWING_WATERMARK_H

#include "lib/rbtree.h"

#include "stream/pass/pass.h"
#include "support/table.h"

/* The columns of the table of watermarks. The values of watermark_by follow. */
#define WATERMARK_COLUMNS                                                                          \
	"id bigint NOT NULL, watermark bigint NOT NULL, sealed bigint NOT NULL, "                      \
	"greatest_time bigint NOT NULL, held_watermark bigint NOT NULL, "                              \
	"last_row_at timestamptz NOT NULL, floor bigint NOT NULL, wake_at timestamptz NOT NULL"

/* Under what a value's watermark is found without its value. */
typedef struct WatermarkKeys
{
	int64 floor;		 /* how far it lets the stream's go; TIME_MAX if it is idle */
	TimestampTz wake_at; /* when a pass must look at it though it has no rows */
} WatermarkKeys;

struct Watermark
{
	RBTNode node;
	Key value;
	int64 id; /* 0 for the stream's own */
	Clock clock;
	Clock before; /* as the step found it */
	WatermarkKeys stored;
	ItemPointerData row;
	int64 target; /* the sealing point that its windows need, in advance(..., 'infinity') */
	bool revisit; /* the next pass must look at it too */
};

/* The watermarks that a step has looked at. */
typedef struct WatermarkSet WatermarkSet;

/* watermark_set.c: those of the values of watermark_by */
extern WatermarkSet *watermark_set_open(Pass *pass);
extern Watermark *watermark_set_get(WatermarkSet *set, Key value);
extern void watermark_set_load(WatermarkSet *set, TimestampTz due_by);
extern List *watermark_set_members(WatermarkSet *set);
extern int64 watermark_set_stored_floor(WatermarkSet *set);
extern void watermark_set_save(WatermarkSet *set, Watermark *watermark, WatermarkKeys keys);
extern void watermark_set_close(WatermarkSet *set);
extern Marks watermark_set_peek(const Stream *stream, Key value);
extern Watermark *watermark_set_slowest(const Stream *stream);
extern TupleDesc watermark_value_desc(const Stream *stream, const Definition *definition);

/* watermark.c: how they move */
extern bool watermarks_are_by_key(const Stream *stream);
extern Key watermarks_value_of_key(const Stream *stream, const Definition *definition, Key key,
								   Key buffer);
extern Watermarks *watermarks_open(Pass *pass);
extern void watermarks_attach(Watermarks *all);
extern void watermarks_observe(Watermarks *all, int64 time, const Key *value);
extern Watermark *watermarks_of_key(Watermarks *all, Key key);
extern bool watermarks_propose(Watermarks *all);
extern void watermarks_release(Watermarks *all);
extern void watermarks_raise(Watermarks *all, Watermark *watermark, int64 to);
extern List *watermarks_governing(Watermarks *all, bool every_one);
extern void watermarks_settle(Watermarks *all);
extern void watermarks_close(Watermarks *all, Snapshot snapshot);

#endif /* WINDOWING_WATERMARK_H */
