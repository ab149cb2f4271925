/*
 * state_table.h
 *		The rows of a stream's state table.
 */
#ifndef WINDOWING_STATE_TABLE_H
#define WINDOWING_STATE_TABLE_H

#include "stream/state/context.h"
#include "support/table.h"

/* The columns of the table, and of its two indexes. The keys follow the first and precede the second. */
#define STATE_COLUMNS                                                                              \
	"is_chunk boolean NOT NULL, major bigint NOT NULL, minor bigint NOT NULL, "                    \
	"number bigint NOT NULL, watermark_id bigint NOT NULL, due bigint NOT NULL, "                  \
	"data bytea NOT NULL"
#define STATE_PLACE_COLUMNS "is_chunk, major, minor, number"
#define STATE_DUE_COLUMNS "watermark_id, due"

enum
{
	STATE_IS_CHUNK,
	STATE_MAJOR,
	STATE_MINOR,
	STATE_NUMBER, /* orders the chunks of one position, or marks a sheaf; if negative, see note.c */
	STATE_WATERMARK_ID,
	STATE_DUE, /* the watermark at which a pass must look at the slice */
	STATE_DATA,
	STATE_KEYS
};

#define SHEAF_NUMBER 1

/* Where a scan by due time starts. Before that may lie all the rows that an old snapshot keeps. */
typedef struct DueSince
{
	int64 watermark_id;
	int64 since; /* none of its rows is due before this */
} DueSince;

typedef void (*SliceVisitor)(const Slice *slice, Key key, void *context);

static inline bool
state_row_is_note(const TupleTableSlot *row)
{
	return DatumGetInt64(row->tts_values[STATE_NUMBER]) < 0;
}

static inline bool
state_row_is_sheaf(const TupleTableSlot *row)
{
	return !DatumGetBool(row->tts_values[STATE_IS_CHUNK]) &&
		   DatumGetInt64(row->tts_values[STATE_NUMBER]) == SHEAF_NUMBER;
}

static inline Key
state_row_key(const TupleTableSlot *row)
{
	return (Key){row->tts_values + STATE_KEYS, row->tts_isnull + STATE_KEYS};
}

/* For the slices under the stream's own watermark. */
static inline DueSince
state_own_due(const Stream *stream)
{
	return (DueSince){0, stream->progress.due_since};
}

extern Cursor *state_cursor(Relation table, Snapshot snapshot);
extern void state_seek(Cursor *cursor, Key key, bool chunks, int64 from, int64 until);
extern Cursor *state_due_cursor(Relation table, Snapshot snapshot);
extern void state_seek_due(Cursor *cursor, DueSince due, int64 watermark);
extern SlicePos state_row_position(const TupleTableSlot *row);
extern ByteReader state_row_data(const TupleTableSlot *row);
extern void state_write_sheaf_part(StringInfo sheaf, SlicePos pos, ByteReader cell);
extern ByteReader state_read_sheaf_part(ByteReader *sheaf, SlicePos *pos);
extern int state_row_count(const TupleTableSlot *row);
extern ByteReader state_row_cell(const TupleTableSlot *row, int index);
extern Cell state_row_outline(const TupleTableSlot *row, int index);
extern Slice state_row_slice(const TupleTableSlot *row, int index);
extern bool state_key_fits(const KeyDesc *desc, Key key);
extern int64 state_visit_due(Cursor *cursor, DueSince due, int64 watermark, MemoryContext garbage,
							 SliceVisitor visitor, void *context);
extern void state_visit_all(const Stream *stream, Snapshot snapshot, SliceVisitor visitor,
							void *context);
extern void state_visit_keys(const Stream *stream, Key prefix, int count, Snapshot snapshot,
							 SliceVisitor visitor, void *context);
extern int64 state_reach(const Stream *stream, DueSince from, int64 to, int64 *slices,
						 Snapshot snapshot);
extern int64 state_least_due(const Stream *stream, DueSince from, Snapshot snapshot);
extern int64 state_count_rows(const Stream *stream, const WindowKind *kind, Key key,
							  Snapshot snapshot, bool unplaced_too);
extern int64 state_least_due_downstream(const Stream *stream, Snapshot snapshot);

#endif /* WINDOWING_STATE_TABLE_H */
