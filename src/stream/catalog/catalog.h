/*
 * catalog.h
 *		What is stored about a stream. It is known by the OID of its result table.
 */
#ifndef WINDOWING_CATALOG_H
#define WINDOWING_CATALOG_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#include "stream/catalog/options.h"
#include "support/sql.h"
#include "window/kind.h"
#include "window/span.h"

/* What the comment on an inbox begins with: see dump_copy.c. */
#define DUMP_COPY_PREFIX "windowing stream: "

/* A stream's relations. */
typedef enum Part
{
	PART_RESULT,
	PART_SOURCE,
	PART_QUERY_VIEW,  /* the definition; its columns are the result's */
	PART_COLUMN_VIEW, /* the source columns that are captured; they are the late table's */
	PART_INBOX,
	PART_STATE,
	PART_WATERMARKS, /* only with watermark_by */
	PART_LIVE,
	PART_LATE,
	PART_CHANGES,	/* only with changelog */
	PART_LEDGER,	/* only with ledger */
	PART_RECORDING, /* the view of the recording that this stream is, if it is one */
	PART_COUNT
} Part;

/* A watermark and what moves it. A stream has one, and with watermark_by, each value has another. */
typedef struct Clock
{
	Marks marks;
	int64 greatest; /* time read, within the wall clock */
	int64 held;		/* a watermark that is waiting for writers, or TIME_MIN */
	TimestampTz last_row_at;
} Clock;

/* A sample of the rows that were read last. */
typedef struct RecentRows
{
	int64 rows;
	int64 late;
	int64 ahead; /* beyond max_future */
} RecentRows;

/* Unmatched rows that are only counted, and that lack the same partner. See state/given_up.c. */
typedef struct GivenUp
{
	int64 partner;
	int64 rows;
	Span times;
} GivenUp;

#define MAX_GIVEN_UP 32

/* A chunk of a hypertable, as a pass has seen it. It is stored as its numbers. See purge/hypertable.c. */
typedef struct KnownChunk
{
	int64 table;
	int64 attached_by; /* a transaction */
	Span times;
	int64
		compressed_file; /* if the table of its compressed rows has another than at first, else 0 */
} KnownChunk;

/* What passes change. */
typedef struct Progress
{
	Clock clock;
	TimestampTz held_since; /* DT_NOBEGIN unless watermarks are waiting for writers */
	int64 oldest_time;		/* ever read */
	int64 recording_clock;	/* rule 18 */
	int64 future_time;		/* the greatest that was read ahead of the wall clock */
	int64 open_start;		/* no unsealed window starts earlier; kept up only if it is needed */
	int64 version;			/* counts the passes that changed the result or open_start */
	int64 upstream_version; /* that a cascade last saw */
	int64 reopened_until;	/* upstream's repair has reopened windows that start before this */
	int64 deleted_until;	/* the windows that "retain" has deleted start before this */
	int64 forgotten_until;	/* and end by this; read it with retain_horizon */
	int64 counted_since;   /* windows with older times may not have the source's rows as they are */
	int64 redefined_until; /* windows that were sealed up to this may be those of another query */
	int64 longest_window;  /* of those whose length follows from their rows; TIME_MAX if unknown */
	int64 last_number;	   /* given to a watermark or a chunk */
	int64 next_arrival;
	int64 last_change_id;
	int64 last_late_id;
	int64 last_changed_id; /* the late_id of the last row that was listed as "changed", or 0 */
	int64 last_frozen_id;  /* the same for "frozen" */
	int64 last_entry_id;   /* of the ledger */
	int64 rows_read;
	int64 rows_late;
	int64 rows_failed;
	int64 rows_changed; /* updated or deleted, as corrections */
	int64 rows_deleted; /* those of rows_changed that were deleted under this purge_after */
	int64 rows_purged;
	int64 rows_unmatched;
	int64 windows_emitted;
	RecentRows recent;
	TimestampTz last_pass_at; /* that did anything */
	TimestampTz timely_at;	  /* when it last read a row within max_future, or else its first row */

	/* These keep scans away from the deleted rows that an old snapshot keeps. */
	int64 due_since;		/* no slice under the stream's own watermark is due before this */
	int64 start_since;		/* no slice has a lower entry in the index of starts, if there is one */
	int64 changed_since;	/* no note of changed keys is of an older version */
	int64 alarm_since;		/* no alarm is set before this */
	int64 floor_since;		/* no value of watermark_by has a lower floor */
	TimestampTz wake_since; /* nor is to be woken earlier, unless it is urgent */
	int64 urgent_values;	/* no more than these are; TIME_MAX if it is unknown */
	int64 hollows_xid;		/* that noted the first of the hollows; 0 if there are none */

	/* Of the rows without a partner. */
	TimestampTz
		retry_at; /* when some of the listed ones are next tried; DT_NOEND if none is listed */
	int ngiven_up;
	GivenUp given_up[MAX_GIVEN_UP];

	/* What purges have taken. Use frozen.h for the spans. */
	int nfrozen;
	const Span *frozen;
	const struct Progress *frozen_owner; /* the copy that may change that array, if any */
	int64 queue_depth; /* the least distance behind the greatest time of a row that a purge of the
						* oldest rows took, or TIME_MAX */
	TimestampTz queue_seen_at; /* when that was, or DT_NOBEGIN */
	int64 queue_head;		   /* purges have come this far, so older rows are on hold */
	TimestampTz
		taken_over_at;	/* of a restore or an update that no pass has followed, or DT_NOBEGIN */
	int64 middle_purge; /* a time that the last purge from the middle took, or TIME_MIN */
	int nchunks;
	const KnownChunk *chunks; /* in the order of their OIDs */
	bool purges_known;		  /* false if version 0.1.0 has run it, which recorded none */

	/* What the worker's passes have left to later ones (rule 17). */
	int64 unread_since; /* the backfill has yet to read the rows from this time on, or TIME_MAX */
	int64 dirty_since;	/* no watermark may pass this before a correction, or TIME_MAX */
	TimestampTz postponed_at; /* when the oldest correction that waits was put off, or DT_NOEND */
	bool is_behind;			  /* such work holds the watermarks back */

	bool backfilled; /* it has had its first pass, which may have read only the oldest rows */
	bool resweep;	 /* the options have changed, so the next pass must look at every slice */
	bool dormant;	 /* it was restored without its data, and has had no pass: see restore.c */
	int nwriters;
	int64 *writers; /* the transactions that the held watermarks wait for */
	char *layout;	/* of the state: see execution_layout */
	char *last_error;
} Progress;

static inline bool
progress_is_backfilling(const Progress *progress)
{
	return !progress->backfilled || progress->unread_since != TIME_MAX;
}

/* The parts that each source has of its own. */
#define SOURCE_PARTS 4
extern const Part source_parts[SOURCE_PARTS];

/*
 * One of several sources. Of its progress, only what is about one table's rows is kept up: the clock and the
 * times read, the counts of rows, the unmatched rows, and what purges have taken.
 */
typedef struct StoredSource
{
	Oid parts[SOURCE_PARTS];
	Progress progress;
} StoredSource;

typedef struct Stream
{
	Oid parts[PART_COUNT]; /* InvalidOid for one that it does not have */
	int nsources;
	int source;			   /* the one whose parts those are: see sources.h */
	StoredSource *sources; /* NULL if there is only one */
	Options options;
	List *watermark_columns; /* n > 0: the result's column n; n < 0: the captured column -n */
	List *settings;			 /* of its creator: a name, its value, the next name... */
	bool paused;
	bool idle_timeout_is_default; /* no one chose it, so it follows the other options */
	Progress progress;
} Stream;

extern bool catalog_exists(void);
extern Oid catalog_owner(void);
extern Oid catalog_relation(const char *name);

/* A NULL snapshot reads what is committed now. These return NULL or NIL if there is none. */
extern Stream *catalog_read(Oid result, Snapshot snapshot);
extern Stream *catalog_read_any_version(Oid result, Snapshot snapshot);
extern Stream *catalog_read_definition(Oid result, Snapshot snapshot);
extern List *catalog_list(Part part, Oid relation, Snapshot snapshot);
extern List *catalog_list_all(Snapshot snapshot);

extern Oid catalog_source_part(const Stream *stream, int source, Part part);
extern Progress catalog_new_progress(void);
extern void catalog_distrust_times_read(Progress *progress);
extern void catalog_write_definition(const Stream *stream);
extern void catalog_write_progress(const Stream *stream);
extern void catalog_remove_source_progress(const Stream *stream);
extern void catalog_remove(Oid result);
extern bool catalog_has_row(Oid table, Oid result);
extern void catalog_remove_row(Oid table, Oid result);
extern bool catalog_changed_since(Oid result, Snapshot snapshot);

extern Identity catalog_use_plain_settings(void);
extern bool catalog_dump_copy_is_current(const Stream *stream);
extern void catalog_write_dump_copy(const Stream *stream);

#endif /* WINDOWING_CATALOG_H */
