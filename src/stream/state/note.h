/*
 * note.h
 *		Small facts about a key, kept in the state table beside its slices.
 */
#ifndef WINDOWING_NOTE_H
#define WINDOWING_NOTE_H

#include "stream/state/state_table.h"

/* These numbers are stored. */
typedef enum NoteKind
{
	/*
	 * A sealed window that a recomputation took out of the result. It may come back, as when a count
	 * window fills up again, and must not be final twice. The changelog may be trimmed by then.
	 */
	NOTE_TOMBSTONE = 0,

	/* A window that failed, and is listed in the late table. Its data identifies that entry. */
	NOTE_FAILURE = 1,

	/* Of a key whose rows are numbered, range.end have a time before range.start. */
	NOTE_CHECKPOINT = 2,

	/* The key's windows at these times are yet to be computed again: see correct/postponed.c. */
	NOTE_DIRTY = 3,

	/* The key falls silent when the recording's clock reaches its serial: see alarm.c. */
	NOTE_ALARM = 4,

	/* The last values of a key's sealed slices, and the last that a DELETE has purged: see carried.c. */
	NOTE_CARRIED = 5,
	NOTE_PURGED = 6,

	/* The time of the key's last row before a change of its recording: see last_read.c. */
	NOTE_LAST_READ = 7,

	/* The key's result changed in the pass that "serial" numbers, and how many did: see changed_keys.c. */
	NOTE_CHANGED = 8,
	NOTE_VERSION = 9,

	/* The positions at which the key has no rows: see hollows.c. */
	NOTE_KEY_HOLLOWS = 10,

	/* The rest are about no key. When no slices are due under the watermark that range.start numbers. */
	NOTE_DUE_HOLLOWS = 15,

	/* The marks of the join to the source that "serial" numbers. */
	NOTE_JOIN = 16,

	/* Rows that wait for their partners. The number of the joined source is added to it. */
	NOTE_WAITING = 17
} NoteKind;

typedef struct Note
{
	NoteKind kind;
	Key key;
	TimeRange range; /* of a window, as a row of the result has it */
	int64 serial;	 /* by which notes_delete_up_to() finds it */
	bytea *data;	 /* may be NULL */
	ItemPointerData place;
} Note;

typedef struct Notes Notes;

#define MAX_HOLLOWS 4

typedef struct Hollows
{
	int count;
	bool has_changed;
	ItemPointerData place;	 /* of their note, if they have one */
	Span spans[MAX_HOLLOWS]; /* in order, and apart */
} Hollows;

/* The note lasts until the visitor returns. The current memory context takes the garbage. */
typedef void (*NoteVisitor)(const Note *note, void *context);

/* It returns whether to go on. The note's data may be toasted. */
typedef bool (*NoteScanner)(const Note *note, void *context);

extern int64 note_id_of_kind(NoteKind kind);
extern DueSince notes_of_kind(NoteKind kind);
extern Notes *notes_open(const StepContext *context);
extern bool notes_has(Notes *notes, NoteKind kind, Key key, const TimeRange *range);
extern bool notes_find(Notes *notes, Note *note);
extern void notes_visit_key(Notes *notes, NoteKind kind, Key key, NoteVisitor visitor,
							void *context);
extern void notes_visit_at(Notes *notes, NoteKind kind, Key key, int64 start, NoteVisitor visitor,
						   void *context);
extern void notes_visit_all(Notes *notes, NoteKind kind, NoteVisitor visitor, void *context);
extern void notes_visit_between(Notes *notes, NoteKind kind, int64 least, int64 greatest,
								NoteVisitor visitor, void *context);
extern void notes_scan(const Stream *stream, NoteKind kind, Snapshot snapshot, NoteScanner scanner,
					   void *context);
extern void notes_scan_back(const Stream *stream, NoteKind kind, Snapshot snapshot,
							NoteScanner scanner, void *context);
extern bool notes_row_has_key(const TupleTableSlot *row);
extern void notes_add(Notes *notes, const Note *note);
extern void notes_delete(Notes *notes, ItemPointerData place);
extern void notes_close(Notes *notes);
extern void notes_delete_between(const Stream *stream, NoteKind kind, int64 least, int64 greatest);
extern void notes_delete_up_to(const Stream *stream, NoteKind kind, int64 serial);

/* hollows.c */
extern bool hollows_may_exist(const Progress *progress);
extern void hollows_read(Hollows *hollows, Notes *notes, Note name);
extern Span hollows_next_stretch(const Hollows *hollows, int64 from);
extern void hollows_offer(Hollows *hollows, Span span, int64 hidden);
extern void hollows_fill(Hollows *hollows, int64 time);
extern void hollows_write(const Hollows *hollows, Notes *notes, Note name, Progress *progress);
extern bool hollows_expire(Stream *stream);

#endif /* WINDOWING_NOTE_H */
