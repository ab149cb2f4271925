/*
 * waiting_rows.h
 *		Converts the rows that wait for partners, when the captured columns change.
 */
#ifndef WINDOWING_WAITING_ROWS_H
#define WINDOWING_WAITING_ROWS_H

#include "stream/step/execution.h"

extern void waiting_rows_convert(const Execution *old, const Execution *new);

#endif /* WINDOWING_WAITING_ROWS_H */
