/*
 * provisional.h
 *		A cascade's step over its upstream's unsealed rows.
 */
#ifndef WINDOWING_PROVISIONAL_H
#define WINDOWING_PROVISIONAL_H

#include "stream/step/execution.h"

extern void provisional_follow_upstream(Execution *execution);

#endif /* WINDOWING_PROVISIONAL_H */
