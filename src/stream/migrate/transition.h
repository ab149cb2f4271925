/*
 * transition.h
 *		Converts the transition states of aggregates whose arguments have been widened.
 */
#ifndef WINDOWING_TRANSITION_H
#define WINDOWING_TRANSITION_H

#include "accum/accum.h"

typedef struct AccumsConversion AccumsConversion;

extern AccumsConversion *transition_plan(AccumSet *old, AccumSet *new, const List *before,
										 const List *after, const List *origins,
										 const Aggref **obstacle);
extern Accums *transition_convert(const AccumsConversion *conversion, const Accums *old);

#endif /* WINDOWING_TRANSITION_H */
