/*
 * rebuild_late.c
 *		Brings a stream's late table in line with open windows that were computed again.
 *
 * Rows that are now counted leave it, or are partly late if a sealed window lacks them. Rows that now
 * fail are listed unless they are already. As in repair_late.c, a row is known by the text of its
 * values: here, of those that were captured before the query changed too.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "stream/recompute/rebuild.h"
#include "stream/recompute/recompute.h"
#include "stream/step/cascade.h"
#include "support/limit.h"
#include "support/subplan.h"

/* The listed rows, in memory. Each is there as a hash of its text, too wide for two to share. */
struct Listing
{
	const Pass *pass;
	HTAB *digests;
};

typedef struct Digest
{
	uint64 halves[2];
} Digest;

static char *
late_table(const Pass *pass)
{
	return sql_relation_name(pass->stream->parts[PART_LATE]);
}

static bool
is_known(const Pass *pass, int column)
{
	return pass->change == NULL ||
		   SPI_fnumber(pass->change->old_captured,
					   NameStr(TupleDescAttr(pass->definition->captured, column)->attname)) > 0;
}

static Digest
digest_of(const Pass *pass, Key row)
{
	TupleDesc captured = pass->definition->captured;
	Digest digest = {{1, 2}};

	for (int i = 0; i < captured->natts; i++)
	{
		const char *text = "";

		if (!is_known(pass, i))
			continue;
		if (!row.isnull[i])
			text = sql_value_text(TupleDescAttr(captured, i)->atttypid, row.values[i]);

		/* The final zero tells an empty text from a NULL. */
		for (size_t half = 0; half < lengthof(digest.halves); half++)
			digest.halves[half] =
				hash_bytes_extended((const unsigned char *) text,
									(int) strlen(text) + !row.isnull[i], digest.halves[half]);
	}
	return digest;
}

Listing *
rebuild_late_load(const Pass *pass)
{
	Listing *listing = palloc(sizeof(Listing));
	HASHCTL options = {.keysize = sizeof(Digest),
					   .entrysize = sizeof(Digest),
					   .hcxt = AllocSetContextCreate(CurrentMemoryContext, "windowing listed rows",
													 ALLOCSET_DEFAULT_SIZES)};
	MemoryContext garbage =
		AllocSetContextCreate(options.hcxt, "windowing listed row", ALLOCSET_SMALL_SIZES);
	char *select = psprintf("SELECT %s FROM ONLY %s", sql_column_list(pass->definition->captured),
							late_table(pass));
	QueryDesc *run = subplan_start(subplan_plan(subplan_parse(select), NULL, NIL));
	TupleTableSlot *row;

	listing->pass = pass;
	listing->digests =
		hash_create("windowing listed rows", 256, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	while ((row = subplan_next(run)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);
		Digest digest = digest_of(pass, (Key){row->tts_values, row->tts_isnull});

		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
		(void) hash_search(listing->digests, &digest, HASH_ENTER, NULL);
		limit_check(options.hcxt, "the stream's late rows", "delete some of them");
	}
	subplan_end(run);
	return listing;
}

/* The current memory context takes the garbage. */
bool
rebuild_late_has(const Listing *listing, Key captured)
{
	Digest digest = digest_of(listing->pass, captured);

	return hash_search(listing->digests, &digest, HASH_FIND, NULL) != NULL;
}

/*
 * A sink for the rows that are counted, and whether each is to stay listed as partly late. NULL if none
 * of them can be listed.
 */
RowSink *
rebuild_late_open(const Pass *pass)
{
	TupleDesc partly = CreateTemplateTupleDesc(1);

	if (sql_run("SELECT FROM ONLY %s LIMIT 1", late_table(pass)) == 0)
		return NULL;

	/* No captured column can have this name. */
	TupleDescInitEntry(partly, 1, "late_at", BOOLOID, -1, 0);
	return sink_create(pass->definition->captured, partly);
}

static char *
known_columns(const Pass *pass)
{
	TupleDesc captured = pass->definition->captured;
	char *list = "true";

	for (int i = 0; i < captured->natts; i++)
	{
		if (is_known(pass, i))
			list = psprintf("%s, %s", list, sql_column_name(captured, i));
	}
	return list;
}

/* SQL that is false for rows that are too old for any open window, as far as can be told. */
static char *
may_be_open(const Pass *pass)
{
	WindowShape *shape = pass->definition->shape;
	char *time =
		pass->definition->timing == TIMING_EVENT ? recompute_time_column(pass, true) : NULL;
	int64 start;

	if (time == NULL || shape->kind->counts)
		return "true";
	start = Min(shape->kind->open_start(shape, NULL, pass->progress->clock.marks.sealed),
				cascade_least_open_start(pass->stream, pass->snapshot));
	return recompute_condition(pass, time, (Span){start, TIME_MAX});
}

/* Call this before the step saves its watermark. Ends both sinks; "counted" may be NULL. */
void
rebuild_late_finish(Pass *pass, RowSink *counted, RowSink *failures)
{
	char *table = late_table(pass);
	char *known = known_columns(pass);
	char *is_window = psprintf("num_nonnulls(%s) = 0", sql_column_list(pass->definition->captured));
	char *image = psprintf("ROW(%s, CASE WHEN %s THEN late_detail END)::text", known, is_window);

	if (counted != NULL)
	{
		char *is_among = psprintf(
			"NOT %1$s AND ROW(%2$s)::text IN (SELECT ROW(%2$s)::text FROM sink", is_window, known);

		sink_run(counted,
				 psprintf("DELETE FROM ONLY %s WHERE %s WHERE NOT late_at)", table, is_among));
		sink_write(counted,
				   psprintf("UPDATE ONLY %s SET late_reason = 'partly_late', late_detail = NULL "
							"WHERE late_reason <> 'partly_late' AND %s WHERE late_at)",
							table, is_among));
	}
	pass->counts.rows_failed += (int64) sink_write(
		failures,
		psprintf("INSERT INTO %1$s (%2$s) SELECT * FROM sink WHERE late_id IN (SELECT id FROM "
				 "(SELECT late_id, %3$s FROM sink WHERE %4$s OR %5$s) AS f (id, image) "
				 "WHERE NOT EXISTS (SELECT FROM (SELECT %3$s FROM ONLY %1$s "
				 "WHERE late_reason <> 'partly_late') AS l (image) WHERE f.image = l.image))",
				 table, sql_column_list(failures->desc), image, is_window,
				 sink_count(failures) > 0 ? may_be_open(pass) : "true"));
}
