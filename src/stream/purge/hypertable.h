/*
 * hypertable.h
 *		Finds the chunks that a TimescaleDB hypertable has lost or gained.
 */
#ifndef WINDOWING_HYPERTABLE_H
#define WINDOWING_HYPERTABLE_H

#include "stream/step/step.h"

extern List *hypertable_find_changes(const Step *step);
extern int64 hypertable_count_rows(Oid hypertable, int64 most);

#endif /* WINDOWING_HYPERTABLE_H */
