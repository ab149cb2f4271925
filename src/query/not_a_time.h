/*
 * not_a_time.h
 *		Refuses a window on a float, a numeric or a text.
 */
#ifndef WINDOWING_NOT_A_TIME_H
#define WINDOWING_NOT_A_TIME_H

#include "nodes/nodes.h"

extern bool not_a_time_refuse(Node *node, void *context);

#endif /* WINDOWING_NOT_A_TIME_H */
