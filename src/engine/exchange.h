/*
 * exchange.h
 *		Cells on their way from one store to another, in the same query.
 */
#ifndef WINDOWING_EXCHANGE_H
#define WINDOWING_EXCHANGE_H

#include "engine/store.h"

typedef struct Exchange Exchange;

extern Exchange *exchange_create(Engine *engine);

/* In both of these, the current memory context takes the garbage. */
extern bytea *exchange_send(Exchange *exchange, CellSource *source);
extern bool exchange_receive(Exchange *exchange, const bytea *message, Store *store);

#endif /* WINDOWING_EXCHANGE_H */
