/*
 * exchange.c
 *		Turns a store's cells into messages, and adds those to another store.
 *
 * In a parallel query each process sorts its own rows into slices, and one of them makes the windows.
 * A message is a key, a position and a packed cell. No aggregate may keep rows.
 */
#include "postgres.h"

#include "compat.h"
#include "engine/exchange.h"

struct Exchange
{
	Engine *engine;
	Codec **codecs;
	Key key;
	bool in_key;
	StringInfoData message;
};

Exchange *
exchange_create(Engine *engine)
{
	Exchange *exchange = palloc0(sizeof(Exchange));
	int nkeys = engine->keys->count;

	Assert(engine->kept == NULL);
	exchange->engine = engine;
	exchange->codecs = palloc(nkeys * sizeof(Codec *));
	for (int i = 0; i < nkeys; i++)
		exchange->codecs[i] = codec_create(engine->keys->columns[i].type, false);
	exchange->key = (Key){palloc(nkeys * sizeof(Datum)), palloc(nkeys * sizeof(bool))};
	initStringInfo(&exchange->message);
	return exchange;
}

/* The source's next cell, which lasts until the next call, or NULL. */
bytea *
exchange_send(Exchange *exchange, CellSource *source)
{
	StringInfo out = &exchange->message;
	Cell *cell;

	while (!exchange->in_key || (cell = source->next_cell(source)) == NULL)
	{
		exchange->in_key = source->next_key(source, &exchange->key);
		if (!exchange->in_key)
			return NULL;
	}

	out->len = VARHDRSZ;
	for (int i = 0; i < exchange->engine->keys->count; i++)
		codec_encode_nullable(exchange->codecs[i], exchange->key.values[i], exchange->key.isnull[i],
							  out);
	bytes_write(out, &cell->slice.pos, sizeof(SlicePos));
	cell_pack(exchange->engine, cell, out);
	SET_VARSIZE(out->data, out->len);
	return (bytea *) out->data;
}

/* Returns true if the store is full. */
bool
exchange_receive(Exchange *exchange, const bytea *message, Store *store)
{
	ByteReader in = {VARDATA_ANY(message), (const char *) message + VARSIZE_ANY(message)};
	SlicePos pos;

	for (int i = 0; i < exchange->engine->keys->count; i++)
		exchange->key.values[i] =
			codec_decode_nullable(exchange->codecs[i], &in, &exchange->key.isnull[i]);
	bytes_read(&in, &pos, sizeof(pos));
	return store_add_packed(store, exchange->key, pos, in);
}
