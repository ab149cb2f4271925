/*
 * recalled.h
 *		The sealed windows that repairs have taken out of a stream's result.
 */
#ifndef WINDOWING_RECALLED_H
#define WINDOWING_RECALLED_H

#include "stream/pass/pass.h"

typedef struct Recalled Recalled;

extern Recalled *recalled_open(const Pass *pass);
extern bool recalled_has(Recalled *recalled, Key key, const TimeRange *range);
extern void recalled_add(Recalled *recalled, Key key, const TimeRange *range);
extern void recalled_close(Recalled *recalled);
extern void recalled_clear(const Stream *stream);

#endif /* WINDOWING_RECALLED_H */
