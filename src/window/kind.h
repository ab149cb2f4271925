/*
 * kind.h
 *		What a kind of window must tell the engine: one table of callbacks for each.
 *
 * The engine puts each row in a slice: a part of a key's timeline that no window boundary cuts.
 * Then it goes through each key's slices in order, and the kind makes windows of them. A window
 * is always a run of neighbouring slices, and neither end of that run ever moves back, so all
 * that a kind does is to push slices on a queue and pop them off. The engine aggregates the queue.
 *
 * A stream has two marks: the watermark, and the sealing point, which trails it by the allowed
 * lateness. A kind says when things happen as "points": the least value of a mark at which the
 * thing holds. So "W >= end" is the point end, "W > end" is end + 1, "at once" is TIME_MIN and
 * "never" is TIME_MAX.
 */
#ifndef WINDOWING_KIND_H
#define WINDOWING_KIND_H

#include "window/span.h"

#define MAX_WINDOWS_OF_ROW 1000000

typedef struct WindowKind WindowKind;

/* A window function with its constant arguments read. A kind's own struct begins with this. */
typedef struct WindowShape
{
	const WindowKind *kind;
	TimeType time_type;	 /* of the rows' times */
	TimeType range_type; /* of the windows' bounds */
	int64 longest_pause; /* in a chain: between two rows of a window; TIME_MAX if it is unknown */
	int64 stretch;		 /* a slice also takes rows this near to those that it has */
	bool immediate;		 /* windows are emitted without waiting for the watermark */
	bool by_arrival;	 /* there is no time: a row's arrival number stands in for it */
} WindowShape;

typedef struct Marks
{
	int64 watermark;
	int64 sealed;
} Marks;

/*
 * Orders a key's slices. Slices with one position are one slice. Once all rows are in, a slice that
 * stretches takes its first row's time as its position.
 */
typedef struct SlicePos
{
	int64 major;
	int64 minor;
} SlicePos;

/* What a stream must keep of a slice after a pass. */
typedef enum SliceFate
{
	SLICE_KEEP,	 /* all of it */
	SLICE_SPEND, /* its place, but not its aggregates */
	SLICE_DROP	 /* nothing */
} SliceFate;

/* The part of a slice that kinds see. */
typedef struct Slice
{
	SlicePos pos;
	int64 first; /* the least time of its rows */
	int64 last;	 /* the greatest */
	int64 rows;
	int64 note;		/* the kind's own: it is stored with the slice */
	bool spent;		/* all its windows are sealed, and its aggregates are gone */
	bool fresh;		/* it has rows of this pass */
	bool is_new;	/* and no others */
	bool bundle;	/* it stands for several: see is_settled */
	SliceFate fate; /* SLICE_KEEP until the kind decides otherwise */
} Slice;

typedef struct RowTime
{
	int64 time;
	int64 arrival;
	const Datum *arguments; /* those that differ from row to row, in order */
	const bool *isnull;
} RowTime;

/* Where a row goes. The engine zeroes this first. */
typedef struct Placement
{
	SlicePos pos;
	int64 from;	 /* any other row of the key with from <= time <= until goes there too; */
	int64 until; /* from > until if that cannot be said */
	int64 note;
} Placement;

typedef struct Window
{
	TimeRange range;
	int64 emit_at;	  /* a point of the watermark */
	int64 seal_at;	  /* a point of the sealing point */
	int64 decided_by; /* the time of the last row that must be there for it to be sealed */
	int64 alarm_at;	  /* if keys fall silent: the clock at which it will change with no new row */
	bool moved;		  /* this pass may have changed it, though it has no fresh slice */
	bool is_new;	  /* no earlier pass had it, nor, if bounds move, any that starts within it */
} Window;

/* What a kind remembers from one window of a key to the next. Zeroed for each key. */
typedef struct WindowCursor
{
	bool started;
	int64 start;
	int64 end;
	int64 index;
	bool moved;
} WindowCursor;

/*
 * One key's slices, and the queue that is the current window.
 *
 * A stream leaves out stored slices that share no window with anything that the pass must do, so
 * a kind may see, and make, incomplete windows. Those are never used.
 */
typedef struct SliceFeed SliceFeed;
struct SliceFeed
{
	int64 after; /* windows with seal_at <= after are not wanted, and may be skipped */
	int64 until; /* nor are those with emit_at > until: the kind may stop at the first */
	int64 fixed; /* no row will come with a time before this: the new sealing point */
	int64
		clock; /* if keys fall silent: the times before this are known to have had no other rows */
	int64 begun; /* windows without a slice are not wanted if they start after this */
	WindowCursor cursor;
	int length; /* of the queue */

	/* The key's next slice, or NULL. */
	Slice *(*peek)(SliceFeed *feed);
	/* Appends the next slice to the queue. */
	void (*push)(SliceFeed *feed);
	/* Merges the next slice into the queue's last one, for good. */
	void (*absorb)(SliceFeed *feed);
	/* Takes the first slice off the queue. */
	void (*pop)(SliceFeed *feed);
	/* The queue's slices, from 0 to length - 1. */
	Slice *(*at)(SliceFeed *feed, int index);
	/* Do two slices have equal state values? */
	bool (*same_state)(SliceFeed *feed, const Slice *a, const Slice *b);
	/* A slice's first state value, which lasts until the next call of any of these. */
	NullableDatum (*first_state)(SliceFeed *feed, const Slice *slice);
};

/* When a stream must look at a slice again. The engine sets both to TIME_MAX first. */
typedef struct SliceOutlook
{
	int64 next_emit; /* a point above the watermark */
	int64 next_seal; /* a point above the sealing point */
} SliceOutlook;

/* The arguments, after the time, that differ from row to row. */
typedef enum RowArguments
{
	ROW_ARGUMENTS_NONE,
	ROW_ARGUMENTS_RANGE, /* one: the window itself */
	ROW_ARGUMENTS_STATES /* all the rest */
} RowArguments;

/* How a windowed GROUP BY reaches the engine as a query. */
typedef enum QueryMode
{
	QUERY_SCALAR,	 /* a plain function: its lower bound serves the engine as the time */
	QUERY_SET,		 /* a set-returning function, which the engine can stand in for */
	QUERY_ENGINE,	 /* it depends on other rows: only the engine can compute it */
	QUERY_STOCK_ONLY /* a plain function that the engine could not speed up */
} QueryMode;

struct WindowKind
{
	const char *name;	/* of the SQL function */
	const char *symbol; /* the C function behind every overload of it */
	QueryMode query_mode;
	int time_argument; /* its place among the arguments, from 0 */
	RowArguments row_arguments;
	uint32 may_vary;		/* a bit for each other argument that may differ from row to row */
	bool one_for_each_time; /* of a key's rows; so on processing time, each row gets its own */
	bool has_unit_spelling; /* a stream may give it a unit in place of the time */

	/* A row's windows follow from that row alone, so that a stream can take it out of them again. */
	bool rows_are_independent;

	/* Its slices and windows have fixed bounds, so the aggregates of src/line/ go with it. */
	bool on_grid;

	/* What streams may not take for granted about its windows. All are false for tumble. */
	bool fills;			 /* windows without a slice follow one, up to its greatest seal point */
	bool follows_rows;	 /* which windows there are can only be found out from the rows */
	bool bounds_move;	 /* a key's windows never overlap, so a row may move, split or merge them */
	bool ends_at_next;	 /* a window lasts until the key's next one begins */
	bool falls_silent;	 /* a window may end, and another begin, as the recording's clock runs */
	bool shared_ends;	 /* neighbouring slices are often due together, for the same window */
	bool start_in_minor; /* windows start in the order of pos.minor, not of pos.major */

	/* For the messages of streams. Each may be NULL. */
	const char *what_varies;	   /* a sentence on may_vary, which needs one; for queries too */
	const char *closes_past;	   /* what the watermark must pass, if not "its end" */
	const char *waits_for;		   /* a sentence on open windows that no watermark could close */
	const char *starts_unforeseen; /* why a cascade may get one of its windows late */

	/*
	 * Reads and checks the call's arguments, which come by position with defaults filled in.
	 * The time and the row arguments are VARYING_ARGUMENT. time_type is InvalidOid if there is no time.
	 * The shape may be of another kind, which has this one's name and is in no list.
	 */
	WindowShape *(*define)(Oid time_type, const NullableDatum *args, int nargs);

	/* Finds a row's slice. Raises a data error if any of its windows cannot be represented. */
	void (*place)(WindowShape *def, const RowTime *row, Placement *placement);

	/*
	 * Leaves the next window's slices in the queue and describes it, or returns false when the
	 * key has no more that are wanted. The engine deals with the slices that are left over.
	 */
	bool (*next)(WindowShape *def, SliceFeed *feed, Window *window);

	/*
	 * The least and the greatest seal_at of the windows that could contain a slice. Both rise with
	 * position. Two slices share no window if the greatest of one is below the least of the other.
	 */
	void (*seal_points)(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest);

	/* A lower bound for pos.major of the slices with a seal point at or after this one, but for the first. */
	int64 (*reach)(WindowShape *def, int64 point);

	/* Decides the slice's fate under the new marks, and when it next matters. */
	void (*outlook)(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook);

	/*
	 * The least start of an unsealed window that a row which is yet to come could open. If slice
	 * is given, of an unsealed window that contains that slice instead. Cascades wait for this.
	 */
	int64 (*open_start)(WindowShape *def, const Slice *slice, int64 sealed);

	/* The times of the rows that, added or removed, could change a slice or what follows from it. */
	Span (*extent)(WindowShape *def, const Slice *slice);

	/*
	 * Optional: if rows in this span change, every window that changes overlaps the result, or
	 * overlaps one that does. Without this, it is the same span.
	 */
	Span (*affected)(WindowShape *def, Span rows);

	/*
	 * Optional: the rows to read in order to compute the windows that overlap a span, as far as can
	 * be told without looking at any. Without this, it is the same span.
	 */
	Span (*rows_needed)(WindowShape *def, Span windows);

	/*
	 * Optional: the number of a slice's first row among its key's, or -1 while that may still change.
	 * The windows of a kind that has this are ranges of row numbers, and are sealed when emitted.
	 */
	int64 (*first_number)(const Slice *slice);

	/*
	 * Optional: is a row late, given the last stored slice of its key that begins no later than
	 * the row (or NULL)? Without this, a row is late if all its windows are sealed, and partly late
	 * if some are. Either way, only rows before the sealing point are judged.
	 */
	bool (*is_late)(WindowShape *def, const RowTime *row, const Slice *before, int64 sealed);

	/*
	 * Optional: is a slice from now on only a part of windows that end after it? Streams bundle such
	 * slices (engine/bundle.c). A kind that has this must know slices by pos.major alone. It takes a
	 * bundle for the last slice in it, and the engine leaves out those before a window's start.
	 */
	bool (*is_settled)(WindowShape *def, const Slice *slice, int64 sealed);

	/*
	 * Optional: about how much time a slice covers. A kind that has this must not care in which order
	 * rows arrive, as queries may then share them out among processes.
	 */
	double (*slice_width)(WindowShape *def);

	/*
	 * Optional, if each row or instant is a slice: once all of a key's rows are in order, would the one
	 * with this number be absorbed, given the same state? Queries then sort their rows (engine/row_sort.c).
	 */
	bool (*joins_previous)(WindowShape *def, int64 number);

	/*
	 * Optional, in place of that, if the rows themselves decide: is a key's next row in the window of
	 * the one before? Replaces the row's note with that of a slice which ends with it.
	 */
	bool (*continues)(WindowShape *def, WindowCursor *cursor, int64 time, int64 *note);

	/*
	 * Optional, if bounds move: a time from which no row could join a window. The windows of a kind that
	 * has this form a "chain": each may depend on all earlier rows, but on none after the next one's first.
	 */
	int64 (*joins_until)(WindowShape *def, const TimeRange *range);
};

/* What "define" is given for an argument that differs from row to row. */
#define VARYING_ARGUMENT ((NullableDatum){(Datum) 1, true})

/* And for any other. */
static inline NullableDatum
argument_fixed(Datum value, bool isnull)
{
	return (NullableDatum){isnull ? (Datum) 0 : value, isnull};
}

static inline bool
argument_varies(NullableDatum argument)
{
	return argument.isnull && argument.value != (Datum) 0;
}

static inline bool
argument_is_given(NullableDatum argument)
{
	return !argument.isnull || argument_varies(argument);
}

static inline int
slice_pos_compare(const SlicePos *a, const SlicePos *b)
{
	if (a->major != b->major)
		return a->major < b->major ? -1 : 1;
	return (a->minor > b->minor) - (a->minor < b->minor);
}

/* Are the bounds of its windows row numbers, and not times? */
static inline bool
window_numbers_rows(const WindowKind *kind)
{
	return kind->first_number != NULL;
}

static inline bool
window_is_chained(const WindowKind *kind)
{
	return kind->joins_until != NULL;
}

/* Does it matter in which order rows of one key and time come? */
static inline bool
window_needs_arrival_order(const WindowKind *kind)
{
	return kind->joins_previous != NULL;
}

/*
 * The seal_at of a window that is known only by its bounds, which must be times. A row at its very
 * end may change it if that end is included, or may move.
 */
static inline int64
window_seal_point(const WindowShape *def, const TimeRange *range)
{
	Assert(!window_numbers_rows(def->kind));
	return time_add(range->end, (range->flags & RANGE_UB_INC) || def->kind->bounds_move);
}

/* The times at which a row would be part of a window. */
static inline Span
window_times(const WindowShape *def, const TimeRange *range)
{
	return (Span){time_add(range->start, !(range->flags & RANGE_LB_INC)),
				  time_add(range->end, (range->flags & RANGE_UB_INC) || def->stretch > 0)};
}

static inline Span
window_affected(WindowShape *def, Span rows)
{
	return def->kind->affected != NULL ? def->kind->affected(def, rows) : rows;
}

static inline Span
window_rows_needed(WindowShape *def, Span windows)
{
	return def->kind->rows_needed != NULL ? def->kind->rows_needed(def, windows) : windows;
}

static inline void
slice_feed_clear(SliceFeed *feed)
{
	while (feed->length > 0)
		feed->pop(feed);
}

extern const WindowKind tumble_kind;
extern const WindowKind fill_kind;
extern const WindowKind hop_kind;
extern const WindowKind cumulate_kind;
extern const WindowKind session_kind;
extern const WindowKind sliding_kind;
extern const WindowKind count_kind;
extern const WindowKind state_kind;
extern const WindowKind heartbeat_kind;
extern const WindowKind custom_kind;

extern const WindowKind *window_kind_of(Oid funcid);
extern const WindowKind *window_kind_named(const char *name);
extern bool window_function_is(Oid funcid, const char *symbol);
extern void window_report_misplaced(const WindowKind *kind) pg_attribute_cold;

extern Slice window_slice_of_row(WindowShape *def, const RowTime *row);
extern void window_seal_points_onward(WindowShape *def, const Slice *slice, int64 *least,
									  int64 *greatest);
extern Span window_extent_onward(WindowShape *def, const Slice *slice);
extern int64 window_reach_all(WindowShape *def, int64 point);
extern bool window_is_late_at_once(WindowShape *def, const RowTime *row, const Slice *before,
								   int64 sealed);

#endif /* WINDOWING_KIND_H */
