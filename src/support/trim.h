/*
 * trim.h
 *		Cuts a jsonb document down to the members that are wanted.
 */
#ifndef WINDOWING_TRIM_H
#define WINDOWING_TRIM_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

extern Jsonb *trim_outline(const List *paths);
extern Datum trim_document(Datum document, JsonbContainer *outline);
extern Datum trim_abridge(Datum document, JsonbContainer *outline);
extern bool trim_is_abridged(Datum document);

#endif /* WINDOWING_TRIM_H */
