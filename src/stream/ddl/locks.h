/*
 * locks.h
 *		The locks that a change to a stream takes before it starts.
 */
#ifndef WINDOWING_LOCKS_H
#define WINDOWING_LOCKS_H

#include "stream/catalog/catalog.h"

extern void locks_take_cascades(const Stream *stream);
extern void locks_take_part(const Stream *stream, Part part);
extern void locks_take_results(const Stream *stream);
extern void locks_take_for_drop(const Stream *stream, bool results_too);

#endif /* WINDOWING_LOCKS_H */
