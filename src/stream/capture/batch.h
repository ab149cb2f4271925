/*
 * batch.h
 *		Source rows on their way into a pass, as values in memory.
 */
#ifndef WINDOWING_BATCH_H
#define WINDOWING_BATCH_H

#include "access/tupdesc.h"
#include "executor/execdesc.h"

#include "codec/codec.h"

typedef struct Batch Batch;
struct Batch
{
	TupleDesc desc;
	int count;
	int capacity;
	Datum *values; /* row after row */
	bool *isnull;
	MemoryContext memory; /* for what the values point to */
	Codec **codecs;
	int encoding; /* of the text that the codecs read */
	void (*consume)(Batch *batch, void *context);
	void *context;
};

/* Which of the encoded rows to add. */
typedef enum RowChoice
{
	EVERY_ROW,
	EVERY_PACKED_ROW,
	FIRST_OF_PAIR,
	SECOND_OF_PAIR
} RowChoice;

extern Batch *batch_create(TupleDesc desc, void (*consume)(Batch *batch, void *context),
						   void *context);
extern void batch_add_encoded(Batch *batch, int rows, RowChoice choice, int encoding,
							  ByteReader data);
extern void batch_add_row(Batch *batch, const Datum *values, const bool *isnull);
extern QueryDesc *batch_start_query(const char *select, List *conditions);
extern void batch_add_query(Batch *batch, const char *select, List *conditions);
extern bool batch_read_column(const Batch *batch, int column, int from, int count, Datum *values,
							  bool *isnull);
extern bool batch_is_full(const Batch *batch, int rows);
extern void batch_flush(Batch *batch);

#endif /* WINDOWING_BATCH_H */
