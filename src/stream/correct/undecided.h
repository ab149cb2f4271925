/*
 * undecided.h
 *		Dirty rows whose windows may yet turn out to be frozen.
 */
#ifndef WINDOWING_UNDECIDED_H
#define WINDOWING_UNDECIDED_H

#include "stream/recompute/scope.h"
#include "stream/step/admit.h"

typedef struct Undecided Undecided;

extern Undecided *undecided_create(const Step *step);
extern void undecided_add(Undecided *undecided, const InputRow *row, const char *detail,
						  int64 update);
extern void undecided_list_refused(Undecided *undecided, Execution *execution, Scope *scope);
extern void undecided_end(Undecided *undecided);

#endif /* WINDOWING_UNDECIDED_H */
