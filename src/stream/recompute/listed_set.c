/*
 * listed_set.c
 *		The rows of the late table, in memory, so that a row of the source can be looked up among them.
 *
 * The source need have no key, so a row is known by the bytes of its values. Each is held as a hash of
 * those, too wide for two rows to share.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "stream/recompute/recompute_parts.h"
#include "support/limit.h"
#include "support/subplan.h"

struct ListedSet
{
	int ncolumns;
	Codec **codecs;
	HTAB *digests;
};

typedef struct Digest
{
	uint64 halves[2];
} Digest;

static Digest
digest_of(const ListedSet *set, Key row)
{
	Digest digest = {{1, 2}};
	StringInfoData bytes;

	initStringInfo(&bytes);
	for (int i = 0; i < set->ncolumns; i++)
	{
		resetStringInfo(&bytes);
		codec_encode_nullable(set->codecs[i], row.values[i], row.isnull[i], &bytes);
		for (size_t half = 0; half < lengthof(digest.halves); half++)
			digest.halves[half] =
				hash_bytes_extended((unsigned char *) bytes.data, bytes.len, digest.halves[half]);
	}
	return digest;
}

ListedSet *
listed_set_load(const Step *step)
{
	TupleDesc captured = step->definition->captured;
	ListedSet *set = palloc(sizeof(ListedSet));
	HASHCTL options = {.keysize = sizeof(Digest),
					   .entrysize = sizeof(Digest),
					   .hcxt = AllocSetContextCreate(CurrentMemoryContext, "windowing listed rows",
													 ALLOCSET_DEFAULT_SIZES)};
	MemoryContext garbage =
		AllocSetContextCreate(options.hcxt, "windowing listed row", ALLOCSET_SMALL_SIZES);
	char *select = psprintf("SELECT %s FROM ONLY %s", sql_column_list(captured),
							sql_relation_name(step->stream->parts[PART_LATE]));
	QueryDesc *run = subplan_start(subplan_plan(subplan_parse(select), NULL, NIL));
	TupleTableSlot *row;

	set->ncolumns = captured->natts;
	set->codecs = palloc(captured->natts * sizeof(Codec *));
	for (int i = 0; i < captured->natts; i++)
		set->codecs[i] = codec_create(TupleDescAttr(captured, i)->atttypid, false);
	set->digests =
		hash_create("windowing listed rows", 256, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	while ((row = subplan_next(run)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);
		Digest digest = digest_of(set, (Key){row->tts_values, row->tts_isnull});

		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
		(void) hash_search(set->digests, &digest, HASH_ENTER, NULL);
		limit_check(options.hcxt, "the stream's late rows", "delete some of them");
	}
	subplan_end(run);
	return set;
}

/* "row" has the captured columns. The current memory context takes the garbage. */
bool
listed_set_has(const ListedSet *set, Key row)
{
	Digest digest = digest_of(set, row);

	return hash_search(set->digests, &digest, HASH_FIND, NULL) != NULL;
}
