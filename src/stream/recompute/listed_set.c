/*
 * listed_set.c
 *		Rows of the late table, in memory, so that a row of the source can be looked up among them.
 *
 * The source need have no key, so a row is known by the bytes of its values. Each is held as a hash of
 * those, too wide for two rows to share.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "stream/recompute/listed_set.h"
#include "support/limit.h"
#include "support/subplan.h"

struct ListedSet
{
	const Definition *definition;
	Codec **codecs;
	MemoryContext memory;
	HTAB *digests;
};

typedef struct DigestCount
{
	Digest digest;
	int64 count;
} DigestCount;

Digest
listed_set_digest(const ListedSet *set, Key row)
{
	Digest digest = {{1, 2}};
	StringInfoData bytes;

	initStringInfo(&bytes);
	for (int i = 0; i < set->definition->captured->natts; i++)
	{
		Datum value = row.isnull[i] ? (Datum) 0 : outline_apply(set->definition, i, row.values[i]);

		resetStringInfo(&bytes);
		codec_encode_nullable(set->codecs[i], value, row.isnull[i], &bytes);
		for (size_t half = 0; half < lengthof(digest.halves); half++)
			digest.halves[half] =
				hash_bytes_extended((unsigned char *) bytes.data, bytes.len, digest.halves[half]);
	}
	return digest;
}

/* Of the entries that meet an SQL condition. */
ListedSet *
listed_set_load(const Step *step, const char *condition)
{
	TupleDesc captured = step->definition->captured;
	ListedSet *set = palloc(sizeof(ListedSet));
	HASHCTL options = {.keysize = sizeof(Digest),
					   .entrysize = sizeof(DigestCount),
					   .hcxt = AllocSetContextCreate(CurrentMemoryContext, "windowing listed rows",
													 ALLOCSET_DEFAULT_SIZES)};
	MemoryContext garbage =
		AllocSetContextCreate(options.hcxt, "windowing listed row", ALLOCSET_SMALL_SIZES);
	char *select = psprintf("SELECT %s FROM ONLY %s WHERE %s", sql_column_list(captured),
							sql_relation_name(step->stream->parts[PART_LATE]), condition);
	QueryDesc *run = subplan_start(subplan_plan(subplan_parse(select), NULL, NIL));
	TupleTableSlot *row;

	set->memory = options.hcxt;
	set->definition = step->definition;
	set->codecs = palloc(captured->natts * sizeof(Codec *));
	for (int i = 0; i < captured->natts; i++)
		set->codecs[i] = codec_create(TupleDescAttr(captured, i)->atttypid, false);
	set->digests =
		hash_create("windowing listed rows", 256, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	while ((row = subplan_next(run)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		listed_set_add(set, (Key){row->tts_values, row->tts_isnull});
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	subplan_end(run);
	return set;
}

bool
listed_set_is_empty(const ListedSet *set)
{
	return hash_get_num_entries(set->digests) == 0;
}

bool
listed_set_has(const ListedSet *set, Key row)
{
	Digest digest = listed_set_digest(set, row);

	return hash_search(set->digests, &digest, HASH_FIND, NULL) != NULL;
}

void
listed_set_add(ListedSet *set, Key row)
{
	Digest digest = listed_set_digest(set, row);
	bool found;
	DigestCount *entry = hash_search(set->digests, &digest, HASH_ENTER, &found);

	entry->count = found ? entry->count + 1 : 1;
	limit_check(set->memory, "the stream's late rows", "delete some of them");
}

/* Takes a row out once, and returns whether it was there. */
bool
listed_set_take(ListedSet *set, Digest digest)
{
	DigestCount *entry = hash_search(set->digests, &digest, HASH_FIND, NULL);

	if (entry == NULL)
		return false;
	if (--entry->count == 0)
		(void) hash_search(set->digests, &digest, HASH_REMOVE, NULL);
	return true;
}
