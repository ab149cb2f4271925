/*
 * trim.h
 *		Cuts a jsonb document down to the members that are wanted.
 */
#ifndef WINDOWING_TRIM_H
#define WINDOWING_TRIM_H

#include "access/detoast.h"
#include "nodes/pg_list.h"
#include "utils/jsonb.h"

extern Jsonb *trim_outline(const List *paths);
extern Datum trim_document(Datum document, JsonbContainer *outline);
extern Datum trim_abridge(Datum document, JsonbContainer *outline);
extern bool trim_is_abridged(Datum document);

/* A smaller document fits a row group, and costs a writer less to copy than to look up its outline. */
static inline bool
trim_is_wide(Datum document)
{
	return toast_raw_datum_size(document) > 8000;
}

#endif /* WINDOWING_TRIM_H */
