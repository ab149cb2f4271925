/*
 * rebuild.h
 *		Keeps a step that rebuilds sessions or state windows off the sealed ones.
 */
#ifndef WINDOWING_REBUILD_H
#define WINDOWING_REBUILD_H

#include "stream/pass/pass.h"

typedef struct Listing Listing;

/* rebuild.c */
extern Rebuild *rebuild_open(Pass *pass);
extern bool rebuild_takes_row(Rebuild *rebuild, Key key, int64 time, int64 sealed, Key captured);
extern bool rebuild_owes_window(Rebuild *rebuild, Key key, const Window *window);
extern void rebuild_close(Rebuild *rebuild);

/* rebuild_late.c */
extern Listing *rebuild_late_load(const Pass *pass);
extern bool rebuild_late_has(const Listing *listing, Key captured);
extern RowSink *rebuild_late_open(const Pass *pass);
extern void rebuild_late_finish(Pass *pass, RowSink *counted, RowSink *failures);

#endif /* WINDOWING_REBUILD_H */
