/*
 * preview.h
 *		What a reader, which runs no pass, makes of the purges and rows that wait in an inbox.
 */
#ifndef WINDOWING_PREVIEW_H
#define WINDOWING_PREVIEW_H

#include "stream/step/step.h"

extern void preview_freeze_purges(Execution *execution);
extern void preview_read_inserts(Step *step);

#endif /* WINDOWING_PREVIEW_H */
