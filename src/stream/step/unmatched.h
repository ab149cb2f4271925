/*
 * unmatched.h
 *		Finds the rows of a batch that have no partner in a lookup (rule 16).
 */
#ifndef WINDOWING_UNMATCHED_H
#define WINDOWING_UNMATCHED_H

#include "stream/step/admit.h"

typedef struct Unmatched Unmatched;

extern Unmatched *unmatched_create(Admission *admission, List *columns, Query *own_values);
extern void unmatched_find(Unmatched *unmatched);

#endif /* WINDOWING_UNMATCHED_H */
