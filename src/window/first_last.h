/*
 * first_last.h
 *		Reading a stored state of first_by or last_by.
 */
#ifndef WINDOWING_FIRST_LAST_H
#define WINDOWING_FIRST_LAST_H

#include "fmgr.h"

extern void first_last_read_state(FmgrInfo *deserialize, Datum serial, NullableDatum *value,
								  NullableDatum *ord);

#endif /* WINDOWING_FIRST_LAST_H */
