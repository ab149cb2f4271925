/*
 * batch.c
 *		Gathers rows from the inbox or from a table, and hands them on a batch at a time.
 *
 * Each batch starts the stream's plan anew, lookups included, so batches are large. They are
 * bounded in rows and in bytes.
 */
#include "postgres.h"

#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/capture/batch.h"
#include "support/subplan.h"

#define BATCH_MAX_VALUES 131072
#define BATCH_MAX_BYTES (4 * (Size) 1024 * 1024)

static void
create_codecs(Batch *batch, int encoding)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(batch));

	for (int i = 0; i < batch->desc->natts; i++)
		batch->codecs[i] = codec_create_reader(TupleDescAttr(batch->desc, i)->atttypid, encoding);
	batch->encoding = encoding;
	MemoryContextSwitchTo(caller);
}

Batch *
batch_create(TupleDesc desc, void (*consume)(Batch *batch, void *context), void *context)
{
	Batch *batch = palloc0(sizeof(Batch));

	batch->desc = desc;
	batch->consume = consume;
	batch->context = context;
	batch->memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing batch", ALLOCSET_DEFAULT_MINSIZE,
							  ALLOCSET_DEFAULT_INITSIZE, BATCH_MAX_BYTES / 4);
	batch->values = palloc(0);
	batch->isnull = palloc(0);
	batch->codecs = palloc(desc->natts * sizeof(Codec *));
	create_codecs(batch, GetDatabaseEncoding());
	return batch;
}

void
batch_flush(Batch *batch)
{
	if (batch->count > 0)
		batch->consume(batch, batch->context);
	batch->count = 0;
	MemoryContextReset(batch->memory);
}

/* Would so many more rows flush those that are there? */
bool
batch_is_full(const Batch *batch, int rows)
{
	return (batch->count + rows) * Max(batch->desc->natts, 1) > BATCH_MAX_VALUES ||
		   batch->memory->mem_allocated > BATCH_MAX_BYTES;
}

/* Makes room for more rows, which may flush those that are there. */
static inline void
reserve(Batch *batch, int rows)
{
	int width = Max(batch->desc->natts, 1);

	if (batch_is_full(batch, rows))
		batch_flush(batch);
	if (batch->count + rows > batch->capacity)
	{
		batch->capacity = Max(batch->count + rows, batch->capacity * 2);
		batch->values = repalloc(batch->values, (Size) batch->capacity * width * sizeof(Datum));
		batch->isnull = repalloc(batch->isnull, (Size) batch->capacity * width * sizeof(bool));
	}
}

/*
 * A pass may put a row in a tuple, as for the late table, and a tuple must be under 1 GB. So a huge
 * row's values are compressed, as they would be if they were read from the source.
 */
static void
compress_huge_row(const Batch *batch, Datum *values, const bool *isnull)
{
	for (int i = 0; i < batch->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(batch->desc, i);
		Datum compressed;

		if (isnull[i] || column->attlen != -1 || !TypeIsToastable(column->atttypid) ||
			VARSIZE(DatumGetPointer(values[i])) < BATCH_MAX_BYTES)
			continue;
		compressed = toast_compress_datum(values[i], InvalidCompressionMethod);
		if (DatumGetPointer(compressed) != NULL)
			values[i] = compressed;
	}
}

/*
 * Adds rows in the codec's portable form, that were written in a database of this encoding. "rows"
 * counts those that are chosen. A flush never parts them.
 */
void
batch_add_encoded(Batch *batch, int rows, RowChoice choice, int encoding, ByteReader data)
{
	int width = batch->desc->natts;
	bool in_pairs = choice == FIRST_OF_PAIR || choice == SECOND_OF_PAIR;
	int encoded = in_pairs ? 2 * rows : rows;
	bool is_huge = rows == 1 && (Size) (data.end - data.next) > MaxAllocSize / 2;
	MemoryContext caller;
	int at;

	if (encoding != batch->encoding)
		create_codecs(batch, encoding);
	reserve(batch, encoded);
	caller = MemoryContextSwitchTo(batch->memory);
	at = batch->count * width;
	if (choice == EVERY_PACKED_ROW)
		codec_unpack_rows(batch->codecs, width, rows, &data, batch->values + at,
						  batch->isnull + at);
	else
		codec_decode_rows(batch->codecs, width, encoded, &data, batch->values + at,
						  batch->isnull + at);
	for (int row = 0; in_pairs && row < rows; row++)
	{
		int to = at + row * width;
		int from = at + (2 * row + (choice == SECOND_OF_PAIR ? 1 : 0)) * width;

		memmove(batch->values + to, batch->values + from, width * sizeof(Datum));
		memmove(batch->isnull + to, batch->isnull + from, width * sizeof(bool));
	}
	if (is_huge)
		compress_huge_row(batch, batch->values + at, batch->isnull + at);
	MemoryContextSwitchTo(caller);

	if (data.next != data.end)
		codec_report_corrupt();
	batch->count += rows;
}

/* Adds a copy of a row. */
void
batch_add_row(Batch *batch, const Datum *values, const bool *isnull)
{
	int width = batch->desc->natts;
	MemoryContext caller;

	reserve(batch, 1);
	caller = MemoryContextSwitchTo(batch->memory);
	for (int i = 0, at = batch->count * width; i < width; i++, at++)
	{
		Form_pg_attribute column = TupleDescAttr(batch->desc, i);

		batch->isnull[at] = isnull[i];
		batch->values[at] =
			isnull[i] ? (Datum) 0 : datumCopy(values[i], column->attbyval, column->attlen);
	}
	MemoryContextSwitchTo(caller);
	batch->count++;
}

/* Copies a column of "count" rows. Only if one is NULL does it fill "isnull", and return true. */
bool
batch_read_column(const Batch *batch, int column, int from, int count, Datum *values, bool *isnull)
{
	Size width = batch->desc->natts;
	const Datum *own_values = batch->values + from * width + column;
	const bool *own_isnull = batch->isnull + from * width + column;
	bool has_null = false;

	for (int row = 0; row < count; row++)
		values[row] = own_values[row * width];
	if (memchr(own_isnull, true, (count - 1) * width + 1) == NULL)
		return false;
	for (int row = 0; row < count; row++)
		has_null |= isnull[row] = own_isnull[row * width];
	return has_null;
}

/* Starts a SELECT from one relation, under the active snapshot, with some more conditions on that relation. */
QueryDesc *
batch_start_query(const char *select, List *conditions)
{
	Query *query = subplan_parse(select);

	if (conditions != NIL)
		query->jointree->quals =
			make_and_qual(query->jointree->quals, (Node *) make_ands_explicit(conditions));
	return subplan_start(subplan_plan(query, NULL, NIL));
}

/* Adds the rows of such a query. */
void
batch_add_query(Batch *batch, const char *select, List *conditions)
{
	QueryDesc *run = batch_start_query(select, conditions);
	TupleTableSlot *row;

	while ((row = subplan_next(run)) != NULL)
		batch_add_row(batch, row->tts_values, row->tts_isnull);
	subplan_end(run);
}
