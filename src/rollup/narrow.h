/*
 * narrow.h
 *		A query's conditions on the key, inside a range function.
 */
#ifndef WINDOWING_NARROW_H
#define WINDOWING_NARROW_H

#include "rollup/run.h"

extern void narrow_init(void);
extern List *narrow_conditions(FunctionCallInfo fcinfo, const Level *level, const char *alias,
							   List **parameters);

#endif /* WINDOWING_NARROW_H */
