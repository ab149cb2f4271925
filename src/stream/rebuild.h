/*
 * rebuild.h
 *		Keeps a step that rebuilds sessions or state windows off the sealed ones.
 */
#ifndef WINDOWING_REBUILD_H
#define WINDOWING_REBUILD_H

#include "stream/pass.h"

extern Rebuild *rebuild_open(Pass *pass);
extern bool rebuild_takes_row(Rebuild *rebuild, Key key, int64 time, int64 sealed);
extern bool rebuild_owes_window(Rebuild *rebuild, Key key, const Window *window);
extern void rebuild_close(Rebuild *rebuild);

#endif /* WINDOWING_REBUILD_H */
