/*
 * erase.h
 *		Erases a key from a level's alerts, for forget().
 */
#ifndef WINDOWING_ERASE_H
#define WINDOWING_ERASE_H

#include "alert/alerting.h"

extern void erase_from_level(const Alerting *alerting, RowSink *key);

#endif /* WINDOWING_ERASE_H */
