/*
 * tombstone.h
 *		The sealed windows that repairs have taken out of a stream's result.
 */
#ifndef WINDOWING_TOMBSTONE_H
#define WINDOWING_TOMBSTONE_H

#include "stream/pass/pass.h"

typedef struct Tombstones Tombstones;

extern Tombstones *tombstones_open(const Pass *pass);
extern bool tombstones_has(Tombstones *tombstones, Key key, const TimeRange *range);
extern void tombstones_add(Tombstones *tombstones, Key key, const TimeRange *range);
extern void tombstones_close(Tombstones *tombstones);
extern void tombstones_clear(const Stream *stream);

#endif /* WINDOWING_TOMBSTONE_H */
