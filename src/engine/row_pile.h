/*
 * row_pile.h
 *		Takes input rows in any order, and gives them back by key, time and arrival.
 */
#ifndef WINDOWING_ROW_PILE_H
#define WINDOWING_ROW_PILE_H

#include "engine/store.h"

typedef struct RowPile RowPile;

/* It has only the columns that the window or an aggregate reads. The others are NULL. */
typedef struct PiledRow
{
	int64 time; /* TIME_MAX if it is timeless */
	int64 arrival;
	bool timeless; /* such rows come last */
	Datum *values;
	bool *isnull;
	StringInfoData bytes; /* that the values may point into */
} PiledRow;

extern RowPile *row_pile_create(Engine *engine, int64 first_arrival);
extern bool row_pile_add(RowPile *pile, int64 time, bool timeless, const Datum *values,
						 const bool *isnull);
extern void row_pile_spill(RowPile *pile);
extern int64 row_pile_next_arrival(const RowPile *pile);
extern void row_pile_finish(RowPile *pile);
extern bool row_pile_next_key(RowPile *pile, Key *key);
extern void row_pile_prepare_row(const RowPile *pile, PiledRow *row);
extern bool row_pile_next_row(RowPile *pile, PiledRow *row);
extern StoreUsage row_pile_usage(const RowPile *pile);
extern void row_pile_end(RowPile *pile);

#endif /* WINDOWING_ROW_PILE_H */
